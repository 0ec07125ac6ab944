"""Differential equations, from the same start as curve_fit over SciPy's integrators."""

from functools import partial

import numpy as np
from scipy.integrate import odeint, solve_ivp
from scipy.optimize import curve_fit

import fitkit
from tests.benchmarks.harness import Job
from tests.ode.systems import SYSTEMS

NAMES = (
    "consecutive reactions",
    "SEIR, two hidden",
    "Lotka-Volterra",
    "FitzHugh-Nagumo",
    "Robertson (stiff)",
)


RTOL, ATOL = 1.49e-8, 1e-12
"""odeint's own, but for an ATOL that suits the smallest state. With looser ones curve_fit stops far short."""


def by_odeint(system, values):
    start, times = system.start(values), np.r_[0, system.times]
    return odeint(lambda y, t: system.rates(*y, *values), start, times, rtol=RTOL, atol=ATOL)[1:].T


def by_solve_ivp(system, values):
    method = "LSODA" if system is SYSTEMS["Robertson (stiff)"] else "RK45"
    span, start = (0, system.times[-1]), system.start(values)
    return solve_ivp(
        lambda t, y: system.rates(*y, *values), span, start, method, system.times, rtol=RTOL, atol=ATOL
    ).y


def ours(system, y, sigma, start):
    return fitkit.fit(system.model, system.times, y, sigma=sigma, params=start).rss


def theirs(integrate, system, y, sigma, start):
    rows = [list(system.equations).index(name) for name in y]
    target, sigmas = np.concatenate([*y.values()]), np.repeat([*sigma.values()], len(system.times))

    def curve(_, *values):
        return integrate(system, values)[rows].ravel()

    residuals = curve_fit(curve, None, target, [*start.values()], sigmas, full_output=True)[2]["fvec"]
    return float(residuals @ residuals)


def jobs():
    for name in NAMES:
        system = SYSTEMS[name]
        truth, y, sigma = system.sample(0)
        start = {key: value * (1.1 if at % 2 else 0.9) for at, (key, value) in enumerate(truth.items())}
        given = system, y, sigma, start
        for peer, integrate, target in (("odeint", by_odeint, 5), ("solve_ivp", by_solve_ivp, 50)):
            peers = {f"curve_fit over {peer}": partial(theirs, integrate, *given)}
            yield Job(f"ode: {name}, against {peer}", partial(ours, *given), peers, target)
