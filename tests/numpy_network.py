"""docs/formats.md in float64 NumPy, with reference.py for EA and the low-pass."""

import math

import numpy as np
from PIL import Image

import reference

ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
}


def prepare(steps, photo):
    size, resampling = (steps["width"], steps["height"]), Image.Resampling[steps["filter"].upper()]
    whole = steps.get("resized_width", size[0]), steps.get("resized_height", size[1])
    if "shorter_side" in steps:
        whole = [steps["shorter_side"] * side // min(photo.size) for side in photo.size]
    elif "fit" in steps:
        ratio = {"cover": min, "contain": max}[steps["fit"]](np.divide(photo.size, whole))
        whole = [round(side / ratio) for side in photo.size]
    cut = math.floor if steps.get("odd_margin_down") else round
    corner = [
        (b - a) // 2 if b > a else -cut((a - b) / 2) for a, b in zip(whole, size, strict=True)
    ]
    canvas = Image.new("RGB", size, tuple(steps.get("fill", (0, 0, 0))))
    canvas.paste(photo.resize(whole, resampling), corner)
    return (np.asarray(canvas) / 255 - steps["mean"]) / steps["std"]


def cut_into_patches(x, width, height, pad=False):
    if pad:
        x = np.pad(x, ((0, -x.shape[0] % height), (0, -x.shape[1] % width), (0, 0)))
    patches = np.lib.stride_tricks.sliding_window_view(x, (height, width), (0, 1))[
        ::height, ::width
    ]
    return patches.reshape(*patches.shape[:2], -1)


POOLS = {
    "mean": lambda x: x.mean(0),
    "class": lambda x: x[0],
    "max": lambda x: x.max(0),
    "mean_max": lambda x: (x.mean(0) + x.max(0)) / 2,
}
SCORES = {
    "softmax": lambda x: np.exp(x) / np.exp(x).sum(),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "none": lambda x: x,
}


class Network:
    """Without `tensors` it draws them as it goes, and then keeps them."""

    def __init__(self, metadata, tensors=None, biases=True):
        self.metadata, self.architecture = metadata, metadata["architecture"]
        self.tensors, self.draws_biases = tensors or {}, biases and not tensors
        self.random = np.random.default_rng(0)
        self.attention = {}  # for each block with EA: [N, H, S]

    def tensor(self, name, shape):
        if name not in self.tensors:
            deviation = math.prod(shape[1:]) ** -0.5
            self.tensors[name] = self.random.normal(0, deviation, shape).astype(np.float32)
        return self.tensors[name]

    def bias(self, name, shape):
        given = self.draws_biases or name in self.tensors
        return self.tensor(name, shape) if given else np.zeros(shape)

    def linear(self, x, name, outputs):
        weight = self.tensor(f"{name}.weight", (outputs, x.shape[-1]))
        return x @ weight.T + self.tensor(f"{name}.bias", (outputs,))

    def norm(self, x, name):
        x = x - x.mean(-1, keepdims=True)
        x /= np.sqrt(x.var(-1, keepdims=True) + self.architecture["norm_eps"])
        gain, bias = (self.tensor(f"{name}.{part}", x.shape[-1:]) for part in ("weight", "bias"))
        return x * gain + bias

    def stem(self, x):
        if "patches" in self.architecture:
            x = cut_into_patches(x, **self.architecture["patches"])
        for i, layer in enumerate(self.architecture["stem"]):
            kernel, stride, pad = layer["kernel"], layer["stride"], layer["padding"]
            padded = np.pad(x, ((pad, pad), (pad, pad), (0, 0)))
            patches = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), (0, 1))
            shape = (layer["channels"], x.shape[2], kernel, kernel)
            weight = self.tensor(f"stem.{i}.weight", shape)
            x = np.einsum("yxcij,ocij->yxo", patches[::stride, ::stride], weight, optimize=True)
            x = ACTIVATIONS[layer["activation"]](x + self.tensor(f"stem.{i}.bias", x.shape[2:]))
        return x

    def self_attention(self, x, name, block):
        n, d = x.shape
        qkv = x @ self.tensor(f"{name}.qkv", (3 * d, d)).T + self.bias(f"{name}.qkv_bias", (3 * d,))
        q, k, v = qkv.reshape(n, 3, block["sa_heads"], -1).transpose(1, 2, 0, 3)
        odds = np.exp(q @ k.swapaxes(1, 2) / math.sqrt(q.shape[2]))
        odds *= abs(np.arange(n)[:, None] - np.arange(n)) <= block.get("window", n)
        mixed = (odds / odds.sum(2, keepdims=True) @ v).swapaxes(0, 1).reshape(n, d)
        return mixed @ self.tensor(f"{name}.out", (d, d)).T + self.bias(f"{name}.out_bias", (d,))

    def external_attention(self, x, name, block):
        (n, d), s, h = x.shape, block["slots"], block.get("heads", 1)
        mode = block.get("head_mode", "full")
        keys = {"full": (h * s, d), "split": (h, s, d // h), "shared": (s, d // h)}[mode]
        values = (*keys[:-2], keys[-1], keys[-2])
        mk, mv = self.tensor(f"{name}.mk", keys), self.tensor(f"{name}.mv", values)
        biases = {
            "key_bias": self.bias(f"{name}.key_bias", keys[:-1]),
            "value_bias": self.bias(f"{name}.value_bias", values[:-1]),
        }
        if mode == "full":
            scores = (x @ mk.T + biases["key_bias"]).reshape(n, h, s)
            weights = reference.normalise(scores, block.get("norm", "l2_softmax"))
            self.attention[int(name.split(".")[1])] = weights
        form = {key: block[key] for key in ("norm", "heads", "head_mode", "eps") if key in block}
        return reference.external_attention(x[None], mk, mv, **form, **biases)[0]

    def attend(self, x, name, block, grid):
        if block["attention"] == "self":
            return self.self_attention(x, name, block)
        if block["attention"] == "hybrid":
            low = reference.low_pass(x[None], block.get("over", "tokens"), grid)[0]
            external = self.external_attention(low, name, block)
            return external + self.self_attention(x - low, name, block)
        if "inner_channels" not in block:
            return self.external_attention(x, name, block)
        inner = self.linear(x, f"{name}_in", block["inner_channels"])
        return self.linear(self.external_attention(inner, name, block), f"{name}_out", x.shape[1])

    def logits(self, path):
        with Image.open(path) as photo:
            x = self.stem(prepare(self.metadata["preprocessing"], photo))
        grid, d = x.shape[:2], x.shape[2]
        x = x.reshape(-1, d)
        if count := self.architecture.get("registers"):
            x = np.vstack([self.tensor("registers", (count, d)), x])
        if self.architecture.get("class_token"):
            x = np.vstack([self.tensor("class_token", (d,)), x])
        x = x + self.tensor("position", x.shape)
        for i, block in enumerate(self.architecture["blocks"]):
            name = f"blocks.{i}"
            if block.get("input_norm"):
                x = self.norm(x, f"{name}.input_norm")
            normed = self.norm(x, f"{name}.attention_norm")
            x = x + self.attend(normed, f"{name}.attention", block, grid)
            normed = self.norm(x, f"{name}.mlp_norm")
            hidden = self.linear(normed, f"{name}.mlp_in", block["mlp_channels"])
            x = x + self.linear(
                ACTIVATIONS[block.get("activation", "gelu")](hidden), f"{name}.mlp_out", d
            )
        if not self.architecture.get("pools_prefix", True):
            x = x[-math.prod(grid) :]
        final_norm = self.architecture.get("final_norm", "before_pool")
        if final_norm == "before_pool":
            x = self.norm(x, "norm")
        x = POOLS[self.architecture.get("pool", "mean")](x)
        if final_norm == "after_pool":
            x = self.norm(x, "norm")
        self.embedding = x
        return self.linear(x, "head", len(self.metadata["labels"]))

    def probabilities(self, path):
        return SCORES[self.architecture.get("scores", "softmax")](self.logits(path))
