"""Names for the array types used throughout."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

EPSILON = 2.0**-52
COMPLEX_PART = "complex part"
"""The last predictor where y is complex: 0 at each real part, and 1 at each imaginary one."""
