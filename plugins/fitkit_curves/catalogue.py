"""The general named curves, and the list of all."""

from collections.abc import Mapping, Sequence
from math import inf
from types import MappingProxyType as Fixed
from typing import Any, ClassVar

from pydantic import Field

from fitkit.plugin import Data, FitError
from fitkit_curves.axes import COLDEST, Abscissa, Temperature, is_named_as_logarithm, temperature_in
from fitkit_curves.compartments import (
    OneCompartment,
    OneCompartmentAbsorption,
    TwoCompartment,
    TwoCompartmentAbsorption,
)
from fitkit_curves.dose_response import AsymmetricDoseResponse, DoseResponse, Hormesis
from fitkit_curves.features import CurveFeatures
from fitkit_curves.named import FromOrigin, Named, NamedOptions, Values
from fitkit_curves.named_curve import Summand


class ExponentialDecay(FromOrigin):
    """amplitude*exp(-rate*x) + offset, with its half-life and time constant."""

    name = "exponential_decay"
    formula = "amplitude*exp(-rate*x)"
    parameters = "amplitude rate"
    at_origin = Fixed({"amplitude": "rate"})
    derived = Fixed({"half_life": "log(2)/rate", "time_constant": "1/rate"})

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"rate": seen.rate if seen.levels_off else -CurveFeatures(-seen.x, seen.y).rate}

    @classmethod
    def suits(cls, data: Data, levels: int) -> bool:
        return CurveFeatures(data.x[0], data.y).levels_off  # decay and growth are one curve, so try only one


class ExponentialGrowth(FromOrigin):
    """amplitude*exp(rate*x) + offset, with its doubling time."""

    name = "exponential_growth"
    formula = "amplitude*exp(rate*x)"
    parameters = "amplitude rate"
    at_origin = ExponentialDecay.at_origin
    derived = Fixed({"doubling_time": "log(2)/rate"})

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"rate": -ExponentialDecay.guess(seen)["rate"]}

    @classmethod
    def suits(cls, data: Data, levels: int) -> bool:
        return not ExponentialDecay.suits(data, levels)


class DoubleExponential(FromOrigin):
    """Two exponential decays, the slower first, and an offset."""

    name = "double_exponential"
    formula = "amplitude1*exp(-rate1*x) + amplitude2*exp(-rate2*x)"
    parameters = "amplitude1 rate1 amplitude2 rate2"
    at_origin = Fixed({"amplitude1": "rate1", "amplitude2": "rate2"})
    derived = Fixed({"half_life1": "log(2)/rate1", "half_life2": "log(2)/rate2"})

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"rate1": seen.rate / 3, "rate2": 2 * seen.rate}


class PowerLaw(Named):
    """amplitude*x^exponent."""

    name = "power_law"
    formula = "amplitude*x^exponent"
    parameters = "amplitude exponent"
    domain = "0 or more"

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"exponent": seen.log_log_slope}


class Logarithm(Named):
    """intercept + slope*log(x), with the natural logarithm."""

    name = "logarithm"
    formula = "intercept + slope*log(x)"
    parameters = "intercept slope"
    domain = "positive"
    has_constant = True


class Logistic(Named):
    """capacity/(1 + exp(-rate*(x - midpoint))): a symmetric S between 0 and the capacity."""

    name = "logistic"
    formula = "capacity/(1 + exp(-rate*(x - midpoint)))"
    parameters = "capacity rate midpoint"
    ends = Fixed({"capacity": 1})
    landmarks = ("midpoint",)
    tried = ({}, {"offset": True})

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"rate": 8 * seen.direction / seen.span, "midpoint": seen.halfway}

    @staticmethod
    def conventional(values: Values) -> Values:
        if "offset" not in values or values["capacity"] >= 0:
            return {}
        return {
            "capacity": -values["capacity"],
            "rate": -values["rate"],
            "offset": values["offset"] + values["capacity"],
        }


class Gompertz(Named):
    """capacity*exp(-exp(-rate*(x - inflection))): an S that rises faster than it levels off."""

    name = "gompertz"
    formula = "capacity*exp(-exp(-rate*(x - inflection)))"
    parameters = "capacity rate inflection"
    ends = Fixed({"capacity": 1})
    derived = Fixed({"max_slope": "capacity*rate/exp(1)", "lag": "inflection - 1/rate"})
    landmarks = ("inflection",)

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"rate": 5 * seen.direction / seen.span, "inflection": seen.halfway}


class Weibull(Named):
    """amplitude*(1 - exp(-(x/scale)^shape)): the cumulative Weibull curve."""

    name = "weibull"
    formula = "amplitude*(1 - exp(-(x/scale)^shape))"
    parameters = "amplitude scale shape"
    ends = Fixed({"amplitude": 1})
    derived = Fixed({"median": "scale*log(2)^(1/shape)"})
    domain = "0 or more"

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"scale": 1.2 * seen.halfway, "shape": 1.5 * seen.direction}


class Saturation(Named):
    """A curve in a concentration itself."""

    domain = "0 or more"

    def checked_part(self, data: Data) -> Summand:
        if len(data.names) == 1 and is_named_as_logarithm(data):
            raise FitError(
                f"{self.name} needs a concentration, but {data.names[0]} is named like a logarithm. Use "
                "dose_response, which has the option doses, or give x as a concentration under another name."
            )
        return super().checked_part(data)


class MichaelisMenten(Saturation):
    """vmax*x/(km + x)."""

    name = "michaelis_menten"
    formula = "vmax*x/(km + x)"
    parameters = "vmax km"
    landmarks = ("km",)
    bounds = Fixed({"km": (0.0, inf)})

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"km": seen.halfway}


