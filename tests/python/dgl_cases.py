"""Programs that take the package `dgl`, real or ours, and give what both must agree on."""

import copy
import pickle
from collections.abc import Mapping

import torch

BUYS, BOUGHT = ("user", "buys", "item"), ("item", "bought", "user")
KNOWS, LIKES = ("user", "knows", "user"), ("user", "likes", "item")


def plain(x):
    if hasattr(x, "canonical_etypes"):
        return {
            "types": plain([x.ntypes, x.srctypes, x.dsttypes, x.canonical_etypes, x.is_block]),
            "src": {n: (x.num_src_nodes(n), plain(x.srcnodes[n].data)) for n in x.srctypes},
            "dst": {n: (x.num_dst_nodes(n), plain(x.dstnodes[n].data)) for n in x.dsttypes},
            **{n: (x.edges(etype=n), plain(x.edges[n].data)) for n in x.canonical_etypes},
        }
    if hasattr(x, "nnz"):
        return x.shape, x.indices(), x.val
    if isinstance(x, Mapping):
        return {key: plain(x[key]) for key in x}
    if isinstance(x, (tuple, list)):
        return [plain(item) for item in x]
    return [*x.encode()] if isinstance(x, str) else x


def rand(*shape):
    return (torch.rand(shape) + 0.5).requires_grad_()


def with_gradients(outputs, inputs):
    outputs = [*outputs.values()] if isinstance(outputs, dict) else outputs
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else outputs
    total = sum(y.sin().sum() for y in outputs)
    return outputs, torch.autograd.grad(total, inputs, materialize_grads=True)


def town(dgl, nodes=7, edges=25, **options):
    """It has repeated edges, loops, and an edge into every node."""
    src, dst = torch.randint(nodes, (2, edges))
    dst[:nodes], src[-2:], dst[-2:] = torch.randperm(nodes), 1, 1
    g = dgl.graph((src, dst), num_nodes=nodes, **options)
    g.ndata["x"], g.edata["w"] = rand(nodes, 4), rand(edges, 1)
    return g


def shop(dgl):
    counts = {"user": 6, "item": 5}
    pairs = {
        kind: (torch.randint(counts[kind[0]], (n,)), torch.randperm(n) % counts[kind[2]])
        for kind, n in ((KNOWS, 9), (BUYS, 12), (LIKES, 7))
    }
    g = dgl.heterograph(pairs | {BOUGHT: pairs[BUYS][::-1]}, counts)
    g.ndata["x"] = {name: rand(n, 4) for name, n in counts.items()}
    g.edata["w"] = {kind: rand(g.num_edges(kind), 1) for kind in g.canonical_etypes}
    return g


def molecules(dgl):
    return dgl.batch([town(dgl, n, 3 * n) for n in (4, 2, 6)])


# ---- Graphs ----


def case_construction(dgl):
    import networkx
    from scipy.sparse import random

    matrix, karate = random(5, 5, 0.4, "csc", random_state=0), networkx.karate_club_graph()
    named = networkx.DiGraph(
        [("c", "a", {"w": [1.0]}), ("b", "c", {"w": [2.0]}), ("a", "b", {"w": [3.0]})]
    )
    networkx.set_node_attributes(named, {"a": 5, "b": 6, "c": 7}, "n")
    return [
        dgl.graph(([0, 3], [1, 1])),
        dgl.graph([(0, 1), (2, 1), (4, 4)]),
        dgl.graph(([], []), num_nodes=3, idtype=torch.int32),
        dgl.graph(("csr", ([0, 0, 2, 3], [0, 2, 1], [2, 0, 1]))),
        dgl.create_block(([0, 4], [1, 0]), 6, 3),
        dgl.create_block({BUYS: ([0], [1]), KNOWS: ([2], [0])}),
        dgl.from_scipy(matrix, "w"),
        dgl.bipartite_from_scipy(matrix[:3], "b", "e", "a"),
        dgl.from_networkx(karate),
        dgl.from_networkx(named, ["n"], ["w"]),
        [*dgl.to_networkx(town(dgl)).edges(data="id")],
        town(dgl).adj_external(scipy_fmt="csr").toarray(),
        shop(dgl).int(),
        shop(dgl)["buys"],
        pickle.loads(pickle.dumps(shop(dgl))),
        pickle.loads(pickle.dumps(molecules(dgl))).batch_num_edges(),
    ]


