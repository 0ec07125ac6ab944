"""The Jacobian of any number of peaks, from the program of one. Importing this imports numba."""

import numpy as np

from fitkit.kernels import BLOCK, registers_for, run_block, run_scalars
from fitkit.plugin import Array, Indices
from fitkit.plugin.jit import kernel
from fitkit_peaks.shapes import program_of

_NEGLIGIBLE = 1e-100
"""A Gaussian's tail is cut here, since products that underflow are very slow."""


def fill_jacobian(shape: str, peaks: Array, x: Array, out: Array) -> None:
    """Fill the first rows of `out`, one for each parameter of each peak in turn."""
    _fill(program_of(shape), np.array(peaks, order="C"), np.array(x, ndmin=2), out)


@kernel
def _fill(program: Indices, peaks: Array, x: Array, out: Array) -> None:
    registers, unused = registers_for(program), np.empty(0)
    size, n = peaks.shape[1], x.shape[1]
    for peak in range(len(peaks)):
        run_scalars(program, registers, peaks[peak], n)
        for start in range(0, n, BLOCK):
            count = min(n - start, BLOCK)
            run_block(program, registers, x, unused, unused, start, 0, count)
            for row in range(size):
                source, shape, target = registers[row], registers[0], out[peak * size + row, start:]
                for i in range(count):
                    target[i] = 0.0 if abs(shape[i]) < _NEGLIGIBLE else source[i]
