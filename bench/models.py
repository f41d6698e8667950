"""A training step of whole models, accelerated and not, eager and compiled.

Usage: models.py [eager] [MODEL...] [--one-thread]

A step is forward, backward and fused Adam, with TF32 on and a mean-square loss. With `eager`,
nothing is compiled.
"""

from __future__ import annotations

import copy
import itertools
import math
import statistics
from collections.abc import Callable
from typing import Any

import torch
from model_zoo import CASES, DEVICE, Case
from suite import arguments, milliseconds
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
    optimiser = torch.optim.Adam(model.parameters(), 1e-5, fused=True)
    changes, batches = len(case.batches) > 1, itertools.cycle(case.batches)
    model = torch.compile(model, dynamic=changes) if compiled else model

    def step() -> Tensor:
        batch = next(batches)
        optimiser.zero_grad()
        out: Tensor = model(*map(renewed, batch) if changes else batch)
        out.square().mean().backward()
        optimiser.step()
        return out.detach()

    return step


def warmed(step: Step, wanted: Tensor | None) -> Tensor | None:
    """Its first output, which must be PyG's as far as TF32 allows; None if PyTorch refuses it."""
    try:
        out = step()
    except RuntimeError as error:
        if "double backward" not in str(error):
            raise
        return None
    if wanted is not None and not (out - wanted).norm() < 1e-2 * wanted.norm():
        raise SystemExit(f"the results differ by {(out - wanted).norm() / wanted.norm()}")
    for _ in range(18 if DEVICE == "cuda" else 1):
        step()
    return out


def measure(name: str, compiles: bool) -> list[float]:
    """Eager, compiled, ours and ours compiled; NaN for what does not run."""
    torch.manual_seed(0)
    torch.compiler.reset()
    case = CASES[name]()
    served = any(
        layer.accelerated for layer in ew.pyg.report(ew.pyg.accelerate(copy.deepcopy(case.model)))
    )
    steps: list[Step | None] = []
    wanted = None
    for ours, compiled in itertools.product((False, True), repeat=2):
        step = stepper(case, ours, compiled) if served >= ours and compiles >= compiled else None
        out = step and warmed(step, wanted)
        wanted = out if wanted is None else wanted
        steps.append(None if out is None else step)
    # The host limits small graphs, and its speed drifts, so all take turns.
    rounds = [
        [milliseconds(step, 25) if step else math.nan for step in steps]
        for _ in range(1 if len(case.batches) == 1 or DEVICE == "cpu" else 5)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main(*words: str) -> None:
    names = [word for word in words if word != "eager"] or list(CASES)
    if not set(names) <= set(CASES):
        raise SystemExit(f"{__doc__}The models are {', '.join(CASES)}.")
    torch.backends.cuda.matmul.allow_tf32 = True
    columns = "eager", "compiled", "ours", "compiled", "over eager", "over best"
    print(f"ms on {DEVICE:6}", *(f"{column:>10}" for column in columns))
    for name in names:
        times = measure(name, "eager" not in words)
        theirs, ours = (min(pair) for pair in (times[:2], times[2:]))
        cells = (*times, times[0] / times[2], theirs / ours)
        print(
            f"{name:12}",
            *(f"{'-':>10}" if math.isnan(x) else f"{x:10.2f}" for x in cells),
            flush=True,
        )


if __name__ == "__main__":
    main(*arguments())
