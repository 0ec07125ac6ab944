"""The named curves."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf
from types import MappingProxyType as Fixed
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, field_validator

from fitkit.plugin import Call, Data, Evidence
from fitkit_curves.axes import COLDEST, Abscissa, Doses, Temperature, doses_in, temperature_in
from fitkit_curves.calls import dose_call, rule_of_calls
from fitkit_curves.features import CurveFeatures
from fitkit_curves.named import FromOrigin, Named, NamedOptions, Summand

Values = Mapping[str, float]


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


class DoseOptions(NamedOptions):
    doses: Doses = Field(
        "auto",
        description="What x holds. auto takes a base from x's expression or name, and else asks for it.",
    )
    full_effect: float | None = Field(
        None,
        gt=0,
        description="The change in y that is a full effect, such as 100; with less than half, the call is "
        "partial. By default the curve's largest value.",
    )


class PotencyOptions(DoseOptions):
    ec: tuple[Annotated[float, Field(gt=0, lt=100)], ...] = Field(
        (), description="Percentages of the curve's effect whose doses to report: 90 gives ec90."
    )

    @field_validator("ec", mode="before", json_schema_input_type=list[float] | float)
    @classmethod
    def _one_is_a_list(cls, given: Any) -> Any:
        return given if isinstance(given, list | tuple) else [given]


class DoseResponse(Named):
    """The four-parameter logistic in the dose. hill is negative for a falling response."""

    name = "dose_response"
    Options: ClassVar[type[DoseOptions]] = PotencyOptions
    options: DoseOptions
    depends_on_data = True
    formula = "bottom + (top - bottom)/(1 + (x/ec50)^-hill)"
    parameters = "bottom top ec50 hill"
    ends = Fixed({"bottom": 0, "top": 1})
    landmarks = ("ec50",)
    plateaus = ("bottom", "top")
    domain = "0 or more"
    takes_doses = has_constant = True
    axis_options = ("doses",)

    def axis(self, data: Data) -> Abscissa:
        return Abscissa(doses=doses_in(data) if self.options.doses == "auto" else self.options.doses)

    def part(self, axis: Abscissa) -> Summand:
        return super().part(axis)._replace(places=tuple(self._potencies.items()))

    @cached_property
    def _potencies(self) -> dict[str, str]:
        """The effect is counted from the plateau at low doses, which is the top if hill is negative."""
        asked = self.options.ec if isinstance(self.options, PotencyOptions) else ()
        return {
            f"ec{np.format_float_positional(percent, trim='-').replace('.', '_')}": self.dose_at(
                f"(0.5 + {(percent - 50) / 100!r}*hill/abs(hill))"
            )
            for percent in asked
            if percent != 50
        }

    @staticmethod
    def dose_at(share: str) -> str:
        """The formula for the dose at which the curve is this share of the way from bottom to top."""
        return f"ec50*(1/{share} - 1)^(-1/hill)"

    def call(self, evidence: Evidence) -> Call:
        return dose_call(evidence, ["ec50", *self._potencies], self.plateaus, self.options.full_effect)

    @classmethod
    def methods(cls, record: Mapping[str, Any]) -> str:
        return rule_of_calls(record["model_options"].get("full_effect")) if record.get("call") else ""

    @classmethod
    def refuted_ends(cls, data: Data, axis: Abscissa) -> Sequence[str]:
        """At a dose of 0 the curve is at one of its ends: the bottom, if the others lie above."""
        is_control = axis.convert(data.x[0]) == 0
        controls, others = data.y[is_control], data.y[~is_control]
        if not (len(controls) and len(others)) or not controls.any() or (controls == 1).all():
            return ()
        return ("bottom",) if controls.mean() < others.mean() else ("top",)

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"ec50": seen.halfway, "hill": seen.slope_sign}

    @staticmethod
    def conventional(values: Values) -> Values:
        turned = {"bottom": values["top"], "top": values["bottom"], "hill": -values["hill"]}
        return turned if values["bottom"] > values["top"] else {}


class AsymmetricDoseResponse(DoseResponse):
    """The five-parameter logistic in the dose. With an asymmetry of 1 it is dose_response."""

    name = "asymmetric_dose_response"
    formula = "bottom + (top - bottom)/(1 + (2^(1/asymmetry) - 1)*(x/ec50)^-hill)^asymmetry"
    parameters = "bottom top ec50 hill asymmetry"
    bounds = Fixed({"asymmetry": (0.0, inf)})
    tried = ()

    @staticmethod
    def dose_at(share: str) -> str:
        return f"ec50*(({share}^(-1/asymmetry) - 1)/(2^(1/asymmetry) - 1))^(-1/hill)"

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {**DoseResponse.guess(seen), "asymmetry": 1.0}

    @staticmethod
    def conventional(values: Values) -> Values:
        return {}  # the mirror image is another curve


class Hormesis(DoseResponse):
    """Brain and Cousens's curve: low doses stimulate, and at ec50 the response is halfway to its plateau."""

    name = "hormesis"
    Options = DoseOptions  # only its ec50 has a closed form
    formula = "plateau + (control - plateau)*(1 + stimulation*x/ec50)/(1 + (1 + 2*stimulation)*(x/ec50)^hill)"
    parameters = "plateau control ec50 hill stimulation"
    ends = Fixed({})
    plateaus = ("plateau", "control")
    derived = Fixed({"initial_slope": "(control - plateau)*stimulation/ec50"})
    bounds = Fixed({"hill": (1.0, inf), "stimulation": (-0.5, inf)})
    tried = ()

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"ec50": seen.halfway, "hill": 2.0, "stimulation": 1.0}

    conventional = staticmethod(AsymmetricDoseResponse.conventional)


