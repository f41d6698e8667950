"""Runs a program with the stand-ins in place of DGL, torch_cluster, torch_scatter and torch_sparse.

Usage: python -m edgewise.compat PROGRAM [ARGUMENT...]
       python -m edgewise.compat -m MODULE [ARGUMENT...]
"""

from __future__ import annotations

import runpy
import sys
from pathlib import Path

from edgewise.compat import install


def main() -> None:
    is_module = sys.argv[1:2] == ["-m"]
    del sys.argv[: 1 + is_module]
    if not sys.argv or sys.argv[0].startswith("-"):
        raise SystemExit(__doc__)
    if not is_module and not Path(sys.argv[0]).exists():
        raise SystemExit(f"edgewise.compat: there is no program {sys.argv[0]}")
    if is_module:
        install()
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return
    # As Python does for a program, in place of the working folder that it adds for a module.
    sys.path[: int(sys.path[0] == str(Path.cwd()))] = [str(Path(sys.argv[0]).resolve().parent)]
    install()
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
