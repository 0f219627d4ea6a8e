"""Gradient checkers, measured on planted faults and on right but awkward functions."""
