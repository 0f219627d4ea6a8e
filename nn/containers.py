"""Sequential: layers applied in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Self

from autodiff import Tensor
from nn.module import Module

Layer = Callable[..., Any]


class Sequential(Module):
    """Layers, or plain functions, applied in order. Index it by position, by slice or by a layer's name."""

    _layers: tuple[Layer, ...]

    def __init__(self, *layers: Layer, name: str | None = None) -> None:
        super().__init__(name)
        self._hold(layers)

    def _hold(self, layers: tuple[Layer, ...]) -> None:
        named: dict[str, Layer] = {}
        for position, layer in enumerate(layers):
            if isinstance(layer, type):
                raise TypeError(f"Sequential: layer {position} is a class. Write {layer.__name__}().")
            if not callable(layer):
                raise TypeError(
                    f"Sequential: layer {position} is a {type(layer).__name__}, which cannot be called. "
                    "Give the layers one by one: nn.Sequential(*layers)."
                )
            if named.setdefault(key := _key(position, layer), layer) is not layer:
                raise ValueError(f"Sequential: two layers have the name {key!r}. Rename one.")
        vars(self)["_layers"] = layers  # not by setattr, which would title them after this attribute

    @property
    def layers(self) -> tuple[Layer, ...]:
        """The layers, in order."""
        return self._layers

    def forward(self, x: Any) -> Any:
        for layer in self._layers:
            x = layer(x)
        return x

    def _members(self) -> Iterator[tuple[str, Module | Tensor]]:
        for position, layer in enumerate(self._layers):
            if isinstance(layer, Module):
                yield _key(position, layer), layer
        yield from (pair for pair in super()._members() if not pair[0].startswith("_layers."))

    def _position(self, index: int | str) -> int:
        if not isinstance(index, str):
            if not -len(self) <= index < len(self):
                raise IndexError(f"Sequential: there is no layer {index} among {len(self)}.")
            return index
        keys = [_key(*pair) for pair in enumerate(self._layers)]
        if index not in keys:
            raise KeyError(f"Sequential: no layer is named {index!r}. The layers are {', '.join(keys)}.")
        return keys.index(index)

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(*self._layers[index])
        return self._layers[self._position(index)]

    def __setitem__(self, index: int | str, layer: Layer) -> None:
        layers = list(self._layers)
        layers[self._position(index)] = layer
        if isinstance(index, str) and isinstance(layer, Module) and layer.name is None:
            layer.name = index
        self._hold(tuple(layers))

    def append(self, layer: Layer) -> Self:
        """Add a layer at the end."""
        self._hold((*self._layers, layer))
        return self

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._layers)


def _key(position: int, layer: Layer) -> str:
    return str(layer.name if isinstance(layer, Module) and layer.name is not None else position)
