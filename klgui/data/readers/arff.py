"""Weka's ARFF."""

import re
from pathlib import Path

from klgui.data.labels import format_value
from klgui.data.options import LoadOptions, ParseInfo
from klgui.data.readers.delimited_text import detect_encoding
from klgui.data.tables.bounds import TableBounds
from klgui.data.tables.parsing import RawTable
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress

_DATE_ATTRIBUTE_PATTERN = r"(?im)^(\s*@attribute\s+(?:'[^']*'|\"[^\"]*\"|\S+)\s+)date\b.*$"
_INTEGER_ATTRIBUTE_PATTERN = r"(?im)^(\s*@attribute\s.*\s)integer\s*$"
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_CODE_PATTERN = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%]|(?<=\w)%(?![^\s,}}]))*")
"""A line up to its comment. A percent sign that ends a value, as in 5%, starts none."""
_VALUE_PATTERN = re.compile(rf"{_QUOTED}|[^\s,]+")
_WEIGHT_PATTERN = re.compile(r"(?<=[^\s,])[\s,]+\{\s*[\d.eE+-]+\s*\}$")


def _normalize_syntax(text: str) -> tuple[str, bool]:
    """Rewrite the forms that Weka accepts and the library does not. Also return whether rows had weights."""
    lines, is_data, has_weights = [], False, False
    for raw_line in text.split("\n"):
        match = _CODE_PATTERN.match(raw_line) if "%" in raw_line else None
        line = (match[0] if match else raw_line).strip()
        if not is_data:
            line = re.sub(r"^(@\w+)\t", r"\1 ", line)
            # The library refuses dates, and would cut decimals from "integer" attributes.
            line = re.sub(_INTEGER_ATTRIBUTE_PATTERN, r"\1numeric", re.sub(_DATE_ATTRIBUTE_PATTERN, r"\1string", line))
            is_data = line.casefold().startswith("@data")
        else:
            if line.endswith("}"):
                line, weight_count = _WEIGHT_PATTERN.subn("", line)
                has_weights |= bool(weight_count)
            if ("\t" in line or "," not in line) and not line.startswith("{"):
                line = ",".join(_VALUE_PATTERN.findall(line))
        lines.append(line)
    return "\n".join(lines), has_weights


def read_arff(path: Path, options: LoadOptions, _: Progress) -> RawTable:
    """Read an ARFF file, with the declared categories of its nominal attributes."""
    import arff

    encoding, ambiguities = detect_encoding(path, options)
    text, has_weights = _normalize_syntax(path.read_text(encoding).removeprefix("\ufeff"))
    if has_weights:
        ambiguities += (tr("The rows have instance weights, which are not used.", code="weights_ignored"),)
    try:
        document = arff.loads(text)
    except arff.ArffException as error:
        raise InputError(
            "it is not valid ARFF ({error}). Correct that line.", code="invalid_arff", error=str(error)
        ) from None
    names = [name for name, _ in document["attributes"]]
    types = [attribute_type for _, attribute_type in document["attributes"]]
    return RawTable(
        lambda: ((line, [format_value(value) for value in row]) for line, row in enumerate(document["data"], 1)),
        ParseInfo(decimal="."),
        TableBounds(1, 1, names, len(names), is_ragged=False),
        {
            index: tuple(map(format_value, attribute_type))
            for index, attribute_type in enumerate(types)
            if isinstance(attribute_type, list)
        },
        ambiguities,
    )
