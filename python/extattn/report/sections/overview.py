"""The summary, and the list of inputs."""

from ..document import Cell, Section, Table, ratio_cell
from ..ratios import Contest, narrowness
from ..runs import Run, distinct, finalists, grouped
from ..scope import Scope, workload_name
from ..targets import named_by
from . import peers

_MOST_NAMES = 5

_LEAD = (
    "Each row says how many times faster extattn is than the fastest other library, as a geometric "
    "mean over its workloads. Below 1x it is slower. A single layer is attention alone, so expect "
    "less from a whole model. Another library counts if it ran at the same precision or a wider "
    "one: f32 is the widest, then bf16, then int8. Each time is the median of its repeats, and ± "
    "is half the distance between their quartiles. No ratio is taken between machines."
)


def summary(runs: list[Run], absent: list[str]) -> Section:
    machines = grouped(runs, lambda run: run.origin.machine)
    tables = [_failures(runs), *(_means(*each) for each in machines.items())]
    lead = _LEAD
    if not any(table.rows for table in tables[1:]):
        lead = (
            "No input compares extattn with another library. The results are in the sections below."
        )
    if absent:
        lead += f" No input has figures for these sections: {'; '.join(absent)}."
    return Section("summary", "Summary", lead, tables=[table for table in tables if table.rows])


def _failures(runs: list[Run]) -> Table:
    rows: list[list[str | Cell]] = [
        [f.name, f"{f.target} {f.precision}", Cell(f.message, "", False, "bad"), run.file]
        for run in runs
        for f in run.failures
    ]
    return Table("Benchmarks that failed", ["Name", "Target", "Message", "File"], rows)


def _workloads(found: list[Contest]) -> str:
    names = distinct(workload_name(contest.ours) for contest in found)
    return ", ".join(names) if len(names) <= _MOST_NAMES else f"{len(names)} workloads"


def _means(machine: str, runs: list[Run]) -> Table:
    found = [
        (scope, run, points, peers.counted(points))
        for scope in Scope
        for run in runs
        for points in peers.comparisons(peers.in_scope(run, scope))
    ]
    precisions = sorted(distinct(p for *_, each in found for p in each), key=narrowness)
    rows: list[list[str | Cell]] = []
    for scope, run, points, each in found:
        every = [contest for alike in each.values() for contest in alike]
        means = [ratio_cell(peers.mean(each[p])) if p in each else Cell() for p in precisions]
        rivals = sorted({contest.closest[0].label for contest in every})
        what = [_workloads(every), ", ".join(rivals), peers.setting_text(points)]
        rows.append([scope.value, *means, *what, run.origin.commit])
    headings = ["What ran", *precisions, "Workloads", "Fastest others", "Setting", "Commit"]
    return Table(f"Measured speed-up on {machine}", headings, rows)


def _targets(runs: list[Run]) -> Table:
    found = [
        (point.target, point.kind, run.origin.machine)
        for run in runs
        for point in [*run.points, *(p for study in run.studies for p in finalists(study))]
    ]
    rows: list[list[str | Cell]] = [
        [
            ", ".join(distinct(name for target, _, _ in alike for name in named_by(target)))
            or "not recorded",
            kind,
            Cell(str(len(alike))),
            machine,
        ]
        for (kind, machine), alike in grouped(found, lambda entry: entry[1:]).items()
    ]
    return Table("What this report covers", ["Targets", "Kind", "Figures", "Machine"], rows)


def inputs(runs: list[Run]) -> Section:
    rows = [
        [
            run.file,
            run.source,
            run.origin.machine,
            run.origin.commit,
            run.origin.date,
            ", ".join(f"{name} {version}" for name, version in run.versions.items()),
        ]
        for run in runs
    ]
    files = Table("Files", ["File", "Format", "Machine", "Commit", "Date", "Versions"], rows)
    tables = [table for table in (_targets(runs), files) if table.rows]
    return Section("inputs", "Inputs", "", tables=tables)
