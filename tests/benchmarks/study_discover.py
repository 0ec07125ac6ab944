"""How often `discover` recovers a law, and how often noise alone misleads it.

python -m tests.benchmarks.study_discover seen|unseen [fitkit|operon] [EFFORT] [SEED]
python -m tests.benchmarks.study_discover noise [RUNS]
"""

import sys
import time
import warnings

import numpy as np

import fitkit
from fitkit.formula import parse
from tests.benchmarks.laws import HALVES, LAWS

POINTS, NOISE = 200, 0.01


def truth(law, x):
    with np.errstate(all="ignore"):
        return parse(law.formula, declared=[*law.constants, *x]).evaluate(law.constants | x)


def measured(law, seed):
    """Every second law has 1% of each y as its noise, and the others 1% of the spread of y."""
    random = np.random.default_rng([seed, LAWS.index(law)])
    x = {name: random.uniform(*span, POINTS) for name, span in law.ranges.items()}
    exact, is_relative = truth(law, x), LAWS.index(law) % 2 == 0
    y = exact + NOISE * (np.abs(exact) if is_relative else exact.std()) * random.standard_normal(POINTS)
    return x, y, is_relative


def is_recovered(law, x, y, is_relative, predict):
    """Each range is stretched to three times its width: upwards, or both ways if it holds negative values.

    The RMS error there must be within the noise, or three times that of fitting the true form.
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
    wide, exact = {name: column[kept] for name, column in wide.items()}, exact[kept]
    sigma = np.abs(truth(law, x)) if is_relative else None
    form = fitkit.fit(law.formula, x, y, "levenberg_marquardt", sigma, params=law.constants)
    noise = NOISE * (np.sqrt(np.mean(exact**2)) if is_relative else truth(law, x).std())
    with np.errstate(all="ignore"):
        own = truth(law._replace(constants=dict(form.params)), wide)
        allowed = max(noise, 3 * np.sqrt(np.nanmean((own - exact) ** 2)))
        return bool(np.sqrt(np.mean((predict(wide) - exact) ** 2)) <= allowed)


def by_fitkit(x, y, effort):
    fit = fitkit.fit("discover", x, y, effort=effort)
    formula = parse(fit.details["formula"], declared=[*x, *fit.params])
    return formula.text, lambda wide: formula.evaluate(dict(fit.params) | wide)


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
        regressor.get_model_string(regressor.model_)[:60],
        lambda wide: size * regressor.predict(np.column_stack(list(wide.values())) / scales),
    )


def study_laws(half, tool="fitkit", effort="medium", seed=0):
    search, times, recovered = {"fitkit": by_fitkit, "operon": by_operon}[tool], [], 0
    by_fitkit(*measured(HALVES["seen"][0], 0)[:2], "low")  # loads the kernels
    for law in HALVES[half]:
        x, y, is_relative = measured(law, int(seed))
        started = time.process_time()
        formula, predict = search(x, y, effort)
        times.append(time.process_time() - started)
        recovered += (is_found := is_recovered(law, x, y, is_relative, predict))
        print(
            f"{'ok  ' if is_found else 'MISS'} {times[-1]:4.1f} s  {law.name}: {law.formula}  ->  {formula}"
        )
    print(f"{tool}: {recovered} of {len(times)} recovered, median {np.median(times):.2f} s")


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
