"""Layouts as particular programs and archives write them."""

import io

import openpyxl
import pytest

from fitkit import FitError

X, Y = [0.5, 1.0, 1.5, 2.0, 2.5], [10.25, 9.5, 8.75, 7.125, 6.5]


def rows(pattern):
    return "".join(pattern.format(x=x, y=y, row=3 * at + 2) + "\n" for at, (x, y) in enumerate(zip(X, Y)))


NAMED = {
    "write.table of a subset": '"t" "v"\n' + rows('"{row}" {x} {y}'),
    "write.table, labels last": '"t" "v" "g"\n' + rows('"{row}" {x} {y} "a"'),
    "write.table, named rows": '"t"\t"v"\t"g"\n' + rows('"car {row}"\t{x}\t{y}\t"a"'),
    "write.table with commas": '"t","v"\n' + rows('"{row}",{x},{y}'),
    "write.table, unquoted": "t\tv\n" + rows("gene{row}\t{x}\t{y}"),
    "write.table, counted rows": "t v\n" + "".join(f"{n + 1} {X[n]} {Y[n]}\n" for n in range(5)),
    "savetxt, commas in the header": "# t, v\n" + rows("{x:.18e} {y:.18e}"),
    "savetxt, commas in the rows": "# t v\n" + rows("{x:.18e},{y:.18e}"),
    "a table of settings first": "Gain,Offset\n1.5,0.2\n\nt,v\n" + rows("{x},{y}"),
    "a wider one": "Gain,Offset,N\n1.5,0.2,8\nt,v\n" + rows("{x},{y}"),
    "a time stamp first": "2024-03-01,10:00:00\nt,v\n" + rows("{x},{y}"),
    "parameters above a short table": "  b1 =  500  250  2.38E+02  2.7E+00\n" * 3
    + "\nData:  v  t\n"
    + rows("  {y}E0  {x}E0"),
    "a comment in C": "// t,v\n" + rows("{x},{y}"),
    "dashes for units": "t,v\n-,-\n" + rows("{x},{y}"),
    "commented units": "#t  v\n#yr  m/s\n" + rows("{x} {y}"),
    "a French footer": "t;v\n" + rows("{x};{y}").replace(".", ",") + "Moyenne;8,4\nÉcart type;1,2\n",
}


@pytest.mark.parametrize("name", NAMED)
def test_the_names_land_on_their_columns(points, name):
    assert points(NAMED[name], x="t", y="v") == (X, Y)


def test_a_pandas_series(points):
    assert points(",0\n" + rows("{x},{y}")) == (X, Y)


def test_a_plotting_directive_is_no_header(read):
    [(_, data)] = read('@ title "RMSD"\n@TYPE xy\n' + rows("{x} {y}")).curves
    assert (data.names, data.y.tolist()) == (("x",), Y)


def test_a_name_short_above_words_is_ambiguous(points):
    content = "t\tv\tw\n" + rows("{row}\t{x}\t{y}\tok")
    with pytest.raises(FitError, match=r"3 names.*4 cells.*header: 1"):
        points(content, x="t", y="v")
    assert points(content, x="v", y="w", header=1) == (X, Y)


def test_a_size_above_the_numbers_is_no_point(points):
    with pytest.raises(FitError, match="skip_lines: 1"):
        points("5 2\n" + rows("{x} {y}"))


def test_words_after_one_row_of_data_are_not_taken_for_the_header(points):
    with pytest.raises(FitError, match="Line 3"):
        points("t,v\n0.1,11\nERR,ERR\n" + rows("{x},{y}"))


@pytest.mark.parametrize("line", ["Missing: -999", "# missing_value = -999.0", "NODATA_value -999"])
def test_the_preamble_says_what_is_missing(read, line):
    content = f"{line}\nt,v\n" + rows("{x},{y}") + "3,-999\n"
    with pytest.raises(FitError, match="missing or infinite value in row 6"):
        read(content)
    loaded = read(content, missing="drop")
    assert loaded.curves[0][1].y.tolist() == Y
    assert "means missing" in loaded.summary


def test_a_count_of_missing_values_is_no_mark(points):
    assert points("Missing: 2\nt,v\n" + rows("{x},{y}")) == (X, Y)


def test_spreadsheet_errors_in_other_languages(points):
    assert points("t;v\n1;2,5\n2;#WERT!\n3;#VALEUR!\n4;1,5\n", missing="drop") == ([1, 4], [2.5, 1.5])


@pytest.mark.parametrize(
    ("cells", "unit", "expected"),
    [
        ("202311 202312 202401", "day", [0, 30, 61]),
        ("11.2023 12.2023 01.2024", "day", [0, 30, 61]),
        ("Okt_2023 Dez_2023 März_2024", "day", [0, 61, 152]),
        ("1_juin_2023 1_juil._2023 1_août_2023", "day", [0, 30, 61]),
        ("2024030122 2024030123 2024030200", "hour", [0, 1, 2]),
        ("202403011058 202403011059 202403011100", "minute", [0, 1, 2]),
        ("20240301105959 20240301110000 20240301110001", "second", [0, 1, 2]),
        ("2024-03-01_10:00:00:000 2024-03-01_10:00:00:250 2024-03-01_10:00:01:500", "second", [0, 0.25, 1.5]),
        ("2024/3/1_上午_11:00:00 2024/3/1_下午_12:00:00 2024/3/1_下午_1:00:00", "hour", [0, 1, 2]),
    ],
)
def test_dates_step_as_the_calendar_does(points, cells, unit, expected):
    content = "date;v\n" + "".join(f"{cell.replace('_', ' ')};1,5\n" for cell in cells.split())
    assert points(content, time_unit=unit)[0] == expected


def test_numbers_that_only_resemble_months_stay_numbers(points):
    assert points("f,v\n200001,1\n200002,2\n200003,3\n200004,4\n200005,5\n")[0][0] == 200001


def test_days_with_no_year_are_not_taken_for_months(points):
    with pytest.raises(FitError, match=r"'Jan-05' is not a date.*date_format"):
        points("date,v\nJan-05,1\nJan-12,2\nJan-19,3\n")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
def test_one_accented_word_above_many_numbers(points, encoding):
    assert points(("t,Länge\n" + rows("{x},{y}") * 50).encode(encoding), y="Länge") == (X * 50, Y * 50)


def test_a_date_that_cannot_be_read_is_not_split_at_its_spaces(points):
    with pytest.raises(FitError, match="such as '2024-03-01 10:02:00 CET'"):
        points("t,v\n" + rows("2024-03-01 10:{row:02}:00 CET,{y}"))


def test_dilutions_are_not_months(points):
    with pytest.raises(FitError, match="1/1000"):
        points("dilution,v\n1/1000,4\n1/2000,3\n1/4000,2\n1/8000,1\n")


def test_unix_times_are_not_packed_dates(points):
    stamps = list(range(1701011200, 1701011210))
    assert points("timestamp,v\n" + "".join(f"{stamp},1.5\n" for stamp in stamps))[0] == stamps


def test_a_plate_readers_times_run_past_one_day(points):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in [["Time", "OD"], *([quarter / 4, 0.1] for quarter in range(8))]:
        book.active.append(row)
    for cell in book.active["A"]:
        cell.number_format = "h:mm:ss"
    book.save(content)
    assert points(content.getvalue())[0] == [6 * 3600 * quarter for quarter in range(8)]
