name: segments
description: How many segments? 2,000 noisy points of a line that has ten.
seed: 0
data:
  simulate:
    model: {name: piecewise, segments: 10}
    params: {
      intercept: 0,
      slope1: 1, slope2: -0.5, slope3: 2, slope4: 0, slope5: -1.5,
      slope6: 0.5, slope7: -1, slope8: 1.5, slope9: 0.2, slope10: -2,
      break1: 2, break2: 4.5, break3: 5.5, break4: 8, break5: 10,
      break6: 13, break7: 14.5, break8: 16, break9: 18.5
    }
    x: {from: 0, to: 20}
    n: 2000
    noise: 0.3
models:
  - {name: piecewise, segments: auto}
solvers: [breakpoint_search, curve_fit]
