"""Pickles of format 1. Those in format1/ were written by release 0.1.0."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew


def stored(name):
    return pickle.loads((Path(__file__).parent / "format1" / f"{name}.pickle").read_bytes())


def test_graphs_and_indices():
    graph, typed, index = stored("structures")
    assert np.stack(graph.to_coo()).tolist() == [[0, 1, -1, 1], [1, 0, -1, 2]]
    assert (typed.num_types, typed.edge_types().tolist()) == (2, [1, 0, -1, 1])
    assert ew.scatter([1.0, 2, 4], index).tolist() == [4, 0, 1]


def test_an_accelerated_model():
    torch = pytest.importorskip("torch")
    pytest.importorskip("torch_geometric")
    model, x, edges, wanted = stored("model")
    for clone in (model, pickle.loads(pickle.dumps(model))):
        torch.testing.assert_close(clone(x, edges), wanted)
        assert [(layer.accelerated, layer.reason) for layer in ew.pyg.report(clone)] == [
            (True, "")
        ] * 2
