"""The stand-in for DGL beside DGL itself."""

import pytest

torch = pytest.importorskip("torch")
real = pytest.importorskip("dgl")

import dgl.nn  # noqa: E402, F401
import dgl.sparse  # noqa: E402, F401
import dgl_cases  # noqa: E402
from dgl_cases import molecules, plain, rand, shop, town, with_gradients  # noqa: E402
from torch import nn  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from edgewise.compat import dgl as ours  # noqa: E402


@pytest.fixture(autouse=True)
def restored_dtype():
    yield
    torch.set_default_dtype(torch.float32)


def agree(program):
    results = []
    for package in (ours, real):
        torch.manual_seed(0)
        torch.set_default_dtype(torch.float64)
        results.append(plain(program(package)))
    assert_close(*results)


@pytest.mark.parametrize("name", [name for name in vars(dgl_cases) if name.startswith("case_")])
def test_programs_agree(name):
    agree(getattr(dgl_cases, name))


TYPES = torch.arange(25) % 3
#: A name, what makes the layer, and its further arguments.
LAYERS = [
    *[
        ("GraphConv", (4, out, norm), {})
        for out in (2, 6)
        for norm in ("both", "left", "right", "none")
    ],
    ("GraphConv", (4, 2, "both", True, False, torch.tanh), {"edge_weight": (25,)}),
    ("GraphConv", (4, 4, "right", False), {"edge_weight": (25, 4)}),
    ("GraphConv", (4, 3, "both", False), {"weight": (4, 3)}),
    *[
        ("SAGEConv", (4, out, how), more)
        for out, more in ((2, {}), (6, {"edge_weight": (25, 1)}))
        for how in ("mean", "gcn", "pool", "lstm")
    ],
    ("GATConv", (4, 3, 2), {"get_attention": True}),
    ("GATConv", (4, 3, 2, 0, 0, 0.1, True, torch.tanh), {"edge_weight": (25,)}),
    ("GATConv", (4, 2, 2, 0, 0, 0.2, True), {}),
    ("GATv2Conv", (4, 3, 2, 0, 0, 0.1, True), {"get_attention": True}),
    ("GATv2Conv", (4, 2, 2, 0, 0, 0.2, True, None, False, True, True), {}),
    ("GINConv", (lambda: nn.Linear(4, 2), "max", 0.5, True), {"edge_weight": (25,)}),
    ("GINEConv", (None, 0.5), {"edge_feat": (25, 4)}),
    *[
        ("NNConv", (4, 2, lambda: nn.Linear(3, 8), how, True), {"efeat": (25, 3)})
        for how in ("mean", "max")
    ],
    *[("EdgeConv", (4, 3, norms), {}) for norms in (False, True)],
    ("RelGraphConv", (4, 6, 3), {"etypes": TYPES, "norm": (25, 1)}),
    ("RelGraphConv", (4, 6, 3, "basis", 2, True, torch.tanh, True, 0, True), {"etypes": TYPES}),
    ("RelGraphConv", (4, 6, 3, "bdd", 2), {"etypes": TYPES}),
    *[
        ("HGTConv", (4, n, 2, 2, 3, 0, True), {"ntype": torch.arange(7) % 2, "etype": TYPES})
        for n in (2, 3)
    ],
]
ON_WHOLE_GRAPHS = [
    *[
        (name, given, more)
        for more in ({}, {"edge_weight": (25,)})
        for name, given in (("APPNPConv", (3, 0.1)), ("SGConv", (4, 2, 2)))
    ],
    ("ChebConv", (4, 2, 4), {"lambda_max": [1.5]}),
    ("GatedGraphConv", (4, 6, 2, 3), {"etypes": TYPES}),
    ("GatedGraphConv", (4, 4, 2, 1), {}),
]
POOLS = [
    *[(f"{name}Pooling", ()) for name in ("Sum", "Avg", "Max")],
    ("SortPooling", (3,)),
    ("GlobalAttentionPooling", (lambda: nn.Linear(4, 1), lambda: nn.Linear(4, 2))),
    ("Set2Set", (4, 2, 2)),
    ("WeightAndSum", (4,)),
    ("SetTransformerEncoder", (4, 2, 3, 5, 2)),
    ("SetTransformerEncoder", (4, 2, 3, 5, 1, "isab", 2)),
    ("SetTransformerDecoder", (4, 2, 3, 5, 1, 2)),
]


