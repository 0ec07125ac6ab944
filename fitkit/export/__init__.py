"""A fitted curve as Python, C, an Excel formula or LaTeX."""

from collections.abc import Mapping
from typing import Any

from fitkit.errors import FitError, suggest
from fitkit.export.closed_form import closed_form
from fitkit.export.excel import Excel
from fitkit.export.paper import for_a_paper
from fitkit.export.programs import C, Python
from fitkit.inference.estimate import Estimate

_CODE: dict[str, type[Python | C | Excel]] = {"python": Python, "c": C, "excel": Excel}
LANGUAGES = (*_CODE, "latex")


def export(estimate: Estimate, language: str, details: Mapping[str, Any] | None = None) -> str:
    """`details` are the fit's, for what varies between its subjects."""
    if not isinstance(language, str) or language.lower() not in LANGUAGES:
        raise FitError(f"There is no export to {language!r}. {suggest(str(language), LANGUAGES)}")
    if language.lower() not in _CODE:
        return for_a_paper(estimate, details or {})
    root = closed_form(estimate.curve, estimate.values, estimate.objective.link, estimate.data)
    return _CODE[language.lower()](estimate.data).document(root)
