"""Operations beside the peers that live in Python, in one process and on the same tensors.

Usage: frameworks.py softmax|scatter|dgl|calls [--one-thread]
"""

from __future__ import annotations

import statistics
from collections.abc import Callable

import torch
from suite import SMALL, arguments, load, milliseconds, must_agree
from torch import Tensor

import edgewise as ew

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def compare_softmax(name: str) -> None:
    from torch_geometric.utils import softmax

    nodes, edges = load(name, DEVICE)
    g, dst = ew.Graph.from_edge_index(edges, nodes), edges[1]
    x = torch.randn(len(dst), 8, device=DEVICE)
    must_agree(ew.edge_softmax(g, x), softmax(x, dst, num_nodes=nodes))
    ours = milliseconds(lambda: ew.edge_softmax(g, x))
    theirs = milliseconds(lambda: softmax(x, dst, num_nodes=nodes))
    print(f"{name}: ours {ours:.3f} ms, PyG {theirs:.2f} ms, {theirs / ours:.1f} times as fast")


def compare_scatter(rows: int, groups: int, width: int) -> None:
    index = torch.randint(groups, (rows,), device=DEVICE)
    x, theirs = torch.randn(rows, width, device=DEVICE), torch.empty(groups, width, device=DEVICE)
    peer = milliseconds(lambda: theirs.zero_().index_add_(0, index, x))

    def cost(source: Tensor | ew.Index) -> float:
        must_agree(ew.scatter(x, source, groups), theirs)
        return milliseconds(lambda: ew.scatter(x, source, groups)) / peer

    costs = f"{cost(ew.Index(index, groups)):.2f} with an Index, {cost(index):.2f} raw"
    print(f"{rows} x {width} into {groups}: index_add_ {peer:.3f} ms; ours takes {costs}")


def compare_dots(name: str) -> list[float]:
    import dgl

    nodes, edges = load(name, "cpu")
    g, peer = ew.Graph.from_edge_index(edges, nodes), dgl.graph(tuple(edges.int()), num_nodes=nodes)

    def speedup(x: Tensor, y: Tensor) -> float:
        must_agree(ew.sddmm(g, x_src=x, x_dst=y), dgl.ops.u_dot_v(peer, x, y).flatten())
        return milliseconds(lambda: dgl.ops.u_dot_v(peer, x, y)) / milliseconds(
            lambda: ew.sddmm(g, x_src=x, x_dst=y)
        )

    speedups = [speedup(*torch.randn(2, nodes, width)) for width in (16, 64, 128, 256)]
    print(name, "at widths 16 to 256:", *(f"{ratio:.1f}" for ratio in speedups))
    return speedups


def time_calls() -> None:
    """The graph is so small that the host is what limits a run of calls."""
    g = ew.Graph.from_edge_index(torch.randint(64, (2, 256), device=DEVICE), 64).prepare()
    x, w = torch.randn(64, 16, device=DEVICE), torch.randn(256, device=DEVICE)
    index = ew.Index(torch.randint(8, (64,), device=DEVICE), 8)
    calls: dict[str, tuple[Callable[[Tensor], Tensor], Tensor]] = {
        "spmm": (lambda t: ew.spmm(g, t), x),
        "weighted spmm": (lambda t: ew.spmm(g, t, w), x),
        "sddmm": (lambda t: ew.sddmm(g, x_src=t, x_dst=t), x),
        "edge_softmax": (lambda t: ew.edge_softmax(g, t), w),
        "scatter by an Index": (lambda t: ew.scatter(t, index), x),
        "PyTorch's own x * 2": (lambda t: t * 2, x),
    }
    print(f"microseconds on {DEVICE}     plain  recording  with backward")
    for name, (call, plain) in calls.items():
        leaf = plain.clone().requires_grad_()
        grad = torch.ones_like(call(plain))
        times = (
            milliseconds(lambda: call(plain), 20),  # noqa: B023
            milliseconds(lambda: call(leaf), 20),  # noqa: B023
            milliseconds(lambda: torch.autograd.grad(call(leaf), leaf, grad), 20),  # noqa: B023
        )
        print(f"{name:22}", *(f"{1e3 * time:10.1f}" for time in times))


