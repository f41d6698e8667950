"""Sampling from Python, and PyG's loaders. tests/sample.c has the rules and the distributions."""

import pickle
import sys
import types

import numpy as np
import pytest

import edgewise as ew

torch = pytest.importorskip("torch")
NODES = 300


@pytest.fixture
def edges(device):
    return torch.randint(NODES, (2, 2500)).to(device)


@pytest.fixture
def g(edges):
    return ew.Graph.from_edge_index(edges, NODES)


@pytest.fixture
def graph_data(edges):
    pyg = pytest.importorskip("torch_geometric")
    x, attributes = torch.randn(NODES, 8), torch.randn(edges.shape[1], 2)
    return pyg.data.Data(x, edges, attributes, torch.arange(NODES)).to(edges.device)


def test_a_chain_by_hand():
    g = ew.Graph.from_coo([3, 2, 4, 1, 0], [2, 1, 3, 0, 1], 6)
    sample = ew.sample_neighbors(g, [1, 5, 1], [-1, -1])
    assert isinstance(sample.nodes, np.ndarray) and sample.nodes.tolist() == [1, 5, 2, 0, 3]
    assert [ids.tolist() for ids in sample.edge_ids] == [[1, 4], [0, 3]]
    assert (sample.num_nodes, sample.num_edges) == ([2, 2, 1], [2, 2])
    assert [(b.num_src, b.num_dst, b.num_edges) for b in sample.blocks] == [(5, 4, 4), (4, 2, 2)]
    induced = ew.subgraph(g, [1, 0, 3, 0])
    assert induced.nodes.tolist() == [1, 0, 3] and induced.all_edge_ids.tolist() == [4, 3]
    assert ew.sample_neighbors(g, [], [2]).graph.num_src == 0
    assert ew.sample_neighbors(g, [2], []).blocks == []


def test_one_seed_gives_one_sample_everywhere(g, edges):
    sample = ew.sample_neighbors(g, [5, 7, 9], [4, 3], rng_seed=2**63 + 5)
    plain = ew.Graph.from_edge_index(edges.cpu().numpy(), NODES)
    twin = ew.sample_neighbors(plain, np.array([5, 7, 9]), np.array([4, 3]), rng_seed=2**63 + 5)
    assert sample.nodes.device == edges.device
    assert sample.all_edge_ids.tolist() == twin.all_edge_ids.tolist()
    ends = sample.nodes[torch.stack(sample.graph.to_coo())]
    assert torch.equal(ends, edges[:, torch.cat(sample.edge_ids)])


def test_without_one_it_follows_the_framework(g, edges):
    plain = ew.Graph.from_edge_index(edges.cpu().numpy(), NODES)
    for graph, seed in ((g, torch.manual_seed), (plain, np.random.seed)):
        drawn = []
        for _ in range(2):
            seed(1)
            drawn += [ew.sample_neighbors(graph, range(9), [2]).nodes.tolist() for _ in range(2)]
        assert drawn[0] == drawn[2] != drawn[1] == drawn[3]


@pytest.mark.parametrize("pickled", [False, True])
def test_blocks_give_the_seeds_what_the_whole_sample_does(g, device, pickled):
    sample = ew.sample_neighbors(g, torch.arange(10), [3, 3, 2])
    sample = pickle.loads(pickle.dumps(sample)) if pickled else sample
    x = torch.randn(len(sample.nodes), 4, device=device, requires_grad=True)
    weights = torch.rand(sample.graph.num_edges, device=device)
    whole = part = x
    for block in sample.blocks:
        whole = (ew.spmm(sample.graph, whole, weights) + whole).tanh()
        part = (ew.spmm(block, part, weights[: block.num_edges]) + part[: block.num_dst]).tanh()
    torch.testing.assert_close(part, whole[:10])
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (part, whole[:10])))


