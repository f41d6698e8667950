"""As _layers.py, for PyG's attention layers."""

from __future__ import annotations

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor

import edgewise as ew
from edgewise._torch.graphs import counted, graph_of, is_fleeting
from edgewise._torch.stock import is_stock
from edgewise.pyg._dense import product, projected
from edgewise.pyg._graphs import Edges, ends_of, kept_for, with_fresh_loops, without_padding
from edgewise.pyg._layers import Pair, Rewritten, Size, as_pair
from edgewise.pyg._obstacles import PYG, count_edges, infinity_obstacle
from edgewise.pyg._version import VERSION

_FILLS: dict[str, Any] = {"add": "sum", "sum": "sum", "mean": "mean", "max": "max", "min": "min"}
#: Before PyG 2.8, GAT and GATv2 return their weights for False too, as TransformerConv does.
_FALSE_RETURNS = VERSION < (2, 8)


class Attending(Rewritten):
    _kernel = "attention"
    heads: int
    out_channels: int
    dropout: float
    concat: bool
    training: bool
    add_self_loops: bool
    fill_value: Any

    @staticmethod
    def obstacle(layer: Any) -> bool:
        fill = getattr(layer, "fill_value", None)
        return (
            type(layer.aggr_module) is not pyg.aggr.SumAggregation
            or (layer.edge_dim is not None and isinstance(fill, str) and fill not in _FILLS)
            or Rewritten.obstacle(layer)
        )

    def _call_obstacle(self, x: Pair, edges: Edges, edge_data: Tensor | None) -> bool:
        if x[0].dim() != 2:
            return True
        if edge_data is not None and (
            edge_data.dim() not in (1, 2) or edge_data.shape[0] != count_edges(edges)
        ):
            return True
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

    def _attended(self, graph: ew.Graph, scores: Any, values: Any) -> tuple[Tensor, Any, Any]:
        """Of expressions: their sum, and those of the weights before and after dropout."""
        weights = ew.edge_softmax(graph, scores)
        dropped = weights.dropout(self._dropout())
        return ew.aggregate(dropped.unsqueeze(-1) * values), weights, dropped

    def _mapped(self, graph: ew.Graph, features: Tensor) -> Any:
        """The expression of `lin_edge` of the features, by heads."""
        linear = self.lin_edge  # type: ignore[attr-defined]
        is_plain = is_stock(linear, pyg.Linear, PYG) and features.is_floating_point()
        mapped = linear(ew.at_edge(graph, features) if is_plain else features)
        return ew.at_edge(graph, mapped).view(-1, self.heads, self.out_channels)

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
        if not self._serves((sources, roots), edge_index, edge_attr, not self._reverses()):
            return self._own_forward(x, edge_index, edge_attr, size, return_attention_weights)
        sizes = self._sizes(edge_index, (sources, roots), size)
        values = projected(self.lin_src if self.lin is None else self.lin, sources)
        if self.lin is not None and isinstance(x, Tensor):
            score_src, score_dst = self._scores(values, self.att_src, self.att_dst).chunk(2, 1)
        else:
            score_src = self._scores(values, self.att_src)
            score_dst = score_src.new_zeros(sizes[1], self.heads)
            if roots is not None:
                lin = self.lin_dst if self.lin is None else self.lin
                score_dst = self._scores(projected(lin, roots), self.att_dst)
        graph, bias = self._graph(edge_index, sizes), None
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
        fits = not self._reverses() and (edge_attr is None or self.lin_edge is not None)
        if roots is None or not self._serves((sources, roots), edge_index, edge_attr, fits):
            return self._own_forward(x, edge_index, edge_attr, return_attention_weights)
        sizes = self._sizes(edge_index, (sources, roots), None)
        x_src = self._by_heads(projected(self.lin_l, sources))
        x_dst = (
            x_src
            if self.share_weights and isinstance(x, Tensor)
            else self._by_heads(projected(self.lin_r, roots))
        )
        graph = self._graph(edge_index, sizes)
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
            values = ew.at_src(graph, x_src)
            features = self._mapped(graph, self._edge_features(graph, edge_index, edge_attr))
            sums = values + ew.at_dst(graph, x_dst) + features
            scores = (sums.leaky_relu(self.negative_slope) * self.att).sum(2)
            out, _, dropped = self._attended(graph, scores, values)
            weights = ew.evaluate(dropped) if wanted else None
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
        fits = (edge_attr is None) == (self.lin_edge is None)
        fits = fits and (sources is roots or not self._reverses())
        if roots is None or not self._serves((sources, roots), edge_index, edge_attr, fits):
            return self._own_forward(x, edge_index, edge_attr, return_attention_weights)
        sizes = self._sizes(edge_index, (sources, roots), None)
        q = self._by_heads(projected(self.lin_query, roots))
        k, v = (
            self._by_heads(projected(self.lin_key, sources)),
            self._by_heads(projected(self.lin_value, sources)),
        )
        graph = counted(graph_of(edge_index, *sizes))
        inward = graph.T if self._reverses() else graph
        wanted: Any = return_attention_weights is not None
        # This layer reports its weights before dropout.
        is_tuned = not (wanted and self._dropout() > 0)
        if is_tuned and edge_attr is None:
            result = ew.dot_attention(
                inward, q, k, v, dropout=self._dropout(), return_weights=wanted
            )
            out, weights = result if wanted else (result, None)
        elif is_tuned and edge_attr is not None and self._has_few(edge_attr):
            out, weights = self._with_few(inward, q, k, v, edge_attr)
        else:
            keys, values = ew.at_src(inward, k), ew.at_src(inward, v)
            if edge_attr is not None:
                features = self._mapped(inward, edge_attr)
                keys, values = keys + features, values + features
            scores = (ew.at_dst(inward, q) * keys).sum(2) * self.out_channels**-0.5
            out, before, _ = self._attended(inward, scores, values)
            weights = ew.evaluate(before) if wanted else None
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

    def _has_few(self, features: Tensor) -> bool:
        is_linear = is_stock(self.lin_edge, pyg.Linear, PYG) and self.lin_edge.bias is None
        is_narrow = features.dim() == 2 and 2 * features.shape[1] <= self.out_channels
        return is_linear and is_narrow and features.is_floating_point()

    def _with_few(
        self, graph: ew.Graph, q: Tensor, k: Tensor, v: Tensor, features: Tensor
    ) -> tuple[Tensor, Tensor]:
        """q . W e is (W' q) . e, and the sum of a W e is W times that of a e."""
        weight = self.lin_edge.weight.view(self.heads, self.out_channels, -1)
        probes = (q.transpose(0, 1) @ (weight * self.out_channels**-0.5)).transpose(0, 1)
        rows = ew.at_edge(graph, features).unsqueeze(1)
        bias = ew.evaluate((ew.at_dst(graph, probes.contiguous()) * rows).sum(2))
        out, weights = ew.dot_attention(
            graph, q, k, v, edge_bias=bias, dropout=self._dropout(), return_weights=True
        )
        sums = ew.aggregate(ew.at_edge(graph, weights).unsqueeze(2) * rows)
        return out + (sums.transpose(0, 1) @ weight.mT).transpose(0, 1), weights


LAYERS = (GATConv, GATv2Conv, TransformerConv)
