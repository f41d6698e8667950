"""Streams, captures, memory and fallbacks, which only a GPU has."""

import threading

import numpy as np
import pytest

import edgewise as ew

torch = pytest.importorskip("torch")

from torch.testing import assert_close  # noqa: E402

NODES, EDGES = 10_240, 409_600


def layer(edges, x, w):
    g = ew.Graph.from_edge_index(edges, x.shape[0], ignore_index=-1)
    out = ew.spmm(g, x, ew.edge_softmax(g, w))
    return out.detach(), *torch.autograd.grad(out.square().sum(), (x, w))


def inputs(gpu, nodes=NODES, edges=EDGES):
    return (
        torch.randint(-1, nodes, (2, edges), device=gpu),
        torch.randn(nodes, 32, device=gpu, requires_grad=True),
        torch.randn(edges, device=gpu, requires_grad=True),
    )


@pytest.mark.parametrize("check", ["immediate", "late", "deferred"])
def test_inputs_still_being_written_on_another_stream(gpu, check):
    given = inputs(gpu)
    expected = layer(*given)
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), ew.options(check=check):
        for _ in range(10):
            late = [torch.zeros_like(t) for t in given]
            torch.cuda._sleep(5_000_000)
            late = [
                to.copy_(t.detach()).requires_grad_(t.requires_grad)
                for to, t in zip(late, given, strict=True)
            ]
            assert_close(layer(*late), expected, rtol=0, atol=0)


