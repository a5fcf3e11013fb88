"""Recognizes the axis of a signal by its values and by its heading."""

import re
from collections.abc import Sequence

import numpy as np

from klgui.data.tables.number_parsing import parse_number
from klgui.runtime.arrays import FloatArray

_WORD_END = r"(?![^\W\d_]).*"
TIME_HEADING_PATTERN = re.compile(
    rf"(time|t|zeit|temps|tiempo|tempo|seconds?|secs?|время|时间|時間){_WORD_END}", re.IGNORECASE
)
SPECTRAL_HEADING_PATTERN = re.compile(
    r"\W*(wave[ _]?(numbers?|lengths?)?|wl|wn|wellen\w+|longueur d.onde|longitud de onda|lambda|λ|raman(shift)?"
    r"|(chemical[ _])?shift|freq(uency)?|ppm|nm|cm\W*[1¹]|1/cm|m\W?z|2\W?(theta|θ)"
    r"|nombre d.onde|(lunghezza|numero) d.onda|(comprimento|n[uú]mero) de onda|golf(lengte|getal)|våglängd|długość fali"
    r"|liczba falowa|vlnová délka|dalga boyu|длина волны|волновое число"
    rf"|波长|波長|波数|拉曼位移|ラマンシフト|파장|파수){_WORD_END}",
    re.IGNORECASE,
)
COORDINATE_HEADING_PATTERN = re.compile(
    r"\W*(x|axis|(binding |kinetic )?energy|e|ev|kev|angle|theta|q|pixel|channel|position|distance|field|hz"
    rf"|retention|rt){_WORD_END}|",
    re.IGNORECASE,
)
"""Headings, the empty one included, that name an axis only if the values are regularly spaced."""

HEADING_BY_AXIS_UNIT = {
    **dict.fromkeys(("s", "sec", "second", "ms", "us", "µs", "ns"), "time"),
    **dict.fromkeys(("cm-1", "cm^-1", "1/cm"), "wavenumber"),
    "nm": "wavelength",
}

_MAX_RECIPROCAL_ERROR = 0.02
_MAX_TIE_FRACTION = 0.1
_MAX_OVERLAP_COUNT = 3
_MIN_REGULAR_FRACTION = 0.8


def is_axis_heading(heading: str) -> bool:
    """Return whether `heading` names a time or a spectral coordinate."""
    return bool(TIME_HEADING_PATTERN.fullmatch(heading) or SPECTRAL_HEADING_PATTERN.fullmatch(heading))


def is_axis(values: FloatArray, *, allow_ties: bool = False) -> bool:
    """Return whether `values` are monotonic, apart from the repeats and overlaps where scans were concatenated.

    Parameters
    ----------
    values : ndarray of shape (n,)
        The candidate positions. NaN is never part of an axis.
    allow_ties : bool
        Accept any number of repeated values, as in times that were written with too few digits.
    """
    if len(values) < 2 or np.isnan(values).any() or not (span := values[-1] - values[0]):
        return False
    steps = np.diff(values) / span
    overlap_count = np.count_nonzero(steps < 0)
    if overlap_count > min(_MAX_OVERLAP_COUNT, len(steps) // 100) or steps.min() < -0.1:
        return False
    has_few_ties = allow_ties or np.count_nonzero(steps == 0) <= _MAX_TIE_FRACTION * len(steps)
    return bool(has_few_ties) and (not overlap_count or is_regular(values))


def is_regular(values: FloatArray) -> bool:
    """Return whether most steps resemble the previous step, unlike the gaps between sorted measurements."""
    steps = np.diff(values)
    steps = np.abs(steps[steps != 0])
    return len(steps) > 1 and bool(np.mean(np.abs(np.diff(steps)) <= 0.51 * steps[1:]) >= _MIN_REGULAR_FRACTION)


def is_reciprocal(values: FloatArray, axis: FloatArray) -> bool:
    """Return whether `values` are `axis` in a reciprocal unit, as energies and wavenumbers are to wavelengths."""
    products = values * axis
    tolerance = _MAX_RECIPROCAL_ERROR * np.ptp(axis) * np.abs(values).min()
    return is_axis(values) and bool(np.ptp(products) < tolerance)


def is_consecutive(values: FloatArray) -> bool:
    """Return whether `values` are integers that increase by 1."""
    return bool(len(values) > 1 and not values[0] % 1 and (np.diff(values) == 1).all())


def is_numbering(values: FloatArray) -> bool:
    """Return whether `values` count up from 0 or 1."""
    return is_consecutive(values) and values[0] in (0, 1)


def parse_axis(cells: Sequence[str], decimal: str | None = None) -> FloatArray | None:
    """Parse header cells as an axis, or return None. `decimal` is tried first, since 1.002 can be read either way."""
    for mark in ",." if decimal == "," else ".,":
        positions = np.array([parse_number(cell, mark) for cell in cells], dtype=float)
        if is_axis(positions):
            return positions
    return None
