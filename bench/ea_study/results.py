"""The figures that the page and the verdicts read from the study's data."""

from dataclasses import asdict

from .designs import EA, NONE, SA, Design
from .estimate import Estimate
from .records import Record, Records


class NotMeasuredError(LookupError):
    pass


class Results:
    """Accuracies are in percent, over every seed that was run."""

    def __init__(self, records: Records) -> None:
        self.records = records

    def _where(self, **wanted: object) -> list[Record]:
        if not (found := self.records.where(**wanted)):
            raise NotMeasuredError(wanted)
        return found

    def runs(self, design: Design) -> list[Record]:
        return self._where(part="training", **asdict(design))

    def top1(self, design: Design, key: str = "top1") -> Estimate:
        return Estimate.of([100 * run[key] for run in self.runs(design)])

    def gain(self, design: Design) -> Estimate:
        """Over the same network with no attention."""
        return self.top1(design) - self.top1(Design(NONE, design.network))

    def size(self, kind: str, side: int, precision: str = "f32", model: str = "ViT-B") -> Record:
        return self._where(part="sizes", model=model, kind=kind, side=side, precision=precision)[-1]

    def size_of_sa(
        self, key: str, side: int, precision: str = "f32", model: str = "ViT-B"
    ) -> float:
        """EA's figure as a share of SA's."""
        ours, theirs = (self.size(kind, side, precision, model)[key] for kind in (EA, SA))
        return float(ours / theirs)

    def times(self, kind: str, side: int, precision: str) -> list[float]:
        return list(self._where(part="speed", kind=kind, side=side, precision=precision)[-1]["ms"])

    def time_of_sa(self, kind: str, side: int, precision: str) -> Estimate:
        """Round by round, since the models take turns."""
        ours, theirs = (self.times(each, side, precision) for each in (kind, SA))
        return Estimate.of([a / b for a, b in zip(ours, theirs, strict=True)])
