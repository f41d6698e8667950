"""Typed operations beside the peers that live in Python, in one process and on the same tensors.

Usage: typed.py pyg-lib|rgcn|rank|plain [--one-thread]
"""

from __future__ import annotations

import copy
import functools
import logging
import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from suite import arguments, milliseconds, must_agree
from torch import Tensor

import edgewise as ew

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
#: Rows, K, M and types.
MATMULS = (
    (409_600, 10, 256, 3),
    (544_230, 128, 128, 474),
    (5_668_682, 32, 32, 108),
    (2_000_000, 256, 256, 16),
    (100_000, 64, 64, 1000),
)
#: Nodes, edges, types and width.
CONVOLUTIONS = (
    (10_240, 409_600, 3, 64),
    (14_541, 544_230, 474, 128),
    (1_885_136, 5_668_682, 108, 32),
)
#: The blocks of an entity and of a relation, and their width, as PyKEEN has it by default.
MODELS = {"AutoSF": ((4, 4), 256), "TransE": ((1, 1), 50), "RotatE": ((2, 1), 200)}


def skewed_offsets(rows: int, types: int) -> Tensor:
    """Type t has a share of the rows in proportion to 1 / (t + 1)."""
    shares = (1 / torch.arange(1, types + 1, dtype=torch.float64)).cumsum(0)
    return torch.cat([shares.new_zeros(1), shares / shares[-1] * rows]).long()


def compare_matmul(rows: int, depth: int, width: int, types: int) -> float:
    from pyg_lib.ops import segment_matmul

    x, weight, offsets = (
        torch.randn(rows, depth),
        torch.randn(types, depth, width),
        skewed_offsets(rows, types),
    )
    must_agree(ew.segment_matmul(x, offsets, weight), segment_matmul(x, offsets, weight))
    ours = milliseconds(lambda: ew.segment_matmul(x, offsets, weight))
    theirs = milliseconds(lambda: segment_matmul(x, offsets, weight))
    print(f"{rows} x {depth} x {width}, {types}: ours {ours:.1f} ms, pyg-lib {theirs:.1f} ms")
    return theirs / ours


def stepper(
    function: Callable[[], Tensor], leaves: Sequence[Tensor], grad: Tensor
) -> Callable[[], list[Tensor]]:
    def step() -> list[Tensor]:
        out = function()
        return [out, *torch.autograd.grad(out, leaves, grad)]

    return step


def peak_gib(run: Callable[[], object]) -> float:
    if DEVICE == "cpu":
        return float("nan")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return (torch.cuda.max_memory_allocated() - before) / 2**30


def compare_layers(edges: Tensor, kinds: Tensor, nodes: int, types: int, width: int) -> None:
    import torch_geometric

    # With pyg-lib, PyG's mean is no longer taken for each type.
    torch_geometric.backend.use_segment_matmul = False
    theirs = torch_geometric.nn.RGCNConv(width, width, types).to(DEVICE)
    x, grad = torch.randn(2, nodes, width, device=DEVICE)
    x = x.clone().requires_grad_()

    def steps_of(layer: torch.nn.Module) -> Callable[[], list[Tensor]]:
        return stepper(lambda: layer(x, edges, kinds), [x, *layer.parameters()], grad)

    steps = steps_of(ew.pyg.accelerate(copy.deepcopy(theirs))), steps_of(theirs)
    memory = [peak_gib(step) for step in steps]
    for own, expected in zip(steps[0](), steps[1](), strict=True):
        must_agree(own, expected)
    times = [milliseconds(step, 20) for step in steps]
    own_cost, their_cost = (
        f"{ms:.2f} ms" + (f" and {gib:.2f} GiB" if DEVICE == "cuda" else "")
        for ms, gib in zip(times, memory, strict=True)
    )
    print(
        f"  f32 layer: ours {own_cost}, PyG {their_cost}: {times[1] / times[0]:.1f} times as fast"
    )


