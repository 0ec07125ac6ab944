"""Figures that agree with each other, and advice that can be followed."""

import html
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

import fitkit
from tests.benchmarks.study_coverage import decay, growing, line, series

X = np.linspace(0, 10, 80)
RNG = np.random.default_rng(0)
DRIFT, NOISE = series(RNG, 80, 0.75), RNG.normal(size=80)
CHANCES = 1 / (1 + np.exp(2 - 0.4 * X + DRIFT))
SPIKE = 12.0 * (np.arange(80) == 30)
FAULTY = {
    "complex": ("a*exp(-k*x + 1j*x)", 5 * np.exp((1j - 0.3) * X) * (1 + 0.1 * NOISE + 0.1j * DRIFT), {}),
    "trials": ("linear", RNG.binomial(50, CHANCES), {"trials": np.full(80, 50)}),
    "counts": ("linear", RNG.poisson(np.exp(0.3 * X + NOISE)), {"noise": "poisson", "link": "log"}),
    "exposure": ("linear", RNG.poisson(np.exp(0.3 * X + NOISE)), {"exposure": np.full(80, 2.0)}),
    "both signs": ("linear", (X - 1) * (1 + 0.2 * NOISE) - 0.1, {}),
    "growing": ("linear", growing(RNG, line(X)), {}),
    "drifting": ("linear", line(X) + DRIFT, {}),
    "proportional": ("linear", line(X) * (1 + 0.1 * DRIFT), {"noise": "proportional"}),
    "errors in x": ("linear", line(X) + DRIFT + SPIKE, {"sigma": 1.0, "sigma_x": 0.1}),
    "tree": ("linear_tree", line(X) + NOISE + SPIKE, {}),
    "spike": ("linear", line(X) + NOISE + SPIKE, {}),
}
REMEDIES = {"counts": "negative_binomial", "growing": "proportional", "drifting": "ar1", "spike": "huber"}


@pytest.mark.parametrize("name", FAULTY)
def test_every_option_that_is_suggested_is_accepted(name):
    model, y, options = FAULTY[name]
    findings = fitkit.fit(model, X, y, **options).diagnose()
    suggested = re.findall(r"(noise|loss): (\w+)", " ".join(finding.advice for finding in findings))
    assert findings and (name not in REMEDIES or REMEDIES[name] in dict(map(reversed, suggested)))
    for key, value in suggested:
        assert fitkit.fit(model, X, y, **options | {key: value}).status == "converged"


def test_a_misfit_is_said_once():
    fit = fitkit.fit("a*exp(-k*x)", X, decay(X) + np.sin(X) + 0.01 * NOISE, sigma=0.01)
    assert len(re.findall("^(Warning|Check|Noise):", str(fit), re.MULTILINE)) == 1 and "pattern" in str(fit)


def run_of(tmp_path, table, **settings):
    pd.DataFrame(table).to_csv(tmp_path / "table.csv", index=False)
    data = {"path": str(tmp_path / "table.csv"), **settings.pop("data", {})}
    return fitkit.run({"data": data, **settings}, out=tmp_path / "run")


def test_the_terminal_the_page_and_the_workbook_have_one_list(tmp_path):
    y = line(X) * (1 + 0.1 * series(np.random.default_rng(3), 80, 0.6))
    run = run_of(tmp_path, {"x": [*X, 1], "y": [*y, None]}, models=["linear"], data={"missing": "drop"})
    (fit,) = run.fits
    expected = [*fit.warnings, *map(str, fit.diagnose())]
    header, row = openpyxl.load_workbook(tmp_path / "run" / "results.xlsx")["Fits"].values
    cells, page = dict(zip(header, row)), (tmp_path / "run" / "report.html").read_text()
    assert len(expected) == 3 and cells["notes"] == " ".join(expected)
    for text in (" ".join(str(run).split()), " ".join(html.unescape(re.sub("<.*?>", "", page)).split())):
        assert [text.index(one) for one in expected] == sorted(text.index(one) for one in expected)
    assert cells["x adjusted error"] == pytest.approx(fit.adjusted_stderr["x"])
    columns = pd.read_csv(tmp_path / "run" / "results.csv").iloc[0]
    assert (columns.x_stderr, columns.x_adjusted_stderr) == pytest.approx(
        (fit.stderr["x"], fit.adjusted_stderr["x"])
    )


def test_a_rows_error_interval_and_p_come_from_one_covariance():
    fit = fitkit.fit("linear", X, 0.08 * X + DRIFT)
    value, error, (low, high) = fit.params["x"], fit.adjusted_stderr["x"], fit.interval()["x"]
    dofs = np.geomspace(3, 78, 2000)
    dof = dofs[np.abs(stats.t.ppf(0.975, dofs) - (high - low) / 2 / error).argmin()]
    assert fit.p_values["x"] == pytest.approx(2 * stats.t.sf(abs(value) / error, dof), rel=0.01)
    assert error > 1.5 * fit.stderr["x"] and "adjusted error" in str(fit)
    plain = fitkit.fit("linear", X, X + NOISE)
    assert plain.adjusted_stderr == plain.stderr and "adjusted" not in str(plain)


@pytest.mark.parametrize("name", ["drifting", "counts", "trials"])
def test_compare_prints_the_figures_that_give_its_p(name):
    _, y, options = FAULTY[name]
    test = fitkit.compare(*(fitkit.fit("polynomial", X, y, degree=degree, **options) for degree in (1, 3)))
    terms, dof, ratio, p = map(float, re.match(r"F\((.+), (.+)\) = (.+), p = (.+?),", str(test)).groups())
    assert test.inflation > 1.25 and p == pytest.approx(stats.f.sf(ratio, terms, dof), rel=0.01)


def test_the_printout_names_the_link():
    assert "link logit" in str(fitkit.fit("linear", X, FAULTY["trials"][1], trials=np.full(80, 50)))


def test_the_ranking_with_no_model_shows_each_fits_own_bic(tmp_path):
    run = run_of(tmp_path, {"x": X, "y": decay(X) + 0.1 * NOISE})
    bics = {fit["model"]: fit["bic"] for fit in run.results["fits"]}
    for label, bic in bics.items():
        assert len(bics) > 1 and re.search(rf"{re.escape(label)}[ *~!]+[\d.]+ +{bic:.1f} ", str(run))


def test_the_methods_paragraph_names_unequal_curves(tmp_path):
    table = {"x": np.tile(X, 2), "g": np.repeat(["a", "b"], 80), "y": np.r_[X + NOISE, X + 9 * NOISE[::-1]]}
    run_of(tmp_path, table, models=["linear"], data={"by": "g", "shared": ["x"]})
    assert "allow for unequal scatter among the curves" in (tmp_path / "run" / "report.html").read_text()
