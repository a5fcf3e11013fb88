import numpy as np
import pytest

import klgui


def load_lines(tmp_path, lines):
    path = tmp_path / "table.csv"
    path.write_text("\n".join(lines) + "\n")
    return klgui.load(path)


@pytest.mark.parametrize("separator", [";", "\t", "|"])
@pytest.mark.parametrize("paint", ["red", "red, dark"])
def test_decimal_comma_in_only_numeric_column(tmp_path, separator, paint):
    masses = np.random.default_rng(0).integers(10, 99, 12) / 10
    rows = [(str(mass).replace(".", ","), paint, "ab"[index % 2]) for index, mass in enumerate(masses)]
    data = load_lines(tmp_path, map(separator.join, [("mass", "paint", "label"), *rows]))
    assert data.labels == list("ab" * 6)
    assert [data.sample(index)[0] for index in range(12)] == masses.tolist()


def test_semicolon_inside_comma_separated_cell(tmp_path):
    masses = np.random.default_rng(0).integers(10, 99, 12) / 10
    rows = [f"{mass},{mass + 1:.1f},red;dry,{'ab'[index % 2]}" for index, mass in enumerate(masses)]
    data = load_lines(tmp_path, ["mass,length,tags,label", *rows])
    assert (data.columns, data.labels) == (("mass", "length"), list("ab" * 6))
