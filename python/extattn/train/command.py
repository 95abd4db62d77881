"""Train a classifier on a folder per class: from scratch, from a model, or on a backbone."""

import argparse
import time
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import nn

from . import model_file, options, transfer
from .augment import AUGMENTATIONS
from .checkpoint import Checkpoint
from .class_names import ClassNames
from .cnn import MOBILEVIT_HEADS, CnnClassifier
from .config import Architecture, Block, Convolution, Preprocessing, sa_heads_for
from .console import check_writable, errors_in_one_line, within
from .data import Examples, class_names, hold_out, load_classes
from .evaluate import accuracy, outputs_of
from .fit import Settings, class_loss, fit
from .hardware import best_device
from .model import Model
from .network import Classifier

FROM_SCRATCH = Settings()
FINE_TUNING = Settings(epochs=10, batch=32, learning_rate=2e-4, weight_decay=0.05, augment="light")
ON_BACKBONE = replace(
    FINE_TUNING, epochs=4, learning_rate=1e-4, label_smoothing=0.0, augment="none"
)
_MOST_TOKENS_A_SIDE = 16
_WIDEST_MLP_ON_A_CNN = 512
_SHAPING = ("size", "blocks", "attention", "slots", "norm", "heads", "head_mode")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m extattn train", description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder per class")
    parser.add_argument("--out", type=Path, help="the model to write (default: FOLDER's name)")
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--from", type=Path, dest="start", metavar="MODEL", help="fine-tune a whole model"
    )
    start.add_argument(
        "--backbone", type=Path, metavar="MODEL", help="train new blocks on top of a frozen model"
    )
    parser.add_argument(
        "--freeze-memories", action="store_true", help="with --from: leave EA's memories alone"
    )
    options.add_decoding(parser)
    learning = options.add_settings(parser)
    learning.add_argument("--label-smoothing", type=within(float, 0, 1))
    learning.add_argument("--augment", choices=AUGMENTATIONS)
    shape = options.add_form(parser)
    shape.add_argument("--attention", choices=("hybrid", "external", "self"))
    shape.add_argument(
        "--blocks", type=within(int, 0, 257), help="default: 4, or 1 on top of a model"
    )
    shape.add_argument("--size", type=within(int, 8, 4097), help="in pixels (default: 32)")
    return parser


