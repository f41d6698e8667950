"""Messages as researchers write them. Each runs on expressions, and on PyTorch's own rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import edgewise as ew

TYPES, TERMS, HEADS, FEATURES = 474, 20, 4, 8


class Fused:
    def __init__(self, graph: ew.Graph) -> None:
        self.graph = graph

    def src(self, x: Tensor) -> Any:
        return ew.at_src(self.graph, x)

    def dst(self, x: Tensor) -> Any:
        return ew.at_dst(self.graph, x)

    def edge(self, w: Tensor) -> Any:
        return ew.at_edge(self.graph, w)

    def index(self, table: Tensor, index: Tensor) -> Any:
        return ew.at_index(self.graph, table, index)

    def softmax(self, m: Any) -> Any:
        return ew.edge_softmax(self.graph, m)

    def reduce(self, m: Any, *how: Any) -> Sequence[Tensor]:
        return ew.aggregate(m, reduce=how or ("sum",))


class Plain:
    """As PyG does it."""

    def __init__(self, edges: Tensor, nodes: int) -> None:
        self.sources, self.destinations, self.nodes = edges[0], edges[1], nodes

    def src(self, x: Tensor) -> Tensor:
        return x.index_select(0, self.sources)

    def dst(self, x: Tensor) -> Tensor:
        return x.index_select(0, self.destinations)

    def edge(self, w: Tensor) -> Tensor:
        return w

    def index(self, table: Tensor, index: Tensor) -> Tensor:
        return table.index_select(0, index)

    def softmax(self, m: Tensor) -> Tensor:
        weights = (m - self.dst(self.one(m.detach(), "max"))).exp()
        return weights / self.dst(self.one(weights, "sum"))

    def reduce(self, m: Tensor, *how: str) -> Sequence[Tensor]:
        return [self.one(m, one) for one in how or ("sum",)]

    def one(self, m: Tensor, how: str) -> Tensor:
        index = self.destinations.view(-1, *[1] * (m.dim() - 1)).expand_as(m)
        zeros = m.new_zeros(self.nodes, *m.shape[1:])
        if how in ("max", "min"):
            return zeros.scatter_reduce_(0, index, m, f"a{how}", include_self=False)
        if how == "sum":
            return zeros.scatter_add_(0, index, m)
        if how == "mean":
            return self.one(m, "sum") / self.one(m.new_ones(len(m), 1), "sum").clamp(min=1)
        variance = self.one(m * m, "mean") - self.one(m, "mean") ** 2
        return variance.clamp(min=1e-7).sqrt()


def gated(on: Any, k: Tensor, q: Tensor, v: Tensor) -> Any:
    return on.reduce(torch.sigmoid(on.dst(k) + on.src(q)) * on.src(v))


def shifted(on: Any, x: Tensor, e: Tensor) -> Any:
    return on.reduce(torch.relu(on.src(x) + e))


def relation_sum(on: Any, x: Tensor, relation: Tensor, types: Tensor) -> Any:
    return on.reduce(on.src(x) * on.index(relation, types))


def relation_max(on: Any, x: Tensor, relation: Tensor, types: Tensor) -> Any:
    return on.reduce(on.src(x) * on.index(relation, types), "max")


def radial(on: Any, x: Tensor, terms: Tensor, weight: Tensor) -> Any:
    return on.reduce(on.src(x) * (on.edge(terms) @ weight))


def painn(on: Any, phi: Tensor, v: Tensor, terms: Tensor, weight: Tensor, unit: Tensor) -> Any:
    scalar, along, across = (on.src(phi) * (on.edge(terms) @ weight)).chunk(3, 1)
    vector = on.src(v) * along[:, None] + unit[:, :, None] * across[:, None]
    (both,) = on.reduce(torch.cat([scalar[:, None], vector], 1))
    return (both,)


def edge_conv(on: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Any:
    pair = torch.cat([on.dst(x), on.src(x) - on.dst(x)], 1)
    return on.reduce(torch.nn.functional.linear(pair, weight, bias), "max")


def attention(on: Any, q: Tensor, k: Tensor, v: Tensor, e: Tensor, weight: Tensor) -> Any:
    shift = (on.edge(e) @ weight).view(-1, *q.shape[1:])
    scores = (on.dst(q) * (on.src(k) + shift)).sum(2) * q.shape[2] ** -0.5
    return on.reduce(on.softmax(scores)[:, :, None] * (on.src(v) + shift))


def moments(on: Any, a: Tensor, b: Tensor) -> Any:
    return on.reduce(on.dst(a) + on.src(b), "mean", "min", "max", "std")


def energy(on: Any, position: Tensor, x: Tensor, weight: Tensor, centres: Tensor) -> Any:
    distance = (on.src(position) - on.dst(position)).norm(dim=1, keepdim=True)
    terms = torch.exp(-10 * (distance - centres) ** 2)
    return on.reduce(on.src(x) * (terms @ weight) * (0.5 * torch.cos(distance) + 0.5))


class Message(NamedTuple):
    function: Callable[..., Any]
    #: Of its inputs, from the nodes, the edges and the width. A type for each edge is None.
    shapes: Callable[[int, int, int], Sequence[tuple[int, ...] | None]]
    has_ties: bool = False


MESSAGES = {
    "gated": Message(gated, lambda n, e, f: [(n, f)] * 3),
    "shifted": Message(shifted, lambda n, e, f: [(n, f), (e, f)]),
    "relation": Message(relation_sum, lambda n, e, f: [(n, f), (TYPES, f), None]),
    "relation-max": Message(relation_max, lambda n, e, f: [(n, f), (TYPES, f), None], True),
    "radial": Message(radial, lambda n, e, f: [(n, f), (e, TERMS), (TERMS, f)]),
    "painn": Message(
        painn, lambda n, e, f: [(n, 3 * f), (n, 3, f), (e, TERMS), (TERMS, 3 * f), (e, 3)]
    ),
    "edge-conv": Message(edge_conv, lambda n, e, f: [(n, f), (f, 2 * f), (f,)], True),
    "attention": Message(
        attention, lambda n, e, f: [*[(n, HEADS, f // HEADS)] * 3, (e, FEATURES), (FEATURES, f)]
    ),
    "moments": Message(moments, lambda n, e, f: [(n, f)] * 2, True),
}
FORCES = Message(energy, lambda n, e, f: [(n, 3), (n, f), (TERMS, f), (TERMS,)])


def inputs_of(message: Message, nodes: int, edges: int, width: int, **how: Any) -> list[Tensor]:
    return [
        torch.randn(shape, **how).requires_grad_()
        if shape
        else torch.randint(TYPES, (edges,), device=how["device"])
        for shape in message.shapes(nodes, edges, width)
    ]
