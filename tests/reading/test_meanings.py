"""Ordinary tables that invite a wrong guess: each is read rightly, or refused with what settles it."""

import datetime as dt
import io
import json
import re
import shlex
import zipfile

import numpy as np
import openpyxl
import pytest
import xlwt
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from fitkit import FitError

PEOPLE = "name,t,v\nAnna,1,2.1\nBen,2,3.9\nCarl,3,6.2\nDora,4,8.3\n"
FOUR = [2.1, 3.9, 6.2, 8.3]
PLAIN = "t,v\n1,2.1\n2,3.9\n3,6.2\n4,8.3\n"
NAMES = {"x": "t", "y": "v"}


def timed(cells, name="t"):
    return f"{name},v\n" + "".join(f"{cell},{n}.5\n" for n, cell in enumerate(cells.split("|")))


@pytest.mark.parametrize(
    "name",
    [
        "year_header_plain",
        "code_before_meaning",
        "trailing_word",
        "colon_missing",
        "second_table",
        "comma_names_over_spaces",
    ],
)
def test_recorded_files(points, shared_data, name):
    folder = shared_data("faults")
    [case] = (one for one in json.loads((folder / "cases.json").read_text()) if one["name"] == name)
    words = shlex.split(case["call"])
    x, y = points((folder / case["file"]).read_bytes(), x=words[4], y=words[6], missing="drop")
    assert len(x) == case["right"]["points"]
    np.testing.assert_allclose(
        np.polyfit(x, y, 1), [case["right"]["slope"], case["right"]["intercept"]], 1e-6
    )


@pytest.mark.parametrize(
    ("content", "y"),
    [
        *((f"{PEOPLE}{name},5,9.9\n", [*FOUR, 9.9]) for name in ("Max", "Min", "SD", "Sem", "Total protein")),
        (PEOPLE + "Max,5,9.9\nTotal,15,30.4\n", [*FOUR, 9.9]),
        (PEOPLE + "Max,4,8.3\nMin,1,2.1\n", FOUR),
        (PEOPLE + "Mean,2.5,5.1\nSD,1.29,2.70\n", FOUR),
        (PEOPLE + "Mean (n=4),2.5,5.125\n", FOUR),
        (PEOPLE + "\nAll,10,20.5\n", FOUR),
        (PEOPLE + "Total,,20.5\n", FOUR),
        (PEOPLE.replace("Anna", "Total,10,20.5\nAnna"), FOUR),
        (PEOPLE.replace("Carl", "A Total,3,6\nCarl") + "B Total,7,14.5\nGrand Total,10,20.5\n", FOUR),
        (PEOPLE.replace("Carl", "Subtotal,3,6\nCarl") + "Subtotal,7,14.5\n", FOUR),
        ("t,v,name\n1,2.1,a\n2,3.9,b\n3,6.2,c\n4,8.3,d\n10,20.5,Total\n", FOUR),
        ("id,t,v\n1,1,2.1\n2,2,3.9\nSum,3,6\n3,3,6.2\n4,4,8.3\n", FOUR),
        ("t,run,v\n1,a,2.1\n1,b,3.9\n1,Mean,3\n2,a,6.2\n2,b,8.3\n2,Mean,7.25\n", FOUR),
        ("t,v,how\n1,2.1,mean\n2,3.9,mean\n3,6.2,mean\n4,8.3,mean\n", FOUR),
        ("t,v,note\n1,2,\n2,3,\n3,4,mean of two runs\n4,5,\n5,6,\n", [2, 3, 4, 5, 6]),
        ("name,t,v\na,1,2\nb,2,3\nc,4,5\nSD,2,2\n", [2, 3, 5, 2]),
        ("t,v\n1,2\n2,4\n3,6\n6,12\n", [2, 4, 6, 12]),
        ("t v\n1 2.1 r\n2 3.9\n3 6.2 e\n4 8.3 r\n", FOUR),
        ("t v\n0.5 2.1 ok\n1 3.9 ok\n1.5 6.2 low\n2 8.3 ok\n", FOUR),
        (PLAIN + "-9999,-9999\n" * 3, FOUR),
        (PLAIN + "5,\n6,\n", FOUR),
        (PLAIN + "5\n6\n7\n", FOUR),
        (PLAIN + "0,0\n" * 30, FOUR),
        (PLAIN + "#N/A,#N/A\n" * 3, FOUR),
        (PLAIN + "5,0\n6,0\n7,0\n", [*FOUR, 0, 0, 0]),
        ("t,v\n4,8\n2,4\n1,2\n0,0\n0,0\n0,0\n", [8, 4, 2, 0, 0, 0]),
        ("t\tT\tv\n0:00:00\t37\t1\n0:10:00\t37\t2\n0:20:00\t37\t3\n" + "0:00:00\t\t\n" * 9, [1, 2, 3]),
        ("t\tv\n0:00:00\t1\n0:10:00\t2\n0:20:00\t3\n0:00:00\t\n\nResults\nMax V\t5\n", [1, 2, 3]),
        ("t,v\n1,2.1 (p)\n2,3.9*\n3,6.2 (e)\n4,8.3 bep\n", FOUR),
        ("t,v\n1,2.1\n2,3.9r\n3,6.2 e\n4,8.3 e\n", FOUR),
        ("t v\n1 2.1#\n2 3.9\n3 6.2*\n4 8.3* Provisional\n", FOUR),
        ("t v w\n1 2.1 ---\n2 3.9 ---\n3 6.2 ---\n4 8.3 7 Provisional\n", FOUR),
        ("t, v\n1 2.1\n2 3.9\n3 6.2\n4 8.3\n", FOUR),
        ("# t, v\n" + PLAIN[4:].replace(",", "\t"), FOUR),
        ("p,q\n1,9\n2,9\n3,9\n4,9\n5,9\n\n" + PLAIN, FOUR),
        (PLAIN + "\np,q\n1,9\n2,9\n3,9\n4,9\n5,9\n", FOUR),
        (PLAIN + "\nResults\n,1,2,3\n" + "A,5,6,7\n" * 8, FOUR),
        ("t v\n1 5\n2 6\n# v changed\n3 7\n", [5, 6, 7]),
        ("t v\n1 5\n2 6\n\np q\n1 8\n2 9\n", [5, 6]),
        (PLAIN + "t,q\n1,9\n2,9\n", FOUR),
        ("a,b,c\n" + "1,2,3\n" * 9 + "Sweep\n" + PLAIN + "Rest\na,b,c\n" + "1,2,3\n" * 9, FOUR),
        ("t,w\n1,9\n2,9\n\nt (s),v (mV)\n" + PLAIN[4:], FOUR),
        ("t,v\ns,V\n1,2.1\n2,3.9\n\nt,v\ns,V\n3,6.2\n4,8.3\n", FOUR),
        ("# no data below -5\n# 999 missing values\nt,v\n1,-5\n2,999\n", [-5, 999]),
    ],
)
def test_rows_are_data_unless_the_table_shows_otherwise(points, content, y):
    assert points(content, **NAMES)[1] == y


