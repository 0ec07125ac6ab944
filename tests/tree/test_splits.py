import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fitkit


def plane_rss(x, y, weights):
    design = np.column_stack([np.ones(len(y)), x]) * np.sqrt(weights)[:, None]
    target = y * np.sqrt(weights)
    return np.sum((design @ np.linalg.lstsq(design, target, rcond=1e-10)[0] - target) ** 2)


def brute_force(x, y, weights, least, depth):
    """The RSS of the greedy tree, with a fresh least-squares fit for each side of every cut."""
    sides = [column <= value for column in x.T for value in np.unique(column)] if depth else []
    sides = [left for left in sides if least <= left.sum() <= len(y) - least]
    if not sides:
        return plane_rss(x, y, weights)
    best = min(sides, key=lambda left: sum(plane_rss(x[s], y[s], weights[s]) for s in (left, ~left)))
    return sum(brute_force(x[s], y[s], weights[s], least, depth - 1) for s in (best, ~best))


def regimes(n, seed=0, noise=0.1):
    random = np.random.default_rng(seed)
    x = random.random((n, 3))
    right = np.where(x[:, 1] <= 0.7, 9 - x[:, 1], 7 + x[:, 0])
    return x, np.where(x[:, 0] <= 0.4, 1 + 2 * x[:, 2], right) + random.normal(0, noise, n)


def leaf_sizes(fit):
    return [leaf["points"] for leaf in fit.details["leaves"]]


@given(st.integers(0, 10**6), st.integers(20, 150), st.integers(1, 3), st.booleans(), st.booleans())
def test_each_split_is_the_best_of_all(seed, n, predictors, tied, weighted):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, predictors))
    if tied:
        x[:, 0] = np.round(x[:, 0] * random.choice([0.7, 3]))
    y = random.choice([0, 1, 10]) * np.abs(x[:, -1]) + random.normal(size=n)
    weights = random.lognormal(0, 1.5, n) if weighted else np.ones(n)
    options = {"weights": weights, "max_depth": 2, "min_points": 6, "criterion": "none"}
    fit, revised = (fitkit.fit("linear_tree", x, y, revise=revise, **options) for revise in (False, True))
    assert revised.status == "converged" and revised.rss <= fit.rss * (1 + 1e-9)
    assert fit.status == "converged"
    assert fit.rss == pytest.approx(brute_force(x, y, weights, 6, 2), rel=1e-9)


def test_skipping_blocks_loses_no_split():
    random = np.random.default_rng(1)
    x = random.random((1200, 2))
    y = np.sin(9 * x[:, 0]) + np.sin(8 * x[:, 1]) + random.normal(0, 0.1, 1200)
    fit = fitkit.fit("linear_tree", x, y, max_depth=1, min_points=10)
    assert fit.rss == pytest.approx(brute_force(x, y, np.ones(1200), 10, 1), rel=1e-10)


def test_a_far_off_point_spoils_no_sum():
    x, y = regimes(200)
    x[7, 0], x[9, 2] = 1e7, -1e7
    fit = fitkit.fit("linear_tree", x, y, max_depth=1, min_points=12)
    assert fit.rss == pytest.approx(brute_force(x, y, np.ones(200), 12, 1), rel=1e-7)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_it_finds_the_regimes_and_no_more(noise):
    x, y = regimes(3000, noise=noise)
    fit = fitkit.fit("linear_tree", x, y)
    first, _, last = fit.details["leaves"]
    threshold = first["ranges"]["x1"][1]
    assert x[x[:, 0] <= 0.4, 0].max() < threshold < x[x[:, 0] > 0.4, 0].min()
    tolerance = noise or 1e-12
    assert list(first["coefficients"].values()) == pytest.approx([0, 0, 2], abs=tolerance)
    assert last["intercept"] == pytest.approx(7, abs=tolerance)
    assert fit.dof == 3000 - (3 * 4 + 2)
    assert fit.params == {} and not fit.warnings


@pytest.mark.parametrize("leaf", ["ols", "ridge", "lasso"])
def test_units_offsets_and_row_order_change_nothing(leaf):
    x, y = regimes(600)
    weights = np.linspace(1, 3, 600)
    fit = fitkit.fit("linear_tree", x, y, weights=weights, leaf=leaf)
    order = np.random.default_rng(0).permutation(600)
    moved = x * [1e-12, 1e9, 1e4] + [0, 0, 1.7e9]
    other = fitkit.fit("linear_tree", moved[order], y[order] * 1e-9, weights=weights[order] * 1e6, leaf=leaf)
    assert other.status == "converged"
    assert leaf_sizes(other) == leaf_sizes(fit)
    assert other.predict(moved) * 1e9 == pytest.approx(fit.predict(x), rel=1e-7)


def test_rounding_does_not_choose_between_equal_splits():
    x = np.arange(41.0)
    fits = [fitkit.fit("linear_tree", x * unit, np.abs(x - 17) / unit) for unit in (1, 0.1, 3e7, 1 / 7, 1e-9)]
    assert [leaf_sizes(fit) for fit in fits] == [[17, 24]] * 5


@pytest.mark.parametrize(("n", "predictors"), [(15, 1), (40, 3), (100, 1), (300, 5), (2000, 2)])
@pytest.mark.parametrize("sigma", [None, 1.0])
def test_a_noisy_plane_stays_one_leaf(n, predictors, sigma):
    random = np.random.default_rng(n)
    split = 0
    for _ in range(100):
        x = random.normal(size=(n, predictors))
        fit = fitkit.fit("linear_tree", x, x.sum(axis=1) + random.normal(size=n), sigma=sigma)
        split += len(leaf_sizes(fit)) > 1
    assert split <= 4


