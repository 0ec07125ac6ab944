import numpy as np
import pytest

import fitkit
from fitkit.plugin import FormulaCurve, Model


class Trend(Model):
    name = "trend"

    def curve(self, data):
        return FormulaCurve("a + b*x", ["x"])

    def curves(self, data):
        return [FormulaCurve("a", ["x"]), self.curve(data), FormulaCurve("a + b*x + c*x^2", ["x"])]


def test_a_candidate_may_have_all_its_parameters_fixed():
    x = np.arange(40.0)
    y = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.1, 40)
    fit = fitkit.fit(Trend, x, y, params={"a": {"fixed": 1}})
    assert fit.params == pytest.approx({"a": 1, "b": x @ (y - 1) / (x @ x)})
