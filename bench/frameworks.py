"""Edgewise beside the peers that live in Python, in one process and on the same tensors.

Usage: frameworks.py BUILD_FOLDER softmax|scatter|dgl

softmax needs PyTorch Geometric and a GPU, scatter needs a GPU, and dgl runs on the CPU.
"""

from __future__ import annotations

import ctypes
import statistics
import sys
import time
from ctypes import POINTER, Structure, byref, c_int32, c_int64, c_size_t, c_void_p
from typing import Any, Callable, Iterator

import torch

BUILD, WHAT = sys.argv[1:3]
DEVICE = "cpu" if WHAT == "dgl" else "cuda"
EW = ctypes.CDLL(f"{BUILD}/src/libedgewise.so.0")
SUITE = ctypes.CDLL(f"{BUILD}/bench/libedgewise-suite.so")
EW.ew_last_error.restype = SUITE.next_workload.restype = ctypes.c_char_p


class Tensor(Structure):
    _fields_ = [
        ("data", c_void_p),
        ("header", c_int32 * 4),
        ("shape", c_int64 * 8),
        ("strides", c_int64 * 8),
    ]


class Pattern(Structure):
    _fields_ = [
        ("rows", c_int32),
        ("cols", c_int32),
        ("edges", c_int64),
        ("offsets", POINTER(c_int64)),
        ("indices", POINTER(c_int32)),
    ]


def must(status: int) -> None:
    if status:
        raise RuntimeError(EW.ew_last_error().decode())


def view(t: torch.Tensor) -> Any:
    dtype = {torch.float32: 1, torch.int32: 5, torch.int64: 6}[t.dtype]
    header = (2 if t.is_cuda else 1, 0, dtype, t.dim())
    return ctypes.pointer(Tensor(t.data_ptr(), header, tuple(t.shape), t.stride()))


def record(*values: Any) -> Any:
    """A struct of these fields, in which None is a null pointer."""
    fields = [c_void_p() if value is None else value for value in values]
    layout = [(f"field{i}", type(field)) for i, field in enumerate(fields)]
    return type("Record", (Structure,), {"_fields_": layout})(*fields)


def arguments(*values: Any) -> Any:
    """The same, after the struct's own size."""
    made = record(c_size_t(), *values)
    made.field0 = ctypes.sizeof(made)
    return byref(made)


def new_context(device: str) -> c_void_p:
    context = c_void_p()
    args = arguments(ctypes.c_char_p(device.encode()), None, None, None, None)
    must(EW.ew_context_create(args, byref(context)))
    return context


CONTEXT = new_context(DEVICE)


