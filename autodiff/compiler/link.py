"""Putting steps, kernels and memory together into a function."""

from __future__ import annotations

import ctypes
import itertools
import struct
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.compiler.expression import Buffer, Formula, stored
from autodiff.compiler.memory import plan_memory
from autodiff.compiler.native.builder import BYTE
from autodiff.compiler.native.entry import Array, Callback, Launch, aligned, make_function
from autodiff.compiler.native.machine import Loaded, Target, load
from autodiff.compiler.steps import Step
from autodiff.compiler.tasks import Call
from autodiff.program.ir import Program, conform

_LONG = 500_000  # work, in vector instructions, for which other Python threads are let run
_compiled: weakref.WeakValueDictionary[Any, Loaded] = weakref.WeakValueDictionary()
_recent: deque[list[Loaded]] = deque(maxlen=8)  # a function that is defined again finds its kernels ready


def _kernels(steps: Sequence[Step], target: Target) -> dict[int, Loaded]:
    """The machine code of each step's kernel, by the kernel's id. Equal kernels are compiled once."""
    kernels = {id(step.action): step.action for step in steps if not isinstance(step.action, Call)}
    found = {kernel: _compiled.get((kernel, target)) for kernel in kernels.values()}
    missing = [kernel for kernel, code in found.items() if code is None]
    if missing:
        _recent.append(load([kernel.emit(target) for kernel in missing], target))
        for kernel, code in zip(missing, _recent[-1]):
            found[kernel] = _compiled[kernel, target] = code
    return {key: found[kernel] for key, kernel in kernels.items()}  # type: ignore[misc]


class _Memory:
    """Where the buffers are, for one running copy of a program."""

    def __init__(self, plan: tuple[dict[Buffer, int], int], slots: int) -> None:
        self.offsets, size = plan
        self.workspace = aligned((size,), BYTE)
        self.start = self.workspace.ctypes.data
        self.table = np.zeros(1 + slots, np.int64)

    def address(self, buffer: Buffer) -> int:
        """Absolute, or for an input or an output relative to its slot."""
        if buffer.slot:
            return 0
        return self.start + self.offsets[buffer] if buffer.constant is None else buffer.constant.ctypes.data

    def viewer(self, value: Formula, writeable: bool) -> Callable[[], Any]:
        """A function that gives a stored value as an ndarray."""
        buffer, width, shape = value.expr.source, value.expr.dtype.itemsize, value.shape
        raw, address, slot = ctypes.c_char * (buffer.size * width), self.address(buffer), buffer.slot
        layout = value.expr.offset * width, [stride * width for stride in value.expr.strides]
        dtype, table = buffer.dtype, self.table

        def view() -> Any:
            array = np.ndarray(shape, dtype, raw.from_address(table.item(slot) + address), *layout)
            array.flags.writeable = writeable
            return array

        if slot and value.size:
            return view
        fixed = view() if value.size else np.empty(shape, dtype)
        return lambda: fixed

    def launch(self, step: Step, kernel: Loaded) -> Launch:
        words: list[int] = []
        for buffer, offset in step.places:
            words += buffer.slot, self.address(buffer) + offset * buffer.dtype.itemsize
        count = len(step.scalars)
        words += struct.unpack(f"{count}q", struct.pack(f"{count}d", *step.scalars))
        return Launch(kernel, words, step.chunks)

    def callback(self, call: Call) -> Callback:
        primitive, params, out = call.op.primitive, call.op.params, call.op.out
        args = [
            self.viewer(arg, False) if type(arg) is Formula else itertools.repeat(arg).__next__
            for arg in call.args
        ]
        result = self.viewer(stored(call.result, out.shape), True)
        foreign = not primitive.is_registered  # it might keep what it is given

        @np.errstate(all="ignore")
        def run() -> bool:
            values = [arg() for arg in args]
            if foreign:
                values = [value.copy() if type(value) is np.ndarray else value for value in values]
            try:
                value = primitive.forward(*values, **params)
            except Exception:
                return False  # the plain call raises it again, from the user's own line
            if value.shape != out.shape or value.dtype != out.dtype:
                return False
            result()[...] = value
            return True

        return Callback(run, self.address(call.only_if.expr.source) if call.only_if else 0)


def link(program: Program, steps: Sequence[Step], target: Target) -> Callable[..., Any]:
    """The function that `Executable.run` describes."""
    kernels, plan = _kernels(steps, target), plan_memory(steps)
    for buffer in {buffer for step in steps for buffer in step.reads if buffer.constant is not None}:
        array = buffer.constant
        buffer.constant = aligned(array.shape, array.dtype)
        buffer.constant[...] = array
    inputs = [Array(var.shape, np.dtype(var.dtype.str)) for var in program.inputs]
    outputs = [Array(var.shape, np.dtype(var.dtype.str)) for var in program.outputs]
    unlocked = sum(step.work for step in steps) > _LONG

    def instantiate(convert: Callable[..., Any], overflow: Callable[..., Any]) -> Callable[..., Any]:
        memory = _Memory(plan, len(inputs) + len(outputs))
        actions = [
            memory.callback(step.action)
            if isinstance(step.action, Call)
            else memory.launch(step, kernels[id(step.action)])
            for step in steps
        ]
        return make_function(inputs, outputs, actions, memory.table, unlocked, convert, overflow, memory)

    return _Copy(inputs, instantiate).start()  # which keeps the steps, and so the constants


class _Copy:
    """One running copy of a program, and the calls that its native code turns away."""

    def __init__(self, inputs: Sequence[Array], instantiate: Callable[..., Any]) -> None:
        self.inputs, self.instantiate = inputs, instantiate
        self.spare: Callable[..., Any] | None = None

    def start(self) -> Callable[..., Any]:
        function = self.instantiate(self.convert, self.overflow)
        self.function = weakref.ref(function)
        return function

    def convert(self, *args: Any) -> Any:
        """An argument is strided, misaligned, or not of the type that was expected."""
        arrays = conform(args, self.inputs)
        if arrays is None:
            return None
        dense = [
            np.require(array, None, ("C", "A")).view(kind.dtype) for array, kind in zip(arrays, self.inputs)
        ]
        return self.function()(*dense)  # type: ignore[misc]

    def overflow(self, *args: Any) -> Any:
        """Another thread is running this copy, so the call goes to one with a workspace of its own."""
        if self.spare is None:
            self.spare = _Copy(self.inputs, self.instantiate).start()
        return self.spare(*args)
