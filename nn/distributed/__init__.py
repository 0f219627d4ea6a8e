"""Data-parallel training: each rank holds the whole model, and takes a share of each batch."""
