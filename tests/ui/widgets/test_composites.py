"""The colors in which multi-channel images are displayed."""

from dataclasses import replace

import numpy as np
import pytest

from klgui import Dataset
from klgui.data.kinds import DataKind
from klgui.ui.widgets.channel_roles import infer_dataset_roles
from klgui.ui.widgets.image_rendering import render_thumbnail, select_display_channels
from klgui.ui.widgets.sample_viewer import SampleDisplay


def make_field(*contrasts):
    """Return a noisy image whose channels have a central object that is `contrasts` brighter than the background."""
    image = np.random.default_rng(0).normal(100, 1, (40, 40, len(contrasts)))
    image[15:25, 15:25] += contrasts
    return image


def make_dataset(images, channels):
    return replace(Dataset.from_arrays(np.array(images), kind="images"), channels=channels)


def test_near_white_image_stays_near_white(show_widget, grab_pixels):
    image = np.random.default_rng(0).normal((246, 244, 236), 2, (40, 40, 3)).astype(np.uint8)
    viewer = show_widget(SampleDisplay(), 300, 330)
    viewer.show_sample(Dataset.from_arrays(image[None], kind="images"), image)
    assert grab_pixels(viewer.image_view)[100:200, 100:200].min() > 220


@pytest.mark.parametrize("contrasts", [(-60, 90), (90, -60)])
def test_bright_field_is_gray_under_green(contrasts):
    thumbnail = render_thumbnail(make_field(*contrasts), DataKind.IMAGES, 40)
    background, center = (np.array(thumbnail.pixelColor(index, index).getRgb()[:3]) for index in (3, 20))
    assert np.ptp(background) < 12 and center[1] > 200 and center[0] == center[2] < 30


def test_two_fluorescence_channels_are_magenta_and_green():
    image = make_field(60, 90)
    np.testing.assert_array_equal(select_display_channels(image), image[..., [0, 1, 0]])


@pytest.mark.parametrize(
    ("channels", "expected"), [(("a", "b", "c"), 1), (("DAPI", "GFP", "DIC"), 2), (("red", "green", "blue"), None)]
)
def test_dataset_roles_ignore_an_empty_field(channels, expected):
    data = make_dataset([make_field(0, 0, 0), *[make_field(50, -60, 40)] * 2], channels)
    assert infer_dataset_roles(data).bright_field_index == expected
