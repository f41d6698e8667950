"""Heterogeneous, temporal and link loaders, beside PyG's where the draw is determined."""

import copy

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric")

from torch.testing import assert_close  # noqa: E402
from torch_geometric.data import Data, HeteroData  # noqa: E402
from torch_geometric.sampler import NegativeSampling  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*([Ss]parse|reverse|fork|worker)")
SIZES = {"user": 30, "item": 20, "tag": 7}
BUYS, BOUGHT = ("user", "buys", "item"), ("item", "rev_buys", "user")
KNOWS, MARKS = ("user", "knows", "user"), ("tag", "marks", "item")


def random_edges(sources, destinations, count):
    chosen = torch.randperm(sources * destinations)[:count]
    return torch.stack([chosen % sources, chosen // sources])


def shop(times=None):
    """Times never tie. Tags have none."""
    data = HeteroData()
    for kind, count in SIZES.items():
        data[kind].x = torch.randn(count, 4)
        if times == "nodes" and kind != "tag":
            data[kind].time = torch.randperm(count) * (600 // count)
    for kind, count in ((BUYS, 90), (KNOWS, 60), (MARKS, 11)):
        data[kind].edge_index = random_edges(SIZES[kind[0]], SIZES[kind[2]], count)
    data[BOUGHT].edge_index = data[BUYS].edge_index.flip(0)
    for kind, store in data.edge_items():
        store.edge_attr = torch.rand(store.num_edges)
        if times == "edges" and kind != MARKS:
            store.time = torch.randperm(600)[: store.num_edges]
    return data


def town(times=None):
    return Data(**{name: x for kind in ("user", KNOWS) for name, x in shop(times)[kind].items()})


def theirs(name, *given, **options):
    if not (pyg.typing.WITH_PYG_LIB and pyg.typing.WITH_TORCH_SPARSE):
        pytest.skip("PyG samples with pyg-lib and torch_sparse")
    return getattr(pyg.loader, name)(*given, **options)


def described(batch):
    """All that does not depend on the order of nodes and edges."""
    found = {}
    is_typed = isinstance(batch, HeteroData)

    def nodes(kind, at=slice(None)):
        store = batch[kind] if is_typed else batch
        trees = store.batch if "batch" in store else torch.zeros_like(store.n_id)
        return torch.stack([store.n_id, trees], -1)[at]

    for store in batch.stores[is_typed:]:
        key = store._key if is_typed else None
        first, second = (key[0], key[2]) if isinstance(key, tuple) else (key, key)
        own = found[key] = {"keys": sorted(store.keys())}
        if "n_id" in store:
            own["nodes"] = sorted(torch.cat([nodes(key), store.x], 1).tolist())
        if "edge_index" in store:
            ends = nodes(first, store.edge_index[0]), nodes(second, store.edge_index[1])
            own["edges"] = sorted(torch.cat(ends, 1).tolist())
        if "edge_label_index" in store:
            src, dst = store.edge_label_index
            own["links"] = nodes(first, src).tolist(), nodes(second, dst).tolist()
        for name in ("input_id", "seed_time", "edge_label", "edge_label_time"):
            own[name] = store[name].tolist() if name in store else None
        for name in ("batch_size", "num_sampled_nodes", "num_sampled_edges"):
            own[name] = store.get(name)
    return found


def expect_true(batch, data):
    for kind, store in batch.edge_items():
        ends = [batch[kind[2 * end]].n_id[store.edge_index[end]] for end in (0, 1)]
        assert torch.stack(ends).equal(data[kind].edge_index[:, store.e_id])
        assert store.edge_attr.equal(data[kind].edge_attr[store.e_id])
    for kind, store in batch.node_items():
        assert store.x.equal(data[kind].x[store.n_id])


WAYS = [
    (None, {}),
    (None, {"disjoint": True}),
    (None, {"subgraph_type": "bidirectional"}),
    (None, {"subgraph_type": "induced"}),
    *[
        (on, {"time_attr": "time", "temporal_strategy": how})
        for on in ("nodes", "edges")
        for how in ("uniform", "last")
    ],
]


def fanouts_for(data, options):
    own = [2, 1] if options.get("temporal_strategy") == "last" else [-1, -1]
    if isinstance(data, Data):
        return own
    return {BUYS: own, BOUGHT: own, KNOWS: [own[0], 0], MARKS: [-1, -1]}


@pytest.mark.parametrize("make", [shop, town])
@pytest.mark.parametrize(("times", "options"), WAYS)
def test_batches_of_nodes_are_pygs(make, times, options, device):
    data, seeds = make(times), torch.randperm(30)[:12]
    options = options | {"input_nodes": ("user", seeds) if make is shop else seeds, "batch_size": 5}
    if times == "edges" or options.get("temporal_strategy") == "last":
        options["input_time"] = torch.randint(600, (12,))
    fanouts = fanouts_for(data, options)
    ours = ew.pyg.NeighborLoader(copy.copy(data).to(device), fanouts, **options)
    for own, wanted in zip(ours, theirs("NeighborLoader", data, fanouts, **options), strict=True):
        assert described(own) == described(wanted)
        if make is shop and options.get("subgraph_type") != "bidirectional":
            expect_true(own.cpu(), data)


@pytest.mark.parametrize("kind", [BUYS, KNOWS, None])
@pytest.mark.parametrize(("times", "options"), WAYS)
def test_batches_of_links_are_pygs(kind, times, options, device):
    data, links = (shop if kind else town)(times), random_edges(20, 20, 9)
    options = options | {"edge_label_index": (kind, links) if kind else links, "batch_size": 4}
    options["edge_label"] = torch.rand(9)
    if times:
        options["edge_label_time"] = torch.randint(600, (9,))
    fanouts = fanouts_for(data, options)
    ours = ew.pyg.LinkNeighborLoader(copy.copy(data).to(device), fanouts, **options)
    for own, wanted in zip(
        ours, theirs("LinkNeighborLoader", data, fanouts, **options), strict=True
    ):
        assert described(own) == described(wanted)


@pytest.mark.parametrize("times", [None, "nodes", "edges"])
@pytest.mark.parametrize("weighs", [False, True])
@pytest.mark.parametrize(("mode", "amount"), [("binary", 1.5), ("triplet", 1), ("triplet", 3)])
def test_negatives_are_absent_and_early_enough(mode, amount, weighs, times, device):
    data, links = shop(times).to(device), random_edges(30, 20, 40)
    weight = (torch.arange(20) % 2).float() if weighs else None
    options = {"neg_sampling": NegativeSampling(mode, amount, dst_weight=weight), "batch_size": 20}
    if times:
        options |= {"time_attr": "time", "edge_label_time": torch.randint(400, 600, (40,))}
    known = {*map(tuple, links.T.tolist() + data[BUYS].edge_index.T.tolist())}
    for batch in ew.pyg.LinkNeighborLoader(data, [2], (BUYS, links), **options):
        user, item, store = batch["user"], batch["item"], batch[BUYS]
        if mode == "binary":
            assert store.edge_label.tolist() == [1] * 20 + [0] * 30
            (src, dst), until = store.edge_label_index, store.get("edge_label_time")
        else:
            assert item.dst_neg_index.shape == (20, 3)[: 1 + (amount > 1)]
            src, until = user.src_index.repeat(1 + amount), user.get("seed_time")
            dst = torch.cat([item.dst_pos_index, item.dst_neg_index.view(20, -1).T.flatten()])
        pairs = torch.stack([user.n_id[src], item.n_id[dst]]).cpu()
        assert pairs[:, :20].equal(links[:, store.input_id])
        assert not known.intersection(map(tuple, pairs[:, 20:].T.tolist()))
        assert not weighs or (pairs[1, 20:] % 2).all()
        assert (
            not times
            or item.batch[dst].equal(torch.arange(len(dst), device=device) % 20)
            or mode == "binary"
        )
        if times == "nodes":
            assert (item.time[dst] <= until.repeat(4)[: len(dst)])[20:].all()


def test_no_negative_is_an_error():
    data = Data(edge_index=random_edges(3, 3, 9), num_nodes=3)
    for weight in (None, torch.ones(3)):
        how = NegativeSampling("binary", 1, src_weight=weight)
        with pytest.raises(ValueError, match="no negative"):
            next(iter(ew.pyg.LinkNeighborLoader(data, [1], neg_sampling=how)))


@pytest.mark.parametrize("kind", [BUYS, KNOWS])
def test_links_stay_out_of_their_own_batch(kind, device):
    data = shop().to(device)
    data[KNOWS].edge_index[:, 30:] = data[KNOWS].edge_index[:, :30].flip(0)
    reverse = BOUGHT if kind == BUYS else KNOWS
    loaders = [
        ew.pyg.LinkNeighborLoader(data, [-1], kind, batch_size=9, exclude=x) for x in (True, False)
    ]
    for own, whole in zip(*loaders, strict=True):
        links = data[kind].edge_index[:, own[kind].input_id].T.tolist()
        for name in data.edge_types:
            barred = links * (name == kind) + [pair[::-1] for pair in links] * (name == reverse)
            pairs = data[name].edge_index.T.tolist()
            assert own[name].e_id.tolist() == [
                e for e in whole[name].e_id.tolist() if pairs[e] not in barred
            ]


@pytest.mark.parametrize("layout", [None, torch.sparse_csr, torch.sparse_coo])
@pytest.mark.parametrize("make", [shop, town])
def test_data_with_only_adj_t(make, layout):
    if layout is None and not pyg.typing.WITH_TORCH_SPARSE:
        pytest.skip("torch_sparse is not installed")
    data = pyg.transforms.ToSparseTensor("edge_attr", layout=layout)(make())
    batch = next(
        iter(ew.pyg.NeighborLoader(data, [-1], "user" if make is shop else None, batch_size=6))
    )
    own, whole = (x[BOUGHT] if make is shop else x for x in (batch, data))
    sources = (batch["item"] if make is shop else batch).n_id
    assert "edge_index" not in own and type(own.adj_t) is type(whole.adj_t)
    assert_close(own.adj_t.to_dense()[:6], whole.adj_t.to_dense()[:6, sources])
    links = ew.pyg.LinkNeighborLoader(data, [1], BUYS if make is shop else None, batch_size=7)
    assert len(links) == (13 if make is shop else 9)


def test_repeated_seeds_workers_and_built_graphs(device):
    data = shop().to(device)
    layers = {kind: pyg.nn.SAGEConv(4, 3) for kind in data.edge_types}
    model, seeds = pyg.nn.HeteroConv(layers).to(device), torch.tensor([4, 9, 4, 1])
    wanted = model(data.x_dict, data.edge_index_dict)["item"][seeds]
    ew.pyg.accelerate(model)
    for workers in (0, 2)[: 1 + (device.type == "cpu")]:
        (batch,) = ew.pyg.NeighborLoader(
            data, [-1, -1], ("item", seeds), batch_size=4, num_workers=workers
        )
        before = ew.pyg.cache_info().misses
        assert_close(model(batch.x_dict, batch.edge_index_dict)["item"][:4], wanted)
        assert workers or ew.pyg.cache_info().misses == before


def test_drawing_ahead_repeats_and_sees_later_changes(device):
    data = shop().to(device)
    if device.type == "cuda":
        data["item"].x = data["item"].x.cpu().pin_memory()
    loader = ew.pyg.LinkNeighborLoader(
        data, [2], BUYS, neg_sampling_ratio=1, batch_size=9, shuffle=True
    )
    loader._draws_ahead, epochs = True, []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        epochs.append([])
        for batch in loader:
            assert batch["item"].x.cpu().equal(data["item"].x.cpu()[batch["item"].n_id.cpu()])
            data["item"].x += 1
            epochs[-1].append(batch[BUYS].e_id.tolist())
    assert len(epochs[0]) == 10 and epochs[0] == epochs[1] != epochs[2]


def test_what_does_not_fit_is_named():
    data = shop("edges")
    cases = [
        ({}, "input_nodes must name"),
        ({"input_nodes": ("tag", torch.tensor([7]))}, "has 7, but there are 7 nodes of type 'tag'"),
        ({"input_nodes": "tag", "time_attr": "time"}, "input_time and time_attr"),
        ({"input_nodes": "tag", "time_attr": "edge_attr"}, "times must be integers"),
        ({"input_nodes": "tag", "time_attr": "age"}, "time_attr is 'age'"),
        ({"input_nodes": "tag", "temporal_strategy": "first"}, "temporal_strategy"),
        ({"input_nodes": "tag", "colour": 1}, "colour"),
    ]
    for options, words in cases:
        with pytest.raises((ValueError, IndexError, TypeError), match=words):
            next(iter(ew.pyg.NeighborLoader(data, [1], **options)))
    data[MARKS].edge_index[0, 0] = 8
    with pytest.raises(IndexError, match="marks"):
        ew.pyg.NeighborLoader(data, [1], "tag")
