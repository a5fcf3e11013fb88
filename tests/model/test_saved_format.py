import json
import zipfile
from dataclasses import fields, replace

import numpy as np
import pytest

import klgui
from klgui.data.kinds import DataKind
from klgui.model.storage.records import RECORD_TYPES


@pytest.fixture
def saved_path(tmp_path):
    labels = np.arange(20) % 2
    x = np.random.default_rng(0).normal(size=(20, 3)) + labels[:, None]
    klgui.save_model(klgui.fit(klgui.Dataset.from_arrays(x, labels, kind="table")), tmp_path / "a.klgui")
    return tmp_path / "a.klgui"


def update_projection_record(path, members):
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(contents["analysis.json"])
    document["analysis"]["models"]["classification"]["pipeline"]["projection"].update(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (contents | {"analysis.json": json.dumps(document)}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize("record_type", RECORD_TYPES, ids=lambda record_type: record_type.kind)
def test_record_stores_every_field(record_type):
    assert set(record_type.field_names.values()) == {field.name for field in fields(record_type.python_class)}


def test_key_may_differ_from_field():
    assert replace(RECORD_TYPES[0], keys="a old=new").field_names == {"a": "a", "old": "new"}


def test_kind_is_decoded_as_enum(saved_path):
    assert klgui.load_model(saved_path).schema.kind is DataKind.TABLE


@pytest.mark.parametrize(
    ("members", "expected_code"),
    [
        ({"$revision": 99}, "newer_format"),
        ({"$kind": "future-projection"}, "newer_format"),
        ({"$kind": "recipe"}, "damaged_analysis"),
        ({"mean": 3}, "damaged_analysis"),
        ({"unknown_key": 3}, "damaged_analysis"),
    ],
)
def test_unreadable_record_is_refused(saved_path, members, expected_code):
    update_projection_record(saved_path, members)
    with pytest.raises(klgui.InputError) as raised:
        klgui.load_model(saved_path)
    assert raised.value.code == expected_code
