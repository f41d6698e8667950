"""Pickles of format 1. Those in format1/ were written by release 0.1.0."""

import io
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


def names_in(value):
    """The module and the name of each global of ours that its pickle has."""
    found = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Noting(io.BytesIO(pickle.dumps(value))).load()
    return {name for name in found if name.startswith("edgewise")}


def test_new_pickles_hold_public_names_alone():
    graph, typed, index = stored("structures")
    sample = ew.subgraph(ew.Graph.from_coo([0], [1], 2), [0, 1])
    wanted = {f"edgewise.{name}" for name in ("Graph", "Index", "Sample", "BadIndexError")}
    assert names_in([graph, typed, index, sample, ew.BadIndexError()]) == wanted
    with pytest.raises(ew.FormatError, match="format 3"):
        object.__new__(ew.Graph).__setstate__((3, *graph.__getstate__()[1:]))


def test_so_do_those_of_accelerated_models():
    torch = pytest.importorskip("torch")
    nn = pytest.importorskip("torch_geometric.nn")
    layers = [nn.GCNConv(2, 2, cached=True), nn.GATConv(2, 2), nn.HeteroLinear(2, 2, 2)]
    model = ew.pyg.accelerate(torch.nn.ModuleList(layers))
    model[0](torch.ones(2, 2), torch.tensor([[0], [1]]))
    assert names_in(model) == {"edgewise.pyg.blank_layer", "edgewise.Graph"}
    assert [type(layer) for layer in pickle.loads(pickle.dumps(model))] == [*map(type, model)]


def test_a_program_that_holds_no_graph_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(ew.FormatError, match="exported with Edgewise 0.1.*export it again"):
        program = torch.export.load(Path(__file__).parent / "format1/program.pt2")
        program.module()(torch.tensor([1.0, 10]))


def test_a_checkpoint_with_a_graph_loads_with_weights_only():
    torch = pytest.importorskip("torch")
    file, ends = io.BytesIO(), torch.tensor([[0, 1], [1, 1]])
    torch.save([ew.Graph.from_edge_index(ends, 2), ew.Index(ends[1], 2)], file)
    graph, index = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert graph.in_degrees().tolist() == ew.scatter(torch.ones(2), index).tolist() == [0, 2]
