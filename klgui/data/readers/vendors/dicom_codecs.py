"""A pydicom decoder plugin for the JPEG variants that Pillow lacks. pydicom prescribes the name `is_available`."""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder

_JPEG_LS_SYNTAXES = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)


def is_available(_: str) -> bool:
    """Return whether the plugin can decode a transfer syntax that it is registered for."""
    return True


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    """Decode one frame to interleaved little-endian samples."""
    is_jpeg_ls = runner.transfer_syntax in _JPEG_LS_SYNTAXES
    if is_jpeg_ls:
        pixels = imagecodecs.jpegls_decode(encoded)
    else:  # pydicom converts the color space itself
        color_space = "RGB" if runner.samples_per_pixel == 3 else None
        pixels = imagecodecs.jpeg8_decode(encoded, colorspace=color_space, outcolorspace=color_space)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    return bytes(pixels.astype(f"<u{runner.bits_allocated // 8}").tobytes())


for _syntax in (*_JPEG_LS_SYNTAXES, uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit):
    get_decoder(_syntax).add_plugin("imagecodecs", (__name__, decode_frame.__name__))
