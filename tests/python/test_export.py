"""Saved programs: torch.export, AOTInductor with and without Python, and TorchScript's tracer."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")

from problems import SAMPLE, graph_on  # noqa: E402
from torch.export import Dim, export  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils import _pytree as pytree  # noqa: E402

ROOT = Path(__file__).parents[2]


class Holding(torch.nn.Module):
    def __init__(self, function, held):
        super().__init__()
        self.function, self.held = function, held

    def forward(self, *inputs):
        return self.function(self.held, *inputs)


def reloaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return torch.export.load(io.BytesIO(file.getvalue()))


def summing(device):
    g = ew.Graph.from_coo([0, 1], [1, 1], 2).to(device)
    return Holding(ew.spmm, g), torch.tensor([1.0, 10], device=device)


@pytest.mark.parametrize("problem", SAMPLE[::3], ids=str)
def test_every_operation_is_saved_with_its_graph(problem, device):
    module, inputs = Holding(problem.ours, graph_on(device)), problem.inputs(device)
    loaded = reloaded(export(module, tuple(x.detach() for x in inputs), strict=False)).module()
    results = [
        (out := f(*inputs), torch.autograd.grad(out.sin().sum(), inputs)) for f in (loaded, module)
    ]
    assert_close(*results)


LOADING = """
import {}, {}
others = [edgewise.Graph.from_coo([1, 1], [0, 0], 2) for _ in range(3)]
print(torch.export.load({!r}).module()(torch.tensor([1.0, 10], device={!r})).tolist())
"""


@pytest.mark.parametrize(
    ("strict", "imports"), [(True, "torch edgewise"), (False, "edgewise torch")]
)
def test_another_process_computes_on_the_saved_graph(device, strict, imports, python, tmp_path):
    module, x = summing(device)
    path = str(tmp_path / "sum.pt2")
    torch.export.save(export(module, (x,), strict=strict), path)
    assert (
        python("-c", LOADING.format(*imports.split(), path, str(device))).stdout == "[0.0, 11.0]\n"
    )


@pytest.mark.parametrize("strict", [False, True])
def test_a_graph_and_an_index_as_inputs_and_outputs(device, strict):
    class Taking(torch.nn.Module):
        def forward(self, g, index, x):
            return ew.scatter(ew.spmm(g, x), index), g.add_self_loops()

    def given(dst, groups):
        graph, index = ew.Graph.from_coo([0, 1], dst, 2), ew.Index(groups, 2)
        return graph.to(device), index.to(device), torch.tensor([1.0, 10], device=device)

    loaded = reloaded(export(Taking(), given([1, 1], [0, 1]), strict=strict)).module()
    out, looped = loaded(*given([0, 1], [1, 0]))
    assert (out.tolist(), looped.in_degrees().tolist()) == ([10, 1], [2, 2])


def test_derivatives_of_a_loaded_program(device):
    module, x = summing(device)
    loaded = reloaded(export(module, (x,), strict=False)).module()
    assert torch.func.jvp(loaded, (x,), (x,))[1].tolist() == [0, 11]
    assert torch.func.jacrev(loaded)(x).tolist() == [[0, 0], [1, 1]]
    with torch.autograd.forward_ad.dual_level():
        out = loaded(torch.autograd.forward_ad.make_dual(x, x))
        assert torch.autograd.forward_ad.unpack_dual(out).tangent.tolist() == [0, 11]


DAMAGE = {
    "zeros": lambda buffer: buffer * 0,
    "noise": lambda buffer: torch.randint_like(buffer, 2**31 - 1),
    "a source": lambda buffer: buffer.index_fill(0, torch.tensor(12, device=buffer.device), 99),
    "an offset": lambda buffer: buffer.index_fill(0, torch.tensor(6, device=buffer.device), 99),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("strict", [False, True])
def test_a_damaged_constant_is_an_error(device, damage, strict):
    module, x = summing(device)
    program = reloaded(export(module, (x,), strict=strict))
    (buffer,) = program.constants.values()
    buffer.copy_(DAMAGE[damage](buffer))
    with pytest.raises(ew.FormatError, match="damaged"):
        reloaded(program).module()(x)


def test_leaves_from_a_file_or_another_device_are_checked(device):
    module, x = summing("cpu")
    (buffer,), spec = pytree.tree_flatten(module.held)
    file = io.BytesIO()
    torch.save(buffer.clone(), file)
    loaded = torch.load(io.BytesIO(file.getvalue())).to(device)
    loaded[90:] = -7  # What follows the stored format is not read.
    assert ew.spmm(pytree.tree_unflatten([loaded], spec), x.to(device)).tolist() == [0, 11]
    for bad in (loaded[:20], loaded.float(), *(damage(loaded) for damage in DAMAGE.values())):
        with pytest.raises(ew.FormatError, match="damaged"):
            ew.spmm(pytree.tree_unflatten([bad], spec), x.to(device))


def test_a_program_moves_between_devices(gpu):
    from torch.export.passes import move_to_device_pass

    for source, target in ((gpu, "cpu"), ("cpu", gpu)):
        module, x = summing(source)
        moved = move_to_device_pass(export(module, (x,), strict=False), target)
        assert moved.module()(x.to(target)).tolist() == [0, 11]


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*deprecated")
def test_torchscript_traces_and_saves(device):
    module, x = summing(device)
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(module, (x,)), file)
    assert torch.jit.load(io.BytesIO(file.getvalue()))(2 * x).tolist() == [0, 22]


def exported_gcn(device):
    """A model, its program for any sizes, and inputs of other sizes than it was traced with."""
    nn = pytest.importorskip("torch_geometric.nn")

    class Gated(nn.GCN):
        def forward(self, x, edges):
            y, g = super().forward(x, edges), ew.Graph.from_edge_index(edges, x.shape[0])
            return sum(
                ew.aggregate(ew.at_dst(g, y).sigmoid() * ew.at_src(g, y), reduce=("sum", "max"))
            )

    plain = Gated(4, 8, 2, 3).to(device).eval()
    model = ew.pyg.accelerate(Gated(4, 8, 2, 3).to(device).eval())
    model.load_state_dict(plain.state_dict())
    first, later = (
        (torch.rand(n, 4, device=device), torch.randint(n, (2, 5 * n), device=device))
        for n in (9, 14)
    )
    shapes = {0: Dim.DYNAMIC}, {1: Dim.DYNAMIC}
    return plain, export(model, first, dynamic_shapes=shapes, strict=False), later


def test_an_accelerated_model_with_changing_sizes(device):
    plain, program, inputs = exported_gcn(device)
    assert_close(reloaded(program).module()(*inputs), plain(*inputs))


@pytest.mark.slow
def test_aotinductor_runs_a_gcn_from_a_program_without_python(device, tmp_path):
    if torch.__version__ < "2.10":
        pytest.skip("libtorch has no stable interface for lists and strings before 2.10")
    from torch.utils.cpp_extension import include_paths, library_paths

    plain, program, (x, edges) = exported_gcn(device)
    package = torch._inductor.aoti_compile_and_package(
        program, package_path=str(tmp_path / "gcn.pt2")
    )
    assert_close(torch._inductor.aoti_load_package(package)(x, edges), plain(x, edges))
    native, command = Path(ew.__file__).parent / "native", tmp_path / "gcn"
    # conda keeps the headers and the libraries apart from the package.
    folders = [*library_paths(), native, Path(sys.prefix, "lib")]
    headers = [*include_paths(), ROOT / "include", Path(sys.prefix, "include")]
    libraries = ["torch_cpu", "c10", ":libedgewise.so.0", *["torch_cuda"] * (device.type == "cuda")]
    subprocess.run(
        [os.environ.get("CXX", "c++"), "-std=c++20", ROOT / "examples/aoti_gcn.cpp", "-o", command]
        + [f"-I{folder}" for folder in headers]
        + [flag for folder in folders for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}")]
        + ["-Wl,--no-as-needed,--disable-new-dtags", *[f"-l{name}" for name in libraries]],
        check=True,
    )

    def run(pairs):
        numbers = [*x.shape, pairs.shape[1], *x.flatten().tolist(), *pairs.flatten().tolist()]
        text = " ".join(map(str, numbers))
        return subprocess.run([command, package], input=text, capture_output=True, text=True)

    assert "python" not in subprocess.getoutput(f"ldd {command} | cut -d= -f1")
    done = run(edges)
    assert done.returncode == 0, done.stderr
    found = torch.tensor([*map(float, done.stdout.split())], device=device)
    assert_close(found.view(-1, 3), plain(x, edges), rtol=1e-4, atol=1e-5)
    done = run(edges.index_fill(1, torch.tensor(3, device=device), 14))
    assert done.returncode == 1 and "src[3] is 14, but num_src is 14" in done.stderr
