"""Makes libNAME.a and NAME.h for one operator. A size that is not given is chosen at run time."""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from ..report.files import check_replaceable
from .project import BuildError, cross_settings, project
from .request import UsageError, add_form_options, cmake_arguments, form_in


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m extattn generate", description=__doc__)
    parser.add_argument("name", metavar="NAME", help="starts the name of each C function")
    parser.add_argument("--out", type=Path, default=Path(), help="a folder; by default this one")
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        help="avx512, avx2, baseline, neon, hexagon or cuda; may be repeated. "
        "By default all of this kind of CPU",
    )
    parser.add_argument(
        "--schedule",
        action="append",
        type=Path,
        default=[],
        help="a file from the tuner; one for each target at most",
    )
    parser.add_argument(
        "--call-options", action="store_true", help="also take masks, strides, gates and the rest"
    )
    parser.add_argument("--toolchain", type=Path, help="CMake's toolchain file, for another system")
    add_form_options(parser)
    return parser


def _copy_together(files: list[Path], out: Path) -> None:
    """A full disk must not leave a new header beside an old library."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".extattn-") as unfinished:
        for copy in [Path(shutil.copy(file, unfinished)) for file in files]:
            print(copy.replace(out / copy.name))


def _generate(options: argparse.Namespace) -> None:
    name = options.name
    check_replaceable(options.out / f"{name}.h", "an operator that extattn generated")
    check_replaceable(options.out / f"lib{name}.a", f"{name}_extattn_")
    request = [name, *cmake_arguments(form_in(options))]
    if options.target:
        request += ["TARGETS", *options.target]
    if options.schedule:
        request += ["SCHEDULE", *(str(file.resolve()) for file in options.schedule)]
    if options.call_options:
        request.append("CALL_OPTIONS")
    settings = cross_settings(options.target, options.toolchain)
    with project(re.sub(r"\W", "_", name)[:40], options.target, settings) as built:
        built.configure(request)
        built.build()
        files = [f"lib{name}.a", f"{name}.extattn/include/{name}.h"]
        _copy_together([built.folder / file for file in files], options.out)


def main(argv: list[str]) -> int:
    try:
        _generate(_parser().parse_args(argv))
    except (UsageError, BuildError, OSError) as error:
        print(f"extattn generate: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    return 0