def run(package, name, given, g, x, more):
    """With trained weights, so that no bias is 0. Their first values agree too."""
    torch.set_default_dtype(torch.float32)
    given = [own() if getattr(own, "__name__", "") == "<lambda>" else own for own in given]
    # DGL's set transformers run only in f32.
    dtype = torch.float32 if name.startswith("SetTransformer") else torch.float64
    layer = getattr(package.nn, name)(*given).to(dtype)
    torch.set_default_dtype(dtype)
    x = x.to(dtype) if dtype is torch.float32 else x
    first = {key: own.clone() for key, own in layer.state_dict().items()}
    torch.manual_seed(1)
    layer.load_state_dict({key: torch.rand(first[key].shape) - 0.4 for key in sorted(first)})
    more = {key: rand(*own) if isinstance(own, tuple) else own for key, own in more.items()}
    inputs = [
        *(x if isinstance(x, tuple) else [x]),
        *[own for _, own in sorted(layer.named_parameters())],
    ]
    inputs += [own for own in more.values() if getattr(own, "requires_grad", False)]
    return first if dtype is torch.float64 else [], with_gradients(layer(g, x, **more), inputs)


@pytest.mark.parametrize(("name", "given", "more"), LAYERS + ON_WHOLE_GRAPHS)
def test_layers_agree(name, given, more):
    agree(lambda dgl: run(dgl, name, given, town(dgl), rand(7, 4), more))


@pytest.mark.parametrize(("name", "given", "more"), LAYERS)
def test_layers_agree_on_blocks(name, given, more):
    def program(dgl):
        g = dgl.create_block((torch.randint(7, (25,)), torch.randperm(25) % 3), 7, 3)
        inputs = [rand(7, 4), (rand(7, 4), rand(3, 4))][
            : 1 if "Rel" in name or "HGT" in name else 2
        ]
        return [run(dgl, name, given, g, x, more) for x in inputs]

    agree(program)


@pytest.mark.parametrize(("name", "given"), POOLS)
def test_pools_agree(name, given):
    agree(lambda dgl: run(dgl, name, given, molecules(dgl), rand(12, 4), {}))


def test_other_modules_agree():
    def program(dgl):
        h, g, w, found = shop(dgl), town(dgl), rand(25), []
        x = h.ndata["x"]
        for how in ("sum", "stack", lambda parts, name: parts[0] * len(name)):
            layers = {kind[1]: dgl.nn.GraphConv(4, 2) for kind in h.canonical_etypes}
            layer = dgl.nn.HeteroGraphConv(
                layers | {dgl_cases.BUYS: dgl.nn.SAGEConv(4, 2, "mean")}, how
            )
            more = {"likes": {"edge_weight": rand(7)}}
            found += [layer.state_dict(), layer(h, x, mod_kwargs=more), layer(dgl.to_block(h), x)]
        for how in (None, "basis", "bdd"):
            found.append(dgl.nn.TypedLinear(4, 6, 3, how, 2)(rand(25, 4), TYPES))
        found += [
            with_gradients(dgl.nn.EdgeWeightNorm(how, 0.1)(g, w), [w]) for how in ("both", "right")
        ]
        found.append(dgl.nn.GATConv(4, 3, 2)(g, rand(7, 5, 4), get_attention=True))
        return found, dgl.nn.HeteroLinear({"user": 4}, 2)({"user": x["user"]})

    agree(program)


def test_autocast_in_the_pytorch_that_dgl_needs():
    layer, x = ours.nn.TypedLinear(4, 2, 3), torch.ones(25, 4)
    with torch.autocast("cpu", torch.bfloat16):
        found = layer(x, TYPES)
    assert_close(found, layer.bfloat16()(x.bfloat16(), TYPES))


@pytest.mark.parametrize("formats", [None, "csr", "csc", ["csr", "csc", "coo"]])
def test_files_go_both_ways(formats, tmp_path):
    graphs = [
        [town(dgl, idtype=torch.int32), shop(dgl), dgl.graph(([], []), num_nodes=2)]
        for dgl in (ours, real)
    ]
    labels = {
        str(x): torch.ones(2, 0 if x is torch.int8 else 3, dtype=x)
        for x in (torch.int8, torch.half, torch.bool)
    }
    for package, own in zip((ours, real), graphs, strict=True):
        path = str(tmp_path / f"{package.__name__}.bin")
        package.save_graphs(path, own, labels, formats)
        assert_close(plain(ours.load_graphs(path)), plain(real.load_graphs(path)))
        assert_close(plain(ours.load_graphs(path, [1, 0])[0]), plain(own[1::-1]))


def test_a_data_set_finds_the_same_folders(tmp_path):
    def program(dgl):
        class Own(dgl.data.DGLDataset):
            def process(self):
                self.steps = 1

        own = Own("name", "file:///own", str(tmp_path), hash_key=(1, "a"))
        parts = dgl.data.split_dataset(range(11), shuffle=True, random_state=3)
        return (
            own.raw_path,
            own.save_path,
            own.hash,
            own.steps,
            [[int(n) for n in x.indices] for x in parts],
        )

    agree(program)
