import gc
import io
import tempfile
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import klgui
from klgui import InputError, load
from klgui.data.directories import archives, sample_files
from klgui.model.storage.files import open_analysis

IMAGES = np.random.default_rng(0).integers(0, 256, (8, 16, 16), dtype=np.uint8)


def make_image_members(prefix="", labels="ab"):
    members = {}
    for index, image in enumerate(IMAGES):
        Image.fromarray(image).save(buffer := io.BytesIO(), "PNG")
        members[f"{prefix}{labels[index // 4]}/{index}.png"] = buffer.getvalue()
    return members


@pytest.fixture(autouse=True)
def temporary_root(tmp_path, monkeypatch):
    (path := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(path))
    return path


@pytest.fixture
def write_archive(tmp_path):
    def write_members(members):
        with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name, (2021, 3, 4, 12, 0, 0)), content)
        return tmp_path / "set.zip"

    return write_members


@pytest.mark.parametrize("prefix", ["", "./", "study/", "study\\"])
def test_archive_reads_as_directory(prefix, write_archive, stack_samples, temporary_root):
    system_files = dict.fromkeys(["__MACOSX/a/._0.png", ".DS_Store", f"{prefix}a/Thumbs.db"], b"\0")
    data = load(path := write_archive(make_image_members(prefix) | system_files))
    assert_array_equal(stack_samples(data), IMAGES)
    assert (data.names[0], data.labels, data.skipped) == ("a/0.png", list("aaaabbbb"), ())
    assert (data.path, data.input_paths, data.file_attributes["date"][0]) == (path, (path,), "2021-03-04")
    assert not list(temporary_root.iterdir())


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("utf-8", ["grün", "正常"]),
        ("gbk", ["正常", "异常"]),
        ("cp932", ["正常", "ひび割れ"]),
        ("cp866", ["норма", "опухоль"]),
        ("cp437", ["grün", "Größe"]),
    ],
)
def test_names_without_utf8_flag(encoding, labels, write_archive):
    encoded = [label.encode(encoding) for label in labels]
    placeholders = [letter * len(name) for letter, name in zip("QZ", encoded, strict=True)]
    content = (path := write_archive(make_image_members(labels=placeholders))).read_bytes()
    for placeholder, name in zip(placeholders, encoded, strict=True):
        content = content.replace(placeholder.encode() + b"/", name + b"/")
    path.write_bytes(content)
    assert set(load(path).labels) == set(labels)


def test_archive_of_spectra(write_archive):
    text = "nm,absorbance\n" + "".join(f"{400 + 2 * index},{index / 7}\n" for index in range(40))
    data = load(write_archive({f"spectra/{index}.csv": text for index in range(3)}))
    assert (data.kind, len(data), data.labels, data.axis[-1]) == ("signals", 3, None, 478)


@pytest.mark.parametrize("name", ["../a.png", "a/../../a.png", "..\\a.png"])
def test_member_outside_root_raises(name, write_archive, temporary_root):
    with pytest.raises(InputError, match="outside the archive's root"):
        load(write_archive(make_image_members() | {name: b""}))
    assert not list(temporary_root.iterdir())


@pytest.mark.parametrize("limit", ["MAX_EXTRACTED_BYTES", "MAX_FILE_COUNT"])
def test_archive_past_limit_raises(limit, write_archive, monkeypatch):
    monkeypatch.setattr(archives, limit, 7)
    with pytest.raises(InputError, match="past the limit"):
        load(write_archive(make_image_members()))


def test_truncated_archive_raises(write_archive):
    path = write_archive(make_image_members())
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match=r"set\.zip: it is damaged"):
        load(path)


def test_error_names_archive_member(write_archive, temporary_root):
    with pytest.raises(InputError, match=r"set\.zip.a\.png: it is damaged"):
        load(write_archive({"a.png": b"\x89PNG"}))
    assert not list(temporary_root.iterdir())


def test_streamed_copy_is_deleted_with_dataset(write_archive, temporary_root, monkeypatch):
    monkeypatch.setattr(sample_files, "get_available_memory", lambda: 0)
    data = load(write_archive(make_image_members()), crop="0,0,8,8")
    gc.collect()
    assert_array_equal(data.sample(5), IMAGES[5, :8, :8])
    del data
    gc.collect()
    assert not list(temporary_root.iterdir())


def test_saved_analysis_refers_to_archive(write_archive, tmp_path):
    data = load(path := write_archive(make_image_members()))
    model = klgui.fit(data, klgui.Recipe(features="raw", transform="covariance"))
    klgui.save_model(model, saved_path := tmp_path / "a.klgui")
    assert open_analysis(saved_path).data.find_path(saved_path) == path
    assert list(klgui.load_model(saved_path).predict(load(path))) == list(model.predict(data))
