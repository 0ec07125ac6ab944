"""The numerical search for breakpoints. Importing any module here imports numba."""
