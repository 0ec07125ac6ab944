"""Each table of a run can be trusted alone: it has the calls, the intervals and the flags."""

import csv
import io
import re

import numpy as np
import openpyxl
import pytest
from python_calamine import CalamineWorkbook
from scipy.optimize import brentq

import fitkit
from fitkit.experiment.spreadsheet import results_csv
from fitkit.report import workbook
from fitkit.report.methods import methods
from fitkit.report.results import data_sets

DOSES = np.repeat([0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 90], 3)
# The floor and the EC50 of each compound, with the call that it deserves.
COMPOUNDS = {
    "strong": (5, 0.4, "active"),
    "weak": (70, 0.4, "partial"),
    "inert": (100, 1, "inactive"),
    "late": (-300, 700, "above 90"),
}


def screen():
    rng = np.random.default_rng(3)
    y = [low + (100 - low) / (1 + DOSES / ec50) for low, ec50, _ in COMPOUNDS.values()]
    y = np.concatenate(y) + rng.normal(0, 0.3, 4 * DOSES.size)
    columns = {"drug": np.repeat(list(COMPOUNDS), DOSES.size), "dose": np.tile(DOSES, 4), "y": y}
    return {
        "columns": {name: one.tolist() for name, one in columns.items()},
        "x": "dose",
        "y": "y",
        "by": "drug",
    }


def sheet(folder, name="Fits"):
    header, *rows = openpyxl.load_workbook(folder / "results.xlsx")[name].values
    return [dict(zip(header, row)) for row in rows]


def paragraph(run):
    return methods(run.results, data_sets(run.results)[0])


@pytest.fixture(scope="module")
def screened(tmp_path_factory):
    experiment = {"data": screen(), "models": {"name": "dose_response", "ec": 90}, "plots": []}
    return fitkit.run(experiment, tmp_path_factory.mktemp("screen") / "run")


def test_every_table_has_the_calls_intervals_and_flags(screened):
    calls = [call for *_, call in COMPOUNDS.values()]
    in_csv = list(csv.DictReader(io.StringIO((screened.folder / "results.csv").read_text())))
    in_book = sheet(screened.folder)
    assert [row["call"] for row in in_csv] == [row["call"] for row in in_book] == calls
    assert in_csv[3]["ec50_reported"] == in_book[3]["ec50"] == "above 90"
    assert float(in_csv[3]["ec50"]) > 90 and "outside the data" in in_csv[3]["diagnostics"]
    assert "outside_range" in in_csv[3]["flags"] and "flat" in in_book[2]["flags"]
    low, high = screened.fits[0].interval()["ec50"]
    assert (in_book[0]["ec50 95% low"], in_book[0]["ec50 95% high"]) == pytest.approx((low, high), rel=1e-14)
    assert float(in_csv[0]["ec50_reported"]) == screened.fits[0].params["ec50"]
    for text in (str(screened), (screened.folder / "report.html").read_text()):
        assert all(call in text for call in calls) and "outside range" in text
        assert f"{low:.4f} to {high:.4f}" in text
    assert re.search(r"ec50 +above 90", str(screened.fits[3]))


def test_a_call_is_the_same_for_logged_doses_and_a_rising_response():
    data = screen() | {"x": "log10(dose)", "y": "100 - y"}
    run = fitkit.run({"data": data, "models": {"name": "dose_response", "full_effect": 100}})
    assert [row["call"]["word"] for row in run.results["fits"]] == [call for *_, call in COMPOUNDS.values()]
    assert "log_ec50" in run.results["fits"][3]["call"]["instead"]


@pytest.mark.parametrize("name", ["dose_response", "asymmetric_dose_response"])
@pytest.mark.parametrize("hill", [-1.3, 1.3])
def test_ecx_is_the_dose_of_that_share_of_the_effect(name, hill):
    y = 10 + 80 / (1 + (DOSES / 0.3) ** -hill) ** 0.7 + np.random.default_rng(0).normal(0, 1, DOSES.size)
    fit = fitkit.fit({"name": name, "ec": [12.5, 50, 90]}, DOSES, y)
    first, last = fit.predict(1e-30), fit.predict(1e30)
    for label, share in {"ec12_5": 0.125, "ec90": 0.9}.items():
        dose = brentq(lambda x, share=share: fit.predict(x) - first - share * (last - first), 1e-6, 1e4)
        low, high = fit.interval()[label]
        assert 0 < low < fit.derived[label] == pytest.approx(dose) and dose < high


def test_ecx_is_refused_where_it_has_no_meaning():
    for model in ({"name": "dose_response", "ec": 100}, {"name": "hormesis", "ec": 90}):
        with pytest.raises(fitkit.FitError, match="ec"):
            fitkit.fit(model, DOSES, DOSES)