def case_queries(dgl):
    g, h = town(dgl, idtype=torch.int32), shop(dgl)
    u, v = (x[[3, 24, 8]] for x in g.edges())
    return [
        [g.in_edges([1, 0], "all"), g.out_edges(2, "eid"), g.edges("all", "srcdst"), g.nodes()],
        [g.successors(1), g.predecessors(1)],
        [g.edge_ids(u, v), g.edge_ids(u, v, True), g.edge_ids(1, 1), g.find_edges([4, 2])],
        [g.has_edges_between([0, 1, 2], [1, 1, 5]), g.has_edges_between(1, 1), g.has_nodes([6, 7])],
        [
            g.in_degrees(),
            g.out_degrees([3, 1]),
            g.in_degrees(1),
            g.is_multigraph,
            g.adj_tensors("csc"),
        ],
        [
            g.filter_nodes(lambda n: n.data["x"][:, 0] > 1),
            g.filter_edges(lambda e: e.src["x"][:, 0] > 1).long(),
        ],
        [
            h.num_nodes(),
            h.num_edges("buys"),
            h.in_degrees(etype=BUYS),
            h.ndata["x"],
            h.edata["none"],
        ],
        [
            h.is_homogeneous,
            h.is_unibipartite,
            h["buys"].is_unibipartite,
            h.to_canonical_etype("knows"),
        ],
        [h.get_ntype_id("user"), h.get_etype_id("likes"), h.batch_size, h.etypes, "x" in g.ndata],
    ]


def case_features(dgl):
    g, h = town(dgl), shop(dgl)
    with g.local_scope():
        g.ndata["y"] = g.ndata.pop("x") * 2
        inside = sorted(g.ndata)
    g.local_var().edata["z"] = torch.ones(25)
    g.nodes[[1, 4]].data["x"] = torch.zeros(2, 4)
    g.edges[[2]].data["new"] = torch.ones(1, 2)
    h["buys"].dstdata["shared"] = torch.arange(5)
    h.nodes["user"].data.update(k=torch.ones(6))
    del h.edata["w"]
    g.add_nodes(2, {"fresh": torch.ones(2)})
    g.add_edges([8, 9], 0, {"w": torch.ones(2, 1)})
    g.remove_edges([0, 3])
    g.remove_nodes([2], store_ids=True)
    return inside, g, h, copy.deepcopy(dgl.graph(([0], [1])))


def case_transforms(dgl):
    g, h, points = town(dgl), shop(dgl), torch.rand(2, 9, 3)
    flat = dgl.to_homogeneous(h, ["x"], ["w"])
    return [
        [dgl.add_self_loop(g), g.add_self_loop(fill_data="mean"), dgl.remove_self_loop(g)],
        [dgl.add_self_loop(h, etype="knows"), dgl.reverse(g), h.reverse(copy_edata=True)],
        [dgl.add_reverse_edges(g, copy_edata=True), dgl.to_bidirected(g, True)],
        [dgl.to_simple(g, writeback_mapping=True, copy_edata=True), dgl.to_simple(h)],
        [dgl.line_graph(g, shared=True), g.line_graph(backtracking=False)],
        [
            flat,
            dgl.to_heterogeneous(flat, h.ntypes, h.etypes),
            dgl.to_homogeneous(h, None, None, False, True),
        ],
        [dgl.knn_graph(points, 3), dgl.knn_graph(points[0], 2, exclude_self=True)],
        [dgl.segmented_knn_graph(points[0], 3, [4, 5]), dgl.knn_graph(points[0], 3, dist="cosine")],
        [
            dgl.radius_graph(points[0], 0.6, get_distances=True),
            dgl.radius_graph(points[1], 0.9, 1, True),
        ],
        dgl.radius_graph(torch.arange(4.0)[:, None], 1),
    ]


def case_subgraphs(dgl):
    g, h = town(dgl), shop(dgl)
    some = {"user": torch.tensor([4, 0, 2]), "item": torch.tensor([3, 1])}
    return [
        [g.subgraph([5, 1, 2]), g.subgraph(torch.arange(7) < 4), h.subgraph(some)],
        [
            g.subgraph([5, 1, 2, 3]).subgraph([2, 1]),
            dgl.node_subgraph(g, [3, 1], relabel_nodes=False),
        ],
        [g.edge_subgraph([9, 0, 3]), h.edge_subgraph({"buys": [5, 1], "knows": [0]})],
        [dgl.in_subgraph(g, [3, 1]), dgl.out_subgraph(h, some, relabel_nodes=True)],
        [dgl.khop_in_subgraph(g, 2, 1), dgl.khop_out_subgraph(h, {"item": [1]}, 2)],
        [h.node_type_subgraph(["user"]), h.edge_type_subgraph(["buys", "likes"])],
        [dgl.to_block(g), dgl.to_block(dgl.in_subgraph(g, [3, 1]), [3, 1])],
        [
            dgl.to_block(dgl.in_subgraph(h, some), some),
            dgl.to_block(dgl.in_subgraph(g, [2]), [2], False),
        ],
        dgl.compact_graphs([g.edge_subgraph([n, 9], relabel_nodes=False) for n in (0, 4)], [6]),
    ]


