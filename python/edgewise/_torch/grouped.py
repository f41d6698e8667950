"""A list of products as one node of autograd, which costs the host a third of a node for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import _core
from edgewise._dispatch import apply
from edgewise._structure import NONE, Structure
from edgewise._torch.place import direct_place
from edgewise._torch.private import autocasts


def _rows(x: Tensor) -> Structure:
    return Structure(None, NONE, x.shape[:1])


class EdgewiseProducts(torch.autograd.Function):
    """Of an input, a weight and a bias for each."""

    @staticmethod
    def forward(ctx: Any, place: Any, *given: Any) -> Any:
        wanted, saved, outputs, fixed = ctx.needs_input_grad[1:], [], [], []
        for i in range(0, len(given), 3):
            x, weight, _ = operands = given[i : i + 3]
            outputs += place.run(_core.matmul, _rows(x), operands)
            saved += [x if wanted[i + 1] else None, weight if wanted[i] else None]
            fixed += [] if any(wanted[i : i + 3]) else outputs[-1:]
        ctx.place = place
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*fixed)
        ctx.save_for_backward(*saved)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        saved, biased = ctx.saved_tensors, ctx.needs_input_grad[3::3]
        is_direct = not torch.is_grad_enabled() and direct_place(grads, ctx.place.device)
        run = ctx.place.apply if is_direct else apply
        found: list[Any] = [None] * (1 + 3 * len(grads))
        for i, grad in enumerate(grads):
            if grad is None:
                continue
            x, weight, rows = saved[2 * i], saved[2 * i + 1], _rows(grad)
            if weight is not None:
                found[3 * i + 1] = run(_core.matmul, rows, grad, weight.mT, None)[0]
            if x is not None:
                found[3 * i + 2] = run(_core.weight_gradient, rows, x, grad)[0]
            if biased[i]:
                found[3 * i + 3] = grad.sum(0)
        return tuple(found)


_record: Any = super(torch.autograd.Function, EdgewiseProducts).apply


def products(given: Sequence[Any]) -> list[Any] | None:
    """None where each has to go its own way."""
    place = None if autocasts() else direct_place(given, given[0].device)
    if place is None or any(x.device != place.device for x in given[::3]):
        return None
    return list(_record(place, *given))
