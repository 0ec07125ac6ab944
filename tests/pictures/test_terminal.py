import io
import re
import subprocess
import sys

import numpy as np
from rich.cells import cell_len

import fitkit
from fitkit.report import terminal
from fitkit.report.numbers import measured


class Screen(io.StringIO):
    def isatty(self):
        return True


def row_of(text, first):
    return next(line.split() for line in text.splitlines() if line.strip().startswith(f"{first} "))


def test_a_printed_fit():
    # By hand: slope 0.99, intercept 1.04, RSS 0.107; t(3) = 3.182.
    fit = fitkit.fit("linear", [0, 1, 2, 3, 4], [1.1, 1.9, 3.2, 3.8, 5.1])
    lines = [" ".join(line.split()) for line in str(fit).splitlines()]
    assert lines[:3] == ["linear: converged", "=================", "y = 1.04 + 0.99*x"]
    assert lines[5].startswith("intercept 1.04 0.15 0.57 to 1.51")
    assert lines[6].startswith("x 0.990 0.060 0.800 to 1.180")
    assert "points 5 dof 3 RSS 0.107 R^2 0.9892" in lines[8]


def test_a_printed_fit_shows_doubts_before_numbers():
    x = np.arange(8.0)
    fit = fitkit.fit("a*b*x + c", x, 2 * x + np.sin(x), params={"c": {"fixed": 0}, "a": 1, "b": 1})
    text = str(fit)
    assert text.index("Warning: The data cannot determine a and b") < text.index("std. error")
    assert row_of(text, "c")[1:] == ["0", "fixed"]
    assert "cannot determine" in fit._repr_html_()


def test_the_answer_comes_first_then_the_ranking_then_the_solvers(compared):
    text, best = terminal.text(compared.results), compared.best()
    places = [text.index(words) for words in ("decay", best.equation, "std. error", "Ranking", "Solvers")]
    assert places == sorted(places)
    assert row_of(text, "k")[1:3] == list(measured(best.params["k"], best.stderr["k"]))
    assert row_of(text[places[3] :], "decay")[1] == "*"
    assert row_of(text, "hasty")[1:3] == ["not", "converged"]
    skipped = next(fit for fit in compared.fits if fit.status == "skipped")
    assert skipped.reason in " ".join(text.split())


def test_simulated_data_show_the_truth(run_of):
    simulate = {"model": "a*x + b", "params": {"a": 2.25, "b": -7.5}, "x": {"from": 0, "to": 1}, "noise": 0.1}
    text = str(run_of(data=[{"simulate": simulate}], models=["a*x + b"]))
    assert "truth" in row_of(text, "parameter")
    assert "2.25" in row_of(text, "a")[3:] and "-7.5" in row_of(text, "b")[3:]


def test_each_curve_has_a_row(run_of):
    rows = [(f"w{n}", x, n * x + (x % 2) / 10) for n in range(96) for x in range(6)]
    run = run_of(
        [("g", "x", "y"), *rows],
        data=[{"path": "table.csv", "x": "x", "y": "y", "by": "g"}],
        models=["linear"],
    )
    table = re.findall(r"^  (w\d+)[ !]+\S+ ± \S+ +\S+ to \S+ +(\S+) ± \S+ +\S+ to ", str(run), re.MULTILINE)
    assert [(name, round(float(slope))) for name, slope in table] == [(f"w{n}", n) for n in range(96)]


def test_each_curve_stands_under_its_best_model(run_of):
    shapes = {"straight": lambda x: x, "bent": lambda x: x * x, "also": lambda x: -x * x}
    rows = [(name, x, shape(x) + (x % 2) / 10) for name, shape in shapes.items() for x in range(11)]
    data = {"path": "table.csv", "x": "x", "y": "y", "by": "g"}
    models = ["linear", {"name": "polynomial", "degree": 2}]
    text = str(run_of([("g", "x", "y"), *rows], data=[data], models=models))
    order = ["polynomial: 2 curves", "  bent", "  also", "linear: 1 curve", "  straight", "Ranking"]
    places = [text.index(words) for words in order]
    assert places == sorted(places)
    assert row_of(text[places[-1] :], "linear")[1:3] == ["1", "3"]


