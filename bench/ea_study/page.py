"""Fills in page.md."""

from pathlib import Path

from extattn.train.config import Preprocessing

from . import designs
from .claims import ATTENTION_MATTERS, CLAIMS, SLACK
from .costs import ROUNDS
from .estimate import ERRORS
from .results import Results
from .summary import summary
from .tables import tables
from .training import FINE_TUNING, MOBILEVIT_TRAINING, TRAINING

_IMAGES = "The data has {training:,} training images and {test:,} test images in {classes} classes."


def _images(results: Results, key: str) -> str:
    return next((_IMAGES.format(**run[key]) for run in results.records.all if key in run), "")


def render(results: Results) -> str:
    template = Path(__file__).with_name("page.md").read_text("utf-8")
    return template.format(
        summary=summary(results),
        rules="\n".join(f"{number}. {claim.rule}" for number, claim in enumerate(CLAIMS, 1)),
        attention_matters=ATTENTION_MATTERS,
        errors=ERRORS,
        slack=SLACK,
        d=designs,
        tokens=(Preprocessing.width // designs.PATCH) ** 2,
        training=TRAINING,
        mobile_training=MOBILEVIT_TRAINING,
        fine_tuning=FINE_TUNING,
        rounds=ROUNDS,
        images=_images(results, "images"),
        other_images=_images(results, "other_images"),
        **tables(results),
    )
