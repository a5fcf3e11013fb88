import edfio
import numpy as np
import pytest
from nptdms import ChannelObject, TdmsWriter

import klgui


@pytest.fixture
def signals(rng):
    return rng.uniform(-1, 1, (3, 400))


def write_edf(path, channels):
    """Write {label: (values, rate)} as EDF+ or BDF+, with an annotation."""
    file_type, signal_type = (edfio.Bdf, edfio.BdfSignal) if path.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)
    signals = [signal_type(values, rate, label=label) for label, (values, rate) in channels.items()]
    path.parent.mkdir(exist_ok=True)
    file_type(signals, annotations=[edfio.EdfAnnotation(1, None, "start")]).write(path)
    return path


def write_tdms(path, *segments):
    path.parent.mkdir(exist_ok=True)
    with TdmsWriter(path) as writer:
        for segment in segments:
            writer.write_segment([ChannelObject(*arguments) for arguments in segment])
    return path


@pytest.mark.parametrize("suffix", ["edf", "bdf"])
def test_edf_class_directories(tmp_path, signals, suffix):
    channels = {"C3": (signals[0], 100), "C4": (signals[1], 100)}
    write_edf(tmp_path / "a" / f"1.{suffix}", channels)
    write_edf(tmp_path / "b" / f"2.{suffix}", dict(reversed(channels.items())))
    data = klgui.load(tmp_path)
    assert (data.labels, data.channels, data.spacing, data.unit) == (["a", "b"], ("C3", "C4"), 0.01, "s")
    np.testing.assert_allclose(data.sample(1), signals[:2].T, atol=1e-4)


@pytest.mark.parametrize(
    ("variable", "shape", "spacing"),
    [(None, (400, 2), 0.01), ("1 Hz", (4,), 1), ("C3", (400,), 0.01), ("*", (400, 4), 0.01)],
)
def test_edf_variable_selects_channels(tmp_path, signals, variable, shape, spacing):
    channels = {"Temp": (signals[2, :4], 1), "FC3": (signals[0], 100), "C3": (signals[1], 100)}
    data = klgui.load(write_edf(tmp_path / "a.bdf", channels | {"Status": (signals[2], 100)}), variable=variable)
    assert (data.sample(0).shape, data.spacing, bool(data.ambiguities)) == (shape, spacing, variable is None)


def test_edf_truncated_at_record_boundary(tmp_path, write_file, get_load_error, signals):
    content = edfio.Edf([edfio.EdfSignal(signals[0], 100)]).to_bytes()
    assert get_load_error(write_file("a.edf", content[:-200])).code == "file_truncated"


def test_truncated_files_are_rejected(tmp_path, assert_truncation_rejected, signals):
    assert_truncation_rejected(write_edf(tmp_path / "a.bdf", {"C3": (signals[0], 100)}), "BDF")
    assert_truncation_rejected(write_tdms(tmp_path / "a.tdms", *[[("g", "x", signals[0])]] * 7), "TDMS")


def test_tdms_class_directories(tmp_path, signals):
    segment = [("run", name, values, {"wf_increment": 0.5}) for name, values in zip("xyz", signals, strict=True)]
    for label in "ab":
        write_tdms(tmp_path / label / "1.tdms", segment, segment)
    data = klgui.load(tmp_path)
    assert (data.labels, data.channels, data.spacing) == (["a", "b"], ("x", "y", "z"), 0.5)
    np.testing.assert_array_equal(data.sample(0), np.tile(signals, 2).T)


def test_tdms_variable_selects_groups(tmp_path, get_load_error, signals):
    segment = [("setup", "gain", signals[2, :5]), ("run 1", "x", signals[0]), ("run 2", "x", signals[1])]
    path = write_tdms(tmp_path / "a.tdms", segment)
    data = klgui.load(path)
    assert data.sample(0).tolist() == signals[0].tolist() and data.ambiguities[0].code == "blocks_omitted"
    assert len(klgui.load(path, variable="run")) == 2
    assert get_load_error(path, variable="*").code == "blocks_differ"


@pytest.mark.parametrize("times", [2.0 * np.arange(400), np.datetime64("2020-01-01", "ms") + 2 * np.arange(400)])
def test_tdms_time_channel_gives_spacing(tmp_path, signals, times):
    data = klgui.load(write_tdms(tmp_path / "a.tdms", [("g", "Time (ms)", times), ("g", "x", signals[0])]))
    assert data.sample(0).shape == (400,) and data.spacing == pytest.approx(0.002)


def test_edf_units_are_converted(tmp_path, signals):
    for name, unit, gain in (("1.edf", "mV", 1), ("2.edf", "uV", 1000)):
        edfio.Edf([edfio.EdfSignal(gain * signals[0], 100, physical_dimension=unit)]).write(tmp_path / name)
    np.testing.assert_allclose(klgui.load(tmp_path).sample(1), signals[0], atol=1e-4)
