"""The stand-in for DGL where DGL fails, is wrong or is absent; and `install`."""

import pickle
import random
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from dgl_cases import BUYS, molecules, plain, shop, town  # noqa: E402
from torch.testing import assert_close  # noqa: E402

import edgewise as ew  # noqa: E402
from edgewise.compat import dgl  # noqa: E402

fn = dgl.function
PROGRAM = Path(__file__).with_name("dgl_program.py")


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_program_samples_in_workers(start, python):
    assert "trained" in python("-m", "edgewise.compat", PROGRAM, "sage", "cpu", start).stdout


def test_graphsage_on_blocks_on_a_card(python, gpu):
    assert "trained" in python("-m", "edgewise.compat", PROGRAM, "sage", gpu, "").stdout


def test_graphsage_on_blocks_on_a_card_without_kernels(python, gpu, tmp_path):
    for name in ("cuda.so", "hip.so"):
        (tmp_path / name).write_text("damaged")
    program = "-m", "edgewise.compat", PROGRAM, "sage", gpu, ""
    done = python(*program, EDGEWISE_BACKEND_PATH=str(tmp_path), PYTHONWARNINGS="default")
    assert "trained" in done.stdout and "FallbackWarning" in done.stderr


def test_sddmm_under_torchrun(python, device):
    launcher = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"
    printed = python(*launcher, "-m", "edgewise.compat", PROGRAM, "sddmm", device.type).stdout
    assert printed.count("agrees") == 2


def test_relations_on_a_stream_of_the_caller(gpu):
    g, layer = town(dgl, 500, 9000), dgl.nn.RelGraphConv(4, 8, 5)
    x, types, stream = g.ndata["x"], torch.arange(9000) % 5, torch.cuda.Stream()
    with torch.no_grad():
        wanted, g, layer, types = layer(g, x, types), g.to(gpu), layer.to(gpu), types.to(gpu)
        late = torch.zeros(500, 4, device=gpu)
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(10**8)
            found = layer(g, late.copy_(g.ndata["x"]), types).cpu()
    assert_close(found, wanted, atol=1e-4, rtol=1e-4)


def test_install_names_what_is_not_served(python):
    program = """
import sys, edgewise.compat
edgewise.compat.install()
import dgl.function as fn, dgl.nn.pytorch.conv.gatconv, dgl.data.utils
from dgl.nn.functional import edge_softmax
from dgl.base import DGLError
assert dgl.batch.__name__ == "batch" and not hasattr(dgl, "nothing")
for line in sys.argv[1:]:
    try:
        exec(line)
    except (ImportError, AttributeError, NotImplementedError) as fault:
        print(fault)
"""
    lines = {
        "import dgl.distributed": "see edgewise.distributed",
        "import dgl.graphbolt as gb": "dgl.graphbolt is not served",
        "from dgl.data import CoraGraphDataset": "no data set that downloads",
        "from dgl.nn.pytorch import PNAConv": "dgl.nn.PNAConv is not served",
        "dgl.metis_partition": "dgl.metis_partition is not served",
        "dgl.DGLGraph().pin_memory_()": "DGLGraph.pin_memory_ is not served",
        "from torch_cluster import grid_cluster as f; f()": "grid_cluster is not served",
    }
    printed = python("-c", program, *lines).stdout.splitlines()
    assert all(words in line for words, line in zip(lines.values(), printed, strict=True))


def test_nothing_is_replaced_unasked_or_too_late(python):
    program = """
import importlib.util, sys, edgewise.compat.dgl
assert "_names" not in str(importlib.util.find_spec("dgl")) and "dgl" not in sys.modules
sys.modules["torch_sparse"] = sys
try:
    edgewise.compat.install()
except ValueError as fault:
    print(fault)
"""
    assert "torch_sparse is imported already" in python("-c", program).stdout


def test_nodes_without_edges_and_infinities(device):
    g = dgl.graph(([1, 2], [0, 1]), device=device)
    x = g.ndata["x"] = torch.tensor([5, 1, torch.inf], device=device, requires_grad=True)
    g.update_all(fn.copy_u("x", "m"), fn.max("m", "y"))
    assert g.ndata["y"].tolist() == [1, torch.inf, 0]
    assert torch.autograd.grad(g.ndata["y"].sum(), x)[0].tolist() == [0, 1, 1]


