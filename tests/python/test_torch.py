"""Eager PyTorch: values, gradients, and the modes that training runs under."""

import gc
import os
import pickle
import re
import weakref
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew

torch = pytest.importorskip("torch")

from problems import PROBLEMS, SAMPLE, graph_on  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402


def derivatives(function, inputs, wanted, order):
    """The result, and gradients up to that order along fixed directions."""
    inputs = [x.detach().requires_grad_(i in wanted) for i, x in enumerate(inputs)]
    leaves = [x for x in inputs if x.requires_grad]
    results = latest = [function(*inputs)]
    for left in reversed(range(order)):
        loss = sum(
            (y + torch.arange(y.numel(), device=y.device).view(y.shape)).sin().sum() for y in latest
        )
        latest = torch.autograd.grad(loss, leaves, create_graph=left > 0)
        results = [*results, *latest]
    return results


@pytest.mark.parametrize("problem", PROBLEMS, ids=str)
def test_values_and_derivatives_match_plain_pytorch(problem, device):
    g, inputs = graph_on(device), problem.inputs(device)
    each = range(len(inputs))
    for wanted in {*[(i,) for i in each], tuple(each)}:
        for order in (1, 2):
            ours = derivatives(lambda *x: problem.ours(g, *x), inputs, wanted, order)
            assert_close(
                ours,
                derivatives(problem.plain, [x.cpu() for x in inputs], wanted, order),
                check_device=False,
            )


@pytest.mark.parametrize("problem", SAMPLE, ids=str)
def test_finite_differences(problem):
    torch.manual_seed(0)
    g, inputs = graph_on("cpu"), problem.inputs("cpu")
    assert torch.autograd.gradcheck(lambda *x: problem.ours(g, *x), inputs)
    assert torch.autograd.gradgradcheck(lambda *x: problem.ours(g, *x), inputs)


@pytest.mark.parametrize("problem", SAMPLE, ids=str)
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_and_inference_mode_change_no_bit(problem, reentrant, device):
    with torch.inference_mode():
        g = graph_on(device)
        inferred = problem.ours(g, *[x.detach().clone() for x in problem.inputs(device)])
    torch.manual_seed(0)
    inputs, results = problem.inputs(device), []
    for wrap in (lambda f, *x: f(*x), lambda f, *x: checkpoint(f, *x, use_reentrant=reentrant)):
        leaves = [x.detach().requires_grad_() for x in inputs]
        out = wrap(lambda *x: problem.ours(g, *x), *leaves)
        out.square().sum().backward()
        results.append([out, *[x.grad for x in leaves]])
    assert_close(results[0], results[1], rtol=0, atol=0)
    assert_close(inferred, results[0][0], rtol=0, atol=0)


def tensor(values, device, **options):
    return torch.tensor(values, device=device, **options)


def test_second_derivative(device):
    offsets = tensor([0, 2, 3], device)
    hessian = torch.autograd.functional.hessian(
        lambda x: ew.segment_reduce(x, offsets).square().sum(), tensor([2.0, 3, 4], device)
    )
    assert hessian.tolist() == [[2, 2, 0], [2, 2, 0], [0, 0, 2]]


@pytest.mark.parametrize("create_graph", [False, True])
def test_ties_empty_rows_and_masks(device, create_graph):
    def gradient(function, values):
        x = tensor(values, device, requires_grad=True)
        return torch.autograd.grad(function(x).sum(), x, create_graph=create_graph)[0].tolist()

    zeros, inf = tensor([0, 0, 0], device), torch.inf
    assert gradient(lambda x: ew.scatter(x, zeros, 1, reduce="max"), [6.0, 6, 1]) == [1, 0, 0]
    g = ew.Graph.from_coo(zeros[:1], zeros[:1] + 1, 3)
    assert gradient(lambda x: ew.spmm(g, x, reduce="max"), [-4.0, 8, 8]) == [1, 0, 0]
    offsets = tensor([0, 2, 4], device)
    assert gradient(lambda x: ew.segment_softmax(x, offsets), [-inf, -inf, 2, -inf]) == [0] * 4


