"""A layer's dense products. On the CPU, the tall ones are ours, whose results get huge pages."""

from __future__ import annotations

from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor

import edgewise as ew
from edgewise._torch.stock import is_stock
from edgewise.pyg._obstacles import PYG

#: In elements: rows that outgrow the caches, and a weight that stays in them.
_TALL = 1 << 23
_SMALL_WEIGHT = 1 << 16


def _is_plain(x: Any) -> bool:
    return (
        type(x) in (Tensor, torch.nn.Parameter)
        and x.is_cpu
        and x.layout is torch.strided
        and x.dtype is torch.float32
    )


def _pays(x: Tensor, weight: Tensor) -> bool:
    return (
        not torch.compiler.is_compiling()
        and _is_plain(x)
        and _is_plain(weight)
        and x.dim() == 2
        and weight.numel() <= _SMALL_WEIGHT
        and len(x) * max(weight.shape) >= _TALL
        and not torch.is_autocast_enabled("cpu")
    )


def product(x: Tensor, weight: Tensor) -> Tensor:
    out: Tensor = ew.grouped_matmul([x], [weight])[0] if _pays(x, weight) else x @ weight
    return out


def projected(linear: Any, x: Tensor) -> Tensor:
    """`linear(x)`. A layer that is wrapped, hooked or still lazy is called itself."""
    out: Tensor
    if (
        x.is_cpu
        and type(linear) is pyg.Linear
        and _pays(x, linear.weight)
        and is_stock(linear, pyg.Linear, PYG)
    ):
        out = ew.grouped_matmul([x], [linear.weight.T], [linear.bias])[0]
    else:
        out = linear(x)
    return out
