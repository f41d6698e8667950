"""Every differentiable operation on a small padded bipartite graph, beside plain PyTorch."""

import itertools
import operator
from typing import Any, NamedTuple

import torch

import edgewise as ew

S, T = 5, 4
SRC = [0, 1, 1, 3, -1, 0, 3, 2, 1]
DST = [2, 0, 2, 2, 1, 0, 1, 2, -1]
INDEX, OFFSETS = [2, 0, -1, 2, 0, 2], [0, 2, 2, 6]
ROWS = {"x": S, "x_src": S, "x_dst": T, "edge_data": len(SRC)}
OPS = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
OPS["dot"] = lambda a, b: (a * b).sum(-1)


class Problem(NamedTuple):
    name: str
    shapes: list
    ours: Any  # of a graph and the inputs
    plain: Any  # of the inputs

    def inputs(self, device, dtype=torch.float64):
        return [
            (torch.rand(s, dtype=dtype, device=device) + 0.5).requires_grad_() for s in self.shapes
        ]

    def __str__(self):
        return self.name


def graph_on(device):
    src, dst = torch.tensor([SRC, DST], device=device)
    return ew.Graph.from_coo(src, dst, S, T, ignore_index=-1)


def groups_of(ends):
    return [end if min(u, v) >= 0 else -1 for end, u, v in zip(ends, SRC, DST, strict=True)]


def members(groups, g):
    return [i for i, own in enumerate(groups) if own == g]


def reduced(x, groups, size, reduce):
    how = getattr(torch, {"max": "amax", "min": "amin"}.get(reduce, reduce))
    empty = x.new_full(x.shape[1:], -torch.inf if reduce == "logsumexp" else 0)
    return torch.stack(
        [how(x[members(groups, g)], 0) if g in groups else empty for g in range(size)]
    )


def softmaxed(x, groups, log):
    out = torch.zeros_like(x)
    for g in set(groups) - {-1}:
        out[members(groups, g)] = (torch.log_softmax if log else torch.softmax)(
            x[members(groups, g)], 0
        )
    return out


def messages(names, operands, op, swap=False):
    rank = max(x.dim() for x in operands)
    lifted = [
        x.reshape(-1, *[1] * (rank - 1))
        if x.dim() < rank
        else x[{"x_dst": DST, "edge_data": slice(None)}.get(name, SRC)]
        for name, x in zip(names, operands, strict=True)
    ]
    out = OPS[op](*lifted[:: -1 if swap else 1]) if len(lifted) == 2 else lifted[0]
    real = torch.tensor(groups_of(DST), device=out.device) >= 0
    return torch.where(real.view(-1, *[1] * (out.dim() - 1)), out, 0)


def spmm(names, axes, op, reduce):
    def ours(g, *operands):
        given = operands if names[0] == "x" else (None, *operands)
        return ew.spmm(g, *given, op=op, reduce=reduce)

    return Problem(
        f"spmm {'+'.join(names)} {axes} {op} {reduce}",
        [(ROWS[name], *own) for name, own in zip(names, axes, strict=True)],
        ours,
        lambda *operands: reduced(messages(names, operands, op), groups_of(DST), T, reduce),
    )


def sddmm(names, axes, op, swap):
    return Problem(
        f"sddmm {'+'.join(names)} {axes} {op}{' swapped' * swap}",
        [(ROWS[name], *own) for name, own in zip(names, axes, strict=True)],
        lambda g, *operands: ew.sddmm(
            g, **dict(zip(names, operands, strict=True)), op=op, swap=swap
        ),
        lambda *operands: messages(names, operands, op, swap),
    )


def on(x, values):
    return torch.tensor(values, device=x.device)


def finite(x):
    return torch.where(x.isfinite(), x, 0)


def of_groups(reduce):
    segments = [0, 0, 2, 2, 2, 2]
    yield Problem(
        f"scatter {reduce}",
        [(6, 2)],
        lambda _, x: finite(ew.scatter(x, on(x, INDEX), 3, reduce=reduce, ignore_index=-1)),
        lambda x: finite(reduced(x, INDEX, 3, reduce)),
    )
    yield Problem(
        f"segment_reduce {reduce}",
        [(6,)],
        lambda _, x: finite(ew.segment_reduce(x, on(x, OFFSETS), reduce=reduce)),
        lambda x: finite(reduced(x, segments, 3, reduce)),
    )


