name: subjects
description: >-
  Sixteen simulated seedlings, each measured up to ten times. Their final heights are 40 in plain soil and 52 in compost,
  and vary by 5 between plants; the day of half growth is 18, and varies by 2.5. Does the soil matter?
data: {path: data/seedlings.csv, x: [day, soil], y: height, subject: plant}
models:
  - formula: top[soil]/(1 + exp((middle - day)/width))
    label: by soil
    derived: {gain: "top[compost] - top[plain]"}
  - {formula: top/(1 + exp((middle - day)/width)), label: one curve}
