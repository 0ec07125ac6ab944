"""What plots and reports both show: the words for statuses and criteria, and users' text made safe."""

import re

FITTED = ("converged", "not_converged")
STATUS_WORDS = {
    "converged": "converged",
    "not_converged": "not converged",
    "skipped": "skipped",
    "failed": "failed",
}
CRITERION_NAMES = {"aic": "AIC", "aicc": "AICc", "bic": "BIC", "cv": "CV error"}

# Control characters, the marks that reorder or break a line, and what UTF-8 or XML cannot hold.
_UNSEEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: object, keep_lines: bool = False) -> str:
    """The text with each control character spelled out, as `\\x1b`. Tabs and line ends become spaces."""

    def spelled(match: re.Match[str]) -> str:
        character = match.group()
        if character == "\n":
            return "\n" if keep_lines else " "
        return " " if character == "\t" else character.encode("unicode_escape").decode()

    return _UNSEEN.sub(spelled, str(text).replace("\r\n", "\n"))


def shortened(text: str, most: int) -> str:
    """Cut in the middle, since labels often differ only at their ends."""
    if len(text) <= most:
        return text
    tail = (most - 3) // 3
    return f"{text[: most - 3 - tail]}...{text[len(text) - tail :]}"
