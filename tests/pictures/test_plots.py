import io
import subprocess
import sys
import warnings
from functools import partial
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, font_manager
from matplotlib.figure import Figure

import fitkit
from fitkit.plots import plot_fit, plot_groups, plot_models
from fitkit.plots.canvas import render

AWKWARD = ["<script>", "=1+1", "$a$", "[/s]", "{{x}}", "_under", r"$\nonsense{$"]


def noise(count, size=1.0):
    return np.random.default_rng(0).normal(0, size, count)


def drawn(fit, *arguments, **options):
    figure = plot_fit(fit, *arguments, figure=Figure(), **options)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure


def parts(axes, name):
    return [child for child in axes.get_children() if child.get_gid() == name]


def points_of(axes, name):
    return np.concatenate([part.get_xydata() for part in parts(axes, name)]).T


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def words_in_svg(draw):
    root = ElementTree.fromstring(render(draw, ["svg"])["svg"])
    return ["".join(text.itertext()) for text in root.iter("{http://www.w3.org/2000/svg}text")]


@pytest.fixture(scope="module")
def line():
    x = np.linspace(0, 10, 25)
    return fitkit.fit("linear", x, 2 * x + noise(25), sigma=np.linspace(0.5, 2, 25))


def test_the_plot_shows_the_fits_own_numbers(line):
    main, beneath = drawn(line, band="both", level=0.9).axes
    data, sigma = line.data, 1 / line.data.root_weights
    np.testing.assert_array_equal(points_of(main, "points"), [data.x[0], data.y])
    np.testing.assert_allclose(points_of(main, "error-bars")[1][1::3], data.y + sigma)
    np.testing.assert_allclose(points_of(beneath, "points")[1], line.residuals / sigma)
    x, y = points_of(main, "curve")
    np.testing.assert_allclose(y, line.predict(x))
    for kind in ("confidence", "prediction"):
        x, y = parts(main, kind)[0].get_paths()[0].vertices.T
        low, high = line.band(x, 0.9, kind)
        assert np.minimum(abs(y - low), abs(y - high)).max() < 0.01 * (high - low).min()


def test_the_zero_control_stands_on_a_log_axis():
    dose = np.repeat([0, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5], 2)
    fit = fitkit.fit("dose_response", dose, 100 / (1 + dose / 1e-7) + noise(12, 2))
    main, beneath = drawn(fit).axes
    x = points_of(main, "points")[0]
    assert main.get_xscale() == "log"
    assert main.get_xlim()[0] < x[0] == x[1] < 1e-9 and len(x) == 12
    assert (beneath.get_xticks()[0], beneath.get_xticklabels()[0].get_text()) == (x[0], "0")
    assert points_of(main, "curve-at-zero")[1] == pytest.approx(fit.predict(0.0))
    assert drawn(fit, log_x=False).axes[0].get_xscale() == "linear"


def test_a_log_y_axis_counts_what_it_cannot_show():
    fit = fitkit.fit("linear", [1, 2, 3, 4], [0, 1, 2.2, 3])
    assert "data (1 point ≤ 0 not shown)" in legend_of(drawn(fit, log_y=True))


def test_dates_and_breakpoints_are_drawn_as_dates():
    days = np.datetime64("2024-01-01") + np.arange(60)
    fit = fitkit.fit("piecewise", {"day": days}, abs(np.arange(60) - 20) + noise(60, 0.01), segments=2)
    main, _ = drawn(fit).axes
    np.testing.assert_allclose(points_of(main, "points")[0], dates.date2num(days))
    assert points_of(main, "breakpoint")[0] == pytest.approx(dates.date2num(days[20]), abs=0.05)
    assert "2024-01-21" in str(fit) or "2024-01-20" in str(fit)


