"""The package without PyTorch."""

import json
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import edgewise as ew

SRC, DST = np.array([0, 1, 1]), np.array([1, 0, 1])


@pytest.fixture
def graph():
    return ew.Graph.from_coo(SRC, DST, 2)


def test_importing_loads_no_framework(python):
    code = "import sys, edgewise; edgewise.scatter([1.0], [0], 1); print(*sys.modules)"
    loaded = {name.split(".")[0] for name in python("-c", code).stdout.split()}
    assert not loaded & {"torch", "cupy", "scipy", "jax", "torch_geometric"}


def test_the_command_is_included(python):
    assert "cpu" in [
        b["name"] for b in json.loads(python("-m", "edgewise", "info", "--json").stdout)["backends"]
    ]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_results_have_the_kind_of_the_values(graph, dtype):
    out = ew.spmm(graph, np.array([1, 10], dtype), np.array([2, 3, 4], dtype))
    assert type(out) is np.ndarray and out.dtype == dtype
    assert_array_equal(out, [30, 42])


def test_bfloat16():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    out = ew.segment_reduce(np.ones(258, bfloat16), [0, 258])
    assert out.dtype == bfloat16 and float(out[0]) == 258


def test_other_dlpack_arrays_come_back_as_they_came(graph):
    class Foreign:
        def __init__(self, array):
            self.array, self.shape = array, array.shape
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        def __array_namespace__(self):
            return self

        def from_dlpack(self, array):
            return Foreign(np.from_dlpack(array))

    out = ew.scatter(Foreign(np.array([1.0, 2.0])), Foreign(np.array([1, 1])), 2)
    assert type(out) is Foreign
    assert_array_equal(out.array, [0, 3])


def misaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: x.astype(">f8"),
        misaligned,
        lambda x: x.tolist(),
    ],
)
def test_any_layout(graph, arrange):
    assert_array_equal(ew.spmm(graph, arrange(np.array([[5.0, 7], [6, 8]]))), [[6, 8], [11, 15]])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "uint32", "uint64", ">i4"])
def test_any_integer_index(dtype):
    assert_array_equal(ew.scatter([8.0, 9], np.array([1, 0], dtype), np.int64(2)), [9, 8])


def test_a_bad_index_costs_one_call():
    for index, words in ([0, -1], r"index\[1\] is -1"), ([0, 2], r"index\[1\] is 2"):
        with pytest.raises(IndexError, match=words):
            ew.scatter([8.0, 9], index, 2)
    assert_array_equal(ew.scatter([8.0, 9], [0, 1], 2), [8, 9])


