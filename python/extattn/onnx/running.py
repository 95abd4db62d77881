"""Runs a model in ONNX Runtime, on inputs that are made up to fit it."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime
from numpy.typing import NDArray

from . import library_path

Feed = dict[str, NDArray[Any]]

# An image's sides must often divide by 32. Each axis has its own size, so none passes for another.
_FIRST_SIZE, _SIZE_STEP = 96, 32
_SECONDS = 1  # of timing


class ModelError(Exception):
    """With a message for the user."""


def open_axes(model: ir.Model) -> list[str]:
    names = (name for each in _inputs(model) for name in _axis_names(each) if isinstance(name, str))
    return list(dict.fromkeys(names))


def _inputs(model: ir.Model) -> list[ir.Value]:
    return [each for each in model.graph.inputs if not each.is_initializer()]


def _axis_names(value: ir.Value) -> list[int | str]:
    if value.shape is None or not isinstance(value.type, ir.TensorType):
        raise ModelError(f"the input {value.name} must be a tensor of known rank")
    return [
        size if isinstance(size, int) else size.value or f"{value.name}_{dim}"
        for dim, size in enumerate(value.shape)
    ]


def make_up_inputs(model: ir.Model, sizes: Mapping[str, int], batch: int, more: int = 0) -> Feed:
    """An open axis with no size gets `batch` if it comes first. The others grow by `more`."""
    random, chosen, feed = np.random.default_rng(batch), dict(sizes), {}
    for value in _inputs(model):
        shape = []
        for dim, name in enumerate(_axis_names(value)):
            if isinstance(name, str):
                own = _FIRST_SIZE + _SIZE_STEP * open_axes(model).index(name) + more
                name = chosen.setdefault(name, own if dim else batch)
            shape.append(name)
        assert value.dtype is not None
        # Zeros and ones will do for a mask, and for tokens' numbers.
        is_number = value.dtype.is_floating_point()
        drawn = random.normal(size=shape) if is_number else random.random(shape) < 0.9
        feed[str(value.name)] = np.asarray(drawn).astype(value.dtype.numpy())
    return feed


def save(model: ir.Model, path: Path, has_external_data: bool) -> None:
    ir.save(model, path, external_data=f"{path.name}.data" if has_external_data else None)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's have no base class of their own
        raise ModelError(f"ONNX Runtime cannot run it: {error}") from error


class Session:
    def __init__(self, path: Path, *, has_library: bool, optimises: bool = True) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Or one session's idle threads would slow the other that is being timed.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if has_library:
            options.register_custom_ops_library(library_path())
        if not optimises:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        with _explained():
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def __call__(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        with _explained():
            return self._session.run(names, feed)  # type: ignore[no-any-return]


@contextlib.contextmanager
def session_with_outputs(model: ir.Model, values: Sequence[ir.Value]) -> Iterator[Session]:
    outputs = list(model.graph.outputs)
    with tempfile.TemporaryDirectory() as folder:
        model.graph.outputs.extend(each for each in values if each not in outputs)
        try:
            save(model, Path(folder, "model.onnx"), has_external_data=True)
        finally:
            model.graph.outputs.clear()
            model.graph.outputs.extend(outputs)
        yield Session(Path(folder, "model.onnx"), has_library=True, optimises=False)


def milliseconds(sessions: Sequence[Session], feed: Feed) -> list[float]:
    """Each one's median. They take turns, so that a busy machine slows all alike."""
    times: list[list[float]] = [[] for _ in sessions]
    end = time.perf_counter() + _SECONDS
    while len(times[0]) < 3 or time.perf_counter() < end:
        for session, own in zip(sessions, times, strict=True):
            start = time.perf_counter()
            session(feed)
            own.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(own) for own in times]
