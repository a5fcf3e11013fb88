import numpy as np
import pytest
from scipy import ndimage

from klgui.data.related.descriptors import describe_images, describe_signals, describe_table
from klgui.data.related.proposals import extract_token_text
from klgui.data.related.search import find_groups
from klgui.data.related.similarity import SimilarityTest


def make_replicates(rng, group_ids, noise=0.1, column_count=20):
    means = rng.normal(size=(group_ids.max() + 1, column_count))
    return describe_table(means[group_ids] + noise * rng.normal(size=(len(group_ids), column_count)))


def make_textures(rng, count):
    return ndimage.gaussian_filter(rng.normal(size=(count, 64, 64, 1)), 1.5, axes=(1, 2))


def assert_same_partition(actual, expected):
    np.testing.assert_array_equal(actual[:, None] == actual, expected[:, None] == expected)


def assert_groups_recovered(actual, expected):
    """Assert that no group is split. One false merge is allowed, since the test has a false discovery rate."""
    assert (actual[:, None] == actual)[expected[:, None] == expected].all()
    assert actual.max() >= expected.max() - 1


@pytest.mark.parametrize("transform", [np.fliplr, np.flipud, np.rot90])
def test_image_descriptor_invariance(rng, transform):
    image = rng.integers(0, 255, (50, 70, 3), dtype=np.uint8)
    actual = describe_images(transform(image)[None])
    for view, expected in describe_images(image[None]).items():
        np.testing.assert_allclose(actual[view], expected, atol=2e-3)


@pytest.mark.parametrize(("describe", "shape"), [(describe_images, (40, 30, 2)), (describe_signals, (99, 2))])
def test_descriptors_do_not_depend_on_batch(rng, describe, shape):
    batch = rng.normal(size=(4, *shape))
    actual = describe(batch[2:3])
    for view, expected in describe(batch).items():
        np.testing.assert_allclose(actual[view], expected[2:3], atol=1e-3)


@pytest.mark.parametrize("scale", [0, 1e-20, 1e20])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 1, 1), (2, 5, 3)])
def test_degenerate_samples(rng, shape, scale):
    describe = describe_signals if len(shape) == 2 else describe_images
    descriptors = describe((scale * rng.random((12, *shape))).astype(np.float32))
    assert all(np.isfinite(values).all() for values in descriptors.values())
    assert len(find_groups(descriptors, np.arange(12) % 2).group_ids) == 12


@pytest.mark.parametrize("row_count", [0, 1, 2, 7])
def test_tiny_table(rng, row_count):
    descriptors = describe_table(rng.normal(size=(row_count, 3)))
    grouping = find_groups(descriptors, np.arange(row_count) % 2, names=[""] * row_count)
    assert grouping.group_ids.tolist() == list(range(row_count))


def test_length_mismatch(rng):
    with pytest.raises(ValueError, match="Expected 5 entries in 'names', got 1"):
        find_groups(describe_table(rng.normal(size=(5, 3))), np.zeros(5, int), names=["a"])


@pytest.mark.parametrize("column_count", [2, 30])
def test_p_value_calibration(rng, column_count):
    group_ids = np.arange(60) % 20
    tests = (SimilarityTest("columns", rng.normal(size=(60, column_count)), group_ids % 2) for _ in range(300))
    assert 0.01 < np.mean([test.test_groups(group_ids).p_value < 0.05 for test in tests]) < 0.09


@pytest.mark.parametrize("is_labelled", [True, False])
def test_shuffled_uneven_replicates(rng, is_labelled):
    expected = rng.permutation(np.repeat(np.arange(40), rng.integers(2, 7, 40)))
    codes = expected % 2 if is_labelled else np.full_like(expected, -1)
    grouping = find_groups(make_replicates(rng, expected), codes)
    assert_groups_recovered(grouping.group_ids, expected)
    assert grouping.relations[0].proposer == "neighbors"


def test_missing_and_constant_columns(rng):
    expected = np.tile(np.arange(30), 3)
    values = make_replicates(rng, expected)["columns"]
    values[:, 0], values[:, 1], values[::9, 2] = np.nan, 7, np.nan
    assert_same_partition(find_groups(describe_table(values), expected % 2).group_ids, expected)


def test_replicates_across_search_blocks(rng):
    expected = np.tile(np.arange(1000), 3)
    group_ids = find_groups(make_replicates(rng, expected), expected % 2).group_ids
    assert np.mean(group_ids[:1000] == group_ids[2000:]) > 0.95 and group_ids.max() > 950