def compare_compositions(edges: Tensor, kinds: Tensor, nodes: int, types: int, width: int) -> None:
    """The peer's edges are sorted and its shares are found beforehand. It gets its best variant."""
    g = ew.Graph.from_edge_index(edges, nodes, edge_type=kinds, num_types=types)
    x, grad = torch.randn(2, nodes, width, device=DEVICE, dtype=torch.bfloat16)
    x = x.clone().requires_grad_()
    weight = torch.randn(types, width, width, device=DEVICE, dtype=x.dtype, requires_grad=True)
    keys, order = (kinds * nodes + edges[1]).sort()
    src, dst = edges[:, order]
    pairs, pair_of_edge, sizes = keys.unique(return_inverse=True, return_counts=True)
    pair_shares = (1 / sizes).to(x.dtype)[:, None]
    shares, pair_dst = pair_shares[pair_of_edge], pairs % nodes
    ends, pair_ends = (
        (k // nodes).bincount(minlength=types).cumsum(0).int() for k in (keys, pairs)
    )

    grouped_mm = torch._grouped_mm  # type: ignore[attr-defined, unused-ignore]

    def by_edge() -> Tensor:
        messages = grouped_mm(x.index_select(0, src), weight, ends)
        return torch.zeros_like(x).index_add_(0, dst, messages * shares)

    def by_pair() -> Tensor:
        sums = x.new_zeros(len(pairs), width).index_add_(0, pair_of_edge, x.index_select(0, src))
        messages = grouped_mm(sums * pair_shares, weight, pair_ends)
        return torch.zeros_like(x).index_add_(0, pair_dst, messages)

    ours = stepper(lambda: ew.relational_conv(g, x, weight, reduce="mean"), (x, weight), grad)
    peers = [stepper(variant, (x, weight), grad) for variant in (by_edge, by_pair)]
    for peer in peers:
        for own, expected in zip(ours(), peer(), strict=True):
            must_agree(own, expected)
    own_time, *times = (milliseconds(step, 20) for step in (ours, *peers))
    print(
        f"  bf16 operation: ours {own_time:.3f} ms, composed by edge {times[0]:.3f} ms"
        f" and by pair {times[1]:.3f} ms: {min(times) / own_time:.2f} times as fast"
    )


def compare_convolution(nodes: int, count: int, types: int, width: int) -> None:
    """Ends are uniform, which leaves the most pairs."""
    print(f"{nodes} nodes, {count} edges, {types} types, width {width}, forward and backward")
    edges = torch.randint(nodes, (2, count), device=DEVICE)
    kinds = torch.repeat_interleave(skewed_offsets(count, types).diff())[torch.randperm(count)]
    compare_layers(edges, kinds.to(DEVICE), nodes, types, width)
    if DEVICE == "cuda":
        compare_compositions(edges, kinds.to(DEVICE), nodes, types, width)


def time_pykeen(data: dict[str, Tensor], name: str, sizes: Sequence[int], width: int) -> float:
    """Seconds for the whole test set at its best batch size, from the slope between two parts."""
    from pykeen import models
    from pykeen.evaluation import RankBasedEvaluator
    from pykeen.triples import CoreTriplesFactory

    for logger in ("pykeen", "torch_max_mem"):
        logging.getLogger(logger).setLevel(logging.ERROR)
    factory = CoreTriplesFactory(data["train"], *sizes)
    theirs, ours = (
        getattr(x, name)(triples_factory=factory, embedding_dim=width) for x in (models, ew.pykeen)
    )
    ours.load_state_dict(theirs.state_dict())
    known = list(data.values())

    def seconds(count: int, batch: int) -> float:
        part, start = data["test"][:count], time.perf_counter()
        results = RankBasedEvaluator().evaluate(
            theirs, part, batch_size=batch, additional_filter_triples=known, use_tqdm=False
        )
        taken = time.perf_counter() - start
        ranks = [
            r.get_metric("mean_rank") for r in (ew.pykeen.evaluate(ours, part, known), results)
        ]
        must_agree(*torch.tensor(ranks))
        return taken

    slopes = [(seconds(272, batch) - seconds(16, batch)) / 256 for batch in (1, 4, 16)]
    return min(slopes) * len(data["test"])


def compare_ranks() -> None:
    if "EDGEWISE_DATA" not in os.environ:
        raise SystemExit("FB15k-237 needs EDGEWISE_DATA")
    arrays = np.load(Path(os.environ["EDGEWISE_DATA"], "kg/fb15k237.npz"))
    data = {
        name: torch.from_numpy(arrays[name]).long().to(DEVICE)
        for name in ("train", "valid", "test")
    }
    sizes = [int(arrays[f"num_{name}"]) for name in ("entities", "relations")]
    known = torch.cat(list(data.values()))

    def evaluate(terms: str, entity: Tensor, relation: Tensor) -> None:
        ew.triple_rank(data["test"], entity, relation, terms, side="head", known=known)
        ew.triple_rank(data["test"], entity, relation, terms, side="tail", known=known)

    print(f"FB15k-237, {len(data['test'])} triples, both sides, filtered:")
    for name, (blocks, width) in MODELS.items():
        tables = [
            torch.randn(*own, width, device=DEVICE) for own in zip(sizes, blocks, strict=True)
        ]
        run = functools.partial(evaluate, name.lower(), *tables)
        print(f"  {name}, {blocks[0]} x {width}: ", end="")
        if DEVICE == "cuda":
            print(f"{peak_gib(run) * 2**30 / 1e6:.0f} MB, {milliseconds(run):.1f} ms")
            continue
        start = time.perf_counter()
        run()
        ours, theirs = time.perf_counter() - start, time_pykeen(data, name, sizes, width)
        print(f"ours {ours:.1f} s, PyKEEN {theirs:.0f} s: {theirs / ours:.0f} times as fast")


def compare_step(
    name: str, ours: Callable[[], Tensor], theirs: Callable[[], Tensor], *leaves: Tensor
) -> None:
    grad = torch.randn_like(ours())
    steps = stepper(ours, leaves, grad), stepper(theirs, leaves, grad)
    for own, expected in zip(steps[0](), steps[1](), strict=True):
        must_agree(own, expected)
    own_time, their_time = (milliseconds(step) for step in steps)
    speedup = their_time / own_time
    print(f"{name}: ours {own_time:.2f} ms, PyTorch {their_time:.2f}: {speedup:.2f} times as fast")


def compare_plain() -> None:
    """The other operations beside plain PyTorch, forward and backward."""

    def leaf(*shape: int) -> Tensor:
        return torch.randn(shape, device=DEVICE, requires_grad=True)

    x, weight = leaf(100_000, 64), leaf(100, 64, 64)
    sizes = skewed_offsets(len(x), len(weight)).diff()
    index = torch.repeat_interleave(sizes)[torch.randperm(len(x))].to(DEVICE)
    order = index.argsort(stable=True)
    back, lengths = order.argsort(), sizes.tolist()

    def looped(rows: Tensor) -> Tensor:
        return torch.cat([a @ b for a, b in zip(rows.split(lengths), weight.unbind(), strict=True)])

    compare_step(
        "gather_matmul",
        lambda: ew.gather_matmul(x, index, weight),
        lambda: looped(x.index_select(0, order)).index_select(0, back),
        x,
        weight,
    )
    compare_step(
        "grouped_matmul",
        lambda: torch.cat(ew.grouped_matmul(x.split(lengths), weight.unbind())),
        lambda: looped(x),
        x,
        weight,
    )
    tables = entity, relation = leaf(14_541, 1, 256), leaf(237, 1, 256)
    ids = [torch.randint(len(t), (65_536,), device=DEVICE) for t in (entity, relation, entity)]
    triples = torch.stack(ids, 1)

    def queries(count: int) -> Tensor:
        return entity.index_select(0, ids[0][:count]) * relation.index_select(0, ids[1][:count])

    compare_step(
        "triple_score",
        lambda: ew.triple_score(triples, entity, relation, "distmult"),
        lambda: (queries(len(triples)) * entity.index_select(0, ids[2])).sum((1, 2)),
        *tables,
    )
    compare_step(
        "triple_score_all",
        lambda: ew.triple_score_all(triples[:1024], entity, relation, "distmult"),
        lambda: queries(1024).flatten(1) @ entity.flatten(1).T,
        *tables,
    )


def main(what: str) -> None:
    torch.manual_seed(0)
    if what == "pyg-lib":
        speedups = [compare_matmul(*shape) for shape in MATMULS]
        mean = statistics.geometric_mean(speedups)
        print(f"speedup: geometric mean {mean:.2f}, worst {min(speedups):.2f}")
    elif what == "rgcn":
        for shape in CONVOLUTIONS if DEVICE == "cuda" else CONVOLUTIONS[:2]:
            compare_convolution(*shape)
    elif what == "rank":
        compare_ranks()
    elif what == "plain":
        compare_plain()
    else:
        raise SystemExit(__doc__)


if __name__ == "__main__":
    main("".join(arguments()))
