"""Intervals of curves with shared parameters, against one flat problem in SciPy."""

import numpy as np
import pytest
from scipy.optimize import brentq, least_squares
from scipy.stats import t as student

import fitkit

DECAY = "a*exp(-k*x)"
X = np.linspace(0, 4, 7)


def curves(count):
    random = np.random.default_rng(count)
    return random.uniform(2, 4, (count, 1)) * np.exp(-0.9 * X) + random.normal(0, 0.25, (count, len(X)))


def flat_profile(Y, fits, index):
    """The limits of entry `index` of (k, a1, a2, ...), each by a fit of all the rest."""
    best = np.array([fits[0].params["k"], *fits.params["a"]])

    def cost(place):
        def residuals(rest):
            every = np.insert(rest, index, place)
            return (every[1:, None] * np.exp(-every[0] * X) - Y).ravel()

        return 2 * least_squares(residuals, np.delete(best, index), xtol=1e-13, ftol=1e-13).cost

    dof, centre = Y.size - len(best), best[index]
    ceiling = cost(centre) * (1 + student.ppf(0.975, dof) ** 2 / dof)
    return [brentq(lambda place: cost(place) - ceiling, centre, centre * far, xtol=1e-7) for far in (0.3, 3)]


@pytest.mark.parametrize("count", [3, 35])
def test_profiles_are_those_of_the_flat_problem(count):
    Y = curves(count)
    fits = fitkit.fit_many(DECAY, X, Y, shared="k", noise="normal", derived={"life": "1/k"})
    found = fits[1].interval(method="profile")
    assert found["k"] == pytest.approx(flat_profile(Y, fits, 0), rel=2e-4)
    assert found["a"] == pytest.approx(flat_profile(Y, fits, 2), rel=2e-4)
    assert found["life"] == pytest.approx([1 / found["k"][1], 1 / found["k"][0]])
    assert fits[0].interval(method="profile")["k"] == pytest.approx(found["k"], rel=1e-4)


@pytest.mark.parametrize(("model", "shared"), [("linear", "x"), ("a + b*x", "b")])
def test_a_linear_profile_is_walds(model, shared):
    fit = fitkit.fit_many(model, X, curves(4), shared=shared, noise="normal")[2]
    for name, ends in fit.interval(method="profile").items():
        assert ends == pytest.approx(fit.interval(method="wald")[name], rel=1e-3)


@pytest.mark.parametrize("options", [{"noise": "normal"}, {"noise": "poisson"}, {"loss": "huber"}])
def test_the_bootstrap_refits_all_the_curves(options):
    mean = np.array([[300], [500], [400], [700]]) * np.exp(-0.5 * np.linspace(0, 4, 20))
    random = np.random.default_rng(0)
    Y = random.poisson(mean) if options.get("noise") == "poisson" else random.normal(mean, 10)
    fits = fitkit.fit_many(DECAY, np.linspace(0, 4, 20), Y, shared="k", **options)
    first, last = (fit.interval(method="bootstrap", resamples=200) for fit in fits[::3])
    assert first["k"] == last["k"]
    for name, ends in last.items():
        assert np.ptp(ends) == pytest.approx(np.ptp(fits[3].interval(method="wald")[name]), rel=0.25)
    low, high = fits[0].band(1.0, method="bootstrap", resamples=200)
    assert low < fits[0].predict(1.0) < high


def test_a_shared_breakpoint_has_one_profile():
    x = np.linspace(0, 10, 25)
    Y = np.array([[1], [2], [3]]) * np.abs(x - 4.1) + np.random.default_rng(0).normal(0, 0.5, (3, 25))
    fits = fitkit.fit_many("piecewise", x, Y, shared="break1", segments=2)
    ends = fits[0].interval(method="profile")["break1"]
    assert ends == pytest.approx(fits[2].interval(method="profile")["break1"], abs=0.01)
    assert ends == pytest.approx(fits[0].interval(method="wald")["break1"], abs=0.1)


def test_a_loaded_curve_says_why_it_cannot_be_profiled(tmp_path):
    fit = fitkit.fit_many(DECAY, X, curves(3), shared="k")[0]
    fit.save(tmp_path / "fit.json")
    loaded = fitkit.load(tmp_path / "fit.json")
    assert loaded.interval(method="wald") == fit.interval(method="wald")
    with pytest.raises(fitkit.FitError, match="only its own curve's data"):
        loaded.interval(method="profile")


def test_a_rate_shared_by_curves_of_unlike_noise_has_the_sandwich_error(tmp_path):
    x, sigmas = np.linspace(0, 1, 400), np.array([[0.01], [0.02], [1.0]])
    spans = np.array([[1.0], [1.0], [5.0]])
    y = 2 * spans * x + sigmas * np.random.default_rng(0).normal(size=(3, 400))
    fits = fitkit.fit_many("a + b*x", list(spans * x), list(y), shared="b")
    spreads = spans**2 * ((x - x.mean()) ** 2).sum()
    low, high = fits[0].interval()["b"]
    assert (high - low) / 2 == pytest.approx(
        1.96 * (spreads * sigmas**2).sum() ** 0.5 / spreads.sum(), rel=0.1
    )
    assert "unequal_curves" in fits[0].details["intervals_allow_for"]
    fits[0].save(tmp_path / "fit.json")
    loaded = fitkit.load(tmp_path / "fit.json")
    assert loaded.band(0.5, kind="prediction") == pytest.approx(fits[0].band(0.5, kind="prediction"))
    assert loaded.band(0.5, kind="prediction")[1] - loaded.predict(0.5) < 0.1
    assert fits[0].interval(method="profile")["b"] == pytest.approx((low, high), rel=1e-4)


def test_compare_allows_for_counts_that_scatter_too_much():
    x, generator = np.linspace(0, 1, 60), np.random.default_rng(0)
    counts = generator.negative_binomial(5, 0.1, (60, 60))
    pairs = (
        [fitkit.fit("polynomial", x, y, degree=degree, noise="poisson") for degree in (0, 1)] for y in counts
    )
    assert sum(fitkit.compare(*pair).p_value < 0.05 for pair in pairs) <= 7
