"""Layers that weigh and reduce their neighbours' rows."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

import edgewise as ew
from edgewise.compat.dgl._base import DGLError, one_of, per_row
from edgewise.compat.dgl._batching import broadcast
from edgewise.compat.dgl._frames import Frame
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl._messages import by_mailbox
from edgewise.compat.dgl.nn._shared import (
    RELU_GAIN,
    NeedsEdges,
    activated,
    by_degree,
    expand_as_pair,
    gathered,
    normalized,
)


class EdgeWeightNorm(nn.Module):
    def __init__(self, norm: str = "both", eps: float = 0.0) -> None:
        super().__init__()
        self._norm, self._eps = one_of("norm", norm, "both", "right", "none"), eps

    def forward(self, graph: DGLGraph, edge_weight: Tensor) -> Any:
        return normalized(graph._edges_of(), edge_weight, self._norm, self._eps)


class GraphConv(NeedsEdges):
    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        norm: str = "both",
        weight: bool = True,
        bias: bool = True,
        activation: Any = None,
        allow_zero_in_degree: bool = False,
    ) -> None:
        super().__init__()
        self._in_feats, self._out_feats = in_feats, out_feats
        self._norm = one_of("norm", norm, "none", "both", "right", "left")
        self._allow_zero_in_degree = allow_zero_in_degree
        self.weight = nn.Parameter(torch.empty(in_feats, out_feats)) if weight else None
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self._activation = activation
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(
        self, graph: DGLGraph, feat: Any, weight: Any = None, edge_weight: Any = None
    ) -> Any:
        if weight is not None and self.weight is not None:
            raise DGLError(
                "a weight is given to a layer that has its own; make it with weight=False"
            )
        edges, x = self._edges_of(graph), expand_as_pair(feat, graph)[0]
        weight = self.weight if weight is None else weight
        if weight is not None and self._in_feats > self._out_feats:
            x, weight = x @ weight, None
        if edge_weight is None or edge_weight.dim() == 1:
            shares = None if self._norm == "none" else edges.shares(self._norm, x.dtype)
            own = (
                edge_weight
                if shares is None
                else shares
                if edge_weight is None
                else shares * edge_weight
            )
            y = ew.spmm(edges.graph, x, None if own is None else per_row(own, x))
        else:
            m = (
                ew.at_src(edges.graph, x)
                * edge_weight[(slice(None), *[None] * (x.dim() - edge_weight.dim()))]
            )
            y = ew.aggregate(
                m if self._norm == "none" else m * per_row(edges.shares(self._norm, x.dtype), m)
            )
        if weight is not None:
            y = nn.functional.linear(y, weight.T, self.bias)
        elif self.bias is not None:
            y = y + self.bias
        return activated(self._activation, y)


class SAGEConv(nn.Module):
    def __init__(
        self,
        in_feats: Any,
        out_feats: int,
        aggregator_type: str,
        feat_drop: float = 0.0,
        bias: bool = True,
        norm: Any = None,
        activation: Any = None,
    ) -> None:
        super().__init__()
        self._aggre_type = one_of("aggregator_type", aggregator_type, "mean", "gcn", "pool", "lstm")
        self._in_src_feats, self._in_dst_feats = src, dst = expand_as_pair(in_feats)
        self._out_feats, self.norm, self.activation = out_feats, norm, activation
        self.feat_drop = nn.Dropout(feat_drop)
        if aggregator_type == "pool":
            self.fc_pool = nn.Linear(src, src)
        if aggregator_type == "lstm":
            self.lstm = nn.LSTM(src, src, batch_first=True)
        self.fc_neigh = nn.Linear(src, out_feats, bias=False)
        if aggregator_type != "gcn":
            self.fc_self = nn.Linear(dst, out_feats, bias=bias)
        else:
            self.bias = nn.Parameter(torch.zeros(out_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self._aggre_type == "lstm":
            self.lstm.reset_parameters()
        for name in ("fc_pool", "fc_self", "fc_neigh"):
            if hasattr(self, name):
                nn.init.xavier_uniform_(getattr(self, name).weight, gain=RELU_GAIN)

    def _in_turn(self, graph: DGLGraph, x: Tensor, weight: Any) -> Any:
        edges = graph._edges_of()
        m = ew.gather(x, edges.src)
        rows = {"m": m if weight is None else m * weight.view(len(m), -1)}
        nodes = Frame(edges.num_dst, x.device)
        found = by_mailbox(
            edges, rows, lambda own: {"h": self.lstm(own.mailbox["m"])[1][0][0]}, nodes, ""
        )
        return found["h"] if found else x.new_zeros(edges.num_dst, x.shape[1])

    def forward(self, graph: DGLGraph, feat: Any, edge_weight: Any = None) -> Any:
        dropped = (
            tuple(map(self.feat_drop, feat)) if isinstance(feat, tuple) else self.feat_drop(feat)
        )
        (src, dst), edges = expand_as_pair(dropped, graph), graph._edges_of()
        # A product on the sources makes rows narrower, and one on the destinations has fewer rows.
        is_early = self._in_src_feats * edges.num_dst > self._out_feats * edges.num_src
        if self._aggre_type == "pool":
            y = self.fc_neigh(gathered(edges, self.fc_pool(src).relu(), edge_weight, "max"))
        elif self._aggre_type == "lstm":
            y = self.fc_neigh(self._in_turn(graph, src, edge_weight))
        elif self._aggre_type == "mean":
            y = gathered(edges, self.fc_neigh(src) if is_early else src, edge_weight, "mean")
            y = y if is_early else self.fc_neigh(y)
        else:
            y = gathered(edges, src, edge_weight) + dst
            y = self.fc_neigh(y * by_degree(edges.in_degrees + 1, -1, y))
        if self._aggre_type != "gcn":
            y = self.fc_self(dst) + y
        elif self.bias is not None:
            y = y + self.bias
        return activated(self.norm, activated(self.activation, y))


class _Isomorphism(nn.Module):
    eps: Tensor

    def __init__(
        self, apply_func: Any = None, init_eps: float = 0, learn_eps: bool = False
    ) -> None:
        super().__init__()
        self.apply_func = apply_func
        if learn_eps:
            self.eps = nn.Parameter(torch.tensor([float(init_eps)]))
        else:
            self.register_buffer("eps", torch.tensor([float(init_eps)]))


class GINConv(_Isomorphism):
    def __init__(
        self,
        apply_func: Any = None,
        aggregator_type: str = "sum",
        init_eps: float = 0,
        learn_eps: bool = False,
        activation: Any = None,
    ) -> None:
        super().__init__(apply_func, init_eps, learn_eps)
        self._aggregator_type = one_of("aggregator_type", aggregator_type, "sum", "max", "mean")
        self.activation = activation

    def forward(self, graph: DGLGraph, feat: Any, edge_weight: Any = None) -> Any:
        src, dst = expand_as_pair(feat, graph)
        y = (1 + self.eps) * dst + gathered(
            graph._edges_of(), src, edge_weight, self._aggregator_type
        )
        return activated(self.activation, activated(self.apply_func, y))


class GINEConv(_Isomorphism):
    def forward(self, graph: DGLGraph, node_feat: Any, edge_feat: Tensor) -> Any:
        (src, dst), g = expand_as_pair(node_feat, graph), graph._edges_of().graph
        y = ew.aggregate((ew.at_src(g, src) + ew.at_edge(g, edge_feat)).relu())
        return activated(self.apply_func, (1 + self.eps) * dst + y)


class NNConv(nn.Module):
    def __init__(
        self,
        in_feats: Any,
        out_feats: int,
        edge_func: Any,
        aggregator_type: str = "mean",
        residual: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self._in_src_feats, dst = expand_as_pair(in_feats)
        self._out_feats, self.edge_func = out_feats, edge_func
        self._aggre_type = one_of("aggregator_type", aggregator_type, "sum", "mean", "max")
        self.res_fc = None
        if residual:
            self.res_fc = (
                nn.Identity() if dst == out_feats else nn.Linear(dst, out_feats, bias=False)
            )
        self.bias = nn.Parameter(torch.empty(out_feats)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.bias is not None:
            nn.init.zeros_(self.bias)
        if isinstance(self.res_fc, nn.Linear):
            nn.init.xavier_normal_(self.res_fc.weight, gain=RELU_GAIN)

    def forward(self, graph: DGLGraph, feat: Any, efeat: Tensor) -> Any:
        (src, dst), g = expand_as_pair(feat, graph), graph._edges_of().graph
        weights = self.edge_func(efeat).view(-1, self._in_src_feats, self._out_feats)
        m = ew.at_src(g, src[..., None]) * ew.at_edge(g, weights)
        y = ew.aggregate(m, reduce=self._aggre_type).sum(1)
        y = y if self.res_fc is None else y + self.res_fc(dst)
        return y if self.bias is None else y + self.bias


class EdgeConv(NeedsEdges):
    def __init__(
        self,
        in_feat: int,
        out_feat: int,
        batch_norm: bool = False,
        allow_zero_in_degree: bool = False,
    ) -> None:
        super().__init__()
        self.batch_norm, self._allow_zero_in_degree = batch_norm, allow_zero_in_degree
        self.theta, self.phi = nn.Linear(in_feat, out_feat), nn.Linear(in_feat, out_feat)
        if batch_norm:
            self.bn = nn.BatchNorm1d(out_feat)

    def forward(self, g: DGLGraph, feat: Any) -> Any:
        (src, dst), graph = expand_as_pair(feat, g), self._edges_of(g).graph
        own, theirs = self.theta(dst) + self.phi(dst), src @ self.theta.weight.T
        m = ew.at_dst(graph, own) - ew.at_src(graph, theirs)
        if self.batch_norm:
            return ew.spmm(graph, None, self.bn(ew.evaluate(m)), reduce="max")
        return ew.aggregate(m, reduce="max")


class APPNPConv(nn.Module):
    def __init__(self, k: int, alpha: float, edge_drop: float = 0.0) -> None:
        super().__init__()
        self._k, self._alpha, self.edge_drop = k, alpha, nn.Dropout(edge_drop)

    def forward(self, graph: DGLGraph, feat: Tensor, edge_weight: Any = None) -> Any:
        edges, y = graph._edges_of(), feat
        shares = (
            edges.shares("both", y.dtype) if edge_weight is None else normalized(edges, edge_weight)
        )
        for _ in range(self._k):
            y = ew.spmm(edges.graph, y, per_row(self.edge_drop(shares), y)).lerp(feat, self._alpha)
        return y


class SGConv(NeedsEdges):
    def __init__(
        self,
        in_feats: int,
        out_feats: int,
        k: int = 1,
        cached: bool = False,
        bias: bool = True,
        norm: Any = None,
        allow_zero_in_degree: bool = False,
    ) -> None:
        super().__init__()
        self.fc = nn.Linear(in_feats, out_feats, bias=bias)
        self._k, self._cached, self.norm = k, cached, norm
        self._allow_zero_in_degree = allow_zero_in_degree
        self._cached_h: Tensor | None = None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.fc.weight)
        if self.fc.bias is not None:
            nn.init.zeros_(self.fc.bias)

    def forward(self, graph: DGLGraph, feat: Tensor, edge_weight: Any = None) -> Any:
        edges = self._edges_of(graph)
        if self._cached_h is not None:
            return self.fc(self._cached_h)
        shares = (
            edges.shares("in", feat.dtype)
            if edge_weight is None
            else normalized(edges, edge_weight)
        )
        for _ in range(self._k):
            feat = ew.spmm(edges.graph, feat, per_row(shares, feat))
        feat = activated(self.norm, feat)
        self._cached_h = feat if self._cached else None
        return self.fc(feat)


class ChebConv(nn.Module):
    def __init__(
        self, in_feats: int, out_feats: int, k: int, activation: Any = torch.relu, bias: bool = True
    ) -> None:
        super().__init__()
        self._k, self.activation = k, activation
        self.linear = nn.Linear(k * in_feats, out_feats, bias)

    def forward(self, graph: DGLGraph, feat: Tensor, lambda_max: Any = None) -> Any:
        edges, terms = graph._edges_of(), [feat]
        largest = [2.0] * graph.batch_size if lambda_max is None else lambda_max
        scale = broadcast("nodes", graph, 2 / torch.as_tensor(largest).to(feat).view(-1, 1))
        for n in range(1, self._k):
            near = ew.spmm(edges.graph, terms[-1], edges.shares("in", feat.dtype)[:, None])
            step = (scale - 1) * terms[-1] - scale * near
            terms.append(step if n == 1 else 2 * step - terms[-2])
        return activated(self.activation or None, self.linear(torch.cat(terms, 1)))
