"""The built-in noise models."""

from fitkit.plugin import Noise, Normal, SerialNormal, hookimpl
from fitkit_noise.counts import Binomial, NegativeBinomial, Poisson
from fitkit_noise.proportional import Proportional


@hookimpl
def fitkit_noises() -> list[type[Noise]]:
    return [Normal, Poisson, Proportional, SerialNormal, Binomial, NegativeBinomial]
