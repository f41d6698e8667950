"""Seeded random expressions, against the same operations on rows for each edge in float64."""

import os
import random

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")
F = torch.nn.functional

SOURCES, DESTINATIONS, TABLE = 14, 11, 5
ROWS = [(), (1,), (3,), (4,), (7,), (2, 3), (3, 4), (2, 1), (16,), (4, 8), (72,), (3, 40)]
UNARY = [
    torch.sigmoid,
    torch.tanh,
    torch.sin,
    torch.cos,
    torch.erf,
    torch.abs,
    torch.relu,
    F.silu,
    F.gelu,
    F.softplus,
    F.mish,
    F.logsigmoid,
    F.selu,
    lambda x: -x,
    lambda x: F.gelu(x, approximate="tanh"),
    lambda x: F.leaky_relu(x, 0.2),
    lambda x: F.elu(x, 0.7),
    lambda x: x.clamp(-0.437, 0.611),
    lambda x: (-x * x).exp(),
    lambda x: x.tanh().expm1(),
    lambda x: (x * x + 1).log(),
    lambda x: (x * x).log1p(),
    lambda x: (x * x + 0.5).sqrt(),
    lambda x: (x * x + 0.5).rsqrt(),
    lambda x: (x * x + 1) ** 0.3,
    lambda x: 1.5 ** x.tanh(),
    lambda x: 0.3 - x.sin() ** 3,
]
BINARY = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a * b,
    lambda a, b: a / (2 + b * b),
    lambda a, b: torch.maximum(a, b + 0.0137),
    lambda a, b: torch.where((a > 0.0213) & (b < 0.517), a, b * 2),
]


def edges_for(draw):
    """With a hub at each end, and nodes without edges."""
    count = draw.choice([0, 1, 40, 40, 150, 150, 150, 2300])
    ends = [
        [2 if draw.random() < 0.5 else draw.randrange(1, nodes - 1) for _ in range(count)]
        for nodes in (SOURCES, DESTINATIONS)
    ]
    return torch.tensor(ends, dtype=torch.int64)


def reduce_rows(rows, index, nodes, how):
    """The lowest edge takes a tie's whole gradient."""
    parts = []
    for node in range(nodes):
        own = rows[index == node]
        if len(own) == 0:
            parts.append(own.sum(0) - (torch.inf if how == "logsumexp" else 0))
        elif how in ("max", "min"):
            parts.append(own.gather(0, getattr(own, f"arg{how}")(0, keepdim=True))[0])
        else:
            parts.append(own.var(0, correction=0) if how == "var" else getattr(own, how)(0))
    return torch.stack(parts)


