"""For `Model.draw`: the look of fitkit's plots. It loads matplotlib, so import it only to draw."""

from fitkit.plots.style import BLUE, GREY, VERMILION, add_key, fitted_text, literal, name_axes, tidy

__all__ = ["BLUE", "GREY", "VERMILION", "add_key", "fitted_text", "literal", "name_axes", "tidy"]