def test_strides(device):
    g = ew.Graph.from_coo(*tensor([[0, 1], [0, 1]], device), 2)
    view = tensor([[5.0, 6], [7, 8]], device).T.requires_grad_()
    out = ew.spmm(g, view, tensor([1.0, 2], device))
    out.sum().backward()
    assert (out.tolist(), view.grad.tolist()) == ([[5, 7], [12, 16]], [[1, 1], [2, 2]])
    lazily_negated = torch.complex(view, view).detach().conj().imag
    assert_close(ew.spmm(g, lazily_negated), -view)


def test_a_gradient_is_not_dense(device):
    g = ew.Graph.from_coo(*tensor([[1], [0]], device), 1_000_000)
    x, w = torch.zeros(1_000_000, 2, device=device), tensor([2.0], device, requires_grad=True)
    x[1] = tensor([3, 4], device)
    ew.spmm(g, x.requires_grad_(), w).sum().backward()
    assert (w.grad.tolist(), x.grad[1].tolist(), x.grad.sum()) == ([7], [2, 2], 4)


@pytest.mark.parametrize(("dtype", "count"), [(torch.float16, 2050), (torch.bfloat16, 258)])
def test_halves_round_once(device, dtype, count):
    out = ew.segment_reduce(
        torch.ones(count, dtype=dtype, device=device), tensor([0, count], device)
    )
    assert out.dtype == dtype and out.item() == count


@pytest.mark.parametrize("create_graph", [False, True])
def test_autocast_combines_dtypes(device, create_graph):
    g = ew.Graph.from_coo(*tensor([[0], [0]], device), 1)
    half, full = torch.bfloat16, torch.float32
    for x_dtype, w_dtype, result in (half, full, half), (full, half, full), (full, full, full):
        x = tensor([[2, 3]], device, dtype=x_dtype, requires_grad=True)
        w = tensor([4], device, dtype=w_dtype, requires_grad=True)
        with torch.autocast(device.type, half):
            out = ew.spmm(g, x, w)
            assert ew.sddmm(g, x_src=x, x_dst=x.float()).tolist() == [13]
        dx, dw = torch.autograd.grad(out.sum(), (x, w), create_graph=create_graph)
        assert (out.dtype, dx.dtype, dw.dtype) == (result, x_dtype, w_dtype)
        assert (out.tolist(), dx.tolist(), dw.tolist()) == ([[8, 12]], [[4, 4]], [5])
    with pytest.raises(ValueError, match="edge_data is bf16, but x is f32"):
        ew.spmm(g, x, w.to(half))


def test_only_wanted_gradients_are_computed_and_only_needed_values_saved():
    g, shapes = graph_on("cpu"), []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            if "spmm_backward" in str(func):
                shapes.extend(tuple(t.shape) for t in result)
            return result

    x, w = torch.rand(5, 3, requires_grad=True), torch.rand(9)
    hidden = x * 1
    out = ew.spmm(g, hidden, w, reduce="mean")
    hidden += 1
    with Watch():
        out.sum().backward()
    assert shapes == [(5, 3), (0,)]
    out = ew.spmm(g, x, w)
    w += 1
    with pytest.raises(RuntimeError, match="inplace"):
        out.sum().backward()


def test_meta_tensors_get_their_shape():
    assert ew.spmm(graph_on("cpu"), torch.ones(5, 3, device="meta")).shape == (4, 3)


def test_training_goes_on_after_a_bad_index(device):
    x = tensor([8.0, 9], device, requires_grad=True)
    for bad in (-1, 2):
        with pytest.raises(IndexError, match=rf"index\[1\] is {bad}"):
            ew.scatter(x, tensor([0, bad], device), 2)
    with ew.options(check="deferred"):
        skipped = ew.scatter(x, tensor([0, 7], device), 2)
    with pytest.raises(IndexError, match=r"index\[1\] is 7"):
        ew.synchronize()
    ew.synchronize()
    out = ew.scatter(x, tensor([0, 1], device), 2)
    out.sum().backward()
    assert (skipped.tolist(), out.tolist(), x.grad.tolist()) == ([8, 0], [8, 9], [1, 1])


