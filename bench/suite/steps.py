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
    libraries = {BUILD / "lib/shared/libextattn.so": "x86-64"}
    libraries |= {BUILD / f"lib/libextattn_{name}.a": name for name in targets}
    figures = (
        Figure("size", path.name, target, "compiled only", [path.stat().st_size])
        for path, target in libraries.items()
    )
    write(out, figures)


def available() -> dict[str, Step]:
    runs_here = {target["name"]: target["runs_here"] for target in _extattn("info")["targets"]}
    cpus = [name for name, runs in runs_here.items() if runs and name != "cuda"]

    def peers(*options: str) -> Step:
        return partial(_run, ROOT / "bench/compare", *options, "--json")

    steps: dict[str, Step] = {
        "x86": partial(_google_benchmark, f"^(cpu|{'|'.join(cpus)})[^/]*/threads:1/", None),
        "x86-classifier": partial(_classifier, cpus),
        "peers-1-thread": peers(),
        "peers-2-threads": peers("--threads", "2"),
        "peers-untuned": peers("--workloads", str(ROOT / "bench/untuned-workloads.json")),
        "training-1-thread": partial(_run, ROOT / "bench/training", "--json"),
        "training-2-threads": partial(_run, ROOT / "bench/training", "--threads", "2", "--json"),
        "deployed-1-thread": partial(_run, ROOT / "bench/deployed", "--threads", "1", "--json"),
        "deployed-default-threads": partial(_run, ROOT / "bench/deployed", "--json"),
        "sweep": partial(_run, ROOT / "bench/sweep", "--json"),
        "sizes": partial(_sizes, list(runs_here)),
    }
    for target in ("neon", "hexagon", "cuda"):
        steps[f"model-{target}"] = partial(_run, ROOT / "bench/model", target)
    steps["operator-sizes"] = operators.sizes
    steps["tune"] = partial(operators.tune, operators.ON_THIS_CPU, _peak_gflops)
    if "avx512" in cpus:
        steps["peers-avx2"] = peers("--avx2")
    if "avx2" in cpus:
        options = (*operators.ELSEWHERE, "--target", "avx2")
        steps["tune-avx2"] = partial(operators.tune, options, None)
    # The models' steps have installed the toolchains.
    for target in ("neon", "hexagon", *(["cuda"] if runs_here.get("cuda") else [])):
        options = (*operators.ELSEWHERE, "--target", target)
        peak = (lambda: NEON_PEAK) if target == "neon" else None
        steps[f"tune-{target}"] = partial(operators.tune, options, peak)
    if runs_here.get("cuda"):
        gpu = _extattn("info", "--target", "cuda")["gpu"]
        steps["cuda"] = partial(_google_benchmark, "^cuda/", gpu)
        steps["peers-cuda"] = peers("--device", "cuda")
        steps["peers-cuda-32x"] = peers("--device", "cuda", "--batch-factor", "32")
    return steps
