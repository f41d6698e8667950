"""The public Python API is what tests/api/python.txt lists. Run this file to rewrite that list."""

import importlib
import inspect
from pathlib import Path

import pytest

PINNED = Path(__file__).parents[1] / "api/python.txt"
NEEDS = {
    "edgewise": "numpy",
    "edgewise.compat.pyg_lib.ops": "torch",
    "edgewise.compat.torch_scatter": "torch",
    "edgewise.distributed": "torch",
    "edgewise.pyg": "torch_geometric",
    "edgewise.pykeen": "pykeen",
}
MADE_BY_FUNCTIONS = {"Graph", "Sample", "Shard"}


def bare(function):
    """Without annotations, which a running program does not depend on."""
    full, empty = inspect.signature(function), inspect.Parameter.empty
    parameters = [parameter.replace(annotation=empty) for parameter in full.parameters.values()]
    return full.replace(parameters=parameters, return_annotation=empty)


def describe(name, value):
    if not inspect.isclass(value):
        yield f"{name}{bare(value)}" if callable(value) else name
        return
    yield f"{name}: {', '.join(base.__name__ for base in value.__bases__)}"
    members = {*vars(value), *inspect.get_annotations(value)}
    if inspect.isfunction(vars(value).get("__init__")) and value.__name__ not in MADE_BY_FUNCTIONS:
        yield f"{name}.__init__{bare(value.__init__)}"
    for member in sorted(member for member in members if not member.startswith("_")):
        yield from describe(f"{name}.{member}", getattr(value, member, None))


def listing(name):
    module = importlib.import_module(name)
    members = sorted(module.__all__)
    return [line for member in members for line in describe(member, getattr(module, member))]


@pytest.mark.parametrize("name", NEEDS)
def test_the_api_is_the_pinned_one(name):
    pytest.importorskip(NEEDS[name])
    sections = [section.splitlines() for section in PINNED.read_text().split("\n\n")]
    assert listing(name) == {title: lines for title, *lines in sections}[f"[{name}]"]


if __name__ == "__main__":
    sections = ("\n".join([f"[{name}]", *listing(name)]) for name in NEEDS)
    PINNED.write_text("\n\n".join(sections) + "\n")
