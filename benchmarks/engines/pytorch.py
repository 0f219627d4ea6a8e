"""PyTorch: eager with fused optimizers, and with the whole step, update included, under torch.compile."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.engines import Engine, Job, argnums, namespace, sample_axes
from benchmarks.workload import Adam, Jacobian, Step, Workload


def _lookup(table: Any, rows: Any) -> Any:
    """The backward of `index_select` is faster than indexing's or `embedding`'s."""
    if rows.ndim == 1:
        return table.index_select(0, rows)
    return table.index_select(0, rows.reshape(-1)).unflatten(0, rows.shape)


def _pad(grid: Any, width: int, mode: str = "constant") -> Any:
    if mode == "edge":
        return functional.pad(grid[None], (width,) * 4, "replicate")[0]
    return functional.pad(grid, (width,) * 4, mode)


def _segment_sum(values: Any, rows: Any, count: int) -> Any:
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, rows, values)


def _solve_lower(triangle: Any, b: Any) -> Any:
    if b.ndim == 1:
        return _solve_lower(triangle, b[:, None])[:, 0]
    return torch.linalg.solve_triangular(triangle, b, upper=False)


class Eager(Engine):
    xp = namespace(
        torch,
        softplus=functional.softplus,
        cross_entropy=functional.cross_entropy,
        dense=lambda x, weight, bias: torch.addmm(bias, x, weight) if x.ndim == 2 else x @ weight + bias,
        eye=lambda n: torch.eye(n, dtype=torch.float64),
        cross=torch.linalg.cross,
        lookup=_lookup,
        pad=_pad,
        norm=torch.linalg.vector_norm,
        solve_lower=_solve_lower,
        segment_sum=_segment_sum,
        special=lambda: torch.special,
    )
    nn = namespace(torch.nn, Dense=torch.nn.Linear)

    def __init__(self) -> None:
        # The first optimizer takes a second to import what it needs. Here, that is no part of any case.
        torch.optim.SGD([torch.zeros(1)])

    def compile(self, f: Any) -> Any:
        return f

    def array(self, x: Any) -> Any:
        return torch.from_numpy(x)

    def numpy(self, x: Any) -> Any:
        return x.detach().numpy().copy()

    def variable(self, value: float) -> Any:
        return torch.tensor(value, dtype=torch.float64, requires_grad=True)

    def state_dict(self, model: Any) -> dict[str, Any]:
        return model.state_dict()

    def load_state_dict(self, model: Any, weights: dict[str, Any]) -> None:
        model.load_state_dict({name: self.array(weight) for name, weight in weights.items()})

    def train(self, model: Any, x: Any, labels: Any) -> Any:
        if x.ndim == 4:
            model.to(memory_format=torch.channels_last)
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        return partial(minimize, optimizer, lambda: functional.cross_entropy(model(x), labels))

    def fit(self, model: Any, x: Any, labels: Any, epochs: int, batch_size: int) -> None:
        """The tutorials' loop over a DataLoader or, as the variant "indexing", a faster one without."""
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        loader = DataLoader(TensorDataset(x, labels), batch_size, shuffle=True)
        for _ in range(epochs):
            indexed = ((x[rows], labels[rows]) for rows in torch.randperm(len(x)).split(batch_size))
            for batch in indexed if self.variant == "indexing" else loader:
                minimize(optimizer, lambda x, labels: functional.cross_entropy(model(x), labels), *batch)

    def step(self, work: Step) -> Job:
        params = [p.clone().requires_grad_() for p in work.params]
        kind = torch.optim.Adam if isinstance(work.optimizer, Adam) else torch.optim.SGD
        optimizer = kind(params, lr=work.optimizer.lr, fused=True)
        return Job(partial(minimize, optimizer, work.f, *params, *work.data), lambda: params)

    def gradient(self, work: Workload) -> Job:
        params = [p.requires_grad_() for p in work.params]

        def value_and_grad() -> Any:  # faster than torch.func's, in eager mode
            value = work.f(*params, *work.data)
            return value, torch.autograd.grad(value, params)

        return Job(value_and_grad)

    def jacobian(self, work: Jacobian) -> Job:
        return self._job((torch.func.jacfwd if work.forward else torch.func.jacrev)(work.f), work)

    def per_sample(self, work: Workload) -> Job:
        return self._job(torch.vmap(torch.func.grad(work.f, argnums(work.params)), sample_axes(work)), work)

    def _job(self, f: Any, work: Workload) -> Job:
        return Job(partial(self.compile(f), *work.params, *work.data))


class Compiled(Eager):
    isolated = False

    def compile(self, f: Any) -> Any:
        torch.compiler.reset()  # the cases share code objects, which have a limit on recompilations
        return torch.compile(f, dynamic=False)

    def step(self, work: Step) -> Job:
        # torch.compile takes a 0-d float64 tensor for a number, and silently drops what is written to it.
        params = [torch.atleast_1d(p).clone() for p in work.params]
        state = [torch.atleast_1d(self.array(s)) for s in work.optimizer.start([p.numpy() for p in params])]
        xp, update = self.xp, work.optimizer.update
        differentiate = torch.func.grad_and_value(work.f, tuple(range(len(params))))

        def step(*data: Any) -> Any:
            grads, loss = differentiate(*params, *data)
            new_params, new_state = update(xp, params, grads, state)
            for old, new in zip(params + state, new_params + new_state):
                old.copy_(new)
            return loss

        return Job(partial(self.compile(step), *work.data), lambda: params)

    def gradient(self, work: Workload) -> Job:
        differentiate = torch.func.grad_and_value(work.f, argnums(work.params))
        return self._job(lambda *args: differentiate(*args)[::-1], work)


def minimize(optimizer: Any, loss: Any, *args: Any) -> Any:
    """The usual PyTorch training step."""
    optimizer.zero_grad()
    value = loss(*args)
    value.backward()
    optimizer.step()
    return value
