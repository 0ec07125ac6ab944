"""The tree as a curve: it predicts, describes and saves itself."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from fitkit import formula
from fitkit.plugin import LINKS, Array, Coding, Curve, Data, FitError, Indices
from fitkit.plugin.report import counted, listing
from fitkit_tree.leaves import Leaf
from fitkit_tree.wording import condition, plane, threshold_text


class Split(NamedTuple):
    """`below` and `above` are the predictor's nearest values on each side; `left` and `right` are nodes."""

    predictor: int
    below: float
    above: float
    left: "Node"
    right: "Node"

    @property
    def threshold(self) -> float:
        """Points up to and including this go left."""
        middle = self.below / 2 + self.above / 2
        return middle if self.below <= middle < self.above else self.below


Node = Split | Leaf
Path = tuple[tuple[Split, bool], ...]
"""The splits above a node, each with whether the way goes left."""


def descend(root: Node, x: Array, points: Indices) -> Iterator[tuple[Node, Path, Indices]]:
    """Each node with those of the points that reach it: parents first, and left before right."""
    waiting: list[tuple[Node, Path, Indices]] = [(root, (), points)]
    while waiting:
        node, path, points = waiting.pop()
        yield node, path, points
        if isinstance(node, Split):
            goes_left = x[node.predictor][points] <= node.threshold
            waiting.append((node.right, (*path, (node, False)), points.compress(~goes_left)))
            waiting.append((node.left, (*path, (node, True)), points.compress(goes_left)))


def predict(root: Node, x: Array) -> Array:
    result = np.empty(x.shape[1])
    for node, _, points in descend(root, x, np.arange(x.shape[1])):
        if isinstance(node, Leaf) and len(points):
            result[points] = node.predict(x.take(points, axis=1))
    return result


class Tree(Curve):
    """It has no named parameters. Until a solver has grown it, it has no `root` either."""

    smooth = continuous = False
    pointwise = True

    def __init__(self, root: Node | None = None, coding: Coding | None = None) -> None:
        self.root, self.coding = root, coding
        leaves = [] if root is None else list(_leaves(root))
        self.searched = max(len(leaves) - 1, 0)
        self._dof = sum(leaf.dof for leaf in leaves) + self.searched

    @property
    def hidden_parameters(self) -> float:
        return int(self._dof) if self._dof == int(self._dof) else self._dof

    def coded(self, data: Data) -> Data:
        """The data as the nodes know them, with a predictor of 0 and 1 for each later level of a category."""
        return self.coding.applied(data) if self.coding else data

    def _grown(self) -> Node:
        if self.root is None:
            raise FitError("The tree has not been grown. Fit linear_tree with the solver auto.")
        return self.root

    def walk(self, x: Array) -> Iterator[tuple[Node, Path, Indices]]:
        return descend(self._grown(), x, np.arange(x.shape[1]))

    def leaves(self, x: Array) -> Iterator[tuple[Leaf, Path, Indices]]:
        return ((node, path, points) for node, path, points in self.walk(x) if isinstance(node, Leaf))

    def predict(self, x: Array, values: Array) -> Array:
        return predict(self._grown(), self.coding.dense(x) if self.coding else x)

    def equation(self, values: Array, data: Data) -> str:
        lines, data = [], self.coded(data)
        for node, path, points in self.walk(data.x):
            if path:
                split, is_left = path[-1]
                heading = f"if {_test(split, data)}:" if is_left else "else:"
                lines.append("    " * (len(path) - 1) + heading)
            if isinstance(node, Leaf):
                count = f"  ({counted(len(points), 'point')})" if path else ""
                lines.append("    " * len(path) + plane(node, data, points) + count)
        return "\n".join(lines)

    def closed_forms(self, x: Sequence[formula.Node], values: Array) -> Iterator[formula.Node]:
        columns = self.coding.graphs(x) if self.coding else x

        def graph(node: Node, is_centred: bool) -> formula.Node:
            if isinstance(node, Split):
                sides = [graph(side, is_centred) for side in (node.left, node.right)]
                return formula.by_pieces(columns[node.predictor], [node.threshold], sides)
            terms = [column - centre * is_centred for column, centre in zip(columns, node.centre)]
            level = node.level if is_centred else node.intercept
            return formula.combination([level, *node.coefficients], [1.0, *terms])

        return (graph(self._grown(), is_centred) for is_centred in (False, True))

    def details(self, values: Array, data: Data, stderr: Mapping[str, float]) -> Mapping[str, Any]:
        data = self.coded(data)
        walked = list(self.walk(data.x))
        places = {id(node): place for place, (node, _, _) in enumerate(walked)}
        nodes: list[dict[str, Any]] = []
        leaves: list[dict[str, Any]] = []
        for node, path, points in walked:
            nodes.append({"depth": len(path), "points": len(points)})
            if isinstance(node, Leaf):
                nodes[-1]["leaf"] = len(leaves)
                leaves.append(_describe(node, path, data, points))
            else:
                nodes[-1] |= {
                    "predictor": data.names[node.predictor],
                    "threshold": node.threshold,
                    "test": _test(node, data),
                    "left": places[id(node.left)],
                    "right": places[id(node.right)],
                }
        return {"depth": max(node["depth"] for node in nodes), "leaves": leaves, "nodes": nodes}

    def warnings(self, values: Array, data: Data) -> list[str]:
        leaves, data = enumerate(_leaves(self._grown()), 1), self.coded(data)
        tangled = {place: leaf for place, leaf in leaves if self._is_tangled(leaf)}
        found = []
        if apart := [place for place, leaf in enumerate(_leaves(self._grown()), 1) if leaf.separated]:
            found.append(
                f"Separation in {'leaf' if len(apart) == 1 else 'leaves'} {listing(apart)}: a plane "
                "predicts some counts there exactly, so half a count of each outcome was added to keep its "
                "coefficients finite."
            )
        if not tangled:
            return found
        predictors = sorted({index for leaf in tangled.values() for index in leaf.inseparable})
        return [
            *found,
            f"The data cannot determine the coefficients of {listing([data.names[i] for i in predictors])} "
            f"separately in {'leaf' if len(tangled) == 1 else 'leaves'} {listing(list(tangled))}: other "
            "values fit equally well. Drop a predictor, raise min_points, or use leaf: ridge.",
        ]

    def _is_tangled(self, leaf: Leaf) -> bool:
        """In a leaf that lacks a category's first level, the other levels add up to 1, which does no harm."""
        if self.coding is None:
            return bool(leaf.inseparable)
        return len(set(self.coding.terms[list(leaf.inseparable)])) > 1

    def save(self) -> dict[str, Any]:
        return {"root": None if self.root is None else _saved(self.root)}

    @classmethod
    def restore(cls, saved: Mapping[str, Any], data: Data) -> "Tree":
        coding = Coding(data) if data.levels else None
        return cls(_restored(saved["root"], len((coding or data).names)), coding)


