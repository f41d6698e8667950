"""JAX: eager calls, and jit, grad and vmap through its foreign-function interface."""

import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import edgewise as ew

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
jnp = jax.numpy

RANDOM = np.random.default_rng(0)
N, E = 7, 30
SRC, DST = RANDOM.integers(N, size=(2, E))
TYPES, TRIPLES = RANDOM.integers(3, size=E), RANDOM.integers(3, size=(5, 3))
OFFSETS = np.array([0, 2, 2, N])


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    own = jax.devices(request.param)[0]
    with jax.default_device(own), jax.default_matmul_precision("highest"):
        yield own


def total(rows, index=DST):
    return jax.ops.segment_sum(rows, index, N)


def softmax(scores):
    shifted = jnp.exp(scores - jax.ops.segment_max(scores, DST, N)[DST])
    return shifted / total(shifted)[DST]


def attend(scores, values):
    return total(softmax(scores)[:, :, None] * values[SRC])


def normalised(w):
    return w / jnp.sqrt(total(w)[DST] * total(w, SRC)[SRC])


def leaky(x):
    return jax.nn.leaky_relu(x, 0.2)


HEADS = (N, 2, 3)
#: The shapes of the inputs, ours of a graph and those, and the same in plain JAX.
PROBLEMS = {
    "spmm": ([(N, 3), (E,)], ew.spmm, lambda x, w: total(x[SRC] * w[:, None])),
    "spmm of the transpose": ([(N, 3)], lambda g, x: ew.spmm(g.T, x), lambda x: total(x[DST], SRC)),
    "spmm max": (
        [(N, 3), (E, 1)],
        lambda g, x, w: ew.spmm(g, x, w, op="add", reduce="max"),
        lambda x, w: jax.ops.segment_max(x[SRC] + w, DST, N),
    ),
    "sddmm": (
        [(N, 3), (N, 3)],
        lambda g, a, b: ew.sddmm(g, x_src=a, x_dst=b),
        lambda a, b: (a[SRC] * b[DST]).sum(1),
    ),
    "edge_softmax": ([(E, 2)], ew.edge_softmax, softmax),
    "scatter": (
        [(E, 2)],
        lambda _, x: ew.scatter(x, DST, N, reduce="logsumexp"),
        lambda x: jnp.log(total(jnp.exp(x))),
    ),
    "gather": (
        [(N, 2)],
        lambda _, x: ew.gather(x, ew.Index(jnp.asarray(SRC), N)),
        lambda x: x[SRC],
    ),
    "normalize": ([(E,)], lambda g, w: g.normalize(w), normalised),
    "segment_matmul": (
        [(N, 2), (3, 2, 4), (3, 4)],
        lambda _, x, w, b: ew.segment_matmul(x, OFFSETS, w, b),
        lambda x, w, b: jnp.concatenate([x[:2] @ w[0] + b[0], x[2:] @ w[2] + b[2]]),
    ),
    "relational_conv": (
        [(N, 2), (3, 2, 4)],
        lambda g, x, w: ew.relational_conv(g.with_types(TYPES, 3), x, w),
        lambda x, w: total(jnp.einsum("ek,ekm->em", x[SRC], w[TYPES])),
    ),
    "triple_score": (
        [(N, 1, 4), (3, 1, 4)],
        lambda _, e, r: ew.triple_score(TRIPLES, e, r, "distmult"),
        lambda e, r: (e[TRIPLES[:, 0]] * r[TRIPLES[:, 1]] * e[TRIPLES[:, 2]]).sum((1, 2)),
    ),
    "gat": (
        [HEADS, (N, 2), (N, 2), (E,)],
        lambda g, x, a, b, bias: ew.gat(g, x, a, b, edge_bias=bias),
        lambda x, a, b, bias: attend(leaky(a[SRC] + b[DST] + bias[:, None]), x),
    ),
    "gatv2": (
        [HEADS, HEADS, (2, 3)],
        ew.gatv2,
        lambda a, b, att: attend((leaky(a[SRC] + b[DST]) * att).sum(2), a),
    ),
    "attention weights": (
        [HEADS, HEADS],
        lambda g, q, k: ew.dot_attention(g, q, k, k, scale=1.0, return_weights=True)[1],
        lambda q, k: softmax((q[DST] * k[SRC]).sum(2)),
    ),
}


def graph():
    return ew.Graph.from_coo(jnp.asarray(SRC), jnp.asarray(DST), N)


