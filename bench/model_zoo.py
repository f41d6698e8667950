"""Whole models as PyG's users write them, each with its data. On the CPU the large ones shrink."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch_geometric.nn as pyg
from suite import load
from torch import Tensor, nn

import edgewise as ew

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SHRINK = 1 if DEVICE == "cuda" else 10
MOLECULES = 128


class Case(NamedTuple):
    model: nn.Module
    #: The model's arguments. Where there are several, each step gets new index tensors.
    batches: list[tuple[Any, ...]]


class Stack(nn.Module):
    """Layers that each take the features and the same further arguments."""

    def __init__(self, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Tensor, *rest: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x, *rest).relu()
        return x


class Pooled(nn.Module):
    def __init__(self, layers: Sequence[nn.Module], width: int) -> None:
        super().__init__()
        self.stack, self.head = Stack(layers), nn.Linear(width, 1)

    def forward(self, batch: Tensor, *inputs: Tensor) -> Any:
        return self.head(pyg.global_mean_pool(self.stack(*inputs), batch, MOLECULES))


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, device=DEVICE)


def arxiv() -> list[tuple[Any, ...]]:
    """Compiled PyG has died of a misaligned address on edges that are no multiple of 16."""
    nodes, edges = load("arxiv-like", DEVICE)
    return [
        (normal(nodes, 128), edges[:, torch.randperm(edges.shape[1])[: edges.shape[1] // 16 * 16]])
    ]


def molecules(width: int, bond_width: int = 0) -> list[tuple[Any, ...]]:
    """Each is a chain with branches, and some bonds that close rings."""
    batches = []
    for _ in range(16):
        sizes = torch.randint(12, 44, (MOLECULES,))
        batch = torch.arange(MOLECULES).repeat_interleave(sizes)
        atoms = torch.arange(len(batch))
        rank = atoms - (sizes.cumsum(0) - sizes)[batch]
        chain = torch.stack([atoms, atoms - torch.minimum(torch.randint_like(rank, 1, 3), rank)])
        rings = torch.stack([atoms, atoms - 5])[:, (rank >= 5) & (torch.rand(len(rank)) < 0.13)]
        bonds = torch.cat([chain[:, rank > 0], rings], 1)
        edges = torch.cat([bonds, bonds.flip(0)], 1)
        edges = edges[:, edges[0].argsort(stable=True)].to(DEVICE)
        features = (normal(edges.shape[1], bond_width),) if bond_width else ()
        batches.append((batch.to(DEVICE), normal(len(batch), width), edges, *features))
    return batches


def nearest(count: int, dimensions: int, k: int) -> tuple[Tensor, Tensor]:
    points = torch.rand(count // SHRINK, dimensions, device=DEVICE)
    parts = [
        torch.cdist(part, points.double()).topk(k + 1, largest=False)[1][:, 1:]
        for part in points.double().split(2048)
    ]
    rows = torch.arange(len(points), device=DEVICE).repeat_interleave(k)
    return points, torch.stack([torch.cat(parts).flatten(), rows])


def gin() -> Case:
    def layer() -> Any:
        return pyg.GINConv(
            nn.Sequential(nn.Linear(256, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, 256))
        )

    return Case(Pooled([layer() for _ in range(5)], 256), molecules(256))


def pna() -> Case:
    batches = molecules(80, 16)
    degrees = batches[0][2][1].bincount().bincount().cpu()
    reductions, scalers = (
        ["mean", "min", "max", "std"],
        ["identity", "amplification", "attenuation"],
    )
    layers = [
        pyg.PNAConv(80, 80, reductions, scalers, degrees, edge_dim=16, towers=5) for _ in range(4)
    ]
    return Case(Pooled(layers, 80), batches)


def sage() -> Case:
    nodes = 600_000 // SHRINK
    g = ew.Graph.from_edge_index(torch.randint(nodes, (2, 25 * nodes), device=DEVICE), nodes)
    samples = [
        ew.sample_neighbors(g, torch.randperm(nodes)[: 1024 // SHRINK], [15, 10, 5])
        for _ in range(4)
    ]
    batches = [(normal(len(s.nodes), 100), torch.stack(s.graph.to_coo())) for s in samples]
    return Case(pyg.GraphSAGE(100, 256, 3, 47), batches)


class Heterogeneous(nn.Module):
    def __init__(self, relations: Sequence[tuple[str, str, str]]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            pyg.HeteroConv({r: pyg.SAGEConv((128, 128), 128) for r in relations}) for _ in range(2)
        )

    def forward(self, x: dict[str, Tensor], edges: Any) -> Tensor:
        for layer in self.layers:
            x = {kind: rows.relu() for kind, rows in layer(x, edges).items()}
        return torch.cat(list(x.values()))


def hetero() -> Case:
    kinds, nodes = "abcdef", 12_000 // SHRINK
    relations = [(kinds[i], f"r{j}", kinds[(i + j) % 6]) for i in range(6) for j in range(3)]
    batches: list[tuple[Any, ...]] = [
        (
            {kind: normal(nodes, 128) for kind in kinds},
            {r: torch.randint(nodes, (2, 2 * nodes), device=DEVICE) for r in relations},
        )
        for _ in range(4)
    ]
    return Case(Heterogeneous(relations), batches)


def perceptron(*widths: int) -> nn.Module:
    layers = [part for a, b in itertools.pairwise(widths) for part in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1], nn.LayerNorm(widths[-1]))


class MeshLayer(pyg.MessagePassing):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.on_edges, self.on_nodes = perceptron(384, 128, 128), perceptron(256, 128, 128)

    def forward(self, x: Tensor, edges: Tensor, e: Tensor) -> Any:
        return x + self.on_nodes(torch.cat([x, self.propagate(edges, x=x, e=e)], 1))

    def message(self, x_i: Tensor, x_j: Tensor, e: Tensor) -> Any:
        return e + self.on_edges(torch.cat([x_i, x_j, e], 1))


def on_points(layers: Sequence[nn.Module], edges: Tensor, width: int, edge_width: int) -> Case:
    inputs = normal(int(edges[1, -1]) + 1, width), edges, normal(edges.shape[1], edge_width)
    return Case(Stack(layers), [inputs])


class Filter(pyg.MessagePassing):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.radial, self.mix = nn.Linear(20, 128), nn.Linear(128, 128)

    def forward(self, x: Tensor, edges: Tensor, terms: Tensor, cutoff: Tensor) -> Any:
        return x + nn.functional.silu(
            self.mix(self.propagate(edges, x=x, terms=terms, cutoff=cutoff))
        )

    def message(self, x_j: Tensor, terms: Tensor, cutoff: Tensor) -> Any:
        return x_j * self.radial(terms) * cutoff


class Forces(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers, self.head = nn.ModuleList(Filter() for _ in range(3)), nn.Linear(128, 1)

    def forward(self, x: Tensor, edges: Tensor, positions: Tensor) -> Tensor:
        positions = positions.detach().requires_grad_()
        lengths = (positions[edges[0]] - positions[edges[1]]).norm(dim=1, keepdim=True) * 5
        terms = (-50 * (lengths - torch.linspace(0, 1, 20, device=x.device)).square()).exp()
        for layer in self.layers:
            x = layer(x, edges, terms, 0.05 * (lengths.clamp(max=1) * torch.pi).cos() + 0.05)
        return torch.autograd.grad(self.head(x).sum(), positions, create_graph=True)[0]


def forces() -> Case:
    points, edges = nearest(20_000, 3, 48)
    return Case(Forces(), [(normal(len(points), 128), edges, points)])


class PathLayer(pyg.MessagePassing):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(node_dim=0)
        self.relation, self.mix = nn.Parameter(torch.randn(474, 8, 64) / 8), nn.Linear(64, 64)

    def forward(self, x: Tensor, edges: Tensor, types: Tensor) -> Any:
        return self.mix(self.propagate(edges, x=x, types=types))

    def message(self, x_j: Tensor, types: Tensor) -> Tensor:
        return x_j * self.relation[types]


def paths() -> Case:
    nodes, edges = 14_541 // SHRINK, 544_224 // SHRINK
    ids = (
        torch.randint(nodes, (2, edges), device=DEVICE),
        torch.randint(474, (edges,), device=DEVICE),
    )
    return Case(Stack([PathLayer() for _ in range(3)]), [(normal(nodes, 8, 64), *ids)])


class EquivariantLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.on_edges = nn.Sequential(
            nn.Linear(2 * width + 1, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
        )
        self.on_nodes = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU())
        self.pull = nn.Linear(width, 1)

    def forward(self, h: Tensor, x: Tensor, src: Tensor, dst: Tensor) -> tuple[Tensor, Tensor]:
        vectors = x[dst] - x[src]
        m = self.on_edges(torch.cat([h[dst], h[src], vectors.square().sum(1, keepdim=True)], 1))
        x = x + torch.zeros_like(x).index_add_(0, dst, vectors * self.pull(m)) / 16
        sums = torch.zeros_like(h).index_add_(0, dst, m)
        return h + self.on_nodes(torch.cat([h, sums], 1)), x


class Equivariant(nn.Module):
    """An EGNN in plain PyTorch."""

    fuses = False

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EquivariantLayer(128) for _ in range(4))

    def forward(self, h: Tensor, edges: Tensor, x: Tensor) -> Tensor:
        src, dst = ew.fusing(edges, h.shape[0]) if self.fuses else edges
        for layer in self.layers:
            h, x = layer(h, x, src, dst)
        return torch.cat([h, x], 1)


def egnn() -> Case:
    points, edges = nearest(40_000, 3, 16)
    return Case(Equivariant(), [(normal(len(points), 128), edges, points)])


#: These are no PyG models, and stay outside the means.
PLAIN = {"egnn": egnn}
CASES: dict[str, Callable[[], Case]] = {
    "gcn": lambda: Case(pyg.GCN(128, 256, 3, 40), arxiv()),
    "gat": lambda: Case(pyg.GAT(128, 128, 3, heads=4, add_self_loops=False), arxiv()),
    "gated": lambda: Case(Stack([pyg.ResGatedGraphConv(128, 128) for _ in range(3)]), arxiv()),
    "gin": gin,
    "pna": pna,
    "sage": sage,
    "hetero": hetero,
    "mesh": lambda: on_points([MeshLayer() for _ in range(4)], nearest(100_000, 2, 6)[1], 128, 128),
    "transformer": lambda: on_points(
        [pyg.TransformerConv(512, 64, 8, edge_dim=8) for _ in range(2)],
        nearest(40_000, 3, 16)[1],
        512,
        8,
    ),
    "forces": forces,
    "paths": paths,
}
