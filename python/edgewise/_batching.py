"""vmap. A batch of features joins the axes after the first; any other batch is a call for each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from edgewise._core import Operator
from edgewise._structure import Structure

#: Their columns do not affect each other.
_COLUMNWISE = ("spmm", "sddmm", "softmax", "scatter", "gather")
_MOST_AXES = 8


def folded(
    xp: Any,
    operator: Operator[...],
    structure: Structure,
    arguments: Sequence[Any],
    batched: Sequence[bool],
    run: Callable[[Sequence[Any]], Sequence[Any]],
) -> list[Any] | None:
    """The outputs of one `run` for the whole batch, or None if that cannot be.

    `xp` is the framework. The first axis is the batch, in the inputs so marked and in all outputs.
    """
    inputs, options = arguments[: len(batched)], arguments[len(batched) :]
    alone = [
        SimpleNamespace(shape=tuple(x.shape[1:]), dtype=x.dtype) if flag else x
        for x, flag in zip(inputs, batched, strict=True)
    ]
    ranks = [len(x.shape) for x in alone if x is not None]
    rank, is_backward = max(ranks, default=0), operator.name.endswith("_backward")
    fits = rank > ("dot" in options) and rank < _MOST_AXES and min(ranks) > 0
    if not fits or operator.name.removesuffix("_backward") not in _COLUMNWISE:
        return None
    size = inputs[batched.index(True)].shape[0]

    def fold(name: str, x: Any, flag: bool) -> Any:
        is_weights = name == "edge_data" and x is not None and x.ndim == 1 + flag
        if x is None or (is_weights and not flag and not is_backward):
            return x
        # A gradient would be summed over an axis of 1.
        x = x if flag else xp.broadcast_to(x, (size if is_backward else 1, *x.shape))
        x = xp.moveaxis(x, 0, 1)
        return x.reshape(*x.shape, *[1] * (rank - 1)) if is_weights else x

    outputs = run((*map(fold, operator.inputs, inputs, batched), *options))
    return [
        kind and xp.moveaxis(out, 1, 0).reshape(size, *kind[0])
        for out, kind in zip(outputs, operator.describe(structure, *alone, *options), strict=True)
    ]
