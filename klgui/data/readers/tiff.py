"""TIFF, with ImageJ's, OME's and microscope vendors' metadata. The file's own axes tell channels from pages."""

import logging
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from klgui.data.file_samples import FileSamples, make_truncation_error
from klgui.data.kinds import DataKind
from klgui.data.readers import tiff_metadata
from klgui.data.readers.pixels import apply_exif_orientation, check_image_size, collapse_grey_channels, correlate_images
from klgui.data.readers.stacks import split_hyperstack
from klgui.data.readers.tiff_values import apply_photometric, interpret_values
from klgui.data.sample_operations import make_channel_names
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr

logging.getLogger("tifffile").addHandler(logging.NullHandler())

_AUXILIARY_SERIES_NAMES = {"thumbnail", "label", "macro", "overview", "label image", "macro image"}
_MIN_DISPLAY_COPY_CORRELATION = 0.7  # it may be compressed, annotated and contrast-stretched
_MIN_PYRAMID_LEVEL_CORRELATION = 0.9


class _Stack(NamedTuple):
    """The converted values of one series, and the page whose tags describe them."""

    planes: Array
    """Of shape (n_planes, height, width, n_channels)."""
    sizes: tuple[int, ...]
    axes: str
    """The names of the axes that `planes` flattens into its first, whose lengths are `sizes`."""
    page: Any
    has_channel_pages: bool


def read_tiff(path: Path, stack: str | None, use_metadata: bool = True) -> FileSamples:
    """Read the images of a TIFF file.

    Parameters
    ----------
    path : Path
    stack : str or None
        The load option: see `split_hyperstack`.
    use_metadata : bool
        If False, every page that is not tagged as reduced is a sample, with only its photometric tag applied.
    """
    with tifffile.TiffFile(path, _multifile=False) as file:
        _require_complete_directory_chain(file)
        ome_xml = file.ome_metadata or ""
        # OME metadata may describe planes in other files, which would be read as black.
        if not file.is_ome or all(page is not None for series in file.series for page in series):
            return _read_samples(file, path, ome_xml, stack, use_metadata)
    with tifffile.TiffFile(path, is_ome=False, is_mmstack=False, is_imagej=False) as file:
        return _read_samples(file, path, ome_xml, stack, use_metadata)


def _read_samples(file: Any, path: Path, ome_xml: str, stack: str | None, use_metadata: bool) -> FileSamples:
    image_series = _select_series(file, use_metadata)
    byte_count = sum(series.nbytes for series in image_series)
    for series in image_series:
        check_image_size(series.keyframe.imagelength, series.keyframe.imagewidth, byte_count)
        _require_complete_series(file, series, is_multifile=bool(ome_xml))
    notes: list[str] = []
    stacks = [_read_stack(file, series, use_metadata, notes) for series in image_series]
    if use_metadata:
        stacks = _crop_information_bar(file, _drop_copies(stacks, notes), notes)
    images = _extract_images(stacks, stack)
    page = stacks[0].page
    channel_count = max(image.shape[2] if image.ndim == 3 else 1 for image in images)
    is_color = not stacks[0].has_channel_pages and page.photometric != PHOTOMETRIC.MINISBLACK
    pixel_size = tiff_metadata.read_pixel_size(file, page, ome_xml)
    date = tiff_metadata.read_acquisition_date(file, page, ome_xml)
    return FileSamples(
        DataKind.IMAGES,
        images,
        tiff_metadata.read_ome_channel_names(ome_xml, channel_count) or make_channel_names(channel_count, is_color),
        spacing=pixel_size,
        unit="µm" if pixel_size else "",
        ambiguities=_describe_overlaid_bar(images[0]) if file.is_sem else (),
        notes=tuple(notes),
        significant_bits=tiff_metadata.read_significant_bits(page, ome_xml),
        stack_id=tiff_metadata.read_ome_stack_id(ome_xml, path),
        attributes={"format": "tiff", "dtype": page.dtype.name, "date": date},
    )


def _require_complete_directory_chain(file: Any) -> None:
    """Raise InputError if the last readable page points to another, which tifffile only logs."""
    if not file.pages:
        raise make_truncation_error()
    if file.is_scanimage or (position := file.pages.next_page_offset) is None:  # ScanImage's pages are computed
        return
    file.filehandle.seek(position)
    field = file.filehandle.read(file.tiff.offsetsize)
    if len(field) < file.tiff.offsetsize or struct.unpack(file.tiff.offsetformat, field)[0] > position:
        raise make_truncation_error()


def _require_complete_series(file: Any, series: Any, is_multifile: bool) -> None:
    """Raise InputError if planes or segments are absent, which tifffile would drop or fill with zeros."""
    if file.is_imagej and not is_multifile:
        page_count = sum(other.size // other.keyframe.size for other in file.series)
        is_rejected = series.kind != "imagej" and page_count < file.imagej_metadata.get("images", 1)
        if is_rejected or (not series.is_truncated and series.dataoffset is None and None in list(series)):
            raise make_truncation_error()
    if series.keyframe.is_contiguous:  # a short read raises, and byte counts are often too large
        return
    for page in filter(None, series):
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0) > file.filehandle.size:
            raise make_truncation_error()


def _select_series(file: Any, use_metadata: bool) -> list[Any]:
    # In a file without metadata, tifffile takes any page of half the size for a pyramid level.
    levels = [
        level
        for series in file.series
        for level in (series.levels if series.kind in ("generic", "shaped") or not use_metadata else [series])
        if not (level.keyframe.is_subifd or level.keyframe.is_reduced or (use_metadata and _is_auxiliary(level)))
    ]
    if not (image_series := levels or list(file.series)):
        raise InputError("it holds no image. Save it again.", code="no_image")
    return image_series


