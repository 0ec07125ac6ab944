import datetime as dt
import json
import subprocess
import sys
from dataclasses import fields
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitkit import FitError
from fitkit.data.arrays import from_arrays, predictors_like
from fitkit.data.saving import FIELDS, data_from_json, data_to_json

Y = np.array([4.0, 5.0, 6.0])
DAYS = pd.date_range("2024-01-01", periods=3)


@pytest.mark.parametrize(
    ("x", "names"),
    [
        *(
            (x, ("x",))
            for x in (
                [0, 1, 2],
                range(3),
                np.arange(3.0),
                np.arange(3, dtype="f4"),
                np.arange(3, dtype=">i2"),
            )
        ),
        *(
            (x, ("x",))
            for x in ([Decimal(0), 1, 2.0], DAYS, DAYS.tz_localize("Asia/Tokyo") + pd.Timedelta("9h"))
        ),
        *(
            (x, ("x",))
            for x in (list(DAYS), list(DAYS.date), DAYS.to_period(), pd.to_timedelta([0, 1, 2], "s"))
        ),
        (pd.Series([0, 1, 2], name="dose", dtype="Int64"), ("dose",)),
        (pd.Series([0, 1, 2], dtype="category"), ("x",)),
        ([[0, 9], [1, 9], [2, 9]], ("x1", "x2")),
        (pd.DataFrame([[0, 9], [1, 9], [2, 9]]), ("x1", "x2")),
        (pd.DataFrame({"day": DAYS, "on": [True, False, True]}), ("day", "on")),
        (np.array([(0, 9), (1, 9), (2, 9)], dtype=[("a", "i4"), ("b", "f8")]), ("a", "b")),
    ],
)
def test_forms_of_x(x, names):
    data = from_arrays(x, Y)
    assert (data.names, data.x.dtype, data.x[0].tolist()) == (names, np.float64, [0, 1, 2])
    np.testing.assert_array_equal(predictors_like(data, x), data.x)


@pytest.mark.parametrize("x", [np.arange(3.0), np.ones((3, 2)), np.ones((3, 2), order="F"), pd.Series(Y)])
def test_the_data_is_a_copy(x):
    data = from_arrays(x, Y)
    assert not np.shares_memory(data.x, x) and not np.shares_memory(data.y, Y)


@pytest.mark.parametrize(
    "y",
    [
        [4, None, 6],
        np.array([4, np.inf, 6]),
        np.ma.array([4, 5, 6], mask=[0, 1, 0]),
        pd.array([4, None, 6], "Int64"),
    ],
)
def test_missing_values(y):
    x = np.array([1.0, 0.0, 3.0])
    with pytest.raises(FitError, match="'y' has a missing or infinite value in row 2"):
        from_arrays(x, y)
    data = from_arrays(x, y, missing="drop")
    assert (data.y.tolist(), data.rows.tolist(), data.dropped) == ([4, 6], [1, 3], 1)


def test_huge_values_are_not_mistaken_for_infinite():
    assert from_arrays(Y * 1e200, Y * 1e100).n == 3


def test_sigma_and_weights():
    known = from_arrays(Y, Y, sigma=0.5)
    assert known.has_sigma and known.root_weights.tolist() == [2, 2, 2]
    relative = from_arrays(Y, [1, np.nan, 3], weights=[4, 0, 9])
    assert (relative.has_sigma, relative.root_weights.tolist(), relative.dropped) == (False, [2, 3], 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [1, 2]}, "x has 2 rows but y has 3"),
        ({"x": np.ones((5, 4))}, "5 rows of 4 but y has 3"),
        ({"x": [1, "two", 3]}, "row 2 has the text 'two'"),
        ({"x": [1j, 2, 3]}, "complex"),
        ({"x": [[1], [2, 3], [4]]}, "differ in length"),
        ({"x": {"a": [1, 2, 3], "b": [1]}}, "'b' has 1"),
        ({"x": {}}, "no columns"),
        ({"x": 1.0}, "single value"),
        ({"x": [], "y": []}, "no points"),
        ({"y": np.ones((2, 3))}, "fit_many"),
        ({"y": DAYS}, "holds dates"),
        ({"sigma": [1, 0, 1], "missing": "drop"}, "row 2.*noise: poisson"),
        ({"sigma": 1, "weights": 1}, "not both"),
        ({"sigma": np.eye(3)}, "covariance"),
        ({"weights": [1, -1, 1]}, "negative"),
        ({"weights": 0}, "no points"),
        ({"missing": "omit"}, "'error' or 'drop'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(FitError, match=message):
        from_arrays(**{"x": Y, "y": Y, **arguments})


def test_what_predict_takes():
    data = from_arrays({"day": DAYS, "dose": Y}, Y)
    assert predictors_like(data, {"Dose": 2, "day": ["2024-01-11", "2024-01-01 12:00"]}).tolist() == [
        [10, 0.5],
        [2, 2],
    ]
    assert predictors_like(data, [dt.date(2024, 1, 2), 7]).tolist() == [[1], [7]]
    assert predictors_like(from_arrays(Y, Y), 3).tolist() == [[3]]
    with pytest.raises(FitError, match="no column 'dose'"):
        predictors_like(data, {"day": DAYS})
    with pytest.raises(FitError, match="cannot be given dates"):
        predictors_like(from_arrays(Y, Y), DAYS)


def test_arrays_and_small_files_import_no_heavy_library(tmp_path):
    (tmp_path / "a.csv").write_text("day;v\n13.01.2024;1,5\n14.01.2024;2,5\n")
    script = (
        "import sys; from fitkit.data.arrays import from_arrays;"
        "from fitkit.readers.source import Source, load;"
        "from_arrays({'a': [1, 2]}, [1, 2], sigma=1); load(Source(path='a.csv'), '.');"
        "print({'pandas', 'scipy', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


SAVED = data_to_json(from_arrays({"day": DAYS, "a": Y / 7}, [0.1, None, 1e-300], sigma=Y, missing="drop"))


def test_every_field_of_data_is_saved():
    columns = {"names", "x", "y", "root_weights", "rows", "extras"}
    others = {field.name for field in fields(data_from_json(SAVED))} - columns - {"records_units", "memo"}
    assert others == {field.attribute for field in FIELDS.values()}


def test_json_round_trip_is_exact():
    assert data_to_json(data_from_json(json.loads(json.dumps(SAVED, allow_nan=False)))) == SAVED


@given(
    st.sampled_from(sorted(SAVED)),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["day", "2024"]),
        lambda inner: (
            st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["day", "origin", "unit"]), inner)
        ),
        max_leaves=6,
    ),
)
def test_damaged_json_is_refused_or_usable(key, value):
    try:
        data = data_from_json({**SAVED, key: value})
    except FitError as failure:
        assert "damaged" in str(failure)
    else:
        assert data.x.shape == (2, 2) and np.isfinite(data.y).all()
