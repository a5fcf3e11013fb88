from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from klgui import Dataset, InputError, Recipe, fit, load
from klgui.data.schema import InputSchema


@pytest.fixture(params=["load", "conform"])
def load_with_schema(request):
    """Load new data through the schema, or conform data that was loaded without it."""
    return lambda schema, path: (
        schema.load_dataset(path) if request.param == "load" else schema.conform_dataset(load(path))
    )


def test_conforming_data_is_unchanged(write_file, make_image):
    data = load(write_file("a.png", make_image()), tile=6, normalize="standard")
    subset = data.subset([1])
    assert InputSchema.from_dataset(data).conform_dataset(subset) is subset


def test_columns_match_by_name(load_with_schema, write_file, stack_samples):
    training = write_file("a.csv", "x,colour,stage,class\n1.5,red,7,a\n2,blue,1,b\n3,red,4,a\n4,red,3,b\n")
    schema = InputSchema.from_dataset(load(training, feature_columns="colour"))
    new = load_with_schema(
        schema, write_file("b.csv", "extra,colour,X,stage\n9,red,5,1\n9,green,6,2\n9,,7,1\n9,red,8,2\n")
    )
    assert (new.columns, new.labels) == (schema.columns, None)
    assert_array_equal(stack_samples(new)[:3], [[5, 0, 1, 1], [6, 0, 0, 2], [7, np.nan, np.nan, 1]])
    with pytest.raises(InputError, match="lacks 'stage'"):
        load_with_schema(schema, write_file("c.csv", "x,colour\n1,red\n2,red\n"))


def test_signal_columns_match_by_name(load_with_schema, write_file, rng, stack_samples):
    signals = rng.normal(size=(6, 40)).cumsum(axis=1).round(3)
    rows = [[*(f"v{index}" for index in range(40)), "temperature"], *([*row, 20.5] for row in signals)]
    training = write_file("a.csv", "\n".join(",".join(map(str, row[:-1])) for row in rows))
    schema = InputSchema.from_dataset(load(training, kind="signals"))
    for columns in (slice(None, None, -1), slice(-2, None, -1)):
        new = write_file("b.csv", "\n".join(",".join(map(str, row[columns])) for row in rows))
        assert_array_equal(stack_samples(load_with_schema(schema, new)), signals)


def test_headerless_table_without_label(load_with_schema, write_file, stack_samples):
    schema = InputSchema.from_dataset(load(write_file("a.csv", "a,1.5,1\nb,2.5,2\n" * 3)))
    assert_array_equal(
        stack_samples(load_with_schema(schema, write_file("b.csv", "1.5,2\n2.5,1\n" * 3)))[:2], [[1.5, 2], [2.5, 1]]
    )


def test_preparation_and_bit_depth_are_applied(load_with_schema, write_file, make_image, stack_samples):
    gray = make_image()
    data = load(write_file("a.png", gray), tile=6)
    deep_data = load_with_schema(InputSchema.from_dataset(data), write_file("b.png", gray.astype(np.uint16) * 257))
    assert_array_equal(stack_samples(deep_data), stack_samples(data))


def test_rgb_is_converted_to_gray(load_with_schema, write_file, make_image):
    schema = InputSchema.from_dataset(load(write_file("a.png", make_image()), tile=6))
    assert load_with_schema(schema, write_file("c.png", make_image(12, 20, 3))).get_batch(np.arange(6)).shape == (
        6,
        6,
        6,
        1,
    )


def test_gray_is_converted_to_rgb(make_image):
    schema = InputSchema.from_dataset(Dataset.from_arrays(make_image(2, 4, 4, 3), kind="images"))
    gray = make_image(1, 4, 4)
    assert_array_equal(
        schema.conform_dataset(Dataset.from_arrays(gray / 255, kind="images")).sample(0)[..., 2], gray[0]
    )


def test_axis_interpolation_requires_coverage():
    def make_spectra(axis):
        return replace(Dataset.from_arrays([2.0 * axis], kind="signals"), axis=axis)

    schema = InputSchema.from_dataset(make_spectra(np.arange(10.0, 20)))
    assert_allclose(schema.conform_dataset(make_spectra(np.arange(25, 5, -0.7))).sample(0), 2 * np.arange(10, 20))
    with pytest.raises(InputError, match="needs 10 to 19"):
        schema.conform_dataset(make_spectra(np.arange(15.0, 30)))


def test_kind_or_preparation_mismatch_raises(write_file, make_image):
    schema = InputSchema.from_dataset(load(write_file("a.png", make_image()), tile=6))
    with pytest.raises(InputError, match="made on images"):
        schema.conform_dataset(Dataset.from_arrays(np.eye(3), kind="table"))
    with pytest.raises(InputError, match="prepared differently"):
        schema.conform_dataset(load(write_file("b.png", make_image()), tile=4))


def test_load_falls_back_to_inferred_dialect(write_file, stack_samples):
    schema = InputSchema.from_dataset(load(write_file("a.csv", "x;z;class\n1.5;2.5;a\n3.5;4.5;b\n"), separator=";"))
    data = schema.load_dataset(write_file("b.csv", "x,z\n5.5,6.5\n7.5,8.5\n"))
    assert_array_equal(stack_samples(data), [[5.5, 6.5], [7.5, 8.5]])


def test_multichannel_file_is_one_recording(load_with_schema, tmp_path, write_file, rng):
    for name in ("a", "b"):
        path = write_file(
            f"{name}.csv", "t,x,z\n" + "".join(f"{i / 10},{rng.random()},{rng.random()}\n" for i in range(40))
        )
    training = load(tmp_path, window=20)
    assert_array_equal(load_with_schema(InputSchema.from_dataset(training), path).sample(1), training.sample(3))


def test_table_image_mismatch_raises(load_with_schema, write_file, make_image):
    table, image_path = write_file("t.csv", "p,q,r,s\n" + "1.5,2.5,3.5,4.5\n" * 5), write_file("a/1.png", make_image())
    with pytest.raises(InputError, match=r"made on a table, and .* holds images"):
        load_with_schema(InputSchema.from_dataset(load(table)), image_path.parent)
    with pytest.raises(InputError, match=r"made on images, and .* holds a table"):
        load_with_schema(InputSchema.from_dataset(load(image_path)), table)


@pytest.mark.parametrize(
    ("features", "invalid_length", "valid_length"), [("coefficients", 390, 399), ("statistics", 40, 300)]
)
def test_signal_length_mismatch_raises(features, invalid_length, valid_length, rng):
    def make_signals(length):
        return Dataset.from_arrays(rng.normal(size=(12, length)), list("ab") * 6, kind="signals")

    model = fit(make_signals(400), Recipe(features=features))
    assert len(model.predict(make_signals(valid_length))) == 12
    with pytest.raises(InputError, match=f"has {invalid_length} values, .* signals of 400"):
        model.predict(make_signals(invalid_length))
