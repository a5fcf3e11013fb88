"""Labels and groups as text in natural order, and as codes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from klgui.runtime.arrays import Array, FloatArray, IntArray

UNLABELED = -1
_MAX_SPARSE_CLASS_COUNT = 10
_MAX_DOSE_COUNT = 24
_DIGITS_PATTERN = re.compile(r"([0-9]{1,30})")
_NUMBER_PATTERN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)")
_MEASUREMENT_PATTERN = re.compile(r"(?!0\d)([+−-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]\d+)?)(?: ?%| [^\d\s]{1,6})?")


def make_natural_sort_key(text: str) -> tuple[list[Any], str]:
    """Return a case-insensitive key that sorts "s2" before "s10"."""
    tokens: list[Any] = _DIGITS_PATTERN.split(text.casefold())
    tokens[1::2] = map(int, tokens[1::2])
    return tokens, text


def sort_natural_order(texts: Iterable[str]) -> list[str]:
    """Sort numbers by value, followed by other text by `make_natural_sort_key`."""
    return sorted(
        texts,
        key=lambda text: (float(text) if _NUMBER_PATTERN.fullmatch(text) else np.inf, make_natural_sort_key(text)),
    )


def format_value(value: Any) -> str:
    """Return a label or a cell as text, which is empty for a missing value."""
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value)) if float(value).is_integer() else str(value)
    return "" if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value).strip()


def encode_labels(values: Array) -> tuple[tuple[str, ...], IntArray]:
    """Return the distinct values as text in natural order, and each value's index among them or UNLABELED."""
    distinct: Any
    if values.dtype == object:
        items = values.tolist()
        distinct = {value: index for index, value in enumerate(dict.fromkeys(items))}
        inverse = np.fromiter(map(distinct.__getitem__, items), np.intp, len(items))
    else:
        distinct, inverse = np.unique(values, return_inverse=True)
    # NFC makes composed and decomposed accents one class.
    texts = [unicodedata.normalize("NFC", format_value(value)) for value in distinct]
    classes = tuple(sort_natural_order(set(texts) - {""}))
    code_by_name = {text: code for code, text in enumerate(classes)}
    return classes, np.array([code_by_name.get(text, UNLABELED) for text in texts], dtype=np.intp)[inverse]


def encode_groups(values: Array) -> IntArray:
    """Return group ids from 0. A sample without a group forms a separate one."""
    if values.dtype.kind in "iub":
        return np.unique(values, return_inverse=True)[1]
    names, codes = encode_labels(values)
    is_ungrouped = codes == UNLABELED
    codes[is_ungrouped] = len(names) + np.arange(is_ungrouped.sum())
    return codes


def is_continuous(values: FloatArray) -> bool:
    """Return whether numbers are a measurement, unlike class codes and the repeated levels of a dose."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    has_fractions = (levels % 1).any()
    if len(levels) <= _MAX_SPARSE_CLASS_COUNT:
        return bool(has_fractions and len(levels) > 5 and counts.sum() < 1.3 * len(levels))
    if has_fractions:
        return bool(len(levels) > _MAX_DOSE_COUNT or np.median(counts) < 2 or np.mean(counts == 1) > 0.25)
    are_codes = levels[0] in (0, 1) and levels[-1] - levels[0] == len(levels) - 1
    # The tails of a measurement are rare values, however many samples there are.
    has_tails = max(counts[0], counts[-1]) <= np.median(counts) / 4
    return not are_codes and bool(has_tails or np.mean(counts == 1) > 0.2)


def parse_measurements(labels: Array) -> FloatArray:
    """Return the number in each of `labels`, such as "1,5 %", or NaN where it has none."""
    if labels.dtype.kind in "iuf":
        return np.where(np.isfinite(labels), labels, np.nan).astype(float)
    classes, codes = encode_labels(labels)
    matches = (_MEASUREMENT_PATTERN.fullmatch(text) for text in classes)
    numbers = [float(match[1].replace(",", ".").replace("−", "-")) if match else np.nan for match in matches]
    return parse_measurements(np.array([*numbers, np.nan])[codes])


def is_continuous_label(labels: Array) -> bool:
    """Return whether `labels`, as text or as numbers, are a continuous measurement."""
    classes, codes = encode_labels(labels)
    numbers = parse_measurements(np.array([*classes, ""], dtype=object))
    # A few cells of a measurement may be text, such as "<0.1".
    return bool(np.isfinite(numbers).sum() >= max(1, 0.9 * len(classes))) and is_continuous(numbers[codes])


def find_label_misspellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map misspellings, such as "Healthy." among "healthy", to the most frequent spelling.

    Case alone can tell classes apart, as in the genotypes "Aa" and "aa", so short names are left alone,
    and so are frequent ones unless only their first letter differs.
    """
    canonical_by_key: dict[str, str] = {}
    corrections = {}
    for text in sorted(counts, key=counts.__getitem__, reverse=True):
        key = " ".join(unicodedata.normalize("NFKC", text).casefold().rstrip(".").split())
        canonical = canonical_by_key.setdefault(key, text)
        is_misspelling = 3 * counts[text] <= counts[canonical] or text[1:] == canonical[1:]
        if text != canonical and is_misspelling and sum(map(str.isalpha, key)) > 3 and len(set(key)) > 2:
            corrections[text] = canonical
    return corrections


def make_unique_names(names: Iterable[str]) -> list[str]:
    """Rename duplicates to "name (2)", "name (3)" and so on."""
    unique_names = list(names)
    used_names = set(unique_names)
    if len(used_names) == len(unique_names):
        return unique_names
    last_number: dict[str, int] = {}
    for index, name in enumerate(unique_names):
        if name not in last_number:
            last_number[name] = 1
            continue
        while unique_names[index] in used_names:
            last_number[name] += 1
            unique_names[index] = f"{name} ({last_number[name]})"
        used_names.add(unique_names[index])
    return unique_names
