"""Checkpoints: one safetensors file, with no pickle. docs/nn.md describes the format."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Tensor
from autodiff.distributed import checksum, once
from nn.distributed.optimizer import Distributed, unwrapped
from nn.distributed.replica import is_replicated
from nn.module import Module
from nn.optim import Optimizer
from nn.optim.saving import describe, outside, prepare
from nn.weights import Layout, matched

VERSION = 1
_VERSION_KEY = "nn_checkpoint_version"
_OPTIMIZER = "optimizer/"


def save(
    path: str | os.PathLike[str], model: Module, optimizer: Optimizer | Distributed | None = None
) -> None:
    """Write the model's weights and buffers, the random stream and the optimizer's state to one file.

    An old file is replaced only once the new one is whole on the disk. Where ranks have trained the model
    together, rank 0 writes and the others wait for it.
    """
    from safetensors.numpy import save as serialise

    optimizer = unwrapped(optimizer)
    tensors = _model_tensors(model, optimizer, "save")
    metadata = {_VERSION_KEY: str(VERSION), "random_stream": str(ad.random.stream.item())}
    if optimizer is not None:
        settings, state = describe(optimizer, tensors, "save")
        metadata["optimizer"] = json.dumps(settings)
        tensors |= _prefixed(state | outside(optimizer, tensors))
    # C order, since safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {key: np.asarray(tensor.data, order="C") for key, tensor in tensors.items()}
    if pairs := [key for key in arrays if arrays[key].dtype.kind == "c"]:
        metadata["complex"] = json.dumps(pairs)
        arrays |= {key: arrays[key][..., None].view(arrays[key].real.dtype) for key in pairs}
    file = Path(path).resolve()

    def write() -> None:
        _write_atomically(file, serialise(arrays, metadata))

    if is_replicated(model):
        once((file, metadata, checksum(arrays.values())), write)
    else:
        write()


def load(
    path: str | os.PathLike[str],
    model: Module,
    optimizer: Optimizer | Distributed | None = None,
    *,
    layout: Layout | None = None,
) -> None:
    """Give the model what `save` wrote: all of it, or if the file does not fit, nothing.

    With an optimizer, its state and the random stream are restored too, so that training goes on exactly
    as it would have. `layout="torch"` reads a safetensors file of a PyTorch model's `state_dict()`.
    """
    optimizer = unwrapped(optimizer)
    tensors, caller = _model_tensors(model, optimizer, "load"), f"load: {os.fspath(path)}"
    arrays, metadata = _read(path)
    version = metadata.get(_VERSION_KEY)
    if version is None and layout is None:
        raise ValueError(f"{caller} was not written by nn.save. For PyTorch's weights pass layout='torch'.")
    if version not in (None, str(VERSION)):
        raise ValueError(f"{caller} has format version {version}, and this release reads {VERSION}. Upgrade.")
    if version is not None and layout == "torch":
        raise ValueError(f"{caller} was written by nn.save, so it needs no layout=.")
    if optimizer is None:
        weights = {key: array for key, array in arrays.items() if not key.startswith(_OPTIMIZER)}
        flip = model._transposed(layout or "nn", "load")
        ad.state.commit(matched(tensors, weights, caller, transposed=flip))
        return
    if "optimizer" not in metadata:
        raise ValueError(f"{caller} holds no optimizer state. Load the model alone: nn.load(path, model).")
    try:
        stream = np.array([int(metadata["random_stream"])], np.uint64)
        state, finish = prepare(optimizer, tensors, json.loads(metadata["optimizer"]), caller)
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"{caller} has damaged metadata ({error!r}). Nothing was changed.") from error
    tensors |= _prefixed(state | outside(optimizer, tensors))
    ad.state.commit([*matched(tensors, arrays, caller), (ad.random.stream, stream)])
    finish()


def _model_tensors(model: Module, optimizer: Optimizer | None, caller: str) -> dict[str, Tensor]:
    if not isinstance(model, Module) or not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"{caller}: the arguments are a path, an nn.Module and, if wanted, an optimizer.")
    tensors = model.named_tensors()
    for key in tensors:
        if key.startswith(_OPTIMIZER):
            raise ValueError(f"{caller}: keys like {key!r} are kept for the optimizer. Rename the layer.")
    return tensors


def _prefixed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {_OPTIMIZER + key: tensor for key, tensor in tensors.items()}


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, str]]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (it is no dict)
        for key in json.loads(metadata.get("complex", "[]")):
            arrays[key] = arrays[key].view(np.result_type(arrays[key], 1j))[..., 0]
    except (SafetensorError, TypeError, KeyError, ValueError) as error:
        raise ValueError(
            f"load: {os.fspath(path)} is truncated, damaged or not a safetensors file of NumPy's dtypes "
            f"({error}). Nothing was changed."
        ) from error
    return arrays, metadata


def _write_atomically(path: Path, content: bytes) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"save: there is no folder {path.parent}. Create it first.")
    if path.exists() and not path.is_file():
        raise ValueError(f"save: {path} is not a plain file. Give a file's name, such as model.safetensors.")
    partial = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
