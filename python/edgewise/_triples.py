"""Scores and ranks of knowledge-graph triples, which are [B, 3] as (head, relation, tail).

A table is one array, [rows, blocks, D], or a list with [rows, D] for each of up to 8 blocks. A
score is a sum of terms (head block, relation block, tail block, sign), each the signed sum over D
of head * relation * tail. "distmult", "complex", "simple" and "autosf" name the usual ones.
"transe", "transe_l2" and "rotate" score by minus a distance. RotatE's entities have two blocks,
real and imaginary, and its relations one of angles.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Literal

from edgewise import _core
from edgewise._arrays import as_array, as_index, beside, home_of, rows_of
from edgewise._dispatch import apply
from edgewise._errors import ArgumentError
from edgewise._ops import Array, choice
from edgewise._structure import INDEX, Structure

Terms = str | Sequence[Sequence[int]]
Side = Literal["tail", "head"]

#: The most arrays that a table comes in, as EW_MAX_PARTS.
PARTS = 8
_MOST_TERMS = 256
_LISTS = (list, tuple)
_NAMES = ("distmult", "complex", "simple", "autosf", "transe", "transe_l2", "rotate")
_PRESETS = tuple(tuple(_core.preset_terms(name)) for name in _NAMES)
#: By the sign of their one term.
DISTANCES = {terms[0][3]: name for name, terms in zip(_NAMES[4:], _PRESETS[4:], strict=True)}


def _parts(name: str, table: Any) -> tuple[Any, ...]:
    listed = isinstance(table, _LISTS) and len(table) > 0 and hasattr(table[0], "shape")
    parts = tuple([as_array(part) for part in table]) if listed else (as_array(table),)
    if len(parts) > PARTS:
        raise ArgumentError(
            f"{name} comes in {len(parts)} arrays; stack more than {PARTS} into one"
        )
    for part in parts:
        rows_of(name, part)
    return parts + (None,) * (PARTS - len(parts))


def _numbers(terms: Terms) -> tuple[int, ...]:
    listed = _PRESETS[choice("terms", terms.lower(), _NAMES)] if isinstance(terms, str) else terms
    if len(listed) > _MOST_TERMS:
        raise ArgumentError(f"there are {len(listed)} terms, but at most {_MOST_TERMS} are served")
    numbers: list[int] = []
    for term in listed:
        if not hasattr(term, "__len__") or len(term) != 4:
            raise ArgumentError(f"a term is {term!r}, but needs three blocks and a sign")
        numbers += [n if isinstance(n, int) else operator.index(n) for n in term]
    return tuple(numbers)


def _apply(
    call: _core.Operator[...],
    triples: Any,
    entity: Any,
    relation: Any,
    terms: Terms,
    side: str,
    *known: Any,
) -> tuple[Any, ...]:
    tables = _parts("entity", entity) + _parts("relation", relation)
    ids, *filters = [beside(as_index(given), home_of(tables[0])) for given in (triples, *known)]
    structure = Structure(ids, INDEX, (rows_of("triples", ids),))
    return apply(call, structure, *tables, *filters, side, _numbers(terms))


def triple_score(
    triples: Any, entity: Array | Sequence[Array], relation: Array | Sequence[Array], terms: Terms
) -> Array:
    """The score of each triple, [B], without gathering its rows."""
    out: Array = _apply(_core.triple_score, triples, entity, relation, terms, "neither")[0]
    return out


def triple_score_all(
    triples: Any,
    entity: Array | Sequence[Array],
    relation: Array | Sequence[Array],
    terms: Terms,
    *,
    side: Side = "tail",
) -> Array:
    """[B, entities]: the scores with each entity on `side`, whose column may be left out."""
    choice("side", side, ("tail", "head"))
    out: Array = _apply(_core.triple_score, triples, entity, relation, terms, side)[0]
    return out


def triple_rank(
    triples: Any,
    entity: Array | Sequence[Array],
    relation: Array | Sequence[Array],
    terms: Terms,
    *,
    side: Side = "tail",
    known: Any = None,
) -> tuple[Array, Array]:
    """The optimistic and the pessimistic rank of each triple, from 1, in bounded memory.

    Its rivals have any other entity on `side`, unless that makes one of the `known` triples. Ties
    are exact, and a NaN ranks last.
    """
    choice("side", side, ("tail", "head"))
    optimistic, pessimistic = _apply(
        _core.triple_rank, triples, entity, relation, terms, side, known
    )
    return optimistic, pessimistic
