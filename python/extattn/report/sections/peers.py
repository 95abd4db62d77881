"""Speed against each peer: of whole models, of single layers and of training steps."""

from collections.abc import Callable
from functools import partial

from ..charts.rows import Mark, dots
from ..document import Block, Section, Table, block_of, cell, describe, pivot, ratio_cell
from ..metrics import duration, times
from ..ratios import Contest, contests, in_words, narrowness
from ..results import OURS
from ..runs import Point, Run, distinct, grouped
from ..scope import Scope, runtime, scope_of, workload_name
from ..spread import Spread, geometric_mean
from ..targets import DEFAULT

_HOW_TO_READ = (
    "A mark is another library's time divided by extattn's, so extattn is faster to the right of "
    "the line at 1."
)
MODELS = Section(
    "models",
    "Whole models",
    f"One forward pass of a whole network. {_HOW_TO_READ} Untouched means the same "
    "model in the same runtime, without extattn.",
    link="Models",
)
LAYERS = Section(
    "layers",
    "Single layers",
    f"One forward pass of an attention layer alone. {_HOW_TO_READ}",
    link="Layers",
)
TRAINING_STEPS = Section(
    "training",
    "Training steps",
    f"A forward and a backward pass together. {_HOW_TO_READ}",
    link="Training",
)


def select(run: Run) -> list[Point]:
    timed = [point for point in run.points if (point.metric, point.kind) == ("time", "measured")]
    contested = {contest.ours.setting for contest in contests(timed)}
    return [point for point in timed if point.setting in contested]


def in_scope(run: Run, scope: Scope) -> list[Point]:
    return [point for point in select(run) if scope_of(point) == scope]


def comparisons(points: list[Point]) -> list[list[Point]]:
    """Those of one scope that share a chart, which may hold several runtimes."""
    widest_first = sorted(points, key=lambda point: narrowness(point.precision))
    each = grouped(widest_first, lambda point: (point.target, point.threads))
    return [alike for alike in each.values() if contests(alike)]


def by_precision(points: list[Point]) -> dict[str, list[Contest]]:
    """Those of extattn's most direct interface."""
    found = contests(points)
    interfaces = distinct(contest.ours.variant for contest in found)
    direct = OURS if OURS in interfaces else interfaces[0]
    return grouped((c for c in found if c.ours.variant == direct), lambda c: c.ours.precision)


def is_whole_block(name: str) -> bool:
    """These run more than EA, so they stay out of its mean."""
    return name.startswith("hybrid-") or name.endswith("-model")


def headline_contests(points: list[Point]) -> dict[str, list[Contest]]:
    return {
        precision: [c for c in found if not is_whole_block(c.ours.name)] or found
        for precision, found in by_precision(points).items()
    }


def counted(points: list[Point]) -> dict[str, list[Contest]]:
    """For the mean of one scope. A hybrid layer is mostly self-attention, so it stays out."""
    return {
        precision: [c for c in found if not c.ours.name.startswith("hybrid-")] or found
        for precision, found in by_precision(points).items()
    }


def mean(found: list[Contest]) -> Spread:
    return geometric_mean([contest.closest[1] for contest in found])


def setting_text(points: list[Point]) -> str:
    runtimes = " / ".join(distinct(filter(None, map(runtime, points))))
    setting = points[0].setting._replace(method="")
    text = describe(setting._replace(target="") if setting.target == DEFAULT else setting)
    return f"{text}, {runtimes}" if runtimes else text


def _namer(points: list[Point]) -> Callable[[Point], str]:
    names = distinct(point.name for point in points)
    are_apart = len(names) == len({workload_name(point) for point in points})
    has_runtimes = len({point.method for point in points}) > 1

    def name(point: Point) -> str:
        workload = workload_name(point) if are_apart else point.name
        return ", ".join(filter(None, [workload, runtime(point) if has_runtimes else ""]))

    return name


def _ratio_table(found: list[Contest], name: Callable[[Point], str]) -> Table:
    entries = (
        (name(contest.ours), column, ratio_cell(ratio))
        for contest in found
        for column, ratio in [
            ("Fastest", contest.closest[1]),
            *((rival.label, ratio) for rival, ratio in contest.against),
        ]
    )
    return pivot(f"Speed-up of {found[0].ours.label} over each library", "Workload", entries)


def _charts(
    each: dict[str, list[Contest]], name: Callable[[Point], str]
) -> list[Callable[[], str]]:
    every = [(c.ours, *pair) for found in each.values() for c in found for pair in c.against]
    rivals = distinct(rival.label for _, rival, _ in every)
    limits = (min(1, *(r.low for *_, r in every)), max(2, *(r.high for *_, r in every)))

    def chart(title: str, marks: list[Mark], series: list[str]) -> Callable[[], str]:
        return partial(dots, title, "Speed-up", marks, times, series, limits)

    if len(rivals) == 1:
        marks = [Mark(name(ours), ours.label, ratio) for ours, _, ratio in every]
        return [chart(f"Against {rivals[0]}", marks, distinct(mark.series for mark in marks))]
    return [
        chart(
            found[0].ours.label,
            [Mark(name(c.ours), rival.label, ratio) for c in found for rival, ratio in c.against],
            rivals,
        )
        for found in each.values()
    ]


def _block(scope: Scope, run: Run, points: list[Point]) -> Block:
    each, in_mean, name = by_precision(points), counted(points), _namer(points)
    timings = ((name(point), point.label, cell(point.spread, duration)) for point in points)
    tables = [pivot("Time for a call", "Workload", timings)]
    tables += [_ratio_table(found, name) for found in each.values()]
    means = ", ".join(f"{in_words('time', mean(found))} in {p}" for p, found in in_mean.items())
    lead = f"Against the fastest other library, extattn is on average {means}."
    if any(len(in_mean[precision]) < len(found) for precision, found in each.items()):
        lead += " That leaves out the hybrid layers."
    title = f"{scope.value}: {setting_text(points)}"
    return block_of(run, points, tables, _charts(each, name), title, lead)


def selector(scope: Scope) -> Callable[[Run], list[Point]]:
    return lambda run: [point for alike in comparisons(in_scope(run, scope)) for point in alike]


def blocks(scope: Scope, run: Run, points: list[Point]) -> list[Block]:
    return [_block(scope, run, alike) for alike in comparisons(points)]
