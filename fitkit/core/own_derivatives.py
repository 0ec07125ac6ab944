"""The derivatives by values that belong to one block each, in memory linear in the number of blocks."""

from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices

_NOTHING_NEW = 1e-12
"""Of a derivative's sum of squares, what must be left beside the earlier ones."""


class OwnDerivatives(NamedTuple):
    rows: Array
    """Row j holds the derivative by each block's own value j, as no two of those overlap."""
    owners: Indices
    """The block of each point."""

    def taken_out_of(self, others: Array) -> tuple[Array, float, int]:
        """What is left of other rows, by Gram and Schmidt in every block at once.

        Then the log determinant of these rows' Gram matrix, and its rank.
        """
        rows, log_determinant, rank = np.vstack([self.rows, others]), 0.0, 0
        for at, given in enumerate(self.rows):
            squares = np.bincount(self.owners, rows[at] ** 2)
            is_new = squares > _NOTHING_NEW * np.bincount(self.owners, given**2)
            unit = rows[at] / np.sqrt(np.where(is_new, squares, np.inf))[self.owners]
            for later in rows[at + 1 :]:
                later -= unit * np.bincount(self.owners, unit * later)[self.owners]
            log_determinant, rank = log_determinant + np.log(squares[is_new]).sum(), rank + int(is_new.sum())
        return rows[len(self.rows) :], log_determinant, rank
