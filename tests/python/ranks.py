"""What each rank of test_distributed.py runs. It prints the checks that it has passed."""

import math
import os
import sys
import time

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

import edgewise as ew
from edgewise import distributed as many

DEVICE = many.init(sys.argv[1], timeout=100)
RANK, RANKS = dist.get_rank(), dist.get_world_size()
NODES, EDGES, HEADS = 61, 700, 2
torch.manual_seed(0)
SRC, DST = (torch.rand(2, EDGES) ** 2 * (NODES - 4)).long().to(DEVICE)
WHOLE = ew.Graph.from_coo(SRC, DST, NODES)


def shards():
    yield many.split(SRC, DST, NODES)
    owners = torch.randint(RANKS, (NODES,))
    cuts = [0, *sorted(torch.randint(EDGES, (RANKS - 1,)).tolist()), EDGES]
    share = slice(cuts[RANK], cuts[RANK + 1])
    yield many.split(SRC[share].int(), DST[share].int(), NODES, assignment=owners, scattered=True)
    yield many.split(SRC.cpu(), DST.cpu(), NODES, assignment=[RANKS - 1] * NODES, device=DEVICE)


def values(rows, *shape, coarse=False):
    """Coarse ones tie."""
    x = torch.randn(rows, *shape, dtype=torch.float64)
    return (x.round() if coarse else x).to(DEVICE)


def compare(shard, name, operands, **options):
    def part_of(x):
        ids = {NODES: shard.nodes, EDGES: shard.edge_ids}.get(len(x))
        return x if ids is None else x[ids]

    whole = {key: x.clone().requires_grad_() for key, x in operands.items() if x is not None}
    own = {key: part_of(x).detach().clone().requires_grad_() for key, x in whole.items()}
    expected = getattr(ew, name)(WHOLE, **operands | whole, **options)
    got = getattr(many, name)(shard, **operands | own, **options)
    grad = values(*expected.shape)
    expected.backward(grad)
    got.backward(part_of(grad))
    assert_close(got, part_of(expected), equal_nan=True)
    for key, x in own.items():
        if key == "att":
            dist.all_reduce(x.grad)
        assert_close(x.grad, part_of(whole[key].grad), equal_nan=True)


def spmm_matches_one_process():
    for shard in shards():
        for reduce in ("sum", "mean", "max", "min"):
            x, weights = values(NODES, HEADS, 3, coarse=True), values(EDGES, HEADS, 1, coarse=True)
            compare(shard, "spmm", {"x": x, "edge_data": weights}, reduce=reduce, op="sub")
            compare(shard, "spmm", {"x": None, "edge_data": weights}, reduce=reduce)
            x[::9, 0], x[::7, 1, 0] = math.nan, -math.inf
            compare(shard, "spmm", {"x": x}, reduce=reduce)
        compare(shard, "spmm", {"x": values(NODES), "edge_data": values(EDGES)})


def sddmm_and_softmax_match_one_process():
    for shard in shards():
        compare(
            shard, "sddmm", {"x_src": values(NODES, HEADS, 5), "x_dst": values(NODES, HEADS, 5)}
        )
        operands = {"x_dst": values(NODES, 3), "edge_data": values(EDGES, 3)}
        compare(shard, "sddmm", operands, op="div", swap=True)
        compare(shard, "edge_softmax", {"logits": values(EDGES, HEADS)})


def attention_matches_one_process():
    for shard in shards():
        bias = values(EDGES, HEADS) * 3 + 1000
        bias[::3], bias[DST == 2] = -math.inf, -math.inf
        x, y = values(NODES, HEADS, 7), values(NODES, HEADS, 7)
        scores = {"score_src": values(NODES, HEADS), "score_dst": values(NODES, HEADS)}
        compare(shard, "gat", {"x": x, **scores, "edge_bias": bias}, negative_slope=0.1)
        compare(shard, "gatv2", {"x_src": x, "x_dst": y, "att": values(HEADS, 7)})
        operands = {"q": x, "k": y, "v": values(NODES, HEADS, 3), "edge_bias": bias[:, 0]}
        compare(shard, "dot_attention", operands)


def dropout_has_the_gradient_of_its_own_draw():
    shard = next(shards())
    x = values(NODES, HEADS, 3)[shard.nodes].requires_grad_()
    scores = values(NODES, HEADS)[shard.nodes]
    out, plain = (many.gat(shard, x, scores, scores, dropout=p) for p in (0.5, 0))
    out.sum().backward()
    # The result is linear in x.
    sums = torch.stack([out.sum(), (x * x.grad).sum(), (out - plain).abs().sum()]).detach()
    dist.all_reduce(sums)
    assert_close(sums[0], sums[1])
    assert sums[2] > 1


