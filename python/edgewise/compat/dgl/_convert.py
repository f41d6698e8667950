"""Graphs from tensors and from other libraries, and between one type and several."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from edgewise._torch.ids import check_range, spans
from edgewise.compat._edges import Edges
from edgewise.compat.dgl._base import EID, ETYPE, NID, NTYPE, DGLError, as_vector, one_of
from edgewise.compat.dgl._frames import concatenated
from edgewise.compat.dgl._graph import DGLGraph, assembled, check_idtype, edges_between
from edgewise.compat.dgl._schema import HOMOGENEOUS, Schema


def _pairs(data: Any) -> tuple[Tensor, Tensor, int, int]:
    """And the least numbers of sources and of destinations that its form implies."""
    if isinstance(data, list) and not (len(data) == 2 and isinstance(data[0], Tensor)):
        data = [pair[0] for pair in data], [pair[1] for pair in data]
    form, parts = data if isinstance(data[0], str) else ("coo", data)
    vectors = [as_vector("the edges", x) for x in parts]
    # Only tensors choose the idtype.
    vectors = [
        x if isinstance(own, Tensor) else x.long() for x, own in zip(vectors, parts, strict=True)
    ]
    if one_of("the format", form, "coo", "csr", "csc") == "coo":
        src, dst = vectors
        if len(src) != len(dst):
            raise DGLError(f"there are {len(src)} sources, but {len(dst)} destinations")
        return src, dst, 0, 0
    rows, columns = expanded(*vectors)
    count = len(vectors[0]) - 1
    return (rows, columns, count, 0) if form == "csr" else (columns, rows, 0, count)


def expanded(offsets: Tensor, columns: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and columns of a compressed matrix, by edge id."""
    counts = offsets.diff()
    if not len(offsets) or offsets[0] or offsets[-1] != len(columns) or (counts < 0).any():
        raise DGLError(f"the offsets must rise from 0 to {len(columns)}")
    rows = torch.repeat_interleave(counts).to(columns.dtype)
    if not len(ids):
        return rows, columns
    ordered, order = ids.long().sort()
    if not torch.equal(ordered, torch.arange(len(rows), device=ids.device)):
        raise DGLError(f"the edge ids must be those from 0 to {len(rows) - 1}, each once")
    return rows[order], columns[order]


def _built(schema: Schema, data: Any, counts: list[Any], idtype: Any, device: Any) -> DGLGraph:
    """A count that is None follows from the ids."""
    one_of("idtype", idtype, None, torch.int32, torch.int64)
    found, pairs = [0] * len(counts), []
    for etype, ends, own in zip(schema.canonical, schema.ends, data, strict=True):
        src, dst, *least = _pairs(own)
        pairs.append((src, dst))
        for name, ids, end, rows in zip(
            ("source", "destination"), (src, dst), ends, least, strict=True
        ):
            what = f"a {name} of {etype[1]!r}"
            found[end] = max(found[end], rows, check_range(what, ids, counts[end], DGLError))
    counts = [
        own if given is None else int(given) for given, own in zip(counts, found, strict=True)
    ]
    tensors = [x for pair in pairs for x in pair]
    is_narrow = all(x.dtype == torch.int32 for x in tensors)
    idtype = idtype or (torch.int32 if is_narrow else torch.int64)
    device = device or next((x.device for x in tensors if not x.is_cpu), "cpu")
    pairs = [(src.to(device, idtype), dst.to(device, idtype)) for src, dst in pairs]
    made = assembled(schema, edges_between(schema, pairs, counts), counts)
    check_idtype(idtype, made._frames())
    return made


def graph(
    data: Any,
    *,
    num_nodes: int | None = None,
    idtype: Any = None,
    device: Any = None,
    row_sorted: bool = False,
    col_sorted: bool = False,
) -> DGLGraph:
    return _built(HOMOGENEOUS, [data], [num_nodes], idtype, device)


def heterograph(
    data_dict: Any, num_nodes_dict: Any = None, idtype: Any = None, device: Any = None
) -> DGLGraph:
    counts, etypes = num_nodes_dict or {}, sorted(data_dict)
    ntypes = sorted({*counts, *[own[end] for own in etypes for end in (0, 2)]})
    data = [data_dict[own] for own in etypes]
    return _built(Schema(ntypes, etypes), data, [counts.get(x) for x in ntypes], idtype, device)


