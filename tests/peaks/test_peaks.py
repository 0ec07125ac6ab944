"""The peaks model, against spectra of known make and SciPy's least squares."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.optimize import curve_fit

import fitkit
from fitkit import FitError
from tests.peaks.spectra import SHAPES, peak, spectrum


def column(fit, name):
    known = {**fit.params, **fit.derived}
    return np.array([known[f"peak{number + 1}_{name}"] for number in range(fit.details["count"])])


@pytest.mark.parametrize("shape", SHAPES)
def test_values_and_errors_are_those_of_least_squares_from_the_truth(shape):
    x, y, truth = spectrum(3, 3, shape)
    truth = truth[:, : 4 if "voigt" in shape else 3]

    def curve(x, *values):
        return (
            sum(peak(shape, x, *row) for row in np.reshape(values[:-2], truth.shape))
            + values[-2]
            + values[-1] * x
        )

    values, covariance = curve_fit(curve, x, y, [*truth.ravel(), 20, 0.1])
    fit = fitkit.fit("peaks", x, y, shape=shape)
    errors = np.sqrt(covariance.diagonal())
    assert fit.status == "converged"
    assert (abs(list(fit.params.values()) - values) < 0.01 * errors).all()
    assert list(fit.stderr.values()) == pytest.approx(errors, rel=0.01)
    area = quad(lambda at: fit.components(at + values[1])["peak1"], -np.inf, np.inf)[0]
    assert fit.derived["peak1_area"] == pytest.approx(area, rel=1e-6)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(0, 1), st.floats(1e-3, 1e3))
def test_a_voigt_peak_has_the_width_that_it_says(fraction, fwhm):
    held = {"height": 1, "centre": 0, "fwhm": fwhm, "fraction": fraction}
    fit = fitkit.fit("voigt", [0, 1], [1, 0], params={name: {"fixed": value} for name, value in held.items()})
    assert fit.predict([0, fwhm / 2]) == pytest.approx([1, 0.5], abs=5e-8)


@pytest.mark.parametrize("noise", ["even", "growing", "correlated"])
@pytest.mark.parametrize("count", [0, 1, 9])
def test_the_count(count, noise):
    x, y, truth = spectrum(count, count, noise=noise)
    fit = fitkit.fit("peaks", x, y)
    assert column(fit, "centre") == pytest.approx(truth[:, 1], abs=0.15)


def test_dips_in_any_order_and_unit():
    x, y, truth = spectrum(5, 4)
    order = np.random.default_rng(0).permutation(len(x))
    fit = fitkit.fit("peaks", 1e9 + x[order], -1e-9 * y[order])
    assert fit.status == "converged"
    assert column(fit, "height") == pytest.approx(-1e-9 * truth[:, 0], rel=0.1)


def test_signs():
    x, y, _ = spectrum(0, 0)
    y += peak("gaussian", x, 30, 8, 1) - peak("gaussian", x, 20, 16, 2)
    assert column(fitkit.fit("peaks", x, y, sign="any"), "height") == pytest.approx([30, -20], rel=0.05)
    assert abs(np.sign(column(fitkit.fit("peaks", x, y, count=2), "height")).sum()) == 2
    assert column(fitkit.fit("peaks", x, y, count=1, sign="negative"), "centre") == pytest.approx(
        [16], abs=0.1
    )


@pytest.mark.parametrize(
    ("baseline", "ground"),
    [("none", [0]), ("constant", [5]), ("quadratic", [0.1, -1, 5]), ("spline", [0.01, -0.3, 2, 5])],
)
def test_exact_data_on_each_baseline(baseline, ground):
    x = np.linspace(0, 20, 300)
    y = np.polyval(ground, x) + peak("gaussian", x, 9, 7, 1) + peak("gaussian", x, 5, 8.2, 1.2)
    fit = fitkit.fit("peaks", x, y, baseline=baseline)
    assert column(fit, "height") == pytest.approx([9, 5])
    assert fit.components(x).get("baseline", 0 * x) == pytest.approx(np.polyval(ground, x))


def test_ties():
    x, y, _ = spectrum(0, 0)
    y += peak("gaussian", x, 30, 8, 1) + peak("gaussian", x, 10, 9.5, 1.5)
    fit = fitkit.fit("peaks", x, y, params={"peak2_area": {"equals": "peak1_area/2"}})
    assert column(fit, "area")[1] == pytest.approx(column(fit, "area")[0] / 2, rel=1e-12)
    assert column(fit, "centre") == pytest.approx([8, 9.5], abs=0.05)
    assert sum(fit.components(x).values()) == pytest.approx(fit.predict(x))
    fit = fitkit.fit("peaks", x, y, count=2, params={"*_fwhm": {"equals": "peak1_fwhm"}})
    assert fit.status == "converged"
    assert np.ptp(column(fit, "fwhm")) == 0
    with pytest.raises(FitError, match="only equals or fixed"):
        fitkit.fit("peaks", x, y, params={"peak1_area": {"min": 1}})


def test_a_stated_centre_names_its_peak():
    x, y, truth = spectrum(2, 3)
    fit = fitkit.fit("peaks", x, y, params={"peak1_centre": {"fixed": truth[2, 1]}})
    assert column(fit, "centre") == pytest.approx(truth[[2, 0, 1], 1], abs=0.1)


def test_counts_and_spikes():
    x, y, truth = spectrum(4, 2)
    mean = 2 + sum(peak("gaussian", x, *row) for row in truth)
    fit = fitkit.fit("peaks", x, np.random.default_rng(0).poisson(mean), noise="poisson", baseline="constant")
    assert column(fit, "centre") == pytest.approx(truth[:, 1], abs=0.1)
    y[[10, 30]] += 300
    assert column(fitkit.fit("peaks", x, y, loss="huber"), "centre") == pytest.approx(truth[:, 1], abs=0.1)


def test_saving_bands_and_the_plot(tmp_path):
    x, y, _ = spectrum(1, 2, "voigt")
    fit = fitkit.fit("peaks", x, y, shape="voigt")
    fit.save(tmp_path / "fit.json")
    again = fitkit.load(tmp_path / "fit.json")
    assert np.array_equal(again.components(x)["peak2"], fit.components(x)["peak2"])
    assert np.allclose(again.band(x[:5]), fit.band(x[:5]))
    parts = [line for line in fit.plot().axes[0].lines if line.get_gid() == "part"]
    assert len(parts) == 3


def test_other_solvers_and_batches():
    x, y, _ = spectrum(1, 2)
    best = fitkit.fit("peaks", x, y)
    assert fitkit.fit("peaks", x, y, "levenberg_marquardt").rss == pytest.approx(best.rss)
    fits = fitkit.fit_many("peaks", x, [y, 2 * y], count=2, shared=["peak1_fwhm"])
    assert fits[1].params["peak2_height"] == pytest.approx(2 * best.params["peak2_height"], rel=1e-4)


@pytest.mark.parametrize("level", [0, 1])
def test_a_flat_line_has_no_peak(level):
    assert fitkit.fit("peaks", np.arange(100), np.full(100, level)).details["count"] == 0


@pytest.mark.parametrize("unit", [1, 1 + 1e-9])  # rounding decides how far the search goes
def test_the_smooth_noise_of_a_real_spectrum_is_not_counted(shared_data, unit):
    x, y = np.loadtxt(shared_data("field") / "raman.csv", delimiter=",", skiprows=1).T
    with pytest.warns(fitkit.FitWarning, match="give count"):
        fit = fitkit.fit("peaks", x, unit * y)
    assert fit.status == "converged"
    assert column(fit, "centre") == pytest.approx([945, 1080], abs=5)  # the two bands that show
    assert (column(fit, "height") > 0).all()
