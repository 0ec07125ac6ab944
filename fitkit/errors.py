"""What fitkit raises and warns with, and the wording that its messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class FitError(ValueError):
    """Input that cannot be fitted. The message names the cause and the place."""


class FitWarning(UserWarning):
    """A fit was made, but there is a reason not to trust part of it."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists the valid ones."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name[:200].casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {listing(list(by_folded.values()), most=40)}." if by_folded else "There are none."


def listing(items: Sequence[object], most: int = 10) -> str:
    """Items as prose: 'a', 'a and b', 'a, b, c and 4 more'."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most} more")
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)


def named_rows(rows: Sequence[object]) -> str:
    """'row 7', 'rows 7 and 19'."""
    return f"row{'s' * (len(rows) > 1)} {listing(rows)}"


def counted(count: int, noun: str) -> str:
    """'1 row', '2 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
