"""What a saved fit must hold, so that a damaged one is refused when it is opened and not when it is used."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fitkit.core.link import LinkName
from fitkit.core.loss import LossName
from fitkit.errors import FitError

Figure = float | None
"""JSON has null for a number that is not finite."""
Size = Annotated[float, Field(ge=0)]


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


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


class _State(_Part):
    curve: dict[str, Any]
    values: list[Figure]
    remainder: list[Figure] | None
    objective: _Objective
    extensions: dict[str, Size] = {}
    pool: _Pool | None = None
    level_sigma: list[float] = []


class _Score(_Part):
    score: Figure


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
    try:
        _Saved.model_validate(saved)
    except ValidationError as failure:
        first = failure.errors()[0]
        place = ".".join(map(str, first["loc"])) or "state"
        raise FitError(f"The saved fit is damaged at {place!r}: {first['msg']}.") from None
