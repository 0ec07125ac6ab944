"""Categories in files, runs and on the command line."""

import pytest

from fitkit import FitError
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
