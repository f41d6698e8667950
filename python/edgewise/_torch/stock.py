"""Whether a module would run just the code that its library ships."""

from __future__ import annotations

from typing import Any

from edgewise._torch.private import constant, is_hooked


def is_from(function: Any, package: str) -> bool:
    """By where it was written, which `functools.wraps` does not copy."""
    name: str = getattr(function, "__globals__", {}).get("__name__", "")
    return name.startswith(package)


@constant
def patched(kind: type, methods: tuple[str, ...], package: str) -> str:
    """The first of a class's methods that comes from outside its package, or ""."""
    for name in methods:
        method = getattr(kind, name, None)
        if method is not None and not is_from(method, package):
            return name
    return ""


def is_stock(
    module: Any, kind: type, package: str, methods: tuple[str, ...] = ("forward",)
) -> bool:
    """Whether it is of exactly that class, with no hook and with none of these methods replaced."""
    if type(module) is not kind or is_hooked(module) or patched(kind, methods, package):
        return False
    return not any(name in module.__dict__ for name in methods)
