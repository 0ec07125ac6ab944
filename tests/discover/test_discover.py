import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import fitkit

X = np.linspace(0, 10, 80)
DECAY = 1 + 3 * np.exp(-X / 3)
NOISE = np.random.default_rng(1).standard_normal(80)


def discover(x, y, **options):
    return fitkit.fit("discover", x, y, **{"effort": "low", **options})


def table(seed, count=150, **ranges):
    random = np.random.default_rng(seed)
    return {name: random.uniform(*span, count) for name, span in ranges.items()}, random.normal(
        1, 0.01, count
    )


@pytest.mark.parametrize(
    ("law", "formula"),
    [
        (lambda u, v: 2 * u / v**2, "a*u/v^2"),
        (lambda u, v: 2 * u**1.83, "a*u^b"),
        (lambda u, v: np.hypot(u, 2 * v), "a*sqrt(u^2 + b*v^2)"),
        (lambda u, v: 3 * u / (u + 2), "a*u/(u + b)"),
        (lambda u, v: 3 * (1 - np.exp(-u / v)), "a*(1 - exp(-b*u/v))"),
        (lambda u, v: v * np.sin(7 * u), "a*v*sin(b*u)"),
        (lambda u, v: 2 / np.sqrt(1 - (u / v / 5.5) ** 2), "a/sqrt(1 - b*u^2/v^2)"),
        (lambda u, v: 1 - np.cos(2.3 * u * v), "a*sin(b*u*v)^2"),
        (lambda u, v: np.sin(2.3 * u - 3.4 * v), "a*sin(b*v - c*u)"),
        (lambda u, v: np.sinh(1.3 * u / v), "a*sinh(b*u/v)"),
        (lambda u, v: u / np.expm1(0.7 * u / v), "a*u/(exp(b*u/v) - 1)"),
        (lambda u, v: 7 * np.sin(u - v / 2), "a*sin((1/2)*v - u)"),
        (lambda u, v: u**2 + 2 * v + 1, "a*(1 + 2*v + u^2)"),
        (lambda u, v: np.sinc(u * v / 3) ** 2, "a*(sin(b*u*v)/(b*u*v))^2"),
    ],
)
def test_a_law_is_written_as_a_scientist_would(law, formula):
    x, noise = table(0, u=(0.5, 5), v=(1, 4))
    assert discover(x, law(**x) * noise, effort="medium").details["formula"] == formula


@pytest.mark.parametrize(
    ("law", "formula"),
    [(lambda x: 1.5 * x**1.7 + 4, "a + b*x^c"), (lambda x: 2 * np.log(1 + 4 * x), "a*log(1 + b*x)")],
)
@pytest.mark.parametrize("seed", range(3))
def test_low_effort_finds_a_law_in_one_predictor(law, formula, seed):
    x, noise = table(seed, x=(0.1, 10))
    assert discover(x, law(**x) * noise).details["formula"] == formula


def test_a_bell_is_tried_in_place_of_a_wave_that_imitates_it():
    from tests.benchmarks.laws import Law
    from tests.benchmarks.study_discover import measured

    ranges = dict.fromkeys(("sigma", "theta", "theta1"), (1, 3))
    x, y, _ = measured(Law("I.6.2b", "exp(-((theta - theta1)/sigma)^2/2)/sigma", {}, ranges), 0)
    assert "exp" in discover(x, y, effort="medium").details["formula"]


def test_a_law_is_found_in_the_logarithm_of_y():
    x, noise = table(0, u=(0.5, 5), v=(1, 4), w=(1, 9))
    y = np.log(7 * x["w"] * x["u"] / (x["u"] + x["v"]) * noise)
    fit = discover(x, y, effort="medium")
    assert fit.predict({"u": 50.0, "v": 10.0, "w": 100.0}) == pytest.approx(np.log(700 * 50 / 60), abs=0.03)


@pytest.mark.parametrize(
    ("distances", "days"),
    [
        ([0.389, 0.724, 1, 1.524, 5.2, 9.51], [87.77, 224.7, 365.25, 686.95, 4332.62, 10759.2]),
        ([57.9, 108.2, 149.6, 227.9, 778.6, 1433.5], [88.0, 224.7, 365.2, 687.0, 4331, 10747]),
    ],
)
def test_six_planets_give_keplers_law_and_no_more(distances, days):
    assert discover(distances, days, effort="medium").details["formula"] == "a*x^1.5"


