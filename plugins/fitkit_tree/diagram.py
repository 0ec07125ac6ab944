"""A tree, from left to right, so that each leaf has a line for its equation."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from fitkit.plugin.plots import BLUE, GREY, fitted_text, literal
from fitkit.plugin.report import counted

_MOST_LEAVES = 32
_SIZE = 8.5
_LINE, _PAD, _LINK = 0.15, 0.08, 0.5  # inches


def draw_tree(
    figure: Figure, nodes: Sequence[Mapping[str, Any]], leaves: Sequence[Mapping[str, Any]]
) -> None:
    """The axes' unit is the inch, and the figure takes the size that the text needs."""
    deepest = _deepest_shown(nodes)
    shown = [index for index, node in enumerate(nodes) if node["depth"] <= deepest]
    is_end = {index: "leaf" in nodes[index] or nodes[index]["depth"] == deepest for index in shown}
    texts = {index: _text(nodes, leaves, index, is_end[index]) for index in shown}
    widths = {index: _inches(text) + 2 * _PAD for index, text in texts.items()}
    lefts = [0.0]
    for depth in range(deepest):
        splits = [widths[index] for index in shown if nodes[index]["depth"] == depth and not is_end[index]]
        lefts.append(lefts[-1] + max(splits) + _LINK)

    downs: dict[int, float] = {}
    height, waiting = 0.0, [0]
    while waiting:
        if is_end[index := waiting.pop()]:
            tall = _LINE * (texts[index].count("\n") + 1) + 3.2 * _PAD
            downs[index], height = height + tall / 2, height + tall
        else:
            waiting += [nodes[index]["right"], nodes[index]["left"]]
    for index in reversed(shown):
        if not is_end[index]:
            downs[index] = (downs[nodes[index]["left"]] + downs[nodes[index]["right"]]) / 2

    axes = figure.add_subplot()
    for index in shown:
        node, left = nodes[index], lefts[nodes[index]["depth"]]
        fill, edge = ("#e3f1fa", BLUE) if "leaf" in node else ("white", GREY)
        box = {"boxstyle": "round,pad=0.5", "facecolor": fill, "edgecolor": edge, "linewidth": 0.8}
        look = literal(texts[index], _SIZE)
        axes.text(left + _PAD, downs[index], texts[index], va="center", bbox=box, in_layout=False, **look)
        for answer, child in () if is_end[index] else (("yes", node["left"]), ("no", node["right"])):
            end = lefts[node["depth"] + 1]
            across = [left + _PAD, end - 0.75 * _LINK, end - 0.75 * _LINK, end + _PAD]
            axes.plot(across, [downs[index]] * 2 + [downs[child]] * 2, color=GREY, linewidth=0.8)
            axes.text(end - 0.36 * _LINK, downs[child] - 0.03, answer, ha="center", va="bottom", fontsize=7.5)
    width = max(lefts[nodes[index]["depth"]] + widths[index] for index in shown) + _PAD
    axes.set(xlim=(-_PAD / 2, width), ylim=(height, 0))
    axes.set_axis_off()
    figure.set_size_inches(width + 0.15, height + 0.4)


def _deepest_shown(nodes: Sequence[Mapping[str, Any]]) -> int:
    def ends(depth: int) -> int:
        return sum(node["depth"] == depth or (node["depth"] < depth and "leaf" in node) for node in nodes)

    depths = range(max(node["depth"] for node in nodes) + 1)
    return max(depth for depth in depths[:13] if ends(depth) <= _MOST_LEAVES)


def _text(
    nodes: Sequence[Mapping[str, Any]], leaves: Sequence[Mapping[str, Any]], index: int, is_end: bool
) -> str:
    node = nodes[index]
    points = counted(node["points"], "point")
    if "leaf" in node:
        return f"{_by_terms(leaves[node['leaf']]['equation'])}\nleaf {node['leaf'] + 1}, {points}"
    if is_end:
        return f"further splits, {points}"
    return fitted_text(node["test"].replace(" <= ", " ≤ "), 28, 3)


def _by_terms(equation: str, width: int = 56, most: int = 4) -> str:
    """Broken only before a sign."""
    lines: list[str] = []
    for term in re.split(r" (?=[+-] )", equation):
        term = fitted_text(term, width + 20, 1)
        if lines and len(lines[-1]) + len(term) < width:
            lines[-1] += f" {term}"
        else:
            lines.append("    " * bool(lines) + term)
    return "\n".join(lines[:most]) + " ..." * (len(lines) > most)


def _inches(text: str) -> float:
    font = FontProperties(family=literal(text)["fontfamily"], size=_SIZE)
    lines = text.split("\n")
    return 1.03 * max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines) / 72
