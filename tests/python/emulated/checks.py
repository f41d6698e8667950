"""The package's device paths. test_emulated.py runs each in a process of its own."""

import gc
import os
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np
import pytest
from numpy.testing import assert_allclose

import edgewise as ew

RANDOM = np.random.default_rng(0)
SRC, DST = RANDOM.integers(30, size=(2, 400))
TYPES, WEIGHTS = RANDOM.integers(3, size=400), RANDOM.random(400)
X, MATRICES = RANDOM.random((30, 2, 4)), RANDOM.random((3, 8, 5))
TRIPLES = np.stack([SRC, TYPES, DST], 1)[:9]


def results(put):
    """Of most operations, on arrays that `put` makes."""
    g = ew.Graph.from_coo(put(SRC), put(DST), 30, edge_type=put(TYPES), num_types=3).prepare()
    x, w, rows, index = put(X), put(WEIGHTS), put(X.reshape(30, 8)), ew.Index(put(DST), 30)
    pairs = [put(np.stack([SRC, DST])), put(np.stack([DST, SRC]))]
    sample = ew.sample_neighbors(g, [3, 4], [2, 2], rng_seed=1)
    return [
        *ew.spmm(g.T, x, w, reduce="max", return_arg=True),
        ew.sddmm(g, x_src=x, x_dst=x),
        ew.edge_softmax(g, w),
        ew.scatter(w, index, reduce="mean"),
        ew.gather(x, put(SRC)),
        ew.dot_attention(g, x, x, x, dropout=0.5, rng_seed=2),
        ew.relational_conv(g, rows, put(MATRICES), w, reduce="mean"),
        ew.segment_matmul(rows, [0, 4, 4, 30], put(MATRICES)),
        *ew.triple_rank(put(TRIPLES), x, put(X[:3]), "complex"),
        *g.coalesce()[0].to_csc(),
        g.normalize(w),
        *(graph.in_degrees() for graph in ew.Graph.from_edge_indices(pairs, [(30, 30)] * 2)),
        sample.nodes,
        ew.radius_graph(put(X[:, 0, :3]), 0.6, cell=np.eye(3)).shifts,
        ew.knn_graph(rows, 3, batch=np.arange(30) // 10).graph.to_coo()[0],
        ew.farthest_points(rows, 4, start=[2]),
        ew.spgemm(g, g.T, w, w)[1],
        ew.Graph.disjoint_union([g, g.T]).edge_types(),
        ew.fetch_rows(X, sample.nodes),
        *pickle.loads(pickle.dumps(g)).to_coo(),
    ]


def expect_the_hosts_results(device=0):
    for found, wanted in zip(results(cupy.asarray), results(np.asarray), strict=True):
        assert type(found) is cupy.ndarray and found.device.id == device
        assert_allclose(found.get(), wanted, rtol=1e-12)


def operations_match_the_host_on_any_stream():
    expect_the_hosts_results()
    with cupy.cuda.Stream():
        expect_the_hosts_results()


def the_second_device_while_the_first_is_current():
    with cupy.cuda.Device(1):
        expect_the_hosts_results(1)
        x = cupy.asarray([1.0, 10])
    g = ew.Graph.from_coo([0, 1], [1, 1], 2)
    out = ew.spmm(g.to(cupy.cuda.Device(1)), x)
    assert (out.device.id, out.tolist()) == (1, [0, 11])
    for elsewhere, name in ((g, "cpu"), (g.to(cupy.cuda.Device(0)), "cuda:0")):
        with pytest.raises(ValueError, match=f"graph is on {name}.*on cuda:1"):
            ew.spmm(elsewhere, x)


def expressions_match_the_host():
    rng = np.random.default_rng(0)
    edges, x = rng.integers(9, size=(2, 50)), rng.normal(size=(9, 8))
    found = []
    for put in (np.asarray, cupy.asarray):
        g = ew.Graph.from_edge_index(put(edges), 9)
        m = (ew.at_src(g, put(x)) - ew.at_index(g, put(x), put(edges[1]))).tanh() * put(x[0])
        found.append(ew.aggregate(m, reduce="std"))
    np.testing.assert_allclose(cupy.asnumpy(found[1]), found[0], atol=1e-12)


def a_bad_index_under_each_check():
    x, good, bad = cupy.asarray([1.0, 2]), cupy.asarray([1, 1]), cupy.asarray([0, 9])
    fault = pytest.raises(IndexError, match=r"index\[1\] is 9")
    with fault:
        ew.scatter(x, bad, 2)
    with ew.options(check="late"):
        assert np.isnan(ew.scatter(x, bad, 2).get()).all()
    with fault:
        ew.scatter(x, good, 2)
    with ew.options(check="deferred"):
        assert ew.scatter(x, bad, 2).tolist() == [1, 0]
    assert ew.scatter(x, good, 2).tolist() == [0, 3]
    with fault:
        ew.synchronize()
    ew.synchronize()


def a_replay_reads_new_values_and_reports_bad_ones():
    with cupy.cuda.Stream() as stream:
        x, index = cupy.asarray([1.0, 2, 3]), cupy.asarray([2, 0, 2])
        ew.scatter(x, index, 4)
        stream.begin_capture()
        out = ew.scatter(x, index, 4)
        graph = stream.end_capture()
        sizes = [size for (_, _, size), free in cupy.pools.items() for _ in free]
        later = [cupy.asarray(np.full(size // 2, 7, np.int16)) for size in sizes]
        index.set([1, 1, 3])
        graph.launch()
        assert out.tolist() == [0, 3, 0, 3] and all((array.get() == 7).all() for array in later)
        index.set([1, 9, 3])
        graph.launch()
        assert np.isnan(out.get()).all()
        with pytest.raises(IndexError, match=r"index\[1\] is 9"):
            ew.gather(x, cupy.asarray([0]))


def memory_comes_from_the_framework_and_goes_back():
    src, dst = cupy.asarray(SRC), cupy.asarray(DST)
    ew.Graph.from_coo(src, dst, 30)
    before = cupy.usage.used
    g = ew.Graph.from_coo(src, dst, 30)
    assert cupy.usage.used - before >= g.nbytes > 8 * len(SRC)
    del g
    gc.collect()
    ew.synchronize()
    assert cupy.usage.used == before
    cupy.usage.limit = before + 1000
    with pytest.raises(cupy.OutOfMemoryError):
        ew.Graph.from_coo(src, dst, 30)
    cupy.usage.limit = 1 << 30
    assert ew.Graph.from_coo(src, dst, 30).in_degrees().get().sum() == len(SRC)


def a_graph_moves_into_a_buffer_and_frees_it():
    x, weight = cupy.asarray(X.reshape(30, 8)), cupy.asarray(MATRICES)
    ends = [cupy.asarray(ids) for ids in (SRC, DST, TYPES)]
    before = cupy.usage.used
    g = ew.Graph.from_coo(*ends[:2], 30, edge_type=ends[2], num_types=3).prepare()
    wanted, handle = ew.relational_conv(g.T, x, weight).tolist(), g._structure.array
    buffer, lasts = handle.place.move(handle)
    viewed = ew.Graph(g._structure.over(cupy.asarray(buffer.get())))
    del buffer
    with cupy.cuda.Stream():
        assert lasts and ew.relational_conv(g.T, x, weight).tolist() == wanted
    assert_allclose(ew.relational_conv(viewed.T, x, weight).get(), wanted, rtol=1e-12)
    del g, handle, viewed
    ew.synchronize()
    assert cupy.usage.used == before


def threads_share_a_stream():
    g, x = ew.Graph.from_coo(cupy.asarray(SRC), cupy.asarray(DST), 30), cupy.asarray(X)
    wanted = ew.spmm(g.T, x).tolist()
    spare = [cupy.Memory(x.nbytes) for _ in range(16)]
    del spare
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: ew.spmm(g.T, x), range(16)))
    assert all(out.tolist() == wanted for out in found)


def a_forked_child_computes_on_the_host():
    x = cupy.asarray([1.0, 2])
    ew.scatter(x, cupy.asarray([0, 0]), 1)
    if os.fork() == 0:
        ew.synchronize()
        os._exit(ew.scatter([1.0, 2], [0, 0], 1).tolist() != [3])
    assert os.wait()[1] == 0


def a_card_without_kernels_warns_once():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        expect_the_hosts_results()
    assert [warning.category for warning in caught] == [ew.FallbackWarning]


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("passed")
