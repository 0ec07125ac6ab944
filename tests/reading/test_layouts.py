"""The same four points, as instruments, spreadsheets and people write them."""

import re

import pytest

from fitkit import FitError

POINTS = ([1.0, 2.0, 3.5, 4.0], [10.5, -2.25, 30.0, 1200.75])


def rows(form, mark="."):
    pairs = [("1", "10.5"), ("2", "-2.25"), ("3.5", "30"), ("4", "1200.75")]
    return "".join(
        form.format(*(c.replace(".", mark) for c in pair), n=n) + "\n" for n, pair in enumerate(pairs, 1)
    )


CSV = rows("{},{}")
NAMED = {
    "commas": "t,v\n" + CSV,
    "spaces after commas": 't , "v"\n' + rows('{}, "{}" '),
    "semicolons and decimal commas": "t;v\n" + rows("{};{}", ","),
    "tabs and decimal commas": "t\tv\n" + rows("{}\t{}", ","),
    "spaces and decimal commas": "t v\n" + rows("{} {}", ","),
    "quoted decimal commas": "t,v\n" + rows('"{}","{}"', ","),
    "aligned": "     t         v\n" + rows("{:>6}{:>10}"),
    "aligned by tabs": "t\t\tv\n1\t\t10.5\n2\t-2.25\n3.5\t\t30\n4\t\t\t1200.75\n",
    "aligned with units": "t (s) v (mV)\n" + rows("{} {}"),
    "markdown": "```\n| t | v |\n|---|--:|\n" + rows("| {} | {} |") + "```\n",
    "old Mac line ends": ("t,v\n" + CSV).replace("\n", "\r"),
    "doubled line ends": ("t,v\n" + CSV).replace("\n", "\r\r\n"),
    "trailing delimiter": "t,v\n" + rows("{},{},"),
    "separator hint": "sep=;\nt;v\n" + rows("{};{}"),
    "title and footer": "Run 5 of 7, by Ann\n\nt,v\n" + CSV + "\nExported 2024-03-01\n4 rows in all\n",
    "padded by a spreadsheet": ",,\nResults,,\n,t,v\n" + rows(",{},{}") + ",,\nChecked by Bo,,\n",
    "units row": "t,v\ns,mV\n" + CSV,
    "partial units row": "t,v\n(s),\n" + CSV,
    "total": "t,v\n" + CSV + "Total,1239\n",
    "total under labels": "id,t,v\n" + rows("s{n},{},{}") + "Total,10.5,1239\nMean,2.6,309.75\n",
    "long preamble": "".join(f"Setting {n},{n}.5\n" for n in range(300)) + "t,v\n" + CSV,
    "preamble in another style": "Gain: 5\nRange: 200 800\nLamp = 2\n" * 2 + "t;v\n" + rows("{};{}", ","),
    "savetxt": "# made by a script\n# t v\n" + rows("{} {}"),
    "commented names and units": "#t,v\n#s,V\n" + CSV,
    "comments": '# it\'s 5" wide,"open\nt,v\n1,10.5\n# paused\n2,-2.25\n#9,9\n3.5,30\n4,1200.75\n# end\n',
    "remarks": "t v\n1 10.5 # run 1\n2 -2.25\n3.5 30 doubtful\n4 1200.75\n",
    "pandas index": ",t,v\n" + rows("{n},{},{}"),
    "R row names": '"t" "v"\n' + rows('"{n}" {} {}'),
    "labels with spaces": "Site name   t   v\n" + rows("New York    {}   {}"),
    "labels that begin with a hash": "#,t,v\n" + rows("#{n},{},{}"),
    "line break in a cell": "t,v,note\n" + rows('{},{},"first\nsecond"'),
    "optional last column": "t,v,note\n1,10.5\n2,-2.25,odd\n3.5,30\n4,1200.75\n",
    "joined files": "t,v\n1,10.5\n2,-2.25\nt,v\n3.5,30\n4,1200.75\n",
    "end of a DOS file": "# written by a logger\n" * 4 + "t,v\n" + CSV + "\x1a",
    "spectrometer": "TITLE\tblank\nXUNITS\tNANOMETERS\nFIRSTX\t1\nNPOINTS\t4\n"
    "t\tv\n>>>>>Begin Spectral Data<<<<<\n" + rows("{}\t{}") + ">>>>>End Spectral Data<<<<<\n",
    "LabVIEW": "LabVIEW Measurement\t\nWriter_Version\t2\nDate\t2024/01/05\nTime\t10:00:00.5\n"
    "***End_of_Header***\t\n\n"
    "Channels\t1\t\nSamples\t4\t\nX0\t0.0E+0\t\n***End_of_Header***\t\t\nt\tv\tComment\n" + rows("{}\t{}"),
    "logger": '"TOA5","CR1000","1234","Std.32"\n"TIMESTAMP","RECORD","t","v"\n'
    '"TS","RN","s","mV"\n"","","Smp","Avg"\n' + rows('"2024-01-01 00:0{n}:00",{n},{},{}'),
    "oscilloscope": "Model,TBS1052\nRecord Length,4\nSample Interval,1.0e-06\n,\nt,v\n" + CSV,
    "sections": "[Header]\nOperator=Ann\n[Data]\nt;v\n" + rows("{};{}") + "[End]\nChecksum=12\n",
    "names after a caption": "Second run\nData:  t  v\n" + rows("  {} {}"),
    "names after a key": "# Dwell Time: 0.1\n# ColumnLabels: t v\n# Operator: Ann Lee\n#\n" + rows("{} {}"),
    "names after a key, above commas": "#Fields: t v\n" + CSV,
    "names and units after a key": "% Column names = t (s), v (mV)\n" + rows("{}\t{}"),
    "names after any key": "# Signals: t v\n" + rows("{} {}"),
    "long names with units": "t (s) Mean speed (m/s) v (V)\n" + rows("{} n/a {}"),
    "ruled": "  t    v\n----- -----\n" + rows("{:5} {}") + "===========\n",
    "units in the cells": "t,v\n" + rows("{} s,{} mV"),
    "accounts": 't,v\n1,$10.50\n2,($2.25)\n3.5,$30\n4,"$1,200.75"\n',
    "typography": "t;v\n１;10,5\n2;−2,25\n3,5;30\n4;1\u202f200,75\n",
    "Fortran": "t v\n1.0D+00 1.05D+01\n2. -.225E1\n+3.5 3e1\n4 1200.75\n",
}
UNNAMED = {
    "commas": CSV,
    "spaces": rows(" {}  {}"),
    "decimal commas": rows("{};{}", ","),
    "under a title": "My first calibration run\n" + CSV,
    "under keys and values": "Gain: 5\nOffset: 2\n" + rows("{} {}"),
    "JCAMP": "##TITLE=water\n##XUNITS=1/CM\n##NPOINTS=4\n##XYPOINTS=(XY..XY)\n" + rows("{}, {}") + "##END=\n",
    "diffractometer": "2theta,counts\n" + CSV,
    "names with spaces": "Elapsed time   Mean signal\n" + rows("{}   {}"),
    "a blank and a number": ",254.00000\n" + CSV,
    "under a wider preamble": '"Name"\t"Channel"\t"Set"\n"7"\t"UV 280nm"\t"demo"\n' + rows("{}\t{}"),
    "a number as a name": "time,450\n" + CSV,
}


