"""A plugin's noise is part of a run's code, and no number that it gives stops the run."""

import json

import numpy as np
import pytest

import fitkit
from fitkit.files import json_bytes
from fitkit.registry import registry

NOISE = '''
import numpy as np
from fitkit.plugin import Noise, hookimpl

class Own(Noise):
    """Normal, with a shift."""
    name, residual, variance = "own", "f - y - {shift}", "1 + 0*f"

    def log_density(self, y, fitted, dispersion):
        return {density} - (y - fitted) ** 2 / (2 * dispersion) - np.log(2 * np.pi * dispersion) / 2

    def sample(self, fitted, dispersion, random):
        return random.normal(fitted, np.sqrt(dispersion))

@hookimpl
def fitkit_noises():
    return [Own]
'''
MODELS = ["linear", {"name": "linear", "noise": "own"}]


@pytest.mark.parametrize("settings", [{}, {"timeout": 100}])
def test_an_edited_noise_is_fitted_again(project, settings):
    project.write(models=MODELS, **settings)
    for shift in (0, 1):
        project.plugin.write_text(NOISE.format(shift=shift, density=0))
        plain, own = project.run()
        assert own["params"]["intercept"] == pytest.approx(plain["params"]["intercept"] + shift)
    assert "moody" in json.loads((project.out / "results.json").read_text())["provenance"]["plugins"]


def test_a_run_means_its_own_noise_when_another_plugin_takes_the_name(project):
    project.write(models=MODELS)
    project.plugin.write_text(NOISE.format(shift=0, density=0))
    (project.folder / "rival.py").write_text(NOISE.format(shift=1, density=0))
    project.run()
    registry.cache_clear()
    told = project.command("reproduce", "out", "--plugin", "moody.py", "--plugin", "rival.py")
    assert told.stdout.startswith("identical")


@pytest.mark.parametrize("across", [{"shared": ["x"]}, {"differences": ["x"]}])
def test_no_overflow_stops_the_writing_of_results(project, across):
    x, y = np.arange(6), np.array([1.1, 2.9, 5.2, 6.8, 9.1, 11.2])
    rows = (f"{a},{b * size},{size}\n" for size in (1, 2, 1e200) for a, b in zip(x, y))
    (project.folder / "a.csv").write_text("x,y,g\n" + "".join(rows))
    project.plugin.write_text(NOISE.format(shift=0, density="np.nan"))
    project.write(data={"path": "a.csv", "x": "x", "y": "y", "by": "g", **across}, models=MODELS)
    fits = project.run(status=1)
    assert [fit["status"] for fit in fits] == ["converged", "converged", "failed"] * 2
    assert "must be between 1e-120 and 1e+120" in fits[2]["reason"]
    assert all((project.out / name).exists() for name in ("results.csv", "results.xlsx", "report.html"))


@pytest.mark.parametrize(
    ("x", "y", "name"), [(1, 1e200, "y"), (1, 1e-200, "y"), (1e307, 1, "x"), (1e-320, 1, "x")]
)
def test_a_file_has_the_range_of_an_array(project, x, y, name):
    (project.folder / "a.csv").write_text("x,y\n" + "".join(f"{at * x},{at * y}\n" for at in (1, 2, 3)))
    for fit in (lambda: fitkit.run("e.yaml"), lambda: fitkit.fit("linear", [x, 2 * x], [y, 2 * y])):
        with pytest.raises(fitkit.FitError, match=f"largest value of '{name}'"):
            fit()


def test_json_has_null_for_what_is_not_finite():
    written = json_bytes({"fits": [{"p": np.nan, "name": "NaN"}], "limits": (-np.inf, 1.5)})
    assert json.loads(written) == {"fits": [{"p": None, "name": "NaN"}], "limits": [None, 1.5]}
