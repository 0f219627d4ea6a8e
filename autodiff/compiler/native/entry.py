"""The way from Python into a compiled program: a built-in function that walks a table of steps.

It is generated once and serves every program. It checks its arguments and finds their data itself,
because doing that in Python would take several times as long as a small training step.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.compiler.native.builder import BOOL, INT32, INT64, DType, Function, Pointer, Value
from autodiff.compiler.native.machine import CACHE_LINE, Loaded, host, load
from autodiff.compiler.native.threads import python_api, run_chunks

# Where things are in Python's and NumPy's objects, in words. `layout_is_known` checks them.
_COUNT, _TYPE, _SCALAR, _ITEMS = 0, 1, 2, 3
_DATA, _NDIM, _SHAPE, _BASE, _DTYPE, _FLAGS = 2, 3, 4, 6, 7, 8
_DENSE, _WRITEABLE = 0x101, 0x400  # the first is "C-contiguous and aligned"
_FASTCALL = 0x80

# The plan's words: a header, then a record for each input, each output and each step.
_BUSY, _TABLE, _INPUTS, _OUTPUTS, _STEPS, _UNLOCKED, _CONVERT, _OVERFLOW, _POOL, _SPARES, _HEADER = range(11)
_RANK, _LENGTHS, _KIND, _EXTRA, _ARRAY_RECORD = range(
    5
)  # extra: an input's scalar type, an output's allocator
_FUNCTION, _WORDS, _CHUNKS, _STEP_RECORD = range(4)  # with no chunks, it is a Callback


class Array(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType


class Launch(NamedTuple):
    kernel: Loaded
    words: Sequence[int]
    chunks: int


class Callback(NamedTuple):
    function: Callable[[], bool]  # gives False if it failed
    only_if: int = 0  # the address of a byte; if that holds 0, the step is skipped


def aligned(shape: tuple[int, ...], dtype: DType) -> Any:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    memory = np.empty(int(np.prod(shape)) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def layout_is_known() -> bool:
    """Whether objects are laid out as the entry point assumes."""
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32 or sys.byteorder != "little":
        return False
    owner, scalar = np.zeros(6), np.int64(77)
    array, items = owner.reshape(2, 3), (owner,)

    def word(of: object, index: int, kind: Any = ctypes.c_int64) -> int:
        return kind.from_address(id(of) + 8 * index).value

    return (
        [word(array, i) for i in (_TYPE, _DATA, _BASE, _DTYPE)]
        == [id(np.ndarray), array.ctypes.data, id(owner), id(array.dtype)]
        and [word(array, i, ctypes.c_int32) for i in (_NDIM, _FLAGS)] == [2, array.flags.num]
        and ctypes.c_int32.from_address(id(array) + _COUNT).value == 1
        and ctypes.c_int64.from_address(word(array, _SHAPE) + 8).value == 3
        and (word(scalar, _SCALAR), word(items, _ITEMS)) == (77, id(owner))
    )


def _python(code: Function, name: str, *arguments: Any) -> Value:
    return code.call(code.pointer(python_api(name)), arguments, INT64)


def _field(code: Function, address: Value, index: int, dtype: DType = INT64) -> Value:
    return code.pointer(address + 8 * index, dtype).load().astype(INT64)


def _has_shape(code: Function, array: Value, record: Pointer) -> Value:
    rank = (record + _RANK).load()
    same = _field(code, array, _NDIM, INT32).equals(rank)
    lengths, wanted = code.pointer(_field(code, array, _SHAPE)), code.pointer((record + _LENGTHS).load())
    with code.loop(0, same.select(rank, 0), carried=[same]) as loop:
        loop.carried[0] &= (lengths + loop.index).load().equals((wanted + loop.index).load())
    return loop.carried[0]


def _has_layout(code: Function, array: Value, record: Pointer, flags: int) -> Value:
    same_dtype = _field(code, array, _DTYPE).equals((record + _KIND).load())
    return same_dtype & (_field(code, array, _FLAGS, INT32) & flags).equals(flags)


def _is_spare(code: Function, array: Value, record: Pointer) -> Value:
    """Whether an earlier result is intact, and nothing else holds it or its memory."""

    def unshared(address: Value) -> Value:
        return _field(code, address, _COUNT, INT32).equals(1)

    def intact() -> Value:
        base = _field(code, array, _BASE)
        alone = unshared(base.equals(0).select(array, base))
        return alone & _has_shape(code, array, record) & _has_layout(code, array, record, _DENSE | _WRITEABLE)

    return code.replace_if(unshared(array), code.number(False, BOOL), intact)


class Entry(Function):
    """`entry(self, args, count)`, where `self` is a tuple that starts with the plan."""

    def __init__(self) -> None:
        super().__init__(3)
        self.plan = plan = self.pointer(_field(self, _field(self, self.parameters[0], _ITEMS), _DATA))
        self.table = self.pointer((plan + _TABLE).load())
        self.inputs, self.outputs = (plan + _INPUTS).load(), (plan + _OUTPUTS).load()
        self.read_arguments()
        (plan + _BUSY).store(self.number(1, INT64))
        self.results = _python(self, "PyTuple_New", self.outputs)
        self.give_up_if(self.results.equals(0))
        self.make_results()
        self.run_steps()
        (plan + _BUSY).store(self.number(0, INT64))
        self.close(self.results)

    def record(self, number: Value) -> Pointer:
        return self.plan + (number * _ARRAY_RECORD + _HEADER)

    def none(self) -> int:
        _python(self, "Py_IncRef", id(None))
        return id(None)

    def give_up_if(self, condition: Value, raised: Value | None = None) -> None:
        """Return None, unless `raised` holds or is absent: then pass on the exception that is set."""
        with self.when(condition):
            (self.plan + _BUSY).store(self.number(0, INT64))
            _python(self, "Py_DecRef", self.results)
            if raised is not None:
                with self.when(~raised):
                    self.finish(self.none())
            self.finish(0)

    def detour_if(self, condition: Value, word: int = _CONVERT) -> None:
        with self.when(condition):
            _, args, count = self.parameters
            self.finish(_python(self, "PyObject_Vectorcall", (self.plan + word).load(), args, count, 0))

    def read_arguments(self) -> None:
        _, args, count = self.parameters
        self.detour_if((self.plan + _BUSY).load().differs(0), _OVERFLOW)
        self.detour_if(count.differs(self.inputs))
        with self.loop(0, count) as loop:
            value, record = (self.pointer(args) + loop.index).load(), self.record(loop.index)
            kind, scalar = _field(self, value, _TYPE), (record + _EXTRA).load()
            is_scalar = kind.equals(scalar) | (kind.equals(id(float)) & scalar.equals(id(np.float64)))

            def data() -> Value:
                self.detour_if(kind.differs(id(np.ndarray)))
                with self.when(~_has_shape(self, value, record)):
                    self.finish(self.none())
                self.detour_if(~_has_layout(self, value, record, _DENSE))
                return _field(self, value, _DATA)

            (self.table + (loop.index + 1)).store(self.replace_if(~is_scalar, value + 8 * _SCALAR, data))

    def make_results(self) -> None:
        """Each output keeps its last two arrays: a variable holds one while the next step fills the other."""
        with self.loop(0, self.outputs) as loop:
            record = self.record(self.inputs + loop.index)
            spares = self.pointer((self.plan + _SPARES).load()) + 2 * loop.index
            newer, older = spares.load(), (spares + 1).load()

            def fresh() -> Value:
                array = _python(self, "PyObject_CallNoArgs", (record + _EXTRA).load())
                self.give_up_if(array.equals(0))
                _python(self, "Py_DecRef", older)
                return array

            def other() -> Value:
                array = self.replace_if(~_is_spare(self, older, record), older, fresh)
                spares.store(array)
                (spares + 1).store(newer)
                return array

            array = self.replace_if(~_is_spare(self, newer, record), newer, other)
            _python(self, "Py_IncRef", array)
            (self.pointer(self.results) + (loop.index + _ITEMS)).store(array)
            (self.table + (self.inputs + loop.index + 1)).store(_field(self, array, _DATA))

    def run_steps(self) -> None:
        zero, table = self.number(0, INT64), (self.plan + _TABLE).load()
        unlocked = (self.plan + _UNLOCKED).load().differs(0)
        steps, count = self.record(self.inputs + self.outputs), (self.plan + _STEPS).load()

        def unlock() -> Value:
            return self.replace_if(unlocked, zero, lambda: _python(self, "PyEval_SaveThread"))

        def lock(state: Value) -> None:
            with self.when(unlocked):
                _python(self, "PyEval_RestoreThread", state)

        with self.loop(0, count, carried=[unlock(), zero]) as loop:
            state, step = loop.carried[0], steps + loop.index * _STEP_RECORD
            function, words, chunks = ((step + i).load() for i in (_FUNCTION, _WORDS, _CHUNKS))

            def call_python() -> Value:
                lock(state)
                answer = _python(self, "PyObject_CallNoArgs", function)
                _python(self, "Py_DecRef", answer)
                self.give_up_if(answer.differs(id(True)), raised=answer.equals(0))
                return unlock()

            def call_many() -> Value:
                shared = self.pointer((self.plan + _POOL).load())
                return self.call(shared, [function, words, table, chunks], INT64)

            def call_one() -> Value:
                return self.call(self.pointer(function), [words, table, 0], INT64)

            failed = self.replace_if(chunks > 1, self.replace_if(chunks.equals(1), zero, call_one), call_many)
            always, flag = self.number(True, BOOL), self.pointer(words, BOOL)
            wanted = self.replace_if(chunks.equals(0) & words.differs(0), always, flag.load)
            loop.carried = [self.replace_if(chunks.equals(0) & wanted, state, call_python), failed]
            loop.index = failed.equals(0).select(loop.index, count)
        lock(loop.carried[0])
        self.give_up_if(loop.carried[1].differs(0), raised=self.number(False, BOOL))


@functools.cache
def _definition() -> int:
    """The address of the entry point's PyMethodDef, which is never freed."""
    (entry,) = load([Entry()], host())
    name = ctypes.create_string_buffer(b"compiled_program")
    definition = np.array([ctypes.addressof(name), entry.address, _FASTCALL, 0], np.int64)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((entry, name, definition)))
    return definition.ctypes.data


