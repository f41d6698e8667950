"""What a rank holds and sends for a mean SpMM of width 128 in f32, forward and backward.

Usage: distributed.py [GRAPH]

It starts 1 to 8 Gloo ranks on this machine's CPU, and prints the largest figure of any rank. The
peak is the growth of a rank's resident memory over the step, with its features and their gradients.
"""

from __future__ import annotations

import ctypes
import re
import sys
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing
from suite import load
from torch import Tensor

import edgewise as ew

WIDTH = 128
M_MMAP_THRESHOLD = -3


def resident(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def step(shard: ew.distributed.Shard, width: int) -> None:
    x = torch.ones(len(shard.nodes), width, requires_grad=True)
    out = ew.distributed.spmm(shard, x, reduce="mean")
    out.backward(torch.ones_like(out))


def measure(rank: int, ranks: int, store: str, nodes: int, edges: Tensor) -> None:
    # Large blocks then go back to the system when they are freed.
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 16)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
    share = edges.tensor_split(ranks, 1)[rank]
    shard = ew.distributed.split(share[0], share[1], nodes, scattered=True)
    step(shard, 1)
    Path("/proc/self/clear_refs").write_text("5")
    before, sent = resident("VmRSS"), shard.bytes_sent
    step(shard, WIDTH)
    counts = len(shard.nodes), len(shard.edge_ids), shard.outer.num_src
    figures = torch.tensor(
        [*counts, shard.nbytes, resident("VmHWM") - before, shard.bytes_sent - sent]
    )
    dist.all_reduce(figures, dist.ReduceOp.MAX)
    if rank == 0:
        cells = [f"{n:10d}" for n in figures[:3]] + [f"{n / 1e6:10.1f}" for n in figures[3:]]
        print(f"{ranks:5d}", *cells, flush=True)
    dist.destroy_process_group()


def main(name: str = "arxiv-like") -> None:
    nodes, edges = load(name, "cpu")
    print("ranks      nodes      edges   boundary   shard MB    peak MB    sent MB")
    for ranks in range(1, 9):
        with tempfile.TemporaryDirectory() as folder:
            arguments = ranks, f"{folder}/store", nodes, edges
            torch.multiprocessing.spawn(measure, arguments, ranks)  # type: ignore[attr-defined, no-untyped-call]


if __name__ == "__main__":
    main(*sys.argv[1:])
