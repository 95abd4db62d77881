"""How much of a network a figure covers, and whether it is inference or training."""

from enum import Enum

from .origin import UNKNOWN
from .results import TRAINING
from .runs import Point

# The metrics that only a whole model has.
OF_MODELS = (
    *("image_time", "load_time", "peak_memory", "parameters", "multiply_adds"),
    *("logit_error", "agreement", "accuracy"),
)


class Scope(Enum):
    MODEL = "Whole model"
    LAYER = "Single layer"
    TRAINING_MODEL = "Training step, whole model"
    TRAINING_LAYER = "Training step, single layer"


def _is_model(name: str) -> bool:
    """A `-block-model` is one attention block, which was given to a runtime as a model."""
    return name.endswith("-model") and not name.endswith("-block-model")


def scope_of(point: Point) -> Scope | None:
    """None for what is not a run of a network: a size, a kernel's counts, a copy."""
    if point.metric in OF_MODELS:
        return Scope.MODEL
    is_foreign = point.target == UNKNOWN or point.name.startswith("copy/")
    if is_foreign or point.metric not in ("time", "error", "memory"):
        return None
    if point.method.startswith(TRAINING):
        return Scope.TRAINING_MODEL if _is_model(point.name) else Scope.TRAINING_LAYER
    return Scope.MODEL if _is_model(point.name) else Scope.LAYER


def workload_name(point: Point) -> str:
    """Without the ending that only marks its scope."""
    return point.name.removesuffix("-model") or point.name


def runtime(point: Point) -> str:
    """Its method, less what the scope says."""
    return point.method.removeprefix(TRAINING).removeprefix(", ")
