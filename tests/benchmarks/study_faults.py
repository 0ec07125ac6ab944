"""Seeded variants of the kinds of problem on which a search goes wrong, each fitted with no start.

    python -m tests.benchmarks.study_faults [COUNT [KIND ...]]

A fit passes if it has converged, has finite errors, and is as good as the curve that made the data, once
SciPy has improved on that.
"""

import sys
import time
import warnings

import numpy as np
from scipy import integrate, signal
from scipy.optimize import least_squares

import fitkit
from fitkit.formula import parse


def square_wave(t, height, hertz, phase, level):
    return level + height * signal.square(2 * np.pi * hertz * t + phase)


def notch(twice, gain, angle, delay, q_total, q_coupling, skew, centre):
    """x is the frequencies twice over; y is the real parts, then the imaginary parts."""
    f = twice[: len(twice) // 2]
    line = gain * np.exp(1j * (angle - 2 * np.pi * (f - f.mean()) * delay))
    z = line * (1 - q_total / q_coupling * np.exp(1j * skew) / (1 + 2j * q_total * (f / centre - 1)))
    return np.concatenate([z.real, z.imag])


def intermediate(t, k1, k2):
    def rates(_, c):
        return [-k1 * c[0], k1 * c[0] - k2 * c[1]]

    return integrate.solve_ivp(rates, (0, t[-1]), [1.0, 0.0], t_eval=t, rtol=1e-6).y[1]


def problem(kind, seed):
    """The model, x, the true values and the noise."""
    rng = np.random.default_rng([seed, 14])
    u, count = rng.uniform, int(rng.integers(200, 700))
    if kind == "uneven":
        x = np.sort(u(0, 300, int(rng.integers(30, 150))))
        truth = {"a": 30, "w": np.pi / np.median(np.diff(x)) * 20 ** u(), "p": u(-3, 3), "c": 12}
        return "a*sin(w*x + p) + c", x, truth, u(1, 8)
    if kind == "etalon":
        truth = {"a": 0.3, "b": 0.05, "D": u(3e3, 4e4)}
        return "a + b*cos(4*pi*D/x)", np.linspace(u(400, 700), 900, 1000), truth, u(0.002, 0.02)
    if kind == "chirp":
        truth = {"a": 2, "w": u(20, 100), "b": u(20, 200), "p": u(-3, 3)}
        return "a*sin(w*x + b*x^2 + p)", np.linspace(0, 1, count + 300), truth, u(0.05, 0.4)
    if kind == "step":
        truth = {"edge": u(2, 18), "before": 2, "after": u(5, 40)}
        return "where(x < edge, before, after)", np.linspace(0, 20, count // 4), truth, 0.5
    if kind == "ramp":
        truth = {"A": 2, "t0": u(0, 0.05), "P": u(0.06, 0.3), "c": 0.5}
        return "A*((x - t0)/P - floor((x - t0)/P)) + c", np.linspace(0, 1, count), truth, u(0.02, 0.1)
    if kind == "square":
        truth = {"height": 1.5, "hertz": u(2, 15), "phase": u(-3, 3), "level": 2}
        return square_wave, np.linspace(0, 1, count), truth, u(0.03, 0.2)
    if kind == "epoch":
        truth = {"a": 57, "t0": u(1990, 2010), "P": u(5, 14), "c": 80}
        return "a*cos(2*pi*(x - t0)/P) + c", np.arange(1976.0, 2025), truth, u(3, 12)
    if kind == "notch":
        q = u(500, 1500)
        truth = {"gain": u(0.5, 1.5), "angle": u(-3, 3), "delay": u(0, 0.06), "q_total": q}
        truth |= {"q_coupling": q * u(1.1, 2.5), "skew": u(-0.5, 0.5), "centre": u(431.5, 434.5)}
        return notch, np.tile(np.linspace(430, 436, 121), 2), truth, 0.01
    return intermediate, np.linspace(0.2, 15, 40), {"k1": u(0.4, 2), "k2": u(0.05, 0.3)}, 0.005


KINDS = ("uneven", "etalon", "chirp", "step", "ramp", "square", "epoch", "notch", "ode")


def simulated(kind, seed):
    """The model, x, y, and the least RSS near the truth."""
    model, x, truth, noise = problem(kind, seed)

    def curve(values):
        if isinstance(model, str):
            return parse(model).evaluate(dict(zip(truth, values)) | {"x": x})
        return model(x, *values)

    start = list(truth.values())
    y = curve(start) + np.random.default_rng(seed).normal(0, noise, len(x))
    return model, x, y, 2 * least_squares(lambda values: curve(values) - y, start, x_scale="jac").cost


def fault(kind, seed):
    """What is wrong with the fit of one variant; None if nothing is."""
    truth, (model, x, y, reference) = problem(kind, seed)[2], simulated(kind, seed)
    fit = fitkit.fit(model, x, y)
    if fit.rss > reference * (1 + 1e-4):
        return f"worse by {(fit.rss / reference - 1) * fit.dof:.3g} in chi-square"
    if fit.status != "converged" or not np.isfinite(list(fit.stderr.values())).all():
        return f"{fit.status}, with errors {dict(fit.stderr)}"
    if kind == "epoch" and not (x[0] < fit.params["t0"] < x[-1] and fit.stderr["t0"] < truth["P"] / 20):
        return f"the epoch is {fit.params['t0']}"
    if kind == "step":
        (low, high), after = fit.interval()["edge"], x.searchsorted(truth["edge"])
        if not (low <= x[after - 1] and x[after] <= high <= low + 3 * (x[1] - x[0])):
            return f"the edge's interval is {low} to {high}"
    return None


def main(count=100, *kinds):
    warnings.simplefilter("ignore")
    for kind in kinds or KINDS:
        began = time.process_time()
        faults = {seed: found for seed in range(int(count)) if (found := fault(kind, seed))}
        each = (time.process_time() - began) / int(count)
        print(f"{kind}: {int(count) - len(faults)} of {count}, {1e3 * each:.0f} ms each", faults, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
