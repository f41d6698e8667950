"""Lists of dense products. One alone is PyTorch's own; many of one shape are one segment matmul."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import _core
from edgewise._dispatch import apply
from edgewise._structure import LATE, OFFSETS, Structure
from edgewise._torch.place import direct_place
from edgewise._torch.private import autocasts

#: On a GPU, copying inputs together costs less than the launches of so many products, while they
#: have no more elements than this on average.
FEWEST, LARGEST = 8, 1 << 21


def _kind_of(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    """None for what the library refuses."""
    shape, dtype, device = weight.shape, x.dtype, x.device
    fits = len(shape) == 2 and x.shape[1:] == shape[:1] and dtype.is_floating_point
    if bias is not None and (bias.shape, bias.dtype, bias.device) != (shape[1:], dtype, device):
        return None
    return (
        (shape, dtype, bias is None)
        if fits and (weight.dtype, weight.device) == (dtype, device)
        else None
    )


def _together(inputs: Any, weights: Any, biases: Any) -> Sequence[Tensor]:
    lengths = [x.shape[0] for x in inputs]
    offsets = torch.tensor([0, *itertools.accumulate(lengths)], device="cpu").pin_memory()
    groups = Structure(
        offsets.to(inputs[0].device, non_blocking=True),
        OFFSETS,
        (sum(lengths), len(lengths)),
        check=LATE,
    )
    bias = None if biases[0] is None else torch.stack(biases)
    out = apply(_core.matmul, groups, torch.cat(inputs), torch.stack(weights), bias)[0]
    # The caller may change a result in place, which autograd forbids for the views of `split`.
    return torch.unsafe_split_with_sizes(out, lengths)


def products(each: Sequence[Sequence[Any]]) -> list[Any] | None:
    """Of an input, a weight and a bias for each; None where the library has to see each."""
    device = each[0][0].device
    if autocasts() or not direct_place([x for own in each for x in own], device):
        return None
    members: dict[Any, list[int]] = {}
    for i, own in enumerate(each):
        members.setdefault(own[0].device == device and _kind_of(*own), []).append(i)
    if not all(members):
        return None
    found: dict[int, Tensor] = {}
    for alike in members.values():
        inputs, weights, biases = zip(*[each[i] for i in alike], strict=True)
        is_small = sum([x.numel() for x in inputs]) <= LARGEST * len(alike)
        if (
            len(alike) >= FEWEST
            and is_small
            and device.type != "cpu"
            and not torch.cuda.is_current_stream_capturing()
        ):
            found.update(zip(alike, _together(inputs, weights, biases), strict=True))
        else:
            for i, x, weight, bias in zip(alike, inputs, weights, biases, strict=True):
                found[i] = x.mm(weight) if bias is None else torch.addmm(bias, x, weight)
    return [found[i] for i in range(len(each))]
