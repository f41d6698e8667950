"""Layers with a `forward` of ours, which is quicker than their own on expressions. A call that it
does not serve goes to their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch_geometric import EdgeIndex

import edgewise as ew
from edgewise._torch.cache import Values
from edgewise._torch.graphs import counted, graph_of
from edgewise.pyg._graphs import Edges, normalised, with_kept, without_padding
from edgewise.pyg._obstacles import (
    REDUCTIONS,
    input_obstacle,
    message_obstacle,
    size_obstacle,
    weight_obstacle,
)
from edgewise.pyg._served import Propagating, served
from edgewise.pyg._sums import promoted, spmm_along

Pair = tuple[Tensor, Tensor | None]
Size = tuple[int | None, int | None] | None


def __getattr__(name: str) -> Any:
    """Pickles of format 1 name these here."""
    if name in ("SAGEConv", "GraphConv", "GINConv"):
        return served(getattr(pyg, name))
    raise AttributeError(name)


def accepts(layer: Any, is_served: bool, kernel: str) -> bool:
    if is_served and not torch.compiler.is_compiling():
        layer._record.begin()
        layer._record.notes[kernel] = None
    return is_served


class Rewritten(Propagating):
    _kernel = "spmm"
    _own_forward: Callable[..., Any]
    aggr_module: Any
    flow: str
    node_dim: int

    @staticmethod
    def obstacle(layer: Any) -> bool:
        """Whether its own settings need its own code."""
        return message_obstacle(layer)

    def _call_obstacle(self, x: Pair, edges: Edges, edge_data: Tensor | None) -> bool:
        """Of inputs that are of the right kinds."""
        return weight_obstacle(self, x[0], edges, edge_data)

    def _serves(self, x: Pair, edges: Any, edge_data: Tensor | None, also: bool = True) -> bool:
        is_hindered = (
            not also
            or self.obstacle(self)
            or input_obstacle(x[0], edges, edge_data)
            or size_obstacle(self, edges, x)
            or self._call_obstacle(x, edges, edge_data)
        )
        return accepts(self, not is_hindered, self._kernel)

    def _reverses(self) -> bool:
        return self.flow == "target_to_source"

    def _aggregate(self, graph: ew.Graph, x: Tensor, weights: Tensor | None) -> Tensor:
        graph = counted(graph).T if self._reverses() else counted(graph)
        return spmm_along(graph, x, weights, REDUCTIONS[type(self.aggr_module)], self.node_dim)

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


def as_pair(x: Tensor | Pair) -> Pair:
    return (x, x) if isinstance(x, Tensor) else x


class GCNConv(Rewritten, pyg.GCNConv):  # type: ignore[misc]
    # With `cached`, this holds a Graph and its weights, or PyG's own edge_index and weights.
    _cached_edge_index: Any

    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        cached = self._cached_edge_index
        if not self.normalize and isinstance(edge_index, ew.Graph):
            out: Tensor = self.propagate(edge_index, x=self.lin(x), edge_weight=edge_weight)
        elif not self._serves((x, x), edge_index, edge_weight, self.normalize):
            if cached is not None:
                self._cached_edge_index = without_padding(*cached)
            out = self._own_forward(x, edge_index, edge_weight)
            return out
        elif cached is not None:
            nodes = x.shape[self.node_dim]
            out = self._aggregate(graph_of(cached[0], nodes, nodes), self.lin(x), cached[1])
        else:
            loop_weight = (2.0 if self.improved else 1.0) if self.add_self_loops else None
            out, weighted = self._normalised(edge_index, x, edge_weight, loop_weight, self.lin)
            if self.cached:
                self._cached_edge_index = weighted
        out = promoted(out, x if self.normalize and edge_weight is None else edge_weight)
        return out if self.bias is None else out + self.bias


class LGConv(Rewritten, pyg.LGConv):  # type: ignore[misc]
    def forward(self, x: Tensor, edge_index: Edges, edge_weight: Tensor | None = None) -> Tensor:
        out: Tensor
        if not self.normalize:
            out = self.propagate(edge_index, x=x, edge_weight=edge_weight)
        elif self._serves((x, x), edge_index, edge_weight, x.layout == torch.strided):
            out = promoted(self._normalised(edge_index, x, edge_weight, None)[0], edge_weight)
        else:
            out = self._own_forward(x, edge_index, edge_weight)
        return out


LAYERS = (GCNConv, LGConv)
