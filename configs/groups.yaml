name: groups
description: Three simulated samples that decay at one rate (0.4), fitted apart and with the rate shared.
data: {path: data/samples.csv, x: time, y: signal, by: sample}
model_defaults:
  derived: {half_life: log(2)/k}
models:
  - {formula: a*exp(-k*time), label: apart}
  - {formula: a*exp(-k*time), label: one rate, shared: [k]}