def test_deferred_checks_report_once():
    with ew.options(check="deferred"):
        assert_array_equal(ew.scatter([8.0, 9], [0, 5], 2), [8, 0])
    with pytest.raises(IndexError, match=r"index\[1\] is 5"):
        ew.synchronize()
    ew.synchronize()
    with pytest.raises(IndexError):
        ew.scatter([8.0, 9], [0, 5], 2)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda g: ew.spmm(g, np.ones(3)), ValueError, "2 sources"),
        (lambda g: ew.spmm(g, None), ValueError, "x is NULL"),
        (lambda g: ew.spmm(g, np.float32(1)), ValueError, "x"),
        (lambda g: ew.spmm(g, np.ones(2, int)), ValueError, "i64"),
        (lambda g: ew.spmm(g, np.ones(2, bool)), TypeError, "bool"),
        (lambda g: ew.spmm(g, np.ones(2, complex)), TypeError, "complex"),
        (lambda g: ew.spmm(g, np.ones([2] * 9)), ValueError, "9 axes"),
        (lambda g: ew.spmm(g, np.ones(2), reduce="median"), ValueError, "median"),
        (lambda g: ew.spmm(g, np.ones(2), return_arg=True), ValueError, "only max and min"),
        (lambda g: ew.spmm(g, np.ones((2, 4, 5)), np.ones((3, 4))), ValueError, r"\[3, 4, 1\]"),
        (lambda g: ew.spmm(np.ones((2, 3)), np.ones(2)), TypeError, "Graph"),
        (lambda g: ew.sddmm(g, x_src=np.ones((2, 1))), ValueError, "takes two"),
        (lambda g: ew.edge_softmax(g, np.ones(3), by="row"), ValueError, "row"),
        (lambda g: ew.scatter(np.ones(2), [0, 1]), ValueError, "size is required"),
        (lambda g: ew.scatter(np.ones(2), [0, 1], -1), ValueError, "size is -1"),
        (lambda g: ew.scatter(np.ones(2), [0, 1], 2.0), TypeError, "integer"),
        (lambda g: ew.scatter(np.ones(2), [0.0, 1], 2), ValueError, "f64"),
        (lambda g: ew.scatter(np.ones(3), [0, 1], 2), ValueError, "index"),
        (lambda g: ew.scatter(np.ones(2), ew.Index([0, 1], 2), 3), ValueError, "2 groups"),
        (lambda g: ew.scatter(np.ones(2), [0, 1], 2, ignore_index=2**70), ValueError, "64 bits"),
        (lambda g: ew.segment_reduce(np.ones(2), [0, 3]), IndexError, r"offsets\[1\] is 3"),
        (lambda g: ew.segment_reduce(np.ones(2), []), ValueError, "offsets"),
        (lambda g: ew.Index.from_offsets([0, 2, 1]), IndexError, "offsets"),
        (lambda g: ew.Graph.from_coo([0], [2], 2), IndexError, r"dst\[0\] is 2"),
        (lambda g: ew.Graph.from_coo([0], [0, 1], 2), ValueError, "as many as src"),
        (lambda g: ew.Graph.from_coo([0], None, 2), ValueError, "dst"),
        (lambda g: ew.Graph.from_edge_index([[0, 1]], 2), ValueError, r"\[2, edges\]"),
        (lambda g: ew.Graph([0], [1]), TypeError, "from_coo"),
        (lambda g: g.to("tpu"), ValueError, "no device"),
        (lambda g: ew.options(check="never"), ValueError, "never"),
    ],
)
def test_bad_arguments_name_their_cause(graph, call, error, words):
    with pytest.raises(error, match=words):
        call(graph)


def test_groups():
    out, arg = ew.scatter([-7.0, -2, -5], [0, 0, 1], 3, reduce="max", return_arg=True)
    assert (out.tolist(), arg.tolist()) == ([-2, -5, 0], [1, 2, -1])
    inf = np.inf
    sums = ew.scatter([-inf, 3, -inf, np.nan], ew.Index([0, 1, 1, 2], 3), reduce="logsumexp")
    assert_array_equal(sums, [-inf, 3, np.nan])
    masked = ew.segment_softmax([-inf, -inf, 2, -inf], ew.Index.from_offsets([0, 2, 4]))
    assert_array_equal(masked, [0, 0, 1, 0])
    assert_array_equal(ew.gather([5, 6], [1, -9, 0], ignore_index=-9), [6, 0, 5])
    assert [a.tolist() for a in ew.Index([1, 0, 1], 2).sort()] == [[0, 1, 1], [1, 0, 2], [0, 1, 3]]


def test_nothing_at_all():
    assert_array_equal(ew.spmm(ew.Graph.from_coo([], [], 2), np.ones((2, 3))), np.zeros((2, 3)))
    assert ew.spmm(ew.Graph.from_coo([], [], 0), np.ones((0, 3))).shape == (0, 3)
    assert ew.spmm(ew.Graph.from_coo([0], [0], 1), np.ones((1, 0))).shape == (1, 0)


