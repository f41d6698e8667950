"""A heterogeneous model's graphs, built in one call before its layers ask for them."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import HeteroConv, MessagePassing

from edgewise._torch import graphs

_CPU = torch.device("cpu")


def is_heterogeneous(module: torch.nn.Module) -> bool:
    """A HeteroConv, or what `to_hetero` gives: a ModuleDict of layers by edge type for each."""
    if not isinstance(module, torch.fx.GraphModule):
        return isinstance(module, HeteroConv)
    return any(
        isinstance(layer, MessagePassing) and name.count("__") >= 2
        for name, layer in module.named_modules()
    )


def _built(edges: Any, nodes: dict[str, int]) -> Any:
    if type(edges) is not dict:
        return edges
    sizes = {
        key: (nodes[key[0]], nodes[key[2]])
        for key, x in edges.items()
        if type(key) is tuple and len(key) == 3 and key[0] in nodes and key[2] in nodes
        if type(x) is Tensor and x.dtype is torch.int64 and x.dim() == 2 and len(x) == 2
        if x.layout == torch.strided and graphs.is_fleeting(x) and not x.is_inference()
    }
    if len(sizes) < 2:
        return edges
    made = graphs.Prebuilt(edges)
    try:
        made.build(sizes)
    except IndexError:
        # Its layers may count the nodes otherwise, or else say which index is bad.
        return edges
    return made


def build_graphs(_: Any, given: tuple[Any, ...], more: dict[str, Any]) -> Any:
    """The hook that `accelerate` puts before the `forward` of a heterogeneous model."""
    if not graphs.is_eager(_CPU):
        return None
    by_type = [x for x in (*given, *more.values()) if type(x) is dict]
    nodes = {
        key: len(x)
        for features in by_type[:1]
        for key, x in features.items()
        if type(key) is str and isinstance(x, Tensor) and x.dim()
    }
    return tuple([_built(x, nodes) for x in given]), {k: _built(x, nodes) for k, x in more.items()}
