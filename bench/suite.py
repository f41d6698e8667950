"""What the Python benchmarks share: the graphs of the C suite, and its way of timing."""

from __future__ import annotations

import ctypes
import os
import statistics
import sys
import time
from collections.abc import Callable
from ctypes import POINTER, Structure, byref, c_char_p, c_int32, c_int64, c_void_p
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import edgewise as ew

SMALL = (
    "cora",
    "pubmed",
    "nci1",
    "cit_hepph",
    "github",
    "tolokers",
    "ogbl_ddi",
    "ego_twitter",
    "arxiv-like",
)


class _Settings(Structure):
    """The start of `settings` in bench.h, which is all that a stand-in needs."""

    _fields_ = [("context", c_void_p), ("host", c_void_p), ("graphs", c_char_p)]


class _Pattern(Structure):
    _fields_ = [
        ("rows", c_int32),
        ("cols", c_int32),
        ("edges", c_int64),
        ("offsets", POINTER(c_int64)),
        ("indices", POINTER(c_int32)),
    ]


def _stand_in(name: str) -> ew.Graph:
    library = ctypes.CDLL("libedgewise-suite.so")
    library.next_workload.restype = c_char_p
    p = _Pattern()
    if not library.next_workload(
        byref(_Settings(None, None, name.encode())), byref(c_int32()), byref(p)
    ):
        raise SystemExit(f"{name} could not be generated")
    offsets = np.ctypeslib.as_array(p.offsets, (p.rows + 1,))
    graph = ew.Graph.from_csr(offsets, np.ctypeslib.as_array(p.indices, (p.edges,)), p.cols)
    library.free_pattern(byref(p))
    return graph


def load(name: str, device: str) -> tuple[int, Tensor]:
    """A graph's nodes, and its edge_index in row order."""
    if name.endswith("-like"):
        graph = _stand_in(name)
    elif data := os.environ.get("EDGEWISE_DATA"):
        graph = ew.Graph.from_file(Path(data, "graphs", f"{name}.mtx.gz"))[0].in_storage_order()[0]
    else:
        raise SystemExit(f"{name} needs EDGEWISE_DATA")
    return graph.num_dst, torch.stack([torch.from_numpy(end).to(device) for end in graph.to_coo()])


def arguments() -> list[str]:
    """Those of the command. `--one-thread` keeps both sides' backward passes on its own thread."""
    torch.autograd.set_multithreading_enabled("--one-thread" not in sys.argv)
    return [word for word in sys.argv[1:] if word != "--one-thread"]


def milliseconds(run: Callable[[], object], span: float = 3) -> float:
    """The median of seven batches of about `span` milliseconds, each of which ends in a wait."""

    def batch(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            run()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e3 / runs

    batch(2)
    runs = int(span / batch(1)) + 1
    return statistics.median(batch(runs) for _ in range(7))


def must_agree(ours: Tensor, theirs: Tensor) -> None:
    error = float(((ours.float() - theirs).norm() / theirs.float().norm()).detach())
    if not error < (5e-2 if ours.element_size() == 2 else 1e-4):
        raise SystemExit(f"the peer disagrees: relative error {error}")
