"""Units of measurement with SI prefixes."""

import re
import unicodedata

_FACTOR_BY_PREFIX = {"f": 1e-15, "p": 1e-12, "n": 1e-9, "u": 1e-6, "μ": 1e-6, "m": 1e-3, "c": 1e-2, "d": 0.1, "": 1.0}
_FACTOR_BY_PREFIX |= {"h": 1e2, "k": 1e3, "M": 1e6, "G": 1e9}
_PREFIXED_UNIT = re.compile(r"([fpnuμmcdhkMG]?)(V|A|T|W|N|S|F|Ω|Pa|Hz|bar|AU|g|m|s|m/s(?:\^?2)?)")
_UNIT_WORDS = {"femto": "f", "pico": "p", "nano": "n", "micro": "μ", "milli": "m", "centi": "c", "kilo": "k", "": ""}
_UNIT_WORDS |= {"volt": "V", "meter": "m", "metre": "m", "ampere": "A"}
_SPELLED_UNIT = re.compile(r"(femto|pico|nano|micro|milli|centi|kilo|)(volt|meter|metre|ampere)s?")
_METERS_BY_NAME = {"micron": 1e-6, "microns": 1e-6, "å": 1e-10, "angstrom": 1e-10, "ångström": 1e-10}
_METERS_BY_NAME |= {"angstroms": 1e-10, "inch": 0.0254, "inches": 0.0254, "in": 0.0254}
_UNIT_BY_QUANTITY = dict.fromkeys(("abs", "absorbance", "extinktion", "吸光度"), "AU")
_UNIT_BY_QUANTITY |= dict.fromkeys(("%t", "t%", "% transmittance", "%r", "r%"), "%")
_UNIT_BY_QUANTITY |= {"transmittance": "transmittance", "reflectance": "reflectance"}
_HEADER_UNIT = re.compile(
    r"(.*?)\s*[(\[（]([^()\[\]（）]+)[)\]）]\s*|(.+?)[\s_/,]+([fpnuµμmk]?V|[fpnuµμmk](?:A|T|W|Pa))"
)


def parse_unit(text: str) -> tuple[str, float]:
    """Return the base unit and the factor to it: ("V", 0.001) for "mV". An unknown unit is its own base."""
    text = unicodedata.normalize("NFKC", text).strip()
    if meters := _METERS_BY_NAME.get(text.casefold()):
        return "m", meters
    if match := _SPELLED_UNIT.fullmatch(text.casefold()):
        text = _UNIT_WORDS[match[1]] + _UNIT_WORDS[match[2]]
    if match := _PREFIXED_UNIT.fullmatch(text):
        return match[2], _FACTOR_BY_PREFIX[match[1]]
    return text.casefold(), 1.0


def convert_to_microns(length: float, unit: str) -> float | None:
    """Return `length` in µm, or None unless it is positive and `unit` is a unit of length."""
    base_unit, factor = parse_unit(unit)
    return length * float(f"{factor * 1e6:g}") if base_unit == "m" and length > 0 else None


def split_header_unit(header: str) -> tuple[str, str]:
    """Split a column header such as "EEG (mV)" or "eeg_uV" into the quantity and the unit, which may be empty."""
    if unit := _UNIT_BY_QUANTITY.get(header.casefold()):
        return header, unit
    match = _HEADER_UNIT.fullmatch(header)
    return (match[1] or match[3] or "", match[2] or match[4]) if match else (header, "")
