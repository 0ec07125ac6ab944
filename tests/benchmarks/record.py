"""Hold a change to the results and times of a wide set of fits.

python -m tests.benchmarks.record BEFORE.json, then the change, then the same with AFTER.json BEFORE.json.
"""

import json
import sys
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import fitkit
from fitkit.data.categories import with_labels
from tests.engine import routes

TOLERANCE = 1e-9
X = np.linspace(0.5, 10, 48)
LOSSES, NOISES = ("squared", "absolute", "huber", "cauchy"), ("normal", "poisson", "proportional", "ar1")
DECAY = "a*exp(-k*x) + c"
SHAPES = {
    "exponential_decay": 90 * np.exp(-0.5 * X) + 20,
    "exponential_growth": 5 * np.exp(0.3 * X) + 10,
    "double_exponential": 300 * np.exp(-2 * X) + 80 * np.exp(-0.2 * X) + 10,
    "power_law": 12 * X**0.8,
    "logarithm": 30 + 14 * np.log(X),
    "logistic": 90 / (1 + np.exp(5 - X)),
    "dose_response": 10 + 80 / (1 + (X / 3) ** 2),
    "gompertz": 80 * np.exp(-np.exp(2 - 0.7 * X)),
    "weibull": 80 * (1 - np.exp(-((X / 4) ** 2))),
    "michaelis_menten": 90 * X / (2 + X),
    "hill": 90 * X**2 / (9 + X**2),
    "arrhenius": 200 * np.exp(-4 / X),
    "gaussian": 70 * np.exp(-((X - 5) ** 2) / 2),
    "lorentzian": 70 / (1 + (X - 5) ** 2),
    "pseudo_voigt": 40 / (1 + (X - 5) ** 2) + 40 * np.exp(-0.693 * (X - 5) ** 2),
    "sine": 40 + 20 * np.sin(2 * X + 1),
    "damped_sine": 40 + 30 * np.exp(-0.2 * X) * np.sin(3 * X),
    "gaussian + linear": 70 * np.exp(-((X - 5) ** 2) / 2) + 2 * X + 10,
}
KINKED = 20 + 9 * np.abs(X - 4)


def traced(x, a, k, c):
    return a * np.exp(-k * x) + c


def opaque(x, a, k, c):
    return a * np.exp(-k * np.array(x.tolist())) + c


def noisy(mean, noise="normal", seed=0):
    random = np.random.default_rng(seed)
    if noise == "poisson":
        return random.poisson(mean) * 1.0
    draws = random.normal(size=mean.shape)
    if noise == "ar1":
        for index in range(1, mean.shape[-1]):
            draws[..., index] += 0.6 * draws[..., index - 1]
    return mean * (1 + 0.04 * draws) if noise == "proportional" else mean + draws


def figures(fit, methods=("auto",)):
    found = {name: getattr(fit, name) for name in ("status", "rss", "cost", "dof", "aic", "aicc", "bic")}
    found |= {"params": fit.params, "stderr": fit.stderr, "derived": fit.derived, "warnings": fit.warnings}
    found["scores"] = [entry["score"] for entry in fit.details.get("scores", ())]
    if fit.status == "converged" and fit.params:
        x = with_labels(fit.data, fit.data.x[:, 3::20][:, :4])
        for method in methods:
            found[f"interval {method}"] = fit.interval(method=method, resamples=60)
            for kind in ("confidence", "prediction"):
                found[f"{kind} {method}"] = np.array(fit.band(x, 0.9, kind, method, resamples=60)).tolist()
        found["findings"] = [finding.message for finding in fit.diagnose()]
    return found


def one(model, x, y, methods=("auto",), **options):
    return lambda: fitkit.fit(model, x, y, **options), lambda fit: figures(fit, methods)


def many(model, y, **options):
    def read(fits):
        whole = {
            name: {k: v.tolist() for k, v in getattr(fits, name).items()} for name in ("params", "stderr")
        }
        return whole | {"rss": fits.rss.tolist(), "last": figures(fits[-1], ("wald",))}

    return lambda: fitkit.fit_many(model, X, y, threads=1, **options), read


def last_figures(result):
    fit = result if isinstance(result, fitkit.Fit) else result[-1]
    return figures(fit, ("wald",)) if fit.n else fit.reason


