"""Replaces the attention of some blocks, and teaches them to do what the old ones did."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from .augment import cut_mix, recolour, reframe
from .block import TransformerBlock
from .config import Block
from .data import Examples
from .fit import Loss
from .hardware import mixed_precision
from .network import Classifier

_TOKEN_WEIGHT = 10.0


def with_blocks_replaced(model: Classifier, blocks: Mapping[int, Block]) -> Classifier:
    """The new blocks keep the old ones' norms and MLP. A hybrid keeps their projections too."""
    tensors = model.stored()
    for index, block in blocks.items():
        prefix = f"blocks.{index}.attention."
        if block.attention == "external":
            tensors = {name: t for name, t in tensors.items() if not name.startswith(prefix)}
        tensors[prefix + "value_bias"] = torch.zeros(0)
    specs = tuple(blocks.get(index, old) for index, old in enumerate(model.architecture.blocks))
    architecture = replace(model.architecture, blocks=specs)
    # Built once for the shapes of what is new.
    fresh = Classifier(architecture, model.preprocessing, model.labels, tensors).stored()
    for name, tensor in fresh.items():
        if name.endswith((".mv", ".value_bias")) and int(name.split(".")[1]) in blocks:
            tensors[name] = torch.zeros_like(tensor)
    return Classifier.restored(architecture, model.preprocessing, model.labels, fresh | tensors)


@torch.no_grad()
def match_mean_outputs(
    student: Classifier, teacher: Classifier, indices: list[int], pixels: Tensor
) -> None:
    """Starts each new attention at the old one's mean output, which is slow to learn."""
    tokens = teacher.embed(pixels)
    for index, (new, old) in enumerate(zip(student.blocks, teacher.blocks, strict=True)):
        assert isinstance(new, TransformerBlock)
        assert isinstance(old, TransformerBlock)
        if index in indices:
            bias = new.attention.get_parameter("value_bias")
            missing = old.attend(old.input_norm(tokens)) - new.attend(old.input_norm(tokens))
            bias.add_(missing.reshape(-1, *bias.shape).mean(dim=0))
        tokens = old(tokens)


def distillation_loss(student: Classifier, teacher: Classifier, converted: list[int]) -> Loss:
    """Matches the class probabilities, and the tokens after each converted block and the last."""
    first, matched = min(converted), {*converted, len(teacher.blocks) - 1}
    pairs = list(zip(student.blocks, teacher.blocks, strict=True))

    def loss(batch: Examples) -> Tensor:
        pixels = recolour(reframe(batch.x(), warped_share=0.75, widest=1.1))
        pixels = cut_mix(pixels, pixels.new_zeros(len(pixels), 1))[0]
        errors = []
        with mixed_precision(pixels.device):
            theirs = teacher.embed(pixels)
            for _, block in pairs[:first]:
                theirs = block(theirs)
            ours = theirs
            for index, (new, old) in enumerate(pairs[first:], first):
                ours, theirs = new(ours), old(theirs)
                if index in matched:
                    # Relative to each token's size, since a few of a ViT's tokens are huge.
                    size = theirs.square().mean(dim=2) + 1e-6
                    errors.append(((ours - theirs).square().mean(dim=2) / size).mean())
            logits = student.head(student.pool(ours)), teacher.head(teacher.pool(theirs))
        return student.divergence(*logits) + _TOKEN_WEIGHT * torch.stack(errors).mean()

    return loss
