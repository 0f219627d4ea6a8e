"""One file to a family, each with a list `CASES`. A new file here is found by itself."""

import pkgutil
from importlib import import_module

ALL = [
    case
    for module in pkgutil.iter_modules(__path__)
    for case in import_module(f"{__name__}.{module.name}").CASES
]