def _check(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    if not arguments.folder.is_dir() or not class_names(arguments.folder):
        parser.error(f"{arguments.folder} does not hold a folder per class")
    if arguments.out is None:
        arguments.out = Path(f"{arguments.folder.resolve().name}.safetensors")
        if arguments.out.exists():
            parser.error(f"{arguments.out} exists: to replace it, name it with --out")
    check_writable(parser, arguments.out)
    if arguments.freeze_memories and not arguments.start:
        parser.error("--freeze-memories needs --from")
    is_shaped = any(getattr(arguments, name) is not None for name in _SHAPING)
    if arguments.start and (arguments.size or (is_shaped and not arguments.attention)):
        parser.error("--from keeps the model's size and blocks, unless a CNN is given --attention")
    if arguments.backbone and (arguments.size or arguments.augment not in (None, "none")):
        parser.error("--backbone sees each image once, at its own size: no --size or --augment")
    if arguments.blocks == 0 and not arguments.backbone:
        parser.error("--blocks 0 needs --backbone")


def _new_model(arguments: argparse.Namespace) -> Classifier:
    """The CIFAR-10 model's network, with further strided layers for a larger image."""
    size, default = arguments.size or Preprocessing.width, Architecture()
    like, attention = default.blocks[0], arguments.attention or "hybrid"
    block = options.chosen_block(
        arguments, attention, default.channels, like.mlp_channels, like.sa_heads or 1
    )
    network = replace(default, blocks=(block,) * (arguments.blocks or len(default.blocks)))
    while network.grid(size, size)[0] > _MOST_TOKENS_A_SIDE:
        network = replace(network, stem=(Convolution(32, stride=2), *network.stem))
    return Classifier(network, Preprocessing(size, size, shorter_side=size), ["unknown"])


def _block_on_top(arguments: argparse.Namespace, model: Model) -> Block:
    channels, attention = model.token_shape[1], arguments.attention or "hybrid"
    block = options.chosen_block(arguments, attention, channels, channels, sa_heads_for(channels))
    if not isinstance(model, CnnClassifier):
        return block
    block = replace(block, mlp_channels=min(channels, _WIDEST_MLP_ON_A_CNN))
    return replace(block, over="grid") if attention == "hybrid" else block


def with_attention(arguments: argparse.Namespace, model: Model) -> Model:
    """It takes the place of MobileViT's own. Any other CNN gets new blocks on top."""
    if not isinstance(model, CnnClassifier):
        raise ValueError("--from keeps a transformer's blocks: `convert` replaces them")
    if not (sizes := model.transformer_blocks()):
        block = _block_on_top(arguments, model)
        return transfer.with_blocks_on_top(model, block, arguments.blocks or 1)
    if arguments.blocks or arguments.attention == "self":
        raise ValueError("MobileViT's blocks all become external or hybrid, and none is added")
    over = "grid" if arguments.attention == "hybrid" else Block.over
    blocks = {
        name: options.chosen_block(arguments, arguments.attention, *widths, MOBILEVIT_HEADS)
        for name, widths in sizes.items()
    }
    return model.with_attention_replaced(
        {name: replace(block, activation="silu", over=over) for name, block in blocks.items()}
    )


def _held_out_accuracy(model: nn.Module, held_out: Examples) -> str:
    return f"held-out top-1 {accuracy(model, held_out):.4f}  " if len(held_out) else ""


def _as_the_model_spells(labels: list[str], model: Model) -> list[str]:
    """So that the folder Cat keeps what the model has learnt of the class cat."""
    names = ClassNames(model.labels)
    spelt = [meant[0] for meant in map(names.meant_by, labels) if len(meant) == 1]
    return spelt if len({*spelt}) == len(labels) else labels


def _on_backbone(
    arguments: argparse.Namespace, backbone: Model, labels: list[str], examples: Examples
) -> tuple[Model, nn.Module, Examples]:
    """The whole model, the part of it that learns, and what that part reads."""
    depth, count, block = len(backbone.blocks), arguments.blocks, _block_on_top(arguments, backbone)
    tokens = transfer.backbone_tokens(backbone, examples)
    training, held_out = hold_out(tokens, arguments.validation)

    def fit_head(model: Model) -> transfer.Top:
        top, device = transfer.Top(model, depth), model.device
        features = outputs_of(lambda x: top.pool(top.blocks(x.to(device))), training)
        top.head = transfer.linear_head(features, training.y(), len(labels))
        model.set_classes(labels, top.head)
        return top

    top = fit_head(backbone)
    print(f"linear head  {_held_out_accuracy(top, held_out.to(best_device()))}".strip(), flush=True)
    if count == 0:
        return backbone, top, tokens
    model = transfer.with_blocks_on_top(backbone, block, count or 1)
    return model, fit_head(model), tokens


def _train(arguments: argparse.Namespace) -> None:
    began, device, source = time.monotonic(), best_device(), arguments.start or arguments.backbone
    defaults = ON_BACKBONE if arguments.backbone else FINE_TUNING if source else FROM_SCRATCH
    settings = options.chosen_settings(arguments, defaults)
    if arguments.blocks == 0:
        settings = replace(settings, epochs=0)
    torch.manual_seed(settings.seed)
    model = model_file.load(source) if source else _new_model(arguments)
    if arguments.start and arguments.attention:
        model = with_attention(arguments, model)
    if arguments.freeze_memories:
        transfer.freeze_memories(model)
    labels, examples = load_classes(arguments.folder, model.preprocessing, arguments.full_decode)
    checkpoint = Checkpoint(
        arguments.out.with_name(arguments.out.name + ".checkpoint"),
        asdict(settings)
        | {name: getattr(arguments, name) for name in (*_SHAPING, "validation", "freeze_memories")}
        | {"images": (labels, examples.checksum()), "model": source and model.checksum()},
    )

    learner: nn.Module = model.to(device)
    if arguments.backbone:
        model, learner, examples = _on_backbone(arguments, model, labels, examples)
    training, held_out = hold_out(examples.to(device), arguments.validation)
    if arguments.start:
        transfer.relabel(model, _as_the_model_spells(labels, model), training)
        model.labels = labels
    elif not source:
        model.labels = labels
        model.head = nn.Linear(model.head.in_features, len(labels)).to(device)
    print(f"{len(labels)} classes, {len(training)} images to train on, {len(held_out)} held out")

    loss = class_loss(learner, len(labels), settings)
    for epoch, mean in fit(learner, loss, training, settings, checkpoint):
        print(
            f"epoch {epoch}/{settings.epochs}  loss {mean:.3f}  "
            f"{_held_out_accuracy(learner, held_out)}{time.monotonic() - began:.0f} s",
            flush=True,
        )
    model_file.save(model, arguments.out)
    checkpoint.remove()
    print(f"wrote {arguments.out}")


def main(argv: list[str]) -> None:
    parser = make_parser()
    arguments = parser.parse_args(argv)
    with errors_in_one_line(parser):
        _check(parser, arguments)
        _train(arguments)
