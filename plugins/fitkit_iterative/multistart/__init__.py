"""The global search that needs no starting values. `contest.py` holds its outline."""

from fitkit_iterative.multistart.solver import Multistart

__all__ = ["Multistart"]
