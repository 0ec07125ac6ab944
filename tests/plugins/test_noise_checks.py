import pytest
from click.testing import CliRunner

from fitkit.cli import cli
from fitkit.plugin import Normal
from fitkit.registry import registry
from fitkit.testing import check_noise


@pytest.mark.parametrize("name", registry().built_in["noise"])
def test_the_built_in_noises_pass(name):
    result = CliRunner().invoke(cli, ["plugin", "check", name])
    assert result.exit_code == 0 and "3 checks passed, 0 failed" in result.output


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"residual": "2*(f - y)"}, "The square of residual"),
        ({"residual": "y - f"}, "the sign of f - y"),
        ({"sample": lambda self, f, d, random: random.normal(f, d)}, "The variance of"),
        ({"sample": lambda self, f, d, random: random.normal(f + d / 2, d**0.5)}, "The mean of"),
        ({"__doc__": None}, "docstring"),
    ],
)
def test_each_fault_of_a_noise_is_named(fault, message):
    with pytest.raises(AssertionError, match=message):
        check_noise(type("Faulty", (Normal,), {"name": "faulty", "__doc__": "Faulty."} | fault))
