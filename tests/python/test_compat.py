"""The stand-ins beside torch_scatter and pyg_lib themselves, which run on the CPU."""

import inspect

import pytest

torch = pytest.importorskip("torch")

from torch.testing import assert_close  # noqa: E402

from edgewise.compat import pyg_lib, torch_scatter  # noqa: E402

REDUCTIONS = ["sum", "add", "mean", "min", "max"]
DTYPES = [torch.float64, torch.int64, torch.int16]


@pytest.fixture
def real():
    return pytest.importorskip("torch_scatter")


@pytest.fixture
def real_ops():
    return pytest.importorskip("pyg_lib").ops


def values(*shape, dtype=torch.float64):
    return (
        torch.randn(shape, dtype=dtype)
        if dtype.is_floating_point
        else torch.randint(-3, 4, shape, dtype=dtype)
    )


def outcome(function, device, src, *arguments, **keywords):
    def moved(x):
        return x.to(device, copy=True) if isinstance(x, torch.Tensor) else x

    src = moved(src).requires_grad_(src.is_floating_point() and "out" not in keywords)
    keywords = {name: moved(x) for name, x in keywords.items()}
    result = function(src, *map(moved, arguments), **keywords)
    results = [*result] if isinstance(result, tuple) else [result]
    if src.requires_grad:
        results += torch.autograd.grad(results[0].sin().sum(), src)
    return [t.cpu() for t in (*results, *[x for x in keywords.values() if torch.is_tensor(x)])]


def assert_same(ours, theirs, name, device, *arguments, **keywords):
    expected = outcome(getattr(theirs, name), "cpu", *arguments, **keywords)
    if name == "scatter_std":  # whose own gradient is NaN in a group of equal values
        expected = [t.nan_to_num() for t in expected]
    assert_close(
        outcome(getattr(ours, name), device, *arguments, **keywords), expected, equal_nan=True
    )
    return expected[0]


def indices():
    """Of a [3, 8, 2] tensor, with the axis."""
    yield torch.randint(4, (8,)), 1
    yield torch.randint(4, (2,)), -1
    yield torch.randint(4, (3, 1, 1)).expand(3, 8, 2), 0
    yield torch.randint(4, (3, 8)), -2
    yield torch.randint(4, (3, 8, 2)), 1


def test_signatures(real):
    for name in set(real.__all__) - {"torch_scatter", "__version__"}:
        ours, theirs = (
            inspect.signature(getattr(m, name)).parameters for m in (torch_scatter, real)
        )
        assert [(n, p.default) for n, p in ours.items()] == [
            (n, p.default) for n, p in theirs.items()
        ]
        assert getattr(pyg_lib.ops, name) is getattr(pyg_lib, name) is getattr(torch_scatter, name)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("reduce", [*REDUCTIONS, "mul"])
def test_scatter(real, reduce, dtype, device):
    for index, dim in indices():
        arguments = (
            torch_scatter,
            real,
            f"scatter_{reduce}",
            device,
            values(3, 8, 2, dtype=dtype),
            index,
            dim,
        )
        assert_same(*arguments)
        out = assert_same(*arguments, dim_size=6)
        assert_same(*arguments, out=values(*out.shape, dtype=dtype))
        assert_same(*arguments[:2], "scatter", *arguments[3:], reduce=reduce)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "std"])
