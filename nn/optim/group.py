"""Parameter groups: the parameters that share one set of an optimizer's options."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from autodiff import Tensor
from nn.inputs import check_number
from nn.module import Module

Member = tuple[Tensor, tuple[Tensor, ...]]  # a parameter, and its state in the order of the group's `slots`
_SWITCHES = frozenset({"maximize", "nesterov", "amsgrad", "centered", "decoupled_weight_decay"})
_SHARES = frozenset({"alpha", "rho", "dampening"})


class Group:
    """Parameters with their options and their state. Read and set options by key: `group["lr"] = 0.1`.

    `slots_for(group)` gives the name and first value of each piece of state that these options need.
    """

    def __init__(
        self,
        caller: str,
        params: Iterable[Tensor],
        options: Mapping[str, Any],
        slots_for: Callable[[Any], dict[str, float]],
    ) -> None:
        self.caller = caller
        self.slots_for = slots_for
        self.option_names = tuple(options)
        self.rate = Tensor(0.0, name="lr")  # a Tensor, so that a compiled step reads the current value
        self.slots: dict[str, float] = {}
        self.members: tuple[Member, ...] = tuple([(parameter, ()) for parameter in params])
        self.update(options)

    def __getitem__(self, option: str) -> Any:
        if option == "params":
            return [parameter for parameter, _ in self.members]
        if option not in self.option_names:
            raise self._unknown(option)
        return self.rate.item() if option == "lr" else getattr(self, option)

    def __setitem__(self, option: str, value: Any) -> None:
        self.update({option: value})

    def options(self) -> dict[str, Any]:
        """Every option, by name."""
        return {option: self[option] for option in self.option_names}

    def update(self, options: Mapping[str, Any]) -> None:
        """Set several options. State that they still need is kept."""
        checked = {option: self._checked(option, value) for option, value in options.items()}
        rate = checked.pop("lr", None)
        if checked:
            trial = object.__new__(Group)
            vars(trial).update(vars(self), **checked)
            trial.slots = self.slots_for(trial)
            trial.members = tuple(
                [trial.member(p, dict(zip(self.slots, state))) for p, state in self.members]
            )
            vars(self).update(vars(trial))
        if rate is not None:
            self.rate.assign(rate)

    def _unknown(self, option: str) -> KeyError:
        return KeyError(f"{self.caller}: has no option {option!r}, only {', '.join(self.option_names)}.")

    def _checked(self, option: str, value: Any) -> Any:
        if option not in self.option_names:
            raise self._unknown(option)
        if option in _SWITCHES:
            return bool(value)
        if option == "lr" and isinstance(value, Tensor):
            return value.detach()
        if option == "lr" and callable(value):
            raise TypeError(f"{self.caller}: lr is a number. Pass a schedule as schedule=.")
        if option != "betas":
            return check_number(self.caller, option, value, 1 if option in _SHARES else np.inf)
        if np.shape(value) != (2,) or not all(0 <= beta < 1 for beta in value):
            raise ValueError(f"{self.caller}: betas must be two numbers from 0 to below 1, not {value!r}.")
        return tuple(map(float, value))

    def member(self, parameter: Tensor, known: Mapping[str, Tensor] | None = None) -> Member:
        """A parameter with its state, which is new where it is not `known`."""
        shape = parameter.shape + (2,) * (parameter.dtype.kind == "c")  # real and imaginary parts
        state = dict(known or {})
        for slot in self.slots.keys() - state:
            first = (
                0.0 if slot == "step" else np.full(shape, self.slots[slot], np.finfo(parameter.dtype).dtype)
            )
            state[slot] = Tensor(first)
        return parameter, tuple([state[slot] for slot in self.slots])

    def __repr__(self) -> str:
        return ", ".join(f"{option}={value!r}" for option, value in self.options().items())


def variables_in(params: Any, caller: str) -> list[Tensor]:
    """The distinct Tensors in a Tensor, a Module, or any nesting of these."""
    if isinstance(params, Tensor):
        if not params.is_leaf:
            raise ValueError(
                f"{caller}: a parameter is the result of an operation, so it cannot be trained. Do the "
                "arithmetic first: ad.variable(data * 0.1), not ad.variable(data) * 0.1."
            )
        if params.dtype.kind not in "fc":
            raise TypeError(f"{caller}: a Tensor of {params.dtype} cannot be trained. Use ad.variable(data).")
        return [params]
    if isinstance(params, Module):
        return params.parameters()
    if isinstance(params, str | np.ndarray) or not isinstance(params, Iterable):
        raise TypeError(
            f"{caller}: params must hold variables, not a {type(params).__name__}. Pass model.parameters() "
            "or a list of ad.variable(data), and the learning rate as lr=."
        )
    items = params.values() if isinstance(params, Mapping) else params
    return list(dict.fromkeys(tensor for item in items for tensor in variables_in(item, caller)))


def split_groups(params: Any, caller: str) -> list[tuple[list[Tensor], dict[str, Any]]]:
    """An optimizer's `params` argument as groups: the variables of each, and the options that it sets."""
    if isinstance(params, Iterable) and not isinstance(params, Tensor | Module | Mapping | np.ndarray):
        params = list(params)
    given = params if isinstance(params, list) else [params]
    if not (given and all(isinstance(each, Mapping) and "params" in each for each in given)):
        given = [{"params": params}]
    groups = [
        (variables_in(each["params"], caller), {key: each[key] for key in each if key != "params"})
        for each in given
    ]
    every = [tensor for tensors, _ in groups for tensor in tensors]
    if not every:
        raise ValueError(f"{caller}: params is empty. Leave it out to train whatever the loss depends on.")
    if len(set(every)) < len(every):
        raise ValueError(f"{caller}: a parameter is in two groups. Keep each in one.")
    return groups
