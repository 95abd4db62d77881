"""Where and when a result was made."""

import os
import platform
import subprocess
from dataclasses import dataclass
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path

UNKNOWN = "unknown"
_GENERATION = ("cpu family", "model", "CPU part")


@dataclass(frozen=True)
class Origin:
    machine: str
    commit: str = UNKNOWN
    date: str = UNKNOWN


def here(hardware: str | None = None) -> Origin:
    """This machine, now. `hardware` names the device, where that is not this machine's CPU."""
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    return Origin(machine(hardware or cpu(), host()), _commit(), now)


def context(hardware: str | None = None) -> dict[str, str]:
    """The same, as the keys that bench/compare's and Google Benchmark's files take."""
    now = here()
    return {
        "hardware": hardware or cpu(),
        "host_name": host(),
        "commit": now.commit,
        "date": now.date,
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


def _git(*arguments: str) -> str:
    command = ["git", "-C", str(Path(__file__).parent), *arguments]
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()


def _commit() -> str:
    if packed := os.environ.get("EXTATTN_COMMIT"):  # scripts/pack-gpu leaves the repository behind
        return packed
    try:
        # An installed package may lie inside a repository that is not extattn's.
        _git("ls-files", "--error-unmatch", Path(__file__).name)
        return _git("describe", "--always", "--dirty", "--exclude=*")
    except (OSError, subprocess.CalledProcessError):
        installed = metadata.distributions(name="extattn")
        return next((f"v{package.version}" for package in installed), UNKNOWN)