@pytest.mark.parametrize(
    ("content", "message", "fix", "y"),
    [
        (PEOPLE + "Total,5,9.9\n", "keep_lines: 6", {"keep_lines": 6}, [*FOUR, 9.9]),
        (PEOPLE + "Mean,2.5,5.125\nCV,52,53\n", "skip_lines: 7-", {"skip_lines": "7-"}, FOUR),
        (PEOPLE.replace("Anna", "World,10,20.5\nAnna"), "sums of those below", {"skip_lines": 2}, FOUR),
        ("t v\n10 2.1 7\n20 3.9 8\n30 6.2 5\n40 8.3 9\n", "2 names", {"header": 1, **NAMES}, FOUR),
        ("t v\n2001 2.1 7\n2002 3.9 8\n2003 6.2 5\n2004 8.3 9\n", "2 names", {"header": 1, **NAMES}, FOUR),
        ("t v\n1 2.1 7\n2 3.9 8\n3 6.2 5\n4 8.3 9\n", "2 names", {"header": 1, **NAMES}, FOUR),
        (PLAIN + "10,20.5\n", "sums of those above", {"skip_lines": 6}, FOUR),
        (PLAIN + "\np,q\n1,9\n", "another table", NAMES, FOUR),
        (PLAIN + "\nid,p,q\n" + "a,1,9\n" * 9, "several tables", NAMES, FOUR),
        ("t,v\n1,-2\n2,(3)\n3,4\n", "in brackets", {"skip_lines": 3}, [-2, 4]),
        ("id,2019,2023\na,5000,6000\nb,150,160\nc,12,20\n", "header: 1", {"header": 1}, [6000, 160, 20]),
        ("date,v\n240131,1\n240201,2\n", "seems to hold dates", {"x": "date * 1"}, [1, 2]),
        (PLAIN + "0,0\n0,0\n", "keep_lines: 6-", {"keep_lines": "6-"}, [*FOUR, 0, 0]),
        (PLAIN + "\nt,v\n1,7\n2,8\n", "skip_lines: 1-6", {"skip_lines": "1-6"}, [7, 8]),
        (PLAIN + "t,v\n1,7\n", "`skip_lines: 6` to fit", {"skip_lines": 6}, [*FOUR, 7]),
        (PLAIN + "t,v\n0,7\n1,8\n", "second table", {"skip_lines": "6-"}, FOUR),
        ("# t v\n1 5\n2 6\n\n# t v\n1 7\n2 8\n", "second table", {"skip_lines": "5-"}, [5, 6]),
        (PLAIN + "5,9.9 d\n", "flags", {"flags": "d"}, [*FOUR, 9.9]),
        (PLAIN.replace("1,", "blank,n.d.\n1,", 1), "Line 2, column 't': 'blank'", {"skip_lines": 2}, FOUR),
        (
            "id,t,v\n1,1,3\n2,2,<LOD\n3,4,<LOD\n",
            "'v' mixes numbers",
            {**NAMES, "missing_values": "<LOD", "missing": "drop"},
            [3],
        ),
        ("well,450,600\na,0.1,0.2\nb,0.3,0.5\nc,0.6,0.9\n", "header: 1", {"header": 1}, [0.2, 0.5, 0.9]),
        (
            "t v\n1 5.2 0\n2 6.1 0\n3 7.7 1\n4 8.1 0\n",
            "2 names",
            {"header": 1, **NAMES},
            [5.2, 6.1, 7.7, 8.1],
        ),
    ],
)
def test_doubtful_rows_are_refused(points, content, message, fix, y):
    with pytest.raises(FitError, match=re.escape(message)):
        points(content)
    assert points(content, **fix)[1] == y


