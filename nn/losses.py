"""Losses, each `(prediction, target, reduction="mean")`, and accuracy.

`reduction` is "mean", "sum" or "none". Shapes must agree, except that (N, 1) goes with (N,), row by row.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

import autodiff as ad
from autodiff import Tensor
from nn.inputs import as_float, as_tensor, check_number


def _as_target(target: Any) -> Any:
    """An ndarray stays one, since work on it needs no graph."""
    return target if type(target) is np.ndarray and target.dtype.kind in "biuf" else as_tensor(target)


def _same_rows(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return a == b or a == (*b, 1) or b == (*a, 1)


def _paired(caller: str, prediction: Any, target: Any) -> tuple[Tensor, Any]:
    """The prediction, and the target in its shape and dtype."""
    prediction, target = as_float(prediction), _as_target(target)
    if target.shape != prediction.shape:
        if not _same_rows(prediction.shape, target.shape):
            raise ValueError(
                f"{caller}: the prediction has shape {prediction.shape}, but the target has {target.shape}. "
                "Losses do not broadcast; give both one shape."
            )
        target = target.reshape(prediction.shape)
    if target.dtype != prediction.dtype and target.dtype.kind != "c":
        target = target.astype(prediction.dtype)
    return prediction, target


def _reduced(caller: str, losses: Any, reduction: str, count: Any = None) -> Tensor:
    if losses.dtype == np.float16:  # whose sums overflow at 65,504
        losses = losses.astype(np.float32)
    if reduction == "mean":
        if not losses.size:
            raise ValueError(f"{caller}: the batch is empty, so it has no mean.")
        return losses.sum() / (losses.size if count is None else count)
    if reduction == "sum":
        return losses.sum()
    if reduction != "none":
        raise ValueError(f"{caller}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    return losses


def _check_probabilities(caller: str, what: str, values: Any, advice: str = "") -> None:
    if (outside := (values < 0) | (values > 1)).any():
        raise ValueError(f"{caller}: {what} must be from 0 to 1, but one is {values[outside][0]:g}.{advice}")


def _times(weight: Any, value: Tensor) -> Tensor:
    """`weight * value`, where no weight on an infinite value gives 0."""
    return ad.where((weight == 0) & np.isinf(value), 0, value) * weight


@ad.operation
def mse(prediction: Any, target: Any, reduction: str = "mean") -> Tensor:
    """The squared error."""
    prediction, target = _paired("mse", prediction, target)
    error = prediction - target
    return _reduced("mse", (abs(error) if error.dtype.kind == "c" else error).square(), reduction)


@ad.operation
def mae(prediction: Any, target: Any, reduction: str = "mean") -> Tensor:
    """The absolute error."""
    prediction, target = _paired("mae", prediction, target)
    return _reduced("mae", abs(prediction - target), reduction)


@ad.operation
def huber(prediction: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to an error of `delta`, and linear beyond, so that outliers pull less."""
    prediction, target = _paired("huber", prediction, target)
    if not delta > 0:
        raise ValueError(f"huber: delta must be positive, not {delta!r}.")
    error = prediction - target
    near = ad.where(abs(error) > delta, np.sign(error) * float(delta), error)
    return _reduced("huber", near * (error - near * 0.5), reduction)


def _binary(caller: str, logits: Tensor, target: Any, pos_weight: Any = None) -> Tensor:
    _check_probabilities(caller, "targets", target)
    positive = target if pos_weight is None else target * as_tensor(pos_weight, logits.dtype)
    return _times(positive, ad.softplus(-logits)) + _times(1 - target, ad.softplus(logits))


def _weighted(caller: str, losses: Tensor, weight: Any, shape: tuple[int, ...]) -> Tensor:
    if weight is not None:
        weight = as_tensor(weight, losses.dtype)
        losses = losses * (weight.reshape(shape) if _same_rows(shape, weight.shape) else weight)
    if losses.shape != shape:
        raise ValueError(f"{caller}: the weights must broadcast to the prediction's shape, {shape}.")
    return losses


def _floored_log(p: Tensor) -> Tensor:
    """log(p), but at 0 the finite value and slope that PyTorch gives it."""
    zero, slope = p == 0, 1e4 if p.dtype == np.float16 else 1e12
    return ad.where(zero, p * slope - 100, ad.log(ad.where(zero, 1, p)))


@ad.operation
def binary_cross_entropy(prediction: Any, target: Any, reduction: str = "mean", weight: Any = None) -> Tensor:
    """The cross-entropy of probabilities against targets from 0 to 1, times `weight` if given.

    It is exact for the output of a sigmoid, however saturated. Any other 0 or 1 costs at most 100.
    """
    name = "binary_cross_entropy"
    prediction, target = _paired(name, prediction, target)
    logits = ad.state.before_sigmoid(prediction)
    if logits is not None and logits.requires_grad == prediction.requires_grad:
        losses = _binary(name, ad.logit(prediction), target)
    else:
        _check_probabilities(name, "predictions", prediction, f" For logits use nn.{name}_with_logits.")
        _check_probabilities(name, "targets", target)
        losses = _floored_log(1 - prediction) * (target - 1) - _floored_log(prediction) * target
    return _reduced(name, _weighted(name, losses, weight, prediction.shape), reduction)


