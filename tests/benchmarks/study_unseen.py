"""How often the search does as well as a fit started at the truth, on formulas from the sciences.

python -m tests.benchmarks.study_unseen [COUNT [FIRST_SEED]]

The problems share no code with those of study_search.py.
"""

import re
import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import erf, erfc

import fitkit

FUNCTIONS = {name: getattr(np, name) for name in "exp log log10 sqrt sin cos tanh sinh arctan abs pi".split()}
FUNCTIONS |= {"erf": erf, "erfc": erfc, "max": np.maximum}

# A parameter is (kind, low, high), for x in 0..1 and y of order 1. The kind gives its units: y, a position
# in x (at), a width (x), a rate (1/x), a pure number (1), or a product such as "y*x".
Y, SIGNED, LEVEL = ("y", 0.4, 1.5), ("+-y", 0.4, 1.5), ("y", -1, 1)
CENTRE, WIDTH, PHASE = ("at", 0.12, 0.88), ("x", 0.02, 0.1), ("1", -3, 3)
MIDDLE, KNEE, RATE = ("at", 0.3, 0.7), ("x", 0.08, 0.5), ("1/x", 1.5, 9)

# These absorb an offset in x.
PEAKS = {
    "gaussian": ("h*exp(-(x - m)**2/(2*s**2))", {"h": Y, "m": CENTRE, "s": WIDTH}),
    "normal": (
        "q/(s*sqrt(2*pi))*exp(-0.5*((x - m)/s)**2)",
        {"q": ("y*x", 0.05, 0.2), "m": CENTRE, "s": WIDTH},
    ),
    "lorentzian": ("h*g**2/((x - m)**2 + g**2)", {"h": SIGNED, "m": CENTRE, "g": WIDTH}),
    "pseudo_voigt": (
        "h*(f/(1 + 4*((x - m)/s)**2) + (1 - f)*exp(-4*log(2)*((x - m)/s)**2))",
        {"h": Y, "f": ("1", 0.2, 0.8), "m": CENTRE, "s": ("x", 0.05, 0.2)},
    ),
    "pearson7": ("h*(1 + ((x - m)/s)**2)**(-n)", {"h": Y, "m": CENTRE, "s": WIDTH, "n": ("1", 0.8, 3)}),
    "fano": (
        "h*(q + (x - m)/g)**2/(1 + ((x - m)/g)**2)",
        {"h": ("y", 0.1, 0.3), "q": ("1", 0.5, 3), "m": CENTRE, "g": WIDTH},
    ),
    "gumbel": ("h*exp(1 - (x - m)/s - exp(-(x - m)/s))", {"h": Y, "m": CENTRE, "s": WIDTH}),
    "tailed": (
        "h*exp(s**2/(2*t**2) - (x - m)/t)*erfc((s/t - (x - m)/s)/sqrt(2))",
        {"h": Y, "s": ("x", 0.02, 0.06), "t": ("x", 0.05, 0.15), "m": ("at", 0.2, 0.6)},
    ),
}
STEPS = {
    "logistic": ("h/(1 + exp(-k*(x - m)))", {"h": SIGNED, "k": ("1/x", 10, 50), "m": MIDDLE}),
    "gompertz": ("h*exp(-exp(-k*(x - m)))", {"h": Y, "k": ("1/x", 6, 25), "m": MIDDLE}),
    "richards": (
        "h*(1 + v*exp(-k*(x - m)))**(-1/v)",
        {"h": Y, "v": ("1", 0.4, 3), "k": ("1/x", 10, 30), "m": MIDDLE},
    ),
    "edge": ("h*erf((x - m)/s)", {"h": SIGNED, "m": MIDDLE, "s": WIDTH}),
    "arctan": ("h*arctan((x - m)/s)", {"h": SIGNED, "m": MIDDLE, "s": WIDTH}),
    "critical": ("h*max(1 - (x - m)/s, 0)**1.5", {"h": Y, "m": ("at", 0, 0), "s": ("x", 0.4, 0.8)}),
    "wave": ("h*sin(2*pi*(x - m)/t)", {"h": Y, "m": ("at", 0, 0.1), "t": ("x", 0.1, 0.6)}),
    "packet": (
        "h*exp(-((x - m)/s)**2)*cos(w*(x - m) + p)",
        {"h": Y, "m": MIDDLE, "s": ("x", 0.12, 0.3), "w": ("1/x", 25, 70), "p": PHASE},
    ),
}
# These count x from 0.
LAWS = {
    "decay": ("a*exp(-k*x)", {"a": SIGNED, "k": RATE}),
    "lifetime": ("a*exp(-x/t)", {"a": Y, "t": ("x", 0.02, 0.3)}),
    "growth": ("a*exp(k*x)", {"a": ("y", 0.02, 0.1), "k": ("1/x", 1.5, 4)}),
    "two_rates": ("a*exp(-k*x) + b*exp(-r*x)", {"a": Y, "k": ("1/x", 1, 4), "b": Y, "r": ("1/x", 12, 40)}),
    "stretched": ("a*exp(-(x/t)**b)", {"a": Y, "t": KNEE, "b": ("1", 0.4, 2.5)}),
    "power": ("a*(x/UNIT)**b", {"a": Y, "b": ("1", 0.3, 3)}),
    "michaelis": ("v*x/(k + x)", {"v": Y, "k": KNEE}),
    "haldane": ("v*x/(k + x + x**2/j)", {"v": ("y", 1, 3), "k": ("x", 0.05, 0.2), "j": ("x", 0.2, 0.8)}),
    "hill": ("v*x**n/(k**n + x**n)", {"v": Y, "n": ("1", 0.8, 4), "k": KNEE}),
    "dose": ("a/(1 + (e50/x)**n)", {"a": SIGNED, "e50": KNEE, "n": ("1", 0.8, 3)}),
    "five_logistic": ("a/(1 + (x/k)**n)**g", {"a": Y, "k": KNEE, "n": ("1", 1.5, 4), "g": ("1", 0.5, 2)}),
    "weibull": ("a*(1 - exp(-(x/t)**b))", {"a": Y, "t": KNEE, "b": ("1", 0.8, 4)}),
    "chapman": ("a*(1 - exp(-k*x))**b", {"a": Y, "k": RATE, "b": ("1", 1.2, 4)}),
    "bateman": (
        "a*k/(k - r)*(exp(-r*x) - exp(-k*x))",
        {"a": Y, "k": ("1/x", 12, 40), "r": ("1/x", 1.5, 5)},
    ),
    "tight_binding": (
        "a*(p + x + k - sqrt((p + x + k)**2 - 4*p*x))/(2*p)",
        {"a": Y, "p": ("x", 0.2, 0.5), "k": ("x", 0.01, 0.08)},
    ),
    "correlation": (
        "a/((1 + x/t)*sqrt(1 + x/(25*t)))*(1 + f*exp(-x/s))",
        {"a": Y, "t": ("x", 0.1, 0.3), "f": ("1", 0.2, 0.6), "s": ("x", 0.02, 0.04)},
    ),
    "langevin": ("a*(1/tanh(x/t) - t/x)", {"a": Y, "t": ("x", 0.05, 0.3)}),
    "planck": ("a*(x/t)**3/(exp(x/t) - 1)", {"a": Y, "t": ("x", 0.06, 0.2)}),
    "lognormal": ("a*exp(-log(x/m)**2/(2*s**2))", {"a": Y, "m": KNEE, "s": ("1", 0.2, 0.7)}),
    "resonance": (
        "a*w**2/sqrt((w**2 - x**2)**2 + (g*x)**2)",
        {"a": ("y", 0.1, 0.3), "w": ("x", 0.3, 0.7), "g": ("x", 0.04, 0.15)},
    ),
    "morse": ("a*(1 - exp(-k*(x - m)))**2", {"a": Y, "k": ("1/x", 3, 6), "m": ("x", 0.15, 0.25)}),
    "arrhenius": ("a*exp(-t/x)", {"a": ("y", 2, 9), "t": ("x", 0.7, 2.5)}),
    "sine": ("a*sin(w*x + p)", {"a": Y, "w": ("1/x", 8, 70), "p": PHASE}),
    "ringing": (
        "a*exp(-k*x)*cos(2*pi*f*x + p)",
        {"a": Y, "k": ("1/x", 1, 5), "f": ("1/x", 2, 11), "p": PHASE},
    ),
    "rabi": ("a*sin(w*x/2)**2*exp(-x/t)", {"a": Y, "w": ("1/x", 15, 60), "t": ("x", 0.3, 1.5)}),
    "chirp": ("a*sin(w*x + b*x**2 + p)", {"a": Y, "w": ("1/x", 10, 30), "b": ("1/x/x", 4, 20), "p": PHASE}),
    "slit": ("a*(sin(k*(x - m))/(k*(x - m)))**2", {"a": Y, "k": ("1/x", 12, 40), "m": ("x", 0.3, 0.7)}),
}
BASELINES = [("", {}), ("c", {"c": LEVEL}), ("c + d*(x - START)", {"c": LEVEL, "d": ("y/x", -0.6, 0.6)})]


