"""Attention composed of plain operations, for gradients that are differentiated again.

Unlike the fused kernels, GATv2 then holds a row for each edge.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from edgewise import _core, _ops
from edgewise._dispatch import apply
from edgewise._gradients import Arrays, Past
from edgewise._graph import Graph
from edgewise._structure import Structure
from edgewise._torch.higher import composed_gradients


def _kept(graph: Structure, like: Tensor, offset: Any, options: Sequence[Any]) -> Tensor:
    """What dropout multiplies each weight by. Equal scores leave no other weight at 0."""
    sources, destinations = graph.sizes[:2]
    heads, dropout = like.shape[1], options[1]
    zeros = [
        torch.zeros(s, dtype=like.dtype, device=like.device)
        for s in ((sources, heads, 0), (sources, heads), (destinations, heads))
    ]
    weights: Tensor = apply(_core.gat, graph, *zeros, None, offset, 0.0, *options[1:3], 1)[1]
    return (weights > 0).to(like.dtype) * (1 / (1 - dropout) if dropout < 1 else 0.0)


def _scores(name: str, g: Graph, operands: Sequence[Tensor], bias: Any, factor: float) -> Tensor:
    a, b, c = operands
    if name == "gat":
        sums = _ops.sddmm(g, x_src=b, x_dst=c, op="add")
        sums = sums if bias is None else sums + bias
        return leaky_relu(sums, factor).masked_fill(sums == -math.inf, -math.inf)
    if name == "gatv2":
        scores = (leaky_relu(_ops.sddmm(g, x_src=a, x_dst=b, op="add"), factor) * c).sum(2)
    else:
        scale = max(a.shape[2], 1) ** -0.5 if math.isnan(factor) else factor
        scores = _ops.sddmm(g, x_src=b, x_dst=a) * scale
    result: Tensor = scores if bias is None else scores + bias
    return result


def gradients(past: Past, grad: Tensor, *further: Any) -> Arrays:
    name, graph, options, inputs, wanted = (
        past.name,
        past.structure,
        past.options,
        past.saved,
        past.wanted[:4],
    )
    g, grads = Graph(graph), [grad, further[0] if options[3] else None]

    def composed(a: Tensor, b: Tensor, c: Tensor, bias: Tensor | None) -> Sequence[Tensor]:
        weights = _ops.edge_softmax(g, _scores(name, g, (a, b, c), bias, options[0]))
        if options[1] > 0:
            weights = weights * _kept(graph, weights, inputs[4], options)
        out = _ops.spmm(g, c if name == "dot_attention" else a, weights[:, :, None])
        return [out, weights][: len(grads)]

    # The weights do not depend on the values of GAT and dot attention.
    only_values = sum(wanted) == 1 and name != "gatv2" and wanted[0 if name == "gat" else 2]
    grads = grads[:1] if grads[1] is None or only_values else grads
    return *composed_gradients(composed, inputs[:4], grads, wanted), None
