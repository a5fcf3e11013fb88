"""Files written by instruments. The expected values come from other readers."""

import numpy as np
import psutil
import pytest

import klgui


@pytest.mark.parametrize(
    ("name", "shape", "first_values", "axis_range", "unit"),
    [
        ("tannic_acid.jdx", (1949,), [42.644, 44.511, 44.556], [100.595, 2854.713], "cm-1"),
        ("peach_juice.0", (1816,), [0.9060335, 0.9059218, 0.9062553], [4000.1161, 499.53234], "cm-1"),
        ("OceanOptics.spc", (3648,), [0, 0, 0], [176.36041, 893.69434], "nm"),
        ("sp.wdf", (1015,), [47.09271, 63.39403, 54.32671], [2787.5144, 1226.2753], "cm-1"),
    ],
)
def test_spectra(datasets, name, shape, first_values, axis_range, unit):
    data = klgui.load(datasets / "instruments" / name)
    assert (len(data), data.sample(0).shape, data.unit) == (1, shape, unit)
    np.testing.assert_allclose([*data.sample(0)[:3], *data.axis[[0, -1]]], first_values + axis_range, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "shape", "first_values", "spacing"),
    [
        ("raw1.tdms", (2000, 7), [-0.1840266, 0.1480148, -0.2450636], 2e-5),
        ("short_psg.edf", (30000, 3), [5.01685, -2.578755, 1.359707], 0.01),
    ],
)
def test_recordings(datasets, name, shape, first_values, spacing):
    data = klgui.load(datasets / "instruments" / name)
    assert (len(data), data.sample(0).shape) == (1, shape)
    np.testing.assert_allclose([*data.sample(0)[:3, 0], data.spacing], [*first_values, spacing], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "shape", "first_values", "mean", "spacing"),
    [
        ("CT_small.dcm", (1, 128, 128), [175 - 1024, 180 - 1024, 166 - 1024], 904.926 - 1024, 661.468),
        ("cluster.nd2", (30, 31, 38, 2), [0, 0, 0], 68.3771, 0.167809),
        ("LeicaLASX_wavelength-sweep_example.lif", (20, 64, 64), [30, 24, 21], 6.68027, 0.104814),
    ],
)
def test_images(datasets, stack_samples, capfd, name, shape, first_values, mean, spacing):
    path = datasets / "instruments" / name
    data = klgui.load(path)
    images = stack_samples(data)
    assert images.shape == shape and images[0, 0, :3].reshape(3, -1)[:, 0].tolist() == first_values
    np.testing.assert_allclose([images.mean(dtype=float), data.spacing], [mean, spacing], rtol=1e-5)
    assert capfd.readouterr() == ("", "")
    assert not any(file.path.endswith(name) for file in psutil.Process().open_files())


def test_truncated_nd2_is_rejected(datasets, assert_truncation_rejected):
    assert_truncation_rejected(datasets / "instruments" / "cluster.nd2", "ND2")


def test_natops_split(datasets, stack_samples):
    data = klgui.load(datasets / "natops")
    assert (stack_samples(data).shape, data.test_mask.sum(), len(set(data.labels))) == ((360, 51, 24), 180, 6)
