import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_gcn_reaches_its_usual_accuracy_with_the_same_bits(python, data, device):
    pytest.importorskip("torch_geometric")
    first, second = (
        python(ROOT / "examples/gcn_cora.py", "--device", device).stdout for _ in range(2)
    )
    assert "first (GCNConv): accelerated" in first and first == second
    assert 80 <= float(re.search(r"test accuracy (.*)%", first)[1]) <= 84


def test_the_readmes_python(python):
    pytest.importorskip("torch_geometric")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert "[30. 42.]" in python("-c", "\n".join(blocks)).stdout
