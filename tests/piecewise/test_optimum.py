"""The search reaches the least RSS: against known answers, brute force and pwlf."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitkit
from fitkit.plugin import Batch, Solution
from tests.piecewise import brute_force
from tests.piecewise.problems import KINDS, draw, large_problem, small_problem

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = [
    case
    for case in json.loads((ROOT / "tests/data/examples.json").read_text())
    if case["model"]["name"] == "piecewise"
]


@pytest.mark.parametrize("case", EXAMPLES, ids=lambda case: case["name"])
def test_worked_examples(case):
    table = pd.read_csv(ROOT / "configs/data" / case["file"])
    fit = fitkit.fit(case["model"], table.x, table.y)
    assert fit.rss == pytest.approx(case["expect"]["rss"], rel=1e-9)
    assert fit.details["breakpoints"] == pytest.approx(case["expect"]["breakpoints"], rel=1e-9)
    assert fit.details["slopes"] == pytest.approx(case["expect"]["slopes"], rel=1e-9)
    assert (fit.status, fit.details["optimality"]) == ("converged", "proven")


def test_real_series(shared_data):
    folder = shared_data("piecewise")
    for case in json.loads((folder / "cases.json").read_text()):
        table, best = pd.read_csv(folder / case["file"]), case["least_squares"]
        fit = fitkit.fit("piecewise", table[case["x"]], table[case["y"]], segments=case["segments"])
        assert fit.rss == pytest.approx(best["rss"], rel=1e-9)
        assert fit.details["breakpoints"] == pytest.approx(best["breakpoints"], rel=1e-9)
        assert fit.params["intercept"] == pytest.approx(best["intercept"], rel=1e-8)
        assert (fit.status, fit.details["optimality"]) == ("converged", "proven")
        if case["segments"] == 2:
            assert fit.details["breakpoint_stderr"] == pytest.approx(
                case["r_segmented"]["breakpoint_se"], rel=1e-6
            )
            assert fit.details["slope_stderr"] == pytest.approx(case["r_segmented"]["slope_se"], rel=1e-6)


def test_two_bumps():
    table = pd.read_csv(ROOT / "tests/data/pitfalls/two_bumps_four_segments.csv")
    assert fitkit.fit("piecewise", table.x, table.y, segments=4).rss <= 86.82904775


@pytest.mark.parametrize("seed", range(60))
def test_equals_brute_force(seed):
    x, y, weights, segments = small_problem(seed)
    fit = fitkit.fit("piecewise", x, y, weights=weights, segments=segments)
    assert fit.rss == pytest.approx(brute_force.best_continuous(x, y, segments, weights)[0], rel=1e-9)
    assert (fit.status, fit.details["optimality"]) == ("converged", "proven")


@pytest.mark.parametrize("min_points", [3, 5])
@pytest.mark.parametrize("seed", range(6))
def test_min_points_equals_brute_force(seed, min_points):
    x, y = draw(np.random.default_rng(seed), 22, 4, "outliers")
    fit = fitkit.fit("piecewise", x, y, segments=4, min_points=min_points)
    assert fit.rss == pytest.approx(brute_force.best_continuous(x, y, 4, min_points=min_points)[0], rel=1e-9)
    assert fit.status == "converged"


@pytest.mark.parametrize("seed", range(6))
def test_never_above_pwlf(seed):
    pwlf = pytest.importorskip("pwlf")
    x, y, segments = large_problem(seed)
    peer = pwlf.PiecewiseLinFit(x, y, seed=seed)
    peer.fitfast(segments, pop=1)
    fit = fitkit.fit("piecewise", x, y, segments=segments)
    assert fit.rss <= np.sum((y - peer.predict(x)) ** 2) * (1 + 1e-7)
    assert fit.status == "converged"


@pytest.mark.parametrize("seed", range(8))
def test_the_heuristic_search_finds_what_the_proof_does(seed, monkeypatch):
    x, y = draw(np.random.default_rng(seed), 120, 4, KINDS[seed % 4])
    proven = fitkit.fit("piecewise", x, y, segments=4, solver={"name": "breakpoint_search", "effort": 100})
    monkeypatch.setattr("fitkit_piecewise.search.free.PROOF_POINTS", 0)
    found = fitkit.fit("piecewise", x, y, segments=4)
    assert (proven.details["optimality"], found.details["optimality"]) == ("proven", "best_found")
    assert found.rss == pytest.approx(proven.rss, rel=1e-9)


@given(
    seed=st.integers(0, 1000),
    x_unit=st.sampled_from([1e-60, 1e-9, 1.0, -3.0, 1e9, 1e60]),
    y_unit=st.sampled_from([1e-60, 1e-9, 1.0, -1e9, 1e60]),
    offset=st.sampled_from([0.0, 2000.0, -1e7]),
    options=st.sampled_from([{}, {"continuous": False}, {"params": {"slope2": {"fixed": 0}}}]),
)
def test_units_offsets_and_row_order_do_not_matter(seed, x_unit, y_unit, offset, options):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 640, 50) / 64
    y = np.interp(x, [0, 3, 7, 10], [0, 3, 3.2, -1]) + rng.normal(0, 0.2, 50)
    order = rng.permutation(50)
    plain = fitkit.fit("piecewise", x, y, segments=3, **options)
    moved = fitkit.fit(
        "piecewise", (x[order] + offset) * x_unit, (y[order] + offset) * y_unit, segments=3, **options
    )
    assert moved.status == "converged"
    assert moved.rss / y_unit**2 == pytest.approx(plain.rss, rel=1e-6)
    assert np.sort(np.array(moved.details["breakpoints"]) / x_unit - offset) == pytest.approx(
        plain.details["breakpoints"], abs=1e-6
    )


def test_tight_clusters_and_faint_noise_keep_their_digits():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(0, 1e-7, 12), 1 + rng.uniform(0, 1, 12)])
    y = np.interp(x, [0, 5e-8, 1e-7, 2], [0, 1, 0, 3]) + rng.normal(0, 1e-9, 24)
    fit = fitkit.fit("piecewise", x, y, segments=4)
    assert fit.rss == pytest.approx(brute_force.best_continuous(x, y, 4)[0], rel=1e-4)
    assert fit.status == "converged"


def test_faint_noise_on_timestamps_converges():
    seconds = np.random.default_rng(0).uniform(0, 100, 3000)
    assert fitkit.fit("piecewise", 1.7e9 + seconds, 0.3 * seconds, segments=3).status == "converged"


def test_a_weight_acts_as_repeated_rows():
    x, y = draw(np.random.default_rng(3), 300, 5, "noisy")
    repeats = np.random.default_rng(4).integers(1, 4, 300)
    weighted = fitkit.fit("piecewise", x, y, weights=repeats, segments=4)
    repeated = fitkit.fit("piecewise", x.repeat(repeats), y.repeat(repeats), segments=4)
    assert dict(weighted.params) == pytest.approx(dict(repeated.params), rel=1e-8)


def test_many_points_get_the_errors_of_the_whole_jacobian():
    rng = np.random.default_rng(0)
    x, root = rng.uniform(0, 10, 100_000), rng.uniform(0.5, 2, 100_000)
    y = np.interp(x, [0, 2, 5, 6, 10], [0, 2, 1, 3, 3]) + rng.normal(0, 0.3, len(x)) / root
    fit = fitkit.fit("piecewise", x, y, sigma=0.3 / root, segments=4)
    breaks = np.array(fit.details["breakpoints"])
    steps = (x[:, None] > breaks) * -np.diff(fit.details["slopes"])
    jacobian = np.column_stack([brute_force.designs(x, breaks[None])[0], steps]) * root[:, None] / 0.3
    assert list(fit.stderr.values()) == pytest.approx(
        np.sqrt(np.diag(np.linalg.inv(jacobian.T @ jacobian))), rel=1e-3
    )
    assert breaks == pytest.approx([2, 5, 6], abs=0.02)
    assert fit.status == "converged"


@pytest.mark.parametrize("n", [40, 900])
def test_the_check_rejects_what_is_no_minimum(n):
    x = np.linspace(0, 10, n)
    y = np.abs(x - 4.03) + np.random.default_rng(0).normal(0, 0.05, n)
    problem = fitkit.fit("piecewise", x, y, segments=2).estimate.problem
    for place in (x[n // 2], x[n // 4], x[n // 2] + 0.001):
        held = fitkit.fit("piecewise", x, y, breakpoints=[place])
        assert not problem.check(Solution(held.estimate.values)).converged


@pytest.mark.parametrize("segments", [2, 3, 4])
def test_batches_agree_with_single_fits(segments):
    rng = np.random.default_rng(segments)
    x = rng.integers(0, 40, 60) / 4
    y = np.interp(x, np.linspace(0, 10, segments + 1), np.arange(segments + 1) % 2 * 3) + rng.normal(
        0, 0.3, 60
    )
    fit = fitkit.fit("piecewise", x, y, segments=segments)
    problem, values = fit.estimate.problem, fit.estimate.values
    responses = y + rng.normal(0, 0.3, (5, 60))
    costs = fit.refit.batch(Batch.of_responses(problem, responses, values))[1]
    assert costs == pytest.approx(
        [fitkit.fit("piecewise", x, each, segments=segments).rss for each in responses]
    )
    starts = np.tile(values, (5, 1))
    starts[:, segments + 1] += np.linspace(-1.5, 1.5, 5)
    costs = fit.refit.batch(Batch.of_starts(problem.replace(hold={segments + 1: 3.0}), starts))[1]
    singly = [
        fitkit.fit("piecewise", x, y, segments=segments, params={"break1": {"fixed": at}})
        for at in starts[:, segments + 1]
    ]
    assert costs == pytest.approx([each.rss for each in singly])


def test_a_breakpoint_a_hair_from_a_point_has_converged():
    rng, x = np.random.default_rng(0), np.arange(12.0)
    for _ in range(30):
        y = np.interp(x, [0, 4, 8, 11], [0, 5, -3, 2]) + rng.normal(0, 1e-7, 12)
        assert fitkit.fit("piecewise", x, y, segments=3).status == "converged"
