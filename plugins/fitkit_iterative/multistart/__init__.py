"""The global search that needs no starting values. `global_search.py` holds its outline."""

from fitkit_iterative.multistart.solver import Multistart

__all__ = ["Multistart"]