@given(st.integers(0, 10**6), st.sampled_from([0, 1e3, 1.7e9]), st.sampled_from([0, 1, 1e-7]))
def test_exact_data_gain_no_leaves_from_rounding(seed, offset, slope):
    random = np.random.default_rng(seed)
    x = random.normal(size=(200, 3)) + offset
    fit = fitkit.fit("linear_tree", x, 0.3 + x @ random.normal(size=3) * slope)
    assert leaf_sizes(fit) == [200] and fit.status == "converged"


def test_a_split_is_kept_when_those_beneath_it_pay():
    x = np.linspace(0, 8, 80)
    y = np.abs(x % 2 - 1) + np.random.default_rng(0).normal(0, 0.01, 80)
    assert len(leaf_sizes(fitkit.fit("linear_tree", x, y, max_depth=1))) == 1
    assert fitkit.fit("linear_tree", x, y, max_depth=8).r_squared > 0.99


def test_limits_and_criteria_bound_the_tree():
    random = np.random.default_rng(0)
    x = random.random((2000, 2))
    y = np.sin(7 * x[:, 0]) * x[:, 1] + random.normal(0, 0.2, 2000)
    fits = [
        fitkit.fit("linear_tree", x, y, max_depth=4, min_points=40, criterion=criterion)
        for criterion in ("bic", "ric", "none")
    ]
    counts = [len(leaf_sizes(fit)) for fit in fits]
    assert 1 < counts[0] <= counts[1] < counts[2]
    assert all(fit.details["depth"] <= 4 and min(leaf_sizes(fit)) >= 40 for fit in fits)


def test_a_threshold_separates_neighbouring_doubles():
    x = np.repeat([1 + 2**-52, 1 + 2**-51], 10)
    z = np.tile(np.arange(10.0), 2)
    y = np.where(x == x[0], z, -z)
    assert fitkit.fit("linear_tree", {"x": x, "z": z}, y).predict({"x": x, "z": z}) == pytest.approx(y)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_threshold_between_two_true_ones_is_taken_out(noise):
    x = np.linspace(0, 3, 300)
    y = np.interp(x, [0, 1, 2, 3], [0, 2, 2, 0]) + np.random.default_rng(0).normal(0, noise, 300)
    greedy, revised = (fitkit.fit("linear_tree", x, y, revise=revise) for revise in (False, True))
    assert len(leaf_sizes(greedy)) == 4
    assert leaf_sizes(revised) == pytest.approx([100] * 3, abs=200 * noise)


def test_revising_predicts_better():
    random = np.random.default_rng(0)
    x = random.random((10_000, 3))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + random.normal(0, 0.3, 10_000)
    fits = [fitkit.fit("linear_tree", x[:5000], y[:5000], max_depth=4, revise=on) for on in (False, True)]
    greedy, revised = (np.mean((fit.predict(x[5000:]) - y[5000:]) ** 2) for fit in fits)
    assert revised < 0.99 * greedy


@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([0, 0.05]), st.sampled_from([4, 30, 1e6]))
def test_every_tree_keeps_to_its_limits_and_its_rules(seed, least, noise, levels):
    random = np.random.default_rng(seed)
    x = np.round(random.random((random.integers(12, 250), random.integers(1, 4))) * levels) / levels
    y = np.sin(9 * x[:, 0]) + np.floor(3 * x[:, -1]) + random.normal(0, noise, len(x))
    fit = fitkit.fit("linear_tree", x, y, min_points=least, max_depth=4, weights=random.uniform(1, 9, len(x)))
    assert fit.status == "converged" and min(leaf_sizes(fit)) >= least and fit.details["depth"] <= 4
    for leaf in fit.details["leaves"]:
        columns = dict(zip(fit.data.names, x.T))
        inside = np.ones(len(x), dtype=bool)
        for name, (low, high) in leaf["ranges"].items():
            inside &= (columns[name] > (-1 if low is None else low)) & (columns[name] <= (high or 2))
        assert inside.sum() == leaf["points"]


@given(st.integers(0, 10**6))
def test_predictors_that_are_redundant_on_one_side_mislead_no_split(seed):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, 90))
    dummy = random.random(90) < 0.1
    x = np.column_stack([a, np.maximum(a, 0.3), dummy, b, 0.1 * a + 0.7 * b, ~dummy])
    y = np.abs(b) + dummy + random.normal(0, 0.5, 90)
    fit = fitkit.fit("linear_tree", x, y, max_depth=1, min_points=random.integers(8, 20), criterion="none")
    assert fit.rss == pytest.approx(brute_force(x, y, np.ones(90), fit.model.options.min_points, 1), rel=1e-9)


def test_a_boundary_found_late_costs_no_leaf():
    right = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        x = random.uniform(size=(600, 3))
        planes = np.column_stack([np.ones(600), x]) @ random.normal(0, 2, (4, 3))
        region = np.where(x[:, 0] > 0.45, 0, np.where(x[:, 2] > 0.55, 1, 2))
        fit = fitkit.fit("linear_tree", x, planes[np.arange(600), region] + random.normal(0, 0.1, 600))
        assert fit.status == "converged"
        right += len(leaf_sizes(fit)) == 3
    assert right >= 18
