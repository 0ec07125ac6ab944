name: lookup_table
description: The smallest table that turns a thermistor's resistance (kilohms) into degrees, to within 0.1.
data:
  simulate:
    model: "1/(1/298.15 + log(x/10)/B) - 273.15"
    params: {B: 3950}
    x: {from: 1, to: 30}
    n: 1000
    noise: 0
models:
  - {name: piecewise, max_error: 0.1}
