"""Where and when a result was made."""

import os
import platform
from dataclasses import dataclass
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path

from . import checkout

UNKNOWN = "unknown"
_GENERATION = ("cpu family", "model", "CPU part")


@dataclass(frozen=True)
class Origin:
    machine: str
    commit: str = UNKNOWN
    date: str = UNKNOWN
    built_from: str = UNKNOWN  # the commit of the binaries, which may be older than the sources


def here(hardware: str | None = None) -> Origin:
    """This machine, now. `hardware` names the device, where that is not this machine's CPU."""
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    commit, built_from = _commits()
    return Origin(machine(hardware or cpu(), host()), commit, now, built_from)


def context(hardware: str | None = None) -> dict[str, str]:
    """The same, as the keys that bench/compare's and Google Benchmark's files take."""
    now = here()
    return {
        "hardware": hardware or cpu(),
        "host_name": host(),
        "commit": now.commit,
        "date": now.date,
        "built_from": now.built_from,
    }


def machine(hardware: str, host: str | None) -> str:
    return f"{hardware} on {host}" if host else hardware


def host() -> str:
    return os.environ.get("EXTATTN_HOST") or platform.node()


def cpu() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    return cpu_model(cpuinfo, platform.machine(), f"{os.cpu_count()} CPUs")


def cpu_model(cpuinfo: str, architecture: str, *more: str) -> str:
    """With its family and model, since a cloud gives several generations one name."""
    lines = (line.partition(":") for line in cpuinfo.splitlines())
    fields = {key.strip(): value.strip() for key, _, value in lines}
    details = [f"{key.split()[-1]} {fields[key]}" for key in _GENERATION if key in fields]
    return f"{fields.get('model name', architecture)} ({', '.join([*details, *more])})"


def _commits() -> tuple[str, str]:
    """That of the sources, and that of the binaries."""
    if root := checkout.root():
        return checkout.commit(root), _built_from(root)
    if packed := os.environ.get("EXTATTN_COMMIT"):  # scripts/pack-gpu leaves the repository behind
        return packed, packed
    installed = metadata.distributions(name="extattn")
    return next((f"v{package.version}" for package in installed), UNKNOWN), UNKNOWN


def _built_from(root: Path) -> str:
    """bench/launch.sh notes the commit and the time before it builds."""
    try:
        commit, seconds = os.environ["EXTATTN_BUILT_FROM"].split("@")
        is_edited = checkout.is_written_since(root, float(seconds))
    except (KeyError, ValueError):
        return UNKNOWN
    return commit.removesuffix(checkout.DIRTY) + checkout.DIRTY if is_edited else commit
