"""Loads the state dict of a published form. A role or a norm is never guessed from a name."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor, nn

from .._form import PRECISIONS, Form, choice, count
from .blocks import CrossEA, FoldedResidualEA, OffsetEA, SkipEA, StridedEA, projected
from .folding import Affine, Memories
from .memory import Memory


class _Checkpoint:
    """Hands out each tensor once, so that what a preset overlooks can be reported."""

    def __init__(self, state: Mapping[str, object], prefix: str, heads: int | None) -> None:
        self.prefix = prefix = prefix.removesuffix(".") + "." if prefix else ""
        self.left = {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
        self.given_heads = None if heads is None else count("heads", heads)

    def heads(self, default: int | None = None) -> int:
        heads = self.given_heads or default
        if heads is None:
            raise ValueError("heads must be given, since this form's state dict does not hold it")
        return heads

    def has(self, layer: str) -> bool:
        return any(key.startswith(layer + ".") for key in self.left)

    def skip(self, *layers: str) -> None:
        self.left = {key: v for key, v in self.left.items() if not key.startswith(layers)}

    def take(self, *spellings: str) -> Tensor:
        for key in spellings:
            if key in self.left:
                return torch.as_tensor(self.left.pop(key)).detach().double()
        raise ValueError(
            f"the state dict must hold {self.prefix + spellings[0]!r}, "
            f"but what is left under {self.prefix!r} is {sorted(self.left)}"
        )

    def linear(self, layer: str) -> Affine:
        """A Linear, a 1 x 1 convolution, a bare parameter or a Keras Dense."""
        if f"{layer}.kernel" in self.left:
            weight = self.take(f"{layer}.kernel").T
        else:
            weight = torch.atleast_2d(self.take(f"{layer}.weight", layer)).flatten(1)  # type: ignore[no-untyped-call]
        bias = f"{layer}.bias"
        return Affine.of(weight, self.take(bias) if bias in self.left else None)

    def batch_norm(self, layer: str) -> Affine:
        """Under PyTorch's names or Paddle's."""
        self.skip(f"{layer}.num_batches_tracked")
        return Affine.batch_norm(
            self.take(f"{layer}.weight"),
            self.take(f"{layer}.bias"),
            self.take(f"{layer}.running_mean", f"{layer}._mean"),
            self.take(f"{layer}.running_var", f"{layer}._variance"),
        )

    def memories(self, form: Form, keys: str, values: str) -> Memories:
        return Memories(form, self.linear(keys), self.linear(values))


def _default(state: _Checkpoint) -> nn.Module:
    gate = state.linear("control") if state.has("control") else None
    return state.memories(Form(heads=state.heads(1)), "mk", "mv").module(gate=gate)


def _plain(form: Form, state: _Checkpoint) -> nn.Module:
    return state.memories(form, "mk", "mv").module()


def _memory_per_head(state: _Checkpoint) -> nn.Module:
    keys, values = state.take("M_k"), state.take("M_v").mT
    form = Form("slot_softmax_l1", len(keys), "split")
    return Memories(form, Affine.of(keys), Affine.of(values)).module()


def _eanet(state: _Checkpoint) -> nn.Module:
    memories = state.memories(Form("softmax_l1"), "linear_0", "linear_1")
    after = state.linear("conv2.0").then(state.batch_norm("conv2.1"))
    return FoldedResidualEA(memories.between(state.linear("conv1"), after))


def _widened(widening: str, state: _Checkpoint) -> nn.Module:
    before, keys = state.linear(widening), state.linear("linear_0")
    form = Form("softmax_l1", len(before.weight) // keys.weight.shape[1], "shared")
    return projected(before, Memories(form, keys, state.linear("linear_1")), state.linear("proj"))


def _eamlp_stem(keys: str, values: str, state: _Checkpoint) -> nn.Module:
    memories = state.memories(Form("softmax_l1"), keys, values)
    return SkipEA(state.linear("q_linear"), memories.between(after=state.linear("proj")))


def _rtformer(state: _Checkpoint) -> nn.Module:
    form = Form("softmax_l1", state.heads(8), eps=1e-6)
    memories = state.memories(form, "k", "v").between(state.batch_norm("norm"))
    if memories.keys.weight.shape[1] != len(memories.values.weight):
        return StridedEA(memories)
    return memories.module(channels_first=True)


def _rtformer_cross(state: _Checkpoint) -> nn.Module:
    return CrossEA(state.batch_norm("norm"))


def _geaet(unit: str, state: _Checkpoint) -> nn.Module:
    keys, values = state.linear(f"{unit}_U1"), state.linear(f"{unit}_U2")
    state.skip("node_U", "edge_U")
    before, width = state.linear("share_U") if state.has("share_U") else None, keys.weight.shape[1]
    heads = state.heads() if before is None else len(before.weight) // width
    memories = Memories(Form("softmax_l1", heads, "shared", eps=0.0), keys, values)
    if unit == "edge":
        # An edge's heads take turns along its channels.
        identity = torch.eye(heads * width, device=keys.weight.device)
        regroup = Affine.of(identity.view(width, heads, -1).transpose(0, 1).flatten(0, 1))
        before = regroup if before is None else before.then(regroup)
    return memories.module() if before is None else projected(before, memories)


def _transloc3d(state: _Checkpoint) -> nn.Module:
    centers, to_values, heads = state.take("centers"), state.linear("v_conv"), state.heads()
    if len(centers) % heads:
        raise ValueError(f"heads must divide the {len(centers)} channels, not be {heads}")
    values = to_values.weight @ centers + to_values.bias[:, None]
    memories = Memories(
        Form("slot_softmax_l1", heads, "split"),
        Affine.of(torch.unflatten(centers, 0, (heads, -1)).mT),
        Affine.of(torch.unflatten(values, 0, (heads, -1))),
    )
    return OffsetEA(
        state.linear("fuse_conv") if state.has("fuse_conv") else None,
        projected(state.linear("q_conv"), memories),
        state.linear("trans_conv").then(state.batch_norm("after_norm")),
    )


_LOADERS: dict[str, Callable[[_Checkpoint], nn.Module]] = {
    "default": _default,
    "memory-per-head": _memory_per_head,
    "eanet": _eanet,
    "eamlp": partial(_widened, "trans_dims"),
    "eamlp-performer-stem": partial(_eamlp_stem, "linear_0", "linear_1"),
    "eamlp-transformer-stem": partial(_eamlp_stem, "linear_1", "linear_2"),
    "keras-eanet": partial(_widened, "trans_dims"),
    "mt-unet": partial(_widened, "query_liner"),
    "external-attention-pytorch": partial(_plain, Form("softmax_l1", eps=0.0)),
    "rtformer": _rtformer,
    "rtformer-cross": _rtformer_cross,
    "geaet": partial(_geaet, "node"),
    "geaet-edges": partial(_geaet, "edge"),
    "transloc3d": _transloc3d,
    "meaformer": partial(_plain, Form("softmax")),
}
PRESETS = tuple(_LOADERS)


def load_preset(
    name: str,
    state_dict: Mapping[str, object] | nn.Module,
    *,
    prefix: str = "",
    heads: int | None = None,
    precision: str | None = None,
) -> nn.Module:
    """An f32 module that computes what the published layer does in eval mode.

    It is made from copies of the tensors or arrays under `prefix`, and must use them all. A
    module may stand for its state dict.
    """
    choice("name", name, PRESETS)
    choice("precision", precision, (*PRECISIONS, None))
    tensors = state_dict.state_dict() if isinstance(state_dict, nn.Module) else state_dict
    state = _Checkpoint(tensors, prefix, heads)
    module = _LOADERS[name](state)
    if state.left:
        raise ValueError(f"the preset {name!r} has no place for {sorted(state.left)}")
    built = [layer.form.heads for layer in module.modules() if isinstance(layer, Memory)]
    if heads is not None and built not in ([], [heads]):
        raise ValueError(f"heads must be {built[0]} for this state dict, not {heads}")
    for layer in module.modules():
        if isinstance(layer, Memory | CrossEA):
            layer.precision = precision
    return module.eval()
