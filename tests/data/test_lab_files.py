"""Files as instruments, annotation tools and other programs leave them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from klgui import InputError, load


def format_rows(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("preamble", "trailer"),
    [
        ("TITLE\t\nDATA TYPE\tINFRARED\nFIRSTX\t400\nNPOINTS\t50\nXYDATA\n", "\n[Comments]\nGain\t2\nScans\t16\n"),
        ("Laser\t785\nPower\t50\n\nShift\tIntensity\n", ""),
        ("#Wave\t\t#Intensity\n", ""),
    ],
)
def test_instrument_settings_are_skipped(preamble, trailer, write_file, rng, tmp_path, stack_samples):
    axis, spectra = 400 + 2.5 * np.arange(50), rng.random((2, 50)).round(4)
    for name, spectrum in zip("ab", spectra, strict=True):
        write_file(f"{name}.txt", preamble + format_rows(zip(axis, spectrum, strict=True), "\t") + trailer)
    data = load(tmp_path)
    assert_array_equal(stack_samples(data), spectra)
    assert_array_equal(data.axis, axis)


def test_rows_may_omit_trailing_empty_cells(write_file, stack_samples):
    rows = "class,x,z\n" + "a,1.5,2.5\nb,3.5,4.5\n" * 3 + "a,5.5\n"
    data = load(write_file("t.csv", rows + "b,6.5\n"))
    assert_array_equal(stack_samples(data)[-3:], [[3.5, 4.5], [5.5, np.nan], [6.5, np.nan]])
    assert "shorter than the header" in data.ambiguities[0]
    with pytest.raises(InputError, match="line 8 has 2 cells"):
        load(write_file("cut off.csv", rows))


@pytest.mark.parametrize("last_line", ["", "Mean,9,9,9\n", "# a,9,9,9\n", "\n\n", "class,x,y,z\n"])
def test_trailer_of_long_table_is_skipped(last_line, write_file):
    rows = "a,1.5,2,3.5\nb,0.5,3,1.5\na,3.5,40,5.5\nb,2.5,70,4.5\n" * 3500
    data = load(write_file("t.csv", "class,x,y,z\n" + rows + last_line))
    assert (len(data), data.class_target.names, data.sample(13999).tolist()) == (14000, ("a", "b"), [2.5, 70, 4.5])


@pytest.mark.parametrize("name", ["NO", "mitotic_index", "number"])
def test_measurement_with_id_like_name(name, write_file, rng):
    rows = zip(rng.random(24), rng.permutation(99), "ab" * 12, strict=False)
    assert load(write_file("t.csv", format_rows([("x", name, "class"), *rows]))).columns == ("x", name)


def test_gene_numbers_are_not_an_axis(write_file, rng):
    genes = np.sort(rng.choice(90_000, 60, replace=False))
    assert load(write_file("t.csv", format_rows([genes, *rng.normal(size=(20, 60))]))).kind == "table"


def test_plain_pgm_keeps_its_values(write_file):
    path = write_file("a.pgm", "P2\n# 10 bits\n3 2\n1023\n0 1 2\n500 1000 1023\n")
    assert load(path).sample(0).tolist() == [[0, 1, 2], [500, 1000, 1023]]


@pytest.mark.parametrize(
    ("image_name", "mask_name"),
    [("{}/{}.png", "{}/{}_mask.png"), ("images/{}/{}.png", "masks/{}/{}.png"), ("{}/images/{}.png", "{}/masks/{}.png")],
)
def test_masks_are_not_samples(image_name, mask_name, write_file, make_image, tmp_path):
    for label, number in zip("aabb", range(4), strict=True):
        write_file(image_name.format(label, number), make_image())
        write_file(mask_name.format(label, number), make_image())
    data = load(tmp_path)
    assert (data.labels, data.group_ids, len(data.skipped)) == (list("aabb"), None, 4)


def test_class_named_mask(write_file, make_image, tmp_path):
    write_file("mask/1_mask.png", make_image())
    write_file("no_mask/1.png", make_image())
    assert load(tmp_path).labels == ["mask", "no_mask"]


def test_group_spans_classes(write_file, make_image, tmp_path):
    for name in ("normal/p1", "normal/p2", "tumour/p1", "tumour/p2"):
        write_file(f"{name}/1.png", make_image())
    assert load(tmp_path).group_ids.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize(("train", "test"), [("Train", "TEST"), ("训练集", "测试集")])
def test_split_labels_match_case_insensitively(train, test, write_file, make_image, tmp_path):
    for name in (f"{train}/cat", f"{train}/dog", f"{test}/Cat"):
        write_file(f"{name}/1.png", make_image())
    data = load(tmp_path)
    assert (data.class_target.names, data.subset(data.test_mask).labels) == (("cat", "dog"), ["cat"])


def test_resampling_precision_with_large_offset(tmp_path, rng):
    detail = rng.normal(size=(3, 64))
    np.save(tmp_path / "near.npy", detail)
    np.save(tmp_path / "far.npy", detail + 1e9)
    near, far = (load(tmp_path / name, kind="signals") for name in ("near.npy", "far.npy"))
    assert_allclose(far.get_batch(np.arange(3), (40,)) - 1e9, near.get_batch(np.arange(3), (40,)), atol=1e-5)
    prepared = load(tmp_path / "far.npy", kind="signals", size=40)
    assert_allclose(prepared.sample(0) - 1e9, near.get_batch([0], (40,)).ravel(), atol=1e-5)
