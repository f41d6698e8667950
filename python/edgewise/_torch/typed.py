"""The fused typed operations composed of plain ones, for gradients that are differentiated again.

Unlike the fused kernels, these hold a row for each edge or triple.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import _core, _matmul, _ops
from edgewise._dispatch import apply
from edgewise._gradients import Arrays, Past
from edgewise._graph import Graph
from edgewise._index import Index
from edgewise._structure import Structure
from edgewise._torch.higher import composed_gradients
from edgewise._triples import DISTANCES, PARTS


def mean_shares(graph: Structure, dtype: torch.dtype, device: torch.device) -> Tensor:
    """1 / the edges of the same destination and type: the slope of a mean in its edge data."""
    sources, destinations, edges, types = graph.sizes
    shapes = ((sources, 1), (types, 1, 1), (edges,), (destinations, 1))
    x, weight, data, grad = [torch.ones(shape, dtype=dtype, device=device) for shape in shapes]
    shares: Tensor = apply(_core.relational_conv_backward, graph, x, weight, data, grad, "mean", 4)[
        2
    ]
    return shares


def relational_conv(past: Past, grad: Tensor) -> Arrays:
    g, types = Graph(past.structure), past.structure.sizes[3]

    def composed(x: Tensor, weight: Tensor, edge_data: Tensor | None) -> Arrays:
        by_type = Index(g.edge_types(), types, ignore_index=-1)
        blocks = weight.unbind(1) if weight.dim() == 4 else (weight,)
        rows = _ops.sddmm(g, x_src=x, op="copy").tensor_split(len(blocks), 1)
        messages = [_matmul.gather_matmul(r, by_type, w) for r, w in zip(rows, blocks, strict=True)]
        out = torch.cat(messages, 1)
        if past.options[0] == "mean":
            out = out * mean_shares(past.structure, x.dtype, x.device)[:, None]
        return [_ops.spmm(g, None, out if edge_data is None else out * edge_data[:, None])]

    return composed_gradients(composed, past.saved, [grad], past.wanted)


def _blocks(parts: Sequence[Any]) -> Sequence[Tensor]:
    given = [part for part in parts if part is not None]
    return given[0].unbind(1) if given[0].dim() == 3 else given


def triple_score(past: Past, grad: Tensor) -> Arrays:
    triples, (side, numbers) = past.structure.array, past.options
    terms = [numbers[at : at + 4] for at in range(0, len(numbers), 4)]
    skipped = int(triples.shape[1] == 2 and side == "head")
    answer = 0 if side == "head" else 2

    def composed(*parts: Any) -> Arrays:
        entity = _blocks(parts[:PARTS])
        tables = (entity, _blocks(parts[PARTS:]), entity)

        def rows(term: Sequence[int], slot: int) -> Tensor:
            return _ops.gather(tables[slot][term[slot]], triples[:, slot - skipped])

        def scores(term: Sequence[int]) -> Tensor:
            query = term[3] * rows(term, 2 - answer) * rows(term, 1)
            if side == "neither":
                return (query * rows(term, answer)).sum(1)
            return _matmul.grouped_matmul([query], [entity[term[answer]].T])[0]

        def distances(model: str) -> Tensor:
            moved = rows((0, 0, 0), 1) * (answer - 1)
            blocks = [rows((b, 0, b), 2 - answer) for b in range(len(entity))]
            if model == "rotate":
                (re, im), cos, sin = blocks, moved.cos(), moved.sin()
                query = torch.cat([re * cos - im * sin, re * sin + im * cos], 1)
            else:
                query = blocks[0] + moved
            others = torch.cat(list(entity), 1)
            gap = (
                query - _ops.gather(others, triples[:, 2])
                if side == "neither"
                else query[:, None] - others
            )
            found: Tensor = torch.linalg.vector_norm(gap, 1 if model == "transe" else 2, -1)
            return -found

        if numbers[3] in DISTANCES:
            return [distances(DISTANCES[numbers[3]])]
        return [sum(map(scores, terms[1:]), scores(terms[0]))]

    return composed_gradients(composed, past.saved, [grad], past.wanted)
