"""Builds each design in PyTorch, from random weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from extattn.train import command as train
from extattn.train.block import TransformerBlock
from extattn.train.cnn import CnnClassifier
from extattn.train.config import Architecture, Backbone, Preprocessing
from extattn.train.model import Model
from extattn.train.network import Classifier

from .designs import EA, NONE, TRAINED_MOBILEVIT, TRAINED_MOBILEVIT_SIDE, VIT, Design, small_vit


class _NoAttention(nn.Module):
    def forward(self, x: Tensor, **_: object) -> Tensor:
        return torch.zeros_like(x)


def mobilevit(name: str, kind: str, side: int, labels: Sequence[str]) -> Model:
    """timm's model, with EA put in as `train --attention external` does."""
    architecture = Architecture((), (), final_norm="none", backbone=Backbone("timm", name, {}, {}))
    model = CnnClassifier(architecture, Preprocessing(side, side), labels)
    if kind == EA:
        external = train.make_parser().parse_args(["", "--attention", "external"])
        return train.with_attention(external, model)
    if kind == NONE:
        for block in model.transformer_blocks():
            model.backbone.set_submodule(f"{block}.attn", _NoAttention())
    return model


def trainable(design: Design, labels: Sequence[str]) -> nn.Module:
    """It takes images of `Preprocessing`'s default size."""
    if design.network != VIT:
        side = TRAINED_MOBILEVIT_SIDE
        mobile = mobilevit(TRAINED_MOBILEVIT, design.kind, side, labels)
        return nn.Sequential(nn.Upsample(side, mode="bilinear"), mobile)
    model = Classifier(small_vit(design), Preprocessing(), labels)
    if design.kind == NONE:
        for block in model.blocks:
            assert isinstance(block, TransformerBlock)
            block.attention = _NoAttention()
    return model
