"""Peaks and waves are not lag-1 noise."""

import numpy as np
import pytest
from scipy.signal import lfilter

from fitkit.residuals.features import has_a_feature

X = np.linspace(0, 1, 200)


def noises(dof):
    shocks = np.random.default_rng(0).standard_t(dof, (100, 250))
    return lfilter([0.8], [1, -0.6], shocks)[:, 50:]


@pytest.mark.parametrize("dof", [4, 1000])
def test_lag_one_noise_has_no_feature(dof):
    assert sum(map(has_a_feature, noises(dof))) <= 5


@pytest.mark.parametrize("shape", [5 * 0.5 ** (4 * ((X - 0.4) / 0.08) ** 2), 2 * np.sin(20 * np.pi * X)])
def test_a_peak_or_a_wave_in_it_is_seen(shape):
    assert sum(map(has_a_feature, noises(1000) + shape)) >= 95
