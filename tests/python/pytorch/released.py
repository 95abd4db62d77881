"""Modules as 0.2.0 saved them. Run with that release on the path, this writes the fixtures."""

from pathlib import Path

import torch
from torch import nn

import extattn
import extattn.torch as ea

SAVED = Path(__file__).parent / "fixtures" / "modules-0.2.0.pt"
EXPORTED = SAVED.with_name("program-0.2.0.pt2")


def build():
    memories = {"mk": torch.randn(4, 6), "mv": torch.randn(6, 4)}
    return nn.ModuleDict(
        {
            "external": ea.ExternalAttention(6, 4, bias=True),
            "multi-head": ea.MultiHeadEA(6, 4, 2, head_mode="split", norm="slot_softmax_l1"),
            "dynamic": ea.DynamicEA(6, 4, norm="softmax"),
            "unchanged": ea.ExternalAttention(6, 4, norm="softmax_l1"),
            "hybrid": ea.HybridAttention(6, 4, sa_heads=2, window=1),
            "preset": ea.load_preset("default", memories),
            "residual": ea.ResidualEA(6, 4, norm="l2_softmax"),
            "folded": ea.ResidualEA(6, 4, norm="softmax").folded(),
        }
    ).eval()


def outputs_of(model, x):
    image = x.mT.unsqueeze(3)
    return {
        name: module(image if name in ("residual", "folded") else x)
        for name, module in model.items()
    }


if __name__ == "__main__":
    assert extattn.__version__ == "0.2.0"
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    model, x = build(), torch.randn(2, 5, 6)
    model["external"].precision = "int8"  # which it stored, and ignored
    saved = {"model": model, "state": model.state_dict(), "x": x, "outputs": outputs_of(model, x)}
    torch.save(saved, SAVED)
    program = torch.export.export(model["hybrid"], (x,))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # paths of the machine
    torch.export.save(program, EXPORTED)
