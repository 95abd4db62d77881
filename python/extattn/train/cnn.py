"""A convolutional network of timm's or transformers' own, with blocks of attention in or on it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from .block import as_feature_map, as_tokens
from .config import Architecture, Backbone, Block, Preprocessing
from .model import Model

_MOBILEVIT_PATCH = 2
MOBILEVIT_HEADS = 4
# What a block keeps of timm's, by the names of both.
_KEPT = {"norm1": "attention_norm", "norm2": "mlp_norm", "mlp.fc1": "mlp_in", "mlp.fc2": "mlp_out"}
_KEPT_BY_A_HYBRID = {
    "attn.qkv.weight": "attention.qkv",
    "attn.qkv.bias": "attention.qkv_bias",
    "attn.proj.weight": "attention.out",
    "attn.proj.bias": "attention.out_bias",
}


def _built(spec: Backbone) -> Any:
    """Without its classifier."""
    try:
        if spec.library == "timm":
            import timm

            return timm.create_model(spec.name, num_classes=0, **spec.arguments)
        from transformers import ResNetConfig, ResNetModel

        return ResNetModel(ResNetConfig(**spec.arguments))
    except ModuleNotFoundError as error:
        raise ValueError(f"this model needs {error.name}: pip install {error.name}") from error


class CnnClassifier(Model):
    def __init__(
        self,
        architecture: Architecture,
        preprocessing: Preprocessing,
        labels: Sequence[str],
        names: Collection[str] = (),
    ) -> None:
        super().__init__(architecture, preprocessing, labels, names)
        assert architecture.backbone
        self.is_timm = architecture.backbone.library == "timm"
        self.backbone, self.norm = _built(architecture.backbone), nn.Identity()
        blank = torch.zeros(1, 3, preprocessing.height, preprocessing.width)
        with torch.no_grad():
            self.backbone.eval()
            self._replace(architecture.backbone.replaced, blank)
            feature_map = self._feature_map(blank)
            channels, rows, columns = feature_map.shape[1:]
            self.grid, self.token_shape = (rows, columns), (rows * columns, channels)
            self.blocks = self._blocks_of(architecture.blocks, "blocks", channels, self.grid)
            self.head = nn.Linear(self.pool(as_tokens(feature_map)).shape[1], len(self.labels))

    def _replace(self, replaced: Mapping[str, Sequence[Block]], blank: Tensor) -> None:
        """One pass shows each block's channels and grid."""
        shapes: dict[nn.Module, torch.Size] = {}

        def note(module: nn.Module, inputs: tuple[Any, ...]) -> None:
            shapes[module] = inputs[0].shape

        # MobileViT's transformer blocks get tokens, so their grid is seen further out.
        outer = {name: name.partition(".transformer.")[0] for name in replaced}
        modules = {name: self.backbone.get_submodule(name) for name in {*outer, *outer.values()}}
        hooks = [module.register_forward_pre_hook(note) for module in modules.values()]
        if hooks:
            self._feature_map(blank)
        for hook in hooks:
            hook.remove()
        for name, specs in replaced.items():
            channels, rows, columns = shapes[modules[outer[name]]][1:]
            if name != outer[name]:
                channels = shapes[modules[name]][2]
                rows, columns = (math.ceil(side / _MOBILEVIT_PATCH) for side in (rows, columns))
            blocks = self._blocks_of(specs, f"backbone.{name}", channels, (rows, columns))
            self.backbone.set_submodule(name, blocks)

    def _feature_map(self, image: Tensor) -> Tensor:
        feature_map: Tensor = (
            self.backbone.forward_features(image) if self.is_timm else self.backbone(image)[0]
        )
        return feature_map

    def embed(self, pixels: Tensor) -> Tensor:
        return as_tokens(self._feature_map((pixels - self.mean) / self.std))

    def pool(self, tokens: Tensor) -> Tensor:
        if not self.is_timm:
            return tokens.mean(dim=1)
        pooled: Tensor = self.backbone.forward_head(as_feature_map(tokens, self.grid))
        return pooled

    def transformer_blocks(self) -> dict[str, tuple[int, int]]:
        """Those of MobileViT's that are still its own, with their channels and their MLP's."""
        return {
            name.removesuffix(".mlp.fc1"): (module.in_features, module.out_features)
            for name, module in self.backbone.named_modules()
            if name.endswith(".mlp.fc1")
        }

    def with_attention_replaced(self, blocks: Mapping[str, Block]) -> "CnnClassifier":
        """The new blocks keep the old ones' norms and MLP. A hybrid keeps their projections too."""
        tensors, backbone = self.stored(), self.architecture.backbone
        assert backbone
        for name, block in blocks.items():
            old, new = f"backbone.{name}.", f"backbone.{name}.0."
            for theirs, ours in _KEPT.items():
                for part in (".weight", ".bias"):
                    tensors[new + ours + part] = tensors.pop(old + theirs + part)
            for theirs, ours in _KEPT_BY_A_HYBRID.items():
                projection = tensors.pop(old + theirs)
                if block.attention == "hybrid":
                    tensors[new + ours] = projection
        replaced = {**backbone.replaced, **{name: (block,) for name, block in blocks.items()}}
        architecture = replace(self.architecture, backbone=replace(backbone, replaced=replaced))
        model = self.restored(architecture, self.preprocessing, self.labels, tensors, strict=False)
        for name in blocks:
            nn.init.zeros_(model.backbone.get_parameter(f"{name}.0.attention.mv"))
        return model