def halves_travel():
    shard = next(shards())
    for dtype in (torch.float16, torch.bfloat16):
        x = torch.full((len(shard.nodes), 3), 2.0**15, dtype=dtype, device=DEVICE)
        expected = x * (WHOLE.in_degrees()[shard.nodes, None] > 0)
        assert_close(many.spmm(shard, x, reduce="mean"), expected, rtol=0, atol=0)


def ranges_are_balanced_and_only_the_boundary_travels():
    shard = next(shards())
    assert abs(len(shard.edge_ids) - EDGES / RANKS) <= WHOLE.in_degrees().max()
    assert (shard.nodes.diff() == 1).all()
    assert torch.equal(shard.edge_ids.sort()[0], torch.isin(DST, shard.nodes).nonzero().flatten())
    needed = SRC[shard.edge_ids].unique()
    boundary = (~torch.isin(needed, shard.nodes)).sum()
    assert shard.outer.num_src == boundary
    many.spmm(shard, values(NODES, 5)[shard.nodes])
    balance = shard.bytes_sent - boundary * 5 * 8
    dist.all_reduce(balance)
    assert balance == 0


def the_inner_edges_are_summed_while_rows_travel():
    shard, events = next(shards()), []
    x = values(NODES, 5)[shard.nodes].requires_grad_()

    def spy(patch, owner, name, event):
        real = getattr(owner, name)
        patch.setattr(owner, name, lambda *a: (events.append(event(*a)), real(*a))[1])

    with pytest.MonkeyPatch.context() as patch:
        spy(patch, many._shard._Errand, "start", lambda *_: "start")
        spy(patch, many._shard._Errand, "finish", lambda *_: "finish")
        inner = shard.inner._structure.array
        spy(
            patch,
            type(shard.inner._structure.array.place),
            "run",
            lambda _, __, over, ___: over.array is inner and "inner",
        )
        many.spmm(shard, x).sum().backward()
    assert [event for event in events if event] == ["start", "inner", "finish"] * 2


def a_fault_on_one_rank_raises_on_all():
    last, dst = RANK == RANKS - 1, DST.clone()
    dst[5] = NODES if last else dst[5]
    for scattered in (False, True):
        with pytest.raises(IndexError, match=rf"dst\[5\] is {NODES}") as caught:
            many.split(SRC, dst, NODES, scattered=scattered)
        assert (f"on rank {RANKS - 1}" in str(caught.value)) != last
    with pytest.raises(IndexError, match=r"seeds\[1\] is -3"), many.together():
        ew.sample_neighbors(WHOLE, [0, -3 if last else 3], [2])
    with pytest.raises(ValueError, match="assignment has 3 elements"):
        many.split(SRC, DST, NODES, assignment=[0] * (3 if last else NODES))
    shard = next(shards())
    x = values(NODES, 4)[shard.nodes]
    with pytest.raises(ValueError, match="but this rank has"):
        many.spmm(shard, x[last:])
    with pytest.raises(ValueError, match="op is 'pow'"):
        many.spmm(shard, x, op="pow" if last else "mul")
    if RANKS > 1:
        with pytest.raises(ValueError, match=rf"rank 0 has .*\[4\].* rank {RANKS - 1} has .*\[3\]"):
            many.spmm(shard, x[:, last:])
        with pytest.raises(ValueError, match="with a gradient"):
            many.spmm(shard, x.clone().requires_grad_(last))
        with pytest.raises(ValueError, match="700 edges"):
            many.split(SRC.flip(0) if last else SRC, DST, NODES)
    compare(shard, "spmm", {"x": values(NODES, 4)})


def the_second_device_case():
    """Each rank on its own device while device 0 is current, and then split over the ranks."""
    ends = torch.tensor([[0, 1, 0, 1], [0, 0, 1, 1]], device=DEVICE)
    x_src, x_dst = torch.tensor([[[1.0], [100]], [[10], [20]]], device=DEVICE)
    expected = torch.tensor([10.0, 1000, 20, 2000], device=DEVICE)
    with torch.cuda.device(0 if DEVICE.type == "cuda" else -1):
        got = ew.sddmm(ew.Graph.from_edge_index(ends, 2), x_src=x_src, x_dst=x_dst)
    assert torch.equal(got, expected)
    shard = many.split(*ends, 2)
    got = many.sddmm(shard, x_src=x_src[shard.nodes], x_dst=x_dst[shard.nodes])
    assert torch.equal(got, expected[shard.edge_ids])


def a_dead_rank_ends_the_others():
    shard = next(shards())
    x = values(NODES, 4)[shard.nodes].requires_grad_()
    out = many.spmm(shard, x)
    dist.barrier()
    if RANKS == 1:
        return
    if RANK == RANKS - 1:
        time.sleep(0.2)
        print("a_dead_rank_ends_the_others", flush=True)
        os._exit(0)
    with pytest.raises(RuntimeError) as caught:
        out.sum().backward()
        many.spmm(shard, x)
    assert "timed out" not in str(caught.value).lower()


for check in sys.argv[2:]:
    globals()[check]()
    print(check, flush=True)
os._exit(0)
