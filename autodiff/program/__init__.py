"""Recordings of operations as data, for `jit` and `checkpoint`, and the batching rules of `vmap`."""