def test_weights(g, device):
    weight = (torch.arange(g.num_edges, device=device) % 2).half().requires_grad_()
    for replace in (False, True):
        sample = ew.sample_neighbors(g, range(50), [3, -1], weight=weight, replace=replace)
        assert len(sample.all_edge_ids) > 100 and (sample.all_edge_ids % 2 == 1).all()
    with pytest.raises(ValueError, match=r"weight\[\d+\] is -1"):
        ew.sample_neighbors(g, range(50), [3], weight=-weight)


def test_bad_arguments(g):
    with pytest.raises(IndexError, match=r"seeds\[1\] is 300"):
        ew.sample_neighbors(g, [0, NODES], [2])
    with pytest.raises(IndexError, match=r"nodes\[0\] is -1"):
        ew.subgraph(g, [-1])
    with pytest.raises(ValueError, match=r"fanouts\[1\] is -2"):
        ew.sample_neighbors(g, [0], [2, -2])
    for seeds, fanouts in (([0], 2), ([0], [1.5]), ([0.5], [1]), ([[0]], [1]), (None, [1])):
        with pytest.raises((TypeError, ValueError)):
            ew.sample_neighbors(g, seeds, fanouts)
    assert ew.sample_neighbors(g, [0], [1]).num_edges == [1]


def test_compiled_code_does_not_depend_on_what_is_imported(g, monkeypatch):
    class Lazy(types.ModuleType):
        def __getattribute__(self, name):
            if name == "__class__":
                monkeypatch.setitem(sys.modules, f"imported_lazily_{len(sys.modules)}", sys)
            return super().__getattribute__(name)

    def step(x):
        return x[ew.sample_neighbors(g, torch.arange(5, device=x.device), [2], rng_seed=1).nodes]

    torch.compiler.reset()
    x, compiled = torch.randn(NODES, 3, device=g.device), torch.compile(step, backend="eager")
    monkeypatch.setitem(sys.modules, "lazy", Lazy("lazy"))
    assert torch.equal(compiled(x), step(x))


def test_it_runs_between_the_parts_of_compiled_code(g, device):
    def step(x):
        sample = ew.sample_neighbors(g, torch.arange(5, device=device), [2], rng_seed=1)
        return ew.spmm(sample.blocks[0], x[sample.nodes])

    x = torch.randn(NODES, 3, device=device)
    assert torch.equal(torch.compile(step, backend="eager")(x), step(x))


def test_rows_come_from_the_host(device):
    table, index = torch.randn(50, 2, 3), torch.tensor([49, 0, 7, 7], device=device)
    held = table.pin_memory() if device.type == "cuda" else table
    for given in (held, held[:, 1], held.mT, held.bfloat16(), table, table.numpy()):
        rows = torch.as_tensor(ew.fetch_rows(given, index))
        assert rows.device == index.device
        assert torch.equal(rows.cpu(), torch.as_tensor(given)[index.cpu()])
        with pytest.raises(IndexError, match=r"index\[0\] is 50"):
            ew.fetch_rows(given, index + 1)


def test_cupy(gpu):
    cupy = pytest.importorskip("cupy")
    g = ew.Graph.from_coo(cupy.array([1, 2]), cupy.array([0, 1]), 3)
    sample = ew.sample_neighbors(g, [0], [1, 1])
    assert isinstance(sample.nodes, cupy.ndarray) and len(sample.blocks) == 2
    assert ew.fetch_rows(np.array([5.0, 6, 7]), sample.nodes).get().tolist() == [5, 6, 7]


def expect_a_true_batch(batch, data):
    assert torch.equal(batch.x.cpu(), data.x.cpu()[batch.n_id.cpu()])
    assert torch.equal(batch.y.cpu(), batch.n_id.cpu())
    assert torch.equal(batch.n_id[batch.edge_index], data.edge_index[:, batch.e_id])
    assert torch.equal(batch.edge_attr, data.edge_attr[batch.e_id])


