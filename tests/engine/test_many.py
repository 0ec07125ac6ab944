"""Many curves at once give what a loop over `fit` gives."""

import pickle

import numpy as np
import pytest
from scipy.optimize import least_squares

import fitkit

DECAY = "a*exp(-k*x) + c"
START = {"a": 2, "k": 1, "c": 0.1}
X = np.linspace(0, 5, 40)


def decays(count, seed=0, rate=None, noise=0.05):
    rng = np.random.default_rng(seed)
    a, k, c = rng.uniform([1, 0.5, 0], [5, 2, 1], (count, 3)).T[:, :, None]
    return a * np.exp(-(rate or k) * X) + c + noise * rng.normal(size=(count, len(X)))


def assert_same_as_loop(fits, loop, rtol=1e-5):
    np.testing.assert_allclose(fits.rss, [fit.rss for fit in loop], rtol=1e-6)
    for name in loop[0].params:
        errors = np.array([fit.stderr[name] for fit in loop])
        np.testing.assert_allclose(fits.stderr[name], errors, rtol=rtol)
        assert (np.abs(fits.params[name] - [fit.params[name] for fit in loop]) <= 1e-3 * errors).all()
        np.testing.assert_allclose(fits.params[name], [fit.params[name] for fit in fits], rtol=1e-12)
    assert list(fits.status) == [fit.status for fit in fits] == [fit.status for fit in loop]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (DECAY, {"solver": "levenberg_marquardt", "params": START}),
        (DECAY, {"solver": "levenberg_marquardt", "params": START | {"c": {"fixed": 0.5}}, "sigma": 0.05}),
        (DECAY, {"solver": "gauss_newton", "params": START, "weights": 1 + X}),
        (DECAY, {}),
        (lambda x, a, k, c: a * np.exp(-k * x) + c, {}),
        ("polynomial", {"degree": 3, "weights": 1 + X}),
        ("linear", {"solver": "qr"}),
        ("a + b*sqrt(x)", {}),
    ],
)
def test_a_batch_equals_a_loop(model, options):
    curves = decays(24)
    fits = fitkit.fit_many(model, X, curves, **options)
    assert_same_as_loop(fits, [fitkit.fit(model, X, y, **options) for y in curves])


@pytest.mark.parametrize("model", ["gaussian + gaussian", "a*sin(w*x + p)", "a*exp(-((x - m)/s)^2)"])
def test_unlike_curves_are_not_left_in_a_neighbours_minimum(model):
    rng = np.random.default_rng(1)
    x = np.linspace(0, 10, 120)

    def peak():
        return rng.uniform(1, 5) * np.exp(-(((x - rng.uniform(1, 9)) / rng.uniform(0.2, 0.6)) ** 2))

    shapes = {"g": lambda: peak() + peak(), "s": lambda: np.sin(rng.uniform(1, 9) * x + rng.uniform(-3, 3))}
    shape = shapes["g"] if "gaussian" in model else shapes["s"] if "sin" in model else peak
    curves = np.array([shape() + 0.05 * rng.normal(size=len(x)) for _ in range(30)])
    assert_same_as_loop(fitkit.fit_many(model, x, curves), [fitkit.fit(model, x, y) for y in curves], 1e-3)


def test_the_number_of_threads_changes_no_bit():
    curves = decays(3000)
    one, two = (fitkit.fit_many(DECAY, X, curves, threads=threads) for threads in (1, 2))
    assert np.array_equal(one.params["k"], two.params["k"])


def test_a_bad_curve_affects_only_itself():
    curves = decays(20)
    expected = fitkit.fit_many(DECAY, X, curves).rss
    curves[3, 6], curves[9] = np.nan, np.inf
    with pytest.warns(fitkit.FitWarning, match="2 of 20 curves"):
        fits = fitkit.fit_many(DECAY, X, curves)
    assert fits.troubled == [3, 9]
    assert fits[3].status == "failed"
    assert "7" in fits[3].reason
    assert np.isnan(fits.params["k"][3])
    np.testing.assert_allclose(np.delete(fits.rss, [3, 9]), np.delete(expected, [3, 9]), rtol=1e-9)
    assert fitkit.fit_many(DECAY, X, curves, missing="drop")[3].n == len(X) - 1


@pytest.mark.parametrize("model", [DECAY, "linear"])
def test_curves_of_different_lengths(model):
    xs = [X[: 20 + index] for index in range(12)]
    ys = [y[: len(x)] for x, y in zip(xs, decays(12))]
    assert_same_as_loop(fitkit.fit_many(model, xs, ys), [fitkit.fit(model, x, y) for x, y in zip(xs, ys)])


def test_each_curve_may_have_its_own_sigma():
    curves = decays(10)
    sigma = np.random.default_rng(0).uniform(0.03, 0.08, curves.shape)
    for model in (DECAY, "linear"):
        loop = [fitkit.fit(model, X, y, sigma=errors) for y, errors in zip(curves, sigma)]
        assert_same_as_loop(fitkit.fit_many(model, X, curves, sigma=sigma), loop)


