"""Matmuls, typed graphs and triples, beyond what problems.py covers."""

import pickle

import numpy as np
import pytest

import edgewise as ew

RANDOM = np.random.default_rng(0)


def test_numpy_products():
    x, weight = RANDOM.random((5, 3)), RANDOM.random((2, 3, 4))
    wanted = np.concatenate([x[:2] @ weight[0], x[2:] @ weight[1]])
    np.testing.assert_allclose(ew.segment_matmul(x, [0, 2, 5], weight), wanted)
    np.testing.assert_allclose(ew.gather_matmul(x[::-1], [1, 1, 1, 0, 0], weight), wanted[::-1])
    np.testing.assert_allclose(ew.grouped_matmul([x, x.T], [x.T, x])[1], x.T @ x)
    with pytest.raises(IndexError, match=r"segment_matmul: offsets\[2\] is 4"):
        ew.segment_matmul(x, [0, 2, 4], weight)
    with pytest.raises(IndexError, match=r"gather_matmul: index\[3\] is 2"):
        ew.gather_matmul(x, [0, 0, 0, 2, 0], weight)
    with pytest.raises(ValueError, match="x has 2 columns, but weight takes 3"):
        ew.segment_matmul(x[:, :2], [0, 2, 5], weight)
    with pytest.raises(ValueError, match=r"needs \[types, K, M\]"):
        ew.segment_matmul(x, [0, 5], weight[0])
    with pytest.raises(ValueError, match="2 inputs, 1 weights"):
        ew.grouped_matmul([x, x], [x.T])


def test_types_survive_transposes_and_pickles():
    g = ew.Graph.from_coo(
        [0, 1, -1], [1, 1, 0], 2, edge_type=[1, 0, 9], num_types=2, ignore_index=-1
    )
    x, weight = np.array([[1.0], [10]]), np.array([[[2.0]], [[3]]])
    for own in g, pickle.loads(pickle.dumps(g)), g.T.T.prepare():
        assert (own.num_types, own.edge_types().tolist()) == (2, [1, 0, -1])
        assert ew.relational_conv(own, x, weight).tolist() == [[0], [23]]
        assert ew.relational_conv(own.T, x, weight).tolist() == [[30], [20]]
    assert "num_types=2" in repr(g) and g.coalesce()[0].num_types == 2
    with pytest.raises(ValueError, match="no edge types"):
        ew.relational_conv(ew.Graph.from_coo([0], [1], 2), x, weight)
    with pytest.raises(ValueError, match="together"):
        ew.Graph.from_coo([0], [0], 1, edge_type=[0])


def test_presets_are_the_published_models():
    entity, relation, triples = (
        RANDOM.random((4, 2, 3)),
        RANDOM.random((2, 2, 3)),
        [[0, 1, 2], [3, 0, 1]],
    )
    h, r, t = entity[[0, 3]], relation[[1, 0]], entity[[2, 1]]
    ch, cr, ct = (x[:, 0] + 1j * x[:, 1] for x in (h, r, t))
    wanted = {
        "DistMult": h[:, 0] * r[:, 0] * t[:, 0],
        "ComplEx": (ch * cr * ct.conj()).real,
        "SimplE": h[:, 0] * r[:, 0] * t[:, 1] + t[:, 0] * r[:, 1] * h[:, 1],
    }
    for name, products in wanted.items():
        np.testing.assert_allclose(
            ew.triple_score(triples, entity, relation, name), products.sum(1)
        )
    with pytest.raises(IndexError, match=r"terms\[2\] has the head block 2, but entity has 2"):
        ew.triple_score(triples, entity, relation, "autosf")
    with pytest.raises(IndexError, match="tail block"):
        ew.triple_score(triples, entity, relation, [(0, 0, 2**32, 1)])
    with pytest.raises(ValueError, match="300 terms"):
        ew.triple_score(triples, entity, relation, np.ones((300, 4), int))
    for terms in "transh", [(0, 0, 0)], []:
        with pytest.raises(ValueError, match="term"):
            ew.triple_score(triples, entity, relation, terms)