@pytest.mark.parametrize("kind", ["directional", "bidirectional", "induced"])
def test_whole_neighbourhoods_are_pygs(graph_data, kind):
    from torch_geometric.loader import NeighborLoader
    from torch_geometric.typing import WITH_PYG_LIB, WITH_TORCH_SPARSE

    if not (WITH_PYG_LIB and WITH_TORCH_SPARSE):
        pytest.skip("PyG samples with pyg-lib and torch_sparse")
    options = {"input_nodes": torch.arange(NODES) % 50 == 0, "batch_size": 4, "subgraph_type": kind}
    ours = list(ew.pyg.NeighborLoader(graph_data, [-1, -1], **options))
    for own, theirs in zip(
        ours, NeighborLoader(graph_data.cpu(), [-1, -1], **options), strict=True
    ):
        assert sorted(own.keys()) == sorted(theirs.keys()) and own.batch_size == theirs.batch_size
        assert own.input_id.tolist() == theirs.input_id.tolist()
        for name in ("num_sampled_nodes", "num_sampled_edges"):
            assert own.get(name) == theirs.get(name)
        pairs = [sorted(b.n_id[b.edge_index].T.tolist()) for b in (own, theirs)]
        assert pairs[0] == pairs[1]


def test_pygs_node_loader_takes_the_sampler(graph_data):
    from torch_geometric.loader import NodeLoader

    graph_data.chance = torch.arange(graph_data.num_edges) % 2
    sampler = ew.pyg.NeighborSampler(graph_data, [3, 2], weight_attr="chance")
    (batch,) = NodeLoader(graph_data, sampler, torch.tensor([8, 3, 8, 1, 3]), batch_size=5)
    expect_a_true_batch(batch, graph_data)
    assert batch.n_id[: batch.batch_size].tolist() == [8, 3, 8, 1, 3] and batch.chance.all()
    assert batch.input_id.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("kind", ["directional", "induced"])
def test_each_repeat_of_a_seed_gets_the_seeds_output(graph_data, kind, device):
    from torch_geometric.nn import GraphSAGE

    seeds, model = torch.randint(12, (40,)), GraphSAGE(8, 8, 2).to(device)
    (batch,) = ew.pyg.NeighborLoader(graph_data, [-1, -1], seeds, batch_size=40, subgraph_type=kind)
    expect_a_true_batch(batch, graph_data)
    wanted = model(graph_data.x, graph_data.edge_index)[seeds]
    torch.testing.assert_close(model(batch.x, batch.edge_index)[: batch.batch_size], wanted)
    if kind == "directional":
        assert sum(batch.num_sampled_nodes) == batch.num_nodes
        assert batch.num_sampled_edges[0] == (batch.edge_index[1] < 40).sum()


def test_an_imbalanced_sampler_balances(device):
    loading = pytest.importorskip("torch_geometric.loader")
    from torch_geometric.data import Data

    labels = (torch.arange(2000) < 20).long()
    data = Data(edge_index=torch.randint(2000, (2, 8000)), y=labels, num_nodes=2000).to(device)
    sampler = loading.ImbalancedSampler(labels)
    batch = next(iter(ew.pyg.NeighborLoader(data, [2], batch_size=1000, sampler=sampler)))
    assert batch.batch_size == 1000 and 430 < batch.y[:1000].sum() < 570


def test_other_forms_of_pygs_arguments_and_later_changes(graph_data):
    from torch_geometric.sampler import NumNeighbors

    graph_data.chance = (torch.arange(graph_data.num_edges) % 2.0)[:, None]
    loader = ew.pyg.NeighborLoader(
        graph_data, NumNeighbors([2]), batch_size=9, weight_attr="chance"
    )
    graph_data.x = graph_data.x + 1
    batch = next(iter(loader))
    expect_a_true_batch(batch, graph_data)
    assert batch.num_edges > 0 and batch.chance.all()


