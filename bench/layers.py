"""Accelerated layers beside PyG's own: forward and backward, 128 features in and out, f32.

Usage: layers.py [gat [GRAPH...] | compiled] [--one-thread]

Memory is the peak beyond the inputs, building the graph included. Attention has 4 heads of 32.
"""

from __future__ import annotations

import copy
import itertools
import statistics
from collections.abc import Callable, Iterator

import torch
from suite import SMALL, arguments, load, milliseconds, must_agree
from torch import Tensor
from torch_geometric.nn import (
    GCN,
    GATConv,
    GATv2Conv,
    GCNConv,
    GraphSAGE,
    SAGEConv,
    TransformerConv,
)

import edgewise as ew

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WIDTH = 128
Batch = tuple[Tensor, Tensor, Tensor]


def on_grid(values: Tensor, steps: int) -> Tensor:
    """Makes attention's scores exact.

    A score that rounds to the other side of 0 has another slope, so two right gradients differ.
    """
    return values.detach().mul_(steps).round_().div_(steps)


def batch_of(nodes: int, edges: Tensor) -> Batch:
    """Features, edges, and the gradient of the output."""
    x, grad = (torch.randn(nodes, WIDTH, device=DEVICE) for _ in range(2))
    return on_grid(x, 8).requires_grad_(), edges, grad


def molecules() -> list[Batch]:
    """Runs of about 128 molecules of nci1, cut where no bond crosses."""
    nodes, edges = load("nci1", DEVICE)
    low, high = edges.aminmax(dim=0)
    steps = torch.bincount(low + 1, minlength=nodes + 1) - torch.bincount(
        high + 1, minlength=nodes + 1
    )
    cuts = (steps.cumsum(0) == 0).nonzero().flatten()[::128].tolist()
    return [
        batch_of(end - start, edges[:, (low >= start) & (high < end)] - start)
        for start, end in itertools.pairwise(cuts)
    ]


def stepper(
    layer: torch.nn.Module, batches: Iterator[Batch]
) -> Callable[[], tuple[Tensor, Tensor]]:
    """A step gives the result and the gradient of the features."""
    parameters = list(layer.to(DEVICE).parameters())

    def step() -> tuple[Tensor, Tensor]:
        x, edges, grad = next(batches)
        out = layer(x, edges)
        return out, torch.autograd.grad(out, (x, *parameters), grad)[0]

    return step


def first_step(step: Callable[[], tuple[Tensor, Tensor]]) -> tuple[Tensor, float]:
    """What it gives, and the GiB that it takes."""
    ew.pyg.clear_cache()
    if DEVICE == "cpu":
        return torch.cat(step()), float("nan")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    return torch.cat(step()).detach(), (torch.cuda.max_memory_allocated() - before) / 2**30


def convolutions(one_graph: bool) -> dict[str, torch.nn.Module]:
    layers = {"GCNConv": GCNConv(WIDTH, WIDTH), "SAGEConv": SAGEConv(WIDTH, WIDTH)}
    if one_graph:
        return layers | {"GCNConv cached": GCNConv(WIDTH, WIDTH, cached=True)}
    return layers | {
        "GCN, 3 layers": GCN(WIDTH, WIDTH, 3, act="tanh"),
        "SAGE, 3 layers": GraphSAGE(WIDTH, WIDTH, 3, act="tanh"),
    }


def attention(loops: bool) -> dict[str, torch.nn.Module]:
    layers = {
        "GATConv": GATConv(WIDTH, WIDTH // 4, 4, add_self_loops=loops),
        "GATv2Conv": GATv2Conv(WIDTH, WIDTH // 4, 4, add_self_loops=loops),
        "TransformerConv": TransformerConv(WIDTH, WIDTH // 4, 4),
    }
    for layer in layers.values():
        for parameter in layer.parameters():
            on_grid(parameter, 128)
    return layers


def compare(
    name: str,
    batches: Callable[[], Iterator[Batch]],
    layers: dict[str, torch.nn.Module],
    compiled: bool = False,
) -> None:
    for kind, layer in layers.items():
        ours = stepper(ew.pyg.accelerate(copy.deepcopy(layer)), batches())
        if compiled:
            layer.compile()
        theirs = stepper(layer, batches())
        result, memory = first_step(ours)
        print(f"{name:12} {kind:15} {memory:6.2f}", end="")
        try:
            expected, their_memory = first_step(theirs)
            must_agree(result, expected)
            # The host limits small graphs, and its speed drifts, so the two take turns.
            rounds = [
                (milliseconds(ours, span), milliseconds(theirs, span))
                for span in ([5] * 11 if len(result) < 100_000 and their_memory <= 1 else [25])
            ]
        except torch.OutOfMemoryError:
            print(f" {milliseconds(ours):8.3f}  out of memory")
            continue
        own, peer = (statistics.median(times) for times in zip(*rounds, strict=True))
        print(f" {own:8.3f} {their_memory:6.2f} {peer:8.3f} {peer / own:8.2f}", flush=True)


def compare_on(name: str, layers: dict[str, torch.nn.Module], compiled: bool = False) -> None:
    """Compiled PyG has died of a misaligned address on edges that are no multiple of 16."""
    nodes, edges = load(name, DEVICE)
    batch = batch_of(nodes, edges[:, : edges.shape[1] // 16 * 16].clone() if compiled else edges)
    compare(name, lambda: itertools.repeat(batch), layers, compiled)


def main(what: str = "", *graphs: str) -> None:
    print(f"on {DEVICE:25}    GiB  ours ms    GiB   PyG ms  speedup")
    large = ("reddit-like",) if DEVICE == "cuda" else ()
    if what == "gat":
        for name in graphs or ((*SMALL, *large) if large else ("arxiv-like",)):
            compare_on(name, attention(True))
    elif what == "compiled":
        compare_on("arxiv-like", attention(False), True)
    elif not what:
        for name in ("cora", "arxiv-like", *large):
            compare_on(name, convolutions(True))
        batches = molecules()
        compare(
            "molecules",
            lambda: ((x, edges.clone(), grad) for x, edges, grad in itertools.cycle(batches)),
            convolutions(False),
        )
    else:
        raise SystemExit(__doc__)


if __name__ == "__main__":
    main(*arguments())
