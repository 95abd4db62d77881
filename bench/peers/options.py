"""The options of both bench/compare and bench/training."""

import argparse
import sys
from pathlib import Path
from typing import Any

from .cases import load_shapes


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--batch-factor", type=int, default=1, help="multiplies each batch")
    parser.add_argument("--workloads", type=Path, help="a file like bench/workloads.json")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="just these workloads")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each library and workload")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")


def chosen_shapes(options: argparse.Namespace) -> list[dict[str, Any]]:
    shapes = load_shapes(options.workloads)
    if unknown := set(options.only or ()) - {shape["name"] for shape in shapes}:
        sys.exit(f"no workload is called {', '.join(sorted(unknown))}")
    return [shape for shape in shapes if not options.only or shape["name"] in options.only]