def milliseconds(run: Callable[[], object]) -> float:
    """The median of five batches, as in the C benchmarks."""

    def batch(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            run()
        must(EW.ew_synchronize(CONTEXT))
        return (time.perf_counter() - start) * 1e3 / runs

    batch(1)
    runs = int(3 / batch(1)) + 1
    return statistics.median(batch(runs) for _ in range(5))


def must_agree(ours: torch.Tensor, theirs: torch.Tensor) -> None:
    error = float((ours - theirs).norm() / theirs.norm())
    if not error < 1e-4:
        raise RuntimeError(f"the peer disagrees: relative error {error}")


def workloads(names: str) -> Iterator[tuple[str, int, torch.Tensor, torch.Tensor, c_void_p]]:
    """Each graph's name, nodes, sources and destinations in row order, and its ew_graph."""
    settings = record(None, new_context("cpu"), ctypes.c_char_p(names.encode()))
    position, p = c_int32(), Pattern()
    while name := SUITE.next_workload(byref(settings), byref(position), byref(p)):
        offsets = ctypes.string_at(p.offsets, 8 * (p.rows + 1))
        degrees = torch.frombuffer(bytearray(offsets), dtype=torch.int64).diff().to(DEVICE)
        indices = bytearray(ctypes.string_at(p.indices, 4 * p.edges))
        src = torch.frombuffer(indices, dtype=torch.int32).to(DEVICE).long()
        dst = torch.repeat_interleave(degrees)
        SUITE.free_pattern(byref(p))
        graph = c_void_p()
        args = arguments(c_int64(p.cols), c_int64(p.rows), view(src), view(dst), None, None)
        must(EW.ew_graph_from_coo(CONTEXT, args, byref(graph)))
        yield name.decode(), p.rows, src, dst, graph
        EW.ew_graph_free(graph)


def compare_softmax(name: str, nodes: int, dst: torch.Tensor, graph: c_void_p) -> None:
    from torch_geometric.utils import softmax

    x = torch.randn(len(dst), 8, device=DEVICE)
    out, grad = torch.empty_like(x), torch.empty_like(x)
    unused = (None, None, None, None, c_int64(-1))
    forward = arguments(*unused, view(x), view(out), None)
    backward = arguments(*unused, view(out), view(x), view(grad), None)
    ours = milliseconds(lambda: must(EW.ew_edge_softmax(CONTEXT, graph, forward)))
    back = milliseconds(lambda: must(EW.ew_edge_softmax_backward(CONTEXT, graph, backward)))
    must_agree(out, softmax(x, dst, num_nodes=nodes))
    theirs = milliseconds(lambda: softmax(x, dst, num_nodes=nodes))
    print(f"{name}: ours {ours:.3f} ms, PyG {theirs:.2f} ms, {theirs / ours:.1f} times as fast;")
    print(f"  backward takes {back / ours:.2f} times as long as forward")


def compare_scatter(rows: int, groups: int, width: int) -> None:
    index = torch.randint(groups, (rows,), device=DEVICE)
    x = torch.randn(rows, width, device=DEVICE)
    out, theirs = (torch.empty(groups, width, device=DEVICE) for _ in range(2))
    checked = c_void_p()
    raw = byref(record(view(index), None, None, None))
    must(EW.ew_index_create(CONTEXT, raw, c_int64(rows), c_int64(groups), byref(checked)))
    peer = milliseconds(lambda: theirs.zero_().index_add_(0, index, x))

    def cost(*source: Any) -> float:
        args = arguments(*source, None, view(x), view(out), None, None)
        ours = milliseconds(lambda: must(EW.ew_scatter(CONTEXT, args)))
        must_agree(out, theirs)
        return ours / peer

    costs = f"{cost(None, None, checked):.2f} with an ew_index, {cost(view(index), None, None):.2f}"
    print(f"{rows} x {width} into {groups}: index_add_ {peer:.3f} ms; ours takes {costs} raw")
    EW.ew_index_free(checked)


def compare_dot(
    nodes: int, src: torch.Tensor, dst: torch.Tensor, graph: c_void_p, width: int
) -> float:
    import dgl

    peer = dgl.graph((src.int(), dst.int()), num_nodes=nodes)
    x, y, out = torch.randn(nodes, width), torch.randn(nodes, width), torch.empty(len(src))
    args = arguments(view(x), view(y), None, view(out), c_int32(5), c_int32(0))
    ours = milliseconds(lambda: must(EW.ew_sddmm(CONTEXT, graph, args)))
    must_agree(out, dgl.ops.u_dot_v(peer, x, y).flatten())
    return milliseconds(lambda: dgl.ops.u_dot_v(peer, x, y)) / ours


def main() -> None:
    if WHAT == "softmax":
        for name, nodes, _, dst, graph in workloads("arxiv-like,reddit-like"):
            compare_softmax(name, nodes, dst, graph)
    elif WHAT == "scatter":
        for rows in (1_000_000, 10_000_000):
            for groups in (rows // 2, rows // 16, rows // 1000):
                for width in (32, 128):
                    compare_scatter(rows, groups, width)
    else:
        speedups = []
        for name, nodes, src, dst, graph in workloads("small"):
            speedups += [compare_dot(nodes, src, dst, graph, w) for w in (16, 64, 128, 256)]
            print(name, "at widths 16 to 256:", *(f"{ratio:.1f}" for ratio in speedups[-4:]))
        mean = statistics.geometric_mean(speedups)
        print(f"speedup over DGL: geometric mean {mean:.2f}, worst {min(speedups):.2f}")


main()
