"""Models in plain PyTorch, on indices from `ew.fusing` and on the same as plain tensors."""

import copy
import pickle

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")

from torch import Tensor  # noqa: E402
from torch.testing import assert_close  # noqa: E402

NODES, EDGES, WIDTH = 9, 30, 4


def inputs(device="cpu"):
    chosen = torch.randperm((NODES - 1) ** 2)[:EDGES]
    edges = torch.stack([chosen % (NODES - 1), chosen // (NODES - 1)]).to(device)
    x, w = (torch.randn(n, WIDTH, dtype=torch.float64, device=device) for n in (NODES, EDGES))
    return edges, x.requires_grad_(), w.requires_grad_()


def wide(index):
    return index.unsqueeze(-1).expand(-1, WIDTH)


def index_add(src, dst, x, w):
    return x.new_zeros(NODES, WIDTH).index_add_(0, dst, x[src] * w)


def scatter_add(src, dst, x, w):
    m = (x.index_select(0, src) - x[dst]).sin() * w
    out = m.new_full((NODES, WIDTH), 2)
    out.scatter_add_(0, src.view(-1, 1).expand_as(m), m)
    return out


def reductions(src, dst, x, w):
    m = x.gather(0, wide(src)) + w
    return torch.cat(
        [
            x.scatter_reduce(0, wide(dst), m, how, include_self=own)
            for how in ("sum", "amax", "amin")
            for own in (False, True)
        ]
        + [x.scatter_reduce(0, dst[:, None].repeat(1, WIDTH), m, "mean", include_self=False)]
    )


def attention(src, dst, x, w):
    scores = (x[src] * x[dst]).sum(1).exp()
    sums = x.new_zeros(NODES).index_add(0, dst, scores)
    return torch.zeros_like(x).index_add_(0, dst, (scores / sums[dst])[:, None] * x[src] + w)


def residual(src, dst, x, w):
    x = x * 1
    for _ in range(2):
        m = (x[src] - x[dst]).square() * w
        x *= 0.5
        x += torch.zeros_like(x).index_add_(0, dst, m)
    return x


def sized_by_the_index(src, dst, x, w):
    size = int(dst.max()) + 1
    small = x.new_zeros(size, WIDTH).index_add_(0, dst, x[:size][dst, :] * w)
    return torch.cat([small, x.new_zeros(NODES + 2, WIDTH).index_add_(0, dst, x[src])])


def unserved(src, dst, x, w):
    kept = src < dst
    out = x.new_ones(NODES, WIDTH).scatter_reduce(0, wide(dst), x[src], "prod")
    out = out.index_add(0, dst, x[src].softmax(1), alpha=2)
    out = out.index_put((dst[kept],), (x[src] * w)[kept], accumulate=True)
    return out * torch.bincount(dst, minlength=NODES)[:, None]


def changed_beside_a_view(src, dst, x, w):
    m = x[src] + x[dst]
    halves = m.view(-1, 2, 2)
    m += 1
    return torch.zeros_like(x).index_add_(0, dst, halves.flatten(1) * w)


FUSED = [index_add, scatter_add, reductions, attention, residual]


def outcome(model, src, dst, *values):
    out = model(src, dst, *values)
    assert type(out) is Tensor
    first = torch.autograd.grad(out.sin().sum(), values, create_graph=True)
    return out, first, torch.autograd.grad(first[0].square().sum(), values)


@pytest.mark.parametrize("model", [*FUSED, sized_by_the_index, unserved, changed_beside_a_view])
def test_values_and_two_derivatives(model, device):
    edges, *values = inputs(device)
    assert_close(outcome(model, *ew.fusing(edges, NODES), *values), outcome(model, *edges, *values))


@pytest.mark.parametrize("model", FUSED)
def test_no_row_of_an_edge_is_saved(model):
    edges, x, w = inputs()
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda y: saved.append(y) or y, lambda y: y):
        model(*ew.fusing(edges, NODES), x, w)
    assert saved and all(y is w or y.numel() < EDGES * WIDTH for y in saved)


@pytest.mark.slow
@pytest.mark.parametrize("model", FUSED)
def test_compiled_whole(model):
    edges, x, w = inputs()
    torch.compiler.reset()
    compiled = torch.compile(
        lambda: model(*ew.fusing(edges, NODES), x, w), fullgraph=True, backend="aot_eager"
    )
    outs = compiled(), model(*edges, x, w)
    assert_close(*[(y, torch.autograd.grad(y.sin().sum(), (x, w))) for y in outs])


def test_under_torch_func():
    edges, x, w = inputs()
    found = [
        torch.func.grad(lambda x, ends=ends: attention(*ends(), x, w).square().sum())(x)
        for ends in (lambda: ew.fusing(edges, NODES), lambda: edges)
    ]
    assert_close(*found)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "softmax"])
