"""Categories in files, runs and on the command line."""

import csv

import pytest
from click.testing import CliRunner

from fitkit import FitError
from fitkit.cli import cli
from fitkit.readers.source import Source, load


def read(tmp_path, cells, **options):
    rows = [f"{at};{cell};{at * at}" for at, cell in enumerate(cells)]
    (tmp_path / "t.csv").write_text("\n".join(["t;g;v", *rows]))
    return load(Source(path="t.csv", **options), tmp_path).curves[0][1]


def test_text_is_a_predictor_only_if_named(tmp_path):
    cells = ["north", "None", "east"] * 3
    assert read(tmp_path, cells).names == read(tmp_path, cells, x="*", y="v").names == ("t",)
    data = read(tmp_path, cells, x=["t", "g"], y="v")
    assert data.levels == {"g": ("None", "east", "north")}
    assert data.x[1].tolist() == [2, 0, 1] * 3


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "n.d.", "4", "5", "6"],
        ["n.d.", "n.d.", "1,5", "n.d.", "n.d.", "low"],
        ["a", "b"] * 9000 + ["3"],
    ],
)
def test_spoiled_numbers_stay_an_error(tmp_path, cells):
    with pytest.raises(FitError, match="'g'"):
        read(tmp_path, cells, x=["t", "g"], y="v")


def test_numbers_said_to_be_a_category(tmp_path):
    cells = ["10", "02", "1"] * 3
    for options in ({}, {"x": "t"}, {"x": ["t", "g"]}, {"x": "*", "y": "v"}):
        data = read(tmp_path, cells, categories="g", **options)
        assert (data.names, data.y_name, data.levels) == (("t", "g"), "v", {"g": ("1", "02", "10")})


def test_missing_and_unused_levels(tmp_path):
    cells = ["a", "b", "NA", "c", "a", "b"]
    with pytest.raises(FitError, match="'g' has a missing"):
        read(tmp_path, cells, x="g", y="v")
    assert read(tmp_path, cells, x="g", y="v", missing="drop", where='g != "a"').levels == {"g": ("b", "c")}


def test_a_run_of_curves_with_unlike_levels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{day},{kit},{t},{kit + 2 * t + 0.01 * (-1) ** t}"
        for day, kits in (("mon", (1, 2, 10)), ("tue", (2, 10)))
        for kit in kits
        for t in range(4)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["day,kit,t,v", *rows]))
    (tmp_path / "new.csv").write_text("day,t,kit\nmon,1.5,1\ntue,1.5,10.0\ntue,1.5,1\n")
    commands = [
        "fit t.csv --category kit --by day -m linear --out run",
        "reproduce run",
        "predict run new.csv",
    ]
    results = [CliRunner().invoke(cli, command) for command in commands]
    assert [result.exit_code for result in results] == [0, 0, 0]
    table = list(csv.DictReader(results[2].stdout.splitlines()))
    assert [row["kit"] for row in table] == ["1", "10", "1"]
    assert [row["predicted"] and round(float(row["predicted"]), 6) for row in table] == [4, 13, ""]
