"""CNNs and MobileViT: time beside the peers, agreement in int8, or the families side by side."""

import argparse
import importlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from extattn.report.results import Figure
from extattn.train import command as train
from extattn.train import distil, model_file
from extattn.train.config import block_of
from extattn.train.network import Classifier

from . import pretrained
from .command import measured, run
from .originals import CNNS, VITS, download
from .runner import PRECISIONS

_MOBILEVIT = "mobilevit_xs"


def parse_arguments() -> argparse.Namespace:
    parser = pretrained.make_parser("bench/cnns", __doc__, seconds=0.7, rounds=21)
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--photos", type=Path, help="measure agreement with f32 on this folder")
    task.add_argument("--families", action="store_true", help="set ViTs, hybrids and CNNs together")
    return parser.parse_args()


def save_mobilevit(folder: Path) -> Path:
    """Its weights are random, which changes no time. Its norms keep the values near one."""
    timm = importlib.import_module("timm")
    model = timm.create_model(_MOBILEVIT)
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = None
            norm.reset_parameters()
    model(torch.randn(2, 3, 256, 256))
    timm.models.save_for_hf(model.eval(), folder / _MOBILEVIT, safe_serialization=True)
    return folder / _MOBILEVIT


def measure_speed(scratch: Path, options: argparse.Namespace) -> Iterator[Figure]:
    folders = {name: download(name) for name in CNNS} | {_MOBILEVIT: save_mobilevit(scratch)}
    for name, folder in folders.items():
        yield from pretrained.measure_speed(name, folder, options, is_cnn=True)


def measure_agreement(options: argparse.Namespace) -> Iterator[Figure]:
    for model in ("imagenet", *CNNS):
        source = download(model) if "/" in model else model
        want, *others = (
            pretrained.top_classes(source, [options.photos], precision, threads=0)
            for precision in PRECISIONS
        )
        for precision, got in zip(PRECISIONS[1:], others, strict=True):
            yield pretrained.agreement(model, got, want, precision)


def _families(scratch: Path) -> Iterator[tuple[str, Path | str, int]]:
    """Each with its own size. The EA forms are untrained, which changes none of these figures."""
    vit = model_file.load(download(VITS[1]))
    assert isinstance(vit, Classifier)
    blocks = [block_of("external", old.mlp_channels, 64, 1) for old in vit.architecture.blocks]
    model_file.save(distil.with_blocks_replaced(vit, dict(enumerate(blocks))), scratch / "ea-vit")
    yield "ViT-Ti", download(VITS[1]), 224
    yield "EA-ViT-Ti", scratch / "ea-vit", 224
    yield "MobileViT-XS", save_mobilevit(scratch), 256
    mobile = model_file.load(scratch / _MOBILEVIT)
    external = train.make_parser().parse_args(["", "--attention", "external"])
    model_file.save(train.with_attention(external, mobile), scratch / "ea-mobilevit")
    yield "EA-MobileViT-XS", scratch / "ea-mobilevit", 256
    yield "MobileNetV3-Large", download(CNNS[0]), 224
    yield "The default model", "imagenet", 224


def measure_families(scratch: Path, options: argparse.Namespace) -> Iterator[Figure]:
    for family, model, own in _families(scratch):
        for size in (own, 512):
            bench = ("bench", "--model", model, "--size", size, "--seconds", options.seconds / 3)
            lines = [run(*bench, precision="int8", threads=options.threads)[0] for _ in range(3)]
            for what, key in (
                ("parameters", "parameters"),
                ("multiply_adds", "multiply_adds"),
                ("image_time", "median_ms"),
                ("peak_memory", "peak_memory_bytes"),
            ):
                values = (line[key] for line in lines)
                yield measured(what, f"{family} at {size}", values, "int8", options.threads)


def main() -> None:
    options = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        measure = measure_families if options.families else measure_speed
        found = measure_agreement(options) if options.photos else measure(Path(scratch), options)
        pretrained.record(found, options)


if __name__ == "__main__":
    main()
