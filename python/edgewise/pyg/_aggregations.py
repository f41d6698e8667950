"""PyG's aggregation modules as expressions of the message `a`, so that each takes one call."""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch_geometric.nn import aggr

from edgewise._structure import Structure
from edgewise._torch.private import is_hooked
from edgewise._torch.scope import Scope
from edgewise._torch.stock import is_stock
from edgewise.pyg._obstacles import PYG, REDUCTIONS

_FORMS: dict[type, str] = {
    **{kind: f"{name}(a, dst)" for kind, name in REDUCTIONS.items()},
    aggr.VarAggregation: "var(a, dst)",
    aggr.StdAggregation: "where(var(a, dst) <= 1e-5, 0, sqrt(clamp_min(var(a, dst), 1e-5)))",
}
#: b and c are the mean of the degrees, and that of their logarithms.
_SCALERS = {
    "identity": "",
    "amplification": " * (log(degree(dst) + 1) / c)",
    "attenuation": " * (c / log(clamp_min(degree(dst), 1) + 1))",
    "linear": " * (degree(dst) / b)",
    "inverse_linear": " * (b / clamp_min(degree(dst), 1))",
}
KNOWN = (*_FORMS, aggr.SoftmaxAggregation, aggr.MultiAggregation, aggr.DegreeScalerAggregation)


def is_plain(module: Any, kind: type) -> bool:
    return is_stock(module, kind, PYG, ("forward", "reduce", "combine"))


def reduction_of(module: Any) -> str:
    """That of SpMM which it is, or ""."""
    kind = type(module)
    name: str = REDUCTIONS[kind] if kind in REDUCTIONS and is_plain(module, kind) else ""
    return name


def _form(module: Any) -> str:
    kind = type(module)
    if kind is aggr.StdAggregation and not _form(module.var_aggr):
        return ""
    if kind in _FORMS and is_plain(module, kind):
        return "" if getattr(module, "semi_grad", False) else _FORMS[kind]
    return ""


def _forms(module: Any) -> list[str]:
    """Of each member of a MultiAggregation, or of any other module."""
    if not is_plain(module, aggr.MultiAggregation):
        return [_form(module)]
    is_watched = module.fused_aggr is not None and is_hooked(module.fused_aggr)
    return [""] if is_watched else [_form(member) for member in module.aggrs]


def _joined(forms: list[str]) -> str:
    return forms[0] if len(forms) == 1 else f"cat({', '.join(forms)}, -1)"


def aggregated(module: Any, scope: Scope, x: Any, graph: Structure, axis: int) -> Tensor | None:
    """None for a module that has to run its own code."""
    name = reduction_of(module)
    if name:
        return scope.reduced(x, graph, (name,), "dst", axis)[0]
    if x.dim() - axis < 2:
        return None
    if is_plain(module, aggr.SoftmaxAggregation):
        if module.semi_grad or (module.channels != 1 and (axis, x.dim()) != (0, 2)):
            return None
        scope.note("softmax")
        return scope.computed(
            x, graph, "sum(a * softmax_strict(a * b, dst), dst)", (module.t,), axis
        )
    scales = is_plain(module, aggr.DegreeScalerAggregation)
    inner = module.aggr if scales else module
    forms = _forms(inner)
    if not all(forms) or (scales and not all([name in _SCALERS for name in module.scaler])):
        return None
    if len(forms) > 1 and inner.mode != "cat" and scales:
        return None
    scope.note("aggregation")
    if len(forms) > 1 and inner.mode != "cat":
        combined: Tensor = inner.combine([scope.computed(x, graph, f, (), axis) for f in forms])
        return combined
    if not scales:
        return scope.computed(x, graph, _joined(forms), (), axis)
    form = _joined([_joined(forms) + _SCALERS[name] for name in module.scaler])
    return scope.computed(x, graph, form, (module.avg_deg_lin, module.avg_deg_log), axis)
