"""Accelerated attention layers beside PyG's own."""

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from test_pyg import assert_same, edges_on, features, outcome, twins  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch_geometric import EdgeIndex  # noqa: E402
from torch_geometric.nn import GAT, GATConv, GATv2Conv, TransformerConv  # noqa: E402

pytestmark = pytest.mark.usefixtures("always_fused")

KINDS = [GATConv, GATv2Conv, TransformerConv]
SETTINGS = [
    *[(kind, options) for kind in KINDS for options in ({}, {"concat": False, "bias": False})],
    *[
        (kind, {"add_self_loops": False, "residual": True, "negative_slope": 0.5})
        for kind in KINDS[:2]
    ],
    (GATv2Conv, {"share_weights": True}),
    (TransformerConv, {"beta": True}),
    (TransformerConv, {"root_weight": False, "flow": "target_to_source"}),
]


@pytest.mark.parametrize(("kind", "options"), SETTINGS)
def test_results_gradients_and_weights(kind, options, device):
    ours, theirs = twins(kind(4, 3, heads=2, **options), device)
    x, edges = features(9, 4, device=device), edges_on(device)
    assert_same(ours, theirs, x, edges)
    assert_close(ours(x, edges[:, :0]), theirs(x, edges[:, :0]))
    assert_close(ours(x, EdgeIndex(edges, sparse_size=(9, 9))), theirs(x, edges))
    for given in edges, ew.Graph.from_edge_index(edges, 9):
        for asked in False, True:
            results = [
                layer(x, e, return_attention_weights=asked)
                for layer, e in ((ours, given), (theirs, edges))
            ]
            assert_close(*results)
        assert_close(*[torch.autograd.grad(result[1][1].square().sum(), x) for result in results])
    assert (repr(ours), list(ours.state_dict())) == (repr(theirs), list(theirs.state_dict()))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", [(9, 5), (5, 9)])
def test_bipartite_inputs(kind, sizes, device):
    ours, theirs = twins(kind((4, 2), 3, heads=2), device)
    x = features(sizes[0], 4, device=device), features(sizes[1], 2, device=device)
    edges = edges_on(device, *sizes)
    assert_same(ours, theirs, x, edges)
    if kind is GATConv:
        assert_same(ours, theirs, (x[0], None), edges, size=sizes)


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("fill", ["mean", "add", "min", 0.5, torch.tensor([1.0, 2]), None])
def test_edge_features(kind, fill, device):
    options = {"add_self_loops": False} if fill is None else {"fill_value": fill}
    ours, theirs = twins(kind(4, 3, heads=2, edge_dim=2, **options), device)
    edges = edges_on(device)
    assert_same(
        ours,
        theirs,
        features(9, 4, device=device),
        edges,
        features(edges.shape[1], 2, device=device),
    )


@pytest.mark.parametrize("width", [3, 4])
def test_edge_features_of_a_transformer(width, device):
    ours, theirs = twins(TransformerConv(4, width, heads=2, edge_dim=2), device)
    edges = edges_on(device)
    assert_same(
        ours,
        theirs,
        features(9, 4, device=device),
        edges,
        features(edges.shape[1], 2, device=device),
    )


@pytest.mark.parametrize("kind", KINDS)
def test_dropout_is_unbiased_and_off_in_evaluation(kind, device):
    ours, theirs = twins(kind(4, 3, heads=2, dropout=0.3), device)
    x, edges = features(9, 4, device=device), edges_on(device)
    draws = torch.stack([ours(x, edges).detach() for _ in range(200)])
    weights = ours(x, edges, return_attention_weights=True)[1][1]
    assert bool((weights == 0).any()) == (kind is not TransformerConv)
    assert_same(ours.eval(), theirs.eval(), x, edges)
    assert draws.std(0).max() > 0.05
    assert ((draws.mean(0) - theirs(x, edges)).abs() <= 5 * draws.std(0) / 200**0.5 + 1e-9).all()


@pytest.mark.parametrize("kind", KINDS)
def test_autocast_changes_in_place_and_bad_edges(kind, device):
    options = {"root_weight": False} if kind is TransformerConv else {"bias": False}
    ours, theirs = (layer.float() for layer in twins(kind(4, 8, heads=2, **options), device))
    x, edges = torch.rand(9, 4, device=device, requires_grad=True), edges_on(device)
    with torch.autocast(device.type, torch.bfloat16):
        assert_close(ours(x, edges), theirs(x, edges), rtol=0.05, atol=0.05)
    assert_close(
        *[torch.autograd.grad(layer(x, edges).relu_().sum(), x) for layer in (ours, theirs)]
    )
    with pytest.raises(IndexError, match="is -1"):
        ours(x, torch.tensor([[0], [-1]], device=device))


@pytest.mark.parametrize("v2", [False, True])
def test_a_whole_model_compiles(v2, device):
    ours, theirs = twins(GAT(4, 6, 2, heads=2, v2=v2, edge_dim=2), device)
    torch.compiler.reset()
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    for nodes in 9, 12:
        x, edges = features(nodes, 4, device=device), edges_on(device, nodes, nodes)
        given = {"edge_attr": features(edges.shape[1], 2, device=device)} if nodes == 9 else {}
        assert_close(outcome(compiled, x, edges, **given), outcome(theirs, x, edges, **given))


def test_what_their_own_forward_serves():
    for layer in (
        GATConv(4, 3, aggr="max"),
        GATConv(4, 3, flow="target_to_source"),
        GATv2Conv(4, 3, edge_dim=2, fill_value="mul"),
    ):
        ours, theirs = twins(layer, "cpu")
        assert_same(ours, theirs, features(9, 4, device="cpu"), edges_on("cpu"))
        assert "softmax" in ew.pyg.report(ours)[0].fused


@pytest.mark.parametrize(("kind", "products"), [(GATConv, 2), (GATv2Conv, 2), (TransformerConv, 4)])
def test_tall_products_on_the_cpu_are_ours_unless_hooked(kind, products, monkeypatch):
    torch.manual_seed(0)
    nodes, calls, grouped_matmul = 1 << 16, [], ew.grouped_matmul
    monkeypatch.setattr(ew, "grouped_matmul", lambda *a: calls.append(1) or grouped_matmul(*a))
    ours, theirs = twins(kind(8, 32, heads=4), "cpu")
    # Small integers keep the projections exact, so both sides agree on each leaky_relu's branch.
    with torch.no_grad():
        for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            own.copy_(other.copy_((other * 64).round() / 64))
    x, edges = torch.randint(-2, 3, (nodes, 8)), torch.randint(nodes, (2, nodes))
    grad = torch.randn(nodes, 128)

    def step(layer, dtype):
        given = x.to(dtype).requires_grad_()
        out = layer.to(dtype)(given, edges)
        grads = torch.autograd.grad(out, (given, *layer.parameters()), grad.to(dtype))
        return out, grads[0], torch.cat([g.flatten() for g in grads[1:]])

    for got, wanted in zip(step(ours, torch.float32), step(theirs, torch.float64), strict=True):
        assert (got - wanted).abs().max() <= 1e-5 * wanted.abs().max()
    assert len(calls) == products

    seen = []
    linears = [layer for layer in ours.children() if hasattr(layer, "weight")]
    for linear in linears:
        linear.register_forward_hook(lambda layer, *_: seen.append(layer))
    ours(x.float(), edges)
    assert set(seen) == set(linears) and linears
