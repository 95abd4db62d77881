"""Turns a trained model to new classes."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from .block import TransformerBlock
from .config import Block
from .console import progress
from .data import Examples, on_disk
from .evaluate import batches_of, outputs_of
from .hardware import mixed_precision
from .model import Model

_HEAD_PENALTY = 0.05


def linear_head(features: Tensor, classes: Tensor, count: int) -> nn.Linear:
    """Logistic regression, with an L2 penalty on the weights of standardised features."""
    # L-BFGS reads numbers back at every turn, which a GPU is slow at.
    device, features, classes = features.device, features.cpu(), classes.cpu()
    centre = features.mean(dim=0)
    spread = (features - centre).square().mean().sqrt().clamp(min=1e-6)
    standard = (features - centre) / spread
    head = nn.Linear(features.shape[1], count)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    optimiser = torch.optim.LBFGS(head.parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = functional.cross_entropy(head(standard), classes)
        value = value + _HEAD_PENALTY * head.weight.square().sum(dim=1).mean()
        torch.autograd.backward(value)
        return value

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    with torch.no_grad():
        head.weight.div_(spread)
        head.bias.sub_(head.weight @ centre)
    return head.to(device)


def relabel(model: Model, labels: Sequence[str], examples: Examples) -> None:
    """Keeps the head's rows if the model knows every class, and otherwise fits a new head."""
    if {*labels} <= {*model.labels}:
        rows = [model.labels.index(label) for label in labels]
        head = model.head
        for name in ("weight", "bias"):
            setattr(head, name, nn.Parameter(getattr(head, name).detach()[rows]))
    else:
        # A random head's first gradients would undo what the model has learnt.
        with mixed_precision(examples.rows.device):
            features = outputs_of(model.eval().features, examples)
        head = linear_head(features.float(), examples.y(), len(labels))
    model.set_classes(labels, head)


def freeze_memories(model: Model) -> None:
    memories = list(model.memories())
    if not memories:
        raise ValueError("the model has no External Attention, so no memories to freeze")
    for memory in memories:
        memory.freeze()


class Top(nn.Module):
    """The blocks on top of a frozen backbone, and the head. It reads the backbone's tokens."""

    def __init__(self, model: Model, depth: int) -> None:
        super().__init__()
        self.blocks, self.head = nn.Sequential(*list(model.blocks)[depth:]), model.head
        # Without a block, this is the backbone's own norm.
        self.norm, self.pool = model.norm, model.pool

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.head(self.pool(self.blocks(tokens)))
        return logits


@torch.no_grad()
def backbone_tokens(backbone: Model, examples: Examples) -> Examples:
    """The last block's tokens, computed once and not in every epoch."""
    device = backbone.device
    shape = (len(examples), *backbone.token_shape)
    tokens = on_disk(shape, torch.bfloat16)
    for batch in progress(batches_of(examples), "backbone"):
        with mixed_precision(device):
            pixels = batch.x().to(device)
            tokens[batch.rows] = backbone.eval().blocks(backbone.embed(pixels)).to(tokens)
    return replace(examples, inputs=tokens)


def with_blocks_on_top(backbone: Model, block: Block, count: int) -> Model:
    """The added blocks start by passing their input on. A norm on the tokens feeds them."""
    if count == 0:
        return backbone
    depth, tensors = len(backbone.blocks), backbone.stored()
    norms_tokens = backbone.architecture.final_norm == "before_pool"
    if norms_tokens:
        for name in ("weight", "bias"):
            tensors[f"blocks.{depth}.input_norm.{name}"] = tensors.pop(f"norm.{name}")
    added = (replace(block, input_norm=norms_tokens), *(block,) * (count - 1))
    architecture = replace(backbone.architecture, blocks=backbone.architecture.blocks + added)
    model = backbone.restored(
        architecture, backbone.preprocessing, backbone.labels, tensors, strict=False
    )
    for new in list(model.blocks)[depth:]:
        assert isinstance(new, TransformerBlock)
        for name, weight in new.named_parameters():
            if name in ("attention.mv", "attention.out", "mlp_out.weight", "mlp_out.bias"):
                nn.init.zeros_(weight)
    return model.to(backbone.device)
