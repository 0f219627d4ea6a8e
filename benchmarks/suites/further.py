"""Workloads written after tuning, in the way that users write NumPy. `core.py` shows how to declare one."""

CASES = []
