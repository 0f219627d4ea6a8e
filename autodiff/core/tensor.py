"""The Tensor: an array that is never written to, and the node that says how it was made."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from autodiff.core.graph import CONSTANT_NAMES, Leaf, Node, is_live
from autodiff.core.interface import Methods
from autodiff.core.mode import current_mode


class Tensor(Methods):
    """An n-dimensional array that records its operations, so that `backward()` can differentiate them.

    `data` is a number, a nested list, an ndarray or a pandas object, and is copied. Integers that ask
    for a gradient become float64.
    """

    __slots__ = ("__dict__", "__weakref__", "_data", "_node")
    __pandas_priority__ = 5000
    __array_priority__ = 1000
    __hash__ = object.__hash__

    _data: Any  # an ndarray or a NumPy scalar
    _node: Node | None  # None if it tracks nothing
    # Few Tensors have these, so they default on the class and cost the others nothing.
    _name: str | None = None
    _base: Any = None  # see views.py
    _views: dict[int, weakref.ref[Tensor]] | None = None
    _written = False
    _read_only: str | None = None  # why not to write to it
    _logit: Tensor | None = None  # what the sigmoid that made it was given

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, dtype: DTypeLike | None = None
    ) -> None:
        tracer = current_mode().tracer
        self._node = None
        if isinstance(data, Tensor):
            if not requires_grad:
                data._check_conversion("Tensor(t)", "Use t.copy() to keep it, or t.detach() to stop it")
            if requires_grad and dtype is None and data.dtype.kind in "biu":
                dtype = np.float64
            self._data = (data.detach() if dtype is None else data.detach().astype(dtype))._data
        else:
            self._data = np.array(as_array(data), dtype)
            if requires_grad and dtype is None and self._data.dtype.kind in "biu":
                self._data = self._data.astype(np.float64)
            if tracer is not None:
                tracer.constant(self)
            elif self._data.ndim == 0:
                self._data = self._data[()]  # arithmetic on NumPy scalars is ten times as fast
        if requires_grad:
            self.requires_grad = True
        if name is not None:
            self.name = name

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self._data.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._data.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._data.size

    @property
    def name(self) -> str | None:
        """What pictures and messages call it."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        if self._node is not None:
            self._node.name = name
        elif name is not None and current_mode().tracer is None:
            self._data = np.asarray(self._data).view()
            CONSTANT_NAMES[id(self._data)] = name
            weakref.finalize(self._data, CONSTANT_NAMES.pop, id(self._data), None)

    @property
    def requires_grad(self) -> bool:
        """Whether it tracks a gradient. Set it to False to freeze a variable."""
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if bool(wanted) == self.requires_grad:
            return
        if not self.is_leaf:
            raise ValueError("requires_grad: this Tensor is the result of an operation. Use t.detach().")
        if wanted and self.dtype.kind not in "fc":
            raise TypeError(f"requires_grad: {self.dtype} values have no gradient. Use a float dtype.")
        self._node = Leaf(self, self._name) if wanted else None

    @property
    def is_leaf(self) -> bool:
        """Whether it is a variable or a constant, and not a tracked result."""
        return type(self._node) is not Node

    @property
    def grad(self) -> Tensor | None:
        """What `backward()` left on this variable, or None. Set it to None or 0 to clear it."""
        grad = load(self._node, "grad") if type(self._node) is Leaf else None
        if grad is not None:
            grad._read_only = "a gradient that was handed out never changes. Set t.grad = new_value"
        return grad

    @grad.setter
    def grad(self, value: Any) -> None:
        if type(self._node) is Leaf:
            value = None if value is None else self._conform(value, "grad")
            store([(self._node, "grad", value), (self._node, "pending", value)])
        elif value is not None:
            raise ValueError("grad: only a variable holds a gradient. Make one with ad.variable(data).")

    def assign(self, value: Any) -> Tensor:
        """Give this leaf a new value of its shape and dtype. Graphs that used the old one keep it."""
        if not self.is_leaf:
            raise ValueError("assign: only a leaf can be assigned, and this Tensor is a tracked result.")
        if self._node is None and isinstance(value, Tensor):
            value._check_conversion("assign()", "Use t[...] = value to keep it, or assign(value.detach())")
        store(self._assignment(self._conform(value, "assign")))
        return self

    def _assignment(self, value: Any) -> list[tuple[object, str, Any]]:
        """The writes that give this leaf a value and mark its gradient as applied."""
        if self._node is None:
            self._logit = None
            return [(self, "_data", value)]
        return [(self, "_data", value), (self._node, "pending", None)]

    def _conform(self, value: Any, caller: str) -> Tensor:
        new: Tensor = value.detach() if isinstance(value, Tensor) else Tensor(value)
        if new.dtype != self.dtype:
            if not np.can_cast(new.dtype, self.dtype, "same_kind"):
                raise TypeError(f"{caller}: a Tensor of {self.dtype} cannot hold {new.dtype} values.")
            new = new.astype(self.dtype)
        if new.shape == self.shape:
            return new
        if new.ndim:
            raise ValueError(f"{caller}: the Tensor has shape {self.shape}, but the value has {new.shape}.")
        return np.broadcast_to(new, self.shape).copy()  # type: ignore[return-value]

    # The ways out.

    def _reveal(self, how: str) -> Any:
        tracer = current_mode().tracer
        if tracer is not None:
            tracer.escape(self, how)
        return self._data

    def _stand_in(self, kind: type) -> Any:
        """What `jit` gives the function in place of the ndarray or the number that it asked for, or None."""
        stand_in = getattr(current_mode().tracer, "converted", None)
        return stand_in and stand_in(self, kind)

    def _decide(self) -> Any:
        tracer = current_mode().tracer
        if tracer is None:
            return self._data
        value = self.detach()  # the recording's value, which may not be the one in `_data`
        tracer.branch(value)
        return value._data

    def _check_conversion(self, how: str, advice: str) -> None:
        if current_mode().grad and is_live(self._node):
            raise TypeError(f"{how} would drop the gradient that this Tensor is tracking. {advice}.")

    def numpy(self) -> NDArray[Any]:
        """A copy of the values, as an ndarray."""
        stand_in = self._stand_in(np.ndarray)
        return np.array(self._reveal("numpy()")) if stand_in is None else stand_in

    def to_numpy(self) -> NDArray[Any]:
        """The same as `numpy()`, under the name that matplotlib looks for."""
        return self.numpy()

    def item(self) -> Any:
        """The only element, as a Python number."""
        stand_in = self._stand_in(float) if self.size == 1 else None
        return self._item("item()") if stand_in is None else stand_in

    def _item(self, how: str) -> Any:
        if self.size != 1:
            raise ValueError(f"item: the Tensor has shape {self.shape}, not one element. Use t.numpy().")
        return self._reveal(how).item()

    def tolist(self) -> Any:
        """The values, as nested lists."""
        return self._reveal("tolist()").tolist()

    @property
    def data(self) -> NDArray[Any]:
        """The values, as a read-only array that never changes."""
        if (stand_in := self._stand_in(np.ndarray)) is not None:
            return stand_in
        view = np.asarray(self._reveal(".data")).view(_Data)
        view.flags.writeable = False
        return view

    @data.setter
    def data(self, value: Any) -> None:
        raise AttributeError(_Data.ADVICE)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        self._check_conversion("Converting to an ndarray", _ARRAY_ADVICE)
        if copy is False:
            return np.asarray(self.data, dtype, copy=False)
        return np.array(self._reveal("conversion to an ndarray"), dtype)

    @property
    def _mask(self) -> Any:
        """`np.ma` helps itself to any operand's `_data`. It asks for `_mask` too, and is stopped here."""
        self._check_conversion("A masked array", "Use data.filled(value) and np.where, or t.numpy()")
        self._reveal("np.ma")
        return np.False_

    def __float__(self) -> float:
        self._check_conversion("float(t)", _FLOAT_ADVICE)
        return float(self._item("float(t)"))

    def __complex__(self) -> complex:
        self._check_conversion("complex(t)", _FLOAT_ADVICE)
        return complex(self._item("complex(t)"))

    def __int__(self) -> int:
        exact = self.size == 1 and self.dtype.kind in "biu"
        return int(self._decide().item() if exact else self._item("int(t)"))

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError(f"A Tensor of {self.dtype} and shape {self.shape} cannot serve as an integer.")
        return int(self._decide())

    def __bool__(self) -> bool:
        return bool((self if self.dtype == bool else self != 0)._decide())

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("A 0-d Tensor has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __format__(self, spec: str) -> str:
        return format(self._item("formatting") if spec and self.size == 1 else str(self), spec)

    def __repr__(self) -> str:
        parts = [np.array2string(np.asarray(self._reveal("printing")), separator=", ", prefix="Tensor(")]
        if self.dtype not in (np.float64, np.int64, np.bool_):
            parts.append(f"dtype={self.dtype}")
        if self._name is not None:
            parts.append(f"name={self._name!r}")
        if self._node is not None:
            parts.append("requires_grad=True")
        return f"Tensor({', '.join(parts)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling and copying give a leaf: a variable stays one, and a result leaves its graph behind."""
        if not self.is_leaf:
            self._check_conversion("Pickling or copy.deepcopy", "Use t.copy() to keep it, or t.detach()")
        leaf = self._node if type(self._node) is Leaf else None
        arguments = (self._reveal("pickling"), leaf is not None, self._name)
        return Tensor, arguments, leaf and (leaf.grad, leaf.pending)

    def __setstate__(self, state: tuple[Any, Any]) -> None:
        store([(self._node, "grad", state[0]), (self._node, "pending", state[1])])


class _Data(np.ndarray):
    """What `.data` gives: `p.data -= step` gets our spelling, not NumPy's "output array is read-only"."""

    ADVICE = "t.data is read-only. Use t.assign(new_value), or `t -= step` under ad.no_grad()."

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        def plain(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(np.asarray(value) if type(value) is _Data else value for value in values)

        if "out" in kwargs:
            if any(type(out) is _Data and not out.flags.writeable for out in kwargs["out"]):
                raise ValueError(self.ADVICE)
            kwargs["out"] = plain(kwargs["out"])
        return getattr(ufunc, method)(*plain(inputs), **kwargs)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


_ARRAY_ADVICE = (
    "To keep it, write ad.tensor([x, y]) for np.array([x, y]), A @ x for A.dot(x), np.dot(df, x) for "
    "pandas' df @ x, ad.matmul(S, x) for a sparse S @ x, "
    "ad.logsumexp for SciPy's and the formula for scipy.stats, and pass like=x to np.array, "
    "np.zeros or np.full. To leave it behind, as for a plot, use t.numpy(). ad.primitive gives any other "
    "function a derivative"
)
_FLOAT_ADVICE = (
    "To keep it, use NumPy's functions in place of math's, and store into ad.zeros(shape) in place of an "
    "ndarray. To leave it behind, use t.item()"
)


def as_array(data: Any) -> NDArray[Any]:
    """Plain data as an array of numbers, without a copy where it is one already."""
    if type(data) is not np.ndarray and hasattr(data, "mask") and np.ma.is_masked(data):
        raise TypeError("A Tensor cannot hold a masked array's mask. Use data.filled(value), or np.where.")
    array = np.asarray(data)
    if array.dtype.kind not in "biufc":
        kind = type(data).__name__
        raise TypeError(f"A Tensor holds numbers, but this {kind} has values of dtype {array.dtype}.")
    return array


def wrap(data: Any, node: Node | None = None) -> Tensor:
    """A Tensor around an array that nothing will write to, with no copy."""
    tensor = object.__new__(Tensor)
    tensor._data = data
    tensor._node = node
    return tensor


def variable(data: Any, name: str | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """A leaf that asks for a gradient: `Tensor(data, requires_grad=True)`."""
    if type(data) is float and dtype is None and name is None and current_mode().tracer is None:
        tensor = wrap(np.float64(data))  # a graph of scalars makes many, and this takes half the time
        tensor._node = Leaf(tensor, None)
        return tensor
    return Tensor(data, True, name, dtype)


def load(owner: object, field: str) -> Tensor | None:
    """Read an attribute that holds an array or None, so that a recording sees the read."""
    tracer = current_mode().tracer
    if tracer is not None:
        return tracer.load(owner, field)
    value = getattr(owner, field)
    return None if value is None else wrap(value)


def store(writes: list[tuple[Any, str, Any]]) -> None:
    """Set attributes to Tensors' arrays, to arrays or to None: all of them, or on Ctrl-C none."""
    tracer = current_mode().tracer
    for i, (owner, field, value) in enumerate(writes):
        if tracer is not None:
            tensor = value if value is None or isinstance(value, Tensor) else Tensor(value)
            writes[i] = owner, field, tracer.store(owner, field, tensor)
        elif isinstance(value, Tensor):
            writes[i] = owner, field, value._data
    set_all(writes)


def set_all(writes: list[tuple[Any, str, Any]]) -> None:
    """`store`, for bare arrays outside a recording."""
    any(starmap(setattr, writes))  # a loop in C, which no signal handler interrupts