@pytest.mark.parametrize(
    "law", [lambda u, v, w: w * np.cos(2 * u * v), lambda u, v, w: w + np.sin(3 * u) * np.sin(3 * v)]
)
def test_a_pattern_left_among_several_predictors_is_called_a_failure(law):
    x, noise = table(0, 300, u=(1, 5), v=(1, 5), w=(1, 5))
    fit = discover(x, law(**x) * noise, functions=[])
    assert any("No formula was found" in warning for warning in fit.warnings)


def test_noise_in_several_predictors_gives_a_constant_and_no_warning():
    x, noise = table(0, 300, u=(1, 5), v=(1, 5), w=(1, 5))
    fit = discover(x, noise)
    assert (fit.details["formula"], list(fit.warnings)) == ("a", [])


def test_no_peak_is_spent_on_one_wild_point():
    x = np.linspace(1, 10, 17)
    y = 20 + 3 * x + 0.05 * NOISE[:17] + 2.0 * (np.arange(17) == 11)
    assert discover(x, y, effort="medium").details["formula"] == "a + b*x"


def test_a_pole_beside_the_data_loses_to_a_plain_bend():
    x = np.linspace(50, 70, 15)
    fit = discover(x, 5000 / (100 - x) + 0.4 * NOISE[:15], effort="medium")
    assert (np.diff(fit.predict(np.linspace(50, 140, 200))) > 0).all()


def test_a_pole_that_the_data_show_is_kept():
    assert discover(X, (1 + 0.01 * NOISE) / (11 - X)).details["formula"] == "a/(b - x)"


def test_the_year_from_which_x_is_counted_is_no_true_zero():
    years = np.arange(1936.0, 1973)
    fit = discover(years, 0.1 * (years - 1930) + 0.3 * NOISE[:37])
    assert len(fit.params) == 2


def test_seasons_are_found_in_correlated_noise():
    from tests.benchmarks.study_discover import noise_of

    x = np.arange(192) / 12
    seasons = 1.2 * np.sin(2 * np.pi * x + 1)
    fit = discover(x, 9 + seasons + noise_of("correlated", x, np.random.default_rng(0)))
    assert np.corrcoef(fit.predict(x), seasons)[0, 1] > 0.9


def test_a_predictor_may_be_mostly_zero():
    x, noise = table(0, u=(1, 5))
    x["dose"] = (np.arange(150) % 5 == 0) * 1.0
    assert discover(x, x["u"] * np.exp(x["dose"] * x["u"] / 3) * noise).r_squared > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_the_formula_has_the_best_score_of_the_front(seed):
    details = discover(X, DECAY + np.random.default_rng(seed).normal(0, 0.5, 80)).details
    assert min(details["front"], key=lambda row: row["score"])["formula"] == details["formula"]


def test_the_result_is_the_least_squares_fit_of_its_formula():
    y = DECAY + 0.02 * NOISE
    fit = discover(X, y)
    assert fit.details["formula"] == "a + b*exp(-c*x)"
    values, covariance = curve_fit(lambda x, a, b, c: a + b * np.exp(-c * x), X, y, [1, 3, 0.3])
    assert list(fit.params.values()) == pytest.approx(values, rel=1e-5)
    assert list(fit.stderr.values()) == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-3)
    plain = fitkit.fit(fit.details["formula"], X, y)
    assert plain.rss == pytest.approx(fit.rss)
    assert fit.aicc > plain.aicc + 6, "a found formula pays for its description"


def test_exact_data_give_the_shortest_formula_with_simple_constants():
    x, _ = table(0, u=(0.5, 5), v=(1, 4), w=(1, 4))
    fit = discover(x, 7 * np.sqrt(x["u"] ** 2 + x["v"] ** 2 + 2 * x["w"] ** 2))
    assert fit.details["formula"] == "a*sqrt(u^2 + v^2 + 2*w^2)"
    assert fit.params["a"] == pytest.approx(7)


def test_units_and_the_order_of_rows_change_only_the_constants():
    x, noise = table(2, u=(0.5, 5), v=(1, 4))
    y = x["v"] * np.exp(-x["u"] / x["v"]) * noise
    fit = discover(x, y)
    other = discover({"u": x["u"][::-1] * 3.7e-19, "v": x["v"][::-1] * 6.1e11}, y[::-1] * 2.3e7)
    assert other.details["formula"] == fit.details["formula"] == "a*v*exp(-b*u/v)"
    assert other.residuals[::-1] / 2.3e7 == pytest.approx(fit.residuals, abs=1e-6)


def test_a_predictor_far_from_zero_is_counted_from_its_start():
    fit = discover(1.7e9 + 100 * X, DECAY + 0.02 * NOISE)
    assert fit.details["formula"] == "a + b*exp(-c*(x - 1700000000))"


