"""Fused attention. S counts sources, T destinations, E edges and H heads.

Each operation scores every edge and head, takes the softmax over a destination's edges, and sums
the sources' values with those weights. No row is kept for an edge. All three take:

- `edge_bias`, [E, H] or one for all heads. A bias of -inf masks its edge, and a destination with
  no other edge gets zeros.
- `dropout`, the share of weights that are set to 0. `rng_seed` decides which, alike on every
  device. Without one, each call draws afresh from the framework's generator. JAX has none, so its
  traced code gives a key, or an integer that may be traced.
- `return_weights`, to get also the [E, H] weights, after dropout.
"""

from __future__ import annotations

import math
import operator
from typing import Any, Literal, overload

import numpy as np

from edgewise import _core, _frameworks
from edgewise._arrays import (
    as_array,
    as_edge_data,
    borrow,
    home_of,
    is_foreign,
    is_jax,
    is_torch,
    rows_of,
)
from edgewise._dispatch import apply
from edgewise._errors import ArgumentError
from edgewise._graph import Graph
from edgewise._ops import Array, edges_of


def _for_each_head(bias: Any, heads: int) -> Any:
    if bias is None or len(bias.shape) == 0 or tuple(bias.shape[1:]) not in ((), (1,)):
        return bias
    bias = borrow(bias) if is_foreign(bias) else bias
    column = bias.reshape(bias.shape[0], 1)
    if is_jax(bias):
        return column.repeat(heads, 1)
    return (
        column.expand(-1, heads) if is_torch(bias) else np.broadcast_to(column, (len(bias), heads))
    )


def _fresh_seed(operands: tuple[Any, ...]) -> tuple[int, Any]:
    """A seed, or an offset to it on the device, which a captured graph draws anew."""
    for x in operands:
        if is_torch(x):
            return 0, _frameworks.torch.fresh_seed(x.device)
        if is_jax(x) and not home_of(x).device:
            raise ArgumentError("dropout needs rng_seed in code that JAX traces; give it a key")
    if isinstance(home_of(operands[0]), int):
        import cupy

        with operands[0].device:
            return 0, cupy.random.randint(2**62, size=1, dtype="int64")
    return int(np.random.randint(2**62, dtype=np.int64)), None  # noqa: NPY002 (np.random.seed's)


def _needs_gradient(number: Any) -> bool:
    return not isinstance(number, (int, float)) and getattr(number, "requires_grad", False)


