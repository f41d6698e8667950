"""Expressions behave as the arrays that they stand for, and fuse what they should."""

import io
import math
import sys
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew

torch = pytest.importorskip("torch")
F = torch.nn.functional
sys.path.insert(0, str(Path(__file__).parents[2] / "bench"))
import message_zoo  # noqa: E402

NODES, EDGES = 9, 40
close = torch.testing.assert_close


def edges_on(device):
    """No two are alike, and node 0 has none."""
    pairs = torch.randperm((NODES - 1) ** 2)[:EDGES]
    return torch.stack([pairs // (NODES - 1) + 1, pairs % (NODES - 1) + 1]).to(device)


@pytest.fixture
def scene(device):
    """A graph, its edges, node features, an expression of them, and its rows."""
    edges = edges_on(device)
    g = ew.Graph.from_edge_index(edges, NODES)
    x = torch.randn(NODES, 2, 3, device=device, dtype=torch.float64, requires_grad=True)
    return g, edges, x, ew.at_src(g, x) - 0.5 * ew.at_dst(g, x), x[edges[0]] - 0.5 * x[edges[1]]


def like(m, *shape):
    return torch.linspace(-1, 2, math.prod(shape), device=m.device, dtype=m.dtype).view(shape)


FUSED = {
    "reflected": lambda m: (
        2 / (3 - m.sigmoid()) + like(m, 3) * m - like(m, EDGES, 2, 1) / (m * m + 1)
    ),
    "shared rows": lambda m: m * like(m, 1, 2, 1) + torch.tensor(3.0),
    "tests": lambda m: torch.where(~(m > 0) | (m == 1), m, like(m, 3)) * (m != 0).double(),
    "masks": lambda m: m.masked_fill(like(m, EDGES, 1, 1) > 0, -2).where(m < 1, 5.0),
    "a tensor's where": lambda m: like(m, EDGES, 2, 3).where(m > 0, m),
    "indexing": lambda m: m[:, 1, None, -2:] * m[..., :1, 1:],
    "views": lambda m: m.view(-1, 6).unsqueeze(1).expand(-1, 2, -1).flatten(1).reshape(EDGES, 3, 4),
    "parts": lambda m: torch.stack(m.unbind(2)[::-1], 1) * m.chunk(2, dim=1)[1].transpose(1, 2),
    "sums": lambda m: m.sum((1, 2), keepdim=True) + torch.linalg.norm(m, dim=-1, keepdim=True),
    "cross": lambda m: torch.linalg.cross(m, m.sin()) + torch.cross(m, like(m, 1, 2, 3), dim=2),
    "a part that is dropped": lambda m: torch.cat(
        [m.sin(), like(m, EDGES, 2, 3).requires_grad_()], 2
    )[..., :2],
    "products": lambda m: F.linear(m, like(m, 4, 3), like(m, 4)) @ like(m, 4),
    "layer norm": lambda m: F.layer_norm(m, (3,), like(m, 3), like(m, 3)),
    "modules": lambda m: torch.nn.Sequential(
        torch.nn.ELU(), torch.nn.Dropout(0), torch.nn.Hardtanh()
    )(m),
    "casts": lambda m: m.float().to(torch.float64).type_as(like(m, 1)).contiguous().clone(),
    "in place": lambda m: F.relu((m * 2).add_(1).__imul__(3), inplace=True),
}
EVALUATED = {
    "no rule": lambda m: torch.atan(m) * m,
    "further arguments": lambda m: torch.add(m, m, alpha=2),
    "the first axis": lambda m: m.cumsum(0).flip(0) * m,
    "steps": lambda m: m[:, :, ::2],
    "softmax of a row": lambda m: m.softmax(-1),
    "tuples": lambda m: m.max(1).values * m.sum(1),
    "a large product": lambda m: m.repeat(1, 1, 20) @ like(m, 60, 50),
    "an unknown change in place": lambda m: (m * 1).atan_() * 2,
    "two ranks": lambda m: m.sum((1, 2)) * m.sum(1)[:, :1],
}


@pytest.mark.parametrize("name", [*FUSED, *EVALUATED])
def test_it_behaves_as_its_array(scene, name):
    _, _, x, m, rows = scene
    function = (FUSED | EVALUATED)[name]
    ours, theirs = function(m), function(rows)
    assert isinstance(ours, ew.Expression)
    assert (ours.shape, ours.dtype, ours.device) == (theirs.shape, theirs.dtype, theirs.device)
    if name in FUSED:
        assert any(leaf.array is x for leaf in ours._leaves)
    ours = ew.evaluate(ours)
    close(ours, theirs)
    close(*[torch.autograd.grad(y.sin().sum(), x)[0] for y in (ours, theirs)], rtol=1e-5, atol=1e-5)


def test_results_without_edges_are_arrays(scene):
    g, edges, x, m, rows = scene
    close(m.sum(), rows.sum())
    close(m[3], rows[3])
    close(torch.zeros_like(x).index_add_(0, edges[1], m), ew.aggregate(m))
    close(ew.scatter(m, edges[0], NODES), ew.aggregate(m, by="src"))
    assert (m > 0).sum() == (rows > 0).sum() and len(m) == EDGES and m.size(1) == 2
    assert ew.evaluate(m > 0).dtype == torch.bool
    assert np.array_equal(np.asarray(m.detach()), rows.detach().cpu().numpy())
    ids = torch.arange(NODES, device=x.device)
    assert ew.at_dst(g, ids).equal(edges[1]) and ew.at_src(g, ids > 3).equal(edges[0] > 3)


def test_a_transposed_graph_swaps_its_ends(device):
    g = ew.Graph.from_edge_index(edges_on(device), NODES, NODES + 2)
    x = torch.randn(NODES + 2, 3, device=device)
    close(ew.aggregate(ew.at_src(g.T, x).sin()), ew.aggregate(ew.at_dst(g, x).sin(), by="src"))


def test_no_grad_holds_where_an_expression_is_built(scene):
    g, _, x, m, _ = scene
    with torch.no_grad():
        frozen = m * 2, ew.at_src(g, x)
    assert m.requires_grad and not any(ew.aggregate(one).requires_grad for one in frozen)


def test_errors_name_their_cause(scene):
    g, edges, x, m, _ = scene
    with pytest.raises(ew.ArgumentError, match=r"mul gets \[edge, 2, 3\] and \[edge, 2, 2\]"):
        m * m[:, :, :2]
    with pytest.raises(ew.ArgumentError, match="two graphs"):
        m + ew.at_src(ew.Graph.from_edge_index(edges, NODES), x)
    with pytest.raises(ew.ArgumentError, match="x has 8 rows, but the graph has 9 sources"):
        ew.at_src(g, x[1:])
    with pytest.raises(ew.ArgumentError, match="reduce is 'prod'"):
        ew.aggregate(m, reduce=("sum", "prod"))
    with pytest.raises(TypeError, match=r"ew\.at_edge"):
        ew.aggregate(x)
    with pytest.raises(ew.BadIndexError, match=r"\[\d+\] is 8, but"):
        ew.aggregate(m * ew.at_index(g, x[:8], edges[0]))


def test_one_index_serves_tables_of_two_lengths(scene):
    g, edges, x, *_ = scene
    types = edges[0] % 4
    close(ew.evaluate(ew.at_index(g, x[:4], types) * ew.at_index(g, x, types)), x[types] ** 2)


def test_a_node_without_edges_spoils_no_gradient(device):
    g = ew.Graph.from_edge_index(edges_on(device), NODES)
    x = (
        torch.rand(NODES, 40, device=device)
        .index_fill(0, torch.tensor([0], device=device), 0)
        .requires_grad_()
    )
    weight = torch.randn(40, 12, device=device, requires_grad=True)
    loss = (
        ew.aggregate(ew.at_src(g, x).rsqrt()).sum()
        + ew.aggregate(ew.at_src(g, x).log() @ weight).sum()
    )
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(loss, (x, weight)))


def test_padding_takes_part_in_nothing(device):
    edges = edges_on(device)
    real = torch.arange(EDGES, device=device) % 3 > 0
    x, e, w = (
        torch.randn(s, device=device, requires_grad=True)
        for s in ((NODES, 4), (EDGES, 40), (40, 12))
    )
    found = []
    for pairs, rows in ((edges.where(real, -1), e), (edges[:, real], e[real])):
        g = ew.Graph.from_edge_index(pairs, NODES, ignore_index=-1)
        m = ew.at_edge(g, rows) @ w[:, :4] + ew.at_src(g, x) + w[0, :4]
        y = ew.evaluate(m)
        found.append([y[real] if rows is e else y, *torch.autograd.grad(y.sum(), (x, e, w))])
        assert rows is not e or not y[~real].any()
    close(*found)


def test_softmax_takes_masks_and_huge_scores(device):
    edges = edges_on(device)
    g = ew.Graph.from_edge_index(edges, NODES)
    scores = torch.randn(EDGES, 2, device=device).masked_fill((edges[1] == 1)[:, None], -math.inf)
    scores = scores.masked_fill((edges[1] == 2)[:, None], -1e9).requires_grad_()
    v = torch.randn(NODES, 2, device=device)
    ours = ew.aggregate(ew.edge_softmax(g, ew.at_edge(g, scores)) * ew.at_src(g, v))
    theirs = ew.spmm(g, v, ew.edge_softmax(g, scores))
    close(ours, theirs)
    close(*[torch.autograd.grad(y.square().sum(), scores)[0] for y in (ours, theirs)])
    for log in (False, True):
        close(
            ew.evaluate(ew.edge_softmax(g, ew.at_edge(g, scores), log=log)),
            ew.edge_softmax(g, scores, log=log),
        )


def test_dropout_drops_its_share_and_the_same_in_gradients(device):
    g = ew.Graph.from_edge_index(edges_on(device), NODES)
    e = torch.ones(EDGES, 500, device=device, requires_grad=True)
    first, second = (ew.evaluate(F.dropout(ew.at_edge(g, e), 0.2)) for _ in range(2))
    assert set(first.unique().tolist()) == {0, 1.25} and not first.equal(second)
    assert abs(float((first == 0).float().mean()) - 0.2) < 0.015
    close(torch.autograd.grad(first.sum(), e)[0], first.detach())
    seeded = [
        ew.evaluate(ew.at_edge(h, rows).dropout(0.5, rng_seed=7)).cpu()
        for h, rows in ((g, e), (g.to("cpu"), e.cpu()))
    ]
    close(*seeded)


def test_many_arrays_and_long_chains_are_cut(scene, monkeypatch):
    monkeypatch.setenv("EDGEWISE_RTC", "none")
    g, edges, x, m, rows = scene
    for i in range(120):
        y = x * i / 100
        m, rows = (m + ew.at_src(g, y)).tanh(), (rows + y[edges[0]]).tanh()
    ours = ew.evaluate(m)
    close(ours, rows)
    close(*[torch.autograd.grad(y.sum(), x, retain_graph=True)[0] for y in (ours, rows)])


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        *[(name, -30, 30) for name in ("exp", "expm1", "tanh", "sigmoid", "erf", "floor")],
        *[(name, -1e-3, 1e-3) for name in ("expm1", "log1p", "tanh", "erf", "sin")],
        *[(name, -size, size) for name in ("sin", "cos") for size in (7, 4000, 1e9)],
        *[(name, 0, size) for name in ("log", "log1p", "sqrt") for size in (1e-38, 3, 1e30)],
    ],
)
def test_float32_functions_are_right_to_a_few_bits(device, name, low, high):
    g = ew.Graph.from_edge_index(edges_on(device), NODES)
    x = (
        torch.linspace(low, high, EDGES * 256, dtype=torch.float64)
        .float()
        .view(EDGES, -1)
        .to(device)
    )
    x[0, 1:6] = torch.tensor([math.inf, -math.inf, math.nan, 0, -1])
    ours, theirs = ew.evaluate(getattr(ew.at_edge(g, x), name)()), getattr(x.double(), name)()
    close(
        ours.double(),
        theirs,
        rtol=5e-7,
        atol=1e-7 if name in ("sin", "cos") and high > 1 else 1e-44,
        equal_nan=True,
    )


