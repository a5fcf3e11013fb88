"""Keeps docs/library.md and docs/exports.md true."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import klgui
from klgui.cli import main
from klgui.export.formats import EXPORT_FORMATS
from klgui.export.table_builders import TABLE_BUILDERS
from klgui.model.recipes.setting_table import SETTINGS

DOCS = Path(__file__).parents[2] / "docs"
LIBRARY, EXPORTS = ((DOCS / name).read_text(encoding="utf-8") for name in ("library.md", "exports.md"))


def extract_examples(language):
    return "".join(re.findall(f"```{language}\n(.*?)```", LIBRARY, re.DOTALL))


@pytest.fixture
def cell_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, (y, x) = np.random.default_rng(0), np.mgrid[-8:8, -8:8]
    for directory, stretch in (("cells/round", 1), ("cells/long", 4), ("new cells", 4)):
        Path(directory).mkdir(parents=True)
        for number in range(8):
            pixels = 150 * (x**2 + stretch * y**2 < 40) + rng.integers(0, 60, x.shape)
            Image.fromarray(pixels.astype(np.uint8)).save(f"{directory}/{number}.png")


def test_shell_examples_run(cell_images, read_export):
    for line in extract_examples("sh").splitlines():
        assert main(shlex.split(line)[1:]) == 0
    assert read_export(Path("predictions.csv"))["predicted"] == ["long"] * 8


def test_python_examples_run(cell_images, capsys):
    exec(extract_examples("python"), names := {})
    assert str(["long"] * 8) in capsys.readouterr().out
    for owner, attribute in re.findall(r"`(data|model|evaluation)\.(\w+)", LIBRARY):
        assert hasattr(names[owner], attribute)


def test_manual_lists_public_interface():
    assert all(re.search(rf"`{name}\b", LIBRARY) for name in klgui.__all__)
    rows = dict(re.findall(r"^\| `(\w+)` \|(.*?)\|", LIBRARY.split("## Recipe settings")[1], re.MULTILINE))
    assert list(rows) == list(SETTINGS)
    for name in rows.keys() - {"wavelet"}:
        assert set(re.findall("`(.*?)`", rows[name])) == set(SETTINGS[name].choices)
    assert all(f"| `{name}` |" in EXPORTS for name in (*TABLE_BUILDERS, *EXPORT_FORMATS))
