"""What an experiment file may say. Models' and solvers' own options are checked by their classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, StrictInt, model_validator

from fitkit.core.model import NoiseName
from fitkit.errors import FitError
from fitkit.inference.options import InferenceOptions
from fitkit.options import OptionError, Options, Place
from fitkit.readers.options import Source

MOST_SIMULATED = 10_000_000


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _as_text(given: Any) -> Any:
    return str(given) if type(given) in (int, float) else given


Entries = Annotated[list[Any], BeforeValidator(_listed), Field(min_length=1)]
Names = Annotated[list[str], BeforeValidator(_listed)]
Text = Annotated[str, BeforeValidator(_as_text)]
Seed = Annotated[StrictInt, Field(ge=0, lt=2**63)]


@contextmanager
def under(*place: str | int) -> Iterator[None]:
    """Gives any FitError a place in the experiment, from which its line is found."""
    try:
        yield
    except FitError as error:
        inner: Place = getattr(error, "place", ())
        raise OptionError(str(error), (*place, *inner)) from None


class Span(Options):
    """Values from `from` to `to`."""

    start: float = Field(alias="from", description="The first value.")
    stop: float = Field(alias="to", description="The last value.")
    spacing: Literal["even", "log", "random"] | None = Field(
        None, description="By default even for one predictor, and random for several."
    )

    @model_validator(mode="after")
    def _can_be_spaced(self) -> Self:
        if self.spacing == "log" and min(self.start, self.stop) <= 0:
            raise ValueError("Log spacing needs `from` and `to` above 0.")
        if abs(self.stop - self.start) == float("inf"):
            raise ValueError("`from` and `to` are too far apart.")
        return self


class Simulation(Options):
    """Seeded data from a model with known parameters."""

    model: Any = Field(description="A name, a formula or a mapping, as under `models`.")
    params: dict[str, float] = Field(description="The true value of each parameter.")
    x: Span | list[float] | dict[str, Span | list[float]] = Field(
        description="{from: 0, to: 10} or a list of values; or one of these for each predictor's name."
    )
    n: StrictInt | None = Field(
        None, ge=1, le=MOST_SIMULATED, description="How many points: 100, unless x is a list."
    )
    noise: float = Field(
        0.0, ge=0, description="The noise's standard deviation; for `proportional`, as a share of the curve."
    )
    noise_model: NoiseName = Field("normal", description="How the points scatter.")
    correlation: float = Field(0.5, gt=-1, lt=1, description="Between neighbours, for `ar1`.")
    trials: PositiveInt | list[PositiveInt] | None = Field(
        None, description="For all points or for each. It implies `noise_model: binomial`."
    )
    exposure: PositiveFloat | list[PositiveFloat] | None = Field(
        None, description="For all points or for each. It implies `noise_model: poisson`."
    )
    dispersion: PositiveFloat | None = Field(None, description="For `negative_binomial`.")
    sigma_x: PositiveFloat | None = Field(
        None, description="The noise in x. The fits are given it, and sigma."
    )
    covariance: list[list[float]] | None = Field(None, description="Of the noise, in place of `noise`.")
    censored_below: float | None = Field(None, description="A lower y is recorded only as at most this.")
    censored_above: float | None = Field(None, description="A higher y is recorded only as at least this.")
    known_sigma: bool = Field(False, description="Give the fits the noise's standard deviation as `sigma`.")
    seed: Seed | None = Field(None, description="By default, the experiment's seed.")


class ModelExtras(Options):
    """What an experiment adds to any model's options."""

    label: Text | None = Field(None, description="The name in results.")
    shared: Names = Field([], description="Parameters with one value for all of a data entry's curves.")
    differences: Names = Field(
        [], description="Parameters to test for a difference between a data entry's curves, or `all`."
    )
    reference_rss: float | None = Field(
        None, ge=0, description="The known least RSS, against which solvers are judged."
    )
    reference_params: dict[str, float] = Field({}, description="Known values, for a count of correct digits.")


class DataEntry(Source, ModelExtras):
    """A table or a simulation. Its `shared`, `differences` and references are its models' defaults."""

    simulate: Simulation | None = Field(None, description="Make the data instead of reading them.")
    credit: Text | None = Field(None, description="Whose data these are; shown in the report.")
    models: Entries | None = Field(None, description="Models for these data, in place of the experiment's.")
    solvers: Entries | None = Field(None, description="Solvers for these data, in place of the experiment's.")

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.simulate is None and self.path is None and self.columns is None:
            raise OptionError("Give the data's `path`, its `columns`, or `simulate`.")
        if self.simulate is not None:
            for key in Source.model_fields:
                if key in self.model_fields_set:
                    raise OptionError(f"`{key}` is for a table, and cannot go with `simulate`.", (key,))
        return self


class Experiment(InferenceOptions):
    """Every model is fitted with every solver that can take it, on every data set."""

    name: Text | None = Field(
        None, min_length=1, max_length=200, description="By default, the file's name without its extension."
    )
    description: Text | None = Field(None, description="Shown in the report.")
    seed: Seed = Field(0, description="The seed of every search, simulation and resampling.")
    data: Entries = Field(description="The data sets: each a path or a mapping.")
    models: Entries | None = Field(
        None, description="Each a name, a formula or a mapping. By default, the built-ins that suit the data."
    )
    model_defaults: dict[str, Any] = Field(
        {}, description="Options for every model that does not give them, such as `loss`."
    )
    solvers: Entries = Field(["auto"], description="Each a name or a mapping.")
    timeout: float | None = Field(None, gt=0, le=1e6, description="The seconds after which a fit fails.")
    plots: Annotated[list[Literal["png", "svg", "pdf"]], BeforeValidator(_listed)] = Field(
        ["png"], description="The formats of the plot files in a run folder."
    )
    plot_all: bool = Field(False, description="Draw every data set and curve, however many there are.")