@pytest.mark.parametrize("pattern", ["S{0}_rep{1}", "小鼠{0}切片{1}.png", "m{0}/{1}.tif", "aug{1}-{0}.png"])
def test_names(rng, pattern):
    expected = rng.permutation(np.arange(96) // 4)
    names = [pattern.format(group, index) for index, group in enumerate(expected)]
    grouping = find_groups(make_replicates(rng, expected, 1.5), expected % 2, names=names)
    assert_same_partition(grouping.group_ids, expected)
    assert str(expected[0]) in extract_token_text(names[0], grouping.relations[0].tokens)


def test_metadata_column(rng):
    expected = rng.permutation(np.arange(96) // 4)
    metadata = {"operator": rng.integers(5, size=96), "jar": expected}
    grouping = find_groups(make_replicates(rng, expected, 1.5), expected % 2, metadata=metadata)
    assert_same_partition(grouping.group_ids, expected)
    assert [reason.column for reason in grouping.relations] == ["jar"]


def test_subjects_span_classes(rng):
    expected = rng.permutation(np.arange(120) // 8)
    names = [f"P{group}_{index}" for index, group in enumerate(expected)]
    grouping = find_groups(make_replicates(rng, expected, 1), np.arange(120) % 2, names=names)
    assert_same_partition(grouping.group_ids, expected)


def test_nested_groups(rng):
    slice_ids = rng.permutation(np.arange(216) // 3)
    values = make_replicates(rng, slice_ids)["columns"] + rng.normal(size=(12, 20))[slice_ids // 6]
    names = [f"mouse{group // 6}_{index}" for index, group in enumerate(slice_ids)]
    grouping = find_groups(describe_table(values), slice_ids // 36, names=names)
    assert_same_partition(grouping.group_ids, slice_ids // 6)


def test_noisy_adjacent_replicates(rng):
    expected = np.arange(160) // 4
    grouping = find_groups(make_replicates(rng, expected, 0.9), expected % 2)
    assert grouping.relations[0].proposer == "order" and grouping.group_ids.max() > 20
    assert np.mean(grouping.group_ids[::4] == grouping.group_ids[3::4]) > 0.9


def test_weak_serial_correlation_is_only_reported(rng):
    descriptors, codes = make_replicates(rng, np.arange(200) // 4, 2), np.arange(200) // 100
    grouping = find_groups(descriptors, codes)
    assert grouping.has_serial_correlation and not grouping.relations


def test_drifting_clips(rng):
    expected = np.arange(200) // 20
    scenes = ndimage.gaussian_filter(rng.normal(size=(10, 104, 64, 1)), 2, axes=(1, 2))
    frames = np.array([scene[offset : offset + 64] for scene in scenes for offset in range(0, 40, 2)])
    group_ids = find_groups(describe_images(frames), expected % 2).group_ids
    assert np.mean((group_ids[:, None] == group_ids)[expected[:, None] == expected]) > 0.9
    assert group_ids.max() >= 7


def test_rotated_copies(rng):
    expected = np.tile(np.arange(20), 4)
    images = [
        ndimage.rotate(image, rng.uniform(0, 360), reshape=False, order=1, mode="reflect")
        for image in make_textures(rng, 20)[expected]
    ]
    group_ids = find_groups(describe_images(np.array(images)), expected % 2).group_ids
    assert np.mean(group_ids[:20] == group_ids[60:]) >= 0.9 and group_ids.max() > 15


def test_shifted_signals(rng):
    expected = np.tile(np.arange(20), 3)
    signals = [signal[rng.integers(50) :][:500] for signal in rng.normal(size=(20, 550, 1))[expected]]
    assert_groups_recovered(find_groups(describe_signals(np.array(signals)), expected % 2).group_ids, expected)


def test_tiles_of_repeated_exposures(rng):
    specimen_ids = np.tile(np.arange(12), 3)
    images = make_textures(rng, 12)[specimen_ids] * rng.uniform(0.5, 2, (36, 1, 1, 1))
    tiles = images.reshape(36, 2, 32, 2, 32).transpose(0, 1, 3, 2, 4).reshape(-1, 32, 32, 1)
    expected = specimen_ids.repeat(4)
    grouping = find_groups(describe_images(tiles), expected % 2, parent_ids=np.arange(144) // 4)
    assert_same_partition(grouping.group_ids, expected)


def test_one_multipage_file(rng):
    expected = np.append(np.tile(np.arange(12), 3), [12, 13])
    descriptors = describe_images(make_textures(rng, 14)[expected])
    grouping = find_groups(descriptors, expected % 2, parent_ids=np.minimum(np.arange(38), 36))
    assert_same_partition(grouping.group_ids, expected.clip(max=12))


def test_three_specimens_per_class(rng):
    expected = np.tile(np.arange(6), 5)
    assert_same_partition(find_groups(make_replicates(rng, expected), expected % 2).group_ids, expected)


def test_class_with_one_specimen(rng):
    specimen_ids = rng.permutation(np.arange(78) // 6)
    codes = specimen_ids // 6
    grouping = find_groups(make_replicates(rng, specimen_ids, 1), codes, metadata={"animal": specimen_ids})
    assert grouping.single_source_classes == (2,)
    assert len(set(grouping.group_ids[codes == 2])) == 6
    assert_same_partition(grouping.group_ids[codes < 2], specimen_ids[codes < 2])


@pytest.mark.parametrize(
    "make_values",
    [
        lambda rng: rng.normal(size=(120, 2)),
        lambda rng: rng.normal(size=(120, 1000)),
        lambda rng: rng.integers(3, size=(120, 4)),
        lambda rng: rng.normal(size=(120, 10)) + 3 * rng.normal(size=(3, 10))[rng.integers(3, size=120)],
    ],
    ids=["narrow", "wide", "discrete", "multimodal"],
)
def test_independent_rows(rng, make_values):
    wells = [f"{'ABCDEFGH'[index % 8]}{index // 8:02}" for index in range(120)]
    assert not find_groups(describe_table(make_values(rng)), np.arange(120) // 60, names=wells).relations


def test_table_sorted_by_column(rng):
    values = np.sort(rng.normal(size=(120, 1)), axis=0) + [0, 0.3, 0.3] * rng.normal(size=(120, 3))
    names = [f"img_{index:02}" for index in range(120)]
    assert not find_groups(describe_table(values), np.arange(120) % 2, names=names).relations


def test_class_template_is_not_a_relation(rng):
    codes = np.arange(60) % 2
    images = make_textures(rng, 2)[codes] + 0.05 * rng.normal(size=(60, 64, 64, 1))
    assert not find_groups(describe_images(images), codes).relations


def test_cancellation(rng):
    def raise_interrupt():
        raise InterruptedError

    with pytest.raises(InterruptedError):
        find_groups(make_replicates(rng, np.arange(20)), np.arange(20) % 2, check_cancelled=raise_interrupt)
