"""The linear_tree model, and its kind of problem."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from fitkit.plugin import (
    LINKS,
    Array,
    Coding,
    Curve,
    Data,
    FitError,
    Indices,
    LinkOptions,
    Model,
    Objective,
    Problem,
    Solution,
    Verdict,
)
from fitkit.plugin.report import counted
from fitkit_tree.leaves import Regression
from fitkit_tree.linked import LinkedRegression
from fitkit_tree.tree import Tree

MAX_PREDICTORS = 300
_LARGEST = 1e140
_LEAST_SQUARES = (
    "A tree is grown by least squares, so it cannot honour {}. It does take sigma or weights, "
    "and binomial or Poisson noise; for one predictor, see piecewise."
)


class TreeOptions(LinkOptions):
    max_depth: int = Field(5, ge=0, le=64, description="The most splits between the root and a leaf.")
    min_points: int | None = Field(
        None, ge=1, description="The fewest points in a leaf; by default three for each of its coefficients."
    )
    leaf: Literal["ols", "ridge", "lasso"] = Field("ols", description="How each leaf is fitted.")
    alpha: Annotated[float, Field(ge=0)] | Literal["auto"] = Field(
        "auto", description="The penalty of a ridge or lasso leaf, on standardised columns."
    )
    criterion: Literal["ric", "bic", "none"] = Field(
        "ric", description="What a split must pay for: bic gives smaller trees, and none grows to max_depth."
    )
    revise: bool = Field(
        True, description="Once the tree is grown, move its thresholds and drop needless ones."
    )

    @field_validator("params", "derived")
    @classmethod
    def _has_no_parameters(cls, given: Any) -> Any:
        if given:
            raise ValueError("A tree has no named parameters; its coefficients are in details['leaves'].")
        return given

    @field_validator("loss")
    @classmethod
    def _is_least_squares(cls, given: str) -> str:
        if given != "squared":
            raise ValueError(_LEAST_SQUARES.format(f"loss: {given}"))
        return given

    @field_validator("noise")
    @classmethod
    def _is_normal_or_counted(cls, given: str) -> str:
        objective = Objective.named("squared", given)
        if not (objective.is_plain or objective.noise.canonical_link):
            raise ValueError(_LEAST_SQUARES.format(f"noise: {given}"))
        return given

    @model_validator(mode="after")
    def _alpha_has_a_use(self) -> Self:
        if self.leaf == "ols" and self.alpha != "auto":
            raise ValueError("alpha is the penalty of leaf: ridge or leaf: lasso. Name one of them.")
        return self


class TreeProblem(Problem):
    """Grow a tree within the limits of `options`, and return it as `Solution.curve`."""

    curve: Tree
    options: TreeOptions
    is_linear = False
    kind = "tree"
    dispersion = 1.0
    """By which a gain is divided if the noise is known, but the points scatter more."""

    @property
    def min_points(self) -> int:
        return self.options.min_points or 3 * (len((self.curve.coding or self.data).names) + 1)

    def regression(self, points: Indices) -> Regression:
        if self.objective.link.is_identity:
            return Regression(self.data, points)
        return LinkedRegression(self.data, points, self.objective)

    def squares(self, points: Indices, heights: Array) -> Array:
        """What each of some points adds to the cost."""
        data = self.data
        roots = None if data.root_weights is None else data.root_weights[points]
        return self.objective.residuals(Data((), data.x[:0], data.y[points], roots), heights)[0] ** 2

    def obstacle(self) -> str:
        return "a tree has no parameters to adjust: it must be grown, as split_search does"

    def check(self, solution: Solution) -> Verdict:
        """The tree keeps to its limits, and each leaf is the best one for the points that reach it."""
        tree, data, nothing = solution.curve or self.curve, self.curve.coded(self.data), np.empty((0, 0))
        if not isinstance(tree, Tree) or tree.root is None:
            raise FitError("A solver of trees must return the grown tree as Solution.curve.")
        cost, rounding, coded = 0.0, 0.0, self.replace(data=data)
        faults = []
        for number, (leaf, path, points) in enumerate(tree.leaves(data.x), 1):
            if len(path) > self.options.max_depth or (path and len(points) < self.min_points):
                faults.append(f"leaf {number} breaks max_depth or min_points")
            if not len(points):
                continue
            x, regression = data.x.take(points, axis=1), coded.regression(points)
            alpha = leaf.alpha if self.options.alpha == "auto" else self.options.alpha
            fitted, best = leaf.predict(x), regression.leaf(self.options.leaf, alpha).predict(x)
            rss, gap = (
                float(coded.squares(points, fitted).sum()),
                ((fitted - best) ** 2 * regression.weights).sum(),
            )
            if not gap <= 1e-9 * rss + regression.rounding:
                faults.append(f"leaf {number} is not the best fit to its points")
            cost, rounding = cost + rss, rounding + regression.rounding
        return Verdict(not faults, cost, nothing, faults[0] if faults else "", rounding=rounding)


class LinearTree(Model):
    """A tree of thresholds on any number of predictors, with a linear model in each leaf."""

    name = "linear_tree"
    takes_subjects = False
    guess_round = 2
    Options = TreeOptions
    takes_categories = True
    options: TreeOptions

    def curve(self, data: Data) -> Curve:
        tree = Tree(coding=Coding(data) if data.levels else None)
        predictors, has = len((tree.coding or data).names), f"the data have only {counted(data.n, 'point')}"
        if predictors > MAX_PREDICTORS:
            raise FitError(
                f"{self.name} takes up to {MAX_PREDICTORS} predictors or levels, not {predictors:,}."
            )
        if (self.options.min_points or 0) > data.n:
            raise FitError(f"min_points asks for {self.options.min_points:,} in each leaf, but {has}.")
        if self.options.leaf == "ols" and data.n <= predictors:
            raise FitError(f"Even one leaf has {predictors + 1} coefficients, but {has}.")
        weight = 1.0 if data.root_weights is None else float(data.root_weights.max())
        for name, column in zip((*data.names, data.y_name), (*data.x, data.y)):
            size = float(np.abs(column).max())
            if size and not (1 / _LARGEST < size * weight < _LARGEST and 1 / _LARGEST < weight < _LARGEST):
                raise FitError(f"{name} or its weights are too large or small to square. Change their units.")
        return tree

    def objective_for(self, data: Data) -> Objective:
        """Counts get their canonical link. Only a probability may have another."""
        objective = super().objective_for(data)
        link = objective.noise.canonical_link or LINKS["identity"]
        if objective.goes_by_log_odds:
            link = objective.link
        if self.options.link not in (None, link.name):
            able = [name for name, one in LINKS.items() if one.limits == link.limits]
            raise FitError(
                f"With noise: {objective.noise.name}, a tree takes only link: {' or '.join(able)}. "
                "For Poisson leaves, give exposure or set noise: poisson."
            )
        if not link.is_identity and self.options.leaf != "ols":
            raise FitError(f"leaf: {self.options.leaf} cannot go with noise: {objective.noise.name}.")
        return objective if link is objective.link else objective._replace(link=link)

    def problem(self, curve: Curve, data: Data) -> Problem:
        problem = TreeProblem(curve, data, self.layout(curve), self.objective)
        problem.options = self.options
        return problem

    def restore(self, saved: Mapping[str, Any], data: Data) -> Curve:
        return Tree.restore(saved, data)

    @classmethod
    def plot_kinds(cls, record: Mapping[str, Any]) -> Mapping[str, str]:
        return {"tree": "the tree" if len(record["details"]["nodes"]) > 1 else ""}

    @classmethod
    def draw(cls, record: Mapping[str, Any], kind: str, figure: Any) -> None:
        from fitkit_tree.diagram import draw_tree

        draw_tree(figure, record["details"]["nodes"], record["details"]["leaves"])

    @classmethod
    def guesses(cls, data: Data) -> Iterable[Mapping[str, Any]]:
        """With one predictor piecewise does the job better, and many would make the guess slow."""
        columns = Coding.size(data)
        suits = data.numeric_rows and len(data.names) >= 2 and columns <= 20
        return [{}] if suits and data.n >= 12 * (columns + 1) else []