def case_batches(dgl):
    g, h = molecules(dgl), dgl.batch([shop(dgl), shop(dgl)])
    twice, fewer = dgl.batch([g, g]), dgl.remove_self_loop(g)
    found = [
        g,
        h,
        dgl.unbatch(g),
        dgl.unbatch(h),
        twice.batch_num_nodes(),
        h.batch_num_edges("buys"),
    ]
    found += [fewer.batch_num_edges(), dgl.remove_nodes(g, [0, 11]).batch_num_nodes()]
    found += [dgl.topk_nodes(g, "x", 2), dgl.topk_nodes(g, "x", 3, sortby=1)[0]]
    row = rand(3, 2)
    outputs = [dgl.sum_nodes(g, "x"), dgl.mean_edges(g, "w", "w"), dgl.max_nodes(g, "x")]
    outputs += [dgl.readout_nodes(g, "x", op="min"), dgl.softmax_edges(g, "w")]
    outputs += [
        dgl.broadcast_nodes(g, row),
        dgl.broadcast_edges(g, row),
        dgl.sum_nodes(h, "x", ntype="item"),
    ]
    return found, with_gradients(outputs, [row, g.ndata["x"], g.edata["w"]])


# ---- Messages ----


def case_built_in_functions(dgl):
    g, fn, found = town(dgl), dgl.function, []
    for shapes in ((2, 3), (2, 1)), ((3,), (2, 3)), ((), (3,)), ((), ()), ((3,), (3,)):
        x, w = g.ndata["a"], g.edata["a"] = rand(7, *shapes[0]), rand(25, *shapes[1])
        for name in [n for n in dir(fn) if n[:2] in ("u_", "v_", "e_")]:
            if "dot" in name and shapes[0][-1:] != shapes[1][-1:]:
                continue
            g.apply_edges(getattr(fn, name)("a", "a", "m"))
            outputs = [
                g.edata["m"],
                getattr(dgl.ops, name)(g, *[w if n == "e" else x for n in name[::6]]),
            ]
            for reducer in ("sum", "mean", "max", "min"):
                g.update_all(getattr(fn, name)("a", "a", "m"), getattr(fn, reducer)("m", "y"))
                outputs.append(g.ndata["y"])
            found.append(with_gradients(outputs, [x, w]))
    return found


def case_operations(dgl):
    g, h, ops = town(dgl), shop(dgl), dgl.ops
    x, w, lengths, tables = g.ndata["x"], g.edata["w"], torch.tensor([3, 4]), rand(2, 4, 3)
    outputs = [
        ops.copy_u_max(g, x),
        ops.copy_e_mean(g, w),
        ops.u_div_e_sum(g, x, w),
        ops.copy_v(g, x),
    ]
    outputs += [
        ops.edge_softmax(g, w),
        ops.edge_softmax(g, w[:3], torch.tensor([24, 2, 23]), "src"),
    ]
    outputs += [ops.segment_reduce(lengths, x, "min"), ops.segment_softmax(lengths, x)]
    outputs += [
        ops.segment_mm(x, tables, lengths),
        ops.gather_mm(x, tables, idx_b=torch.arange(7) % 2),
    ]
    return with_gradients(outputs, [x, w, tables]), ops.edge_softmax(h, h.edata["w"])


class Doubling(torch.autograd.Function):
    forward = staticmethod(lambda _, x: 2 * x)
    backward = staticmethod(lambda _, gradient: 2 * gradient)


