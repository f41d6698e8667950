"""Fused attention beside the composition of plain operations, and beside PyG's layers."""

import numpy as np
import pytest

import edgewise as ew

torch = pytest.importorskip("torch")

from torch.nn.functional import leaky_relu  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

S, T, E, H = 40, 30, 3000, 3
KINDS = ["gat", "gatv2", "dot_attention"]


def graph_on(device):
    """With a hub on each side, and a destination without edges."""
    src, dst = (torch.rand(2, E) ** 8 * torch.tensor([[S], [T - 1]])).long().to(device)
    return ew.Graph.from_coo(src, dst, S, T)


def operands(kind, device, width=5, dtype=torch.float64):
    shapes = {
        "gat": [(S, H, width), (S, H), (T, H)],
        "gatv2": [(S, H, width), (T, H, width), (H, width)],
        "dot_attention": [(T, H, 4), (S, H, 4), (S, H, width)],
    }[kind]
    return [torch.randn(s, device=device, dtype=dtype, requires_grad=True) for s in shapes]


def composed(kind, g, a, b, c, bias, kept):
    if kind == "gat":
        scores = leaky_relu(ew.sddmm(g, x_src=b, x_dst=c, op="add") + bias, 0.2)
    elif kind == "gatv2":
        scores = (leaky_relu(ew.sddmm(g, x_src=a, x_dst=b, op="add"), 0.2) * c).sum(2) + bias
    else:
        scores = ew.sddmm(g, x_src=b, x_dst=a) / 2 + bias
    weights = ew.edge_softmax(g, scores) * kept
    return ew.spmm(g, c if kind == "dot_attention" else a, weights[:, :, None]), weights


def with_gradients(results, leaves, order=1):
    found = latest = list(results)
    for left in reversed(range(order)):
        latest = torch.autograd.grad(
            sum(y.sin().sum() for y in latest), leaves, create_graph=left > 0
        )
        found = [*found, *latest]
    return found


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("width", "order"), [(7, 2), (8, 1), (41, 1), (64, 1)])
def test_matches_the_composition_with_masks_and_dropout(kind, width, order, device):
    g, inputs = graph_on(device), operands(kind, device, width)
    bias = torch.randn(E, H, dtype=torch.float64, device=device)
    bias[(g.to_coo()[1] == 3) | (torch.rand(E, device=device) < 0.1)] = -torch.inf
    leaves = [*inputs, bias.requires_grad_()]
    ours = getattr(ew, kind)(g, *inputs, edge_bias=bias, dropout=0.25, return_weights=True)
    theirs = composed(kind, g, *inputs, bias, (ours[1] > 0).double() / 0.75)
    assert not ours[0][[3, T - 1]].any() and 0.28 < (ours[1] == 0).double().mean() < 0.4
    assert_close(with_gradients(ours, leaves, order), with_gradients(theirs, leaves, order))


def test_a_seed_drops_the_same_edges_everywhere(device):
    g, inputs = graph_on(device), operands("gat", device)

    def dropped(g, inputs, seed):
        return torch.as_tensor(
            ew.gat(g, *inputs, dropout=0.5, rng_seed=seed, return_weights=True)[1] == 0
        ).cpu()

    arrays = [x.detach().float().numpy(force=True) for x in inputs]
    assert torch.equal(dropped(g, inputs, 2**64 - 1), dropped(g.to("cpu"), arrays, np.int64(-1)))
    assert not torch.equal(dropped(g, inputs, 0), dropped(g, inputs, 1))
    for reseed, given in (torch.manual_seed, (g, inputs)), (np.random.seed, (g.to("cpu"), arrays)):
        reseed(3)
        first, second = dropped(*given, None), dropped(*given, None)
        reseed(3)
        assert torch.equal(dropped(*given, None), first) and not torch.equal(first, second)


@pytest.mark.parametrize("wrapper", ["checkpoint", "compile"])
@pytest.mark.slow
def test_the_backward_pass_sees_the_forward_mask(wrapper, device):
    g, (x, a, b) = graph_on(device), operands("gat", device)

    def attend(x):
        return ew.gat(g, x, a, b, dropout=0.5, return_weights=True)

    torch.compiler.reset()
    wrapped = (
        torch.compile(attend, fullgraph=True)
        if wrapper == "compile"
        else lambda x: checkpoint(attend, x, use_reentrant=False)
    )
    out, weights = wrapped(x)
    assert_close(torch.autograd.grad(out.sum(), x)[0][:, :, 0], ew.spmm(g.T, None, weights))
    assert not torch.equal(wrapped(x)[1], weights)


def test_each_replay_draws_afresh(gpu):
    g, (x, a, b) = graph_on(gpu), operands("gat", gpu)

    def step():
        out, weights = ew.gat(g, x, a, b, dropout=0.5, return_weights=True)
        return weights.detach(), torch.autograd.grad(out.sum(), x)[0]

    captured, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(captured, stream=stream):
        weights, grad = step()
    captured.replay()
    first = weights.clone()
    captured.replay()
    assert not torch.equal(weights, first)
    assert_close(grad[:, :, 0], ew.spmm(g.T, None, weights))


def test_cupy_follows_its_seed(gpu):
    cupy = pytest.importorskip("cupy")
    g, inputs = graph_on(gpu), [cupy.from_dlpack(x.detach()) for x in operands("gatv2", gpu)]

    def run():
        return ew.gatv2(g, *inputs, edge_bias=cupy.ones(E), dropout=0.5)

    cupy.random.seed(1)
    first, second = run(), run()
    cupy.random.seed(1)
    assert (run() == first).all() and (first != second).any()


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_saved_for_an_edge(kind, device):
    g, inputs, saved = graph_on(device), operands(kind, device), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: saved.append(t.numel()) or t, lambda t: t
    ):
        out = getattr(ew, kind)(g, *inputs, dropout=0.5)
    assert sum(saved) == sum(x.numel() for x in inputs) + out.numel() + 2 * T * H + 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_round_once_and_mix_under_autocast(kind, dtype, device):
    g, inputs = graph_on(device), operands(kind, device, 16, dtype)
    widened = [x.float() for x in inputs]
    exact = getattr(ew, kind)(g, *widened)
    assert_close(
        getattr(ew, kind)(g, *inputs), exact.to(dtype), atol=1e-5, rtol=torch.finfo(dtype).eps
    )
    with torch.autocast(device.type, dtype):
        assert_close(getattr(ew, kind)(g, widened[0], *inputs[1:]), exact)


def test_bad_arguments():
    g, (x, a, b) = graph_on("cpu"), operands("gat", "cpu")
    for error, words, call in [
        (ValueError, "sources, heads, width", lambda: ew.gat(g, x[:, 0], a, b)),
        (ValueError, "score_dst", lambda: ew.gat(g, x, a, a)),
        (ValueError, "score_src is None", lambda: ew.gat(g, x, None, b)),
        (ValueError, "edge_bias", lambda: ew.gat(g, x, a, b, edge_bias=a[:, 0])),
        (ValueError, "dropout is -0.1", lambda: ew.gat(g, x, a, b, dropout=-0.1)),
        (ValueError, "scale is nan", lambda: ew.dot_attention(g, x[:T], x, x, scale=np.nan)),
        (TypeError, "integer", lambda: ew.gat(g, x, a, b, rng_seed=0.5)),
        (ValueError, "64 bits", lambda: ew.gat(g, x, a, b, rng_seed=2**65)),
    ]:
        with pytest.raises(error, match=words):
            call()