def softmaxes(log):
    for by, ends in ("dst", DST), ("src", SRC):
        yield Problem(
            f"edge_softmax {by} {log=}",
            [(len(SRC), 2)],
            lambda g, x, by=by: ew.edge_softmax(g, x, by=by, log=log),
            lambda x, ends=ends: softmaxed(x, groups_of(ends), log),
        )
    yield Problem(
        f"segment_softmax {log=}",
        [(6, 2)],
        lambda _, x: ew.segment_softmax(x, on(x, OFFSETS), log=log),
        lambda x: softmaxed(x, [0, 0, 2, 2, 2, 2], log),
    )
    yield Problem(
        f"scatter_softmax {log=}",
        [(6,)],
        lambda _, x: ew.scatter_softmax(x, ew.Index(on(x, INDEX), 3, ignore_index=-1), log=log),
        lambda x: softmaxed(x, INDEX, log),
    )


def normalised(w, norm):
    into, out_of = (reduced(w, groups_of(e), n, "sum")[e] for e, n in ((DST, T), (SRC, S)))
    real = on(w, groups_of(DST)) >= 0
    divisor = torch.where(real, into if norm == "row" else into * out_of, 1)
    return torch.where(real, w / (divisor if norm == "row" else divisor.sqrt()), 0)


TYPES = [0, 2, 0, 0, 7, 2, 2, 0, -1]
TRIPLES = [[0, 1, 2], [2, 0, 2], [1, 1, 0], [0, 1, 2]]
TERMS = [(0, 1, 1, 1), (1, 0, 1, -1), (1, 1, 0, 1)]


def typed_products(x, types, weight, bias):
    return torch.stack(
        [x[i] @ weight[t] + bias[t] if t >= 0 else 0 * bias[0] for i, t in enumerate(types)]
    )


def convolved(reduce, x, weight, edge_data=None):
    full = weight if weight.dim() == 3 else torch.stack([torch.block_diag(*w) for w in weight])
    pairs = list(zip(groups_of(DST), TYPES, strict=True))
    out = [0 * full[0, 0]] * T
    for e, (v, t) in enumerate(pairs):
        if v >= 0:
            share = 1 / pairs.count((v, t)) if reduce == "mean" else 1
            out[v] = (
                out[v] + share * (1 if edge_data is None else edge_data[e]) * x[SRC[e]] @ full[t]
            )
    return torch.stack(out)


def all_scores(entity, relation, terms=TERMS):
    """[heads, relations, tails]"""
    return sum(
        sign * torch.einsum("hd,rd,td->hrt", entity[:, h], relation[:, r], entity[:, t])
        for h, r, t, sign in terms
    )


def all_distances(entity, relation, model):
    """[heads, relations, tails]"""
    if model == "rotate":
        (re, im), cos, sin = entity[:, None].unbind(2), relation[:, 0].cos(), relation[:, 0].sin()
        moved = torch.stack([re * cos - im * sin, re * sin + im * cos], 2)
    else:
        moved = entity[:, None] + relation
    gaps = (moved[:, :, None] - entity).flatten(3)
    return -gaps.abs().sum(3) if model == "transe" else -gaps.square().sum(3).sqrt()


def typed():
    yield Problem(
        "segment_matmul",
        [(6, 2), (3, 2, 4), (3, 4)],
        lambda _, x, w, b: ew.segment_matmul(x, torch.tensor(OFFSETS), w, b),
        lambda x, w, b: typed_products(x, [0, 0, 2, 2, 2, 2], w, b),
    )
    yield Problem(
        "gather_matmul",
        [(6, 2), (3, 2, 4), (3, 4)],
        lambda _, x, w, b: ew.gather_matmul(x, on(x, INDEX), w, b, ignore_index=-1),
        lambda x, w, b: typed_products(x, INDEX, w, b),
    )
    yield Problem(
        "grouped_matmul",
        [(4, 2), (2, 4), (4,)],
        lambda _, x, w, b: torch.cat(ew.grouped_matmul([x, w], [w, x @ w], [b, None])),
        lambda x, w, b: torch.cat([x @ w + b, w @ x @ w]),
    )
    for reduce, shapes in (
        ("sum", [(S, 2), (3, 2, 3)]),
        ("mean", [(S, 4), (3, 2, 2, 3), (len(SRC),)]),
    ):
        yield Problem(
            f"relational_conv {reduce}",
            shapes,
            lambda g, x, *rest, reduce=reduce: ew.relational_conv(
                g.with_types(on(x, TYPES), 3), x, *rest, reduce=reduce
            ),
            lambda *inputs, reduce=reduce: convolved(reduce, *inputs),
        )
    h, r, t = (list(column) for column in zip(*TRIPLES, strict=True))
    tables = [(3, 2, 2), (2, 2, 2)]
    yield Problem(
        "triple_score",
        tables,
        lambda _, e, w: ew.triple_score(on(e, TRIPLES), e, w, TERMS),
        lambda e, w: all_scores(e, w)[h, r, t],
    )
    yield Problem(
        "triple_score_all of tails, by blocks",
        tables,
        lambda _, e, w: ew.triple_score_all(on(e, TRIPLES), e.unbind(1), w.unbind(1), TERMS),
        lambda e, w: all_scores(e, w)[h, r],
    )
    yield Problem(
        "triple_score_all of heads, from pairs",
        tables,
        lambda _, e, w: ew.triple_score_all(on(e, TRIPLES)[:, 1:], e, w, TERMS, side="head"),
        lambda e, w: all_scores(e, w)[:, r, t].T,
    )
    yield Problem(
        "triple_score of RotatE",
        [(3, 2, 2), (2, 1, 2)],
        lambda _, e, w: ew.triple_score(on(e, TRIPLES), e, w, "rotate"),
        lambda e, w: all_distances(e, w, "rotate")[h, r, t],
    )
    for model, blocks in ("transe", 1), ("rotate", 2):
        yield Problem(
            f"triple_score_all of heads by {model}",
            [(3, blocks, 2), (2, 1, 2)],
            lambda _, e, w, m=model: ew.triple_score_all(on(e, TRIPLES), e, w, m, side="head"),
            lambda e, w, m=model: all_distances(e, w, m)[:, r, t].T,
        )


