"""The broken line at many points, in one pass."""

import numpy as np

from fitkit.plugin import Array
from fitkit.plugin.jit import kernel


@kernel
def evaluate(x: Array, origin: float, values: Array, segments: int, fitted: Array) -> None:
    """`values` are those of `BrokenLine`, with ascending breakpoints and no further predictors."""
    starts, heights = np.empty(segments), np.empty(segments)
    starts[0], heights[0] = origin, values[0]
    for j in range(1, segments):
        starts[j] = values[segments + j]
        jump = values[2 * segments + j - 1] if len(values) > 2 * segments else 0.0
        heights[j] = heights[j - 1] + values[j] * (starts[j] - starts[j - 1]) + jump
    for index in range(len(x)):
        j, left = 0, segments
        while left > 1:
            half = left >> 1
            j += half * (x[index] > starts[j + half])
            left -= half
        fitted[index] = heights[j] + values[j + 1] * (x[index] - starts[j])
