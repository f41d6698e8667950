"""Neighbour sampling from 1,024 random seeds with fan-outs 15, 10 and 5, beside pyg-lib on the CPU.

Usage: sample.py [GRAPH]

Both sides give the nodes, the original edge ids and the relabelled edges.
"""

from __future__ import annotations

import itertools
import sys
from typing import Any

import torch
from suite import load, milliseconds

import edgewise as ew

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FANOUTS = [15, 10, 5]


def time_fetching(nodes: int, index: torch.Tensor) -> None:
    table = torch.randn(nodes, 100).pin_memory()
    assert torch.equal(ew.fetch_rows(table, index).cpu(), table[index.cpu()])
    ours = milliseconds(lambda: ew.fetch_rows(table, index))
    theirs = milliseconds(lambda: table.index_select(0, index.cpu()).to(DEVICE))
    rate = len(index) * table[0].nbytes / ours / 1e6
    print(f"its rows of 100 from the host {ours:7.2f} ms, {rate:.0f} GB/s; PyTorch {theirs:.2f} ms")


def main(name: str = "products-like" if DEVICE == "cuda" else "arxiv-like") -> None:
    torch.manual_seed(0)
    nodes, edges = load(name, DEVICE)
    g = ew.Graph.from_edge_index(edges, nodes)
    weight = torch.rand(g.num_edges, device=DEVICE)
    batches = itertools.cycle(torch.randperm(nodes, device=DEVICE).split(1024)[:-1])

    def draw(**options: Any) -> ew.Sample:
        return ew.sample_neighbors(g, next(batches), FANOUTS, **options)

    sample = draw()
    print(f"{name}: {sample}")
    times = {
        "uniform": milliseconds(draw, 30),
        "with its blocks": milliseconds(lambda: draw().blocks, 30),
        "with replacement": milliseconds(lambda: draw(replace=True), 30),
        "by weight": milliseconds(lambda: draw(weight=weight), 30),
        "the subgraph of its nodes": milliseconds(lambda: ew.subgraph(g, sample.nodes), 30),
    }
    for what, time in times.items():
        print(f"{what:29} {time:7.2f} ms")
    if DEVICE == "cuda":
        time_fetching(nodes, sample.nodes)
        return
    from pyg_lib.sampler import neighbor_sample

    offsets, sources, _ = g.to_csr()
    cases: dict[str, dict[str, Any]] = {"uniform": {}, "by weight": {"edge_weight": weight}}
    for what, options in cases.items():

        def peer(options: dict[str, Any] = options) -> Any:
            return neighbor_sample(offsets, sources, next(batches), FANOUTS, csc=True, **options)

        if not 0.8 < len(peer()[0]) / sample.graph.num_edges < 1.25:
            raise SystemExit("pyg-lib draws a sample of another size")
        theirs = milliseconds(peer, 30)
        print(f"pyg-lib, {what:20} {theirs:7.2f} ms: {theirs / times[what]:.1f} times ours")


if __name__ == "__main__":
    main(*sys.argv[1:])