def test_kinds_mix_on_the_host():
    g = ew.Graph.from_coo([0, 1], [1, 1], 2)
    assert ew.spmm(g, torch.ones(2), np.float32([2, 3])[::-1]).tolist() == [0, 5]
    assert type(ew.spmm(graph_on("cpu"), np.ones(5))) is np.ndarray
    assert type(ew.scatter(np.ones(2), torch.tensor([0, 1]), 2)) is np.ndarray
    assert ew.scatter(torch.ones(2), [1, 1], 2).tolist() == [0, 2]
    assert type(g.in_degrees()) is np.ndarray and type(graph_on("cpu").in_degrees()) is torch.Tensor
    with pytest.raises(TypeError, match="dense"):
        ew.spmm(g, torch.eye(2).to_sparse())
    with pytest.raises(TypeError, match="bool"):
        ew.spmm(g, torch.ones(2, dtype=torch.bool))


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
def test_sparse_tensors(device, layout):
    dense, x = (torch.rand(6, 4, device=device) - 0.5).relu(), torch.rand(4, 3, device=device)
    g, values = ew.Graph.from_torch_sparse(dense.to_sparse(layout=layout))
    assert_close(ew.spmm(g, x, values), dense @ x)


def test_sparse_values_carry_their_gradient():
    values = torch.tensor([1.0, 2, 3], requires_grad=True)
    g, merged = ew.Graph.from_torch_sparse(
        torch.sparse_coo_tensor([[1, 0, 1], [0, 1, 0]], values, check_invariants=True)
    )
    ew.spmm(g, torch.tensor([10.0, 20]), merged).sum().backward()
    assert values.grad.tolist() == [10, 20, 10]


def test_moving_and_pickling(device):
    g = graph_on("cpu").to(device)
    x = torch.rand(5, 2)
    for moved in (
        g,
        pickle.loads(pickle.dumps(g)),
        ew.Graph.from_coo(*np.array(graph_on("cpu").to_coo()), 5, 4, ignore_index=-1).to(device),
    ):
        assert moved.device == str(device) == str(moved.in_degrees().device)
        assert_close(ew.spmm(moved, x.to(device)).cpu(), ew.spmm(moved.to("cpu"), x))
    index = ew.Index(torch.tensor([1, 0]), 2).to(device)
    assert ew.gather(tensor([5, 6], device), index).tolist() == [6, 5]


def _degrees(g):
    return g, ew.spmm(g, torch.ones(5))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_graphs_cross_into_loader_workers_and_back():
    loader = torch.utils.data.DataLoader(
        [graph_on("cpu")] * 2, batch_size=None, num_workers=1, collate_fn=_degrees
    )
    assert [(g.in_degrees().tolist(), d.tolist()) for g, d in loader] == [([2, 1, 4, 0],) * 2] * 2


def test_a_graph_lives_until_its_backward_pass_and_no_longer(device):
    g, x = graph_on(device), torch.ones(5, device=device, requires_grad=True)
    handle = weakref.ref(g._structure.array)
    with torch.autograd.graph.save_on_cpu():
        out = ew.spmm(g, x)
    del g
    gc.collect()
    out.sum().backward()
    assert x.grad.tolist() == [2, 2, 1, 2, 0]
    del out
    assert handle() is None


@pytest.mark.parametrize("first", ["torch", "edgewise"])
def test_it_follows_set_num_threads_on_pytorchs_own_threads(python, first):
    code = f"""
import os, {first}, torch, edgewise as ew
def after(threads):
    torch.set_num_threads(threads)
    x = torch.ones(1 << 20, 8)
    total = ew.segment_reduce(x, torch.arange(0, (1 << 20) + 1, 16)).sum()
    assert total == 8 << 20
    return len(os.listdir("/proc/self/task"))
torch.set_num_threads(1)
start = len(os.listdir("/proc/self/task"))
print(after(1) - start)
torch.set_num_threads(5)
torch.ones(1 << 22).exp()
start = len(os.listdir("/proc/self/task"))
print(after(5) - start)
"""
    assert python("-c", code, OMP_NUM_THREADS=str(max(os.cpu_count(), 2))).stdout.split() == [
        "0",
        "0",
    ]


def test_same_bits_at_any_thread_count():
    x = torch.tensor([1e8, 1, -1e8, 1]).repeat(4096)
    before, results = torch.get_num_threads(), set()
    try:
        for threads in (1, 2, 7):
            torch.set_num_threads(threads)
            results.add(ew.scatter(x, torch.zeros(len(x), dtype=torch.int64), 1).item())
    finally:
        torch.set_num_threads(before)
    assert len(results) == 1


