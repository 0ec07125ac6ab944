"""Jumps, shapes, fixed points, limited slopes and further predictors, alone and together."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitkit
from fitkit_piecewise.search import constrained, jumps
from tests.piecewise import brute_force
from tests.piecewise.problems import KINDS, draw, small_problem


def kinked(n=80, noise=0.2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 10, n)
    return x, 2 + np.maximum(x - 4, 0) - 1.5 * np.maximum(x - 7, 0) + rng.normal(0, noise, n)


@given(
    seed=st.integers(0, 10_000),
    segments=st.integers(2, 3),
    continuous=st.booleans(),
    shape=st.sampled_from([None, "increasing", "decreasing", "convex", "concave"]),
    slope=st.sampled_from([None, {"fixed": 0}, {"min": -0.1, "max": 0.1}]),
    through=st.booleans(),
    further=st.booleans(),
    weighted=st.booleans(),
)
@settings(max_examples=60)
def test_no_placement_on_a_fine_grid_beats_it(
    seed, segments, continuous, shape, slope, through, further, weighted
):
    rng = np.random.default_rng(seed)
    x, y = draw(rng, 11, segments, "noisy")
    others = [rng.normal(size=11)] * further
    root = rng.uniform(0.5, 2, 11) if weighted else np.ones(11)
    points = [(rng.uniform(-1, 11), y.mean())] * through
    fit = fitkit.fit(
        "piecewise",
        dict(zip("xz", [x, *others])),
        y,
        weights=root**2,
        segments=segments,
        continuous=continuous,
        shape=shape,
        through=points,
        params={"slope1": slope} if slope else {},
    )

    grid = brute_force.grid_of_breakpoints(x, segments, continuous, parts=2)
    design = brute_force.designs(x, grid, continuous, others) * root[:, None]
    unit = np.eye(design.shape[2])
    rows = unit[:0]
    if shape in ("increasing", "decreasing"):
        rows = unit[1 : len(unit) - further] * (1 if shape == "increasing" else -1)
    elif shape:
        rows = np.diff(unit[1 : segments + 1], axis=0) * (1 if shape == "convex" else -1)
    at_least = np.zeros(len(rows))
    if slope:
        rows, at_least = np.vstack([rows, unit[1], -unit[1]]), np.r_[at_least, [slope.get("min", 0)] * 2]
    at = np.array([place for place, _ in points])
    equal_rows = brute_force.designs(at, grid, continuous, [0 * at] * further)
    least = brute_force.least_constrained_rss(
        design, y * root, equal_rows, [y.mean()] * through, rows, at_least
    )

    assert (fit.status, fit.details["optimality"]) == ("converged", "proven")
    assert fit.rss <= least * (1 + 1e-7)
    linear = np.array([value for name, value in fit.params.items() if not name.startswith("break")])
    assert (rows @ linear >= at_least - 1e-9).all()
    for place, height in points:
        assert fit.predict(dict(zip("xz", [[place], *[[0.0]] * further]))) == pytest.approx(
            [height], abs=1e-9
        )


@pytest.mark.parametrize("seed", range(24))
def test_jumps_equal_brute_force(seed):
    x, y, weights, segments = small_problem(seed)
    x, y, weights = x[:24], y[:24], None if weights is None else weights[:24]
    segments = min(segments, len(np.unique(x)) // 2)
    fit = fitkit.fit("piecewise", x, y, weights=weights, segments=segments, continuous=False)
    assert fit.rss == pytest.approx(brute_force.best_with_jumps(x, y, segments, weights), rel=1e-9, abs=1e-20)
    assert (fit.status, fit.details["optimality"]) == ("converged", "proven")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("segments", [2, 5])
def test_ruling_out_ranges_of_splits_loses_nothing(kind, segments, monkeypatch):
    x, y = draw(np.random.default_rng(5), 2500, segments, kind)
    direct = fitkit.fit("piecewise", x, y, segments=segments, continuous=False)
    monkeypatch.setattr(jumps, "DIRECT", 0)
    narrowed = fitkit.fit("piecewise", x, y, segments=segments, continuous=False)
    assert narrowed.rss == pytest.approx(direct.rss, rel=1e-12)
    assert narrowed.details["optimality"] == "proven"


def test_a_jump_is_reported_with_its_size_and_place():
    x = np.arange(40.0)
    y = np.where(x < 25, 0.1 * x, 10 - 0.2 * x) + np.random.default_rng(0).normal(0, 0.05, 40)
    fit = fitkit.fit("piecewise", x, y, continuous=False)
    assert fit.details["breakpoints"] == [24.5]
    assert fit.params["jump1"] == pytest.approx(10 - 0.3 * 24.5, abs=3 * fit.stderr["jump1"])
    assert fit.stderr["break1"] == pytest.approx(12**-0.5, rel=0.01)
    assert len(fit.details["knots"]) == 4
    assert not fit.warnings


@pytest.mark.parametrize("seed", range(8))
def test_the_local_moves_find_what_trying_everything_does(seed, monkeypatch):
    x, y = draw(np.random.default_rng(seed), 70, 3, KINDS[seed % 4])
    options = [{"shape": "increasing"}, {"shape": "concave"}, {"params": {"slope2": {"fixed": 0}}}][seed % 3]
    proven = fitkit.fit("piecewise", x, y, segments=3, **options)
    monkeypatch.setattr(constrained, "MOST_PLACEMENTS", 1)
    found = fitkit.fit("piecewise", x, y, segments=3, **options)
    assert (proven.details["optimality"], found.details["optimality"]) == ("proven", "best_found")
    assert found.rss == pytest.approx(proven.rss, rel=1e-9)


def test_a_constraint_that_does_not_bind_changes_nothing():
    x, y = kinked(600)
    free = fitkit.fit("piecewise", x, y, segments=3)
    bounded = fitkit.fit(
        "piecewise", x, y, segments=3, params={"slope2": {"min": 0}, "break1": {"min": 1, "max": 6}}
    )
    assert dict(bounded.params) == pytest.approx(dict(free.params), rel=1e-8)
    assert dict(bounded.stderr) == pytest.approx(dict(free.stderr), rel=1e-6)


def test_a_point_to_pass_through_acts_as_a_fixed_intercept():
    x, y = kinked()
    through = fitkit.fit("piecewise", x, y, segments=3, through=[0, 2])
    fixed = fitkit.fit("piecewise", x, y, segments=3, params={"intercept": {"fixed": 2}})
    assert through.dof == fixed.dof == 75
    assert dict(through.params) == pytest.approx(dict(fixed.params), rel=1e-8)
    assert dict(through.stderr) == pytest.approx(dict(fixed.stderr), rel=1e-6, abs=1e-12)


def test_further_predictors_are_fitted_with_the_line():
    x, _ = kinked(400)
    age = np.random.default_rng(1).uniform(1e6, 1e6 + 50, 400) + 3 * x
    y = np.abs(x - 4) + 0.25 * (age - 1e6)
    fit = fitkit.fit("piecewise", {"age": age, "dose": x}, y, along="dose")
    assert fit.details["breakpoints"] == pytest.approx([4], rel=1e-7)
    assert fit.params["age"] == pytest.approx(0.25, rel=1e-7)
    assert fit.status == "converged"


def test_a_held_breakpoint_leaves_the_others_free():
    x, y = kinked(30)
    fit = fitkit.fit("piecewise", x, y, segments=3, params={"break1": {"fixed": 3}})
    grid = np.linspace(5, 9, 400)
    design = brute_force.designs(x, np.column_stack([np.full(400, 3.0), grid]))
    least = min(np.linalg.lstsq(each, y)[1][0] for each in design)
    assert fit.params["break1"] == 3
    assert least * (1 - 1e-3) < fit.rss <= least


def test_auto_offers_only_counts_that_can_meet_the_constraints():
    x, y = kinked()
    assert fitkit.fit("piecewise", x, y, params={"slope2": {"min": 0}}).details["scores"][0]["segments"] == 2
    fit = fitkit.fit("piecewise", x, y, max_segments=4, through=[[0, 2], [4, 2], [7, 5]])
    assert fit.details["scores"][0]["segments"] == 2
    assert fit.details["segments"] == 3


@pytest.mark.parametrize(
    "options, words",
    [
        ({"segments": 1, "through": [[0, 0], [1, 1], [2, 5]]}, "No line of 1 segment can keep to through"),
        (
            {"shape": "increasing", "through": [[0, 0], [5, 5], [9, 0]]},
            r"increasing line .* \(5, 5\) and \(9, 0\)",
        ),
        ({"shape": "convex", "through": [[0, 0], [5, 5], [9, 6]]}, "No convex line can pass through"),
        (
            {"params": {"break1": {"fixed": 7}, "break2": {"fixed": 3}}},
            "break2 must lie to the right of break1",
        ),
        (
            {"params": {"break1": {"min": 7}, "break3": {"max": 3}}},
            "break1 at or above 7 and break3 at or below 3",
        ),
        ({"max_segments": 3, "through": [0, 5], "params": {"intercept": {"max": 1}}}, "through, params"),
        ({"segments": 2, "shape": "increasing", "params": {"slope1": {"max": -1}}}, "increasing.*slope1"),
        ({"segments": 3, "min_points": 9, "params": {"break2": {"max": 0.5}}}, "No line of 3 segments"),
        ({"shape": ["convex", "concave"]}, "both convex and concave"),
        ({"through": [[1, 2], [1, 3]]}, "two heights"),
        ({"through": [1, 2, 3]}, "as pairs"),
    ],
)
def test_contradictions_are_refused(options, words):
    with pytest.raises(fitkit.FitError, match=words):
        fitkit.fit("piecewise", *kinked(), **options)


@pytest.mark.parametrize(
    "options", [{"shape": "convex"}, {"through": [0, 2]}, {"continuous": False}, {"min_points": 5}]
)
def test_a_general_solver_never_drops_a_constraint(options):
    with pytest.raises(fitkit.FitError, match="only breakpoint_search"):
        fitkit.fit("piecewise", *kinked(), solver="curve_fit", segments=3, **options)


def test_a_general_solver_takes_a_direction_as_bounds():
    fit = fitkit.fit("piecewise", *kinked(), solver="curve_fit", segments=3, shape="increasing")
    assert min(fit.details["slopes"]) >= 0


def test_a_line_that_is_held_at_zero_has_converged():
    rng = np.random.default_rng(0)
    for _ in range(10):
        x, y = rng.uniform(1, 10, 50), rng.normal(1, 1, 50)
        fit = fitkit.fit("piecewise", x, y, segments=1, through=[0, 0], params={"slope1": {"fixed": 0}})
        assert fit.status == "converged"
