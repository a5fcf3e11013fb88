"""WAV recordings, scaled to −1..1 whatever their bit depth."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from klgui.data.file_samples import FileSamples, make_truncation_error
from klgui.data.kinds import DataKind
from klgui.data.options import LoadOptions
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.memory import require_memory
from klgui.runtime.messages import tr

_A_LAW, _MU_LAW, _EXTENSIBLE = 6, 7, 0xFFFE
# The data sizes that writers leave in the header when their output is a pipe.
_UNKNOWN_SIZES = (0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000)


def read_wav(path: Path, _: LoadOptions) -> FileSamples:
    """Read a PCM, floating-point, μ-law or A-law recording as one float32 signal."""
    from scipy.io import wavfile

    require_memory(7 * path.stat().st_size, tr("Reading the file"), tr("Split it into shorter recordings."))
    with path.open("rb") as file:
        encoding, channel_count, rate, byte_count = _seek_data_chunk(file)
        if encoding in (_A_LAW, _MU_LAW):
            codes = np.frombuffer(file.read(byte_count), np.uint8)
            stored = _build_g711_table(encoding)[codes].reshape((-1, channel_count) if channel_count > 1 else -1)
        else:
            file.seek(0)
            rate, stored = wavfile.read(file)
    if len(stored) < 2:
        raise InputError("it holds no sound.", code="no_signal")
    values = stored.astype(np.float32)
    if stored.dtype.kind != "f":
        half_range = 2.0 ** (8 * stored.dtype.itemsize - 1)
        values -= half_range if stored.dtype.kind == "u" else 0
        values /= half_range
    attributes = {"format": "wav", "dtype": {_A_LAW: "a-law", _MU_LAW: "mu-law"}.get(encoding, stored.dtype.name)}
    return FileSamples(DataKind.SIGNALS, [values], spacing=1 / rate, unit="s", attributes=attributes)


def _seek_data_chunk(file: BinaryIO) -> tuple[int, int, int, int]:
    """Return the format tag, the channel count, the rate and the size of the data. SciPy only warns of truncation."""
    header = file.read(12)
    if header[8:] != b"WAVE":
        raise ValueError("no WAVE header")
    byte_order = ">" if header.startswith(b"RIFX") else "<"
    encoding = channel_count = rate = rf64_size = 0
    while len(chunk_header := file.read(8)) == 8:
        name, size = struct.unpack(f"{byte_order}4sI", chunk_header)
        start = file.tell()
        if name == b"data":
            size, available_size = rf64_size or size, os.fstat(file.fileno()).st_size - start
            if size > available_size and size not in _UNKNOWN_SIZES:
                break
            return encoding, channel_count, rate, min(size, available_size)
        if name == b"fmt ":
            encoding, channel_count, rate = struct.unpack_from(f"{byte_order}HHI", fields := file.read(40))
            encoding = struct.unpack_from(f"{byte_order}I", fields, 24)[0] if encoding == _EXTENSIBLE else encoding
        elif name == b"ds64":
            (rf64_size,) = struct.unpack("<8xQ", file.read(16))
        file.seek(start + size + size % 2)
    raise make_truncation_error()


def _build_g711_table(encoding: int) -> Array:
    """Return the 16-bit value of each byte, by ITU-T G.711."""
    codes = np.arange(256) ^ (0xFF if encoding == _MU_LAW else 0xD5)
    exponents, mantissas = codes >> 4 & 7, codes & 15
    if encoding == _MU_LAW:
        magnitudes = ((8 * mantissas + 132) << exponents) - 132
    else:
        magnitudes = np.where(exponents, (8 * mantissas + 132) << exponents, 16 * mantissas + 8)
    return np.asarray(np.where(codes & 0x80, -magnitudes, magnitudes), dtype=np.int16)
