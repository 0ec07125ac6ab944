name: spline
description: Does a decay have one rate or two? A formula that fits scores as well as a spline, or better.
data:
  simulate:
    model: "a*exp(-k1*x) + b*exp(-k2*x)"
    params: {a: 2, k1: 0.2, b: 3, k2: 2}
    x: {from: 0, to: 10}
    n: 120
    noise: 0.1
models:
  - {name: expression, formula: "a*exp(-k*x) + c", label: one rate}
  - {name: expression, formula: "a*exp(-k1*x) + b*exp(-k2*x)", label: two rates}
  - spline
  - {name: spline, shape: [decreasing, convex], label: convex spline}
