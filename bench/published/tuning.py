"""The tables of the tuner's studies."""

from extattn.report.document import Cell, Table, pivot, ratio_cell, value_cell
from extattn.report.ratios import advantage
from extattn.report.results import OURS
from extattn.report.runs import Run, finalists
from extattn.report.spread import Spread, geometric_mean

_RIVALS = {
    "Over the default": ("default",),
    "Over the better autoscheduler": ("Adams2019", "Mullapudi2016"),
}


def winners(*runs: Run) -> Table:
    entries: list[tuple[str, str, Cell]] = []
    gains: dict[str, list[Spread]] = {}
    for run in runs:
        shares = {(point.name, point.variant): value_cell(point) for point in run.points}
        for study in run.studies:
            row = study.name if len(runs) == 1 else f"{study.target}, {study.metric}"
            points = {point.variant: point for point in finalists(study)}
            winner = points[study.winner]
            entries.append((row, "Tuned, µs" if len(runs) == 1 else "Tuned", value_cell(winner)))
            for column, names in _RIVALS.items():
                over = [advantage(winner, points[name]) for name in names if name in points]
                if gain := min(filter(None, over), key=lambda each: each.median, default=None):
                    gains.setdefault(column, []).append(gain)
                    entries.append((row, column, ratio_cell(gain)))
            if share := shares.get((study.name, OURS)):
                entries.append((row, "Tuned, of peak", share))
    if len(runs) == 1:
        entries += [("Geometric mean", c, ratio_cell(geometric_mean(g))) for c, g in gains.items()]
    return pivot("", "N x D x S" if len(runs) == 1 else "", entries)