@ad.operation
def binary_cross_entropy_with_logits(
    prediction: Any, target: Any, reduction: str = "mean", weight: Any = None, pos_weight: Any = None
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(prediction)`. `pos_weight` scales the loss of positive targets."""
    name = "binary_cross_entropy_with_logits"
    prediction, target = _paired(name, prediction, target)
    losses = _binary(name, prediction, target, pos_weight)
    return _reduced(name, _weighted(name, losses, weight, prediction.shape), reduction)


def _class_axis(scores: Tensor, axis: int | None, caller: str) -> int:
    return normalize_axis_index(int(scores.ndim > 1) if axis is None else axis, scores.ndim, caller)


def _along(axis: int, ndim: int) -> tuple[int, ...]:
    return (-1,) + (1,) * (ndim - axis - 1)


def _one_hot(caller: str, scores: Tensor, labels: Any, axis: int, ignored: int | None = None) -> Any:
    """A mask of the scores that the labels pick, which unlike an index fuses with the softmax."""
    before, classes, after = scores.shape[:axis], scores.shape[axis], scores.shape[axis + 1 :]
    if not _same_rows(labels.shape, before + after):
        advice = " If the classes are on the last axis, pass axis=-1." * (labels.shape == scores.shape[:-1])
        raise ValueError(
            f"{caller}: a prediction of shape {scores.shape} needs class numbers of shape {before + after} "
            f"or probabilities of its own shape, but the target has {labels.shape}.{advice}"
        )
    labels = labels.reshape((*before, 1, *after))
    hot = labels == np.arange(classes, dtype=np.int32).reshape(_along(axis, scores.ndim))
    if ignored is None and type(hot) is np.ndarray and np.count_nonzero(hot) == labels.size:
        return hot
    wrong = (labels < 0) | (labels >= classes)
    if labels.dtype.kind == "f":
        wrong = wrong | (labels != np.floor(labels))
    if ignored is not None:
        hot, wrong = hot & (labels != ignored), wrong & (labels != ignored)
    if wrong.any():
        raise ValueError(
            f"{caller}: the label {labels[wrong][0].item()} is not one of the {classes} classes, which are "
            f"numbered from 0 to {classes - 1}."
        )
    return hot


@ad.operation
def cross_entropy(
    prediction: Any,
    target: Any,
    reduction: str = "mean",
    weight: Any = None,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    axis: int | None = None,
) -> Tensor:
    """The cross-entropy of logits against class numbers, or against probabilities of the logits' shape.

    The classes are on `axis`, by default the second, as in PyTorch. `weight` has a number for each class.
    `label_smoothing` spreads that share of each target evenly. Labels equal to `ignore_index` do not count.
    """
    name = "cross_entropy"
    logits, target = as_float(prediction), _as_target(target)
    axis = _class_axis(logits, axis, name)
    classes, dtype, count = logits.shape[axis], logits.dtype, None
    log_p = logits.log_softmax(axis)
    labelled = target.shape != logits.shape or classes == 1
    if labelled:
        target = _one_hot(name, logits, target, axis, ignore_index)
        if weight is None and not label_smoothing and ignore_index is None:
            picked = ad.where(target, log_p, 0)
            if reduction == "mean":
                return _reduced(name, picked, reduction, -(logits.size // classes))
            return -_reduced(name, picked.sum(axis), reduction)
    else:
        _check_probabilities(name, "targets of the prediction's shape are probabilities, which", target)
    shares = target = target.astype(dtype)
    if label_smoothing:
        smoothing = check_number(name, "label_smoothing", label_smoothing, most=1)
        present = target.sum(axis, keepdims=True) if labelled else 1
        shares = target * (1 - smoothing) + present * (smoothing / classes)
    if weight is not None:
        weight = as_tensor(weight, dtype)
        if weight.shape != (classes,):
            raise ValueError(
                f"{name}: weight needs one number for each of {classes} classes, not {weight.shape}."
            )
        weight = weight.reshape(_along(axis, logits.ndim))
        shares, target = weight * shares, weight * target
    if labelled:
        count = target.sum()
        count = count + (count == 0)  # a batch in which nothing counts has no loss
    return _reduced(name, -_times(shares, log_p).sum(axis), reduction, count)


@ad.operation
def accuracy(prediction: Any, target: Any, threshold: float | None = None, axis: int | None = None) -> Tensor:
    """The share of predictions that are right.

    With several scores to a row the highest is the prediction, and the target is as in `cross_entropy`.
    With one, the prediction is whether it exceeds `threshold`. By default that is 0.5, or 0 if a score
    outside 0 to 1 shows that they are logits.
    """
    scores, target = as_float(prediction).detach(), _as_target(target)
    axis = _class_axis(scores, axis, "accuracy")
    if scores.ndim == 1 or scores.shape[axis] == 1:
        scores, target = _paired("accuracy", scores, target)
        _check_probabilities("accuracy", "with one score to a row, targets", target)
        edge = ad.where(((scores < 0) | (scores > 1)).any(), 0, 0.5) if threshold is None else threshold
        return _reduced("accuracy", (scores > edge) == (target > 0.5), "mean")
    if target.shape != scores.shape:
        _one_hot("accuracy", scores, target, axis)
    elif (abs(target.sum(axis) - 1.0) > 0.05).any():
        raise ValueError(
            "accuracy: targets of the prediction's shape must sum to 1 over the classes. For several "
            "independent labels to a row, pass prediction.ravel() and target.ravel()."
        )
    else:
        target = target.argmax(axis)
    chosen = scores.argmax(axis)
    return _reduced("accuracy", chosen == target.reshape(chosen.shape), "mean")
