"""A fitted curve as Python, C, an Excel formula or LaTeX."""

from fitkit.arrays import Array
from fitkit.core.curve import Curve
from fitkit.core.link import Link
from fitkit.data.columns import Data
from fitkit.errors import FitError, suggest
from fitkit.export.closed_form import closed_form
from fitkit.export.excel import Excel
from fitkit.export.latex import Latex
from fitkit.export.programs import C, Python
from fitkit.export.writer import Writer

LANGUAGES: dict[str, type[Writer]] = {"python": Python, "c": C, "excel": Excel, "latex": Latex}


def export(curve: Curve, values: Array, link: Link, data: Data, language: str) -> str:
    if not isinstance(language, str) or language.lower() not in LANGUAGES:
        raise FitError(f"There is no export to {language!r}. {suggest(str(language), LANGUAGES)}")
    return LANGUAGES[language.lower()](data).document(closed_form(curve, values, link, data))
