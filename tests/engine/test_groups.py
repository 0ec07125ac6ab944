"""Groups: p[group], all the curves as one fit, different models together, and tests between fits."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, signal, special
from scipy.optimize import least_squares

import fitkit
from fitkit.selection.cross_validation import cross_validate

X = np.linspace(0.2, 6, 12)
DECAY = "a*exp(-k*x)"
RANDOM = np.random.default_rng(0)
Y = np.array([[2.0], [3.0], [5.0]]) * np.exp(-0.7 * X) + RANDOM.normal(0, 0.05, (3, 12))
LONG = {"x": np.tile(X, 3), "site": np.repeat(["north", "east", "west"], 12)}


def flat(residuals, start, known=False):
    """Values, errors and RSS by SciPy."""
    found = least_squares(residuals, start, jac="3-point", xtol=1e-15, ftol=1e-15, gtol=1e-15)
    variance = 1.0 if known else 2 * found.cost / (len(found.fun) - len(start))
    return found.x, np.sqrt(np.linalg.inv(found.jac.T @ found.jac).diagonal() * variance), 2 * found.cost


def agrees(fit, names, expected):
    assert fit.status == "converged"
    assert set(fit.params) == set(names)
    assert [fit.params[name] for name in names] == pytest.approx(expected[0], rel=1e-6)
    assert [fit.stderr[name] for name in names] == pytest.approx(expected[1], rel=1e-5)
    assert fit.rss == pytest.approx(expected[2], rel=1e-8)


SHARED_RATE = flat(lambda p: (p[:3, None] * np.exp(-p[3] * X) - Y).ravel(), [2, 3, 5, 0.7])


def test_a_parameter_for_each_level():
    fit = fitkit.fit("a[site]*exp(-k*x)", LONG, Y.ravel(), derived={"ratio": "a[west]/a[north]"})
    agrees(fit, ["a[north]", "a[east]", "a[west]", "k"], SHARED_RATE)
    assert fit.derived["ratio"] == pytest.approx(SHARED_RATE[0][2] / SHARED_RATE[0][0])
    low, high = fit.interval()["ratio"]
    assert (high - low) / 2 == pytest.approx(2.04 * fit.derived_stderr["ratio"], rel=0.02)
    at = {"x": [0.0, 1.0], "site": ["east", "west"]}
    assert fit.predict(at) == pytest.approx(SHARED_RATE[0][1:3] * np.exp(-SHARED_RATE[0][3] * np.arange(2)))
    assert (fit.band(at)[0] < fit.predict(at)).all()
    assert "east: y = " in str(fit)
    plt.close(fit.plot())


def test_levels_may_be_numbers_and_categories_may_cross():
    x, first, second = np.tile(X, 6), np.repeat([0, 1, 2, 0, 1, 2], 12), np.repeat([0, 1], 36)
    y = (2 + first) * np.exp(-(0.4 + 0.5 * second) * x) + RANDOM.normal(0, 0.05, 72)
    fit = fitkit.fit(
        "a[plot]*exp(-k[sex]*t)", {"t": x, "plot": first + 1, "sex": np.array(["F", "M"])[second]}, y
    )
    expected = flat(lambda p: p[first] * np.exp(-p[3 + second] * x) - y, [2, 3, 4, 0.4, 0.9])
    agrees(fit, ["a[1]", "a[2]", "a[3]", "k[F]", "k[M]"], expected)
    assert fit.predict({"t": 0.0, "plot": 2, "sex": "F"}) == pytest.approx(fit.params["a[2]"])


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"loss": "absolute"}, {"noise": "ar1"}])
def test_other_objectives_reach_the_minimum_of_the_formula_written_out(options):
    codes = {"x": LONG["x"], "n": LONG["site"] == "north", "e": LONG["site"] == "east"}
    fit = fitkit.fit("a[site]*exp(-k*x)", LONG, Y.ravel(), **options)
    plain = fitkit.fit(
        "where(n, a, where(e, b, c))*exp(-k*x)", {k: v * 1.0 for k, v in codes.items()}, Y.ravel(), **options
    )
    assert fit.status == "converged"
    assert fit.params["k"] == pytest.approx(plain.params["k"], rel=2e-3)


def test_one_level_can_be_fixed():
    fit = fitkit.fit("a[site]*exp(-k*x)", LONG, Y.ravel(), params={"a[north]": {"fixed": 2}})
    expected = flat(lambda p: (np.r_[2, p[:2]][:, None] * np.exp(-p[2] * X) - Y).ravel(), [3, 5, 0.7])
    assert [fit.params[name] for name in ("a[east]", "a[west]", "k")] == pytest.approx(expected[0])


@pytest.mark.parametrize(
    ("formula", "words"), [("a[sit]*x", "Did you mean 'site'"), ("a*site + x", "site is a category")]
)
def test_a_mistaken_group_is_named(formula, words):
    with pytest.raises(fitkit.FitError, match=words):
        fitkit.fit(formula, LONG, Y.ravel())


def test_the_curves_of_a_batch_as_one_fit(tmp_path):
    joint = fitkit.fit_many(DECAY, X, Y, shared="k", derived={"life": "1/k", "area": "a/k"}).joint
    agrees(joint, ["a[1]", "a[2]", "a[3]", "k"], SHARED_RATE)
    assert list(joint.derived) == ["life", "area[1]", "area[2]", "area[3]"]
    assert joint.predict({"x": 0.0, "curve": "2"}) == pytest.approx(joint.params["a[2]"])
    joint.save(tmp_path / "joint.json")
    for again in (fitkit.load(tmp_path / "joint.json"), pickle.loads(pickle.dumps(joint))):
        assert again.interval()["k"] == pytest.approx(joint.interval()["k"])
    plt.close(joint.plot())


def test_curves_that_share_nothing_are_one_fit_too():
    fits = fitkit.fit_many(DECAY, X, dict(zip("ABC", Y)), derived={"ratio": "k[B]/k[A]"})
    expected = flat(lambda p: (p[:3, None] * np.exp(-p[3:, None] * X) - Y).ravel(), [2, 3, 5, 1, 1, 1])
    agrees(fits.joint, [f"{name}[{label}]" for name in "ak" for label in "ABC"], expected)
    assert fits.joint.derived["ratio"] == pytest.approx(fits.params["k"][1] / fits.params["k"][0])


def test_lines_with_one_slope_are_the_analysis_of_covariance():
    y = Y[:, :1] + 0.3 * (X + 100) + RANDOM.normal(0, 0.1, Y.shape)
    parallel, apart = (fitkit.fit_many("linear", X + 100, y, shared=shared) for shared in ("x", ()))
    dummies = np.repeat(np.eye(3), 12, axis=0)
    simpler = sm.OLS(y.ravel(), np.column_stack([dummies, LONG["x"] + 100])).fit()
    fuller = sm.OLS(y.ravel(), np.column_stack([dummies, dummies * (LONG["x"][:, None] + 100)])).fit()
    names = ["intercept[1]", "intercept[2]", "intercept[3]", "x"]
    agrees(parallel.joint, names, (simpler.params, simpler.bse, simpler.ssr))
    statistic, p_value, dof = fuller.compare_f_test(simpler)
    for pair in ((parallel, apart), (parallel.joint, apart.joint)):
        assert tuple(fitkit.compare(*pair)) == pytest.approx((statistic, dof, p_value))


def test_many_groups_are_profiled_block_by_block():
    y = RANDOM.uniform(2, 4, (70, 1)) * np.exp(-0.7 * X) + RANDOM.normal(0, 0.3, (70, 12))
    fits = fitkit.fit_many(DECAY, X, y, shared="k", noise="normal")
    grouped = fitkit.fit(
        "a[g]*exp(-k*x)", {"x": np.tile(X, 70), "g": np.repeat(np.arange(1, 71), 12)}, y.ravel()
    )
    assert grouped.params == pytest.approx(fits.joint.params)
    limits, own = fits.joint.interval(method="profile"), fits[4].interval(method="profile")
    assert [*limits["a[5]"], *limits["k"]] == pytest.approx([*own["a"], *own["k"]], rel=1e-4)


COLD, HOT = (
    3 * np.exp(-0.7 * X) + RANDOM.normal(0, 0.05, 12),
    1 - np.exp(-0.7 * X) + RANDOM.normal(0, 0.05, 12),
)


def both(scale=1.0, **hot):
    return {
        "cold": {"model": DECAY, "x": X, "y": COLD, **hot.pop("cold", {})},
        "hot": {"model": lambda t, top, k: top * (1 - np.exp(-k * t)), "x": X, "y": scale * HOT, **hot},
    }


def two_parts(p):
    return np.r_[p[0] * np.exp(-p[1] * X) - COLD, p[2] * (1 - np.exp(-p[1] * X)) - HOT]


def test_different_models_share_a_name(tmp_path):
    parts = both(sigma=0.1, cold={"sigma": 0.05})
    fit = fitkit.fit_joint(parts, derived={"life": "1/k"}, params={"k": {"min": 0}})
    agrees(fit, ["a", "k", "top"], flat(lambda p: two_parts(p) / np.repeat([0.05, 0.1], 12), [3, 1, 1], True))
    assert fit.interval()["life"] == pytest.approx(1 / np.array(fit.interval()["k"])[::-1])
    assert fit.predict({"x": 0.0, "part": "cold"}) == pytest.approx(fit.params["a"])
    fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").params == fit.params
    loaded = fitkit.load(tmp_path / "fit.json", model={"hot": parts["hot"]["model"]})
    assert loaded.interval()["k"] == pytest.approx(fit.interval()["k"])
    plt.close(fit.plot())


def test_parts_of_like_noise_are_plain_least_squares():
    agrees(fitkit.fit_joint(both()), ["a", "k", "top"], flat(two_parts, [3, 1, 1]))


def test_a_part_in_other_units_does_not_drown_the_rest():
    small, large = (fitkit.fit_joint(both(scale)) for scale in (1e-3, 1e6))
    assert small.params["k"] == pytest.approx(large.params["k"], rel=1e-4)
    assert small.stderr["k"] == pytest.approx(fitkit.fit_joint(both()).stderr["k"], rel=0.2)
    assert "weighted by its own scatter" in large.details["note"]


def test_parts_that_cannot_be_joined_are_refused_by_name():
    with pytest.raises(fitkit.FitError, match="same noise and loss"):
        fitkit.fit_joint(both(loss="huber"))
    with pytest.raises(fitkit.FitError, match="no part has"):
        fitkit.fit_joint(both(), params={"kk": 1})
    with pytest.raises(fitkit.FitError, match="hot: .*sigma"):
        fitkit.fit_joint(both(sigma=-1.0))


def test_known_noise_is_compared_by_the_likelihood_ratio():
    counts = RANDOM.poisson(40 * np.exp(-0.3 * X))
    fits = [fitkit.fit(formula, X, counts, noise="poisson") for formula in ("exp(a + 0*x)", "exp(a + b*x)")]
    reference = sm.GLM(counts, sm.add_constant(X), sm.families.Poisson()).fit()
    assert fitkit.compare(*fits).statistic == pytest.approx(reference.null_deviance - reference.deviance)


def test_what_is_not_a_nested_pair_is_refused():
    line, parabola = fitkit.fit("linear", X, COLD), fitkit.fit("polynomial", X, COLD, degree=2)
    refused = {
        "same data": (line, fitkit.fit("polynomial", X, HOT, degree=2)),
        "more parameters": (parabola, line),
        "fits worse": (fitkit.fit(DECAY, X, COLD), parabola),
        "test_breakpoint": (line, fitkit.fit("piecewise", X, COLD, segments=2)),
    }
    for words, pair in refused.items():
        with pytest.raises(fitkit.FitError, match=words):
            fitkit.compare(*pair)


def test_a_true_hypothesis_is_rejected_at_its_level():
    noise = np.random.default_rng(1).normal(0, 0.1, (300, 3, 12))
    fits = ([fitkit.fit_many("a + b*x", X, X + y, shared=shared) for shared in ("b", ())] for y in noise)
    assert 0.02 <= np.mean([fitkit.compare(*pair).p_value < 0.05 for pair in fits]) <= 0.08


def herbicides(shared_data, **entry):
    data = {
        "path": str(shared_data("field") / "herbicides.csv"),
        "x": "Dose",
        "y": "DryMatter",
        "by": "Herbicide",
    }
    return fitkit.run({"data": [data | entry], "models": ["dose_response"], "plots": []})


def test_the_herbicides_differ_in_potency_alone(shared_data):
    test = herbicides(shared_data, differences=["top", "bottom"]).results["fits"][0]["across_curves"][
        "tests"
    ][0]
    assert (test["statistic"], test["p_value"]) == pytest.approx((0.588, 0.559), abs=1e-3)
    run = herbicides(shared_data, differences="ec50")
    # With one EC50, the least RSS is a step at a dose of 40: 11.0773. R stops short of it, at F = 20.35.
    test = run.results["fits"][0]["across_curves"]["tests"][0]
    assert (test["dof"], test["statistic"]) == pytest.approx((1, (11.0773 / 8.34795 - 1) * 60), rel=1e-4)
    run = herbicides(shared_data, shared=["top", "bottom"], differences="ec50")
    assert sorted(fit.params["ec50"] for fit in run.fits) == pytest.approx([28.632, 66.891], rel=1e-3)
    assert sum(fit.cost for fit in run.fits) < 8.51145  # R's, whose optimiser stops at three digits
    ratio = run.results["fits"][0]["across_curves"]["quantities"]["ec50[Bentazone] / ec50[Glyphosate]"]
    assert ratio["interval"][0] < ratio["value"] == pytest.approx(28.632 / 66.891, rel=1e-3)
    assert "ec50: differs" in str(run)


@pytest.mark.parametrize("rank_by", ["aicc", "cv"])
def test_sharing_is_ranked_on_all_the_curves(shared_data, tmp_path, rank_by):
    data = {"path": str(shared_data("field") / "orange.csv"), "x": "age", "y": "circumference", "by": "Tree"}
    every = list(fitkit.fit("logistic", X, 1 / (1 + np.exp(3 - X))).params)
    models = [
        {"name": "logistic", "label": "one", "shared": every},
        {"name": "logistic", "differences": "all"},
    ]
    run = fitkit.run({"data": [data], "models": models, "rank_by": rank_by, "plots": []}, out=tmp_path)
    assert {ranking["groups"][0]["recommended"] for ranking in run.results["rankings"]} == {"logistic"}
    test = run.rows(model="logistic")[0]["across_curves"]["tests"][0]
    assert (test["dof"], test["error_dof"]) == (12, 20)
    assert (test["statistic"], test["p_value"]) == pytest.approx((21.21, 9.0e-9), rel=0.01)
    assert "Ranking over all the curves" in str(run)


def test_a_formula_reads_its_group_from_the_file(tmp_path):
    rows = [f"{x},{site},{y}" for x, site, y in zip(LONG["x"], np.repeat([7, 8, 9], 12), Y.ravel())]
    (tmp_path / "a.csv").write_text("\n".join(["t,site,y", *rows]))
    experiment = {"data": [str(tmp_path / "a.csv")], "models": ["a[site]*exp(-k*t)", "exponential_decay"]}
    fitkit.run(experiment, out=tmp_path / "run")
    run = fitkit.Run.open(tmp_path / "run")
    agrees(run.best(), ["a[7]", "a[8]", "a[9]", "k"], SHARED_RATE)
    assert run.fits[1].predict(1.0) > 0


def test_months_along_one_series_do_not_cut_it_into_twelve():
    rng, t = np.random.default_rng(0), np.arange(240.0)
    y = 0.1 * t + t % 12 + signal.lfilter([1], [1, -0.7], rng.normal(size=240))
    fit = fitkit.fit("linear", {"t": t, "month": [f"m{one % 12}" for one in range(240)]}, y, noise="ar1")
    assert fit.estimate.objective.covariance.correlation == pytest.approx(0.7, abs=0.12)


def test_a_tie_may_cross_the_parts_of_a_joint_fit(tmp_path):
    rng = np.random.default_rng(2)
    ys = [size * np.exp(-rate * X) + rng.normal(0, 0.02, len(X)) for size, rate in ((3, 0.2), (2, 0.4))]
    parts = {
        "slow": {"model": "a*exp(-k1*x)", "x": X, "y": ys[0]},
        "fast": {"model": "b*exp(-k2*x)", "x": X, "y": ys[1]},
    }
    fit = fitkit.fit_joint(parts, params={"k2": {"equals": "2*k1"}, "*": {"min": 0}})
    both = lambda x, a, b, k: np.concatenate([a * np.exp(-k * x), b * np.exp(-2 * k * x)])  # noqa: E731
    expected, covariance = optimize.curve_fit(both, X, np.concatenate(ys), [3, 2, 0.2])
    assert [fit.params[name] for name in ("a", "b", "k1")] == pytest.approx(expected, rel=1e-6)
    assert fit.stderr["k2"] == pytest.approx(2 * covariance[2, 2] ** 0.5, rel=1e-4)
    fit.save(tmp_path / "tied.json")
    assert fitkit.load(tmp_path / "tied.json").params == fit.params
    parts["fast"] |= {"model": "a*exp(-k2*x)", "params": {"a": {"equals": "5*k2"}}}
    assert fitkit.fit_joint(parts).params["a"] == pytest.approx(5 * fitkit.fit_joint(parts).params["k2"])


def test_a_batch_of_proportions_as_one_keeps_its_link(tmp_path):
    hits = np.random.default_rng(3).binomial(30, special.expit([X - 3, 0.5 * X - 2]))
    fits = fitkit.fit_many("linear", X, hits, trials=np.full(len(X), 30))
    joint = fits.joint
    assert joint.cost == pytest.approx(sum(fit.cost for fit in fits))
    assert list(joint.stderr.values()) == pytest.approx([one for fit in fits for one in fit.stderr.values()])
    joint.save(tmp_path / "joint.json")
    assert fitkit.load(tmp_path / "joint.json").cost == pytest.approx(joint.cost)


def test_a_shared_fit_keeps_the_lowest_point_that_it_reached(shared_data):
    """The least RSS is 8477, in the limit of a step at a dose of 40. Just past that dose it is 28,000."""
    run = herbicides(shared_data, shared=["top", "bottom", "ec50"], normalize="Dose == 0")
    assert sum(fit.cost for fit in run.fits) == pytest.approx(8477, rel=0.01)


def test_curves_that_cannot_share_a_value_still_get_a_test(shared_data):
    run = herbicides(shared_data, shared=["top", "bottom"], differences="ec50", normalize="Dose == 0")
    found = run.results["fits"][0]["across_curves"]
    (test,), gap = found["tests"], found["quantities"]["ec50[Bentazone] - ec50[Glyphosate]"]
    assert test["statistic"] == pytest.approx((gap["value"] / gap["stderr"]) ** 2)
    assert test["p_value"] < 1e-3 and "ec50: differs: Wald's F(1, " in str(run)


def test_curves_of_unlike_dispersion_do_not_pass_for_curves_of_unlike_slope():
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 40)
    counts = [rng.negative_binomial(size, size / (size + np.exp(4 - 0.2 * x))) for size in (1.5, 40)]
    shared, apart = (
        fitkit.fit_many("linear", x, counts, noise="negative_binomial", shared=names) for names in ("x", ())
    )
    family = sm.families.NegativeBinomial(alpha=apart.joint.details["dispersion"])
    along, second = np.tile(x, 2), np.repeat([0, 1], 40)
    design = np.column_stack([along**0, along, second, along * second])
    fewer, more = (sm.GLM(np.concatenate(counts), design[:, :size], family).fit() for size in (3, 4))
    test = fitkit.compare(shared, apart)
    assert test.statistic == pytest.approx(fewer.deviance - more.deviance, rel=1e-4) and test.p_value > 0.05


def test_fits_with_correlated_noise_can_be_compared():
    x = np.linspace(0, 10, 40)
    for noise in signal.lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(6, 2, 40))):
        shared, apart = (
            fitkit.fit_many("linear", x, x + noise, noise="ar1", shared=names) for names in ("x", ())
        )
        assert fitkit.compare(shared, apart).p_value > 0.001
        line, curve = (
            fitkit.fit("polynomial", x, x + noise[0], noise="ar1", degree=degree) for degree in (1, 2)
        )
        lags = np.abs(np.subtract.outer(range(40), range(40)))
        peer = sm.GLS(
            x + noise[0], np.vander(x, 3), curve.estimate.objective.covariance.correlation**lags
        ).fit()
        assert fitkit.compare(line, curve).statistic == pytest.approx(peer.tvalues[0] ** 2)


COUNTS = np.random.default_rng(0).poisson(np.exp(4 - 0.5 * X), (2, 12))


def test_one_parts_link_is_not_put_on_another():
    parts = {
        label: {"model": model, "x": X, "y": y, "exposure": np.ones(12)}
        for label, model, y in zip("ab", ("linear", DECAY), COUNTS)
    }
    with pytest.raises(fitkit.FitError, match="same link, not identity and log"):
        fitkit.fit_joint(parts)


def test_a_joint_fit_is_cross_validated_with_its_parts_noise_and_link():
    options = {"noise": "poisson", "link": "log"}
    table = {"x": np.tile(X, 2), "curve": np.repeat(["a", "b"], 12)}
    parts = {label: {"model": "linear", "x": X, "y": y, **options} for label, y in zip("12", COUNTS)}
    for joint, terms in [
        (fitkit.fit_many("linear", X, COUNTS, shared="x", **options).joint, ["x", "curve"]),
        (fitkit.fit_joint(parts), ["x"]),
    ]:
        stacked = fitkit.fit("linear", table, COUNTS.ravel(), terms=terms, **options)
        found, expected = (
            cross_validate(fit.estimate, fit.refit, np.arange(24) % 3) for fit in (joint, stacked)
        )
        assert found == pytest.approx(expected, rel=1e-4)


def test_differences_with_nothing_to_test_say_so(shared_data):
    run = herbicides(shared_data, shared=["top", "bottom", "ec50", "hill"], differences="all")
    assert "no parameters of their own" in str(run)


def test_a_ratio_has_limits_where_one_curve_is_a_step():
    dose = np.repeat([0, 10, 20, 40, 80, 160, 320], 4)
    scatter = np.tile([-0.3, -0.1, 0.1, 0.3], 7)
    gentle, step = 1 + 3 / (1 + (dose / 70) ** 2), np.repeat([4, 4, 4.1, 1.6, 0.9, 1, 1], 4)
    derived = {"ratio": "ec50[2]/ec50[1]"}
    fits = fitkit.fit_many(
        "dose_response", dose, [gentle + scatter, step + scatter], shared=["top", "bottom"], derived=derived
    )
    assert fits[0].status == "converged" and "lies at infinity" in fits.joint.warnings[0]
    limits = fits.joint.interval()
    assert 20 < limits["ec50[2]"][0] < limits["ec50[2]"][1] < 40.01
    least, most = np.divide(limits["ec50[2]"], limits["ec50[1]"][::-1])
    assert least < limits["ratio"][0] < limits["ratio"][1] < most


def test_what_is_derived_from_a_steps_place_has_limits_short_of_a_pole():
    dose = np.repeat([0, 10, 20, 40, 80, 160, 320], 4)
    y = np.repeat([4, 4, 4.1, 1.6, 0.9, 1, 1], 4) + np.tile([-0.3, -0.1, 0.1, 0.3], 7)
    derived = {"product": "ec50*top", "pole": "top/(ec50 - 35)"}
    start = {"top": 4.03, "bottom": 0.97, "ec50": 39.3, "hill": -80}
    with pytest.warns(fitkit.FitWarning, match="lies at infinity"):
        fit = fitkit.fit("dose_response", dose, y, "levenberg_marquardt", params=start, derived=derived)
    limits = fit.interval()
    assert limits["product"] == pytest.approx(np.multiply(limits["ec50"], limits["top"]))
    assert limits["pole"][1] == np.inf


def test_parts_in_unlike_units_get_their_own_variance_under_correlation_too():
    x, noise = np.linspace(0, 6, 60), np.random.default_rng(4).normal(size=(2, 60))
    parts = {
        "small": {"model": "a*exp(-k*x)", "x": x, "y": 3 * np.exp(-x / 2) + 0.02 * noise[0]},
        "large": {"model": "b*exp(-k*x)", "x": x, "y": 300 * np.exp(-x / 2) + 5 * noise[1]},
    }
    assert fitkit.fit_joint(parts, noise="ar1").stderr["a"] < 0.05


def test_curves_measured_from_unlike_first_levels_are_not_compared(tmp_path):
    rows = [
        f"{x},{site},{g},{x + RANDOM.normal()}"
        for g, sites in (("p", "ab"), ("q", "bc"))
        for site in sites
        for x in range(6)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["x,site,g,y", *rows]))
    data = {
        "path": str(tmp_path / "t.csv"),
        "x": ["x", "site"],
        "y": "y",
        "by": "g",
        "differences": "intercept",
    }
    found = fitkit.run({"data": [data], "models": ["linear"], "plots": []}).results["fits"][0][
        "across_curves"
    ]
    assert not found["quantities"] and "different first levels" in found["notes"][0]