def test_torch_scatter(reduce):
    library = pytest.importorskip("torch_scatter")
    edges, x, w = inputs()
    found = []
    for src, dst in (ew.fusing(edges, NODES), edges):
        function = getattr(library, f"scatter_{reduce}")
        out = function(x[src] * w, dst, dim=0, dim_size=NODES)
        first = out[0] if isinstance(out, tuple) else out
        found.append((out, torch.autograd.grad(first.sin().sum(), (x, w))))
    assert_close(*found)


def test_they_are_index_tensors_for_every_other_use():
    edges, x, w = inputs()
    src, dst = ew.fusing(edges, NODES)
    assert isinstance(src, Tensor) and (src.shape, src.dtype) == (edges[0].shape, torch.int64)
    assert torch.stack([src, dst]).equal(edges) and src.tolist() == edges[0].numpy().tolist()
    for clone in (copy.deepcopy(src), pickle.loads(pickle.dumps(src)), src + 0):
        assert type(clone) is Tensor and clone.equal(edges[0])
    m = x[src] * w
    assert isinstance(m, Tensor) and "Nothing is stored" in ew.explain(m)
    assert_close(ew.aggregate(m), index_add(*edges, x, w))
    assert_close(pickle.loads(pickle.dumps(m.detach())), x[edges[0]] * w)
    src.copy_(src.flip(0))
    assert_close(index_add(src, dst, x, w), index_add(edges[0].flip(0), edges[1], x, w))


@pytest.mark.parametrize(
    "memory_of",
    [
        lambda x: x.numpy(),
        lambda x: x.data,
        lambda x: x.cpu().numpy(),
        lambda x: x.detach().numpy(),
        lambda x: x.view(-1, 1).numpy(),
        lambda x: x[None].numpy(),
    ],
)
def test_a_change_that_no_version_counts_is_followed(memory_of):
    assert_followed(memory_of, "cpu")


@pytest.mark.parametrize(
    "memory_of",
    [
        lambda x: x.data,
        lambda x: x.detach().data,
        lambda x: x.view(1, -1).data,
        lambda x: x.split(EDGES)[0].data,
        lambda x: torch.from_dlpack(x[None]),
    ],
)
def test_so_is_one_through_a_view(memory_of, device):
    assert_followed(memory_of, device)


def assert_followed(memory_of, device):
    edges, x, w = inputs(device)
    src, dst = ew.fusing(edges, NODES)
    memory = memory_of(dst)
    assert "Nothing is stored" in ew.explain(x[src] * w)
    memory[:] = 3
    assert_close(index_add(src, dst, x, w), index_add(edges[0], edges[1] * 0 + 3, x, w))


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad


@pytest.mark.parametrize("compiles", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_gradient_that_would_be_lost_is_an_error(compiles):
    edges, x, _ = inputs()
    torch.compiler.reset()
    for gather in (
        lambda: x[ew.fusing(edges, NODES)[0]],
        lambda: ew.at_src(ew.cached_graph(edges, NODES), x),
    ):

        def run(gather=gather):
            return ew.evaluate(Doubled.apply(gather()))

        with pytest.raises(ew.ArgumentError, match="autograd.Function"):
            (torch.compile(run, backend="aot_eager") if compiles else run)()
        (grad,) = torch.autograd.grad(Doubled.apply(ew.evaluate(gather())).sum(), x)
        assert_close(grad[:, 0], 2 * edges[0].bincount(minlength=NODES).double())


def test_the_gradient_of_an_edges_vector():
    edges, x, w = inputs()
    src, dst = ew.fusing(edges, NODES)

    def energy(vectors):
        return x.new_zeros(NODES, WIDTH).index_add(0, dst, vectors.sin()).sum()

    vectors = x[src] - x[dst]
    with pytest.raises(ew.ArgumentError, match="retain_grad"):
        torch.autograd.grad(energy(vectors), vectors)
    vectors = x[src] - x[dst]
    vectors.retain_grad()
    assert_close(torch.autograd.grad(energy(vectors), vectors)[0], vectors.cos())


def test_a_cached_graph_follows_the_contents():
    edges = inputs()[0]
    first = ew.cached_graph(edges, NODES)
    assert ew.cached_graph(edges, NODES) is first
    edges.numpy()[0, 0] = NODES - 1
    assert ew.cached_graph(edges, NODES).to_coo()[0][0] == NODES - 1
    assert ew.cached_graph(edges.numpy(), NODES, NODES + 1).num_dst == NODES + 1
    with pytest.raises(TypeError, match="must be a tensor"):
        ew.fusing(edges.numpy(), NODES)
    with pytest.raises(IndexError, match=r"src\[0\] is 8"):
        ew.fusing(edges, NODES - 1)
