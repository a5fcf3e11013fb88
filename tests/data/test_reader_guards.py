import numpy as np
import pytest
from numpy.testing import assert_allclose

import klgui


@pytest.mark.parametrize("header", ["", "name,label\n", "file,stage\n", "Scored on Monday\nname,label\n"])
@pytest.mark.parametrize("text_labels", [["ctl"], ["ctl", "sham"], ["ctl", "ctl", "ctl"]])
def test_text_labels_above_numeric_ones(header, text_labels, write_file, make_image, tmp_path):
    labels = [*text_labels, *"12" * 6]
    for index in range(len(labels)):
        write_file(f"images/{index}.png", make_image())
    path = write_file("key.csv", header + "".join(f"{index}.png,{label}\n" for index, label in enumerate(labels)))
    assert klgui.load(tmp_path / "images", labels=path).labels == labels


def test_text_label_of_alphabetic_name(write_file):
    names, labels = ["ash", "birch", "cedar", "elm", "fir", "oak", "pine", "yew"], ["ctl", *"1212121"]
    table = write_file("a.csv", "name,a,b\n" + "".join(f"{name},0.5,{len(name)}.5\n" for name in names))
    path = write_file("key.csv", "name,label\n" + "".join(f"{a},{b}\n" for a, b in zip(names, labels, strict=True)))
    assert klgui.load(table, labels=path).labels == labels


def test_directory_of_unsupported_files_names_format(write_file, tmp_path):
    for name in ("a/1.spa", "b/2.spa"):
        write_file(name, b"Spectral Data File\0" + bytes(100))
    with pytest.raises(klgui.InputError, match="Thermo OMNIC"):
        klgui.load(tmp_path)


def test_continuous_label_variable_needs_force_classes(rng, tmp_path):
    np.savez(path := tmp_path / "a.npz", X=rng.normal(size=(40, 3)), labels=rng.normal(size=40))
    assert klgui.load(path).targets.tolist() == np.load(path)["labels"].tolist()
    assert len(set(klgui.load(path, force_classes=True).labels)) == 40


def write_text_recording(path, values, unit):
    path.write_text(f"Time,EEG\ns,{unit}\n" + "".join(f"{i / 100},{value}\n" for i, value in enumerate(values)))


def write_edf_recording(path, values, unit):
    from edfio import Edf, EdfSignal

    Edf([EdfSignal(values, 100, label="EEG", physical_dimension=unit)]).write(path)


def write_tdms_recording(path, values, unit):
    from nptdms import ChannelObject, TdmsWriter

    with TdmsWriter(str(path)) as writer:
        writer.write_segment([ChannelObject("group", "EEG", values, {"unit_string": unit})])


WRITERS = {"csv": write_text_recording, "edf": write_edf_recording, "tdms": write_tdms_recording}


@pytest.mark.parametrize("suffix", WRITERS)
def test_declared_units_are_converted(suffix, tmp_path):
    signal = np.sin(np.arange(200) / 9)
    WRITERS[suffix](tmp_path / f"1.{suffix}", signal, "mV")
    WRITERS[suffix](tmp_path / f"2.{suffix}", 1000 * signal, "uV")
    assert_allclose(klgui.load(tmp_path).sample(1), signal, atol=1e-3)
    stored = klgui.load(tmp_path, use_metadata=False)
    assert_allclose(stored.sample(1), 1000 * signal, atol=1)
    assert "units_differ" in [ambiguity.code for ambiguity in stored.ambiguities]


def test_dicom_bits_stored_scale_8_bit_files(write_file, tmp_path):
    from pydicom.dataset import Dataset
    from pydicom.uid import SecondaryCaptureImageStorage

    dataset = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = SecondaryCaptureImageStorage, "1.2.3"
    dataset.set_pixel_data(np.full((8, 8), 300, np.uint16), "MONOCHROME2", 12)
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    write_file("b.png", np.full((8, 8), 255, np.uint8))
    assert klgui.load(tmp_path).get_batch(np.array([1])).max() == 4095