def attended(scores, values):
    """The result and the weights, side by side."""
    weights = softmaxed(scores, groups_of(DST), False)
    return joined(reduced(weights[:, :, None] * values[SRC], groups_of(DST), T, "sum"), weights)


def joined(out, weights):
    return torch.cat([out.flatten(), weights.flatten()])


def attention():
    leaky = torch.nn.functional.leaky_relu
    yield Problem(
        "gat",
        [(S, 2, 3), (S, 2), (T, 2), (len(SRC), 2)],
        lambda g, x, a, b, bias: joined(
            *ew.gat(g, x, a, -b, edge_bias=bias - 1, return_weights=True)
        ),
        lambda x, a, b, bias: attended(leaky(a[SRC] - b[DST] + bias - 1, 0.2), x),
    )
    yield Problem(
        "gatv2",
        [(S, 2, 3), (T, 2, 3), (2, 3)],
        lambda g, x, y, att: ew.gatv2(g, x, -y, att, negative_slope=0.1).flatten(),
        lambda x, y, att: attended((leaky(x[SRC] - y[DST], 0.1) * att).sum(2), x)[: T * 6],
    )
    yield Problem(
        "dot_attention",
        [(T, 2, 4), (S, 2, 4), (S, 2, 3), (len(SRC),)],
        lambda g, q, k, v, bias: joined(
            *ew.dot_attention(g, q, k, v, edge_bias=bias, return_weights=True)
        ),
        lambda q, k, v, bias: attended((q[DST] * k[SRC]).sum(2) / 2 + bias[:, None], v),
    )


def _all():
    pairs = [((3,), (3,)), ((2, 3), (2, 1)), ((1, 2), (2, 2)), ((2, 1), (2, 3))]
    for reduce in ("sum", "mean", "max", "min"):
        for op, axes in itertools.product(
            ["mul", "add", "sub", "div"], [*pairs, ((3,), ()), ((), ())]
        ):
            yield spmm(("x", "edge_data"), axes, op, reduce)
        for name in ("x", "edge_data"):
            yield spmm((name,), ((2,),), "mul", reduce)
    places = ("x_src", "x_dst", "edge_data")
    for names, op, axes in itertools.product(itertools.combinations(places, 2), OPS, pairs):
        for swap in (False, True) if op in ("sub", "div") else (False,):
            yield sddmm(names, axes, op, swap)
    for name in places:
        yield sddmm((name,), ((2,),), "copy", False)
    yield sddmm(("x_dst", "edge_data"), ((3,), ()), "dot", False)
    for reduce in ("sum", "mean", "max", "min", "logsumexp"):
        yield from of_groups(reduce)
    for log in (False, True):
        yield from softmaxes(log)
    yield Problem(
        "gather",
        [(3, 2)],
        lambda _, x: ew.gather(x, on(x, INDEX), ignore_index=-1),
        lambda x: x[INDEX] * (on(x, INDEX) >= 0)[:, None],
    )
    for norm in ("symmetric", "row"):
        yield Problem(
            f"normalize {norm}",
            [(len(SRC),)],
            lambda g, w, norm=norm: g.normalize(w, norm=norm),
            lambda w, norm=norm: normalised(w, norm),
        )


TYPED = list(typed())
ATTENTION = list(attention())
PROBLEMS = [*_all(), *TYPED, *ATTENTION]
#: Each operation and reduction, with one way to broadcast.
SAMPLE = [
    p
    for p in PROBLEMS
    if p in TYPED + ATTENTION
    or len(p.shapes) == 1
    or ("(2, 3), (2, 1)" in p.name and (" mul" in p.name or " dot" in p.name))
]
