"""An accelerated layer is the user's layer: seeded draws of layers, inputs and meddling, each run
beside plain PyG."""

import copy
import functools
import math
import pickle
import random
import sys

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric")

from torch.autograd import forward_ad  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch_geometric import nn  # noqa: E402
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks  # noqa: E402

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*([Ss]parse|scatter|backward hook)"),
    pytest.mark.usefixtures("always_fused"),
]

NODES, WIDTH, TYPES = 7, 4, 3
YES_NO = [False, True]
FLOWS = ["source_to_target"] * 3 + ["target_to_source"]
AGGREGATIONS = ["add", "mean", "max", "min"]
ATTENDING = {"heads": [1, 2], "concat": YES_NO, "edge_dim": [None, 2], "bias": YES_NO}
LOOPED = ATTENDING | {
    "add_self_loops": YES_NO,
    "fill_value": ["mean", "add", "max", "mul", 0.5],
    "residual": YES_NO,
    "negative_slope": [0.2, -0.5],
}
SIZES = (WIDTH, 2)
#: The arguments, and the values that each option takes.
KINDS = {
    "GCNConv": (
        SIZES,
        {
            "aggr": AGGREGATIONS,
            "improved": YES_NO,
            "cached": YES_NO,
            "normalize": [True, True, False],
            "add_self_loops": [None, None, False],
            "bias": YES_NO,
        },
    ),
    "LGConv": ((), {"aggr": AGGREGATIONS, "normalize": YES_NO}),
    "GraphConv": (SIZES, {"aggr": AGGREGATIONS, "bias": YES_NO}),
    "SAGEConv": (
        SIZES,
        {"aggr": AGGREGATIONS, "normalize": YES_NO, "root_weight": YES_NO, "project": YES_NO},
    ),
    "GINConv": ((torch.nn.Tanh(),), {"aggr": AGGREGATIONS, "eps": [0, 0.3], "train_eps": YES_NO}),
    "GATConv": (SIZES, LOOPED),
    "GATv2Conv": (SIZES, LOOPED | {"share_weights": YES_NO}),
    "TransformerConv": (SIZES, ATTENDING | {"beta": YES_NO, "root_weight": YES_NO}),
    "RGCNConv": (
        (*SIZES, TYPES),
        {"aggr": ["add", "mean"], "num_bases": [None, 2], "root_weight": YES_NO},
    ),
}
BIPARTITE = ("GraphConv", "SAGEConv", "GINConv", "GATConv", "GATv2Conv", "TransformerConv")
WEIGHTED = ("GCNConv", "LGConv", "GraphConv")


class Case:
    """A layer twice, and its arguments."""

    def __init__(self, kind, seed, device):
        self.kind, self.device, self.random = kind, device, random.Random(f"{kind} {seed}")
        torch.manual_seed(seed)
        arguments, choices = KINDS[kind]
        self.options = {name: self.random.choice(of) for name, of in choices.items()}
        self.options["flow"] = self.random.choice(FLOWS)
        self.theirs = getattr(nn, kind)(*arguments, **self.options).to(device, torch.float64)
        self.ours = ew.pyg.accelerate(copy.deepcopy(self.theirs))
        self.layers = self.ours, self.theirs
        pair = kind in BIPARTITE and self.options["flow"] == FLOWS[0] and self.chance(0.3)
        targets = NODES - 2 if pair else NODES
        self.x = (self.values(NODES, WIDTH), self.values(targets, WIDTH))
        self.x = self.x if pair else self.x[0]
        self.edges = self.draw_edges(targets)
        self.data, count = None, self.edges.shape[1]
        if kind in WEIGHTED and self.chance(0.6):
            self.data = (self.values(count).detach().abs() + 0.1).requires_grad_(self.chance(0.5))
        elif self.options.get("edge_dim"):
            self.data = self.values(count, 2)
        elif kind == "RGCNConv":
            self.data = torch.randint(TYPES, (count,), device=device)

    def chance(self, share):
        return self.random.random() < share

    def values(self, *shape):
        return torch.randn(shape, dtype=torch.float64, device=self.device, requires_grad=True)

    def draw_edges(self, targets):
        """With loops and repeats, but no ties for a maximum, and on a GPU one loop a node."""
        pairs = [(self.random.randrange(NODES), self.random.randrange(targets)) for _ in range(14)]
        pairs += [(1, 1), (0, 1), (0, 1), (1, 1), (2, 2)]
        if self.options.get("aggr") in ("max", "min") or self.device.type == "cuda":
            pairs = list(dict.fromkeys(pairs))
        self.random.shuffle(pairs)
        return torch.tensor(pairs, device=self.device).T.contiguous()

    def outcome(self, layer, gradients):
        data = () if self.data is None else (self.data,)
        out = layer(self.x, self.edges, *data)
        given = [*(self.x if isinstance(self.x, tuple) else [self.x]), *data, *layer.parameters()]
        leaves = [leaf for leaf in given if leaf.requires_grad]
        if not gradients or not leaves or not out.requires_grad:
            return out
        found = torch.autograd.grad(out.sin().sum(), leaves, retain_graph=True, allow_unused=True)
        return out, [
            torch.zeros_like(x) if g is None else g for g, x in zip(found, leaves, strict=True)
        ]

    def check(self, gradients=True):
        """Returns why the latest call went to PyG."""
        assert_close(
            *(self.outcome(layer, gradients) for layer in (self.ours, self.theirs)),
            equal_nan=True,
            msg=lambda text: f"{self.kind} {self.options}: {text}",
        )
        return ew.pyg.report(self.ours)[0].reason


