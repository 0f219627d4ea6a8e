"""One rank's copy of a model and its optimizer, and the step that keeps all the copies equal.

The allreduce is in plain Python between two halves, since `jit` may run a function once or three times, and
the ranks do not compile at the same steps.
"""

from __future__ import annotations

import contextlib
import numbers
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Tensor, distributed
from autodiff.state import commit, read
from nn.distributed.packing import WATCHED, Packing, packed, part, update_half
from nn.module import Module
from nn.optim import Optimizer
from nn.optim.saving import describe, outside, prepare
from nn.weights import matched

_APART = 0xD1342543DE82EF95  # between the ranks' places in the random stream
_DRIFT = 1e-4  # of the watched weights' variance over their mean square; far above rounding
_replicated: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()

State = list[tuple[Tensor, Any]]
Work = Callable[[Packing, Any], tuple[Any, Any, Any]]  # given the rows: a buffer, the loss, and anything else


def is_replicated(model: Module) -> bool:
    """Whether other ranks were given this model's weights."""
    return id(model) in _replicated


class Replica:
    """Making one is a collective call, after which every rank has rank 0's state."""

    def __init__(self, caller: str, optimizer: Optimizer, model: Module | None, jit: bool) -> None:
        self.caller, self.optimizer, self.model = caller, optimizer, model
        self.compiled: Callable[..., Any] = ad.jit if jit else lambda function: function
        self.update = self.compiled(update_half)
        self.synchronise()
        if model is not None and distributed.size() > 1:
            _replicated[id(model)] = model

    def synchronise(self) -> None:
        """Give every rank the weights, buffers, optimizer state and random stream of rank 0."""
        optimizer, caller = self.optimizer, self.caller
        with distributed.together(caller):
            named = {} if self.model is None else self.model.named_tensors()
            self.parameters = [] if self.model is None else self.model.parameters()
            own = {*self.parameters, *(optimizer.params or ())}
            self.buffers = [t for t in dict.fromkeys(named.values()) if t not in own]
            tensors = named | outside(optimizer, named)
            settings, state = describe(optimizer, named, caller)
        kinds = {f"the Tensor {key!r}": (t.shape, t.dtype, t.requires_grad) for key, t in tensors.items()}
        distributed.require_same(
            caller, {"their Tensors": list(tensors)} | kinds, "Build the same model on all."
        )
        tensors["random stream"] = ad.random.stream
        settings, values = distributed.broadcast(
            (settings, {key: read(t) for key, t in (tensors | state).items()}), caller
        )
        with distributed.together(caller):
            if distributed.rank():
                state, finish = prepare(optimizer, named, settings, caller)
                commit(matched(tensors | state, values, caller))
                finish()
        self._trainable = [p.requires_grad for p in optimizer.params or self.parameters]
        self._repack = True
        self.agreed = self._moving()

    def _moving(self) -> State:
        """What a forward pass may change, with its values now."""
        return [(tensor, read(tensor)) for tensor in (*self.buffers, ad.random.stream)]

    def _packing(self) -> Packing:
        candidates = self.optimizer.params or self.parameters
        if (trainable := [p.requires_grad for p in candidates]) != self._trainable:
            # MPI would add buffers of different layouts without a word.
            what = {"which parameters are trained": trainable}
            distributed.require_same(
                f"{self.caller}, after a change of what is trained", what, "Change it on all."
            )
            self._trainable, self._repack = trainable, True
        if self._repack:
            if not any(trainable):
                raise ValueError(f"{self.caller}: no parameter asks for a gradient. Call unfreeze().")
            self.packing = Packing([p for p in candidates if p.requires_grad], self.buffers)
            self._repack = False
        return self.packing

    def _fork_stream(self) -> None:
        """So that the shares do not all get the same dropout masks."""
        if rank := distributed.rank():
            commit([(ad.random.stream, read(ad.random.stream) + np.uint64(rank * _APART % 2**64))])

    @contextlib.contextmanager
    def trial(self) -> Iterator[None]:
        """A block that draws the random numbers that the next step will, and leaves no trace."""
        before = self._moving()
        try:
            self._fork_stream()
            yield
        finally:
            commit(before)

    def step(self, work: Work, rows: Any, forward_has_run: bool = False) -> tuple[Any, Any]:
        """One update from every rank's `work`. Gives the mean loss, and the last of what `work` gave.

        If any rank fails, all raise its error, and nothing that it was to do has been done.
        """
        distributed.require_plain(self.caller)
        packing, state = self._packing(), self._moving()
        try:
            flat, extra = self._summed(packing, work, rows, self.agreed if forward_has_run else state)
            all_rows, total = flat[packing.totals].real
            present = flat[packing.present] != 0
            self._check(flat, all_rows, present)
            self.update(self.optimizer, packing, flat, all_rows, present.tobytes())
            state = self.agreed = self._merged(flat, all_rows)
        finally:
            commit(state)
        return total / all_rows, extra

    def _summed(self, packing: Packing, work: Work, rows: Any, before: State) -> tuple[Any, Any]:
        """The sum of the ranks' buffers. Whatever happens on this rank, it makes its one allreduce."""
        try:
            if not isinstance(rows, numbers.Real) or not 0 <= float(rows) < np.inf:
                raise TypeError(
                    f"{self.caller}: pass rows=len(x), the size of this rank's share, by which its "
                    f"gradient is weighted. It is {rows!r}."
                )
            self._fork_stream()
            if rows:
                flat, value, extra = work(packing, packing.dtype.type(rows).real)
                flat[packing.totals] = rows, value.item() * rows
            else:
                flat, extra = packed(packing, {}, 0), None
            self._put_state(flat, before, rows)
        except Exception as error:
            distributed.allreduce(packed(packing, {}, 0), self.caller, error)
            raise
        distributed.allreduce(flat, self.caller)
        return flat, extra

    @np.errstate(all="ignore")
    def _put_state(self, flat: Any, before: State, rows: Any) -> None:
        packing = self.packing
        for i, ((tensor, old), span) in enumerate(zip(before, packing.buffers)):
            new = read(tensor)
            flat[packing.changed][i] = new is not old and not np.array_equal(new, old)
            flat[span] = new.ravel() * float(rows)
        if distributed.rank() == 0:  # in pieces that any float holds exactly
            flat[packing.stream] = read(ad.random.stream).view(np.uint16)
        weights = read(packing.trained[-1]).flat[:WATCHED].real.astype(np.float64)
        flat[packing.watched].reshape(2, WATCHED)[:, : len(weights)] = weights, weights * weights

    def _merged(self, flat: Any, rows: Any) -> State:
        """The mean of each buffer that has changed, and rank 0's random stream."""
        packing, merged = self.packing, []
        for tensor, span, changed in zip(self.buffers, packing.buffers, flat[packing.changed]):
            value = read(tensor)  # which, if it is a constant, averaging would round
            if changed:
                mean = part(flat, span, tensor) / rows
                value = (mean if tensor.dtype.kind in "fc" else np.rint(mean)).astype(tensor.dtype)
            merged.append((tensor, value))
        return [*merged, (ad.random.stream, flat[packing.stream].real.astype(np.uint16).view(np.uint64))]

    def _check(self, flat: Any, rows: Any, present: Any) -> None:
        """Every rank reaches the same verdict, since it goes by the sums alone."""
        if not rows:
            raise ValueError(f"{self.caller}: no rank has any rows.")
        if not present.any():
            raise ValueError(f"{self.caller}: no rank has a gradient for any of the optimizer's parameters.")
        sums, squares = flat[self.packing.watched].real.astype(np.float64).reshape(2, WATCHED)
        if sums @ sums < (1 - _DRIFT) * distributed.size() * squares.sum() - 1e-30 < np.inf:
            raise RuntimeError(
                f"{self.caller}: the ranks' weights have come to differ. Load checkpoints and change options "
                "on every rank, or call the optimizer's synchronise() afterwards."
            )
