"""What the record of a fit to subjects has besides that of any fit."""

from typing import Any

import numpy as np

from fitkit.core.curve import LinearCurve
from fitkit.core.formula_curve import FormulaCurve
from fitkit.engine.result import FitResult
from fitkit.inference.options import InferenceOptions
from fitkit.lazy import plain
from fitkit.subjects.estimate import MixedEstimate

_QUICK_TO_PROFILE = 30_000
"""Points times standard deviations. Each limit takes several fits, and so many take a few seconds."""
_SLOWER = 30
"""How many times as long as a formula's the points of a function or of differential equations take."""


def subject_record(fit: FitResult, options: InferenceOptions, method: str | None) -> dict[str, Any]:
    """`method` is that of the parameters' intervals, if they have any."""
    estimate, record = fit.estimate, dict[str, Any]()
    if method == "wald":
        with np.errstate(all="ignore"):
            dofs = estimate.allowing(estimate.quantity_jacobian)[1]
        found = zip(estimate.quantity_names, dofs.tolist(), estimate.quantity_errors.tolist())
        record["error_dof"] = {name: dof for name, dof, error in found if error > 0}
    if isinstance(estimate, MixedEstimate):
        record |= {"sigma_is_known": estimate.scale_is_known, "is_laplace": not estimate.mixed.is_linear}
        if method == "profile" or (method and _is_quick(estimate)):
            record["random_intervals"] = fit.random_interval(options.level)
    return dict(plain(record))


def _is_quick(estimate: MixedEstimate) -> bool:
    """By size and not by the clock, so that a run gives the same record each time."""
    curves = [estimate.curve, *(block.curve for block in estimate.curve.known_blocks(estimate.data)[:1])]
    is_direct = any(isinstance(curve, LinearCurve | FormulaCurve) for curve in curves)
    work = estimate.data.n * (len(estimate.effects.names) + 1)
    return work * (1 if is_direct else _SLOWER) <= _QUICK_TO_PROFILE