def case_functions_of_ones_own(dgl):
    g, fn, linear = town(dgl, 9), dgl.function, torch.nn.Linear(9, 4)
    g.add_nodes(1)
    g.ndata["x"], g.ndata["kind"] = rand(10, 4), torch.arange(10) % 2

    def gated(edges):
        joined = torch.cat([edges.src["x"], edges.dst["x"], edges.data["w"]], 1)
        return {"m": linear(joined).sigmoid() * edges.src["x"], "e": joined.sum(1, keepdim=True)}

    def unusual(edges):
        m, w = edges.src["x"] * 2, edges.data["w"] * 1
        m[edges.dst["kind"] == 1] = 0
        m = m * w
        return {"m": Doubling.apply(m + edges.dst["x"]) + edges.edges()[2][:, None] / len(edges)}

    def attend(nodes):
        shares = nodes.mailbox["e"].softmax(1)
        return {
            "y": (shares * nodes.mailbox["m"]).cumsum(1).sum(1)
            + nodes.data["x"] * nodes.nodes()[:, None]
        }

    def finish(nodes):
        return {"y": nodes.data["y"].tanh()}

    outputs = []
    for run in (
        lambda: g.update_all(gated, fn.mean("m", "y"), finish),
        lambda: g.update_all(gated, attend),
        lambda: g.update_all(unusual, fn.sum("m", "y")),
        lambda: g.update_all(fn.copy_u("x", "m"), lambda n: {"y": n.mailbox["m"][:, -1]}),
        lambda: g.pull([3, 9], gated, fn.sum("m", "y"), finish),
        lambda: g.send_and_recv([1, 5, 24], fn.u_mul_e("x", "w", "m"), fn.sum("m", "y")),
        lambda: g.apply_nodes(finish, [2, 0]),
    ):
        run()
        outputs.append(g.ndata["y"])
    g.apply_edges(gated)
    g.apply_edges(fn.u_sub_v("x", "x", "m"), [4, 1])
    assert type(g.edata["e"]) is torch.Tensor
    return with_gradients([*outputs, g.edata["m"]], [g.ndata["x"], g.edata["w"], linear.weight])


def case_what_a_node_function_leaves(dgl):
    steps = dgl.function.copy_u("x", "m"), dgl.function.sum("m", "x")

    def renamed(nodes):
        return {"y": nodes.data["x"] * 2}

    graphs = town(dgl), town(dgl), shop(dgl), shop(dgl)
    graphs[0].update_all(*steps, renamed)
    graphs[1].pull([3, 1], *steps, renamed)
    graphs[2].multi_update_all(dict.fromkeys(("likes", "knows"), (*steps, renamed)), "sum")
    graphs[3].multi_update_all(dict.fromkeys(("likes", "knows"), steps), "sum", renamed)
    return graphs


def case_several_types(dgl):
    h, fn, outputs = shop(dgl), dgl.function, []
    for how in ("sum", "max", "mean", "stack"):
        steps = {
            kind: (fn.u_mul_e("x", "w", "m"), fn.mean("m", "y"))
            for kind in ("likes", "knows", "buys")
        }
        h.multi_update_all(steps, how, lambda nodes: {"y": nodes.data["y"] * len(nodes.ntype)})
        outputs += h.ndata["y"].values()
    for how in ("sum", "max"):
        h.update_all(fn.copy_u("x", "m"), getattr(fn, how)("m", "z"))
        outputs += h.ndata["z"].values()
    h.apply_edges(fn.u_dot_v("x", "x", "s"))
    h.apply_edges(
        lambda edges: {"s": edges.src["x"] * len(edges.canonical_etype[1])}, etype="likes"
    )
    return with_gradients([*outputs, *h.edata["s"].values()], [*h.ndata["x"].values()])


# ---- Sampling ----


def in_order(block):
    """Of the ids in the whole graph, since DGL's order of a node's edges is arbitrary."""
    found = {}
    for kind in block.canonical_etypes:
        (src, dst), data = block.edges(etype=kind), block.edges[kind].data
        first, last = block.srcnodes[kind[0]].data, block.dstnodes[kind[2]].data
        rows = first["_ID"][src], first["x"][src], last["_ID"][dst], data["_ID"], data["w"]
        found[kind] = [x[data["_ID"].argsort()] for x in rows], last["_ID"].sort()[0]
    return found