def create_block(
    data_dict: Any,
    num_src_nodes: Any = None,
    num_dst_nodes: Any = None,
    idtype: Any = None,
    device: Any = None,
    node_count_check: bool = True,
) -> DGLGraph:
    counts = [num_src_nodes or {}, num_dst_nodes or {}]
    if not isinstance(data_dict, Mapping):
        data_dict = {HOMOGENEOUS.canonical[0]: data_dict}
        counts = [{"_N": num_src_nodes}, {"_N": num_dst_nodes}]
    etypes = sorted(data_dict)
    sides = [sorted({*counts[n], *[own[2 * n] for own in etypes]}) for n in (0, 1)]
    sizes = [counts[n].get(name) for n in (0, 1) for name in sides[n]]
    schema = Schema(sides[0] + sides[1], etypes, len(sides[0]))
    return _built(schema, [data_dict[own] for own in etypes], sizes, idtype, device)


def rand_graph(num_nodes: int, num_edges: int, idtype: Any = None, device: Any = None) -> DGLGraph:
    pairs = torch.from_numpy(
        np.random.default_rng(int(torch.randint(2**62, ()))).choice(num_nodes**2, num_edges, False)
    )
    ends = pairs // num_nodes, pairs % num_nodes
    return graph(ends, num_nodes=num_nodes, idtype=idtype, device=device)


def _of_matrix(matrix: Any, schema: Schema, name: Any, idtype: Any, device: Any) -> DGLGraph:
    entries = matrix.tocoo()
    ends = torch.tensor(entries.row), torch.tensor(entries.col)
    counts = [0] * len(schema.ntypes)
    counts[schema.ends[0][0]], counts[schema.ends[0][1]] = matrix.shape
    made = _built(schema, [ends], counts, idtype or torch.int64, device)
    if name is not None:
        made.edata[name] = torch.tensor(entries.data, device=made.device)
    return made


def from_scipy(
    sp_mat: Any, eweight_name: str | None = None, idtype: Any = None, device: Any = None
) -> DGLGraph:
    if sp_mat.shape[0] != sp_mat.shape[1]:
        raise DGLError(f"the matrix is {sp_mat.shape}, but must be square")
    return _of_matrix(sp_mat, HOMOGENEOUS, eweight_name, idtype, device)


def bipartite_from_scipy(
    sp_mat: Any,
    utype: str,
    etype: str,
    vtype: str,
    eweight_name: str | None = None,
    idtype: Any = None,
    device: Any = None,
) -> DGLGraph:
    schema = Schema([*dict.fromkeys([utype, vtype])], [(utype, etype, vtype)])
    return _of_matrix(sp_mat, schema, eweight_name, idtype, device)


def from_networkx(
    nx_graph: Any,
    node_attrs: Any = None,
    edge_attrs: Any = None,
    edge_id_attr_name: str | None = None,
    idtype: Any = None,
    device: Any = None,
) -> DGLGraph:
    """Nodes are numbered in the order of their labels."""
    if not nx_graph.is_directed() and (edge_attrs or edge_id_attr_name):
        raise DGLError("edge_attrs and edge_id_attr_name need a directed graph")
    ids = {label: n for n, label in enumerate(sorted(nx_graph))}
    import networkx

    edges = [*networkx.relabel_nodes(nx_graph, ids).to_directed().edges(data=True)]
    if edge_id_attr_name is not None:
        edges.sort(key=lambda edge: int(edge[2][edge_id_attr_name]))
    made = graph([edge[:2] for edge in edges], num_nodes=len(ids), idtype=idtype, device=device)
    rows = [nx_graph.nodes[label] for label in ids], [edge[2] for edge in edges]
    for frame, names, own in zip(made._frames(), (node_attrs, edge_attrs), rows, strict=True):
        for name in names or ():
            frame[name] = torch.stack([torch.as_tensor(x[name]) for x in own]).to(made.device)
    return made


