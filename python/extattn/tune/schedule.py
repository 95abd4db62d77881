"""The file of a schedule, which generators/planner/schedule.h reads."""

import json
from pathlib import Path

from ..report.files import write_text
from .workload import Workload

VERSION = 2

Parameters = dict[str, str]


def write(path: Path, workload: Workload, parameters: Parameters, **notes: str) -> None:
    schedule = {
        "extattn_schedule": VERSION,
        "target": workload.target,
        "workload": workload.described(),
        "parameters": parameters,
        **notes,
    }
    write_text(path, json.dumps(schedule, indent=2) + "\n")