@pytest.mark.parametrize(
    "rest", ["sensor,restarted\n0,9.9\n", "\nsensor,restarted\n5,9.9\n", "note,paused,Ann\n5,9.9,x\n"]
)
def test_a_message_does_not_end_the_named_table(points, rest):
    with pytest.raises(FitError, match=r"Line [67]"):
        points(PLAIN + rest, **NAMES)


def test_two_tables_with_the_named_columns(points):
    with pytest.raises(FitError, match="second table"):
        points(PLAIN + "\nid,t,v\n" + "a,1,9\n" * 9, **NAMES)
    with pytest.raises(FitError, match="only a comment"):
        points("# t v\n1 5\n2 6\n\n# p q\n1 8\n2 9\n", **NAMES)
    with pytest.raises(FitError, match="second table with the same columns begins at line 11"):
        points(PLAIN + "\np,q\n1,9\n2,9\n\n" + PLAIN, **NAMES)


@pytest.mark.usefixtures("small_blocks")
def test_the_named_table_may_lie_deep_in_a_large_file(points):
    other = "a,b,c\n" + "1,2,3\n" * 900
    wanted = "g,t,v\n" + "".join(f"g{n},{n},1.5\n" for n in range(900)) + "Total,404550,1350\n"
    assert points(other + wanted + other, **NAMES)[0] == list(range(900))
    with pytest.raises(FitError, match="no column 'w'"):
        points(other + wanted, x="w", y="v")


def test_a_total_in_each_year_is_a_group_only_if_asked_for(read, points):
    content = "t,g,v\n1,a,1\n1,b,2\n1,Total,3\n2,a,2\n2,b,4\n2,Total,6\n"
    assert points(content)[1] == [1, 2, 2, 4]
    assert points(content, where="g == 'Total'")[1] == [3, 6]
    assert [label for label, _ in read(content, by="g").curves] == ["a", "b", "Total"]


def test_joined_files_of_different_groups(read):
    curves = read("g,t,v\na,1,1\na,2,2\ng,t,v\nb,1,3\nb,2,4\n", by="g").curves
    assert [data.y.tolist() for _, data in curves] == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "note",
    [
        "# Buoy 7 (-99.9 = no data)",
        "# Missing values are given as -99.9.",
        "# -99.9 indicates a missing value",
        "# Values of -99.9 are missing",
        "# Missing data are flagged -99.9",
        "# _FillValue: -99.9; units: m",
    ],
)
def test_a_code_for_missing_values_above_or_below(points, note):
    table = PLAIN.replace("3,6.2", "2.5,-99.9\n3,6.2")
    assert points(f"{note}\n{table}", missing="drop")[1] == FOUR
    assert points(f"{table}\n{note}\n", missing="drop")[1] == FOUR


