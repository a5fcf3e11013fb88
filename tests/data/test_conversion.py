"""New data is converted to the training data's schema, or refused."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from klgui import Dataset, InputError, Recipe, fit, load
from klgui.data.options import Preparation
from klgui.data.preparing import prepare_dataset
from klgui.data.schema import InputSchema
from klgui.runtime.messages import tr


def create_schema(data, **steps):
    return InputSchema.from_dataset(prepare_dataset(data, Preparation(**steps)))


def list_note_codes(data):
    return [note.code for note in data.notes]


def assert_refused(schema, data, expected_code):
    with pytest.raises(InputError) as raised:
        schema.conform_dataset(data)
    assert raised.value.code == expected_code


def make_gratings(pixel_size, field_size=32):
    """Return four images of fixed scenes, `field_size` µm wide."""
    positions = (np.arange(round(field_size / pixel_size)) + 0.5) * pixel_size
    images = [
        np.rint(128 + 100 * np.outer(np.sin(positions / period), np.cos(positions / 3))) for period in range(2, 6)
    ]
    data = Dataset.from_arrays(np.array(images, dtype=np.uint8), list("abab"), kind="images")
    return replace(data, spacing=pixel_size, unit="µm")


def make_channel_images(*names):
    """Return one image whose channels are filled with their indices."""
    images = np.broadcast_to(np.arange(len(names), dtype=np.uint8), (1, 4, 4, len(names)))
    return replace(Dataset.from_arrays(images, kind="images"), channels=names)


def make_ramps(bit_count):
    values = np.rint(np.linspace(0, 0.9, 64) * (2**bit_count - 1)).reshape(1, 8, 8)
    return Dataset.from_arrays(values.astype(np.uint8 if bit_count == 8 else np.uint16), kind="images")


@pytest.mark.parametrize("pixel_size", [0.25, 0.8])
@pytest.mark.parametrize("steps", [{}, {"tile": 16}, {"crop": (8, 4, 30, 20), "size": 16}])
def test_pixel_size_is_converted_before_cutting(pixel_size, steps, stack_samples):
    training = prepare_dataset(make_gratings(0.5), Preparation(**steps))
    schema = InputSchema.from_dataset(training)
    data = schema.conform_dataset(make_gratings(pixel_size))
    assert np.abs(stack_samples(data) - stack_samples(training).astype(float)).mean() < 1
    assert list_note_codes(data)[0] == "pixel_size_converted"
    assert schema.conform_dataset(data) is data


def test_absurd_pixel_size_is_refused():
    assert_refused(
        create_schema(make_gratings(0.5)), replace(make_gratings(1), spacing=353), "pixel_size_ratio_too_large"
    )


def test_missing_pixel_size_is_reported():
    data = create_schema(make_gratings(0.5)).conform_dataset(replace(make_gratings(1), spacing=None))
    assert list_note_codes(data) == ["pixel_size_assumed"]


def test_mixed_pixel_sizes_are_refused():
    note = tr("From {low} to {high}.", code="pixel_sizes_differ", low=0.25, high=0.5)
    data = replace(make_gratings(1), spacing=None, notes=(note,))
    assert_refused(create_schema(make_gratings(0.5)), data, "pixel_sizes_mixed")


def test_pixel_size_option_converts_uncalibrated_files(write_file, make_image):
    path = write_file("a.png", make_image(12, 20))
    schema = InputSchema.from_dataset(load(path, pixel_size=1))
    assert schema.load_dataset(path).notes == ()
    assert schema.load_dataset(path, pixel_size=0.5).sample(0).shape == (6, 10)


def test_tiles_cut_at_other_pixel_size_are_refused():
    tiles = prepare_dataset(make_gratings(0.25), Preparation(tile=16))
    assert_refused(create_schema(make_gratings(0.5), tile=16), tiles, "preparation_mismatch")


@pytest.mark.parametrize("steps", [{}, {"size": 16}])
def test_other_field_of_view_is_refused_for_pixels(steps):
    model = fit(prepare_dataset(make_gratings(1), Preparation(**steps)), Recipe(features="raw"))
    assert len(model.predict(make_gratings(0.5))) == 4
    with pytest.raises(InputError, match=r"field of view 0\.5 times"):
        model.predict(make_gratings(0.5, field_size=16))


@pytest.mark.parametrize(("training_bits", "new_bits"), [(8, 12), (12, 8), (8, 16), (14, 8), (12, 16)])
def test_bit_depth_is_converted(training_bits, new_bits):
    schema = create_schema(make_ramps(training_bits))
    data = schema.conform_dataset(make_ramps(new_bits))
    assert_allclose(data.sample(0), make_ramps(training_bits).sample(0), atol=2**training_bits / 250)
    assert list_note_codes(data) == ["bit_depth_converted"]
    assert schema.conform_dataset(data) is data


@pytest.mark.parametrize("new_bits", [10, 13])
def test_brightness_is_not_bit_depth(new_bits):
    data = make_ramps(new_bits)
    assert create_schema(make_ramps(12)).conform_dataset(data) is data


@pytest.mark.parametrize(
    ("names", "expected_indices"),
    [
        (("gfp", "dapi"), [1, 0]),
        (("Cy5", "EGFP", "DAPI-405"), [2, 1]),
        (("Channel:0:0", "Channel:0:1"), [0, 1]),
    ],
)
def test_channels_match_by_name(names, expected_indices):
    data = create_schema(make_channel_images("DAPI", "GFP")).conform_dataset(make_channel_images(*names))
    assert data.sample(0)[0, 0].tolist() == expected_indices
    assert (data.channels, list_note_codes(data)) == (("DAPI", "GFP"), ["channels_matched"])


@pytest.mark.parametrize("names", [("DAPI", "CD45"), ("DAPI", "mCherry"), ("GFP", "Cy5"), ("DAPI", "CD4a", "CD4b")])
def test_other_channel_names_are_refused(names):
    assert_refused(
        create_schema(make_channel_images("DAPI", "CD4")), make_channel_images(*names), "channel_names_differ"
    )


@pytest.mark.parametrize("new_steps", [{}, {"channels": "2"}])
def test_channel_number_refers_to_training_order(new_steps):
    schema = create_schema(make_channel_images("DAPI", "GFP"), channels="2")
    data = prepare_dataset(make_channel_images("GFP", "DAPI"), Preparation(**new_steps))
    assert schema.conform_dataset(data).sample(0)[0, 0] == 0


def make_table_with_gaps(row_count, missing_rows):
    values = np.arange(2.0 * row_count).reshape(-1, 2)
    values[missing_rows, 1] = np.nan
    return Dataset.from_arrays(values, kind="table")


def test_empty_column_is_refused():
    assert_refused(create_schema(make_table_with_gaps(20, [3])), make_table_with_gaps(5, slice(None)), "column_empty")


def test_empty_categorical_column_is_refused(write_file):
    training = load(write_file("a.csv", "x,site,class\n1.5,n,a\n2.5,s,b\n3.5,n,b\n4.5,s,a\n"), feature_columns="site")
    with pytest.raises(InputError, match="no values in 'site'"):
        InputSchema.from_dataset(training).load_dataset(write_file("b.csv", "site,x\n,1.5\n,2.5\n,3.5\n"))


@pytest.mark.parametrize(("training_gaps", "row_count"), [(slice(15), 4), (slice(None), 50), (slice(0), 1)])
def test_column_empty_by_chance_is_reported(training_gaps, row_count):
    schema = create_schema(make_table_with_gaps(20, training_gaps))
    assert list_note_codes(schema.conform_dataset(make_table_with_gaps(row_count, slice(None)))) == [
        "empty_column_filled"
    ]


def test_subset_with_missing_values_is_accepted():
    subset = make_table_with_gaps(20, [3, 4]).subset([3, 4])
    assert create_schema(make_table_with_gaps(20, [])).conform_dataset(subset) is subset
