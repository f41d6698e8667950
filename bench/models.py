"""A training step of whole models, accelerated and not, eager and compiled.

Usage: models.py [eager] [MODEL...]

A step is forward, backward and fused Adam, with TF32 on and a mean-square loss. With `eager`,
nothing is compiled. Memory is the peak of a step, over that of eager PyG, on one large graph.
"""

from __future__ import annotations

import copy
import itertools
import math
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from model_zoo import CASES, DEVICE, PLAIN, Case
from side_by_side import side_by_side
from suite import milliseconds
from torch import Tensor

import edgewise as ew

Step = Callable[[], Tensor]


def renewed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: renewed(item) for key, item in value.items()}
    return value if value.is_floating_point() else value.clone()


def stepper(case: Case, ours: bool, compiled: bool) -> Step:
    """A step gives the model's output."""
    model: Any = copy.deepcopy(case.model).to(DEVICE)
    model = ew.pyg.accelerate(model) if ours else model
    model.fuses = ours
    optimiser = torch.optim.Adam(model.parameters(), 1e-5, fused=True)
    changes, batches = len(case.batches) > 1, itertools.cycle(case.batches)
    # A graph break in PyG's model makes the compiler give up on that `forward` for good, for ours
    # too, unless it starts from another function.
    run = (lambda *given: model(*given)) if ours and compiled else model
    run = torch.compile(run, dynamic=changes) if compiled else run

    def step() -> Tensor:
        batch = next(batches)
        optimiser.zero_grad()
        out: Tensor = run(*map(renewed, batch) if changes else batch)
        out.square().mean().backward()
        optimiser.step()
        return out.detach()

    return step


def warmed(step: Step) -> Tensor | None:
    """Its first output; None if PyTorch refuses it."""
    try:
        out = step()
    except RuntimeError as error:
        if "double backward" not in str(error):
            raise
        return None
    for _ in range(18 if DEVICE == "cuda" else 1):
        step()
    return out


def peak(step: Step) -> float:
    if DEVICE == "cpu":
        return math.nan
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return float(torch.cuda.max_memory_allocated() - before)


def prepare(compiles: bool, name: str) -> Callable[[], list[float]]:
    torch.manual_seed(0)
    torch.compiler.reset()
    torch.backends.cuda.matmul.allow_tf32 = True
    case = (CASES | PLAIN)[name]()
    eager, ours = stepper(case, False, False), stepper(case, True, False)
    compiled = [stepper(case, own, True) if compiles else None for own in (False, True)]
    firsts = {step: warmed(step) for step in (*compiled, ours) if step}

    def measure() -> list[float]:
        """Eager, compiled, ours and ours compiled, and our share of memory. NaN did not run."""
        firsts[eager] = wanted = warmed(eager)
        assert wanted is not None
        for out in firsts.values():
            # As far as TF32 allows.
            if out is not None and not (error := (out - wanted).norm() / wanted.norm()) < 1e-2:
                raise SystemExit(f"the results of {name} differ by {error}")
        steps = [
            step if step and firsts[step] is not None else None
            for step in (eager, compiled[0], ours, compiled[1])
        ]
        # The host limits small graphs, and its speed drifts, so all take turns.
        rounds = [
            [milliseconds(step, 25) if step else math.nan for step in steps]
            for _ in range(1 if len(case.batches) == 1 or DEVICE == "cpu" else 5)
        ]
        memory = peak(ours) / peak(eager) if len(case.batches) == 1 else math.nan
        return [*(statistics.median(times) for times in zip(*rounds, strict=True)), memory]

    return measure


def show(name: str, cells: Sequence[float]) -> None:
    print(
        f"{name:12}", *(f"{'-':>10}" if math.isnan(x) else f"{x:10.2f}" for x in cells), flush=True
    )


def main(*words: str) -> None:
    known, compiles = CASES | PLAIN, "eager" not in words
    names = [word for word in words if word != "eager"] or list(known)
    if not set(names) <= set(known):
        raise SystemExit(f"{__doc__}The models are {', '.join(known)}.")
    columns = "eager", "compiled", "ours", "compiled", "over eager", "over best", "memory"
    print(f"ms on {DEVICE:6}", *(f"{column:>10}" for column in columns))
    rows = []
    measured = side_by_side(partial(prepare, compiles), names)
    for name, (*times, memory) in zip(names, measured, strict=True):
        best = min(times[:2]) / min(times[2:]) if compiles else math.nan
        show(name, (*times, times[0] / times[2], best, memory))
        rows += [(times[0] / times[2], best, memory)] * (name in CASES)
    ratios = [[x for x in column if not math.isnan(x)] for column in zip(*rows, strict=True)]
    means = [statistics.geometric_mean(x) if x else math.nan for x in ratios]
    show("mean", [*[math.nan] * 4, *means])


if __name__ == "__main__":
    main(*sys.argv[1:])
