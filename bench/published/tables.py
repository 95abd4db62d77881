"""The tables that a doc can ask for. Each function takes the runs that the marker names."""

from collections.abc import Callable

from extattn.report.document import (
    Cell,
    Table,
    describe,
    pivot,
    ratio_cell,
    threads_text,
    value_cell,
)
from extattn.report.metrics import metric, number, times
from extattn.report.ratios import contests
from extattn.report.results import OURS
from extattn.report.runs import Run, grouped
from extattn.report.sections import listings, peers, roofline, scaling
from extattn.report.spread import Spread, geometric_mean

from . import tuning


def means(*runs: Run) -> Table:
    entries = (
        (describe(found[0].ours.setting), precision, ratio_cell(peers.mean(found)))
        for run in runs
        for precision, found in peers.headline_contests(peers.select(run)).items()
    )
    return pivot("", "Times faster, over the EA workloads", entries)


def _with_ratios(run: Run) -> list[tuple[str, str, Cell]]:
    entries = []
    for found in peers.by_precision(peers.select(run)).values():
        for contest in found:
            ours, time = contest.ours, value_cell(contest.ours)
            spread = f"{time.spread} ({times(contest.closest[1].median)})".strip()
            entries.append((ours.name, ours.label, Cell(time.text, spread)))
    return entries


def beside_peers(run: Run) -> Table:
    theirs = [(p.name, p.label, value_cell(p)) for p in peers.select(run) if not p.is_ours]
    return pivot("", "µs", theirs + _with_ratios(run))


def more_threads(one: Run, more: Run) -> Table:
    if one.origin.machine != more.origin.machine:
        raise ValueError(f"{one.file} and {more.file} are from different machines")
    single = {(p.name, p.label): p.spread.median for p in peers.select(one)}
    gains: dict[str, list[str]] = {}
    for p in peers.select(more):
        if p.variant == OURS:
            gains.setdefault(p.name, []).append(f"{single[p.name, p.label] / p.spread.median:.1f}")
    column = "Times faster than one thread"
    faster = [(name, column, Cell(", ".join(each))) for name, each in gains.items()]
    return pivot("", "µs", _with_ratios(more) + faster)


def beside_threads(run: Run) -> Table:
    single = {p.name: p.spread.median for p in run.points if p.threads == 1}
    entries = []
    for p in run.points:
        setting, _, size = p.name.partition(": ")
        if p.threads > 1:
            gain = f"({times(single[p.name] / p.spread.median)})"
            entries.append((setting, size, Cell(value_cell(p).text, gain)))
    return pivot("", "µs", entries)


def through_torch(run: Run) -> Table:
    points = peers.select(run)
    direct = {(p.name, p.precision): p.spread.median for p in points if p.variant == OURS}
    entries = (
        (p.name, p.precision, Cell(f"{p.spread.median - direct[p.name, p.precision]:.0f}"))
        for p in points
        if p.variant == f"{OURS}.torch"
        # In a longer call the difference is lost in the noise.
        and p.name in ("vit-tiny", "mobile-stage", "vit-base", "eight-heads", "hybrid-vit-tiny")
    )
    return pivot("", "µs added to the NumPy call", entries)


def training(*runs: Run) -> Table:
    """Each peer at our own precision, with the layers' means first."""
    means, entries = [], []
    for run in runs:
        found = contests(peers.select(run))
        ratios = [
            (contest.ours, rival, ratio)
            for contest in found
            for rival, ratio in contest.against
            if rival.precision == contest.ours.precision
        ]
        threads = describe(found[0].ours.setting).removesuffix(f", {found[0].ours.method}")
        for column, alike in grouped(ratios, lambda each: each[1].label).items():
            layers = [ratio for ours, _, ratio in alike if not peers.is_whole_block(ours.name)]
            if layers:
                mean = ratio_cell(geometric_mean(layers))
                means.append((f"Geometric mean: {threads}", column, mean))
            entries += [
                (f"{ours.name}: {threads}", column, ratio_cell(ratio))
                for ours, _, ratio in alike
                if run is runs[0] or peers.is_whole_block(ours.name)
            ]
    return pivot("", "Times faster than", means + entries)


