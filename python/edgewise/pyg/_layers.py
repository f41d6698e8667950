"""Subclasses of PyG's layers, under the same names, whose `forward` aggregates with SpMM."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric import EdgeIndex

import edgewise as ew
from edgewise._torch.cache import Values
from edgewise._torch.place import direct_place
from edgewise.pyg._graphs import (
    Edges,
    counted,
    ends_of,
    graph_among,
    graph_of,
    is_fleeting,
    normalised,
    with_kept,
    without_padding,
)
from edgewise.pyg._obstacles import (
    PYG,
    REDUCTIONS,
    input_obstacle,
    message_obstacle,
    patch_obstacle,
    size_obstacle,
    weight_obstacle,
)

Pair = tuple[Tensor, Tensor | None]
Size = tuple[int | None, int | None] | None


def as_edge_index(edges: Any, x: Any) -> Any:
    if not isinstance(edges, ew.Graph):
        return edges
    src, dst = ends_of(edges, x.device)
    if (src < 0).any():
        raise ew.ArgumentError("this call needs PyG's own code, which cannot take a padded Graph")
    return torch.stack([src, dst])


#: By PyG's class.
REPLACEMENTS: dict[type, Any] = {}


def blank_layer(kind: type) -> Any:
    """An accelerated layer of that class of PyG's, for a pickle to fill."""
    return object.__new__(REPLACEMENTS.get(kind, kind))


class Replacement:
    #: Why the latest call went to PyG's own code, or "".
    _declined = ""

    @staticmethod
    def obstacle(layer: Any) -> str:
        """What in a layer's own settings needs PyG's code, or ""."""
        return patch_obstacle(layer)

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        return blank_layer, (type(self).__bases__[1],), vars(self)

    def _accepts(self, reason: str) -> bool:
        if not torch.compiler.is_compiling() and reason != self._declined:
            self._declined = reason
        return not reason


class Accelerated(Replacement, pyg.MessagePassing):  # type: ignore[misc]
    @staticmethod
    def obstacle(layer: Any) -> str:
        return message_obstacle(layer)

    def _set_jittable_templates(self, *arguments: Any, **keywords: Any) -> None:
        """Run for a subclass, it would make explainers take generated code, which ignores masks."""
        own = self.__class__
        self.__class__ = next(base for base in own.__mro__ if base.__module__.startswith(PYG))
        try:
            self._set_jittable_templates(*arguments, **keywords)
        finally:
            self.__class__ = own

    def _call_obstacle(self, x: Pair, edges: Edges, edge_data: Tensor | None) -> str:
        """Of inputs that are of the right kinds."""
        if x[0].layout != torch.strided and not isinstance(self, GCNConv):
            return "its features are sparse"
        weighs = edge_data is not None or (isinstance(self, (GCNConv, LGConv)) and self.normalize)
        return weight_obstacle(self, x[0], edges, edge_data) if weighs else ""

    def _serves(
        self,
        x: Pair,
        edges: Any,
        edge_data: Tensor | None = None,
        one_side: bool = True,
        other_reason: str = "",
    ) -> bool:
        reason = (
            self.obstacle(self)
            or input_obstacle(x[0], edges, edge_data)
            or other_reason
            or size_obstacle(self, edges, x)
            or self._call_obstacle(x, edges, edge_data)
        )
        if not reason and not one_side and self._reverses():
            # PyG's generated and generic code disagree on which of the two then sends.
            reason = "messages flow from target to source between two sets of features"
        return self._accepts(reason)

    def _reverses(self) -> bool:
        return bool(self.flow == "target_to_source")

    def _aggregate(self, graph: ew.Graph, x: Tensor, weights: Tensor | None) -> Tensor:
        if weights is not None:
            dtype = torch.promote_types(x.dtype, weights.dtype)
            x = x if dtype == torch.float32 else x.to(dtype)
            weights = weights.reshape(-1).to(dtype)
        graph = counted(graph).T if self._reverses() else counted(graph)
        reduce = REDUCTIONS[type(self.aggr_module)]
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
        sizes = self._sizes(edges, x, size)

        def run(kept: Values | None) -> Tensor:
            return self._aggregate(graph_among(kept, edges, *sizes), x[0], weights)

        return _promoted(run(None) if is_fleeting(edges) else with_kept(edges, run), weights)

    def _normalised(
        self,
        edges: Edges,
        x: Tensor,
        given: Tensor | None,
        loop_weight: float | None,
        project: Callable[[Tensor], Tensor] | None = None,
    ) -> tuple[Tensor, tuple[ew.Graph, Tensor]]:
        """The aggregate of x, or of its projection, under gcn_norm; and the graph and weights."""
        nodes, reverses = x.shape[self.node_dim], self._reverses()
        rows = [x] if project is None else []

        def run(kept: Values | None) -> tuple[Tensor, tuple[ew.Graph, Tensor]]:
            graph, weights = normalised(kept, edges, given, x, nodes, reverses, loop_weight)
            # Here it keeps a GPU busy while the host waits. It may have hooks, so it runs once.
            if project is not None and not rows:
                rows.append(project(x))
            return self._aggregate(graph, rows[0], weights), (graph, weights)

        return with_kept(edges, run)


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
        if not self._serves((x, x), edge_index, edge_weight):
            if cached is not None:
                self._cached_edge_index = without_padding(*cached)
            out: Tensor = super().forward(x, as_edge_index(edge_index, x), edge_weight)
            return out
        if not self.normalize:
            rows = self.lin(x)
            out = self._propagate(edge_index, (rows, rows), edge_weight, None)
        elif cached is not None:
            nodes = x.shape[self.node_dim]
            out = self._aggregate(graph_of(cached[0], nodes, nodes), self.lin(x), cached[1])
        else:
            loop_weight = (2.0 if self.improved else 1.0) if self.add_self_loops else None
            out, weighted = self._normalised(edge_index, x, edge_weight, loop_weight, self.lin)
            if self.cached:
                self._cached_edge_index = weighted
        out = _promoted(out, x if self.normalize and edge_weight is None else edge_weight)
        return out if self.bias is None else out + self.bias


