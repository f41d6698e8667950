"""Messages as expressions, beside the same formula on PyTorch's rows; forward and backward.

Usage: messages.py [eager] [interpreted] [MESSAGE...] | forces | first | host

With `eager`, nothing is compiled by PyTorch. With `interpreted`, nothing is by Edgewise either.
Memory is the peak beyond the inputs, the outputs and their gradients.
"""

from __future__ import annotations

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from message_zoo import FORCES, MESSAGES, Fused, Message, Plain, inputs_of
from model_zoo import DEVICE, nearest
from side_by_side import side_by_side
from suite import arguments, load, milliseconds, must_agree
from torch import Tensor

import edgewise as ew

WIDTH = 128
Step = Callable[[], Sequence[Tensor]]


def graphs() -> dict[str, tuple[int, Tensor]]:
    """On the CPU, a tenth of the points and of the edges."""
    points, near = nearest(100_000, 3, 24)
    nodes, edges = load("arxiv-like", DEVICE)
    if DEVICE == "cpu":
        nodes //= 10
        edges = (edges[:, : edges.shape[1] // 10] % nodes).unique(dim=1)
    shuffled = edges[:, torch.randperm(edges.shape[1])[: edges.shape[1] // 16 * 16]]
    return {"arxiv-like": (nodes, shuffled.contiguous()), "nearest": (len(points), near)}


def stepper(function: Callable[..., Any], on: Any, inputs: Sequence[Tensor]) -> Step:
    floats = [x for x in inputs if x.requires_grad]
    with torch.no_grad():
        drawn = torch.Generator(DEVICE).manual_seed(1)
        upstream = [
            torch.randn(y.shape, generator=drawn, device=DEVICE) for y in function(on, *inputs)
        ]

    def step() -> Sequence[Tensor]:
        results = function(on, *inputs)
        return *results, *torch.autograd.grad(results, floats, upstream)

    return step


def second_stepper(function: Callable[..., Any], on: Any, inputs: Sequence[Tensor]) -> Step:
    """A loss on forces, which are the energy's gradient in the positions."""

    def step() -> Sequence[Tensor]:
        energy = function(on, *inputs)[0].square().sum()
        (forces,) = torch.autograd.grad(energy, inputs[0], create_graph=True)
        return torch.autograd.grad(forces.square().sum(), inputs[1:3])

    return step


def spare_bytes(step: Step) -> float:
    if DEVICE == "cpu":
        return math.nan
    torch.cuda.reset_peak_memory_stats()
    results = step()
    spare = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    del results
    return max(spare, 1 << 20)


def prepare_on(
    message: Message, nodes: int, edges: Tensor, compiles: bool
) -> Callable[[], list[float]]:
    inputs = inputs_of(message, nodes, edges.shape[1], WIDTH, device=DEVICE)
    graph = ew.Graph.from_edge_index(edges, nodes)
    graph.prepare()
    make = second_stepper if message is FORCES else stepper
    plain = Plain(edges, nodes)
    ours = make(message.function, Fused(graph), inputs)
    ours()
    compiled = (
        make(torch.compile(message.function, dynamic=False), plain, inputs) if compiles else None
    )
    if compiled:
        compiled()

    def measure() -> list[float]:
        """Times of eager, compiled and ours; then the bytes of eager and ours."""
        theirs = make(message.function, plain, inputs)
        # Ties, and the clamp in their standard deviation, move a few elements of a gradient.
        compared = 1 if message.has_ties else None
        for own, wanted in list(zip(ours(), theirs(), strict=True))[:compared]:
            must_agree(own, wanted)
        times = [milliseconds(step) if step else math.nan for step in (theirs, compiled, ours)]
        return [*times, spare_bytes(theirs), spare_bytes(ours)]

    return measure


def prepare(compiles: bool, name: str) -> Callable[[], dict[str, list[float]]]:
    torch.manual_seed(0)
    torch.compiler.reset()
    measures = {
        graph: prepare_on(MESSAGES.get(name, FORCES), nodes, edges, compiles)
        for graph, (nodes, edges) in graphs().items()
        if name != "forces" or graph == "nearest"
    }
    return lambda: {graph: measure() for graph, measure in measures.items()}


def table(names: Sequence[str], compiles: bool) -> None:
    columns = "eager", "compiled", "ours", "over eager", "over comp.", "eager MiB", "ours MiB"
    print(f"ms on {DEVICE:19}", *(f"{column:>10}" for column in columns))
    ratios = []
    for name, rows in zip(names, side_by_side(partial(prepare, compiles), names), strict=True):
        for graph, (eager, compiled, ours, theirs, own) in rows.items():
            ratios.append((eager / ours, compiled / ours, own / theirs))
            cells = eager, compiled, ours, *ratios[-1][:2], theirs / 2**20, own / 2**20
            print(
                f"{name:12} {graph:12}",
                *(f"{'-':>10}" if math.isnan(x) else f"{x:10.2f}" for x in cells),
                flush=True,
            )
    for what, column in zip(
        ("over eager", "over compiled", "memory, of eager's"),
        zip(*ratios, strict=True),
        strict=True,
    ):
        if not math.isnan(column[0]):
            mean = statistics.geometric_mean(column)
            print(f"{what}: geometric mean {mean:.3g}, from {min(column):.3g} to {max(column):.3g}")


def tiny(name: str, fused: bool) -> Step:
    edges = torch.randint(20, (2, 60), device=DEVICE)
    inputs = inputs_of(MESSAGES[name], 20, 60, WIDTH, device=DEVICE)
    on = Fused(ew.Graph.from_edge_index(edges, 20)) if fused else Plain(edges, 20)
    floats = [x for x in inputs if x.requires_grad]

    def step() -> Sequence[Tensor]:
        results = MESSAGES[name].function(on, *inputs)
        return torch.autograd.grad(results, floats, results)

    return step


def first_calls() -> None:
    """In this process, after one other expression and PyTorch's own kernels have run."""
    tiny("shifted", True)()
    for name in MESSAGES.keys() - {"shifted"}:
        tiny(name, False)()
        step, start = tiny(name, True), time.perf_counter()
        step()[0].sum().item()
        print(time.perf_counter() - start)


def first() -> None:
    with tempfile.TemporaryDirectory() as cache:
        for state in ("an empty", "a warm"):
            environment = os.environ | {"EDGEWISE_CACHE": cache, "CUDA_CACHE_DISABLE": "1"}
            printed = subprocess.check_output(
                [sys.executable, __file__, "first-calls"], env=environment
            )
            times = [float(line) * 1e3 for line in printed.split()]
            mean, most = statistics.geometric_mean(times), max(times)
            print(f"first call, {state} disk cache: geometric mean {mean:.0f} ms, most {most:.0f}")


def host() -> None:
    steps = [tiny("gated", fused) for fused in (True, False)]
    rounds = [[milliseconds(step, 10) * 1e3 for step in steps] for _ in range(9)]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(
        f"gated, on a tiny graph: {ours:.0f} us, and eager {theirs:.0f}: ratio {ours / theirs:.2f}"
    )


def main(*words: str) -> None:
    alone = {"first": first, "first-calls": first_calls, "host": host}
    names = [word for word in words if word not in ("eager", "interpreted")] or list(MESSAGES)
    if "interpreted" in words:
        os.environ["EDGEWISE_RTC"] = "none"
    if set(names) <= set(alone):
        for name in names:
            alone[name]()
    elif set(names) <= {*MESSAGES, "forces"}:
        table(names, not {"eager", "interpreted", "forces"} & {*words})
    else:
        raise SystemExit(f"{__doc__}The messages are {', '.join(MESSAGES)}.")


if __name__ == "__main__":
    main(*arguments())