def zoo_case(name, device, width=32, dtype=torch.float32):
    edges = edges_on(device)
    message = message_zoo.MESSAGES.get(name, message_zoo.FORCES)
    inputs = message_zoo.inputs_of(message, NODES, EDGES, width, device=device, dtype=dtype)
    return message.function, ew.Graph.from_edge_index(edges, NODES), edges, inputs


def with_gradients(results, inputs):
    floats = [x for x in inputs if x.requires_grad]
    return *results, *torch.autograd.grad(sum(y.square().sum() for y in results), floats)


@pytest.mark.parametrize("name", [*message_zoo.MESSAGES, "forces"])
def test_the_benchmarks_messages_are_right_and_store_nothing(device, name):
    function, g, edges, inputs = zoo_case(name, device, 128, torch.float64)
    told = []

    class Told(message_zoo.Fused):
        def reduce(self, m, *how):
            told.append(ew.explain(m, reduce=how or "sum"))
            return super().reduce(m, *how)

    ours = with_gradients(function(Told(g), *inputs), inputs)
    close(
        ours,
        with_gradients(function(message_zoo.Plain(edges, NODES), *inputs), inputs),
        rtol=1e-6,
        atol=1e-3 if name == "moments" else 1e-7,
    )
    forward, backward = told[0].split("Gradients:")
    stored = [
        line for line in told[0].splitlines() if line.startswith("Stored") and "scratch" in line
    ]
    assert all(" 128 of" not in line for line in stored) if name == "forces" else not stored
    assert name == "forces" or forward.count("over the edges") == 1
    assert (
        forward.count("matrix product over") == 2 * (name == "edge-conv") and "by src" in backward
    )


