import json

import numpy as np
import pytest

import fitkit
from fitkit.registry import registry

X = np.arange(1.0, 9.0)


def source(name, formula="a*x", extra=""):
    return f'''
from fitkit.plugin import FormulaCurve, Model, hookimpl

class Own(Model):
    """A model."""
    name = {name!r}
    def curve(self, data):
        return FormulaCurve({formula!r}, data.names)

@hookimpl
def fitkit_models():
    return [Own]
{extra}
'''


BROKEN = {
    "no_such_module": "import no_such_module",
    "SyntaxError": "def (",
    "SystemExit": "raise SystemExit(3)",
    "API version 3, and this fitkit has version 2": source("own", extra="FITKIT_API_VERSION = 3"),
    "marked @hookimpl": source("own").replace("@hookimpl", ""),
    "unknown hook 'fitkit_model'": source("own").replace("fitkit_models", "fitkit_model"),
    "ZeroDivisionError": source("own").replace("[Own]", "[1/0]"),
    "must return a list": source("own").replace("[Own]", "Own"),
    "not a subclass of Model": source("own").replace("[Own]", "[Own()]"),
    "two models called 'own'": source("own").replace("[Own]", "[Own, Own]"),
    "needs a name": source("my model"),
    "other than function": source("function"),
    "subclass of fitkit.plugin.ModelOptions": source("own", extra="Own.Options = dict"),
}


@pytest.mark.parametrize(("reason", "text"), BROKEN.items(), ids=BROKEN)
def test_a_broken_plugin_is_reported_and_fails_only_what_needs_it(install, command, reason, text):
    install("bad", text)
    install("good", source("slope"))
    listed = command("list")
    assert listed.exit_code == 0 and reason in " ".join(listed.output.split())
    assert fitkit.fit("slope", X, 2 * X).params["a"] == pytest.approx(2)
    with pytest.raises(fitkit.FitError, match=f"'bad' could not be loaded.*{reason}"):
        fitkit.model("own")
    checked = command("plugin", "check", "bad")
    assert checked.exit_code == 2 and reason in checked.output


def test_built_ins_and_formulas_import_no_other_plugin(install, tmp_path):
    install("nosy", f"open({str(tmp_path / 'imported')!r}, 'w').close()")
    fitkit.fit("linear", X, X).save(tmp_path / "fit.json")
    fitkit.fit("a*x^b", X, X)
    assert not (tmp_path / "imported").exists()


def test_a_clash_gives_both_full_names(install, command, tmp_path):
    install("one", source("law", "a*x"))
    install("two", source("law", "a*x^2"))
    with pytest.raises(fitkit.FitError, match="one:law and two:law"):
        fitkit.model("law")
    assert "one:law and two:law" in command("plugin", "check", "law").output
    assert "two:law" in command("list").output
    fitkit.fit("two:law", X, X**2).save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").predict(10) == pytest.approx(100)


def test_a_built_in_name_stays_reserved(install):
    install("rival", source("linear", "a*x^2"), provider="linear")
    assert list(fitkit.fit("linear", X, X).params) == ["intercept", "x"]
    assert list(fitkit.fit("rival.linear:linear", X, X).params) == ["a"]
    assert registry().clashes() == [
        "The models linear:linear and rival.linear:linear share a name, so linear alone means the built-in."
    ]


def test_a_plugin_cannot_become_the_default_solver(install):
    install(
        "eager",
        "from fitkit.plugin import Solver, hookimpl\n"
        "class Eager(Solver):\n    name = 'aaa'\n    default_for = ('linear', 'nonlinear')\n"
        "fitkit_solvers = hookimpl(tryfirst=True)(lambda: [Eager])",
    )
    assert registry().find("solver", "aaa").name != fitkit.fit("linear", X, X).solver


def test_what_a_plugin_prints_stays_out_of_json(install, command):
    install("chatty", source("slope", extra="print('hello')"))
    result = command("plugin", "check", "chatty", "--json")
    assert result.exit_code == 0 and json.loads(result.stdout)["checks"][0]["model"] == "chatty:slope"


def test_a_local_file_replaces_itself_only_when_it_loads(install, tmp_path):
    path = tmp_path / "my models.py"
    for formula in ("a*x", "b*x"):
        path.write_text(source("slope", formula))
        registry().load_file(path)
    path.write_text(source("not a name"))
    with pytest.raises(fitkit.FitError, match="could not be loaded"):
        registry().load_file(path)
    assert list(fitkit.fit("my_models:slope", X, X).params) == ["b"]
