"""The two memories that every module learns: their parametrisation, freezing and growth."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from .._form import Form, Sizes, choice, count
from .call import check_form

INITS = ("normal", "orthogonal")
# Each slot's weights sum to 1 over the tokens, so the plain formula's output scales as 1 / N.
_SHRINKING_NORMS = ("l2_softmax", "softmax", "slot_softmax_l1")

# Optimiser state with a sign. The rest measures the size of gradients.
_MOMENTA = ("exp_avg", "momentum_buffer", "grad_avg", "prev")
_NEW_KEY_SCALE = 0.01


def centre(mv: Tensor) -> Tensor:
    """Keeps 1/S of the mean over the slots, in f32 or wider.

    That mean adds the same to every token. Adam pushes it through all S slots at once, which
    would drown what differs between tokens.
    """
    slots = mv.shape[-1]
    if mv.dtype.itemsize < 4:
        mv = mv.float()
    return torch.sub(mv, mv.sum(-1, keepdim=True), alpha=(int(slots) - 1) / int(slots) ** 2)


def uncentre(values: Tensor) -> Tensor:
    """The inverse of centre."""
    return values + values.mean(-1, keepdim=True) * (values.shape[-1] - 1)


class Memory(nn.Module):
    mk: nn.Parameter
    mv: nn.Parameter
    key_bias: nn.Parameter | None
    value_bias: nn.Parameter | None
    # Its presence, not its value, says that mv is centred. As a tensor it stays with the weights
    # in any file, and the state dicts of 0.2.0, which knew only the plain formula, lack it.
    reparametrised: Tensor | None

    def __init__(self, form: Form, sizes: Sizes, bias: bool, init: str, plain: bool) -> None:
        super().__init__()
        form.options()
        choice("init", init, INITS)
        for name, size in sizes._asdict().items():
            count(name, size)
        mk, mv, key_bias, value_bias = (spec.shape for spec in form.weight_specs(sizes)[:4])
        if form.sizes(mk, mv) != sizes:
            raise ValueError(
                f"{form.head_mode} heads must divide channels, and keep their number, "
                f"not {form.heads} heads from {sizes.channels} to {sizes.out_channels} channels"
            )
        check_form(form, sizes)
        self.form, self.init = form, init
        self.mk, self.mv = nn.Parameter(torch.empty(mk)), nn.Parameter(torch.empty(mv))
        self.key_bias = nn.Parameter(torch.empty(key_bias)) if bias else None
        self.value_bias = nn.Parameter(torch.empty(value_bias)) if bias else None
        self.plain = plain

    @property
    def plain(self) -> bool:
        """Whether the output is the norm's own formula, with `mv` as it is."""
        return not self.form.scale_by_tokens

    @plain.setter
    def plain(self, plain: bool) -> None:
        choice("plain", plain, (False, True))
        scaled = not plain and self.form.norm in _SHRINKING_NORMS
        self.form = self.form._replace(scale_by_tokens=scaled)
        self.register_buffer("reparametrised", self.mk.new_ones(()) if scaled else None)

    def value_memory(self) -> Tensor:
        """The Mv that the attention reads, of which `mv` is the learnt form."""
        return self.mv if self.reparametrised is None else centre(self.mv)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        # Pruning and parametrisations keep mv under longer names.
        names = (prefix + "mv", prefix + "parametrizations.mv.")
        if any(key.startswith(names) for key in state):
            plain = prefix + "reparametrised" not in state
            if plain != self.plain:
                self.plain = plain
        super()._load_from_state_dict(state, prefix, *others)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state["_buffers"].setdefault("reparametrised", None)
        super().__setstate__(state)  # type: ignore[no-untyped-call]

    @property
    def sizes(self) -> Sizes:
        return self.form.sizes(self.mk.shape, self.mv.shape)

    @property
    def slots(self) -> int:
        return self.sizes.slots

    def extra_repr(self) -> str:
        defaults = Form._field_defaults
        options = {name: v for name, v in self.form._asdict().items() if v != defaults[name]}
        if not options.pop("scale_by_tokens", False) and self.form.norm in _SHRINKING_NORMS:
            options["plain"] = True
        return ", ".join(f"{name}={v!r}" for name, v in (self.sizes._asdict() | options).items())

    @torch.no_grad()
    def reset_parameters(self) -> None:
        for memory in (self.mk, self.mv):
            if self.init == "normal":
                memory.normal_(std=memory.shape[-1] ** -0.5)
                continue
            for matrix in memory.view(-1, *memory.shape[-2:]):
                # QR has no 16-bit kernels.
                matrix.copy_(nn.init.orthogonal_(torch.empty_like(matrix, dtype=torch.float32)))
        for bias in (self.key_bias, self.value_bias):
            if bias is not None:
                bias.zero_()

    def freeze(self, frozen: bool = True) -> None:
        """Stops or resumes the training of the memories and their biases, and of nothing else."""
        for parameter in (self.mk, self.mv, self.key_bias, self.value_bias):
            if parameter is not None:
                parameter.requires_grad_(not frozen)
                parameter.grad = None  # or an optimiser would go on applying it

    @torch.no_grad()
    def grow(self, slots: int, *, optimizer: Optimizer | None) -> None:
        """Adds slots to each head, disturbing the output as little as the norm allows.

        The parameters are replaced, so pass the optimiser that trains them. It keeps its state
        for the old slots.
        """
        count("slots", slots)
        groups = self.form.heads if self.form.head_mode == "full" else 1
        # Where a token's weights sum to 1, new slots take a share, and zeros would dilute it.
        shares = self.form.norm in ("softmax_l1", "slot_softmax")
        # Nearly zero keys leave the other slots' weights alone, yet differ from each other.
        spread = _NEW_KEY_SCALE * self.mk.square().mean().sqrt()

        def extend(old: Tensor, axis: int, with_mean: bool, noise: Tensor | float = 0.0) -> Tensor:
            heads = torch.unflatten(old.movedim(axis, -1), -1, (groups, -1))
            new = noise * heads.new_empty((*heads.shape[:-1], slots)).normal_()
            if with_mean:
                new += heads.mean(-1, keepdim=True)
            return torch.cat([heads, new], -1).flatten(-2).movedim(-1, axis).contiguous()

        for name, axis, with_mean, noise in (
            ("mk", -2, False, spread),
            ("mv", -1, shares, 0.0),
            ("key_bias", -1, False, 0.0),
        ):
            old = getattr(self, name)
            if old is None:
                continue
            if name == "mv" and self.reparametrised is not None:
                grown = uncentre(extend(centre(old), axis, with_mean, noise)).to(old.dtype)
            else:
                grown = extend(old, axis, with_mean, noise)
            new = nn.Parameter(grown, old.requires_grad)
            setattr(self, name, new)
            if optimizer is None:
                continue
            for group in optimizer.param_groups:
                group["params"][:] = [new if p is old else p for p in group["params"]]
            for key, state in optimizer.state.pop(old, {}).items():
                per_slot = isinstance(state, Tensor) and state.ndim == old.ndim
                if per_slot and state.shape[axis] == old.shape[axis]:
                    # A zero variance, with its bias correction spent, would make steps too long.
                    state = extend(state, axis, with_mean=key not in _MOMENTA)
                optimizer.state[new][key] = state
