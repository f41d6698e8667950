"""The layers include each other one way, and the backend interface changes with its number."""

import hashlib
import re
import sys

from support import SOURCE, Case, main

#: The folders whose headers each may include, beside its own and the public ones.
LAYERS = {
    "src/runtime": [],
    "src/io": ["runtime", "common"],
    "src/graph": ["runtime"],
    "src/ops": ["runtime", "graph"],
    "src/expr": ["runtime", "graph"],
    "src/operators": ["runtime", "graph", "expr"],
    "src/hosts": ["runtime"],
    "src/cli": [],
    "python/binding": [],
    "backends/common": [],
    "backends/cpu": ["common"],
    "backends/gpu": ["common"],
    "backends/cuda": ["common", "gpu"],
    "backends/hip": ["common", "gpu"],
}
PIN = SOURCE / "tests/api/backend.txt"


def backend_interface():
    """Its number, and a digest of its headers without comments and spacing."""
    top = SOURCE / "include/edgewise/backend.h"
    text = "".join(path.read_text() for path in [top, *sorted(top.with_suffix("").iterdir())])
    code = re.sub(r"/\*.*?\*/|\s", "", text, flags=re.DOTALL)
    number = re.search(r"#define EW_BACKEND_ABI (\d+)", text)[1]
    return number, hashlib.sha256(code.encode()).hexdigest()[:16]


def pinned():
    return dict(line.split() for line in PIN.read_text().splitlines())


class Structure(Case):
    def test_every_folder_is_a_layer(self):
        folders = [*(SOURCE / "src").iterdir(), *(SOURCE / "backends").iterdir()]
        self.assertLessEqual({str(f.relative_to(SOURCE)) for f in folders if f.is_dir()}, {*LAYERS})

    def test_layers_are_one_way(self):
        for layer, below in LAYERS.items():
            for path in (SOURCE / layer).rglob("*.[ch]*"):
                included = re.findall(r'#include ["<]([\w.]+)/', path.read_text())
                ours = {
                    name
                    for name in included
                    if name == ".." or any(f.endswith(f"/{name}") for f in LAYERS)
                }
                # The vendors' own headers are in folders called cuda and hip too.
                ours -= {"cuda", "hip"} if layer.endswith(("cuda", "hip")) else set()
                self.assertLessEqual(ours, {layer.split("/")[1], *below}, path)

    def test_the_backend_interface_changes_only_with_its_number(self):
        number, digest = backend_interface()
        advice = "raise EW_BACKEND_ABI, and run ./dev abi --update"
        self.assertEqual(pinned().get(number), digest, advice)


if sys.argv[1:] == ["--update"]:
    if backend_interface()[0] not in pinned():
        PIN.write_text(PIN.read_text() + " ".join(backend_interface()) + "\n")
else:
    main()
