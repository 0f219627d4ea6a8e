"""What is to be drawn: the results, once a model or a function has been called, and the names around them."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autodiff.core.graph import Blank, Node
from autodiff.core.origin import user_frame
from autodiff.core.tensor import Tensor
from autodiff.drawing.gradients import gradients_shown
from autodiff.drawing.names import Names, variables_in
from autodiff.drawing.picture import Box, Picture
from autodiff.drawing.reading import Reader
from autodiff.drawing.rehearsal import Rehearsal
from autodiff.drawing.values import trouble
from autodiff.state import read
from autodiff.tree import flatten, map_leaves, paths


class Scene:
    """The graph behind some Tensors, or behind what a model or a function makes of example inputs."""

    def __init__(self, subject: Any, inputs: tuple[Any, ...]) -> None:
        self.examples: set[Node] = set()
        named: list[tuple[str, Any]] = []
        called = callable(subject)
        if called:
            subject = self.call(subject, inputs, named)
        leaves, structure = flatten(subject)
        found = {path: leaf for path, leaf in zip(paths(structure), leaves) if isinstance(leaf, Tensor)}
        if not found:
            what = f"{'the call returned' if called else 'was given'} {type(subject).__name__}"
            raise TypeError(
                f"draw: needs a Tensor, but {what}. Make the inputs with ad.variable(data), or pass a model "
                "or a function with example inputs."
            )
        self.results = list(found.values())
        frame = user_frame()
        keys = [(str(key), item) for key, item in subject.items()] if isinstance(subject, dict) else []
        self.names = Names(itertools.chain(keys, named, variables_in(frame.f_locals, frame.f_globals)), frame)

    def call(
        self, function: Callable[..., Any], inputs: tuple[Any, ...], named: list[tuple[str, Any]]
    ) -> Any:
        """Float inputs track a gradient, since only then is what happens to them recorded."""
        is_model = hasattr(function, "parameters")

        if is_model and not inputs:
            raise TypeError("draw: a model needs an example input, as in ad.draw(model, x).")

        def track(leaf: Any) -> Any:
            if isinstance(leaf, Tensor | np.ndarray | np.generic):
                if leaf.dtype.kind not in "fc" or getattr(leaf, "requires_grad", False):
                    return leaf
            elif is_model or not isinstance(leaf, float):  # to a model, a setting or part of a nested list
                return leaf
            example = Tensor(leaf, requires_grad=True, name=getattr(leaf, "name", None))
            if is_model and example._node is not None:
                self.examples.add(example._node)
            return example

        args = [map_leaves(track, each) for each in inputs]
        for name, arg in zip(_argument_names(getattr(function, "forward", function)), args):
            leaves, structure = flatten(arg)
            named += zip(paths(structure, name), leaves)
        return Rehearsal().run(function, args)

    def pictures(self, depth: int | None, gradients: bool, of_sum: bool) -> Iterator[Picture]:
        """The picture at `depth`; or with None, at each depth from the deepest up to the outermost layers."""
        nodes = [result._node for result in self.results if result._node is not None]
        grads, notes = gradients_shown(nodes, of_sum) if gradients else ({}, [])
        level = math.inf if depth is None else depth
        while True:
            reader = Reader(nodes, self.names, grads, level, self.examples)
            picture = reader.picture()
            if any(box.kind == "layer" for box in picture.steps):
                picture.notes.append(f"Layers below depth {level} are folded.")
            picture.notes += notes
            self.complete(picture)
            yield picture
            level = reader.deepest - 1
            if depth is not None or level < reader.shallowest:
                return

    def complete(self, picture: Picture) -> None:
        """Add the results that have no graph, and say what cannot be shown."""
        untracked = [result for result in self.results if result._node is None]
        for result in untracked:
            name = result.name or self.names.of_constant(read(result))
            picture.steps.append(Box("constant", name=name, value=read(result), site=id(result)))
        if untracked:
            picture.notes.append("A Tensor that tracks no gradient keeps no record of how it was made.")
        boxes = picture.boxes()
        freed = any(type(box.value) is Blank for box in boxes)
        if freed and any(trouble(box.value) for box in boxes) and not any(box.alarms for box in boxes):
            picture.notes.append("To see where the NaN or infinity begins, draw before backward().")


def _argument_names(function: Callable[..., Any]) -> Iterator[str]:
    """The function's own names for its arguments, and after those "input"."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is not None:
        yield from code.co_varnames[inspect.ismethod(function) : code.co_argcount]
    yield from itertools.repeat("input")
