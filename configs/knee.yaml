name: knee
description: Two nearly exact lines. Where do they meet, and which solvers find the place?
data: {path: data/knee.csv, x: x, y: y}
models:
  - {name: piecewise, segments: 2, reference_rss: 0.0007587878788}
solvers: [breakpoint_search, levenberg_marquardt, curve_fit, nelder_mead]
