"""The filters of the image statistics: their codes, titles and taps."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pywt

from klgui.core.packets.nodes import FrequencyBand
from klgui.runtime.arrays import FloatArray
from klgui.runtime.messages import tr

_LOW, _MIDDLE, _HIGH = (0.0, 0.25), (0.125, 0.375), (0.25, 0.5)
_ANY = (0.0, 0.5)
_OBLIQUE_BAND = ((0.0, 0.375), (0.0, 0.375))


@dataclass(frozen=True)
class ImageFilter:
    """The description of one filter."""

    title: str
    band: FrequencyBand
    """At the finest scale. A combined filter has the bounding box of its components."""
    is_isotropic: bool = False
    """Flips and 90° rotations of the image only move its response."""
    is_signed: bool = True


# In the order in which the kernel writes them.
FILTERS = {
    "a": ImageFilter(tr("brightness"), (_LOW, _LOW), is_isotropic=True),
    "h": ImageFilter(tr("horizontal edges"), (_MIDDLE, _LOW)),
    "v": ImageFilter(tr("vertical edges"), (_LOW, _MIDDLE)),
    "r": ImageFilter(tr("rising edges"), _OBLIQUE_BAND),
    "f": ImageFilter(tr("falling edges"), _OBLIQUE_BAND),
    "hh": ImageFilter(tr("horizontal lines"), (_HIGH, _LOW)),
    "vv": ImageFilter(tr("vertical lines"), (_LOW, _HIGH)),
    "rr": ImageFilter(tr("rising lines"), (_ANY, _ANY)),
    "ff": ImageFilter(tr("falling lines"), (_ANY, _ANY)),
    "dd": ImageFilter(tr("speckle"), (_HIGH, _HIGH), is_isotropic=True),
    "spots": ImageFilter(tr("spots"), (_ANY, _ANY), is_isotropic=True),
    "edges": ImageFilter(tr("edges at any angle"), _OBLIQUE_BAND, is_isotropic=True, is_signed=False),
    "lines": ImageFilter(tr("lines at any angle"), (_ANY, _ANY), is_isotropic=True, is_signed=False),
    "ridges": ImageFilter(tr("bright ridges"), (_ANY, _ANY), is_isotropic=True),
    "valleys": ImageFilter(tr("dark valleys"), (_ANY, _ANY), is_isotropic=True),
}
FILTER_INDICES = {code: index for index, code in enumerate(FILTERS)}

ALIGNED_EDGES_CODE = "aligned"
"""Edges that agree in direction with their neighbours. It exists only as an envelope."""
NODE_FILTERS = FILTERS | {
    ALIGNED_EDGES_CODE: ImageFilter(tr("parallel edges"), FILTERS["edges"].band, is_isotropic=True, is_signed=False)
}
ENVELOPE_CODES = (ALIGNED_EDGES_CODE, "h", "v", "r", "f", "spots", "edges", "lines")
"""The nodes whose magnitude is smoothed and filtered again."""

WEIGHT_TITLES = {
    "dark": tr("dark parts"),
    "bright": tr("bright parts"),
    "edges": tr("the strongest edges"),
    "ridges": tr("the brightest ridges"),
    "valleys": tr("the darkest valleys"),
    "contrast": tr("local contrast"),
}
"""The maps that can multiply a response before it is pooled, by key, in the order in which the kernel writes them."""


@cache
def compute_filter_taps(wavelet: str) -> FloatArray:
    """Compute the smoothing, edge and line filters: two steps of the wavelet, with their phase removed.

    Returns
    -------
    float32 ndarray of shape (3, 2 · radius + 1)

    Notes
    -----
    With L and H the magnitude responses of the wavelet's filters divided by √2, the three responses are L², −2iLH
    and 4H². The taps are symmetric or antisymmetric, so a flipped image gives flipped responses.
    """
    filter_bank = pywt.Wavelet(wavelet)
    low, high = (np.abs(np.fft.rfft(taps, 4096)) / np.sqrt(2) for taps in (filter_bank.dec_lo, filter_bank.dec_hi))
    radius = filter_bank.dec_len - 1
    taps = np.fft.irfft([low * low, -2j * low * high, 4 * high * high])[:, np.arange(-radius, radius + 1)]
    taps = (taps + taps[:, ::-1] * [[1], [-1], [1]]) / 2
    taps[2, radius] -= taps[2].sum()  # some wavelets leak a little of the mean
    return np.ascontiguousarray(taps, np.float32)
