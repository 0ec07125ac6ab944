"""Textbook systems, each as formulas for fitkit and as a Python function for SciPy."""

from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp


class Textbook(NamedTuple):
    equations: dict
    initial: dict
    truth: dict
    times: np.ndarray
    rates: object
    observed: tuple = ()
    """The states that are measured; by default all."""

    @property
    def model(self):
        return {"name": "ode", "equations": self.equations, "initial": self.initial}

    def start(self, values):
        named = dict(zip(self.truth, values))
        return [named.get(one, one) for one in self.initial.values()]

    def solution(self, values, tolerance=1e-9):
        """By SciPy: a row for each measured state."""
        found = solve_ivp(
            lambda t, y: self.rates(*y, *values),
            (0, self.times[-1]),
            self.start(values),
            "LSODA",
            self.times,
            rtol=tolerance,
            atol=1e-6 * tolerance,
        )
        return {
            name: row
            for name, row in zip(self.equations, found.y)
            if name in (self.observed or self.equations)
        }

    def sample(self, seed, spread=0.4, noise=0.03):
        """Parameters near the textbook's, y, and the sigma of each response."""
        random = np.random.default_rng(seed)
        values = np.array([*self.truth.values()]) * np.exp(random.uniform(-spread, spread, len(self.truth)))
        exact = self.solution(values)
        sigma = {name: noise * np.ptp(row) for name, row in exact.items()}
        y = {name: row + random.normal(0, sigma[name], len(row)) for name, row in exact.items()}
        return dict(zip(self.truth, values.tolist())), y, sigma


SYSTEMS = {
    "consecutive reactions": Textbook(
        {"A": "-k1*A", "B": "k1*A - k2*B", "C": "k2*B"},
        {"A": "A0", "B": 0, "C": 0},
        {"k1": 0.012, "k2": 0.004, "A0": 250},
        np.linspace(0, 900, 20),
        lambda a, b, c, k1, k2, *_: [-k1 * a, k1 * a - k2 * b, k2 * b],
    ),
    "enzyme, product only": Textbook(
        {"S": "-vmax*S/(km + S)", "P": "vmax*S/(km + S)"},
        {"S": "S0", "P": 0},
        {"vmax": 2e-6, "km": 3e-5, "S0": 1e-4},
        np.linspace(2, 150, 40),
        lambda s, p, v, k, _: [-v * s / (k + s), v * s / (k + s)],
        ("P",),
    ),
    "Monod growth": Textbook(
        {"X": "mu*S*X/(ks + S)", "S": "-mu*S*X/(ks + S)/Y"},
        {"X": "X0", "S": "S0"},
        {"mu": 0.5, "ks": 4, "Y": 0.4, "X0": 0.1, "S0": 20},
        np.linspace(0, 24, 25),
        lambda x, s, mu, k, y, *_: [mu * s * x / (k + s), -mu * s * x / (k + s) / y],
    ),
    "SIR, infected only": Textbook(
        {"S": "-beta*S*I/1e6", "I": "beta*S*I/1e6 - gamma*I"},
        {"S": 1e6, "I": "I0"},
        {"beta": 0.5, "gamma": 0.15, "I0": 200},
        np.arange(0.0, 120, 3),
        lambda s, i, b, g, _: [-b * s * i / 1e6, b * s * i / 1e6 - g * i],
        ("I",),
    ),
    "SEIR, two hidden": Textbook(
        {"S": "-beta*S*I", "E": "beta*S*I - a*E", "I": "a*E - gamma*I", "R": "gamma*I"},
        {"S": 1e4, "E": 0, "I": 10, "R": 0},
        {"beta": 7e-5, "a": 0.25, "gamma": 0.15},
        np.arange(0.0, 120, 4),
        lambda s, e, i, r, b, a, g: [-b * s * i, b * s * i - a * e, a * e - g * i, g * i],
        ("I", "R"),
    ),
    "Lotka-Volterra": Textbook(
        {"x": "a*x - b*x*y", "y": "d*x*y - c*y"},
        {"x": "x0", "y": "y0"},
        {"a": 0.55, "b": 0.028, "d": 0.024, "c": 0.8, "x0": 33, "y0": 6},
        np.linspace(0, 30, 41),
        lambda x, y, a, b, d, c, *_: [a * x - b * x * y, d * x * y - c * y],
    ),
    "FitzHugh-Nagumo": Textbook(
        {"V": "c*(V - V^3/3 + R)", "R": "-(V - a + b*R)/c"},
        {"V": "V0", "R": "R0"},
        {"c": 3, "a": 0.2, "b": 0.2, "V0": -1, "R0": 1},
        np.linspace(0, 20, 81),
        lambda v, r, c, a, b, *_: [c * (v - v**3 / 3 + r), -(v - a + b * r) / c],
    ),
    "van der Pol, position only": Textbook(
        {"x": "v", "v": "mu*(1 - x^2)*v - k*x"},
        {"x": "x0", "v": "v0"},
        {"mu": 1.2, "k": 1.5, "x0": 1, "v0": -0.8},
        np.linspace(0, 25, 100),
        lambda x, v, mu, k, *_: [v, mu * (1 - x * x) * v - k * x],
        ("x",),
    ),
    "Brusselator": Textbook(
        {"X": "a + k*X^2*Y - (b + 1)*X", "Y": "b*X - k*X^2*Y"},
        {"X": "X0", "Y": "Y0"},
        {"a": 1, "k": 1, "b": 3.2, "X0": 1.5, "Y0": 2},
        np.linspace(0, 25, 60),
        lambda x, y, a, k, b, *_: [a + k * x * x * y - (b + 1) * x, b * x - k * x * x * y],
    ),
    "Robertson (stiff)": Textbook(
        {"A": "-k1*A + k3*B*C", "B": "k1*A - k3*B*C - k2*B^2", "C": "k2*B^2"},
        {"A": 1, "B": 0, "C": 0},
        {"k1": 0.04, "k3": 1e4, "k2": 3e7},
        np.geomspace(1e-4, 1e5, 28),
        lambda a, b, c, k1, k3, k2: [-k1 * a + k3 * b * c, k1 * a - k3 * b * c - k2 * b * b, k2 * b * b],
    ),
}