def _allocator(array: Array) -> Callable[[], Any]:
    return functools.partial(aligned if np.prod(array.shape) >= 1024 else np.empty, *array)


def make_function(
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    steps: Sequence[Launch | Callback],
    table: Any,
    unlocked: bool,
    convert: Callable[..., Any],
    overflow: Callable[..., Any],
    keep: object,
) -> Callable[..., Any]:
    """A built-in function that takes the inputs, runs the steps and returns a tuple of the outputs.

    It returns None if a step fails. It writes the addresses of the inputs and outputs to `table`, after a
    first word of 0. `unlocked` lets other Python threads run meanwhile. `convert` gets the calls with an
    argument that is not a dense array of the very dtype object, and `overflow` those that come while it is
    running. `keep` lives as long as the function.
    """
    arrays, allocators = [*inputs, *outputs], [_allocator(array) for array in outputs]
    extras = [0 if shape or dtype.kind not in "biufc" else id(dtype.type) for shape, dtype in inputs]
    launches = [step for step in steps if isinstance(step, Launch)]
    rows = [*(array.shape for array in arrays), *(launch.words for launch in launches)]
    words, spares = (
        np.array([word for row in rows for word in row], np.int64),
        np.full((len(outputs), 2), None),
    )
    shared = run_chunks().address if any(launch.chunks > 1 for launch in launches) else 0
    plan = [0, table.ctypes.data, len(inputs), len(outputs), len(steps), unlocked]
    plan += id(convert), id(overflow), shared, spares.ctypes.data
    address = words.ctypes.data
    for (shape, dtype), extra in zip(arrays, [*extras, *map(id, allocators)]):
        plan += len(shape), address, id(dtype), extra
        address += 8 * len(shape)
    for step in steps:
        if isinstance(step, Launch):
            plan += step.kernel.address, address, step.chunks
            address += 8 * len(step.words)
        else:
            plan += id(step.function), step.only_if, 0
    held = (
        np.array(plan, np.int64),
        words,
        spares,
        table,
        arrays,
        allocators,
        list(steps),
        convert,
        overflow,
        keep,
    )
    create = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_int64, ctypes.py_object, ctypes.c_int64)
    return create(python_api("PyCFunction_NewEx"))(_definition(), held, 0)
