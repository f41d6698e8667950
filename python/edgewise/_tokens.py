"""Tokens: host arrays of one integer that stand for a graph or an index and keep it alive.

Compiled code passes only tensors between operators, and holds on to them for the backward pass. A
token is known by its address. Outside compiled code it also gets a serial number as its value,
by which copies are recognised. Inside, it stays 0, so that equal calls give equal results.
"""

from __future__ import annotations

import ctypes
import itertools
import sys
import weakref
from typing import Any

import numpy as np

from edgewise._core import Handle
from edgewise._errors import ArgumentError

_by_address: dict[int, Handle] = {}
_addresses: dict[int, int] = {}
_serials: dict[int, int] = {}
_counter = itertools.count(1)


def _forget(address: int) -> None:
    _addresses.pop(_serials.pop(address, 0), None)
    del _by_address[address]


def _address(token: Any) -> int:
    return int(token.ctypes.data if type(token) is np.ndarray else token.data_ptr())


def issue(handle: Handle) -> Any:
    """A tensor where PyTorch is in use, since it traces those best, and else a NumPy array."""
    array = np.zeros(1, np.int64)
    address = _address(array)
    _by_address[address] = handle
    weakref.finalize(array, _forget, address).atexit = False  # type: ignore[misc, unused-ignore]
    torch = sys.modules.get("torch")
    if torch is None:
        return array
    if not torch.is_inference_mode_enabled():
        return torch.from_numpy(array)
    with torch.inference_mode(False):
        return torch.from_numpy(array)


def number(token: Any) -> None:
    address = _address(token)
    if address in _by_address and address not in _serials:
        serial = _serials[address] = next(_counter)
        _addresses[serial] = address
        ctypes.c_int64.from_address(address).value = serial


def redeem(token: Any) -> Handle:
    address = token.ctypes.data if type(token) is np.ndarray else token.data_ptr()
    handle = _by_address.get(address) or _by_address.get(_addresses.get(int(token[0]), 0))
    if handle is None:
        raise ArgumentError("the graph or index that this tensor stood for no longer exists")
    return handle
