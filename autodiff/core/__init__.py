"""The engine: Tensors, primitives, the graph and the backward pass. It imports nothing from the rest."""