def test_sums_of_matrices_have_gradients():
    keys = torch.randint(20, (2, 13))

    def combined(a, b):
        A, B = (
            dgl.sparse.from_coo(k // 4, k % 4, x, (5, 4)) for k, x in zip(keys, (a, b), strict=True)
        )
        return A.coalesce().val, (A - B).val

    values = torch.rand(2, 13, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: combined(*x), values)


def test_a_mean_over_several_types_counts_edges():
    h = shop(dgl)
    h.update_all(fn.copy_u("x", "m"), fn.mean("m", "y"))
    g = dgl.to_homogeneous(h, ["x", "y"])
    assert_close(g.ndata["y"], dgl.ops.copy_u_mean(g, g.ndata["x"]))


def test_a_message_of_ones_own_is_fused(device, monkeypatch):
    g, seen, aggregate = town(dgl, 50, 999).to(device), [], ew.aggregate

    def message(edges):
        return {"m": (edges.src["x"] - edges.dst["x"]).sigmoid() * edges.data["w"]}

    monkeypatch.setattr(ew, "aggregate", lambda m, **how: seen.append(m) or aggregate(m, **how))
    g.update_all(message, fn.sum("m", "y"))
    assert type(seen[0]) is not torch.Tensor
    g.apply_edges(message)
    assert_close(g.ndata["y"], dgl.ops.copy_e_sum(g, g.edata["m"]))


def test_a_message_with_side_effects_runs_once(device):
    g = dgl.graph(([0], [0]), device=device)
    g.ndata["x"], g.edata["w"] = torch.full((2, 1), 3.0, device=device)

    def message(edges):
        m = edges.src["x"] * edges.data["w"]
        edges.data["w"].mul_(2)
        return {"m": m}

    g.update_all(message, fn.sum("m", "y"))
    assert (g.ndata["y"].item(), g.edata["w"].item()) == (9, 6)


def test_a_built_in_message_that_broadcasts_stores_no_rows(monkeypatch):
    g = town(dgl)
    wanted = dgl.ops.copy_e_max(g, dgl.ops.u_mul_e(g, g.ndata["x"], g.edata["w"]))
    monkeypatch.setattr(ew.Expression, "_evaluated", None)
    assert_close(dgl.ops.u_mul_e_max(g, g.ndata["x"], g.edata["w"]), wanted)


def test_what_is_kept_follows_its_inputs(device):
    g, layer = town(dgl).to(device), dgl.nn.RelGraphConv(4, 2, 2).to(device)
    x, types = g.ndata["x"], torch.zeros(25, dtype=torch.long, device=device)
    plain_layer = dgl.nn.GraphConv(4, 2).to(device)
    with torch.inference_mode():
        layer(g, x, types), plain_layer(g, x)
    types.data.fill_(1)
    g.in_degrees().zero_()
    fresh = dgl.graph(g.edges())
    found = layer(g, x, types) + plain_layer(g, x)
    assert_close(found, layer(fresh, x, types) + plain_layer(fresh, x))
    found.sum().backward()


def test_samples_have_their_fan_outs_and_negatives(device):
    torch.manual_seed(0)
    g, loading = town(dgl, 40, 600).to(device), dgl.dataloading
    negatives = loading.negative_sampler.GlobalUniform(2)
    sampler = loading.as_edge_prediction_sampler(
        loading.NeighborSampler([3, 2]), negative_sampler=negatives
    )
    ids, seen = torch.arange(600, device=device), []
    for nodes, pairs, absent, blocks in loading.DataLoader(
        g, ids, sampler, batch_size=256, shuffle=True
    ):
        seen.append(pairs.edata[dgl.EID])
        assert not g.has_edges_between(*[absent.ndata[dgl.NID][x] for x in absent.edges()]).any()
        assert blocks[0].srcdata["x"].equal(g.ndata["x"][nodes])
        for block, fanout in zip(blocks, (3, 2), strict=True):
            assert block.in_degrees().equal(g.in_degrees(block.dstdata[dgl.NID]).clamp(max=fanout))
    assert not torch.cat(seen).equal(ids) and torch.cat(seen).sort()[0].equal(ids)


def test_a_seed_repeats_samples_and_leaves_pytorchs_alone(monkeypatch):
    monkeypatch.setattr("edgewise.compat.dgl._base._draws", None)
    g, sampling, found = town(dgl, 40, 600), dgl.sampling, []
    state = torch.get_rng_state()
    for seed in (1, 1, 2):
        dgl.seed(seed)
        drawn = [
            sampling.sample_neighbors(g, g.nodes(), 2).edata[dgl.EID],
            dgl.dataloading.NeighborSampler([2]).sample(g, g.nodes())[2][0].edata[dgl.EID],
            sampling.random_walk(g, g.nodes(), length=4, restart_prob=0.2)[0],
            sampling.node2vec_random_walk(g, g.nodes(), 2, 2, 4),
            sampling.global_uniform_negative_sampling(g, 30)[0],
        ]
        found.append([x.tolist() for x in drawn])
    assert all(a == b != c for a, b, c in zip(*found, strict=True))
    assert torch.get_rng_state().equal(state)


def test_pickles_name_only_public_modules():
    made = molecules(dgl), dgl.to_block(shop(dgl)), town(dgl).adj(), dgl.nn.GATConv(2, 2, 2)
    text = pickle.dumps(made)
    assert b"._" not in text.replace(b"torch._", b"")
    assert_close(plain(pickle.loads(text)[:3]), plain(made[:3]))


def test_bad_input_is_named(device):
    g, h = town(dgl).to(device), shop(dgl)
    cases = {
        "has 3, but there are 3": lambda: dgl.graph(([3], [0]), num_nodes=3),
        "has -1": lambda: g.subgraph([-1]),
        "given twice": lambda: g.subgraph([1, 1]),
        "has 25, but there are 25": lambda: g.find_edges([25]),
        "needs 7 rows": lambda: g.ndata.update(y=torch.ones(6)),
        "do not broadcast": lambda: dgl.ops.u_add_v(g, torch.ones(7, 2), torch.ones(7, 3)),
        "must be named": lambda: h.edges(),
        "is no edge": lambda: dgl.graph(([0], [1])).edge_ids(1, 0),
        "not in dst_nodes": lambda: dgl.to_block(g, [1]),
        "differs from graph 0": lambda: dgl.batch([h, h[BUYS]]),
        "0-in-degree": lambda: dgl.nn.GraphConv(1, 1)(dgl.graph(([0], [1])), torch.ones(2, 1)),
        "leaves its member": lambda: dgl.unbatch(dgl.graph(([0], [1])), [1, 1], [1, 0]),
    }
    for words, run in cases.items():
        with pytest.raises(dgl.DGLError, match=words):
            run()


def test_damaged_files_get_an_error_and_a_failed_save_loses_nothing(tmp_path):
    path, graphs = tmp_path / "graphs.bin", [shop(dgl), town(dgl)]
    dgl.save_graphs(path, graphs, {"y": torch.ones(2)})
    with pytest.raises(dgl.DGLError, match="cannot hold"):
        dgl.save_graphs(path, graphs, {"y": torch.ones(2, dtype=torch.complex64)})
    assert_close(plain(dgl.load_graphs(path)[0]), plain(graphs))
    assert [*tmp_path.iterdir()] == [path]
    whole, rng, refused = path.read_bytes(), random.Random(0), 0
    for size in (0, 7, 4096, 4200, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(dgl.DGLError, match="graphs.bin cannot be read"):
            dgl.load_graphs(path)
    for _ in range(1000):
        damaged = bytearray(whole)
        damaged[rng.choice([rng.randrange(32), *rng.sample(range(4096, len(whole)), 9)])] ^= (
            rng.choice([1, 128, 255])
        )
        path.write_bytes(damaged)
        try:
            dgl.load_graphs(path)
        except dgl.DGLError:
            refused += 1
    assert refused > 400


def test_a_tensors_entries_keep_their_order_and_their_gradients():
    values = torch.tensor([1.0, 2, 3], requires_grad=True)
    found = dgl.sparse.from_torch_sparse(torch.sparse_coo_tensor([[2, 0, 1], [0, 1, 1]], values))
    assert found.row.tolist() == [2, 0, 1] and found.val.tolist() == [1, 2, 3]
    assert torch.autograd.grad(found.val.square().sum(), values)[0].tolist() == [2, 4, 6]
    with pytest.raises(dgl.DGLError, match="coalesce it first"):
        dgl.sparse.from_torch_sparse(torch.sparse_coo_tensor([[2, 0, 2], [0, 1, 0]], values))
