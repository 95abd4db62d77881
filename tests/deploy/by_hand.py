"""External Attention as people write it, and things that only look like it."""

import math
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional as F


class Layer(nn.Module):
    """A module from a function of itself and its inputs, and its layers and weights' shapes."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            is_shape = isinstance(part, tuple)
            setattr(self, name, nn.Parameter(torch.randn(part) * 0.4) if is_shape else part)

    def forward(self, x, other=None):
        return self.function(self, x) if other is None else self.function(self, x, other)


def double(scores, tokens, slots, eps=1e-9):
    p = scores.softmax(tokens)
    return p / (eps + p.sum(slots, keepdim=True))


def default(m, x):
    return m.mv(F.normalize(m.mk(x), dim=-1).softmax(1))


def full_heads(m, x):
    batch, tokens, _ = x.shape
    scores = F.normalize(m.mk(x).view(batch, tokens, 3, -1), dim=3)
    return m.mv(torch.softmax(scores, dim=1).reshape(batch, tokens, -1))


def memory_per_head(m, x):
    batch, tokens, channels = x.shape
    assert channels == 12
    heads = x.view(batch, tokens, 3, 4).permute(0, 2, 1, 3)
    p = F.softmax(torch.einsum("bhnd,hsd->bhns", heads, m.k) / math.sqrt(heads.size(-1)), -1)
    p = p / (p.sum(dim=2, keepdim=True) + 1e-6)
    y = torch.einsum("bhns,hsd->bhnd", p, m.v)
    return y.permute(0, 2, 1, 3).contiguous().view(batch, tokens, channels)


def eanet(m, x):
    identity = x
    x = m.conv1(x)
    b, c, h, w = x.size()
    attention = F.softmax(m.linear_0(x.view(b, c, h * w)), dim=-1)
    attention = attention / (1e-9 + attention.sum(dim=1, keepdim=True))
    x = m.conv2(m.linear_1(attention).view(b, c, h, w))
    x += identity
    return F.relu(x)


def eamlp(m, x):
    batch, tokens, _ = x.shape
    heads = m.up(x).view(batch, tokens, 8, -1).permute(0, 2, 1, 3)
    attention = m.drop(double(m.keys(heads), -2, -1))
    return m.proj(m.values(attention).permute(0, 2, 1, 3).reshape(batch, tokens, -1))


def no_eps(m, x):
    attention = m.softmax(m.mk(x))
    return m.mv(attention / torch.sum(attention, dim=2, keepdim=True))


def rtformer(m, x):
    x = F.conv2d(m.norm(x), m.k, stride=m.stride)
    _, _, h, w = x.shape
    x = double(x.reshape(-1, 2, 5, h * w), 3, 2, 1e-6)
    return F.conv2d(x.reshape(-1, 10, h, w), m.v)


def rtformer_cross(m, x):
    batch, channels, h, w = x.shape
    keys, values = m.kv(x[:, :, :3, :2]).chunk(2, 1)
    keys = keys.permute(0, 2, 3, 1).reshape(-1, channels, 1, 1)
    scores = F.conv2d(m.norm(x).reshape(1, -1, h, w), keys, groups=batch).reshape(batch, 6, h, w)
    attention = (scores * 6**-0.5).softmax(1).reshape(1, -1, h, w)
    return F.conv2d(attention, values.reshape(-1, 6, 1, 1), groups=batch).reshape(x.shape)


def given_memories(m, x):
    keys, values = m.kv(x[:, :5]).chunk(2, 2)
    return (x @ keys.transpose(1, 2) * 0.3).softmax(2) @ values


def graph_nodes(m, x):
    nodes = x.reshape(-1, 3, 4)
    attention = m.u1(nodes).softmax(0)
    return m.u2(attention / attention.sum(-1, keepdim=True)).reshape(x.shape)


def point_cloud(m, x):
    queries = m.q(x).unflatten(1, (3, 4))
    keys, values = m.centers.view(3, 4, 7), m.v(m.centers).view(3, 4, 7)
    p = (keys.transpose(1, 2) @ queries).softmax(2)
    return (values @ (p / (1e-9 + p.sum(3, keepdim=True)))).flatten(1, 2)


def sequence_first(m, x):
    tokens = x.transpose(0, 1)
    return ((tokens @ m.k * m.temperature).softmax(0) @ m.v).transpose(0, 1)


def spelt_out(m, x):
    scores = m.mk(x)
    exps = (scores - scores.amax(1, keepdim=True)).exp()
    return m.mv(F.normalize(exps / exps.sum(1).unsqueeze(1), p=1, dim=2))


def times_tokens(m, x):
    return m.mv(m.mk(x).softmax(1) * x.shape[1])


def filled(m, x, mask):
    return m.mv(double(m.mk(x).masked_fill(~mask[..., None], -torch.inf), 1, 2))


def padding_filled(m, x, mask):
    padding = (mask == 0).unsqueeze(1).unsqueeze(-1)
    heads = x.unflatten(2, (3, 4)).transpose(1, 2)
    attention = double(m.mk(heads).masked_fill(padding, -1e9), 2, 3)
    return m.mv(attention).transpose(1, 2).flatten(2)


def multiplied(m, x, mask):
    p = m.mk(x).softmax(2) * mask.unsqueeze(2).to(x.dtype)
    return m.mv(p / (1e-9 + p.sum(1, keepdim=True)))


def added(m, x, mask):
    return m.mv((m.mk(x) + (1 - mask.to(x.dtype))[:, :, None] * -1e4).softmax(1))


def linears(bias=True, channels=12):
    return {"mk": nn.Linear(channels, 7, bias), "mv": nn.Linear(7, channels, bias)}


def batch_norm(channels):
    layer = nn.BatchNorm2d(channels)
    for each in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        each.data.uniform_(0.5, 2)
    return layer


def tokens(batch, length):
    return (torch.randn(batch, length, 12),)


def channels_first(batch, length):
    return (torch.randn(batch, 12, length),)


def images(batch, length):
    return (torch.randn(batch, 12, length, length + 2),)


def masked(batch, length):
    live = torch.rand(batch, length) < 0.7
    live[:, 0] = True
    return *tokens(batch, length), live


class Form(NamedTuple):
    build: object
    inputs: object
    found: str


def rtformer_layer(stride, outputs):
    parts = {"k": (10, 12, 1, 1), "v": (outputs, 10, 1, 1)}
    return Layer(rtformer, norm=batch_norm(12), stride=stride, **parts)


FORMS = {
    "default": Form(lambda: Layer(default, **linears(False)), tokens, "l2_softmax, 7 slots"),
    "full heads": Form(
        lambda: Layer(full_heads, mk=nn.Linear(12, 15), mv=nn.Linear(15, 9)),
        tokens,
        "l2_softmax, 3 full heads, 5 slots",
    ),
    "memory per head": Form(
        lambda: Layer(memory_per_head, k=(3, 7, 4), v=(3, 7, 4)),
        tokens,
        "slot_softmax_l1, 3 split heads, 7 slots",
    ),
    "eanet": Form(
        lambda: Layer(
            eanet,
            conv1=nn.Conv2d(12, 12, 1),
            linear_0=nn.Conv1d(12, 7, 1, bias=False),
            linear_1=nn.Conv1d(7, 12, 1, bias=False),
            conv2=nn.Sequential(nn.Conv2d(12, 12, 1, bias=False), batch_norm(12)),
        ),
        images,
        "softmax_l1, 7 slots, ",
    ),
    "eamlp": Form(
        lambda: Layer(
            eamlp,
            up=nn.Linear(12, 48),
            keys=nn.Linear(6, 5),
            drop=nn.Dropout(0.2),
            values=nn.Linear(5, 6),
            proj=nn.Linear(48, 12),
        ),
        tokens,
        "softmax_l1, 8 full heads, 5 slots, 2 layers folded in",
    ),
    "no eps": Form(lambda: Layer(no_eps, softmax=nn.Softmax(1), **linears()), tokens, "softmax_l1"),
    "rtformer": Form(lambda: rtformer_layer(1, 12), images, "2 full heads, 5 slots, 1 layer"),
    "rtformer, strided": Form(lambda: rtformer_layer(2, 20), images, "2 full heads, 5 slots"),
    "rtformer's cross": Form(
        lambda: Layer(rtformer_cross, norm=batch_norm(12), kv=nn.Conv2d(12, 24, 1)),
        images,
        "slot_softmax, 6 slots, memories for each sample",
    ),
    "given memories": Form(
        lambda: Layer(given_memories, kv=nn.Linear(12, 24)), tokens, "slot_softmax, 5 slots"
    ),
    "graph nodes": Form(
        lambda: Layer(graph_nodes, u1=nn.Linear(4, 4), u2=nn.Linear(4, 4)), tokens, "softmax_l1"
    ),
    "point cloud": Form(
        lambda: Layer(
            point_cloud, q=nn.Conv1d(12, 12, 1), centers=(1, 12, 7), v=nn.Conv1d(12, 12, 1)
        ),
        channels_first,
        "slot_softmax_l1, 3 split heads, 7 slots",
    ),
    "sequence first": Form(
        lambda: Layer(sequence_first, k=(12, 7), v=(7, 12), temperature=(1,)), tokens, "softmax, 7"
    ),
    "spelt out": Form(lambda: Layer(spelt_out, **linears()), tokens, "softmax_l1, 7 slots"),
    "times tokens": Form(lambda: Layer(times_tokens, **linears()), tokens, "softmax, 7 slots"),
    "filled": Form(lambda: Layer(filled, **linears()), masked, "softmax_l1, 7 slots, a mask"),
    "padding filled": Form(
        lambda: Layer(padding_filled, **linears(channels=4)),
        masked,
        "3 shared heads, 7 slots, a mask",
    ),
    "multiplied": Form(
        lambda: Layer(multiplied, **linears()), masked, "slot_softmax_l1, 7 slots, a"
    ),
    "added": Form(lambda: Layer(added, **linears()), masked, "softmax, 7 slots, a mask"),
}


def self_attention(m, x):
    q, k, v = m.qkv(x).unflatten(2, (3, m.heads, -1)).permute(2, 0, 3, 1, 4)
    return ((q @ k.transpose(-1, -2) * 0.3).softmax(-1) @ v).transpose(1, 2).flatten(2)


def shown(m, x):
    attention = double(m.mk(x), 1, 2)
    return torch.cat([m.mv(attention), attention], 2)


def floored(m, x):
    p = m.mk(x).softmax(1)
    return m.mv(p / p.sum(2, keepdim=True).clamp(min=1e-3))


def twice(m, x):
    return m.mv(m.mk(x).softmax(1).softmax(2))


def with_positions(m, x):
    return m.mv((m.mk(x) + m.places[: x.shape[1]]).softmax(1))


NEAR_MISSES = {
    "one head": Form(
        lambda: Layer(self_attention, qkv=nn.Linear(12, 36), heads=1), tokens, "self-attention"
    ),
    "three heads": Form(
        lambda: Layer(self_attention, qkv=nn.Linear(12, 36), heads=3), tokens, "self-attention"
    ),
    "shown": Form(lambda: Layer(shown, **linears()), tokens, "used for something else"),
    "floored": Form(lambda: Layer(floored, **linears()), tokens, "none of the five"),
    "twice": Form(lambda: Layer(twice, **linears()), tokens, "none of the five"),
    "positions": Form(lambda: Layer(with_positions, places=(300, 7), **linears()), tokens, "mask"),
}
