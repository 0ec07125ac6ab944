name: plane
description: A plane in two predictors, by seven solvers.
data: {path: data/plane.csv, x: [x1, x2], y: y}
models: [linear]
solvers: [normal_equation, qr, gradient_descent, gauss_newton, levenberg_marquardt, curve_fit, nelder_mead]