class LGConv(Accelerated, pyg.LGConv):  # type: ignore[misc]
    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        if not self._serves((x, x), edge_index, edge_weight):
            out: Tensor = super().forward(x, as_edge_index(edge_index, x), edge_weight)
            return out
        if not self.normalize:
            return self._propagate(edge_index, (x, x), edge_weight, None)
        return _promoted(self._normalised(edge_index, x, edge_weight, None)[0], edge_weight)


class SAGEConv(Accelerated, pyg.SAGEConv):  # type: ignore[misc]
    def forward(self, x: Tensor | Pair, edge_index: Edges, size: Size = None) -> Tensor:
        sources, roots = as_pair(x)
        if not self._serves(
            (sources, roots), edge_index, None, sources is roots and not self.project
        ):
            out: Tensor = super().forward(x, as_edge_index(edge_index, sources), size)
            return out
        if self.project and hasattr(self, "lin"):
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
        if not self._serves((sources, roots), edge_index, edge_weight, sources is roots):
            out: Tensor = super().forward(x, as_edge_index(edge_index, sources), edge_weight, size)
            return out
        mixed: Tensor = self.lin_rel(
            self._propagate(edge_index, (sources, roots), edge_weight, size)
        )
        return mixed if roots is None else mixed + self.lin_root(roots)


class _SumWithOwn(torch.autograd.Function):
    """Its gradient is another. On molecules, the nodes of autograd that it spares outlast it."""

    @staticmethod
    def forward(ctx: Any, graph: ew.Graph, x: Tensor, scale: Tensor) -> Tensor:
        ctx.past = graph, scale
        return ew.spmm(graph, x).addcmul_(x, scale)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        graph, scale = ctx.past
        return None, ew.spmm(graph.T, grads[0]).addcmul_(grads[0], scale), None


class GINConv(Accelerated, pyg.GINConv):  # type: ignore[misc]
    def forward(self, x: Tensor | Pair, edge_index: Edges, size: Size = None) -> Tensor:
        sources, roots = as_pair(x)
        if not self._serves((sources, roots), edge_index, None, sources is roots):
            out: Tensor = super().forward(x, as_edge_index(edge_index, sources), size)
            return out
        scale = 1 + self.eps
        if sources is roots and size is None and self._is_plain_sum(sources, edge_index, scale):
            graph = ew.Graph.from_edge_index(edge_index, sources.shape[0])
            total = _SumWithOwn.apply(graph, sources, scale)  # type: ignore[no-untyped-call]
        else:
            total = self._propagate(edge_index, (sources, roots), None, size)
            total = total if roots is None else total.addcmul(roots, scale)
        mixed: Tensor = self.nn(total)
        return mixed

    def _is_plain_sum(self, x: Tensor, edges: Edges, scale: Tensor) -> bool:
        return (
            direct_place((x, edges, scale), x.device) is not None
            and is_fleeting(edges)
            and (x.dim(), x.dtype, scale.requires_grad) == (2, scale.dtype, False)
            and (self.node_dim, self.flow) == (-2, "source_to_target")
            and type(self.aggr_module) is pyg.aggr.SumAggregation
        )


LAYERS = (GCNConv, LGConv, SAGEConv, GraphConv, GINConv)
