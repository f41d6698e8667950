"""A training step of five models that are written for DGL, on the stand-in.

On the CPU the peer is DGL itself. On a GPU it is the same model on Edgewise's own names, with its
graphs and norms made beforehand where they do not change.
"""

from __future__ import annotations

import importlib
import itertools
import statistics
from collections.abc import Callable
from typing import Any

import torch
from suite import load, milliseconds
from torch import Tensor, nn

import edgewise as ew

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
#: Its parameters, and what gives its outputs.
Model = tuple[nn.Module, Callable[[], Tensor]]


def normal(*shape: int) -> Tensor:
    return torch.randn(shape).to(DEVICE)


def whole(dgl: Any) -> tuple[Any, ew.Graph, Tensor]:
    nodes, edges = load("arxiv-like", DEVICE)
    g = dgl.add_self_loop(dgl.graph(tuple(edges), num_nodes=nodes))
    return g, ew.Graph.from_edge_index(torch.stack(g.edges()), nodes), normal(nodes, 128)


def stacked(layers: list[nn.Module], x: Tensor, call: Callable[[Any, Tensor], Tensor]) -> Model:
    def run() -> Tensor:
        y = x
        for layer in layers[:-1]:
            y = call(layer, y).flatten(1).relu()
        return call(layers[-1], y).flatten(1)

    return nn.ModuleList(layers), run


def gcn(dgl: Any, is_native: bool) -> Model:
    g, own, x = whole(dgl)
    layers = [dgl.nn.GraphConv(128, width) for width in (128, 128, 40)]
    shares = own.normalize()
    if is_native:
        return stacked(layers, x, lambda f, y: ew.spmm(own, y @ f.weight, shares) + f.bias)
    return stacked(layers, x, lambda f, y: f(g, y))


def gat(dgl: Any, is_native: bool) -> Model:
    g, own, x = whole(dgl)

    def native(f: Any, y: Tensor) -> Any:
        y = f.fc(y).unflatten(1, f.attn_l.shape[1:])
        return ew.gat(own, y, (y * f.attn_l).sum(2), (y * f.attn_r).sum(2)).flatten(1) + f.bias

    layers = [dgl.nn.GATConv(128, 32, 4), dgl.nn.GATConv(128, 40, 1)]
    return stacked(layers, x, native if is_native else lambda f, y: f(g, y))


def rgcn(dgl: Any, is_native: bool) -> Model:
    g, own, x = whole(dgl)
    types, norm = torch.randint(16, (own.num_edges,)).to(DEVICE), normal(own.num_edges, 1) / 8
    typed = own.with_types(types, 16)

    def native(f: Any, y: Tensor) -> Any:
        near = ew.relational_conv(typed, y, f.linear_r.get_weight(), norm[:, 0])
        return near + f.h_bias + y @ f.loop_weight

    layers = [dgl.nn.RelGraphConv(32, 32, 16, "basis", 8) for _ in range(2)]
    return stacked(
        layers, x[:, :32].clone(), native if is_native else lambda f, y: f(g, y, types, norm)
    )


def gated(dgl: Any, is_native: bool) -> Model:
    """Four residual gated layers with edge features, on 128 molecules that each step batches."""
    fn, sizes = dgl.function, torch.randint(10, 38, (128,)).tolist()
    members = [dgl.graph(tuple(torch.randint(n, (2, 2 * n + 4))), num_nodes=n) for n in sizes]
    for one in members:
        one.ndata["x"], one.edata["e"] = (
            torch.randn(one.num_nodes(), 64),
            torch.randn(one.num_edges(), 64),
        )
    layers: Any = nn.ModuleList(
        nn.ModuleList(nn.Linear(64, 64) for _ in range(5)) for _ in range(4)
    )

    def run() -> Any:
        g = dgl.batch(members).to(DEVICE)
        x, e = g.ndata["x"], g.edata["e"]
        own: Any = ew.Graph.from_coo(g.edges()[0], g.edges()[1], len(x)) if is_native else None
        for a, b, c, d, of_edge in layers:
            if is_native:
                new = ew.sddmm(own, x_src=c(x), x_dst=d(x), op="add") + of_edge(e)
                gate = new.sigmoid()
                total, weight = ew.spmm(own, b(x), gate), ew.spmm(own, None, gate)
            else:
                g.ndata.update(b=b(x), c=c(x), d=d(x))
                g.apply_edges(fn.u_add_v("c", "d", "ends"))
                new = g.edata["ends"] + of_edge(e)
                g.edata["gate"] = new.sigmoid()
                g.update_all(fn.u_mul_e("b", "gate", "m"), fn.sum("m", "total"))
                g.update_all(fn.copy_e("gate", "m"), fn.sum("m", "weight"))
                total, weight = g.ndata["total"], g.ndata["weight"]
            x, e = x + (a(x) + total / (weight + 1e-6)).relu(), e + new.relu()
        g.ndata["y"] = x
        return dgl.mean_nodes(g, "y")

    return layers, run


