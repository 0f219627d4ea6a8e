"""What `fit` returns."""

from __future__ import annotations

from typing import Any


class History(dict[str, list[float]]):
    """The value of "loss" and of each metric at every epoch; those of the validation data start "val_"."""

    best_epoch: int | None = None
    """With early stopping, the position in these lists of the epoch whose weights the model has."""

    def plot(self, axes: Any = None) -> Any:
        """Draw the loss and each metric in a panel of its own, on `axes` if given. Returns the figure."""
        import matplotlib.pyplot as plt

        names = [name for name in self if not (name.startswith("val_") and name[4:] in self)]
        if axes is None:
            axes = plt.subplots(1, len(names), figsize=(4.8 * len(names), 3.6), layout="constrained")[1]
        panels = list(axes) if hasattr(axes, "__iter__") else [axes]
        for panel, name in zip(panels, names):
            for key, label in (name, "training"), (f"val_{name}", "validation"):
                if values := self.get(key):
                    panel.plot(range(1, len(values) + 1), values, "-" if values[1:] else "o", label=label)
            if self.best_epoch is not None:
                panel.axvline(self.best_epoch + 1, color="gray", linestyle=":", label="best")
            panel.set(xlabel="epoch", ylabel=name)
            panel.xaxis.get_major_locator().set_params(integer=True)
            panel.legend()
        return panels[0].figure
