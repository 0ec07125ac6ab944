description: >
  Two reactions in a row, A to B to C. Only A and B are measured, B by an absorbance of unknown
  sensitivity and at every second time. The rate equations are fitted with no starting values.

data:
  - path: data/reactions.csv
    x: minutes
    y: [A, absorbance]

models:
  - name: ode
    label: first order
    equations: {A: -k1*A, B: k1*A - k2*B}
    initial: {A: A0, B: 0}
    observe: {A: A, absorbance: epsilon*B}
    derived: {t_peak: log(k1/k2)/(k1 - k2)}
  - name: ode
    label: second order
    equations: {A: -k1*A^2, B: k1*A^2 - k2*B}
    initial: {A: A0, B: 0}
    observe: {A: A, absorbance: epsilon*B}
