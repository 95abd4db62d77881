"""Runs a study's trials until its budget is spent."""

import itertools
import random
import sys
import time
from dataclasses import dataclass

import optuna

from .schedule import Parameters
from .space import Space, first_untried
from .store import Store
from .trial import Bench, TrialError

# A trial costs seconds, so a study is short. Steps from the best so far gain most at first, and
# Optuna's sampler takes every third trial once it has this many to learn from.
_BEFORE_SAMPLING = 12


@dataclass(frozen=True)
class Budget:
    trials: int | None  # in the whole study
    seconds: float | None  # for this command


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def in_words(parameters: Parameters) -> str:
    return " ".join(f"{name}={value}" for name, value in parameters.items())


class Search:
    def __init__(self, store: Store, space: Space, bench: Bench) -> None:
        self._store = store
        self._space = space
        self._bench = bench
        # Another worker's trial has had time to build, to wait for the cores and to run.
        self.longest_trial = 4 * bench.limit

    def run(self, budget: Budget) -> None:
        start = time.monotonic()
        while True:
            done = len(self._store.finished())
            spent = time.monotonic() - start
            if budget.trials is not None and done >= budget.trials:
                return
            if budget.seconds is not None and spent >= budget.seconds and done > 0:
                return
            trial = self._begin(done)
            if trial is None:
                say("Every schedule near a right one has been tried")
                return
            outcome = self._try(trial)
            of = "" if budget.trials is None else f"/{budget.trials}"
            say(f"trial {done + 1}{of}, {time.monotonic() - start:.0f} s: {outcome}")

    def _begin(self, done: int) -> optuna.Trial | None:
        taken = self._store.taken(self.longest_trial)
        if done >= _BEFORE_SAMPLING and done % 3 == 0:
            trial = self._store.begin(None)
            if trial.params not in taken:
                return trial
            self._store.drop(trial)
        starts, rng = self._space.starts(), random.Random(len(taken))
        near = (self._space.neighbours(each, rng) for each in self._store.ranked() + starts)
        wanted = first_untried(itertools.chain(starts, *near), taken)
        return None if wanted is None else self._store.begin(wanted)

    def _try(self, trial: optuna.Trial) -> str:
        parameters = trial.params
        try:
            value = self._bench.score(self._bench.program(parameters))
        except TrialError as error:
            self._store.end(trial, error.state, None, str(error))
            reason = " ".join(str(error).split())
            return f"{error.state}: {in_words(parameters)}: {reason[-200:]}"
        except BaseException:
            self._store.end(trial, "interrupted", None)
            raise
        self._store.end(trial, "ok", value)
        best = " (best)" if self._store.ranked()[0] == parameters else ""
        return f"{self._bench.meter.show(value)}{best}: {in_words(parameters)}"