def cases(kind, count, device):
    return (Case(kind, seed, torch.device(device)) for seed in range(count))


@pytest.mark.parametrize("kind", KINDS)
def test_options_loops_and_repeats(kind, device, small_graphs):
    reasons = [case.check() or case.check() for case in cases(kind, 40, device)]
    assert reasons.count("") >= 20


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("where", ["features", "edge data"])
def test_values_that_are_not_finite(kind, where):
    for case in cases(kind, 40, "cpu"):
        target = case.x if where == "features" else case.data
        target = case.random.choice(target) if isinstance(target, tuple) else target
        if target is not None and target.is_floating_point():
            spot = case.random.randrange(target.numel())
            target.detach().view(-1)[spot] = case.random.choice([math.inf, -math.inf, math.nan])
        case.check(gradients=False)


def result_or_error(case, layer):
    try:
        return case.outcome(layer, gradients=False)
    except (RuntimeError, ValueError, AssertionError, IndexError):
        return None


def sparse_features(case):
    if not isinstance(case.x, tuple):
        case.x = case.x.detach().to_sparse()


def one_weight(case):
    if case.kind in WEIGHTED:
        case.data = case.values(1).abs()


def weights_as_a_column(case):
    if case.kind in WEIGHTED and case.data is not None:
        case.data = case.data[:, None]


def integer_weights(case):
    if case.kind in WEIGHTED:
        case.data = case.edges[0] + 1


def small_edge_index(case):
    case.edges = pyg.EdgeIndex(case.edges[:, case.edges.amax(0) < 4])
    case.data = None if case.data is None else case.data[: case.edges.shape[1]]
    case.edges.get_sparse_size()


def sorted_edge_index(case):
    case.edges = pyg.EdgeIndex(case.edges).sort_by("col")[0]


def nodes_on_the_first_axis(case):
    if case.kind in WEIGHTED:
        case.x = case.values(NODES, case.edges.shape[1], WIDTH)
        for layer in case.layers:
            layer.node_dim = 0


def batch_axis(case):
    case.x = case.values(2, NODES, WIDTH)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "change",
    [
        sparse_features,
        one_weight,
        weights_as_a_column,
        integer_weights,
        small_edge_index,
        sorted_edge_index,
        nodes_on_the_first_axis,
        batch_axis,
    ],
)
def test_whatever_inputs_pyg_takes(kind, change):
    for case in cases(kind, 8, "cpu"):
        change(case)
        expected = result_or_error(case, case.theirs)
        if expected is not None:
            assert_close(case.outcome(case.ours, gradients=False), expected)


def doubled(function):
    @functools.wraps(function)
    def twice(*arguments, **keywords):
        return 2 * function(*arguments, **keywords)

    return twice


def double(_, __, out):
    return 2 * out


MEDDLING = {
    "aggregation hook": lambda layer: layer.aggr_module.register_forward_hook(double),
    "aggregation backward hook": lambda layer: layer.aggr_module.register_full_backward_hook(
        lambda _, grads, __: tuple(None if g is None else 2 * g for g in grads)
    ),
    "aggregation forward": lambda layer: setattr(
        layer.aggr_module, "forward", doubled(layer.aggr_module.forward)
    ),
    "another aggregation": lambda layer: setattr(layer, "aggr_module", nn.aggr.VarAggregation()),
    **{
        f"{step} hook": lambda layer, step=step: getattr(layer, f"register_{step}_forward_hook")(
            double
        )
        for step in ("propagate", "message", "aggregate")
    },
    **{
        f"own {step}": lambda layer, step=step: setattr(layer, step, doubled(getattr(layer, step)))
        for step in ("propagate", "message", "aggregate", "update", "edge_updater")
    },
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("meddling", MEDDLING)
def test_hooks_and_patches_of_a_layer(kind, meddling, small_graphs):
    for case in cases(kind, 3, "cpu"):
        case.check()
        for layer in case.layers:
            MEDDLING[meddling](layer)
        assert not case.check()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "target", ["forward", "message", "aggregate", "aggregation", "all modules"]
)
def test_patches_of_a_class(kind, target, monkeypatch, request, small_graphs):
    case = Case(kind, 0, torch.device("cpu"))
    case.check()
    if target == "all modules":
        hook = torch.nn.modules.module.register_module_forward_hook(double)
        request.addfinalizer(hook.remove)
    else:
        owner = type(case.theirs.aggr_module if target == "aggregation" else case.theirs)
        name = "forward" if target == "aggregation" else target
        monkeypatch.setattr(owner, name, doubled(getattr(owner, name)))
    case.check()


