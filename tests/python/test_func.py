"""torch.func and forward mode, beside the same on plain PyTorch."""

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")

from problems import PROBLEMS, SAMPLE, graph_on  # noqa: E402
from torch import func  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils import _pytree as pytree  # noqa: E402


def agree(problem, device, transform):
    """`transform` takes a function and its inputs."""
    g, inputs = graph_on(device), [x.detach() for x in problem.inputs(device)]
    ours = transform(lambda *x: problem.ours(g, *x), inputs)
    assert_close(ours, transform(problem.plain, [x.cpu() for x in inputs]), check_device=False)


def loss_of(function):
    return lambda *x: function(*x).sin().sum()


def batch_of(x):
    return torch.stack([x, x.flip(0), 2 * x], x.dim())


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_grad_jvp_and_vmap(problem, device):
    def transform(function, inputs):
        each = tuple(range(len(inputs)))
        found = [
            func.grad(loss_of(function), each)(*inputs),
            func.jvp(function, tuple(inputs), tuple(x.cos() for x in inputs)),
        ]
        for batched in {each[:1], each[-1:], each}:
            dims = tuple(x.dim() if i in batched else None for i, x in enumerate(inputs))
            given = [batch_of(x) if i in batched else x for i, x in enumerate(inputs)]
            rows = [
                [x if d is None else x[..., b] for x, d in zip(given, dims, strict=True)]
                for b in range(3)
            ]
            one_by_one = torch.stack([function(*row) for row in rows])
            found.append(
                one_by_one if function is problem.plain else func.vmap(function, dims)(*given)
            )
        return found

    agree(problem, device, transform)


@pytest.mark.parametrize("problem", SAMPLE, ids=str)
def test_jacobians_and_hessians(problem, device):
    def transform(function, inputs):
        each, loss = tuple(range(len(inputs))), loss_of(function)
        if function is problem.plain:
            jacobian = torch.autograd.functional.jacobian(function, tuple(inputs))
            hessian = torch.autograd.functional.hessian(loss, tuple(inputs))
            return jacobian, jacobian, hessian, hessian[-1][-1], hessian[0][0]
        return (
            func.jacfwd(function, each)(*inputs),
            func.jacrev(function, each)(*inputs),
            func.hessian(loss, each)(*inputs),
            func.jacfwd(func.jacfwd(loss, each[-1]), each[-1])(*inputs),
            func.jacrev(func.jacfwd(loss))(*inputs),
        )

    agree(problem, device, transform)


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_batches_of_gradients(problem, device):
    def transform(function, inputs):
        given, tools = tuple(inputs), torch.autograd.functional
        batched = {"vectorize": function is not problem.plain}
        forwards = batched | {"strategy": "forward-mode"} if batched["vectorize"] else {}
        leaves = tuple(x.clone().requires_grad_() for x in given)
        slopes = tools.jacobian(loss_of(function), leaves, create_graph=True, **batched)
        return (
            tools.jacobian(function, given, **batched),
            tools.jacobian(function, given, **forwards),
            tools.hessian(loss_of(function), given, **batched),
            torch.autograd.grad(sum(x.sin().sum() for x in slopes), leaves, materialize_grads=True),
        )

    agree(problem, device, transform)


@pytest.mark.parametrize("problem", SAMPLE, ids=str)
def test_dual_tensors_alone_and_over_a_backward_pass(problem, device):
    def transform(function, inputs):
        with forward_ad.dual_level():
            leaf = inputs[-1].clone().requires_grad_()
            dual = forward_ad.make_dual(leaf, leaf.detach().cos())
            out = function(*inputs[:-1], dual)
            (grad,) = torch.autograd.grad(out.sin().sum(), dual)
            return [tuple(forward_ad.unpack_dual(x)) for x in (out, grad)]

    def by_func(function, inputs):
        def last(x):
            return function(*inputs[:-1], x)

        given = (inputs[-1],), (inputs[-1].cos(),)
        return [func.jvp(f, *given) for f in (last, func.grad(loss_of(last)))]

    agree(problem, device, lambda f, x: (by_func if f is problem.plain else transform)(f, x))


def test_per_sample_gradients_with_a_graph_for_each_sample(device):
    edges, x = torch.randint(-1, 6, (4, 2, 11), device=device), torch.rand(4, 6, 3, device=device)
    weight = torch.rand(3, 3, device=device)

    def loss(weight, g, x):
        return ew.spmm(g, x @ weight, reduce="max").square().sum()

    def building(weight, edges, x):
        return loss(weight, ew.Graph.from_edge_index(edges, 6, ignore_index=-1), x)

    graphs = [ew.Graph.from_edge_index(pairs, 6, ignore_index=-1) for pairs in edges]
    wanted = torch.stack(
        [func.grad(loss)(weight, g, own) for g, own in zip(graphs, x, strict=True)]
    )
    stacked = pytree.tree_map(lambda *buffers: torch.stack(buffers), *graphs)
    assert_close(func.vmap(func.grad(building), (None, 0, 0))(weight, edges, x), wanted)
    assert_close(func.vmap(func.grad(loss), (None, 0, 0))(weight, stacked, x), wanted)


def test_args_and_indices_under_vmap(device):
    x, index = (
        torch.tensor([[1.0, 3], [4, 2]], device=device),
        torch.tensor([[0, 0], [1, 0]], device=device),
    )
    out, arg = func.vmap(lambda x: ew.scatter(x, index[0], 1, reduce="max", return_arg=True))(x)
    assert (out.tolist(), arg.tolist()) == ([[3], [4]], [[1], [0]])
    assert func.vmap(lambda i: ew.scatter(x[0], i, 2))(index).tolist() == [[4, 0], [3, 1]]
    with pytest.raises(IndexError, match=r"index\[0\] is 1"):
        func.vmap(lambda i: ew.scatter(x[0], i, 1))(index)


def test_a_pullback_that_outlives_its_transform(device):
    g, x = graph_on(device), torch.rand(5, 2, device=device)
    out, pull = func.vjp(lambda x: ew.edge_softmax(g, ew.sddmm(g, x_src=x, op="copy")), x)
    leaf = x.clone().requires_grad_()
    wanted = torch.autograd.grad(ew.edge_softmax(g, ew.sddmm(g, x_src=leaf, op="copy")), leaf, out)
    assert_close(pull(out), wanted)
    with torch.no_grad():
        assert_close(pull(out), wanted)


def test_transforms_compile(device):
    g, x = graph_on(device), torch.rand(3, 5, 2, device=device)
    slopes = func.vmap(func.grad(lambda x: ew.spmm(g, x, reduce="mean").square().sum()))
    assert_close(torch.compile(slopes, backend="aot_eager", fullgraph=True)(x), slopes(x))
