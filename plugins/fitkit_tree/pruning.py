"""Taking out the splits that pay under even noise, but not under the noise that the residuals show."""

import numpy as np

from fitkit.plugin import Array, Candidate, Indices, choose_size
from fitkit_tree.criterion import SplitCriterion
from fitkit_tree.leaves import Leaf, Regression
from fitkit_tree.model import TreeProblem
from fitkit_tree.tree import Node, Split, Tree, descend, predict

_BEYOND_SCATTER = 20.0
"""No uneven scatter feigns a likelihood gain of so many penalties."""


def dispersion(problem: TreeProblem, root: Node) -> float:
    """How many times more the points scatter about the tree than their known noise allows; at least 1."""
    data, objective = problem.data, problem.objective
    if not (objective.is_open and objective.scale_is_known(data)):
        return 1.0
    tree = Candidate({}, predict(root, data.x), Tree(root).hidden_parameters)
    return choose_size(data, objective, [tree]).dispersion


def pruned(problem: TreeProblem, node: Node, points: Indices) -> Node:
    """From the leaves up. In a series, whole subtrees are weighed too, as noise may wander across them."""
    if isinstance(node, Leaf):
        return node
    goes_left = problem.data.x[node.predictor][points] <= node.threshold
    node = node._replace(
        left=pruned(problem, node.left, points[goes_left]),
        right=pruned(problem, node.right, points[~goes_left]),
    )
    if len(problem.data.x) > 1 and (isinstance(node.left, Split) or isinstance(node.right, Split)):
        return node
    return _chosen(problem, node, points, problem.regression(points))


def _chosen(problem: TreeProblem, node: Split, points: Indices, whole: Regression) -> Node:
    """Among a subtree, its first split alone, and one plane. Each region has its own noise."""
    data, criterion, objective = problem.data.take(points), SplitCriterion(problem), problem.objective
    terms = np.vstack([np.ones(data.n), data.x - data.x.mean(axis=1, keepdims=True)])
    penalty = criterion.penalty(whole, len(data.x) * (data.n - 2 * problem.min_points + 1))

    def candidate(tree: Node) -> Candidate:
        nodes = descend(tree, data.x, np.arange(data.n))
        leaves = [reached for each, _, reached in nodes if isinstance(each, Leaf)]
        return Candidate(
            {"leaves": len(leaves)},
            predict(tree, data.x),
            len(leaves) * whole.dof,
            (len(leaves) - 1) * (penalty - 2 * whole.dof),  # AIC adds the rest
            tree,
            lambda: _in_each(terms, leaves) if len(leaves) == 2 else terms,
        )

    candidates = [candidate(whole.leaf("ols", None)), candidate(node)]
    beyond_doubt = criterion.rss_that_pays(whole, _BEYOND_SCATTER * penalty)
    if len(data.x) > 1 and objective.cost(data, candidates[1].predicted) < beyond_doubt:
        return node
    if isinstance(node.left, Split) or isinstance(node.right, Split):
        goes_left = data.x[node.predictor] <= node.threshold
        left, right = (problem.regression(points[side]).leaf("ols", None) for side in (goes_left, ~goes_left))
        candidates.append(candidate(node._replace(left=left, right=right)))
    chosen: Node = choose_size(data, objective, candidates, "aic").candidate.fit
    return chosen


def _in_each(terms: Array, leaves: list[Indices]) -> Array:
    """The terms of a plane, once for each leaf's points."""
    jacobian = np.zeros((len(leaves), *terms.shape))
    for rows, reached in zip(jacobian, leaves):
        rows[:, reached] = terms[:, reached]
    return jacobian.reshape(-1, terms.shape[1])