class Compartments(Named):
    """The concentration at the time x after one dose."""

    domain = "0 or more"
    tried = ()


class OneCompartment(Compartments):
    """c0*exp(-ke*x): the concentration after a bolus."""

    name = "one_compartment"
    formula = "c0*exp(-ke*x)"
    parameters = "c0 ke"
    derived = Fixed({"half_life": "log(2)/ke", "auc": "c0/ke"})

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"ke": seen.rate}


class OneCompartmentAbsorption(Compartments):
    """Bateman's curve, with absorption (ka) faster than elimination (ke)."""

    name = "one_compartment_absorption"
    formula = "c0*ka/(ke - ka)*exp(-ke*x)*expm1((ke - ka)*x)"  # keeps its digits where the rates meet
    parameters = "c0 ka ke"
    derived = Fixed(
        {**OneCompartment.derived, "t_max": "log(ka/ke)/(ka - ke)", "c_max": "c0*(ke/ka)^(ke/(ka - ke))"}
    )

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"ka": 3 / seen.rise, "ke": 1 / seen.span}

    @staticmethod
    def conventional(values: Values) -> Values:
        c0, ka, ke = values["c0"], values["ka"], values["ke"]
        return {"c0": c0 * ka / ke, "ka": ke, "ke": ka} if ka < ke != 0 else {}


def _disposition(k21: str, auc: str) -> Mapping[str, str]:
    k10 = f"alpha*beta/({k21})"
    rates = {"k10": k10, "k12": f"alpha + beta - {k21} - {k10}", "k21": k21}
    return Fixed({"half_life": "log(2)/beta", "auc": auc, **rates})


class TwoCompartment(Compartments):
    """a*exp(-alpha*x) + b*exp(-beta*x) after a bolus, with distribution (alpha) the faster."""

    name = "two_compartment"
    formula = "a*exp(-alpha*x) + b*exp(-beta*x)"
    parameters = "a alpha b beta"
    derived = _disposition("(a*beta + b*alpha)/(a + b)", "a/alpha + b/beta")

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"alpha": 2 * seen.rate, "beta": seen.rate / 3}

    @staticmethod
    def conventional(values: Values) -> Values:
        (beta, b), (alpha, a) = sorted([(values["alpha"], values["a"]), (values["beta"], values["b"])])
        return {"a": a, "alpha": alpha, "b": b, "beta": beta}


class TwoCompartmentAbsorption(Compartments):
    """Two compartments with absorption: ka is faster than alpha, and alpha than beta."""

    name = "two_compartment_absorption"
    formula = "a*exp(-alpha*x) + b*exp(-beta*x) - (a + b)*exp(-ka*x)"
    parameters = "a alpha b beta ka"
    derived = _disposition(
        "(a*beta*(ka - alpha) + b*alpha*(ka - beta))/(a*(ka - alpha) + b*(ka - beta))",
        "a/alpha + b/beta - (a + b)/ka",
    )

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"ka": 3 / seen.rise, "alpha": 1 / seen.rise, "beta": 0.5 / seen.span}

    @staticmethod
    def conventional(values: Values) -> Values:
        a, b = values["a"], values["b"]
        (beta, b), (alpha, a), (ka, _) = sorted(
            [(values["alpha"], a), (values["beta"], b), (values["ka"], -a - b)]
        )
        return {"a": a, "alpha": alpha, "b": b, "beta": beta, "ka": ka}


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


class MichaelisMenten(Named):
    """vmax*x/(km + x)."""

    name = "michaelis_menten"
    formula = "vmax*x/(km + x)"
    parameters = "vmax km"
    landmarks = ("km",)
    bounds = Fixed({"km": (0.0, inf)})
    domain = "0 or more"

    @staticmethod
    def guess(seen: CurveFeatures) -> Values:
        return {"km": seen.halfway}


class Hill(Named):
    """vmax*x^n/(k^n + x^n): saturation with cooperativity n."""

    name = "hill"
    formula = "vmax/(1 + (x/k)^-n)"
    parameters = "vmax k n"
    ends = Fixed({"vmax": 1})
    landmarks = ("k",)
    domain = "0 or more"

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
    formula = f"height*voigt((x - centre)/fwhm, {_WIDTHS})/voigt(0, {_WIDTHS})"
    derived = Fixed(
        {
            "area": f"height*abs(fwhm)/voigt(0, {_WIDTHS})",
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
