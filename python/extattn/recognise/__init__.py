"""Finds External Attention in a graph by what it computes. PyTorch and ONNX both use this."""

from .axes import NotAttentionError
from .graph import Graph, Op, Value
from .plan import Plan, plan_for
from .search import Match, NearMiss, find

__all__ = ["Graph", "NearMiss", "NotAttentionError", "Op", "Plan", "Value", "recognise"]


def recognise(graph: Graph, folds: bool) -> list[Plan | NearMiss]:
    """In the graph's order. No two plans share an operation."""
    found = find(graph)
    taken = {op for each in found if isinstance(each, Match) for op in each.ops}
    results: list[Plan | NearMiss] = []
    for each in found:
        try:
            results.append(plan_for(each, folds, taken) if isinstance(each, Match) else each)
        except NotAttentionError as miss:
            assert isinstance(each, Match)
            results.append(NearMiss(each.ops, str(miss)))
    return results
