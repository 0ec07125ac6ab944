"""Images and volumes: arrays of several dimensions whose predictors are grids, as `np.meshgrid` makes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fitkit.errors import FitError, listing


def shape_of(values: Any) -> tuple[int, ...]:
    """Without making an array, which would lose units and masks."""
    if isinstance(values, list | tuple):
        return (len(values), *(shape_of(values[0]) if values else ()))
    return tuple(getattr(values, "shape", ()))


def is_image(shape: tuple[int, ...]) -> bool:
    """A single row or column is none."""
    return sum(length > 1 for length in shape) > 1


def grids_in(x: Any) -> dict[str, Any]:
    """The predictors by name if each has two dimensions or more; else none."""
    if not isinstance(x, Mapping):
        is_stack = len(shape_of(x)) > 2
        x = {f"x{number}": grid for number, grid in enumerate(x, 1)} if is_stack else {}
    return dict(x) if all(len(shape_of(grid)) > 1 for grid in x.values()) else {}


def common_shape(grids: Mapping[str, Any]) -> tuple[int, ...]:
    shapes = [shape_of(grid) for grid in grids.values()]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise FitError(f"The grids of x differ in shape: {listing(list(map(str, shapes)))}.") from None


def pixels(values: Any, shape: tuple[int, ...], name: str, stacked: int = 0) -> Any:
    """A value for each pixel, row by row. The first `stacked` axes count images, and are kept."""
    try:
        if isinstance(values, list | tuple):
            values = np.ma.array(values) if any(map(np.ma.isMaskedArray, values)) else np.stack(values)
        if not hasattr(values, "reshape"):
            values = np.asarray(values)
        if values.shape != shape:
            values = np.broadcast_to(values, shape, subok=True)
    except ValueError:
        raise FitError(
            f"{name} must have the shape {shape} throughout, but begins as {shape_of(values)}."
        ) from None
    return values.reshape(*shape[:stacked], -1)


def flattened(
    x: Any, y: Any, columns: Mapping[str, Any], stacked: int = 0
) -> tuple[Any, Any, dict[str, Any]]:
    """x, y and the further columns, with a point for each pixel. `stacked` is 1 for a stack of images."""
    shape, grids = shape_of(y), grids_in(x)
    image, y_name = shape[stacked:], "Y" if stacked else "y"
    if not grids or any(len(shape_of(grid)) != len(image) for grid in grids.values()):
        raise FitError(
            f"{y_name} has shape {shape}, so x must be a mapping or tuple of grids of shape {image}, "
            "as np.meshgrid makes."
        )
    flat = dict(columns)
    for role, column in columns.items():
        if role != "covariance" and (dimensions := len(shape_of(column))):
            if dimensions not in (len(image), len(shape)):
                raise FitError(
                    f"{role} must be one number or have the shape {image}, not {shape_of(column)}."
                )
            own = stacked * (dimensions == len(shape))
            flat[role] = pixels(column, shape if own else image, role, own)
    return (
        {name: pixels(grid, image, name) for name, grid in grids.items()},
        pixels(y, shape, y_name, stacked),
        flat,
    )
