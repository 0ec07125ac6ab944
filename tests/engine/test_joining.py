"""What must be settled once for all the curves of a fit: axes, units, origins, levels and limits."""

import numpy as np
import pandas as pd
import pint
import pytest
from scipy.signal import lfilter

import fitkit
from fitkit.core.splitting import split
from fitkit.plugin import Curve, Model, Problem

UNITS = pint.UnitRegistry()
X = np.linspace(0.2, 6, 12)
DECAY = "a*exp(-k*x)"


def noise(*shape, size=0.01):
    return np.random.default_rng(0).normal(0, size, shape)


@pytest.mark.parametrize("shared", [(), "k"])
def test_dates_of_all_the_curves_lie_on_one_axis(shared):
    days = [np.linspace(0, 10, 21), np.linspace(0, 3, 13)]
    dates = [list(pd.Timestamp("2024-03-01") + pd.to_timedelta(own, "D")) for own in days]
    ys = [3 * np.exp(-0.4 * own) + noise(len(own)) for own in days]
    fits = fitkit.fit_many(DECAY, dates, ys, shared=shared)
    assert fits.params["k"] == pytest.approx(0.4, rel=0.02)
    assert fits[1].predict(dates[1][-1]) == pytest.approx(3 * np.exp(-1.2), rel=0.02)
    joint = fitkit.fit_joint(
        {label: {"model": DECAY, "x": x, "y": y} for label, x, y in zip("pq", dates, ys)}
    )
    assert joint.params["k"] == pytest.approx(0.4, rel=0.02)
    assert joint.predict({"x": dates[1][-1], "part": "q"}) == pytest.approx(3 * np.exp(-1.2), rel=0.02)


def test_dates_beside_numbers_are_refused():
    with pytest.raises(fitkit.FitError, match="dates for some curves and numbers for others"):
        fitkit.fit_many(DECAY, [pd.date_range("2024-03-01", periods=11), X], [X[:11], X])


def test_parts_are_put_in_one_unit():
    y = 3 * np.exp(-0.4 * X) + noise(2, 12)
    plain = fitkit.fit_joint(
        {label: {"model": DECAY, "x": X, "y": own, "sigma": 0.01} for label, own in zip("pq", y)}
    )
    fit = fitkit.fit_joint(
        {
            "p": {"model": DECAY, "x": X * UNITS.minute, "y": y[0] * UNITS.volt, "sigma": 0.01},
            "q": {
                "model": DECAY,
                "x": {"t": 60 * X * UNITS.second},
                "y": 1e3 * y[1] * UNITS.mV,
                "sigma": 10.0,
            },
        }
    )
    assert (fit.params, fit.stderr) == (pytest.approx(plain.params), pytest.approx(plain.stderr))
    at = {"x": 0.0, "t": 1 * UNITS.hour, "part": "q"}
    assert fit.predict(at) == pytest.approx(plain.predict({"x": 60.0, "part": "q"}))


def test_an_error_in_x_follows_its_curve_into_the_common_unit():
    y, sigma = 3 * np.exp(-0.4 * X) + noise(12), np.full((2, 12), 0.01)
    fits = fitkit.fit_many(
        DECAY, [X * UNITS.minute, 60 * X * UNITS.second], [y, y], sigma=sigma, sigma_x=sigma * [[1], [60]]
    )
    assert fits.stderr["k"][1] == pytest.approx(fits.stderr["k"][0])


def test_parts_that_share_an_amplitude_have_one_origin():
    parts = {
        str(first): {
            "model": "exponential_decay",
            "x": first + X,
            "y": 1 + 5 * np.exp(-0.4 * (first - 2000 + X)) + noise(12),
        }
        for first in (2000, 2002)
    }
    fit = fitkit.fit_joint(parts)
    assert fit.rss < 24 * 0.01**2
    assert fit.predict({"x": 2003.0, "part": "2002"}) == pytest.approx(1 + 5 * np.exp(-1.2), rel=0.01)


@pytest.mark.parametrize("models", [("a[g] + k*x",) * 2, ("a[g] + k*x", "b[g] + k*x"), ("linear",) * 2])
def test_each_part_keeps_its_own_levels(models, tmp_path):
    heights = {"A": 1.0, "B": 2.0, "C": 5.0}
    parts = {
        levels: {
            "model": model,
            "x": {"x": np.tile(X, 2), "g": np.repeat(list(levels), 12)},
            "y": np.repeat([heights[level] for level in levels], 12) + np.tile(X, 2) + noise(24),
        }
        for levels, model in zip(("AB", "BC"), models)
    }
    fit = fitkit.fit_joint(parts)
    fit.save(tmp_path / "fit.json")
    at = {"x": 0.0, "g": list("ABBC"), "part": ["AB", "AB", "BC", "BC"]}
    for one in (fit, fitkit.load(tmp_path / "fit.json")):
        assert one.predict(at) == pytest.approx([1, 2, 2, 5], abs=0.02)
        assert not one.warnings and np.isfinite(one.band(at)).all()
    exported = {}
    exec(fit.export("python"), exported)
    function = next(one for name, one in exported.items() if callable(one) and name[0] != "_")
    assert function(np.zeros(4), np.array(at["g"]), np.array(at["part"])) == pytest.approx(fit.predict(at))


@pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
@pytest.mark.parametrize("own", [{"fixed": 0.3}, {"max": 0.3}])
@pytest.mark.parametrize("whole", [{"k": 0.2}, {"k": 1.0}, {"*": {"min": 0}}])
def test_what_the_whole_says_of_a_parameter_leaves_a_parts_limits(own, whole):
    y = 3 * np.exp(-0.4 * X) + noise(2, 12)
    parts = {
        "p": {"model": DECAY, "x": X, "y": y[0], "params": {"k": own}},
        "q": {"model": DECAY, "x": X, "y": y[1]},
    }
    assert fitkit.fit_joint(parts, params=whole).params["k"] == pytest.approx(0.3)


def test_a_control_of_one_row_holds_the_shared_level(shared_data):
    groups = dict(list(pd.read_csv(shared_data("field") / "methionine.csv").groupby("product")))
    xs, ys = ([group[name].to_numpy() for group in groups.values()] for name in ("dose", "gain"))
    with pytest.warns(fitkit.FitWarning, match="cannot determine d and e"):
        fits = fitkit.fit_many("c + (d - c)*x/(e + x)", xs, ys, shared="c")
    assert set(fits.status) == {"converged"} and fits.troubled == [list(groups).index("control")]
    assert fits.params["c"] == pytest.approx(1451.99, abs=0.01)
    assert fits.stderr["c"] == pytest.approx(10.96, abs=0.01)


@pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
@pytest.mark.parametrize(
    ("model", "shared"),
    [
        ({"name": "polynomial", "degree": 2}, ["c1", "c2"]),
        ("exponential_decay", ["rate", "offset"]),
        ({"name": "piecewise", "segments": 2}, ["slope1", "slope2", "break1"]),
    ],
)
def test_a_curve_of_one_point_takes_its_shape_from_the_others(model, shared):
    y = 3 * np.exp(-0.4 * X) + noise(2, 12)
    fits = fitkit.fit_many(model, [X, X, X[3:4]], [*y, np.array([2.5])], shared=shared)
    assert set(fits.status) == {"converged"} and fits[2].predict(X[3]) == pytest.approx(2.5)


def test_a_tie_keeps_the_blocks():
    y = np.random.default_rng(1).uniform(2, 4, (100, 1)) * np.exp(-0.7 * X) + 1.4 + noise(100, 12)
    table = {"x": np.tile(X, 100), "g": np.repeat(np.arange(100), 12)}
    written = fitkit.fit("a[g]*exp(-k*x) + 2*k", table, y.ravel())
    for formula, name in (("a[g]*exp(-k*x) + c", "c"), ("a[g]*exp(-k*x) + c[g]", "c[*]")):
        fit = fitkit.fit(formula, table, y.ravel(), params={name: {"equals": "2*k"}})
        assert (fit.params["k"], fit.stderr["k"]) == pytest.approx((written.params["k"], written.stderr["k"]))
        assert len(split(fit.estimate.problem).groups) == 1


def test_a_tie_may_follow_another_level():
    y = np.array([[2.0], [4.0], [5.0]]) * np.exp(-0.7 * X) + noise(3, 12)
    table = {"x": np.tile(X, 3), "g": np.repeat(list("ABC"), 12)}
    fit = fitkit.fit("a[g]*exp(-k*x)", table, y.ravel(), params={"a[B]": {"equals": "2*a[A]"}})
    flags = {"x": table["x"], "c": 1.0 * (table["g"] == "C"), "times": np.repeat([1.0, 2.0, 0.0], 12)}
    written = fitkit.fit("(a*times + b*c)*exp(-k*x)", flags, y.ravel())
    assert (fit.params["a[B]"], fit.stderr["a[B]"]) == pytest.approx(
        (2 * written.params["a"], 2 * written.stderr["a"])
    )


def test_four_widths_can_be_tied(shared_data):
    x, y = pd.read_csv(shared_data("field") / "gold_xps.csv").to_numpy().T
    params = {f"peak{number}_gamma": {"equals": "peak1_gamma"} for number in (2, 3, 4)}
    free = fitkit.fit(
        "peaks", x, y, shape="voigt", count=4, baseline="linear", noise="poisson", params=params
    )
    assert free.status == "converged" and np.isfinite(list(free.stderr.values())).all()
    for first, second in ((1, 3), (2, 4)):
        params[f"peak{second}_centre"] = {"equals": f"peak{first}_centre + 3.67"}
        params[f"peak{first}_area"] = {"equals": f"0.75*peak{second}_area"}
    fit = fitkit.fit("peaks", x, y, shape="voigt", count=4, baseline="linear", noise="poisson", params=params)
    assert fit.status == "converged" and fit.cost > free.cost
    assert (fit.derived["peak1_gamma"], fit.cost) == pytest.approx((0.1925, 5396.9), rel=3e-4)


