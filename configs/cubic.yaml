name: cubic
description: Points that lie exactly on a cubic, by seven solvers.
data: {path: data/cubic.csv, x: x, y: y}
models: [{name: polynomial, degree: 3}]
solvers: [normal_equation, qr, gradient_descent, gauss_newton, levenberg_marquardt, curve_fit, nelder_mead]
