"""Accelerated layers beside PyG's own."""

import copy
import inspect
import pickle
import weakref

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric")

from torch.testing import assert_close  # noqa: E402
from torch_geometric import nn  # noqa: E402

pytestmark = pytest.mark.usefixtures("always_fused")

LAYERS = {
    "gcn": lambda **o: nn.GCNConv(4, 3, **o),
    "gcn improved": lambda **o: nn.GCNConv(4, 3, improved=True, bias=False, **o),
    "gcn without loops": lambda **o: nn.GCNConv(4, 3, add_self_loops=False, **o),
    "gcn unnormalised": lambda **o: nn.GCNConv(4, 3, normalize=False, **o),
    "gcn cached": lambda **o: nn.GCNConv(4, 3, cached=True, **o),
    "lg": lambda **o: nn.LGConv(**o),
    "lg unnormalised": lambda **o: nn.LGConv(normalize=False, **o),
    "graph": lambda **o: nn.GraphConv(4, 3, **o),
    "graph mean": lambda **o: nn.GraphConv(4, 3, aggr="mean", **o),
    "sage": lambda **o: nn.SAGEConv(4, 3, **o),
    "sage max": lambda **o: nn.SAGEConv(4, 3, aggr="max", root_weight=False, **o),
    "sage projected": lambda **o: nn.SAGEConv(4, 3, "sum", normalize=True, project=True, **o),
    "gin": lambda **o: nn.GINConv(torch.nn.Linear(4, 3), 0.3, train_eps=True, **o),
}
WEIGHTED = [name for name in LAYERS if name.startswith(("gcn", "lg", "graph"))]


def twins(model, device):
    model = model.to(device, torch.float64)
    return ew.pyg.accelerate(copy.deepcopy(model)), model


def edges_on(device, sources=9, destinations=9):
    """With duplicates and two loops. The last node has no edges."""
    src, dst = torch.randint(sources - 1, (30,)), torch.randint(destinations - 1, (30,))
    pairs = torch.stack([src, dst])[:, src != dst]
    return torch.cat([torch.tensor([[1, 2], [1, 2]]), pairs, pairs[:, :2]], 1).to(device)


def features(*shape, device):
    return torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True)


def outcome(model, *arguments, **keywords):
    flat = [t for given in arguments for t in (given if isinstance(given, tuple) else [given])]
    leaves = [t for t in (*flat, *model.parameters()) if getattr(t, "requires_grad", False)]
    out = model(*arguments, **keywords)
    return out, torch.autograd.grad(out.sin().sum(), leaves, allow_unused=True)


def assert_same(ours, theirs, *arguments, **keywords):
    assert_close(outcome(ours, *arguments, **keywords), outcome(theirs, *arguments, **keywords))
    assert all(layer.accelerated and not layer.reason for layer in ew.pyg.report(ours))


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_results_and_gradients(name, flow, device):
    ours, theirs = twins(LAYERS[name](flow=flow), device)
    edges = edges_on(device)
    for shape in (9, 4), (2, 9, 4):
        x = features(*shape, device=device)
        assert_same(ours, theirs, x, edges)
    assert_close(ours(x, ew.Graph.from_edge_index(edges, 9)), theirs(x, edges))
    assert_close(ours(x, pyg.EdgeIndex(edges, sparse_size=(9, 9))), theirs(x, edges))
    assert_same(ours, theirs, x, edges[:, :0])
    assert (repr(ours), list(ours.state_dict())) == (repr(theirs), list(theirs.state_dict()))
    assert list(inspect.signature(ours.forward).parameters) == list(
        inspect.signature(theirs.forward).parameters
    )


@pytest.mark.parametrize("name", WEIGHTED)
@pytest.mark.parametrize("learned", [False, True])
def test_edge_weights(name, learned, device):
    ours, theirs = twins(LAYERS[name](), device)
    edges, x = edges_on(device), features(9, 4, device=device)
    weights = (torch.rand(edges.shape[1], dtype=torch.float64, device=device) + 0.1).requires_grad_(
        learned
    )
    assert_same(ours, theirs, x, edges, weights)
    if not learned:
        assert_same(ours, theirs, x, edges, weights.mul_(weights))
        assert_same(ours, theirs, x, edges, weights + 1)


def test_the_last_of_a_nodes_loops_counts():
    ours, theirs = twins(nn.GCNConv(4, 3), "cpu")
    edges, weights = (
        torch.tensor([[0, 1, 0, 0], [0, 0, 0, 1]]),
        torch.tensor([5, 2, 3, 4.0]).double(),
    )
    assert_same(ours, theirs, features(2, 4, device="cpu"), edges, weights)


