"""Input files for the report's tests."""

import csv
import json
from pathlib import Path

from extattn.report.origin import Origin
from extattn.report.results import Figure, Study, Trial, write

FIXTURES = Path(__file__).parent / "fixtures"

AWKWARD_NAMES = [
    "<script>document.title='ran'</script>",
    '"><img src=x onerror="document.title=1">',
    "</svg></title><b>bold</b> &amp; &lt;",
    "a|b `c` *d* _e_ ~~f~~ \\| \\",
    "[link](x) ![image](y) www.example.invalid https://example.invalid",
    "$\\frac{1}{ $x^2$ {{ 7 * 7 }}",
    "=1+1",
    " @SUM(A1)",
    "+1",
    "-2+3",
    "_注意力 😀",
    "w" * 300,
]


def fixture(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def save(path, data):
    path.write_text(json.dumps(data))
    return path


def timed(name, values, variant="extattn", target="avx2", **more):
    return Figure("time", name, target, "measured", values, variant, **more)


def results(path, *figures, machine="one", studies=()):
    write(path, figures, studies, Origin(machine, "0123abc", "2027-01-01"))
    return path


def with_name_everywhere(path, name):
    """A file that gives each section the name in every field that holds text."""
    how = {"precision": name, "method": name}
    facts = {"flops": 1e6, "bytes": 1e4, "core_peak": 100}
    figures = [
        Figure(metric, name, name, "measured", [2, 3], variant, **how)
        for metric in ("time", "error", "size", "memory", name)
        for variant in ("extattn", name)
    ]
    figures += [
        Figure("logit_error", name, name, "measured", [1], name, **how),
        Figure("time", name, "roof", "measured", [20], facts=facts, **how),
        Figure("time", f"scaling/{name}/N:8", "growth", "measured", [20], **how),
    ]
    trials = [Trial("ok", 1, {name: name})]
    study = Study("time", name, name, "measured", trials, {name: [1], "default": [2]}, name, **how)
    write(path, figures, [study], Origin(name, name, name))
    return path


def csv_rows(folder, **wanted):
    with (folder / "report.csv").open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]
