"""The user's changes to a data set. Source files are never touched."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from klgui.data.dataset import AUTOMATIC_GROUP, INDEPENDENT_GROUP, Dataset, EditOrigin
from klgui.data.labels import UNLABELED, format_value
from klgui.data.target import ClassTarget
from klgui.runtime.arrays import BoolArray, IntArray
from klgui.runtime.errors import InputError


@dataclass(frozen=True)
class NamedEdits:
    """Edits keyed by sample name, for scripts, reports and files that hold no sample ids."""

    excluded: tuple[str, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()
    """(name, label); an empty label makes the sample unlabeled."""
    groups: tuple[tuple[str, str], ...] = ()
    """(name, group); an empty group makes the sample independent."""


@dataclass(frozen=True, eq=False)
class Edits:
    """The labels, exclusions and group corrections of every sample, as edited."""

    classes: tuple[str, ...]
    codes: IntArray
    excluded: BoolArray
    group_corrections: IntArray | None = None
    """As in `Dataset`. None if no group is corrected."""
    replaced_codes: IntArray | None = None
    """The first label of each sample that now has another, else UNLABELED. None if the data was loaded with labels."""

    @classmethod
    def from_dataset(cls, data: Dataset) -> Edits:
        """Return the labels of `data` unedited, with no sample excluded."""
        target = data.class_target
        replaced_codes = target.codes if (target.codes == UNLABELED).all() else None
        return cls(target.names, target.codes, np.zeros(len(data), dtype=bool), data.group_corrections, replaced_codes)

    @classmethod
    def from_saved(cls, data: Dataset, named: NamedEdits) -> Edits:
        """Apply `named` to the labels of `data`. Names that `data` lacks are ignored."""
        edits = cls.from_dataset(data)
        if named == NamedEdits():
            return edits
        index_by_name = {name: index for index, name in enumerate(data.names)}
        labels = [(index_by_name[name], label) for name, label in named.labels if name in index_by_name]
        if labels:
            classes = tuple(dict.fromkeys([*data.class_target.names, *(label for _, label in labels if label)]))
            code_by_label = {label: code for code, label in enumerate(classes)} | {"": UNLABELED}
            codes = data.class_target.codes.astype(np.intp)
            codes[[index for index, _ in labels]] = [code_by_label[label] for _, label in labels]
            edits = replace(edits, classes=classes, codes=codes)
        if groups := {index_by_name[name]: _hash_group(group) for name, group in named.groups if name in index_by_name}:
            edits = edits.with_groups(data, np.array(list(groups)), np.array(list(groups.values())))
        indices = np.array([index_by_name[name] for name in named.excluded if name in index_by_name], dtype=np.intp)
        return edits.with_excluded(indices, True)

    def to_saved(self, data: Dataset) -> NamedEdits:
        """Return the differences from the unedited `data`, by sample name."""
        labels, changed = (*self.classes, ""), np.flatnonzero(self.codes != data.class_target.codes)
        changed = changed[np.argsort(self.codes[changed], kind="stable")]  # new classes keep their order
        return NamedEdits(
            tuple(data.get_sample_name(index) for index in np.flatnonzero(self.excluded).tolist()),
            tuple((data.get_sample_name(index), labels[self.codes[index]]) for index in changed.tolist()),
            tuple(self._iter_named_groups(data)),
        )

    def _iter_named_groups(self, data: Dataset) -> Iterator[tuple[str, str]]:
        """Yield the name and group of each corrected sample. Groups are numbered from 1."""
        if (keys := self.group_corrections) is not None:
            group_by_key = {INDEPENDENT_GROUP: ""}
            for index in np.flatnonzero(keys != AUTOMATIC_GROUP).tolist():
                yield data.get_sample_name(index), group_by_key.setdefault(int(keys[index]), str(len(group_by_key)))

    def with_excluded(self, indices: IntArray, excluded: bool) -> Edits:
        """Return a copy in which these samples are excluded or included."""
        mask = self.excluded.copy()
        mask[indices] = excluded
        return replace(self, excluded=mask)

    def with_label(self, indices: IntArray, label: str) -> Edits:
        """Return a copy in which these samples have `label`. A new class comes last, so class colors are stable."""
        classes = self.classes if not label or label in self.classes else (*self.classes, label)
        codes = self.codes.astype(np.intp)
        codes[indices] = classes.index(label) if label else UNLABELED
        return self.with_codes(classes, codes)

    def with_codes(self, classes: tuple[str, ...], codes: IntArray) -> Edits:
        """Return a copy with these labels, and with `replaced_codes` updated. `classes` must extend `self.classes`."""
        if self.replaced_codes is None:
            return replace(self, classes=classes, codes=codes)
        is_changed = (codes != self.codes) & (self.codes != UNLABELED)
        code_map = np.append(np.arange(len(classes)), UNLABELED)
        for old_code in np.flatnonzero(np.bincount(self.codes[is_changed])).tolist():
            new_codes = codes[self.codes == old_code]
            if new_codes[0] != UNLABELED and (new_codes == new_codes[0]).all() and new_codes[0] not in self.codes:
                code_map[old_code] = new_codes[0]  # the class was renamed, which replaces no label
        first_codes = code_map[np.where(is_changed, self.first_codes, self.replaced_codes)]
        replaced_codes = np.where(first_codes == codes, UNLABELED, first_codes)
        return replace(self, classes=classes, codes=codes, replaced_codes=replaced_codes)

    @property
    def first_codes(self) -> IntArray:
        """`codes`, with each label in `replaced_codes` restored."""
        if self.replaced_codes is None:
            return self.codes
        return np.where(self.replaced_codes == UNLABELED, self.codes, self.replaced_codes)

    def with_groups(self, data: Dataset, indices: IntArray, keys: IntArray | int | None) -> Edits:
        """Return a copy with the group corrections `keys` for these samples, and for the other pieces of their parents.

        A key may be AUTOMATIC_GROUP or INDEPENDENT_GROUP. If `keys` is None, the samples form one new group.
        """
        parents = data.get_parent_indices()
        parent_keys = self.get_parent_corrections(data)
        parent_keys[parents[indices]] = parent_keys.max(initial=INDEPENDENT_GROUP) + 1 if keys is None else keys
        is_corrected = (parent_keys != AUTOMATIC_GROUP).any()
        return replace(self, group_corrections=parent_keys[parents] if is_corrected else None)

    def get_parent_corrections(self, data: Dataset) -> IntArray:
        """Return a new array with the group correction of each sample of `data.get_parent()`."""
        keys = np.full(len(data.get_parent()), AUTOMATIC_GROUP, dtype=np.int64)
        if self.group_corrections is not None:
            keys[data.get_parent_indices()] = self.group_corrections
        return keys

    def apply_labels(self, data: Dataset) -> Dataset:
        """Return `data` with the edited labels and group corrections. Exclusions are not applied."""
        if self.group_corrections is not data.group_corrections:
            data = replace(data, group_corrections=self.group_corrections)
        if self.codes is data.class_target.codes or data.targets is not None:
            return data
        return replace(data, target=ClassTarget(self.classes, self.codes))


@dataclass(frozen=True, eq=False)
class _LabelHistoryOrigin(EditOrigin):
    """An `EditOrigin` that also holds `Edits.replaced_codes`."""

    replaced_codes: IntArray | None


def edit(
    data: Dataset,
    *,
    exclude: Iterable[str] = (),
    relabel: Mapping[str, str | None] | None = None,
    groups: Mapping[str, object] | None = None,
) -> Dataset:
    """Return `data` with samples removed, relabeled or regrouped.

    Parameters
    ----------
    data : Dataset
    exclude : iterable of str
        Names of the samples to remove.
    relabel : mapping, optional
        New labels by sample name. None removes a label.
    groups : mapping, optional
        Groups by sample name. A named sample leaves its loaded or detected group, and shares a fold with the samples
        that have the same value. None makes it independent. A value applies to all tiles or windows of one sample.
    """
    labels = {str(name): "" if label is None else str(label) for name, label in (relabel or {}).items()}
    if labels and data.targets is not None:
        raise InputError(
            "relabel needs classes, and {name!r} is a numeric target. Correct the value in the data, or exclude "
            "the sample.",
            code="relabel_numeric_target",
            name=data.target_name,
        )
    group_by_name = {str(name): format_value(group) for name, group in (groups or {}).items()}
    excluded = (exclude,) if isinstance(exclude, str) else tuple(map(str, exclude))
    for name in sorted({*excluded, *labels, *group_by_name}.difference(data.names)):
        raise InputError(
            "There is no sample {name!r}. The names look like {example!r}.",
            code="unknown_sample",
            name=name,
            example=data.get_sample_name(0),
        )
    edits = Edits.from_saved(data, NamedEdits(excluded, tuple(labels.items()), tuple(group_by_name.items())))
    unedited, previous = split_edits(data)
    codes, is_excluded = previous.codes.astype(np.intp), previous.excluded.copy()
    codes[~previous.excluded], is_excluded[~previous.excluded] = edits.codes, edits.excluded
    if edits.group_corrections is not None:
        previous = previous.with_groups(unedited, np.flatnonzero(~previous.excluded), edits.group_corrections)
    replaced_codes = previous.with_codes(edits.classes, codes).replaced_codes
    origin = _LabelHistoryOrigin(
        unedited, edits.classes, codes, is_excluded, previous.group_corrections, replaced_codes
    )
    return replace(edits.apply_labels(data).subset(~edits.excluded), edit_origin=origin)


def split_edits(data: Dataset) -> tuple[Dataset, Edits]:
    """Return the data before any call of `edit`, and the cumulative edits of those calls."""
    if not isinstance(origin := data.edit_origin, _LabelHistoryOrigin):
        return data, Edits.from_dataset(data)
    edits = Edits(origin.classes, origin.codes, origin.excluded, origin.group_corrections, origin.replaced_codes)
    return origin.data, edits


def _hash_group(group: str) -> int:
    """Return a positive 56-bit key that is the same in every call of `edit`, or INDEPENDENT_GROUP for empty text."""
    digest = hashlib.blake2b(group.encode(errors="surrogatepass"), digest_size=7).digest()
    return 1 + int.from_bytes(digest) if group else INDEPENDENT_GROUP
