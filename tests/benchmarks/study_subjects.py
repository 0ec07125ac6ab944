"""Mixed models beside R's, and in simulation: python -m tests.benchmarks.study_subjects STUDY [ARGUMENTS]."""

import sys
import time
import tracemalloc
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.special import expit

import fitkit
from tests.benchmarks.subject_sets import FURTHER, SHARED, in_r

LOGISTIC = "top/(1 + exp((middle - x)/width))"


class Design(NamedTuple):
    model: str
    x: np.ndarray
    truth: dict
    deviations: dict
    draw: object
    """Gives y from x, each parameter's value at each point, and a generator."""
    options: dict = {}  # noqa: RUF012

    def sample(self, subjects, seed):
        random, labels = np.random.default_rng([seed, subjects]), np.repeat(np.arange(subjects), len(self.x))
        values = [
            random.normal(mean, self.deviations.get(name, 0), subjects)[labels]
            for name, mean in self.truth.items()
        ]
        x = np.tile(self.x, subjects)
        return x, self.draw(random, x, *values), labels

    def fit(self, subjects, seed, **changes):
        x, y, labels = self.sample(subjects, seed)
        options = {"random": list(self.deviations), **self.options, **changes}
        return fitkit.fit(self.model, x, y, subject=labels, **options)


DESIGNS = {
    "line": Design(
        "linear",
        np.arange(8.0),
        {"intercept": 10, "x": 2},
        {"intercept": 2, "x": 0.5},
        lambda random, x, intercept, slope: random.normal(intercept + slope * x),
    ),
    "logistic": Design(
        LOGISTIC,
        np.linspace(0, 20, 10),
        {"top": 100, "middle": 9, "width": 2},
        {"top": 12, "middle": 1.2},
        lambda random, x, top, middle, width: random.normal(top * expit((x - middle) / width), 4),
    ),
    "binomial": Design(
        "linear",
        np.linspace(-1, 1, 6),
        {"intercept": -0.4, "x": 1},
        {"intercept": 0.8},
        lambda random, x, intercept, slope: random.binomial(12, expit(intercept + slope * x)),
        {"trials": 12},
    ),
}
THREE_EFFECTS = DESIGNS["logistic"]._replace(deviations={"top": 12, "middle": 1.2, "width": 0.3})


def coverage(runs="1000", random=""):
    """Of each fixed effect's 95% interval. `random` may be auto, or none for cluster-robust intervals."""
    changes = {"random": "auto" if random == "auto" else []} if random else {}
    for name, design in DESIGNS.items():
        for subjects in (6, 12, 50):
            covered, failed = Counter(), 0
            for seed in range(int(runs)):
                fit = design.fit(subjects, seed, **changes)
                failed += fit.status != "converged"
                covered.update(
                    key for key, (low, high) in fit.interval().items() if low <= design.truth[key] <= high
                )
            shares = ", ".join(f"{key} {covered[key] / int(runs):.1%}" for key in design.truth)
            print(f"{name}, {subjects} subjects: {shares}; {failed} not converged", flush=True)


def choice(runs="200"):
    """How often random: auto finds just the true effects, with 30 subjects."""
    for name, design in DESIGNS.items():
        for kept in (design.deviations, dict(list(design.deviations.items())[1:])):
            fits = (
                design._replace(deviations=kept).fit(30, seed, random="auto") for seed in range(int(runs))
            )
            right = np.mean([set(fit.details["random_sd"]) == set(kept) for fit in fits])
            print(f"{name}, with {', '.join(kept) or 'no effect'}: {right:.1%}", flush=True)


def least_seconds(job, most=20):
    times = []
    while len(times) < 3 or (sum(times) < 1 and len(times) < most):
        began, _ = time.process_time(), job()
        times.append(time.process_time() - began)
    return min(times)


def real(*names):
    """The log likelihood less R's, the furthest fixed effect in R's standard errors, and the CPU times."""
    for name, case in (SHARED | FURTHER).items():
        if names and name not in names:
            continue
        table, answer = in_r(case)
        arguments = case.arguments(table)
        fit, seconds = (
            fitkit.fit(**arguments),
            least_seconds(lambda given=arguments: fitkit.fit(**given).stderr),
        )
        told = f"{name}: {fit.status}, {1000 * seconds:.1f} ms"
        if answer:
            values, errors = np.split(np.array(answer[2:]), 2)
            gaps = ([fit.params[key] for key in case.names or fit.params] - values) / errors
            told += f", {answer[0] / seconds:.1f} times R's {1000 * answer[0]:.0f} ms"
            told += (
                f"; log likelihood {fit.log_likelihood - answer[1]:+.3f}, furthest {np.abs(gaps).max():.3f}"
            )
        print(told if answer else f"{told}; R fails", flush=True)


def statsmodels():
    """Beside MixedLM, which gets its design matrices ready made."""
    from statsmodels.regression.mixed_linear_model import MixedLM

    for subjects, random in ((18, ["intercept", "x"]), (80, ["intercept"]), (1000, ["intercept", "x"])):
        x, y, labels = DESIGNS["line"].sample(subjects, 0)
        design = np.column_stack([np.ones(len(x)), x])

        def own(x=x, y=y, labels=labels, random=random):
            return fitkit.fit("linear", x, y, subject=labels, random=random).stderr

        def peer(y=y, labels=labels, design=design, random=random):
            return MixedLM(y, design, labels, design[:, : len(random)]).fit().bse

        seconds = least_seconds(own)
        print(f"{subjects}, {random}: {1000 * seconds:.1f} ms, {least_seconds(peer) / seconds:.0f} times")


def scaling():
    """Three effects, beside fit_many on the same curves with one thread."""
    for subjects in (1000, 10_000, 30_000):
        x, y, labels = THREE_EFFECTS.sample(subjects, 0)

        def own(x=x, y=y, labels=labels):
            return fitkit.fit(LOGISTIC, x, y, subject=labels, random=list(THREE_EFFECTS.truth)).stderr

        def apart(y=y, subjects=subjects):
            return fitkit.fit_many(LOGISTIC, THREE_EFFECTS.x, y.reshape(subjects, -1), threads=1).stderr

        seconds, ratio = least_seconds(own), least_seconds(own) / least_seconds(apart)
        tracemalloc.start()
        own()
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        print(f"{subjects:,}: {seconds:.2f} s, {ratio:.1f} times, {megabytes:.0f} MB", flush=True)
        tracemalloc.stop()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {one.__name__: one for one in (coverage, choice, real, statsmodels, scaling)}[sys.argv[1]](*sys.argv[2:])