def test_a_thousand_curves_are_summarized_and_the_bad_one_is_named(thousand):
    text = terminal.text(thousand.results)
    assert "999 of 1,000 curves converged" in text
    assert "No fit for well 700" in text
    assert len(text.splitlines()) < 120


def test_many_data_sets_get_a_row_each(run_of):
    data = [
        {"label": f"set{n}", "columns": {"x": [1, 2, 3, 4, 5], "y": [n, 2, 3, 4, 5.5]}} for n in range(10)
    ]
    text = str(run_of(data=data, models=["linear"], solvers=["qr", "normal_equation"]))
    assert all(row_of(text, f"set{n}")[1] == "linear" for n in range(10))
    assert row_of(text, "qr")[1] == "10/10"


def test_a_bad_curve_is_named_even_if_its_data_set_is_not_shown(run_of):
    columns = {"g": ["a"] * 4 + ["b"] * 4, "x": [1, 2, 3, 4] * 2, "y": [1, 2, 3, 4.1] * 2}
    data = [{"label": f"set{n}", "columns": columns, "x": "x", "y": "y", "by": "g"} for n in range(8)]
    data[-1]["columns"] = columns | {"g": ["a"] * 7 + ["b"]}
    assert "No fit for set7: b" in str(run_of(data=data, models=["linear"]))


def test_a_run_with_no_fit_says_why(run_of):
    run = run_of(
        data=[{"columns": {"x": [1, 2], "y": [1, 2]}}],
        models=[{"name": "polynomial", "degree": 5}],
        plots=["png"],
    )
    assert run.fits[0].reason in " ".join(str(run).split())
    assert "No fit" in (run.folder / "report.html").read_text()


def test_every_report_fits_80_columns(compared, thousand, awkward):
    for run in (compared, thousand, awkward):
        assert max(map(cell_len, terminal.text(run.results).splitlines())) <= 80


def test_names_stay_text_with_and_without_colour(awkward, awkward_names, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.delenv("NO_COLOR", raising=False)
    piped, screen = io.StringIO(), Screen()
    terminal.show(awkward.results, piped)
    terminal.show(awkward.results, screen)
    assert "\x1b[1m" in screen.getvalue()
    for text in (piped.getvalue(), re.sub(r"\x1b\[[0-9;]*m", "", screen.getvalue())):
        assert not re.search("[\x00-\x09\x0b-\x1f]", text)
        assert all(name in text for name in [*awkward_names[1:], "<script>", "red\\x1b[31m", "[red]all"])


def test_a_narrow_encoding_loses_nothing(awkward):
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    terminal.show(awkward.results, file)
    file.seek(0)
    assert "\\u6d53\\u5ea6" in (text := file.read()) and "+/-" in text


def test_the_terminal_imports_nothing_heavy():
    script = "import sys, fitkit.report.terminal; print({'matplotlib', 'jinja2', 'scipy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_breakpoints_of_several_dated_curves_are_dates():
    days = [f"2024-03-{day:02}" for day in range(1, 31)]
    curves = {
        name: [abs(at - knee) + 0.01 * (-1) ** at for at in range(30)]
        for name, knee in [("a", 9.5), ("b", 19.5)]
    }
    data = {"columns": {"day": days, **curves}, "x": "day", "y": "*"}
    text = str(fitkit.run({"data": [data], "models": [{"name": "piecewise", "segments": 2}]}))
    assert "2024-03-10 1" in text
    assert "2024-03-20 1" in text


def test_each_segment_count_shows_its_score():
    y = [abs(at - 9.5) + 0.01 * (-1) ** at for at in range(30)]
    assert re.search(
        r"BIC above the best, by segments: 1: \d+, 2: 0,", str(fitkit.fit("piecewise", range(30), y))
    )
