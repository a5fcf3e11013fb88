import struct

import numpy as np
import pytest

import klgui

AXIS = np.linspace(1800, 600, 25)


def encode_spc(spectra, axis=AXIS):
    """Return a multifile with 32-bit fixed-point values."""
    header = struct.pack("<BBBbIddIB", 0x04, 0x4B, 0, 0, len(axis), axis[0], axis[-1], len(spectra), 13)
    subfiles = [struct.pack("<Bb30x", 0, 30) + (4 * values).astype("<i4").tobytes() for values in spectra]
    return header.ljust(512, b"\0") + b"".join(subfiles)


def encode_wdf(spectra):
    def encode_block(name, payload):
        return struct.pack("<4sIQ", name, 1, 16 + len(payload)) + payload

    header = struct.pack("<44xIQQIII", len(AXIS), len(spectra) + 1, len(spectra), 1, 1, len(AXIS))
    values = np.vstack([spectra, np.zeros(len(AXIS))]).astype("<f4")  # the last spectrum was not collected
    x_list = struct.pack("<II", 1, 1) + AXIS.astype("<f4").tobytes()
    blocks = {b"WDF1": header.ljust(496, b"\0"), b"DATA": values.tobytes(), b"XLST": x_list}
    return b"".join(encode_block(*item) for item in blocks.items())


def encode_opus(values_by_type):
    status = b"NPT\0" + struct.pack("<HHi", 0, 2, len(AXIS)) + b"DXU\0" + struct.pack("<HH4s", 3, 2, b"WN")
    blocks = []
    for block_type, values in values_by_type.items():
        numbers = {b"FXV": AXIS[0], b"LXV": AXIS[-1], b"CSF": 1, b"MNY": values.min(), b"MXY": values.max()}
        parameters = b"".join(struct.pack("<4sHHd", key, 1, 4, value) for key, value in numbers.items())
        blocks += [(block_type, values.astype("<f4").tobytes())]
        blocks += [(block_type | 0x10, status + parameters + b"END".ljust(8, b"\0"))]
    directory, offset = b"", 24 + 12 * len(blocks)
    for block_type, payload in blocks:
        directory += struct.pack("<3i", block_type, len(payload) // 4, offset)
        offset += len(payload)
    header = b"\n\n\xfe\xfe" + struct.pack("<d3i", 920622, 24, len(blocks), len(blocks))
    return header + directory + b"".join(payload for _, payload in blocks)


ABSORBANCE, TRANSMITTANCE, REFERENCE = 0x100F, 0x140F, 0x040B
ENCODERS = {
    "spc": ("SPC", encode_spc),
    "wdf": ("WDF", encode_wdf),
    "12": ("OPUS", lambda spectra: encode_opus({ABSORBANCE: spectra[0]})),
}


@pytest.fixture
def spectra(rng):
    return rng.integers(0, 1000, (4, len(AXIS))) / 4


@pytest.mark.parametrize("suffix", ["spc", "wdf"])
def test_each_spectrum_is_a_sample(write_file, stack_samples, spectra, suffix):
    data = klgui.load(write_file(f"a.{suffix}", ENCODERS[suffix][1](spectra)))
    np.testing.assert_array_equal(stack_samples(data), spectra)


@pytest.mark.parametrize("suffix", ENCODERS)
def test_class_directories(tmp_path, write_file, stack_samples, spectra, suffix):
    for index, values in enumerate(spectra):
        write_file(f"{'ab'[index // 2]}/{index}.{suffix}", ENCODERS[suffix][1]([values]))
    data = klgui.load(tmp_path)
    np.testing.assert_array_equal(stack_samples(data), spectra)
    assert (data.labels, data.unit, data.axis.tolist()) == (list("aabb"), "cm-1", AXIS.tolist())


@pytest.mark.parametrize("suffix", ENCODERS)
def test_truncated_file_is_rejected(write_file, assert_truncation_rejected, spectra, suffix):
    name, encode = ENCODERS[suffix]
    assert_truncation_rejected(write_file(f"a.{suffix}", encode(spectra)), name)


def test_opus_prefers_processed_block(write_file, get_load_error, spectra):
    path = write_file("a.0", encode_opus({ABSORBANCE: spectra[0], REFERENCE: spectra[1]}))
    data = klgui.load(path)
    assert data.sample(0).tolist() == spectra[0].tolist() and data.ambiguities[0].code == "blocks_omitted"
    assert klgui.load(path, variable="rf").sample(0).tolist() == spectra[1].tolist()
    assert get_load_error(path, variable="r").code == "variable_not_found"


def test_wdf_block_size_zero_is_rejected(write_file, get_load_error, spectra):
    content = bytearray(encode_wdf(spectra))
    content[520:528] = bytes(8)
    assert "byte 512" in str(get_load_error(write_file("a.wdf", bytes(content))))


def test_opus_files_of_different_quantities_are_reported(tmp_path, write_file, spectra):
    write_file("a/1.0", encode_opus({ABSORBANCE: spectra[0]}))
    write_file("b/1.1", encode_opus({TRANSMITTANCE: spectra[1]}))
    data = klgui.load(tmp_path)
    assert [item.code for item in data.ambiguities] == ["units_differ"]
    assert len(set(data.file_attributes["format"])) == 1


def test_multifiles_with_different_axes_are_aligned(tmp_path, write_file, stack_samples):
    for label, axis in (("a", AXIS), ("b", AXIS - 50)):
        write_file(f"{label}/1.spc", encode_spc([axis, 2 * axis], axis))
    np.testing.assert_allclose(stack_samples(klgui.load(tmp_path)), [AXIS[1:], 2 * AXIS[1:]] * 2)
