name: hill
description: Ten points with several local minima. The general solvers start from evenly spaced breakpoints.
data: {path: data/hill.csv, x: x, y: y}
models:
  - {name: piecewise, segments: 3, reference_rss: 0.2714285714}
solvers: [breakpoint_search, levenberg_marquardt, curve_fit, nelder_mead]
