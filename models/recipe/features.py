"""Runs the part of the CNN that stays as it is, once, so that no epoch has to."""

from collections.abc import Callable, Sequence
from pathlib import Path

import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torchvision import transforms

BACKBONE = "timm/mobilenetv3_large_100.ra_in1k"
_BATCH = 8
_BLENDED_SHARE = 0.25


def backbone() -> nn.Module:
    cnn: nn.Module = timm.create_model(f"hf-hub:{BACKBONE}", pretrained=True)
    return cnn.eval().requires_grad_(False)


def _before_the_last_two_blocks(cnn: nn.Module) -> nn.Module:
    *stages, last, _ = cnn.get_submodule("blocks").children()
    layers = nn.Sequential(cnn.get_submodule("conv_stem"), cnn.get_submodule("bn1"), *stages)
    return layers.append(last.get_submodule("0")).to(memory_format=torch.channels_last)


def _transform(cnn: nn.Module) -> Callable[[Image.Image], Tensor]:
    steps = timm.data.create_transform(**timm.data.resolve_model_data_config(cnn))
    crop = transforms.RandomResizedCrop(224, (0.3, 1.0), interpolation=Image.Resampling.BICUBIC)
    steps.transforms[:2] = crop, transforms.RandomHorizontalFlip()
    return steps  # type: ignore[no-any-return]


@torch.no_grad()
def features_of(photos: Sequence[Path]) -> Tensor:
    """[photos, 160, 7, 7]. Views are cropped and flipped at random, and some blend two photos."""
    cnn = backbone()
    layers, transform, parts = _before_the_last_two_blocks(cnn), _transform(cnn), []
    for first in range(0, len(photos), _BATCH):
        images = (Image.open(path).convert("RGB") for path in photos[first : first + _BATCH])
        pixels = torch.stack([transform(image) for image in images])
        share = torch.rand(len(pixels), 1, 1, 1) / 2
        pixels = pixels.lerp(pixels.roll(1, 0), share * (torch.rand_like(share) < _BLENDED_SHARE))
        parts.append(layers(pixels.contiguous(memory_format=torch.channels_last)).half())
    return torch.cat(parts)