def whole_models(*runs: Run) -> Table:
    """Each beside the untouched model in the same runtime, at the nearest precision."""
    entries = []
    for run in runs:
        for contest in contests(peers.select(run)):
            ours, (rival, ratio) = contest.ours, contest.closest
            row = f"{ours.name.removesuffix('-model')}, {ours.method}, {threads_text(ours.threads)}"
            entries.append((row, rival.label, Cell(number(rival.spread.median / 1000))))
            time = number(ours.spread.median / 1000)
            entries.append((row, ours.label, Cell(time, f"({times(ratio.median)})")))
    return pivot("", "ms", entries)


def of_peak(*runs: Run) -> Table:
    return roofline.share_table([point for run in runs for point in roofline.select(run)])


def _by_precision(*metrics: str) -> Callable[..., Table]:
    def table(*runs: Run) -> Table:
        entries = (
            (f"{p.name}: {metric(key).title}" if metrics[1:] else p.name, p.label, value_cell(p))
            for key in metrics
            for run in runs
            for p in run.points
            if p.metric == key
        )
        return pivot("", "" if metrics[1:] else metric(metrics[0]).title, entries)

    return table


def interfaces(run: Run) -> Table:
    named = ((p.name.partition(": "), p) for p in run.points if p.metric == "image_time")
    return pivot("", "ms", ((way, size, value_cell(p)) for (size, _, way), p in named))


def families(run: Run) -> Table:
    return pivot(
        "", "In int8", ((p.name, metric(p.metric).title, value_cell(p)) for p in run.points)
    )


def model_gains(run: Run) -> Table:
    """Our f32 beside the fastest peer's, and our int8 beside each form of OpenVINO."""
    columns: dict[str, list[tuple[str, Spread]]] = {}
    for contest in contests(peers.select(run)):
        ours = contest.ours
        for rival, ratio in contest.against if ours.precision == "int8" else [contest.closest]:
            if ours.precision == "f32":
                column = "f32, over the fastest in f32"
            elif ours.precision == "int8" and rival.variant == "openvino":
                column = f"int8, over {rival.label}"
            else:
                continue
            columns.setdefault(column, []).append((ours.name.removesuffix("-model"), ratio))
    entries = (
        (row, column, ratio_cell(ratio))
        for column, rows in columns.items()
        for row, ratio in [*rows, ("Geometric mean", geometric_mean([r for _, r in rows]))]
    )
    return pivot("", "Times faster", entries)


def _growth(key: str) -> Callable[[Run], Table]:
    return lambda run: scaling.table(scaling.selector(key)(run))


def _listing(table: Callable[..., Table], *metrics: str) -> Callable[..., Table]:
    return lambda *runs: table([p for run in runs for p in run.points if p.metric in metrics])


_UNTIMED = ("of_peak", "cycles", "packets", "multiply_adds_per_packet", "registers", "spill_bytes")

TABLES: dict[str, Callable[..., Table]] = {
    "means": means,
    "beside-peers": beside_peers,
    "more-threads": more_threads,
    "beside-threads": beside_threads,
    "through-torch": through_torch,
    "training": training,
    "whole-models": whole_models,
    "model-gains": model_gains,
    "families": families,
    "of-peak": of_peak,
    "time-by-n": _growth("time"),
    "memory-by-n": _growth("memory"),
    "memory": _listing(listings.table, "memory"),
    "sizes": _listing(listings.table, "size"),
    "interfaces": interfaces,
    "loading": _by_precision("load_time", "peak_memory"),
    "logit-error": _by_precision("logit_error"),
    "agreement": _by_precision("agreement"),
    "accuracy": _by_precision("accuracy"),
    "tuned": tuning.winners,
    "counts": _listing(listings.table, *_UNTIMED),
    "ranges": _listing(listings.ranges, *_UNTIMED),
}