def agree(ours, theirs):
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=2e-4, atol=2e-5), ours, theirs)


@pytest.mark.parametrize("name", PROBLEMS)
def test_jit_grad_and_vmap_match_plain_jax(name, device):
    shapes, ours, plain = PROBLEMS[name]
    inputs = [jnp.asarray(np.random.default_rng(i).random(s) + 0.5) for i, s in enumerate(shapes)]

    def transformed(function, *x):
        slopes = jax.grad(lambda *x: jnp.sin(function(*x)).sum(), range(len(x)))
        batch, axes = jnp.stack([x[-1], 2 * x[-1]], 1), (*[None] * (len(x) - 1), 1)
        mapped = jax.vmap(function, axes)
        return (
            function(*x),
            slopes(*x),
            jax.vmap(slopes, axes)(*x[:-1], batch),
            jax.grad(lambda last: jnp.sin(mapped(*x[:-1], last)).sum())(batch),
        )

    wanted = jax.jit(lambda *x: transformed(plain, *x))(*inputs)
    agree(jax.jit(lambda g, *x: transformed(lambda *x: ours(g, *x), *x))(graph(), *inputs), wanted)
    out = ours(graph(), *inputs)
    assert isinstance(out, jax.Array) and out.devices() == {device}
    agree(out, wanted[0])


def test_a_graph_as_a_constant_built_inside_and_returned(device):
    x, edges = jnp.arange(N, dtype=float), jnp.stack([SRC, DST])
    wanted = total(x[SRC])
    for g in (graph(), ew.Graph.from_coo(SRC, DST, N)):
        agree(jax.jit(lambda x, g=g: ew.spmm(g, x))(x), wanted)
        agree(jax.grad(lambda x, g=g: ew.spmm(g, x).sum())(x), total(jnp.ones(E), SRC))
        agree(jax.jit(ew.spmm)(g, x), wanted)
    agree(jax.jit(lambda x: ew.spmm(graph(), x))(x), wanted)
    made = jax.jit(lambda edges: ew.Graph.from_edge_index(edges, N).prepare().add_self_loops())(
        edges
    )
    agree([ew.spmm(made, x), jax.jit(ew.spmm)(made, x)], [wanted + x] * 2)
    agree(ew.spmm(pickle.loads(pickle.dumps(made)), x), wanted + x)


def test_graphs_of_one_size_share_a_trace(device):
    traces = []
    sums = jax.jit(lambda g, x: (traces.append(1), ew.spmm(g, x))[1])
    for dst, wanted in (([0, 1], [1, 10]), ([1, 0], [10, 1])):
        g = ew.Graph.from_coo(jnp.array([0, 1]), jnp.array(dst), 2)
        assert sums(g, jnp.array([1.0, 10])).tolist() == wanted
    assert traces == [1]


def test_a_batch_of_graphs(device):
    edges, x = jnp.asarray(RANDOM.integers(N, size=(3, 2, E))), jnp.arange(N, dtype=float)
    wanted = jnp.stack([total(x[src], dst) for src, dst in edges])
    agree(jax.vmap(lambda pairs: ew.spmm(ew.Graph.from_edge_index(pairs, N), x))(edges), wanted)
    stacked = jax.tree.map(
        lambda *b: jnp.stack(b), *ew.Graph.from_edge_indices(edges, [(N, N)] * 3)
    )
    agree(jax.vmap(ew.spmm, (0, None))(stacked, x), wanted)
    agree(jax.lax.map(lambda g: ew.spmm(g, x), stacked), wanted)


