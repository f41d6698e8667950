"""As _layers.py, for PyG's attention layers."""

from __future__ import annotations

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor
from torch.nn import functional

import edgewise as ew
from edgewise._torch.stock import is_stock
from edgewise.pyg._dense import product, projected
from edgewise.pyg._graphs import (
    Edges,
    counted,
    ends_of,
    graph_of,
    is_fleeting,
    kept_for,
    with_fresh_loops,
    without_padding,
)
from edgewise.pyg._layers import Accelerated, Pair, Size, as_edge_index, as_pair
from edgewise.pyg._obstacles import PYG, count_edges, infinity_obstacle
from edgewise.pyg._version import VERSION

_FILLS: dict[str, Any] = {"add": "sum", "sum": "sum", "mean": "mean", "max": "max", "min": "min"}
#: Before PyG 2.8, GAT and GATv2 return their weights for False too, as TransformerConv does.
_FALSE_RETURNS = VERSION < (2, 8)


class Attending(Accelerated):
    @staticmethod
    def obstacle(layer: Any) -> str:
        if type(layer.aggr_module) is not pyg.aggr.SumAggregation:
            return f"its aggregation is {layer.aggr}, not sum"
        fill = getattr(layer, "fill_value", None)
        if layer.edge_dim is not None and isinstance(fill, str) and fill not in _FILLS:
            return f"it fills the features of loops by {fill}"
        return Accelerated.obstacle(layer)

    def _call_obstacle(self, x: Pair, edges: Edges, edge_data: Tensor | None) -> str:
        if x[0].dim() != 2:
            return "its features are no matrix"
        if edge_data is not None and (
            edge_data.dim() not in (1, 2) or edge_data.shape[0] != count_edges(edges)
        ):
            return "its edge features are no matrix with a row for each edge"
        return infinity_obstacle(x[0], None if x[1] is x[0] else x[1], edge_data)

    def _by_heads(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, 1, (self.heads, self.out_channels))

    def _dropout(self) -> float:
        return float(self.dropout) if self.training else 0.0

    def _graph(self, edges: Edges, sizes: tuple[int, int]) -> ew.Graph:
        """Loops that PyG removes are padding here, so that no size depends on the edges."""
        if self.add_self_loops:
            kept = None if is_fleeting(edges) else kept_for(edges)
            return counted(with_fresh_loops(kept, edges, *sizes))
        return counted(graph_of(edges, *sizes))

    def _edge_features(self, graph: ew.Graph, edges: Edges, given: Tensor) -> Tensor:
        """Those given, and then those of the added loops."""
        given = given[:, None] if given.dim() == 1 else given
        if not self.add_self_loops:
            return given
        loops, fill = min(graph.num_src, graph.num_dst), self.fill_value
        if isinstance(fill, str):
            src, dst = ends_of(edges, given.device)
            index = torch.where((src == dst) | (dst >= loops), -1, dst)
            added = ew.scatter(given, index, loops, reduce=_FILLS[fill], ignore_index=-1)
        else:
            added = torch.as_tensor(1 if fill is None else fill).to(given)
        return torch.cat([given, added.expand(loops, given.shape[1])])

    def _unfused(self, graph: ew.Graph, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The weights before and after dropout."""
        weights = ew.edge_softmax(graph, scores)
        return weights, functional.dropout(weights, self.dropout, self.training)

    def _joined(self, out: Tensor, dtype: torch.dtype, added: list[Tensor | None]) -> Tensor:
        """The backward pass needs `out`, so the caller gets a tensor that it may change."""
        result = out.flatten(1) if self.concat else out.mean(1)
        terms = [term for term in added if term is not None]
        for term in terms:
            result = result + term
        return result.to(
            torch.promote_types(result.dtype, dtype),
            copy=self.concat and not terms and out.requires_grad,
        )

    def _reported(self, graph: ew.Graph, edges: Edges, weights: Tensor) -> tuple[Tensor, Tensor]:
        if not isinstance(edges, ew.Graph) and not getattr(self, "add_self_loops", False):
            return edges, weights
        return without_padding(graph, weights)


def _wants_weights(asked: bool | None) -> bool:
    return asked is not None if _FALSE_RETURNS else bool(asked)


class GATConv(Attending, pyg.GATConv):  # type: ignore[misc]
    def forward(
        self,
        x: Tensor | Pair,
        edge_index: Edges,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        sources, roots = as_pair(x)
        if not self._serves((sources, roots), edge_index, edge_attr, False):
            edges = as_edge_index(edge_index, sources)
            return super().forward(x, edges, edge_attr, size, return_attention_weights)
        graph = self._graph(edge_index, self._sizes(edge_index, (sources, roots), size))
        values = projected(self.lin_src if self.lin is None else self.lin, sources)
        if self.lin is not None and isinstance(x, Tensor):
            score_src, score_dst = self._scores(values, self.att_src, self.att_dst).chunk(2, 1)
        else:
            score_src = self._scores(values, self.att_src)
            score_dst = score_src.new_zeros(graph.num_dst, self.heads)
            if roots is not None:
                lin = self.lin_dst if self.lin is None else self.lin
                score_dst = self._scores(projected(lin, roots), self.att_dst)
        bias = None
        if edge_attr is not None and self.lin_edge is not None:
            bias = self._edge_scores(self._edge_features(graph, edge_index, edge_attr))
        wanted: Any = _wants_weights(return_attention_weights)
        result = ew.gat(
            graph,
            self._by_heads(values),
            score_src,
            score_dst,
            negative_slope=self.negative_slope,
            edge_bias=bias,
            dropout=self._dropout(),
            return_weights=wanted,
        )
        residual = None if self.res is None or roots is None else projected(self.res, roots)
        out = self._joined(result[0] if wanted else result, score_src.dtype, [residual, self.bias])
        if not wanted:
            return out
        return out, self._reported(graph, edge_index, result[1].to(score_src.dtype))

    def _edge_scores(self, features: Tensor) -> Tensor:
        """A plain linear map and `att_edge` multiply out to one column for each head."""
        linear = self.lin_edge
        if (
            is_stock(linear, pyg.Linear, PYG)
            and linear.bias is None
            and features.is_floating_point()
        ):
            return features @ self._scores(linear.weight.T, self.att_edge)
        return self._scores(linear(features), self.att_edge)

    def _scores(self, x: Tensor, *atts: Tensor) -> Tensor:
        """The heads of x times each `att`. One matmul reads x once, and writes no copy of it."""
        dtype = torch.promote_types(x.dtype, atts[0].dtype)
        diagonal = torch.diag_embed(torch.cat(atts).to(dtype).transpose(1, 2), dim1=0, dim2=3)
        with torch.autocast(x.device.type, enabled=False):
            return product(x.to(dtype), diagonal.transpose(1, 2).reshape(x.shape[1], -1))


class GATv2Conv(Attending, pyg.GATv2Conv):  # type: ignore[misc]
    def forward(
        self,
        x: Tensor | Pair,
        edge_index: Edges,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        sources, roots = as_pair(x)
        reason = ""
        if roots is None or (edge_attr is not None and self.lin_edge is None):
            reason = "it lacks the features of destinations, or a layer for those of edges"
        if (
            not self._serves((sources, roots), edge_index, edge_attr, False, reason)
            or roots is None
        ):
            edges = as_edge_index(edge_index, sources)
            return super().forward(x, edges, edge_attr, return_attention_weights)
        graph = self._graph(edge_index, self._sizes(edge_index, (sources, roots), None))
        x_src = self._by_heads(projected(self.lin_l, sources))
        x_dst = (
            x_src
            if self.share_weights and isinstance(x, Tensor)
            else self._by_heads(projected(self.lin_r, roots))
        )
        wanted: Any = _wants_weights(return_attention_weights)
        if edge_attr is None:
            result = ew.gatv2(
                graph,
                x_src,
                x_dst,
                self.att[0],
                negative_slope=self.negative_slope,
                dropout=self._dropout(),
                return_weights=wanted,
            )
            out, weights = result if wanted else (result, None)
        else:
            features = self._by_heads(
                self.lin_edge(self._edge_features(graph, edge_index, edge_attr))
            )
            sums = ew.sddmm(graph, x_src=x_src, x_dst=x_dst, op="add") + features
            scores = (functional.leaky_relu(sums, self.negative_slope) * self.att).sum(2)
            weights = self._unfused(graph, scores)[1]
            out = ew.spmm(graph, x_src, weights[:, :, None])
        residual = None if self.res is None else projected(self.res, roots)
        out = self._joined(out, self.att.dtype, [residual, self.bias])
        if not wanted or weights is None:
            return out
        return out, self._reported(graph, edge_index, weights.to(self.att.dtype))


class TransformerConv(Attending, pyg.TransformerConv):  # type: ignore[misc]
    def forward(
        self,
        x: Tensor | Pair,
        edge_index: Edges,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        sources, roots = as_pair(x)
        reason = ""
        if roots is None or (edge_attr is None) != (self.lin_edge is None):
            reason = (
                "it lacks the features of destinations, or has only one of edge_attr and edge_dim"
            )
        if (
            not self._serves((sources, roots), edge_index, edge_attr, sources is roots, reason)
            or roots is None
        ):
            edges = as_edge_index(edge_index, sources)
            return super().forward(x, edges, edge_attr, return_attention_weights)
        graph = counted(graph_of(edge_index, *self._sizes(edge_index, (sources, roots), None)))
        inward = graph.T if self._reverses() else graph
        q = self._by_heads(projected(self.lin_query, roots))
        k, v = (
            self._by_heads(projected(self.lin_key, sources)),
            self._by_heads(projected(self.lin_value, sources)),
        )
        wanted: Any = return_attention_weights is not None
        # This layer reports its weights before dropout.
        if edge_attr is None and not (wanted and self._dropout() > 0):
            result = ew.dot_attention(
                inward, q, k, v, dropout=self._dropout(), return_weights=wanted
            )
            out, weights = result if wanted else (result, None)
        else:
            out, weights = self._compose(inward, q, k, v, edge_attr)
        # On a GPU, autocast runs PyG's softmax in float32.
        dtype = torch.float32 if q.is_cuda and torch.is_autocast_enabled() else q.dtype
        skipped = projected(self.lin_skip, roots) if self.root_weight else None
        out = self._joined(out, dtype, [skipped if self.lin_beta is None else None])
        if skipped is not None and self.lin_beta is not None:
            gate = self.lin_beta(torch.cat([out, skipped, out - skipped], 1)).sigmoid()
            out = gate * skipped + (1 - gate) * out
        if not wanted or weights is None:
            return out
        return out, self._reported(graph, edge_index, weights.to(out.dtype))

    def _compose(
        self, graph: ew.Graph, q: Tensor, k: Tensor, v: Tensor, edge_attr: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        scores = ew.sddmm(graph, x_src=k, x_dst=q)
        features = None if edge_attr is None else self._by_heads(self.lin_edge(edge_attr))
        if features is not None:
            scores = scores + ew.sddmm(graph, x_dst=q, edge_data=features)
        weights, dropped = self._unfused(graph, scores * self.out_channels**-0.5)
        out = ew.spmm(graph, v, dropped[:, :, None])
        if features is not None:
            out = out + ew.spmm(graph, None, features * dropped[:, :, None])
        return out, weights


LAYERS = (GATConv, GATv2Conv, TransformerConv)
