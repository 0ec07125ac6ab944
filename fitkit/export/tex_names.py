"""Names and users' text for math mode, in ASCII that any TeX engine sets with amsmath alone."""

import re
import unicodedata

_LOWER = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon
phi chi psi omega"""
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_GREEK_BY_NAME = {name: "\\" + name for name in f"{_LOWER} {_UPPER}".split()}
_GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_BY_NAME.values(), strict=True))  # fmt: skip
_GREEK |= {"ς": r"\varsigma", "ϕ": r"\phi", "φ": r"\varphi", "ϵ": r"\epsilon", "ε": r"\varepsilon"}
_GREEK |= {"ϑ": r"\vartheta", "µ": r"\mu", "ο": "o", "ħ": r"\hbar", "ℏ": r"\hbar", "ℓ": r"\ell"}
_GREEK |= {greek: rf"\mathrm{{{latin}}}" for greek, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX")}
_OPERATORS = "pm mp times div cdot cdot leq geq neq approx infty to partial surd Delta sim"
_IN_MATH = _GREEK | {sign: "\\" + name for sign, name in zip("±∓×÷·⋅≤≥≠≈∞→∂√∆~", _OPERATORS.split())}
_IN_MATH |= {"<": "<", ">": ">", "|": "|", "−": "-", "\\": r"\backslash", "$": r"\$"}
_IN_MATH |= {"°": r"{}^{\circ}", "′": "{}'", "⁄": "/"}
_IN_TEXT = {mark: "\\" + mark for mark in "#%&_{}"} | {"^": r"\^{}", "`": r"\`{}", '"': "''"}
_IN_TEXT |= {"–": "{--}", "—": "{---}", "‘": "{`}", "’": "'", "“": "{``}", "”": "''"}
_IN_TEXT |= {
    letter: rf"{{\{name}}}" for letter, name in zip("ßæÆœŒøØłŁı", "ss ae AE oe OE o O l L i".split())
}
_IN_TEXT |= {"£": r"\pounds{}", "€": r"\texteuro{}", "‰": r"\textperthousand{}"}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc")
)
_SCRIPTS = {"<super>": "^", "<sub>": "_"}


def _character(one: str) -> str:
    if one in _IN_MATH:
        return rf"\ensuremath{{{{{_IN_MATH[one]}}}}}"
    if one in _IN_TEXT:
        return _IN_TEXT[one]
    if one.isspace() or not one.isprintable():
        return " "
    if one.isascii():
        return one
    parts = unicodedata.normalize("NFKD", one)
    base, marks = parts[0], parts[1:]
    if script := _SCRIPTS.get(unicodedata.decomposition(one).partition(" ")[0]):
        return rf"\ensuremath{{{{}}{script}{{{as_text(parts)}}}}}"
    if marks and base.isascii() and base.isalpha() and all(mark in _ACCENTS for mark in marks):
        return "".join(f"\\{_ACCENTS[mark]}{{" for mark in reversed(marks)) + base + "}" * len(marks)
    if (plainer := unicodedata.normalize("NFKC", one)) != one:
        return "".join(map(_character, plainer))
    return f"[U+{ord(one):04X}]"  # pdfTeX stops at a character that its fonts lack


def as_text(text: str) -> str:
    runs = re.split(r"(?<=-)(?=-)", unicodedata.normalize("NFC", text))  # two hyphens would make a dash
    escaped = "{}".join("".join(map(_character, run)) for run in runs)
    return rf"\text{{{escaped}}}"


def _letter(word: str) -> str | None:
    is_latin = re.fullmatch(r"[A-Za-z]", word)
    return word if is_latin else _GREEK.get(word) or _GREEK_BY_NAME.get(word)


def _word(word: str) -> str:
    if word.isascii() and word.isdigit():
        return word
    if all(map(_letter, word)) and not word.isascii():  # ΔH
        return " ".join(str(_letter(one)) for one in word)
    return _letter(word) or (rf"\mathrm{{{word}}}" if word.isascii() and word.isalnum() else as_text(word))


def symbol(name: str) -> str:
    """R0, k_on, tau1 and τ[north] get subscripts, and Greek is set as Greek. Other words are upright."""
    stem, index = found.groups() if (found := re.fullmatch(r"(\w+)\[(.+)\]", name, re.DOTALL)) else (name, "")
    stem = re.sub(r"[₀-₉]", lambda digit: str(unicodedata.digit(digit[0])), stem)
    parts = re.fullmatch(r"([^\W\d_]+)(\d*)((?:_[^\W_]+)*)", stem)
    if parts is None or (parts[3] and not _letter(parts[1])):
        head, below = as_text(stem), []
    else:
        head, below = _word(parts[1]), [_word(one) for one in [parts[2], *parts[3].split("_")] if one]
    below += [as_text(index)] * bool(index)
    return head + f"_{{{','.join(below)}}}" * bool(below)