def cases():
    """Each is a name, the call to time, and what to read from its result."""
    every, decay = ("wald", "profile", "bootstrap"), SHAPES["exponential_decay"]
    sigma, start = np.linspace(0.5, 2, len(X)), {"a": 70, "k": 0.7, "c": 15}
    for name, mean in SHAPES.items():
        yield name, *one(name, X, noisy(mean))
    families = {
        "formula": (DECAY, decay, {"derived": {"area": "a/k"}}),
        "traced": (traced, decay, {}),
        "opaque": (opaque, decay, {"params": start, "solver": "levenberg_marquardt"}),
        "polynomial": ("polynomial", 20 + X + X**2, {"degree": 2}),
        "two segments": ("piecewise", KINKED, {"segments": 2}),
    }
    for (family, (model, mean, options)), loss, noise in product(families.items(), LOSSES, NOISES):
        methods = every if loss == "squared" or noise == "normal" else ("wald",)
        asked = options | {"loss": loss, "noise": noise}
        yield f"{family} {loss} {noise}", *one(model, X, noisy(mean, noise), methods, **asked)
    for (family, (model, mean, options)), weighing in product(families.items(), ("sigma", "weights")):
        asked = options | {weighing: sigma, "noise": "normal"}
        yield f"{family} {weighing}", *one(model, X, noisy(mean), every, **asked)
    for solver in ("auto", "levenberg_marquardt", "gauss_newton", "curve_fit", "nelder_mead"):
        yield f"started {solver}", *one(DECAY, X, noisy(decay), solver=solver, params=start)
    yield "opaque unstarted", *one(opaque, X, noisy(decay))
    yield "bounded", *one(DECAY, X, noisy(decay), every, params={"c": {"max": 19}})
    yield "fixed", *one(DECAY, X, noisy(decay), every, params={"c": {"fixed": 20}})
    yield "redundant", *one("a*b*x + c", X, noisy(X))
    for loss, noise in [*product(LOSSES, ["normal"]), *product(["squared"], NOISES[1:])]:
        asked = {"segments": "auto", "max_segments": 4, "loss": loss, "noise": noise}
        yield f"choice {loss} {noise}", *one("piecewise", X, noisy(KINKED, noise), ("wald",), **asked)
    for criterion in ("bic", "aicc", "cv"):
        yield f"choice {criterion}", *one("piecewise", X, noisy(KINKED, "ar1"), criterion=criterion)
    yield "jump", *one("piecewise", X, noisy(KINKED + 30 * (X > 4)), segments=2, continuous=False)
    yield "convex", *one("piecewise", X, noisy(KINKED), segments=3, shape="convex")
    table = np.random.default_rng(1).uniform(size=(300, 2))
    plane = noisy(30 * np.abs(table[:, 0] - 0.5) + 9 * table[:, 1])
    for name in ("linear", "surface", "linear_tree"):
        yield name, *one(name, table, plane)
    long = np.linspace(0.5, 10, 100_000)
    yield "long formula", *one(DECAY, long, noisy(90 * np.exp(-0.5 * long) + 20))
    yield "long polynomial", *one("polynomial", long, noisy(long**2), degree=3)

    stack = np.linspace(0.7, 1.3, 40)[:, None] * decay
    for model, noise in product((DECAY, "exponential_decay", "polynomial"), ("normal", "poisson")):
        yield f"batch {model} {noise}", *many(model, noisy(stack, noise), noise=noise)
    yield "batch started", *many(DECAY, noisy(stack), params=start, solver="levenberg_marquardt")
    yield "batch huber", *many(DECAY, noisy(stack[:9]), loss="huber")
    for loss, noise in [("huber", "normal"), ("cauchy", "normal"), *product(["squared"], NOISES)]:
        yield (
            f"shared {loss} {noise}",
            *many(DECAY, noisy(stack[::8], noise), shared="k", loss=loss, noise=noise),
        )
    yield "shared by many", *many(DECAY, noisy(np.tile(stack, (8, 1))), shared=["k"], sigma=sigma)
    yield "shared wholly", *many(DECAY, noisy(stack[:3]), shared=["a", "k", "c"])
    yield "shared opaque", *many(opaque, noisy(stack[:3]), shared="k", params=start)
    yield "shared slope", *many("linear", noisy(stack[:5]), shared="x")
    yield "shared break", *many("piecewise", noisy(np.tile(KINKED, (4, 1))), shared="break1", segments=2)

    for (name, case), route in product(
        routes.cases().items(), (routes.shared, routes.grouped, routes.in_parts)
    ):
        yield f"route {route.__name__} {name}", partial(route, case), last_figures

    for criterion, noise in product(("aicc", "bic", "cv"), ("normal", "poisson")):
        y = noisy(decay, noise)
        yield (
            f"rank {criterion} {noise}",
            lambda y=y, by=criterion, noise=noise: fitkit.rank(
                [fitkit.fit(model, X, y, noise=noise) for model in (DECAY, "polynomial", "power_law")], by
            ),
            lambda ranking: {entry.label: entry.score for entry in ranking},
        )
    for noise in NOISES:
        yield (
            f"breakpoint test {noise}",
            lambda noise=noise: fitkit.fit("linear", X, noisy(40 + np.abs(X - 4), noise), noise=noise),
            lambda fit: list(fit.test_breakpoint()),
        )


def timed(call):
    """The result and the least processor time of a few calls."""
    times, began = [], time.process_time()
    while len(times) < 2 or (time.process_time() - began < 0.05 and len(times) < 200):
        before = time.process_time()
        result = call()
        times.append(time.process_time() - before)
    return result, min(times)


def differences(new, old, place):
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        for key in old:
            yield from differences(new[key], old[key], f"{place}/{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(new, old):
            yield from differences(*pair, place)
    elif isinstance(old, float) and isinstance(new, float):
        if not np.isclose(new, old, TOLERANCE, 0, equal_nan=True):
            yield place, f"{old:.12g} became {new:.12g}"
    elif new != old:
        yield place, f"{str(old)[:150]} became {str(new)[:150]}"


def main(path, earlier=None):
    warnings.simplefilter("ignore")
    record = {}
    for name, call, read in cases():
        try:
            result, seconds = timed(call)
            before = time.process_time()
            record[name] = {
                "found": read(result),
                "seconds": seconds,
                "reading": time.process_time() - before,
            }
        except fitkit.FitError as error:
            record[name] = {"found": str(error), "seconds": 1.0, "reading": 1.0}
    Path(path).write_text(json.dumps(record))
    if earlier:
        new, old = (json.loads(Path(one).read_text()) for one in (path, earlier))
        for name in old:
            changes = dict(differences(new[name]["found"], old[name]["found"], name))
            for place in list(changes)[:3]:
                print(f"{place}: {changes[place]}")
        for figure in ("seconds", "reading"):
            ratios = {name: new[name][figure] / old[name][figure] for name in old}
            slowest = ", ".join(f"{name} {ratios[name]:.2f}" for name in sorted(ratios, key=ratios.get)[-8:])
            print(f"{figure}, now over before: median {np.median([*ratios.values()]):.2f}; {slowest}")


if __name__ == "__main__":
    main(*sys.argv[1:])