@pytest.mark.parametrize("name", ["graph", "sage", "sage max", "gin"])
def test_bipartite_inputs(name, device):
    ours, theirs = twins(LAYERS[name](), device)
    edges = edges_on(device, 9, 5)
    sources, roots = features(9, 4, device=device), features(5, 4, device=device)
    assert_same(ours, theirs, (sources, roots), edges)
    assert_same(ours, theirs, (sources, None), edges, size=(9, 5))
    assert_same(ours, theirs, (sources, None), edges)
    with pytest.raises(ValueError, match="size 5 in dimension -2, but expected size 6"):
        ours((sources, roots), edges, size=(9, 6))


@pytest.mark.parametrize("name", LAYERS)
def test_autocast_keeps_the_dtype(name, device):
    ours, theirs = (model.float() for model in twins(LAYERS[name](), device))
    x, edges = torch.rand(9, 4, device=device), edges_on(device)
    with torch.autocast(device.type, torch.bfloat16):
        assert_close(ours(x, edges), theirs(x, edges), rtol=0.05, atol=0.05)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(
            [nn.SAGEConv(4, 4), nn.GraphConv(4, 4), nn.GINConv(torch.nn.Tanh())]
        )

    def forward(self, x, edges):
        for layer in self.layers:
            x = layer(x, edges)
        return x


def builds(function):
    before = ew.pyg.cache_info().misses
    function()
    return ew.pyg.cache_info().misses - before


def test_one_graph_for_each_edge_index(device, monkeypatch):
    monkeypatch.setattr(ew._torch.graphs, "LARGE", 0)
    ours, theirs = twins(Network(), device)
    x, edges = features(9, 4, device=device), edges_on(device)
    ew.pyg.clear_cache()
    assert [builds(lambda e=edges: ours(x, e)) for _ in range(2)] == [1, 0]
    edges[0, 3] = 8
    assert builds(lambda e=edges: assert_same(ours, theirs, x, e)) == 1
    ew.pyg.clear_cache()
    assert builds(lambda e=edges: ours(x, e)) == 1 == ew.pyg.cache_info().entries
    graph = weakref.ref(ew.cached_graph(edges, 9)._structure.array)
    del edges
    assert ew.pyg.cache_info().entries == 0 and graph() is None


def behind_its_back(tensor, values):
    if tensor.is_cuda:
        graph, values = torch.cuda.CUDAGraph(), values.clone()
        with torch.cuda.graph(graph):
            tensor.data.copy_(values)
        graph.replay()
    else:
        tensor.detach().numpy()[...] = values.numpy()


