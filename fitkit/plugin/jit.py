"""The decorator for a plugin's numba kernels. It is apart from `fitkit.plugin` since numba is slow to import."""

from fitkit.compiling import kernel

__all__ = ["kernel"]