@pytest.mark.parametrize("route", ["grouped", "shared"])
def test_no_series_runs_from_one_level_into_the_next(route):
    draws = np.random.default_rng(0).normal(size=(400, 3)) * [1, 0.6, 0.6]
    x = np.arange(1200.0).reshape(400, 3)
    y = 0.01 * x + lfilter([1], [1, -0.8], draws)
    if route == "shared":
        fit = fitkit.fit_many("a + b*x", x, y, shared=["a", "b"], noise="ar1")[0]
    else:
        table = {"x": x.ravel(), "g": np.repeat([f"g{number}" for number in range(400)], 3)}
        fit = fitkit.fit("linear", table, y.ravel(), terms=["x"], noise="ar1")
    assert fit.details["lag1_correlation"] == pytest.approx(0.8, abs=0.04)


class Wary(Curve):
    names, pointwise = ("a",), True

    def predict(self, x, values):
        return values[0] * x[0]

    def jacobian(self, x, values, wanted):
        return x[:1]

    def linear_in(self, wanted):
        return True

    def warnings(self, values, data):
        return ["It falls."] * bool(values[0] < 0)


class WaryModel(Model):
    name, depends_on_data, depends_on_y = "wary", False, False

    def curve(self, data):
        return Wary()


@pytest.mark.parametrize("count", [4, 12])
def test_troubled_lists_the_curves_own_warnings(count):
    y = np.resize([1, 1, -1], count)[:, None] * X + noise(count, 12)
    with pytest.warns(fitkit.FitWarning, match="It falls"):
        assert fitkit.fit_many(WaryModel, X, y).troubled == list(range(2, count, 3))
    with pytest.warns(fitkit.FitWarning, match="same predictor"):
        assert len(fitkit.fit_many("a*x + b*t^2", {"t": X}, y).troubled) == count


LAGS = np.abs(np.subtract.outer(range(12), range(12)))


@pytest.mark.parametrize(
    ("role", "one", "other"),
    [
        ("covariance", 0.5**LAGS, 0.2**LAGS),
        ("sigma_x", 0.1, 0.2),
        ("sigma_x", 0.1, None),
        ("censored", 1.0 * (X > 5), 1.0 * (X > 5.5)),
        ("censored", 1.0 * (X > 5), None),
    ],
)
def test_fits_of_other_measurements_are_neither_compared_nor_ranked(role, one, other):
    y, sigma = X + noise(12, size=1), {} if role == "covariance" else {"sigma": 1.0}
    line = fitkit.fit("linear", X, y, **sigma, **{role: one})
    same, unlike = (fitkit.fit("polynomial", X, y, degree=2, **sigma, **{role: own}) for own in (one, other))
    assert fitkit.compare(line, same).dof == 1 and len(fitkit.rank([line, same])) == 2
    with pytest.raises(fitkit.FitError, match=role):
        fitkit.compare(line, unlike)
    with pytest.raises(fitkit.FitError, match="Only fits of the same"):
        fitkit.rank([line, unlike])


def test_complex_curves_share_a_parameter_and_are_one_fit():
    y = np.array([[2.0], [3.0]]) / (1 + 0.7j * X) + noise(2, 12) * (1 + 1j)
    fits = fitkit.fit_many("r/(1 + 1j*tau*x)", X, y, shared="tau")
    table = {"x": np.tile(X, 2), "curve": np.repeat([1, 2], 12)}
    expected = fitkit.fit("r[curve]/(1 + 1j*tau*x)", table, y.ravel())
    assert fits.stderr["tau"] == pytest.approx(expected.stderr["tau"])
    assert fits.joint.stderr == pytest.approx(expected.stderr)
    assert fits.joint.residuals == pytest.approx(expected.residuals, abs=1e-7)


def test_a_problem_cannot_be_changed():
    problem = fitkit.fit(DECAY, X, np.exp(-X) + noise(12)).estimate.problem
    with pytest.raises(AttributeError, match="cannot be changed"):
        problem.data = problem.data.with_y(X)


def test_too_many_curves_for_the_absolute_loss_are_refused_at_once():
    with pytest.raises(fitkit.FitError, match="With loss: absolute.*the limit is 200,000,000"):
        fitkit.fit_many(DECAY, X, np.exp(-X) + noise(5000, 12), shared="k", loss="absolute")


