"""The entry points of src/sources/tracer/api.cpp."""

from collections.abc import Sequence
from ctypes import Structure, byref, c_bool, c_char_p, c_int, c_int64, c_uint32, c_uint64, c_void_p
from typing import Any

import torch

from ...native import declare

# Mirrors `Element` in src/models/workspaces.hpp.
_ELEMENTS = {torch.float16: 1, torch.bfloat16: 2, torch.float32: 3}


class Counters(Structure):
    """Mirrors src/sources/tracer/device.hpp. Each is the current figure and its peak."""

    _fields_ = tuple(
        (name, c_uint64 * 2)
        for name in ("allocated", "reserved", "requested", "blocks", "segments")
    )


open_trace = declare("open", None, c_char_p, c_uint64, c_char_p, c_bool)
start_device = declare("start_device", c_char_p, c_char_p, c_char_p)
close_trace = declare("close", c_int, c_uint32)
allocate = declare("allocate", c_int64, c_uint64, c_bool)
free = declare("free", None, c_uint64)
empty_cache = declare("empty_cache", None)
reset_peaks = declare("reset_peaks", None)
_counters = declare("counters", None, c_void_p)
cpu_tensor = declare("cpu_tensor", None, c_uint64, c_uint64)
label_buffer = declare("label_buffer", None, c_uint64, c_int, c_bool)
note = declare("note", None, c_char_p, c_char_p)
convolution_workspace = declare("convolution_workspace", c_uint64, *[c_void_p] * 3, c_int)
attention_workspace = declare("attention_workspace", c_uint64, *[c_void_p] * 3)
threads_per_processor = declare("threads_per_processor", c_int, c_int)
_recurrent_buffers = declare("recurrent_buffers", None, c_void_p, c_uint64, c_uint64, c_void_p)


def counters() -> Counters:
    _counters(byref(found := Counters()))
    return found


def operands(tensors: Sequence[torch.Tensor], *, channels_last: bool = False) -> list[Any]:
    """As the models of workspaces take them."""
    return [
        (c_int64 * (4 + t.dim()))(
            _ELEMENTS.get(t.dtype, 0), t.itemsize, channels_last, t.dim(), *t.shape
        )
        for t in tensors
    ]


def recurrent_buffers(layout: Sequence[int], positions: int, element: int) -> tuple[int, int]:
    """The bytes of cuDNN's reserve and workspace. `layout` has the fields of the C++ RnnLayout."""
    _recurrent_buffers((c_uint64 * 6)(*layout), positions, element, sizes := (c_uint64 * 2)())
    return sizes[0], sizes[1]