@pytest.mark.parametrize("kind", ["even", "growing", "correlated"])
def test_noise_gives_a_constant_and_a_noisy_line_a_line(kind):
    from tests.benchmarks.study_discover import noise_of

    x = np.linspace(1, 10, 100)
    noise = noise_of(kind, x, np.random.default_rng(3))
    assert discover(x, 5 + noise).details["formula"] == "a"
    assert discover(x, 20 + 3 * x + noise).details["formula"] == "a + b*x"


def test_a_faint_fast_wave_is_found_in_a_large_table():
    x = np.linspace(0, 10, 20_000)
    y = 2 + x + 0.3 * np.sin(40 * x + 1) + np.random.default_rng(0).normal(0, 0.2, len(x))
    fit = discover(x, y)
    assert fit.n == len(x)
    assert fit.predict(x) == pytest.approx(2 + x + 0.3 * np.sin(40 * x + 1), abs=0.02)


@pytest.mark.parametrize("way", ["sigma", "weights", "loss"])
def test_wild_points_are_discounted_when_asked(way):
    sigma = np.where(np.arange(80) % 9 == 4, 5, 0.02)
    options = {"sigma": sigma, "weights": sigma**-2, "loss": "cauchy"}
    fit = discover(X, DECAY + sigma * NOISE, **{way: options[way]})
    assert fit.predict(X) == pytest.approx(DECAY, abs=0.04)


def test_proportional_scatter_is_found_and_fitted():
    x = np.geomspace(1, 1e4, 80)
    fit = discover(x, 2 * x**1.83 * (1 + 0.02 * NOISE))
    assert fit.details["noise"] == "proportional"
    assert fit.predict(1.0) == pytest.approx(2, rel=0.02)


def test_the_options_limit_the_formula():
    y = DECAY + 0.02 * NOISE
    assert "exp" not in json.dumps(discover(X, y, functions=["log"]).details["front"])
    small = discover(X, y, max_parameters=1)
    assert len(small.params) == 1
    assert "leaves a pattern" in small.warnings[0]


def test_no_pole_lies_among_the_data():
    x = np.linspace(0, 10, 60)
    fit = discover(x, 1 / (x - 5.03))
    assert np.abs(fit.predict(np.linspace(0, 10, 100_001))).max() < 100


@pytest.mark.parametrize(
    ("x", "y"),
    [(X, DECAY), (X, 0 * X), (X, 0 * X + 4), ({"p": X, "q": X, "r": 0 * X}, DECAY), (-X, 2 + 3 * X)],
)
def test_exact_and_degenerate_data_are_fitted_exactly(x, y):
    fit = discover(x, y)
    assert fit.residuals == pytest.approx(0, abs=1e-8)
    assert len(fit.params) <= 3


def test_parameters_avoid_the_names_of_columns():
    x, noise = table(0, **{"a": (1, 4), "flow rate": (1, 4)})
    assert discover(x, x["a"] / x["flow rate"] * noise).details["formula"] == "b*a/`flow rate`"


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((80, 7)), {}, "up to 6 predictors"),
        (X, {"functions": ["gamma"]}, "functions"),
        (X, {"censored": -1 * (X > 9)}, "cannot honour censored"),
        ({"x": X, "site": ["north", "south"] * 40}, {}, "category"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(x, options, message):
    with pytest.raises(fitkit.FitError, match=message):
        discover(x, DECAY, **options)


def test_curves_cannot_share_a_parameter_of_unknown_formulas():
    with pytest.raises(fitkit.FitError, match="cannot honour shared"):
        fitkit.fit_many("discover", X, np.array([DECAY, X]), effort="low", shared=["a"])


def test_a_saved_fit_keeps_its_formula_and_its_front(tmp_path):
    fit = discover(X, DECAY * (1 + 0.02 * NOISE))
    fit.save(tmp_path / "fit.json")
    loaded = fitkit.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit)
    assert loaded.predict(X) == pytest.approx(fit.predict(X))
    shown = [text.get_text() for text in loaded.plot(kind="front").axes[0].texts]
    assert fit.details["formula"] in shown
    assert len(shown) == len(fit.details["front"])


def test_a_run_from_yaml_is_reproduced(tmp_path):
    def command(*words):
        done = subprocess.run(
            [sys.executable, "-m", "fitkit", *words], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    pd.DataFrame({"t": X, "y": DECAY + 0.02 * NOISE}).to_csv(tmp_path / "decay.csv", index=False)
    (tmp_path / "find.yaml").write_text("data: decay.csv\nmodels: [{name: discover, effort: low}]\n")
    assert "a + b*exp(-c*t)" in command("run", "find.yaml", "--out", "run")
    command("reproduce", "run")