def test_composites(real, name, device):
    for index, dim in indices():
        src = values(3, 8, 2)
        assert_same(torch_scatter, real, f"scatter_{name}", device, src, index, dim, dim_size=6)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_segments(real, reduce, dtype, device):
    src = values(3, 8, 2, dtype=dtype)
    for indptr in ([0, 1, 1, 3], [1, 2], [[0, 3, 3, 8]], [[0, 2, 8], [0, 0, 8], [0, 7, 8]]):
        arguments = (
            torch_scatter,
            real,
            f"segment_{reduce}_csr",
            device,
            src,
            torch.tensor(indptr),
        )
        # torch_scatter leaves the gradient of rows in no segment unwritten, and `out` skips it.
        assert_same(
            *arguments, **({"out": values(1, 8, 2, dtype=dtype)} if indptr == [1, 2] else {})
        )
    for index in (torch.tensor([0, 2, 2]), torch.randint(4, (3, 8)).sort()[0]):
        arguments = (torch_scatter, real, f"segment_{reduce}_coo", device, src, index)
        out = assert_same(*arguments, dim_size=5)
        # Where `out` wins, torch_scatter's arg is left over from an earlier segment.
        assert_same(*arguments, out=torch.full_like(out, 9 if reduce == "min" else -9))


@pytest.mark.parametrize("dtype", DTYPES)
def test_gathers(real, dtype, device):
    src = values(3, 2, 4, dtype=dtype)
    for name, index in [
        ("coo", [0, 0, 2]),
        ("coo", [[0, 1, 1]] * 3),
        ("csr", [0, 2, 2, 5]),
        ("csr", [[0, 1, 4]]),
    ]:
        out = assert_same(torch_scatter, real, f"gather_{name}", device, src, torch.tensor(index))
        assert_same(
            torch_scatter,
            real,
            f"gather_{name}",
            device,
            src,
            torch.tensor(index),
            out=torch.zeros_like(out),
        )


def test_a_product_has_a_gradient_at_zero(device):
    x = torch.tensor([0.0, 3, 4], device=device, requires_grad=True)
    torch_scatter.scatter_mul(x, torch.tensor([0, 0, 0], device=device)).backward()
    assert x.grad.tolist() == [12, 0, 0]


def test_nothing_at_all(device):
    src, index = torch.ones(0, 3, device=device), torch.ones(0, dtype=torch.int64, device=device)
    assert torch_scatter.scatter_mean(src, index, 0).shape == (0, 3)
    out, arg = torch_scatter.scatter_max(src, index, 0, dim_size=1)
    assert out.tolist() == arg.tolist() == [[0, 0, 0]]


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_bad_index_is_an_index_error_on_every_route(dtype, device):
    src = torch.ones(2, 2, dtype=dtype, device=device)
    for index in ([0, 5], [[0, 1], [5, 0]]):
        for reduce in ("sum", "mul", "max"):
            with pytest.raises(IndexError, match="is 5"):
                torch_scatter.scatter(src, torch.tensor(index, device=device), 0, None, 2, reduce)
    with pytest.raises(IndexError, match="indptr must rise within 0 to 2"):
        torch_scatter.segment_csr(src, torch.tensor([0, 3], device=device))
    assert (
        torch_scatter.scatter_sum(src, torch.tensor([1, 1], device=device)).tolist() == [[0, 2]] * 2
    )


def test_compiled(device):
    def pool(x, index, indptr):
        return torch_scatter.scatter_max(x, index, 0, dim_size=2)[
            0
        ] + torch_scatter.segment_mean_csr(x, indptr)

    arguments = values(3, 2), torch.tensor([1, 0, 1]), torch.tensor([0, 2, 3])
    compiled = torch.compile(pool, fullgraph=True, backend="aot_eager")
    assert_close(outcome(compiled, device, *arguments), outcome(pool, device, *arguments))


@pytest.mark.parametrize("op", ["add", "sub", "mul", "div"])
def test_sampled(real_ops, op, device):
    left, right = torch.randint(6, (5,)), torch.randint(5, (5,))
    for rows, chosen in (
        (6, (left, right)),
        (6, (left, None)),
        (5, (None, right)),
        (5, (None, None)),
    ):
        assert_same(
            pyg_lib.ops, real_ops, f"sampled_{op}", device, values(rows, 3), values(5, 3), *chosen
        )


