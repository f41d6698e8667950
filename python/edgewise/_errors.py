"""The exceptions and the warning."""

import sys
import warnings


class Error(Exception):
    """The base of what the C library reports."""


class ArgumentError(Error, ValueError):
    """A wrong shape, dtype, device or option."""


class BadIndexError(Error, IndexError):
    """An index or an offset out of range."""


class DeviceError(Error, RuntimeError):
    """No such device, a forbidden fallback, a driver error, or a wait during a capture."""


class FormatError(Error, ValueError):
    """A file whose content is malformed or ambiguous."""


class FallbackWarning(RuntimeWarning):
    """Work runs elsewhere than it was meant to."""


def exception_for(status: str) -> type[Exception]:
    by_status: dict[str, type[Exception]] = {
        "EW_ERROR_ARGUMENT": ArgumentError,
        "EW_ERROR_INDEX": BadIndexError,
        "EW_ERROR_MEMORY": MemoryError,
        "EW_ERROR_IO": OSError,
        "EW_ERROR_FORMAT": FormatError,
    }
    return by_status.get(status, DeviceError)


def warn(message: str) -> None:
    """Attributes it to the first caller outside the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("edgewise."):
        frame, level = frame.f_back, level + 1
    warnings.warn(f"edgewise: {message}", FallbackWarning, stacklevel=level)
