"""The Excel formula is put into the very file that was fitted, and LibreOffice works it out."""

import csv
import json
import re
import shutil
import subprocess
from datetime import datetime, time, timedelta

import numpy as np
import openpyxl
import pytest
from click.testing import CliRunner
from openpyxl.utils.datetime import CALENDAR_MAC_1904

import fitkit
from fitkit.cli import cli

K = np.arange(1, 13)
Y = (2 + np.sqrt(K) + 0.05 * np.sin(7 * K)).tolist()
START = datetime(2024, 3, 13, 5, 20)
STEPS = "a + b*(x > 7) + c*(x >= 3)"


def each(cell):
    return [cell(k) for k in K.tolist()]


def case(columns, model="polynomial", formats=(), left=0, from_1904=False, **source):
    return {
        "columns": columns,
        "model": model,
        "formats": formats,
        "left": left,
        "from_1904": from_1904,
        "source": source,
    }


CASES = {
    "elapsed.xlsx": case({"t": each(lambda k: timedelta(hours=5 * k, seconds=k))}),
    "clock.xlsx": case({"t (mm:ss)": each(lambda k: time(0, k, 30))}),
    "percent.xlsx": case({"p": each(lambda k: k / 100)}, formats=["0.0%"]),
    "percent_steps.xlsx": case({"p": each(lambda k: k / 100)}, STEPS, formats=["0%"]),
    "percent_header.xlsx": case({"p (%)": each(float)}),
    "dates.xlsx": case({"when": each(lambda k: START + timedelta(minutes=7 * k))}),
    "date_steps.xlsx": case({"when": each(lambda k: START + timedelta(minutes=k))}, STEPS),
    "1904.xlsx": case({"when": each(lambda k: START + timedelta(days=k))}, from_1904=True),
    "1901.xlsx": case({"when": each(lambda k: datetime(1900 + k, 1, 1))}),
    "day_and_time.xlsx": case(
        {"day": each(lambda k: datetime(2024, 3, 1 + k // 5)), "time": each(lambda k: time(k, 15))},
        x="day + time",
    ),
    "logarithm.xlsx": case({"id": each(str), "dose": each(lambda k: 2.0**k)}, x="log10(dose)"),
    "expression.xlsx": case(
        {"t": each(lambda k: timedelta(minutes=k)), "p": each(lambda k: (1 + k % 3) / 10)},
        "a*x^2 - b/x",
        formats=[None, "0%"],
        x="-p/2 + t/60 + 20",
    ),
    "reordered.xlsx": case({"u": each(float), "v": each(np.sin)}, "linear", left=2, x=["v", "u", "u*v"]),
    "text.xlsx": case({"x": each(lambda k: f"{k}.5")}, STEPS),
    "truth.xlsx": case({"on": each(lambda k: k > 5)}, "a + b*(x > 0.5)"),
    "labels.xlsx": case({"site": each(lambda k: [" north  side", "south "][k % 2])}, "linear", x="site"),
    "elapsed.csv": case({"t": each(lambda k: f"{3 * k}:10:05")}),
    "minutes.csv": case({"t": each(lambda k: f"{k}:30")}, clock="m:s"),
    "hours.csv": case({"t": each(lambda k: f"{k}:30")}, clock="h:m"),
    "fractions.csv": case({"t": each(lambda k: f"{k}:30.5")}),
    "percent.csv": case({"p": each(lambda k: f"{k}.5%")}),
    "units.csv": case({"mass": each(lambda k: f"{k}.5 mg")}),
    "money.csv": case({"cost": each(lambda k: f"${k},200.50")}),
    "iso.csv": case({"when": each(lambda k: f"2024-03-{k:02}T10:30:00Z")}),
    "named_months.csv": case({"when": each(lambda k: f"{k:02}-Mar-24")}),
    "spelt.csv": case({"when": each(lambda k: f"March {k}, 2024")}),
    "american.csv": case({"when": each(lambda k: f"3/{2 * k}/2024 2:30 PM")}),
    "months.csv": case({"when": each(lambda k: f"2024-{k:02}")}),
    "packed.csv": case({"date": each(lambda k: f"2024{k:02}15")}),
    "packed.xlsx": case({"date": each(lambda k: 20240015 + 100 * k)}),
    "codes.csv": case({"lot": each(lambda k: ["01", "2.50", "B"][k % 3])}, "linear", categories="lot"),
    "grouped.csv": case({"x": each(float), "T": each(lambda k: f"{5 + k % 2}%")}, "a[T]*x", x=["x", "T"]),
}
REFUSED = {
    "converted.csv": (case({"dose": each(lambda k: f"{k} mM" if k > 3 else f"{k}00 uM")}), "00 uM"),
    "flagged.csv": (case({"x": each(lambda k: f"{k}.5" + "*" * (k == 3))}), r"'3\.5\*'"),
    "mixed.csv": (case({"t": each(lambda k: f"{k}:30" + ".5" * (k % 2))}), "hours and minutes"),
    "days.csv": (case({"t": each(lambda k: f"{k} days 01:00:00")}), "days 01:00:00"),
    "zoned.csv": (case({"when": each(lambda k: f"2024-03-{k:02}T10:30+01:00")}), r"\+01:00"),
    "quarters.csv": (case({"when": each(lambda k: f"{2000 + k}Q1")}), "Q1"),
    "old.csv": (case({"when": each(lambda k: f"{1850 + k}-01-01")}), "no dates before"),
    "twins.csv": (
        case({"lot": each(lambda k: ["1", "01"][k % 2])}, "linear", categories="lot"),
        "one number",
    ),
}


def write(path, spec, formula=None):
    """The columns, then y, then the formula filled down."""
    columns = spec["columns"] | {"y": Y}
    if formula:
        columns["fit"] = [re.sub(r"\b([A-H])2\b", rf"\g<1>{row}", formula) for row in K + 1]
    rows = [list(columns), *zip(*columns.values())]
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904 if spec["from_1904"] else book.epoch
    for row in rows:
        book.active.append([None] * spec["left"] + list(row))
    for cells, code in zip(book.active.columns, spec["formats"]):
        for cell in cells[1:] if code else ():
            cell.number_format = code
    book.save(path)


def fitted(path, spec):
    """Through a run folder, which must keep what the formula needs."""
    entry = {"path": str(path), "y": "y"} | spec["source"]
    config = {"data": [entry], "models": [spec["model"]], "plots": []}
    if spec["model"] == "polynomial":
        config["models"] = [{"name": "polynomial", "degree": 2}]
    fitkit.run(config, out=path.with_name(f"{path.name}.run")).fits[0].save(
        path.with_name(f"{path.name}.json")
    )
    return fitkit.load(path.with_name(f"{path.name}.json"))


def recalculated(folder, names):
    """The last column of each file."""
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed.")
    office = ["soffice", f"-env:UserInstallation={folder.as_uri()}/profile", "--headless"]
    # Commas, quotes, UTF-8, from line 1, in US English, with dates and times recognised as Excel does.
    for suffix, options in {".xlsx": [], ".csv": ["--infilter=CSV:44,34,76,1,,1033,false,true"]}.items():
        if files := [name for name in names if name.endswith(suffix)]:
            command = [*office, *options, "--convert-to", "xlsx", "--outdir", f"out{suffix}", *files]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
    found = {}
    for name in names:
        stem, suffix = name.split(".")
        sheet = openpyxl.load_workbook(folder / f"out.{suffix}" / f"{stem}.xlsx", data_only=True).active
        # A result may take on the format of the cells that it reads.
        found[name] = [_as_stored(cell.value) for cell in list(sheet.columns)[-1][1:]]
    return found


def _as_stored(value):
    return value / timedelta(days=1) if isinstance(value, timedelta) else value


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, expected = tmp_path_factory.mktemp("cells"), {}
    for name, spec in CASES.items():
        write(folder / name, spec)
        fit = fitted(folder / name, spec)
        expected[name] = Y - fit.residuals, fit.export("excel")
        write(folder / name, spec, fit.export("excel"))
    return recalculated(folder, CASES), expected


@pytest.mark.parametrize("name", CASES)
def test_the_formula_is_right_beside_the_cells(results, name):
    found, (expected, formula) = results[0][name], results[1][name]
    assert found == pytest.approx(expected, rel=1e-8), formula


@pytest.mark.parametrize("name", REFUSED)
def test_cells_that_a_spreadsheet_reads_otherwise_are_refused(tmp_path, name):
    spec, reason = REFUSED[name]
    write(tmp_path / name, spec)
    with pytest.raises(fitkit.FitError, match=f"column '{next(iter(spec['columns']))}'.*{reason}"):
        fitted(tmp_path / name, spec).export("excel")


def test_merged_cells_are_refused(tmp_path):
    write(tmp_path / "t.xlsx", spec := case({"dose": each(float)}))
    book = openpyxl.load_workbook(tmp_path / "t.xlsx")
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(fitkit.FitError, match=r"'dose'.*merged"):
        fitted(tmp_path / "t.xlsx", spec).export("excel")


def test_arrays_of_durations_and_a_complex_y(tmp_path):
    spec = case({"t": each(lambda k: timedelta(minutes=k))})
    fit = fitkit.fit("a/(1 + 1j*x*tau)", spec["columns"], 2 / (1 + 0.3j * K))
    write(tmp_path / "t.xlsx", spec, f"=IMAGINARY({fit.export('excel')[1:]})")
    assert recalculated(tmp_path, ["t.xlsx"])["t.xlsx"] == pytest.approx((2 / (1 + 0.3j * K)).imag)


def test_a_fit_that_was_saved_without_its_cells(tmp_path):
    def as_saved_earlier(name):
        write(tmp_path / name, CASES[name])
        fitted(tmp_path / name, CASES[name])
        saved = json.loads((tmp_path / f"{name}.json").read_text())
        del saved["data"]["cells"]
        (tmp_path / "old.json").write_text(json.dumps(saved))
        return fitkit.load(tmp_path / "old.json")

    assert "LOG10(A2)" in as_saved_earlier("logarithm.xlsx").export("excel")
    with pytest.raises(fitkit.FitError, match="did not record"):
        as_saved_earlier("percent.xlsx").export("excel")


def test_the_command_says_what_the_formula_reads(tmp_path):
    write(tmp_path / "t.xlsx", CASES["logarithm.xlsx"])
    fitted(tmp_path / "t.xlsx", CASES["logarithm.xlsx"])
    printed = CliRunner().invoke(cli, ["export", str(tmp_path / "t.xlsx.run"), "--to", "excel"])
    assert "LOG10(B2)" in printed.stdout
    assert "'dose' from B2" in printed.stderr