def test_ranks():
    entity, relation = np.array([[np.nan], [0.2], [0.9], [0.9]]), np.ones((1, 1))

    def ranks(triples, **options):
        return np.stack(
            ew.triple_rank(triples, entity, relation, "distmult", **options), 1
        ).tolist()

    assert ranks([[1, 0, 0], [1, 0, 2]]) == [[4, 4], [1, 2]]
    assert ranks([[1, 0, 2]], side="head", known=[[3, 0, 2], [2, 0, 1]]) == [[2, 2]]
    with pytest.raises(IndexError, match=r"known\[1, 1\] is 1, but the number of relations is 1"):
        ranks([[1, 0, 2]], known=[[0, 0, 0], [0, 1, 0]])


def test_autocast(device):
    import torch

    x = torch.tensor([[2, 3]], dtype=torch.bfloat16, device=device)
    weight = torch.tensor([[[4.0], [5]]], device=device, requires_grad=True)
    zero = torch.zeros(1, dtype=torch.int64, device=device)
    g = ew.Graph.from_coo(zero, zero, 1, edge_type=zero, num_types=1)
    for function in (
        lambda: ew.segment_matmul(x, [0, 1], weight),
        lambda: ew.gather_matmul(x.float(), zero, weight),
        lambda: ew.grouped_matmul([x], [weight[0]])[0],
        lambda: ew.relational_conv(g, x, weight, x.new_ones(1, dtype=torch.float16)),
    ):
        with torch.autocast(device.type, torch.bfloat16):
            out = function()
        (grad,) = torch.autograd.grad(out.sum(), weight)
        assert (out.tolist(), out.dtype) == ([[23]], torch.bfloat16)
        assert (grad.flatten().tolist(), grad.dtype) == ([2, 3], torch.float32)


def test_tf32_follows_pytorchs_switch(gpu, monkeypatch):
    import torch

    x, one = torch.full((1, 1), 1 + 2**-20, device=gpu), torch.ones(1, 1, device=gpu)
    assert ew.grouped_matmul([x], [one])[0].item() == 1 + 2**-20
    if torch.version.hip or torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this card has no TF32")
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    assert ew.grouped_matmul([x], [one])[0].item() == 1


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_matmuls_match_pyg_lib(dtype):
    torch, theirs = pytest.importorskip("torch"), pytest.importorskip("pyg_lib").ops
    from edgewise.compat.pyg_lib import ops

    x, w, b = (
        torch.randint(9, shape).to(getattr(torch, dtype)) for shape in [(8, 16), (3, 16, 4), (3, 4)]
    )
    ptr = torch.tensor([0, 5, 5, 8])
    assert ops.segment_matmul(x, ptr, w, b).equal(theirs.segment_matmul(x, ptr, w, b))
    lists = [x[:5], x[5:, :3].contiguous()], [w[0], w[1, :3]], [b[0], b[1]]
    torch.testing.assert_close(ops.grouped_matmul(*lists), list(theirs.grouped_matmul(*lists)))


def test_grouped_products_have_every_derivative(device):
    import torch

    def products(a, b, v, w, bias):
        fixed = a.detach().round()
        return ew.grouped_matmul([a, b, fixed, a], [v, w, fixed.T, v], [None, bias, None, None])

    shapes = (3, 2), (1, 4), (2, 5), (4, 3), (3,)
    inputs = [torch.randn(s, dtype=torch.float64, device=device).requires_grad_() for s in shapes]
    found = products(*inputs)
    torch.testing.assert_close(found[1], inputs[1] @ inputs[3] + inputs[4])
    assert [y.requires_grad for y in found] == [True, True, False, True]
    assert torch.autograd.gradcheck(lambda *x: tuple(products(*x)[:2]), inputs)
    assert torch.autograd.gradgradcheck(lambda *x: tuple(products(*x)[:2]), inputs)


@pytest.mark.parametrize("biased", [False, True])
def test_many_products_of_one_shape(biased, device):
    import torch

    def leaves(*shapes):
        return [torch.randn(s, dtype=torch.float64, device=device).requires_grad_() for s in shapes]

    x, w = leaves(*[(n, 3) for n in range(9)], (2, 5)), leaves(*[(3, 4)] * 9, (5, 4))
    b = leaves(*[(4,)] * 10) if biased else []

    def outcome(results):
        loss = sum(y.relu_().square().sum() for y in results)
        return results, torch.autograd.grad(loss, x + w + b)

    wanted = [x[i] @ w[i] + (b[i] if b else 0) for i in range(10)]
    torch.testing.assert_close(outcome(ew.grouped_matmul(x, w, b or None)), outcome(wanted))
    with pytest.raises(ValueError, match="x has 5 columns, but weight takes 3"):
        ew.grouped_matmul(x[::-1], w)
