"""How often default 95% intervals and bands hold the truth, for counts. Usage: study_counts [RUNS]"""

import sys
import warnings

import numpy as np
from scipy.special import expit

import fitkit

X = np.linspace(0, 4, 60)
DOSES = np.repeat([0.5, 1, 2, 4, 8, 16], 2)
EXPOSURE = np.tile([2.0, 5, 10], 20)
LINE = {"intercept": -1.0, "x": 0.6}
RATE, SHARE = np.exp(-1 + 0.6 * X), expit(-1 + 0.6 * X)
KILLED = DOSES**2 / (9 + DOSES**2)

# The model, x, the true parameters and curve, the options, and a sampler.
CASES = {
    "logistic, 0 or 1": ("linear", X, LINE, SHARE, {"noise": "binomial"}, lambda r: r.random(60) < SHARE),
    "dose_response, 20 trials": (
        "dose_response",
        DOSES,
        {"ec50": 3.0, "hill": 2.0},
        KILLED,
        {"trials": 20},
        lambda r: r.binomial(20, KILLED),
    ),
    "Poisson with exposure": (
        "linear",
        X,
        LINE,
        RATE,
        {"exposure": EXPOSURE},
        lambda r: r.poisson(RATE * EXPOSURE),
    ),
    "negative binomial": (
        "linear",
        X,
        LINE,
        RATE,
        {"exposure": EXPOSURE, "noise": "negative_binomial"},
        lambda r: r.poisson(RATE * EXPOSURE * r.gamma(2.5, 0.4, 60)),
    ),
}


def coverage(case, runs):
    model, x, truth, curve, options, sample = case
    random, held = np.random.default_rng(0), []
    size = options.get("trials", options.get("exposure", 1))
    for _ in range(runs):
        fit = fitkit.fit(model, x, sample(random), **options)
        limits, new = fit.interval(), sample(random) / size
        (low, high), (least, most) = fit.band(x), fit.band(x, kind="prediction")
        held.append(
            [
                *(limits[name][0] <= value <= limits[name][1] for name, value in truth.items()),
                np.mean((low <= curve) & (curve <= high)),
                np.mean((least - 1e-9 <= new) & (new <= most + 1e-9)),
            ]
        )
    return dict(zip([*truth, "confidence band", "prediction band"], np.mean(held, axis=0)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", fitkit.FitWarning)
    for name, case in CASES.items():
        shares = coverage(case, int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
        print(f"{name}: {', '.join(f'{key} {share:.1%}' for key, share in shares.items())}", flush=True)
