"""Keeps traced programs from building a graph more often than they must: once for all the layers
that ask for it, and a large one not again while its edges stay the same."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from edgewise import _core
from edgewise._core import Handle, Operator
from edgewise._structure import CHECKED, GRAPH, Structure
from edgewise._torch import buffers, cache, private
from edgewise._torch.place import place_on

_MAKERS = ("make_graph", "make_index", "with_types", "add_self_loops", "restore")


def make(
    operator: Operator[...], given: Structure, arguments: Sequence[Any], device: torch.device
) -> tuple[Any, ...]:
    """The outputs of an operator that makes a graph or an index. The buffer is the caller's own."""
    place, restores = place_on(device), operator is _core.restore
    structure = buffers.with_handle(given)
    if private.is_inductors_stream(device) or not cache.can_read(device):
        is_known = restores and type(structure.array) is Handle
        return tuple(place.run(_core.store if is_known else operator.flat, structure, arguments))
    tensors = [x for x in (*arguments, structure.array) if isinstance(x, Tensor)]
    subject = structure.array if type(structure.array) is Handle else None
    outputs: Sequence[Any] = ()
    if restores and subject:
        handle = subject
    elif operator.name in _MAKERS and tensors and max(x.numel() for x in tensors) >= cache.LARGE:
        # A compiled program passes a new view at each step.
        kept = cache.values_of(tensors[0], device, tensors[0].untyped_storage())
        key = (
            operator.name,
            *structure[1:],
            *[x is None if i < operator.num_inputs else x for i, x in enumerate(arguments)],
        )
        run = functools.partial(place.run, operator, structure, arguments)
        handle = cache.derived(kept, key, lambda: run()[-1], *tensors[1:], subject)
        cache.count_use(Structure(handle, GRAPH, handle.sizes, device))
        return (buffers.link(handle.tensor.clone(), lambda: handle),)
    elif operator is _core.make_graph:
        return tuple(place.run(operator.flat, structure, arguments))
    else:
        *outputs, handle = place.run(operator, structure, arguments)
    form = CHECKED if len(handle.sizes) == 2 else GRAPH
    (buffer,) = place.run(_core.store, Structure(handle, form, handle.sizes), ())
    return *outputs, buffers.link(buffer, lambda: handle)


def _traced_once(mode: Any, overload: Any, types: Any, given: Any, keywords: Any) -> Any:
    """A trace has one object for each value, unless it holds operations in place."""
    made = vars(mode.tracer).setdefault("edgewise_made", {})
    key = overload, *[id(x) if isinstance(x, Tensor) else str(x) for x in given]
    nodes = mode.tracer.graph.nodes
    if key in made:
        since = list(nodes)[made[key][0] :]
        if not any(private.writes(node.target) for node in since):
            return made[key][1]
    result = mode.__torch_dispatch__(overload, types, given, keywords)
    made[key] = len(nodes), result, given
    return result


@functools.cache
def share_in_traces(library: torch.library.Library) -> None:
    """Called once something is being traced, since this import is slow."""
    from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode

    for name in _MAKERS if hasattr(torch.library, "register_torch_dispatch") else ():
        overload = getattr(torch.ops.edgewise, name).v2
        torch.library.register_torch_dispatch(
            overload, ProxyTorchDispatchMode, _traced_once, lib=library
        )