@pytest.mark.parametrize(
    ("model", "options", "truth"),
    [
        ("piecewise", {"segments": 2, "continuous": False}, lambda x: x + 5 * (x > 5)),
        ("linear_tree", {}, lambda x: x + 5 * (x > 5)),
        (
            "a/(x - b)",
            {"params": {"a": 1, "b": 5.01}, "solver": "levenberg_marquardt"},
            lambda x: 1 / (x - 5),
        ),
    ],
)
def test_a_curve_is_not_joined_across_a_jump_or_a_pole(model, options, truth):
    x = np.linspace(0, 10, 60)
    y = truth(x) + noise(60, 0.01)
    main = drawn(fitkit.fit(model, x, y, **options)).axes[0]
    along, heights = points_of(main, "curve")
    assert along[np.isnan(heights)] == pytest.approx([5], abs=0.1)
    assert np.ptp(main.get_ylim()) < 2 * np.ptp(y)


def test_a_steep_curve_is_drawn_whole():
    x = np.concatenate([np.linspace(0, 1000, 50), np.linspace(499.7, 500.3, 15)])
    y = np.exp(-((x - 500) ** 2) / 0.02) + noise(65, 0.01)
    start = {"a": 1, "m": 500, "w": 0.02}
    fit = fitkit.fit("a*exp(-(x - m)^2/w)", x, y, params=start, solver="levenberg_marquardt")
    assert points_of(drawn(fit).axes[0], "curve")[1].max() == pytest.approx(fit.params["a"], rel=0.01)


def test_the_kind_follows_the_number_of_predictors():
    x = noise(120).reshape(40, 3)
    y = x @ [1, 2, 3] + noise(40, 0.1)
    assert parts(drawn(fitkit.fit("linear", x[:, :2], y)).axes[0], "surface")
    fit = fitkit.fit("linear", x, y)
    np.testing.assert_allclose(points_of(drawn(fit).axes[0], "points"), [fit.predict(x), y])


def test_a_tree_diagram_has_every_leaf_and_no_overlap():
    x = np.random.default_rng(0).uniform(size=(400, 2))
    fit = fitkit.fit("linear_tree", x, 3.0 * (x[:, 0] > 0.5) + 7 * (x[:, 1] > 0.3) + noise(400, 0.01))
    figure = drawn(fit, "tree")
    figure.draw_without_rendering()
    boxes = [text for text in figure.axes[0].texts if text.get_bbox_patch()]
    words = [" ".join(text.get_text().split()) for text in boxes]
    assert all(any(leaf["equation"] in text for text in words) for leaf in fit.details["leaves"])
    extents = [text.get_bbox_patch().get_window_extent() for text in boxes]
    assert all(extent.count_overlaps(extents) == 1 for extent in extents)
    assert all(figure.bbox.contains(*extent.max) for extent in extents)


def test_scores_mark_the_chosen_count():
    x = np.arange(60.0)
    fit = fitkit.fit("piecewise", x, abs(x - 20) + noise(60, 0.3), segments="auto", max_segments=4)
    every, chosen = drawn(fit, "scores").axes[0].lines
    assert every.get_xdata().tolist() == [1, 2, 3, 4]
    assert chosen.get_xydata().tolist() == [[2, 0]]


def test_many_points_are_thinned_but_no_outlier_is_lost():
    x = np.linspace(0, 1, 300_000)
    y = x + noise(len(x), 0.05)
    y[1234] = 3
    fit = fitkit.fit("linear", x, y)
    shown = points_of(drawn(fit).axes[0], "points")
    assert shown.shape[1] < 40_000 and [x[1234], 3] in shown.T.tolist()
    assert len(render(partial(plot_fit, fit), ["svg"])["svg"]) < 1_500_000


def test_downweighted_points_are_hollow():
    x = np.arange(30.0)
    fit = fitkit.fit("linear", x, x + noise(30, 0.1) + 20 * (x == 7), loss="huber")
    assert 7 in points_of(drawn(fit).axes[0], "downweighted")[0]


