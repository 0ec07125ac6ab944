"""Default intervals on data that nobody simulated."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import wrightomega

import fitkit

REGRESSIONS = "attitude birthwt cabbages cats cherry iris mtcars prestige quakes swiss toothgrowth whiteside"
OF_STATSMODELS = (
    "anes96 cancer ccard committee copper cpunish engel longley scotland spector stackloss strikes"
)


def solar_cell(V, IL, log_I0, Rs, Rsh, a):
    """The diode equation, solved for the current."""
    I0, share = np.exp(log_I0), Rsh / (Rs + Rsh)
    omega = wrightomega(np.log(Rs * I0 * share / a) + share * (Rs * (IL + I0) + V) / a).real
    return share * (IL + I0 - V / Rsh) - a / Rs * omega


def linear(table, **options):
    return fitkit.fit("linear", table.iloc[:, :-1], table.iloc[:, -1], **options)


def limits(fit):
    return np.array(list(fit.interval().values()))


def with_categories(table):
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))


def check_regression(table):
    table = with_categories(table)
    fit = linear(table)
    for rows in (table.sample(frac=1, random_state=0), table.sort_values(table.columns[-1])):
        assert_allclose(limits(linear(rows)), limits(fit), 1e-6)
    design = sm.add_constant(pd.get_dummies(table.iloc[:, :-1], drop_first=True, dtype=float))
    peers = [sm.OLS(table.iloc[:, -1], design).fit(cov_type=kind) for kind in ("nonrobust", "HC3")]
    columns = [np.abs(peers[0].params.to_numpy() - value).argmin() for value in fit.params.values()]
    theirs = np.array([np.ptp(peer.conf_int().to_numpy()[columns], axis=1) for peer in peers])
    ours = np.ptp(limits(fit), axis=1)
    assert (ours > 0.7 * theirs.min(axis=0)).all() and (ours < 2 * theirs.max(axis=0)).all()


@pytest.mark.parametrize("name", REGRESSIONS.split())
def test_a_regression_lies_near_the_textbook_and_hc3_in_any_order(shared_data, name):
    check_regression(pd.read_csv(shared_data("regressions") / f"{name}.csv"))


@pytest.mark.parametrize("name", OF_STATSMODELS.split())
def test_so_do_the_tables_of_statsmodels(name):
    data = getattr(sm.datasets, name).load_pandas()
    check_regression(pd.DataFrame(data.exog).assign(response=data.endog))


@pytest.mark.parametrize(
    ("path", "columns"),
    [
        ("subjects/chicks", ["Time", "Diet", "weight"]),
        ("field/orange", ["age", "Tree", "circumference"]),
        ("field/elisa", ["conc", "Run", "density"]),
    ],
)
def test_so_do_curves_that_a_line_misses(shared_data, path, columns):
    folder, name = path.split("/")
    table = pd.read_csv(shared_data(folder) / f"{name}.csv")[columns]
    check_regression(table.astype({columns[1]: "category"}))


def test_a_table_that_is_sorted_by_outcome_keeps_its_p_value(shared_data):
    fit = linear(with_categories(pd.read_csv(shared_data("regressions") / "birthwt.csv")))
    assert fit.p_values["ui"] == pytest.approx(0.00037, abs=1e-5)


def test_uneven_scatter_gets_hc3(shared_data):
    table = pd.read_csv(shared_data("regressions") / "quakes.csv")
    peer = sm.OLS(table.iloc[:, -1], sm.add_constant(table.iloc[:, :-1])).fit(cov_type="HC3")
    fit = linear(table)
    assert_allclose(list(fit.adjusted_stderr.values()), peer.bse, 2e-3)
    assert_allclose(np.ptp(limits(fit), axis=1), np.ptp(peer.conf_int(), axis=1), 0.05)


def test_repeated_measurements_lie_between_least_squares_and_a_mixed_model(shared_data):
    table = pd.read_csv(shared_data("subjects") / "sleep.csv").astype({"Subject": "category"})
    low, high = linear(table[["Days", "Subject", "Reaction"]]).interval()["Days"]
    assert 7.2 < low < 8.9 and 12.1 < high < 13.7


def test_eleven_points_get_no_variance_function(shared_data):
    table = pd.read_csv(shared_data("subjects") / "indometh.csv").query("Subject == 1")
    fit = fitkit.fit("two_compartment", table.time, table.conc)
    assert fit.interval()["a"] == pytest.approx((1.64, 2.28), abs=0.03)


def check_bounds(model, x, y, **options):
    """Gives the widths of the intervals over the textbook's."""
    fit, textbook = (fitkit.fit(model, x, y, **options, noise=noise) for noise in ("auto", "normal"))
    assert np.isfinite(limits(fit))[np.isfinite(limits(textbook))].all()
    assert np.ptp(fit.band(x), axis=0).mean() / 2 <= 4 * fit.residuals.std()
    return fit, np.ptp(limits(fit), axis=1) / np.ptp(limits(textbook), axis=1)


def test_a_slight_smooth_misfit_is_named_and_widens_a_few_times(shared_data):
    steel, cell = (pd.read_csv(shared_data("field") / f"{name}.csv") for name in ("steel", "solar_cell"))
    for fit, ratios in (
        check_bounds("stress/E + 0.002*(stress/sy)^n", steel[["stress"]], steel.strain),
        check_bounds(
            solar_cell, cell.V, cell.I, params={"IL": 4.5, "log_I0": -18, "Rs": 0.3, "Rsh": 130, "a": 1}
        ),
    ):
        assert 1.5 < ratios.max() < 8
        assert [finding.kind for finding in fit.diagnose()] == ["pattern"]
        assert "correlation" not in str(fit)


def test_nists_curves_keep_closed_limits_and_a_band_near_their_residuals(shared_data):
    for problem in json.loads((shared_data("nist") / "nonlinear.json").read_text()):
        table = pd.read_csv(shared_data("nist") / problem["file"])
        y = table.y if problem["response"] == "y" else np.log(table.y)
        starts = dict(zip(problem["parameters"], problem["certified_values"]))
        check_bounds(problem["formula"], table[problem["predictors"]], y, params=starts)


@pytest.mark.parametrize("degree", [1, 3, 6])
def test_so_does_a_polynomial_through_any_two_columns_from_the_field(shared_data, degree):
    for path in sorted(shared_data("field").glob("*.csv")):
        table = pd.read_csv(path).select_dtypes("number").dropna()
        if table.shape[1] > 1 and table.iloc[:, 0].nunique() > 2 * degree + 4:
            check_bounds("polynomial", table.iloc[:, 0], table.iloc[:, -1], degree=degree)


def test_a_shared_slope_has_one_interval(shared_data):
    table = pd.read_csv(shared_data("subjects") / "sleep.csv").pivot(index="Subject", columns="Days")
    fits = fitkit.fit_many("a + b*x", np.arange(10.0), table.Reaction.to_numpy(), shared=["b"])
    assert_allclose([fit.interval()["b"] for fit in fits], [fits[0].interval()["b"]] * len(fits), 1e-6)


def test_a_prediction_band_is_no_wider_than_the_largest_residual_proves(shared_data):
    table = pd.read_csv(shared_data("field") / "screen.csv").query(
        "cell == 'HCC2429' and drug == 'Purvalanol'"
    )
    fit = fitkit.fit("dose_response", table.uM, table.viability)
    assert np.ptp(fit.band(table.uM, kind="prediction"), axis=0).max() < 6 * np.abs(fit.residuals).max()
