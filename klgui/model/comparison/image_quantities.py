"""Measures images: objects, brightness, centre against edge, channel correlation, texture scale and orientation."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import fft, ndimage

from klgui.data.dataset import Dataset
from klgui.model.comparison.object_measurement import (
    ObjectSegmenter,
    choose_segmenter,
    find_edge_pixels,
    measure_object_geometry,
    remove_fragments,
)
from klgui.model.comparison.quantity import Quantity, QuantityKind, QuantitySet, QuantityWording, format_significant
from klgui.runtime.arrays import BoolArray, FloatArray, IntArray, subsample_evenly
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress

_MAX_DETAILED_CHANNEL_COUNT = 6

_AREA = QuantityWording(
    tr("Object area ({unit}²)"),
    tr("Objects are {percent} larger in area"),
    tr("Objects are {percent} smaller in area"),
    True,
)
_COUNT = QuantityWording(
    tr("Objects per image"),
    tr("There are more objects: {value} per image against {control_value}"),
    tr("There are fewer objects: {value} per image against {control_value}"),
)
_FRAGMENT_COUNT = QuantityWording(
    tr("Small fragments per image"),
    tr("There are more small fragments: {value} per image against {control_value}"),
    tr("There are fewer small fragments: {value} per image against {control_value}"),
)
_ASPECT_RATIO = QuantityWording(
    tr("Aspect ratio of objects"),
    tr("Objects are more elongated: aspect ratio {value} against {control_value}"),
    tr("Objects are rounder: aspect ratio {value} against {control_value}"),
    True,
)
_SOLIDITY = QuantityWording(
    tr("Solidity of objects"),
    tr("Objects have a more convex outline: solidity {value} against {control_value}"),
    tr("Objects have a more irregular outline: solidity {value} against {control_value}"),
)
_OBJECT_BRIGHTNESS = QuantityWording(
    tr("Brightness of objects"), tr("Objects are {percent} brighter"), tr("Objects are {percent} darker"), True
)
_BACKGROUND = QuantityWording(
    tr("Brightness of the background"),
    tr("The background is {percent} brighter"),
    tr("The background is {percent} darker"),
    True,
)
_BRIGHTNESS = QuantityWording(
    tr("Mean brightness"), tr("Images are {percent} brighter"), tr("Images are {percent} darker"), True
)
_OBJECT_RADIAL_PROFILE = QuantityWording(
    tr("Edge minus centre of objects, relative"),
    tr("The edge of objects is brighter relative to their centre"),
    tr("The centre of objects is brighter relative to their edge"),
)
_RADIAL_PROFILE = QuantityWording(
    tr("Edge minus centre of the image, relative"),
    tr("The edge of the image is brighter relative to its centre"),
    tr("The centre of the image is brighter relative to its edge"),
)
_CORRELATION = QuantityWording(
    tr("Correlation of {first} and {second}"),
    tr("The correlation of {first} and {second} is higher: r = {value} against {control_value}"),
    tr("The correlation of {first} and {second} is lower: r = {value} against {control_value}"),
)
_TEXTURE = QuantityWording(
    tr("RMS contrast at periods of {range}"),
    tr("Texture with a period of {range} has {percent} more contrast"),
    tr("Texture with a period of {range} has {percent} less contrast"),
    True,
)
_ORIENTATIONS = (
    QuantityWording(
        tr("Vertical (+1) against horizontal (−1) structure"),
        tr("Structures are more vertical"),
        tr("Structures are more horizontal"),
    ),
    QuantityWording(
        tr("Rising (+1) against falling (−1) diagonal structure"),
        tr("More structures rise to the right"),
        tr("More structures fall to the right"),
    ),
)


def create_image_quantities(data: Dataset, indices: IntArray, progress: Progress) -> QuantitySet:
    """Choose the quantities for the images at `indices`. Objects are measured if the images have distinct ones."""
    min_size = int(data.shapes[indices].min())
    measurer = _ImageMeasurer(
        data.channels or ("",),
        data.spacing or 1.0,
        data.unit if data.spacing else tr("px"),
        max(0, min_size.bit_length() - 2),
        choose_segmenter(data, indices, progress),
    )
    return QuantitySet(
        list(measurer.iter_quantities()),
        lambda batch: np.array([list(measurer.iter_values(image.astype(float))) for image in batch]),
    )


@dataclass(frozen=True)
class _ImageMeasurer:
    """`iter_quantities` and `iter_values` yield in the same order."""

    channel_names: tuple[str, ...]
    pixel_size: float
    unit: str
    octave_count: int
    segmenter: ObjectSegmenter | None

    @property
    def _detailed_channels(self) -> list[int]:
        return list(subsample_evenly(np.arange(len(self.channel_names)), _MAX_DETAILED_CHANNEL_COUNT).tolist())

    def iter_quantities(self) -> Iterator[Quantity]:
        wordings = {QuantityKind.BRIGHTNESS: _BRIGHTNESS, QuantityKind.RADIAL_PROFILE: _RADIAL_PROFILE}
        if self.segmenter:
            yield Quantity(QuantityKind.FRAGMENT_COUNT, _FRAGMENT_COUNT)
            yield Quantity(QuantityKind.OBJECT_COUNT, _COUNT)
            yield Quantity(QuantityKind.OBJECT_AREA, _AREA, {"unit": self.unit})
            yield Quantity(QuantityKind.OBJECT_SHAPE, _ASPECT_RATIO)
            yield Quantity(QuantityKind.OBJECT_SHAPE, _SOLIDITY)
            wordings = {
                QuantityKind.BACKGROUND: _BACKGROUND,
                QuantityKind.BRIGHTNESS: _OBJECT_BRIGHTNESS,
                QuantityKind.RADIAL_PROFILE: _OBJECT_RADIAL_PROFILE,
            }
        for kind, wording in wordings.items():
            yield from (Quantity(kind, wording, {}, *channel) for channel in enumerate(self.channel_names))
        for first, second in combinations(self._detailed_channels, 2):
            names = {"first": self.channel_names[first], "second": self.channel_names[second]}
            yield Quantity(QuantityKind.CHANNEL_CORRELATION, _CORRELATION, names)
        for channel in self._detailed_channels:
            for octave in range(self.octave_count):
                low, high = 2 ** (octave + 1) * self.pixel_size, 2 ** (octave + 2) * self.pixel_size
                parameters = {"range": f"{format_significant(low)}–{format_significant(high)} {self.unit}"}
                name = self.channel_names[channel]
                yield Quantity(QuantityKind.TEXTURE, _TEXTURE, parameters, channel, name, (low, high))
        yield from (Quantity(QuantityKind.ORIENTATION, wording) for wording in _ORIENTATIONS)

    def iter_values(self, image: FloatArray) -> Iterator[float]:
        if self.segmenter:
            yield from _iter_object_values(*self.segmenter.segment_image(image), self.pixel_size)
        else:
            rows, columns = (np.abs(np.linspace(-1, 1, size)) for size in image.shape[:2])
            is_edge = np.maximum.outer(rows, columns) > np.sqrt(0.5)
            yield from _iter_brightness_values(image.reshape(is_edge.size, -1), is_edge.ravel())
        planes = np.moveaxis(image, -1, 0)[self._detailed_channels]
        planes -= planes.mean(axis=(1, 2), keepdims=True)
        for first, second in combinations(planes, 2):
            yield _divide_or_nan(np.vdot(first, second), np.linalg.norm(first) * np.linalg.norm(second))
        yield from _measure_octave_contrasts(planes, self.octave_count).ravel().tolist()
        yield from _measure_orientation(planes.mean(axis=0))


def _iter_object_values(image: FloatArray, labels: IntArray, stride: int, pixel_size: float) -> Iterator[float]:
    """Yield the two counts, the area and the shape, then the channels' backgrounds, means and profiles."""
    is_background = labels == 0
    labels, fragment_count = remove_fragments(labels)
    is_object = labels > 0
    yield fragment_count
    if is_background.all() or not is_background.any():
        yield from (float(is_object.any()), *[np.nan] * (3 + 3 * image.shape[2]))
        return
    count, area, *shape_values = measure_object_geometry(labels)
    yield from (count, area * (stride * pixel_size) ** 2, *shape_values)
    yield from np.median(image[is_background], axis=0)
    yield from _iter_brightness_values(image[is_object], find_edge_pixels(labels))


