import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import wavfile

from klgui import InputError, load


def encode_wav(encoding, channel_count, data, declared_size=None):
    fields = struct.pack("<IHHIIHH", 16, encoding, channel_count, 8000, 8000 * channel_count, channel_count, 8)
    body = b"WAVEfmt " + fields + b"data" + struct.pack("<I", declared_size or len(data)) + data
    return b"RIFF" + struct.pack("<I", len(body)) + body


@pytest.mark.parametrize(
    ("encoding", "codes", "expected"),
    [(7, [0x00, 0x80, 0xFF, 0xEF], [-32124, 32124, 0, 132]), (6, [0x2A, 0xAA, 0xD5, 0x45], [-32256, 32256, 8, -264])],
)
@pytest.mark.parametrize("channel_count", [1, 2])
def test_g711_values(encoding, codes, expected, channel_count, write_file):
    data = load(write_file("a.wav", encode_wav(encoding, channel_count, bytes(codes))))
    assert (data.channel_count, data.spacing) == (channel_count, 1 / 8000)
    assert_array_equal(data.sample(0).ravel() * 32768, expected)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_truncated_wav_raises(dtype, tmp_path):
    wavfile.write(path := tmp_path / "a.wav", 8000, np.ones(400, dtype))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="ends before its data"):
        load(path)


def test_wav_from_pipe_has_no_size(write_file):
    assert len(load(write_file("a.wav", encode_wav(7, 1, bytes(50), 0xFFFFFFFF))).sample(0)) == 50