def to_networkx(g: DGLGraph, node_attrs: Any = None, edge_attrs: Any = None) -> Any:
    import networkx

    made = networkx.MultiDiGraph()
    for n in range(g._nodes_of(None).count):
        made.add_node(n, **{name: g.ndata[name][n] for name in node_attrs or ()})
    for n, (u, v) in enumerate(torch.stack(g.edges(), 1).tolist()):
        made.add_edge(u, v, id=n, **{name: g.edata[name][n] for name in edge_attrs or ()})
    return made


def metagraph(g: DGLGraph) -> Any:
    import networkx

    made = networkx.MultiDiGraph()
    made.add_edges_from((first, last, name) for first, name, last in g.canonical_etypes)
    return made


def adj_external(
    g: DGLGraph, transpose: bool = False, ctx: Any = "cpu", scipy_fmt: Any = None, etype: Any = None
) -> Any:
    edges = g._edges_of(etype).reversed() if transpose else g._edges_of(etype)
    pairs, shape = torch.stack([edges.src, edges.dst]).long(), (edges.num_src, edges.num_dst)
    if scipy_fmt is None:
        return torch.sparse_coo_tensor(pairs, torch.ones(len(edges)), shape, device=ctx)
    from scipy.sparse import coo_matrix

    entries = np.ones(len(edges), np.int64), tuple(pairs.cpu().numpy())
    return coo_matrix(entries, shape).asformat(scipy_fmt)


def joined(g: DGLGraph) -> tuple[Edges, list[int]]:
    """Of all types, and where the nodes of each start."""
    firsts = [0, *itertools.accumulate(x.count for x in g._node_frames)]
    each = [*zip(g._edges, g._schema.ends, strict=True)]
    src = torch.cat([own.src + firsts[ends[0]] for own, ends in each])
    dst = torch.cat([own.dst + firsts[ends[1]] for own, ends in each])
    return Edges(src, dst, firsts[-1], firsts[-1]), firsts


def to_homogeneous(
    G: DGLGraph,
    ndata: Any = None,
    edata: Any = None,
    store_type: bool = True,
    return_count: bool = False,
) -> Any:
    frames, counts = [], []
    for own, names in ((G._node_frames, ndata), (G._edge_frames, edata)):
        frames.append(concatenated(own, names or (), "type"))
        counts.append([x.count for x in own])
        sizes = torch.tensor(counts[-1], device=G.device)
        frames[-1][NID] = spans(torch.zeros_like(sizes), sizes).to(G.idtype)
        if store_type:
            frames[-1][NTYPE] = torch.repeat_interleave(sizes)
    check_idtype(G.idtype, frames)
    made = assembled(HOMOGENEOUS, [joined(G)[0]], frames[:1], frames[1:])
    return (made, *counts) if return_count else made


def to_heterogeneous(
    G: DGLGraph, ntypes: Any, etypes: Any, ntype_field: str = NTYPE, etype_field: str = ETYPE
) -> DGLGraph:
    edges, of_node, of_edge = G._edges_of(), G.ndata[ntype_field], G.edata[etype_field]
    check_range(ntype_field, of_node, len(ntypes), DGLError)
    check_range(etype_field, of_edge, len(etypes), DGLError)
    nodes = {name: (of_node == n).nonzero().flatten() for n, name in enumerate(ntypes)}
    labels = torch.empty_like(of_node, dtype=G.idtype)
    for own in nodes.values():
        labels[own] = torch.arange(len(own), dtype=G.idtype, device=G.device)
    triples = torch.stack([of_node[edges.src], of_edge, of_node[edges.dst]], 1)
    kinds, which = triples.unique(dim=0, return_inverse=True)
    ids = {
        (ntypes[first], etypes[kind], ntypes[last]): (which == n).nonzero().flatten()
        for n, (first, kind, last) in enumerate(kinds.tolist())
    }
    data = {kind: (labels[edges.src[own]], labels[edges.dst[own]]) for kind, own in ids.items()}
    made = heterograph(data, {name: len(own) for name, own in nodes.items()})
    made = made._like(
        None,
        [G.ndata.rows(nodes[x], **{NID: nodes[x]}) for x in made.ntypes],
        [G.edata.rows(ids[x], **{EID: ids[x]}) for x in made.canonical_etypes],
    )
    for frames, field in ((made._node_frames, ntype_field), (made._edge_frames, etype_field)):
        for frame in frames:
            del frame[field]
    return made
