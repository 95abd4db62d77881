"""The page's tables. A row that has not been measured is left out."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import product
from statistics import mean
from typing import Any

from .claims import CLAIMS, MEMORY_MEASURES
from .designs import (
    DESIGNS,
    EA,
    FINE_TUNED,
    KINDS,
    MOBILEVIT,
    MOBILEVIT_SIDE,
    MOBILEVITS,
    NONE,
    PRECISIONS,
    SA,
    SMALL,
    VIT,
    VIT_B,
    VIT_B_SIDES,
    Design,
)
from .results import NotMeasuredError, Results

_Row = Sequence[object]
_SIDE_BY_SIDE = list(product(VIT_B_SIDES, PRECISIONS, KINDS))


def _table(heading: _Row, row: Callable[..., _Row], cases: Iterable[Sequence[Any]]) -> str:
    rows = []
    for case in cases:
        with suppress(NotMeasuredError):
            rows.append(row(*case))
    if not rows:
        return "This part has not been measured yet."
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _name(design: Design) -> str:
    name, usual = design.kind, Design(design.kind)
    if design.heads != usual.heads:
        name += f" with {design.heads} heads of {design.slots} slots"
    elif design.slots != usual.slots:
        name += f" with {design.slots} slots"
    if design.share_of_images != 1:
        name += f" on {design.share_of_images:.0%} of the images"
    if design.share_of_steps != 1:
        name += f" for {design.share_of_steps:.0%} of the steps"
    return name


def _verdicts(results: Results) -> str:
    def row(number: int) -> _Row:
        claim = CLAIMS[number - 1]
        found = claim.decide(results)
        return [number, claim.text, f"**{found.verdict}**", found.evidence, claim.basis.title()]

    numbers = zip(range(1, len(CLAIMS) + 1), strict=True)
    return _table(["", "Claim", "Verdict", "What was found", "Figures"], row, numbers)


def _accuracies(results: Results, network: str) -> str:
    def row(design: Design) -> _Row:
        runs = results.runs(design)
        is_comparable = design.kind != NONE and design.share_of_images == design.share_of_steps == 1
        gain = f"{results.gain(design):+.1f}" if is_comparable else ""
        steps = f"{runs[0]['steps']:,}"
        return [_name(design), steps, len(runs), f"{results.top1(design):.1f}", gain]

    heading = ["Attention", "Steps", "Seeds", "Top-1 in %, measured", "Points over no attention"]
    return _table(heading, row, ([design] for design in DESIGNS if design.network == network))


def _fine_tuned(results: Results) -> str:
    def row(design: Design) -> _Row:
        return [design.kind, *(f"{results.top1(design, key):.1f}" for key in ("free", "frozen"))]

    heading = ["Attention", "Top-1 in % with free memories, measured", "With frozen memories"]
    return _table(heading, row, zip(FINE_TUNED, strict=True))


def _mobile_sizes(results: Results) -> str:
    def row(model: str) -> _Row:
        cells = [model]
        for key, digits in (("parameters", 2), ("multiply_adds", 0)):
            counts = (results.size(kind, MOBILEVIT_SIDE, model=model)[key] for kind in (SA, EA))
            cells += [f"{count / 1e6:,.{digits}f}M" for count in counts]
            cells.append(f"{1 - results.size_of_sa(key, MOBILEVIT_SIDE, model=model):.1%}")
        return cells

    heading = ["Model", "Parameters", "With EA", "Saved", "Multiply-adds", "With EA", "Saved"]
    return _table(heading, row, zip(MOBILEVITS, strict=True))


def _vit_b_sizes(results: Results) -> str:
    def row(kind: str) -> _Row:
        size = results.size(kind, SMALL)
        return [kind, f"{size['parameters'] / 1e6:.1f}M", f"{size['multiply_adds'] / 1e9:.2f}G"]

    return _table(["Attention", "Parameters", "Multiply-adds"], row, zip(VIT_B, strict=True))


def _vit_b_memory(results: Results) -> str:
    def row(side: int, precision: str, kind: str) -> _Row:
        size = results.size(kind, side, precision)
        megabytes = (f"{size[key] / 1e6:.1f}" for key in MEMORY_MEASURES.values())
        return [side, precision, kind, *megabytes]

    measures = (f"{name.capitalize()} in MB" for name in MEMORY_MEASURES)
    return _table(["Pixels", "Precision", "Attention", *measures], row, _SIDE_BY_SIDE)


def _vit_b_times(results: Results) -> str:
    def row(side: int, precision: str, kind: str) -> _Row:
        milliseconds = mean(results.times(kind, side, precision))
        share = "" if kind == SA else f"{results.time_of_sa(kind, side, precision):.3f}"
        return [side, precision, kind, f"{milliseconds:,.0f}", share]

    heading = ["Pixels", "Precision", "Attention", "Time in ms", "Share of SA's time"]
    return _table(heading, row, _SIDE_BY_SIDE)


def _origins(results: Results) -> str:
    def row(part: str, commit: str, hardware: str) -> _Row:
        records = results.records.where(part=part, commit=commit, hardware=hardware)
        if part == "training":
            minutes = sum(record["seconds"] for record in records) / 60
            note = f"The {len(records)} runs took {minutes:.0f} minutes."
        else:
            note = f"The kernels were those for `{records[0]['target']}`."
        return [part.title(), f"`{commit}`", hardware, note]

    cases = dict.fromkeys((r["part"], r["commit"], r["hardware"]) for r in results.records.all)
    return _table(["Part", "Commit", "Hardware", "Note"], row, cases)


def tables(results: Results) -> dict[str, str]:
    """By their names in page.md."""
    return {
        "verdicts": _verdicts(results),
        "vit": _accuracies(results, VIT),
        "fine_tuned": _fine_tuned(results),
        "mobile_sizes": _mobile_sizes(results),
        "mobile": _accuracies(results, MOBILEVIT),
        "vit_b_sizes": _vit_b_sizes(results),
        "vit_b_memory": _vit_b_memory(results),
        "vit_b_times": _vit_b_times(results),
        "origins": _origins(results),
    }
