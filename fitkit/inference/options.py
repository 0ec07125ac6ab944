"""What an experiment can ask of inference."""

from typing import Literal

from pydantic import Field

from fitkit.options import Options

Method = Literal["auto", "wald", "profile", "bootstrap"]
Criterion = Literal["aicc", "aic", "bic", "cv"]
BandKind = Literal["confidence", "prediction", "subject"]

FEWEST_RESAMPLES, MOST_RESAMPLES = 20, 1_000_000


class InferenceOptions(Options):
    """Intervals, diagnostics and the ranking."""

    interval: Literal[Method, "none"] = Field(
        "auto",
        description="How intervals are found; auto is the method that keeps its coverage for the model.",
    )
    level: float = Field(0.95, gt=0, lt=1, description="The confidence level of the intervals.")
    resamples: int = Field(
        1000, ge=FEWEST_RESAMPLES, le=MOST_RESAMPLES, description="How many refits the bootstrap makes."
    )
    rank_by: Criterion = Field(
        "aicc", description="What ranks the models; fits with a robust loss always rank by cv."
    )
    folds: int = Field(10, ge=2, le=1000, description="The number of folds in cross-validation.")
    diagnostics: bool = Field(True, description="Whether to examine each fit's residuals and parameters.")
    breakpoint_test: bool = Field(False, description="Whether to test each fit against one more breakpoint.")
    anova: bool = Field(False, description="Whether to test each term of each linear model (type II).")
