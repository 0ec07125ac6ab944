name: nile
description: Did the Nile's yearly flow at Aswan (in 10^8 cubic metres) drift, bend or jump?
data:
  path: data/nile.csv
  x: year
  y: volume
  credit: >-
    Public domain. Cobb (1978), "The problem of the Nile", Biometrika 65, 243-251;
    as distributed with statsmodels.
models:
  - linear
  - {name: polynomial, sweep: {degree: [2, 3]}}
  - {name: piecewise, segments: 2, label: bend}
  - {name: piecewise, segments: 2, continuous: false, label: jump}
