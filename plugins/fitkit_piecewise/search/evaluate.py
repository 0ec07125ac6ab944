"""The broken line at many points, in one pass."""

import numpy as np

from fitkit.plugin import Array
from fitkit.plugin.jit import kernel


@kernel
def evaluate(x: Array, origin: float, values: Array, segments: int, fitted: Array) -> None:
    """`values` are those of `BrokenLine`, less the coefficients of further predictors."""
    starts, heights = np.empty(segments), np.empty(segments)
    starts[0], heights[0] = origin, values[0]
    for j in range(1, segments):
        place = j
        while place > 1 and starts[place - 1] > values[segments + j]:
            starts[place] = starts[place - 1]
            place -= 1
        starts[place] = values[segments + j]
    for j in range(1, segments):
        jump = values[2 * segments + j - 1] if len(values) > 2 * segments else 0.0
        heights[j] = heights[j - 1] + values[j] * (starts[j] - starts[j - 1]) + jump
    for index in range(len(x)):
        j = 0
        for later in range(1, segments):
            j += x[index] > starts[later]
        fitted[index] = heights[j] + values[j + 1] * (x[index] - starts[j])