def test_softmax_and_sort(real_ops, device):
    for dim in (0, 1, -1):
        assert_same(
            pyg_lib.ops,
            real_ops,
            "softmax_csr",
            device,
            values(5, 5, 5, dtype=torch.float32),
            torch.tensor([0, 2, 5]),
            dim,
        )
    for largest in (None, 9):
        assert_same(
            pyg_lib.ops, real_ops, "index_sort", device, torch.randint(10, (50_000,)), largest
        )


def test_results_agree_between_devices(gpu):
    for reduce in ("sum", "mean", "max", "mul"):
        for dtype in DTYPES:
            for index, dim in indices():
                assert_same(
                    torch_scatter,
                    torch_scatter,
                    "scatter",
                    gpu,
                    values(3, 8, 2, dtype=dtype),
                    index,
                    dim,
                    reduce=reduce,
                )
            if reduce != "mul":
                assert_same(
                    torch_scatter,
                    torch_scatter,
                    "segment_csr",
                    gpu,
                    values(8, 2, dtype=dtype),
                    torch.tensor([1, 3, 7]),
                    reduce=reduce,
                )
    assert_same(pyg_lib, pyg_lib, "index_sort", gpu, torch.randint(10, (500,)), 9)
    assert_same(
        pyg_lib,
        pyg_lib,
        "fused_scatter_reduce",
        gpu,
        values(4, 2),
        torch.tensor([1, 0, 1, 1]),
        2,
        ["sum", "max"],
    )


@pytest.mark.parametrize("name", ["scatter_max", "scatter_min", "segment_max_coo"])
def test_a_nan_beats_what_out_holds(name, device):
    src, index = torch.tensor([1, torch.nan, 2, 5], device=device), torch.tensor([0, 0, 0, 1])
    out = torch.tensor([0, torch.nan], device=device)
    values, arg = getattr(torch_scatter, name)(src, index.to(device), out=out)
    assert values.isnan().all() and arg.tolist() == [1, 4]


def test_logsumexp_tells_an_empty_group_from_one_of_minus_infinity(device):
    src, index = torch.tensor([-torch.inf], device=device), torch.tensor([0], device=device)
    assert torch_scatter.scatter_logsumexp(src, index, dim_size=2).tolist() == [-torch.inf, 0]
    out = src.repeat(2)
    assert torch_scatter.scatter_logsumexp(src, index, out=out).tolist() == [-torch.inf] * 2


FUNCTIONS = [f"scatter_{name}" for name in ("sum", "mul", "mean", "max", "logsumexp", "std")]


@pytest.mark.parametrize("name", [*FUNCTIONS, "scatter_softmax", "scatter_log_softmax"])
def test_finite_inputs_have_finite_gradients_and_results_may_change(name, device):
    index = torch.tensor([0, 2, 2, 3, 3], device=device)
    for out in [{}] if "softmax" in name else [{}, {"out": torch.zeros(5, device=device)}]:
        src = torch.tensor([1.0, 2, 2, 0, -300], device=device, requires_grad=True)
        result = getattr(torch_scatter, name)(src, index, dim_size=5, **out)
        (result[0] if name == "scatter_max" else result).mul_(2).sum().backward()
        assert src.grad.isfinite().all()


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("with_out", [False, True])
def test_halves_round_once(name, dtype, with_out, device):
    src = torch.rand(4000, 2, device=device) * 600
    src = {"scatter_mul": src / 6000 + 0.95, "scatter_sum": src / 600}.get(name, src).to(dtype)
    index = torch.randint(2, src.shape, device=device)

    def result(x):
        out = x.new_ones(2, 2) if with_out else None
        found = getattr(torch_scatter, name)(x, index, 0, out)
        return found[0] if name == "scatter_max" else found

    wanted = result(src.double()).to(dtype)
    assert_close(result(src), wanted, rtol=torch.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_offsets_without_an_entry(reduce, device):
    src, indptr = torch.zeros(0, 2, device=device), torch.zeros(0, device=device).long()
    assert torch_scatter.segment_csr(src, indptr, reduce=reduce).shape == (0, 2)
