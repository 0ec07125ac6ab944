"""What a saved fit must hold, so that a damaged one is refused when it is opened and not when it is used."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fitkit.core.link import LinkName
from fitkit.core.loss import LossName
from fitkit.errors import FitError

Figure = float | None
"""JSON has null for a number that is not finite."""
Size = Annotated[float, Field(ge=0)]
Finite = Annotated[float, Field(allow_inf_nan=False)]


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


_Kind = TypeVar("_Kind", bound=_Part)
_COLUMNS = (((str,), "a label"), ((int,), "a count"), ((float, int, type(None)), "a number"))
"""Of the table of subjects: the first, the second, and each further one."""


class _Series(_Part):
    model_config = ConfigDict(extra="forbid")

    ordered_by: str
    spacing: float = Field(ge=0, le=1)
    replicates: float = Field(ge=1)
    excess: float = Field(ge=1)
    gap: Size = 0.0


class _Objective(_Part):
    loss: LossName
    noise: str
    is_auto: bool = False
    link: LinkName = "identity"
    nuisance: dict[str, float] = {}
    scale: Size
    correlation: float = Field(gt=-1, lt=1)
    series: _Series | None = None


class _PooledNoise(_Part):
    correlation: float
    grows: bool
    scale: Size
    dof: Size
    are_unlike: bool
    others: list[list[list[float]]]
    others_dof: Size


class _Pool(_Part):
    dof: float
    parameter_count: Size
    variance: Size | None
    root: list[list[Figure]] | None
    null: list[list[Figure]] | None
    lengths: list[Figure] | None
    on_bound: list[int]
    noise: _PooledNoise | None = None


class _Effects(_Part):
    """A pooled fit has only `random`, which is empty."""

    random: list[str]
    lognormal: list[str] | None = None
    correlated: bool | None = None
    reml: bool | None = None
    basis: list[list[Finite]] | None = None
    unknowns: list[Finite] | None = None
    modes: list[list[Finite]] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        for key in ("lognormal", "correlated", "reml", "basis", "unknowns") if self.random else ():
            if getattr(self, key) is None:
                raise ValueError(f"{key} is missing")
        size, basis = len(self.random), self.basis or []
        if len(basis) != size or any(len(row) != size for row in basis + (self.modes or [])):
            raise ValueError("basis and modes need a column for each effect")
        return self


class _State(_Part):
    curve: dict[str, Any]
    values: list[Figure]
    remainder: list[Figure] | None
    objective: _Objective
    extensions: dict[str, Size] = {}
    pool: _Pool | None = None
    level_sigma: list[float] = []
    subjects: _Effects | None = None


class _Score(_Part):
    score: Figure


class _EffectsScore(_Part):
    random: list[str]
    correlated: bool
    behind: Figure


class _SubjectDetails(_Part):
    subject: str
    subjects: int = Field(ge=1)
    random_sd: dict[str, Size]
    random_scores: list[_EffectsScore] = []


class _EffectDetails(_SubjectDetails):
    random_correlation: dict[str, dict[str, Annotated[float, Field(ge=-1, le=1)] | None]]
    sigma: Size
    reml: bool
    correlated: bool
    lognormal: list[str] = []


class _Details(_Part):
    """Those that a printed fit shows."""

    downweighted: list[int] = []
    intervals_allow_for: dict[str, Figure] = {}
    lag1_correlation: Figure = None
    breakpoints: list[float] = []
    breakpoint_dates: list[str] = []
    criterion: str = ""
    scores: list[_Score] = []


class _Result(_Part):
    model: str
    solver: str
    status: Literal["converged", "not_converged"]
    cost: Size | None
    reason: str | None
    equation: str
    n: int
    dof: float
    warnings: list[str]
    fixed: list[str]
    details: _Details
    subjects: dict[str, list[Any]] | None = None


class _Saved(_Part):
    seed: int = Field(ge=0)
    result: _Result
    state: _State

    @model_validator(mode="after")
    def _has_its_values(self) -> Self:
        if self.result.status == "converged" and None in self.state.values + (self.state.remainder or []):
            raise ValueError("a value of the curve is missing")
        return self


def check_parts(saved: Any) -> None:
    whole = _checked(_Saved, saved)
    data = saved.get("data")
    if whole.state.subjects or whole.result.subjects or (isinstance(data, dict) and data.get("subjects")):
        _check_subjects(whole, saved)


def _checked(kind: type[_Kind], given: Any, *within: str) -> _Kind:
    try:
        return kind.model_validate(given)
    except ValidationError as failure:
        first = failure.errors()[0]
        raise _damage(".".join(map(str, (*within, *first["loc"]))) or "state", first["msg"]) from None


def _damage(place: str, fault: str) -> FitError:
    return FitError(f"The saved fit is damaged at {place!r}: {fault}.")


def _check_subjects(whole: _Saved, saved: Any) -> None:
    """The state, the details and the table must tell of the same effects and the same subjects."""
    effects, table = whole.state.subjects, whole.result.subjects
    if not effects or not table or not saved["data"].get("subjects"):
        part = "state" if not effects else "result" if not table else "data"
        raise _damage(f"{part}.subjects", "a fit to subjects needs it")
    kind = _EffectDetails if effects.random else _SubjectDetails
    details = _checked(kind, saved["result"]["details"], "result", "details")
    if list(details.random_sd) != effects.random:
        raise _damage("result.details.random_sd", "it must name the effects in state.subjects.random")
    if isinstance(details, _EffectDetails):
        matrix = details.random_correlation
        if list(matrix) != effects.random or any(list(row) != effects.random for row in matrix.values()):
            raise _damage("result.details.random_correlation", "it needs each pair of effects")
        if details.lognormal != effects.lognormal or details.reml != effects.reml:
            raise _damage("state.subjects", "its lognormal and reml must be those of result.details")
    if len(table) < 2 + len(effects.random) or (effects.modes and len(effects.modes) != details.subjects):
        place = "state.subjects.modes" if len(table) >= 2 + len(effects.random) else "result.subjects"
        raise _damage(place, "some of it is missing")
    for at, (name, column) in enumerate(table.items()):
        kinds, held = _COLUMNS[min(at, 2)]
        if len(column) != details.subjects or not all(type(cell) in kinds for cell in column):
            raise _damage(f"result.subjects.{name}", f"it needs {held} for each subject")
