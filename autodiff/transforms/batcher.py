"""The tracer behind `vmap`. The function sees one sample, and each operation is done on the whole batch.

A sample is the first row of its batch, and is known by the identity of that array. The function's own
derivatives are taken on a graph of samples; the batch has a graph of its own, for those taken outside.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from autodiff import random
from autodiff.core.cotangent import is_finite
from autodiff.core.graph import Node, next_order
from autodiff.core.mode import current_mode, using
from autodiff.core.origin import SCOPE, Scope, calling_line, current_scope
from autodiff.core.primitive import NO_PARAMS, NUMBERS, Kind, Primitive, apply, make_node
from autodiff.core.tensor import Tensor, wrap
from autodiff.program.batch import Operand, batch


class Sample(Tensor):
    """One sample of a batch. Printing it shows them all."""

    __slots__ = ()

    def _text(self, spec: str) -> str:
        tracer, tensor = current_mode().tracer, wrap(self._data)
        while isinstance(tracer, Batcher):
            tensor = tracer.batch_of(tensor)
            tracer = tracer.outer
        with using(tracer=tracer):
            values = tensor._reveal("printing")
        formatter: Any = {"all": lambda value: format(value, spec)} if spec else None
        return np.array2string(np.asarray(values), separator=", ", formatter=formatter)

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, samples={self._text('')})"

    def __format__(self, spec: str) -> str:
        return self._text(spec) if spec else repr(self)


class Leaked(Tensor):
    """A sample that has outlived its `vmap`, and would otherwise pass for the whole batch."""

    __slots__ = ()

    @property
    def _data(self) -> NoReturn:  # type: ignore[override]
        raise RuntimeError("vmap: this Tensor was kept from inside the function. Return it to get its batch.")

    def __repr__(self) -> str:
        return "<a Tensor kept from inside vmap>"


def _no_way_out(g: Any, out: Any, x: Any) -> NoReturn:
    raise RuntimeError("vmap: backward() cannot run inside the function. Use ad.grad, or call it outside.")


_sample = Primitive("sample", lambda x: x[0], _no_way_out, kind=Kind.OPAQUE, register=False)


class Batcher:
    """A tracer for a batch of `size` samples. What is the same for all goes on to the outer tracer."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.outer = current_mode().tracer
        self.used: set[Node] = set()  # the nodes of the tracking Tensors that came in through a closure
        self._since = next_order()
        self._holders: dict[int, weakref.ref[Tensor]] = {}  # the Tensors that were given a batched value
        self._batches: dict[int, tuple[Tensor, weakref.ref[Any], weakref.ref[Tensor]]] = {}
        self._made: set[int] = set()  # the ids of Tensors made inside, which may be given a batched value

    def is_batched(self, value: Any) -> bool:
        """Whether `value` differs between samples."""
        return isinstance(value, Tensor) and id(value._data) in self._batches

    def batch_of(self, tensor: Tensor) -> Tensor:
        """All the samples of a batched Tensor. Any other is returned as it is."""
        entry = self._batches.get(id(tensor._data))
        if entry is None:
            return tensor
        whole = entry[0]
        return whole if tensor._node is not None or whole._node is None else wrap(whole._data)

    def _operand(self, value: Any) -> Operand:
        if type(value) in NUMBERS:
            return Operand(value, False, self.size, ())
        whole = self.batch_of(value)
        return Operand(whole, whole is not value, self.size, value._data.shape)

    def _sample_of(self, whole: Tensor) -> Tensor:
        data = whole._data
        sample = object.__new__(Sample)
        sample._data = data[0, ...] if self.size else np.zeros(data.shape[1:], data.dtype)
        sample._node = None
        key, forget = id(sample._data), self._batches.pop
        self._batches[key] = whole, weakref.ref(sample._data, lambda _: forget(key)), weakref.ref(sample)
        return sample

    def _enter(self, whole: Tensor) -> Tensor:
        """The sample that stands for an argument, given with the batch along its first axis."""
        whole = self.own(whole)
        sample = self._sample_of(wrap(whole._data, whole._node))
        if whole._node is not None:
            sample._node = make_node(_sample, (whole._data,), NO_PARAMS, (whole._node,), sample._data)
        return sample

    def _close(self) -> None:
        """Let go of the batches, and make any sample that is still in use an error."""
        samples = [entry[2]() for entry in list(self._batches.values())]
        samples += [holder() for holder in self._holders.values()]
        stale = [sample for sample in samples if sample is not None and self.is_batched(sample)]
        self._batches.clear()
        for sample in stale:
            sample.__class__ = Leaked

    def run(
        self, function: Callable[[list[Tensor]], list[Tensor]], batches: Sequence[Tensor]
    ) -> list[tuple[Tensor, bool]]:
        """Each result of `function`, and whether it is batched, with the samples along a first axis."""
        try:
            with using(tracer=self):
                results = function(list(map(self._enter, batches)))
            return [(self.batch_of(result), self.is_batched(result)) for result in results]
        finally:
            self._close()

    def _outside(self, method: Callable[..., Any], *args: Any) -> Any:
        with using(tracer=self.outer):
            return method(*args)

    def _shared(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Tensor:
        if primitive is random.counters or primitive is random.advance:  # each sample draws its own numbers
            params = {"shape": (self.size, *params["shape"])}
        if self.outer is None:
            result = apply(primitive, args, params, traced=False)
        else:
            result = self._outside(self.outer.apply, primitive, args, params)
        self._made.add(id(result))
        return self._sample_of(result) if primitive is random.counters else result

    def apply(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Tensor:
        given: list[Node | None] = [getattr(arg, "_node", None) for arg in args]
        for node in given:
            if node is not None and node.order < self._since:
                self.used.add(node)
        if not any(map(self.is_batched, args)):
            return self._shared(primitive, args, params)
        args = [arg if isinstance(arg, Tensor) or type(arg) in NUMBERS else self.own(arg) for arg in args]
        scope = current_scope()
        try:
            if scope is None or not scope.closed:  # so that the batch's nodes have the user's name and line
                SCOPE.set(Scope(primitive.name, "function"))
            with using(tracer=self.outer):
                result = self._sample_of(batch(primitive, list(map(self._operand, args)), params))
        except (ValueError, IndexError):
            apply(primitive, args, params, traced=False)  # the error for one sample has the user's shapes
            raise
        finally:
            SCOPE.set(scope)
        if current_mode().grad and any(given) and (parents := primitive.tracked(given, result._data)):
            values = tuple([arg if type(arg) in NUMBERS else self.own(arg)._data for arg in args])
            result._node = make_node(primitive, values, params, parents, result._data)
        return result

    def own(self, value: Any) -> Tensor:
        if self.outer is not None and not self.is_batched(value):
            return self._outside(self.outer.own, value)
        return value if isinstance(value, Tensor) else Tensor(value)

    def constant(self, tensor: Tensor) -> None:
        self._made.add(id(tensor))
        if self.outer is not None:
            self._outside(self.outer.constant, tensor)

    def branch(self, tensor: Tensor) -> None:
        """Python can take one path only, so the samples must agree, as they do on a check of the input."""
        with using(tracer=self.outer):
            if not self.is_batched(tensor):
                tensor._decide()
            elif self.size:
                whole = self.batch_of(tensor)
                if not (whole == whole[0]).all():
                    raise TypeError(
                        f"vmap: the code at {calling_line()} branches on a value that differs between "
                        "samples, or takes a length, a slice or a mask from it. Use np.where."
                    )
                whole[0]._decide()

    def escape(self, tensor: Tensor, how: str) -> None:
        if self.is_batched(tensor) and how != "printing":
            raise TypeError(
                f"vmap: {how} at {calling_line()} needs one value, but this Tensor differs between samples. "
                "Keep to NumPy calls on it, write ad.Tensor(array)[i] for array[i], or use ad.primitive."
            )
        if self.outer is not None:
            self._outside(self.outer.escape, self.batch_of(tensor), how)

    def load(self, owner: object, field: str) -> Tensor | None:
        if self.outer is not None:
            return self._outside(self.outer.load, owner, field)
        value = getattr(owner, field)
        return None if value is None else wrap(value)

    def store(self, owner: object, field: str, value: Tensor | None) -> Any:
        if self.is_batched(owner):
            self._made.add(id(owner))
        elif not self.is_batched(value):
            if self.outer is not None:
                return self._outside(self.outer.store, owner, field, value)
        elif not isinstance(owner, Tensor) or id(owner) not in self._made:
            raise RuntimeError(
                f"vmap: the code at {calling_line()} writes a value that differs between samples to a Tensor "
                "or a .grad from outside the function. Return the value, and use ad.grad for gradients."
            )
        if type(owner) is Tensor and self.is_batched(value):
            owner.__class__ = Sample
            self._holders[id(owner)] = weakref.ref(owner)
        return None if value is None else self.own(value)._data

    def finite(self, tensors: Sequence[Tensor]) -> bool:
        batches = list(map(self.batch_of, tensors))
        if self.outer is not None:
            return self._outside(self.outer.finite, batches)
        return all(is_finite(tensor._data) for tensor in batches)

    def discard(self, reason: str) -> None:
        if self.outer is not None:
            self._outside(self.outer.discard, reason)