@pytest.mark.parametrize(
    "note",
    [
        *("Fill pressure: -5 kPa", "Fill: -5", "Fill value: -5 mL", "Missing mass: -5", "T = -5: no data"),
        *("Temperature not measured, assumed to be -5", "-5 is the missing offset", "-5 = no data filter"),
    ],
)
def test_a_remark_declares_no_code(points, note):
    assert points(f"# {note}\nt,v\n1,-5\n2,3\n3,-5\n", missing="drop")[1] == [-5, 3, -5]


@pytest.mark.parametrize("mark", [":", ": c", "..", "...", "?????"])
def test_agencies_marks_for_missing(points, mark):
    assert points(PLAIN.replace("3,6.2", f"2.5,{mark}\n3,6.2"), missing="drop")[1] == FOUR


@pytest.mark.parametrize(
    ("note", "code"), [("# 99 = missing", 99), ("# _FillValue = 1e20", 1e20), ("Missing is coded -1", -1)]
)
def test_any_number_may_be_declared_missing(points, note, code):
    assert points(f"{note}\n{PLAIN}5,{code}\n", missing="drop")[1] == FOUR


def test_a_labelled_first_row_of_whole_numbers_is_data(points):
    assert points("a,0,5\nb,1,4.2\nc,2,3.9\nd,3,3.1\n")[1] == [5, 4.2, 3.9, 3.1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("5:00|7:30|10:00", "'5:00' is ambiguous"),
        ("11:00:00|12:00:00|1:00:00", "no AM or PM at line 4"),
        ("9:30:00|11:30:00|1:30:00|3:30:00", "no AM or PM"),
        ("2024-03-01 11:00|2024-03-01 12:00|2024-03-01 01:00", "no AM or PM"),
        ("2024-03-01,11:00|2024-03-01,12:00|2024-03-01,1:00", "no AM or PM"),
        ("58:30.0|59:30.0|00:30.0", "pass the hour"),
        ("01:00:00|00:00:00|23:00:00|22:00:00|21:00:00", "pass midnight"),
        ("2009-10|2010-11|2011-12", "season"),
        ("15/06/50|15/06/20|15/06/85|15/06/51", "century"),
    ],
)
def test_doubtful_times(points, cells, message):
    with pytest.raises(FitError, match=message):
        points(timed(cells, "d,t" if "," in cells else "t"))


def test_midnight_is_noticed_in_groups_and_expressions(read):
    content = "g,t,v\na,23:00:00,1\nb,23:00:00,1\na,01:00:00,2\nb,01:00:00,2\n"
    with pytest.raises(FitError, match="midnight at line 4"):
        read(content, x="t / 60", by="g")


def test_date_order_holds_for_dates_with_points(points):
    assert points(timed("01.02.2024|01.03.2024"), date_order="mdy", time_unit="day")[0] == [0, 1]


def test_a_header_can_say_what_the_clock_counts(points):
    assert points(timed("5:00|7:30", "t (mm:ss)"))[0] == [300, 450]
    assert points(timed("5:00|7:30", "t [h:mm]"))[0] == [18000, 27000]


@pytest.mark.parametrize(
    "years", [(1965, 1967, 1973), range(1935, 2020, 4), (1999, 2001), (2020, 2045, 2060), (1931, 1960)]
)
def test_two_digit_years_stay_together(read, years):
    [(_, data)] = read(timed("|".join(f"15/06/{year % 100:02}" for year in years)), date_order="dmy").curves
    assert data.dates["t"].to_dates(data.x[0]).astype("M8[D]").tolist() == [
        dt.date(year, 6, 15) for year in years
    ]


@pytest.mark.parametrize("name", ["timestamp", "day", "miles to date", "Modified Julian Date"])
def test_the_size_of_a_number_does_not_make_it_a_date(points, name):
    assert points(timed("45000|45500", name))[0] == [45000, 45500]


def test_a_year_and_its_month_are_no_decimal(points):
    assert points(timed("2020.09|2020.1|2020.11|2020.12|2021.01", "month"))[0] == [0, 30, 61, 91, 122]
    assert points(timed("2020.04|2020.12|2020.21", "date"))[0] == [2020.04, 2020.12, 2020.21]
    assert points(timed("2000.01|2000.02|2000.03", "wavenumber"))[0] == [2000.01, 2000.02, 2000.03]