def _leaves(node: Node) -> Iterator[Leaf]:
    if isinstance(node, Leaf):
        yield node
    else:
        yield from _leaves(node.left)
        yield from _leaves(node.right)


def _shown(split: Split | None, data: Data) -> str | None:
    return split and threshold_text(data, split.predictor, split.threshold, split.below, split.above)


def _test(split: Split, data: Data) -> str:
    return condition(data.names[split.predictor], None, _shown(split, data))


def _describe(leaf: Leaf, path: Path, data: Data, points: Indices) -> dict[str, Any]:
    # A later split on a predictor is always the tighter one.
    limits: dict[str, list[Split | None]] = {}
    for split, is_left in path:
        limits.setdefault(data.names[split.predictor], [None, None])[is_left] = split
    rules = [condition(name, _shown(low, data), _shown(high, data)) for name, (low, high) in limits.items()]
    residuals = LINKS[leaf.link].mean(leaf.predict(data.x.take(points, axis=1))) - data.y[points]
    if data.root_weights is not None:
        residuals *= data.root_weights[points]
    return (
        {
            "rule": " and ".join(rules) or "all points",
            "intercept": leaf.intercept,
            "coefficients": dict(zip(data.names, leaf.coefficients.tolist())),
            "equation": plane(leaf, data, points),
            "points": len(points),
            "rss": float(residuals @ residuals),
            "ranges": {name: [split and split.threshold for split in pair] for name, pair in limits.items()},
        }
        | ({"alpha": leaf.alpha} if leaf.alpha else {})
        | ({"separated": True} if leaf.separated else {})
    )


def _saved(node: Node) -> dict[str, Any]:
    if isinstance(node, Split):
        return node._asdict() | {"left": _saved(node.left), "right": _saved(node.right)}
    return {key: np.asarray(value).tolist() for key, value in asdict(node).items()}


def _restored(saved: Mapping[str, Any], predictors: int) -> Node:
    def vector(entries: Sequence[float]) -> Array:
        return np.array(entries, dtype=np.float64).reshape(predictors)

    if "predictor" in saved:
        left, right = _restored(saved["left"], predictors), _restored(saved["right"], predictors)
        predictor = range(predictors).index(saved["predictor"])
        return Split(predictor, float(saved["below"]), float(saved["above"]), left, right)
    centre, coefficients = vector(saved["centre"]), vector(saved["coefficients"])
    level, dof, alpha = (float(saved[key]) for key in ("level", "dof", "alpha"))
    link, separated = LINKS[saved.get("link", "identity")].name, bool(saved.get("separated"))
    return Leaf(centre, level, coefficients, dof, alpha, tuple(saved["inseparable"]), link, separated)
