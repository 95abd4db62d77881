"""One schedule: generated, linked, checked against the reference and scored."""

import errno
import math
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from ..generate.project import BuildError, Project, cross_settings, project
from ..generate.request import UsageError, cmake_arguments
from ..report.results import State
from . import schedule
from .inputs import Inputs
from .machine import MachineError
from .meters import Meter
from .schedule import Parameters
from .space import Space
from .workload import Workload

_SECONDS_TIMED = 0.04
_DISK_ERRORS = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT)]


class TrialError(Exception):
    """The fault is the schedule's."""

    def __init__(self, state: State, reason: str) -> None:
        super().__init__(reason)
        self.state = state


class Workshop:
    """Builds trials' programs. The baselines have their own project, so a trial compiles little."""

    def __init__(self, target: str, toolchain: Path | None, held: ExitStack) -> None:
        self._target = target
        self._settings = cross_settings([target], toolchain) | {
            "EXTATTN_TRIAL_SOURCE": Path(__file__).resolve().with_name("trial.cpp")
        }
        self._held = held
        self._projects: dict[str, Project] = {}

    def space(self, workload: Workload) -> Space:
        configured = self._configure(workload, {})
        return Space((configured.folder / "trial.extattn/parameters.txt").read_text())

    def build(self, workload: Workload, parameters: Parameters, limit: float | None) -> Path:
        try:
            configured = self._configure(workload, parameters)
            configured.build(limit)
        except subprocess.TimeoutExpired:
            raise TrialError("timed out", f"its build took over {limit:g} s") from None
        except (UsageError, BuildError) as error:
            if any(text in str(error) for text in _DISK_ERRORS):
                raise MachineError(str(error)) from error
            raise TrialError("refused", str(error)) from error
        return configured.folder / "run_trial"

    def _configure(self, workload: Workload, parameters: Parameters) -> Project:
        kind = "autoscheduled" if "engine" in parameters else "library"
        if kind not in self._projects:
            name = f"trial-{self._target}-{kind}"
            opened = project(name, [self._target], self._settings)
            self._projects[kind] = self._held.enter_context(opened)
        chosen = self._projects[kind]
        request = ["trial", *cmake_arguments(workload.form), "TARGETS", self._target]
        if parameters:
            file = chosen.folder.with_name(f"{chosen.folder.name}.schedule")
            schedule.write(file, workload, parameters)
            request += ["SCHEDULE", str(file)]
        chosen.configure(request)
        return chosen


class Bench:
    """Tries the schedules of one workload, and keeps their programs in `folder`."""

    def __init__(
        self, workload: Workload, workshop: Workshop, meter: Meter, limit: float, folder: Path
    ) -> None:
        self.workload = workload
        self.meter = meter
        self.limit = limit
        self._workshop = workshop
        self._folder = folder
        self._programs: dict[frozenset[tuple[str, str]], Path] = {}

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs(self.workload)

    def program(self, parameters: Parameters, *, is_limited: bool = True) -> Path:
        key = frozenset(parameters.items())
        if key not in self._programs:
            built = self._workshop.build(
                self.workload, parameters, self.limit if is_limited else None
            )
            self._programs[key] = Path(shutil.copy(built, self._folder / str(len(self._programs))))
        return self._programs[key]

    def score(self, program: Path, *, checks: bool = True) -> float:
        proxy = self.meter.proxy
        line, _, y = self._run(program, 0 if proxy else _SECONDS_TIMED, checks).partition(b"\n")
        if checks and (fault := self._inputs.fault_in(y)):
            raise TrialError("wrong", fault)
        if proxy:
            # No instruction depends on the values, and making them would only lengthen the trace.
            with self._limited():
                return proxy(program, self._arguments(0, writes_y=False, zeros=True))
        try:
            if 0 < (microseconds := float(line)) < math.inf:
                return microseconds
        except ValueError:
            pass
        raise TrialError("wrong", f"it gave {line[:40]!r} as its time")

    def _arguments(self, seconds: float, *, writes_y: bool, zeros: bool = False) -> list[str]:
        options = [seconds, int(writes_y), math.ceil(self.limit)]
        return [*map(str, options), *self._inputs.arguments(zeros=zeros)]

    def _run(self, program: Path, seconds: float, writes_y: bool) -> bytes:
        arguments = ["1", *self._arguments(seconds, writes_y=writes_y)]
        with self._limited():
            # The program's own alarm counts in whole seconds.
            done = self.meter.machine.run(program, arguments, math.ceil(self.limit))
            if done.status != 0:
                raise subprocess.CalledProcessError(done.status, "trial", stderr=done.errors)
        return done.output

    @contextmanager
    def _limited(self) -> Iterator[None]:
        late = TrialError("timed out", f"it ran for over {self.limit:g} s")
        try:
            yield
        except subprocess.TimeoutExpired:
            raise late from None
        except subprocess.CalledProcessError as error:
            if error.returncode in (128 + signal.SIGALRM, -signal.SIGALRM):
                raise late from None
            reason = f"its exit status was {error.returncode}. {error.stderr or ''}"
            raise TrialError("crashed", reason.strip()) from None