def test_a_time_is_not_fitted_as_one_of_the_curves(read):
    with pytest.raises(FitError, match="Choose x"):
        read("Cycle,Time [s],A1,A2\n1,0,5,6\n2,30,7,8\n", y="*")
    assert len(read("Cycle,A1,A2\n1,5,6\n2,7,8\n", y="*").curves) == 2


def test_brackets_read_as_a_minus_are_reported(read):
    assert "'v' has negatives in brackets" in read("t,v\n1,2\n2,(5)\n").summary


def sheet(rows, formats=(), hidden=(), epoch=CALENDAR_WINDOWS_1900):
    book = openpyxl.Workbook()
    book.epoch = epoch
    for row in rows:
        book.active.append(row)
    for column, code in zip("AB", formats):
        for cell in book.active[column]:
            cell.number_format = code
    for row in hidden:
        book.active.row_dimensions[row].hidden = True
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
@pytest.mark.parametrize("code", ["h:mm:ss", "[h]:mm", "mm:ss.0", "d hh:mm", "[$-409]h:mm AM/PM;@"])
@pytest.mark.parametrize("days", [[-0.25, 0, 0.5, 1, 59.5, 60, 60.5, 61, 400.25], [1.25, 2, 3]])
def test_elapsed_times_in_a_workbook(points, epoch, code, days):
    content = sheet([["t", "v"], *([day, 1] for day in days)], [code], epoch=epoch)
    assert points(content)[0] == [86400 * day for day in days]


def test_day_numbers_count_from_the_workbooks_first_day(read):
    content = sheet([["date", "v"], [43830, 1], [43840, 2]], epoch=CALENDAR_MAC_1904)
    assert "since 2024-01-01" in read(content).summary


def test_percentages_are_read_as_shown(points):
    rows = [["t", "v"], [1, 0.07], [2, 0.12345], [3, 1], [4, 0]]
    assert points(sheet(rows, ["General", "0.0%"])) == points("t,v\n1,7%\n2,12.345%\n3,100%\n4,0%\n")
    assert points(sheet(rows, ["General", '0.0"%"']))[1] == [0.07, 0.12345, 1, 0]


def test_hidden_rows(points):
    content = sheet([["note"], ["t", "v"], [1, 5], [2, 6], [3, 7]], hidden=[1, 4])
    with pytest.raises(FitError, match=r"hides row 4\. Set `hidden_rows"):
        points(content)
    assert points(content, hidden_rows="drop")[1] == [5, 7]
    assert points(content, hidden_rows="keep")[1] == [5, 6, 7]


def test_the_sheet_with_the_named_columns(points):
    book = openpyxl.load_workbook(io.BytesIO(sheet([["a", "b"], [1, 9], [2, 9]])))
    second = book.create_sheet("Second")
    for row in [["t", "v"], [1, 5], [2, 6]]:
        second.append(row)
    book.save(content := io.BytesIO())
    assert points(content.getvalue(), x="t", y="v / 2")[1] == [2.5, 3]


@pytest.mark.parametrize("is_1904", [False, True])
def test_percentages_times_and_hidden_rows_in_xls(points, is_1904):
    book = xlwt.Workbook()
    book.dates_1904 = is_1904
    table = book.add_sheet("S")
    for row, days in enumerate([1.25, 2, 60.5, 61], 2):
        table.write(row, 1, days, xlwt.easyxf(num_format_str="h:mm:ss"))
        table.write(row, 2, row / 100, xlwt.easyxf(num_format_str="0%"))
    table.row(3).hidden = True
    book.save(content := io.BytesIO())
    assert points(content.getvalue(), hidden_rows="drop") == ([108000, 5227200, 5270400], [2, 4, 5])


def test_percentages_and_hidden_rows_in_ods(points):
    cell = '<table:table-cell office:value-type="{}" office:value="{}"/>'.format
    rows = "".join(
        f'<table:table-row table:visibility="{shown}">'
        f"{cell('float', t)}{cell('percentage', t / 4)}</table:table-row>"
        for t, shown in enumerate(["visible", "filter", "visible"], 1)
    )
    spaces = " ".join(
        f'xmlns:{one}="urn:oasis:names:tc:opendocument:xmlns:{one}:1.0"' for one in ("office", "table")
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert points(content.getvalue(), hidden_rows="drop") == ([1, 3], [25, 75])
