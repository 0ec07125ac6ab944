"""All that a plugin needs: the Model and Solver contracts, and the hook marker."""

from fitkit.arrays import EPSILON, Array, Indices, Mask
from fitkit.data.columns import Data
from fitkit.errors import FitError, counted, listing, named_rows, suggest
from fitkit.options import Options
from fitkit.plugin.absolute import least_absolute
from fitkit.plugin.batch import Batch
from fitkit.plugin.curve import Curve, LinearCurve
from fitkit.plugin.design import RANK_TOLERANCE, Design, pseudo_inverse, triangular_factor, upper_triangle
from fitkit.plugin.doubt import beyond_doubt, is_beyond_doubt, shaping_values
from fitkit.plugin.formula_curve import FormulaCurve, predictor_rows
from fitkit.plugin.function_curve import FunctionCurve
from fitkit.plugin.marker import API_VERSION, hookimpl
from fitkit.plugin.model import Model, ModelOptions, Parameter
from fitkit.plugin.objective import Objective
from fitkit.plugin.optimality import Verdict, allowance, judge, judge_factor, step_along_kink
from fitkit.plugin.pointwise import is_pointwise
from fitkit.plugin.problem import Problem
from fitkit.plugin.solver import Solution, Solver

__all__ = [
    "API_VERSION",
    "EPSILON",
    "RANK_TOLERANCE",
    "Array",
    "Batch",
    "Curve",
    "Data",
    "Design",
    "FitError",
    "FormulaCurve",
    "FunctionCurve",
    "Indices",
    "LinearCurve",
    "Mask",
    "Model",
    "ModelOptions",
    "Objective",
    "Options",
    "Parameter",
    "Problem",
    "Solution",
    "Solver",
    "Verdict",
    "allowance",
    "beyond_doubt",
    "counted",
    "hookimpl",
    "is_beyond_doubt",
    "is_pointwise",
    "judge",
    "judge_factor",
    "least_absolute",
    "listing",
    "named_rows",
    "predictor_rows",
    "pseudo_inverse",
    "shaping_values",
    "step_along_kink",
    "suggest",
    "triangular_factor",
    "upper_triangle",
]
