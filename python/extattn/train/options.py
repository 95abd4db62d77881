"""The command-line options that set how a model learns."""

import argparse
from dataclasses import fields, replace

from .._form import HEAD_MODES, NORMS
from .config import Block, block_of
from .console import within
from .fit import Settings


def add_settings(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("learning", "docs/training.md gives the defaults")
    group.add_argument("--epochs", type=within(int, 0))
    group.add_argument("--batch", type=within(int, 1))
    group.add_argument("--learning-rate", type=within(float, 0))
    group.add_argument("--weight-decay", type=within(float, 0))
    group.add_argument("--seed", type=within(int, 0, 2**32))
    group.add_argument(
        "--validation",
        type=within(float, 0, 1),
        default=0.1,
        help="the share of the images that is held out (default: %(default)s)",
    )
    return group


def chosen_settings(arguments: argparse.Namespace, defaults: Settings) -> Settings:
    given = {field.name: getattr(arguments, field.name, None) for field in fields(Settings)}
    return replace(defaults, **{name: v for name, v in given.items() if v is not None})


def add_form(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("the new blocks", "see docs/operators.md")
    group.add_argument("--slots", type=within(int, 1), help="default: 64")
    group.add_argument("--norm", choices=NORMS, help="default: l2_softmax")
    group.add_argument("--heads", type=within(int, 1), help="EA's heads (default: 1)")
    group.add_argument("--head-mode", choices=HEAD_MODES, help="default: full")
    return group


def chosen_block(
    arguments: argparse.Namespace, attention: str, channels: int, mlp_channels: int, sa_heads: int
) -> Block:
    block = block_of(attention, mlp_channels, arguments.slots or 64, sa_heads)
    given = {name: getattr(arguments, name) for name in ("norm", "heads", "head_mode")}
    if attention == "self" and (arguments.slots or any(given.values())):
        raise ValueError("--slots, --norm, --heads and --head-mode are not for self-attention")
    block = replace(block, **{name: value for name, value in given.items() if value})
    if block.head_mode != "full" and channels % block.heads:
        raise ValueError(f"{block.heads} {block.head_mode} heads do not divide {channels} channels")
    return block


def add_decoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--full-decode", action="store_true", help="decode large JPEGs at their full size"
    )
