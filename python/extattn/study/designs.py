"""The networks that the study compares."""

from dataclasses import dataclass, replace
from typing import Any

from ..train.config import Architecture, Block, Preprocessing, block_of, patch_stem

SA, L2, L1, HYBRID = "SA", "EA, l2_softmax", "EA, softmax_l1", "Hybrid"
KINDS = (SA, L2, L1, HYBRID)
EXTERNAL = (L2, L1)
# A hybrid's branch is off where this weight is zero.
BRANCH_WEIGHTS = {"EA": "mv", "SA": "out"}
SLOTS = 64
# (heads, slots a head)
MEMORIES = ((1, 16), (1, SLOTS), (1, 128), (1, 256), (1, 512), (4, SLOTS), (8, SLOTS), (16, SLOTS))
# With this many, ViT-B has about the multiply-adds that are claimed for it.
VIT_SLOTS = 256
VIT_SIDES = (224, 512)
PRECISIONS = ("f32", "int8")


@dataclass(frozen=True)
class Design:
    """One training run, less its seed."""

    kind: str
    without: str | None = None  # a branch of the hybrid
    tenth: bool = False  # of the training images
    heads: int = 1
    slots: int = SLOTS
    reduced: bool = False  # fewer blocks, tokens and images, so that a CPU can run it
    centred: bool = False  # as the modules are by default


def centred_memory(heads: int, slots: int) -> Design:
    return Design(L2, heads=heads, slots=slots, reduced=True, centred=True)


REDUCED = {
    "None": Design(SA, without="SA", reduced=True),
    **{kind: Design(kind, reduced=True) for kind in KINDS},
    **{f"{kind}, centred": Design(kind, reduced=True, centred=True) for kind in (L2, HYBRID)},
}
DESIGNS = (
    *(Design(kind) for kind in KINDS),
    *(Design(HYBRID, without=branch) for branch in BRANCH_WEIGHTS),
    *(Design(kind, tenth=True) for kind in KINDS),
    *(Design(L2, heads=h, slots=s) for h, s in MEMORIES if (h, s) != (1, SLOTS)),
    *REDUCED.values(),
    *(centred_memory(h, s) for h, s in MEMORIES if (h, s) != (1, SLOTS)),
)


def _block(kind: str, mlp_channels: int, slots: int, sa_heads: int) -> Block:
    attention = {SA: "self", HYBRID: "hybrid"}.get(kind, "external")
    block = block_of(attention, mlp_channels, slots, sa_heads)
    return replace(block, norm="softmax_l1") if kind == L1 else block


def small_vit(design: Design) -> Architecture:
    """Its stem is patches, so that only attention mixes the tokens."""
    block = replace(_block(design.kind, 256, design.slots, 4), heads=design.heads)
    patch, depth = (8, 2) if design.reduced else (4, 4)
    return Architecture(patch_stem(128, patch), (block,) * depth)


def vit_b(kind: str, slots: int = VIT_SLOTS, **form: Any) -> Architecture:
    block = replace(_block(kind, 3072, slots, 12), **form)
    return Architecture(patch_stem(768, 16), (block,) * 12, 1e-6, class_token=True, pool="class")


def square(side: int) -> Preprocessing:
    return Preprocessing(side, side)


# Each way to put EA in ViT-B that is counted. Those named in KINDS are timed too.
VIT_SWAPS = {kind: vit_b(kind) for kind in KINDS} | {
    "EA, 64 slots": vit_b(L2, 64),
    "EA, 8 full heads of 128 slots": vit_b(L2, 128, heads=8),
    "EA, 8 shared heads of 256 slots between two linear layers": vit_b(
        L1, heads=8, head_mode="shared", inner_channels=768
    ),
}
