"""The public Python API is what tests/api/python.txt lists. Run this file to rewrite that list."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).parents[1] / "api/python.txt"
NEEDS = {
    "edgewise": "numpy",
    "edgewise.compat": "torch",
    "edgewise.compat.pyg_lib.ops": "torch",
    "edgewise.compat.torch_cluster": "torch",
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
    hidden = [base for base in value.__bases__ if base.__module__ == "edgewise.pykeen"]
    yield f"{name}: {', '.join(base.__name__ for base in value.__bases__ if base not in hidden)}"
    # Their members are those of the frameworks' arrays, and of PyG's layers.
    if value.__name__ == "Expression" or hasattr(value, "_stock"):
        return
    members = {*vars(value), *inspect.get_annotations(value)}.union(*map(vars, hidden))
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


def documented_calls():
    """The public function and the arguments of each call in the manual that fits on a line."""
    import edgewise as ew

    known = {name: getattr(ew, name) for name in ew.__all__ if name.islower()}
    known |= {name: getattr(ew.Graph, name) for name in vars(ew.Graph) if name.islower()}
    known |= {"Index": ew.Index, "from_offsets": ew.Index.from_offsets}
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        pattern = r"(?:`|\bew\.(?:Graph\.|Index\.)?)(\w+)\(([^()`\n]+)\)"
        for name, arguments in re.findall(pattern, page.read_text()):
            if callable(known.get(name)) and "..." not in arguments:
                yield page.name, name, bare(known[name]), arguments


def test_the_manual_gives_whole_signatures_and_calls_that_fit():
    signatures = 0
    for page, name, signature, arguments in documented_calls():
        real = str(signature).replace("'", '"').replace("self, ", "")[1:-1]
        given, parameters = arguments.split(", "), real.split(", ")
        if "*" in given or any("=" in word and word in parameters for word in given):
            assert arguments == real, f"{page}: {name}({real})"
            signatures += 1
        elif "self" not in signature.parameters:
            call = ast.parse(f"f({arguments})", mode="eval").body
            signature.bind_partial(*call.args, **{word.arg: 0 for word in call.keywords})
    assert signatures >= 25


if __name__ == "__main__":
    sections = ("\n".join([f"[{name}]", *listing(name)]) for name in NEEDS)
    PINNED.write_text("\n\n".join(sections) + "\n")
