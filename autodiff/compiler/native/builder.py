"""Writing LLVM IR as text, with values that have NumPy's dtypes and Python's operators.

llvmlite's own builder takes longer to build a kernel than LLVM takes to compile it.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

DType = np.dtype[Any]
BOOL, BYTE, INT32, INT64 = np.dtype(bool), np.dtype(np.uint8), np.dtype(np.int32), np.dtype(np.int64)
UINT64, FLOAT32, FLOAT64 = np.dtype(np.uint64), np.dtype(np.float32), np.dtype(np.float64)

_INTEGER_TYPES = {np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)}
TYPES: dict[DType, str] = {BOOL: "i1", FLOAT32: "float", FLOAT64: "double", **_INTEGER_TYPES}


def type_of(dtype: DType, lanes: int) -> str:
    return TYPES[dtype] if lanes == 1 else f"<{lanes} x {TYPES[dtype]}>"


def _suffix(dtype: DType, lanes: int) -> str:
    name = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else TYPES[dtype]
    return name if lanes == 1 else f"v{lanes}{name}"


def _literal(number: Any, dtype: DType) -> str:
    if dtype.kind == "f":
        return f"{TYPES[dtype]} 0x{struct.pack('>d', dtype.type(number)).hex()}"
    return f"{TYPES[dtype]} {int(number)}"


def _operator(
    floating: str, signed: str, unsigned: str = "", reflected: bool = False
) -> Callable[..., Value]:
    def method(self: Value, other: Any) -> Value:
        x, y = self.code.align(*((other, self) if reflected else (self, other)))
        name = floating if x.dtype.kind == "f" else signed if x.dtype.kind == "i" else unsigned or signed
        return self.code.emit(f"{name} {x}, {y.text}", BOOL if "cmp" in name else x.dtype, x.lanes)

    return method


class Value:
    """A scalar or a vector. Mixing the two, or a value and a Python number, spreads the narrower one."""

    __slots__ = ("code", "dtype", "lanes", "text")

    def __init__(self, code: Function, text: str, dtype: DType, lanes: int = 1) -> None:
        self.code = code
        self.text = text
        self.dtype = dtype
        self.lanes = lanes

    def __str__(self) -> str:
        return f"{type_of(self.dtype, self.lanes)} {self.text}"

    __add__ = __radd__ = _operator("fadd", "add")
    __sub__ = _operator("fsub", "sub")
    __rsub__ = _operator("fsub", "sub", reflected=True)
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __truediv__ = _operator("fdiv", "sdiv", "udiv")  # integers round towards zero
    __rtruediv__ = _operator("fdiv", "sdiv", "udiv", reflected=True)
    __mod__ = _operator("frem", "srem", "urem")
    __and__ = _operator("", "and")
    __or__ = _operator("", "or")
    __xor__ = _operator("", "xor")
    __lshift__ = _operator("", "shl")
    __rshift__ = _operator("", "ashr", "lshr")
    __lt__ = _operator("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _operator("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _operator("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _operator("fcmp oge", "icmp sge", "icmp uge")
    equals = _operator("fcmp oeq", "icmp eq")
    differs = _operator("fcmp une", "icmp ne")

    def __neg__(self) -> Value:
        return self.code.emit(f"fneg {self}", self.dtype, self.lanes) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return self.intrinsic("fabs") if self.dtype.kind == "f" else (self < 0).select(-self, self)

    def select(self, if_true: Any, if_false: Any) -> Value:
        """`if_true` where this boolean holds, and otherwise `if_false`."""
        x, y = self.code.align(if_true, if_false, lanes=self.lanes)
        return self.code.emit(f"select {self}, {x}, {y}", x.dtype, x.lanes)

    def intrinsic(self, name: str, *others: Any) -> Value:
        """Call an LLVM intrinsic whose arguments and result all have one type."""
        values = self.code.align(self, *others)
        dtype, lanes = self.dtype, values[0].lanes
        return self.code.call(f"llvm.{name}.{_suffix(dtype, lanes)}", values, dtype, lanes)

    def multiply_add(self, factor: Any, term: Any) -> Value:
        """self * factor + term, with one rounding where the processor can."""
        return self.intrinsic("fmuladd", factor, term)

    def view(self, dtype: DType) -> Value:
        """The same bits as another dtype."""
        return self._cast("bitcast", dtype)

    def astype(self, dtype: DType) -> Value:
        source = self.dtype
        if dtype == source:
            return self
        if dtype.kind == "b":
            return self.differs(0)
        if source.kind == "f" and dtype.kind == "f":
            return self._cast("fpext" if dtype.itemsize > source.itemsize else "fptrunc", dtype)
        if source.kind == "f":
            whole = self._cast("fptosi" if dtype.kind == "i" else "fptoui", dtype)
            return self.code.emit(f"freeze {whole}", dtype, self.lanes)
        if dtype.kind == "f":
            return self._cast("sitofp" if source.kind == "i" else "uitofp", dtype)
        if dtype.itemsize > source.itemsize or source.kind == "b":
            return self._cast("sext" if source.kind == "i" else "zext", dtype)
        return self._cast("trunc" if dtype.itemsize < source.itemsize else "bitcast", dtype)

    def _cast(self, name: str, dtype: DType) -> Value:
        return self.code.emit(f"{name} {self} to {type_of(dtype, self.lanes)}", dtype, self.lanes)

    def spread(self, lanes: int) -> Value:
        """A scalar in every lane."""
        if lanes == self.lanes:
            return self
        if self.text[0] != "%":  # a constant
            return Value(self.code, f"splat ({self})", self.dtype, lanes)
        first = f"insertelement {type_of(self.dtype, lanes)} poison, {self}, i64 0"
        return self.code.emit(first, self.dtype, lanes).shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        """The chosen lanes of this vector followed by `other`, or by zeros."""
        if len(picks) == 1:
            return self.lane(picks[0])
        second = other or f"{type_of(self.dtype, self.lanes)} zeroinitializer"
        order = self.code.vector(picks, INT32)
        return self.code.emit(f"shufflevector {self}, {second}, {order}", self.dtype, len(picks))

    def sealed(self) -> Value:
        """The same floats, behind a fence. LLVM takes long over a chain of shuffles, and gains nothing."""
        return self.intrinsic("arithmetic.fence") if self.dtype.kind == "f" else self

    def lane(self, index: Value | int) -> Value:
        return self.code.emit(f"extractelement {self}, {self.code.number(index, INT64)}", self.dtype)

    def fold(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Combine all the lanes, in pairs."""
        value = self
        while value.lanes > 1:
            half = value.lanes // 2
            value = combine(value.shuffle(range(half)), value.shuffle(range(half, 2 * half)))
        return value

    def any(self) -> Value:
        if self.lanes == 1:
            return self
        return self.code.call(f"llvm.vector.reduce.or.{_suffix(BOOL, self.lanes)}", [self], BOOL)


