# Which model do the counts favour, and which solvers find its best fit?
# data/decay.csv is simulated: Poisson counts around 950*exp(-0.28*time) + 60.
name: decay
seed: 0
data:
  - {path: data/decay.csv, x: time, y: counts, sigma: error}    # paths are relative to this file
models:
  - {name: expression, formula: a*exp(-k*time) + c, params: {k: {min: 0}}}    # no starting values
  - {name: polynomial, sweep: {degree: [2, 3, 4]}}
  - {name: piecewise, segments: auto}
solvers: [auto, normal_equation, gradient_descent, curve_fit, {name: nelder_mead, max_iterations: 5000}]