def test_the_results_own_their_data_and_pickle():
    curves = decays(12)
    fits = fitkit.fit_many(DECAY, X, curves)
    expected = fits.rss[7]
    curves[:] = 0
    assert pickle.loads(pickle.dumps(fits))[7].rss == pytest.approx(expected)


def test_mistakes_common_to_all_curves_are_raised():
    with pytest.raises(fitkit.FitError, match="40 curves by 12 points"):
        fitkit.fit_many(DECAY, X, decays(12).T)
    with pytest.raises(fitkit.FitError, match="linear in its parameters"):
        fitkit.fit_many(DECAY, X, decays(12), solver="qr")
    with pytest.raises(fitkit.FitError, match="'kk'.*Did you mean 'k'"):
        fitkit.fit_many(DECAY, X, decays(12), shared=["kk"])


def joint_by_scipy(curve, curves, start):
    """The shared parameter first, then two of each curve's own."""

    def residuals(values):
        return (curve(values[0], *values[1:].reshape(-1, 2).T[:, :, None]) - curves).ravel()

    result = least_squares(residuals, start, jac="cs", xtol=1e-15, ftol=1e-15, gtol=1e-15)
    variance = 2 * result.cost / (curves.size - len(start))
    return result.x, np.sqrt(variance * np.linalg.inv(result.jac.T @ result.jac).diagonal())


@pytest.mark.parametrize(
    ("model", "names", "curve"),
    [
        (DECAY, ("k", "a", "c"), lambda k, a, c: a * np.exp(-k * X) + c),
        (DECAY, ("c", "a", "k"), lambda c, a, k: a * np.exp(-k * X) + c),
        ("polynomial", ("c1", "c0", "c2"), lambda c1, c0, c2: c0 + c1 * X + c2 * X**2),
    ],
)
def test_shared_parameters_match_one_big_fit(model, names, curve):
    curves = decays(6, rate=1.3)
    fits = fitkit.fit_many(model, X, curves, shared=[names[0]])
    values, errors = joint_by_scipy(curve, curves, np.ones(13))
    assert set(fits.status) == {"converged"}
    assert fits[0].dof == curves.size - 13
    for found, expected in ((fits.params, values), (fits.stderr, errors)):
        np.testing.assert_allclose(found[names[0]], expected[0], rtol=1e-5)
        np.testing.assert_allclose(found[names[1]], expected[1::2], rtol=1e-5)
        np.testing.assert_allclose(found[names[2]], expected[2::2], rtol=1e-5)


def test_sharing_everything_is_one_fit_of_all_points():
    curves = decays(4)
    together = fitkit.fit(DECAY, np.tile(X, 4), curves.ravel())
    fit = fitkit.fit_many(DECAY, X, curves, shared=["a", "k", "c"])[2]
    assert fit.params == pytest.approx(together.params, rel=1e-6)
    assert fit.stderr == pytest.approx(together.stderr, rel=1e-6)


def test_a_curve_too_short_to_stand_alone_borrows_the_shared_parameter():
    curves = list(decays(5, rate=1.3, noise=1e-4))
    xs = [X] * 4 + [X[::20]]
    fits = fitkit.fit_many(DECAY, xs, [*curves[:4], curves[4][::20]], shared="k")
    assert fits[4].status == "converged"
    assert fits[4].predict(X) == pytest.approx(curves[4], abs=2e-3)


def test_a_shared_parameter_that_the_others_absorb_gets_no_error():
    fits = fitkit.fit_many("a*exp(-k*x + s) + c", X, decays(4), shared=["s"])
    assert np.isnan([fits[0].stderr["s"], fits[0].stderr["a"]]).all()
    assert np.isfinite(fits[0].stderr["k"])


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"noise": "poisson"}, {"noise": "ar1"}])
def test_sharing_under_other_objectives(options):
    curves = np.random.default_rng(0).poisson(100 * decays(8, rate=1.3, noise=0))
    fit = fitkit.fit_many(DECAY, X, curves, shared="k", **options)[0]
    assert fit.status == "converged"
    assert abs(fit.params["k"] - 1.3) < 4 * fit.stderr["k"] < 0.3


def test_a_shared_fit_is_saved_with_its_joint_errors(tmp_path):
    fit = fitkit.fit_many(DECAY, X, decays(5, rate=1.3), shared="k")[1]
    fit.save(tmp_path / "fit.json")
    loaded = fitkit.load(tmp_path / "fit.json")
    assert loaded.interval() == fit.interval()
    assert np.array_equal(loaded.band(X), fit.band(X))


@pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
def test_rising_and_falling_doses_keep_the_meaning_of_top_and_bottom():
    rng = np.random.default_rng(0)
    doses = np.geomspace(0.01, 100, 16)
    hills = rng.choice([-1.2, 1.2], (24, 1))
    plate = 5 + 95 / (1 + (rng.uniform(0.5, 2, (24, 1)) / doses) ** hills) + rng.normal(0, 1, (24, 16))
    fits = fitkit.fit_many("dose_response", doses, plate)
    assert (fits.params["top"] > fits.params["bottom"]).all()
    assert (np.sign(fits.params["hill"]) == np.sign(hills[:, 0])).all()


