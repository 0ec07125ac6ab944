name: line
description: A straight line, by seven solvers.
data: {path: data/line.csv, x: x, y: y}
models: [linear]
solvers: [normal_equation, qr, gradient_descent, gauss_newton, levenberg_marquardt, curve_fit, nelder_mead]
