"""The SIR model, which has no closed form: S' = -beta*S*I/N and I' = beta*S*I/N - gamma*I.

It is integrated in the logarithms of S/N and I/N, which keeps both positive and the early, tiny
counts accurate. The derivatives by the parameters obey equations of their own, and ride along.
"""

import warnings
from collections.abc import Mapping
from math import exp, log, log1p
from threading import Lock
from types import MappingProxyType
from typing import Any

import numpy as np
from pydantic import Field

from fitkit.formula import parse
from fitkit.plugin import Array, Curve, Data, FitError, Indices, Model, ModelOptions

_INTEGRATOR = Lock()  # odeint keeps global state
# It also warns of the failures that are handled below. This hides only those of this module's calls.
warnings.filterwarnings("ignore", ".*Run with full_output", module=__name__)


class SIROptions(ModelOptions):
    population: float = Field(
        gt=0, description="How many people can catch the disease, the first cases included."
    )


class SIR(Model):
    """The number infected at each time, in an epidemic that runs through a closed population."""

    name = "sir"
    Options = SIROptions
    options: SIROptions
    # Each evaluation is an integration, so a good start and a local solver beat a search.
    default_solver = "levenberg_marquardt"
    depends_on_y = False
    example = MappingProxyType({"population": 763, "truth": {"beta": 1.7, "gamma": 0.45, "infected0": 2}})

    def curve(self, data: Data) -> Curve:
        self.require_one_predictor(data)
        if not np.ptp(data.x):
            raise FitError("sir needs counts at more than one time.")
        return Epidemic(self.options.population, float(data.x.min()))


class Epidemic(Curve):
    """`infected0` is the count at `origin`, the first time in the data, when nobody has yet recovered."""

    names = ("beta", "gamma", "infected0")
    pointwise = True
    derived = MappingProxyType({"r0": parse("beta/gamma"), "infectious_period": parse("1/gamma")})

    def __init__(self, population: float, origin: float) -> None:
        self.population, self.origin = population, origin
        self.bounds = {"beta": (0, np.inf), "gamma": (0, np.inf), "infected0": (0, population)}

    def predict(self, x: Array, values: Array) -> Array:
        return self.population * np.exp(self._states(x, values)[1])

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array:
        states = self._states(x, values)
        slopes = self.population * np.exp(states[1]) * states[3::2]
        slopes[2] /= values[2]
        return slopes[wanted]

    def _states(self, x: Array, values: Array) -> Array:
        beta, gamma, infected = values.tolist()
        times = x[0] - self.origin
        states = np.full((8, len(times)), np.nan)
        if 0 < infected / self.population < 1:
            for side in (times >= 0, times < 0):
                if (side := side & np.isfinite(times)).any():
                    states[:, side] = _integrate(beta, gamma, infected / self.population, times[side])
        return states

    def start(self, data: Data) -> Array:
        """R0 from the height of the peak, then the pace and the first count from the rise to it."""
        times, peak = data.x[0] - self.origin, int(data.y.argmax())
        height = min(max(data.y[peak] / self.population, 1e-6), 0.9)
        r0s = 1 + np.geomspace(1e-3, 100, 200)
        r0 = float(np.interp(height, 1 - (1 + np.log(r0s)) / r0s, r0s))
        starts = [
            np.array([r0 * gamma, gamma, height * self.population / rise])
            for rise in (1.01, 3, 30, 1e3, 1e5)
            for stretch in (0.6, 1, 1.6)
            for gamma in [stretch * log(4 * rise) / (r0 - 1) / max(times[peak], times.max() / 10)]
        ]
        return starts[np.nanargmin([np.sum((self.predict(data.x, start) - data.y) ** 2) for start in starts])]

    def equation(self, values: Array, data: Data) -> str:
        beta, gamma, infected = values
        spread = f"{beta:.6g}*S*I/{self.population:g}"
        return (
            f"{data.y_name} = I, where S' = -{spread}, I' = {spread} - {gamma:.6g}*I "
            f"and I({self.origin:.15g}) = {infected:.6g}"
        )

    def details(self, values: Array, data: Data, stderr: Mapping[str, float]) -> Mapping[str, Any]:
        """The height of the peak has a closed form, though its time has none."""
        beta, gamma, infected = values
        susceptible = 1 - infected / self.population
        if not 0 < gamma < beta * susceptible:
            return {"peak_infected": infected if gamma else self.population}
        return {"peak_infected": self.population * (1 - gamma / beta * (1 + log(beta / gamma * susceptible)))}


def _integrate(beta: float, gamma: float, share: float, times: Array) -> Array:
    """The states at times of one sign, in any order; NaN where a solver's trial values make them blow up.

    They are log(S/N) and log(I/N), then that pair's derivatives by beta, gamma and log(infected0).
    """
    from scipy.integrate import odeint

    def rates(time: float, states: Array) -> list[float]:
        log_s, log_i, s_beta, i_beta, s_gamma, i_gamma, s_first, i_first = states.tolist()
        s, i = exp(min(log_s, 300)), exp(min(log_i, 300))
        return [
            *(-beta * i, beta * s - gamma),
            *(-beta * i * i_beta - i, beta * s * s_beta + s),
            *(-beta * i * i_gamma, beta * s * s_gamma - 1),
            *(-beta * i * i_first, beta * s * s_first),
        ]

    first = [log1p(-share), log(share), 0, 0, 0, 0, -share / (1 - share), 1]
    sign = -1 if times[0] < 0 else 1
    stops, places = np.unique(np.abs(np.append(times, 0)), return_inverse=True)
    tolerances = 1e-12 * np.array([1, 1, *[stops[-1] or 1] * 4, 1, 1])
    with _INTEGRATOR:
        states, report = odeint(
            rates,
            first,
            sign * stops,
            tfirst=True,
            full_output=True,
            rtol=1e-12,
            atol=tolerances,
            mxstep=5000,
        )
    if stops[-1] and report["message"] != "Integration successful.":
        return np.full((8, len(times)), np.nan)
    return np.asarray(states[places[:-1]].T)
