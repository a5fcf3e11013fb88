"""Microscope formats: Nikon ND2, Zeiss CZI and Leica LIF."""

import struct
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from klgui.data.file_samples import AmbiguousInputError, FileSamples
from klgui.data.kinds import DataKind
from klgui.data.labels import make_unique_names
from klgui.data.options import LoadOptions
from klgui.data.readers.pixels import check_image_size
from klgui.data.readers.stacks import split_hyperstack
from klgui.data.readers.vendors.blocks import find_largest_group, require_equal_layouts, select_blocks
from klgui.data.readers.vendors.errors import TruncatedFileError, require_file_size
from klgui.data.sample_operations import make_channel_names
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.extras import format_install_command
from klgui.runtime.messages import tr

_ND2_MAGIC = b"\xda\xce\xbe\x0a"
_ND2_CHUNK_MAP_SIGNATURE = b"ND2 CHUNK MAP SIGNATURE 0000001!"
_CZI_SEGMENT_HEADER = struct.Struct("<16sqq")


@dataclass(frozen=True)
class _Series:
    """A multidimensional image whose pixels have not been read yet."""

    sizes: Mapping[str, int]
    """By axis name, in the order of the array's axes."""
    dtype: np.dtype[Any]
    channel_names: tuple[str, ...]
    pixel_size: float | None
    """In µm."""
    read_pixels: Callable[[], Array]

    @property
    def layout(self) -> tuple[object, ...]:
        """Equal for series that can be samples of one data set. Image sizes and plane counts may differ."""
        return tuple(self.sizes), self.sizes.get("C"), self.channel_names, self.dtype


def read_nd2(path: Path, options: LoadOptions) -> FileSamples:
    """Read the planes of every position and time point of an ND2 file."""
    try:
        import nd2
    except ModuleNotFoundError:
        # AmbiguousInputError also aborts loading a directory, where other errors only skip the file.
        raise AmbiguousInputError(
            "Nikon ND2 files need the instruments extra. Install it with: {command}",
            code="extra_not_installed",
            command=format_install_command("instruments"),
        ) from None

    with path.open("rb") as stream:
        # The library substitutes zeros for the frames that a truncated file lacks.
        is_modern = stream.read(len(_ND2_MAGIC)) == _ND2_MAGIC
        stream.seek(max(0, path.stat().st_size - len(_ND2_CHUNK_MAP_SIGNATURE) - 8))
        if is_modern and not stream.read().startswith(_ND2_CHUNK_MAP_SIGNATURE):
            raise TruncatedFileError
    with nd2.ND2File(path) as file:
        channels = (file.metadata.channels or []) if is_modern else []
        is_calibrated = channels and channels[0].volume.axesCalibrated[0]
        names = tuple(channel.channel.name for channel in channels)
        series = _Series(file.sizes, file.dtype, names, file.voxel_size().x if is_calibrated else None, file.asarray)
        return _read_series([("image", series)], options.replace_options(variable=None))


def read_czi(path: Path, options: LoadOptions) -> FileSamples:
    """Read the scenes of a CZI file at full resolution, with mosaic tiles stitched."""
    from czifile import CziFile

    with path.open("rb") as stream, CziFile(stream) as file:
        header = file.header
        for offset in (header.directory_position, header.metadata_position, header.attachment_directory_position):
            require_file_size(path, offset + _CZI_SEGMENT_HEADER.size)
            stream.seek(offset)
            _, _, used_size = _CZI_SEGMENT_HEADER.unpack(stream.read(_CZI_SEGMENT_HEADER.size))
            require_file_size(path, offset + _CZI_SEGMENT_HEADER.size + used_size)
        return _read_series(
            [(scene.name or "image", _describe_scene(scene)) for scene in file.scenes.values()], options
        )


def _describe_scene(scene: Any) -> _Series:
    return _Series(scene.sizes, scene.dtype, tuple(scene.channels), scene.mpp and scene.mpp[0], scene.asarray)


def read_lif(path: Path, options: LoadOptions) -> FileSamples:
    """Read the series of a LIF file that have the most frequent axes and channels. `variable` selects others."""
    from liffile import LifFile

    with LifFile(path) as file:
        # The library stops at the first incomplete memory block.
        for memory in file.xml_element.iterfind(".//Element/Memory"):
            if int(memory.get("Size", 0)) and memory.get("MemoryBlockID") not in file.memory_blocks:
                raise TruncatedFileError
        require_file_size(path, max((block.offset + block.size for block in file.memory_blocks.values()), default=0))
        images = [image for image in file.images if not image.is_flim]
        return _read_series([(image.path, _describe_lif_image(image)) for image in images], options)


def _describe_lif_image(image: Any) -> _Series:
    x_metres = image.coords.get("X", ())
    pixel_size = 1e6 * abs(float(x_metres[1] - x_metres[0])) if len(x_metres) > 1 else None
    return _Series(image.sizes, image.dtype, tuple(map(str, image.coords.get("C", ()))), pixel_size, image.asarray)


def _read_series(named_series: Iterable[tuple[str, _Series]], options: LoadOptions) -> FileSamples:
    """Select among the series, and split each into samples as the `stack` option specifies."""
    pairs = [(name, series) for name, series in named_series if {"X", "Y"} <= series.sizes.keys()]
    if not pairs:
        raise InputError("it holds no two-dimensional image.", code="no_image")
    series_by_name = dict(zip(make_unique_names(name for name, _ in pairs), (item for _, item in pairs), strict=True))
    layouts = {name: series.layout for name, series in series_by_name.items()}
    selection = select_blocks(list(layouts), find_largest_group(layouts), options.variable)
    require_equal_layouts({name: layout[1:] for name, layout in layouts.items()}, selection.names)
    selected = [series_by_name[name] for name in selection.names]
    byte_count = sum(prod(series.sizes.values()) * series.dtype.itemsize for series in selected)
    samples: list[Array] = []
    for series in selected:
        check_image_size(series.sizes["Y"], series.sizes["X"], 2 * byte_count)
        if series.dtype.kind == "c":
            raise InputError("it holds complex numbers. Save their magnitude.", code="complex_image")
        axes = "".join(axis if len(axis) == 1 else "Q" for axis in series.sizes)
        images = np.ascontiguousarray(split_hyperstack(series.read_pixels(), axes, options.stack))
        samples.extend(images[..., 0] if images.shape[-1] == 1 else images)
    first = selected[0]
    channel_count = first.sizes.get("C", 1) * first.sizes.get("S", 1)
    channels = make_channel_names(channel_count, is_color="S" in first.sizes)
    if len(first.channel_names) == channel_count > 1 and all(first.channel_names) and "S" not in first.sizes:
        channels = tuple(make_unique_names(first.channel_names))
    pixel_sizes = [series.pixel_size or 0 for series in selected]
    is_uniform = max(pixel_sizes) <= 1.01 * min(pixel_sizes)
    pixel_size = first.pixel_size if is_uniform else None
    ambiguity = tr(
        "Pixel sizes differ, from {low:.3g} to {high:.3g} µm.",
        code="pixel_sizes_differ",
        low=min(pixel_sizes),
        high=max(pixel_sizes),
    )
    contents = FileSamples(
        DataKind.IMAGES,
        samples,
        channels,
        spacing=pixel_size,
        unit="µm" if pixel_size else "",
        ambiguities=() if is_uniform else (ambiguity,),
    )
    return selection.annotate_samples(contents)
