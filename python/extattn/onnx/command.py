"""Replace the External Attention in an ONNX model by extattn's node, and check the result."""

import argparse
import contextlib
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from .._form import PRECISIONS
from ..recognise import NearMiss, Plan
from . import library_path, running
from .rewriting import external_tensors, rewrite
from .running import Feed, ModelError, Session

# Relative to each output's length. Rounding in a narrow type adds up through a model's layers.
_TOLERANCES = {None: 1e-3, "f32": 1e-3, "bf16": 0.1, "int8": 0.2}
_FLOAT16_TOLERANCE = 2e-2


def _size(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not (name and size.isdecimal() and int(size) > 0):
        raise argparse.ArgumentTypeError(f"must be NAME=SIZE with a size above 0, not {text!r}")
    return name, int(size)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m extattn optimize", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="the model to write")
    parser.add_argument("--precision", choices=PRECISIONS, help="default: that of the runtime")
    parser.add_argument(
        "--size",
        type=_size,
        action="append",
        default=[],
        metavar="NAME=SIZE",
        help="a size that the model takes along a dynamic axis, for the check and the timing",
    )
    return parser


def _load(path: Path) -> ir.Model:
    try:
        onnx.checker.check_model(path)
        return ir.load(path, format="protobuf")
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        raise ModelError(f"it is not a valid ONNX model: {error}") from error


def _error(got: Any, want: Any) -> float:
    """The worst output's. Whole numbers, such as a top class, may flip and do not count."""
    errors = [0.0]
    for ours, theirs in zip(got, want, strict=True):
        if np.shape(ours) != np.shape(theirs):
            return np.inf
        if isinstance(theirs, np.ndarray) and theirs.dtype.kind == "f":
            known = np.isfinite(theirs)
            exact = theirs[known].astype(np.float64)
            errors.append(float(np.linalg.norm(ours[known] - exact) / (np.linalg.norm(exact) or 1)))
    return float(np.nan_to_num(errors, nan=np.inf).max())


def _check(before: Session, after: Session, feeds: Sequence[Feed], tolerance: float) -> float:
    errors = []
    for feed in feeds:
        try:
            want = before(feed)
        except ModelError:  # it does not take that size
            continue
        is_half = any(
            getattr(each, "dtype", None) == np.float16 for each in (*feed.values(), *want)
        )
        errors.append(_error(after(feed), want))
        if errors[-1] > max(tolerance, is_half * _FLOAT16_TOLERANCE):
            raise ModelError(
                f"the new model's outputs differ from the old one's by {errors[-1]:.2g}"
            )
    return max(errors)


def _describe(found: Plan | NearMiss) -> str:
    if isinstance(found, NearMiss):
        return f"{found.ops[0].handle.name!r}: left: {found.reason}"
    return f"{found.match.ops[0].handle.name!r}: replaced: {found}"


def _optimize(arguments: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    model, sizes, out = _load(arguments.model), dict(arguments.size), arguments.out
    if unknown := sizes.keys() - set(running.open_axes(model)):
        parser.error(
            f"--size names {sorted(unknown)}, but the dynamic axes are {running.open_axes(model)}"
        )
    data_files = {Path(each.path).resolve() for each in external_tensors(model)}
    if {out.resolve(), Path(f"{out}.data").resolve()} & {arguments.model.resolve(), *data_files}:
        parser.error("--out must not replace the model or its weights")
    feeds = [
        running.make_up_inputs(model, sizes, batch=2),
        running.make_up_inputs(model, {}, 3, more=160),
    ]
    timed = running.make_up_inputs(model, sizes, batch=1)
    before = Session(arguments.model, has_library=True)
    try:
        before(feeds[0])
    except ModelError as error:
        advice = f". Give sizes for {running.open_axes(model)} with --size" * bool(
            running.open_axes(model)
        )
        raise ModelError(f"{error}{advice}") from error

    model, found = rewrite(model, feeds, arguments.precision)
    for each in found:
        print(_describe(each))
    if not any(isinstance(each, Plan) for each in found):
        raise ModelError("it holds no External Attention that can be replaced")
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".extattn-") as folder:
        new = Path(folder, out.name)
        running.save(model, new, has_external_data=bool(data_files))
        after = Session(new, has_library=True)
        _check(before, Session(new, has_library=False), feeds, _TOLERANCES[None])
        difference = _check(before, after, feeds, _TOLERANCES[arguments.precision])
        print(f"The check passed: on random inputs, the relative error is {difference:.1g}.")
        with contextlib.suppress(ModelError):  # it may not take one sample
            old_time, new_time = running.milliseconds([before, after], timed)
            shapes = ", ".join(str(list(each.shape)) for each in timed.values())
            print(
                f"On {shapes}: {old_time:.3g} ms before, {new_time:.3g} ms after "
                f"({old_time / new_time:.2f}x)."
            )
        # The model comes last, so that it never names weights that are not there.
        for file in sorted(Path(folder).iterdir(), key=new.__eq__):
            file.replace(out.with_name(file.name))
    print(f"Wrote {out}.")


def main(argv: list[str]) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if not arguments.model.is_file():
        parser.error(f"there is no file {arguments.model}")
    if arguments.out.is_dir() or not os.access(arguments.out.parent, os.W_OK):
        parser.error(f"cannot write the file {arguments.out}")
    try:
        library_path()
        _optimize(arguments, parser)
    except (ModelError, OSError) as error:
        print(
            f"extattn optimize: {arguments.model}: {error}. Nothing was written.", file=sys.stderr
        )
        return 1
    return 0
