"""Memory between pages that cannot be touched, so that a stray read or write ends the process."""

import ctypes
import math
import mmap
from contextlib import contextmanager
from unittest import mock

import numpy as np

from autodiff.compiler import link
from autodiff.compiler.native import entry

_NO_ACCESS = 0


def guarded(r, shape, dtype):
    """An array of garbage that starts just after one such page, or ends just before one."""
    size = math.prod(shape) * dtype.itemsize
    room = math.ceil(size / mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
    memory[mmap.PAGESIZE : mmap.PAGESIZE + room] = 0xFD
    for start in (0, mmap.PAGESIZE + room):
        page = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), _NO_ACCESS) == 0
    return np.ndarray(shape, dtype, memory, mmap.PAGESIZE + r.choice([0, room - size]))


def guarded_copy(r, array):
    copy = guarded(r, array.shape, array.dtype)
    copy[...] = array
    return copy


@contextmanager
def guarded_buffers(r):
    """Give each constant, intermediate value and output of the programs compiled here its own guards."""

    class Memory(link._Memory):
        def __init__(self, *args):
            super().__init__(*args)
            self.apart = {buffer: guarded(r, (buffer.size,), buffer.dtype) for buffer in self.offsets}

        def address(self, buffer):
            return self.apart[buffer].ctypes.data if buffer in self.apart else super().address(buffer)

    with (
        mock.patch.multiple(link, _Memory=Memory, aligned=lambda *array: guarded(r, *array)),
        mock.patch.object(entry, "_allocator", lambda array: lambda: guarded(r, *array)),
    ):
        yield
