"""One workload, from its first trial to its winner's file."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from optuna.storages import RDBStorage

from ..report import origin, results
from . import final, schedule
from .machine import MachineError
from .schedule import Parameters
from .search import Budget, Search, say
from .space import Space
from .store import Store
from .trial import Bench, TrialError, Workshop

AUTOSCHEDULERS = ("Adams2019", "Mullapudi2016")
_BEST_TRIALS = ("tuned", "tuned-2", "tuned-3")


@dataclass(frozen=True)
class Plan:
    budget: Budget
    has_baselines: bool
    out: Path


def _finalists(store: Store, space: Space, plan: Plan) -> dict[str, Parameters]:
    shipped = space.completed({})
    best = (parameters for parameters in store.ranked() if parameters != shipped)
    finalists = {final.DEFAULT: shipped} | dict(zip(_BEST_TRIALS, best, strict=False))
    if plan.has_baselines:
        finalists |= {each: {"engine": each} for each in space.engines if each in AUTOSCHEDULERS}
    return finalists


def _write_results(
    bench: Bench,
    trials: list[results.Trial],
    values: dict[str, list[float]],
    winner: str,
    out: Path,
) -> None:
    workload, meter = bench.workload, bench.meter
    study = results.Study(
        meter.metric,
        workload.name,
        workload.target,
        meter.kind,
        trials,
        values,
        winner,
        workload["precision"],
        workload["threads"],
        f"a proxy: {meter.hardware}" if meter.proxy else "",
    )
    made = origin.here()
    if meter.machine.runner or workload.target == "cuda":
        where = origin.machine(meter.hardware, meter.machine.host())
        made = origin.Origin(where, made.commit, made.date)
    results.write(out / f"{workload.file_name}.json", studies=[study], origin=made)


def tune(bench: Bench, workshop: Workshop, storage: RDBStorage, plan: Plan) -> None:
    workload, meter = bench.workload, bench.meter
    space = workshop.space(workload)
    held_to = {"hardware": meter.hardware, "workload": workload.described()}
    store = Store(storage, workload.file_name, space, held_to)
    proxy = ", as a proxy" if meter.proxy else ""
    say(f"{workload.name} for {workload.target}: {meter.metric} on {meter.hardware}{proxy}")
    if done := len(store.finished()):
        say(f"Resuming after {done} trials")

    search = Search(store, space, bench)
    try:
        # What fails here is the set-up, and would fail every trial.
        bench.score(bench.program(space.completed({}), is_limited=False))
        search.run(plan.budget)
        finalists = _finalists(store, space, plan)
        say(f"Timing again: {', '.join(finalists)}")
        values = final.time_in_turns(bench, finalists)
    except TrialError as error:
        raise MachineError(f"the shipped schedule failed ({error.state}): {error}") from error

    winner = final.choose(values, [name for name in finalists if name not in AUTOSCHEDULERS])
    for name, each in values.items():
        median, lead = statistics.median(each), final.gain(values[winner], each)
        verdict = "kept" if name == winner else f"{lead:.2f}x the winner's time, round by round"
        say(f"  {name:14}{meter.show(median):>22}  {verdict}")
    file = plan.out / f"{workload.file_name}.schedule"
    schedule.write(file, workload, finalists[winner], tuned_on=meter.hardware + proxy)
    _write_results(bench, store.for_report(search.longest_trial), values, winner, plan.out)
    print(file, flush=True)
