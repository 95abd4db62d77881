"""Pretrained Vision Transformers: time beside the peers, or agreement with the original library."""

import argparse
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

import extattn
from extattn.report.results import Figure, write

from . import in_onnx
from .cases import aligned
from .command import ROOT, measured, run, show
from .originals import VITS, Original, download
from .runner import OURS, PRECISIONS, Runner, keep_freed_memory, time_bursts


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/vits", description=__doc__)
    parser.add_argument("models", nargs="*", default=VITS, help="folders, or names on the Hub")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="for each library and model")
    parser.add_argument("--photos", type=Path, help="measure agreement on the JPEGs below this")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use each Nth photo")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")
    return parser.parse_args()


def short_name(model: str) -> str:
    return Path(model).name.partition(".")[0]


def runners_for(folder: Path, threads: int, is_cnn: bool) -> Iterator[Runner]:
    """Ours start from a photo's pixels, and the peers from the network's input."""
    original = Original(folder)
    # A CNN's photo has the size that its input is cut from, as resizing would be much of its time.
    side = original.transform.transforms[0].size if is_cnn else 224
    photo = Image.open(ROOT / "examples/cat.png").convert("RGB").resize((side, side))
    prepared = original.prepare(photo)
    yield Runner("torch", "f32", functools.partial(original, prepared))
    inputs = [aligned(prepared.numpy())]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        in_onnx.export(original, inputs, path)
        # Our recipe for ONNX Runtime's int8 quantises only matrix products.
        yield from in_onnx.onnx_runtime(path, inputs, threads, quantises=not is_cnn)
        yield from in_onnx.open_vino(path, inputs, threads)
        yield in_onnx.calibrated_open_vino(path, inputs, threads)
    for precision in PRECISIONS:
        ours = extattn.Classifier(folder, precision=precision, threads=threads)
        yield Runner(OURS, precision, functools.partial(ours.logits, np.asarray(photo)))


def measure_speed(
    name: str, folder: Path, options: argparse.Namespace, *, is_cnn: bool = False
) -> Iterator[Figure]:
    threads = options.threads
    runners = list(runners_for(folder, threads, is_cnn))
    bursts = time_bursts(runners, options.seconds, lambda: None)
    want = np.asarray(runners[0].call())
    for r in runners:
        yield measured("time", name, bursts[r.name], r.precision, threads, r.library)
    for r in runners[1:]:
        error = float(np.abs(np.asarray(r.call()) - want).max())
        yield measured("logit_error", name, [error], r.precision, threads, r.library)
    for precision in PRECISIONS:
        bench = ("bench", "--model", folder, "--seconds", 0)
        lines = [run(*bench, precision=precision, threads=threads)[0] for _ in range(3)]
        for what, key in (("load_time", "load_ms"), ("peak_memory", "peak_memory_bytes")):
            yield measured(what, name, (line[key] for line in lines), precision, threads)


def measure_agreement(name: str, folder: Path, options: argparse.Namespace) -> Iterator[Figure]:
    found = sorted(p for p in options.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    photos, original = found[:: options.every], Original(folder)
    labels = extattn.Classifier(folder).labels
    upright = (ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in photos)
    want = [labels[original.logits(photo).argmax()] for photo in upright]
    for precision in PRECISIONS:
        arguments = ("classify", *photos, "--model", folder, "--top", 1)
        lines = run(*arguments, precision=precision, threads=options.threads)
        same = [line["top"][0]["label"] == w for line, w in zip(lines, want, strict=True)]
        yield measured("agreement", f"{name}, {len(same):,} photos", [np.mean(same)], precision)


def main() -> None:
    options = parse_arguments()
    keep_freed_memory()
    torch.set_grad_enabled(False)
    torch.set_num_threads(options.threads)
    measure = measure_agreement if options.photos else measure_speed
    figures = []
    for model in options.models:
        folder = Path(model) if Path(model).is_dir() else download(model)
        # The report keeps a name with this ending out of its mean for EA.
        name = short_name(model) + ("" if options.photos else "-model")
        figures += [show(figure) for figure in measure(name, folder, options)]
    if options.json:
        write(options.json, figures)


if __name__ == "__main__":
    main()
