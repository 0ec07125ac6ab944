"""A workbook's cells are read as its number formats show them, and its hidden rows are seen."""

import io
import re
import zipfile

import openpyxl
import pytest
import xlwt

from fitkit import FitError


def xlsx(values, code, hidden=()):
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["t", "v"])
    for row, value in enumerate(values, 2):
        sheet.append([row, value])
        sheet.cell(row, 2).number_format = code
        sheet.row_dimensions[row].hidden = row in hidden
    book.save(content := io.BytesIO())
    return content.getvalue()


def xls(values, code):
    sheet = (book := xlwt.Workbook()).add_sheet("S")
    for row, value in enumerate(values):
        sheet.write(row, 0, row)
        sheet.write(row, 1, value, xlwt.easyxf(num_format_str=code))
    book.save(content := io.BytesIO())
    return content.getvalue()


def zipped(parts):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()


def edited(content, pattern, replacement):
    archive = zipfile.ZipFile(io.BytesIO(content))
    parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    return zipped(parts | {sheet: re.sub(pattern, replacement, parts[sheet])})


def ods(cells):
    """Each cell is its type, its value and its text, as LibreOffice writes them."""

    def cell(kind, value, text):
        attribute = "time-value" if kind == "time" else "value"
        stored = f'office:value-type="{kind}" office:{attribute}="{value}"'
        return f"<table:table-cell {stored}><text:p>{text}</text:p></table:table-cell>"

    odf = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{name}="{odf}:{name}:1.0"' for name in ("office", "table", "text"))
    rows = (
        f"<table:table-row>{cell('float', at, at)}{cell(*one)}</table:table-row>"
        for at, one in enumerate(cells)
    )
    table = (
        f'<office:spreadsheet><table:table table:name="S">{"".join(rows)}</table:table></office:spreadsheet>'
    )
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {spaces}><office:body>{table}</office:body>"
            "</office:document-content>",
        }
    )


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [(r' r="\w+"', ""), (r' r="[A-Z]+\d+"', ""), (r' r="\d+"', ""), (r' r="B\d+"', ""), ('"', "'")],
)
def test_rows_and_cells_need_no_references(points, pattern, replacement):
    content = edited(xlsx([0.1, 0.2, 0.35, 0.4], "0%", hidden=[3]), pattern, replacement)
    with pytest.raises(FitError, match="hidden_rows"):
        points(content)
    assert points(content, hidden_rows="drop") == ([2, 4, 5], [10, 35, 40])


@pytest.mark.parametrize("form", [xlsx, xls])
@pytest.mark.parametrize(
    ("code", "values", "shown"),
    [
        ("[<1]0.0%;0.0", [1, 2.5, 40], [1, 2.5, 40]),
        ("[<1]0.0%;0.0", [0.1, 0.25, -3], [10, 25, -300]),
        ("[Red][>=1]0.0;[Blue]0.0%", [0.1, 0.25, 0.5], [10, 25, 50]),
        ("[<1]0%", [2, 3, 4], [2, 3, 4]),
        ("0.0;0.0%", [1, 2, 3], [1, 2, 3]),
        ('0.0%;(0.0%);"-";@', [0.5, -0.25, 0], [50, -25, 0]),
        ('[<0.001]"<0.1%";0.0%', [0.5, 0.0005, 0.2], [50, 0.05, 20]),
        ('0.0"%;"', [1, 2, 3], [1, 2, 3]),
        ("[<1]h:mm:ss;0.00", [1, 1.5, 2], [1, 1.5, 2]),
        ("h:mm;@", [0.5, 1, 1.5], [43200, 86400, 129600]),
    ],
)
def test_each_value_is_read_as_its_section_of_the_format_shows_it(points, form, code, values, shown):
    assert points(form(values, code), x=1, y=2)[1] == shown


def test_a_column_that_is_shown_on_two_scales_is_refused(points):
    with pytest.raises(FitError, match="shown as a percentage, unlike the others"):
        points(xlsx([0.2, 0.5, 0.7, 5], "[<1]0.0%;0.0"))


@pytest.mark.parametrize(
    ("kind", "values", "texts", "shown"),
    [
        ("time", ["PT12H00M00S", "PT36H00M00.5S", "-P2DT1H"], [""] * 3, [43200, 129600.5, -176400]),
        ("float", [0.25, -0.5, 45.25], ["25,0 %", "(50,0 %)", "4.525,0 %"], [25, -50, 4525]),
        ("float", [0.25, 1.5, 4525], ["0.3%", "1.5%", "4,525.0%"], [0.25, 1.5, 4525]),
        ("percentage", [1, 1.5, 2], ["1.0", "1.5", "2.0"], [1, 1.5, 2]),
        ("percentage", [0.001, 0.5, 12.34], ["0%", "###", "1,234%"], [0.1, 50, 1234]),
    ],
)
def test_ods(points, kind, values, texts, shown):
    assert points(ods([(kind, *cell) for cell in zip(values, texts)]), x=1, y=2)[1] == shown