@pytest.mark.parametrize("name", NAMED)
def test_columns_are_found_by_name(points, name):
    assert points(NAMED[name], x="T", y=" v ") == POINTS


@pytest.mark.parametrize("name", sorted(NAMED.keys() - {"logger"}))
def test_two_columns_of_numbers_need_no_options(points, name):
    assert points(NAMED[name]) == POINTS


@pytest.mark.parametrize("name", UNNAMED)
def test_other_headers_or_none(points, name):
    assert points(UNNAMED[name]) == points(UNNAMED[name], x="1", y="column2") == POINTS


@pytest.mark.parametrize(
    ("encoding", "name"),
    [(encoding, "温度（℃）") for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "gb18030")]
    + [("cp1252", name) for name in ("Länge (µm)", "T (°C)", "Débit (m³/h)", "c (µM)", "señal ± 5 €")],
)
def test_encodings(points, encoding, name):
    assert points(f"t,{name}\n{CSV}".encode(encoding), x="t", y=name) == POINTS


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "Größe"), ("cp1251", "масса"), ("cp932", "濃度")])
def test_a_code_page_that_is_misjudged_keeps_its_numbers_and_can_be_named(points, encoding, name):
    content = f"t,{name}\n{CSV}".encode(encoding)
    assert points(content) == points(content, y=name, encoding=encoding) == POINTS


@pytest.mark.parametrize("end", ["\0" * 500, "\x1a"])
def test_text_may_end_in_control_characters(points, end):
    assert points(f"t,v\n{CSV}{end}") == POINTS


@pytest.mark.parametrize("names", ["Meßgröße (mV),SD (µV)", "R (mOhm),SD (MegOhm)"])
def test_a_unit_that_cannot_be_read_gets_no_factor_of_one(read, names):
    with pytest.raises(FitError, match="does not convert"):
        read((f"t,{names}\n" + "1,2.5,500\n" * 200).encode("cp1252"), x=1, y=2, sigma=3)


