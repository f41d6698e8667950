"""From the nodes of each graph in a batch to a row for that graph."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

import edgewise as ew
from edgewise._torch.ids import offsets_of, spans
from edgewise.compat.dgl._base import DGLError, one_of
from edgewise.compat.dgl._batching import broadcast, top_rows
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.nn._shared import activated
from edgewise.compat.dgl.ops import segment_reduce, segment_softmax


class SumPooling(nn.Module):
    def forward(self, graph: DGLGraph, feat: Tensor) -> Any:
        return segment_reduce(graph.batch_num_nodes(), feat, "sum")


class AvgPooling(nn.Module):
    def forward(self, graph: DGLGraph, feat: Tensor) -> Any:
        return segment_reduce(graph.batch_num_nodes(), feat, "mean")


class MaxPooling(nn.Module):
    def forward(self, graph: DGLGraph, feat: Tensor) -> Any:
        return segment_reduce(graph.batch_num_nodes(), feat, "max")


class SortPooling(nn.Module):
    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = k

    def forward(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        return top_rows(feat.sort(-1)[0], graph.batch_num_nodes(), self.k, True, -1)[0].flatten(1)


class GlobalAttentionPooling(nn.Module):
    def __init__(self, gate_nn: Any, feat_nn: Any = None) -> None:
        super().__init__()
        self.gate_nn, self.feat_nn = gate_nn, feat_nn

    def forward(self, graph: DGLGraph, feat: Tensor, get_attention: bool = False) -> Any:
        sizes, gate = graph.batch_num_nodes(), self.gate_nn(feat)
        if gate.shape[-1] != 1:
            raise DGLError(f"gate_nn gives {gate.shape[-1]} numbers for a node, but must give 1")
        gate = segment_softmax(sizes, gate)
        y = segment_reduce(sizes, activated(self.feat_nn, feat) * gate)
        return (y, gate) if get_attention else y


class WeightAndSum(nn.Module):
    def __init__(self, in_feats: int) -> None:
        super().__init__()
        self.atom_weighting = nn.Sequential(nn.Linear(in_feats, 1), nn.Sigmoid())

    def forward(self, g: DGLGraph, feats: Tensor) -> Any:
        return segment_reduce(g.batch_num_nodes(), feats * self.atom_weighting(feats))


class Set2Set(nn.Module):
    def __init__(self, input_dim: int, n_iters: int, n_layers: int) -> None:
        super().__init__()
        self.input_dim, self.output_dim, self.n_iters = input_dim, 2 * input_dim, n_iters
        self.lstm = nn.LSTM(self.output_dim, input_dim, n_layers)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.lstm.reset_parameters()

    def forward(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        sizes, state = graph.batch_num_nodes(), None
        y = feat.new_zeros(len(sizes), self.output_dim)
        for _ in range(self.n_iters):
            query, state = self.lstm(y[None], state)
            scores = (feat * broadcast("nodes", graph, query[0])).sum(-1, keepdim=True)
            y = torch.cat(
                [query[0], segment_reduce(sizes, feat * segment_softmax(sizes, scores))], 1
            )
        return y


class MultiHeadAttention(nn.Module):
    """Each row of a set attends to all rows of its other set."""

    def __init__(self, width: int, heads: int, head: int, hidden: int, drops: Any) -> None:
        super().__init__()
        self.heads, self.dropa = (heads, head), nn.Dropout(drops[1])
        self.proj_q, self.proj_k, self.proj_v = (
            nn.Linear(width, heads * head, False) for _ in "qkv"
        )
        self.proj_o = nn.Linear(heads * head, width, False)
        self.ffn, self.droph = _two_layers(width, hidden, drops[0]), nn.Dropout(drops[0])
        self.norm_in, self.norm_inter = nn.LayerNorm(width), nn.LayerNorm(width)
        for own in self.parameters():
            if own.dim() > 1:
                nn.init.xavier_uniform_(own)

    def forward(self, x: Tensor, memory: Tensor, sizes: Tensor, memory_sizes: Tensor) -> Any:
        member = torch.repeat_interleave(sizes)
        counts = memory_sizes[member]
        src = spans(offsets_of(memory_sizes)[member], counts)
        g = ew.Graph.from_csr(offsets_of(counts), src, len(memory))
        q, k, v = (
            own.unflatten(1, self.heads)
            for own in (self.proj_q(x), self.proj_k(memory), self.proj_v(memory))
        )
        y = ew.dot_attention(g, q, k, v, dropout=self.dropa.p * self.training)
        x = self.norm_in(x + self.droph(self.proj_o(y.flatten(1))))
        return self.norm_inter(x + self.ffn(x))


def _two_layers(width: int, hidden: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, width)
    )


def _for_each(rows: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    return rows.repeat(len(sizes), 1), torch.full_like(sizes, len(rows))


class SetAttentionBlock(nn.Module):
    def __init__(self, *shape: Any) -> None:
        super().__init__()
        self.mha = MultiHeadAttention(*shape)

    def forward(self, x: Tensor, sizes: Tensor) -> Any:
        return self.mha(x, x, sizes, sizes)


class InducedSetAttentionBlock(nn.Module):
    def __init__(self, count: int, *shape: Any) -> None:
        super().__init__()
        self.mha = nn.ModuleList([MultiHeadAttention(*shape) for _ in range(2)])
        self.inducing_points = nn.Parameter(nn.init.xavier_uniform_(torch.empty(count, shape[0])))

    def forward(self, x: Tensor, sizes: Tensor) -> Any:
        points, counts = _for_each(self.inducing_points, sizes)
        return self.mha[1](x, self.mha[0](points, x, counts, sizes), sizes, counts)


class PMALayer(nn.Module):
    def __init__(self, count: int, *shape: Any) -> None:
        super().__init__()
        self.mha, self.ffn = (
            MultiHeadAttention(*shape),
            _two_layers(shape[0], shape[3], shape[4][0]),
        )
        self.seed_vectors = nn.Parameter(nn.init.xavier_uniform_(torch.empty(count, shape[0])))

    def forward(self, x: Tensor, sizes: Tensor) -> Any:
        seeds, counts = _for_each(self.seed_vectors, sizes)
        return self.mha(seeds, self.ffn(x), counts, sizes), counts


class SetTransformerEncoder(nn.Module):
    def __init__(
        self,
        d_model: int,
        n_heads: int,
        d_head: int,
        d_ff: int,
        n_layers: int = 1,
        block_type: str = "sab",
        m: Any = None,
        dropouth: float = 0.0,
        dropouta: float = 0.0,
    ) -> None:
        super().__init__()
        is_induced = one_of("block_type", block_type, "sab", "isab") == "isab"
        if is_induced and m is None:
            raise DGLError("block_type='isab' needs m")
        shape = d_model, n_heads, d_head, d_ff, (dropouth, dropouta)
        self.layers = nn.ModuleList(
            InducedSetAttentionBlock(m, *shape) if is_induced else SetAttentionBlock(*shape)
            for _ in range(n_layers)
        )

    def forward(self, graph: DGLGraph, feat: Tensor) -> Tensor:
        for layer in self.layers:
            feat = layer(feat, graph.batch_num_nodes())
        return feat


class SetTransformerDecoder(nn.Module):
    def __init__(
        self,
        d_model: int,
        num_heads: int,
        d_head: int,
        d_ff: int,
        n_layers: int,
        k: int,
        dropouth: float = 0.0,
        dropouta: float = 0.0,
    ) -> None:
        super().__init__()
        shape = d_model, num_heads, d_head, d_ff, (dropouth, dropouta)
        self.pma = PMALayer(k, *shape)
        self.layers = nn.ModuleList(SetAttentionBlock(*shape) for _ in range(n_layers))

    def forward(self, graph: DGLGraph, feat: Tensor) -> Any:
        y, counts = self.pma(feat, graph.batch_num_nodes())
        for layer in self.layers:
            y = layer(y, counts)
        return y.view(len(counts), -1)