def prepared(
    operands: dict[str, Any],
    factor: float | None,
    edge_bias: Any,
    dropout: float,
    rng_seed: int | None,
    return_weights: bool,
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The inputs and the options of an operator."""
    inputs = tuple([as_array(x) for x in operands.values()])
    for given, x in zip(operands, inputs, strict=True):
        rows_of(given, x)
    if _needs_gradient(factor) or _needs_gradient(dropout):
        raise ArgumentError(
            "scale, negative_slope and dropout are numbers, and get no gradient; "
            "to learn a scale, multiply q by it"
        )
    seed: Any = 0 if rng_seed is None else rng_seed
    offset = None
    if is_jax(seed):
        seed, offset = 0, _frameworks.jax.seed_offset(seed)
    if not isinstance(seed, int) and type(seed).__name__ != "SymInt":
        seed = operator.index(seed)
    if rng_seed is None and dropout > 0:
        seed, offset = _fresh_seed(inputs)
    bias = _for_each_head(as_edge_data(edge_bias, inputs[0]), (*inputs[0].shape, 1)[1])
    options = (
        math.nan if factor is None else float(factor),
        float(dropout),
        seed - 2**64 if seed >= 2**63 else seed,
        int(return_weights),
    )
    return (*inputs, bias, offset), options


def _attend(call: _core.Operator[...], g: Graph, *arguments: Any) -> Any:
    inputs, options = prepared(*arguments)
    out, weights, _ = apply(call, edges_of(g), *inputs, *options)
    return (out, weights) if options[3] else out


@overload
def gat(
    g: Graph,
    x: Array,
    score_src: Array,
    score_dst: Array,
    *,
    negative_slope: float = 0.2,
    edge_bias: Array | None = None,
    dropout: float = 0.0,
    rng_seed: int | None = None,
    return_weights: Literal[False] = False,
) -> Array: ...
@overload
def gat(
    g: Graph,
    x: Array,
    score_src: Array,
    score_dst: Array,
    *,
    negative_slope: float = 0.2,
    edge_bias: Array | None = None,
    dropout: float = 0.0,
    rng_seed: int | None = None,
    return_weights: Literal[True],
) -> tuple[Array, Array]: ...
def gat(
    g: Graph,
    x: Any,
    score_src: Any,
    score_dst: Any,
    *,
    negative_slope: float = 0.2,
    edge_bias: Any = None,
    dropout: float = 0.0,
    rng_seed: int | None = None,
    return_weights: bool = False,
) -> Any:
    """The score of edge e from u to v is `leaky_relu(score_src[u] + score_dst[v] + edge_bias[e])`.

    [S, H, D], [S, H] and [T, H] give [T, H, D].
    """
    operands = {"x": x, "score_src": score_src, "score_dst": score_dst}
    return _attend(
        _core.gat, g, operands, negative_slope, edge_bias, dropout, rng_seed, return_weights
    )


@overload
def gatv2(
    g: Graph,
    x_src: Array,
    x_dst: Array,
    att: Array,
    *,
    negative_slope: float = 0.2,
    edge_bias: Array | None = None,
    dropout: float = 0.0,
    rng_seed: int | None = None,
    return_weights: Literal[False] = False,
) -> Array: ...
@overload
def gatv2(
    g: Graph,
    x_src: Array,
    x_dst: Array,
    att: Array,
    *,
    negative_slope: float = 0.2,
    edge_bias: Array | None = None,
    dropout: float = 0.0,
    rng_seed: int | None = None,
    return_weights: Literal[True],
) -> tuple[Array, Array]: ...
def gatv2(
    g: Graph,
    x_src: Any,
    x_dst: Any,
    att: Any,
    *,
    negative_slope: float = 0.2,
    edge_bias: Any = None,
    dropout: float = 0.0,
    rng_seed: int | None = None,
    return_weights: bool = False,
) -> Any:
    """The score is `att . leaky_relu(x_src[u] + x_dst[v]) + edge_bias[e]`, and x_src is summed.

    [S, H, D], [T, H, D] and [H, D] give [T, H, D].
    """
    operands = {"x_src": x_src, "x_dst": x_dst, "att": att}
    return _attend(
        _core.gatv2, g, operands, negative_slope, edge_bias, dropout, rng_seed, return_weights
    )


@overload
def dot_attention(
    g: Graph,
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    edge_bias: Array | None = None,
    dropout: float = 0.0,
    rng_seed: int | None = None,
    return_weights: Literal[False] = False,
) -> Array: ...
@overload
def dot_attention(
    g: Graph,
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    edge_bias: Array | None = None,
    dropout: float = 0.0,
    rng_seed: int | None = None,
    return_weights: Literal[True],
) -> tuple[Array, Array]: ...
def dot_attention(
    g: Graph,
    q: Any,
    k: Any,
    v: Any,
    *,
    scale: float | None = None,
    edge_bias: Any = None,
    dropout: float = 0.0,
    rng_seed: int | None = None,
    return_weights: bool = False,
) -> Any:
    """The score is `scale * q[destination] . k[source] + edge_bias[e]`; by default 1 / sqrt(D).

    [T, H, D], [S, H, D] and [S, H, W] give [T, H, W].
    """
    if scale is not None and scale != scale:
        raise ArgumentError("scale is nan, but must be finite")
    operands = {"q": q, "k": k, "v": v}
    return _attend(
        _core.dot_attention, g, operands, scale, edge_bias, dropout, rng_seed, return_weights
    )
