"""A form's options, and the sizes that follow from them and from the shapes of the memories."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import NamedTuple

# In the order of the C API's enums.
NORMS = ("l2_softmax", "softmax_l1", "slot_softmax_l1", "softmax", "slot_softmax")
HEAD_MODES = ("full", "split", "shared")
LOW_PASSES = ("tokens", "channels", "grid")
PRECISIONS = ("f32", "bf16", "int8")

# Each norm's steps, and the axis of each. "unit" divides by the length, or by SHORTEST_LENGTH if
# that is more, and "l1" by eps + the sum.
NORM_STEPS = {
    "l2_softmax": (("unit", "slots"), ("softmax", "tokens")),
    "softmax_l1": (("softmax", "tokens"), ("l1", "slots")),
    "slot_softmax_l1": (("softmax", "slots"), ("l1", "tokens")),
    "softmax": (("softmax", "tokens"),),
    "slot_softmax": (("softmax", "slots"),),
}
SHORTEST_LENGTH = 1e-12

_MEMORY_AXES = {
    "full": ("[H*S, D]", "[Dout, H*S]"),
    "split": ("[H, S, dh]", "[H, dh, S]"),
    "shared": ("[S, dh]", "[dh, S]"),
}


class WeightSpec(NamedTuple):
    name: str
    axes: str
    shape: tuple[int, ...]


class Sizes(NamedTuple):
    channels: int
    slots: int
    out_channels: int


class Config(NamedTuple):
    """A form and its sizes as the C API counts them."""

    channels: int
    slots: int
    out_channels: int
    norm: int
    heads: int
    head_mode: int
    eps: float
    precision: int
    sa_heads: int  # 0 for EA alone
    over: int
    grid_height: int
    grid_width: int
    window: int | None
    scale_by_tokens: bool
    weights: list[WeightSpec]


def count(name: str, value: object, least: int = 1) -> int:
    """Refuses what a size_t cannot hold, and a zero that the C API would take for a default."""
    if not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= int(value) < 2**63:
        raise ValueError(f"{name} must be at least {least} and below 2**63, not {value}")
    return int(value)


def choice(name: str, value: object, choices: Sequence[object]) -> int:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


class Form(NamedTuple):
    norm: str = "l2_softmax"
    heads: int = 1
    head_mode: str = "full"
    eps: float = 1e-9
    precision: str | None = None  # f32, but in extattn.torch it follows the type of the output
    sa_heads: int | None = None  # None for EA alone
    over: str = "tokens"
    grid: tuple[int, int] | None = None
    window: int | None = None
    scale_by_tokens: bool = False

    @property
    def memory_rank(self) -> int:
        return 3 if self.head_mode == "split" else 2

    def sizes(self, mk: Sequence[int], mv: Sequence[int]) -> Sizes:
        """From the memories' last axes, so a first axis of samples makes no difference."""
        if self.head_mode == "full":
            return Sizes(mk[-1], mk[-2] // self.heads, mv[-2])
        return Sizes(mk[-1] * self.heads, mk[-2], mk[-1] * self.heads)

    def weight_specs(self, sizes: Sizes) -> list[WeightSpec]:
        """Every weight that an operator may have, in the order of extattn_weights."""
        channels, slots, out_channels = sizes
        heads, width = self.heads, channels // self.heads
        mk, mv = {
            "full": ((heads * slots, channels), (out_channels, heads * slots)),
            "split": ((heads, slots, width), (heads, width, slots)),
            "shared": ((slots, width), (width, slots)),
        }[self.head_mode]
        mk_axes, mv_axes = _MEMORY_AXES[self.head_mode]
        return [
            WeightSpec("mk", mk_axes, mk),
            WeightSpec("mv", mv_axes, mv),
            WeightSpec("key_bias", mk_axes.rpartition(",")[0] + "]", mk[:-1]),
            WeightSpec("value_bias", mv_axes.rpartition(",")[0] + "]", mv[:-1]),
            WeightSpec("gate_weight", "[D]", (channels,)),
            WeightSpec("gate_bias", "one number", (1,)),
            WeightSpec("qkv", "[3D, D]", (3 * channels, channels)),
            WeightSpec("out", "[D, D]", (channels, channels)),
            WeightSpec("qkv_bias", "[3D]", (3 * channels,)),
            WeightSpec("out_bias", "[D]", (channels,)),
        ]

    def options(self) -> Config:
        """The checked options, with no sizes yet."""
        if not isinstance(self.eps, Real):
            raise TypeError(f"eps must be a number, not {self.eps!r}")
        if self.grid is not None and len(self.grid) != 2:
            raise ValueError(f"grid must be (height, width), not {self.grid}")
        height, width = [count("grid", side) for side in self.grid] if self.grid else (0, 0)
        return Config(
            *Sizes(0, 0, 0),
            norm=choice("norm", self.norm, NORMS),
            heads=count("heads", self.heads),
            head_mode=choice("head_mode", self.head_mode, HEAD_MODES),
            eps=float(self.eps),
            precision=0
            if self.precision is None
            else choice("precision", self.precision, PRECISIONS),
            sa_heads=0 if self.sa_heads is None else count("sa_heads", self.sa_heads),
            over=choice("over", self.over, LOW_PASSES),
            grid_height=height,
            grid_width=width,
            window=None if self.window is None else count("window", self.window, 0),
            scale_by_tokens=choice("scale_by_tokens", self.scale_by_tokens, (False, True)) == 1,
            weights=[],
        )

    def config(self, mk: Sequence[int], mv: Sequence[int]) -> Config:
        options = self.options()
        for name, shape, axes in zip(
            ("mk", "mv"), (mk, mv), _MEMORY_AXES[self.head_mode], strict=True
        ):
            if len(shape) < self.memory_rank or 0 in shape[-self.memory_rank :]:
                raise ValueError(f"{name} must be {axes}, each at least 1, not {list(shape)}")
        if self.head_mode == "full" and mk[-2] % self.heads:
            raise ValueError(f"mk must be [H*S, D] with H = {self.heads}, not {list(mk)}")
        sizes = self.sizes(mk, mv)
        return options._replace(**sizes._asdict(), weights=self.weight_specs(sizes))
