"""The binding's device paths, on the emulator under the name of the CUDA backend."""

import os
from pathlib import Path

import pytest

HERE = Path(__file__).parent
BUILD = Path(os.environ.get("EDGEWISE_TEST_BUILD", HERE.parents[1] / "build"))
USABLE, FOREIGN = ("usable/simt32.so", 1032), ("foreign/simtforeign.so", 1000)
CHECKS = {
    "operations_match_the_host_on_any_stream": USABLE,
    "the_second_device_while_the_first_is_current": USABLE,
    "expressions_match_the_host": USABLE,
    "a_bad_index_under_each_check": USABLE,
    "a_replay_reads_new_values_and_reports_bad_ones": USABLE,
    "memory_comes_from_the_framework_and_goes_back": USABLE,
    "a_graph_moves_into_a_buffer_and_frees_it": USABLE,
    "threads_share_a_stream": USABLE,
    "a_forked_child_computes_on_the_host": USABLE,
    "a_card_without_kernels_warns_once": FOREIGN,
}


@pytest.mark.parametrize("check", CHECKS)
def test_on_the_emulator(check, python, tmp_path):
    module, device_type = BUILD / "tests/simt" / CHECKS[check][0], CHECKS[check][1]
    if not module.is_file():
        pytest.skip(f"{module} is not built")
    (tmp_path / "cuda.so").write_bytes(module.read_bytes())
    done = python(
        HERE / "emulated/checks.py",
        check,
        EDGEWISE_BACKEND_PATH=str(tmp_path),
        LD_LIBRARY_PATH=str(BUILD / "tests/simt"),
        EMULATED_RIG=str(BUILD / "tests/rig/rig-simt.so"),
        EMULATED_DEVICE_TYPE=str(device_type),
    )
    assert done.stdout == "passed\n"
