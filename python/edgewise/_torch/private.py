"""All that is used of PyTorch's private names. It has no public way to any of this, or only one
that takes longer than a small kernel."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.modules import module as modules
from torch.utils import _pytree

Function = TypeVar("Function", bound=Callable[..., Any])

count_modes = torch._C._len_torch_dispatch_stack
is_transformed = torch._C._are_functorch_transforms_active
is_tracing = torch._C._is_tracing
autocasts = torch._C._is_any_autocast_enabled
below_autograd = torch._C._AutoDispatchBelowAutograd
enable_tangents = forward_ad._set_fwd_grad_enabled
register_pytree = _pytree.register_pytree_node
sequence_key = _pytree.SequenceKey
has_storage = torch._C._has_storage
is_zero = Tensor._is_zerotensor
without_subclasses: Any = torch._C.DisableTorchFunctionSubclass
_make_hollow: Any = Tensor._make_wrapper_subclass  # type: ignore[attr-defined, unused-ignore]
_frames: Any = torch._C._dynamo.eval_frame  # type: ignore[attr-defined, unused-ignore]
_set_frame_hook = _frames.set_eval_frame
_may_be_exporting: Callable[[], bool] = getattr(torch.compiler, "is_exporting", bool)
#: The last three exist only in builds for a GPU.
raw_stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)
raw_device: Any = getattr(torch._C, "_cuda_getDevice", None)
raw_allocator: Any = [
    getattr(torch._C, f"_cuda_cudaCachingAllocator_raw_{step}", None)
    for step in ("alloc", "delete")
]


def has_tangents() -> bool:
    return forward_ad._current_level >= 0


def is_awaited(node: Any) -> bool:
    """Whether the running backward pass uses a gradient that is sent to this node."""
    try:
        return torch._C._will_engine_execute_node(node)  # type: ignore[attr-defined, no-any-return, unused-ignore]
    except RuntimeError:  # as for a leaf that autograd.grad returns
        return True


def is_symbolic() -> bool:
    """Whether a mode records calls or fakes tensors."""
    keys = torch._C._TorchDispatchModeKey
    return count_modes() > 0 and any(
        torch._C._get_dispatch_mode(key) is not None for key in (keys.PROXY, keys.FAKE)
    )


def is_inductors_stream(device: torch.device) -> bool:
    """There it warms up and captures, and forbids memory that outlives a call."""
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    if trees is None or device.type != "cuda":
        return False
    manager = trees.get_manager(device.index, create_if_none_exists=False)
    return manager is not None and bool(manager.stream.cuda_stream == raw_stream(device.index))


def writes(target: Any) -> bool:
    """Whether what a node of a traced graph calls may change its arguments."""
    schema = getattr(target, "_schema", None)
    return bool(schema.is_mutable) if schema else hasattr(target, "namespace")


def constant(function: Function) -> Function:
    """As torch.compiler.assume_constant_result, without importing the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def never_compile_alone(function: Any) -> None:
    """The compiler still traces into it. After a graph break it would compile it for one method of
    tensors that it is passed, and then run that code for any other."""
    if hasattr(_frames, "set_code_exec_strategy"):
        skip = _frames._FrameAction.SKIP
        _frames.set_code_exec_strategy(function.__code__, _frames._FrameExecStrategy(skip, skip))
    else:
        _frames.skip_code(function.__code__)


@constant
def has_compiler() -> bool:
    return "torch._dynamo" in sys.modules


@constant
def _is_below_export() -> bool:
    homes = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None)]
    return any(home.startswith(("torch.export", "torch._export")) for home in homes)


def is_exporting() -> bool:
    """Some compilers take PyTorch's own answer for true in whatever they trace."""
    return _may_be_exporting() and _is_below_export()


def version_of(tensor: Tensor) -> int:
    """It rises with each change in place. Tensors from inference mode have none."""
    return 0 if tensor.is_inference() else tensor._version


def raw_entries(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and the values of a COO tensor that may not be coalesced."""
    return matrix._indices(), matrix._values()


def is_hooked(module: Any) -> bool:
    """By hooks of its own, or by those on all modules."""
    return bool(
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
        or modules._global_forward_pre_hooks
        or modules._global_forward_hooks
        or modules._global_backward_pre_hooks
        or modules._global_backward_hooks
    )


@constant
def is_inside_function() -> bool:
    """Whether the `forward` of an autograd.Function is running, or is being compiled."""
    if not torch._C._is_fwd_grad_enabled():
        return not torch.is_inference_mode_enabled()
    return any(frame.f_code.co_name == "call_apply" for frame, _ in traceback.walk_stack(None))


def is_under_compiler() -> bool:
    """Whether torch.compile would take up a function that is called now."""
    if torch.compiler.is_compiling():
        return True
    callback = _set_frame_hook(None)
    _set_frame_hook(callback)
    return callback is not None


def hollow(kind: Any, shape: Any, dtype: torch.dtype, device: torch.device) -> Any:
    """A tensor of that subclass, without memory."""
    return _make_hollow(kind, shape, dtype=dtype, device=device)


def has_hook(module: Any, hook: Any) -> bool:
    """Before its `forward`."""
    return hook in module._forward_pre_hooks.values()
