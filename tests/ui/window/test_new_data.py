"""Notes on new data, and outliers that follow the kept axes."""

import numpy as np
import pytest

from tests.ui.window.driver import read_cells


@pytest.fixture
def table_driver(driver, tmp_path):
    values = np.random.default_rng(0).normal(size=(60, 8))
    rows = (",".join([*map(str, row + index % 2), "xy"[index % 2]]) for index, row in enumerate(values))
    (tmp_path / "train.csv").write_text("\n".join(["a,b,c,d,e,f,g,h,class", *rows]))
    driver.drop_paths(tmp_path / "train.csv")
    return driver


def test_note_is_shown(table_driver, tmp_path):
    (tmp_path / "new.csv").write_text("a,b,c,d,e,f,g,h\n0.1,0.2,,0.4,0.5,0.6,0.7,0.8\n")
    table_driver.click_menu("apply", "A file", [tmp_path / "new.csv"])
    assert "no values in 'c'" in table_driver.page.new_data_view.summary_label.text()


def test_outliers_follow_kept_axes(table_driver):
    table_driver.select_preset("PCA")
    view, cells = table_driver.show_view(table_driver.page.outliers_view), []
    for text in ("2", "5"):
        table_driver.type_setting("dimensions", text)
        cells.append(read_cells(view.table))
    assert cells[0] and cells[0] != cells[1]
