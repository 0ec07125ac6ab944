"""Errors and degrees of freedom for the fixed effects that hold with few subjects.

They are those of the restricted likelihood of the linear model at the subjects' modes. Satterthwaite's
approximation uses Fisher's information, which a variance of 0 does not make infinite as it does the Hessian.
"""

import numpy as np

from fitkit.arrays import Array
from fitkit.subjects.likelihood import LinearLikelihood, State
from fitkit.subjects.linearised import Inverse
from fitkit.subjects.mixed import MixedProblem
from fitkit.subjects.newton import APPROXIMATE, minimise

FEWEST_DOF, MOST_DOF = 1.0, 1e7


class SmallSample:
    def __init__(self, mixed: MixedProblem, state: State) -> None:
        self.layout = layout = mixed.layout
        model, n, size = state.marginal.model, mixed.sample.data.n, layout.scale.stop

        def solved(is_restricted: bool) -> State:
            likelihood = LinearLikelihood(model, layout, n, model if is_restricted else None)
            start = likelihood.with_best_scale(likelihood.at(state.unknowns[:size].copy()))
            return minimise(
                likelihood, start, (mixed.bounds[0][:size], mixed.bounds[1][:size]), APPROXIMATE
            ).state

        self.restricted = state if state.restriction else solved(True)
        self.plain = state if state.restriction or mixed.is_linear else solved(False)
        marginal, flat = self.restricted.marginal, layout.flat
        slopes, information = marginal.information(True)
        information = flat @ information @ flat.T
        if layout.has_scale:
            crossed, dof = 2 * flat @ slopes, n - marginal.inverse.root.shape[1]
            information = np.block([[information, crossed[:, None]], [crossed, np.array([4.0 * dof])]])
        np.fill_diagonal(information, np.maximum(information.diagonal(), 1e-300))
        self._inverse = Inverse.of(information).root
        self._shares = np.tensordot(flat, marginal.shares, 1)

    def of(self, jacobian: Array) -> tuple[Array, Array]:
        """For rows of derivatives by the free values: each error's factor and degrees of freedom."""
        with np.errstate(all="ignore"):
            own, plain = (
                jacobian @ one.marginal.inverse.root * self.layout.variance(one.unknowns) ** 0.5
                for one in (self.restricted, self.plain)
            )
            errors = np.linalg.norm(own, axis=1)
            own = own / errors[:, None]
            slopes = ((own @ self._shares) * own).sum(axis=2).T
            slopes = np.column_stack([slopes, np.full(len(own), 2.0)]) if self.layout.has_scale else slopes
            dofs = 1 / ((slopes @ self._inverse) ** 2).sum(axis=1)
            factors = errors / np.linalg.norm(plain, axis=1)
        return np.fmax(factors, 1.0), np.fmax(np.fmin(dofs, MOST_DOF), FEWEST_DOF)
