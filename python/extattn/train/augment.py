"""Random changes to a whole batch of pixels [B, 3, H, W] in 0..1, on the batch's own device."""

import math
import random

import torch
from torch import Tensor
from torch.nn import functional


def _uniform(pixels: Tensor, low: float, high: float) -> Tensor:
    return torch.empty(len(pixels), device=pixels.device).uniform_(low, high)


def reframe(pixels: Tensor) -> Tensor:
    """Flip and shift. Half the images also change scale, aspect and angle, as real photos do."""
    height, width = pixels.shape[2:]
    warped = _uniform(pixels, 0, 1) < 0.5
    scale = _uniform(pixels, math.log(0.65), math.log(1.5)) * warped
    aspect = _uniform(pixels, -0.2, 0.2) * warped
    angle = _uniform(pixels, -0.25, 0.25) * warped
    across = (scale + aspect).exp() * torch.where(_uniform(pixels, 0, 1) < 0.5, -1, 1)
    down = (scale - aspect).exp()
    # Whole-pixel shifts leave the other half as sharp as they came.
    left, up = (
        _uniform(pixels, -side / 8, side / 8).round() * 2 / side for side in (width, height)
    )
    cos, sin = angle.cos(), angle.sin()
    theta = torch.stack([across * cos, -down * sin, left, across * sin, down * cos, up], dim=1)
    grid = functional.affine_grid(theta.view(-1, 2, 3), list(pixels.shape), align_corners=False)
    return functional.grid_sample(pixels, grid, "bilinear", "reflection", align_corners=False)


def recolour(pixels: Tensor) -> Tensor:
    """Vary sharpness, saturation, contrast and brightness."""

    def towards(neutral: Tensor, image: Tensor, spread: float) -> Tensor:
        return neutral + (image - neutral) * _uniform(image, 1 - spread, 1 + spread).view(
            -1, 1, 1, 1
        )

    pixels = towards(functional.avg_pool2d(pixels, 3, 1, 1, count_include_pad=False), pixels, 0.7)
    pixels = towards(pixels.mean(dim=1, keepdim=True), pixels, 0.6)
    pixels = towards(pixels.mean(dim=(1, 2, 3), keepdim=True), pixels, 0.4)
    return towards(torch.zeros_like(pixels), pixels, 0.3).clamp(0, 1)


def cut_mix(pixels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Paste a box from each image's neighbour, and mix their class probabilities by area."""
    height, width = pixels.shape[2:]
    side = math.sqrt(random.uniform(0, 0.5))
    rows, columns = round(side * height), round(side * width)
    top, left = random.randint(0, height - rows), random.randint(0, width - columns)
    box = (..., slice(top, top + rows), slice(left, left + columns))
    mixed = pixels.clone()
    mixed[box] = pixels[box].roll(1, dims=0)
    return mixed, targets.lerp(targets.roll(1, dims=0), rows * columns / (height * width))


def augment(pixels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    pixels = recolour(reframe(pixels))
    return cut_mix(pixels, targets) if random.random() < 0.5 else (pixels, targets)
