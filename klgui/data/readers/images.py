"""PNG, JPEG, BMP, GIF, WebP and PGM/PPM, distinguished by their signatures."""

import io
import logging
import re
import struct
from collections.abc import Callable
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image, ImageSequence

from klgui.data.file_samples import FileSamples
from klgui.data.kinds import DataKind
from klgui.data.options import LoadOptions
from klgui.data.readers.pixels import (
    apply_exif_orientation,
    check_image_size,
    collapse_grey_channels,
    composite_on_white,
)
from klgui.data.readers.stacks import split_hyperstack
from klgui.data.readers.tiff import read_tiff
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError

Image.MAX_IMAGE_PIXELS = None  # check_image_size enforces a higher limit, which admits mosaics

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # libpng warns of every interlaced file

_EXIF_ORIENTATION = 0x0112
_EXIF_DATE = re.compile(rb"([12]\d{3}:\d\d:\d\d) \d\d:\d\d:\d\d")
_EXIF_SEARCH_BYTES = 2**12
_JPEG_FRAME_MARKERS = {0xC0, 0xC1, 0xC2}
_TIFF_SIGNATURE = re.compile(rb"II[*+]\0|MM\0[*+]")
_PNM_SEPARATOR = rb"(?:\s|#[^\r\n]*[\r\n])+"
_PNM_HEADER = re.compile(rb"P([2356])%b(\d+)%b(\d+)%b(\d+)\s" % (_PNM_SEPARATOR, _PNM_SEPARATOR, _PNM_SEPARATOR))
_PILLOW_FORMATS = ("BMP", "GIF", "JPEG", "PPM", "WEBP")
_SIGNATURE_BYTES = 16


def is_image(path: Path) -> bool:
    """Return whether the file starts with the signature of a supported image format."""
    try:
        with path.open("rb") as file:
            head = file.read(_SIGNATURE_BYTES)
    except OSError:
        return False
    return bool(_TIFF_SIGNATURE.match(head) or _find_decoder(head))


def read_image(path: Path, options: LoadOptions) -> FileSamples:
    """Read each frame or page of an image file as a sample, in its stored bit depth, or apply `options.stack`."""
    with io.FileIO(path) as file:
        head = file.read(_SIGNATURE_BYTES)
        if _TIFF_SIGNATURE.match(head):
            return read_tiff(path, options.stack, options.use_metadata is not False)
        if not (decoder := _find_decoder(head)):
            raise InputError(
                "it is not a TIFF, PNG, JPEG, BMP, GIF, WebP or PGM/PPM image. Save it as one.",
                code="unknown_image_format",
            )
        encoded = head + file.readall()
    format_name, decode = decoder
    frames = decode(encoded)
    if options.stack not in (None, "planes"):
        # The first frame of a GIF may be grey, and later ones RGB.
        values = np.stack(np.broadcast_arrays(*map(np.atleast_3d, frames)))
        frames = list(split_hyperstack(values, "IYXC", options.stack))
    pnm_header = _PNM_HEADER.match(encoded)
    return FileSamples(
        DataKind.IMAGES,
        [collapse_grey_channels(frame) for frame in frames],
        significant_bits=int(pnm_header[4]).bit_length() if pnm_header else None,
        attributes={"format": format_name, "date": _find_exif_date(encoded) if format_name == "jpeg" else ""},
    )


def _find_exif_date(encoded: bytes) -> str:
    """Return the earliest date in a JPEG's EXIF segment, which is that of the exposure, without parsing the tags."""
    if (start := encoded.find(b"Exif\0", 0, _EXIF_SEARCH_BYTES)) < 0:
        return ""
    dates = _EXIF_DATE.findall(encoded, start, start + _EXIF_SEARCH_BYTES)
    return str(min(dates, default=b"").decode().replace(":", "-"))


def _decode_png(encoded: bytes) -> list[Array]:
    """Decode with libpng, since Pillow reduces 16-bit color to 8 bits."""
    width, height, bit_depth = struct.unpack_from(">IIB", encoded, 16)
    check_image_size(height, width, height * width * (8 if bit_depth > 8 else 4))
    image = imagecodecs.png_decode(encoded)
    if image.ndim == 3 and image.shape[2] in (2, 4):
        image = composite_on_white(image)
    return [apply_exif_orientation(image, _read_orientation(encoded)) if b"eXIf" in encoded else image]


