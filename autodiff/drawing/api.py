"""`ad.draw`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from autodiff.core.mode import using
from autodiff.core.tensor import Tensor
from autodiff.drawing import folding
from autodiff.drawing.dot import DotWriter
from autodiff.drawing.drawing import Drawing
from autodiff.drawing.picture import Picture
from autodiff.drawing.scene import Scene
from autodiff.drawing.text import as_text
from autodiff.drawing.theme import THEMES
from autodiff.tree import flatten

_WIDEST = 9  # boxes in a row: a longer picture runs down the page


def draw(
    subject: Any,
    *inputs: Any,
    depth: int | None = None,
    fold: bool = True,
    gradients: bool = True,
    color: Literal["gradient"] | None = None,
    direction: Literal["LR", "TB", "RL", "BT"] | None = None,
    theme: Literal["light", "dark"] = "light",
) -> Drawing:
    """A picture of a computation, with its values and gradients. Drawing changes nothing.

    `subject` is a Tensor, or a list or dict of them; a model or a function, with example `inputs`; or a
    jitted function, whose fused kernels are drawn.

    `depth` is how many levels of layers to open; by default, as many as stay readable. `fold=False` draws
    every step of a loop, and every box of a large graph. `gradients=False` shows values alone.
    `color="gradient"` colours edges by the size of the gradient. `direction` is left to right by default,
    or top to bottom for a long graph.
    """
    _check("color", color, (None, "gradient"))
    _check("direction", direction, (None, "LR", "TB", "RL", "BT"))
    _check("theme", theme, tuple(THEMES))
    if depth is not None and not (isinstance(depth, int | np.integer) and depth >= 0):
        raise ValueError(f"draw: depth must be None or a whole number from 0 up, not {depth!r}.")
    if color and not gradients:
        raise ValueError('draw: color="gradient" needs the gradients. Leave out gradients=False.')
    if inputs and not callable(subject):
        raise TypeError("draw: inputs go with a model or a function. To draw several Tensors, pass a list.")
    for leaf in flatten((subject, inputs))[0]:
        if isinstance(leaf, Tensor):
            leaf.data  # noqa: B018 (tells a recording under way that values are being looked at)
    with using(tracer=None):
        if hasattr(subject, "executables"):
            from autodiff.drawing.kernels import kernel_picture  # which loads the compiler

            pictures: Iterable[Picture] = [kernel_picture(subject, inputs)]
        else:
            pictures = Scene(subject, inputs).pictures(depth, gradients, of_sum=color is not None)
        for picture in pictures:
            if fold:
                folding.fold_repeats(picture)
            if not fold or folding.is_roomy(picture):
                break
    if fold:
        folding.fold_crowds(picture)
    text = as_text(picture)
    folding.repeat_shared_leaves(picture)
    direction = direction or ("LR" if picture.length() <= _WIDEST else "TB")
    return Drawing(DotWriter(picture, THEMES[theme], color is not None).source(direction), text)


def _check(option: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"draw: {option} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
