"""An expression's text and arrays: how a larger one is built, and how one is run."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgewise import _core, _frameworks
from edgewise._arrays import Pending, dtype_name, is_torch
from edgewise._dispatch import apply
from edgewise._errors import ArgumentError
from edgewise._expr import texts
from edgewise._expr.leaves import (
    FLOATS,
    Leaf,
    arrays_of,
    detached,
    dtype_like,
    is_same,
    leaf_of,
    placed,
    seed_like,
)
from edgewise._structure import DTYPES, Structure

#: Edge data from the caller, and the rows that a framework's function has given.
ROWS, OWN_ROWS = "t0 = $0[edge]; t0", "t1 = $0[edge]; t1"
# Past these, the operands are evaluated first: second derivatives need several times as much.
_MOST_LEAVES = 24
_LONGEST_TEXT = 40_000


class Built(Pending):
    #: Its rows, if the caller has a view of them. Each use takes them as they then are.
    _exposed: Any = None

    def __init__(
        self,
        graph: Structure,
        text: str,
        leaves: tuple[Leaf, ...],
        row: tuple[int, ...],
        dtype: int,
    ) -> None:
        self._graph, self._text, self._leaves, self._row, self._dtype = (
            graph,
            text,
            leaves,
            row,
            dtype,
        )
        self._boolean = False
        #: Its views share the list. It counts their changes in place, and then has the rows that
        #: the caller has a view of, each with a copy.
        self._changes: list[Any] = [0]
        self._seen = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._graph.sizes[2], *self._row)

    @property
    def ndim(self) -> int:
        return len(self._row) + 1

    @property
    def dtype(self) -> Any:
        return dtype_like(self._leaves[0].array, "bool" if self._boolean else DTYPES[self._dtype])

    @property
    def device(self) -> Any:
        return self._leaves[0].array.device

    @property
    def is_cuda(self) -> Any:
        return self._leaves[0].array.is_cuda

    @property
    def requires_grad(self) -> bool:
        return not self._boolean and any(x.array.requires_grad for x in self._leaves)

    @property
    def size(self) -> Any:
        if not is_torch(self._leaves[0].array):
            return int(np.prod(self.shape))
        return self._size

    def _size(self, dim: int | None = None) -> Any:
        if dim is not None:
            return self.shape[dim]
        torch = _frameworks.torch
        return self.shape if torch.is_dynamo_compiling() else torch.Size(self.shape)

    def dim(self) -> int:
        return self.ndim

    def is_floating_point(self) -> bool:
        return not self._boolean

    def __repr__(self) -> str:
        return f"Expression(shape={self.shape}, dtype={dtype_name(self)})"

    # ---- Building ----

    def _lies_on(self, graph: Structure) -> bool:
        return graph.array is self._graph.array and graph.form == self._graph.form

    def _check_graph(self, graph: Structure) -> None:
        if not self._lies_on(graph):
            raise ArgumentError(
                f"expressions of two graphs meet, of {self._graph.sizes[2]} and {graph.sizes[2]} "
                "edges; make both from one Graph, or pass one through ew.evaluate"
            )

    def _make_current(self) -> None:
        if self._exposed is not None:
            self._leaves = (leaf_of(self._exposed, "edges"),)
        watched = [pair for pair in self._changes[1:] if pair[0] is not self._exposed]
        if self._seen != self._changes[0] or any([_differ(*pair) for pair in watched]):
            raise ArgumentError(
                "another view of this expression was changed in place; clone it first"
            )

    def _build(self, form: str, parts: Sequence[Any], sizes: tuple[int, ...] = (0, 0, 1)) -> Any:
        """Of expressions, and of leaves with their texts. None for a dense product."""
        leaves: list[Leaf] = []
        numbered, length = [], 0
        for part in parts:
            if isinstance(part, Built):
                self._check_graph(part._graph)
                part._make_current()
                text, own = part._text, part._leaves
            else:
                text, own = part
            numbers, known = [], len(leaves)
            for leaf in own:
                at = 0
                while at < known and not is_same(leaves[at], leaf):
                    at += 1
                numbers.append(at if at < known else len(leaves))
                if at == known:
                    leaves.append(leaf)
            numbered.append((text, tuple(numbers)))
            length += len(text)
        if len(leaves) > _MOST_LEAVES or length > _LONGEST_TEXT:
            large = [isinstance(x, Built) and x._text != ROWS and not x._boolean for x in parts]
            if any(large):
                cut = [
                    self._of_rows(self._graph, x._evaluated()) if is_large else x
                    for x, is_large in zip(parts, large, strict=True)
                ]
                return self._build(form, cut, sizes)
        held, kinds = tuple(leaves), tuple([leaf.kind for leaf in leaves])
        if is_torch(held[0].array):
            torch = _frameworks.torch
            held = held if torch.is_grad_enabled() else detached(held)
            # After a graph break, the compiler may take the numbers in an object for variables.
            if torch.is_dynamo_compiling():
                kinds = tuple([(_fixed(kind[:1])[0], _fixed(kind[1])) for kind in kinds])
        text, row, dtype, is_dense = texts.composed(form, tuple(numbered), kinds, sizes)
        return None if is_dense else type(self)(self._graph, text, held, row, dtype)

    def _shaped(self, form: str) -> Any:
        made = self._build(form, (self,))
        made._boolean = self._boolean and not made._dtype
        return made

    def _view(self, form: str) -> Any:
        made = self._shaped(form)
        made._changes, made._seen = self._changes, self._seen
        return made

    def _detached(self) -> Any:
        made = self._view("a")
        made._leaves = detached(made._leaves)
        return made

    def _each(
        self, form: str, operands: Sequence[Any], is_test: bool = False, whole: bool = False
    ) -> Any:
        """Arrays join by the frameworks' rule of broadcasting, or if `whole` as edge data."""
        rank = max(
            [0 if isinstance(x, (int, float)) else len(getattr(x, "shape", ())) for x in operands]
        )
        dtypes = [x._dtype for x in operands if isinstance(x, Built) and x._dtype]
        parts: list[Any] = []
        for x in operands:
            if isinstance(x, Built):
                parts.append(x if x.ndim == rank else None)
            elif isinstance(x, (int, float, np.generic)):
                parts.append(number(x))
            else:
                parts.append(self._joining(x, rank, DTYPES[dtypes[0]] if dtypes else "", whole))
            if parts[-1] is None:
                return None
        made = self._build(form, parts)
        made._boolean = is_test
        return made if is_test or made._dtype else None

    def _joining(self, x: Any, rank: int, dtype: str, whole: bool) -> Any:
        """An array's text and leaves, or None. Its integers become `dtype`."""
        x = x._evaluated() if isinstance(x, Pending) else x
        like, name = self._leaves[0].array, dtype_name(x)
        converts = dtype and name.startswith(("int", "uint", "bool"))
        if not hasattr(x, "shape") or not (name in FLOATS or converts):
            return None
        x = placed(x, like, dtype_like(like, dtype or name))
        if len(x.shape) < rank:
            return "$0", (leaf_of(x, "shared"),)
        if x.shape[0] == 1 and not whole:
            lengths = "".join([f", {operator.index(n)}" for n in x.shape[1:]])
            return f"reshape($0{lengths})", (leaf_of(x, "shared"),)
        return (ROWS, (leaf_of(x, "edges"),)) if x.shape[0] == self.shape[0] else None

    def _times(self, weight: Any) -> Any:
        if dtype_name(weight) not in FLOATS or self._boolean:
            return None
        form, like = "a @ b", self._leaves[0].array
        narrow = _frameworks.torch.autocast_dtype(like.device) if is_torch(like) else None
        if narrow is not None and self._dtype != DTYPES.index("float64"):
            name = FLOATS[str(narrow).split(".")[-1]]
            form = f"{name}(a) @ {name}(b)"
        shared = "$0", (leaf_of(placed(weight, like, None), "shared"),)
        return self._build(form, (self, shared), texts.proportions(self._graph))

    def _dropped(self, rate: float, rng_seed: Any) -> Any:
        seed = leaf_of(seed_like(self._leaves[0].array, rng_seed), "shared")
        return self._build("dropout(a, b, c)", (self, number(rate), ("$0", (seed,))))

    def _softmax(self, graph: Structure, by: str, log: bool) -> Any:
        self._check_graph(graph)
        if not log:
            return self._shaped(f"softmax(a, {by})")
        mass = f"mass(a, {by})"
        return self._shaped(f"a - peak(a, {by})[{by}] - log(where({mass} == 0, 1, {mass}))[{by}]")

    def _become(self, other: Built) -> None:
        self._text, self._leaves, self._dtype = other._text, other._leaves, other._dtype

    # ---- Running ----

    def _arrays(self) -> list[Any]:
        self._make_current()
        return arrays_of(self._leaves)

    def _run(self, text: str) -> tuple[Any, ...]:
        return apply(_core.expression, self._graph, *self._arrays(), text)

    def _expression(self) -> Any:
        return self

    def _evaluated(self) -> Any:
        """Its rows, which may be an input itself."""
        if self._text == OWN_ROWS:
            return self._arrays()[0]
        rows = self._run(self._text)[0]
        return rows != 0 if self._boolean else rows

    @classmethod
    def _of_rows(cls, graph: Structure, array: Any, text: str = ROWS) -> Any:
        leaf = leaf_of(array, "edges")
        return cls(graph, text, (leaf,), leaf.kind[1][1:], leaf.kind[0])


def _differ(a: Any, b: Any) -> bool:
    """NaN is like NaN."""
    return bool(((a != b) & ((a == a) | (b == b))).any())


def same(x: Any, m: Any) -> bool:
    """PyTorch's compiler cannot compare identities of different kinds."""
    return isinstance(x, Built) and x is m


def number(x: Any) -> tuple[str, tuple[Leaf, ...]]:
    """As a part. Formatting is the one way to a symbolic number's text that compilers trace."""
    return f"{float(x)}", ()


def _fixed(numbers: Sequence[Any]) -> tuple[int, ...]:
    return tuple([operator.index(n) for n in numbers])
