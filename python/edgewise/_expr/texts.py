"""What the library makes of expressions' texts, remembered by the shapes of their inputs' rows."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from edgewise import _core
from edgewise._structure import DTYPES, Structure

# As ew_derivation.
SAVING, BACKWARD, FORWARD, EXPLAINED = range(4)
#: A dtype's number and a shape, in which a count of rows is 0.
Kind = tuple[int, tuple[int, ...]]

_SHARED = 1
_remembered = functools.lru_cache(1 << 12)
_compose = _remembered(_core.compose_text)
derived = _remembered(_core.derive_text)
outline = _remembered(_core.outline_text)


@functools.cache
def _number_of(dtype: Any) -> int:
    name = str(dtype).split(".")[-1]
    return DTYPES.index(name) if name in DTYPES else 0


def composed(
    form: str, parts: Any, kinds: tuple[Kind, ...], sizes: tuple[int, ...]
) -> tuple[str, tuple[int, ...], int, bool]:
    """The text, its row's shape, its dtype, and whether it is a dense product over the edges."""
    return _compose(form, parts, kinds, sizes)


def reduced(text: str, reductions: tuple[str, ...], by: str) -> str:
    """Of a text that `composed` gave, which ends with the name of its result."""
    statements, _, name = text.rpartition("; ")
    return f"{statements}; " + ", ".join(f"{how}({name}, {by})" for how in reductions)


def proportions(graph: Structure) -> tuple[int, ...]:
    """Small sizes that compare as the graph's do. A tracer's are taken to have few nodes."""
    sources, destinations, edges = graph.sizes[:3]
    if type(sources) is not int or type(destinations) is not int or type(edges) is not int:
        return 0, 0, 1
    return int(sources >= edges), int(destinations >= edges), 1


def saving(
    text: str, graph: Structure, inputs: Sequence[Any], wanted: Sequence[bool]
) -> tuple[str, tuple[Kind, ...], tuple[int, ...]]:
    """The text with the further results that its gradients read, and what else derives those."""
    kinds = tuple(
        [
            (
                _number_of(x.dtype),
                (0, *map(int, x.shape[1:])) if role != _SHARED else (*map(int, x.shape),),
            )
            for x, role in zip(inputs, outline(text)[0], strict=False)
        ]
    )
    sizes = proportions(graph)
    return derived(SAVING, text, kinds, sizes, _used(text, tuple(wanted)))[0], kinds, sizes


@_remembered
def _used(text: str, wanted: tuple[bool, ...]) -> tuple[bool, ...]:
    return tuple(want and role > 0 for want, role in zip(wanted, outline(text)[0], strict=False))


@_remembered
def backward(
    options: Any, wanted: tuple[bool, ...], given: tuple[bool, ...]
) -> tuple[str, tuple[int, ...], tuple[bool, ...]]:
    """From what `saving` gave, and which results have a gradient: the text of the gradients, its
    inputs as ew_expression_derive picks them, and whose gradients they are."""
    used = _used(options[0], wanted)
    text, picks = derived(BACKWARD, *options, used + given) if any(used) else ("", ())
    return text, picks, used
