import os
import re
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_gcn_reaches_its_usual_accuracy_with_the_same_bits(python, data, device):
    pytest.importorskip("torch_geometric")
    first, second = (
        python(ROOT / "examples/gcn_cora.py", "--device", device).stdout for _ in range(2)
    )
    assert "first (GCNConv): accelerated" in first and first == second
    assert 80 <= float(re.search(r"test accuracy (.*)%", first)[1]) <= 84


@pytest.mark.slow
def test_gat_learns(python, data, device):
    pytest.importorskip("torch_geometric")
    options = "--device", device, "--seeds", 1, "--epochs", 60
    printed = python(ROOT / "examples/gat_cora.py", *options).stdout
    assert float(re.search(r"test accuracy (.*?)%", printed)[1]) >= 78


@pytest.mark.slow
def test_sampled_graphsage_learns_on_two_ranks(python, data, device):
    pytest.importorskip("torch_geometric")
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node", 2, "--local-addr", "127.0.0.1"
    meeting = "--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"
    example = ROOT / "examples/sage_ddp.py", "--device", device.type
    done = python(*torchrun, *meeting, *example, GLOO_SOCKET_IFNAME="lo")
    assert "20/20" in done.stderr
    assert float(re.search(r"2 ranks .* test accuracy (.*?)%", done.stdout)[1]) >= 75


@pytest.mark.slow
def test_rgcn_reaches_its_usual_accuracy(python, data, device):
    pytest.importorskip("torch_geometric")
    printed = python(ROOT / "examples/rgcn_aifb.py", "--device", device, "--seeds", 1).stdout
    assert float(re.search(r"test accuracy (.*?)%", printed)[1]) >= 88


@pytest.mark.slow
def test_a_bad_id_costs_one_trial_of_a_search(python, device):
    pytest.importorskip("pykeen")
    printed = python(ROOT / "examples/search_nations.py", "--device", device, "--epochs", 1).stdout
    assert f"29 trials finished on {device}; failed: [7]" in printed
    assert "triples[0, 2] is 14, but the number of entities is 14" in printed


def test_dynamics_learn_their_forces_and_keep_their_energy(python, device):
    printed = python(ROOT / "examples/dynamics.py", "--device", device, "--side", 6).stdout
    assert float(re.search(r"off by (.*)%", printed)[1]) < 10
    assert abs(float(re.search(r"drifts by (\S*)", printed)[1])) < 1e-3


def test_links_are_predicted_from_the_past(python, device):
    pytest.importorskip("torch_geometric")
    printed = python(ROOT / "examples/links.py", "--device", device, "--epochs", 1).stdout
    assert 0.85 < float(re.search(r"accuracy (.*)", printed)[1]) < 0.96


def in_c(name, *arguments):
    program = Path(os.environ.get("EDGEWISE_TEST_BUILD", ROOT / "build"), "examples", name)
    if not program.is_file():
        pytest.skip(f"{program} is not built")
    return subprocess.run(
        [program, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


@pytest.mark.parametrize("kind", ["gcn", "gat", "sage"])
@pytest.mark.parametrize("layers", [1, 3])
def test_a_trained_model_predicts_from_c_what_it_does_in_pyg(kind, layers, tmp_path, monkeypatch):
    torch, pyg = pytest.importorskip("torch"), pytest.importorskip("torch_geometric")
    make = {"gcn": pyg.nn.GCN, "gat": partial(pyg.nn.GAT, heads=4), "sage": pyg.nn.GraphSAGE}[kind]
    model, x, labels = make(33, 72, layers, 7), torch.randn(300, 33), torch.randint(7, (300,))
    # Directed, with duplicates, repeated loops and nodes without edges.
    edge_index = torch.cat([torch.randint(290, (2, 2000)), torch.tensor([[5, 5], [5, 5]])], 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(10):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x, edge_index), labels).backward()
        optimizer.step()
    monkeypatch.chdir(tmp_path)
    exec(code_of("docs/c.md"), {"model": model, "x": x, "edge_index": edge_index})
    in_c("predict", kind, "edges.txt", ".")
    torch.testing.assert_close(torch.from_numpy(np.load("out.npy")), model(x, edge_index))


def test_a_message_is_trained_from_c():
    first, *_, last = map(float, re.findall(r"loss (.*)", in_c("train")))
    assert first > 100 and last < 1e-4


def test_the_readmes_python(python):
    pytest.importorskip("torch_geometric")
    python("-c", code_of("README.md") + "assert y.shape == x.shape == model(x, edge_index).shape")


def test_the_guide_to_a_first_model(python):
    pytest.importorskip("torch_geometric")
    printed = python("-c", code_of("docs/start.md")).stdout
    assert float(re.search(r"accuracy (.*)", printed)[1]) > 0.9
    assert "convs.0 (SAGEConv): accelerated" in printed and "[30. 42.]" in printed
    assert "is 1000, but" in printed


def test_the_guide_to_ones_own_layer(python):
    pytest.importorskip("torch")
    printed = python("-c", code_of("docs/layers.md")).stdout
    assert printed.count("Nothing is stored for each edge") == 2


def test_the_guide_to_forces(python):
    pytest.importorskip("torch")
    checks = """
assert forces.any() and forces.sum(0).abs().max() < 1e-2 * forces.abs().max()
assert all(parameter.grad.any() for parameter in model.radial.parameters())
torch.testing.assert_close(stress, stress.T, atol=1e-4, rtol=1e-2)
torch.testing.assert_close(energies[0], energy)
torch.testing.assert_close(padded, energy)
"""
    python("-c", code_of("docs/forces.md") + checks)


def test_the_guide_to_large_graphs(python):
    pytest.importorskip("torch_geometric")
    checks = """
seed_time = links["user", "item"].edge_label_time
assert out["user"].shape == (batch["user"].num_nodes, 2) and links["user", "item"].num_edges
assert links["user", "item"].time.max() <= seed_time.max()
"""
    python("-c", code_of("docs/large.md") + checks)
