"""A recording of operations as data, shared by `jit`, `vmap` and `checkpoint`."""
