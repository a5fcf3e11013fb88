"""Converts the stored values of a TIFF page to measurements or RGB, as its tags specify."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from klgui.data.readers.pixels import composite_on_white
from klgui.data.sample_operations import get_dtype_full_scale, get_float_dtype
from klgui.runtime.arrays import Array
from klgui.runtime.messages import tr

_ALPHA_SAMPLES = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)
_MIN_OPAQUE_FRACTION = 0.02
_MIN_GREY_RAMP_FRACTION = 0.75
_D50_WHITE = np.array([0.96422, 1, 0.82521], np.float32)
_SRGB_FROM_XYZ_D50 = np.array(
    [[3.1338561, -1.6168667, -0.4906146], [-0.9787684, 1.9161415, 0.0334540], [0.0719453, -0.2289914, 1.4052427]],
    np.float32,
)
# By the number of the function in ImageJ's CurveFitter. The second argument holds the coefficients.
_IMAGEJ_FUNCTIONS: dict[int, Callable[[Array, list[float]], Any]] = {
    **dict.fromkeys(range(4), np.polynomial.polynomial.polyval),
    4: lambda x, c: c[0] * np.exp(c[1] * x),
    5: lambda x, c: c[0] * x ** c[1],
    6: lambda x, c: c[0] * np.log(c[1] * x.clip(0.5)),
    7: lambda x, c: c[3] + (c[0] - c[3]) / (1 + (x / c[2]) ** c[1]),
}


def interpret_values(planes: Array, page: Any, imagej: Mapping[str, Any] | None, notes: list[str]) -> Array:
    """Return the measurements in `planes`, or their RGB colors if they are a picture.

    Parameters
    ----------
    planes : ndarray of shape (n_planes, height, width, n_channels)
    page : tifffile.TiffPage
        The page whose tags describe the planes.
    imagej : mapping or None
        ImageJ's metadata, if the file has it.
    notes : list of str
        Receives a message for each conversion that the user may not expect.
    """
    if imagej is not None and page.samplesperpixel == 1:  # its lookup tables, inverted or not, only affect display
        return _apply_imagej_calibration(planes, imagej, notes)
    if planes.shape[-1] > page.samplesperpixel or _has_measurement_palette(planes, page):
        return planes
    if page.photometric == PHOTOMETRIC.PALETTE and _needs_16_bit_palette(page.colormap):
        return np.asarray(page.colormap.T[planes[..., 0]])
    if _has_alpha_tag(page) and not _is_opacity(planes[..., -1], page):
        notes.append(
            tr(
                "The last channel is tagged as transparency, but holds measurements. It was kept as a channel.",
                code="alpha_kept_as_channel",
            )
        )
        return planes
    planes = apply_photometric(_mask_no_data(planes, page, notes), page, imagej is not None)
    is_decoded_as_rgb = page.compression in _JPEG_COMPRESSIONS and page.planarconfig == PLANARCONFIG.CONTIG
    if planes.shape[-1] == 3 and page.photometric == PHOTOMETRIC.YCBCR and not is_decoded_as_rgb:
        return np.stack([_convert_ycbcr(plane, page) for plane in planes])
    if planes.shape[-1] == 3 and page.photometric in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB):
        return np.stack([_convert_lab(plane, page) for plane in planes])
    return planes


def apply_photometric(planes: Array, page: Any, is_imagej: bool) -> Array:
    """Apply the palette, the transparency, white-is-zero or CMYK, as a viewer does."""
    if planes.shape[-1] > page.samplesperpixel:  # a page for each channel
        return planes
    if page.photometric == PHOTOMETRIC.PALETTE and not is_imagej:
        palette = page.colormap.T
        return np.asarray((palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[planes[..., 0]])
    if _has_alpha_tag(page):
        is_premultiplied = page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA
        planes = np.stack([composite_on_white(plane, is_premultiplied) for plane in planes])
    full_scale = get_dtype_full_scale(planes.dtype)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        is_unsigned = page.dtype.kind == "u" and page.bitspersample > 1
        return np.asarray(planes.dtype.type(2**page.bitspersample - 1 if is_unsigned else full_scale) - planes)
    if page.photometric == PHOTOMETRIC.SEPARATED and planes.shape[-1] == 4:
        return _round_to_dtype((full_scale - planes[..., :3]) * (1 - planes[..., 3:] / full_scale), planes.dtype)
    return planes


def _round_to_dtype(values: Array, dtype: np.dtype[Any]) -> Array:
    return np.asarray(values if dtype.kind == "f" else np.rint(values).clip(0, np.iinfo(dtype).max), dtype=dtype)


def _apply_imagej_calibration(planes: Array, imagej: Mapping[str, Any], notes: list[str]) -> Array:
    if "cf" not in imagej or planes.dtype.name not in ("uint8", "uint16"):
        return planes
    if imagej["cf"] not in _IMAGEJ_FUNCTIONS or "c1" not in imagej:
        notes.append(
            tr(
                "ImageJ's calibration function {number} is not supported, so the values are uncalibrated.",
                code="calibration_not_supported",
                number=imagej["cf"],
            )
        )
        return planes
    coefficients = [float(imagej.get(f"c{index}", 0)) for index in range(5)]
    with np.errstate(all="ignore"):
        table = _IMAGEJ_FUNCTIONS[imagej["cf"]](np.arange(np.iinfo(planes.dtype).max + 1.0), coefficients)
        is_signed = imagej["cf"] == 0 and coefficients[:2] == [-32768, 1]  # how ImageJ stores int16
        return np.asarray(table.astype(np.int16 if is_signed else np.float32)[planes])


def _has_measurement_palette(planes: Array, page: Any) -> bool:
    """Return whether the palette only displays measurements: it has over 8 bits, or is grey with overlay colors."""
    if page.photometric != PHOTOMETRIC.PALETTE or page.bitspersample < 8:
        return False
    if page.bitspersample > 8:
        return True
    palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
    is_on_ramp = (palette == np.arange(palette.shape[1])).all(axis=0)
    return bool(is_on_ramp.mean() >= _MIN_GREY_RAMP_FRACTION and is_on_ramp[planes[0, ::4, ::4]].mean() > 0.5)


def _needs_16_bit_palette(colormap: Array) -> bool:
    """Return whether the palette is a ramp so fine that 8 bits would merge most of its levels."""
    levels = colormap.max(axis=0)
    return bool(levels.max() > 255 and 2 * len(np.unique(levels >> 8)) <= len(np.unique(levels)))


def _has_alpha_tag(page: Any) -> bool:
    return len(page.extrasamples) == 1 and page.extrasamples[0] in _ALPHA_SAMPLES


def _is_opacity(alpha: Array, page: Any) -> bool:
    """Return whether a channel is uniform, or mostly opaque or transparent. Writers tag any fourth channel as alpha."""
    if page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA or alpha.min() == alpha.max():
        return True
    opaque_fraction = np.mean(alpha == get_dtype_full_scale(alpha.dtype))
    return bool(opaque_fraction >= _MIN_OPAQUE_FRACTION and opaque_fraction + np.mean(alpha == 0) > 0.5)


def _mask_no_data(planes: Array, page: Any, notes: list[str]) -> Array:
    text = page.tags.valueof("GDAL_NODATA")
    if not text or page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) or _has_alpha_tag(page):
        return planes
    with np.errstate(over="ignore"):
        is_missing = planes == (value := float(str(text).replace(",", ".")))
    if not is_missing.any():
        return planes
    notes.append(
        tr("Pixels with the no-data value {value:g} were read as missing.", code="no_data_pixels", value=value)
    )
    return np.where(is_missing, np.nan, planes.astype(get_float_dtype(planes.dtype)))


def _read_rationals(page: Any, tag_name: str, default: tuple[float, ...]) -> Array:
    values = page.tags.valueof(tag_name, ())
    return np.array(np.divide(values[::2], values[1::2]) if len(values) == 2 * len(default) else default, np.float32)


def _convert_ycbcr(plane: Array, page: Any) -> Array:
    """Convert to RGB by section 21 of the TIFF 6.0 specification."""
    white = get_dtype_full_scale(plane.dtype)
    middle = (white + 1) / 2
    red_weight, green_weight, blue_weight = _read_rationals(page, "YCbCrCoefficients", (0.299, 0.587, 0.114))
    limits = _read_rationals(page, "ReferenceBlackWhite", (0, white, middle, white, middle, white))
    scaled = (plane - limits[::2]) * (
        np.array([white, middle - 1, middle - 1], np.float32) / (limits[1::2] - limits[::2])
    )
    luma = scaled[..., 0]
    red, blue = luma + scaled[..., 2] * (2 - 2 * red_weight), luma + scaled[..., 1] * (2 - 2 * blue_weight)
    green = (luma - red_weight * red - blue_weight * blue) / green_weight
    return _round_to_dtype(np.dstack([red, green, blue]), plane.dtype)


def _convert_lab(plane: Array, page: Any) -> Array:
    """Convert L*a*b* with a D50 white point to sRGB."""
    dtype = plane.dtype if plane.dtype.kind == "f" else np.dtype(f"u{plane.itemsize}")
    white = get_dtype_full_scale(dtype)
    lightness, chroma = plane[..., 0], plane[..., 1:]
    if dtype.kind == "u":
        is_signed = page.photometric == PHOTOMETRIC.CIELAB
        chroma = chroma.astype(f"i{plane.itemsize}") if is_signed else chroma - np.float32((white + 1) / 2)
        lightness, chroma = lightness.astype(dtype) * np.float32(100 / white), chroma * np.float32(256 / (white + 1))
    y = (lightness + 16) / 116
    roots = np.dstack([y + chroma[..., 0] / 500, y, y - chroma[..., 1] / 200])
    xyz = np.where(roots > 6 / 29, roots**3, (roots - 4 / 29) * (108 / 841)) * _D50_WHITE
    linear = (xyz @ _SRGB_FROM_XYZ_D50.T).clip(0, 1)
    rgb = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return _round_to_dtype(rgb * white, dtype)
