"""Prints the folder of DLPack's header: the system's, or that of a package which installs it."""

import importlib.util
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
folders = [Path("/usr/include/dlpack")]
for package, inside in (("tvm_ffi", "include/dlpack"), ("torch", "include/ATen")):
    spec = importlib.util.find_spec(package)
    if spec and spec.origin:
        folders.append(Path(spec.origin).parent / inside)
# ./dev installs it there, and the system's own Meson runs on another interpreter.
folders += ROOT.glob(".dev/venv/lib/*/site-packages/tvm_ffi/include/dlpack")
found = [folder for folder in folders if (folder / "dlpack.h").is_file()]
if not found:
    raise SystemExit("dlpack.h is missing. Install libdlpack-dev, or apache-tvm-ffi from PyPI.")
print(found[0])
