"""pip installs the package, which then works away from the checkout. This needs a package index."""

import ast
import graphlib
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import edgewise as ew

ROOT = Path(__file__).parents[2]
QUICKLY = [f"-Csetup-args=-D{o}" for o in ("backends=cpu", "optimization=0", "cpu_isa=baseline")]
PROGRAM = """
import edgewise as ew
print(ew.__file__, ew.spmm(ew.Graph.from_coo([0, 1, 1], [1, 0, 1], 2), [1.0, 10], [2.0, 3, 4]))
"""

pytestmark = pytest.mark.slow


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """A repository of the files as they are now, committed or not."""
    copy = tmp_path / "checkout"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run("git", *step, cwd=copy)
    return copy


@pytest.mark.parametrize("source", ["checkout", "git", "wheel"])
def test_installing(source, checkout, tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    programs = tmp_path / "venv/bin"
    target = f"git+{checkout.as_uri()}" if source == "git" else checkout
    if source == "wheel":
        run(programs / "pip", "install", "build", cwd=tmp_path)
        run(programs / "python", "-m", "build", "-s", *QUICKLY, "-o.", checkout, cwd=tmp_path)
        (archive,) = tmp_path.glob("edgewise-*.tar.gz")
        run(programs / "pip", "wheel", "--no-deps", *QUICKLY, archive, cwd=tmp_path)
        (target,) = tmp_path.glob("edgewise-*-abi3-*.whl")
        names = zipfile.ZipFile(target).namelist()
        assert {"edgewise/py.typed", "edgewise/_core.pyi", "edgewise/_core.abi3.so"} <= set(names)
        assert all(name.startswith(("edgewise/", "edgewise-")) for name in names)
    run(programs / "pip", "install", *QUICKLY, target, cwd=tmp_path)
    shutil.rmtree(checkout)
    printed = run(programs / "python", "-c", PROGRAM, cwd=tmp_path)
    assert printed.startswith(str(tmp_path / "venv")) and "[30. 42.]" in printed
    (tmp_path / "edges.txt").write_text("0 1 2\n1 0 3\n1 1 4\n")
    np.save(tmp_path / "x.npy", [[1.0], [10.0]])
    files = "edges.txt", "--features", "x.npy", "--out", "y.npy"
    run(programs / "edgewise", "spmm", *files, cwd=tmp_path)
    assert np.load(tmp_path / "y.npy").tolist() == [[30], [42]]
    # Unoptimised, it takes minutes, and the three sources give the same program.
    if source == "wheel":
        assert " 0 failed" in run(programs / "edgewise", "selftest", "--device=cpu", cwd=tmp_path)


def imports_of(path):
    """Wherever in the file they stand, but for those that only a type checker follows."""
    found, tree = set(), ast.parse(path.read_text())
    tree.body = [n for n in tree.body if not ast.unparse(n).startswith("if TYPE_CHECKING:")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {(node.module, alias.name) for alias in node.names}
    return found


def test_there_is_no_import_cycle():
    top = Path(ew.__file__).parents[1]
    paths = {
        ".".join(path.relative_to(top).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (*top.glob("edgewise/**/*.py"), top / "edgewise/_core.pyi")
    }

    def module_of(name):
        return (
            name
            if isinstance(name, str)
            else ".".join(name)
            if ".".join(name) in paths
            else name[0]
        )

    needs = {name: {*map(module_of, imports_of(path))} & {*paths} for name, path in paths.items()}
    assert len(needs) > 40 and needs["edgewise._ops"]
    graphlib.TopologicalSorter(needs).prepare()


def test_the_stub_has_each_operator_with_its_arguments():
    stub = ast.parse((Path(ew.__file__).parent / "_core.pyi").read_text()).body
    listed = {node.target.id: None for node in stub if isinstance(node, ast.AnnAssign)}
    listed |= {
        node.name: [argument.arg for argument in node.args.args]
        for node in stub
        if isinstance(node, ast.FunctionDef) and node.decorator_list
    }
    operators = [op for op in vars(ew._core).values() if isinstance(op, ew._core.Operator)]
    assert {*listed} - {"version"} == {op.name for op in operators}
    assert all(listed[op.name] in (None, op.inputs + op.options) for op in operators)


def test_operators_take_keywords():
    graph, context = ew.Graph.from_coo([0], [1], 2)._structure, ew._numpy.HOST.context()
    named = {"edge_data": None, "reduce": "sum", "op": "copy", "arg": 0}
    assert ew._core.spmm(context, graph, np.ones(2), **named)[0].tolist() == [0, 1]
    for wrong, words in (({}, "x is missing"), ({"x": np.ones(2), "y": 1}, "too many")):
        with pytest.raises(TypeError, match=words):
            ew._core.spmm(context, structure=graph, **named, **wrong)
