"""Writes the engine of programs as a C++ string, for run-time compilers.

Usage: embed.py SOURCE_ROOT INTRINSICS OUTPUT DEPFILE
"""

import re
import sys
from pathlib import Path

INCLUDE = re.compile(r'^#include [<"](.+?)[>"].*$', re.MULTILINE)
COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)


def main(root: str, intrinsics: str, output: str, depfile: str) -> None:
    seen: list[Path] = []

    def text_of(name: str) -> str:
        if name == "gpu/gpu.h":
            return "".join(map(text_of, ("gpu/expr/standalone.h", intrinsics, "common/layout.h")))
        path = Path(root, "include" if name.startswith("edgewise/") else "backends", name)
        if path in seen or not path.is_file():
            return ""
        seen.append(path)
        return INCLUDE.sub(lambda found: text_of(found[1]), COMMENT.sub("", path.read_text()))

    text = f'R"engine({text_of("gpu/expr/engine.h")})engine"'
    Path(output).write_text(f"namespace vendor {{ extern const char engine_text[] = {text}; }}\n")
    names = " ".join(str(path).replace(" ", r"\ ") for path in seen)
    Path(depfile).write_text(f"{output}: {names}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
