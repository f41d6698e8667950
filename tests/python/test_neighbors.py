"""Searches against SciPy, vesin and all pairs; their gradients; and PyG's models on them."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import edgewise as ew

torch = pytest.importorskip("torch")
nn = pytest.importorskip("torch_geometric.nn")

from torch.testing import assert_close  # noqa: E402

CELL = np.array([[4.0, 0.3, 0.1], [1.2, 3.5, -0.4], [-0.7, 0.9, 5.0]])


def cloud(count, width=3, seed=0):
    return np.random.default_rng(seed).normal(size=(count, width))


def listed(found):
    src, dst = (np.asarray(x.cpu() if torch.is_tensor(x) else x) for x in found.graph.to_coo())
    shifts = [] if found.shifts is None else np.array(found.shifts.tolist(), int).T
    return np.stack([dst, src, *shifts], 1)


@pytest.mark.parametrize("width", [1, 2, 3, 20])
def test_against_scipys_tree(width, device):
    spatial = pytest.importorskip("scipy.spatial")
    pos, query = cloud(3000, width), cloud(500, width, 1)
    pos[::2] *= 1e-3
    pos[7] = 1e12
    tree, r = spatial.cKDTree(pos), 4.0 if width > 3 else 0.1
    given, options = torch.tensor(pos, device=device), {"query": query}
    wanted = tree.query(query, 7)[1]
    assert_array_equal(listed(ew.knn_graph(given, 7, **options))[:, 1], wanted.ravel())
    within = tree.query_ball_point(query, r, return_sorted=True)
    wanted = [(i, j) for i, row in enumerate(within) for j in row]
    assert_array_equal(listed(ew.radius_graph(given, r, **options)), wanted)


@pytest.mark.parametrize("periodic", [True, (True, False, True), (False, False, True)])
@pytest.mark.parametrize(("count", "scale", "r"), [(3, 1, 11.0), (2000, 6, 4.0)])
def test_against_vesin(count, scale, r, periodic, device):
    vesin = pytest.importorskip("vesin")
    pos, cell = cloud(count) * 3 * scale, CELL * scale
    peer = vesin.NeighborList(cutoff=r, full_list=True)
    i, j, shifts, vectors = peer.compute(pos, cell, periodic, "ijSD")
    order = np.lexsort((*shifts.T[::-1], j, i))
    found = ew.radius_graph(torch.tensor(pos, device=device), r, cell=cell, periodic=periodic)
    assert_array_equal(listed(found), np.column_stack([i, j, shifts])[order])
    assert_allclose(ew.evaluate(found.vectors()).cpu(), vectors[order], atol=1e-9)


def test_every_edge_has_its_reverse_also_at_the_cut_off(device):
    grid = torch.cartesian_prod(*[torch.arange(12.0, device=device)] * 3) * 0.1 + 1000.03
    edges = listed(ew.radius_graph(grid, 0.2, cell=np.eye(3) * 1.2))
    reverses = np.column_stack([edges[:, 1], edges[:, 0], -edges[:, 2:]])
    assert {*map(tuple, edges)} == {*map(tuple, reverses)}


@pytest.mark.parametrize("shared", [True, False])
def test_forces_stress_and_their_derivatives(shared, device):
    pos = torch.tensor(cloud(7) * 2, device=device, requires_grad=True)
    cells = torch.tensor(CELL if shared else np.stack([CELL, CELL.T]), device=device)
    batch = torch.tensor([0, 0, 0, 1, 1, 1, 1], device=device)

    def energy(pos, cell, max_edges=None):
        flags = [[True] * 3, [True, False, True]]
        found = ew.radius_graph(pos, 4, batch=batch, cell=cell, periodic=flags, max_edges=max_edges)
        return ew.aggregate(torch.sin(found.vectors().norm(dim=1)))

    given = pos, cells.requires_grad_()
    assert torch.autograd.gradcheck(energy, given) and torch.autograd.gradgradcheck(energy, given)
    sums = [energy(*given, room).sum() for room in (None, 500)]
    assert_close(*[(total, torch.autograd.grad(total, given)) for total in sums])


def test_a_padded_search_compiles_and_exports(device):
    class Model(torch.nn.Module):
        def forward(self, pos, cell):
            near = ew.radius_graph(pos, 3.0, cell=cell, periodic=(True, True, False), max_edges=900)
            nearest = ew.knn_graph(pos, 3)
            spread = pos[ew.farthest_points(pos, 4)].sum()
            return sum(ew.aggregate(x.vectors().square()) for x in (near, nearest)) + spread

    torch.compiler.reset()
    pos = torch.tensor(cloud(20), device=device, requires_grad=True)
    cell = torch.tensor(CELL, device=device)
    compiled = torch.compile(Model(), fullgraph=True, backend="aot_eager")
    exported = torch.export.export(Model(), (pos.detach(), cell)).module()
    for moved in (pos, pos * 1.5):
        wanted = Model()(moved, cell)
        assert_close([compiled(moved, cell), exported(moved, cell)], [wanted] * 2)
    assert_close(*[torch.autograd.grad(f(pos, cell).sum(), pos) for f in (compiled, Model())])


def test_jax_differentiates_a_padded_search():
    jax = pytest.importorskip("jax")

    def energy(pos):
        vectors = ew.radius_graph(pos, 3.0, cell=CELL, max_edges=900).vectors()
        return ew.aggregate(vectors * vectors).sum()

    pos = torch.tensor(cloud(12), dtype=torch.float32, requires_grad=True)
    found = jax.jit(jax.grad(energy))(pos.detach().numpy())
    assert_allclose(found, torch.autograd.grad(energy(pos), pos)[0], rtol=1e-4, atol=1e-4)


def test_lists_integers_halves_and_pickles():
    found = pickle.loads(pickle.dumps(ew.radius_graph([[0], [1], [5]], 1.5, cell=[[6]])))
    assert listed(found).tolist() == [[0, 1, 0], [0, 2, -1], [1, 0, 0], [2, 0, 1]]
    assert ew.evaluate(found.vectors()).ravel().tolist() == [1, -1, -1, 1]
    halves = torch.tensor([[0.0], [3], [1], [9]], dtype=torch.bfloat16)
    assert listed(ew.knn_graph(halves, 9))[:, 1].tolist() == [2, 1, 3, 2, 0, 3, 0, 1, 3, 1, 2, 0]
    assert ew.farthest_points(halves, 9, start=1).tolist() == [1, 3, 0, 2]
    assert ew.farthest_points(halves, 2, batch=[0, 0, 0, 2]).tolist() == [0, 1, 3]
    assert ew.knn_graph(np.zeros((0, 3)), 4).graph.num_edges == 0


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"r": -1}, ValueError, "r is -1"),
        ({"pos": np.zeros(4)}, ValueError, r"needs \[points, D\]"),
        ({"query": np.zeros((2, 2))}, ValueError, "query has 2 columns"),
        ({"batch": [0, 1, 0, 1]}, ValueError, "must be sorted"),
        ({"batch": [-1, 0, 0, 0]}, IndexError, r"batch\[0\] is -1"),
        ({"periodic": True}, ValueError, "no cell"),
        ({"cell": np.ones((3, 3))}, ValueError, "singular"),
        ({"cell": np.stack([CELL] * 2)}, ValueError, "no batch"),
        ({"cell": CELL, "periodic": [True] * 2}, ValueError, "periodic has shape"),
        ({"max_edges": 3}, IndexError, "there are 12 edges"),
        ({"max_edges": 2**31}, ValueError, "max_edges"),
    ],
)
def test_errors_name_their_cause(options, error, words):
    with pytest.raises(error, match=words):
        ew.radius_graph(**{"pos": cloud(4), "r": 50} | options)


def test_a_result_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="edges that it could hold"):
        ew.knn_graph(cloud(10**6), 2**31 - 1, cell=CELL)


def all_pairs(x, y, batch_x, batch_y):
    return torch.cdist(y, x).masked_fill(batch_y[:, None] != batch_x, torch.inf)


def test_schnet_needs_no_other_package(device):

    def interactions(pos, batch):
        lengths = all_pairs(pos, pos, batch, batch).fill_diagonal_(torch.inf)
        dst, src = (lengths < 2).nonzero().T
        return torch.stack([src, dst]), (pos[src] - pos[dst]).norm(dim=1)

    ours = nn.SchNet(16, 16, 2, 8, cutoff=2.0).to(device)
    theirs = copy.deepcopy(ours)
    del theirs.interaction_graph
    theirs.interaction_graph = interactions
    z, batch = torch.randint(1, 9, (20,), device=device), torch.arange(20, device=device) // 8
    pos = torch.randn(20, 3, device=device, requires_grad=True)
    torch.compiler.reset()
    models = theirs, ew.pyg.accelerate(ours), torch.compile(ours, backend="eager")
    energies = [model(z, pos, batch) for model in models]
    found = [(energy, torch.autograd.grad(energy.sum(), pos)) for energy in energies]
    assert_close(found[1:], found[:1] * 2, rtol=1e-4, atol=1e-5)


def test_layers_that_search_need_none_either(device):
    x, batch = torch.randn(30, 5, device=device), torch.arange(30, device=device) // 10
    layer = ew.pyg.DynamicEdgeConv(torch.nn.Linear(10, 4), 3).to(device)
    src = all_pairs(x, x, batch, batch).topk(3, largest=False)[1]
    pairs = torch.cat([x[:, None].expand(-1, 3, -1), x[src] - x[:, None]], 2)
    assert isinstance(layer, nn.DynamicEdgeConv)
    for own in (layer, pickle.loads(pickle.dumps(layer))):
        assert_close(own(x, batch), layer.nn(pairs).amax(1))
    gravnet, xconv = ew.pyg.GravNetConv(5, 4, 2, 3, 3), ew.pyg.XConv(5, 4, 3, 3).eval()
    for own, given in ((gravnet.to(device), (x,)), (xconv.to(device), (x, x[:, :3]))):
        assert_close(own(*given, batch)[10:20], own(*[y[10:20] for y in given]))


class Pooling(torch.nn.Module):
    def forward(self, pos, batch):
        kept = nn.fps(pos, batch, ratio=0.3, random_start=False)
        pairs = nn.radius(pos, pos[kept], 1.0, batch, batch[kept])
        return kept, pairs, nn.knn_interpolate(pos[kept], pos[kept], pos, batch[kept], batch, k=1)


def test_pygs_functions_in_a_model(device):
    pos, batch = torch.randn(25, 3, device=device), torch.arange(25, device=device) // 15
    kept, pairs, spread = ew.pyg.accelerate(Pooling())(pos, batch)
    assert kept.equal(ew.farthest_points(pos, [5, 3], batch=batch))
    lengths = all_pairs(pos, pos[kept], batch, batch[kept])
    assert sorted(pairs.T.tolist()) == (lengths < 1).nonzero().tolist()
    assert_close(spread, pos[kept][lengths.argmin(0)])
