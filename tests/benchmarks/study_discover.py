"""How often `discover` recovers a law, and how often noise alone misleads it.

python -m tests.benchmarks.study_discover seen|unseen|fresh|feynman [fitkit|operon] [EFFORT] [SEED] [NAME,...]
python -m tests.benchmarks.study_discover noise [RUNS]
"""

import re
import sys
import time
import warnings
from functools import partial

import numpy as np
from scipy.optimize import least_squares

import fitkit
from fitkit.formula import parse
from tests.benchmarks.laws import FRESH, HALVES, LAWS, Law, feynman

POINTS, FEYNMAN_POINTS, NOISE = 200, 300, 0.01
EXACT = 1e-6


def truth(law, x):
    with np.errstate(all="ignore"):
        return parse(law.formula, declared=[*law.constants, *x]).evaluate(law.constants | x)


def measured(law, seed):
    """x, y, and whether the noise is relative.

    Every second one of the 100 laws has 1% of each y as its noise, and the rest 1% of the spread of y.
    The others have 300 points, and 1% of the root mean square of y.
    """
    if law not in LAWS:
        random = np.random.default_rng([seed, *law.name.encode()])
        x = {name: random.uniform(*span, FEYNMAN_POINTS) for name, span in law.ranges.items()}
        return x, truth(law, x) + even_noise(law, x) * random.standard_normal(FEYNMAN_POINTS), False
    random = np.random.default_rng([seed, LAWS.index(law)])
    x = {name: random.uniform(*span, POINTS) for name, span in law.ranges.items()}
    exact, is_relative = truth(law, x), LAWS.index(law) % 2 == 0
    noise = NOISE * np.abs(exact) if is_relative else even_noise(law, x)
    return x, exact + noise * random.standard_normal(POINTS), is_relative


def even_noise(law, x):
    return NOISE * (truth(law, x).std() if law in LAWS else rms(truth(law, x)))


def rms(values):
    return np.sqrt(np.mean(values**2))


def widened(law):
    """Each range is stretched to three times its width: upwards, or both ways if it holds negative values.

    Places where the law is undefined, and the 2% where it is largest (beside its poles), are left out.
    """
    random = np.random.default_rng(1)
    wide = {
        name: random.uniform(
            *((2 * low - high, 2 * high - low) if low < 0 else (low, 3 * high - 2 * low)), 2000
        )
        for name, (low, high) in law.ranges.items()
    }
    exact = truth(law, wide)
    kept = np.abs(exact) <= np.nanquantile(np.abs(exact), 0.98)
    return {name: column[kept] for name, column in wide.items()}, exact[kept]


def refitted(law, x, y, sigma=1.0):
    """By SciPy, from the law's own constants. Where the formula is undefined it counts as 0."""
    start = np.array([*law.constants.values()])

    def scaled(factors):
        return law._replace(constants=dict(zip(law.constants, start * factors)))

    def residuals(factors):
        return (np.nan_to_num(truth(scaled(factors), x), posinf=0, neginf=0) - y) / sigma / rms(y / sigma)

    return scaled(least_squares(residuals, np.ones(len(start)), gtol=1e-14, max_nfev=100).x)


def is_recovered(law, x, y, is_relative, predict):
    """Over the wider range, the RMS error is within the noise or three times that of the true form's fit."""
    wide, exact = widened(law)
    own = truth(refitted(law, x, y, np.abs(truth(law, x)) if is_relative else 1.0), wide)
    noise = NOISE * rms(exact) if is_relative else even_noise(law, x)
    # Beside the edge of a law's domain, even the true form with fitted constants may be undefined.
    is_defined = np.isfinite(own)
    with np.errstate(all="ignore"):
        errors = (predict(wide) - exact)[is_defined]
    return bool(rms(errors) <= max(noise, 3 * rms((own - exact)[is_defined])))


