"""The samples of format 2 were written by 0.2.0. They are never to be written again."""

import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest

import fitkit
from fitkit.runs.reproducing import reproduce

HERE = Path(__file__).parent
ANSWERS = {
    f"{folder}/{name}": answer
    for folder in ("format2", "ar1_by_position")
    for name, answer in json.loads((HERE / f"{folder}_answers.json").read_text()).items()
}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_saved_fit_opens_whole(name, tmp_path):
    path, answer = HERE / f"{name}.json", ANSWERS[name]
    fit, saved = fitkit.load(path), json.loads(path.read_text())
    assert fit.to_dict() == saved["result"] | {"log_likelihood": ANY}
    assert fit.predict(answer["x"]) == pytest.approx(answer["predicted"], rel=1e-7)
    if "intervals_allow_for" in fit.details:  # the allowance is worked out anew, by today's method
        widths = (np.ptp(band, axis=0) for band in (fit.band(answer["x"], kind="prediction"), answer["band"]))
        assert np.abs(np.log(np.divide(*widths))).max() < np.log(2.5)
        assert fit.estimate.allowed_for == pytest.approx(fit.details["intervals_allow_for"], rel=0.05)
    elif "band" in answer:
        assert np.allclose(fit.band(answer["x"], kind="prediction"), answer["band"], rtol=1e-4, atol=0)
    fit.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == saved


def test_a_run_folder_opens_and_reproduces(tmp_path):
    folder = shutil.copytree(HERE.parent / "runs" / "format2", tmp_path / "run")
    run = fitkit.Run.open(folder)
    assert [fit.predict(0.0) for fit in run.fits] == [fit.params["a"] for fit in run.fits]
    assert "Between the curves" in str(run)
    assert reproduce(folder).verdict != "different"


def test_a_fit_that_took_its_rows_for_a_series_can_be_fitted_again():
    fit = fitkit.load(HERE / "ar1_by_position" / "two_predictors.json")
    assert fit.refit.anew(fit.estimate.data).values == pytest.approx(fit.estimate.values, rel=1e-3)
