"""Users' own layers mean under `accelerate` what they meant without it."""

import copy
import pickle
import sys

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric")

from test_pyg import builds, twins  # noqa: E402
from torch import Tensor  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch_geometric import nn  # noqa: E402
from torch_geometric.explain.algorithm.utils import set_masks  # noqa: E402
from torch_geometric.nn import global_max_pool  # noqa: E402
from torch_geometric.utils import add_self_loops, degree, scatter, softmax  # noqa: E402

from edgewise._torch import graphs  # noqa: E402

pytestmark = pytest.mark.usefixtures("always_fused")

NODES, EDGES, WIDTH = 9, 30, 6


def inputs(device="cpu"):
    chosen = torch.randperm((NODES - 1) ** 2)[:EDGES]
    edges = torch.stack([chosen % (NODES - 1), chosen // (NODES - 1)]).to(device)
    x, e = (torch.randn(n, WIDTH, dtype=torch.float64, device=device) for n in (NODES, EDGES))
    return x.requires_grad_(), edges, e.requires_grad_()


class Own(nn.MessagePassing):
    """Its subclasses differ in `formula` alone."""

    def __init__(self, aggr="sum", **options):
        super().__init__(aggr, **options)
        self.lin = torch.nn.Linear(WIDTH, WIDTH)
        self.norm = torch.nn.BatchNorm1d(WIDTH)
        self.table = torch.nn.Embedding(3, WIDTH)
        self.register_buffer("offset", torch.ones(WIDTH))
        self.seen, self.calls = [], 0

    def forward(self, x, edge_index, e):
        return self.propagate(edge_index, x=x, e=e, kind=edge_index[0] % 3)

    def message(self, x_i, x_j, e, index, kind):
        return self.formula(x_i, x_j, e, index, kind)


class Halved(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sin()

    @staticmethod
    def backward(ctx, grad):
        return grad / 2


halved = Halved.apply
HIDDEN = [[[Halved.apply]]]


class Formulas:
    def gated(self, x_i, x_j, e, *_):
        return torch.sigmoid(x_i + self.lin(e)) * x_j

    def attending(self, x_i, x_j, e, index, _):
        return softmax((x_i * x_j).sum(1, keepdim=True), index, num_nodes=NODES) * (x_j + e)

    def looking_up(self, _, x_j, e, index, kind):
        return (
            x_j * self.table(kind)
            + self.table.weight[kind - 3] * self.offset.new_ones(NODES, 1)[index]
        )

    def normalised_by_sums(self, x_i, x_j, e, index, _):
        return x_j / scatter(e.exp(), index, 0, NODES)[index]

    def counting(self, x_i, x_j, *_):
        self.calls += 1
        return x_j * self.calls

    def keeping(self, x_i, x_j, e, *_):
        self.gate = (x_i * e).tanh()
        self.seen.append(x_j.detach() + 1)
        return self.gate * x_j

    def with_statistics(self, x_i, x_j, *_):
        return self.norm(x_j - x_i).relu()

    def changing_its_state(self, x_i, x_j, *_):
        m = x_j + self.offset
        self.offset.mul_(2)
        return m

    def changing_its_arguments(self, x_i, x_j, e, *_):
        before = x_j + e
        x_j += x_i
        e *= 2
        return before + x_j.relu_() + e

    def changing_a_view(self, x_i, x_j, *_):
        m = x_j + x_i
        whole, part = m + 1, m[:, :2]
        m[:, 1:3] *= 2
        part.add_(1)
        m[::2].zero_()
        return m + whole

    def changing_a_temporary(self, x_i, x_j, *_):
        noise = torch.ones(EDGES, 1, device=x_j.device)
        m = x_j + noise
        noise.zero_()
        return m

    def branching(self, x_i, x_j, *_):
        m = x_j - x_i
        if m.sum() > 0 and float(m.detach().max()) > 1:
            return m * m
        return m[torch.arange(EDGES - 1, -1, -1)]

    def asking_types(self, x_i, x_j, e, index, _):
        is_tensor = isinstance(x_j, Tensor) and torch.is_tensor(e) and isinstance(index, Tensor)
        return x_j * (2 if is_tensor else 3)

    def without_gradients(self, x_i, x_j, *_):
        with torch.no_grad():
            scale = (x_i * x_j).sigmoid()
        return x_j * scale + x_i.data

    def with_a_function(self, x_i, x_j, *_):
        return halved(x_j + x_i)

    def with_a_hidden_function(self, x_i, x_j, *_):
        return HIDDEN[0][0][0](x_j + x_i)

    def checkpointed(self, x_i, x_j, *_):
        m = checkpoint(torch.sin, x_j + x_i, use_reentrant=False)
        return m * x_j

    def differentiating(self, x_i, x_j, *_):
        d = x_j - x_i
        return torch.autograd.grad(d.sin().sum(), d, create_graph=True)[0]

    def through_numpy(self, x_i, x_j, *_):
        return x_j * torch.as_tensor(x_i.detach().cpu().numpy()).to(x_j)

    def with_fresh_arrays(self, x_i, x_j, *_):
        out = torch.zeros_like(x_j)
        out += x_j.new_ones(x_j.size(0), 1).expand_as(x_i) * functional.normalize(x_j)
        return torch.where(out > 0, out, x_i.T.T)


FORMULAS = [name for name in vars(Formulas) if not name.startswith("_")]
for _name in FORMULAS:
    globals()[_name] = type(_name, (Own,), {"formula": vars(Formulas)[_name]})


def outcome(layer, x, edges, e):
    copies = x * 1, e * 1
    out = layer(copies[0], edges, copies[1])
    leaves = x, e, *layer.parameters()
    grads = torch.autograd.grad(out.sin().sum(), leaves, allow_unused=True, materialize_grads=True)
    return out, grads, copies, layer.state_dict(), getattr(layer, "seen", 0)


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("aggr", ["mean", "max"])
def test_a_message_means_what_it_meant(name, aggr, device):
    ours, theirs = twins(globals()[name](aggr), device)
    for _ in range(3):
        given = inputs(device)
        assert_close(outcome(ours, *given), outcome(theirs, *given))
    assert ours.calls == theirs.calls and all(type(x) is Tensor for x in ours.seen)
    assert not ew.pyg.report(ours)[0].reason
    if name != "differentiating":
        with torch.inference_mode():
            assert_close(*[layer(given[0], given[1], given[2].clone()) for layer in (ours, theirs)])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", sorted({*FORMULAS} - {"differentiating", "with_a_hidden_function"})
)
def test_so_does_a_compiled_one(name):
    torch.compiler.reset()
    ours, theirs = twins(globals()[name](), "cpu")
    is_whole = name in FORMULAS[:4]
    ours.compile(backend="aot_eager", fullgraph=is_whole, dynamic=is_whole)
    given = inputs()
    assert_close(outcome(ours, *given), outcome(theirs, *given))


@pytest.mark.parametrize("name", FORMULAS[:4])
def test_second_derivatives_torch_func_and_autocast(name):
    ours, theirs = twins(globals()[name](), "cpu")
    x, edges, e = inputs()
    found = []
    for layer in (ours, theirs):
        force = torch.autograd.grad(layer(x, edges, e).square().sum(), x, create_graph=True)[0]
        tangent = torch.func.jvp(lambda x, f=layer: f(x, edges, e), (x,), (x.cos(),))[1]
        second = torch.autograd.grad(force.square().sum(), (x, e), materialize_grads=True)
        found.append((second, tangent))
    assert_close(*found)
    with torch.autocast("cpu", torch.bfloat16):
        halves = [layer.float()(x.float(), edges, e.float()) for layer in (ours, theirs)]
    assert_close(*halves, rtol=0.05, atol=0.05)


def test_the_report_says_what_is_fused_and_stored():
    layers = {name: globals()[name]() for name in ("gated", "with_statistics", "with_a_function")}
    layers["parts"] = Tutorial(decomposed_layers=2)
    model = ew.pyg.accelerate(torch.nn.ModuleDict(layers).double())
    x, edges, e = inputs()
    for name, layer in layers.items():
        layer(x, edges, *[e][: name != "parts"])
    model["late"] = nn.GCNConv(2, 2)
    assert str(ew.pyg.report(model)).splitlines() == [
        "gated (gated): accelerated",
        "  fused: linear, add, sigmoid, mul, sum",
        "  stored for each edge: nothing",
        "with_statistics (with_statistics): accelerated",
        "  fused: sub, sum",
        "  stored for each edge: [6] of float64, because batch_norm reads its rows",
        "  stored for each edge: [6] of float64, because it is the result of batch_norm",
        "with_a_function (with_a_function): accelerated",
        "  fused: sum",
        "  stored for each edge: [6] of float64, because it calls the autograd.Function Halved",
        "parts (Tutorial): accelerated, but not its latest call: it is decomposed",
        "late (GCNConv): left as it is: accelerate has not been called on it",
    ]


@pytest.mark.parametrize("name", FORMULAS[:3])
def test_nothing_as_large_as_the_messages_is_saved(name):
    layer, sizes = ew.pyg.accelerate(globals()[name]().double()), []
    x, edges, e = inputs()
    layer(x, edges, e).sum().backward()
    with torch.autograd.graph.saved_tensors_hooks(lambda y: sizes.append(y) or y, lambda y: y):
        layer(x, edges, e)
    assert all(y is e or y.numel() < EDGES * WIDTH for y in sizes) and sizes


def test_what_a_layer_keeps_gets_its_gradient():
    found, given = [], inputs()
    for layer in twins(globals()["keeping"](), "cpu"):
        out = layer(*given)
        found.append((layer.gate, torch.autograd.grad(out.sin().sum(), layer.gate)))
        assert type(layer.gate) is Tensor
    assert_close(*found)


def test_inputs_may_change_before_the_backward_pass():
    class Residual(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.GINEConv(torch.nn.Tanh())

        def forward(self, x, edges, e):
            x += self.conv(x, edges, e)
            e += 1
            return x

    ours, theirs = twins(Residual(), "cpu")
    for _ in range(3):
        given = inputs()
        assert_close(outcome(ours, *given), outcome(theirs, *given))


@pytest.mark.parametrize("name", ["gated", "attending"])
def test_hooks_and_explainers(name):
    given, found = inputs(), []
    for layer in twins(globals()[name](), "cpu"):
        seen, mask = [], torch.linspace(-1, 1, EDGES, dtype=torch.float64).requires_grad_()
        layer.register_propagate_forward_pre_hook(lambda _, a: (a[0].flip(0), a[1], a[2]))
        layer.register_message_forward_pre_hook(lambda _, a: {**a[0], "x_j": a[0]["x_j"] * 2})
        layer.register_message_forward_hook(lambda _, __, m, seen=seen: seen.append(m))
        layer.register_aggregate_forward_hook(lambda _, __, y: y + 1)
        layer.register_propagate_forward_hook(lambda _, a, y: y * a[1][0])
        set_masks(layer, mask, given[1])
        out = layer(*given)
        found.append((out, seen, torch.autograd.grad(out.sin().sum(), (mask, seen[0]))))
    assert_close(*found)


def test_hooks_on_its_modules_see_tensors():
    given, found = inputs(), []
    for layer in twins(globals()["gated"](), "cpu"):
        seen = []
        layer.lin.register_full_backward_hook(lambda _, a, b, seen=seen: seen.append((a, b)))
        found.append((outcome(layer, *given), seen))
    assert_close(*found)


class Tutorial(nn.MessagePassing):
    def forward(self, x, edge_index):
        edge_index, _ = add_self_loops(edge_index, num_nodes=x.size(0))
        row, col = edge_index
        roots = degree(col, x.size(0), dtype=x.dtype).pow(-0.5)
        return self.propagate(edge_index, x=x, norm=roots[row] * roots[col])

    def message(self, x_j, norm):
        return norm.view(-1, 1) * x_j


class Subclass(nn.GCNConv):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index).tanh()

    def message(self, x_j, edge_weight):
        return super().message(x_j, edge_weight).sin()


class OwnPropagate(nn.MessagePassing):
    def forward(self, x, edge_index):
        return self.propagate(edge_index, x=x)

    def propagate(self, edge_index, **given):
        return super().propagate(edge_index.flip(0), **given) * 2

    def message(self, x_i, x_j):
        return x_i * x_j, x_j

    def aggregate(self, inputs, index, dim_size):
        out = inputs[0].new_zeros(dim_size, WIDTH).index_add_(0, index, inputs[0])
        return out + scatter(inputs[1], index, 0, dim_size, "min")

    def update(self, inputs, x):
        return inputs + x


@pytest.mark.parametrize(
    "make", [Tutorial, lambda: Subclass(WIDTH, 2), OwnPropagate, lambda: nn.APPNP(3, 0.1)]
)
def test_edges_that_a_layer_derives_are_built_once(make, device, monkeypatch):
    monkeypatch.setattr(ew._torch.graphs, "LARGE", 0)
    ours, theirs = twins(make(), device)
    x, edges, _ = inputs(device)
    for is_new in (True, False, True, False):
        if is_new:
            edges.copy_(edges.roll(1, 1).flip(0))
        assert bool(builds(lambda: assert_close(ours(x, edges), theirs(x, edges)))) == is_new
    assert_close(ours(x, ew.Graph.from_edge_index(edges, NODES)), theirs(x, edges))
    report = ew.pyg.report(ours)[0]
    assert report.fused and not report.stored
    for clone in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        assert type(clone) is type(ours)
        assert_close(clone(x, edges), theirs(x, edges))


class Plain(nn.MessagePassing):
    def forward(self, x, edge_index, log):
        return self.propagate(edge_index, x=x, log=log)

    def message(self, x_i, x_j, log):
        log()
        return x_i.sin() * x_j


class Indexing(Plain):
    def message(self, x_j, edge_index_j, log):
        log()
        return x_j * torch.ones(NODES, 1, device=x_j.device).take(edge_index_j)[:, None]


@pytest.mark.parametrize(("kind", "before"), [(Plain, 0), (Indexing, 1)])
@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_the_wait_for_a_graph_comes_after_a_message_that_reads_no_index(
    kind, before, flow, device, monkeypatch
):
    ours, theirs = twins(kind(flow=flow), device)
    x, edges, _ = inputs(device)
    found, seen, own = [], [], graphs.graph_of
    monkeypatch.setattr(graphs, "graph_of", lambda *given: found.append(0) or own(*given))
    for _ in range(2):
        found.clear()
        outs = ours(x, edges, lambda: seen.append(len(found))), theirs(x, edges, int)
        assert_close(*[(y, torch.autograd.grad(y.sum(), x)) for y in outs])
        assert len(found) == 1
        edges.data[0] = edges[0].roll(1)
    assert seen == [before] * 2
    edges.data[0, 3] = NODES
    with pytest.raises(IndexError, match=r"\[3\] is 9"):
        ours(x, edges, int)


class Pooling(torch.nn.Module):
    def forward(self, x, batch):
        pools = global_max_pool(x, batch), nn.global_mean_pool(x, batch, 5)[:3]
        return torch.cat(pools) * SCALE


SCALE = 1


def test_pooling_runs_on_our_kernels_and_globals_stay_live(monkeypatch):
    ours, theirs = twins(Pooling(), "cpu")
    x, batch = torch.randn(1 << 12, 64, requires_grad=True), torch.arange(1 << 12) % 3
    calls, own = [], ew.scatter
    monkeypatch.setattr(ew, "scatter", lambda *a, **k: calls.append(k) or own(*a, **k))
    for scale in (1, 2):
        monkeypatch.setattr(sys.modules[__name__], "SCALE", scale)
        outs = [model(x, batch) for model in (ours, theirs)]
        assert_close(*[(y, torch.autograd.grad(y.sum(), x)) for y in outs])
    assert calls == [{"reduce": "max"}, {"reduce": "mean"}] * 2
    monkeypatch.setattr(sys.modules[__name__], "global_max_pool", nn.global_add_pool)
    assert_close(ours(x, batch), theirs(x, batch), rtol=1e-4, atol=1e-3)


def test_accelerating_one_model_changes_nothing_for_another():
    kinds = nn.MessagePassing, nn.ResGatedGraphConv, nn.aggr.Aggregation, Tutorial
    other, model = nn.ResGatedGraphConv(WIDTH, 2).double(), Tutorial()
    places = *kinds, *[sys.modules[kind.__module__] for kind in kinds], pyg.utils, Tensor
    before = [dict(vars(place)) for place in places]
    x, edges, _ = inputs()
    for layer in (copy.deepcopy(other), model):
        ew.pyg.accelerate(layer)(x, edges)
    for place, names in zip(places, before, strict=True):
        assert all(vars(place)[name] is value for name, value in names.items())
    assert builds(lambda: other(x, edges.clone())) == 0
    assert_close(torch.jit.script(other)(x, edges), other(x, edges))


def test_errors_are_pytorchs_own_and_a_bad_index_is_named():
    layer = ew.pyg.accelerate(globals()["gated"]().double())
    x, edges, e = inputs()
    with pytest.raises(RuntimeError, match="must match|cannot be multiplied"):
        layer(x[:, :4], edges, e)
    edges[0, 2] = NODES
    with pytest.raises(IndexError, match=r"src\[2\] is 9"):
        layer(x, edges, e)


def test_a_gpu_leaves_few_messages_to_pyg(device, monkeypatch):
    monkeypatch.setattr(ew.pyg._propagate, "FEWEST_ELEMENTS", 64 * EDGES + 1)
    ours, theirs = twins(globals()["attending"](), device)
    given = inputs(device)
    assert_close(outcome(ours, *given), outcome(theirs, *given))
    assert ("so few" in ew.pyg.report(ours)[0].reason) == (device.type == "cuda")