class Hill(Saturation):
    """vmax*x^n/(k^n + x^n): saturation with cooperativity n."""

    name = "hill"
    formula = "vmax/(1 + (x/k)^-n)"
    parameters = "vmax k n"
    ends = Fixed({"vmax": 1})
    landmarks = ("k",)

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"k": seen.halfway, "n": seen.direction}


class TemperatureOptions(NamedOptions):
    temperature: Temperature = Field(
        "auto", description="The scale of x. auto takes it from x's unit, and else expects kelvin."
    )


class Arrhenius(Named):
    """prefactor*exp(-activation_energy/(R*x)), for a temperature x and the energy in J/mol."""

    name = "arrhenius"
    Options = TemperatureOptions
    options: TemperatureOptions
    depends_on_data = True
    gas_constant = 8.31446261815324
    formula = f"prefactor*exp(-activation_energy/({gas_constant}*x))"
    parameters = "prefactor activation_energy"
    domain = "above absolute zero"
    axis_options = ("temperature",)
    example = Fixed({"temperature": "kelvin"})

    def axis(self, data: Data) -> Abscissa:
        asked = self.options.temperature
        return Abscissa(temperature=temperature_in(data) if asked == "auto" else asked)

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"activation_energy": CurveFeatures(-1 / (Arrhenius.gas_constant * seen.x), seen.y).log_slope}

    @classmethod
    def suits(cls, data: Data, levels: int) -> bool:
        kelvin = cls().axis(data).convert(data.x)
        return bool(kelvin.min() >= COLDEST and kelvin.max() <= 1800 and data.y.min() > 0)


_BELL, _CAUCHY = "exp(-log(16)*((x - centre)/fwhm)^2)", "(1 + 4*((x - centre)/fwhm)^2)"
_BELL_AREA, _CAUCHY_AREA = "sqrt(pi/log(16))", "pi/2"
_WIDTHS = "voigt_sigma(1, fraction/2), fraction/2"


class Peak(Named):
    parameters = "height centre fwhm"
    landmarks = ("centre",)
    is_peak = True
    tried: ClassVar[Sequence[Mapping[str, Any]]] = ({"offset": True},)

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return seen.peak


class Gaussian(Peak):
    """A Gaussian peak, with its area and standard deviation."""

    name = "gaussian"
    formula = f"height*{_BELL}"
    derived = Fixed({"area": f"height*abs(fwhm)*{_BELL_AREA}", "sigma": "abs(fwhm)/sqrt(log(256))"})


class Lorentzian(Peak):
    """A Lorentzian peak, with its area."""

    name = "lorentzian"
    formula = f"height/{_CAUCHY}"
    derived = Fixed({"area": f"height*abs(fwhm)*{_CAUCHY_AREA}"})


class PseudoVoigt(Peak):
    """A Lorentzian plus a Gaussian of one width; `fraction` is the Lorentzian's share of the height."""

    name = "pseudo_voigt"
    formula = f"height*(fraction/{_CAUCHY} + (1 - fraction)*{_BELL})"
    parameters = "height centre fwhm fraction"
    derived = Fixed({"area": f"height*abs(fwhm)*(fraction*{_CAUCHY_AREA} + (1 - fraction)*{_BELL_AREA})"})
    bounds = Fixed({"fraction": (0.0, 1.0)})

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return seen.peak | {"fraction": 0.5}


class Voigt(PseudoVoigt):
    """A Gaussian convolved with a Lorentzian; `fraction` is the Lorentzian's width over the whole `fwhm`."""

    name = "voigt"
    profile, top = f"voigt((x - centre)/fwhm, {_WIDTHS})", f"voigt(0, {_WIDTHS})"
    formula = f"height*{profile}/{top}"
    derived = Fixed(
        {
            "area": f"height*abs(fwhm)/{top}",
            "sigma": "abs(fwhm)*voigt_sigma(1, fraction/2)",
            "gamma": "abs(fwhm)*fraction/2",
        }
    )
    tried = ()  # pseudo_voigt draws nearly the same curve


class Sine(FromOrigin):
    """amplitude*sin(2*pi*frequency*x + phase) + offset, with its period."""

    name = "sine"
    formula = "amplitude*sin(2*pi*frequency*x + phase)"
    parameters = "amplitude frequency phase"
    at_origin = Fixed({"phase": "frequency"})
    derived = Fixed({"period": "1/frequency"})

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return dict(zip(("frequency", "phase"), seen.wave))

    @classmethod
    def suits(cls, data: Data, levels: int) -> bool:
        return levels >= 12  # some frequency passes near any handful of points


class DampedSine(Sine):
    """A sine whose amplitude decays as exp(-rate*x), with its period and quality factor."""

    name = "damped_sine"
    formula = "amplitude*exp(-rate*x)*sin(2*pi*frequency*x + phase)"
    parameters = "amplitude rate frequency phase"
    at_origin = Fixed({"amplitude": "rate", "phase": "frequency"})
    derived = Fixed({"period": "1/frequency", "quality_factor": "pi*frequency/rate"})

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {**Sine.guess(seen), "rate": 2 / seen.span}


CATALOGUE: tuple[type[Named], ...] = (
    *(ExponentialDecay, ExponentialGrowth, DoubleExponential, PowerLaw, Logarithm),
    *(Logistic, DoseResponse, Gompertz, Weibull, MichaelisMenten, Hill, Arrhenius),
    *(Gaussian, Lorentzian, PseudoVoigt, Voigt, Sine, DampedSine),
    *(AsymmetricDoseResponse, Hormesis),
    *(OneCompartment, OneCompartmentAbsorption, TwoCompartment, TwoCompartmentAbsorption),
)
