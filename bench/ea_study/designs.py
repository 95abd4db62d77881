"""The networks that the study trains, counts and times."""

from dataclasses import dataclass, replace
from typing import Any

from extattn.train.config import Architecture, Block, block_of, patch_stem

NONE, SA, EA, HYBRID = "No attention", "SA", "EA", "Hybrid"
KINDS = (SA, EA, HYBRID)
VIT, MOBILEVIT = "ViT", "MobileViT"

PATCH, CHANNELS, MLP_CHANNELS, DEPTH, SA_HEADS, SLOTS = 4, 32, 64, 3, 4, 64
TRAINED_MOBILEVIT, TRAINED_MOBILEVIT_SIDE = "mobilevit_xxs", 64
MOBILEVIT_SHARE = 0.3  # of the training and the test images, since each costs it far more


@dataclass(frozen=True)
class Design:
    """One training run, less its seed. The shares are of its network's full budget."""

    kind: str
    network: str = VIT
    heads: int = 1
    slots: int = SLOTS
    share_of_images: float = 1.0
    share_of_steps: float = 1.0


SHORTER = Design(EA, share_of_steps=0.7)
ON_A_TENTH = {kind: Design(kind, share_of_images=0.1) for kind in (SA, EA)}
# The largest memory that is claimed to suffice, and one of twice the size.
DOUBLED = {
    "slots": (Design(EA, slots=256), Design(EA, slots=512)),
    "heads": (Design(EA, heads=8, slots=16), Design(EA, heads=16, slots=16)),
}
FINE_TUNED = (Design(EA), Design(HYBRID))
MOBILE = {kind: Design(kind, MOBILEVIT) for kind in (NONE, SA, EA)}
DESIGNS = (
    *(Design(kind) for kind in (NONE, *KINDS)),
    SHORTER,
    *ON_A_TENTH.values(),
    *(design for pair in DOUBLED.values() for design in pair),
    *MOBILE.values(),
)


def _block(kind: str, mlp_channels: int, slots: int, sa_heads: int) -> Block:
    attention = {EA: "external", HYBRID: "hybrid"}.get(kind, "self")
    return block_of(attention, mlp_channels, slots, sa_heads)


def small_vit(design: Design) -> Architecture:
    """Its stem is patches, so that only attention mixes the tokens."""
    block = replace(_block(design.kind, MLP_CHANNELS, design.slots, SA_HEADS), heads=design.heads)
    return Architecture(patch_stem(CHANNELS, PATCH), (block,) * DEPTH)


# With this many, ViT-B has about the multiply-adds that are claimed for it.
VIT_B_SLOTS = 256
SMALL, LARGE = VIT_B_SIDES = (224, 512)
PRECISIONS = ("f32", "int8")


def _vit_b(kind: str, slots: int = VIT_B_SLOTS, **form: Any) -> Architecture:
    block = replace(_block(kind, 3072, slots, 12), **form)
    return Architecture(patch_stem(768, 16), (block,) * 12, 1e-6, class_token=True, pool="class")


# Each way to put EA in ViT-B that is counted. Only those in KINDS are timed.
VIT_B = {kind: _vit_b(kind) for kind in KINDS} | {
    "EA with 64 slots": _vit_b(EA, 64),
    "EA with 8 full heads of 128 slots": _vit_b(EA, 128, heads=8),
    "EA with 8 shared heads of 256 slots between two linear layers": _vit_b(
        EA, norm="softmax_l1", heads=8, head_mode="shared", inner_channels=768
    ),
}
MOBILEVITS = {f"MobileViT-{size}": f"mobilevit_{size.lower()}" for size in ("XXS", "XS", "S")}
MOBILEVIT_SIDE = 256
