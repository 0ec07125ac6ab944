import io
import re

import numpy as np
import pytest

from fitkit import FitError
from fitkit.data.arrays import from_arrays
from fitkit.options import OptionError
from fitkit.readers.source import Source, load, load_predictors

DECAY = "Sample,Time (s),Counts,Error\nA,0,100,10\nB,0,80,9\nA,1,50,7\nB,1,,6\nA,2,25,5\nB,2,20,4\n"
PLATE = "time,A1,A2,A3\n0,1,2,3\n1,2,,OVER\n2,3,6,9\n"


def ys(loaded):
    return {label: data if isinstance(data, FitError) else data.y.tolist() for label, data in loaded.curves}


def test_predictors_are_named_as_the_user_wrote_them(read):
    [(label, data)] = read(DECAY, x="time", y="counts", sigma="error", where='sample == "A"').curves
    assert (label, data.names, data.y_name, data.has_sigma) == (None, ("time",), "counts", True)
    assert data.root_weights.tolist() == [1 / 10, 1 / 7, 1 / 5]
    assert data.rows.tolist() == [1, 3, 5]
    assert data.other_columns == ("Sample", "Counts", "Error")


def test_expressions(read):
    options = {"x": "`Time (s)` / 60", "y": "log(counts)", "sigma": "error / counts", "missing": "drop"}
    [(_, data)] = read(DECAY, **options, where="time > 0 or sample != 'B'").curves
    np.testing.assert_allclose(data.x[0], np.array([0, 1, 2, 2]) / 60)
    np.testing.assert_allclose(data.y, np.log([100, 50, 25, 20]))
    np.testing.assert_allclose(data.root_weights, [10, 50 / 7, 5, 5])
    assert data.dropped == 1


def test_a_missing_value_names_its_column_row_and_line(read):
    with pytest.raises(
        FitError, match=r"'Counts' has a missing .* row 4 \(line 5 of the file\).*missing: drop"
    ):
        read(DECAY, x=2, y=3)


def test_a_blank_affects_only_its_own_group(read):
    loaded = read(DECAY, by="sample", sigma="error")
    assert ys(loaded) == {"A": [100, 50, 25], "B": [80, 20]}
    assert [data.dropped for _, data in loaded.curves] == [0, 1]
    assert isinstance(ys(read(DECAY, by="sample", sigma="error", missing="error"))["B"], FitError)


def test_a_bad_cell_spoils_only_its_own_column(read):
    curves = ys(read(PLATE, y="*"))
    assert (curves["A1"], curves["A2"]) == ([1, 2, 3], [2, 6])
    assert "Line 3, column 'A3': 'OVER'" in str(curves["A3"])


def test_a_column_with_no_numbers_is_reported_among_the_curves(read):
    curves = ys(read("t,A,B,C,note\n0,1,OVER,3,ok\n1,2,OVER,4,ok\n", y="*"))
    assert list(curves) == ["A", "B", "C"]
    assert isinstance(curves["B"], FitError)


def test_an_undefined_expression_is_not_dropped_as_a_blank(read):
    curves = ys(read("t,a,b\n0,1,1\n1,0,\n2,1,1\n", x="t", y=["log(a)", "log(b)"]))
    assert isinstance(curves["log(a)"], FitError)
    assert curves["log(b)"] == [0, 0]


def test_replicates(read):
    [(label, data)] = read(PLATE, y=["A1", "A2"], stack=True).curves
    assert (label, data.x.tolist(), data.y.tolist()) == (None, [[0, 1, 2, 0, 2]], [1, 2, 3, 2, 6])
    assert data.rows.tolist() == [1, 2, 3, 1, 3]
    grouped = read(PLATE, y={"low": ["A1", "A2"], "high": ["A3"]}, missing_values="over")
    assert ys(grouped) == {"low": [1, 2, 3, 2, 6], "high": [3, 9]}
    assert ys(read("t,od,od\n0,1,2\n1,3,4\n", y="od", stack=True)) == {None: [1, 3, 2, 4]}


def test_labels_stay_as_written(read):
    content = "g,h,t,v\n1.10,a,1,1\n1.1,a,1,2\nNA,a,1,3\n=1+1,a,1,4\n1.10,b,2,5\n,a,1,6\n"
    assert list(ys(read(content, by="g", x="t", y="v"))) == ["1.10", "1.1", "NA", "=1+1", "(blank)"]
    pairs = ys(read(content, by=["g", "h"], x="t", y="v", missing="drop"))
    assert list(pairs) == ["1.10, a", "1.1, a", "NA, a", "=1+1, a", "1.10, b"]