def test_graph_exports_and_tools():
    g = ew.Graph.from_coo([2, 0, 2, -1, 1], [1, 0, 1, 0, 0], 3, ignore_index=-1).prepare()
    assert (g.num_src, g.num_dst, g.num_edges, g.device) == (3, 3, 5, "cpu") and g.nbytes > 0
    assert (g.in_degrees().tolist(), g.out_degrees().tolist()) == ([2, 2, 0], [1, 1, 2])
    assert_array_equal(g.T.to_coo(), [[1, 0, 1, -1, 0], [2, 0, 2, -1, 1]])
    offsets, src, ids = g.to_csr()
    assert (offsets.tolist(), src[:4].tolist(), ids.tolist()) == (
        [0, 2, 4, 4],
        [0, 1, 2, 2],
        [1, 4, 0, 2, 3],
    )
    assert g.to_csc()[0].tolist() == [0, 1, 2, 4]
    merged, edge_map = g.coalesce()
    assert (merged.num_edges, edge_map.tolist()) == (3, [2, 0, 2, -1, 1])
    assert g.remove_self_loops()[0].num_edges == 3 and g.make_symmetric()[0].num_edges == 5
    assert g.add_self_loops().in_degrees().tolist() == [3, 3, 1]
    assert g.in_storage_order()[1].tolist() == ids.tolist()
    assert_allclose(g.normalize(norm="row"), [0.5, 0.5, 0.5, 0, 0.5])
    assert_allclose(g.normalize(np.ones(5)), [0.5, 0.5**0.5, 0.5, 0, 0.5**0.5])


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dia"])
def test_scipy_matrices(form):
    sparse = pytest.importorskip("scipy.sparse")
    matrix = sparse.random(7, 5, 0.4, form, random_state=1)
    x = np.random.default_rng(0).normal(size=(5, 3))
    g, values = ew.Graph.from_scipy(matrix)
    assert_allclose(ew.spmm(g, x, values), matrix @ x)


def test_files(tmp_path):
    path = tmp_path / "edges é.csv"
    path.write_text("from,to,weight\n0,1,2.5\n2,1,4\n")
    g, weights = ew.Graph.from_file(path, 4)
    assert_array_equal(ew.spmm(g, np.arange(4.0), weights), [0, 8, 0, 0])
    path.write_text("0 1\n2 x\n")
    with pytest.raises(ew.FormatError, match="2"):
        ew.Graph.from_file(str(path))
    with pytest.raises(OSError, match="absent"):
        ew.Graph.from_file(tmp_path / "absent")


def test_a_real_file(data):
    g, weights = ew.Graph.from_file(data / "graphs/cora.mtx.gz")
    assert (g.num_dst, g.num_edges, g.in_degrees().max(), weights) == (2708, 10858, 169, None)


def test_pickles_keep_padding_direction_and_edge_ids():
    g = ew.Graph.from_coo([2, 7, 0], [1, 0, 1], 3, 2, ignore_index=7).T
    copy = pickle.loads(pickle.dumps(g))
    assert (copy.num_src, copy.num_dst) == (2, 3)
    assert_array_equal(copy.to_coo(), g.to_coo())
    index = pickle.loads(pickle.dumps(ew.Index([1, 9, 0], 2, ignore_index=9)))
    assert_array_equal(ew.scatter([1.0, 2, 4], index), [4, 1])


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_child_processes(method):
    g = ew.Graph.from_coo(*np.random.default_rng(0).integers(1000, size=(2, 50000)), 1000)
    x = np.ones((1000, 64))
    here = ew.spmm(g, x)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_array_equal(pool.apply_async(ew.spmm, (g, x)).get(120), here)


def test_threads_share_a_graph(graph):
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: ew.spmm(graph, np.full(2, float(n))), range(400)))
    assert_array_equal(results, np.arange(400)[:, None] * [1, 2])


