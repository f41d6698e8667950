"""What in a layer or a call needs PyG's own code. Each function gives the reason, or ""."""

from __future__ import annotations

import math
import sys
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric import EdgeIndex

import edgewise as ew
from edgewise._torch.cache import can_read
from edgewise._torch.private import constant
from edgewise._torch.stock import is_from, is_stock, patched

PYG = "torch_geometric."
REDUCTIONS: dict[type, Any] = {
    pyg.aggr.SumAggregation: "sum",
    pyg.aggr.MeanAggregation: "mean",
    pyg.aggr.MaxAggregation: "max",
    pyg.aggr.MinAggregation: "min",
}
_HOOKS = tuple(
    f"_{step}_forward{when}_hooks"
    for step in ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
    for when in ("_pre", "")
)
#: PyG itself binds these to a layer that has been explained or decomposed.
_REBOUND = ("propagate", "edge_updater")
_STEPS = (*_REBOUND, "message", "aggregate", "message_and_aggregate", "update", "edge_update")
_HELPERS = (
    "gcn_norm",
    "add_remaining_self_loops",
    "add_self_loops",
    "remove_self_loops",
    "softmax",
)


@constant
def _patched_class(kind: type) -> str:
    stock = next(base for base in kind.__mro__ if base.__module__.startswith(PYG))
    helpers: Any = sys.modules[stock.__module__]
    return (
        patched(stock, ("forward",), PYG)
        or patched(kind, _STEPS, PYG)
        or patched(helpers, _HELPERS, PYG)
    )


def patch_obstacle(layer: Any) -> str:
    replaced = _patched_class(type(layer))
    for name in ("forward", *_STEPS):
        own = layer.__dict__.get(name)
        if own is not None and not (name in _REBOUND and _is_pygs_own(own, layer)):
            replaced = name
    return f"its {replaced} has been replaced" if replaced else ""


def _is_pygs_own(method: Any, layer: Any) -> bool:
    return getattr(method, "__self__", None) is layer and is_from(method, PYG)


def message_obstacle(layer: Any) -> str:
    aggregation = layer.aggr_module
    if type(aggregation) not in REDUCTIONS:
        return f"its aggregation is {layer.aggr}, not sum, mean, max or min"
    if layer.explain:
        return "an explainer masks its messages"
    for hooks in _HOOKS:
        if len(getattr(layer, hooks)) > 0:
            return "it has hooks on its messages"
    if not is_stock(aggregation, type(aggregation), PYG, ("forward", "reduce")):
        return "its aggregation has hooks or a replaced method"
    return patch_obstacle(layer)


def input_obstacle(x: Any, edges: Any, edge_data: Any) -> str:
    if not isinstance(edges, ew.Graph) and (
        not isinstance(edges, Tensor) or edges.layout != torch.strided
    ):
        return "it was given a sparse matrix instead of an edge_index"
    if not isinstance(x, Tensor) or not x.is_floating_point() or x.dim() < 2:
        return "its features are no floating-point matrix"
    if x.device.type not in ("cpu", "cuda"):
        return f"its features are on {x.device.type}"
    if edge_data is not None and (edge_data.is_complex() or edge_data.layout != torch.strided):
        return "its edge data is complex or sparse"
    return ""


def count_edges(edges: Any) -> int:
    count: int = edges.num_edges if isinstance(edges, ew.Graph) else edges.shape[-1]
    return count


def weight_obstacle(layer: Any, x: Tensor, edges: Any, weights: Tensor | None) -> str:
    """Of a layer that multiplies by weights, its own or given ones."""
    if layer.node_dim % x.dim() != x.dim() - 2:
        return "its edge weights follow another axis than its nodes"
    if weights is not None and weights.numel() == 1 and count_edges(edges) != 1:
        return "one weight stands for all its edges"
    return ""


def size_obstacle(layer: Any, edges: Any, x: tuple[Any, Any]) -> str:
    """What PyG makes of an EdgeIndex depends on the sizes and the order that it states."""
    if not isinstance(edges, EdgeIndex):
        return ""
    fused = layer.SUPPORTS_FUSED_EDGE_INDEX and edges.is_sorted_by_col
    if fused and (layer.flow != "source_to_target" or None in edges.sparse_size()):
        return "PyG multiplies by its sorted EdgeIndex as a matrix"
    for stated, features in zip(edges.sparse_size(), x, strict=True):
        if stated is None or (features is None and not getattr(layer, "add_self_loops", False)):
            continue
        if features is None or features.shape[layer.node_dim] != stated:
            return "its EdgeIndex states other sizes than its features have"
    return ""


def infinity_obstacle(*tensors: Tensor | None) -> str:
    """Attention takes a score of -inf for a mask, where PyG's softmax gives NaN."""
    dense = [t.detach() for t in tensors if t is not None and t.layout == torch.strided]
    if not dense or not can_read(dense[0].device):
        return ""
    sums = [t.sum(dtype=torch.promote_types(t.dtype, torch.float32)) for t in dense]
    return "" if math.isfinite(sum(sums[1:], sums[0]).item()) else "its features are not finite"
