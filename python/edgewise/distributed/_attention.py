"""Attention on a shard. The inner and the outer edges each get a fused call, and their log-sums say
how to mix the two results.

An edge's gradient depends on its own operands, and on its destination's result and log-sums. So
the backward pass of each part is the library's own, given the mixed ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.function import once_differentiable

import edgewise as ew
from edgewise import _core
from edgewise._attention import prepared
from edgewise._dispatch import apply
from edgewise._torch.private import autocasts
from edgewise._torch.tensors import promoted_heads
from edgewise.distributed._ops import agree
from edgewise.distributed._shard import Boundary, Shard, run


@dataclass
class _Mixture:
    """What the backward pass of _Mix leaves for those of the parts."""

    name: str
    whole: list[tuple[Tensor, ...]] = field(default_factory=list)


class _Part(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, mixture: _Mixture, g: ew.Graph, options: Any, *inputs: Any) -> Any:
        out, _, log_sums = apply(getattr(_core, mixture.name), g._structure, *inputs, *options)
        ctx.call = mixture, g, options
        ctx.save_for_backward(*inputs)
        ctx.mark_non_differentiable(log_sums)
        return out, log_sums

    @staticmethod
    @once_differentiable  # type: ignore[untyped-decorator, unused-ignore]
    def backward(ctx: Any, *grads: Tensor) -> Any:
        mixture, g, options = ctx.call
        out, log_sums = mixture.whole.pop()
        inputs = (*ctx.saved_tensors, out, None, log_sums, grads[0], None)
        wanted = sum(need << i for i, need in enumerate(ctx.needs_input_grad[3:7]))
        backward: _core.Operator[...] = getattr(_core, f"{mixture.name}_backward")
        found = apply(backward, g._structure, *inputs, *options[:3], wanted)
        return None, None, None, *found, None


class _Mix(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, mixture: _Mixture, a: Tensor, a_logs: Tensor, b: Tensor, b_logs: Tensor
    ) -> Any:
        largest = torch.maximum(a_logs[..., :1], b_logs[..., :1])
        shift = largest.masked_fill(largest == -math.inf, 0)
        own, far = ((logs[..., :1] - shift + logs[..., 1:]).exp() for logs in (a_logs, b_logs))
        total = (own + far).clamp(min=1)
        out = torch.addcmul(a * (own / total), b, far / total).to(a.dtype)
        ctx.mixture = mixture
        ctx.save_for_backward(out, torch.cat([largest, total.log()], 2))
        return out

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        if torch.is_grad_enabled():
            raise NotImplementedError("edgewise.distributed has no second derivatives")
        ctx.mixture.whole = [ctx.saved_tensors] * sum(ctx.needs_input_grad)
        return None, grads[0], None, grads[0], None


def _attend(
    whole: Callable[..., Any],
    shard: Shard,
    operands: dict[str, Tensor],
    travelling: tuple[str, ...],
    edge_bias: Tensor | None,
    dropout: float,
    rng_seed: int | None,
    **factor: float | None,
) -> Tensor:
    """`whole` is the function for one process, and `factor` its slope or scale."""
    by_node: dict[str, Any] = {name: x for name, x in operands.items() if name != "att"}

    def attempt(g: ew.Graph, *empty: Tensor) -> None:
        given = operands | dict(zip((*by_node, "edge_bias"), empty, strict=True))
        whole(g, **given, dropout=dropout, rng_seed=rng_seed or 0, **factor)

    agree(shard, whole.__name__, by_node, {"edge_bias": edge_bias}, attempt)
    (value,) = factor.values()
    inputs, options = prepared(operands, value, edge_bias, dropout, rng_seed, False)
    inputs = promoted_heads(inputs) if autocasts() else inputs
    own, biases, offset = (
        dict(zip(operands, inputs, strict=False)),
        shard.parts(inputs[3]),
        inputs[4],
    )
    mixture = _Mixture(whole.__name__)

    def part(number: int, g: ew.Graph, rows: dict[str, Tensor]) -> Any:
        # Each part numbers its edges from 0, so each needs draws of its own.
        seed = (options[2] + ((2 * dist.get_rank(shard.group) + number) << 40)) % 2**63
        settings = (*options[:2], seed, 0)
        return run(_Part, mixture, g, settings, *rows.values(), biases[number], offset)

    boundaries = {name: Boundary(shard, own[name]) for name in travelling}
    inner = part(0, shard.inner, own)
    outer = part(1, shard.outer, own | {name: b.rows() for name, b in boundaries.items()})
    out: Tensor = run(_Mix, mixture, *inner, *outer)
    return out


def gat(
    shard: Shard,
    x: Tensor,
    score_src: Tensor,
    score_dst: Tensor,
    *,
    negative_slope: float = 0.2,
    edge_bias: Tensor | None = None,
    dropout: float = 0.0,
    rng_seed: int | None = None,
) -> Tensor:
    """The rows of `edgewise.gat` that belong to this rank's nodes."""
    operands = {"x": x, "score_src": score_src, "score_dst": score_dst}
    options = edge_bias, dropout, rng_seed
    return _attend(
        ew.gat, shard, operands, ("x", "score_src"), *options, negative_slope=negative_slope
    )


def gatv2(
    shard: Shard,
    x_src: Tensor,
    x_dst: Tensor,
    att: Tensor,
    *,
    negative_slope: float = 0.2,
    edge_bias: Tensor | None = None,
    dropout: float = 0.0,
    rng_seed: int | None = None,
) -> Tensor:
    """Likewise. The gradient of `att` is this rank's share of the whole one."""
    operands = {"x_src": x_src, "x_dst": x_dst, "att": att}
    options = edge_bias, dropout, rng_seed
    return _attend(ew.gatv2, shard, operands, ("x_src",), *options, negative_slope=negative_slope)


def dot_attention(
    shard: Shard,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    edge_bias: Tensor | None = None,
    dropout: float = 0.0,
    rng_seed: int | None = None,
) -> Tensor:
    """The rows of `edgewise.dot_attention` that belong to this rank's nodes."""
    options = edge_bias, dropout, rng_seed
    operands = {"q": q, "k": k, "v": v}
    return _attend(ew.dot_attention, shard, operands, ("k", "v"), *options, scale=scale)
