"""Infers labels, groups and the test set from the names of files and directories."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from klgui.runtime.messages import tr

_TEST_FLAG_BY_WORD = {"train": False, "training": False, "test": True, "testing": True}
_TEST_FLAG_BY_WORD |= dict.fromkeys(("val", "valid", "validation", "训练集", "验证集"), False) | {"测试集": True}
_LABEL_PATTERNS = (r"^([^\W\d_]+)", r"^([^_.\s-]+)", r"^(.+)[_\s-]\d+\.\w+$", r"[_.\s-]([^\W\d_]+)(?:\.\w+)?$")


@dataclass(frozen=True)
class PathLabels:
    """One entry for each file, with "" for none."""

    labels: list[str]
    group_names: list[str] | None
    test_flags: list[bool] | None
    ambiguities: tuple[str, ...]


def infer_test_flag(name: str) -> bool | None:
    """Return whether a name such as "Beef_TEST.tsv" or "seg_train" marks the test set; None if it names no split."""
    words = re.findall(r"[^\W\d_]+", name.casefold())
    return next((_TEST_FLAG_BY_WORD[word] for word in words if word in _TEST_FLAG_BY_WORD), None)


def infer_path_labels(names: Sequence[str]) -> PathLabels:
    """Take the first directory level that varies as the class, and the next as the group, such as a specimen."""
    directories = [name.split("/")[:-1] for name in names]
    while _has_wrapper_directory(directories):
        directories = [parts[1:] for parts in directories]
    flag_by_directory = {top: infer_test_flag(top) for top in {parts[0] for parts in directories if parts}}
    test_flags = None
    # "test" beside "control" is a class.
    if None not in flag_by_directory.values() and len(flag_by_directory) > 1 and False in flag_by_directory.values():
        test_flags = [bool(parts and flag_by_directory[parts[0]]) for parts in directories]
        inner = [parts[1:] for parts in directories]
        directories = [
            parts[1:] if parts[1:] and parts[0] == outer[0] else parts
            for parts, outer in zip(inner, directories, strict=True)
        ]
    labels = [parts[0] if parts else "" for parts in directories]
    if test_flags:
        labels = _match_training_case(labels, test_flags)
    label_group_pairs = {(parts[0], parts[1]) for parts in directories if parts[1:]}
    groups = None
    ambiguities: tuple[str, ...] = ()
    if len(label_group_pairs) > len({label for label, _ in label_group_pairs}):
        # A specimen may stand under several classes, so its name alone is the group.
        groups = [parts[1] if parts[1:] else "" for parts in directories]
        ambiguities = (
            tr(
                "There are two levels of folders. The upper one was taken for the classes and the lower one for "
                "groups. Set {option} or {option_group} for another reading.",
                code="two_directory_levels",
                option="label_pattern",
                option_group="group_pattern",
            ),
        )
    return PathLabels(labels, groups, test_flags if test_flags and any(test_flags) else None, ambiguities)


def _has_wrapper_directory(directories: list[list[str]]) -> bool:
    """Return whether one top-level directory holds all the others. A few files may lie outside of them."""
    if len({parts[0] for parts in directories if parts}) != 1:
        return False
    inner_names = [parts[1] for parts in directories if parts[1:]]
    loose_count = len(directories) - len(inner_names)
    return not loose_count or (len(set(inner_names)) > 1 and 4 * loose_count <= len(inner_names))


def _match_training_case(labels: list[str], test_flags: list[bool]) -> list[str]:
    """Respell labels in the case that the training set uses: test/Cat is the class of train/cat."""
    training_labels = {label for label, is_test in zip(labels, test_flags, strict=True) if not is_test}
    label_by_key = {label.casefold(): label for label in sorted(training_labels)}
    return [label if label in training_labels else label_by_key.get(label.casefold(), label) for label in labels]


def extract_pattern_matches(pattern: str, names: Sequence[str]) -> list[str]:
    """Return group 1, or else the whole match, in each file's name; in its path if `pattern` has a "/"."""
    compiled = re.compile(pattern)
    texts = names if "/" in pattern else (name.rpartition("/")[2] for name in names)
    matches = map(compiled.search, texts)
    return [(match[min(1, compiled.groups)] or "").strip() if match else "" for match in matches]


def suggest_label_pattern(names: Sequence[str]) -> str | None:
    """Return the first common pattern that sorts every name into a few classes, if any does."""
    for pattern in _LABEL_PATTERNS:
        counts = Counter(extract_pattern_matches(pattern, names))
        if "" not in counts and 2 <= len(counts) <= len(names) / 3:
            return pattern
    return None
