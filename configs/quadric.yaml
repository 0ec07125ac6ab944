name: quadric
description: A surface of chosen terms, by seven solvers.
data: {path: data/quadric.csv, x: [x1, x2], y: y}
models: [{name: linear, terms: [x1**2, x2**2, x1*x2]}]
solvers: [normal_equation, qr, gradient_descent, gauss_newton, levenberg_marquardt, curve_fit, nelder_mead]
