import os
import subprocess
import sys
from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        chosen = getattr(getattr(item, "callspec", None), "params", {})
        if "gpu" in item.fixturenames or chosen.get("device") == "cuda":
            item.add_marker("gpu")
        elif item.get_closest_marker("slow") and not os.environ.get("EDGEWISE_TEST_SLOW"):
            item.add_marker(
                pytest.mark.skip(reason="it is slow, and EDGEWISE_TEST_SLOW is not set")
            )


@pytest.fixture
def gpu():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        if os.environ.get("EDGEWISE_TEST_NO_SKIP"):
            pytest.fail("PyTorch finds no GPU")
        pytest.skip("PyTorch finds no GPU")
    torch.manual_seed(0)
    return torch.device("cuda", 0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return request.getfixturevalue("gpu") if request.param == "cuda" else torch.device("cpu")


@pytest.fixture
def data():
    if not os.environ.get("EDGEWISE_DATA"):
        pytest.skip("EDGEWISE_DATA is not set")
    return Path(os.environ["EDGEWISE_DATA"])


@pytest.fixture
def python():
    """Runs a fresh interpreter, which has to succeed."""

    def run(*arguments, **environment):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | environment, timeout=600
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def always_fused(monkeypatch):
    """A GPU leaves few messages to PyG."""
    monkeypatch.setattr("edgewise.pyg._propagate.FEWEST_ELEMENTS", 0)


@pytest.fixture
def small_graphs(monkeypatch):
    """The CPU then treats every edge_index as a GPU treats a small one."""
    for module in ("_torch.graphs", "pyg._sums", "pyg._call", "pyg._propagate", "pyg._helpers"):
        monkeypatch.setattr(f"edgewise.{module}.is_fleeting", lambda x: hasattr(x, "is_cuda"))
