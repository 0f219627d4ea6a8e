"""Module: a function with parameters, which it finds by looking through its attributes."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np

import autodiff as ad
from autodiff import Scope, Tensor
from nn.inputs import as_rows, check_count, check_rows, joined, several
from nn.printing import outline, settings, table
from nn.weights import Layout, matched

_SWITCHING_MODE = threading.RLock()


class Module:
    """A layer or a model. Subclass it, keep layers and variables as attributes, and write `forward`.

    Those inside lists, tuples, dicts and dataclasses count too. Other Tensors are buffers, such as running
    statistics: they are saved but not trained. A buffer whose name starts with an underscore is not saved.
    """

    name: str | None = None
    training = True
    _title: str | None = None  # for pictures and messages: its name, or the attribute that holds it
    _variables: frozenset[str] = frozenset()  # keys of its own parameters, so that frozen ones stay so
    _results: frozenset[str] = frozenset()  # keys under which `forward` has kept a result
    _transposed_in_torch: ClassVar[tuple[str, ...]] = ()

    def __init__(self, name: str | None = None) -> None:
        if name is not None:
            if not isinstance(name, str):
                raise TypeError(f"{type(self).__name__}: name must be text, not {name!r}.")
            self.name = name

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The computation. Call the module itself, not this method."""
        raise NotImplementedError(f"{type(self).__name__}: define forward(self, x) in the subclass.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with Scope(self._title or type(self).__name__, "layer", self):
            return self.forward(*args, **kwargs)

    def __setattr__(self, attribute: str, value: Any) -> None:
        object.__setattr__(self, attribute, value)
        own = vars(self)
        if attribute == "name" and isinstance(value, str):
            own["_title"] = value
        for key, member in _inside(value, attribute):
            if isinstance(member, Module):
                if member._title is None:
                    member._title = key
            elif not member.is_leaf:
                if sys._getframe(1).f_code.co_name == "__init__":
                    raise ValueError(
                        f"{type(self).__name__}: {key} is the result of an operation, so it would never be "
                        "trained. Write ad.variable(data * 0.1), not ad.variable(data) * 0.1, or compute it "
                        "in forward."
                    )
                own["_results"] = self._results | {key}
            elif member.requires_grad:
                own["_variables"] = self._variables | {key}

    # What it holds.

    def _members(self) -> Iterator[tuple[str, Module | Tensor]]:
        """Its own Tensors and modules, by key."""
        for attribute, value in list(vars(self).items()):
            yield from _inside(value, attribute)

    def _walk(self, prefix: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Module]]:
        """Itself and all below it, with the prefixes of their keys. A shared module comes once per place."""
        yield prefix, self
        above += (id(self),)
        for key, member in self._members():
            if isinstance(member, Module) and id(member) not in above:
                yield from member._walk(f"{prefix}{key}.", above)

    def _own_tensors(self) -> Iterator[tuple[str, Tensor, bool]]:
        """The key of each Tensor that is its own state, the Tensor, and whether it is a parameter."""
        for key, member in self._members():
            if isinstance(member, Tensor) and member.is_leaf:
                if member.requires_grad or key in self._variables:
                    yield key, member, True
                elif not key.startswith("_") and key not in self._results:
                    yield key, member, False

    def named_modules(self) -> list[tuple[str, Module]]:
        """Itself, under the key "", and every module inside it, each once."""
        return _once([(prefix[:-1], module) for prefix, module in self._walk()])

    def modules(self) -> list[Module]:
        """Itself and every module inside it, each once."""
        return [module for _, module in self.named_modules()]

    def children(self) -> list[Module]:
        """The modules that it holds directly."""
        return [member for _, member in _once(list(self._members())) if isinstance(member, Module)]

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """Each parameter once, frozen ones included, with its key in `state_dict`."""
        return _once(
            [
                (prefix + key, tensor)
                for prefix, module in self._walk()
                for key, tensor, is_parameter in module._own_tensors()
                if is_parameter
            ]
        )

    def parameters(self) -> list[Tensor]:
        """Each parameter once, frozen ones included."""
        return [tensor for _, tensor in self.named_parameters()]

    def named_tensors(self) -> dict[str, Tensor]:
        """The parameters and buffers themselves, by key. A shared one is under each of its keys."""
        found: dict[str, Tensor] = {}
        for prefix, module in self._walk():
            for key, tensor, _ in module._own_tensors():
                if found.setdefault(prefix + key, tensor) is not tensor:
                    raise ValueError(f"state_dict: two Tensors have the key {prefix + key!r}. Rename one.")
        return found

    def register_buffer(self, name: str, value: Any) -> None:
        """Keep `value` as an attribute that is saved but not trained: `self.name = ad.Tensor(value)`."""
        setattr(self, name, Tensor(value))

    # Saving and loading.

    def _transposed(self, layout: Layout, caller: str) -> set[str]:
        if layout not in ("nn", "torch"):
            raise ValueError(f"{caller}: layout must be 'nn' or 'torch', not {layout!r}.")
        places = self._walk() if layout == "torch" else ()
        return {prefix + key for prefix, module in places for key in module._transposed_in_torch}

    def state_dict(self, layout: Layout = "nn") -> dict[str, Tensor]:
        """The values of the parameters and buffers now; later training does not change them.

        `layout="torch"` transposes Dense weights, to fit `torch.nn.Linear`.
        """
        flip = self._transposed(layout, "state_dict")
        return {key: (t.detach().T if key in flip else t.detach()) for key, t in self.named_tensors().items()}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True, layout: Layout = "nn") -> None:
        """Take the values in `state`: all of them, or on a mismatch none.

        `strict=False` skips keys that only one side has. `layout="torch"` reads a PyTorch model's values.
        """
        flip = self._transposed(layout, "load_state_dict")
        ad.state.commit(matched(self.named_tensors(), state, "load_state_dict", strict, flip))

    # Modes.

    def train(self, mode: bool = True) -> Self:
        """Switch to training, where Dropout drops and BatchNorm uses the batch."""
        if not isinstance(mode, bool | np.bool_):
            raise TypeError("train: this only switches the mode. To train on data, call nn.fit(model, x, y).")
        for module in self.modules():
            module.training = bool(mode)
        return self

    def eval(self) -> Self:
        """Switch to evaluation, where Dropout does nothing and BatchNorm uses its running statistics."""
        return self.train(False)

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Evaluation mode and no gradients for the length of a `with` block; then each layer is as it was."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(_SWITCHING_MODE)  # or another thread's block could switch back during ours
            switched = [module for module in self.modules() if module.training]
            if not switched:
                stack.close()
            for module in switched:
                stack.callback(setattr, module, "training", True)
                module.training = False
            with ad.no_grad():
                yield

    def freeze(self) -> Self:
        """Stop training the parameters. Running statistics still move, until `eval()`."""
        return self.requires_grad_(False)

    def unfreeze(self) -> Self:
        """Train the parameters again."""
        return self.requires_grad_(True)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """`unfreeze()` or `freeze()`."""
        owned = [(m, key, t) for m in self.modules() for key, t, trained in m._own_tensors() if trained]
        for module, key, tensor in owned:
            module._variables |= {key}
            tensor.requires_grad = requires_grad
        return self

    def zero_grad(self) -> None:
        """Clear `.grad` of every parameter."""
        for parameter in self.parameters():
            parameter.grad = None

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call `function` on every module inside it and then on itself, as for setting initial weights."""
        for module in reversed(self.modules()):
            function(module)
        return self

    def predict(self, *inputs: Any, batch_size: int | None = None) -> Any:
        """The output in evaluation mode, as an ndarray. `batch_size` limits the rows computed at once."""
        arrays = [as_rows(x) for given in inputs for x in several(given)]
        rows = len(arrays[0]) if batch_size is not None else 0
        size = rows if batch_size is None else check_count("predict", "batch_size", batch_size)

        def run(start: int, stop: int) -> Any:
            return self(*[Tensor(x[start:stop]) for x in arrays])

        with self.evaluating():
            if size >= rows:
                return joined([self(*map(Tensor, arrays))])
            across = joined([run(0, size + 1)])  # a batch across the first cut shows whether cutting is safe
            whole = joined([run(start, start + size) for start in range(0, rows, size)])
        steps_first = any(not getattr(module, "batch_first", True) for module in self.modules())
        check_rows(whole, rows, across, size + 1, steps_first)
        return whole

    # Printing.

    def extra_repr(self) -> str:
        """What `repr` shows between the brackets: by default, the attributes that are plain settings."""
        return settings(self)

    def __repr__(self) -> str:
        return outline(self)

    def summary(self, weights: bool = False) -> str:
        """A table of the layers and their parameters, to print. `weights=True` adds the values."""
        return table(self, weights)


def _inside(value: Any, key: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, Module | Tensor]]:
    if isinstance(value, Module | Tensor):
        yield key, value
    elif isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(type(value)):
        yield from _inside(getattr(value, "__dict__", None), key, above)
    elif isinstance(value, dict | list | tuple | deque) and id(value) not in above:
        for index, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(item, int | float | str):
                yield from _inside(item, f"{key}.{index}", (*above, id(value)))


def _once(pairs: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    first: dict[int, tuple[str, Any]] = {}
    for pair in pairs:
        first.setdefault(id(pair[1]), pair)
    return list(first.values())
