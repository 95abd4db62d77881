"""A pretrained model in the library that saved it.

Those libraries are imported by name, so that checking types does not need them.
"""

import importlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

VITS = ("google/vit-base-patch16-224", "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k")
CNNS = (
    "timm/mobilenetv3_large_100.ra_in1k",
    "timm/mobilenetv3_small_100.lamb_in1k",
    "timm/resnet18.a1_in1k",
    "timm/resnet50.a1_in1k",
)
_PROCESSORS = {"vit": "ViT", "dinov2": "Bit", "resnet": "ConvNext"}


def download(name: str) -> Path:
    hub = importlib.import_module("huggingface_hub")
    return Path(hub.snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))


class Original(torch.nn.Module):
    """Maps standardised pixels [B, 3, H, W] to logits, or if it has no head to its embedding."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        config = json.loads((folder / "config.json").read_text())
        self.is_timm = "architecture" in config
        library = importlib.import_module("timm" if self.is_timm else "transformers")
        if self.is_timm:
            self.model = library.create_model(f"local-dir:{folder}", pretrained=True)
            settings = library.data.resolve_model_data_config(self.model)
            self.transform = library.data.create_transform(**settings)
        else:
            loader = getattr(library, config["architectures"][0])
            self.model = loader.from_pretrained(folder, dtype=torch.float32)
            processor = getattr(library, _PROCESSORS[config["model_type"]] + "ImageProcessorPil")
            self.transform = processor.from_pretrained(folder)
        self.eval()

    def prepare(self, photo: Image.Image) -> torch.Tensor:
        if self.is_timm:
            return torch.as_tensor(self.transform(photo))[None]
        return torch.as_tensor(self.transform(photo, return_tensors="pt").pixel_values)

    def forward(self, pixels: torch.Tensor) -> Any:
        output = self.model(pixels)
        if self.is_timm:
            return output
        return output.logits if "logits" in output else output.pooler_output.flatten(1)

    @torch.no_grad()
    def logits(self, photo: Image.Image) -> NDArray[np.float32]:
        return np.asarray(self(self.prepare(photo))[0])