def test_a_week_without_its_day_is_no_date(read):
    with pytest.raises(FitError, match="needs its day"):
        read("t,v\n2024-01,1\n2024-02,2\n", date_format="%Y-%W")


def test_the_summary_says_what_was_passed_over(read):
    summary = read("Title\nt;v\ns;mV\n1;2,5\n# pause\n2;3,5\nTotal;6\n").summary
    assert summary == (
        "Read 2 rows of 2 columns (separated by semicolons, names on line 2); passed over 2 lines "
        "above the data, line 5 and a footer of 1 line from line 7 ('Total 6'); "
        "x is 't', y is 'v'; 'v' has decimal commas."
    )


@pytest.mark.parametrize(
    ("content", "message", "fix", "y"),
    [
        ("t,v\n1,5\n2\n3,7\n", "Line 3 has 1 cell", {"skip_lines": 3}, [5, 7]),
        ("t,v\n1,5\n2,6\n3\n", "Line 4 has 1 cell", {"pad": True, "missing": "drop"}, [5, 6]),
        ("t,v\n1\n2,6\n3,7\n", "Line 2 has 1 cell", {"skip_lines": 2}, [6, 7]),
        ("t,v\n1,5\n2,6,5\n3,7\n4,8\n", "Line 3 has 3 cells", {"skip_lines": 3}, [5, 7, 8]),
        ("t,v,note\n1,5,a\n2,6,5,b\n3,7,c\n", "Line 3 has 4 cells", {"skip_lines": 3}, [5, 7]),
        ("t,v\n1,5\n2,6\nrestarted\n1,7\n2,8\n", "begins at line 4", {"skip_lines": 4}, [5, 6, 7, 8]),
        ("t,v\n1,5\n2,6\n\nRun two\nt,v\n1,9\n2,9\n", "begins at line 5", {"skip_lines": "5-"}, [5, 6]),
        (
            "t,v\n1,ERR\n2,6\n3,7\n",
            "Line 2, column 'v': 'ERR'",
            {"missing_values": "ERR", "missing": "drop"},
            [6, 7],
        ),
        ("t,v\nERR,5\n2,6\n3,7\n", "Line 2, column 't': 'ERR'", {"skip_lines": 2}, [6, 7]),
        ("t,v\n1,5\n2,6\nERR,7\n", "Line 4, column 't': 'ERR'", {"skip_lines": 4}, [5, 6]),
        ("1,<LOD\n2,6\n3,7\n", "Line 1, column 'y': '<LOD'", {"skip_lines": 1}, [6, 7]),
        ("t,v\n1,5\n2,1_000\n3,7\n", "'1_000' is not a number", {"skip_lines": 3}, [5, 7]),
        ("t,v\n1,5\n2,10²\n3,7\n", "'10²' is not a number", {"skip_lines": 3}, [5, 7]),
        ("t,v\n1,5 g\n2,6 mL\n3,7 g\n", "'6 mL' is not in g", {"skip_lines": 3}, [5, 7]),
        ("t,v\n#DIV/0!,5\n2,6\n3,7\n", "'t' has a missing", {"missing": "drop"}, [6, 7]),
        ("t,v\nNA,NA\n2,6\n3,7\nNA,NA\n", "rows 1 and 4", {"missing": "drop"}, [6, 7]),
        (
            "t\tv\n1\t1,234\n2\t2,500\n",
            "Line 2, column 'v': '1,234' is ambiguous",
            {"decimal": "."},
            [1234, 2500],
        ),
        ("t;v\n1;1.234\n2;2.500\n", "'1.234' is ambiguous", {"decimal": ","}, [1234, 2500]),
        ("t\tv\n1\t950\n2\t2.500\n", "'2.500' is ambiguous", {"decimal": "."}, [950, 2.5]),
        ("t;v\n1;1,5\n2;2.5\n3;3,5\n", "Line 3, column 'v': '2.5'", {"skip_lines": 3}, [1.5, 3.5]),
        (
            "t,v\n1,5,2,5\n2,5,3,5\n",
            "has 2 names but line 2 has 4 cells",
            {"skip_lines": 1, "x": 1, "y": 3},
            [2, 3],
        ),
        ('t,v,n\n1,5,"a\n2,6,b\n3,7,"c"\n', "Line 2 opens a quotation", {"skip_lines": 2}, [6, 7]),
        ("t,v\nERR,4\nERR,5\n2,6\n3,7\n", "Line 2, column 't': 'ERR'", {"skip_lines": "2-3"}, [6, 7]),
        ("t,v\n0\n1\n2,6\n3,7\n", "Line 2 has 1 cell", {"skip_lines": "2-3"}, [6, 7]),
        ("0,1\n1.0,5.0\n2.0,6.0\n", "Line 1 is ambiguous", {"header": 1}, [5, 6]),
        ("id,nm,by\n7,254,Ann\n0,5\n1,6\n2,7\n", "Line 2 is ambiguous", {"skip_lines": "1-2"}, [5, 6, 7]),
        ("t,v\n1,5\n2,6\nCooling\n3,7,0\n4,8\n", "Line 4 seems to begin", {"skip_lines": "4-"}, [5, 6]),
        ("t,v\n1,5\n2;6\n3,7\n4,8\n", "Line 3 has 1 cell", {"skip_lines": 3}, [5, 7, 8]),
        ("t,v\n1,470p\n2,6\n3,7\n", "'470p' is not a number", {"flags": "p"}, [470, 6, 7]),
        ("t,v\n1,500 u\n2,6\n3,7\n", "`flags: u`", {"skip_lines": 2}, [6, 7]),
        ("t,v\n1,2.1\n2,3.9p\n3,6.2 p\n", "`flags: p`", {"flags": "p"}, [2.1, 3.9, 6.2]),
        ("t v\n1 500 u\n2 6\n3 7\n", "`flags: u`", {"flags": "u"}, [500, 6, 7]),
        ("t v\n0.5 500 mg\n1.5 6 g\n2.5 7 g\n", "a unit or a prefix", {"skip_lines": 2}, [6, 7]),
        ("200,800\nt,v\n1,5\n2,6\n", "Line 2, column 'x': 't'", {"header": 2}, [5, 6]),
    ],
)
def test_doubt_is_refused_with_its_place_and_an_option_settles_it(points, content, message, fix, y):
    with pytest.raises(FitError, match=re.escape(message)):
        points(content)
    assert points(content, **fix)[1] == y


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
@pytest.mark.parametrize("title", ["2) Heating", "Step 2", "[Step 2]", "Ramp to 500 C", "Hold{}", "Step:{}2"])
def test_a_title_is_passed_over_only_if_x_carries_on(points, delimiter, title):
    lines = f"t,v\n{CSV}".replace(",", delimiter).splitlines()
    title = title.format(delimiter)
    assert points("\n".join([*lines[:3], title, *lines[3:]])) == POINTS
    with pytest.raises(FitError, match="second table with the same columns begins at line 6"):
        points("\n".join([*lines, title, *lines[1:]]))


