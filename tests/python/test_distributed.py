"""Ranks on loopback. In each job, every rank has to pass all these checks of ranks.py."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")

CHECKS = [
    "spmm_matches_one_process",
    "sddmm_and_softmax_match_one_process",
    "attention_matches_one_process",
    "dropout_has_the_gradient_of_its_own_draw",
    "halves_travel",
    "ranges_are_balanced_and_only_the_boundary_travels",
    "the_inner_edges_are_summed_while_rows_travel",
    "a_fault_on_one_rank_raises_on_all",
    "the_second_device_case",
    "a_dead_rank_ends_the_others",
]


def run_ranks(kind, count):
    """Without torchrun, which would itself end the others when one dies."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    job |= {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count), "OMP_NUM_THREADS": "1"}
    job |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(
            [sys.executable, Path(__file__).with_name("ranks.py"), kind, *CHECKS],
            env=os.environ | job | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank in range(count)
    ]
    try:
        printed = [rank.communicate(timeout=300)[0] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    for own in printed:
        assert [line for line in own.splitlines() if line in CHECKS] == CHECKS, "\n".join(printed)


@pytest.mark.parametrize("count", [2, 4])
def test_gloo_ranks_on_the_cpu(count):
    run_ranks("cpu", count)


def test_one_nccl_rank(gpu):
    run_ranks("cuda", 1)


def test_two_ranks_that_share_a_gpu(gpu, monkeypatch):
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible.split(",")[0])
    run_ranks("cuda", 2)


def test_two_nccl_ranks(gpu, monkeypatch):
    if sys.modules["torch"].cuda.device_count() < 2:
        pytest.skip("there is no second GPU")
    # NCCL's watchdog ends a process whose peer has died, so no exception can be caught.
    monkeypatch.setitem(globals(), "CHECKS", CHECKS[:-1])
    run_ranks("cuda", 2)


UNNAMED = """
import os, torch, torch.distributed as dist, edgewise as ew
dist.init_process_group(store=dist.HashStore(), rank=0, world_size=1)
shard = ew.distributed.split([0, 1, 1], [1, 0, 1], 2, device="{0}")
print(ew.distributed.spmm(shard, torch.tensor([1.0, 10], device="{0}")).tolist(), flush=True)
os._exit(0)  # PyTorch 2.7 can deadlock if Gloo is destroyed right after a collective.
"""


def test_a_group_whose_backend_was_not_named(python, device):
    done = python("-c", UNNAMED.format(device), GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    assert "[10.0, 11.0]" in done.stdout