def _is_auxiliary(series: Any) -> bool:
    page = series.keyframe
    return page.is_mask or page.photometric == PHOTOMETRIC.MASK or series.name.casefold() in _AUXILIARY_SERIES_NAMES


def _read_stack(file: Any, series: Any, use_metadata: bool, notes: list[str]) -> _Stack:
    values, axes, page = series.asarray(maxworkers=1), series.axes, series.keyframe
    if values.dtype.kind == "c":
        raise InputError("it holds complex numbers. Save their magnitude.", code="complex_image")
    if values.dtype == bool:
        values = values * np.uint8(255)
    if not {"X", "Y"} <= set(axes) or values.ndim != len(axes):
        values, axes = values.reshape(-1, *page.shape), "I" + page.axes
    planes = split_hyperstack(values, axes, None)
    has_channel_pages = "C" in axes and planes.shape[-1] > page.samplesperpixel
    if use_metadata:
        planes = interpret_values(planes, page, file.imagej_metadata, notes)
    else:
        planes = apply_photometric(planes, page, file.is_imagej)
    indices = [index for index, axis in enumerate(axes) if axis not in "YXCS"]
    sizes, plane_axes = tuple(values.shape[index] for index in indices), "".join(axes[index] for index in indices)
    return _Stack(planes, sizes, plane_axes, page, has_channel_pages)


def _drop_copies(stacks: list[_Stack], notes: list[str]) -> list[_Stack]:
    """Remove untagged display copies and pyramid levels of the deepest and largest image."""
    if len(stacks) == 1:
        return stacks
    original = max(stacks, key=lambda stack: (stack.page.dtype.itemsize, stack.planes[0, ..., 0].size))
    remaining = [stack for stack in stacks if not _is_copy(stack, original)]
    if len(remaining) < len(stacks):
        notes.append(tr("Pages that are display copies or pyramid levels were skipped.", code="copy_pages_skipped"))
    return remaining


def _is_copy(stack: _Stack, original: _Stack) -> bool:
    (count, height, width, _), (full_count, full_height, full_width, _) = stack.planes.shape, original.planes.shape
    is_shallower = stack.page.dtype.itemsize == 1 < original.page.dtype.itemsize
    has_same_aspect = abs(height * full_width - width * full_height) <= full_width + full_height
    if count != full_count or not has_same_aspect or not (is_shallower or 1.5 * width <= full_width):
        return False
    threshold = _MIN_DISPLAY_COPY_CORRELATION if is_shallower else _MIN_PYRAMID_LEVEL_CORRELATION
    step = max(1, min(full_height, round(full_width / width)))
    plane = original.planes[0]
    blocks = plane[: full_height // step * step, : full_width // step * step].reshape(
        -1, step, full_width // step, step, plane.shape[2]
    )
    # A level is a subsample, a block average or an interpolation of the original.
    references = (plane[::step, ::step], blocks.mean(axis=(1, 3), dtype=np.float32) if step > 1 else plane, plane)
    return any(correlate_images(stack.planes[0], reference) > threshold for reference in references)


def _crop_information_bar(file: Any, stacks: list[_Stack], notes: list[str]) -> list[_Stack]:
    if not file.is_fei:
        return stacks
    heights = [tiff_metadata.read_fei_scan_height(file, stack.page) for stack in stacks]
    if heights[0] < stacks[0].page.imagelength:
        notes.append(tr("The microscope's information bar below the scan was cropped.", code="information_bar_cropped"))
    return [stack._replace(planes=stack.planes[:, :height]) for stack, height in zip(stacks, heights, strict=True)]


def _describe_overlaid_bar(image: Array) -> tuple[str, ...]:
    """Report the information bar that Zeiss microscopes draw over the scan. Their metadata does not locate it."""
    height, width = image.shape[:2]
    start = height * 3 // 4
    rows = image[start:].reshape(height - start, -1)
    is_uniform = (rows == rows[:, [rows.shape[1] // 2]]).mean(axis=1) > 0.95
    if is_uniform[0] or not is_uniform.any():
        return ()
    ambiguity = tr(
        "The microscope's information bar seems to cover the bottom of the scan. Set {option} to {crop} to remove it.",
        code="information_bar_overlaid",
        option="crop",
        crop=f"0,0,{width},{start + int(is_uniform.argmax())}",
    )
    return (ambiguity,)


def _extract_images(stacks: list[_Stack], mode: str | None) -> list[Array]:
    # Software that appends page by page writes a series for each plane.
    layouts = {(stack.planes.shape, stack.planes.dtype) for stack in stacks}
    if mode not in (None, "planes") and len(layouts) == 1 == len(stacks[0].planes):
        planes = np.concatenate([stack.planes for stack in stacks])
        stacks = [stacks[0]._replace(planes=planes, sizes=(len(planes),), axes="I")]
    images = []
    for stack in stacks:
        orientation = int(stack.page.tags.valueof("Orientation", 1))
        values = stack.planes.reshape(*stack.sizes, *stack.planes.shape[1:])
        for plane in split_hyperstack(values, stack.axes + "YXC", mode):
            image = apply_exif_orientation(plane, orientation)
            images.append(image if stack.has_channel_pages else collapse_grey_channels(image))
    return images
