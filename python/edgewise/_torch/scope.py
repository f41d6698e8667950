"""Where gathers become expressions for code that knows only tensors."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from edgewise import _ops
from edgewise._arrays import as_array
from edgewise._expr import texts
from edgewise._expr.built import OWN_ROWS, ROWS, number
from edgewise._expr.leaves import leaf_of
from edgewise._expr.value import Expression
from edgewise._graph import Graph
from edgewise._structure import Structure

_OF_SPMM = ("sum", "mean", "max", "min")


class Scope:
    """This one hands out expressions as they are, which compilers and torch.func can follow."""

    is_open = True
    #: Indices whose memory may change unseen, each with a copy of it.
    lent: tuple[tuple[Tensor, Tensor], ...] = ()

    def offered(self, m: Expression, axis: int = 0, original: Tensor | None = None) -> Any:
        """What the user's code gets for m, with its edges on that axis; None if nothing serves.
        `original` is a tensor of the user's that it stands for."""
        return m if axis == 0 else None

    def announced(self, end: Any) -> Any:
        """What the user's code gets for an End."""
        return end

    def held(self, array: Tensor, role: str) -> Tensor:
        """What an expression reads in place of a tensor that the user may go on to change."""
        return array

    def taken(self, x: Any, graph: Structure, axis: int) -> Expression | None:
        """The expression behind a value, if it has one on that graph and axis."""
        return x if isinstance(x, Expression) and axis == 0 and x._lies_on(graph) else None

    def run(self, m: Expression, text: str) -> tuple[Any, ...]:
        return m._run(text)

    def note(self, what: str) -> None:
        """That a function has been fused."""

    def note_stored(self, x: Any, why: str) -> None:
        """That x has a row for each edge in memory."""

    def reduced(
        self, x: Any, graph: Structure, reductions: tuple[str, ...], by: str = "dst", axis: int = 0
    ) -> list[Tensor]:
        """Of an expression or a tensor that has its edges on that axis."""
        m = self._message(x, graph, axis)
        how: Any = reductions[0]
        if m._text in (ROWS, OWN_ROWS) and len(reductions) == 1 and how in _OF_SPMM:
            g = Graph(graph)
            results = [_ops.spmm(g if by == "dst" else g.T, None, m._arrays()[0], reduce=how)]
        else:
            results = list(self.run(m, texts.reduced(m._text, reductions, by))[: len(reductions)])
        for one in reductions:
            self.note(one)
        return [y.movedim(0, axis).contiguous() for y in results] if axis else results

    def computed(self, x: Any, graph: Structure, form: str, shared: Any, axis: int) -> Tensor:
        """As `reduced`, by a text in which x is `a`, and numbers or shared tensors the next."""
        m = self._message(x, graph, axis)
        parts = [
            ("$0", (leaf_of(y, "shared"),)) if isinstance(y, Tensor) else number(y) for y in shared
        ]
        whole = m._build(form, (m, *parts))
        y: Tensor = self.run(whole, whole._text)[0]
        return y.movedim(0, axis).contiguous() if axis else y

    def _message(self, x: Any, graph: Structure, axis: int) -> Expression:
        m = self.taken(x, graph, axis)
        if m is None:
            rows = as_array(x)
            m = Expression._of_rows(graph, rows.movedim(axis, 0) if axis else rows, OWN_ROWS)
        return m