def test_a_large_result_on_the_cpu_asks_for_huge_pages():
    if not Path("/sys/kernel/mm/transparent_hugepage").exists():
        pytest.skip("this kernel has no transparent huge pages")
    out = ew.spmm(ew.Graph.from_coo([0], [0], 1, 1 << 16), torch.ones(1, 128))
    assert out.sum() == 128
    middle = out[len(out) // 2].data_ptr()
    pattern = r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$"
    mappings = re.findall(pattern, Path("/proc/self/smaps").read_text(), re.M | re.S)
    (flags,) = (f for low, high, f in mappings if int(low, 16) <= middle < int(high, 16))
    assert "hg" in flags.split()


@pytest.mark.parametrize("where", ["host", "pinned"])
def test_fetched_rows_have_a_gradient(device, where):
    table = torch.rand(4, 2, pin_memory=where == "pinned" and device.type == "cuda")
    rows = ew.fetch_rows(table.requires_grad_(), torch.tensor([3, 0, 3], device=device))
    rows.sum().backward()
    assert rows.device.type == device.type and table.grad[:, 0].tolist() == [1, 0, 0, 2]


def test_bytes_are_fetched_too(device):
    table = torch.tensor([[1, 2, 3], [4, 5, 255]], dtype=torch.uint8)
    for given in (table, table.to(device)):
        assert ew.fetch_rows(given, torch.tensor([1], device=device)).tolist() == [[4, 5, 255]]
        with pytest.raises(IndexError, match=r"index\[0\] is 2"):
            ew.fetch_rows(given, torch.tensor([2], device=device))


def test_a_gradient_without_storage(device):
    g = ew.Graph.from_coo([0, 1, 1], [1, 0, 1], 2).to(device)
    x = torch.tensor([1.0, -10], device=device, requires_grad=True)
    (slope,) = torch.autograd.grad(ew.spmm(g, x).abs().sum(), x, create_graph=True)
    assert torch.autograd.grad(slope.sum(), x)[0].tolist() == [0, 0]


def test_numbers_that_want_a_gradient_are_refused():
    g, x = ew.Graph.from_coo([0], [0], 1), torch.ones(1, 1, 2)
    with pytest.raises(ValueError, match="get no gradient"):
        ew.dot_attention(g, x, x, x, scale=torch.tensor(0.5, requires_grad=True))


def test_other_frameworks_arrays_may_change_before_the_backward_pass():
    x, weights, index = torch.ones(2, requires_grad=True), np.float32([2, 3]), np.array([0, 0])
    loss = (
        ew.spmm(ew.Graph.from_coo([0, 1], [0, 0], 2), x, weights).sum() + ew.gather(x, index).sum()
    )
    weights[:], index[:] = 7, 1
    loss.backward()
    assert x.grad.tolist() == [4, 3]


def test_an_index_that_goes_bad_before_the_backward_pass_is_reported(device):
    x, index = torch.ones(2, device=device, requires_grad=True), torch.tensor([0, 1], device=device)
    loss = ew.gather(x, index).sum()
    index.data[1] = 9
    with pytest.raises(IndexError, match=r"index\[1\] is 9"):
        loss.backward()
        assert x.grad.isnan().all()
        ew.gather(x, index[:1])


@pytest.mark.filterwarnings("ignore:Sparse")
def test_values_of_a_sparse_tensor_are_a_copy():
    for matrix in (torch.eye(2).to_sparse(), torch.eye(2).to_sparse_csr()):
        values = ew.Graph.from_torch_sparse(matrix)[1]
        matrix.values().zero_()
        assert values.tolist() == [1, 1]


FORKING = """
import os, signal, torch
torch.set_num_threads(2)
x = torch.rand(1 << 16, 64).sin_()
index = torch.arange(1 << 16).numpy()
if os.fork() == 0:
    signal.alarm(60)
    import edgewise as ew
    out = ew.spmm(ew.Graph.from_coo(index, index, len(index)), x.numpy())
    os._exit(int((out != x.numpy()).any()))
raise SystemExit(os.wait()[1] != 0)
"""


def test_a_forked_child_may_be_the_first_to_import(python):
    assert python("-c", FORKING, OMP_NUM_THREADS="2").returncode == 0
