"""Odds and rate ratios in the printout."""

import re

import numpy as np
import pytest

import fitkit

GROUP = {"group": ["control", "treated"]}


def shown(fit, title):
    """The numbers in each row of that table."""
    rows = str(fit).partition(title)[2].splitlines()[1:]
    return {row.split()[0]: re.findall(r" (\d[\d.e+-]*)", row) for row in rows if row}


@pytest.mark.parametrize(
    ("options", "title", "ratio"),
    [
        ({"trials": 1000}, "odds ratio", (400 / 600) / (200 / 800)),
        ({"trials": 1000, "link": "log"}, "risk ratio", 2),
        ({"exposure": [10, 40]}, "rate ratio", 0.5),
        ({"sigma": 10.0, "link": "log"}, "ratio of means", 2),
    ],
)
def test_a_ratio_has_the_interval_of_its_coefficient(options, title, ratio):
    fit = fitkit.fit("linear", GROUP, [200, 400], **options)
    ((name, numbers),) = shown(fit, title).items()
    assert name == "group[treated]" and title in fit._repr_html_()
    assert list(map(float, numbers)) == pytest.approx([ratio, *np.exp(fit.interval()[name])], rel=0.005)


@pytest.mark.parametrize(
    "options",
    [{"link": "probit"}, {"link": "identity"}, {"intercept": False}, {"params": {"group*": {"fixed": 1}}}],
)
def test_what_is_no_ratio_is_not_shown(options):
    assert " ratio" not in str(fitkit.fit("linear", GROUP, [200, 400], trials=1000, **options))


@pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
def test_a_separated_level_has_only_its_limit():
    fit = fitkit.fit("linear", GROUP, [20, 0], trials=100)
    (limit,) = shown(fit, "odds ratio")["group[treated]"]
    assert float(limit) == pytest.approx(np.exp(fit.interval()["group[treated]"][1]), rel=0.01)


def test_a_long_table_is_cut_short():
    fit = fitkit.fit("linear", {"site": [f"s{at}" for at in range(41)]}, np.arange(41) + 20, exposure=1)
    assert len(shown(fit, "rate ratio")) == 31 and "The other 10" in str(fit)


def test_a_run_shows_them_at_its_level(tmp_path):
    data = {"columns": GROUP | {"y": [200, 400]}, "x": "group", "y": "y", "trials": 1000.0}
    run = fitkit.run({"data": data, "models": "linear", "level": 0.9, "plots": []}, out=tmp_path)
    assert re.search(r"odds ratio +90% interval\n  group\[treated\] +2.67 ", str(run))
    assert "odds ratio" in (tmp_path / "report.html").read_text()
