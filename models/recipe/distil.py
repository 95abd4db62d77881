"""Teaches two hybrid blocks to take over from one of the CNN's inverted-residual blocks."""

import copy
import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from extattn.train.attention import BIASES
from extattn.train.block import TransformerBlock
from extattn.train.config import Block
from extattn.train.console import progress
from extattn.train.model import softmax_divergence

REPLACED, FOLLOWING = "blocks.5.1", "blocks.5.2"
HYBRID = Block(
    "hybrid", 480, slots=64, sa_heads=5, over="grid", activation="hardswish", mlp_kernel=5
)

_BATCH = 32
# An inherited weight moves by this share of its own size in a step. New ones move by the last.
_HYBRID_RATE, _FOLLOWING_RATE, _ATTENTION_RATE = 0.02, 0.004, 0.005
_TOKEN_WEIGHT = 0.05


def _with_norm_folded(block: nn.Module, convolution: str, norm: str) -> tuple[Tensor, Tensor]:
    layers = block.get_submodule(convolution), block.get_submodule(norm)
    fused = nn.utils.fuse_conv_bn_eval(*layers)  # type: ignore[type-var,arg-type]
    return fused.get_parameter("weight"), fused.get_parameter("bias")


@torch.no_grad()
def hybrid_blocks(old: nn.Module, features: Tensor) -> nn.Sequential:
    """Each starts with half of the old block's hidden channels, and with silent attention."""
    expand, depthwise, project = (
        _with_norm_folded(old, *names)
        for names in (("conv_pw", "bn1"), ("conv_dw", "bn2"), ("conv_pwl", "bn3"))
    )
    # The one factor for each channel that comes nearest to squeeze-and-excite.
    *filters, excite = (old.get_submodule(n) for n in ("conv_pw", "bn1", "conv_dw", "bn2", "se"))
    hidden = nn.Sequential(*filters)(features)
    gate = (excite(hidden) * hidden).sum((0, 2, 3)) / hidden.square().sum((0, 2, 3)).clamp(min=1e-9)

    blocks = nn.Sequential()
    for half in (slice(0, None, 2), slice(1, None, 2)):
        block = TransformerBlock(HYBRID, features.shape[1], (7, 7), 1e-5, BIASES)
        inherited = {
            "mlp_in.weight": expand[0][half].flatten(1),
            "mlp_in.bias": expand[1][half],
            "mlp_depthwise.weight": depthwise[0][half],
            "mlp_depthwise.bias": depthwise[1][half],
            "mlp_out.weight": (project[0].flatten(1) * gate)[:, half],
            "mlp_out.bias": project[1] / 2,
        }
        block.load_state_dict(inherited, strict=False)
        for name in ("attention.out", "attention.mv"):
            block.get_parameter(name).zero_()
        blocks.append(block)
    return blocks


class Tail(nn.Module):
    """The CNN from the replaced block on. It gives the logits, and the last block's tokens."""

    def __init__(self, cnn: nn.Module, replacement: nn.Module) -> None:
        super().__init__()
        self.replacement, self.following = replacement, copy.deepcopy(cnn.get_submodule(FOLLOWING))
        names = "blocks.6", "global_pool", "conv_head", "act2", "flatten", "classifier"
        self.head = nn.Sequential(*map(cnn.get_submodule, names))
        self.to(memory_format=torch.channels_last)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        x = features.float().contiguous(memory_format=torch.channels_last)
        tokens = self.following(self.replacement(x))
        return self.head(tokens), tokens


class _Muon:
    """Momentum whose matrices are made orthogonal. PyTorch's works in bf16, which is slow here."""

    def __init__(self, rates: Iterable[tuple[nn.Parameter, float]]) -> None:
        self.state = [(weight, rate, torch.zeros_like(weight)) for weight, rate in rates]

    @staticmethod
    def _orthogonal(matrix: Tensor) -> Tensor:
        if len(matrix) > matrix.shape[1]:
            return _Muon._orthogonal(matrix.T).T
        matrix = matrix / (matrix.norm() + 1e-12)
        for _ in range(5):  # Newton-Schulz, with Keller Jordan's coefficients
            square = matrix @ matrix.T
            matrix = 3.4445 * matrix + (2.0315 * square @ square - 4.775 * square) @ matrix
        return matrix * math.sqrt(matrix.shape[1])

    @torch.no_grad()
    def step(self, factor: float) -> None:
        for weight, rate, momentum in self.state:
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 0.1)
            direction = self._orthogonal(weight.grad.lerp(momentum, 0.9).flatten(1))
            weight.add_(direction.reshape(weight.shape), alpha=-0.2 * rate * factor)


def _rates(student: Tail) -> list[tuple[nn.Parameter, float]]:
    def rate(name: str, weight: Tensor) -> float:
        if "attention" in name:
            return _ATTENTION_RATE * (4 if name.endswith(("out", "mv", "_bias")) else 1)
        share = _FOLLOWING_RATE if name.startswith("following") else _HYBRID_RATE
        return share * float(weight.detach().abs().mean())

    learnt = [(name, w) for name, w in student.named_parameters() if w.requires_grad]
    return [(weight, rate(name, weight)) for name, weight in learnt]


def distil(cnn: nn.Module, features: Tensor, steps: int) -> Tail:
    """The block that follows learns too, slowly. Everything else stays as it is."""
    teacher = Tail(cnn, cnn.get_submodule(REPLACED))
    student = Tail(cnn, hybrid_blocks(teacher.replacement, features[:512].float()))
    student.following.requires_grad_(True)
    rates = _rates(student)
    is_matrix = [weight.squeeze().ndim == 2 for weight, _ in rates]
    muon = _Muon(each for each, chosen in zip(rates, is_matrix, strict=True) if chosen)
    others = [each for each, chosen in zip(rates, is_matrix, strict=True) if not chosen]
    adam = torch.optim.Adam([{"params": [w]} for w, _ in others], betas=(0.9, 0.99), fused=True)

    for step in progress(range(steps), "distilling"):
        factor = min(1.0, 20 * step / steps) * (1 - step / steps)
        batch = features[torch.randint(len(features), (_BATCH,))]
        with torch.no_grad():
            wanted, wanted_tokens = teacher(batch)
        logits, tokens = student(batch)
        loss = softmax_divergence(logits, wanted) + (logits - wanted).var(1).mean()
        loss += _TOKEN_WEIGHT * functional.mse_loss(tokens, wanted_tokens)
        student.zero_grad()
        loss.backward()
        for group, (_, rate) in zip(adam.param_groups, others, strict=True):
            group["lr"] = rate * factor
        adam.step()
        muon.step(factor)
    return student
