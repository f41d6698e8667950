"""Subclasses of PyG's layers, under the same names, whose `forward` aggregates with SpMM."""

from __future__ import annotations

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric import EdgeIndex

import edgewise as ew
from edgewise.pyg._cache import counted
from edgewise.pyg._graphs import Edges, graph_of, normalised

Pair = tuple[Tensor, Tensor | None]
Size = tuple[int | None, int | None] | None

_REDUCTIONS: dict[type, Any] = {
    pyg.aggr.SumAggregation: "sum",
    pyg.aggr.MeanAggregation: "mean",
    pyg.aggr.MaxAggregation: "max",
    pyg.aggr.MinAggregation: "min",
}
_HOOKS = tuple(
    f"_{step}_forward{when}_hooks"
    for step in ("propagate", "message", "aggregate", "edge_update")
    for when in ("_pre", "")
)


def _message_obstacle(layer: Any) -> str:
    if type(layer.aggr_module) not in _REDUCTIONS:
        return f"its aggregation is {layer.aggr}, not sum, mean, max or min"
    if layer.explain:
        return "an explainer masks its messages"
    for hooks in _HOOKS:
        if len(getattr(layer, hooks)) > 0:
            return "it has hooks on its messages"
    for method in ("forward", "message", "aggregate", "update", "edge_update"):
        if method in layer.__dict__:
            return f"its {method} has been replaced"
    return ""


def input_obstacle(x: Any, edges: Any, weights: Any) -> str:
    if not isinstance(edges, ew.Graph) and (
        not isinstance(edges, Tensor) or edges.layout != torch.strided
    ):
        return "it was given a sparse matrix instead of an edge_index"
    if not isinstance(x, Tensor) or not x.is_floating_point() or x.dim() < 2:
        return "its features are no floating-point matrix"
    if x.device.type not in ("cpu", "cuda"):
        return f"its features are on {x.device.type}"
    if weights is not None and weights.is_complex():
        return "its edge weights are complex"
    return ""


def as_edge_index(edges: Any, x: Any) -> Any:
    if not isinstance(edges, ew.Graph):
        return edges
    src, dst = (torch.as_tensor(end, device=x.device) for end in edges.to_coo())
    if (src < 0).any():
        raise ew.ArgumentError("this call needs PyG's own code, which cannot take a padded Graph")
    return torch.stack([src, dst])


class Replacement:
    #: Why the latest call went to PyG's own code, or "".
    _declined = ""

    @staticmethod
    def obstacle(layer: Any) -> str:
        """What in a layer's own settings needs PyG's code, or ""."""
        return "its forward has been replaced" if "forward" in layer.__dict__ else ""

    def _accepts(self, reason: str) -> bool:
        if not torch.compiler.is_compiling() and reason != self._declined:
            self._declined = reason
        return not reason


class Accelerated(Replacement, pyg.MessagePassing):  # type: ignore[misc]
    @staticmethod
    def obstacle(layer: Any) -> str:
        return _message_obstacle(layer)

    def _serves(
        self,
        x: Any,
        edges: Any,
        weights: Tensor | None = None,
        one_side: bool = True,
        other_reason: str = "",
    ) -> bool:
        reason = self.obstacle(self) or input_obstacle(x, edges, weights) or other_reason
        if not reason and not one_side and self._reverses():
            # PyG's generated and generic code disagree on which of the two then sends.
            reason = "messages flow from target to source between two sets of features"
        return self._accepts(reason)

    def _reverses(self) -> bool:
        return bool(self.flow == "target_to_source")

    def _aggregate(self, graph: ew.Graph, x: Tensor, weights: Tensor | None) -> Tensor:
        if x.layout != torch.strided:
            x = x.to_dense()
        if weights is not None:
            dtype = torch.promote_types(x.dtype, weights.dtype)
            x = x if dtype == torch.float32 else x.to(dtype)
            weights = weights.reshape(-1).to(dtype)
        graph = counted(graph).T if self._reverses() else counted(graph)
        reduce = _REDUCTIONS[type(self.aggr_module)]
        axis = self.node_dim % x.dim()
        if axis == 0:
            return ew.spmm(graph, x, weights, reduce=reduce)
        return (
            ew.spmm(graph, x.movedim(axis, 0), weights, reduce=reduce).movedim(0, axis).contiguous()
        )

    def _sizes(self, edges: Edges, x: Pair, size: Size) -> tuple[int, int]:
        """They come from the edges or `size`, then from the features, then from the other side."""
        stated: Any = size or (None, None)
        if isinstance(edges, EdgeIndex):
            stated = edges.sparse_size()
        if isinstance(edges, ew.Graph):
            stated = (edges.num_src, edges.num_dst)
        sizes: list[Any] = [stated[0], stated[1]]
        for side in (0, 1):
            features = x[side]
            if features is None:
                continue
            nodes = features.shape[self.node_dim]
            if sizes[side] is not None and sizes[side] != nodes:
                raise ew.ArgumentError(
                    f"x has {nodes} nodes, but the edges are among {sizes[side]}"
                )
            sizes[side] = nodes
        return sizes[0], sizes[0] if sizes[1] is None else sizes[1]

    def _propagate(self, edges: Edges, x: Pair, weights: Tensor | None, size: Size) -> Tensor:
        graph = graph_of(edges, *self._sizes(edges, x, size))
        return _promoted(self._aggregate(graph, x[0], weights), weights)