def captured(function):
    """Its CUDA graph and its result, after a warm-up on a side stream."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        result = function()
    return graph, result


def test_a_replay_reads_new_values_and_reports_bad_ones(gpu):
    x, index = torch.tensor([1.0, 2, 3], device=gpu), torch.tensor([2, 0, 2], device=gpu)
    graph, out = captured(lambda: ew.scatter(x, index, 4))
    graph.replay()
    assert out.tolist() == [2, 0, 4, 0]
    x.copy_(torch.tensor([5, 6, 7]))
    index.copy_(torch.tensor([1, 9, 3]))
    graph.replay()
    assert out.isnan().all()
    with pytest.raises(IndexError, match=r"index\[1\] is 9"):
        ew.scatter(x, torch.zeros_like(index), 4)
    graph.replay()
    with pytest.raises(IndexError, match=r"index\[1\] is 9"):
        ew.synchronize()
    index.copy_(torch.tensor([1, 1, 3]))
    graph.replay()
    ew.synchronize()
    assert out.tolist() == [0, 11, 0, 7]


def test_only_deferred_checks_skip_in_a_replay(gpu):
    x, index = torch.tensor([1.0, 2, 3], device=gpu), torch.tensor([2, 0, 2], device=gpu)
    with ew.options(check="deferred"):
        graph, out = captured(lambda: ew.scatter(x, index, 4))
    index[1] = 9
    graph.replay()
    assert out.tolist() == ew.scatter(x[::2], index[::2], 4).tolist() == [0, 0, 4, 0]
    with pytest.raises(IndexError, match=r"index\[1\] is 9"):
        ew.synchronize()


def test_a_bad_edge_in_a_replay_reaches_results_and_gradients(gpu):
    given = inputs(gpu, 100, 1000)
    graph, results = captured(lambda: layer(*given))
    given[0][:, 7] = 100
    graph.replay()
    assert all(result.isnan().all() for result in results)
    with pytest.raises(IndexError, match=r"\[7\] is 100"):
        layer(*inputs(gpu, 100, 1000))
    assert layer(*inputs(gpu, 100, 1000))[0].isfinite().all()


def test_a_graph_built_under_capture_follows_its_edges(gpu):
    given = inputs(gpu)
    graph, results = captured(lambda: layer(*given))
    for _ in range(3):
        fresh = inputs(gpu)
        for to, new in zip(given, fresh, strict=True):
            to.detach().copy_(new.detach())
        graph.replay()
        assert_close(results, layer(*fresh), rtol=0, atol=0)


@pytest.mark.parametrize("count", [1000, 200_000])
@pytest.mark.parametrize("inside", [True, False])
def test_reduce_overhead_mode_captures_the_operators(gpu, count, inside, monkeypatch):
    def made(edges):
        return ew.Graph.from_edge_index(edges, 100, ignore_index=-1).with_types(edges[0] % 2, 2)

    def step(given, x, weight):
        g = made(given) if inside else given
        return ew.relational_conv(
            g, ew.spmm(g, x.sin(), reduce="mean"), weight, reduce="mean"
        ).cos()

    torch.compiler.reset()
    compiled = torch.compile(step, fullgraph=True, mode="reduce-overhead")
    weight, calls = torch.rand(2, 32, 4, device=gpu), []
    place = type(ew._torch.place_on(gpu))
    monkeypatch.setattr(place, "run", lambda *a, run=place.run: (calls.append(1), run(*a))[1])
    for turn in range(5):
        edges, x, _ = inputs(gpu, 100, count)
        given = edges if inside else made(edges)
        wanted = (out := step(given, x, weight)).detach(), *torch.autograd.grad(out.sum(), x)
        calls.clear()
        found = (out := compiled(given, x, weight)).detach(), *torch.autograd.grad(out.sum(), x)
        assert_close(found, wanted, rtol=1e-4, atol=1e-4)
        assert turn < 3 or not calls
        del out, found
    if inside:
        edges[1, 7] = 100
        assert compiled(edges, x, weight).isnan().all()
        with pytest.raises(IndexError, match=r"dst\[7\] is 100"):
            ew.synchronize()


def test_small_graphs_take_one_launch(gpu):
    edges, x = torch.randint(3500, (2, 7500), device=gpu), torch.ones(3500, 4, device=gpu)

    flipped = edges.flip(0)

    def work():
        g = ew.Graph.from_edge_index(edges, 3500)
        ew.spmm(g.T, ew.spmm(g, x))
        return ew.Graph.from_edge_indices([edges, edges[:, ::2], flipped], [(3500, 3500)] * 3)

    work()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        graphs = work()
        torch.cuda.synchronize()
    assert sum(event.device_type.name == "CUDA" for event in profile.events()) == 4
    assert_close(graphs[2].in_degrees(), edges[0].bincount(minlength=3500))


def test_an_accelerated_layer_under_capture_follows_its_edges(gpu):
    nn = pytest.importorskip("torch_geometric.nn")
    conv = ew.pyg.accelerate(nn.GCNConv(32, 8).to(gpu))
    edges, x, _ = inputs(gpu, 100, 1000)
    edges.clamp_(min=0)
    with torch.no_grad():
        graph, out = captured(lambda: conv(x, edges))
        edges.random_(100)
        graph.replay()
        assert_close(out, conv(x, edges), rtol=0, atol=0)


MEMORY_OF_A_GRAPH = """
import torch, edgewise as ew
edges = torch.randint(-1, 10_240, (2, 409_600), device="cuda")
x = torch.randn(10_240, 32, device="cuda", requires_grad=True)
for _ in range(2):
    before = torch.cuda.memory_allocated()
    g = ew.Graph.from_edge_index(edges, len(x), ignore_index=-1)
    assert torch.cuda.memory_allocated() - before >= g.nbytes > 8 * 409_600
    ew.spmm(g, x).sum().backward()
    x.grad = None
    del g
print(torch.cuda.memory_allocated() - before)
"""


def test_memory_comes_from_pytorch_and_goes_back(gpu, python):
    """In a new process, since the graphs of earlier tests' captures may go at any time."""
    assert python("-c", MEMORY_OF_A_GRAPH).stdout.strip() == "0"


def test_running_out_of_memory_is_pytorchs_own_error(gpu):
    ends = torch.zeros(1, dtype=torch.int32, device=gpu).expand(1 << 38)
    with pytest.raises(torch.OutOfMemoryError):
        ew.Graph.from_coo(ends, ends, 1)
    assert ew.Graph.from_coo(ends[:3], ends[:3], 1).in_degrees().item() == 3


def test_another_device_is_an_error_that_names_both(gpu):
    with pytest.raises(ValueError, match="graph is on cpu.*on (cuda|hip):0"):
        ew.spmm(ew.Graph.from_coo([0], [0], 1), torch.ones(1, device=gpu))
    assert ew.scatter(torch.ones(2).pin_memory(), [0, 0], 1).tolist() == [2]


