"""Graph attention. Axes between the first and the last count as further heads."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

import edgewise as ew
from edgewise.compat.dgl._base import per_row
from edgewise.compat.dgl._graph import DGLGraph
from edgewise.compat.dgl.nn._shared import RELU_GAIN, NeedsEdges, activated, expand_as_pair


class _Attention(NeedsEdges):
    res_fc: nn.Module | None

    def __init__(self, in_feats: Any, out_feats: int, heads: int, allows: bool) -> None:
        super().__init__()
        self._in_src_feats, self._in_dst_feats = expand_as_pair(in_feats)
        self._out_feats, self._num_heads, self._allow_zero_in_degree = out_feats, heads, allows

    def _linear(self, width: int, bias: bool) -> nn.Linear:
        return nn.Linear(width, self._num_heads * self._out_feats, bias=bias)

    def _vector(self) -> nn.Parameter:
        return nn.Parameter(torch.empty(1, self._num_heads, self._out_feats))

    def _finish(self, drops: tuple[float, float], slope: float, residual: bool, bias: bool) -> None:
        self.feat_drop, self.attn_drop = nn.Dropout(drops[0]), nn.Dropout(drops[1])
        self.leaky_relu, self.res_fc = nn.LeakyReLU(slope), None
        if residual:
            is_alike = self._in_dst_feats == self._num_heads * self._out_feats
            self.res_fc = nn.Identity() if is_alike else self._linear(self._in_dst_feats, bias)

    def _reset(self, *names: str) -> None:
        for own in [getattr(self, name, None) for name in names]:
            if isinstance(own, (Tensor, nn.Linear)):
                nn.init.xavier_normal_(
                    own if isinstance(own, Tensor) else own.weight, gain=RELU_GAIN
                )
            if getattr(own, "bias", None) is not None:
                nn.init.zeros_(own.bias)  # type: ignore[union-attr]

    def _inputs(self, graph: DGLGraph, feat: Any) -> Any:
        dropped = (
            tuple(map(self.feat_drop, feat)) if isinstance(feat, tuple) else self.feat_drop(feat)
        )
        return expand_as_pair(dropped, graph)

    def _heads(self, x: Tensor) -> Any:
        return x.unflatten(-1, (self._num_heads, self._out_feats))

    def _options(self, weighs: bool) -> Any:
        dropout = self.attn_drop.p if self.attn_drop.training else 0.0
        return {
            "negative_slope": self.leaky_relu.negative_slope,
            "dropout": dropout,
            "return_weights": weighs,
        }

    def _result(self, y: Tensor, weights: Any, dst: Tensor, bias: Any, activation: Any) -> Any:
        heads = *dst.shape[1:-1], self._num_heads
        y = y.unflatten(1, heads)
        y = y if self.res_fc is None else y + self._heads(self.res_fc(dst))
        y = activated(activation, y if bias is None else y + self._heads(bias))
        return y if weights is None else (y, weights.unflatten(1, heads)[..., None])


class GATConv(_Attention):
    def __init__(
        self,
        in_feats: Any,
        out_feats: int,
        num_heads: int,
        feat_drop: float = 0.0,
        attn_drop: float = 0.0,
        negative_slope: float = 0.2,
        residual: bool = False,
        activation: Any = None,
        allow_zero_in_degree: bool = False,
        bias: bool = True,
    ) -> None:
        super().__init__(in_feats, out_feats, num_heads, allow_zero_in_degree)
        if isinstance(in_feats, tuple):
            self.fc_src, self.fc_dst = (self._linear(width, False) for width in in_feats)
        else:
            self.fc = self._linear(in_feats, False)
        self.attn_l, self.attn_r = self._vector(), self._vector()
        self._finish((feat_drop, attn_drop), negative_slope, residual, bias)
        has_own = bias and not isinstance(self.res_fc, nn.Linear)
        self.bias = nn.Parameter(torch.empty(num_heads * out_feats)) if has_own else None
        self.activation = activation
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self._reset("fc", "fc_src", "fc_dst", "attn_l", "attn_r", "res_fc")
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(
        self, graph: DGLGraph, feat: Any, edge_weight: Any = None, get_attention: bool = False
    ) -> Any:
        g, (src, dst) = self._edges_of(graph).graph, self._inputs(graph, feat)
        is_shared = hasattr(self, "fc")
        x = self._heads((self.fc if is_shared else self.fc_src)(src))
        if isinstance(feat, tuple):
            own = self._heads((self.fc if is_shared else self.fc_dst)(dst))
        else:
            own = x[: len(dst)] if len(dst) < len(x) else x
        scores = [_scores(*pair).flatten(1) for pair in ((x, self.attn_l), (own, self.attn_r))]
        weighs, x = get_attention or edge_weight is not None, x.flatten(1, -2)
        found = ew.gat(g, x, *scores, **self._options(weighs))
        y, weights = found if weighs else (found, None)
        if weights is not None and edge_weight is not None:
            weights = weights * per_row(edge_weight, weights)
            y = ew.spmm(g, x, weights[..., None])
        return self._result(y, weights if get_attention else None, dst, self.bias, self.activation)


def _scores(x: Tensor, vector: Tensor) -> Any:
    """As one product, which needs no temporary of the size of x."""
    return x.flatten(-2) @ vector.mT.diag_embed().transpose(1, 2).flatten(0, 2)


class GATv2Conv(_Attention):
    def __init__(
        self,
        in_feats: Any,
        out_feats: int,
        num_heads: int,
        feat_drop: float = 0.0,
        attn_drop: float = 0.0,
        negative_slope: float = 0.2,
        residual: bool = False,
        activation: Any = None,
        allow_zero_in_degree: bool = False,
        bias: bool = True,
        share_weights: bool = False,
    ) -> None:
        super().__init__(in_feats, out_feats, num_heads, allow_zero_in_degree)
        self.fc_src = self._linear(self._in_src_feats, bias)
        is_shared = share_weights and not isinstance(in_feats, tuple)
        self.fc_dst = self.fc_src if is_shared else self._linear(self._in_dst_feats, bias)
        self.attn = self._vector()
        self._finish((feat_drop, attn_drop), negative_slope, residual, bias)
        self.activation, self.share_weights = activation, share_weights
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self._reset("fc_src", *["fc_dst"] * (self.fc_dst is not self.fc_src), "attn", "res_fc")

    def forward(self, graph: DGLGraph, feat: Any, get_attention: bool = False) -> Any:
        g, (src, dst) = self._edges_of(graph).graph, self._inputs(graph, feat)
        x = self._heads(self.fc_src(src))
        is_same = self.fc_dst is self.fc_src and not isinstance(feat, tuple)
        own = x[: len(dst)] if is_same else self._heads(self.fc_dst(dst))
        found = ew.gatv2(g, x, own, self.attn[0], **self._options(get_attention))
        y, weights = found if get_attention else (found, None)
        return self._result(y, weights, dst, None, self.activation)
