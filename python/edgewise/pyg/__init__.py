"""Makes an existing PyTorch Geometric model use Edgewise's kernels."""

from __future__ import annotations

from typing import Any, TypeVar

from torch.nn import Module
from torch_geometric.nn import MessagePassing

from edgewise.pyg import _version as _version

# isort: split
from edgewise._torch.cache import cache_info, clear_cache
from edgewise._torch.private import has_hook
from edgewise.pyg import (
    _aggregations,
    _attention_layers,
    _layers,
    _searches,
    _served,
    _towers,
    _typed_layers,
)
from edgewise.pyg._hetero import build_graphs, is_heterogeneous
from edgewise.pyg._loader import LinkNeighborLoader, NeighborLoader
from edgewise.pyg._report import LayerReport, Report, report
from edgewise.pyg._sampler import NeighborSampler
from edgewise.pyg._served import blank_layer

__all__ = [
    "DynamicEdgeConv",
    "GravNetConv",
    "XConv",
    "LayerReport",
    "LinkNeighborLoader",
    "NeighborLoader",
    "NeighborSampler",
    "Report",
    "accelerate",
    "blank_layer",
    "build_graphs",
    "cache_info",
    "clear_cache",
    "report",
]

Model = TypeVar("Model", bound=Module)
for _layer in (*_layers.LAYERS, *_typed_layers.LAYERS, *_attention_layers.LAYERS, *_towers.LAYERS):
    _served.REWRITTEN[_layer._stock] = _layer
#: PyG's own refuse to be made without torch_cluster or pyg-lib. These are made accelerated.
DynamicEdgeConv, GravNetConv, XConv = map(_served.served, _searches.LAYERS)
# Pickles then name them as users do.
for _public in (
    blank_layer,
    build_graphs,
    LayerReport,
    LinkNeighborLoader,
    NeighborLoader,
    NeighborSampler,
    Report,
):
    _public.__module__ = __name__


def accelerate(model: Model) -> Model:
    """Changes the model's layers in place, and returns it. `report` says what each then does.

    Parameters, the state dict and call signatures stay as they are. In place of `edge_index`, an
    accelerated layer also takes an `edgewise.Graph`.
    """
    if not isinstance(model, Module):
        raise TypeError(f"expected a torch.nn.Module, got {type(model).__name__}")
    # Layers fuse these with their messages.
    fused = {
        id(part)
        for layer in model.modules()
        if isinstance(layer, MessagePassing) and layer.aggr_module is not None
        for part in layer.aggr_module.modules()
        if type(part) in _aggregations.KNOWN
    }
    changed = []
    for module in model.modules():
        if is_heterogeneous(module) and not has_hook(module, build_graphs):
            module.register_forward_pre_hook(build_graphs, with_kwargs=True)
        if isinstance(module, _served.Served) or id(module) in fused or _served.obstacle(module):
            continue
        kind: Any = type(module)
        if _served.is_worth_serving(kind):
            module.__class__ = _served.served(kind)
            changed.append(module)
    for module in changed:
        module._begin()  # type: ignore[operator, unused-ignore]
    return model
