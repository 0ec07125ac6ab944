"""Characters that people and spreadsheets use for plain ones."""

# Not NFKC, which would turn 10² into 102.
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_TO_ASCII |= {ord(mark): ord(plain) for mark, plain in zip("−–\xa0\u202f\u2009\u3000’", "--    '")}


def plain(cell: str) -> str:
    """With full-width forms, typographic minus signs and special spaces as ASCII."""
    return cell if cell.isascii() else cell.translate(_TO_ASCII)