WRITES = {
    "in place": lambda tensor, values: tensor.detach().copy_(values),
    "data": lambda tensor, values: tensor.data.copy_(values),
    "numpy or a replay": behind_its_back,
    "dlpack": lambda tensor, values: torch.from_dlpack(tensor.detach()).copy_(values),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_nothing_kept_outlives_the_contents_it_came_from(write, mode, device, without_pyg_lib):
    x, edges = features(9, 4, device=device).detach(), edges_on(device)
    weights = torch.rand_like(edges[0], dtype=torch.float64).requires_grad_()
    types, kinds = types_for(edges), types_for(edges)[:9].clone()
    calls = [
        (twins(nn.GCNConv(4, 3), device), (x, edges, weights)),
        (twins(nn.GCNConv(4, 3), device), (x, edges)),
        (twins(nn.GATConv(4, 3), device), (x, edges)),
        (twins(Network(), device), (x, edges)),
        (twins(nn.RGCNConv(4, 3, 3), device), (x, edges, types)),
        (twins(nn.RGCNConv(9, 3, 3), device), (None, edges, types)),
        (twins(nn.HeteroLinear(4, 3, 3), device), (x, kinds)),
    ]
    for changed in (edges, weights, types, kinds, None):
        with mode():
            for (ours, theirs), arguments in calls:
                assert_close(ours(*arguments), theirs(*arguments))
        if changed is not None:
            WRITES[write](changed, changed.detach().roll(1))


def test_weights_after_a_step_of_fused_adam(device):
    ours, theirs = twins(nn.GCNConv(4, 3), device)
    x, edges = features(9, 4, device=device), edges_on(device)
    weights = torch.nn.Parameter(torch.rand_like(edges[0], dtype=torch.float64) + 1)
    optimiser = torch.optim.Adam([weights], 0.3, fused=True)
    for _ in range(2):
        with torch.no_grad():
            assert_close(ours(x, edges, weights), theirs(x, edges, weights))
        ours(x, edges, weights).sum().backward()
        optimiser.step()


def test_edges_changed_between_two_layers_of_one_pass(device):
    class Flipping(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.LGConv(normalize=False)

        def forward(self, x, edges, stop=False):
            self.conv(x, edges)
            if stop:
                raise KeyboardInterrupt
            edges.copy_(edges.flip(0))
            return self.conv(x, edges)

    model = ew.pyg.accelerate(Flipping())
    with torch.inference_mode():
        x = torch.tensor([[1.0], [10]], device=device)
        edges = torch.tensor([[0], [1]], device=device)
        assert model(x, edges).flatten().tolist() == [10, 0]
        with pytest.raises(KeyboardInterrupt):
            model(x, edges, stop=True)
        assert model(x, edges).flatten().tolist() == [0, 1]
        assert builds(lambda: model.conv(x, edges)) == 0


def test_a_graph_of_skipped_edges_serves_no_checked_call(device):
    layer = ew.pyg.accelerate(nn.LGConv(normalize=False))
    x, edges = torch.ones(2, 1, device=device), torch.tensor([[0, 0], [1, 7]], device=device)
    with ew.options(check="deferred"):
        assert layer(x, edges).flatten().tolist() == [0, 1]
    for call in (ew.synchronize, lambda: layer(x, edges)):
        with pytest.raises(IndexError, match=r"dst\[1\] is 7"):
            call()


def test_what_inference_mode_cached_can_be_trained_with(device):
    ours, theirs = twins(nn.GCNConv(4, 3), device)
    x, edges = features(9, 4, device=device), edges_on(device)
    with torch.inference_mode():
        ours(x, edges)
    assert builds(lambda: assert_same(ours, theirs, x, edges)) == 0


@pytest.mark.parametrize("kind", [nn.SAGEConv, nn.TransformerConv])
def test_a_reused_graph_is_prepared_and_gives_the_same_bits(kind, device):
    layer = ew.pyg.accelerate(kind(4, 4).to(device))
    x = torch.randn(5000, 4, device=device)
    g = ew.Graph.from_edge_index(torch.randint(5000, (2, 2**16), device=device), 5000)
    with torch.no_grad():
        first, size = layer(x, g), g.nbytes
        for use in range(2, 10):
            assert torch.equal(layer(x, g), first)
            assert (g.nbytes > size) == (use >= 8)


def test_cached_layers_keep_their_first_graph_until_reset():
    x, first, second = features(9, 4, device="cpu"), edges_on("cpu"), edges_on("cpu")
    ours, theirs = twins(nn.GCNConv(4, 3, cached=True), "cpu")
    for edges in (first, second):
        assert_same(ours, theirs, x, edges)
    assert_same(ew.pyg.accelerate(copy.deepcopy(theirs)), theirs, x, second)
    for model in (ours, theirs):
        torch.manual_seed(1)
        model.reset_parameters()
    assert_same(ours, theirs, x, second)


@pytest.mark.parametrize("name", ["gcn", "sage"])
def test_a_bad_index_is_an_index_error(name, device):
    ours, theirs = twins(LAYERS[name](), device)
    x, edges = features(9, 4, device=device), edges_on(device)
    bad = edges.clone()
    bad[1, 5] = 9
    with pytest.raises(IndexError, match=r"dst\[5\] is 9"):
        ours(x, bad)
    assert_same(ours, theirs, x, edges)


def test_copies_pickles_lazy_and_heterogeneous_models():
    x, edges = features(9, 4, device="cpu"), edges_on("cpu")
    ours, theirs = twins(nn.GCN(4, 5, 2, cached=True), "cpu")
    ours(x, edges)
    for clone in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        assert_same(clone, theirs, x, edges)
    assert ew.pyg.accelerate(nn.SAGEConv((-1, -1), 3))(x.float(), edges).shape == (9, 3)
    types = [("a", "to", "b"), ("b", "to", "a")]
    ours, theirs = twins(nn.to_hetero(nn.GraphSAGE(4, 4, 2), (["a", "b"], types)), "cpu")
    arguments = (
        {"a": x, "b": x[:5]},
        {types[0]: edges_on("cpu", 9, 5), types[1]: edges_on("cpu", 5, 9)},
    )
    assert builds(lambda: assert_close(ours(*arguments), theirs(*arguments))) == 2


@pytest.mark.parametrize("name", ["gcn", "gcn cached", "sage", "graph", "lg", "gin"])
def test_compiled(name, device):
    torch.compiler.reset()
    ours, theirs = twins(LAYERS[name](), device)
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    for nodes in (9, 9) if "cached" in name else (9, 12, 15):
        x, edges = features(nodes, 4, device=device), edges_on(device, nodes, nodes)
        assert_close(outcome(compiled, x, edges), outcome(theirs, x, edges))


@pytest.mark.slow
def test_a_whole_model_under_inductor(device):
    torch.compiler.reset()
    ours, theirs = twins(nn.GCN(4, 5, 2), device)
    compiled = torch.compile(ours, fullgraph=True, dynamic=True)
    for nodes in (9, 12):
        x, edges = features(nodes, 4, device=device), edges_on(device, nodes, nodes)
        assert_close(outcome(compiled, x, edges), outcome(theirs, x, edges))


def test_second_derivatives_and_checkpoints(device):
    ours, theirs = twins(nn.GCN(4, 5, 2, act="tanh"), device)
    x, edges = features(9, 4, device=device), edges_on(device)
    results = []
    for model in (ours, theirs):
        out = torch.utils.checkpoint.checkpoint(model, x, edges, use_reentrant=False)
        force = torch.autograd.grad(out.square().sum(), x, create_graph=True)[0]
        results.append(torch.autograd.grad(force.square().sum(), list(model.parameters())))
    assert_close(*results)


@pytest.fixture
def without_pyg_lib(monkeypatch):
    """With it, PyG's mean is no longer taken for each type."""
    monkeypatch.setattr(pyg.backend, "use_segment_matmul", False)


def types_for(edges):
    return torch.randint(3, edges.shape[1:], device=edges.device)


@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
@pytest.mark.parametrize("aggr", ["mean", "add"])
@pytest.mark.parametrize(
    "form", [{}, {"num_bases": 2}, {"num_blocks": 3}, {"root_weight": False}], ids=str
)
@pytest.mark.parametrize("kind", [nn.RGCNConv, nn.FastRGCNConv])
def test_rgcn(kind, form, aggr, flow, device, without_pyg_lib):
    ours, theirs = twins(kind(9, 6, 4, aggr=aggr, flow=flow, **form), device)
    edges = edges_on(device)
    types = types_for(edges)
    assert_same(ours, theirs, features(9, 9, device=device), edges, types)
    if "num_blocks" not in form:
        assert_same(ours, theirs, None, edges, types)
        assert_same(ours, theirs, torch.randint(9, (9,), device=device), edges, types)


def test_rgcn_between_two_sets_on_a_typed_graph_and_after_changes(device, without_pyg_lib):
    ours, theirs = twins(nn.RGCNConv((4, 2), 3, 3), device)
    x, edges = (
        (features(9, 4, device=device), features(5, 2, device=device)),
        edges_on(device, 9, 5),
    )
    types = types_for(edges)
    assert_same(ours, theirs, x, edges, types)
    misses = ew.pyg.cache_info().misses
    graph = ew.Graph.from_edge_index(edges, 9, 5, edge_type=types, num_types=3)
    assert_close(ours(x, graph), ours(x, edges, types))
    assert ew.pyg.cache_info().misses == misses
    types[:9] = 1
    assert_same(ours, theirs, x, edges, types)
    types[4] = 3
    with pytest.raises(IndexError, match=r"edge_type\[4\] is 3"):
        ours(x, edges, types)


@pytest.mark.parametrize("featureless", [False, True])
def test_rgcn_compiles_whole(featureless, device, without_pyg_lib):
    torch.compiler.reset()
    ours, theirs = twins(nn.RGCNConv(9, 3, 3), device)
    edges = edges_on(device)
    arguments = None if featureless else features(9, 9, device=device), edges, types_for(edges)
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    assert_close(outcome(compiled, *arguments), outcome(theirs, *arguments))


@pytest.mark.parametrize("bias", [False, True])
def test_hetero_linear(bias, device, without_pyg_lib):
    ours, theirs = twins(nn.HeteroLinear(4, 3, 5, bias=bias), device)
    x, types = features(9, 4, device=device), torch.randint(4, (9,), device=device)
    assert_same(ours, theirs, x, types)
    assert pickle.loads(pickle.dumps(ours))(x, types).equal(ours(x, types))
    lazy = ew.pyg.accelerate(nn.HeteroLinear(-1, 3, 5).to(device))
    assert lazy(x.float(), types).shape == (9, 3) and ew.pyg.report(lazy)[0].accelerated


def test_gcn_weights_are_pygs_on_a_directed_graph():
    edges, weights = torch.randint(7, (2, 40)), torch.rand(40, dtype=torch.float64) + 0.1
    edges[1, :7] = torch.arange(7)
    weights.requires_grad_()
    own = ew.Graph.from_edge_index(edges, 7).normalize(weights, norm="gcn")
    wanted = nn.conv.gcn_conv.gcn_norm(edges, weights, 7, add_self_loops=False)[1]
    slopes = [torch.autograd.grad(x.sin().sum(), weights) for x in (own, wanted)]
    torch.testing.assert_close((own, slopes[0]), (wanted, slopes[1]))


def test_registries_of_subclasses_see_no_layer_twice(python):
    pytest.importorskip("pykeen")
    code = "import edgewise.pyg as p, torch_geometric.nn as n; p.accelerate(n.CGConv(2)); "
    code += "import pykeen.nn.pyg as k; print(k.layer_resolver.lookup('cg') is n.CGConv)"
    assert python("-c", code).stdout.strip() == "True"
