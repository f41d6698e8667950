"""The fused typed operations composed of plain ones, for gradients that are differentiated again.

Unlike the fused kernels, these hold a row for each edge or triple.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import _dispatch, _matmul, _ops
from edgewise._graph import Graph
from edgewise._index import Index
from edgewise._primitives import HEAD, MEAN, NEITHER, PARTS
from edgewise._structure import Structure
from edgewise._torch.higher import composed_gradients


def mean_shares(graph: Structure, types: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """1 / the edges of the same destination and type: the slope of a mean in its edge data."""
    sources, destinations, edges = graph.sizes
    shapes = ((sources, 1), (types, 1, 1), (edges,), (destinations, 1))
    ones = tuple([torch.ones(shape, dtype=dtype, device=device) for shape in shapes])
    shares: Tensor = _dispatch.apply("relational_conv_backward", graph, ones, (MEAN, 0, 0, 0, 1))[2]
    return shares


def relational_conv(
    structure: Structure, inputs: Sequence[Any], reduce: int, grad: Tensor, wanted: Sequence[bool]
) -> list[Any]:
    g, types = Graph(structure, grad.device), len(inputs[1])

    def composed(x: Tensor, weight: Tensor, edge_data: Tensor | None) -> Tensor:
        by_type = Index(g.edge_types(), types, ignore_index=-1)
        blocks = weight.unbind(1) if weight.dim() == 4 else (weight,)
        rows = _ops.sddmm(g, x_src=x, op="copy").tensor_split(len(blocks), 1)
        messages = [_matmul.gather_matmul(r, by_type, w) for r, w in zip(rows, blocks, strict=True)]
        out = torch.cat(messages, 1)
        if reduce == MEAN:
            out = out * mean_shares(structure, types, x.dtype, x.device)[:, None]
        return _ops.spmm(g, None, out if edge_data is None else out * edge_data[:, None])

    return composed_gradients(composed, inputs, [grad], wanted)


def _blocks(parts: Sequence[Any]) -> Sequence[Tensor]:
    given = [part for part in parts if part is not None]
    return given[0].unbind(1) if given[0].dim() == 3 else given


def triple_score(
    triples: Tensor,
    inputs: Sequence[Any],
    options: Sequence[int],
    grad: Tensor,
    wanted: Sequence[bool],
) -> list[Any]:
    side = options[0]
    terms = [options[at : at + 4] for at in range(4, len(options), 4)]
    skipped = int(triples.shape[1] == 2 and side == HEAD)
    answer = 0 if side == HEAD else 2

    def composed(*parts: Any) -> Tensor:
        entity = _blocks(parts[:PARTS])
        tables = (entity, _blocks(parts[PARTS:]), entity)

        def rows(term: Sequence[int], slot: int) -> Tensor:
            return _ops.gather(tables[slot][term[slot]], triples[:, slot - skipped])

        def scores(term: Sequence[int]) -> Tensor:
            query = term[3] * rows(term, 2 - answer) * rows(term, 1)
            if side == NEITHER:
                return (query * rows(term, answer)).sum(1)
            return _matmul.grouped_matmul([query], [entity[term[answer]].T])[0]

        return sum(map(scores, terms[1:]), scores(terms[0]))

    return composed_gradients(composed, inputs, [grad], wanted)
