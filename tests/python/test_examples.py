import os
import re
import subprocess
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


def test_graphsage_in_c_matches_pytorch(tmp_path):
    torch, pyg = pytest.importorskip("torch"), pytest.importorskip("torch_geometric")
    program = Path(os.environ.get("EDGEWISE_TEST_BUILD", ROOT / "build"), "examples/sage")
    if not program.is_file():
        pytest.skip(f"{program} is not built")
    model, x, edges = (
        pyg.nn.GraphSAGE(33, 70, 2, 7),
        torch.randn(300, 33),
        torch.randint(290, (2, 2000)),
    )
    for name, value in {"x": x, **model.state_dict()}.items():
        np.save(tmp_path / f"{name}.npy", value.numpy())
    np.savetxt(tmp_path / "edges.txt", edges.T, "%d")
    subprocess.run([program, tmp_path / "edges.txt", tmp_path], check=True)
    torch.testing.assert_close(torch.from_numpy(np.load(tmp_path / "out.npy")), model(x, edges))


def test_the_readmes_python(python):
    pytest.importorskip("torch_geometric")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert "[30. 42.]" in python("-c", "\n".join(blocks)).stdout


def test_the_page_on_making_graphs(python):
    pytest.importorskip("torch")
    (block,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/making.md").read_text(), re.DOTALL)
    python("-c", f"{block}assert slopes[1].any()")


def test_the_guide_to_ones_own_layer(python):
    pytest.importorskip("torch")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/layers.md").read_text(), re.DOTALL)
    assert python("-c", "\n".join(blocks)).stdout.count("Nothing is stored for each edge") == 2
