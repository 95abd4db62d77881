"""One library, set up for one case, and the timing of several side by side."""

import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

OURS = "extattn"
IN_A_GRAPH = " in a graph"
ROUNDS = 7

# Widest first.
PRECISIONS = ("f32", "bf16", "int8")


@dataclass(frozen=True)
class Runner:
    library: str
    precision: str
    call: Callable[[], Any]  # gives the output, as anything that NumPy or PyTorch can read

    @property
    def is_ours(self) -> bool:
        return self.library.startswith(OURS)

    @property
    def name(self) -> str:
        return f"{self.library} {self.precision}"


def keep_freed_memory() -> None:
    """PyTorch allocates on each call, and would otherwise spend most of its time in page faults."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def _wait_until_idle() -> None:
    """A library's threads spin for a while after its last call, and would slow the next one."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


def time_bursts(
    runners: list[Runner], seconds: float, wait: Callable[[], None], rounds: int = ROUNDS
) -> dict[str, list[float]]:
    """The microseconds of a call in each of several bursts, which the runners take in turn."""

    def burst(runner: Runner, calls: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(calls):
            runner.call()
        wait()
        return (time.perf_counter() - start) / calls

    calls = {r.name: max(2, int(seconds / rounds / burst(r, 3))) for r in runners}
    times: dict[str, list[float]] = {runner.name: [] for runner in runners}
    for _ in range(rounds):
        for runner in runners:
            _wait_until_idle()
            burst(runner, max(1, calls[runner.name] // 4))
            times[runner.name].append(1e6 * burst(runner, calls[runner.name]))
    return times
