"""torch.compile, and the registered operators."""

import gc
import pickle
import weakref

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")

from problems import SAMPLE, graph_on  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils import _pytree as pytree  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def with_gradients(function, *arguments):
    leaves = [x for x in arguments if isinstance(x, torch.Tensor) and x.requires_grad]
    out = function(*arguments)
    return out, torch.autograd.grad(out.square().sum(), leaves)


@pytest.mark.slow
def test_the_first_call_may_be_a_compiled_one(python):
    code = """
import edgewise as ew
g = ew.Graph.from_coo([0, 1], [1, 1], 2)
import torch
compiled = torch.compile(lambda x: ew.spmm(g, x), fullgraph=True, backend="aot_eager")
print(compiled(torch.ones(2)).tolist())
"""
    assert python("-c", code).stdout.strip() == "[0.0, 2.0]"


@pytest.mark.slow
def test_changing_sizes(device):
    smallest = torch.compile(lambda x, index: ew.scatter(x, index, 2, reduce="min"), fullgraph=True)

    def run(values, index):
        return smallest(
            torch.tensor(values, device=device), torch.tensor(index, device=device)
        ).tolist()

    assert run([4.0, 1, 6], [0, 0, 1]) == [1, 6]
    assert run([4.0, 1, 6, 0, 9], [0, 0, 1, 1, 0]) == [1, 0]
    with pytest.raises(IndexError, match=r"index\[1\] is 2"):
        run([4.0, 1, 6], [0, 2, 1])


@pytest.mark.parametrize("problem", SAMPLE, ids=str)
def test_every_operation_traces_whole(problem, device):
    arguments = graph_on(device), *problem.inputs(device)
    compiled = torch.compile(problem.ours, fullgraph=True, backend="aot_eager", dynamic=True)
    assert_close(with_gradients(compiled, *arguments), with_gradients(problem.ours, *arguments))


def attention(g, x):
    weights = ew.edge_softmax(g, ew.sddmm(g, x_src=x, x_dst=x))
    return ew.spmm(g, x, weights) + ew.spmm(g.T, x, reduce="max") * g.in_degrees()[:, None]


def built_inside(edges, x):
    return attention(ew.Graph.from_edge_index(edges, x.shape[0], ignore_index=-1).prepare(), x)


@pytest.mark.parametrize("inside", [True, False])
@pytest.mark.slow
def test_graphs_that_change_every_step(device, inside):
    compiled = torch.compile(built_inside if inside else attention, fullgraph=True)
    for step, nodes in enumerate([10, 17, 23, 9, 40]):
        edges = torch.randint(-1, nodes, (2, 3 * nodes), device=device)
        x = torch.randn(nodes, 4, device=device, requires_grad=True)
        graph = edges if inside else ew.Graph.from_edge_index(edges, nodes, ignore_index=-1)
        with torch.compiler.set_stance("fail_on_recompile" if step > 1 else "default"):
            out = compiled(graph, x)
        del graph
        gc.collect()
        ours = out, torch.autograd.grad(out.square().sum(), [x])
        assert_close(ours, with_gradients(built_inside, edges, x), rtol=1e-4, atol=1e-4)


def test_a_graph_made_in_compiled_code_works_outside_and_is_freed(device):
    make = torch.compile(
        lambda e: ew.Graph.from_edge_index(e, 3).add_self_loops(),
        fullgraph=True,
        backend="aot_eager",
    )
    edges = torch.tensor([[0, 1], [2, 2]], device=device)
    assert make(edges).in_degrees().tolist() == [1, 1, 3]
    g = make(edges)
    buffer = weakref.ref(g._structure.array)
    assert g.nbytes == buffer().nbytes and g.coalesce()[0].num_edges == 5
    assert pickle.loads(pickle.dumps(g.prepare())).in_degrees().tolist() == [1, 1, 3]
    del g
    assert buffer() is None


