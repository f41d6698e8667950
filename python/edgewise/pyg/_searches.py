"""What accelerated modules call in place of the searches that PyG leaves to other packages."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor

from edgewise.compat import torch_cluster


def _fps(x: Tensor, *given: Any, **more: Any) -> Tensor:
    return torch_cluster.fps(x, *given, **more)


def _knn_by_offsets(x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any, k: int, *rest: Any) -> Tensor:
    batches: Any = [
        p if p is None else torch_cluster.batch_of(p, z) for p, z in ((ptr_x, x), (ptr_y, y))
    ]
    return torch_cluster.knn(x, y, k, *batches, *rest)


class _Torch:
    ops = SimpleNamespace(pyg=SimpleNamespace(knn=_knn_by_offsets))

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)


#: PyG's functions, and ours.
SEARCHES = [
    (getattr(pyg, name), _fps if name == "fps" else getattr(torch_cluster, name))
    for name in ("fps", "knn", "knn_graph", "nearest", "radius", "radius_graph")
]
#: These ask for a package themselves: up to PyG 2.7 for torch_cluster, and then for pyg-lib.
LAYERS = pyg.DynamicEdgeConv, pyg.GravNetConv, pyg.XConv
_MODULES = {kind.__module__ for kind in LAYERS}
_GLOBALS = {
    "knn": torch_cluster.knn,
    "knn_graph": torch_cluster.knn_graph,
    "torch": _Torch(),
    "torch_geometric": SimpleNamespace(typing=SimpleNamespace(WITH_KNN=True)),
}


def globals_for(function: Any) -> dict[str, Any]:
    """What stands in for the global names of a method of those layers."""
    asks = {"knn", "knn_graph", "WITH_KNN"}.intersection(function.__code__.co_names)
    return _GLOBALS if asks and function.__globals__.get("__name__") in _MODULES else {}
