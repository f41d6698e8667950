"""An expression with the call that made it, so that it can be made again."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor

from edgewise._errors import ArgumentError
from edgewise._expr.value import Expression
from edgewise._torch import private, turned


class Node:
    """Once the rows of an operand have been stored, its gradient has to pass through those."""

    #: A function's name, its arguments and keywords with nodes for tensors, and which result.
    recipe: tuple[str, Any, Any, int | None] | None = None
    tensor: Any = None
    rows: Tensor | None = None
    version = depth = 0
    has_run = is_used = False
    views: tuple[weakref.ref[Node], ...] = ()

    def __init__(self, m: Expression, axis: int) -> None:
        self.m, self.axis = m, axis

    def operands(self) -> list[Node]:
        return [] if self.recipe is None else found_in(self.recipe[1:3], Node)

    def alive(self) -> Any:
        return self.tensor and self.tensor()

    def ancestors(self) -> Iterator[Node]:
        seen, waiting = set(), self.operands()
        while waiting:
            node = waiting.pop()
            if node not in seen:
                seen.add(node)
                yield node
                waiting += node.operands() if node.rows is None else []

    def current(self, known: dict[Node, Expression]) -> Expression:
        """Its expression, which reads the rows of those operands that have been stored since."""
        if self in known:
            return known[self]
        m = self.m
        if self.rows is not None and self.version == private.version_of(self.rows):
            m = m if m._boolean else Expression._of_rows(m._graph, self.rows.movedim(self.axis, 0))
        elif self.recipe and any([x.current(known) is not x.m for x in self.operands()]):
            name, given, more, part = self.recipe
            made = ruled(name, given, more, lambda node: known[node])
            m = m if made is None else made if part is None else made[part]
        known[self] = m
        return m


def found_in(value: Any, kind: Any) -> list[Any]:
    found = []
    for x in value.values() if type(value) is dict else value:
        if isinstance(x, kind):
            found.append(x)
        elif type(x) in (tuple, list, dict) and x:
            found += found_in(x, kind)
    return found


def mapped(x: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    if type(x) in (tuple, list):
        return type(x)([mapped(item, kind, change) for item in x])
    if type(x) is dict:
        return {key: mapped(item, kind, change) for key, item in x.items()} if x else x
    return change(x) if isinstance(x, kind) else x


def ruled(name: str, given: Any, more: Any, expression: Callable[[Node], Expression]) -> Any:
    nodes = found_in((given, more), Node)
    lead = expression(nodes[0])
    if name == "softmax by":
        return lead._shaped(f"softmax_strict(a, {given[1]})")
    # PyTorch's own function serves what a rule cannot, or says what is wrong with it.
    try:
        if any([node.axis for node in nodes]):
            return turned.ruled(name, given, more, nodes, expression)
        return lead._ruled(name, *mapped((given, more), Node, expression))
    except (ArgumentError, TypeError, AttributeError):
        return None


def as_built(node: Node) -> Expression:
    return node.m
