name: outbreak
description: Simulated daily counts of the ill in a school of 800, fitted by the SIR model and by a bell curve.
data:
  label: school
  simulate:
    model: {name: sir, population: 800}
    params: {beta: 1.4, gamma: 0.35, infected0: 3}
    x: {from: 0, to: 20}
    n: 21
    noise_model: poisson
models:
  - {name: sir, population: 800, noise: poisson}
  - {name: gaussian, noise: poisson}
