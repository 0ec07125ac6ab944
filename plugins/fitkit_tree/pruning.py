"""Taking out the splits that pay under even noise, but not under the noise that the residuals show."""

import numpy as np

from fitkit.plugin import Array, Indices, leaves_a_curve, weigh_noises
from fitkit_tree.criterion import SplitCriterion
from fitkit_tree.leaves import Leaf, Regression
from fitkit_tree.model import TreeProblem
from fitkit_tree.tree import Node, Split, descend, predict

_BEYOND_SCATTER = 20.0
"""A gain of so many prices is more than the noisiest points could fake."""


def pruned(problem: TreeProblem, node: Node, points: Indices, is_series: bool) -> Node:
    """From the leaves up. In a series, whole subtrees are weighed too, as noise may wander across them."""
    if isinstance(node, Leaf):
        return node
    goes_left = problem.data.x[node.predictor][points] <= node.threshold
    node = node._replace(
        left=pruned(problem, node.left, points[goes_left], is_series),
        right=pruned(problem, node.right, points[~goes_left], is_series),
    )
    if not is_series and (isinstance(node.left, Split) or isinstance(node.right, Split)):
        return node
    whole = Regression(problem.data, points)
    return node if _pays(problem, node, points, whole, is_series) else whole.leaf("ols", None)


def _pays(problem: TreeProblem, node: Split, points: Indices, whole: Regression, is_series: bool) -> bool:
    data, criterion = problem.data.take(points), SplitCriterion(problem)
    fitted, plane = predict(node, data.x), whole.leaf("ols", None).predict(data.x)
    leaves = [
        reached for each, _, reached in descend(node, data.x, np.arange(data.n)) if isinstance(each, Leaf)
    ]
    weights = 1.0 if data.root_weights is None else data.root_weights
    rss = float((((data.y - fitted) * weights) ** 2).sum())
    price = (len(leaves) - 1) * criterion.price(whole, len(data.x) * (data.n - 2 * problem.min_points + 1))
    if rss <= 1e4 * whole.rounding or (
        not is_series and rss < criterion.rss_that_pays(whole, _BEYOND_SCATTER * price)
    ):
        return True
    terms = np.vstack([np.ones(data.n), data.x - data.x.mean(axis=1, keepdims=True)])
    slopes = _in_each(terms, leaves) if len(leaves) == 2 else terms
    split = weigh_noises(data, fitted, slopes)
    unsplit = weigh_noises(data, plane, terms, like=split)
    if unsplit.correlated < split.deviance + price:
        # Only a plane whose own residuals call for correlation is excused by it.
        is_wandering = unsplit.correlated < unsplit.independent
        if (
            is_series
            and is_wandering
            and not leaves_a_curve(((data.y - plane) * weights)[np.argsort(data.x[0])])
        ):
            return False
    # Leaves that have bent to the noisiest points hide how noisy they are, so the plane's scatter counts too.
    rivals = [(split, unsplit)]
    if (own := weigh_noises(data, plane, terms)).variances is not None:
        rivals.append((weigh_noises(data, fitted, slopes, like=own), own))
    elif split.variances is None:
        return True
    with_split, without = (min(each.independent for each in side) for side in zip(*rivals))
    return bool(without - with_split > price)


def _in_each(terms: Array, leaves: list[Indices]) -> Array:
    """The terms of a plane, once for each leaf's points."""
    slopes = np.zeros((len(leaves), *terms.shape))
    for rows, reached in zip(slopes, leaves):
        rows[:, reached] = terms[:, reached]
    return slopes.reshape(-1, terms.shape[1])