def test_names_are_drawn_as_they_are_written(line):
    x = np.arange(6.0)
    fits = [fitkit.fit("linear", {"$a$": x}, pd.Series(x + noise(6), name="<script>\x1b"))] * len(AWKWARD)
    expected = {"$a$", "<script>\\x1b"}
    assert expected | {AWKWARD[-1]} <= set(words_in_svg(partial(plot_fit, fits[0], title=AWKWARD[-1])))
    assert expected | set(AWKWARD) <= set(words_in_svg(partial(plot_models, fits, AWKWARD)))
    assert expected | set(AWKWARD) <= set(words_in_svg(partial(plot_groups, fits, AWKWARD)))
    columns = {"$a$": np.arange(60.0), "$b$": noise(60)}
    tree = fitkit.fit("linear_tree", columns, 9.0 * (columns["$a$"] > 30) + noise(60, 0.1)[::-1])
    assert {"$a$", "$b$"} <= set(words_in_svg(partial(plot_fit, tree)))
    assert any("`$a$` ≤" in words for words in words_in_svg(partial(plot_fit, tree, "tree")))


def test_chinese_names_get_a_font_that_has_them():
    if not any("CJK" in font.name for font in font_manager.fontManager.ttflist):
        pytest.skip("no Chinese font is installed")
    figure = plot_fit(fitkit.fit("linear", {"浓度": [1, 2, 3]}, [1, 2, 3.1]), title="衰变", figure=Figure())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for suffix in ("png", "pdf"):
            figure.savefig(io.BytesIO(), format=suffix)


def test_files_are_the_same_each_time_and_settings_stay(line):
    first, second = (render(partial(plot_fit, line), ["png", "svg", "pdf"]) for _ in range(2))
    assert first == second
    assert (first["png"][:4], first["pdf"][:4]) == (b"\x89PNG", b"%PDF")
    assert matplotlib.rcParams["svg.hashsalt"] is None


def test_a_plot_can_go_into_the_users_axes(line):
    figure = Figure()
    left, right = figure.subplots(1, 2)
    assert line.plot(ax=right) is figure
    assert parts(right, "curve") and right.get_legend() and not left.lines


def test_a_bad_curve_keeps_its_place_in_a_grid():
    x = np.arange(8.0)
    fits = fitkit.fit_many("linear", x, [x + noise(8), np.full(8, np.nan), -x])
    axes = plot_groups(fits, figure=Figure()).axes
    assert [bool(parts(panel, "curve")) for panel in axes] == [True, False, True]
    assert axes[1].texts[0].get_text() == fits[1].status


@pytest.mark.filterwarnings("error::UserWarning:fitkit.plots")
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1, 2], [3, 4]),
        ([1, 2, 3], [0, 0, 0]),
        ([5, 5, 5], [1, 2, 3]),
        ([1e-30, 2e-30, 4e-30], [1e30, 2e30, 3e30]),
        (1.7e9 + np.arange(4), [7, 7, 7, 7]),
    ],
)
def test_degenerate_data_stay_in_view(x, y):
    fit = fitkit.fit("linear", x, y)
    for log_x in (False, True):
        main = drawn(fit, log_x=log_x).axes[0]
        assert main.get_xlim()[0] < min(x) <= max(x) < main.get_xlim()[1]
        assert main.get_ylim()[0] < min(y) <= max(y) < main.get_ylim()[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "surfac"}, "Did you mean 'surface'"),
        ({"kind": "surface"}, "has 1 predictor"),
        ({"kind": "tree"}, "no plot of kind 'tree'"),
        ({"kind": "scores"}, "no scores"),
        ({"kind": "history"}, "in an experiment"),
        ({"band": "wide"}, "`band` must be"),
        ({"level": 95}, "between 0 and 1"),
        ({"log_x": True}, "holds negative values"),
        ({"log_y": True}, "no positive value"),
    ],
)
def test_impossible_plots_are_refused(options, message):
    with pytest.raises(fitkit.FitError, match=message):
        fitkit.fit("linear", [-1, 2, 3], [-1, -2, -4]).plot(figure=Figure(), **options)


def test_only_a_plot_without_a_figure_uses_pyplot():
    script = """
import sys, fitkit
from matplotlib.figure import Figure
fit = fitkit.fit("linear", [1, 2, 3], [1, 2, 4])
fit.plot(figure=Figure())
assert "matplotlib.pyplot" not in sys.modules
import matplotlib
matplotlib.use("agg")
figure = fit.plot()
assert sys.modules["matplotlib.pyplot"].gcf() is figure
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
