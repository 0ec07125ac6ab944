name: solvers
description: >
  Five solvers on five problems, each from a near and a far start. The sum of exponentials has no noise,
  so its true parameters are the reference.
data:
  - path: data/decay.csv
    x: time
    y: counts
    sigma: error
    models:
      - {formula: a*exp(-k*x) + c, label: exponential, starts: [{a: 900, k: 0.3, c: 50}, {a: 1, k: 5, c: 0}]}
  - path: data/doses.csv
    models:
      - name: dose_response
        starts: [{bottom: 5, top: 95, ec50: 100, hill: -1}, {bottom: 0, top: 1, ec50: 1, hill: -5}]
  - label: two rates
    simulate: {model: a*exp(-j*x) + b*exp(-k*x), params: {a: 3, j: 2, b: 1, k: 0.3}, x: {from: 0, to: 8}}
    reference_params: {a: 3, j: 2, b: 1, k: 0.3}
    models:
      - {formula: a*exp(-j*x) + b*exp(-k*x), label: sum, starts: [{a: 2, j: 3, b: 2, k: 0.2}, {a: 50, j: 20, b: 50, k: 0.01}]}
  - label: peak
    simulate: {model: h*exp(-((x - m)/w)^2), params: {h: 5, m: 3, w: 0.4}, x: {from: 0, to: 10}, noise: 0.1}
    models:
      - {formula: h*exp(-((x - m)/w)^2), label: bell, starts: [{h: 4, m: 3.2, w: 0.5}, {h: 1, m: 8, w: 1}]}
  - label: wave
    simulate: {model: a*sin(w*x + p), params: {a: 2, w: 3, p: 1}, x: {from: 0, to: 10}, noise: 0.2}
    models:
      - {formula: a*sin(w*x + p), label: sine, starts: [{a: 1, w: 2.9, p: 1}, {a: 1, w: 1, p: 0}]}
solvers: [auto, {name: levenberg_marquardt, label: lm}, gauss_newton, curve_fit, nelder_mead]
interval: none
