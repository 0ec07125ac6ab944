"""Sums of named peaks: their components, and no peaks that cancel."""

import numpy as np
import pytest

import fitkit
from tests.peaks.spectra import peak, spectrum


def test_components_are_the_parts():
    x, y, truth = spectrum(1, 2, "voigt")
    fit = fitkit.fit("voigt + voigt + linear", x, y)
    parts = fit.components(x)
    assert list(parts) == ["voigt1", "voigt2", "linear"]
    assert sum(parts.values()) == pytest.approx(fit.predict(x))
    assert parts["voigt2"] == pytest.approx(peak("voigt", x, *truth[1]), abs=1)
    with pytest.raises(fitkit.FitError, match="no components"):
        fitkit.fit("linear", x, y).components(x)


def test_real_bands_are_not_made_of_peaks_less_dips(shared_data):
    x, y = np.loadtxt(shared_data("field") / "raman.csv", delimiter=",", skiprows=1)[::10].T
    fit = fitkit.fit(" + ".join(["gaussian"] * 6), x, y)
    assert all(0 < value < y.max() for name, value in fit.params.items() if name.endswith("height"))


def test_a_dip_that_the_data_demand_is_kept():
    x, y, _ = spectrum(0, 0)
    y += peak("gaussian", x, 50, 12, 6) - peak("gaussian", x, 15, 12.5, 1)
    fit = fitkit.fit("gaussian + gaussian + linear", x, y)
    assert [fit.params["gaussian1_height"], fit.params["gaussian2_height"]] == pytest.approx([50, -15], abs=1)
