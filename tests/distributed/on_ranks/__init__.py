"""Checks that every rank runs. Each rank works out the answer of one process for itself."""

from importlib import import_module


def checks():
    modules = {name: import_module(f"{__name__}.{name}") for name in ("sums", "optimizer", "fit")}
    return {
        f"{prefix}-{name.removeprefix('check_')}": function
        for prefix, module in modules.items()
        for name, function in vars(module).items()
        if name.startswith("check_")
    }