def test_the_gil_is_released():
    """With no forced switches, the other thread advances only where the GIL is let go."""
    x, index = np.ones(2_000_000), ew.Index(np.arange(2_000_000) % 1000, 1000)
    go, seen = threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), seen.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        assert any(ew.scatter(x, index) is not None and seen for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_calls_keep_no_reference(graph):
    x = np.ones(2)
    before = sys.getrefcount(x)
    for _ in range(100):
        ew.spmm(graph, x)
        with pytest.raises(ValueError):
            ew.spmm(graph, x, x)
    assert sys.getrefcount(x) == before


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_values_from_scipy_are_a_copy(form):
    sparse = pytest.importorskip("scipy.sparse")
    matrix = sparse.csr_array(([1.0, 2], [1, 0], [0, 2]), shape=(1, 2)).asformat(form)
    g, values = ew.Graph.from_scipy(matrix)
    matrix.sum()
    matrix.data[:] = 0
    assert ew.spmm(g, [1.0, 10], values).tolist() == [12]


@pytest.mark.parametrize("features", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("weights", [np.int64, np.uint8, np.float32, bool])
def test_edge_data_of_a_narrower_kind(graph, features, weights):
    x, w = np.array([1, 10], features), np.array([1, 0, 1], weights)
    for out, wanted in (
        (ew.spmm(graph, x, w), [0, 11]),
        (ew.sddmm(graph, x_src=x, edge_data=w, op="add"), [2, 10, 11]),
    ):
        assert out.dtype == features and out.tolist() == wanted
    assert graph.normalize(w, norm="row").tolist() == [0.5, 0, 0.5]
    assert ew.spmm(graph, x, graph.normalize(norm="row")).tolist() == [10, 5.5]


@pytest.mark.parametrize(
    ("x", "data", "advice"),
    [
        ((2, 4, 5), (3, 5), "; view edge_data as [3, 1, 5]"),
        ((2, 4, 5), (3, 4), "; view edge_data as [3, 4, 1]"),
        ((2, 4, 4), (3, 4), "; view edge_data as [3, 1, 4] or as [3, 4, 1]"),
        ((2, 5), (3, 4, 5), "; view x as [2, 1, 5]"),
        ((2, 4, 5), (3, 6), ""),
    ],
)
def test_the_shapes_that_an_error_suggests_fit(graph, x, data, advice):
    with pytest.raises(ValueError, match="same rank") as raised:
        ew.spmm(graph, np.ones(x), np.ones(data))
    assert str(raised.value).endswith("same rank" + advice)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, bool, np.complex64, np.float32])
def test_rows_of_any_dtype_by_a_pandas_index(dtype):
    pandas = pytest.importorskip("pandas")
    table = np.array([[0, 1], [1, 0], [1, 1]], dtype)
    for index in (pandas.Index([2, 0]), pandas.Series([2, 0], index=[5, 6])):
        for given in (table, pandas.DataFrame(table)):
            rows = ew.fetch_rows(given, index)
            assert rows.dtype == dtype and rows.tolist() == table[[2, 0]].tolist()
    with pytest.raises(IndexError, match=r"index\[1\] is -1"):
        ew.fetch_rows(table, [0, -1])


def test_jax_bfloat16_on_the_host(graph, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    x = jax.numpy.array([1, 10], "bfloat16", device=jax.devices("cpu")[0])
    out = ew.spmm(graph, x)
    assert (type(out), out.dtype, out.device) == (type(x), x.dtype, x.device)
    assert out.tolist() == [10, 11]


def test_columns_of_an_edge_list(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("paper,cites,n\n1,3,4\n")
    with pytest.raises(ew.FormatError, match="'paper', 'cites', 'n'"):
        ew.Graph.from_file(path)
    for columns in ("cites,paper,n", ["cites", "paper", "n"], [2, 1, 3]):
        g, weights = ew.Graph.from_file(path, columns=columns, first_id=1)
        assert (np.ravel(g.to_coo()).tolist(), weights.tolist(), g.num_src) == ([2, 0], [4], 3)
    with pytest.raises(ValueError, match="from 1"):
        ew.Graph.from_file(path, columns=[0, 1])


def test_several_graphs_at_once_and_replaced_loops():
    a, b = ew.Graph.from_edge_indices([[[0, 1], [2, 2]], np.zeros((2, 0), int)], [(2, 3), (1, 1)])
    assert (a.in_degrees().tolist(), b.num_edges) == ([0, 0, 2], 0)
    with pytest.raises(ValueError, match="1 indices, but 0 sizes"):
        ew.Graph.from_edge_indices([[[0], [0]]], [])
    g = ew.Graph.from_edge_index([[0, 1], [0, 0]], 3, 2, replace_loops=True)
    assert np.stack(g.to_coo()).tolist() == [[-1, 1, 0, 1], [-1, 0, 0, 1]]
