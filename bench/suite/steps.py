"""Each step writes one file of results."""

import json
import statistics
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from extattn.report import origin
from extattn.report.files import write_text
from extattn.report.results import Figure, write
from extattn.report.targets import X86

from . import operators

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/release"
REPEATS = 5
# In thousands of operations a cycle: two multiply-adds on four lanes.
NEON_PEAK = 0.016

Step = Callable[[Path], None]


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def _extattn(*arguments: str | Path) -> Any:
    return json.loads(subprocess.check_output([BUILD / "bin/extattn", *arguments, "--json"]))


def _google_benchmark(pattern: str, hardware: str | None, out: Path) -> None:
    # Interleaved, so that a figure's spread holds the machine's drift over the whole run.
    _run(
        BUILD / "bin/extattn_bench",
        f"--benchmark_filter={pattern}",
        f"--benchmark_repetitions={REPEATS}",
        "--benchmark_enable_random_interleaving",
        "--benchmark_min_time=0.03",
        "--benchmark_display_aggregates_only",
        f"--benchmark_out={out}",
    )
    results = json.loads(out.read_bytes())
    results["context"] |= origin.context(hardware)
    write_text(out, json.dumps(results, indent=1))


def _classifier(targets: list[str], out: Path) -> None:
    bench = ("bench", "--model", ROOT / "models/cifar10.safetensors", "--threads", "1")
    settings = [
        (target, precision)
        for target in targets
        for precision, kernels in _extattn("info", "--target", target)["kernels"].items()
        if precision == "f32" or kernels != target
    ]
    lines: dict[tuple[str, str], list[Any]] = {setting: [] for setting in settings}
    for target, precision in settings * REPEATS:
        choice = ("--target", target, "--precision", precision, "--seconds", "0.05")
        lines[target, precision].append(_extattn(*bench, *choice))
    figures = []
    for (target, precision), each in lines.items():
        peak = statistics.median(line["gflops"] / line["of_peak"] for line in each)
        facts = {"flops": 2 * each[0]["multiply_adds"], "core_peak": peak}
        times = [1e3 * line["median_ms"] for line in each]
        what = ("time", "cifar10-model", target)
        figures.append(Figure(*what, "measured", times, precision=precision, facts=facts))
    write(out, figures)


def _peak_gflops() -> float:
    bench = ("bench", "--model", ROOT / "models/cifar10.safetensors", "--threads", "1")
    lines = [_extattn(*bench, "--seconds", "0.05") for _ in range(REPEATS)]
    return float(max(line["gflops"] / line["of_peak"] for line in lines))


def _sizes(targets: list[str], out: Path) -> None:
    libraries = {BUILD / "lib/shared/libextattn.so": X86}
    libraries |= {BUILD / f"lib/libextattn_{name}.a": name for name in targets}
    figures = (
        Figure("size", path.name, target, "compiled only", [path.stat().st_size])
        for path, target in libraries.items()
    )
    write(out, figures)


def _command(name: str, *options: str | Path) -> Step:
    return partial(_run, ROOT / "bench" / name, *options, "--json")


def _layers() -> dict[str, Step]:
    return {
        "peers-1-thread": _command("compare"),
        "peers-2-threads": _command("compare", "--threads", "2"),
        "peers-untuned": _command("compare", "--workloads", ROOT / "bench/untuned-workloads.json"),
        "sweep": _command("sweep"),
        "threads": _command("threads"),
    }


def _training() -> dict[str, Step]:
    return {
        "training-1-thread": _command("training", "--no-model"),
        "training-2-threads": _command("training", "--no-model", "--threads", "2"),
        "training-models": _command("training", "--no-layers"),
        "training-models-2-threads": _command("training", "--no-layers", "--threads", "2"),
    }


def _whole_models(photos: Path | None, labelled: Path | None) -> dict[str, Step]:
    steps = {
        "deployed-1-thread": _command("deployed", "--threads", "1"),
        "deployed-default-threads": _command("deployed"),
        "cnns-1-thread": _command("cnns"),
        "cnns-2-threads": _command("cnns", "--threads", "2"),
        "families": _command("cnns", "--families"),
        "vits-1-thread": _command("vits"),
        "vits-2-threads": _command("vits", "--threads", "2"),
        "interfaces": _command("interfaces", *([f"--labelled={labelled}"] if labelled else [])),
    }
    if photos:
        steps["cnns-agreement"] = _command("cnns", "--photos", photos)
        steps["vits-agreement"] = _command("vits", "--photos", photos)
    return steps


def _tuning(targets: list[str]) -> dict[str, Step]:
    steps: dict[str, Step] = {"tune": partial(operators.tune, operators.ON_THIS_CPU, _peak_gflops)}
    for target in targets:
        options = (*operators.ELSEWHERE, "--target", target)
        peak = (lambda: NEON_PEAK) if target == "neon" else None
        steps[f"tune-{target}"] = partial(operators.tune, options, peak)
    return steps


def targets_here() -> dict[str, bool]:
    """Whether each target of the build runs on this machine."""
    return {target["name"]: target["runs_here"] for target in _extattn("info")["targets"]}


def _on_the_gpu(out: Path) -> None:
    _google_benchmark("^cuda/", _extattn("info", "--target", "cuda")["gpu"], out)


def available(
    runs_here: dict[str, bool], photos: Path | None, labelled: Path | None
) -> dict[str, Step]:
    cpus = [name for name, runs in runs_here.items() if runs and name != "cuda"]
    steps: dict[str, Step] = {
        "x86": partial(_google_benchmark, f"^(cpu|{'|'.join(cpus)})[^/]*/threads:1/", None),
        "x86-classifier": partial(_classifier, cpus),
        **_layers(),
        **_training(),
        **_whole_models(photos, labelled),
        "sizes": partial(_sizes, list(runs_here)),
        "operator-sizes": operators.sizes,
    }
    if "avx512" in cpus:
        steps["peers-avx2"] = _command("compare", "--avx2")
    for target in ("neon", "hexagon", "cuda"):
        steps[f"model-{target}"] = partial(_run, ROOT / "bench/model", target)
    # The models' steps have installed the toolchains.
    steps |= _tuning([*filter(runs_here.get, ("avx2", "cuda")), "neon", "hexagon"])
    if runs_here.get("cuda"):
        steps["cuda"] = _on_the_gpu
        steps["peers-cuda"] = _command("compare", "--device", "cuda")
        steps["peers-cuda-32x"] = _command("compare", "--device", "cuda", "--batch-factor", "32")
    return steps