def test_layers_use_the_sampled_graph(graph_data, device):
    from torch_geometric.nn import GraphSAGE

    if device.type == "cuda":
        graph_data.x = graph_data.x.cpu().pin_memory()
    model = GraphSAGE(8, 8, 2).to(device)
    batch = next(iter(ew.pyg.NeighborLoader(graph_data, [3, 2], batch_size=9, shuffle=True)))
    expect_a_true_batch(batch, graph_data)
    expected, before = model(batch.x, batch.edge_index), ew.pyg.cache_info().misses
    torch.testing.assert_close(ew.pyg.accelerate(model)(batch.x, batch.edge_index), expected)
    assert ew.pyg.cache_info().misses == before


@pytest.mark.filterwarnings("ignore:.*(fork|worker).*")
@pytest.mark.parametrize(
    "workers", [{}, {"persistent_workers": True}, {"filter_per_worker": False}]
)
def test_each_worker_and_each_epoch_draws_afresh(graph_data, device, workers):
    def loader():
        seeds = torch.arange(20).repeat(4)
        return ew.pyg.NeighborLoader(
            graph_data, [2], seeds, batch_size=20, num_workers=2, **workers
        )

    if device.type == "cuda":
        with pytest.raises(ValueError, match="num_workers"):
            loader()
        return
    batches = [batch for epoch in [loader()] * 2 for batch in epoch]
    assert len({tuple(batch.e_id.tolist()) for batch in batches}) == 8
    for batch in batches:
        expect_a_true_batch(batch, graph_data)


def test_the_loader_pickles_and_names_what_it_lacks(graph_data):
    sampler = pickle.loads(pickle.dumps(ew.pyg.NeighborSampler(graph_data, [2])))
    loader = ew.pyg.NeighborLoader(
        graph_data, [2], neighbor_sampler=sampler, transform=lambda b: [b]
    )
    expect_a_true_batch(loader([4, 5])[0], graph_data)
    with pytest.raises(ValueError, match="'induced' takes no disjoint"):
        ew.pyg.NeighborLoader(graph_data, [2], disjoint=True, subgraph_type="induced")
    with pytest.raises(TypeError, match="Data or a HeteroData, got tuple"):
        ew.pyg.NeighborLoader((None, None), [2])


def test_types_trees_walks_and_negatives():
    g = ew.Graph.from_coo([1, 2, 3, 0], [0, 0, 0, 1], 4, edge_type=[0, 1, 1, 0], num_types=2)
    options = {"edge_time": [1, 5, 3, 1], "seed_time": [4, 9], "strategy": "last"}
    sample = ew.sample_neighbors(g, [0, 0], [np.array([0, 1]), 1], **options)
    for own in (sample, pickle.loads(pickle.dumps(sample))):
        assert (own.nodes.tolist(), own.batch.tolist()) == ([0, 0, 3, 2], [0, 1, 0, 1])
        assert own.blocks[1].edge_types().tolist() == [1, 1]
    assert ew.sample_neighbors(g, [0], [-1], exclude=[0, 2]).all_edge_ids.tolist() == [1]
    assert ew.subgraph(g, [0, 3]).graph.edge_types().tolist() == [1]
    with pytest.raises(ValueError, match="has 2 edge types"):
        ew.sample_neighbors(g, [0], [[1, 2, 3]])
    with pytest.raises(ValueError, match="edge_time is f64"):
        ew.sample_neighbors(g, [0], [1], edge_time=np.ones(4), seed_time=[1])
    nodes, edges = ew.random_walks(g, [2, 1], 3, types=[1, 0])
    assert (nodes.tolist(), edges[0].tolist()) == ([[2, 0, 1, -1], [1, -1, -1, -1]], [1, 3, -1])
    src, dst = ew.sample_negatives(g, 50, src=[0, 3])
    assert (set(dst[:50]), set(dst[50:]), set(src[50:])) == ({0, 2, 3}, {1, 2, 3}, {3})
