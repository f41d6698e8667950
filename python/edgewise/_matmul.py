"""Products with a weight for each type. N counts rows, R types, S sources and T destinations.

Halves use tensor cores, and so does float32 where PyTorch's switch allows TF32.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from edgewise import _core, _frameworks
from edgewise._arrays import as_array, as_edge_data, beside, home_of, is_torch, rows_of
from edgewise._dispatch import apply
from edgewise._errors import ArgumentError
from edgewise._graph import Graph
from edgewise._index import by_index, by_offsets
from edgewise._ops import Array, edges_of
from edgewise._structure import CHECKED, NONE, Structure


def _product(groups: Structure, x: Any, weight: Any, bias: Any) -> Any:
    if groups.form > CHECKED:
        groups = groups.over(beside(groups.array, home_of(x)))
    return apply(_core.matmul, groups, x, weight, as_array(bias))[0]


def _dense(x: Any, weight: Any, bias: Any) -> Any:
    rows_of("a weight", weight)
    return _product(Structure(None, NONE, (rows_of("an input", x),)), x, weight, bias)


def segment_matmul(x: Array, offsets: Any, weight: Array, bias: Array | None = None) -> Array:
    """Rows `offsets[r]` to `offsets[r + 1]` are multiplied by `weight[r]`, and get `bias[r]`.

    [N, K], [R + 1], [R, K, M] and [R, M] give [N, M]. Offsets rise from 0 to N, and may be on the
    host. An `Index` in their place spares their check, which waits for the device.
    """
    x, weight = as_array(x), as_array(weight)
    rows_of("weight", weight)
    out: Array = _product(by_offsets(offsets, rows_of("x", x)), x, weight, bias)
    return out


def gather_matmul(
    x: Array,
    index: Any,
    weight: Array,
    bias: Array | None = None,
    *,
    ignore_index: int | None = None,
) -> Array:
    """out[i] = `x[i] @ weight[index[i]] + bias[index[i]]`, or 0 for a row of no type."""
    x, weight = as_array(x), as_array(weight)
    rows_of("x", x)
    out: Array = _product(by_index(index, rows_of("weight", weight), ignore_index), x, weight, bias)
    return out


def grouped_matmul(
    inputs: Sequence[Array], weights: Sequence[Array], biases: Sequence[Array | None] | None = None
) -> list[Array]:
    """`inputs[i] @ weights[i] + biases[i]` for each i, with sizes of its own."""
    added = [None] * len(inputs) if biases is None else biases
    if not len(inputs) == len(weights) == len(added):
        counts = f"{len(inputs)} inputs, {len(weights)} weights and {len(added)} biases"
        raise ArgumentError(f"there are {counts}, but they must be as many")
    each = [[*map(as_array, own)] for own in zip(inputs, weights, added, strict=True)]
    found = _frameworks.torch.products(each) if len(each) > 1 and is_torch(each[0][0]) else None
    return found or [_dense(*own) for own in each]


def relational_conv(
    g: Graph,
    x: Array,
    weight: Array,
    edge_data: Array | None = None,
    *,
    reduce: Literal["sum", "mean"] = "sum",
) -> Array:
    """out[v] = the sum of `edge_data[e] * x[u] @ weight[type of e]` over the edges e from u to v.

    [S, K], [R, K, M] and [E] give [T, M]; a block-diagonal weight is [R, B, K / B, M / B]. "mean"
    divides each edge by how many of its type reach its destination. No row is kept for each edge.
    """
    x, weight = as_array(x), as_array(weight)
    rows_of("x", x)
    rows_of("weight", weight)
    data = as_edge_data(edge_data, x)
    out: Array = apply(_core.relational_conv, edges_of(g), x, weight, data, reduce)[0]
    return out