def _iter_brightness_values(pixels: FloatArray, is_edge: BoolArray) -> Iterator[float]:
    """Yield each channel's mean, then each one's edge minus centre as a fraction of its mean magnitude."""
    yield from pixels.mean(axis=0)
    if is_edge.all() or not is_edge.any():
        yield from [np.nan] * pixels.shape[1]
        return
    differences = pixels[is_edge].mean(axis=0) - pixels[~is_edge].mean(axis=0)
    yield from map(_divide_or_nan, differences, np.abs(pixels).mean(axis=0), strict=True)


def _measure_octave_contrasts(planes: FloatArray, octave_count: int) -> FloatArray:
    """Return the RMS (n_planes, octave_count) at periods of 2–4, 4–8, … pixels. The DCT has no wrap-around edge."""
    frequencies = np.hypot.outer(*(np.arange(size) / (2 * size) for size in planes.shape[1:]))
    octaves = np.searchsorted(-(0.5 ** np.arange(2, octave_count + 2)), -frequencies.ravel(), side="right")
    powers = fft.dctn(planes, axes=(1, 2), norm="ortho").reshape(len(planes), -1) ** 2
    sums = np.array([np.bincount(octaves, power, octave_count + 1)[:octave_count] for power in powers])
    return np.asarray(np.sqrt(sums / frequencies.size))


def _measure_orientation(plane: FloatArray) -> tuple[float, float]:
    """Return the two anisotropic components of the structure tensor, as fractions of its trace."""
    dy, dx = ndimage.sobel(plane, 0), ndimage.sobel(plane, 1)
    xx, yy = np.vdot(dx, dx), np.vdot(dy, dy)
    return _divide_or_nan(xx - yy, xx + yy), _divide_or_nan(2 * np.vdot(dx, dy), xx + yy)


def _divide_or_nan(numerator: float | np.floating, denominator: float | np.floating) -> float:
    return float(numerator / denominator) if denominator > 0 else np.nan
