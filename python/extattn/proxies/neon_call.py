"""The cycles of a whole call on NEON: qemu counts each block, and llvm-mca prices it.

Every load hits the cache and every branch is predicted, so it ranks schedules of one shape only.
"""

import re
import subprocess
from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from .neon import MODEL, disassemble, output_of

_ROUNDS = 20
_BRANCH = re.compile(r"(b|bl|br|blr|ret|svc|b\.\w+|[ct]bn?z)(\s|$)")
# qemu also ends a block at these.
_PAGE_BYTES, _MOST_INSTRUCTIONS = 4096, 512


def _blocks_entered(program: Path, arguments: Sequence[str]) -> Counter[int]:
    traced = ["qemu-aarch64", "-d", "exec,nochain", "-D", "/dev/stdout", str(program), *arguments]
    with subprocess.Popen(traced, stdout=subprocess.PIPE) as qemu:
        assert qemu.stdout is not None
        lines = Counter(qemu.stdout)
    if qemu.returncode != 0:
        raise subprocess.CalledProcessError(qemu.returncode, traced)
    entered: Counter[int] = Counter()
    for line, times in lines.items():
        if line.startswith(b"Trace "):
            entered[int(line.split(b"/")[1], 16)] += times
    return entered


def _addresses_before_branch(start: int, instructions: dict[int, str]) -> range:
    end = next(address for address in count(start, 4) if _BRANCH.match(instructions[address]))
    return range(start, end, 4)


def _rejoined(entered: Counter[int], instructions: dict[int, str]) -> Counter[int]:
    """Without qemu's cuts, or else a loop would cost more for lying across two pages."""
    continued: Counter[int] = Counter()
    for start, times in entered.items():
        cut = min(start + 4 * _MOST_INSTRUCTIONS, (start // _PAGE_BYTES + 1) * _PAGE_BYTES)
        if cut <= _addresses_before_branch(start, instructions).stop:
            continued[cut] += times
    return entered - continued


def _block_at(start: int, instructions: dict[int, str]) -> str:
    block = (
        re.sub(r"0x[0-9a-f]+ <.*", "top", instructions[address])
        for address in _addresses_before_branch(start, instructions)
    )
    return "\n".join(["# LLVM-MCA-BEGIN", *block, "b.ne top", "# LLVM-MCA-END"])


def cycles_of_a_call(program: Path, arguments: Sequence[str]) -> float:
    """Of a static program whose first argument says how many calls it makes."""
    with_call, without = (_blocks_entered(program, [calls, *arguments]) for calls in "10")
    instructions = dict(disassemble(program))
    entered = _rejoined(with_call - without, instructions)
    source = "\n".join(["top:", *(_block_at(start, instructions) for start in entered)])
    options = [f"-iterations={_ROUNDS}", "-skip-unsupported-instructions=any"]
    options += ["-instruction-info=0", "-resource-pressure=0"]
    totals = re.findall(r"Total Cycles:\s+(\d+)", output_of([*MODEL, *options], source))
    pairs = zip(entered.values(), totals, strict=True)
    return sum(times * int(cycles) for times, cycles in pairs) / _ROUNDS
