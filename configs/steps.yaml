name: steps
description: How many steps? 2,000 noisy points of a signal that has forty levels.
seed: 0
data:
  simulate:
    model: {name: piecewise, degree: 0, segments: 40}
    params: {
      level1: 4, level2: 2, level3: 0, level4: -4, level5: -8, level6: -6, level7: -4, level8: -2,
      level9: -4, level10: -8, level11: -11, level12: -14, level13: -12, level14: -15, level15: -17,
      level16: -21, level17: -18, level18: -16, level19: -18, level20: -22, level21: -25, level22: -28,
      level23: -26, level24: -24, level25: -27, level26: -30, level27: -27, level28: -23, level29: -27,
      level30: -25, level31: -22, level32: -19, level33: -17, level34: -19, level35: -22, level36: -18,
      level37: -16, level38: -12, level39: -9, level40: -11, break1: 23, break2: 55, break3: 80,
      break4: 102, break5: 117, break6: 152, break7: 170, break8: 205, break9: 231, break10: 248,
      break11: 282, break12: 304, break13: 322, break14: 356, break15: 373, break16: 393, break17: 426,
      break18: 455, break19: 477, break20: 498, break21: 531, break22: 549, break23: 573, break24: 594,
      break25: 620, break26: 653, break27: 679, break28: 696, break29: 727, break30: 755, break31: 769,
      break32: 796, break33: 825, break34: 850, break35: 873, break36: 898, break37: 919, break38: 951,
      break39: 981
    }
    x: {from: 0, to: 1000}
    n: 2000
    noise: 0.7
models:
  - {name: piecewise, degree: 0}
