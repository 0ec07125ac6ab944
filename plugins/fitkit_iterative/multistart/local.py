"""The search's descents on the problem itself."""

from functools import cache

from fitkit_iterative.levenberg_marquardt import LevenbergMarquardt, LevenbergMarquardtOptions
from fitkit_iterative.multistart.constants import BRIEF_STEPS, DESCENT_WORK


@cache
def local_solver(parameters: int, steps: int) -> LevenbergMarquardt:
    """With many parameters it takes fewer steps, as moving a term then gains more than crawling on does."""
    affordable = max(DESCENT_WORK // max(parameters, 1) ** 2, BRIEF_STEPS)
    return LevenbergMarquardt(LevenbergMarquardtOptions(max_iterations=min(steps, affordable)))
