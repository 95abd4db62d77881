"""The public photos that the default model learns from and is tested on.

Each repository is cloned into one folder, under its own name. See docs/training.md.
"""

import csv
import re
from pathlib import Path

# The folder, and the views taken of each photo. Those of many classes get most.
_TRAINING = {
    "imagenet-sample-images": 8.0,
    "imagen/imagen": 4.0,
    "mini-imagenet": 1.0,
    "DUTS-TR/DUTS-TR-Image": 2.0,
    "Homework2-Caltech101/101_ObjectCategories": 0.6,
    "GroceryStoreDataset/dataset": 0.15,
    "clothing-dataset-small": 0.25,
    "Homework3-PACS/PACS/photo": 0.5,
}
_OF_VALIDATION = "ILSVRC2012_val_"
_HELD_OUT = "ILSVRC2012_test_"  # neither model has seen these, so designs can be compared on them


def _under(folder: Path) -> list[Path]:
    found = sorted(p for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if not found:
        raise FileNotFoundError(f"there are no photos in {folder}")
    return found


def training(root: Path) -> list[Path]:
    """A photo is listed once for each view of it."""
    views = []
    for name, share in _TRAINING.items():
        photos = [
            p for p in _under(root / name) if not p.name.startswith((_OF_VALIDATION, _HELD_OUT))
        ]
        views += [photos[int(view / share)] for view in range(int(len(photos) * share))]
    return views


def labelled(root: Path) -> dict[str, list[tuple[Path, int]]]:
    """The test sets, with each photo's class."""
    script = (root / "imagenet_subsets/valprep.sh").read_text()
    synset_of = dict(re.findall(r"mv (\w+)\.JPEG (n\d+)", script))
    classes = {synset: index for index, synset in enumerate(sorted({*synset_of.values()}))}

    def of_validation(folder: str) -> list[tuple[Path, int]]:
        photos = _under(root / folder)
        return [(p, classes[synset_of[p.stem]]) for p in photos if p.stem in synset_of]

    flickr = root / "Targeted-Transfer/dataset"
    with (flickr / "images.csv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    return {
        "Flickr": [(flickr / f"images/{r['ImageId']}.png", int(r["TrueLabel"]) - 1) for r in rows],
        "ImageNet, from TGR": of_validation("TGR/clean_resized_images"),
        "ImageNet, from DUTS": of_validation("DUTS-TR/DUTS-TR-Image"),
    }
