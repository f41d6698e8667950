"""Layers for nodes and edges of several types."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

import edgewise as ew
from edgewise._torch.ids import check_range
from edgewise.compat.dgl._base import DGLError, one_of
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl._messages import across
from edgewise.compat.dgl.nn._shared import RELU_GAIN, activated, expand_as_pair
from edgewise.compat.dgl.ops import REDUCERS


class TypedLinear(nn.Module):
    def __init__(
        self,
        in_size: int,
        out_size: int,
        num_types: int,
        regularizer: str | None = None,
        num_bases: Any = None,
    ) -> None:
        super().__init__()
        self.in_size, self.out_size, self.num_types = in_size, out_size, num_types
        self.regularizer, self.num_bases = (
            one_of("regularizer", regularizer, None, "basis", "bdd"),
            num_bases,
        )
        if regularizer and not num_bases:
            raise ValueError(f"the regularizer {regularizer!r} needs num_bases")
        if regularizer == "bdd" and (in_size % num_bases or out_size % num_bases):
            raise ValueError(f"num_bases, {num_bases}, must divide {in_size} and {out_size}")
        shape = [num_bases if regularizer == "basis" else num_types, in_size, out_size]
        shape = [num_types, in_size * out_size // num_bases] if regularizer == "bdd" else shape
        self.W = nn.Parameter(torch.empty(shape))
        if regularizer == "basis":
            self.coeff = nn.Parameter(torch.empty(num_types, num_bases))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.in_size // (self.num_bases if self.regularizer == "bdd" else 1))
        nn.init.uniform_(self.W, -bound, bound)
        if self.regularizer == "basis":
            nn.init.xavier_uniform_(self.coeff, gain=RELU_GAIN)

    def get_weight(self) -> Tensor:
        return torch.tensordot(self.coeff, self.W, 1) if self.regularizer == "basis" else self.W

    def matrices(self) -> Tensor:
        """[types, in, out], or [types, blocks, in, out]."""
        if self.regularizer != "bdd":
            return self.get_weight()
        return self.W.view(self.num_types, self.num_bases, self.in_size // self.num_bases, -1)

    def forward(self, x: Tensor, x_type: Tensor, sorted_by_type: bool = False) -> Any:
        x, weights = ew.evaluate(x), self.matrices()
        if weights.dim() == 3:
            return ew.gather_matmul(x, x_type, weights)
        index, parts = ew.Index(x_type, self.num_types), x.chunk(self.num_bases, 1)
        return torch.cat(
            [ew.gather_matmul(own, index, weights[:, n]) for n, own in enumerate(parts)], 1
        )


class RelGraphConv(nn.Module):
    def __init__(
        self,
        in_feat: int,
        out_feat: int,
        num_rels: int,
        regularizer: str | None = None,
        num_bases: int | None = None,
        bias: bool = True,
        activation: Any = None,
        self_loop: bool = True,
        dropout: float = 0.0,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        self.linear_r = TypedLinear(in_feat, out_feat, num_rels, regularizer, num_bases or num_rels)
        self.bias, self.activation, self.self_loop, self.layer_norm = (
            bias,
            activation,
            self_loop,
            layer_norm,
        )
        if bias:
            self.h_bias = nn.Parameter(torch.zeros(out_feat))
        if layer_norm:
            self.layer_norm_weight = nn.LayerNorm(out_feat)
        if self_loop:
            self.loop_weight = nn.Parameter(torch.empty(in_feat, out_feat))
            nn.init.xavier_uniform_(self.loop_weight, gain=RELU_GAIN)
        self.dropout = nn.Dropout(dropout)

    def forward(
        self,
        g: DGLGraph,
        feat: Tensor,
        etypes: Tensor,
        norm: Any = None,
        *,
        presorted: bool = False,
    ) -> Any:
        graph = g._edges_of().typed(etypes, self.linear_r.num_types)
        shares = None if norm is None else norm.reshape(graph.num_edges)
        y = ew.relational_conv(graph, feat, self.linear_r.matrices(), shares)
        y = self.layer_norm_weight(y) if self.layer_norm else y
        y = y + self.h_bias if self.bias else y
        y = y + feat[: graph.num_dst] @ self.loop_weight if self.self_loop else y
        return self.dropout(activated(self.activation or None, y))


class HGTConv(nn.Module):
    def __init__(
        self,
        in_size: int,
        head_size: int,
        num_heads: int,
        num_ntypes: int,
        num_etypes: int,
        dropout: float = 0.2,
        use_norm: bool = False,
    ) -> None:
        super().__init__()
        self.in_size, self.head_size, self.num_heads, self.use_norm = (
            in_size,
            head_size,
            num_heads,
            use_norm,
        )
        width, heads = head_size * num_heads, range(num_heads)
        self.linear_k, self.linear_q, self.linear_v = (
            TypedLinear(in_size, width, num_ntypes) for _ in "kqv"
        )
        self.linear_a = TypedLinear(width, width, num_ntypes)
        self.relation_pri = nn.ParameterList([nn.Parameter(torch.ones(num_etypes)) for _ in heads])
        self.relation_att, self.relation_msg = (
            nn.ModuleList([TypedLinear(head_size, head_size, num_etypes) for _ in heads])
            for _ in "am"
        )
        self.skip, self.drop = nn.Parameter(torch.ones(num_ntypes)), nn.Dropout(dropout)
        if use_norm:
            self.norm = nn.LayerNorm(width)
        if in_size != width:
            self.residual_w = nn.Parameter(nn.init.xavier_uniform_(torch.empty(in_size, width)))

    def forward(
        self, g: DGLGraph, x: Tensor, ntype: Tensor, etype: Tensor, *, presorted: bool = False
    ) -> Any:
        """Keys and values are made once for each pair of a source and an edge type."""
        edges, count = g._edges_of(), len(self.relation_pri[0])
        check_range("etype", etype, count, DGLError)
        own, own_types = x[: edges.num_dst], ntype[: edges.num_dst]
        pairs, of_edge = (edges.src.long() * count + etype).unique(return_inverse=True)
        sources, kinds = pairs // count, ew.Index(pairs % count, count)
        heads = self.num_heads, self.head_size

        def of_pairs(linear: Any, by_head: Any) -> Tensor:
            rows = ew.gather(linear(x, ntype), sources).unflatten(1, heads)
            return torch.stack([layer(rows[:, n], kinds) for n, layer in enumerate(by_head)], 1)

        priors = ew.gather(torch.stack([*self.relation_pri], 1), kinds)[..., None]
        y = ew.dot_attention(
            ew.Graph.from_coo(of_edge, edges.dst, len(pairs), edges.num_dst),
            self.linear_q(own, own_types).unflatten(1, heads),
            of_pairs(self.linear_k, self.relation_att) * priors,
            of_pairs(self.linear_v, self.relation_msg),
        )
        y = self.drop(self.linear_a(y.flatten(1), own_types))
        share = ew.gather(self.skip.sigmoid(), own_types)[:, None]
        y = y * share + (own if own.shape == y.shape else own @ self.residual_w) * (1 - share)
        return self.norm(y) if self.use_norm else y


class GatedGraphConv(nn.Module):
    def __init__(
        self, in_feats: int, out_feats: int, n_steps: int, n_etypes: int, bias: bool = True
    ) -> None:
        super().__init__()
        if out_feats < in_feats:
            raise DGLError(f"out_feats, {out_feats}, is less than in_feats, {in_feats}")
        self._out_feats, self._n_steps = out_feats, n_steps
        self.linears: Any = nn.ModuleList(
            [nn.Linear(out_feats, out_feats) for _ in range(n_etypes)]
        )
        self.gru = nn.GRUCell(out_feats, out_feats, bias=bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.gru.reset_parameters()
        for linear in self.linears:
            nn.init.xavier_normal_(linear.weight, gain=RELU_GAIN)
            nn.init.zeros_(linear.bias)

    def forward(self, graph: DGLGraph, feat: Tensor, etypes: Any = None) -> Any:
        edges, y = graph._edges_of(), nn.functional.pad(feat, (0, self._out_feats - feat.shape[1]))
        if len(self.linears) == 1:
            for _ in range(self._n_steps):
                y = self.gru(ew.spmm(edges.graph, self.linears[0](y)), y)
            return y
        if etypes is None:
            raise DGLError("a layer with several edge types needs etypes")
        g = edges.typed(etypes, len(self.linears))
        weights = torch.stack([x.weight.T for x in self.linears])
        biases = ew.aggregate(ew.at_index(g, torch.stack([x.bias for x in self.linears]), etypes))
        for _ in range(self._n_steps):
            y = self.gru(ew.relational_conv(g, y, weights) + biases, y)
        return y


class HeteroGraphConv(nn.Module):
    def __init__(self, mods: Any, aggregate: Any = "sum") -> None:
        super().__init__()
        self.mods = nn.ModuleDict({str(etype): own for etype, own in mods.items()})
        self.aggregate = (
            aggregate if callable(aggregate) else one_of("aggregate", aggregate, *REDUCERS, "stack")
        )
        for own in mods.values():
            if hasattr(own, "set_allow_zero_in_degree"):
                own.set_allow_zero_in_degree(True)

    def forward(
        self, g: DGLGraph, inputs: Any, mod_args: Any = None, mod_kwargs: Any = None
    ) -> Any:
        src, dst = expand_as_pair(inputs, g)
        found: dict[str, list[Tensor]] = {name: [] for name in g.dsttypes}
        for kind in g.canonical_etypes:
            first, name, last = kind
            if first in src and last in dst:
                layer = self.mods[str(kind) if str(kind) in self.mods else name]
                given, more = (mod_args or {}).get(name, ()), (mod_kwargs or {}).get(name, {})
                found[last].append(layer(g[kind], (src[first], dst[last]), *given, **more))
        how = self.aggregate
        return {
            name: how(own, name) if callable(how) else across(how, own)
            for name, own in found.items()
            if own
        }


class HeteroLinear(nn.Module):
    def __init__(self, in_size: dict[Any, int], out_size: int, bias: bool = True) -> None:
        super().__init__()
        self.linears = nn.ModuleDict(
            {str(kind): nn.Linear(n, out_size, bias) for kind, n in in_size.items()}
        )

    def forward(self, feat: dict[Any, Tensor]) -> dict[Any, Tensor]:
        return {kind: self.linears[str(kind)](x) for kind, x in feat.items()}


class HeteroEmbedding(nn.Module):
    def __init__(self, num_embeddings: dict[Any, int], embedding_dim: int) -> None:
        super().__init__()
        self._kinds = [*num_embeddings]
        self.embeds: Any = nn.ModuleDict(
            {str(kind): nn.Embedding(n, embedding_dim) for kind, n in num_embeddings.items()}
        )

    @property
    def weight(self) -> dict[Any, Tensor]:
        return {kind: self.embeds[str(kind)].weight for kind in self._kinds}

    def reset_parameters(self) -> None:
        for own in self.weight.values():
            nn.init.xavier_uniform_(own)

    def forward(self, input_ids: dict[Any, Tensor]) -> dict[Any, Tensor]:
        return {kind: self.embeds[str(kind)](ids) for kind, ids in input_ids.items()}