@dataclass
class Pointer:
    """An address of elements of one dtype, or a vector of addresses."""

    code: Function
    text: str
    dtype: DType
    lanes: int = 1

    def __str__(self) -> str:
        return f"ptr {self.text}" if self.lanes == 1 else f"<{self.lanes} x ptr> {self.text}"

    def __add__(self, elements: Value | int) -> Pointer:
        step = self.code.number(elements, INT64)
        if step.text == "0":
            return self
        moved = self.code.emit(f"getelementptr {TYPES[self._stored]}, {self}, {step}", INT64)
        return Pointer(self.code, moved.text, self.dtype, max(self.lanes, step.lanes))

    @property
    def _stored(self) -> DType:
        return BYTE if self.dtype == BOOL else self.dtype

    def _masked(self, name: str, scattered: str, lanes: int) -> str:
        kind = _suffix(self._stored, lanes)
        return (
            f"llvm.masked.{name}.{kind}.p0"
            if self.lanes == 1
            else f"llvm.masked.{scattered}.{kind}.v{lanes}p0"
        )

    def load(self, lanes: int = 1, mask: Value | None = None) -> Value:
        """Neighbouring elements, or one from each address. Lanes outside `mask` touch no memory and are 0."""
        code, stored = self.code, self._stored
        if mask is None and self.lanes == 1:
            value = code.emit(
                f"load {type_of(stored, lanes)}, {self}, align {stored.itemsize}", stored, lanes
            )
        elif lanes == 1:
            assert mask is not None
            return code.replace_if(mask, code.number(0, self.dtype), self.load)
        else:
            active = code.number(True, BOOL, lanes) if mask is None else code.load_mask(mask.spread(lanes))
            arguments = [self, f"i32 {stored.itemsize}", active, code.number(0, stored, lanes)]
            value = code.call(self._masked("load", "gather", lanes), arguments, stored, lanes)
        return value.astype(self.dtype)

    def store(self, value: Value, mask: Value | None = None) -> None:
        code, value = self.code, value.astype(self._stored)
        if mask is None and self.lanes == 1:
            code.lines.append(f"store {value}, {self}, align {value.dtype.itemsize}")
        else:
            active = mask or code.number(True, BOOL, value.lanes)
            arguments = [value, self, f"i32 {value.dtype.itemsize}", active]
            code.call(self._masked("store", "scatter", value.lanes), arguments, None)


@dataclass
class Loop:
    """A running loop. Set the items of `carried` to their values for the next turn."""

    index: Value
    carried: list[Value]