def test_a_curves_residuals_are_checked_against_the_noise_of_all():
    x = np.linspace(0, 4, 20)
    curves = np.array([[2], [3]]) * np.exp(-x) + np.random.default_rng(0).normal(0, 0.05, (2, 20))
    prior = {"k": {"prior": {"mean": 1, "sd": 0.1}}}
    view = fitkit.fit_many("a*exp(-k*x)", x, curves, shared="k", params=prior)[0].estimate
    assert view.ordinary is not view
    assert (view.ordinary.variance, view.ordinary.dof) == (view.variance, view.dof)


@pytest.mark.parametrize("own", [{"fixed": 0.3}, {"max": 0.3}])
@pytest.mark.parametrize("whole", [{"fixed": 0.9}, {"equals": "a/5"}])
def test_the_whole_may_not_take_a_parameter_beyond_a_parts_limits(own, whole):
    y = 3 * np.exp(-0.6 * X) + noise(2, 12)
    parts = {
        "p": {"model": DECAY, "x": X, "y": y[0], "params": {"k": own}},
        "q": {"model": DECAY, "x": X, "y": y[1]},
    }
    with pytest.raises(fitkit.FitError, match=r"p: .*(k is tied or fixed elsewhere|params)"):
        fitkit.fit_joint(parts, params={"k": whole})


@pytest.mark.parametrize("role", ["sigma", "covariance"])
def test_a_curves_plain_errors_follow_its_y_into_the_common_unit(role):
    y = 3 * np.exp(-0.4 * X) + noise(2, 12)
    errors = {
        "sigma": lambda size: np.full(12, size),
        "covariance": lambda size: size**2 * (np.eye(12) + 0.5),
    }[role]
    plain = fitkit.fit_many(DECAY, X, y, shared="k", **{role: [errors(0.03), errors(0.03)]})
    given = [y[0] * UNITS.g, 1000 * y[1] * UNITS.mg]
    mixed = fitkit.fit_many(DECAY, X, given, shared="k", **{role: [errors(0.03), errors(30)]})
    assert mixed.stderr["k"] == pytest.approx(plain.stderr["k"]) and mixed.rss == pytest.approx(plain.rss)


def test_by_does_not_drop_a_covariance_between_curves_that_share():
    columns = {"x": np.tile(X, 2).tolist(), "g": ["a"] * 12 + ["b"] * 12}
    columns["y"] = (3 * np.exp(-0.4 * X) + noise(2, 12)).ravel().tolist()

    def run(covariance, **more):
        data = {"columns": columns, "x": "x", "y": "y", "by": "g", "covariance": covariance.tolist()}
        return fitkit.run({"data": data | more, "models": [DECAY]})

    own = 1e-3 * np.kron(np.eye(2), np.eye(12) + 0.5)
    assert len({fit.params["k"] for fit in run(own, shared=["k"]).fits}) == 1
    assert len({fit.params["k"] for fit in run(own + 1e-4).fits}) == 2
    for together in ("shared", "differences"):
        with pytest.raises(fitkit.FitError, match=r"links points of different curves.*a\[g\]"):
            run(own + 1e-4, **{together: ["k"]})


def test_many_curves_reach_the_absolute_minimum_in_few_steps(monkeypatch):
    sizes, factor = [], Problem.factor
    monkeypatch.setattr(Problem, "factor", lambda self, at: sizes.append(len(at)) or factor(self, at))
    curves = np.linspace(1, 5, 40)[:, None] * np.exp(-0.7 * X) + 0.5 + noise(40, 12)
    fits = fitkit.fit_many("a*exp(-k*x) + c", X, curves, shared="k", loss="absolute")
    assert set(fits.status) == {"converged"} and 0 < sizes.count(81) < 50


def test_a_control_adds_no_parameters_to_a_test_and_no_curve_to_a_plot():
    xs = [np.zeros(2), X, X]
    ys = [1 + top * x / (1.5 + x) + own[: len(x)] for top, x, own in zip((0, 2, 3), xs, noise(3, 12))]
    table = {"x": np.concatenate(xs), "g": np.repeat([0, 1, 2], [2, 12, 12])}
    with pytest.warns(fitkit.FitWarning):
        many = [fitkit.fit_many("c + d*x/(e + x)", xs, ys, shared=names) for names in (["c", "e"], ["c"])]
        whole = [fitkit.fit(f"c + d[g]*x/({e} + x)", table, np.concatenate(ys)) for e in ("e", "e[g]")]
    for test in (fitkit.compare(*many), fitkit.compare(*whole)):
        assert (test.dof, test.error_dof) == (1, 26 - 5)
        assert test.statistic == pytest.approx((whole[0].rss / whole[1].rss - 1) * 21)
    drawn = np.concatenate([line.get_xdata() for line in many[1][0].plot().axes[0].lines])
    assert len(drawn) and not drawn.any()