class Counting:
    """A compiler's backend that runs AOTAutograd's graphs, and lists our operators in them."""

    def __init__(self):
        self.calls = []

    def __call__(self, graph, examples):
        from torch._dynamo.backends.common import aot_autograd

        return aot_autograd(fw_compiler=self.note)(graph, examples)

    def note(self, graph, _):
        from functorch.compile import make_boxed_func

        targets = [str(node.target).split(".") for node in graph.graph.nodes]
        self.calls += [words[1] for words in targets if words[0] == "edgewise"]
        return make_boxed_func(graph)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_model_builds_its_graph_once(device, mode, dynamic):
    nn = pytest.importorskip("torch_geometric.nn")
    x, edges = torch.rand(9, 4, device=device), torch.randint(9, (2, 20), device=device)
    for kind in (nn.GCN, nn.GIN, nn.GAT):
        model, backend = ew.pyg.accelerate(kind(4, 4, 3).to(device)), Counting()
        with mode():
            out = torch.compile(model, backend=backend, fullgraph=True, dynamic=dynamic)(x, edges)
            assert_close(out, model(x, edges))
        assert backend.calls.count("make_graph") == 1


def test_edges_that_change_between_two_layers_are_built_twice(device):
    def flipping(edges, x):
        x = ew.spmm(ew.Graph.from_edge_index(edges, 2), x)
        edges[0].zero_().add_(edges[1])
        return x + ew.spmm(ew.Graph.from_edge_index(edges, 2), x)

    def given():
        return torch.tensor([[0], [1]], device=device), torch.tensor([1.0, 10], device=device)

    compiled = torch.compile(flipping, backend="aot_eager", fullgraph=True)
    for run in (compiled, make_fx(flipping)(*given())):
        assert run(*given()).tolist() == [0, 2]


@pytest.mark.parametrize("rows", [False, True])
def test_a_large_graph_is_built_again_only_when_it_changes(device, rows):
    from edgewise._torch.cache import cache_info

    def step(edges, types, x, weight):
        g = ew.Graph.from_coo(*edges, 50) if rows else ew.Graph.from_edge_index(edges, 50)
        return ew.relational_conv(g.with_types(types, 2), ew.spmm(g, x), weight)

    compiled = torch.compile(step, backend="aot_eager", fullgraph=True)
    edges, types = (
        torch.randint(50, (2, 70_000), device=device),
        torch.arange(70_000, device=device) % 2,
    )
    x, weight = (torch.rand(s, device=device, requires_grad=True) for s in ((50, 2), (2, 2, 2)))
    builds = []
    for changed in (None, None, types, None, edges[1], *[None] * 9):
        if changed is not None:
            changed.data[5] ^= 1
        before = cache_info().misses
        found = with_gradients(compiled, edges, types, x, weight)
        builds.append(cache_info().misses - before)
        assert_close(found, with_gradients(step, edges, types, x, weight), rtol=0, atol=0)
    assert builds == [2, 0, 1, 0, 2, *[0] * 9]
    before = cache_info().entries
    del edges, types, changed, found
    gc.collect()
    assert cache_info().entries == before - 2


def test_a_copy_of_a_buffer_is_as_good(device):
    g = ew.Graph.from_coo([0, 1, 1], [1, 0, 1], 2, edge_type=[0, 1, 0], num_types=2).to(device)
    x, weight = (
        torch.tensor([[1.0], [10]], device=device),
        torch.tensor([[[2.0]], [[3]]], device=device),
    )
    (buffer,) = pytree.tree_leaves(g)
    assert buffer.device == x.device and buffer.dtype == torch.int32 and g.nbytes >= buffer.nbytes
    for form, wanted in ((1, [30, 22]), (2, [20, 23])):
        found = torch.ops.edgewise.relational_conv.v2(
            buffer.clone(), form, [2, 2, 3, 2], None, 0, x, weight, None, "sum"
        )
        assert found.flatten().tolist() == wanted
    with pytest.raises(ValueError, match="elements, but these sizes need"):
        torch.ops.edgewise.in_degrees.v2(buffer.clone(), 1, [200, 2, 3], None, 0)