def _decode_jpeg(encoded: bytes) -> list[Array]:
    """Decode common JPEG variants directly, which is faster and releases the GIL, and the others with Pillow."""
    offset = 2
    while (
        encoded[offset] == 0xFF
        and encoded[offset + 1] not in _JPEG_FRAME_MARKERS
        and encoded[offset + 1] not in (0xDA, 0xFF)
    ):
        offset += 2 + int.from_bytes(encoded[offset + 2 : offset + 4])
    height, width, channel_count = struct.unpack_from(">HHB", encoded, offset + 5)
    # The direct decoder would fill the rest of a truncated file with grey.
    if (
        encoded[offset + 1] not in _JPEG_FRAME_MARKERS
        or channel_count not in (1, 3)
        or not encoded.endswith(b"\xff\xd9")
    ):
        return _decode_with_pillow(encoded)[:1]
    check_image_size(height, width, height * width * channel_count)
    image = imagecodecs.jpeg8_decode(encoded)
    return [
        apply_exif_orientation(image, _read_orientation(encoded)) if encoded.find(b"Exif\0", 0, offset) > 0 else image
    ]


def _decode_pnm(encoded: bytes) -> list[Array]:
    """Decode PGM and PPM directly, since Pillow rescales 12-bit values and reduces 16-bit color to 8 bits."""
    if not (head := _PNM_HEADER.match(encoded)):
        return _decode_with_pillow(encoded)
    variant, width, height, max_value = map(int, head.groups())
    shape = (height, width, 3 if variant in (3, 6) else 1)
    dtype = np.dtype(np.uint16 if max_value > 255 else np.uint8)
    if variant in (2, 3):
        stored = np.fromstring(re.sub(rb"#.*", b"", encoded[head.end() :]), dtype, sep=" ")
    else:
        stored = np.frombuffer(encoded, dtype.newbyteorder(">"), height * width * shape[2], head.end())
    return [stored.astype(dtype).reshape(shape)]


def _decode_bmp(encoded: bytes) -> list[Array]:
    pixel_offset, header_size, width, height, _, bit_depth, compression = struct.unpack_from("<IIiiHHI", encoded, 10)
    if (
        header_size < 40
        or (bit_depth, compression) != (24, 0)
        or not 0 < 3 * width * height <= len(encoded) - pixel_offset
    ):
        return _decode_with_pillow(encoded)
    return [imagecodecs.bmp_decode(encoded)]


def _decode_with_pillow(encoded: bytes) -> list[Array]:
    with Image.open(io.BytesIO(encoded), formats=_PILLOW_FORMATS) as image:
        width, height = image.size
        check_image_size(height, width, height * width * 8 * getattr(image, "n_frames", 1))
        orientation = image.getexif().get(_EXIF_ORIENTATION, 1)
        return [apply_exif_orientation(_convert_frame(frame), orientation) for frame in ImageSequence.Iterator(image)]


def _convert_frame(image: Image.Image) -> Array:
    if image.has_transparency_data:
        return composite_on_white(np.asarray(image.convert("RGBA")))
    return np.asarray(image if image.mode in ("L", "RGB", "I;16", "F") else image.convert("RGB"))


def _read_orientation(encoded: bytes) -> int:
    with Image.open(io.BytesIO(encoded)) as image:
        return int(image.getexif().get(_EXIF_ORIENTATION, 1))


_DECODERS = (
    (re.compile(rb"\xff\xd8\xff"), "jpeg", _decode_jpeg),
    (re.compile(rb"\x89PNG"), "png", _decode_png),
    (re.compile(rb"P[1-6]\s+[\d#]"), "pnm", _decode_pnm),
    (re.compile(rb"BM.{11}\0", re.DOTALL), "bmp", _decode_bmp),
    (re.compile(rb"GIF8[79]a"), "gif", _decode_with_pillow),
    (re.compile(rb"RIFF....WEBP", re.DOTALL), "webp", _decode_with_pillow),
)


def _find_decoder(head: bytes) -> tuple[str, Callable[[bytes], list[Array]]] | None:
    return next(((name, decode) for signature, name, decode in _DECODERS if signature.match(head)), None)