def test_a_patched_helper(monkeypatch):
    ours, x = ew.pyg.accelerate(nn.LGConv()), torch.tensor([[1.0], [10]])
    module = sys.modules[nn.LGConv.__module__]
    monkeypatch.setattr(module, "gcn_norm", lambda edges, *_, **__: (edges, torch.tensor([3.0])))
    assert ours(x, torch.tensor([[0], [1]])).flatten().tolist() == [0, 3]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("change", ["hook", "bias", "wrap"])
def test_meddling_with_the_linear_layers(kind, change):
    for case in cases(kind, 8, "cpu"):
        for layer in case.layers:
            for name, linear in list(layer.named_children()):
                if isinstance(linear, nn.Linear) and change == "hook":
                    linear.register_forward_hook(lambda _, __, out: out.sin())
                elif isinstance(linear, nn.Linear) and change == "bias":
                    linear.bias = torch.nn.Parameter(torch.ones_like(linear.weight[:, 0]))
                elif isinstance(linear, nn.Linear):
                    setattr(layer, name, torch.nn.Sequential(linear, torch.nn.Tanh()))
        case.check()


COPIES = {
    "itself": lambda layer: layer,
    "deepcopy": copy.deepcopy,
    "pickle": lambda layer: pickle.loads(pickle.dumps(layer)),
}


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "RGCNConv"])
@pytest.mark.parametrize("copying", COPIES)
def test_explainers_on_copies(kind, copying):
    for case in cases(kind, 8, "cpu"):
        case.data = None if case.data is None else case.data.detach()
        before = case.check()
        case.ours = COPIES[copying](case.ours)
        mask = torch.rand(case.edges.shape[1], dtype=torch.float64)
        for layer in (case.ours, case.theirs):
            set_masks(layer, mask, case.edges, apply_sigmoid=False)
        if result_or_error(case, case.theirs) is not None:
            assert not case.check()
        for layer in (case.ours, case.theirs):
            clear_masks(layer)
        assert case.check() == before


@pytest.mark.parametrize("kind", WEIGHTED)
def test_forward_mode_and_torch_func(kind):
    case = Case(kind, 1, torch.device("cpu"))
    weights, found = case.values(case.edges.shape[1]).detach().abs(), []
    for layer in case.layers:
        layer.cached = False
        layer(case.x, case.edges, weights)
        with forward_ad.dual_level():
            dual = forward_ad.make_dual(weights, weights.cos())
            tangent = forward_ad.unpack_dual(layer(case.x, case.edges, dual)).tangent
        grad = torch.func.grad(lambda w, f=layer: f(case.x, case.edges, w).sum())(weights)
        found.append((tangent, grad))
    assert_close(*found, equal_nan=True)


@pytest.mark.parametrize(("aggr", "x"), [("max", -4), ("min", 4), ("mean", 3), ("sum", math.inf)])
def test_an_existing_loop_is_the_only_one(aggr, x, device):
    layer = ew.pyg.accelerate(nn.GCNConv(1, 1, aggr=aggr, bias=False)).to(device)
    torch.nn.init.ones_(layer.lin.weight)
    edges = torch.zeros(2, 1, dtype=torch.int64, device=device)
    assert layer(torch.full((1, 1), float(x), device=device), edges).item() == x


@pytest.mark.parametrize("use", [None, False, True])
def test_rgcn_takes_the_mean_that_pyg_would(use, monkeypatch):
    monkeypatch.setattr(pyg.backend, "use_segment_matmul", use)
    for case in cases("RGCNConv", 12, "cpu"):
        assert not case.check()


def test_an_older_pyg_is_refused_by_name(python):
    script = """
import torch_geometric, edgewise
torch_geometric.__version__ = "2.5.3"
try:
    edgewise.pyg
except ImportError as error:
    print(error)
"""
    assert "needs torch_geometric 2.6 or later, but 2.5.3" in python("-c", script).stdout
