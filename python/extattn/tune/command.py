"""Searches for the fastest schedule of an operator, and writes it for extattn_add_operator()."""

import argparse
import shlex
import signal
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ..generate.project import BuildError
from ..generate.request import UsageError, add_form_options, form_in
from ..report.files import check_replaceable
from . import meters, store, study, workload
from .machine import MachineError
from .search import Budget, say
from .trial import Bench, Workshop

_DEFAULT_SECONDS = 300
_MOST = 10**6


def _positive(kind: type[float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) <= _MOST:
            raise argparse.ArgumentTypeError(f"must be above 0 and at most {_MOST}, not {text}")
        return value

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m extattn tune", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path("tuned"), help="a folder; by default tuned")
    add("--shapes", type=Path, help="a JSON list of shapes, which the options below complete")
    add("--name", help="of the study and its files; by default made from the shape")
    add("--batch", type=int, help="B; by default 1")
    add("--target", choices=meters.TARGETS, help="by default the fastest of the CPU's")
    add("--trials", type=_positive(int), help="for each shape, with those before a resume")
    add(
        "--seconds",
        type=_positive(float),
        help=f"of search for each shape; {_DEFAULT_SECONDS} if there is no other budget",
    )
    add(
        "--time-limit",
        type=_positive(float),
        default=120,
        metavar="SECONDS",
        help="for a trial's build, and for its run; by default 120",
    )
    add("--no-baselines", action="store_true", help="skip the autoschedulers")
    add(
        "--runner",
        type=shlex.split,
        default=[],
        metavar="COMMAND",
        help='time trials wherever `COMMAND sh` starts a shell, as with "ssh HOST" or "adb shell"',
    )
    add("--toolchain", type=Path, help="CMake's toolchain file, for the runner's system")
    add("--storage", metavar="URL", help="a PostgreSQL URL; by default SQLite, in the folder")
    add_form_options(parser)
    return parser


def _workloads(options: argparse.Namespace) -> list[workload.Workload]:
    target = options.target or meters.fastest_target(options.runner)
    common = form_in(options)
    common |= {key: v for key in ("batch", "name") if (v := getattr(options, key)) is not None}
    if options.shapes is not None:
        return workload.read_shapes(options.shapes, target, common)
    return [workload.make(target, common)]


def _tune(options: argparse.Namespace) -> None:
    workloads = _workloads(options)
    target = workloads[0].target
    meter = meters.for_target(target, options.runner)
    seconds = options.seconds or (None if options.trials else _DEFAULT_SECONDS)
    budget = Budget(options.trials, seconds)
    plan = study.Plan(budget, not options.no_baselines, options.out)
    with ExitStack() as held:
        workshop = Workshop(target, options.toolchain, held)
        # The last shape must not be refused after hours spent on the others.
        for each in workloads:
            workshop.space(each)
            check_replaceable(options.out / f"{each.file_name}.schedule", '"extattn_schedule"')
            check_replaceable(options.out / f"{each.file_name}.json", '"extattn_results"')
        options.out.mkdir(parents=True, exist_ok=True)
        storage = store.open_storage(options.storage, options.out)
        for each in workloads:
            with tempfile.TemporaryDirectory(prefix="extattn-") as programs:
                bench = Bench(each, workshop, meter, options.time_limit, Path(programs))
                study.tune(bench, workshop, storage, plan)


def main(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _tune(options)
    except (UsageError, MachineError, BuildError, OSError) as error:
        say(f"extattn tune: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except store.ERRORS as error:
        say(f"extattn tune: the study's storage failed: {store.describe(error)}")
        return 1
    except KeyboardInterrupt:
        say("extattn tune: interrupted. The same command resumes")
        return 130
    return 0
