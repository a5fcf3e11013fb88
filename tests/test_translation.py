"""The catalogs, the command that maintains them, and what must be the same in every language."""

import ast
import json
import os
import plistlib
import shutil
import subprocess
import sys
from unittest.mock import Mock

import pytest

from klgui.runtime import language
from klgui.runtime.message_codec import decode_message
from tools import catalogs

SOURCE = """
class FormatError(InputError): ...
label = f"{tr_plural('{count:,} row', '{count:,} rows', 2)}"
raise FormatError("{path} is " "empty.", code="empty", path=tr("File"))
"""
COMPLETE_TRANSLATIONS = {"{count:,} row": ("{count:,} 行",), "{path} is empty.": "{path} 为空。", "File": "文件"}
EXPORT_SCRIPT = """
import json, sys
import numpy as np
import klgui
from python_calamine import CalamineWorkbook
from klgui.model.features.objects import ObjectFeatureSet
from klgui.runtime.message_codec import encode_message
from klgui.ui.formatting import format_recipe_summary
from klgui.ui.state.history import PinnedResult

result = {}
for kind, shape in {"signals": (12, 32, 2), "images": (12, 16, 16, 3)}.items():
    data = klgui.Dataset.from_arrays(np.random.default_rng(0).random(shape), list("ab") * 6, kind=kind)
    for family in ("statistics", "coefficients", "fourier", "raw"):
        model = klgui.fit(data, klgui.Recipe(features=family, selection="none", transform="covariance"))
        feature_set, schema = model.feature_set, model.pipeline.schema
        indices = model.pipeline.extractor.feature_indices
        displayed_names = feature_set.get_names(indices, schema)
        for names in (model.feature_names, displayed_names):
            assert feature_set.find_features(names, schema).tolist() == indices.tolist()
        result[f"{kind} {family}"] = model.feature_names, encode_message(format_recipe_summary(model.recipe))
        if (kind, family) == ("images", "statistics"):
            objects = ObjectFeatureSet(feature_set, 1, None)
            result["objects"] = objects.get_english_names(np.arange(objects.feature_count), schema)
summary = format_recipe_summary(model.recipe)
pin = PinnedResult({}, False, summary, 0.5, "", 12, "").to_json()
assert PinnedResult.from_json(json.loads(json.dumps(pin))).summary == summary
result["pin"] = pin
klgui.export_table("table.xlsx", model, table="loadings")
workbook = CalamineWorkbook.from_path("table.xlsx")
result["workbook"] = workbook.sheet_names, workbook.get_sheet_by_index(0).to_python()
print(json.dumps([displayed_names[0], result]))
"""


@pytest.fixture(scope="module")
def templates():
    return catalogs.extract_templates()


@pytest.fixture
def update_catalog(tmp_path):
    """Return a function that runs the update on `SOURCE` with some translations, and returns the problems."""
    (tmp_path / "module.py").write_text(SOURCE)
    path = language.get_catalog_path(tmp_path, "zh_CN", ".po")
    path.parent.mkdir(parents=True)

    def run_update(translations):
        templates, catalog = catalogs.extract_templates(tmp_path), catalogs.Catalog("zh_CN", fuzzy=False)
        for key, text in translations.items():
            catalog.add(templates[key].id, text)
        with path.open("wb") as file:
            catalogs.write_po(file, catalog)
        return catalogs.update_catalog("zh_CN", templates, tmp_path)

    return run_update


@pytest.fixture
def system_language(monkeypatch, tmp_path):
    """A Chinese system with a Chinese catalog, and without a choice by the user."""
    catalogs.write_compiled_catalog(catalogs.read_catalog("zh_CN"), tmp_path / "locale")
    monkeypatch.setenv(language.LOCALE_DIRECTORY_VARIABLE, str(tmp_path / "locale"))
    monkeypatch.delenv(language.LANGUAGE_VARIABLE)
    monkeypatch.setattr(language, "list_system_languages", lambda: ["fr-FR", "zh-Hans-CN", "en"])
    monkeypatch.setattr(language, "get_language_preference_path", lambda: tmp_path / "language.txt")


