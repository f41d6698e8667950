"""Whether something in a layer or a call needs the layer's own `forward` in place of ours."""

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
_STEPS = ("message", "aggregate", "message_and_aggregate", "update", "edge_update")
_HELPERS = (
    "gcn_norm",
    "add_remaining_self_loops",
    "add_self_loops",
    "remove_self_loops",
    "softmax",
)


@constant
def _is_patched(stock: Any) -> bool:
    helpers: Any = sys.modules[stock.__module__]
    steps = ("forward", "propagate", "edge_updater", *_STEPS)
    return bool(patched(stock, steps, PYG) or patched(helpers, _HELPERS, PYG))


def patch_obstacle(layer: Any) -> bool:
    own = layer.__dict__
    # PyG itself binds propagate to a layer that has been explained.
    if "propagate" in own and getattr(own["propagate"], "__self__", None) is not layer:
        return True
    if "propagate" in own and not is_from(own["propagate"], "edgewise."):
        return True
    is_replaced = any([name in own for name in ("forward", "edge_updater", *_STEPS)])
    return is_replaced or _is_patched(layer._stock)


def step_obstacle(layer: Any) -> bool:
    """An explainer, a hook or a patch."""
    is_hooked = any([len(getattr(layer, hooks)) > 0 for hooks in _HOOKS])
    return bool(layer.explain) or is_hooked or patch_obstacle(layer)


def message_obstacle(layer: Any) -> bool:
    kind = type(layer.aggr_module)
    is_plain = kind in REDUCTIONS and is_stock(layer.aggr_module, kind, PYG, ("forward", "reduce"))
    return not is_plain or step_obstacle(layer)


def input_obstacle(x: Any, edges: Any, edge_data: Any) -> bool:
    if not isinstance(edges, ew.Graph) and (
        not isinstance(edges, Tensor) or edges.layout != torch.strided
    ):
        return True
    if not isinstance(x, Tensor) or not x.is_floating_point() or x.dim() < 2:
        return True
    if x.device.type not in ("cpu", "cuda"):
        return True
    return edge_data is not None and (edge_data.is_complex() or edge_data.layout != torch.strided)


def count_edges(edges: Any) -> int:
    count: int = edges.num_edges if isinstance(edges, ew.Graph) else edges.shape[-1]
    return count


def weight_obstacle(layer: Any, x: Tensor, edges: Any, weights: Tensor | None) -> bool:
    """Weights that follow another axis than the nodes, or one weight for all edges."""
    if layer.node_dim % x.dim() != x.dim() - 2:
        return True
    return weights is not None and weights.numel() == 1 and count_edges(edges) != 1


def size_obstacle(layer: Any, edges: Any, x: tuple[Any, Any]) -> bool:
    """What PyG makes of an EdgeIndex depends on the sizes that it states."""
    if not isinstance(edges, EdgeIndex):
        return False
    for stated, features in zip(edges.sparse_size(), x, strict=True):
        if stated is None or (features is None and not getattr(layer, "add_self_loops", False)):
            continue
        if features is None or features.shape[layer.node_dim] != stated:
            return True
    return False


def infinity_obstacle(*tensors: Tensor | None) -> bool:
    """Attention takes a score of -inf for a mask, where PyG's softmax gives NaN."""
    dense = [t.detach() for t in tensors if t is not None and t.layout == torch.strided]
    if not dense or not can_read(dense[0].device):
        return False
    sums = [t.sum(dtype=torch.promote_types(t.dtype, torch.float32)) for t in dense]
    return not math.isfinite(sum(sums[1:], sums[0]).item())
