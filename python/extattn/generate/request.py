"""The options that say what an operator computes. CMake's extattn_add_operator() checks them."""

import argparse
from collections.abc import Mapping

from .._form import NORMS

Value = int | float | str

# Each one's type, and its help.
FORM: dict[str, tuple[type[Value], str]] = {
    "form": (str, "ea (the default), sa or hybrid"),
    "precision": (str, "f32, bf16 or int8; by default f32, or int8 on hexagon"),
    "tokens": (int, "N"),
    "channels": (int, "D"),
    "slots": (int, "S, for each head"),
    "out_channels": (int, "by default D"),
    "norm": (str, f"one of {', '.join(NORMS)}; by default the first"),
    "heads": (int, "of External Attention"),
    "head_mode": (str, "full (the default), split or shared"),
    "eps": (float, "by default 1e-9"),
    "scale_by_tokens": (bool, "multiply the attention by the number of live tokens"),
    "sa_heads": (int, "of self-attention"),
    "window": (int, "how far a token sees in self-attention; by default all of them"),
    "over": (str, "the hybrid's low-pass: tokens (the default), channels or grid"),
    "grid_height": (int, "for --over grid"),
    "grid_width": (int, "for --over grid"),
    "threads": (int, "by default 1; 0 is all the CPUs"),
}


class UsageError(Exception):
    """What was asked for cannot be done. The exit status is 2."""


def add_form_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the operator")
    for name, (kind, text) in FORM.items():
        option = "--" + name.replace("_", "-")
        if kind is bool:
            group.add_argument(option, action="store_const", const=True, help=text)
        else:
            group.add_argument(option, type=kind, help=text)


def form_in(options: argparse.Namespace) -> dict[str, Value]:
    return {name: value for name in FORM if (value := getattr(options, name)) is not None}


def cmake_arguments(form: Mapping[str, Value]) -> list[str]:
    words = []
    for name, value in form.items():
        if value is not False:
            words += [name.upper()] if value is True else [name.upper(), str(value)]
    return words