def test_the_second_gpu_while_the_first_is_current(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is no second GPU")
    g = ew.Graph.from_coo([0, 1, 0, 1], [0, 0, 1, 1], 2).to("cuda:1")
    x = torch.tensor([[1.0], [100], [10], [20]], device="cuda:1")
    assert ew.sddmm(g, x_src=x[:2], x_dst=x[2:]).tolist() == [10, 1000, 20, 2000]
    assert torch.cuda.current_device() == 0


def test_while_another_thread_uploads_and_computes(gpu):
    x, index = torch.tensor([3.0, 9, 4], device=gpu), torch.tensor([0, 0, 1], device=gpu)
    done, others = threading.Event(), []

    def upload():
        while not done.is_set():
            others.append(ew.scatter(torch.ones(3).to(gpu), index, 2).tolist())

    thread = threading.Thread(target=upload)
    thread.start()
    try:
        results = torch.stack([ew.scatter(x, index, 2, reduce="max") for _ in range(10_000)])
    finally:
        done.set()
        thread.join()
    assert results.unique(dim=0).tolist() == [[9, 4]] and set(map(tuple, others)) == {(2, 1)}


WITHOUT_BACKEND = """
import warnings, torch, edgewise as ew
warnings.simplefilter("always")
x = torch.tensor([1.0, 10], device="cuda", requires_grad=True)
index = torch.tensor([[0, 1, 1], [1, 0, 1]], device="cuda")
try:
    g = ew.Graph.from_edge_index(index, 2)
except ew.DeviceError as error:
    print(error)
else:
    out = ew.spmm(g, x, reduce="mean") + ew.scatter(x, index[0, :2], 2)
    out.sum().backward()
    print(out.device, out.tolist(), x.grad.tolist(), g.in_degrees().device)
    assert torch.func.vmap(lambda row: ew.spmm(g, row))(x[None]).tolist() == [[10, 11]]
"""


def test_without_a_backend_the_host_computes_with_one_warning(gpu, python, tmp_path):
    for name in ("cuda.so", "hip.so"):
        (tmp_path / name).write_text("damaged")
    done = python("-c", WITHOUT_BACKEND, EDGEWISE_BACKEND_PATH=str(tmp_path))
    assert done.stdout.strip() == "cuda:0 [11.0, 15.5] [1.5, 2.5] cuda:0"
    assert done.stderr.count("FallbackWarning: ") == 1 and "reinstall" in done.stderr
    done = python(
        "-c", WITHOUT_BACKEND, EDGEWISE_BACKEND_PATH=str(tmp_path), EDGEWISE_FALLBACK="error"
    )
    assert "reinstall" in done.stdout


def test_cupy(gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        g = ew.Graph.from_coo(cupy.array([0, 1, 1]), cupy.array([1, 0, 1], "uint8"), 2)
        out = ew.spmm(g, cupy.array([1.0, 10]), cupy.array([4.0, 3, 2])[::-1])
        assert type(out) is type(g.in_degrees()) is cupy.ndarray and out.tolist() == [30, 42]
        with pytest.raises(IndexError, match=r"index\[1\] is 2"):
            ew.scatter(out, cupy.array([0, 2]), 2)
        with pytest.raises(ValueError, match="edge_data is on cpu"):
            ew.sddmm(g, x_dst=cupy.ones(2), edge_data=np.ones(3), op="add")
    assert ew.spmm(g, torch.ones(2, device=gpu)).tolist() == [1, 2]
    assert type(g.to("cpu").in_degrees()) is np.ndarray
    assert type(g.to("cpu").to(cupy.cuda.Device(0)).in_degrees()) is cupy.ndarray


def test_a_replay_leaves_cupys_later_arrays_alone(gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, index = cupy.ones(5000), cupy.arange(5000)[::-1] % 50
        ew.scatter(x, index, 50)
        stream.begin_capture()
        out = ew.scatter(x, index, 50)
        graph = stream.end_capture()
        later = [cupy.full(size, 7, "int32") for size in (1, 100, 5000, 10_000) * 8]
        graph.launch(stream)
        assert out.tolist() == [100] * 50 and all(bool((a == 7).all()) for a in later)
