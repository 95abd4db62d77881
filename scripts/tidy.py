"""Runs clang-tidy on the files named on standard input, with a build's compile commands.

Most of a file's time goes on its headers, so files with the same options are checked as one
text. They are copied into it, since the analyser and several checks skip what is only included.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FILES_IN_A_BATCH = 32
# These define names that other files under their top folder define too.
OWN_PARTS = ("generators/kernels/fixed", "runtime/api/cuda_only.cpp")
ENTRY_POINT = re.compile(r"\bint (main|LLVMFuzzerTestOneInput)\(")


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]  # without the input, the output, optimisation and headers' folders
    include_options: tuple[str, ...]


@dataclass
class Batch:
    files: list[Path]
    words: tuple[str, ...] = ()


def command_in(line: str) -> Command:
    words = shlex.split(line.partition(" -o ")[0].replace(" -isystem ", " -isystem"))
    includes = [word for word in words if word.startswith(("-I", "-isystem"))]
    rest = [word for word in words if word not in includes and not word.startswith(("-O", "-fPI"))]
    return Command(tuple(rest), tuple(includes))


def commands_in(build: Path) -> dict[Path, Command]:
    entries = json.loads((build / "compile_commands.json").read_text())
    return {Path(entry["file"]): command_in(entry["command"]) for entry in entries}


@cache
def config_of(folder: Path) -> str:
    command = ["clang-tidy", "--dump-config", str(folder / "any.cpp"), "--"]
    return subprocess.check_output(command, text=True)


def part_of(file: Path) -> str:
    path = file.relative_to(ROOT)
    return next(filter(path.is_relative_to, OWN_PARTS), path.parts[0])


def batches_of(files: list[Path], build: Path) -> list[Batch]:
    commands = commands_in(build)
    alike = defaultdict(list)
    alone = []
    for file in files:
        if file in commands and not ENTRY_POINT.search(file.read_text()):
            alike[commands[file].words, part_of(file), config_of(file.parent)].append(file)
        else:
            alone.append(Batch([file]))
    joined = []
    for (words, *_), group in alike.items():
        includes = dict.fromkeys(each for file in group for each in commands[file].include_options)
        joined += [
            Batch(group[first : first + FILES_IN_A_BATCH], (*words, *includes))
            for first in range(0, len(group), FILES_IN_A_BATCH)
        ]
    return sorted(joined + alone, key=lambda batch: -len(batch.files))


def faults_in(*arguments: str | Path) -> str:
    done = subprocess.run(["clang-tidy", "--quiet", *arguments], capture_output=True, text=True)
    return f"{done.stdout}{done.stderr}\n" if done.returncode else ""


def faults_together(batch: Batch, options: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, f"batch{batch.files[0].suffix}")
        # The check for a header that is included twice starts afresh after any #undef.
        text.write_text("#undef END_OF_A_FILE\n".join(file.read_text() for file in batch.files))
        entry = {"directory": folder, "file": str(text), "arguments": [*batch.words, str(text)]}
        Path(folder, "compile_commands.json").write_text(json.dumps([entry]))
        Path(folder, ".clang-tidy").write_text(config_of(batch.files[0].parent))
        return faults_in("-p", folder, *options, text)


def check(batch: Batch, build: Path, options: list[str]) -> bool:
    if len(batch.files) > 1 and not (together := faults_together(batch, options)):
        return True
    # Apart, a fault has its file's name, and two files' private names cannot clash.
    apart = "".join(faults_in("-p", build, *options, file) for file in batch.files)
    print(apart, end="")
    if len(batch.files) > 1 and not apart:
        print(
            f"These files are clean, but had to be checked one by one, which is slow:\n{together}"
        )
    return not apart


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    arguments, options = parser.parse_known_args()
    files = sorted(Path(line).resolve() for line in sys.stdin.read().splitlines())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        batches = batches_of(files, arguments.build)
        are_clean = list(pool.map(lambda batch: check(batch, arguments.build, options), batches))
    return 0 if files and all(are_clean) else 1


if __name__ == "__main__":
    sys.exit(main())
