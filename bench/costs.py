"""Costs that must follow the job. Each line gives a call beside what it should be level with.

Usage: costs.py [cache | rewritten]
"""

from __future__ import annotations

import functools
import statistics
from collections.abc import Callable
from typing import Literal
from unittest import mock

import torch
from suite import arguments, load, milliseconds
from torch import Tensor

import edgewise as ew

_PRODUCTS: tuple[Literal["mul", "dot"], ...] = ("mul", "dot")


def show(
    name: str, call: Callable[[], object], peer: str, other: Callable[[], object], turns: int = 5
) -> None:
    rounds = [(milliseconds(call), milliseconds(other)) for _ in range(turns)]
    own, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"{name:44} {own:9.3f} {peer:28} {theirs:9.3f} {own / theirs:7.3f}", flush=True)


def cache() -> None:
    """A training step of a GCN, and the same step without the cache's comparisons."""
    from torch_geometric.nn import GCN

    device = "cuda" if torch.cuda.is_available() else "cpu"
    nodes, edges = load("arxiv-like", device)
    x, labels = torch.randn(nodes, 128, device=device), torch.randint(40, (nodes,), device=device)
    model = ew.pyg.accelerate(GCN(128, 128, 3, 40).to(device))
    optimiser = torch.optim.Adam(model.parameters())

    def step() -> None:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(x, edges), labels).backward()
        optimiser.step()

    def trusting() -> float:
        with (
            mock.patch("edgewise._torch.cache._still_holds", lambda *_: True),
            mock.patch("edgewise._torch.cache._Comparer.queue", lambda *_: None),
            mock.patch("edgewise._torch.cache._Comparer.found_equal", lambda _: True),
        ):
            return milliseconds(step, 30)

    for _ in range(10):
        step()
    rounds = [(milliseconds(step, 30), trusting()) for _ in range(15 if x.is_cuda else 2)]
    own, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"GCN step on {device}: {own:.3f} ms, {theirs:.3f} without comparing: {own / theirs:.3f}")


def rewritten() -> None:
    """Each `forward` of ours, and the layer's own on expressions, with the backward pass."""
    from torch_geometric import nn

    device = "cuda" if torch.cuda.is_available() else "cpu"
    nodes, edges = load("arxiv-like" if device == "cuda" else "pubmed", device)
    x = torch.randn(nodes, 128, device=device, requires_grad=True)
    typed = edges, torch.randint(16, edges.shape[1:], device=device)
    towers = ["mean", "max", "std"], ["identity", "amplification"], edges[1].bincount().bincount()
    cases = [
        (nn.GCNConv(128, 128), (edges,)),
        (nn.LGConv(), (edges,)),
        *[(kind(128, 32, 4), (edges,)) for kind in (nn.GATConv, nn.GATv2Conv, nn.TransformerConv)],
        (nn.RGCNConv(128, 128, 16), typed),
        (nn.FastRGCNConv(128, 16, 16), typed),
        (nn.HeteroLinear(128, 128, 16), (torch.randint(16, (nodes,), device=device),)),
        (nn.PNAConv(128, 128, *towers, towers=4, divide_input=True), (edges,)),
    ]

    def step(forward: Callable[..., Tensor], rest: tuple[Tensor, ...]) -> None:
        forward(x, *rest).square().sum().backward()

    print(f"on {device:41} {'ms':>9} {'beside':28} {'ms':>9}   ratio")
    for layer, rest in cases:
        stock = functools.partial(type(layer).forward, layer)
        ew.pyg.accelerate(layer.to(device))
        ours, own = (
            functools.partial(step, forward, rest)
            for forward in (layer, getattr(layer, "_own_forward", stock))
        )
        # The allocator takes a few steps to settle.
        for run in (ours, own) * 2:
            milliseconds(run)
        show(type(layer).__name__, ours, "its own forward", own, 1)


def ranking(count: int, relations: int) -> Callable[[], object]:
    """All known triples share their head, and all are ranked."""
    entity, relation = torch.randn(256, 1, 8), torch.randn(relations, 1, 8)
    triples = torch.stack([torch.randint(n, (count,)) for n in (1, relations, 256)], 1)
    return lambda: ew.triple_rank(triples, entity, relation, "distmult", known=triples)


def few_rows() -> None:
    strided, dense = torch.randn(128, 1 << 20).T, torch.randn(1 << 20, 128)
    triples = torch.randint(1 << 20, (64, 3))
    calls: dict[str, Callable[[Tensor], object]] = {
        "gather": lambda table: ew.gather(table, triples[:, 0]),
        "triple_score": lambda t: ew.triple_score(triples, t[:, None], t[:, None], "distmult"),
    }
    for name, call in calls.items():
        on_strided, on_dense = (functools.partial(call, table) for table in (strided, dense))
        show(f"{name}, 64 rows of a strided table", on_strided, "a dense table", on_dense)


def plain_product(x: Tensor, src: Tensor, data: Tensor) -> Tensor:
    return x.index_select(0, src) * data


def messages() -> None:
    nodes, edges = load("arxiv-like", "cpu")
    g, weights = ew.Graph.from_edge_index(edges, nodes), torch.rand(edges.shape[1]) + 1
    for width in (3, 16, 128):
        spmm = functools.partial(ew.spmm, g, torch.randn(nodes, width), weights)
        for reduce in ("sum", "max"):
            for op in ("add", "div"):
                own, other = (functools.partial(spmm, op=o, reduce=reduce) for o in (op, "mul"))
                show(f"spmm {op} {reduce}, width {width}", own, "mul", other)
    for order, pairs in (("sorted", edges), ("shuffled", edges[:, torch.randperm(len(weights))])):
        g = ew.Graph.from_edge_index(pairs, nodes)
        for width in (1, 3, 8, 16):
            x, data = torch.randn(nodes, width), torch.randn(len(weights), width)
            for op in _PRODUCTS:
                show(
                    f"sddmm {op}, width {width}, {order} edges",
                    functools.partial(ew.sddmm, g, x_src=x, edge_data=data, op=op),
                    "index_select and a product",
                    functools.partial(plain_product, x, pairs[0], data),
                )


def main(what: str = "") -> None:
    if what == "cache":
        return cache()
    if what == "rewritten":
        return rewritten()
    if what:
        raise SystemExit(__doc__)
    print(f"{'on the CPU':44} {'ms':>9} {'beside':28} {'ms':>9}   ratio")
    for relations in (1, 1000):
        name = f"triple_rank, 40,000 known, {relations} relations"
        show(name, ranking(40_000, relations), "4,000 known", ranking(4000, relations))
    few_rows()
    messages()


if __name__ == "__main__":
    main(*arguments())
