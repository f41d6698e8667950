"""The calls of docs/migrating.md beside DGL and torch_sparse themselves."""

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")

from torch.testing import assert_close  # noqa: E402

S, T, E = 7, 5, 30


@pytest.fixture
def ends():
    """Distinct edges. Every destination has one, because DGL's max is wrong for those without."""
    torch.manual_seed(0)
    pairs = torch.randperm(S * T)[:E]
    return pairs // T, pairs % T


@pytest.fixture
def graphs(ends):
    dgl = pytest.importorskip("dgl")
    return (
        dgl,
        ew.Graph.from_coo(*ends, S, T),
        dgl.heterograph({("u", "e", "v"): ends}, {"u": S, "v": T}),
    )


def assert_same(ours, theirs, *shapes):
    inputs = [(torch.rand(shape, dtype=torch.float64) + 0.5).requires_grad_() for shape in shapes]
    results = [
        (out := f(*inputs), *torch.autograd.grad(out.sin().sum(), inputs)) for f in (ours, theirs)
    ]
    assert_close(*results)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
def test_dgl_gspmm(graphs, reduce):
    dgl, g, peer = graphs
    for op in ("add", "sub", "mul", "div"):
        for heads in (2, 3), (2, 1):
            assert_same(
                lambda x, w, op=op: ew.spmm(g, x, w, op=op, reduce=reduce),
                lambda x, w, op=op: dgl.ops.gspmm(peer, op, reduce, x, w),
                (S, 2, 3),
                (E, *heads),
            )
    assert_same(
        lambda x: ew.spmm(g, x, reduce=reduce),
        lambda x: dgl.ops.gspmm(peer, "copy_lhs", reduce, x, None),
        (S, 3),
    )
    assert_same(
        lambda w: ew.spmm(g, None, w, reduce=reduce),
        lambda w: dgl.ops.gspmm(peer, "copy_rhs", reduce, None, w),
        (E, 3),
    )
    lengths, offsets = torch.tensor([2, 4]), torch.tensor([0, 2, 6])
    assert_same(
        lambda x: ew.segment_reduce(x, offsets, reduce=reduce),
        lambda x: dgl.ops.segment_reduce(lengths, x, reduce),
        (6, 3),
    )


@pytest.mark.parametrize("op", ["add", "sub", "mul", "div", "dot"])
@pytest.mark.parametrize("targets", ["uv", "vu", "ue", "eu", "ve", "ev"])
def test_dgl_gsddmm(graphs, op, targets):
    dgl, g, peer = graphs
    names, rows = {"u": "x_src", "v": "x_dst", "e": "edge_data"}, {"u": S, "v": T, "e": E}
    left, right = targets

    def ours(a, b):
        out = ew.sddmm(
            g, **{names[left]: a, names[right]: b}, op=op, swap=targets in ("vu", "eu", "ev")
        )
        return out.unsqueeze(-1) if op == "dot" else out

    assert_same(
        ours,
        lambda a, b: dgl.ops.gsddmm(peer, op, a, b, left, right),
        (rows[left], 2, 3),
        (rows[right], 2, 3),
    )


@pytest.mark.parametrize("by", ["dst", "src"])
def test_dgl_edge_softmax(graphs, by):
    dgl, g, peer = graphs
    assert_same(
        lambda x: ew.edge_softmax(g, x, by=by),
        lambda x: dgl.ops.edge_softmax(peer, x, norm_by=by),
        (E, 2),
    )


def test_dgl_sparse(ends):
    sparse = pytest.importorskip("dgl.sparse")
    columns, rows = ends
    g = ew.Graph.from_coo(columns, rows, S, T)

    def matrix(values):
        return sparse.from_coo(rows, columns, values, (T, S))

    assert_same(lambda v, x: ew.spmm(g, x, v), lambda v, x: sparse.spmm(matrix(v), x), (E,), (S, 3))
    assert_same(
        lambda v, a, b: v * ew.sddmm(g, x_dst=a, x_src=b.T),
        lambda v, a, b: sparse.sddmm(matrix(v), a, b).val,
        (E,),
        (T, 3),
        (3, S),
    )
    assert_same(lambda v: ew.edge_softmax(g, v), lambda v: sparse.softmax(matrix(v)).val, (E,))


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
def test_torch_sparse(ends, reduce):
    torch_sparse = pytest.importorskip("torch_sparse")
    columns, rows = ends
    g = ew.Graph.from_coo(columns, rows, S, T)

    def theirs(values, x):
        return torch_sparse.SparseTensor(rows, None, columns, values, (T, S)).matmul(x, reduce)

    assert_same(lambda values, x: ew.spmm(g, x, values, reduce=reduce), theirs, (E,), (S, 3))
