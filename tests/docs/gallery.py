"""Draw the gallery's figures again: python -m tests.docs.gallery, from the root of a clone."""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parents[2] / "docs"

if __name__ == "__main__":
    pyplot.switch_backend("agg")
    page, names = (DOCS / "gallery.md").read_text(encoding="utf-8"), {}
    for code, image in re.findall(r"```python\n(.*?)```\s*(?:!\[[^]]*\]\(([^)]*)\))?", page, re.DOTALL):
        exec(code, names)
        if image:
            pyplot.gcf().savefig(DOCS / image, dpi=90)
            pyplot.close("all")