def in_turns(*runs: Callable[[], object]) -> list[float]:
    """The microseconds of each. The host's speed drifts."""
    rounds = [[1e3 * milliseconds(run, 5) for run in runs] for _ in range(9)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def time_one_more() -> None:
    """From chains of 4 and of 20 layers, forward and backward."""
    edges = torch.randint(64, (2, 256), device=DEVICE)
    g, (src, dst) = ew.Graph.from_edge_index(edges, 64), edges
    leaf, grad = (
        torch.zeros(64, 16, device=DEVICE, requires_grad=True),
        torch.zeros(64, 16, device=DEVICE),
    )

    def chain(layer: Callable[[Tensor], Tensor], depth: int) -> Callable[[], object]:
        def run() -> object:
            x = leaf
            for _ in range(depth):
                x = layer(x)
            return torch.autograd.grad(x, leaf, grad)

        return run

    layers: list[Callable[[Tensor], Tensor]] = [
        lambda x: ew.spmm(g, x),
        lambda x: torch.zeros_like(x).index_add_(0, dst, x.index_select(0, src)),
    ]
    a, b, c, d = in_turns(*(chain(layer, depth) for layer in layers for depth in (4, 20)))
    ours, theirs = (b - a) / 16, (d - c) / 16
    print(
        f"one more spmm: {ours:.1f}; one more gather and index_add: {theirs:.1f};",
        f"ratio {ours / theirs:.2f}",
    )


def launches(run: Callable[[], object]) -> str:
    if DEVICE == "cpu":
        return ""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
        torch.cuda.synchronize()
    work = [event for event in profile.events() or () if event.device_type.name == "CUDA"]
    return f", in {len(work)} launches that take {sum(event.device_time for event in work):.1f}"


def time_builds() -> None:
    edges, x = torch.randint(3500, (2, 7500), device=DEVICE), torch.randn(3500, 16, device=DEVICE)
    many = [torch.randint(12_000, (2, 24_000), device=DEVICE) for _ in range(18)]

    def both_ways() -> None:
        g = ew.Graph.from_edge_index(edges, 3500)
        ew.spmm(g.T, ew.spmm(g, x))

    runs: dict[str, Callable[[], object]] = {
        "a graph of 7,500 edges": lambda: ew.Graph.from_edge_index(edges, 3500),
        "that, and spmm both ways": both_ways,
        "18 graphs of 24,000 edges": lambda: [ew.Graph.from_edge_index(e, 12_000) for e in many],
        "those in one call": lambda: ew.Graph.from_edge_indices(many, [(12_000, 12_000)] * 18),
    }
    for (name, run), time in zip(runs.items(), in_turns(*runs.values()), strict=True):
        print(f"{name}: {time:.1f}{launches(run)}")


def main(what: str) -> None:
    if what == "softmax":
        for name in ("arxiv-like", "reddit-like"):
            compare_softmax(name)
    elif what == "scatter":
        for rows in (1_000_000, 10_000_000):
            for groups in (rows // 2, rows // 16, rows // 1000):
                for width in (32, 128):
                    compare_scatter(rows, groups, width)
    elif what == "dgl":
        speedups = [speedup for name in SMALL for speedup in compare_dots(name)]
        mean = statistics.geometric_mean(speedups)
        print(f"speedup over DGL: geometric mean {mean:.2f}, worst {min(speedups):.2f}")
    elif what == "calls":
        time_calls()
        time_one_more()
        time_builds()
    else:
        raise SystemExit(__doc__)


if __name__ == "__main__":
    main("".join(arguments()))
