import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.figure import Figure
from scipy import optimize, stats

import fitkit
from fitkit.plots import plot_groups
from tests.pictures.test_plots import drawn, legend_of, noise, parts, points_of

DOSES = np.repeat([0, 1, 3, 10, 30, 100.0], 3)
X = np.linspace(0, 10, 20)


def response(ec50, top=100):
    return top / (1 + DOSES / ec50) + noise(len(DOSES), 2)


def labels_of(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


@pytest.mark.parametrize(("replicates", "bar"), [(None, "std"), ("sem", "sem")])
def test_a_few_groups_share_axes_as_means_with_bars(replicates, bar):
    ys = [response(3), response(20)]
    fits = fitkit.fit_many("dose_response", DOSES, ys)
    figure = fits.plot(labels=["A", "_B"], replicates=replicates, figure=Figure())
    (axes,) = figure.axes
    assert legend_of(figure)[:3] == ["A", "_B", f"mean ± {(replicates or 'sd').upper()}"]
    assert len({line.get_color() for line in parts(axes, "curve")}) == 2
    for y, means, bars in zip(ys, parts(axes, "points"), parts(axes, "error-bars"), strict=True):
        expected = pd.Series(y).groupby(DOSES).agg(["mean", bar])
        np.testing.assert_allclose(means.get_ydata(), expected["mean"])
        np.testing.assert_allclose(bars.get_ydata()[1::3], expected["mean"] + expected[bar])
    assert len(fits.plot(overlay=False, figure=Figure()).axes) == 2


def test_many_or_very_unlike_groups_get_a_grid_and_a_failed_one_is_named():
    y = X + noise(20)
    assert len(fitkit.fit_many("linear", X, [y] * 8).plot(figure=Figure()).axes) == 8
    assert len(fitkit.fit_many("linear", X, [y, 1000 * y]).plot(figure=Figure()).axes) == 2
    fits = fitkit.fit_many("linear", X, [y, np.full(20, np.nan), -y])
    assert any(label.startswith("curve 2 (") for label in legend_of(fits.plot(figure=Figure())))


def test_repeated_calls_share_colours_limits_legend_and_zero():
    axes = Figure().add_subplot()
    fitkit.fit("dose_response", DOSES, response(3, 300)).plot(ax=axes, label="first")
    axes.set_xlabel("mine")
    fitkit.fit("dose_response", DOSES[3:] * 1e3, response(3)[3:]).plot(ax=axes)
    fitkit.fit("dose_response", DOSES / 100, response(3)).plot(ax=axes, label="third")
    assert len({line.get_color() for line in parts(axes, "curve")}) == len(parts(axes, "curve")) == 3
    assert labels_of(axes)[:3] == ["first", "curve 2", "third"] and axes.get_xlabel() == "mine"
    x, y = points_of(axes, "points")
    assert axes.get_xlim()[0] < x.min() < x.max() < axes.get_xlim()[1]
    assert axes.get_ylim()[0] < y.min() < y.max() < axes.get_ylim()[1]
    assert (x < 0.01).sum() == (x == axes.get_xticks()[0]).sum() == 2
    gaps = [line.get_xdata()[0] for line in parts(axes, "axis-break")]
    assert len(gaps) == 2 and x.min() < gaps[0] == gaps[1] < 0.01
    axes.clear()
    fitkit.fit("linear", X, X + noise(20)).plot(ax=axes)
    assert labels_of(axes)[:2] == ["data", "fit"]


def test_two_models_of_one_data_set_draw_it_once_and_the_figure_pickles():
    axes, y = Figure().add_subplot(), X + noise(20)
    fitkit.fit("linear", X, y).plot(ax=axes)
    fitkit.fit(lambda x, a: a * x, X, y).plot(ax=axes)
    assert len(parts(axes, "points")) == 1
    assert len(parts(pickle.loads(pickle.dumps(axes.figure)).axes[0], "curve")) == 2


def test_dates_of_different_years_share_axes_but_not_with_numbers():
    axes = Figure().add_subplot()
    days = [np.datetime64(start) + np.arange(20) for start in ("2024-01-01", "2021-06-01")]
    for own in days:
        fitkit.fit("linear", {"day": own}, X + noise(20)).plot(ax=axes)
    assert axes.get_xlim() == pytest.approx(dates.date2num([days[1][0], days[0][-1]]), abs=50)
    with pytest.raises(fitkit.FitError, match="cannot share an x axis"):
        fitkit.fit("linear", X, X + noise(20)).plot(ax=axes)


def test_a_run_with_few_groups_shows_them_together_first(tmp_path):
    groups = np.repeat(["a", "b"], 20)
    pd.DataFrame({"x": [*X, *X], "y": np.r_[X, 2 * X] + noise(40), "g": groups}).to_csv(tmp_path / "d.csv")
    data = {"path": str(tmp_path / "d.csv"), "x": "x", "y": "y", "by": "g"}
    fitkit.run({"data": data, "models": ["linear"]}, out=tmp_path / "out")
    assert [path.stem.split("-")[-1] for path in sorted(tmp_path.glob("out/plots/*"))] == ["groups", "curves"]


def test_a_second_predictor_with_few_values_gives_a_family_of_curves():
    x = {"i": np.repeat([0, 0.5, 2], 20), "s": np.tile(X, 3)}
    fit = fitkit.fit("v*s/(k*(1 + i) + s)", x, 9 * x["s"] / (1 + x["i"] + x["s"]) + noise(60, 0.1))
    figure = drawn(fit)
    assert legend_of(figure)[1:4] == ["i = 0", "i = 0.5", "i = 2"]
    for value, line in zip([0, 0.5, 2], parts(figure.axes[0], "curve"), strict=True):
        s, y = line.get_data()
        np.testing.assert_allclose(y, fit.predict({"i": np.full(len(s), value), "s": s}))
    np.testing.assert_array_equal(points_of(figure.axes[0], "points"), [x["s"], fit.data.y])
    assert parts(drawn(fit, "surface").axes[0], "surface")


@pytest.mark.parametrize(("size", "names"), [(1000, ["small", "large"]), (2, ["y"])])
def test_joined_parts_of_unlike_size_get_a_panel_each(size, names):
    y = np.exp(-X / 3) + noise(20, 0.02)
    small, large = {"model": "a*exp(-k*x)", "x": X, "y": y}, {"model": "b*exp(-k*x)", "x": X, "y": size * y}
    figure = drawn(fitkit.fit_joint({"small": small, "large": large}), residuals=False)
    assert [axes.get_ylabel() for axes in figure.axes] == names


def outline(fit, *names, **options):
    (region,) = parts(drawn(fit, parameters=names, **options).axes[0], "region")
    return region.get_paths()[0].vertices


def test_the_region_of_a_line_is_the_exact_ellipse_also_by_profile():
    y, design = 5 + X + noise(20), np.column_stack([np.ones(20), X])
    best, (rss,) = np.linalg.lstsq(design, y)[:2]
    edge = rss / 18 * 2 * stats.f.ppf(0.9, 2, 18)
    line = outline(fitkit.fit("linear", X, y, noise="normal"), "intercept", "x", level=0.9)
    bent = outline(fitkit.fit("exp(a) + b*x", X, y, noise="normal"), "a", "b", level=0.9)
    for points, tolerance in ((line, 1e-9), (np.column_stack([np.exp(bent[:, 0]), bent[:, 1]]), 0.02)):
        np.testing.assert_allclose((((points - best) @ design.T) ** 2).sum(axis=1), edge, tolerance)
        np.testing.assert_allclose(np.ptp(points, axis=0), np.ptp(line, axis=0), 0.01)


def test_the_other_parameters_follow_along_the_edge_of_a_region():
    y = 1 + 5 * np.exp(-X / 3) + noise(20, 0.4)
    fit = fitkit.fit("c + a*exp(-k*x)", X, y, sigma=0.4, noise="normal")
    for c, k in outline(fit, "c", "k")[::25]:
        cost = optimize.minimize_scalar(lambda a: (((c + a * np.exp(-k * X) - y) / 0.4) ** 2).sum()).fun  # noqa: B023
        assert cost - fit.rss == pytest.approx(stats.chi2.ppf(0.95, 2), rel=0.04)


def test_a_region_allows_for_uneven_scatter_as_the_intervals_do():
    x = np.linspace(0, 10, 300)
    y = 5 + x + noise(300) * (0.05 + 0.1 * x)
    line = fitkit.fit("linear", x, y)
    ellipse = outline(line, "intercept", "x")
    widths = np.ptp(list(line.interval().values()), axis=1)
    assert widths[0] < 0.7 * 3.92 * line.stderr["intercept"]
    np.testing.assert_allclose(np.ptp(ellipse, axis=0) / widths, stats.chi2.ppf(0.95, 2) ** 0.5 / 1.96, 0.03)
    bent = outline(fitkit.fit("exp(a) + b*x", x, y), "a", "b")
    np.testing.assert_allclose(
        [np.ptp(np.exp(bent[:, 0])), np.ptp(bent[:, 1])], np.ptp(ellipse, axis=0), 0.02
    )


def test_a_band_has_no_rectangle_where_the_steepness_has_no_limit():
    dose = np.repeat([10, 20, 40, 80, 160.0], 4)
    y = 0.7 + 3 / (1 + (dose / 29) ** 5) + np.tile([-0.4, -0.1, 0.1, 0.4], 5)
    fit = fitkit.fit("dose_response", dose, y, noise="normal")
    assert np.isinf(fit.interval()["hill"]).any()
    x = np.geomspace(10, 160, 500)
    assert np.abs(np.diff(fit.band(x))).max() < 0.15
    assert (fit.band(x)[1] - fit.band(x, method="wald")[1]).max() > 0.2  # steeper curves still count
    assert "open" in legend_of(drawn(fit, parameters=["ec50", "hill"]))[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "region"}, "needs two `parameters`"),
        ({"parameters": ["a", "kk"]}, "Did you mean 'k'"),
        ({"parameters": ["a", "c"]}, "c has no standard error"),
        ({"parameters": ["a", "twice"]}, "a determines twice"),
        ({"kind": "curve", "parameters": ["a", "k"]}, "is for kind='region'"),
        ({"replicates": "ci"}, "`replicates` must be"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    y, more = np.exp(-X) + noise(20, 0.01), {"params": {"c": {"fixed": 0}}, "derived": {"twice": "2*a"}}
    fit = fitkit.fit("c + a*exp(-k*x)", X, y, **more)
    with pytest.raises(fitkit.FitError, match=message):
        fit.plot(figure=Figure(), **options)
    with pytest.raises(fitkit.FitError, match="for a grid"):
        plot_groups([fit], overlay=True, columns=2)