def sage(dgl: Any, is_native: bool) -> Model:
    """Each step draws 1,024 seeds' blocks."""
    g, own, x = whole(dgl)
    g.ndata["x"] = x
    layers = nn.ModuleList(dgl.nn.SAGEConv(128, width, "mean") for width in (128, 128, 40))
    sampler = dgl.dataloading.NeighborSampler([5, 10, 15])
    seeds = itertools.cycle(torch.randperm(len(x)).to(DEVICE).split(1024)[:-1])

    def run() -> Any:
        blocks = sampler.sample(g, next(seeds))[2]
        y = blocks[0].srcdata["x"]
        for layer, block in zip(layers, blocks, strict=True):
            y = layer(block, y).relu()
        return y

    def native() -> Any:
        nodes = next(seeds)
        blocks: list[ew.Graph] = []
        for fanout in (15, 10, 5):
            found = ew.sample_neighbors(own, nodes, [fanout])
            nodes, blocks = found.nodes, [found.blocks[0], *blocks]
        y = x[nodes]
        layer: Any
        for layer, block in zip(layers, blocks, strict=True):
            y = (
                layer.fc_self(y[: block.num_dst]) + layer.fc_neigh(ew.spmm(block, y, reduce="mean"))
            ).relu()
        return y

    return layers, native if is_native else run


def stepper(
    make: Callable[[Any, bool], Model], package: str, is_native: bool
) -> Callable[[], Tensor]:
    """A step gives its loss."""
    for part in ("nn", "function", "dataloading"):
        importlib.import_module(f"{package}.{part}")
    torch.manual_seed(0)
    module, run = make(importlib.import_module(package), is_native)
    optimizer = torch.optim.Adam(module.to(DEVICE).parameters(), 1e-4)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = run().square().mean()
        torch.autograd.backward(loss)
        optimizer.step()
        return loss

    return step


def main() -> None:
    ratios, peer = [], "DGL" if DEVICE == "cpu" else "native"
    print(f"{'ms on ' + DEVICE:12} {'stand-in':>10} {peer:>10} {'ratio':>7}")
    for make in (gcn, gat, rgcn, gated, sage):
        steps: list[Callable[[], Tensor]] = []
        losses = []
        for name in "edgewise.compat.dgl", "dgl" if peer == "DGL" else "edgewise.compat.dgl":
            steps.append(stepper(make, name, bool(steps) and peer != "DGL"))
            losses.append(steps[-1]().item())
        loss, wanted = losses
        # The host limits most of these on a GPU, and its speed drifts, so the two take turns.
        rounds = [
            [milliseconds(step, 15) for step in steps] for _ in range(1 if peer == "DGL" else 5)
        ]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        if abs(loss / wanted - 1) > (0.1 if make is sage else 1e-3):
            raise SystemExit(f"{make.__name__}: the losses are {loss} and {wanted}")
        ratios.append(theirs / ours)
        print(f"{make.__name__:12} {ours:10.2f} {theirs:10.2f} {ratios[-1]:7.2f}", flush=True)
    print(f"{'mean':34} {statistics.geometric_mean(ratios):7.2f}")


if __name__ == "__main__":
    main()
