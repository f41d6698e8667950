"""Typed, temporal and link sampling, and walks; on the CPU beside pyg-lib and PyG's loaders on it.

The stand-in has 4 node types, 8 edge types, 2 M nodes and 40 M uniform edges, and a tenth of that
on the CPU. A sample has 1,024 seeds and two hops of 10 for each type.
"""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch
import torch_geometric
from suite import milliseconds
from torch import Tensor
from torch_geometric.data import HeteroData

import edgewise as ew

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
#: Of each type.
NODES, EDGES = (500_000, 5_000_000) if DEVICE == "cuda" else (50_000, 500_000)
KINDS = [(f"n{(end + step) % 4}", f"e{step}", f"n{end}") for end in range(4) for step in (1, 2)]
LATEST = 1 << 20


def show(name: str, ours: Callable[[], object], peer: Callable[[], object]) -> None:
    own = milliseconds(ours, 30)
    theirs = milliseconds(peer, 30) if DEVICE == "cpu" else None
    print(f"{name:30} {own:8.2f} ms" + (f"; {theirs:.2f}: {theirs / own:.1f}" if theirs else ""))


def stand_in() -> HeteroData:
    """Edges are in the order that both sides want: by destination, and then by time."""
    data = HeteroData()
    for n in range(4):
        data[f"n{n}"].x = torch.randn(NODES, 64, device=DEVICE)
    for kind in KINDS:
        keys = torch.randint(NODES * LATEST, (EDGES,), device=DEVICE).sort()[0]
        sources = torch.randint(NODES, (EDGES,), device=DEVICE)
        data[kind].edge_index = torch.stack([sources, keys // LATEST])
        data[kind].time, data[kind].weight = keys % LATEST, torch.rand(EDGES, device=DEVICE)
    return data


def joined(data: HeteroData) -> tuple[ew.Graph, dict[str, Tensor]]:
    ends = [
        torch.cat([data[kind].edge_index[end] + NODES * int(kind[2 * end][1]) for kind in KINDS])
        for end in (0, 1)
    ]
    types = torch.arange(8, device=DEVICE).repeat_interleave(EDGES)
    g, places = (
        ew.Graph.from_coo(ends[0], ends[1], 4 * NODES).with_types(types, 8).in_storage_order()
    )
    names = "time", "weight"
    return g, {name: torch.cat([data[kind][name] for kind in KINDS])[places] for name in names}


def time_samples(data: HeteroData, g: ew.Graph, values: dict[str, Tensor]) -> None:
    batches = itertools.cycle(torch.randperm(NODES, device=DEVICE).split(1024)[:-1])
    until = torch.randint(LATEST // 2, LATEST, (1024,), device=DEVICE)
    bounds = torch.arange(NODES + 1, device=DEVICE)
    offsets = {kind: torch.searchsorted(data[kind].edge_index[1], bounds) for kind in KINDS}
    sources = {kind: data[kind].edge_index[0] for kind in KINDS}

    def ours(g: ew.Graph, **options: Any) -> int:
        fanouts = [[10] * (g.num_types or 0)] * 2
        return len(ew.sample_neighbors(g, next(batches), fanouts, **options).graph.to_coo()[0])

    def peer(**options: Any) -> int:
        from pyg_lib.sampler import hetero_neighbor_sample

        given = offsets, sources, {"n0": next(batches)}, dict.fromkeys(KINDS, (10, 10))
        return sum(map(len, hetero_neighbor_sample(*given, csc=True, **options)[0].values()))

    timed = {"edge_time": values["time"], "seed_time": until, "is_sorted": True}
    their_timed = {"edge_time_dict": data.time_dict, "seed_time_dict": {"n0": until}}
    their_timed["disjoint"] = True
    cases: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
        "typed": ({}, {}),
        "disjoint": ({"disjoint": True}, {"disjoint": True}),
        "by weight": ({"weight": values["weight"]}, {"edge_weight_dict": data.weight_dict}),
        "temporal": (timed, their_timed),
        "latest": (timed | {"strategy": "last"}, their_timed | {"temporal_strategy": "last"}),
    }
    for name, (own, theirs) in cases.items():
        if DEVICE == "cpu" and not 0.9 < peer(**theirs) / ours(g, **own) < 1.1:
            raise SystemExit(f"{name}: pyg-lib draws a sample of another size")
        show(name, functools.partial(ours, g, **own), functools.partial(peer, **theirs))
    many = g.with_types(g.to_coo()[1] // NODES * 25 + torch.randint_like(values["time"], 25), 100)
    few, more = (milliseconds(functools.partial(ours, x), 30) for x in (g, many))
    print(
        f"100 types over 8: {more / few:.2f} of the time, {ours(many) / ours(g):.2f} of the edges"
    )


def time_loaders(data: HeteroData) -> None:
    def batches(library: Any, name: str, *given: Any, **options: Any) -> Callable[[], object]:
        @functools.cache
        def endless() -> Any:
            own = copy.copy(data)
            for kind, unused in itertools.product(KINDS, {"time", "weight"} - {*options.values()}):
                del own[kind][unused]
            loader = getattr(library, name)(own, [10, 10], *given, shuffle=True, **options)
            return itertools.chain.from_iterable(itertools.repeat(loader))

        return lambda: next(endless())

    until = torch.randint(LATEST // 2, LATEST, (NODES,))
    cases: dict[str, tuple[tuple[Any, ...], dict[str, Any]]] = {
        "a loader's batch": (("NeighborLoader", "n0"), {}),
        "a temporal batch": (("NeighborLoader", "n0", until), {"time_attr": "time"}),
        "a batch of links": (("LinkNeighborLoader", KINDS[0]), {"neg_sampling_ratio": 1}),
    }
    for name, (given, options) in cases.items():
        size = 256 if "neg_sampling_ratio" in options else 1024
        both = ew.pyg, torch_geometric.loader
        show(name, *[batches(x, *given, **options, batch_size=size) for x in both])


def time_walks(g: ew.Graph) -> None:
    starts, (offsets, targets, _) = torch.arange(g.num_src, device=DEVICE), g.T.to_csr()

    def peer() -> object:
        from pyg_lib.sampler import random_walk

        return random_walk(offsets, targets, starts, 20)

    ours = functools.partial(ew.random_walks, g, starts, 20)
    show(f"{len(starts) * 20 / 1e6:.0f} M steps of uniform walks", ours, peer)
    print(f"{'the same, of node2vec':30} {milliseconds(lambda: ours(p=0.5, q=2), 30):8.2f} ms")


def main() -> None:
    torch.manual_seed(0)
    data = stand_in()
    g, values = joined(data)
    time_samples(data, g, values)
    time_loaders(data)
    time_walks(g)


if __name__ == "__main__":
    main()
