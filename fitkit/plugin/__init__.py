"""What a plugin needs: the contracts, the choice of a size, reweighting, and the hook marker."""

from fitkit.arrays import Array, Indices, Mask
from fitkit.core.batch import Batch
from fitkit.core.call import Call, Evidence
from fitkit.core.coding import Coding
from fitkit.core.convergence import Verdict
from fitkit.core.curve import Curve, CurveBlock, LinearCurve, Posterior
from fitkit.core.design import pseudo_inverse
from fitkit.core.formula_curve import FormulaCurve
from fitkit.core.function_curve import FunctionCurve
from fitkit.core.irls import irls, pilot, working_data
from fitkit.core.link import LINKS, Link
from fitkit.core.model import LinkOptions, Model, ModelOptions
from fitkit.core.names import require_free_names
from fitkit.core.noise import Noise, Normal, SerialNormal
from fitkit.core.objective import Objective
from fitkit.core.parameter_options import Parameter
from fitkit.core.parameters import Layout
from fitkit.core.problem import Problem, Solution
from fitkit.core.shapes import ShapeOptions
from fitkit.core.solver import Solver
from fitkit.core.terms import ModelTerm
from fitkit.data.columns import Data
from fitkit.engine.resolving import default_for
from fitkit.errors import FitError
from fitkit.hookspecs import API_VERSION, hookimpl
from fitkit.options import Options, not_a_boolean
from fitkit.selection.score import Score, score_of
from fitkit.selection.sizes import Candidate, Choice, choose_size

__all__ = [
    "API_VERSION",
    "LINKS",
    "Array",
    "Batch",
    "Call",
    "Candidate",
    "Choice",
    "Coding",
    "Curve",
    "CurveBlock",
    "Data",
    "Evidence",
    "FitError",
    "FormulaCurve",
    "FunctionCurve",
    "Indices",
    "Layout",
    "LinearCurve",
    "Link",
    "LinkOptions",
    "Mask",
    "Model",
    "ModelOptions",
    "ModelTerm",
    "Noise",
    "Normal",
    "Objective",
    "Options",
    "Parameter",
    "Posterior",
    "Problem",
    "Score",
    "SerialNormal",
    "ShapeOptions",
    "Solution",
    "Solver",
    "Verdict",
    "choose_size",
    "default_for",
    "hookimpl",
    "irls",
    "not_a_boolean",
    "pilot",
    "pseudo_inverse",
    "require_free_names",
    "score_of",
    "working_data",
]