def bends(x, count, seed):
    rng = np.random.default_rng(seed)
    return rng.uniform(1, 3, (count, 1)) * np.abs(x - 2.5) + rng.normal(0, 0.7, (count, len(x)))


def least_with_bend_at(x, curves, place):
    design = np.column_stack([x**0, x, np.maximum(x - place, 0)])
    return np.linalg.lstsq(design, curves.T)[1]


BEND = "c + a*x + b*max(x - m, 0)"


@pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
def test_each_kinked_curve_gets_its_own_best_minimum():
    x, curves = X[::2], bends(X[::2], 24, 0)
    assert fitkit.fit_many(BEND, x, curves).rss == pytest.approx([fitkit.fit(BEND, x, y).rss for y in curves])


@pytest.mark.parametrize("seed", range(8))
def test_a_shared_bend_is_the_best_of_all_places(seed):
    x, curves = np.linspace(0, 5, 21), bends(np.linspace(0, 5, 21), 4, seed)
    fits = fitkit.fit_many(BEND, x, curves, shared="m")
    least = min(least_with_bend_at(x, curves, place).sum() for place in np.arange(150, 350) / 100)
    assert set(fits.status) == {"converged"}
    assert fits.rss.sum() <= least * (1 + 1e-9)


def test_curves_that_are_all_too_short_alone_can_share():
    xs = [np.array([0.0, end]) for end in (0.5, 1, 2, 3, 5)]
    curves = [height * np.exp(-0.8 * x) + 1 for height, x in enumerate(xs, 1)]
    fits = fitkit.fit_many(DECAY, xs, curves, shared=["k", "c"])
    assert fits[2].params == pytest.approx({"a": 3, "k": 0.8, "c": 1})


@pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
@pytest.mark.parametrize("seed", range(4))
def test_curves_with_wild_values_alone_do_not_lead_a_shared_fit_astray(seed):
    doses, midpoints = 1e-3 * 3.0 ** np.arange(9), np.array([0.02, 0.3, 5, 10, 15, 20])

    def curves(values):
        return values[0] + (values[1] - values[0]) / (1 + (values[3:, None] / doses) ** values[2])

    truth = np.array([0, 100, 1.1, *midpoints])
    plate = curves(truth) + np.random.default_rng(seed).normal(0, 4, (6, 9))
    fits = fitkit.fit_many("dose_response", doses, plate, shared=["bottom", "top", "hill"])
    joint = least_squares(lambda values: (curves(values) - plate).ravel(), truth, x_scale="jac")
    assert fits.rss.sum() == pytest.approx(2 * joint.cost, rel=1e-6)


@pytest.mark.parametrize("common", [0, 1])
def test_either_of_two_like_terms_can_be_the_shared_one(common):
    rates = np.array([[0.4, 0.2, 0.3], [4, 3, 6]])
    rates[common] = rates[common, 0]
    curves = (2 * np.exp(-rates[:, :, None] * X)).sum(axis=0)
    fits = fitkit.fit_many("a*exp(-k*x) + b*exp(-l*x)", X, curves, shared="k")
    assert fits.params["k"] == pytest.approx(rates[common])
    assert fits.params["l"] == pytest.approx(rates[1 - common])


@pytest.mark.parametrize("size", [1e-12, 1, 1e12])
def test_a_redundant_shared_parameter_gets_no_error_at_any_size(size):
    curves, params = decays(4, rate=1.2), {"a": 1 / size, "b": size, "k": 1, "c": 0}
    with pytest.warns(fitkit.FitWarning, match="cannot determine a and b"):
        fits = fitkit.fit_many("a*b*exp(-k*x) + c", X, curves, shared=["b", "k"], params=params)
    assert np.isnan([fits.stderr["a"], fits.stderr["b"]]).all()
    assert fits.stderr["k"] == pytest.approx(fitkit.fit_many(DECAY, X, curves, shared="k").stderr["k"])


def test_none_shares_nothing():
    assert np.ptp(fitkit.fit_many(DECAY, X, decays(2), shared=None).params["k"]) > 0


@pytest.mark.parametrize("model", ["a*exp(-k/x) + b + m*x", "a*exp(-k*x) + b*exp(-m*x)"])
def test_terms_that_can_share_a_shape_are_searched_for_each_curve(model):
    rng = np.random.default_rng(1)
    x = np.linspace(0.1, 8, 10)
    truths = dict(zip("abkm", np.exp(rng.normal(0, 0.6, (4, 40, 1)))))
    curves = fitkit.formula.parse(model).evaluate(truths | {"x": x})
    curves += np.ptp(curves, axis=1, keepdims=True) * 0.02 * rng.normal(size=curves.shape)
    expected = [fitkit.fit(model, x, y).rss for y in curves]
    np.testing.assert_allclose(fitkit.fit_many(model, x, curves).rss, expected, rtol=1e-6)