class Builder:
    """Makes the same choices for the same seed, with expressions or with rows."""

    def __init__(self, seed, fused, dtype, rounded_as, device):
        self.draw, self.values = random.Random(seed), torch.Generator().manual_seed(seed)
        self.edges = edges_for(self.draw).to(device)
        self.graph = fused and ew.Graph.from_edge_index(self.edges, SOURCES, DESTINATIONS)
        self.how, self.inputs, self.made = (rounded_as, dtype, device), [], []

    def array(self, *shape):
        rounded_as, dtype, device = self.how
        x = torch.randn(shape, generator=self.values, dtype=torch.float64).to(rounded_as)
        self.inputs.append(x.to(device, dtype).requires_grad_())
        return self.inputs[-1]

    def leaf(self, row):
        kind, count = self.draw.choice("ssddeet"), self.edges.shape[1]
        x = self.array({"s": SOURCES, "d": DESTINATIONS, "e": count, "t": TABLE}[kind], *row)
        types = (self.edges[0] * 3 + self.edges[1]) % (TABLE - 1)
        if self.graph:
            at = {"s": ew.at_src, "d": ew.at_dst, "e": ew.at_edge}.get(kind)
            return at(self.graph, x) if at else ew.at_index(self.graph, x, types)
        return x if kind == "e" else x[{"s": self.edges[0], "d": self.edges[1], "t": types}[kind]]

    def softmax(self, x, by):
        if self.graph:
            return ew.edge_softmax(self.graph, x, by=by)
        index, nodes = (self.edges[1], DESTINATIONS) if by == "dst" else (self.edges[0], SOURCES)
        return x.exp() / reduce_rows(x.exp(), index, nodes, "sum")[index]

    def along_an_axis(self, row, depth):
        draw, count = self.draw, self.edges.shape[1]
        at = draw.randrange(len(row) + 1)
        kind = draw.choice(
            ["sum", "norm", "mean", "pick", "slice", "cat", "swap", "view", "product"]
        )

        def changed(length):
            return (*row[: at % len(row)], length, *row[at % len(row) + 1 :])

        if not row or kind in ("sum", "norm", "mean", "pick"):
            x = self.value((*row[:at], draw.choice([2, 5, 32, 70]), *row[at:])[:4], depth)
            if len(x.shape) != len(row) + 2:
                return self.leaf(row)
            if kind == "pick":
                return x[(slice(None),) * (at + 1) + (1,)]
            return (x + 3).norm(dim=at + 1) * 0.1 if kind == "norm" else x.mean(at + 1)
        axis, length = at % len(row) + 1, row[at % len(row)]
        if kind == "slice":
            return self.value(changed(length + 3), depth).split([1, length, 2], axis)[1]
        if kind == "cat":
            left = draw.randrange(length + 1)
            return torch.cat([self.value(changed(n), depth) for n in (left, length - left)], axis)
        if kind == "swap":
            return self.value((row[-1], *row[1:-1], row[0])[: len(row)], depth).transpose(1, -1)
        if kind == "view":
            return self.value((torch.Size(row).numel(),), depth).reshape(count, *row)
        inner = draw.choice([3, 12, 40])
        return self.value((*row[:-1], inner), depth) @ self.array(inner, row[-1]) * inner**-0.5

    def value(self, row, depth):
        draw = self.draw
        known = [x for x in self.made if tuple(x.shape[1:]) == row]
        kind = draw.random()
        if known and kind < 0.15:
            return draw.choice(known)
        if depth == 0 or torch.Size(row).numel() > 3000:
            x = self.leaf(row)
        elif kind < 0.35:
            x = draw.choice(UNARY)(self.value(row, depth - 1))
        elif kind < 0.65:
            narrow = tuple(n if draw.random() < 0.7 else 1 for n in row)
            other = (
                self.array(*narrow[draw.randrange(len(row) + 1) :])
                if kind < 0.42
                else self.value(narrow, depth - 1)
            )
            x = draw.choice(BINARY)(*[self.value(row, depth - 1), other][:: draw.choice([1, -1])])
        elif kind < 0.73:
            score = self.value((*row[:-1], 1)[: len(row)], depth - 1).tanh() * 3
            x = self.softmax(score, draw.choice(["dst", "dst", "src"])) * self.value(row, depth - 1)
        else:
            x = self.along_an_axis(row, depth - 1)
        self.made.append(x)
        return x

    def results(self, reductions):
        m = self.value(self.draw.choice(ROWS), self.draw.randrange(1, 5))
        how, by = self.draw.choice(reductions), self.draw.choice(["dst", "dst", "src"])
        if self.graph:
            return [ew.aggregate(m, reduce=how, by=by) if how else ew.evaluate(m)]
        index, nodes = (self.edges[1], DESTINATIONS) if by == "dst" else (self.edges[0], SOURCES)
        return [reduce_rows(m, index, nodes, how) if how else m]

    def slopes(self, values, inputs):
        """Of a fixed, curved mixture of them."""
        terms = [x.nan_to_num(neginf=0).double().flatten() for x in values if x.requires_grad]
        loss = sum(
            (x * torch.arange(len(x), device=x.device).sin() + 0.01 * x * x).sum() for x in terms
        )
        if not terms:
            return [torch.zeros_like(x) for x in inputs]
        return torch.autograd.grad(loss, inputs, create_graph=True, materialize_grads=True)


def compare(seed, device, dtype, reductions, orders, tolerance):
    found = []
    for fused in (True, False):
        b = Builder(seed, fused, dtype if fused else torch.float64, dtype, device)
        levels = [b.results(reductions)]
        for _ in range(orders):
            levels.append(b.slopes(levels[-1], b.inputs))
        found.append(levels)
    for order, (ours, theirs) in enumerate(zip(*found, strict=True)):
        size = max(
            [
                1.0,
                *[float(x.detach().nan_to_num(neginf=0).abs().max()) for x in theirs if x.numel()],
            ]
        )
        for own, wanted in zip(ours, theirs, strict=True):
            assert own.dtype == dtype
            torch.testing.assert_close(
                own.double(),
                wanted,
                rtol=0,
                atol=tolerance * size,
                msg=lambda m, n=order: f"order {n}: {m}",
            )


SEEDS = range(int(os.environ.get("EDGEWISE_TEST_EXPRESSIONS", "120")))
SMOOTH = ["sum", "sum", "mean", "logsumexp", "var", None]


@pytest.fixture(autouse=True)
def compile_a_share(request, monkeypatch):
    """A GPU compiles some dozen kernels for each seed, so most seeds take the interpreter."""
    if request.node.callspec.params["seed"] % 8:
        monkeypatch.setenv("EDGEWISE_RTC", "none")


@pytest.mark.parametrize("seed", SEEDS)
def test_values_and_two_derivatives(seed, device):
    compare(seed, device, torch.float64, [*SMOOTH, "max", "min"], 2, 1e-9)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_narrower_dtypes(seed, device):
    """Halves round in large products, which can carry a value across a kink: so no slopes."""
    dtype, orders, tolerance = [
        (torch.float32, 1, 2e-4),
        (torch.bfloat16, 0, 4e-2),
        (torch.float16, 0, 5e-3),
    ][seed % 3]
    compare(seed + 10_000, device, dtype, SMOOTH, orders, tolerance)