def _promoted(out: Tensor, weights: Tensor | None) -> Tensor:
    """In the dtype that PyG's product of weights and features has."""
    return out if weights is None else out.to(torch.promote_types(out.dtype, weights.dtype))


def as_pair(x: Tensor | Pair) -> Pair:
    return (x, x) if isinstance(x, Tensor) else x


class GCNConv(Accelerated, pyg.GCNConv):  # type: ignore[misc]
    # With `cached`, this holds a Graph and its weights, or PyG's own edge_index and weights.
    _cached_edge_index: Any

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        cached = self._cached_edge_index
        if not self._serves(x, edge_index, edge_weight):
            if cached is not None:
                self._cached_edge_index = (as_edge_index(cached[0], x), cached[1])
            out: Tensor = super().forward(x, as_edge_index(edge_index, x), edge_weight)
            return out
        nodes = x.shape[self.node_dim]
        weights = edge_weight
        if not self.normalize:
            graph = graph_of(edge_index, nodes, nodes)
        elif cached is not None:
            graph, weights = graph_of(cached[0], nodes, nodes), cached[1]
        else:
            loop_weight = (2.0 if self.improved else 1.0) if self.add_self_loops else None
            graph, weights = normalised(
                edge_index, edge_weight, x, nodes, self._reverses(), loop_weight
            )
            if self.cached:
                self._cached_edge_index = (graph, weights)
        out = self._aggregate(graph, self.lin(x), weights)
        out = _promoted(out, x if self.normalize and edge_weight is None else edge_weight)
        return out if self.bias is None else out + self.bias


class LGConv(Accelerated, pyg.LGConv):  # type: ignore[misc]
    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        if not self._serves(x, edge_index, edge_weight):
            out: Tensor = super().forward(x, as_edge_index(edge_index, x), edge_weight)
            return out
        if not self.normalize:
            return self._propagate(edge_index, (x, x), edge_weight, None)
        graph, weights = normalised(
            edge_index, edge_weight, x, x.shape[self.node_dim], self._reverses(), None
        )
        return _promoted(self._aggregate(graph, x, weights), edge_weight)


class SAGEConv(Accelerated, pyg.SAGEConv):  # type: ignore[misc]
    def forward(self, x: Tensor | Pair, edge_index: Edges, size: Size = None) -> Tensor:
        sources, roots = as_pair(x)
        if not self._serves(sources, edge_index, None, sources is roots and not self.project):
            out: Tensor = super().forward(x, as_edge_index(edge_index, sources), size)
            return out
        if self.project:
            sources = self.lin(sources).relu()
        out = self.lin_l(self._propagate(edge_index, (sources, roots), None, size))
        if self.root_weight and roots is not None:
            out = out + self.lin_r(roots)
        return torch.nn.functional.normalize(out, dim=-1) if self.normalize else out


class GraphConv(Accelerated, pyg.GraphConv):  # type: ignore[misc]
    def forward(
        self,
        x: Tensor | Pair,
        edge_index: Edges,
        edge_weight: Tensor | None = None,
        size: Size = None,
    ) -> Tensor:
        sources, roots = as_pair(x)
        if not self._serves(sources, edge_index, edge_weight, sources is roots):
            out: Tensor = super().forward(x, as_edge_index(edge_index, sources), edge_weight, size)
            return out
        mixed: Tensor = self.lin_rel(
            self._propagate(edge_index, (sources, roots), edge_weight, size)
        )
        return mixed if roots is None else mixed + self.lin_root(roots)


class GINConv(Accelerated, pyg.GINConv):  # type: ignore[misc]
    def forward(self, x: Tensor | Pair, edge_index: Edges, size: Size = None) -> Tensor:
        sources, roots = as_pair(x)
        if not self._serves(sources, edge_index, None, sources is roots):
            out: Tensor = super().forward(x, as_edge_index(edge_index, sources), size)
            return out
        total = self._propagate(edge_index, (sources, roots), None, size)
        mixed: Tensor = self.nn(total if roots is None else total + (1 + self.eps) * roots)
        return mixed


LAYERS = (GCNConv, LGConv, SAGEConv, GraphConv, GINConv)
