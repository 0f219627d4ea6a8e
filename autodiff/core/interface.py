"""The names of a Tensor's operators and methods. `operators` binds each to the operation of that name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from autodiff.core.tensor import Tensor

    Method = Callable[..., Tensor]


class Operators:
    __slots__ = ()

    __add__: ClassVar[Method]
    __radd__: ClassVar[Method]
    __sub__: ClassVar[Method]
    __rsub__: ClassVar[Method]
    __mul__: ClassVar[Method]
    __rmul__: ClassVar[Method]
    __truediv__: ClassVar[Method]
    __rtruediv__: ClassVar[Method]
    __floordiv__: ClassVar[Method]
    __rfloordiv__: ClassVar[Method]
    __mod__: ClassVar[Method]
    __rmod__: ClassVar[Method]
    __pow__: ClassVar[Method]
    __rpow__: ClassVar[Method]
    __matmul__: ClassVar[Method]
    __rmatmul__: ClassVar[Method]
    __and__: ClassVar[Method]
    __rand__: ClassVar[Method]
    __or__: ClassVar[Method]
    __ror__: ClassVar[Method]
    __xor__: ClassVar[Method]
    __rxor__: ClassVar[Method]
    __lshift__: ClassVar[Method]
    __rshift__: ClassVar[Method]
    __divmod__: ClassVar[Callable[..., tuple[Tensor, Tensor]]]
    __round__: ClassVar[Callable[..., Any]]
    __lt__: ClassVar[Method]
    __le__: ClassVar[Method]
    __gt__: ClassVar[Method]
    __ge__: ClassVar[Method]
    __eq__: ClassVar[Method]  # type: ignore[assignment]
    __ne__: ClassVar[Method]  # type: ignore[assignment]
    __neg__: ClassVar[Method]
    __pos__: ClassVar[Method]
    __abs__: ClassVar[Method]
    __invert__: ClassVar[Method]
    __getitem__: ClassVar[Method]
    __setitem__: ClassVar[Callable[..., None]]
    __array_ufunc__: ClassVar[Callable[..., Any]]
    __array_function__: ClassVar[Callable[..., Any]]
    backward: ClassVar[Callable[..., None]]
    T: Tensor
    mT: Tensor
    real: Tensor
    imag: Tensor
    flat: Any
    itemsize: int
    nbytes: int


class Methods(Operators):
    __slots__ = ()

    abs: ClassVar[Method]
    add: ClassVar[Method]
    all: ClassVar[Method]
    any: ClassVar[Method]
    argmax: ClassVar[Method]
    argmin: ClassVar[Method]
    argpartition: ClassVar[Method]
    argsort: ClassVar[Method]
    astype: ClassVar[Method]
    choose: ClassVar[Method]
    clip: ClassVar[Method]
    compress: ClassVar[Method]
    conj: ClassVar[Method]
    conjugate: ClassVar[Method]
    copy: ClassVar[Method]
    cos: ClassVar[Method]
    cumprod: ClassVar[Method]
    cumsum: ClassVar[Method]
    detach: ClassVar[Method]
    diagonal: ClassVar[Method]
    div: ClassVar[Method]
    dot: ClassVar[Method]
    exp: ClassVar[Method]
    fill: ClassVar[Callable[..., None]]
    flatten: ClassVar[Method]
    log: ClassVar[Method]
    log_softmax: ClassVar[Method]
    logit: ClassVar[Method]
    logsumexp: ClassVar[Method]
    matmul: ClassVar[Method]
    max: ClassVar[Method]
    mean: ClassVar[Method]
    min: ClassVar[Method]
    mul: ClassVar[Method]
    nonzero: ClassVar[Callable[..., tuple[Any, ...]]]
    partition: ClassVar[Callable[..., None]]
    pow: ClassVar[Method]
    prod: ClassVar[Method]
    put: ClassVar[Callable[..., None]]
    ravel: ClassVar[Method]
    relu: ClassVar[Method]
    repeat: ClassVar[Method]
    reshape: ClassVar[Method]
    round: ClassVar[Method]
    searchsorted: ClassVar[Method]
    sigmoid: ClassVar[Method]
    sin: ClassVar[Method]
    softmax: ClassVar[Method]
    softplus: ClassVar[Method]
    sort: ClassVar[Callable[..., None]]
    sqrt: ClassVar[Method]
    square: ClassVar[Method]
    squeeze: ClassVar[Method]
    std: ClassVar[Method]
    sub: ClassVar[Method]
    sum: ClassVar[Method]
    swapaxes: ClassVar[Method]
    take: ClassVar[Method]
    tanh: ClassVar[Method]
    trace: ClassVar[Method]
    transpose: ClassVar[Method]
    var: ClassVar[Method]
    where: ClassVar[Method]