@pytest.mark.parametrize("code", catalogs.TRANSLATED_LANGUAGES)
def test_offered_language_is_complete(code, templates):
    catalog = catalogs.read_catalog(code)
    compiled = catalogs.compile_catalog(catalog)
    assert catalogs.list_mismatched(catalogs.merge_templates(catalog, templates)) == []
    if code in language.list_languages():
        assert catalogs.list_untranslated(catalog) == []
        assert language.get_catalog_path(catalogs.LOCALE_DIRECTORY, code).read_bytes() == compiled


def test_every_literal_template_is_extracted(templates):
    names = {"tr", "tr_plural", *catalogs.list_error_classes()}
    literals = {
        node.args[0].value
        for path in catalogs.PACKAGE_DIRECTORY.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in names and node.args
        if isinstance(node.args[0], ast.Constant)
    }
    assert literals == {message.id[0] if message.pluralizable else message.id for message in templates if message.id}


def test_complete_catalog_is_compiled(update_catalog, tmp_path):
    assert update_catalog(COMPLETE_TRANSLATIONS) == []
    assert "文件".encode() in language.get_catalog_path(tmp_path, "zh_CN").read_bytes()


def test_untranslated_message_is_reported(update_catalog, tmp_path):
    assert update_catalog({"File": "文件"}) == ["untranslated: '{count:,} row'", "untranslated: '{path} is empty.'"]
    assert not language.get_catalog_path(tmp_path, "zh_CN").exists()


@pytest.mark.parametrize("text", ["为空。", "{name} 为空。", "{path:d} 为空。", "{path 为空。", "{path} {}"])
def test_mismatched_placeholder_is_reported(update_catalog, text):
    problems = update_catalog(COMPLETE_TRANSLATIONS | {"{path} is empty.": text})
    assert problems == ["mismatched placeholders: '{path} is empty.'"]


@pytest.mark.parametrize(
    ("tag", "expected"),
    [("zh_CN.UTF-8", "zh_CN"), ("zh", "zh_CN"), ("zh-Hans-HK", "zh_CN"), ("zh_TW", "zh_TW"), ("C.UTF-8", "en")],
)
def test_language_tag(tag, expected):
    assert language.normalize_language_tag(tag) == expected


def test_language_precedence(system_language, monkeypatch):
    assert language.select_language() == "zh_CN"
    language.get_language_preference_path().write_text("en")
    assert language.select_language() == "en"
    monkeypatch.setenv(language.LANGUAGE_VARIABLE, "zh")
    assert language.select_language() == "zh_CN"


def test_language_needs_catalog(system_language, tmp_path):
    shutil.rmtree(tmp_path / "locale")
    assert language.list_languages() == ["en"] and language.select_language() == "en"


def test_linux_languages(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(os, "environ", {"LANGUAGE": "fr:de", "LC_MESSAGES": "zh_CN", "LANG": "en_GB"})
    assert language.list_system_languages() == ["fr", "de", "zh_CN"]


def test_macos_languages(monkeypatch, tmp_path):
    (directory := tmp_path / "Library" / "Preferences").mkdir(parents=True)
    (directory / ".GlobalPreferences.plist").write_bytes(plistlib.dumps({"AppleLanguages": ["zh-Hans-CN"]}))
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(language.Path, "home", lambda: tmp_path)
    assert language.list_system_languages() == ["zh-Hans-CN"]


def test_windows_languages(monkeypatch):
    windll = Mock(**{"kernel32.GetUserDefaultUILanguage.return_value": 0x804})
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(language.ctypes, "windll", windll, raising=False)
    assert list(map(language.normalize_language_tag, language.list_system_languages())) == ["zh_CN"]


def test_saved_template_reads_no_attribute():
    assert decode_message({"template": "{a.__class__}", "parameters": {"a": 1}}) == "{a.__class__}"


def test_exports_are_language_independent(templates, tmp_path):
    catalogs.write_compiled_catalog(catalogs.build_pseudo_catalog(templates), tmp_path)

    def run_script(code):
        environment = os.environ | {
            language.LANGUAGE_VARIABLE: code,
            language.LOCALE_DIRECTORY_VARIABLE: str(tmp_path),
            "PYTHONPATH": str(catalogs.PACKAGE_DIRECTORY.parent),
        }
        return json.loads(subprocess.check_output([sys.executable, "-c", EXPORT_SCRIPT], cwd=tmp_path, env=environment))

    (english_name, expected), (translated_name, result) = run_script("en"), run_script("zh_CN")
    assert translated_name != english_name
    assert result == expected