class Function:
    """One function under construction. Its parameters and its result are 64-bit words."""

    def __init__(self, parameters: int) -> None:
        self.lines = ["entry:"]
        self.block = "entry"
        self.declarations: set[str] = set()
        self.parameters = [Value(self, f"%p{i}", INT64) for i in range(parameters)]
        self._count = 0

    def text(self, name: str) -> str:
        head = f"define i64 @{name}({', '.join(map(str, self.parameters))}) nounwind {{"
        return "\n".join([head, *self.lines, "}"])

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def emit(self, instruction: str, dtype: DType, lanes: int = 1) -> Value:
        name = self._fresh("%v")
        self.lines.append(f"{name} = {instruction}")
        return Value(self, name, dtype, lanes)

    def number(self, number: Any, dtype: DType, lanes: int = 1) -> Value:
        """A constant, unless `number` is a Value already."""
        if type(number) is Value:
            return number
        literal = _literal(number, dtype)
        return Value(self, literal.split()[1] if lanes == 1 else f"splat ({literal})", dtype, lanes)

    def vector(self, numbers: Sequence[Any], dtype: DType) -> Value:
        return Value(self, f"<{', '.join([_literal(n, dtype) for n in numbers])}>", dtype, len(numbers))

    def align(self, *items: Any, lanes: int = 1) -> list[Value]:
        values = [item for item in items if type(item) is Value]
        lanes = max(lanes, *[value.lanes for value in values])
        return [self.number(item, values[0].dtype, lanes).spread(lanes) for item in items]

    def load_mask(self, mask: Value) -> Value:
        """A mask in the form that a load is to be given."""
        return mask

    def pointer(self, address: Value | int, dtype: DType = INT64) -> Pointer:
        return Pointer(self, self.emit(f"inttoptr {self.number(address, INT64)} to ptr", INT64).text, dtype)

    def call(
        self, target: str | Pointer, arguments: Sequence[Any], dtype: DType | None, lanes: int = 1
    ) -> Any:
        result = "void" if dtype is None else type_of(dtype, lanes)
        texts = [f"i64 {each}" if isinstance(each, int) else str(each) for each in arguments]
        if isinstance(target, str):
            types = [text[: text.index(">") + 1] if text[0] == "<" else text.split()[0] for text in texts]
            self.declarations.add(f"declare {result} @{target}({', '.join(types)})")
        call = f"call {result} {f'@{target}' if isinstance(target, str) else target.text}({', '.join(texts)})"
        return self.lines.append(call) if dtype is None else self.emit(call, dtype, lanes)

    def _enter(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    def finish(self, result: Value | int) -> None:
        """Return from the function."""
        self.lines.append(f"ret {self.number(result, INT64)}")
        self._enter(self._fresh("unreached"))

    def close(self, result: Value | int) -> Self:
        """Return from the function, as its last statement."""
        self.lines.append(f"ret {self.number(result, INT64)}")
        return self

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        then, after = self._fresh("then"), self._fresh("after")
        self.lines.append(f"br {condition}, label %{then}, label %{after}")
        self._enter(then)
        yield
        self.lines.append(f"br label %{after}")
        self._enter(after)

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Value], None]]:
        """An endless loop. It gives a function that leaves the loop if a condition holds."""
        head, after = self._fresh("head"), self._fresh("done")

        def leave_if(condition: Value) -> None:
            onwards = self._fresh("onwards")
            self.lines.append(f"br {condition}, label %{after}, label %{onwards}")
            self._enter(onwards)

        self.lines.append(f"br label %{head}")
        self._enter(head)
        yield leave_if
        self.lines.append(f"br label %{head}")
        self._enter(after)

    def replace_if(self, condition: Value, usual: Value, compute: Callable[[], Value]) -> Value:
        """`compute()` if the scalar `condition` holds, and otherwise `usual` at no cost."""
        before = self.block
        with self.when(condition):
            other, block = compute(), self.block
        choices = f"[{usual.text}, %{before}], [{other.text}, %{block}]"
        return self.emit(f"phi {type_of(usual.dtype, usual.lanes)} {choices}", usual.dtype, usual.lanes)

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1, carried: Sequence[Value] = ()) -> Iterator[Loop]:
        """`for index in range(start, stop, step)`. Afterwards `carried` holds the final values."""
        initial = [self.number(start, INT64), *carried]
        if isinstance(start, int) and isinstance(stop, int) and start < stop <= start + step:
            yield Loop(initial[0], initial[1:])
            return
        before, head, body, after = self.block, self._fresh("head"), self._fresh("body"), self._fresh("done")
        self.lines.append(f"br label %{head}")
        self._enter(head)
        first = len(self.lines)
        current = [self.emit(f"phi {type_of(v.dtype, v.lanes)}", v.dtype, v.lanes) for v in initial]
        self.lines.append(f"br {current[0] < stop}, label %{body}, label %{after}")
        self._enter(body)
        loop = Loop(current[0], current[1:])
        yield loop
        for i, (old, new) in enumerate(zip(initial, [loop.index + step, *loop.carried])):
            self.lines[first + i] += f" [{old.text}, %{before}], [{new.text}, %{self.block}]"
        self.lines.append(f"br label %{head}")
        self._enter(after)
        loop.carried = current[1:]
