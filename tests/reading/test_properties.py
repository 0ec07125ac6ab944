from contextlib import suppress

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fitkit import FitError

CELLS = st.sampled_from(
    [
        *(
            "1",
            "2",
            "3",
            "4.5",
            "-6e2",
            "1,5",
            "1,234",
            "1.234",
            "1e999",
            "(3)",
            "5 kg",
            "7%",
            "inf",
            "NA",
            "",
            " ",
        ),
        *(
            "x",
            "y",
            "t",
            "s",
            "Total",
            "#",
            "# c",
            "#DIV/0!",
            "---",
            '"',
            '"a"',
            '""',
            "\0",
            "\x1a",
            "é",
            "１",
            "%",
            "!",
        ),
        *(
            "2024-01-05",
            "01/02/2024",
            "2024-01-05 10:00Z",
            "9999-12-31 24:00",
            "12:30",
            "1:02:03",
            "20240105",
            "true",
        ),
    ]
)
COLUMNS = st.sampled_from([1, 2, 3, "x", "y", "*", "log(x)", "column1 + column2", [1, 2], "0.5"])
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "x": COLUMNS,
        "y": COLUMNS,
        "where": st.sampled_from(
            ["column1 > 1", "column1 == 'x'", "column1 < '2024-01-06'", "column2 > '12:00'"]
        ),
        "header": st.sampled_from([True, False, 1, 2]),
        "missing": st.just("drop"),
        "pad": st.booleans(),
    },
)
EXTRA = st.sampled_from(
    [
        {},
        {},
        {"by": 1},
        {"by": 3},
        {"sigma": 3},
        {"weights": 2},
        {"stack": True},
        {"skip_lines": "2-"},
        {"delimiter": " "},
    ]
)


def assert_usable_or_refused(read, content, **options):
    with suppress(FitError):
        for _, data in read(content, **options).curves:
            if not isinstance(data, FitError):
                assert data.x.shape == (len(data.names), data.n) and data.n > 0
                assert np.isfinite(data.x).all() and np.isfinite(data.y).all()


@settings(max_examples=400)
@given(
    st.lists(st.lists(CELLS, max_size=4), max_size=7),
    st.integers(0, 7),
    st.sampled_from(",;\t "),
    OPTIONS,
    EXTRA,
)
def test_a_malformed_table_gives_a_result_or_a_fit_error(read, rows, at, delimiter, options, extra):
    rows[at:at] = [["1", "2", "3"], ["2", "3", "5"]] * (at % 2)
    assert_usable_or_refused(read, "\n".join(map(delimiter.join, rows)), **options, **extra)


@given(
    st.sampled_from([b"", b"PK\x03\x04", b"PAR1", b"\xff\xfe", b"\xd0\xcf\x11\xe0", b"1,2\n"]),
    st.binary(max_size=60),
)
def test_any_bytes_give_a_result_or_a_fit_error(read, start, content):
    assert_usable_or_refused(read, start + content)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(*[st.floats(-1e12, 1e12) | st.integers(-2000, 2000)] * 2), min_size=2, max_size=12),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), (" ", "."), (" ", ",")]),
    st.sampled_from(["", "t{}v\n", "A title\n\nt{0}v\ns{0}mV\n", "# t{}v\n", "Gain{0}5\n\nt{0}v\n"]),
    st.sampled_from(["", "\n", "End of data\n", "Total{}12\n"]),
)
def test_a_table_is_read_exactly_or_called_ambiguous(points, pairs, style, above, below):
    delimiter, mark = style
    body = "".join(f"{x!r}{delimiter}{y!r}\n" for x, y in pairs).replace(".", mark)
    try:
        found = points(above.format(delimiter) + body + below.format(delimiter))
    except FitError as failure:
        assert any(cause in str(failure) for cause in ("ambiguous", "Change its units", "is far from"))
    else:
        assert list(zip(*found)) == pairs