def case_loaders(dgl):
    g, h, loading, found = town(dgl, 30, 60), shop(dgl), dgl.dataloading, []
    for x in (g.ndata["x"], g.edata["w"], *h.ndata["x"].values(), *h.edata["w"].values()):
        x.requires_grad_(False)
    members = [(town(dgl, n, 9), n, {"y": torch.ones(2) * n}) for n in (3, 4, 5)]
    full = loading.MultiLayerFullNeighborSampler(2)
    by_type = loading.NeighborSampler([{"buys": -1, "bought": 0, "likes": 20, "knows": -1}])
    for whole, seeds, sampler, workers in (
        (g, torch.tensor([9, 2, 5, 11, 0]), full, 0),
        (g, torch.arange(5), full, 1),
        (h, {"item": torch.tensor([3, 0, 1]), "user": torch.tensor([5, 1])}, by_type, 0),
    ):
        loader = loading.DataLoader(whole, seeds, sampler, batch_size=2, num_workers=workers)
        found += [(len(loader), outputs, [*map(in_order, blocks)]) for _, outputs, blocks in loader]
    for whole, seeds, options in (
        (g, torch.tensor([4, 40, 7]), {"exclude": "self"}),
        (
            g,
            torch.tensor([4, 40, 7]),
            {"exclude": "reverse_id", "reverse_eids": torch.arange(60).flip(0)},
        ),
        (
            h,
            {"buys": torch.tensor([0, 3, 8])},
            {"exclude": "reverse_types", "reverse_etypes": {"buys": "bought"}},
        ),
    ):
        sampler = loading.as_edge_prediction_sampler(full, **options)
        for _, pairs, blocks in loading.DataLoader(whole, seeds, sampler, batch_size=2):
            found.append((pairs, [*map(in_order, blocks)]))
    return found, [*loading.GraphDataLoader(members, batch_size=2)]


def case_sampling(dgl):
    g, sampling = town(dgl), dgl.sampling
    ring = dgl.heterograph({BUYS: ([0, 1, 2], [2, 0, 1]), BOUGHT: ([0, 2], [2, 1])})
    line = dgl.graph(([0, 1, 2], [1, 2, 3]))
    g.edata["p"] = (torch.arange(25) % 2).float()
    walks = sampling.random_walk(ring, [0, 1, 2], metapath=["buys", "bought"] * 2, return_eids=True)
    return [
        sampling.sample_neighbors(g, [3, 1], 30, prob="p").edata[dgl.EID].sort()[0],
        sampling.sample_neighbors(g, [3, 1], -1, "out", exclude_edges=[24])
        .edata[dgl.EID]
        .sort()[0],
        sampling.sample_neighbors(g, [1, 1, 2], 5, replace=True).in_degrees(),
        walks,
        sampling.pack_traces(walks[0], walks[2]),
        sampling.random_walk(line, [1], length=2, restart_prob=torch.tensor([0.0, 1.0])),
        sampling.node2vec_random_walk(line, [0, 2], 0.5, 2, 3, return_eids=True),
    ]


# ---- dgl.sparse ----


def case_sparse(dgl):
    sp, keys = dgl.sparse, torch.randperm(20)[:13]
    val, other, x = rand(13), rand(13, 2), rand(4, 3)
    left, batched, scale = rand(5, 3), rand(4, 3, 2), rand(5)
    A = sp.spmatrix(torch.stack([keys // 4, keys % 4]), val, (5, 4))
    B, D = sp.from_coo(A.row.flip(0), A.col, rand(13), A.shape).coalesce(), sp.diag(scale)
    wide = sp.val_like(A, other)
    matrices = [
        sp.sddmm(A, left, x.T),
        sp.sddmm(A, left[:, 0], x[:, 0]),
        A.softmax(),
        sp.softmax(wide, 0),
    ]
    matrices += [
        A * B,
        A * 2,
        3 * A,
        A / 2,
        A**2,
        -A,
        A.T,
        D @ A,
        A.T @ D,
        D.inv(),
        D + D,
    ]
    matrices += [sp.sp_mul_v(A, scale[:, None]), sp.sp_sub_v(A, x[:, 0])]
    matrices += [sp.bsddmm(A, rand(5, 3, 2), batched.transpose(0, 1))]
    dense = [A @ x, sp.spmm(A, x[:, 0]), sp.bspmm(wide, batched), (A.T @ A).to_dense(), A.sum()]
    dense += [getattr(wide, how)(dim) for how in ("sum", "smean", "smax", "smin") for dim in (0, 1)]
    formats = [
        A.sprod(1),
        sp.from_csr(*A.csr()[:2]),
        sp.from_csc(*A.csc()[:2]),
        sp.identity((2, 3)),
    ]
    formats += [
        town(dgl).adj(),
        A.has_duplicate(),
        A.nnz,
        A.double().val,
        sp.to_torch_sparse_coo(A).to_dense(),
        sp.from_torch_sparse(sp.to_torch_sparse_coo(A)).indices(),
        sp.from_torch_sparse(A.to_dense().detach().to_sparse_csc()).val,
    ]
    gradients = with_gradients(dense + [own.val for own in matrices], [val, other, x, left, scale])
    # DGL's gradients of these are wrong.
    return matrices + [A + B, A - B, A / A.coalesce()], formats, gradients
