"""The dose-response curves and their potencies."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import inf
from types import MappingProxyType as Fixed
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, field_validator

from fitkit.plugin import Call, Data, Evidence
from fitkit_curves.axes import Abscissa, Doses, doses_in
from fitkit_curves.calls import dose_call, proven_full_effect, rule_of_calls
from fitkit_curves.features import CurveFeatures
from fitkit_curves.named import Named, NamedOptions, Values
from fitkit_curves.named_curve import Summand


class DoseOptions(NamedOptions):
    doses: Doses = Field(
        "auto",
        description="What x holds. auto takes a base from x's expression or name, and else asks for it.",
    )
    full_effect: float | None = Field(
        None,
        gt=0,
        description="The change in y that is a full effect, such as 100; with less than half, the call is "
        "partial. Without it, a rise is called active or partial only for a percentage or a proportion.",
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
        ceiling = self.objective_for(evidence.data).noise.limits[1]
        full_effect = self.options.full_effect or proven_full_effect(evidence, ceiling)
        return dose_call(evidence, ["ec50", *self._potencies], self.plateaus, full_effect)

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
