"""Recurrent layers. The inputs' part of every step is one large product, taken before the loop."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

import autodiff as ad
from autodiff import Tensor
from nn.init import parameter, uniform
from nn.inputs import as_tensor, check_count, check_number, shape_error
from nn.layers import dropout
from nn.module import Module

State = tuple[Tensor, ...]


class _Recurrent(Module):
    _gates: ClassVar[int]
    _states: ClassVar[int] = 1
    _biases_add: ClassVar[bool] = True  # whether bias_hh can join bias_ih, outside the loop
    weight_ih_l0: Tensor

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        name: str | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(name)
        caller = type(self).__name__
        self.input_size = check_count(caller, "input_size", input_size)
        self.hidden_size = check_count(caller, "hidden_size", hidden_size)
        self.num_layers = check_count(caller, "num_layers", num_layers)
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = check_number(caller, "dropout", dropout, most=1)
        self.bidirectional = bidirectional
        rows = self._gates * hidden_size
        for depth in range(num_layers):
            width = hidden_size * (1 + bidirectional) if depth else input_size
            shapes: dict[str, Any] = {"weight_ih": (rows, width), "weight_hh": (rows, hidden_size)}
            if bias:
                shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
            for suffix in self._suffixes(depth):
                for kind, shape in shapes.items():
                    value = uniform(shape, 1 / math.sqrt(hidden_size))
                    setattr(self, kind + suffix, parameter(value, kind + suffix, dtype))

    def _suffixes(self, depth: int) -> list[str]:
        return [f"_l{depth}", f"_l{depth}_reverse"][: 1 + self.bidirectional]

    def _step(self, given: Tensor, carried: Tensor, state: State) -> State:
        """The next state, from the input's and the hidden state's parts of the gates."""
        raise NotImplementedError

    def _split(self, gates: Tensor) -> list[Tensor]:
        size = self.hidden_size
        return [gates[:, start : start + size] for start in range(0, gates.shape[1], size)]

    def forward(self, x: Any, hx: Any = None) -> tuple[Tensor, Any]:
        """The last layer's output at every step, and the final state. `hx` is the first state, or zeros."""
        x = as_tensor(x, self.weight_ih_l0.dtype)
        batched = x.ndim == 3
        time_axis = int(batched and self.batch_first)
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size or not x.shape[time_axis]:
            order = "batch, steps" if self.batch_first else "steps, batch"
            raise shape_error(self, f"({order}, {self.input_size})", x.shape)
        x = x.swapaxes(0, 1) if time_axis else x if batched else x[:, None]
        starts, ends = self._first_state(hx, x, batched), list[State]()
        for depth in range(self.num_layers):
            if depth and self.dropout and self.training:
                x = dropout(x, self.dropout)
            outputs = []
            for suffix in self._suffixes(depth):
                output, end = recurrence(x, tuple([start[len(ends)] for start in starts]), self, suffix)
                outputs.append(output)
                ends.append(end)
            x = ad.concatenate(outputs, -1) if self.bidirectional else outputs[0]
        final = tuple([ad.stack(parts) if batched else ad.concatenate(parts) for parts in zip(*ends)])
        x = x.swapaxes(0, 1) if time_axis else x if batched else x[:, 0]
        return x, final if self._states > 1 else final[0]

    def _first_state(self, hx: Any, x: Tensor, batched: bool) -> list[Tensor]:
        shape = (self.num_layers * (1 + self.bidirectional), x.shape[1], self.hidden_size)
        if hx is None:
            return [ad.zeros(shape, x.dtype)] * self._states
        given = [as_tensor(part, x.dtype) for part in (hx if isinstance(hx, tuple | list) else [hx])]
        wanted = shape if batched else shape[::2]
        if [part.shape for part in given] != [wanted] * self._states:
            what = "a pair (h, c), each" if self._states > 1 else "one Tensor"
            shapes = " and ".join(str(part.shape) for part in given)
            raise ValueError(f"{type(self).__name__}: hx must be {what} of shape {wanted}, not {shapes}.")
        return [part.reshape(shape) for part in given]


@ad.operation
def recurrence(x: Tensor, state: State, layer: _Recurrent, suffix: str) -> tuple[Tensor, State]:
    """One layer in one direction, over `(steps, batch, features)`: one operation in pictures."""
    own = vars(layer)
    given, weight = x @ own["weight_ih" + suffix].T, own["weight_hh" + suffix].T
    inner_bias = None
    if layer.bias:
        bias, inner_bias = own["bias_ih" + suffix], own["bias_hh" + suffix]
        if layer._biases_add:
            bias, inner_bias = bias + inner_bias, None
        given = given + bias
    direction = -1 if suffix.endswith("reverse") else 1
    outputs = []
    for step in range(len(x))[::direction]:
        carried = state[0] @ weight
        state = layer._step(given[step], carried if inner_bias is None else carried + inner_bias, state)
        outputs.append(state[0])
    return ad.stack(outputs[::direction]), state


class RNN(_Recurrent):
    """Elman's network, with a `nonlinearity` of "tanh" or "relu": `output, h = rnn(x)`.

    `x` is `(steps, batch, features)`, or `(batch, steps, features)` with `batch_first`.
    """

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **options: Any,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"RNN: nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}.")
        super().__init__(input_size, hidden_size, num_layers, *args, **options)
        self.nonlinearity = nonlinearity

    def _step(self, given: Tensor, carried: Tensor, state: State) -> State:
        return ((ad.tanh if self.nonlinearity == "tanh" else ad.relu)(given + carried),)


class GRU(_Recurrent):
    """Gated recurrent units: `output, h = gru(x)`.

    `x` is `(steps, batch, features)`, or `(batch, steps, features)` with `batch_first`.
    """

    _gates = 3
    _biases_add = False

    def _step(self, given: Tensor, carried: Tensor, state: State) -> State:
        edge = 2 * self.hidden_size
        reset, update = self._split(ad.sigmoid(given[:, :edge] + carried[:, :edge]))
        new = ad.tanh(given[:, edge:] + reset * carried[:, edge:])
        return (new + update * (state[0] - new),)


class LSTM(_Recurrent):
    """Long short-term memory: `output, (h, c) = lstm(x)`.

    `x` is `(steps, batch, features)`, or `(batch, steps, features)` with `batch_first`.
    """

    _gates = 4
    _states = 2

    def _step(self, given: Tensor, carried: Tensor, state: State) -> State:
        admit, forget, new, reveal = self._split(given + carried)
        cell = ad.sigmoid(forget) * state[1] + ad.sigmoid(admit) * ad.tanh(new)
        return ad.sigmoid(reveal) * ad.tanh(cell), cell
