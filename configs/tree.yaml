name: tree
description: >
  A building's simulated power use, which follows one plane while it heats, another while it cools,
  and a third in between. A tree finds the three; a plane and a smooth surface cannot.
data:
  label: power
  simulate:
    model: >-
      where(temperature < 12, heating - 2.5*temperature + 1.2*wind,
      where(temperature < 23, idle + 0.2*people, cooling + 3*temperature + 0.5*people))
    params: {heating: 65, idle: 15, cooling: -35}
    x:
      temperature: {from: -5, to: 35}
      wind: {from: 0, to: 15}
      people: {from: 0, to: 60}
    n: 800
    noise: 2
models:
  - linear
  - {name: surface, degree: 3}
  - {name: linear_tree, sweep: {leaf: [ols, lasso]}}
