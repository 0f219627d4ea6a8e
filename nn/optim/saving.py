"""An optimizer's state as plain data: settings that JSON can hold, and Tensors by key."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from autodiff import Tensor
from nn.optim.group import Group

if TYPE_CHECKING:
    from nn.optim.optimizer import Optimizer


def _keys(optimizer: Optimizer, named: Mapping[str, Tensor]) -> dict[Tensor, str]:
    """What to call each variable: its first key in `named`, or else its position in the optimizer."""
    keys = {parameter: f"#{i}" for i, parameter in enumerate(optimizer.params or ())}
    return keys | {tensor: key for key, tensor in reversed(list(named.items()))}


def outside(optimizer: Optimizer, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The variables that the optimizer trains and the model does not hold, such as a loss's own."""
    held = set(tensors.values())
    return {f"#{i}": tensor for i, tensor in enumerate(optimizer.params or ()) if tensor not in held}


def _state(groups: Iterable[Group], keys: Mapping[Tensor, str]) -> dict[str, Tensor]:
    return {
        f"{keys[parameter]}/{slot}": tensor
        for group in groups
        for parameter, state in group.members
        for slot, tensor in zip(group.slots, state)
    }


def describe(
    optimizer: Optimizer, named: Mapping[str, Tensor], caller: str
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The optimizer's settings, and the Tensors of its state."""
    keys, groups = _keys(optimizer, named), optimizer.param_groups
    if any(parameter not in keys for parameter in groups[0]["params"]):
        raise ValueError(
            f"{caller}: the optimizer has no params, and trains a variable that it could not find again. "
            "Give it params, or keep every variable in the model and use nn.save."
        )
    settings = {
        "kind": type(optimizer).__name__,
        "groups": [{**g.options(), "params": [keys[parameter] for parameter in g["params"]]} for g in groups],
        "clip_norm": optimizer.clip_norm,
        "clip_value": optimizer.clip_value,
        "schedule_position": None if optimizer.schedule is None else optimizer.position.item(),
    }
    return settings, _state(groups, keys)


def prepare(
    optimizer: Optimizer, named: Mapping[str, Tensor], settings: Mapping[str, Any], caller: str
) -> tuple[dict[str, Tensor], Callable[[], None]]:
    """The Tensors that saved state goes into, and a function that puts `settings` into force.

    Nothing changes until that is called.
    """

    def mismatch(problem: str) -> ValueError:
        return ValueError(f"{caller}: {problem}. Nothing was changed.")

    if settings["kind"] != type(optimizer).__name__:
        raise mismatch(f"the state is of {settings['kind']}, but the optimizer is {type(optimizer).__name__}")
    if len(settings["groups"]) != len(optimizer.param_groups):
        raise mismatch(f"the state has {len(settings['groups'])} group(s), not {len(optimizer.param_groups)}")
    if settings["schedule_position"] is not None and optimizer.schedule is None:
        raise mismatch("the saved optimizer had a schedule. Give this one the same schedule=")
    keys = _keys(optimizer, named)
    variables = {key: tensor for tensor, key in keys.items()}
    trials = [copy.copy(group) for group in optimizer.param_groups]
    for trial, saved in zip(trials, settings["groups"]):
        own = [keys.get(parameter) for parameter in trial["params"]]
        for key in saved["params"]:
            if key not in (variables if optimizer.params is None else own):
                raise mismatch(f"the state is for the parameter {key!r}, which the optimizer's group lacks")
        if optimizer.params is None:
            known = {parameter: dict(zip(trial.slots, state)) for parameter, state in trial.members}
            trial.members = tuple(
                trial.member(p, known.get(p)) for p in map(variables.__getitem__, saved["params"])
            )
        trial.rate = Tensor(0.0)
        trial.update({option: saved[option] for option in trial.option_names})
    clipping, position = (settings["clip_norm"], settings["clip_value"]), settings["schedule_position"] or 0.0

    def finish() -> None:
        for group, trial in zip(optimizer.param_groups, trials):
            vars(group).update(vars(trial), rate=group.rate.assign(trial.rate))
        optimizer.clip_norm, optimizer.clip_value = clipping
        optimizer.position.assign(position)

    return _state(trials, keys), finish
