"""What all optimizers share: getting the gradients, and applying a rule to each parameter atomically."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autodiff import Tensor
from autodiff.state import all_finite, commit, loss_gradients, read, take_gradients
from nn.inputs import as_tensor, check_number
from nn.optim.bundles import Job, bundle, joined, parted
from nn.optim.clipping import clipped_by_norm, clipped_by_value
from nn.optim.group import Group, Member, split_groups
from nn.optim.saving import describe, prepare
from nn.weights import matched


class Optimizer:
    """The base of the optimizers. A subclass gives `slots` and `update`.

    `params` holds variables or modules, or is a list of groups, each a dict of "params" and the options
    that differ. Without it, `minimize` trains every variable that the loss depends on.

    Every optimizer takes these keywords. `schedule` is a function of the number of updates so far, whose
    value multiplies the learning rate. `clip_value` limits each element of the gradients, and `clip_norm`
    their joint norm. `maximize` climbs instead.
    """

    def __init__(
        self,
        params: Any,
        options: Mapping[str, Any],
        *,
        schedule: Callable[[Any], Any] | None = None,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        maximize: bool = False,
        **unknown: Any,
    ) -> None:
        name = type(self).__name__
        self._defaults = {**options, "maximize": maximize}
        self.param_groups: tuple[Group, ...] = ()
        for variables, own in [([], {})] if params is None else split_groups(params, name):
            self._add(variables, unknown | own)
        self.params = None if params is None else self._listed()
        self.schedule = schedule
        self.position = Tensor(0.0, name="schedule position")
        self.clip_norm = None if clip_norm is None else check_number(name, "clip_norm", clip_norm)
        self.clip_value = None if clip_value is None else check_number(name, "clip_value", clip_value)
        self._proportions = [1.0] * len(self.param_groups)

    @staticmethod
    def slots(group: Any) -> dict[str, float]:
        """The name and first value of each piece of a parameter's state. "step" is a single number."""
        return {}

    def update(self, group: Any, lr: Any, value: Any, gradient: Any, *state: Any) -> tuple[Any, ...]:
        """A parameter's new value, followed by its new state. `lr` and "step" come as float64."""
        raise NotImplementedError(f"{type(self).__name__}: define update() in the subclass.")

    # Getting the gradients.

    def minimize(self, loss: Tensor | Callable[[], Tensor]) -> Tensor:
        """One update that lowers `loss`, a Tensor or a function that computes one. Returns it, detached.

        Only this loss's gradient is used, and `.grad` is left alone.
        """
        given = isinstance(loss, Tensor)
        value = loss() if callable(loss) else loss
        if not isinstance(value, Tensor):
            raise TypeError(
                f"minimize: the loss must be a Tensor, not a {type(value).__name__}. Compute it from "
                "ad.variable(data) or a model, without item() or numpy()."
            )
        gradients = loss_gradients(value, self.params, free=given)
        if not gradients:
            raise ValueError("minimize: the loss depends on none of this optimizer's trainable parameters.")
        self._apply(gradients)
        return value.detach()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Apply the gradients that `backward()` left. Each is applied once, even if this raises.

        As in PyTorch, a `closure` that calls `backward()` runs first, and its result is returned.
        """
        if self.params is None:
            raise ValueError(
                f"step: this optimizer has no params. Write nn.{type(self).__name__}(model.parameters(), "
                "lr=...), or call optimizer.minimize(loss) in place of backward() and step()."
            )
        result = None if closure is None else closure()
        if gradients := take_gradients(self.params):
            self._apply(gradients)
        elif closure is not None:
            raise ValueError("step: the closure left no gradient. Call backward() in it, or use minimize.")
        elif not any(parameter.requires_grad for parameter in self.params):
            raise ValueError(
                "step: none of this optimizer's params asks for a gradient. Make them with "
                "ad.variable(data), or unfreeze() them."
            )
        return result

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear `.grad` of every parameter, to None or to zeros."""
        for parameter in self._listed():
            parameter.grad = None if set_to_none or parameter.grad is None else 0

    # Applying them.

    def apply_gradients(self, gradients: Mapping[Tensor, Any]) -> None:
        """One update from a gradient for each parameter: an array or a Tensor of its shape.

        If any result would not be finite, it raises a FloatingPointError and changes nothing.
        """
        plain = {}
        for parameter, gradient in gradients.items():
            plain[parameter] = read(as_tensor(gradient, parameter.dtype))
            if plain[parameter].shape != parameter.shape:
                shapes = f"{parameter.shape} has a gradient of shape {plain[parameter].shape}"
                raise ValueError(f"apply_gradients: a parameter of shape {shapes}.")
        self._apply({parameter: gradient for parameter, gradient in plain.items() if parameter.requires_grad})

    @np.errstate(all="ignore")
    def _apply(self, gradients: Mapping[Tensor, Any]) -> None:
        """Where `step` and `minimize` meet: all before gets the gradients, and all after applies them."""
        updates: list[tuple[Tensor, Any]] = []
        newcomers = self._newcomers(gradients) if self.params is None else ()
        if self.clip_value is not None:
            gradients = clipped_by_value(gradients, self.clip_value)
        if self.clip_norm is not None:
            gradients = clipped_by_norm(gradients, self.clip_norm)[0]
        factor = None
        if self.schedule is not None:
            position = read(self.position)
            factor = self.schedule(position)
            updates.append((self.position, position + 1))
        for group in self.param_groups:
            lr = read(group.rate) if factor is None else read(group.rate) * factor
            updates += self._updates(group, lr, group.members + newcomers, gradients)
        commit(updates)
        if newcomers:
            self.param_groups[0].members += newcomers

    def _updates(
        self, group: Any, lr: Any, members: Sequence[Member], gradients: Mapping[Tensor, Any]
    ) -> list[tuple[Tensor, Any]]:
        """The new value of each member that has a gradient, and of its state."""
        jobs: list[Job] = []
        for parameter, state in members:
            if (gradient := gradients.get(parameter)) is not None:
                arrays = [read(parameter), -gradient if group.maximize else gradient]
                for tensor in state:
                    arrays.append(read(tensor))
                jobs.append((parameter, state, arrays))
        updates: list[tuple[Tensor, Any]] = []
        # A rule with no state is so short that it takes many parameters to repay joining them.
        if len(jobs) > (1 if jobs and jobs[0][1] else 8) and hasattr(self.update, "is_elementwise"):
            together, alone = bundle(jobs)
            if len(together) > 1 and all_finite(results := self.update(group, lr, *joined(together))):
                updates, jobs = parted(together, results), alone
        for parameter, state, arrays in jobs:
            update = self._update_complex if arrays[0].dtype.kind == "c" else self.update
            results = update(group, lr, *arrays) if state else update(group, lr, arrays[0], arrays[1])
            if not all_finite(results):
                title = "a variable" if parameter.name is None else repr(parameter.name)
                raise FloatingPointError(
                    f"{type(self).__name__}: updating {title} of shape {parameter.shape} would give a value "
                    "that is not finite, so nothing was changed. Lower lr, scale the data, or set clip_norm."
                )
            updates.append((parameter, results[0]))
            if state:
                updates += zip(state, results[1:])
        return updates

    def _update_complex(self, group: Any, lr: Any, value: Any, gradient: Any, *state: Any) -> tuple[Any, ...]:
        """`update` of the real and imaginary parts."""
        value, gradient = (np.stack([z.real, z.imag], -1) for z in (value, gradient))
        value, *rest = self.update(group, lr, value, gradient, *state)
        return value[..., 0] + value[..., 1] * 1j, *rest

    def _newcomers(self, gradients: Mapping[Tensor, Any]) -> tuple[Member, ...]:
        group = self.param_groups[0]
        known = dict(group.members)
        return tuple([group.member(parameter) for parameter in gradients if parameter not in known])

    # Options.

    def _listed(self) -> tuple[Tensor, ...]:
        return tuple([parameter for group in self.param_groups for parameter, _ in group.members])

    def _add(self, variables: list[Tensor], options: Mapping[str, Any]) -> None:
        name = type(self).__name__
        for option in options.keys() - self._defaults:
            raise ValueError(f"{name}: has no option {option!r}, only {', '.join(self._defaults)}.")
        self.param_groups += (Group(name, variables, {**self._defaults, **options}, self.slots),)

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """Train more parameters: a dict of "params" and the options that differ."""
        if self.params is None:
            raise ValueError("add_param_group: an optimizer without params trains every variable already.")
        self._add(*split_groups([{"params": self.params}, group], "add_param_group")[1])
        self.params = self._listed()
        self._proportions.append(1.0)

    @property
    def lr(self) -> float:
        """The learning rate, before any schedule. Of several groups it is the first's; the rest keep pace."""
        return self.param_groups[0]["lr"]

    @lr.setter
    def lr(self, value: Any) -> None:
        first, *others = self.param_groups
        if others and self.lr:
            self._proportions = [group["lr"] / self.lr for group in self.param_groups]
        first["lr"] = value
        for group, proportion in zip(others, self._proportions[1:]):
            group["lr"] = value * proportion

    @property
    def current_lr(self) -> float:
        """The learning rate of the next update: `lr`, times the schedule's value."""
        return self.lr * (1.0 if self.schedule is None else float(self.schedule(self.position.numpy())))

    def state_dict(self) -> dict[str, Any]:
        """The options and the state as they are now. `nn.save` writes these to a file."""
        settings, state = describe(self, {}, "state_dict")
        return {**settings, "state": {key: tensor.detach() for key, tensor in state.items()}}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Take what `state_dict` gave: all of it, or on a mismatch none."""
        state, finish = prepare(self, {}, saved, "load_state_dict")
        commit(matched(state, saved["state"], "load_state_dict"))
        finish()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "learning_rate":
            raise AttributeError("The learning rate is optimizer.lr.")
        if name != "lr" and name in vars(self).get("_defaults", ()):
            raise AttributeError(f"{name} belongs to a group: set optimizer.param_groups[0][{name!r}].")
        object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'; '.join(map(repr, self.param_groups))})"
