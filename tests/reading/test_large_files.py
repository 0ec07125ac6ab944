"""The quick path through a large file must agree with the general one."""

import numpy as np
import pytest

from fitkit import FitError
from fitkit.readers import text

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture
def quick_blocks(monkeypatch):
    outcomes = []
    original = text.read_clean_block

    def watched(*arguments):
        outcomes.append(original(*arguments))
        return outcomes[-1]

    monkeypatch.setattr(text, "read_clean_block", watched)
    return lambda: sum(outcome is not None for outcome in outcomes)


@pytest.mark.parametrize(
    ("delimiter", "mark"), [(",", "."), (";", ","), ("\t", "."), ("   ", "."), (", ", ".")]
)
def test_every_number_is_correctly_rounded(points, quick_blocks, delimiter, mark):
    random = np.random.default_rng(0)
    pairs = [
        (repr(x), f"{y:.22e}")
        for x, y in (
            random.normal(size=(500, 2)) * 10.0 ** random.integers(-300, [300, 119], (500, 2))
        ).tolist()
    ]
    content = "".join(f"{x}{delimiter}{y}\n" for x, y in [("t", "v"), *pairs]).replace(".", mark)
    assert points(content) == ([float(x) for x, _ in pairs], [float(y) for _, y in pairs])
    assert quick_blocks() > 10


def with_line(extra, delimiter=",", at=700):
    lines = [f"{n}{delimiter}{n}.5{delimiter}g{n % 2}" for n in range(1000)]
    return "\n".join([delimiter.join("tvg"), *lines[: at - 2], extra, *lines[at - 2 :]]) + "\n"


@pytest.mark.parametrize("extra", ["", ",,", "# note,1,2", "t,v,g", "2) Heating"])
def test_lines_that_are_not_data(points, extra):
    assert points(with_line(extra) + "Total,12,\n")[0] == list(range(1000))


@pytest.mark.parametrize("delimiter", [",", " "])
@pytest.mark.parametrize(
    "extra", ["7", "7,1,5,g0", "7,ERR,g0", "ERR,ERR,g0", "7,NA,g0", "7,True,g0", "7,1e,g0"]
)
def test_a_flaw_deep_in_the_file_is_placed(points, delimiter, extra):
    content = with_line(extra.replace(",", delimiter), delimiter)
    with pytest.raises(FitError, match=r"[Ll]ine 700\b"):
        points(content)
    assert points(content, skip_lines=700)[0] == list(range(1000))


def test_a_footer_is_found_wherever_the_blocks_end(points):
    for count in range(400, 470, 3):
        content = "g,t,v\n" + "".join(f"a,{n},1.5\n" for n in range(count)) + "Total,9,9\nMean,1,1\n"
        assert points(content)[0] == list(range(count))


def test_quoted_labels_and_dates(read, quick_blocks):
    days = np.datetime64("2024-01-01") + np.arange(600)
    rows = "".join(f'"g{n % 2}",{day.item():%d/%m/%Y},{n}\n' for n, day in enumerate(days))
    curves = read("g,day,v\n" + rows, by="g").curves
    assert [(label, data.x[0].tolist()) for label, data in curves] == [
        (f"g{first}", list(range(first, 600, 2))) for first in (0, 1)
    ]
    assert quick_blocks() > 5


def test_a_late_date_settles_the_order_of_all(points):
    hours = np.datetime64("2024-03-01T00") + np.arange(400)
    rows = "".join(f"{hour.item():%m/%d/%Y %H:%M},1.5\n" for hour in hours)
    assert points("t,v\n" + rows, time_unit="hour")[0] == list(range(400))


def test_a_long_column_of_text_is_refused_at_once(read, monkeypatch):
    monkeypatch.setattr(text, "HEAD_CHARACTERS", 20_000)
    with pytest.raises(FitError, match="'g' holds text"):
        read("g,t,v\n" + "a,1,2\n" * 9000, x="t", y="g")


def test_a_late_doubtful_number_is_not_guessed(points):
    with pytest.raises(FitError, match="Line 502, column 'v': '1,234'"):
        points("t\tv\n" + "1\t2\n" * 500 + "1\t1,234\n" + "1\t2\n" * 500)