def is_true_form(law, x, found):
    """Refitted without noise, the formula is exact over the wider range.

    None of its parameters may then vanish, and it may fit no more exponents than the law does.
    """
    wide, exact = widened(law)
    final = refitted(refitted(found, x, truth(law, x)), wide, exact)
    is_needed = [abs(final.constants[name]) > 1e-3 * abs(value) for name, value in found.constants.items()]
    exponents = [len(re.findall(r"\^[a-z]", one.formula)) for one in (found, law)]
    is_exact = rms(truth(final, wide) - exact) < EXACT * rms(exact)
    return bool(is_exact and all(is_needed) and exponents[0] <= exponents[1])


def by_fitkit(x, y, effort):
    fit = fitkit.fit("discover", x, y, effort=effort)
    is_given_up = any("No formula was found" in warning for warning in fit.warnings)
    found = Law("warned" if is_given_up else "", fit.details["formula"], dict(fit.params), {})
    return found, partial(truth, found)


def by_operon(x, y, effort):
    """It computes in single precision, so it is given columns of about unit size."""
    from pyoperon.sklearn import SymbolicRegressor

    scales, size = np.array([np.abs(column).mean() for column in x.values()]), np.abs(y).mean()
    regressor = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,exp,log,sin,cos,sqrt,square,tanh,constant,variable",
        objectives=["r2", "length"],
        max_evaluations=500_000,
        optimizer_iterations=10,
        max_length=30,
        model_selection_criterion="bayesian_information_criterion",
        uncertainty=[NOISE * float(np.std(y / size))],
        n_threads=1,
        random_state=0,
    ).fit(np.column_stack(list(x.values())) / scales, y / size)
    return (
        Law("", regressor.get_model_string(regressor.model_)[:60], {}, {}),
        lambda wide: size * regressor.predict(np.column_stack(list(wide.values())) / scales),
    )


def study_laws(group, tool="fitkit", effort="medium", seed=0, names=""):
    search, times, counts = {"fitkit": by_fitkit, "operon": by_operon}[tool], [], np.zeros(2, int)
    by_fitkit(*measured(HALVES["seen"][0], 0)[:2], "low")  # loads the kernels
    for law in feynman() if group == "feynman" else (HALVES | {"fresh": FRESH})[group]:
        if names and law.name not in names.split(","):
            continue
        x, y, is_relative = measured(law, int(seed))
        started = time.process_time()
        found, predict = search(x, y, effort)
        times.append(time.process_time() - started)
        is_found = is_recovered(law, x, y, is_relative, predict)
        is_true = tool == "fitkit" and is_true_form(law, x, found)
        counts += [is_found, is_true]
        verdict = f"{'ok  ' if is_found else 'MISS'} {'true ' if is_true else 'OTHER'} {found.name:6}"
        shown = re.sub(r"\(unit_\w+\*(\w+)\)", r"\1", law.formula).removeprefix("unit*")
        print(f"{verdict} {times[-1]:4.1f} s  {law.name}: {shown}  ->  {found.formula}", flush=True)
    print(
        f"{tool}: of {len(times)}, {counts[0]} recovered and {counts[1]} in their true form; "
        f"median {np.median(times):.2f} s, mean {np.mean(times):.2f} s"
    )


def noise_of(kind, x, random):
    noise = random.standard_normal(len(x))
    for index in range(1, len(x) if kind == "correlated" else 0):
        noise[index] = 0.6 * noise[index - 1] + 0.8 * noise[index]
    return noise * (x / 5 if kind == "growing" else 1)


def study_noise(runs=20, effort="medium"):
    print("points  noise       constant  line")
    for points in (10, 30, 100, 1000):
        for kind in ("even", "growing", "correlated"):
            x, right = np.linspace(1, 10, points), np.zeros(2)
            for run in range(int(runs)):
                noise = noise_of(kind, x, np.random.default_rng([points, run]))
                for index, y in enumerate([5 + noise, 20 + 3 * x + noise]):
                    formula = fitkit.fit("discover", x, y, effort=effort).details["formula"]
                    right[index] += formula == ("a", "a + b*x")[index]
            print(f"{points:6}  {kind:10}  {right[0] / int(runs):8.0%}  {right[1] / int(runs):4.0%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    study_noise(*sys.argv[2:]) if sys.argv[1] == "noise" else study_laws(*sys.argv[1:])
