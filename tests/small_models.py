"""Small models with random weights, which between them use every key of the format."""

import model_files
from numpy_network import Network
from paths import CAT

SELF = {"attention": "self", "sa_heads": 3, "mlp_channels": 50}
EXTERNAL = {"attention": "external", "slots": 17, "mlp_channels": 9}
HYBRID = {"attention": "hybrid", "slots": 70, "sa_heads": 2, "mlp_channels": 100}
CONVOLUTIONS = [
    {"channels": 5, "kernel": 5, "stride": 2, "padding": 2, "activation": "gelu"},
    {"channels": 42, "kernel": 2, "stride": 2, "padding": 0, "activation": "none"},
]


def patches(channels, side):
    return [
        {"channels": channels, "kernel": side, "stride": side, "padding": 0, "activation": "none"}
    ]


def describe(blocks, stem=CONVOLUTIONS, steps=None, **architecture):
    preprocessing = {"width": 61, "height": 37, "filter": "bilinear"} | (steps or {})
    return {
        "format": "extattn-classifier",
        "format_version": "2",
        "labels": list("abcdefg"),
        "preprocessing": {"mean": [0.1, 0.5, 0.3], "std": [0.5, 0.2, 0.4]} | preprocessing,
        "architecture": {"stem": stem, "blocks": blocks, "norm_eps": 0.01} | architecture,
    }


def vit(blocks, channels=48, steps=None, **architecture):
    steps = {"width": 40, "height": 40} | (steps or {})
    options = {"class_token": True, "pool": "class"} | architecture
    return describe(blocks, patches(channels, 8), steps, **options)


MODELS = {
    "no blocks": describe([]),
    "low-passes": describe(
        [HYBRID, HYBRID | {"over": "grid", "window": 9}, HYBRID | {"over": "channels", "heads": 2}]
    ),
    "forms of EA": describe(
        [
            EXTERNAL,
            EXTERNAL | {"slots": 64},
            EXTERNAL | {"heads": 2, "norm": "softmax"},
            EXTERNAL | {"heads": 3, "head_mode": "split", "norm": "slot_softmax_l1", "eps": 0.5},
            EXTERNAL
            | {"heads": 4, "head_mode": "shared", "norm": "softmax_l1", "inner_channels": 72},
            HYBRID | {"heads": 2, "head_mode": "split", "norm": "slot_softmax"},
        ]
    ),
    "ViT": vit([SELF, SELF | {"window": 4}], steps={"shorter_side": 45, "filter": "bicubic"}),
    "EA-ViT": vit([SELF, EXTERNAL | {"inner_channels": 20}]),
    "hybrid blocks on a ViT": vit([SELF, HYBRID | {"input_norm": True}, HYBRID]),
    "mean with a class token": vit([SELF], pool="mean"),
    "registers": vit(
        [SELF | {"activation": "relu"}, HYBRID],
        steps={"resized_width": 43, "resized_height": 47, "fit": "cover", "odd_margin_down": True},
        registers=3,
        pool="mean_max",
        pools_prefix=False,
        final_norm="after_pool",
    )
    | {"format_version": "3"},
    "oblong patches": describe(
        [SELF],
        patches(48, 1),
        {"filter": "lanczos", "fit": "contain", "fill": [9, 99, 199]},
        patches={"width": 9, "height": 5, "pad": True},
        pool="max",
        final_norm="none",
    )
    | {"format_version": "3"},
    # Past the sizes at which weights are streamed and an MLP is cut into slices.
    "wide": vit([SELF | {"mlp_channels": 800}, HYBRID, SELF], 312),
}


def make(folder, metadata, biases=True):
    """Gives the file, and the network that it holds."""
    network = Network(metadata, biases=biases)
    network.logits(CAT)
    return model_files.write(folder / "model.safetensors", metadata, network.tensors), network
