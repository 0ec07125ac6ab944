"""All that a plugin needs: the Model, Solver and Noise contracts, and the hook marker."""

from fitkit.arrays import EPSILON, Array, Indices, Mask
from fitkit.core.batch import Batch
from fitkit.core.batch_evaluators import StackedScoring
from fitkit.core.call import Call, Evidence
from fitkit.core.coding import Coding
from fitkit.core.convergence import (
    PLAINLY_FULL_RANK,
    Verdict,
    allowance,
    judge,
    judge_factor,
    step_along_kink,
)
from fitkit.core.covariance import AR1
from fitkit.core.curve import Curve, CurveBlock, LinearCurve, Posterior
from fitkit.core.design import (
    RANK_TOLERANCE,
    Design,
    cholesky_of,
    pseudo_inverse,
    triangular_factor,
    upper_triangle,
)
from fitkit.core.early_stop import Leftover, is_only_noise_left, leaves_only_noise, leftover, leftover_in
from fitkit.core.formula_curve import FormulaCurve, predictor_rows
from fitkit.core.forward import ForwardDifferences
from fitkit.core.function_curve import FunctionCurve
from fitkit.core.irls import irls, pilot, within_limits, without_outliers, working_data
from fitkit.core.jumps import Jumps
from fitkit.core.least_absolute import least_absolute
from fitkit.core.link import IDENTITY, LINKS, LOG, LOGIT, Link
from fitkit.core.loss import LOSSES, Huber, robust_scale
from fitkit.core.model import LinkOptions, Model, ModelOptions
from fitkit.core.names import require_free_names
from fitkit.core.noise import Noise, Normal, SerialNormal
from fitkit.core.objective import Objective
from fitkit.core.orthogonal import SIGMA_X_REACH
from fitkit.core.parameter_options import Parameter
from fitkit.core.parameters import Layout, constrained_names, params_by_name
from fitkit.core.pointwise import is_pointwise
from fitkit.core.problem import Problem, ProfileWindow, Solution
from fitkit.core.shapes import ShapeOptions
from fitkit.core.solver import Solver
from fitkit.core.ties import tied
from fitkit.data.columns import Data
from fitkit.data.parts import data_of_part
from fitkit.data.units import is_percent
from fitkit.engine.resolving import default_for
from fitkit.errors import FitError, counted, listing, named_rows, suggest
from fitkit.hookspecs import API_VERSION, hookimpl
from fitkit.options import Options, not_a_boolean
from fitkit.residuals.correlation import leaves_a_curve
from fitkit.residuals.rival_noises import WeighedNoises, is_series, weigh_noises
from fitkit.residuals.rounding import last_digit
from fitkit.selection.score import Score, score_of
from fitkit.selection.sizes import Candidate, Choice, choose_size

__all__ = [
    "API_VERSION",
    "AR1",
    "EPSILON",
    "IDENTITY",
    "LINKS",
    "LOG",
    "LOGIT",
    "LOSSES",
    "PLAINLY_FULL_RANK",
    "RANK_TOLERANCE",
    "SIGMA_X_REACH",
    "Array",
    "Batch",
    "Call",
    "Candidate",
    "Choice",
    "Coding",
    "Curve",
    "CurveBlock",
    "Data",
    "Design",
    "Evidence",
    "FitError",
    "FormulaCurve",
    "ForwardDifferences",
    "FunctionCurve",
    "Huber",
    "Indices",
    "Jumps",
    "Layout",
    "Leftover",
    "LinearCurve",
    "Link",
    "LinkOptions",
    "Mask",
    "Model",
    "ModelOptions",
    "Noise",
    "Normal",
    "Objective",
    "Options",
    "Parameter",
    "Posterior",
    "Problem",
    "ProfileWindow",
    "Score",
    "SerialNormal",
    "ShapeOptions",
    "Solution",
    "Solver",
    "StackedScoring",
    "Verdict",
    "WeighedNoises",
    "allowance",
    "cholesky_of",
    "choose_size",
    "constrained_names",
    "counted",
    "data_of_part",
    "default_for",
    "hookimpl",
    "irls",
    "is_only_noise_left",
    "is_percent",
    "is_pointwise",
    "is_series",
    "judge",
    "judge_factor",
    "last_digit",
    "least_absolute",
    "leaves_a_curve",
    "leaves_only_noise",
    "leftover",
    "leftover_in",
    "listing",
    "named_rows",
    "not_a_boolean",
    "params_by_name",
    "pilot",
    "predictor_rows",
    "pseudo_inverse",
    "require_free_names",
    "robust_scale",
    "score_of",
    "step_along_kink",
    "suggest",
    "tied",
    "triangular_factor",
    "upper_triangle",
    "weigh_noises",
    "within_limits",
    "without_outliers",
    "working_data",
]