def test_labels_that_look_alike_are_one_group(read):
    assert ys(read("g,t,v\nZo\xeb A,1,1\nZoe\u0308\xa0A,2,2\n", by="g")) == {"Zo\xeb A": [1, 2]}


def test_many_interleaved_groups(read):
    rows = "".join(f"g{group},{t},{group + t}\n" for t in range(3) for group in range(2000))
    assert ys(read("g,t,v\n" + rows, by="g")) == {f"g{g}": [g, g + 1, g + 2] for g in range(2000)}


def test_sentinels_and_constants(read):
    [(_, data)] = read("t,v\n1,5\n2,-999.0\n3,7\n", missing_values=-999, missing="drop", sigma=0.5).curves
    assert (data.y.tolist(), data.root_weights.tolist()) == ([5, 7], [2, 2])


def test_a_sigma_of_zero_is_never_dropped(read):
    with pytest.raises(FitError, match=r"row 2.*noise: poisson"):
        read("t,n\n1,4\n2,0\n3,1\n", x="t", y="n", sigma="sqrt(n)", missing="drop")


@pytest.mark.parametrize(
    ("options", "message", "place"),
    [
        ({"x": "time", "y": "cuonts"}, "Did you mean 'Counts'?", ("y",)),
        ({"x": ["time", 9], "y": 3}, "no column 9", ("x", 1)),
        ({"x": 2, "y": "log(cuonts)"}, "Did you mean 'Counts'?", ("y",)),
        ({"y": "counts"}, "Choose x", ("x",)),
        ({"x": 2, "y": 3, "where": 'sample == "a"'}, "Did you mean 'A'?", ("where",)),
        ({"x": 2, "y": 3, "where": "sample == A"}, "A label goes in quotes", ("where",)),
        ({"x": 2, "y": 3, "where": "sample > 1"}, "holds text", ("where",)),
        ({"x": 2, "y": 3, "where": "time > 9"}, "No row satisfies", ("where",)),
        ({"x": 2, "y": 3, "sigma": 4, "weights": 4}, "not both", ("weights",)),
        ({"path": "tabel.txt"}, "Did you mean 'table.txt'?", ("path",)),
        ({"encoding": "rot13"}, "not a text encoding", ("encoding",)),
    ],
)
def test_a_wrong_option_is_named(read, options, message, place):
    with pytest.raises(OptionError, match=re.escape(message)) as caught:
        read(DECAY, **options)
    assert caught.value.place == place


def test_a_number_that_is_both_a_name_and_a_position(read, points):
    content = "time,1,2\n0,5,6\n1,7,8\n"
    with pytest.raises(FitError, match="both a position and the name"):
        read(content, x="time", y="2")
    assert points(content, x="time", y="`2`")[1] == points(content, x="time", y="column3")[1] == [6, 8]


def test_standard_input_and_inline_columns(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"1 2\n3 4\n")))
    assert ys(load(Source(path="-"), tmp_path)) == {None: [2, 4]}
    inline = Source(columns={"t": [1, 2, 3], "v": [1.234, "1e-3", 950]})
    assert ys(load(inline, tmp_path)) == {None: [1.234, 0.001, 950]}
    with pytest.raises(OptionError, match="equally long"):
        load(Source(columns={"t": [1], "v": [1, 2]}), tmp_path)


@pytest.mark.parametrize(
    ("names", "content", "expected"),
    [
        (["t"], "T\n1.5\n2\n", [[1.5, 2]]),
        (["t"], "1.5\n2\n", [[1.5, 2]]),
        (["t"], "t\n7\n", [[7]]),
        (["t"], "x\n1\n2\n", [[1, 2]]),
        (["t"], 't\n"0,5"\n"1,25"\n2\n', [[0.5, 1.25, 2]]),
        (["log(t)"], "t\n1\n1\n", [[0, 0]]),
        (["a", "b"], "id,b,a\np,1,2\nq,,4\n", [[2, 4], [1, np.nan]]),
    ],
)
def test_predictors_alone(tmp_path, names, content, expected):
    like = from_arrays({name: [1, 2] for name in names}, [1, 2])
    found, *_ = load_predictors(Source(path="new.csv"), tmp_path, like, content.encode())
    np.testing.assert_array_equal(found, expected)
