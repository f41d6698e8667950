"""The stand-in for torch_sparse beside the real one; TorchScript; and PyG on all stand-ins."""

import io
import pickle

import pytest

torch = pytest.importorskip("torch")

from torch.testing import assert_close  # noqa: E402

from edgewise.compat import torch_cluster, torch_scatter  # noqa: E402
from edgewise.compat import torch_sparse as ours  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*(Sparse|jit)")


def program(package, has_value, device):
    torch.manual_seed(0)
    keys = torch.randperm(42)[:20].to(device)
    index, S = torch.stack([keys // 6, keys % 6]), package.SparseTensor
    inputs = [
        torch.rand(shape, dtype=torch.float64).to(device).requires_grad_()
        for shape in (20, (2, 6, 3), (7, 1))
    ]
    value, x, column = inputs
    A = S.from_edge_index(index, value if has_value else None, (7, 6))
    ids, mask = torch.tensor([4, 0, 4], device=device), torch.arange(20, device=device) % 3 > 0
    twice = index.repeat(1, 2), value.repeat(2), 7, 6
    found = [
        A.t(),
        A.set_diag(),
        A.fill_diag(2.0, 1),
        A.remove_diag(-1),
        A.get_diag(),
        A.to_dense(),
    ]
    found += [A.matmul(x, how) for how in ("sum", "mean", "min", "max")] + [
        A @ x[0],
        A.detach() @ A.t().detach(),
    ]
    found += [getattr(A, how)(dim) for how in ("sum", "mean", "min", "max") for dim in (0, 1)]
    found += [
        A * column,
        A.mul(x[:1, :, 0]),
        A + column,
        A + A.fill_diag(1.0),
        A.sum() * 1.0 if has_value else 0,
    ]
    found += [
        A[1:5],
        A[:, 2:],
        A[ids, ids],
        A[-1],
        A[mask[:7]],
        A.narrow(1, 1, 3),
        A[:6].permute(ids),
    ]
    found += [A.masked_select_nnz(mask, "csc"), A.set_value(value, "csc"), A.mul_nnz(value, "coo")]
    alias = scaled = A.detach().clone()
    scaled *= column.detach()
    found += [package.add_(alias.mul_nnz_(value.detach(), "coo"), column.detach())]
    found += [package.cat([A, A[:3]], dim) for dim in (0, 1, (0, 1))] + [A.to_symmetric("max")]
    found += [A.csr(), A.csc(), A.storage.rowcount(), A.storage.colcount(), A.sizes(), A.density()]
    found += [
        S.from_dense(A.to_dense()),
        S.eye(3, 4, device=device),
        A.float(),
        A.is_symmetric(),
        A.t().t() == A,
    ]
    found += [S(rowptr=A.csr()[0], col=A.csr()[1]), S.from_scipy(A.to_scipy("csr")).to(device)]
    found += [
        S.from_torch_sparse_coo_tensor(A.to_torch_sparse_coo_tensor()),
        pickle.loads(pickle.dumps(A.detach())),
    ]
    found += [
        package.coalesce(*twice, "mean"),
        package.transpose(*twice),
        package.spmm(*twice, x[0]),
    ]
    # torch_sparse has no gradient for a product of two.
    found += [package.spspmm(index, value.detach(), index.flip(0), value.detach(), 7, 6, 7, True)]
    found = [(own.sizes(), *own.coo()) if isinstance(own, S) else own for own in found]
    flat = [y for own in found for y in (own if isinstance(own, tuple) else [own])]
    total = sum(y.sin().sum() for y in flat if getattr(y, "requires_grad", False))
    return found, torch.autograd.grad(total, inputs, materialize_grads=True)


@pytest.mark.parametrize("has_value", [True, False])
def test_sparse_tensors_agree(has_value, device):
    real = pytest.importorskip("torch_sparse")
    assert_close(
        program(ours, has_value, device), program(real, has_value, "cpu"), check_device=False
    )


def test_bad_indices_are_named(device):
    ids = torch.tensor([0, 3], device=device)
    with pytest.raises(IndexError, match="col has 3, but there are 3"):
        ours.SparseTensor(row=ids, col=ids, sparse_sizes=(4, 3), trust_data=True)
    with pytest.raises(IndexError, match="idx has 3"):
        ours.SparseTensor.eye(3, device=device)[ids]


def test_walks_stay_at_a_dead_end(device):
    row, col, start = (torch.tensor(x, device=device) for x in ([1, 0], [2, 1], [0, 2]))
    nodes, edges = torch_cluster.random_walk(row, col, start, 3, return_edge_indices=True)
    assert nodes.tolist() == [[0, 1, 2, 2], [2, 2, 2, 2]]
    assert edges.tolist() == [[0, 1, -1], [-1, -1, -1]]


@pytest.mark.parametrize("name", torch_scatter.__all__)
def test_torch_scatter_is_scripted(name, device):
    function = getattr(torch_scatter, name)
    x = torch.rand(3 if "gather" in name else 5, device=device, requires_grad=True)
    index = torch.tensor([0, 2, 2, 5] if "csr" in name else [0, 0, 2, 2, 2], device=device)
    results = []
    for own in (torch.jit.script(function), function):
        y = own(x, index)
        results.append((y, torch.autograd.grad((y[0] if type(y) is tuple else y).sin().sum(), x)))
    assert_close(*results)


def test_a_saved_script_writes_into_out():
    @torch.jit.script
    def add(x: torch.Tensor, index: torch.Tensor):
        out = torch.ones(2)
        torch_scatter.scatter_add(x, index, out=out)
        return out

    add = torch.jit.load(io.BytesIO(add.save_to_buffer()))
    for _ in range(3):
        assert add(torch.ones(3), torch.tensor([1, 1, 0])).tolist() == [2, 3]


PYG = """
import sys, torch, edgewise.compat
if sys.argv[2] == "ours":
    edgewise.compat.install()
import edgewise.pyg, torch_geometric as pyg
from torch_geometric.data import Batch, Data
torch.manual_seed(0)
keys = torch.randperm(81)[:40]
data = Data(torch.rand(9, 4), torch.stack([keys // 9, keys % 9]), edge_weight=torch.rand(40))
edges, nn = data.edge_index, pyg.nn
if sys.argv[2] == "ours":
    import torch_cluster
    from torch_scatter.composite import scatter_softmax
    from torch_scatter.utils import broadcast
    from torch_sparse.tensor import SparseTensor
    assert pyg.typing.WITH_TORCH_SPARSE and pyg.typing.WITH_TORCH_SCATTER
    batch = Batch.from_data_list([pyg.transforms.ToSparseTensor()(data)] * 2)
    edges = batch[1].adj_t.set_value(None)
    assert type(edges) is SparseTensor and batch.adj_t.nnz() == 80
    pairs = pyg.EdgeIndex(data.edge_index, sparse_size=(9, 9)).sort_by("row")[0]
    for how in ("sum", "mean", "max"):
        found = pyg.edge_index._torch_sparse_spmm(pairs, data.x, None, how)
        torch.testing.assert_close(found, edges.t().matmul(data.x, how))
    if getattr(pyg.typing, "WITH_TORCH_CLUSTER", False):
        assert nn.DynamicEdgeConv(torch.nn.Linear(8, 2), 3)(data.x).shape == (9, 2)
        assert pyg.utils.dropout_path(data.edge_index, 0.5)[0].shape[1] < 40
torch.manual_seed(0)
layers = [nn.GCNConv(4, 3), nn.SAGEConv(4, 3, "max"), nn.GATConv(4, 3), nn.APPNP(2, 0.1)]
layers += [nn.TransformerConv(4, 3), nn.ARMAConv(4, 3), nn.GraphConv(4, 3, "mean")]
found = [layer(data.x, edges) for layer in layers]
torch.save(found + [edgewise.pyg.accelerate(x)(data.x, edges) for x in layers], sys.argv[1])
"""


def test_pyg_gives_the_same_on_the_stand_ins(python, tmp_path):
    pytest.importorskip("torch_geometric")
    for name in ("ours", "theirs"):
        python("-c", PYG, tmp_path / name, name)
    assert_close(torch.load(tmp_path / "ours"), torch.load(tmp_path / "theirs"))


def test_the_largest_size_keeps_entries_apart_and_a_larger_one_is_refused():
    most = 2**31 - 1
    a, b = (
        ours.SparseTensor(row=torch.tensor(row), col=torch.tensor(col), sparse_sizes=(most, 2))
        for row, col in (([0, most - 1], [1, 0]), ([most - 1], [0]))
    )
    assert b.storage.edges.by_pair.find(*a.coo()[1::-1])[1].tolist() == [0, 1]
    with pytest.raises(ValueError, match="a side may have 2147483647 at most"):
        ours.SparseTensor(row=torch.tensor([2**31]), col=torch.tensor([0]))
