"""The decorator for a plugin's numba kernels, apart from `fitkit.plugin` as numba is slow to import."""

from fitkit.compiling import kernel

__all__ = ["kernel"]
