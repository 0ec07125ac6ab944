"""How often the search, given no start, is as good as a local fit that starts at the truth.

    python -m tests.benchmarks.study_search [COUNT [FIRST_SEED]]

Each problem is one curve or a sum of curves, written as a plain formula of up to 11 parameters, with
units from 1e-9 to 1e9 on both axes. The reference is SciPy's least_squares or fitkit's own
Levenberg-Marquardt, whichever ends lower.
"""

import re
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

import fitkit
from fitkit.formula import parse

# In the formulas, each letter is a parameter of one kind:
# A, B, C heights; M, N positions; W, V widths; K, Q rates; F a frequency in cycles; P a phase;
# H, G exponents; E a fraction; D, R positive values of x; S a slope.
MOVABLE = [  # these absorb an offset in x
    "A*exp(-2.772589*(x - M)^2/W^2)",
    "A*W^2/(W^2 + 4*(x - M)^2)",
    "A*(E*W^2/(W^2 + 4*(x - M)^2) + (1 - E)*2^(-4*(x - M)^2/W^2))",
    "A/cosh((x - M)/W)^2",
    "A*(1 + ((x - M)/W)^2)^(-H)",
    "A*exp(-abs(x - M)/W)",
    "A*exp(-0.5*((x - M)/W + exp((M - x)/W)))",
    "A*exp(-(x - M)^2/(2*W^2))*(1 + erf(H*(x - M)/W))",
    "A*(x - M)/W*exp(-((x - M)/W)^2)",
    "A*(H*W + x - M)^2/(W^2 + (x - M)^2)",
    "A/(exp((x - M)/W) + 1)",
    "A/(1 + 10^((M - x)*K))",
    "A*(1 + exp(-K*(x - M)))^(-1/H)",
    "A*exp(-exp(K*(M - x)))",
    "A*arctan((x - M)/W)",
    "A*erfc((M - x)/(sqrt(2)*W))/2",
    "S*W*log(1 + exp((x - M)/W))",
    "A*cos(2*pi*F*x - P)",
    "A*sin(pi*F*x + P)^2",
    "A*sin(2*pi*F*x + P) + B*cos(4*pi*F*x) + C*sin(4*pi*F*x)",
]
ANCHORED = [  # these need x to begin near 0
    "A*2^(-x/D)",
    "A*(1 - exp(-K*x))",
    "A*exp(-K*x) + B*exp(-Q*x)",
    "A*exp(x/(3*D))",
    "A*(x/D)*exp(1 - x/D)",
    "A*(1 - exp(-K*x))^H",
    "A*(x/D)^H*exp(-x/D)",
    "A*exp(-(K*x)^H)",
    "A/(1 + K*x)^H",
    "A*x^H/(x^H + D^H)",
    "A*x/(D + x) + B*x/(R + x)",
    "A*x/(D + x*(1 + x/R))",
    "A/((1 + x/D)*sqrt(1 + x/R))",
    "A*(1 + (K*x)^2)^((E - 1)/2)",
    "A*log(1 + K*x)",
    "A*tanh(K*x)",
    "A*exp(-x/D)*cos(2*pi*F*x + P)",
    "A*exp(-(x/D)^2)*sin(2*pi*F*x)",
    "A*(1 - 2*E*exp(-x/D))",
    "A*((1 - exp(-x/D))/(x/D) - E*exp(-x/D))",
]
BASELINES = ["", "C", "C", "C + S*x"]


@dataclass
class Generated:
    formula: str
    truth: dict
    x: np.ndarray
    y: np.ndarray


def generate(seed):
    rng = np.random.default_rng(seed)

    def between(low, high):
        return float(low * (high / low) ** rng.random())

    count = int(between(40, 1500))
    x_unit, y_unit = between(1e-9, 1e9), between(1e-9, 1e9)
    offset = between(1, 1e5) if rng.random() < 0.35 else 0.0
    gaps = [
        np.ones(count),
        rng.exponential(size=count),
        np.geomspace(1, 12, count),
        rng.uniform(0.5, 1.5, count),
    ]
    steps = np.cumsum(gaps[rng.integers(4)])
    x = x_unit * (offset + steps / steps[-1])
    kinds = {
        "ABC": lambda: y_unit * between(0.3, 1) * rng.choice([1, 1, -1]),
        "MN": lambda: x_unit * (offset + rng.uniform(0.1, 0.9)),
        "WV": lambda: x_unit * between(max(4 / count, 0.008), 0.15),
        "K": lambda: between(4, 40) / x_unit,
        "Q": lambda: between(0.5, 3) / x_unit,
        "F": lambda: between(1.2, count / 10) / x_unit,
        "P": lambda: rng.uniform(-np.pi, np.pi),
        "HG": lambda: between(0.6, 3),
        "E": lambda: rng.uniform(0.15, 0.85),
        "D": lambda: x_unit * between(0.06, 0.4),
        "R": lambda: x_unit * between(0.5, 3),
        "S": lambda: y_unit / x_unit * rng.uniform(0.3, 1.5) * rng.choice([1, -1]),
    }
    draw = {letter: kind for letters, kind in kinds.items() for letter in letters}
    shapes = MOVABLE if offset else MOVABLE + ANCHORED
    while True:
        parts = [*rng.choice(shapes, rng.choice([1, 2, 3], p=[0.4, 0.4, 0.2])), rng.choice(BASELINES)]
        numbered = [re.sub(r"[A-Z]", rf"\g<0>{index}", part) for index, part in enumerate(parts) if part]
        formula = parse(" + ".join(numbered))
        if len(formula.names) <= 12:
            break
    truth = {name: float(draw[name[0]]()) for name in formula.names if name != "x"}
    clean = formula.evaluate(truth | {"x": x})
    return Generated(
        formula.text, truth, x, clean + np.ptp(clean) * between(0.001, 0.05) * rng.normal(size=count)
    )


def reference_rss(problem):
    formula, truth = parse(problem.formula), np.array(list(problem.truth.values()))
    size = np.ptp(problem.y)

    def residuals(factors):
        values = dict(zip(problem.truth, truth * factors))
        return np.nan_to_num(formula.evaluate(values | {"x": problem.x}) - problem.y, nan=1e3 * size) / size

    peer = least_squares(residuals, np.ones(len(truth)), method="lm", max_nfev=60)
    own = fitkit.fit(
        problem.formula, problem.x, problem.y, params=problem.truth, solver="levenberg_marquardt"
    )
    return min(2 * peer.cost * size**2, own.rss)


def main(count=1000, first_seed=0):
    warnings.simplefilter("ignore")
    reached, seconds, doubts = 0, [], Counter()
    for seed in range(first_seed, first_seed + count):
        problem = generate(seed)
        reference = reference_rss(problem)
        began = time.process_time()
        fit = fitkit.fit(problem.formula, problem.x, problem.y)
        seconds.append(time.process_time() - began)
        doubts.update(kind for kind in ("only once", "about as well") if kind in " ".join(fit.warnings))
        if fit.rss <= reference * (1 + 1e-6):
            reached += 1
        else:
            excess = (fit.rss / reference - 1) * fit.dof
            print(f"seed {seed}: chi-square {excess:.3g} higher: {problem.formula}")
    print(f"{reached} of {count} reached; warnings: {dict(doubts)}")
    print(f"median {np.median(seconds) * 1e3:.0f} ms, longest {max(seconds):.1f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