def test_the_workbook_holds_text_as_text(tmp_path):
    labels = ["=1+1", "007", "http://a.example", "<r><t>x</t></r>", "a\x01b", "_x0041_", "{=A1}"]
    columns = {"g": np.repeat(labels, 4).tolist(), "=x": [1, 2, 3, 4] * 7, "y": [1, 2.1, 2.9, 4] * 7}
    run = fitkit.run({"data": {"columns": columns, "x": "=x", "y": "y", "by": "g"}, "models": "linear"})
    workbook.write(tmp_path, run.results)
    rows = CalamineWorkbook.from_path(tmp_path / "results.xlsx").get_sheet_by_index(0).to_python()
    assert [row[0] for row in rows[1:]] == [fit.labels.group.replace("\x01", r"\x01") for fit in run.fits]
    page = openpyxl.load_workbook(tmp_path / "results.xlsx")["Fits"]
    assert page.freeze_panes == "B2" and "=x" in [cell.value for cell in page[1]]
    assert not any(cell.data_type == "f" or cell.hyperlink for row in page for cell in row)


def test_a_parameter_keeps_its_column_beside_the_flags():
    run = fitkit.run({"data": {"columns": {"flags": [1, 2, 3], "y": [2, 4, 6.1]}}, "models": "linear"})
    [row] = csv.DictReader(io.StringIO(results_csv(run.results).decode()))
    assert float(row["flags"]) == pytest.approx(2.05) and "fit_flags" in row


def test_differences_reach_the_page_and_the_workbook(tmp_path):
    data = screen() | {"where": 'drug == "strong" or drug == "weak"', "differences": ["bottom"]}
    run = fitkit.run({"data": data, "models": "dose_response", "plots": []}, tmp_path / "run")
    found, rows = run.results["fits"][0]["across_curves"], sheet(run.folder, "Between the curves")
    assert [row["value"] for row in rows[:-1]] == pytest.approx(
        [one["value"] for one in found["quantities"].values()]
    )
    assert rows[-1]["statistic"] == pytest.approx(found["tests"][0]["statistic"])
    page = (run.folder / "report.html").read_text()
    assert "bottom[weak] / bottom[strong]" in page and "extra-sum-of-squares F test" in page


def test_methods_say_what_was_done(screened):
    text = sheet(screened.folder, "Methods")[-1]["what was read, and what was done"]
    for words in ("4 curves of 33 points", "least squares", "multistart", "profile", fitkit.__version__):
        assert words in text
    columns = {"x": [1, 2, 3, 4, 5, 6], "y": [2, 3, 7, 9, 15, 30], "t": [1, 1, 2, 2, 2, 3]}
    data = {"columns": columns, "x": "x", "y": "y"}
    counts = paragraph(fitkit.run({"data": data | {"exposure": "t"}, "models": "linear", "interval": "none"}))
    assert "maximum likelihood with poisson noise, the log link and exposure" in counts
    assert "No confidence intervals" in counts and "least squares" not in counts
    model = {"name": "linear", "loss": "huber", "params": {"intercept": {"fixed": 0}}}
    robust = paragraph(fitkit.run({"data": data, "models": model, "interval": "wald", "level": 0.9}))
    assert "huber loss" in robust and "intercept fixed at 0" in robust and "90% confidence" in robust


PLATES = {
    "plate": [1] * 7 + [2] * 6,
    "drug": ["DMSO", "DMSO", "empty", "A", "A", "B", "B", "DMSO", "empty", "A", "A", "B", "B"],
    "dose": [None, None, 0, 1, 2, 1, 2, None, 0, 3, 4, 3, 4],
    "y": [190, 210, 40, 120, 80, 200, 160, 1100, 100, 300, 200, 600, 350],
}


def normalized(normalize, **more):
    data = {"columns": PLATES, "x": "dose", "y": "y", "by": "drug", "normalize": normalize} | more
    return fitkit.run({"data": data, "models": "linear"})


def test_each_plate_has_its_own_controls_and_blanks():
    run = normalized({"control": 'drug == "DMSO"', "blank": 'drug == "empty"', "within": "plate"}, sigma=8.0)
    assert [fit.labels.group for fit in run.fits] == ["A", "B"]
    assert run.fits[0].data.y == pytest.approx([50, 25, 20, 10])
    assert run.fits[1].data.y == pytest.approx([100, 75, 50, 25])
    assert 1 / run.fits[0].data.root_weights == pytest.approx([5, 5, 0.8, 0.8])
    assert "within each plate" in paragraph(run)


def test_controls_within_a_curve_are_fitted_with_it():
    run = normalized("dose == 1", where='drug == "A" or drug == "B"')
    assert run.fits[0].data.y == pytest.approx(100 * np.array([120, 80, 300, 200]) / 120)
    assert "where dose == 1, within each drug" in paragraph(run)


@pytest.mark.parametrize(
    ("normalize", "more", "message"),
    [
        ('drug == "DMSO"', {}, r"No control row in 'empty'.*normalize\.within"),
        ('drug == "DMOS"', {}, r"normalize\.control: No row has the value 'DMOS'"),
        ({"control": "dose == 1", "within": "plate"}, {}, "No control row in '2'"),
        ({"control": "dose == 1", "within": []}, {"trials": 2000.0}, "cannot have `trials`"),
        ({"control": "dose == 0", "within": []}, {"y": "y*dose"}, "mean is 0"),
    ],
)
def test_controls_that_cannot_serve_are_refused(normalize, more, message):
    with pytest.raises(fitkit.FitError, match=message):
        normalized(normalize, **more)
