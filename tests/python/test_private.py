"""What each private name of PyTorch's must mean, so that a new version fails here by name."""

import gc
import re
from pathlib import Path

import pytest

import edgewise as ew

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from edgewise._torch import private  # noqa: E402


def test_no_other_file_has_one():
    package = Path(ew.__file__).parent
    pattern = r"\btorch(\.\w+)*\._[a-zA-Z]|from torch\S* import _"
    pattern += r"|forward_ad\._|\._is_|\._version\b(?! import)"
    using = [
        str(path.relative_to(package))
        for path in package.rglob("*.py")
        if re.search(pattern, re.sub(r"self\._\w+|model\._\w+", "", path.read_text()))
    ]
    assert using == ["_torch/private.py"]


def seen(probe, run):
    """What the probe says before and while `run` calls a function."""
    answers = [probe()]
    run(lambda x: (answers.append(probe()), x + 1)[1])
    return [bool(answer) for answer in answers[:2]]


def within(context):
    def run(function):
        with context:
            function(torch.ones(1))

    return run


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_what_observes_a_call():
    x = torch.ones(1)
    for probe, run in (
        (private.count_modes, within(FlopCounterMode(display=False))),
        (private.is_symbolic, lambda f: make_fx(f)(x)),
        (private.is_transformed, lambda f: torch.func.vmap(f)(x)),
        (private.has_tangents, within(forward_ad.dual_level())),
        (private.is_tracing, lambda f: torch.jit.trace(f, x)),
        (private.autocasts, within(torch.autocast("cpu"))),
    ):
        assert seen(probe, run) == [False, True], probe
    assert seen(private.is_symbolic, within(FlopCounterMode(display=False))) == [False, False]


def test_tensors_without_their_values_in_memory():
    x, escaped = torch.ones(1), []
    torch.func.grad(lambda y: (escaped.append(y), y.sum())[1])(x)
    assert [private.has_storage(y) for y in (x, x.to_sparse(), *escaped)] == [True, False, False]
    assert private.is_zero(torch._efficientzerotensor(1)) and not private.is_zero(x * 0)
    twice = torch.sparse_coo_tensor([[0, 0]], [1.0, 2], check_invariants=True)
    assert [part.tolist() for part in private.raw_entries(twice)] == [[[0, 0]], [1, 2]]


def test_autograd_can_be_left_out_and_tangents_switched():
    x = torch.ones(1, requires_grad=True)
    with private.below_autograd():
        assert not (x * 2).requires_grad
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x.detach())
        for on in (False, True):
            with private.enable_tangents(on):
                out = dual * 2
            assert (forward_ad.unpack_dual(out).tangent is not None) == on


def test_pytrees_and_writing_operators():
    ((path, _),), _ = torch.utils._pytree.tree_flatten_with_path(ew.Index([0], 1))
    assert path == (private.sequence_key(0),)
    aten = torch.ops.aten
    targets = aten.add_.Tensor, aten.add.Tensor, "x", torch.ops.higher_order.cond
    assert [private.writes(target) for target in targets] == [True, False, False, True]


def test_a_constant_is_not_traced():
    import sys

    loaded = private.constant(lambda: sys._getframe().f_lineno > 0)
    assert (
        torch.compile(lambda x: x + loaded(), backend="eager", fullgraph=True)(torch.ones(1)) == 2
    )
    assert private.has_compiler()


@pytest.mark.skipif(not hasattr(torch.compiler, "is_exporting"), reason="it cannot tell")
@pytest.mark.parametrize("strict", [False, True])
def test_exporting_is_not_compiling(strict):
    class Probe(torch.nn.Module):
        def forward(self, x):
            return x + private.is_exporting()

    x = torch.zeros(1)
    assert torch.compile(Probe(), backend="eager", fullgraph=True)(x) == 0
    assert torch.export.export(Probe(), (x,), strict=strict).module()(x) == 1


def test_versions():
    x = torch.ones(1)
    before = private.version_of(x)
    assert private.version_of(x.add_(1)) > before
    with torch.inference_mode():
        assert private.version_of(torch.ones(1).add_(1)) == 0


def test_a_function_is_inlined_but_not_compiled_alone():
    def probe(x):
        return x + torch.compiler.is_dynamo_compiling()

    def after_a_break(x):
        for _ in range(1):
            torch._dynamo.graph_break()
            x = probe(x)
        return x

    private.never_compile_alone(probe)
    x = torch.zeros(1)
    assert torch.compile(after_a_break, backend="eager")(x) == 0
    assert torch.compile(lambda x: probe(x), backend="eager", fullgraph=True)(x) == 1


def test_hooks():
    module = torch.nn.Identity()
    kinds = "forward_pre", "forward", "full_backward_pre", "full_backward"
    everywhere = [getattr(torch.nn.modules.module, f"register_module_{k}_hook") for k in kinds]
    for register in (*[getattr(module, f"register_{k}_hook") for k in kinds], *everywhere):
        assert not private.is_hooked(module)
        with register(print):
            assert private.is_hooked(module)


def test_streams_and_raw_memory(gpu):
    take, release = private.raw_allocator
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        assert (private.raw_stream(0), private.raw_device()) == (stream.cuda_stream, 0)
        assert not private.is_inductors_stream(gpu)
        gc.collect()
        before = torch.cuda.memory_allocated()
        address = take(512, stream.cuda_stream)
        assert torch.cuda.memory_allocated() == before + 512
        release(address)
        assert torch.cuda.memory_allocated() == before


def test_inductors_stream(gpu):
    answers = []

    @torch.library.custom_op("edgewise_tests::probe", mutates_args=())
    def probe(x: torch.Tensor) -> torch.Tensor:
        answers.append(private.is_inductors_stream(gpu))
        return x.clone()

    probe.register_fake(torch.empty_like)
    compiled = torch.compile(lambda x: probe(x + 1), mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        compiled(torch.ones(2, device=gpu))
    assert answers == [True, True]


def test_where_a_call_comes_from():
    class Asking(torch.autograd.Function):
        @staticmethod
        def forward(ctx, ask, x):
            return ask(x)

    x = torch.ones(1)
    assert seen(private.is_inside_function, lambda f: Asking.apply(f, x)) == [False, True]
    for context in (torch.no_grad(), torch.inference_mode()):
        assert seen(private.is_inside_function, within(context)) == [False, False]
    compiling = seen(private.is_under_compiler, lambda f: torch.compile(f, backend="eager")(x))
    assert compiling == [False, True]


def test_a_tensor_without_memory():
    class Hollow(torch.Tensor):
        __torch_function__ = __torch_dispatch__ = classmethod(lambda *_, **__: "asked")

    x = private.hollow(Hollow, (1 << 40, 2), torch.float16, torch.device("cpu"))
    assert x.dim() == "asked"
    with private.without_subclasses():
        assert (x.shape, x.dtype) == ((1 << 40, 2), torch.float16)
    module = torch.nn.Identity()
    module.register_forward_pre_hook(print)
    assert private.has_hook(module, print) and not private.has_hook(module, repr)


def test_which_gradients_a_backward_pass_awaits():
    leaves, answers = [torch.ones(1, requires_grad=True) for _ in range(3)], []
    y = torch.addcmul(leaves[0], leaves[1], leaves[2] * 2)
    nodes = [node for node, _ in y.grad_fn.next_functions]
    y.register_hook(lambda _: answers.append([*map(private.is_awaited, nodes)]))
    for inputs in leaves[:1], leaves[2:]:
        torch.autograd.grad(y, inputs, retain_graph=True)
    y.backward()
    assert answers == [[True, False, False], [False, False, True], [True] * 3]
