name: segments_sine
description: How many segments follow a smooth curve? 2,000 noisy points of a sine, for which no count is true.
seed: 0
data:
  simulate:
    model: a*sin(w*x)
    params: {a: 1, w: 1}
    x: {from: 0, to: 10}
    n: 2000
    noise: 0.2
models:
  - {name: piecewise, segments: auto, max_segments: 16}
