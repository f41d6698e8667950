"""Gives the stand-ins the names of the packages that they stand for.

A folder on `sys.path` does that, since the workers that multiprocessing starts inherit the path.
"""

from __future__ import annotations

import functools
import importlib
import sys
from pathlib import Path
from typing import Any

import edgewise as ew
from edgewise.compat import _operators

_HOME = __name__.rpartition(".")[0]
_FOLDER = str(Path(__file__).with_name("_names"))
_LAYERS = (
    "appnpconv chebconv edgeconv gatconv gatedgraphconv gatv2conv ginconv gineconv graphconv "
    "hgtconv nnconv relgraphconv sageconv sgconv"
)
_KINDS = "conv glob hetero linear softmax utils"
#: By package and by our module in it: the other modules of the real package that this one is.
_MODULES = {
    "dgl": {
        "": "base batch convert heterograph readout subgraph transforms transforms.functional",
        "data": "data.dgl_dataset data.graph_serialize data.utils",
        "dataloading": "dataloading.base dataloading.dataloader dataloading.neighbor_sampler",
        "dataloading.negative_sampler": "",
        "function": "",
        "nn": " ".join(
            ["utils nn.functional nn.pytorch"]
            + [f"{parent}.{x}" for parent in ("nn", "nn.pytorch") for x in _KINDS.split()]
            + [f"nn.pytorch.conv.{x}" for x in _LAYERS.split()]
        ),
        "ops": "",
        "sampling": "",
        "sparse": "",
    },
    "torch_cluster": {"": "fps knn nearest radius rw"},
    "torch_scatter": {
        "": "composite composite.logsumexp composite.softmax composite.std scatter segment_coo "
        "segment_csr utils"
    },
    "torch_sparse": {
        "": "cat coalesce diag matmul mul reduce spmm spspmm storage tensor transpose"
    },
}
_ADVICE = {
    "dgl.data.": "; it has no data set that downloads, so read the files in a DGLDataset",
    "dgl.distributed": "; see edgewise.distributed",
    "dgl.graphbolt": "; use dgl.dataloading",
}


def install() -> None:
    """Makes `import dgl`, `torch_cluster`, `torch_scatter` and `torch_sparse` give the stand-ins,
    in this process and in its workers."""
    if _FOLDER in sys.path:
        return
    for name in (*_MODULES, "torch_geometric"):
        if name in sys.modules:
            raise ew.ArgumentError(f"{name} is imported already; call install() before that")
    sys.path.insert(0, _FOLDER)


def _refusal(name: str) -> str:
    name = name.removeprefix(f"{_HOME}.")
    advice = "".join(text for start, text in _ADVICE.items() if name.startswith(start))
    return f"{name} is not served by Edgewise's stand-in{advice}"


def _refuse(name: str, *_: Any, **__: Any) -> None:
    raise NotImplementedError(_refusal(name))


def _missing(module: str, name: str) -> Any:
    raise AttributeError(_refusal(f"{module}.{name}"))


class _Refusing:
    """The last finder. `from dgl.nn import X` ends here too."""

    @staticmethod
    def find_spec(name: str, *_: Any, **__: Any) -> None:
        package, _dot, rest = name.removeprefix(f"{_HOME}.").partition(".")
        if rest and getattr(sys.modules.get(package), "__name__", "").startswith(_HOME):
            raise ModuleNotFoundError(_refusal(name))


def adopt(package: str) -> None:
    if package not in _MODULES:
        return
    for own, others in _MODULES[package].items():
        module = importlib.import_module(f"{_HOME}.{package}.{own}".rstrip("."))
        vars(module).setdefault("__path__", [])
        vars(module)["__getattr__"] = functools.partial(_missing, module.__name__)
        for name in [f"{package}.{x}".rstrip(".") for x in (own, *others.split())]:
            sys.modules[name] = module
            parent, _, last = name.rpartition(".")
            if parent:
                vars(sys.modules[parent]).setdefault(last, module)
    # PyG imports these whenever it finds their package, so they are refused only when called.
    for name in ("graclus_cluster", "grid_cluster") if package == "torch_cluster" else ():
        vars(sys.modules[package])[name] = functools.partial(_refuse, f"{package}.{name}")
    if _Refusing not in sys.meta_path:
        sys.meta_path.append(_Refusing)
    _operators.define(package)
