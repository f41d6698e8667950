"""Loads a conda environment's own OpenMP runtime before the library can load the wheel's copy.

There, libgomp.so.1 may be a link to LLVM's runtime, which PyTorch loads under another name. The
two would then each keep a pool of threads.
"""

import ctypes
import sys
from pathlib import Path

if (
    Path(sys.base_prefix, "conda-meta").is_dir()
    and Path(sys.base_prefix, "lib/libgomp.so.1").exists()
):
    # By name, under which the library will ask for it.
    ctypes.CDLL("libgomp.so.1")