class Problem(NamedTuple):
    label: str
    formula: str
    truth: dict
    scales: dict
    x: np.ndarray
    y: np.ndarray


def evaluate(formula, x, values):
    """By NumPy, so that the data owe nothing to fitkit. The formulas are this file's own."""
    with np.errstate(all="ignore"):
        return eval(formula, FUNCTIONS | values | {"x": x})


def choose_terms(rng):
    def some(table, count):
        return [(name, *table[name]) for name in rng.choice(list(table), count)]

    style = rng.integers(10)
    if style < 3:
        return some(LAWS, 1)
    if style < 5:
        return some(PEAKS | STEPS, 1)
    if style < 7:
        return some(PEAKS, 1) * int(rng.integers(2, 4))
    if style < 8:
        return some(PEAKS | STEPS, 2)
    return some(LAWS, 1) + some(PEAKS | STEPS | LAWS, int(rng.integers(1, 3)))


def spacing(rng, n):
    style = rng.integers(5)
    if style == 0:
        return np.linspace(0.01, 1, n)
    if style == 1:
        return np.sort(rng.uniform(0.005, 1, n))
    if style == 2:
        return np.linspace(0.08, 1, n) ** 2
    if style == 3:
        return np.repeat(np.linspace(0.01, 1, n // 2), 2)
    gap = rng.uniform(0.2, 0.8)
    even = np.linspace(0.01, 0.94, n) + rng.uniform(-0.3, 0.3, n) / n
    return np.where(even > gap, even + 0.06, even)


def generate(seed):
    rng = np.random.default_rng([seed, 4])
    while True:
        terms = [*choose_terms(rng), ("", *BASELINES[rng.integers(3)])]
        if (count := sum(len(term[2]) for term in terms)) <= 11:
            break
    x_unit, y_unit = (float(10 ** rng.uniform(-9, 9)) for _ in "xy")
    can_move = not any(name in LAWS for name, _, _ in terms)
    start = x_unit * float(10 ** rng.uniform(0, 4)) * rng.choice([0, 1, 1, -1]) if can_move else 0.0
    pieces, truth, scales = [], {}, {}
    for number, (_, text, parameters) in enumerate(terms, 1):
        for name, (kind, low, high) in parameters.items():
            value = rng.uniform(low, high) * (rng.choice([-1, 1]) if kind.startswith("+-") else 1)
            unit = x_unit if kind == "at" else eval(kind.lstrip("+-"), {"x": x_unit, "y": y_unit})
            truth[f"{name}_{number}"] = float(value * unit + (start if kind == "at" else 0))
            scales[f"{name}_{number}"] = unit
            text = re.sub(rf"\b{name}\b", f"{name}_{number}", text)
        if text:
            pieces.append(text.replace("UNIT", repr(x_unit)).replace("START", f"({float(start)!r})"))
    formula = " + ".join(pieces)
    x = start + x_unit * spacing(rng, int(rng.integers(max(60, 12 * count), 400)))
    clean = evaluate(formula, x, truth)
    y = clean + rng.normal(0, np.ptp(clean) * 10 ** rng.uniform(-3, -1.3), x.size)
    return Problem(" + ".join(name for name, _, _ in terms if name), formula, truth, scales, x, y)


def rss_from_truth(problem):
    """The lower of two local fits, SciPy's and fitkit's."""
    truth, scales = np.array(list(problem.truth.values())), np.array(list(problem.scales.values()))
    size = np.ptp(problem.y)

    def residuals(steps):
        values = dict(zip(problem.truth, truth + (steps - 1) * scales, strict=True))
        return np.nan_to_num((evaluate(problem.formula, problem.x, values) - problem.y) / size, nan=1e3)

    found = least_squares(residuals, np.ones(truth.size), method="lm", max_nfev=600)
    local = fitkit.fit(
        problem.formula, problem.x, problem.y, params=problem.truth, solver="levenberg_marquardt"
    )
    return min(2 * found.cost * size**2, local.rss)


def main(count=1000, first=0):
    warnings.simplefilter("ignore")
    reached, seconds = 0, []
    for seed in range(first, first + count):
        problem = generate(seed)
        target = rss_from_truth(problem)
        began = time.process_time()
        try:
            fit = fitkit.fit(problem.formula, problem.x, problem.y)
        except fitkit.FitError as error:
            print(f"seed {seed}, {problem.label}: {error}", flush=True)
            continue
        seconds.append(time.process_time() - began)
        if fit.rss <= target * (1 + 1e-6):
            reached += 1
        else:
            excess = (fit.rss / target - 1) * fit.dof
            notes = [warning[:40] for warning in fit.warnings]
            print(f"seed {seed}, {problem.label}: worse by {excess:.3g} in chi-square {notes}", flush=True)
    print(
        f"{reached} of {count} reached; median {1e3 * np.median(seconds):.0f} ms, in all {sum(seconds):.0f} s"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
