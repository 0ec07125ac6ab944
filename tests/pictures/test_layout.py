import re
from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from fitkit.document import Code, Column, Facts, Paragraph, Row, Section, Table
from fitkit.report.as_html import as_fragment
from fitkit.report.as_text import as_text
from fitkit.text import visible

PIECES = [
    "<script>",
    "</td>",
    '"',
    "&amp;",
    "[/s]",
    "{{x}}",
    "\x1b[2J",
    "\x9b",
    "\u202e",
    "\r",
    "\n",
    "\t",
    "\ud800",
]
texts = st.lists(st.sampled_from([*PIECES, " ", "  ", "浓度", "word", "w" * 90]), max_size=12).map("".join)


def blocks_with(text):
    columns = [Column(text, is_text=True), Column(text), Column("other")]
    table = Table(columns, [Row([text, "1.5", "2.5"])])
    inside = [Paragraph(text, "warning", text), Code(text), table, Facts([(text, text)], listed=True)]
    return [Section(text, [*inside, Section(text, [], text, folded=True)], text)]


def tags_of(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append(tag)
    parser.feed(html)
    return found


@given(texts, st.integers(40, 120))
def test_text_fits_its_width_and_has_no_control_character(text, width):
    lines = as_text(blocks_with(text), width).split("\n")
    assert max(map(cell_len, lines)) <= width
    assert not re.search("[\x00-\x1f\x7f-\x9f\u202e\ud800]", "".join(lines))


@given(texts.filter(bool))
def test_text_adds_no_element_to_a_page(text):
    html = as_fragment(blocks_with(text))
    assert tags_of(html) == tags_of(as_fragment(blocks_with("plain")))
    assert b"\x1b" not in html.encode()


def test_control_characters_are_spelled_out():
    assert visible("a\x1b[31m\tb\r\nc\u202e") == "a\\x1b[31m b c\\u202e"


def test_a_wide_table_goes_on_beneath_itself_and_breaks_no_number():
    numbers = [f"{index}.234567e-08 ± 1.2e-10" for index in range(9)]
    columns = [Column("curve", is_text=True), *(Column(f"p{index}") for index in range(9))]
    text = as_text([Table(columns, [Row(["A1", *numbers])])])
    assert all(number in text for number in numbers)
    assert text.count("A1") == 3


def test_wide_characters_keep_columns_in_line():
    table = Table([Column("name", is_text=True), Column("value")], [Row(["浓度", "1"]), Row(["dose", "22"])])
    assert len({cell_len(line) for line in as_text([table]).split("\n")}) == 1


def test_an_equation_without_spaces_breaks_inside_no_number():
    equation = "y = (1288.14+1491.08*x+5.83238e-05*x^2)/(1+0.966295*x+0.0497273*x^3)"
    for width in range(24, 70):
        text = as_text([Code(equation)], width)
        assert re.findall(r"[\d.]+(?:e-\d+)?", text) == re.findall(r"[\d.]+(?:e-\d+)?", equation)


def test_an_equation_breaks_before_a_sign_or_a_condition():
    assert as_text([Code("y = 1.2345 + 2.3456*x - 3.4567*x^2")], 30).split("\n")[1].strip() == "- 3.4567*x^2"
    assert (
        as_text([Code("y = 1 + 2*x  for 10.5 < x <= 20.5")], 30).split("\n")[1].strip()
        == "for 10.5 < x <= 20.5"
    )