def test_a_label_with_no_values_is_no_title(points):
    with pytest.raises(FitError, match="missing or infinite value in row 2"):
        points("name,t,v\nAnn,1,5\nBo,,\nCy,2,6\nDi,3,7\n")


def test_another_column_can_prove_the_decimal_mark(points):
    assert points("t\tv\n0.5\t1,234\n1.5\t2,500\n")[1] == [1234, 2500]
    assert points("t\tv\n0,5\t1,234\n1,5\t2,500\n")[1] == [1.234, 2.5]


def test_a_header_of_numbers_can_be_declared(read):
    loaded = read("0,10,20\n1,5,6\n2,7,8\n", header=True, y="*")
    assert [(label, data.y.tolist()) for label, data in loaded.curves] == [("10", [5, 7]), ("20", [6, 8])]


def test_numbers_beside_a_blank_corner_are_names(read):
    assert [label for label, _ in read(",10,20\n1,5,6\n2,7,8\n", y="*").curves] == ["10", "20"]


def test_narrow_gaps_still_separate_numbers(points):
    assert points("#  date  mean\n1959 1  5.5  8\n1960 2  6.5  9\n", x=3, y=4) == ([5.5, 6.5], [8, 9])


def test_a_group_called_total_is_not_a_footer(read):
    loaded = read("kind,t,v\nblank,1,2\nblank,2,3\nTotal,1,5\nTotal,2,6\n", by="kind")
    assert [(label, data.n) for label, data in loaded.curves] == [("blank", 2), ("Total", 2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("t,v\n", "no rows of numbers"),
        ("t\n1\n2\n", "too few columns"),
        (b"\x1f\x8b\x08", "compressed"),
    ],
)
def test_files_with_no_table(read, content, message):
    with pytest.raises(FitError, match=message):
        read(content)


def test_a_table_of_nothing_but_names_is_refused(read):
    with pytest.raises(FitError):
        read("-6e2,1,1,1\n-6e2,1,1,1\n", header=True)
