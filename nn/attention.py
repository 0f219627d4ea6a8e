"""Multi-head attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import autodiff as ad
from autodiff import Tensor
from nn.init import glorot_uniform, parameter, uniform
from nn.inputs import as_tensor, check_count, check_number, shape_error
from nn.layers import dropout
from nn.module import Module


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return x @ weight.T if bias is None else x @ weight.T + bias


class Projection(Module):
    """Attention's last step. Unlike Dense it keeps PyTorch's layout, `(n_out, n_in)`."""

    def __init__(self, size: int, bias: bool, dtype: DTypeLike) -> None:
        self.weight = parameter(uniform((size, size), 1 / math.sqrt(size)), "weight", dtype)
        self.bias = parameter(np.zeros(size), "bias", dtype) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        return _linear(x, self.weight, self.bias)


class MultiheadAttention(Module):
    """Scaled dot-product attention with `num_heads` heads: `output, weights = attention(query, key, value)`.

    Inputs are `(steps, batch, features)`, or `(batch, steps, features)` with `batch_first`.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        name: str | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(name)
        caller = "MultiheadAttention"
        self.embed_dim = size = check_count(caller, "embed_dim", embed_dim)
        self.num_heads = check_count(caller, "num_heads", num_heads)
        if size % num_heads:
            raise ValueError(f"{caller}: num_heads={num_heads} must divide embed_dim={size}.")
        self.dropout = check_number(caller, "dropout", dropout, most=1)
        self.batch_first = batch_first
        self._widths = (size, kdim or size, vdim or size)
        self.in_proj_weight = None
        if self._widths == (size,) * 3:
            self.in_proj_weight = parameter(glorot_uniform((3 * size, size)), "in_proj_weight", dtype)
        else:
            self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
                parameter(glorot_uniform((size, width)), f"{letter}_proj_weight", dtype)
                for letter, width in zip("qkv", self._widths)
            )
        self.in_proj_bias = parameter(np.zeros(3 * size), "in_proj_bias", dtype) if bias else None
        self.out_proj = Projection(size, bias, dtype)

    def forward(
        self,
        query: Any,
        key: Any = None,
        value: Any = None,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """`key` defaults to `query`, and `value` to `key`.

        A boolean mask is True where attention is barred, and a float mask is added to the scores.
        `is_causal` bars later steps. A query with every key barred gets weights of zero, not NaN.
        """
        key = query if key is None else key
        given = query, key, key if value is None else value
        inputs = [as_tensor(x, self.out_proj.weight.dtype) for x in given]
        batched = inputs[0].ndim == 3
        self._check(inputs)
        q, k, v = (self._heads(x, i) for i, x in enumerate(inputs))
        masks = self._masks((*q.shape[:3], k.shape[2]), q.dtype, attn_mask, key_padding_mask)
        weights = attention_weights(q, k, masks, is_causal)
        if self.training and self.dropout:
            weights = dropout(weights, self.dropout)
        mixed = (weights @ v).transpose((0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3))
        output = self.out_proj(mixed.reshape(inputs[0].shape))
        if not need_weights:
            return output, None
        weights = weights.mean(1) if average_attn_weights else weights
        return output, weights if batched else weights[0]

    def _check(self, inputs: list[Tensor]) -> None:
        order = "batch, steps" if self.batch_first else "steps, batch"
        for x, width in zip(inputs, self._widths):
            if x.ndim not in (2, 3) or x.ndim != inputs[0].ndim or x.shape[-1] != width:
                raise shape_error(self, f"({order}, {width})", x.shape)
        query, key, value = (x.shape for x in inputs)
        batch = int(not self.batch_first)
        if key[:-1] != value[:-1] or (len(query) == 3 and query[batch] != key[batch]):
            raise ValueError(
                f"MultiheadAttention: query {query}, key {key} and value {value} are ({order}, features). "
                "All need one batch size, and key and value one length."
            )

    def _heads(self, x: Tensor, which: int) -> Tensor:
        """The query, key or value, projected, as `(batch, heads, steps, features)`."""
        rows = slice(which * self.embed_dim, (which + 1) * self.embed_dim)
        if self.in_proj_weight is None:
            weight = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)[which]
        else:
            weight = self.in_proj_weight[rows]
        x = _linear(x, weight, None if self.in_proj_bias is None else self.in_proj_bias[rows])
        x = x.reshape(*x.shape[:-1], self.num_heads, self.embed_dim // self.num_heads)
        if x.ndim == 3:
            return x.transpose(1, 0, 2)[None]
        return x.transpose((0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3))

    def _masks(self, shape: tuple[int, ...], dtype: Any, attn_mask: Any, padding_mask: Any) -> list[Tensor]:
        """The masks, as amounts to add to scores of `shape`."""
        batch, heads, queries, keys = shape
        masks = []
        if attn_mask is not None:
            layouts = {(queries, keys): (queries, keys), (batch * heads, queries, keys): shape}
            masks.append(_additive("attn_mask", attn_mask, layouts, dtype))
        if padding_mask is not None:
            layouts = dict.fromkeys([(batch, keys)] + [(keys,)] * (batch == 1), (batch, 1, 1, keys))
            masks.append(_additive("key_padding_mask", padding_mask, layouts, dtype))
        return masks


def _additive(name: str, mask: Any, layouts: dict[Any, Any], dtype: Any) -> Tensor:
    mask = as_tensor(mask)
    if mask.shape not in layouts:
        wanted = " or ".join(map(str, layouts))
        raise ValueError(f"MultiheadAttention: {name} must have shape {wanted}, not {mask.shape}.")
    if mask.dtype.kind not in "bf":
        raise TypeError(f"MultiheadAttention: {name} must be boolean, True where barred, or floats to add.")
    mask = ad.where(mask, -math.inf, 0.0) if mask.dtype == bool else mask
    return mask.astype(dtype).reshape(layouts[mask.shape])


@ad.operation
def attention_weights(q: Tensor, k: Tensor, masks: list[Tensor], is_causal: bool) -> Tensor:
    """How much each query attends to each key."""
    scores = (q * (1 / math.sqrt(q.shape[-1]))) @ k.mT
    offset: Any = 0
    if is_causal:
        offset = np.triu(np.full(scores.shape[-2:], -np.inf, scores.dtype), 1)
    if not masks:
        return (scores + offset if is_causal else scores).softmax(-1)
    offset = sum(masks, offset)
    live = (offset != -math.inf).any(-1, keepdims=True)
    return (scores + ad.where(live, offset, 0)).softmax(-1) * live.astype(scores.dtype)
