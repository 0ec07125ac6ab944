"""Experiments: the YAML file, the grid of fits, their execution and the run folder."""

_LIBRARIES = ("OPENBLAS_NUM", "MKL_NUM", "OMP_NUM", "BLIS_NUM", "VECLIB_MAXIMUM")
ONE_THREAD = {f"{library}_THREADS": "1" for library in _LIBRARIES}
"""The environment in which numerical libraries start no threads of their own."""
