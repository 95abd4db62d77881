"""Times x86, and CUDA where there is a GPU; models NEON, Hexagon and CUDA; writes the report."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from extattn.report import command, origin
from extattn.report.readers import InputError
from published import provenance

from . import steps


def _say(message: str) -> None:
    print(f"bench/report: {message}", file=sys.stderr, flush=True)


def gather(chosen: dict[str, steps.Step], folder: Path) -> list[str]:
    """Returns the steps that failed. Their earlier results stay, with their own commit and date."""
    folder.mkdir(parents=True, exist_ok=True)
    failed, seconds = [], {}
    for name, step in chosen.items():
        _say(name)
        unfinished, start = folder.resolve() / f"{name}.part", time.monotonic()
        try:
            step(unfinished)
            unfinished.replace(folder / f"{name}.json")
        except (OSError, InputError, ValueError, subprocess.CalledProcessError) as error:
            _say(f"{name} failed: {error}")
            failed.append(name)
        finally:
            unfinished.unlink(missing_ok=True)
        seconds[name] = time.monotonic() - start
        _say(f"{name} took {seconds[name]:.0f} s")
    each = ", ".join(f"{name} {took:.0f}" for name, took in seconds.items())
    _say(f"the steps took {sum(seconds.values()):.0f} s: {each}")
    return failed


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text)


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("bench/report", description=__doc__)
    parser.add_argument(
        "inputs", nargs="*", metavar="INPUT", help="more results, such as a tuner's"
    )
    parser.add_argument(
        "--out", type=Path, default=steps.ROOT / "build/report", help="default: build/report"
    )
    parser.add_argument(
        "--only",
        action="append",
        metavar="STEP",
        help="run this step alone, and keep the others' results; may be repeated",
    )
    parser.add_argument("--list", action="store_true", help="print the steps, and run none")
    parser.add_argument(
        "--photos",
        type=_folder,
        metavar="FOLDER",
        help="JPEG photos, for the steps cnns-agreement and vits-agreement",
    )
    parser.add_argument(
        "--labelled",
        type=_folder,
        metavar="FOLDER",
        help="CIFAR-10's test images in a folder for each class, for the accuracy in interfaces",
    )
    return parser


def main(arguments: list[str]) -> int:
    parser = _make_parser()
    options = parser.parse_args(arguments)
    available = steps.available(steps.targets_here(), options.photos, options.labelled)
    if options.list:
        print("\n".join(available))
        return 0
    if unknown := [name for name in options.only or () if name not in available]:
        parser.error(
            f"no step here is called {', '.join(unknown)}. Those of agreement need --photos, "
            f"and the others are {', '.join(available)}"
        )
    if objection := provenance.objection(origin.here(), steps.ROOT):
        _say(f"bench/publish will refuse these results, since each {objection}")
    results = options.out / "results"
    failed = gather({name: available[name] for name in options.only or available}, results)
    status = command.main([str(results), *options.inputs, "--out", str(options.out)])
    if failed:
        _say(f"these steps failed: {', '.join(failed)}")
    return status or int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
