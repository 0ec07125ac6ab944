"""A named curve heeds or refuses each option, and claims only what its input proves."""

import numpy as np
import pandas as pd
import pytest

import fitkit
from fitkit.data.arrays import from_arrays
from fitkit_curves.catalogue import CATALOGUE
from fitkit_curves.sums import Constant
from tests.search.test_named_curves import compartments

DOSES = np.repeat(np.logspace(-3, 2, 11), 3)
SHARE = DOSES / (DOSES + 0.3)
NOISE = np.random.default_rng(0).normal(0, 0.1, DOSES.size)
P = np.linspace(4.5, 7.5, 13)
FORCE = 10 / (1 + 10 ** (2 * (P - 5.8)))
TIMES = np.geomspace(0.05, 40, 40)


@pytest.mark.parametrize("kind", [*CATALOGUE, Constant])
def test_offset_is_heeded_or_refused(kind):
    data = from_arrays(np.linspace(200, 400, 9), np.arange(9.0))
    for offset in (True, False):
        try:
            (curve,) = fitkit.model(kind.name, offset=offset).candidates(data)
        except fitkit.FitError as error:
            assert kind.has_constant and "offset" in str(error)
        else:
            assert ("offset" in curve.names) == offset


@pytest.mark.parametrize(("option", "value"), [("origin", 0), ("doses", "ln"), ("temperature", "celsius")])
def test_a_sum_refuses_an_option_that_no_part_takes(option, value):
    with pytest.raises(fitkit.FitError, match=f"takes the option {option}"):
        fitkit.fit("gaussian + linear", DOSES, SHARE, **{option: value})


@pytest.mark.parametrize("name", ["pCa", "pH", "pMg", "pCa2+", "p[Ca]", "pCa (-log M)", "pH value", "pIC50"])
def test_a_p_function_is_a_negative_logarithm(name):
    fit = fitkit.fit("dose_response", {name: P}, FORCE)
    assert [fit.derived["log_ec50"], fit.params["hill"]] == pytest.approx([5.8, 2])
    assert fit.params["ec50"] == pytest.approx(10**-5.8)


@pytest.mark.parametrize("name", ["ph", "PCA", "buffer pH", "pH_out", "pDose", "pCa_free", "pH_1", "pA2"])
def test_a_name_that_may_be_a_p_function_is_refused(name):
    with pytest.raises(fitkit.FitError, match="doses"):
        fitkit.fit("dose_response", {name: P}, FORCE)


@pytest.mark.parametrize(
    "name", ["pM", "dose (pM)", "pO2", "pCO2", "pDNA", "phenol", "Ca at pH 7.4", "Ca_pH7", "Ca (pH 10)"]
)
def test_other_names_with_a_p_are_doses(name):
    assert fitkit.fit("dose_response", {name: DOSES / 10}, SHARE).params["ec50"] == pytest.approx(0.03)


@pytest.mark.parametrize("model", ["hill", "michaelis_menten"])
def test_a_saturation_curve_refuses_a_logarithm(model):
    with pytest.raises(fitkit.FitError, match="pCa is named like a logarithm"):
        fitkit.fit(model, {"pCa": P}, FORCE)


@pytest.mark.parametrize(
    ("name", "first", "last", "options", "call"),
    [
        ("y", 0, 10, {}, "responds"),
        ("y", 0, 95, {}, "responds"),
        ("y", 100, 130, {}, "responds"),
        ("y", 0, -10, {}, "responds"),
        ("y", 5, -5, {}, "responds"),
        ("y", 0, 10, {"full_effect": 100}, "partial"),
        ("y", 0, 10, {"full_effect": 12}, "active"),
        ("inhibition (%)", 0, 10, {}, "partial"),
        ("OD in 10% serum", 0, 10, {}, "responds"),
        ("percent_change", 0, -10, {}, "partial"),
        ("inhibition (%)", 10, 0, {}, "partial"),
        ("inhibition (%)", 0, 95, {}, "active"),
        ("y", 100, -3, {}, "active"),
        ("y", 100, 70, {}, "partial"),
        ("dead", 0, 100, {"trials": 1000}, "partial"),
        ("dead", 0, 900, {"trials": 1000}, "active"),
    ],
)
def test_a_call_needs_a_known_full_effect(name, first, last, options, call):
    y = first + (last - first) * SHARE
    if "trials" in options:
        y, options = np.rint(y), options | {"params": {"top": {}}}
    fit = fitkit.fit(
        "dose_response", DOSES, pd.Series(y + NOISE * ("trials" not in options), name=name), **options
    )
    assert f"Call: {call}" in str(fit)
    assert fit.params["ec50"] == pytest.approx(0.3, rel=0.1)


@pytest.mark.parametrize(
    "truth", [(0.3, 0.3, 0.9, 0.8), (0.05, 0.3, 0.9, 0.8), (6, 0.5, 0.8, 0.6), (1, 1, 2, 0.4)]
)
def test_every_labelling_with_positive_rates_is_named(truth):
    ka, *others = truth
    y = compartments(TIMES, 9, *others, ka)
    fit = fitkit.fit("two_compartment_absorption", TIMES, y)
    found = [[one[name] for name in ("ka", "k10", "k12", "k21")] for one in fit.details["rivals"]]
    assert found[0] == pytest.approx([fit.params["ka"], *(fit.derived[k] for k in ("k10", "k12", "k21"))])
    assert len(found) == 2 and np.min(found) > 0 and found[0][0] > found[1][0]
    assert any(one == pytest.approx(truth, rel=1e-4) for one in found)
    for ka, *others in found:
        shape = compartments(TIMES, 1, *others, ka)
        assert shape / shape.max() == pytest.approx(y / y.max(), abs=1e-6)
    told = "changes places with alpha" if truth[0] >= 1 else f"ka={found[1][0]:.6g}"
    assert told in " ".join(str(fit).split())


def test_a_bound_chooses_the_labelling():
    y = compartments(TIMES, 9, 0.3, 0.9, 0.8, 0.05)
    fit = fitkit.fit("two_compartment_absorption", TIMES, y, params={"ka": {"max": 0.1}})
    assert fit.derived["k12"] == pytest.approx(0.9, rel=1e-4)
    assert "rivals" not in fit.details and not fit.warnings


def test_one_compartment_names_its_flip_flop():
    fit = fitkit.fit("one_compartment_absorption", TIMES, compartments(TIMES, 9, 2, ka=0.3))
    assert [one["ka"] for one in fit.details["rivals"]] == pytest.approx([2, 0.3])


def test_a_curve_of_no_real_system_says_so_in_a_batch_too():
    y = 5 * np.exp(-0.2 * TIMES) - 2 * np.exp(-3 * TIMES)
    noise = np.random.default_rng(0).normal(0, 0.01, (30, len(TIMES)))
    fits = fitkit.fit_many("two_compartment", TIMES, y + noise)
    assert len(fits.troubled) == 30 and "k12" in fits[29].warnings[0]


@pytest.mark.parametrize("solver", ["auto", "levenberg_marquardt"])
def test_starts_lead_to_no_negative_rate(solver):
    y, starts = (
        compartments(TIMES, 9, 0.3, 0.9, 0.8, 0.3),
        {"a": -5, "alpha": 0.4, "b": 6, "beta": 0.1, "ka": 2},
    )
    fit = fitkit.fit("two_compartment_absorption", TIMES, y, solver, params=starts)
    assert (fit.status, fit.derived["k12"]) == ("converged", pytest.approx(0.9, rel=1e-4))
