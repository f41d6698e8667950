"""Sparse products against SciPy and dense ones, and the tools that keep types."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import edgewise as ew


def test_against_scipy():
    sparse = pytest.importorskip("scipy.sparse")
    a = sparse.random(300, 200, 0.05, "coo", random_state=0)
    b = sparse.random(200, 9000, 0.01, "csc", random_state=1)
    (left, x), (right, y) = ew.Graph.from_scipy(a), ew.Graph.from_scipy(b)
    product, values = ew.spgemm(left, right, x, y)
    wanted = (a @ b).tocsr().sorted_indices()
    assert_array_equal(product.to_csr()[0], wanted.indptr)
    assert_array_equal(product.to_coo()[0], wanted.indices)
    assert_allclose(values, wanted.data)
    paths = (a.astype(bool).astype(int) @ b.astype(bool).astype(int)).tocsr().sorted_indices()
    assert_array_equal(ew.spgemm(left, right)[1], paths.data)
    assert_allclose(
        ew.spgemm(left, right, np.ones(len(x), int), y.astype("f4"))[1].sum(),
        (a.astype(bool) @ b).sum(),
        rtol=1e-4,
    )
    with pytest.raises(ValueError, match="a has 200 sources, but b has 300 destinations"):
        ew.spgemm(left, left)


def test_gradients_of_any_order(device):
    import torch

    a = ew.Graph.from_edge_index(torch.randint(-1, 5, (2, 14), device=device), 5, ignore_index=-1)
    b = ew.Graph.from_edge_index(torch.randint(5, (2, 11), device=device), 5, 7).T
    x, y = (
        torch.randn(g.num_edges, dtype=torch.float64, device=device, requires_grad=True)
        for g in (a, b)
    )
    product, values = ew.spgemm(a, b, x, y)
    eye = torch.eye(7, dtype=torch.float64, device=device)
    torch.testing.assert_close(ew.spmm(product, eye, values), ew.spmm(a, ew.spmm(b, eye, y), x))
    for function, given in (
        (lambda x, y: ew.spgemm(a, b, x, y)[1], (x, y)),
        (lambda y: ew.spgemm(a, b, None, y)[1].square(), (y,)),
    ):
        assert torch.autograd.gradcheck(function, given)
        assert torch.autograd.gradgradcheck(function, given)


def test_tools_keep_types_also_when_compiled(device):
    import torch

    edges, types = torch.tensor([[1, 0, 1], [0, 0, 0]], device=device), [1, 0, 0]
    g = ew.Graph.from_edge_index(edges, 2, edge_type=types, num_types=2)

    def tools(g):
        return g.add_self_loops().in_storage_order()[0].edge_types()

    torch.compiler.reset()
    for run in (tools, torch.compile(tools, fullgraph=True, backend="aot_eager")):
        assert run(g).tolist() == [1, 0, 0, 2, 2]
    assert g.coalesce()[0].edge_types().tolist() == [0, 0, 1]
    union = ew.Graph.disjoint_union([g, g.T])
    assert (union.num_types, union.to_coo()[1].tolist()) == (2, [0, 0, 0, 3, 2, 3])
    assert [x.tolist() for x in g.line_graph().to_coo()] == [[0, 2], [1, 1]]
    assert ew.Graph.disjoint_union([]).num_edges == 0