@pytest.mark.parametrize("name", ["gated", "relation-max", "edge-conv", "attention", "painn"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_it_compiles_whole(device, name, dynamic):
    function, g, _, inputs = zoo_case(name, device, dtype=torch.float64)
    torch.compiler.reset()

    def run(graph, *arrays):
        return function(message_zoo.Fused(graph), *arrays)

    backend = "inductor" if name == "gated" else "aot_eager"
    compiled = torch.compile(run, fullgraph=True, dynamic=dynamic, backend=backend)
    close(with_gradients(compiled(g, *inputs), inputs), with_gradients(run(g, *inputs), inputs))


@pytest.mark.parametrize("name", [*FUSED, *EVALUATED])
def test_every_rule_is_traced(name):
    g = ew.Graph.from_edge_index(edges_on("cpu"), NODES)
    x = torch.randn(NODES, 2, 3, dtype=torch.float64)

    def run(x):
        return ew.evaluate((FUSED | EVALUATED)[name](ew.at_src(g, x) - ew.at_dst(g, x).sin()))

    torch.compiler.reset()
    is_whole = name in FUSED and name not in ("modules", "a part that is dropped", "parts", "tests")
    close(torch.compile(run, fullgraph=is_whole, backend="eager")(x), run(x))


@pytest.mark.parametrize("side", [1, -1])
def test_compiled_operators_keep_their_order(side):
    """The compiler swaps operands, and not always their operator."""
    g = ew.Graph.from_edge_index(edges_on("cpu"), NODES)
    x, t = torch.rand(NODES, EDGES) + 1, torch.rand(EDGES, EDGES) + 1

    def run(x, t):
        a, b = (ew.at_src(g, x), t)[::side]
        tests = [(a < b) * 1.0 * a, (a >= b) * a]
        picked = ew.at_src(g, x)[torch.tensor([3, 1])]
        return [ew.evaluate(y) for y in (a - b, a / b, a**b, a @ b, *tests, picked)]

    torch.compiler.reset()
    close(torch.compile(run, backend="eager")(x, t), run(x, t))


def test_compiled_code_reads_an_input_as_it_was(device):
    g = ew.Graph.from_edge_index(edges_on(device), NODES)

    def run(x):
        y = x * 2
        m = ew.at_src(g, y).exp()
        y.zero_()
        return ew.aggregate(m)

    x = torch.randn(NODES, 3, device=device)
    close(torch.compile(run, fullgraph=True)(x), ew.spmm(g, (x * 2).exp()))


def test_it_is_exported_as_text(device):
    function, g, _, inputs = zoo_case("attention", device)

    class Layer(torch.nn.Module):
        def forward(self, *arrays):
            return function(message_zoo.Fused(g), *arrays)

    file = io.BytesIO()
    torch.export.save(torch.export.export(Layer(), tuple(inputs), strict=False), file)
    program = torch.export.load(io.BytesIO(file.getvalue()))
    assert "softmax(" in str(program.graph)
    close(
        with_gradients(program.module()(*inputs), inputs), with_gradients(Layer()(*inputs), inputs)
    )


@pytest.mark.parametrize("name", ["gated", "attention", "moments", "edge-conv"])
def test_every_transform_of_torch_func(device, name, monkeypatch):
    monkeypatch.setenv("EDGEWISE_RTC", "none")
    function, g, edges, inputs = zoo_case(name, device, 8, torch.float64)
    x, *rest = (one.detach() for one in inputs)
    found = []
    for on in (message_zoo.Fused(g), message_zoo.Plain(edges, NODES)):

        def loss(own, on=on):
            return function(on, own, *rest)[0].sin().sum()

        tangent = x.cos()
        found.append(
            [
                torch.func.vmap(torch.func.grad(loss))(torch.stack([x, tangent])),
                torch.func.jvp(loss, (x,), (tangent,))[1],
                torch.func.jvp(torch.func.grad(loss), (x,), (tangent,))[1],
                torch.func.grad(lambda own, t=tangent: torch.func.jvp(loss, (own,), (t,))[1])(x),
                torch.autograd.functional.hessian(loss, x, vectorize=True)[0],
            ]
        )
    close(*found)


def test_a_third_derivative(device, monkeypatch):
    monkeypatch.setenv("EDGEWISE_RTC", "none")
    function, g, edges, inputs = zoo_case("attention", device, 8, torch.float64)
    found = []
    for on in (message_zoo.Fused(g), message_zoo.Plain(edges, NODES)):
        values = function(on, *inputs)
        for _ in range(3):
            values = torch.autograd.grad(
                sum(y.tanh().sum() for y in values), inputs, create_graph=True
            )
        found.append(values)
    close(*found, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", ["radial", "edge-conv"])
def test_autocast_gives_pytorchs_dtypes(device, name):
    function, g, edges, inputs = zoo_case(name, device)
    with torch.autocast(device.type, torch.bfloat16):
        ours, theirs = (
            function(on, *inputs) for on in (message_zoo.Fused(g), message_zoo.Plain(edges, NODES))
        )
    close(ours, theirs, rtol=0.03, atol=0.3)
    assert [grad.dtype for grad in with_gradients(ours, inputs)[1:]] == [torch.float32] * 3


def test_a_layer_norm_of_halves_gives_halves_beside_wider_weights():
    x, norm = torch.randn(NODES, 4).bfloat16(), torch.nn.LayerNorm(4)
    edges = edges_on("cpu")
    close(
        ew.evaluate(norm(ew.at_src(ew.Graph.from_edge_index(edges, NODES), x))), norm(x[edges[0]])
    )


def test_a_captured_step_replays_on_new_values(gpu):
    function, g, _, inputs = zoo_case("relation", gpu)

    def step():
        return with_gradients(function(message_zoo.Fused(g), *inputs), inputs)

    side, captured = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        step()
    with torch.cuda.graph(captured, stream=side):
        results = step()
    inputs[0].data.mul_(2)
    captured.replay()
    close(results, step(), rtol=0, atol=0)


def test_numpy_has_its_own_functions():
    edges = edges_on("cpu").numpy()
    g, x = ew.Graph.from_edge_index(edges, NODES), np.random.default_rng(0).normal(size=(NODES, 6))

    def message(a, b):
        left, right = np.split(np.tanh(a) * x[0] + 1, 2, axis=1)
        both = np.concatenate([np.cross(left, right), np.maximum(b, 0), np.arctan(b)], axis=-1)
        return (
            np.where(both > 0, both, x[1, 0])
            / np.linalg.norm(a, axis=1, keepdims=True)
            @ np.eye(15, 2)
        )

    m = message(ew.at_src(g, x), ew.at_dst(g, x))
    assert isinstance(m, ew.Expression) and m.dtype == np.float64
    np.testing.assert_allclose(ew.evaluate(m), message(x[edges[0]], x[edges[1]]), atol=1e-12)
    assert ew.aggregate(m.astype(np.float32), reduce=("var", "max"))[1].dtype == np.float32


def test_a_mask_of_few_edges_is_one_subscript():
    torch = pytest.importorskip("torch")
    g = ew.Graph.from_edge_index(torch.tensor([[0, 1], [1, 0]]), 2)
    x, table = torch.tensor([-1.0, 1]), torch.tensor([[1.0, 2], [3, 4]])
    mask = ew.at_src(g, x) > 0
    assert table[mask].tolist() == [[3, 4]] and len(mask) == 2


def test_only_awaited_gradients_are_computed(device, monkeypatch):
    g = ew.Graph.from_edge_index(torch.randint(5, (2, 20), device=device), 5)
    x, w = (torch.randn(n, 3, device=device, requires_grad=True) for n in (5, 20))
    texts, backward = [], ew._expr.texts.backward

    def gradients():
        y = ew.aggregate((ew.at_src(g, x) * w).sin()) + ew.spmm(g, x, w)
        texts.clear()
        (first,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        return sum(texts[0]), first, torch.autograd.grad(first.square().sum(), w)

    monkeypatch.setattr(
        "edgewise._expr.texts.backward", lambda *a: texts.append(a[1]) or backward(*a)
    )
    count, *wanted = gradients()
    monkeypatch.setattr("edgewise._torch.autograd.ASKING_SIZE", 0)
    fewer, *found = gradients()
    assert (count, fewer) == (2, 1)
    torch.testing.assert_close(found, wanted)
