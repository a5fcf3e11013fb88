"""The apostrophe that stops a spreadsheet from evaluating a CSV cell as a formula."""

import re

# Some spreadsheets skip leading whitespace, and East Asian ones take the full-width signs too.
_FORMULA_PATTERN = re.compile(r"[\t\r]|\s*[-+=@－＋＝＠]")
_NUMBER_OR_SIGN_PATTERN = re.compile(r" *[-+]((\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?)? *|[=@]")


def is_formula_like(text: str) -> bool:
    """Return whether a spreadsheet would evaluate `text`, so that a CSV export must escape it."""
    return bool(_FORMULA_PATTERN.match(text)) and not _NUMBER_OR_SIGN_PATTERN.fullmatch(text)


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe before formula-like text. Any other apostrophe is part of the text."""
    return cell[1:] if cell[:1] == "'" and is_formula_like(cell[1:]) else cell
