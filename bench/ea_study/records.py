"""The study's data: one JSON object a line, added as each measurement ends."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from extattn.train.files import write_whole

Record = dict[str, Any]


class Records:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.all = self._read()

    def _read(self) -> list[Record]:
        lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        try:
            return [{**json.loads(line)} for line in lines if line.strip()]
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self.path} is not one JSON object a line: {error}") from error

    def where(self, **wanted: object) -> list[Record]:
        return [record for record in self.all if record.items() >= wanted.items()]

    def add(self, record: Mapping[str, Any]) -> None:
        # Read again, since another process may be measuring the other part.
        self.all = [*self._read(), dict(record)]
        write_whole(self.path, "".join(json.dumps(each) + "\n" for each in self.all).encode())
