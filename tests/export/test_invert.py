"""`fitkit invert`, and the columns that `fitkit predict` keeps."""

import csv
import io

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import fitkit
from fitkit.cli import cli


def printed(tmp_path, command, run, text, *options):
    (tmp_path / "new.csv").write_text(text)
    result = CliRunner().invoke(cli, [command, str(run), str(tmp_path / "new.csv"), *options])
    assert result.exit_code == 0, result.stderr
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_the_unknowns_of_an_elisa(shared_data, tmp_path):
    data = {"path": str(shared_data("field") / "elisa.csv"), "x": "conc", "y": "density", "by": "Run"}
    fitkit.run({"data": [data], "models": ["dose_response"], "plots": []}, out=tmp_path / "run")
    text = "id,Run,density\n007,1,0.2\n=b,1,0.9\nc,1,1.5\nd,1,9\ne,1,1.9\nf,1,\ng,99,1\nh,1,0.005\n"
    rows = printed(tmp_path, "invert", tmp_path / "run", text)
    assert [float(row["estimate"]) for row in rows[:3]] == pytest.approx([0.3722, 2.692, 8.028], rel=1e-3)
    assert [row["id"] for row in rows[:2]] == ["007", "'=b"]
    assert [row["note"] for row in rows[2:]] == [
        "",
        "above the curve",
        "above the highest standard",
        "no reading",
        "no standard curve",
        "below the lowest standard",
    ]


@pytest.fixture
def line(tmp_path):
    x = np.arange(12.0)
    y = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.3, 12)
    fitkit.fit("linear", x, y).save(tmp_path / "line.json")
    return x, y, tmp_path / "line.json"


def test_a_mean_of_diluted_replicates_has_fiellers_interval(line, tmp_path):
    x, y, saved = line
    text = "id,factor,y,estimate\na,10,9.1,p\nb,1,3,q\na,10,8.7,r\na,10,9.2,p\n"
    row = printed(tmp_path, "invert", saved, text, "--sample", "id", "--dilution", "factor")[0]
    assert (row["replicates"], row["estimate (given)"]) == ("3", "p / r")
    found = stats.linregress(x, y)
    spread = (stats.t.ppf(0.975, 10) * found.stderr) ** 2
    rise, sxx = 9.0 - y.mean(), ((x - x.mean()) ** 2).sum()
    roots = np.roots(
        [found.slope**2 - spread, -2 * found.slope * rise, rise**2 - spread * sxx * (1 / 3 + 1 / 12)]
    )
    assert [float(row["low"]), float(row["high"])] == pytest.approx(10 * (np.sort(roots) + x.mean()))
    wide = printed(tmp_path, "invert", saved, "a,b,c\n9.1,8.7,9.2\n", "-y", "a", "-y", "b", "-y", "c")[0]
    assert float(wide["low"]) == pytest.approx(float(row["low"]) / 10)


def test_predict_keeps_the_other_columns(line, tmp_path):
    rows = printed(tmp_path, "predict", line[2], "well,x,lot\nA1,1,0012\nA2,,3.50\n")
    assert [(row["well"], row["lot"]) for row in rows] == [("A1", "0012"), ("A2", "3.50")]
    assert rows[1]["predicted"] == ""


@pytest.mark.parametrize("header", ["signal", "signal (mV)"])
def test_raw_readings_are_not_read_off_a_curve_of_percentages(tmp_path, header):
    (tmp_path / "plate.csv").write_text(f"dose,{header}\n0,80\n1,72.1\n2,63.9\n3,55.9\n4,48.1\n")
    data = {"path": str(tmp_path / "plate.csv"), "x": "dose", "y": header, "normalize": "dose == 0"}
    fitkit.run({"data": [data], "models": ["linear"], "plots": []}, out=tmp_path / "run")
    text = f"{header},dose\n64,0\n"
    (row,) = printed(tmp_path, "invert", tmp_path / "run", text, "-y", f"100*`{header}`/80")
    assert float(row["estimate"]) == pytest.approx(2, abs=0.01)
    for command, options, cause in [
        ("invert", [], "not of raw readings"),
        ("invert", ["-y", header], "not of raw readings"),
        ("predict", ["--set", "normalize=dose == 0"], "only to a table that is fitted"),
    ]:
        result = CliRunner().invoke(
            cli, [command, str(tmp_path / "run"), str(tmp_path / "new.csv"), *options]
        )
        assert result.exit_code == 2 and cause in result.stderr
