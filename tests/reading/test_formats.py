import datetime as dt
import io

import openpyxl
import pandas as pd
import pytest

from fitkit import FitError


def workbook(sheets, merged=(), cells=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cell_range in merged:
        sheet.merge_cells(cell_range)
    for cell in cells:
        sheet[cell] = 1
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_the_first_sheet_with_a_table_is_read(read, points):
    rows = [
        ["Results"],
        [],
        [None, "t", "v"],
        [None, 1, 1.234],
        [None, 2, 950],
        [None, 3, "0.1"],
        ["Total", None, 9],
    ]
    content = workbook({"Notes": [["Made by Ann"], ["Version", 2]], "Data": rows, "More": [[1, 5], [2, 6]]})
    assert points(content) == ([1, 2, 3], [1.234, 950, 0.1])
    assert "sheet 'Data' of 3 sheets" in read(content).summary
    assert points(content, sheet="more") == points(content, sheet=3) == ([1, 2], [5, 6])
    with pytest.raises(FitError, match="Did you mean 'Data'"):
        read(content, sheet="Date")


def test_a_bad_cell_is_placed_by_its_row_in_the_sheet(read):
    with pytest.raises(FitError, match="Row 5, column 'v': 'lost'"):
        read(workbook({"S": [[], [], ["t", "v"], [1, 2], [2, "lost"], [3, 4]]}))


def test_dates_times_and_merged_labels(read, points):
    rows = [
        ["g", "t", "v"],
        ["a", dt.date(2024, 1, 1), 1],
        [None, dt.datetime(2024, 1, 9, 12), 2],
        [7, "2024-01-03", 3],
    ]
    curves = read(workbook({"S": rows}, merged=["A2:A3"]), by="g").curves
    assert [(label, data.x[0].tolist()) for label, data in curves] == [("a", [0, 8.5]), ("7", [2])]
    assert points(workbook({"S": [[dt.time(0, 1, 30), 1], [dt.timedelta(hours=25), 2]]}))[0] == [90, 90000]


def test_a_stray_far_cell_is_refused_before_the_sheet_is_loaded(read):
    with pytest.raises(FitError, match="stray cell"):
        read(workbook({"S": [[1, 2], [3, 4]]}, cells=["XFD1048576"]))


def test_parquet(read):
    frame = pd.DataFrame(
        {
            "g": pd.Categorical(list("abab")),
            "when": pd.date_range("2024-01-01", periods=4, freq="2D", tz="Europe/Paris"),
            "v": pd.array([1, None, 3, 4], dtype="Int64"),
        },
        index=[9, 4, 7, 1],
    )
    curves = read(frame.to_parquet(), by="g", time_unit="hour").curves
    assert [(label, d.x[0].tolist(), d.y.tolist()) for label, d in curves] == [
        ("a", [0, 96], [1, 3]),
        ("b", [144], [4]),
    ]


@pytest.mark.parametrize("form", ["xlsx", "parquet"])
def test_damaged_files(read, form):
    whole = workbook({"S": [[1, 2]]}) if form == "xlsx" else pd.DataFrame({"x": [1], "y": [2]}).to_parquet()
    with pytest.raises(FitError, match="be read"):
        read(whole[: len(whole) // 2])
