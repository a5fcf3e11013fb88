import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

import klgui
from klgui.data.readers.matlab import read_matlab

LABELS = ["oak", "érable", "oak", "érable", "", "oak"]


def test_hdf5_groups_text_and_attributes(tmp_path, rng, stack_samples, assert_truncation_rejected):
    spectra = rng.random((6, 40))
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["run/spectra"], file["run/labels"], file["run/dark"] = spectra, LABELS, spectra / 2
        file["run"].attrs["wavelength"] = np.arange(400, 440)
        file["run/parent"], file["external"] = file["/"], h5py.ExternalLink("other.h5", "/")
    data = klgui.load(path)
    assert data.labels == [label or None for label in LABELS] and data.axis[0] == 400
    np.testing.assert_array_equal(stack_samples(data), spectra)
    np.testing.assert_array_equal(stack_samples(klgui.load(path, variable="dark")), spectra / 2)
    assert_truncation_rejected(path, "HDF5")


def test_hdf5_class_directories(tmp_path, rng):
    for label in "ab":
        (tmp_path / label).mkdir()
        with h5py.File(tmp_path / label / "1.hdf5", "w") as file:
            file["wavenumber"], file["intensity"] = np.arange(900, 860, -1), rng.random(40)
    data = klgui.load(tmp_path)
    assert (data.labels, data.axis[0], data.sample(0).max() < 1) == (["a", "b"], 900, True)


def write_mat73(path, matlab_class, properties):
    """Write X, and an object y whose `properties` map names to arrays or to lists of text."""
    with h5py.File(path, "w", userblock_size=512) as file:

        def write_variable(name, values, class_name):
            file[name] = values
            file[name].attrs["MATLAB_class"] = np.bytes_(class_name)
            return file[name].ref

        def write_cell(name, value):
            if isinstance(value, str):
                return write_variable(name, np.array([[ord(letter)] for letter in value], "u2"), "char")
            if isinstance(value, list):
                references = [write_cell(f"{name}_{index}", item) for index, item in enumerate(value)]
                return write_variable(name, np.array([references], h5py.ref_dtype), "cell")
            return write_variable(name, value[:, None], value.dtype.name)

        names = "\0".join([*properties, matlab_class]).encode().ljust(64, b"\0")
        triples = [word for index in range(len(properties)) for word in (index + 1, 1, index)]
        blocks = [0, 0, len(properties), *triples, *[0] * ((len(triples) + 1) % 2)]
        is_string = matlab_class == "string"
        regions = [[0] * 5 + [len(properties) + 1, 0, 0], blocks if is_string else []]
        regions += [[0] * 6 + [1, 0, 0, int(is_string), int(not is_string), 1], [] if is_string else blocks]
        offsets = 104 + 4 * np.cumsum([0, *map(len, regions), 0, 0, 0])
        metadata = struct.pack("<10I", 4, len(properties) + 1, *offsets) + names
        metadata += np.concatenate(regions).astype("<u4").tobytes()
        cells = [np.frombuffer(metadata, "u1"), np.zeros(2, "u8"), *properties.values()]
        references = [write_cell(f"#refs#/{index}", value) for index, value in enumerate(cells)]
        write_variable("#subsystem#/MCOS", np.array([references], h5py.ref_dtype), "FileWrapper__")
        write_variable("X", np.random.default_rng(0).random((3, 6)), "double")
        write_variable("y", np.array([[0xDD000000, 2, 1, 1, 1, 1]], "u4"), matlab_class)
    return path


def test_mat73_string_labels(tmp_path):
    text = np.frombuffer("".join(LABELS).encode("utf-16-le").ljust(48, b"\0"), "<u8")
    words = np.concatenate([np.array([1, 2, 6, 1, *(len(label) or 2**64 - 1 for label in LABELS)], "u8"), text])
    data = klgui.load(write_mat73(tmp_path / "a.mat", "string", {"any": words}))
    assert data.labels == [label or None for label in LABELS] and not data.ambiguities


def test_mat73_categorical_labels(tmp_path):
    properties = {"categoryNames": ["oak", "érable"], "codes": np.array([1, 2, 1, 2, 0, 1], "u1")}
    data = klgui.load(write_mat73(tmp_path / "a.mat", "categorical", properties))
    assert data.labels == [label or None for label in LABELS]


@pytest.mark.parametrize("matlab_class", ["table", "string"])
def test_unreadable_object_is_reported(tmp_path, matlab_class):
    data = klgui.load(write_mat73(tmp_path / "a.mat", matlab_class, {"other": np.zeros(1)}))
    assert [(item.code, item.parameters["names"]) for item in data.ambiguities] == [("variables_unreadable", "'y'")]


@pytest.mark.parametrize("is_field", [False, True])
def test_doubles_stored_as_integers_have_no_bit_depth(tmp_path, make_image, is_field):
    images = 2 * make_image(16, 16, 4).astype(np.uint16)
    scipy.io.savemat(path := tmp_path / "a.mat", {"s": {"images": images}} if is_field else {"images": images})
    assert klgui.load(path).source.dtype == np.uint16
    uint16_flags, double_flags = (struct.pack("<3I", 6, 8, class_id) for class_id in (11, 6))
    path.write_bytes(path.read_bytes().replace(uint16_flags, double_flags))
    image = klgui.load(path).sample(0)
    assert image.dtype.kind == "f" and (image == images[..., 0]).all()


def test_complex_variable_is_reported(tmp_path, rng, get_load_error):
    scipy.io.savemat(path := tmp_path / "a.mat", {"fid": 1j * rng.random((9, 64)), "gains": rng.random((9, 3))})
    assert "'fid'" in klgui.load(path).ambiguities[0]
    assert get_load_error(path, variable="fid").code == "complex_variable"


def test_mat7_string_objects():
    arrays = read_matlab(Path(scipy.io.__file__).parent / "matlab/tests/data/testmatlabstring_7_WIN64.mat")
    assert {name: values.tolist() for name, values in arrays.items()} == {
        "matstring1": ["Hello!"],
        "matstring2": ["Goodbye!"],
    }
