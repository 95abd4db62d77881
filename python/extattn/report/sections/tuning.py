"""The tuner's studies."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from ..charts.curves import progress
from ..charts.rows import Mark, bars
from ..document import Block, Cell, Section, Table, describe, ratio_cell, value_cell
from ..metrics import metric, number
from ..ratios import advantage, in_words
from ..results import Study
from ..runs import Point, Run, Setting, finalists
from ..spread import Spread

SECTION = Section(
    "tuning",
    "Tuning",
    "The tuner searches for the fastest way to arrange a kernel's loops, which is called a "
    "schedule. Each trial is one schedule. The best were then timed again in turns, and only those "
    "times are compared. Those called tuned are the best trials. Adams2019 and Mullapudi2016 are "
    "Halide's automatic schedulers, which are there only for comparison.",
)

# As a share of a finalist's time. Tuning seldom gains more than this.
_MOST_NOISE = 0.1


def winner_gains(study: Study) -> list[tuple[Point, Point, Spread]]:
    """The winner, each other finalist, and the first's advantage."""
    points = finalists(study)
    return [
        (winner, other, ratio)
        for winner in points
        for other in points
        if winner.variant == study.winner != other.variant and (ratio := advantage(winner, other))
    ]


def _trial_table(study: Study) -> Table:
    shown = metric(study.metric)
    rows: list[list[str | Cell]] = [
        [
            Cell(str(index)),
            Cell(trial.state, is_number=False, tone=None if trial.state == "ok" else "bad"),
            Cell(shown.show(trial.value or 0) if trial.state == "ok" else ""),
            Cell("" if trial.seconds is None else number(trial.seconds)),
            ", ".join(f"{name}={value}" for name, value in trial.parameters.items()),
        ]
        for index, trial in enumerate(study.trials, 1)
    ]
    return Table("Trials", ["Trial", "State", shown.title, "Ended at, s", "Parameters"], rows)


def _block(run: Run, study: Study) -> Block:
    shown, points = metric(study.metric), finalists(study)
    gains = {other.variant: ratio for _, other, ratio in winner_gains(study)}
    tables = []
    charts: list[Callable[[], str]] = [partial(progress, study.trials, shown)]
    if points:
        rows: list[list[str | Cell]] = [
            [
                p.variant,
                value_cell(p),
                ratio_cell(gains[p.variant]) if p.variant in gains else Cell(),
            ]
            for p in points
        ]
        headings = ["Schedule", shown.title, "The winner's gain"]
        tables.append(Table("Finalists", headings, rows, is_open=True))
        marks = [
            Mark(p.variant, "" if p.variant == study.winner else "lost", p.spread) for p in points
        ]
        charts.append(partial(bars, "Finalists", shown.title, marks, shown.show))
    if study.trials:
        tables.append(_trial_table(study))

    states = Counter(trial.state for trial in study.trials)
    lead = f"Trials: {', '.join(f'{count} {state}' for state, count in states.items()) or 'none'}."
    if gains:
        each = ", ".join(
            f"{in_words(study.metric, ratio)} than {name}" for name, ratio in gains.items()
        )
        lead += f" The winner is {study.winner}: {each}."
    if any(p.spread.relative > _MOST_NOISE for p in points):
        lead += " These times are too noisy to show a small gain, so tune again on an idle machine."
    elif study.winner == "default":
        lead += " No schedule clearly beat the shipped one, so there is nothing to change."
    setting = Setting(study.metric, study.target, study.threads, study.method, study.kind)
    title = f"{describe(setting)}, {study.precision}: {study.name}"
    return Block(title, run, study.kind, [p.spread.repeats for p in points], tables, charts, lead)


def blocks(run: Run) -> list[Block]:
    return [_block(run, study) for study in run.studies]