def test_a_bad_index_costs_one_call(device):
    x, bad = jnp.ones(2), jnp.array([0, 2])
    with pytest.raises(IndexError, match=r"index\[1\] is 2"):
        ew.scatter(x, bad, 2)
    sums = jax.jit(lambda index: ew.scatter(x, index, 2))
    with pytest.raises(Exception, match=r"OUT_OF_RANGE.*index\[1\] is 2"):
        sums(bad).block_until_ready()
    assert sums(bad // 2).tolist() == [1, 1]
    with ew.options(check="deferred"):
        assert jax.jit(lambda index: ew.scatter(x, index, 2))(bad).tolist() == [1, 0]
    with pytest.raises(IndexError, match=r"index\[1\] is 2"):
        ew.synchronize()


def test_leaves_from_elsewhere_are_checked(device):
    (buffer,), tree = jax.tree.flatten(graph())
    x = jnp.arange(N, dtype=float)
    agree(jax.jit(ew.spmm)(tree.unflatten([np.array(buffer)]), x), total(x[SRC]))
    damaged = tree.unflatten([buffer.at[4 + 2 * N + 8].set(99)])
    with pytest.raises(ew.FormatError, match="damaged"):
        ew.spmm(damaged, x)
    with pytest.raises(Exception, match="damaged"):
        jax.jit(ew.spmm)(damaged, x).block_until_ready()


def test_a_graph_that_jax_moves_between_platforms(gpu):
    for source, target in (("cpu", "cuda"), ("cuda", "cpu")):
        with jax.default_device(jax.devices(source)[0]):
            g = graph()
            jax.tree.leaves(g)
        x = jax.device_put(np.arange(N, dtype="float32"), jax.devices(target)[0])
        wanted = np.bincount(DST, SRC, N)
        agree(jax.jit(lambda x, g=g: ew.spmm(g, x))(x), wanted)
        agree(ew.spmm(jax.device_put(g, x.device), x), wanted)


def test_dropout_follows_a_traced_seed(device):
    g, x = graph(), jnp.ones(HEADS)

    def weights(x, seed):
        return ew.dot_attention(g, x, x, x, dropout=0.5, rng_seed=seed, return_weights=True)[1]

    traced = jax.jit(weights)
    agree(traced(x, 5), weights(x, 5))
    first, again, other = (traced(x, jax.random.key(n)) for n in (0, 0, 1))
    assert (first == again).all() and (first != other).any()
    with pytest.raises(ValueError, match="give it a key"):
        traced(x, None)


def test_the_rest_of_the_interface(device):
    g = graph()
    merged, edge_map = g.coalesce()
    sample = ew.sample_neighbors(g, jnp.array([0]), [2], rng_seed=1)
    for array in (
        edge_map,
        merged.in_degrees(),
        sample.nodes,
        ew.fetch_rows(jnp.ones(N, bool), sample.nodes),
    ):
        assert isinstance(array, jax.Array) and array.devices() == {device}
    out, arg = jax.jit(lambda x: ew.spmm(g, x, reduce="max", return_arg=True))(
        jnp.ones(N, "bfloat16")
    )
    assert (out.dtype, arg.tolist()) == ("bfloat16", [list(DST).index(v) for v in range(N)])
    with pytest.raises(ValueError, match="coalesce cannot be traced"):
        jax.jit(lambda g: g.coalesce())(g)


def test_a_temporary_is_read_before_its_memory_is_reused(device):
    n = 1 << 18
    g = ew.Graph.from_coo(jnp.arange(n), jnp.arange(n), n)
    results = [ew.spmm(g, jnp.full((n, 16), float(i)) + 1) for i in range(8)]
    assert [(float(y.min()), float(y.max())) for y in results] == [(i + 1, i + 1) for i in range(8)]


def test_expressions_have_operators_and_methods(device):
    rng = np.random.default_rng(0)
    src, dst = rng.integers(0, 8, (2, 30))
    g = ew.Graph.from_coo(jnp.asarray(src), jnp.asarray(dst), 9)
    x, w = (jnp.asarray(rng.normal(size=s), jnp.float32) for s in ((9, 4), (4,)))

    def ours(x, w):
        score = (ew.at_src(g, x) * w * ew.at_dst(g, x)).sum(axis=1, keepdims=True).tanh()
        return jnp.sin(ew.aggregate(ew.edge_softmax(g, score) * (w + ew.at_src(g, x)))).sum()

    def theirs(x, w):
        e = jnp.exp(jnp.tanh((x[src] * w * x[dst]).sum(axis=1, keepdims=True)))
        weights = e / jax.ops.segment_sum(e, dst, 9)[dst]
        return jnp.sin(jax.ops.segment_sum(weights * (w + x[src]), dst, 9)).sum()

    def twice(f):
        return jax.grad(lambda x, w: (jax.grad(f)(x, w) ** 2).sum(), 1)

    for transform in (lambda f: f, jax.grad, lambda f: jax.jit(twice(f))):
        assert_allclose(transform(ours)(x, w), transform(theirs)(x, w), rtol=2e-4, atol=2e-4)
    both = [jax.vmap(jax.grad(f), (0, None))(jnp.stack([x, -x]), w) for f in (ours, theirs)]
    assert_allclose(*both, rtol=2e-4, atol=2e-4)
