import json
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import fitkit
from fitkit.registry import registry

PLUGIN = '''
from fitkit.plugin import FormulaCurve, Model, ModelOptions, hookimpl
from fitkit.plugin.report import Column, Facts, Row, Table

LABELS = {
    "none": [{}] * 3,
    "number": [{"terms": 2}, {"terms": 3}, {"terms": 4}],
    "text": [{"form": "line"}, {"form": "$bowl$"}, {"form": "wave"}],
    "mixed": [{"bent": False}, {"bent": True}, {"bent": True, "twists": [1]}],
}


class Powers(Model):
    """Polynomials of a few degrees."""

    name = "powers"

    class Options(ModelOptions):
        labels: str = "none"
        by: str = "bic"

    @property
    def criterion(self):
        return self.options.by

    def curves(self, data):
        texts = ("a + b*x", "a + b*x + c*x^2", "a + b*x + c*x^2 + d*x^3")
        curves = [FormulaCurve(text, ["x"]) for text in texts]
        for curve, label in zip(curves, LABELS[self.options.labels]):
            curve.candidate = label
        return curves

    @classmethod
    def summary(cls, record):
        rows = [Row([f"<{name}>"]) for name in record["params"]]
        return [Table([Column("coefficient")], rows), Facts([("degree", str(len(rows) - 1))])]

    @classmethod
    def plot_kinds(cls, record):
        return {"bars": "its coefficients"}

    @classmethod
    def draw(cls, record, kind, figure):
        from fitkit.plugin.plots import BLUE, tidy

        tidy(figure.add_subplot()).bar(list(record["params"]), record["params"].values(), color=BLUE)


@hookimpl
def fitkit_models():
    return [Powers]
'''
X = np.linspace(-2, 2, 40)
Y = 1 + X + X**2 + np.random.default_rng(0).normal(0, 0.1, 40)


@pytest.fixture
def powers(install):
    install("powers_plugin", PLUGIN)
    return registry().find("model", "powers")


@pytest.mark.parametrize("by", ["bic", "cv"])
@pytest.mark.parametrize(
    ("labels", "title", "chosen", "place"),
    [
        ("none", "candidate", "2", 2),
        ("number", "terms", "3", 3),
        ("text", "form", "$bowl$", 1),
        ("mixed", "candidate", "bent=True", 1),
    ],
)
def test_candidates_are_printed_drawn_ranked_and_reloaded(powers, tmp_path, by, labels, title, chosen, place):
    fit = fitkit.fit("powers", X, Y, labels=labels, by=by)
    fit.save(tmp_path / "fit.json")
    for one in (fit, fitkit.load(tmp_path / "fit.json")):
        assert list(one.params) == ["a", "b", "c"]
        np.testing.assert_allclose(one.predict(X), np.polyval(np.polyfit(X, Y, 2), X))
        text = " ".join(str(one).split())
        assert f"above the best, by {title}:" in text and f", {chosen}: " in text
        figure = one.plot(kind="scores", figure=Figure())
        assert figure.axes[0].get_xlabel() == title
        assert list(figure.axes[0].lines[1].get_xdata()) == [place]
        assert figure.legends[0].get_texts()[1].get_text() == f"chosen: {chosen}"
    assert fitkit.rank({"line": fitkit.fit("linear", X, Y), "own": fit}, rank_by=by).recommended is fit


def test_a_model_adds_its_own_table_facts_and_plot(powers):
    fit = fitkit.fit("powers", X, Y)
    assert "<c>" in str(fit) and "degree 2" in str(fit) and "&lt;c&gt;" in fit._repr_html_()
    axes = fit.plot(kind="bars", title="Mine", figure=Figure()).axes[0]
    assert [bar.get_height() for bar in axes.patches] == list(fit.params.values())
    assert axes.get_title("left") == "Mine"
    with pytest.raises(fitkit.FitError, match="Did you mean 'bars'"):
        fit.plot(kind="barz", figure=Figure())


def test_a_report_shows_what_the_model_adds_and_does_without_it(powers, tmp_path, monkeypatch):
    data = {"columns": {"x": X.tolist(), "y": Y.tolist()}}
    models = [{"name": "powers", "labels": "text"}, "linear"]
    (tmp_path / "own.yaml").write_text(json.dumps({"data": [data], "models": models}))
    fitkit.run(tmp_path / "own.yaml", tmp_path / "out")
    html = (tmp_path / "out/report.html").read_text()
    assert "&lt;c&gt;" in html and "its coefficients" in html and "Not drawn" not in html
    assert {"bars", "scores"} <= {path.stem.split("-")[-1] for path in (tmp_path / "out/plots").iterdir()}

    script = "import sys, fitkit.runs; print(fitkit.runs.Run.open(sys.argv[1]))"
    text = subprocess.check_output([sys.executable, "-c", script, tmp_path / "out"], text=True)
    assert "by form" in text and "<c>" not in text

    for hook in ("summary", "plot_kinds"):
        monkeypatch.setattr(powers, hook, lambda record: 1 / 0)
    assert "the summary of powers: division by zero" in fitkit.runs.Run.open(tmp_path / "out")._repr_html_()


def test_the_public_names_for_tables_do_not_load_matplotlib():
    script = "import sys, fitkit.plugin.report, fitkit_tree; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