@pytest.mark.parametrize(("form", "wanted"), [(1, [1, 2]), (2, [0, 3])])
def test_a_typed_graph_outlives_the_buffer_that_it_came_from(device, form, wanted):
    g = ew.Graph.from_coo([1, 1, 1], [1, 0, 1], 2).to(device)
    copy, types = pytree.tree_leaves(g)[0].clone(), torch.tensor([0, 1, 0], device=device)
    typed = torch.ops.edgewise.with_types.v2(copy, form, [2, 2, 3], None, 0, types, 2)
    copy.zero_()
    assert torch.ops.edgewise.in_degrees.v2(typed, 1, [2, 2, 3, 2], None, 0).tolist() == wanted


def test_sizes_that_only_running_tells_break_the_graph(device):
    def merged(edges, x):
        return ew.spmm(ew.Graph.from_edge_index(edges, 2).coalesce()[0], x)

    given = torch.tensor([[0, 0], [1, 1]], device=device), torch.ones(2, device=device)
    assert torch.compile(merged, backend="aot_eager")(*given).tolist() == [0, 1]
    with pytest.raises(ValueError, match="coalesce cannot be traced"):
        make_fx(merged)(*given)


def test_compiled_under_autocast_and_inference_mode(device):
    g, linear = graph_on(device), torch.nn.Linear(3, 3, device=device)
    x, w = torch.rand(5, 3, device=device), torch.rand(9, device=device)

    def layer(x):
        return ew.spmm(g, linear(x), w) + ew.spmm(g, x, w.bfloat16())

    with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16):
        assert_close(torch.compile(layer, fullgraph=True, backend="aot_eager")(x), layer(x))


def test_forces_trace_with_their_second_derivatives():
    def forces(edges, x):
        return torch.autograd.grad(built_inside(edges, x).sum(), x, create_graph=True)[0]

    x = torch.randn(6, 2, dtype=torch.float64, requires_grad=True)
    traced = make_fx(forces)(torch.randint(6, (2, 15)), x)
    # Autograd detaches the outputs that it saves, and the trace would take that literally.
    for node in traced.graph.find_nodes(op="call_function", target=torch.ops.aten.detach.default):
        node.target = torch.ops.aten.alias.default
    traced.recompile()
    edges = torch.randint(6, (2, 15))
    assert_close(with_gradients(traced, edges, x), with_gradients(forces, edges, x))


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "edgewise":
            self.calls.append((func, args))
        return func(*args, **(kwargs or {}))


def check_all(calls):
    assert calls
    for operator, arguments in calls:
        differentiable = not str(operator).endswith("_backward.v2")
        leaves = [
            x.detach().requires_grad_(differentiable and x.is_floating_point())
            if isinstance(x, torch.Tensor)
            else x
            for x in arguments
        ]
        torch.library.opcheck(operator, tuple(leaves))


@pytest.mark.parametrize("problem", SAMPLE[::2], ids=str)
def test_opcheck(problem, device):
    g, inputs = graph_on(device), problem.inputs(device)
    with Recorder() as recorder:
        with_gradients(problem.ours, g, *inputs)
    check_all(recorder.calls)


def test_opcheck_of_graph_functions(device):
    edges = torch.tensor([[0, 1, 1], [2, 1, 2]], device=device)
    with Recorder() as recorder:
        g = ew.Graph.from_edge_index(edges, 3)
        kept = [
            g.to_coo(),
            g.to_csr(),
            g.in_degrees(),
            g.add_self_loops(),
            g.in_storage_order(),
            g.normalize(),
        ]
        kept += [g.coalesce(), g.remove_self_loops(), g.make_symmetric(), ew.Index(edges[0], 2)]
        kept[-1].sort()
    check_all(recorder.calls)
