"""A case as someone would write it in PyTorch, with no needless copy. Every peer runs this."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .cases import Case

EPS = 1e-9


class Plain(nn.Module):
    def __init__(self, case: Case) -> None:
        super().__init__()
        self.weights = nn.ParameterList(torch.from_numpy(w) for w in case.weights)
        self.norm: str = case.form.get("norm", "l2_softmax")
        self.heads: int = case.form.get("heads", 1)
        self.head_mode: str = case.form.get("head_mode", "full")
        self.sa_heads: int | None = case.form.get("sa_heads")
        self.channels_first = case.channels_first
        self.requires_grad_(False).eval()

    def normalise(self, scores: Tensor, tokens: int, slots: int, padding: Tensor | None) -> Tensor:
        if self.norm == "l2_softmax":
            scores = F.normalize(scores, dim=slots)
        first = slots if self.norm.startswith("slot") else tokens
        if padding is not None and first == tokens:
            scores = scores.masked_fill(padding, -torch.inf)
        weights = scores.softmax(first)
        if padding is not None and first == slots:
            weights = weights.masked_fill(padding, 0)
        if self.norm.endswith("l1"):
            weights = weights / (EPS + weights.sum(tokens + slots - first, keepdim=True))
        return weights

    def external(self, x: Tensor, mask: Tensor | None) -> Tensor:
        mk, mv = self.weights[0], self.weights[1]
        if not self.channels_first:
            return self.tokens_first(x, mask)
        if self.heads > 1 or self.head_mode == "split":
            return self.tokens_first(x.mT, mask).mT.contiguous()
        padding = None if mask is None else ~mask[:, None]
        return mv @ self.normalise(mk @ x, 2, 1, padding)  # type: ignore[no-any-return]

    def tokens_first(self, x: Tensor, mask: Tensor | None) -> Tensor:
        mk, mv = self.weights[0], self.weights[1]
        padding = None if mask is None else ~mask
        if self.heads == 1 and self.head_mode != "split":
            padding = None if padding is None else padding[..., None]
            return F.linear(self.normalise(F.linear(x, mk), 1, 2, padding), mv)
        padding = None if padding is None else padding[..., None, None]
        if self.head_mode == "full":
            scores = torch.unflatten(F.linear(x, mk), 2, (self.heads, -1))
            return F.linear(self.normalise(scores, 1, 3, padding).flatten(2), mv)
        x = torch.unflatten(x, 2, (self.heads, -1))
        if self.head_mode == "shared":
            return F.linear(self.normalise(F.linear(x, mk), 1, 3, padding), mv).flatten(2)
        padding = None if padding is None else padding.transpose(1, 2)
        weights = self.normalise(x.transpose(1, 2) @ mk.mT, 2, 3, padding)
        return (weights @ mv.mT).transpose(1, 2).flatten(2)  # type: ignore[no-any-return]

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if self.sa_heads is None:
            return self.external(x, mask)
        low = F.avg_pool1d(x.mT, 3, 1, 1).mT
        qkv = torch.unflatten(F.linear(x - low, self.weights[2]), 2, (3, self.sa_heads, -1))
        attended = F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
        return self.external(low, None) + F.linear(
            attended.transpose(1, 2).flatten(2), self.weights[3]
        )
