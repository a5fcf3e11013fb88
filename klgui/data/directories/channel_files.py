"""Joins image files that are the channels of one field into one sample."""

from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np

from klgui.data.directories.channel_names import ChannelLayout, MarkerHint, propose_channel_layouts
from klgui.data.directories.listing import DirectoryListing, FileEntry
from klgui.data.directories.path_labels import extract_pattern_matches
from klgui.data.file_samples import FileSamples, wrap_read_errors
from klgui.data.kinds import DataKind
from klgui.data.options import LoadOptions
from klgui.data.readers.pixels import correlate_images
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.messages import format_names, tr
from klgui.runtime.progress import Progress

_PROBE_FIELD_COUNT = 5
_MIN_EXCESS_CORRELATION = 0.2
_MAX_TINT_ERROR = 0.05


def join_channel_files(
    listing: DirectoryListing, options: LoadOptions, expected_channels: tuple[str, ...], progress: Progress
) -> DirectoryListing:
    """Return `listing` with one entry for each field, if its files are channels.

    Parameters
    ----------
    listing : DirectoryListing
        Of image files.
    options : LoadOptions
        `join_channels` forces or prevents joining.
    expected_channels : tuple of str
        The channels of a model's training data. Files with these markers are joined.
    progress : Progress
    """
    if options.join_channels is False:
        return listing
    names = [entry.name for entry in listing.entries]
    for layout in propose_channel_layouts(names, include_unknown_markers=bool(options.join_channels)):
        is_requested = options.join_channels or (bool(expected_channels) and {*expected_channels} <= {*layout.markers})
        evidence = MarkerHint.CERTAIN if is_requested else layout.evidence
        if evidence is MarkerHint.NONE or (not is_requested and _has_label_per_channel(layout, names, options)):
            continue
        joined = _apply_layout(listing, layout)
        needs_comparison = evidence in (MarkerHint.CHANNELS_OR_CLASSES, MarkerHint.WEAK)
        images = _read_probe_images(joined.entries, _PROBE_FIELD_COUNT if needs_comparison else 1, options, progress)
        if not images:
            continue
        parameters = {"names": format_names(layout.markers), "option": "join_channels"}
        if evidence is MarkerHint.CERTAIN:
            return joined
        if evidence is MarkerHint.PROBABLE or (needs_comparison and _have_aligned_channels(images)):
            ambiguity = tr(
                "{names} in the file names were taken for channels. Set {option} to false if they are classes, "
                "replicates or time points.",
                code="channel_files_assumed",
                **parameters,
            )
            return replace(joined, ambiguities=(ambiguity,))
        if evidence is not MarkerHint.WEAK:
            ambiguity = tr(
                "{names} in the file names may be channels, but each file was read as one sample. Set {option} to "
                "true to join them.",
                code="channel_files_possible",
                **parameters,
            )
            listing = replace(listing, ambiguities=(ambiguity,))
    return listing


def read_entry(entry: FileEntry, options: LoadOptions, progress: Progress) -> FileSamples:
    """Read the samples of one file, or of the channel files of one field."""
    if not entry.channel_files:
        return entry.format.read_samples(entry.path, options, progress)
    parts = []
    for _, file in entry.channel_files:
        with wrap_read_errors(file.name):
            parts.append(file.format.read_samples(file.path, options, progress))
    channels = [[_extract_intensity(sample) for sample in part.samples] for part in parts]
    if len({tuple(plane.shape for plane in planes) for planes in channels}) > 1 or parts[0].kind is not DataKind.IMAGES:
        raise InputError("its channel files differ in size or in the number of planes.", code="channel_files_differ")
    return replace(
        parts[0],
        samples=[np.dstack(planes) for planes in zip(*channels, strict=True)],
        channels=tuple(marker for marker, _ in entry.channel_files),
        notes=tuple(note for part in parts for note in part.notes),
    )


def _extract_intensity(image: Array) -> Array:
    """Return a grey image, or the intensity of one that was exported in a single hue."""
    if image.ndim == 2:
        return image
    pixels = image[::4, ::4].reshape(-1, image.shape[2]).astype(float)
    intensities, totals = pixels.max(axis=1), pixels.sum(axis=0)
    error = np.abs(pixels * totals.max() - np.outer(intensities, totals)).mean()
    if image.shape[2] != 3 or error > _MAX_TINT_ERROR * totals.max() * intensities.mean():
        raise InputError("one of its channel files holds several channels itself.", code="channel_file_not_grey")
    return np.asarray(image.max(axis=2))


def _has_label_per_channel(layout: ChannelLayout, names: list[str], options: LoadOptions) -> bool:
    """Return whether the user's patterns give the files of one field different labels or groups."""
    field_names = [names[index] for index in next(iter(layout.fields.values()))]
    patterns = filter(None, (options.label_pattern, options.group_pattern))
    return any(len(set(extract_pattern_matches(pattern, field_names))) > 1 for pattern in patterns)


def _apply_layout(listing: DirectoryListing, layout: ChannelLayout) -> DirectoryListing:
    files, markers = listing.entries, format_names(layout.markers)
    entries = [
        replace(
            files[indices[0]],
            name=name,
            channel_files=tuple((marker, files[index]) for marker, index in zip(layout.markers, indices, strict=True)),
        )
        for name, indices in layout.fields.items()
    ]
    joined_indices = {index for indices in layout.fields.values() for index in indices}
    reason = tr("not part of a complete set of the channels {names}", code="channel_set_incomplete", names=markers)
    skipped = [(file.name, reason) for index, file in enumerate(files) if index not in joined_indices]
    note = tr("The files {names} of each field were joined as channels.", code="channel_files_joined", names=markers)
    return replace(listing, entries=entries, skipped=[*listing.skipped, *skipped], notes=(note,), ambiguities=())


def _read_probe_images(entries: list[FileEntry], count: int, options: LoadOptions, progress: Progress) -> list[Array]:
    """Return the first plane of up to `count` fields. There is none if the files cannot be joined."""
    images: list[Array] = []
    for entry in entries[:: max(1, len(entries) // _PROBE_FIELD_COUNT)][:_PROBE_FIELD_COUNT]:
        progress.check_cancelled()
        if len(images) < count:
            with suppress(InputError):
                images.append(read_entry(entry, options, progress.make_silent_child()).samples[0])
    return images


def _have_aligned_channels(images: list[Array]) -> bool:
    """Return whether two channels correlate more within a field than between fields, which share the illumination."""

    def correlate_channels(first: int, second: int, shift: int) -> float:
        pairs = zip(images, images[shift:] + images[:shift], strict=True)
        return float(np.median([correlate_images(image[..., first], other[..., second]) for image, other in pairs]))

    return len(images) > 1 and any(
        correlate_channels(*pair, 0) - correlate_channels(*pair, 1) > _MIN_EXCESS_CORRELATION
        for pair in combinations(range(min(images[0].shape[2], 3)), 2)
    )
