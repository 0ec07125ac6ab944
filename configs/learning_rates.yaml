name: learning_rates
description: >
  Plain batch gradient descent on a simulated line. A small rate crawls, a large one diverges,
  and with no rate given the solver picks its own steps.
data:
  simulate:
    model: linear
    params: {intercept: 2, x: 0.5}
    x: {from: 0, to: 4}
    n: 60
    noise: 0.2
models: [linear]
solvers:
  - normal_equation
  - gradient_descent
  - {name: gradient_descent, max_iterations: 3000, sweep: {learning_rate: [1e-3, 1e-2, 0.1, 0.5]}}
