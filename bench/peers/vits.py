"""Pretrained Vision Transformers: time beside the peers, or agreement with the original library."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageOps

import extattn
from extattn.report.results import Figure

from . import pretrained
from .originals import VITS, Original, download
from .runner import PRECISIONS


def parse_arguments() -> argparse.Namespace:
    parser = pretrained.make_parser("bench/vits", __doc__, seconds=1)
    parser.add_argument("models", nargs="*", default=VITS, help="folders, or names on the Hub")
    parser.add_argument("--photos", type=Path, help="measure agreement on the JPEGs below this")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="use each Nth photo")
    return parser.parse_args()


def measure_agreement(model: str, folder: Path, options: argparse.Namespace) -> Iterator[Figure]:
    found = sorted(p for p in options.photos.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not found:
        raise SystemExit(f"bench/vits: there is no JPEG below {options.photos}")
    photos, original = found[:: options.every], Original(folder)
    labels = extattn.Classifier(folder).labels
    upright = (ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in photos)
    want = [labels[original.logits(photo).argmax()] for photo in upright]
    for precision in PRECISIONS:
        got = pretrained.top_classes(folder, photos, precision, options.threads)
        yield pretrained.agreement(model, got, want, precision)


def measure(options: argparse.Namespace) -> Iterator[Figure]:
    for model in options.models:
        folder = Path(model) if Path(model).is_dir() else download(model)
        if options.photos:
            yield from measure_agreement(model, folder, options)
        else:
            yield from pretrained.measure_speed(model, folder, options, is_cnn=False)


def main() -> None:
    options = parse_arguments()
    pretrained.record(measure(options), options)


if __name__ == "__main__":
    main()
