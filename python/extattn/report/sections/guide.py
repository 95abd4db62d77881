"""The first chart: which target and precision to use for each workload."""

from collections.abc import Iterator

from ..choices import CLOSE, Choice, choices, columns
from ..document import Bar, Guide, GuideGroup, GuideRow, Section, threads_text
from ..metrics import duration, metric, millions, number, share
from ..ratios import PRECISIONS
from ..runs import Point, Run, distinct, grouped
from ..scope import Scope, runtime, workload_name
from ..targets import DEFAULT

_TITLE = "Which target and precision should I use?"
_LEAD = (
    "A target is the instruction set or GPU that the kernels run on. Find the workload that is "
    "most like yours. A longer bar is faster, and the green one is the choice to make: the most "
    f"precise that is within {share(CLOSE)} of the fastest."
)


def _option(target: str, precision: str) -> str:
    return precision if target == DEFAULT else f"{target} {precision}"


def _size(choice: Choice, runs: list[Run]) -> str:
    """A workload's name means the same shape throughout one commit."""
    first, commit = choice.options[0], choice.run.origin.commit
    others = (p for run in runs if run.origin.commit == commit for p in run.points)
    for point in (first, *others):
        is_same = (point.name, point.method) == (first.name, first.method)
        if is_same and point.facts.keys() >= set("BNDS"):
            batch, tokens, channels, slots = (number(point.facts[size]) for size in "BNDS")
            return f"batch {batch}, {tokens} tokens, {channels} channels, {slots} slots"
    flops = first.facts.get("flops")
    return f"{millions(flops / 2)} multiply-adds" if flops else ""


def _row(choice: Choice, order: list[tuple[str, str]], runs: list[Run]) -> GuideRow:
    advised = choice.advised
    bars = {
        (option.target, option.precision): Bar(
            duration(option.spread.median),
            choice.least_time / option.spread.median,
            option is advised,
        )
        for option in choice.options
    }
    detail = ", ".join(filter(None, [runtime(advised), _size(choice, runs)]))
    advice = _option(advised.target, advised.precision)
    return GuideRow(workload_name(advised), detail, advice, [bars.get(each) for each in order])


def _group(alike: list[Choice], runs: list[Run]) -> GuideGroup:
    first, order = alike[0], columns(alike)
    setting = threads_text(first.options[0].threads)
    if all(target == "cuda" for target, _ in order):
        setting = "on the GPU"
    elif not first.names_targets:
        setting += ", on the target that extattn picks itself"
    files = distinct(f"{choice.run.file}, commit {choice.run.origin.commit}" for choice in alike)
    return GuideGroup(
        f"{first.scope.value}: {setting}",
        [_option(*each) for each in order],
        [_row(choice, order, runs) for choice in alike],
        "; ".join(files),
    )


def _worst(points: list[Point], key: str) -> str:
    """In each precision."""
    shown = metric(key)
    pick = max if shown.better == "lower" else min
    each = grouped((p for p in points if p.metric == key), lambda p: p.precision)
    return ", ".join(
        f"{shown.show(pick(p.spread.median for p in each[precision]))} in {precision}"
        for precision in PRECISIONS
        if precision in each
    )


def _costs(runs: list[Run]) -> Iterator[str]:
    points = [p for run in runs for p in run.points if p.is_ours and p.kind == "measured"]
    if errors := _worst(points, "error"):
        yield f"A layer's relative error was at most {errors}."
    if agreement := _worst(points, "agreement"):
        yield f"The share of photos whose top class stayed the same was at least {agreement}."


def _guide(machine: str, runs: list[Run]) -> Guide:
    def place(choice: Choice) -> tuple[int, bool, int]:
        return list(Scope).index(choice.scope), not choice.names_targets, choice.options[0].threads

    by_file = sorted(choices(runs), key=lambda choice: choice.run.file)
    groups = [_group(alike, runs) for _, alike in sorted(grouped(by_file, place).items())]
    return Guide(machine, groups, " ".join(_costs(runs)))


def section(runs: list[Run]) -> Section:
    each = [_guide(*pair) for pair in grouped(runs, lambda run: run.origin.machine).items()]
    guides = sorted(
        (guide for guide in each if guide.groups),
        key=lambda guide: -sum(len(group.rows) for group in guide.groups),
    )
    lead = _LEAD
    if len(guides) > 1:
        lead += " Each machine has its own chart."
    if any(point.kind in ("modelled", "emulated") for run in runs for point in run.points):
        lead += " Every time is measured, so modelled and emulated targets are left out."
    return Section("choose", _TITLE, lead, guides=guides, link="What to use")
