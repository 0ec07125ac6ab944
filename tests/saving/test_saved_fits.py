"""Files in format1/ were written by the first release. They are never to be written again."""

import copy
import json
import subprocess
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitkit
from fitkit.engine import fit_data
from fitkit.registry import registry
from fitkit.testing.specimens import Specimen

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "format1_answers.json").read_text())
SAMPLES = {name: json.loads((HERE / "format1" / f"{name}.json").read_text()) for name in ANSWERS}

IN_A_NEW_PROCESS = """
import json, sys, fitkit
from pathlib import Path
found = {}
for path in Path(sys.argv[1]).glob("*.json"):
    fit = fitkit.load(path)
    x = dict(zip(fit.data.names, fit.data.x * 1.01))
    bands = [fit.band(x, kind=kind) for kind in ("confidence", "prediction") if fit.params]
    found[path.stem] = [fit.predict(x).tolist(), *(edge.tolist() for band in bands for edge in band)]
print(json.dumps(found))
"""


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def loaded(saved, path):
    path.write_text(json.dumps(saved))
    return fitkit.load(path)


@pytest.mark.parametrize("name", ANSWERS)
def test_format_1_still_opens_and_predicts(name, tmp_path):
    fit = fitkit.load(HERE / "format1" / f"{name}.json", model=decay if name == "function" else None)
    answer = ANSWERS[name]
    assert fit.to_dict() == SAMPLES[name]["result"] | {"log_likelihood": ANY}
    assert not fit.estimate.objective.is_auto and not fit.model.objective.is_auto
    assert fit.predict(answer["x"]) == pytest.approx(answer["predicted"], rel=1e-9)
    if "band" in answer:
        assert np.allclose(fit.band(answer["x"], kind="prediction"), answer["band"], rtol=1e-6, atol=0)
    fit.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == SAMPLES[name]


def test_every_built_in_model_predicts_the_same_bits_in_a_new_process(tmp_path):
    expected = {}
    for entry in registry().entries("model"):
        specimen = Specimen(entry.cls, {})
        fit = fit_data(specimen.model(), specimen.noisy)
        fit.save(tmp_path / f"{entry.cls.name}.json")
        x = dict(zip(fit.data.names, fit.data.x * 1.01))
        bands = [fit.band(x, kind=kind) for kind in ("confidence", "prediction") if fit.params]
        expected[entry.cls.name] = [
            fit.predict(x).tolist(),
            *(edge.tolist() for band in bands for edge in band),
        ]
    command = [sys.executable, "-c", IN_A_NEW_PROCESS, str(tmp_path)]
    found = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=300).stdout)
    assert len(expected) >= 24
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"x,y\n1,2\n",
        b"[]",
        b"{}",
        b"\x80\x04\x95",
        b"[" * 100_000,
        json.dumps(SAMPLES["sum"])[:900].encode(),
    ],
    ids=["empty", "table", "list", "object", "pickle", "deep", "cut short"],
)
def test_other_files_are_refused(content, tmp_path):
    (tmp_path / "fit.json").write_bytes(content)
    with pytest.raises(fitkit.FitError, match="not a saved fit"):
        fitkit.load(tmp_path / "fit.json")


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(fitkit.FitError, match=r"format 99.*Upgrade"):
        loaded({"format": 99}, tmp_path / "fit.json")


@pytest.mark.parametrize(
    "model", [{"name": "os:system"}, {"name": "expression", "formula": "open('ran', 'w')"}]
)
def test_a_saved_fit_names_no_code(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(fitkit.FitError):
        loaded(SAMPLES["expression"] | {"model": model}, tmp_path / "fit.json").predict([1.0])
    assert not (tmp_path / "ran").exists()


def places(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node[:1]):
            yield from places(child, (*path, key))


def damaged(name, place, value):
    saved = node = copy.deepcopy(SAMPLES[name])
    for key in place[:-1]:
        node = node[key]
    if value is ...:
        del node[place[-1]]
    else:
        node[place[-1]] = value
    return saved


PLACES = [(name, place) for name, saved in SAMPLES.items() for place in places(saved) if place]
DAMAGE = [..., None, "text", -1, 10**12, 1e308, [], [[1]], {}, {"a": 1}]


def use(saved, path):
    """Damage is refused when the file is opened, or else each use works or gives a FitError of its own."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            fit = loaded(saved, path)
        except fitkit.FitError as error:
            assert str(path) in str(error)
            return
        assert fit.to_dict()["params"].keys() == fit.params.keys()
        assert fit.status.replace("_", " ") in str(fit)
        x = dict(zip(fit.data.names, fit.data.x[:, :2]))
        for call in (fit.predict, lambda x: fit.band(x)[0]):
            with suppress(fitkit.FitError):
                assert len(call(x)) == 2


@settings(max_examples=200)
@given(st.sampled_from(PLACES), st.sampled_from(DAMAGE))
def test_any_damage_gives_a_fit_error_or_a_fit(tmp_path_factory, where, value):
    use(damaged(*where, value), tmp_path_factory.getbasetemp() / "damaged.json")
