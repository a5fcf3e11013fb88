import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt

from klgui.ui.widgets.bar_chart import BarChart
from klgui.ui.widgets.confusion_matrix import ConfusionMatrixPlot
from klgui.ui.widgets.eigenvalue_plot import EigenvaluePlot
from klgui.ui.widgets.image_grid import ImageGrid, ImageGridItem
from klgui.ui.widgets.line_plot import LinePlot, PlotCurve


@pytest.fixture
def eigenvalue_plot(show_widget):
    plot = show_widget(EigenvaluePlot(), 300, 220)
    plot.set_eigenvalues(1 / np.arange(1, 5001), 5)
    plot.grab()
    return plot


def test_cutoff_follows_drag(eigenvalue_plot, drag_mouse, record_signal):
    moves, commits = record_signal(eigenvalue_plot.cutoff_moved), record_signal(eigenvalue_plot.cutoff_committed)
    eigenvalue_plot.cutoff_moved.connect(lambda _: eigenvalue_plot.set_cutoff(1))  # a stale result
    drag_mouse(eigenvalue_plot, *(eigenvalue_plot.map_data_to_widget(x, 50) for x in (5.5, 9.5, 20.5)))
    assert (moves, commits, eigenvalue_plot.get_cutoff()) == ([9, 20], [20], 20)


def test_cutoff_follows_keys(eigenvalue_plot, qtbot, record_signal):
    moves = record_signal(eigenvalue_plot.cutoff_moved)
    for key in (Qt.Key_Right, Qt.Key_PageDown, Qt.Key_Left):
        qtbot.keyClick(eigenvalue_plot, key)
    assert moves == [6, 1]


def test_cutoff_is_clamped_and_stays_visible(eigenvalue_plot):
    eigenvalue_plot.set_cutoff(9999)
    eigenvalue_plot.grab()
    assert eigenvalue_plot.get_cutoff() == 5000 < eigenvalue_plot.get_plot_transform().x_range[1]


def test_ctrl_click_and_space_toggle_axes(eigenvalue_plot, qtbot, drag_mouse, record_signal):
    toggles = record_signal(eigenvalue_plot.axis_toggled)
    drag_mouse(eigenvalue_plot, eigenvalue_plot.map_data_to_widget(3, 10), keys=Qt.ControlModifier)
    qtbot.keyClick(eigenvalue_plot, Qt.Key_Space)
    assert toggles == [2, 4]


def test_picked_axes_are_highlighted(eigenvalue_plot, grab_pixels):
    before = grab_pixels(eigenvalue_plot)
    eigenvalue_plot.set_picked_axes({0, 2})
    assert (grab_pixels(eigenvalue_plot) != before).any()


def test_picking_toggles_without_moving_cutoff(eigenvalue_plot, qtbot, drag_mouse, record_signal):
    toggles, moves = record_signal(eigenvalue_plot.axis_toggled), record_signal(eigenvalue_plot.cutoff_moved)
    eigenvalue_plot.set_picked_axes({0, 2})
    drag_mouse(eigenvalue_plot, eigenvalue_plot.map_data_to_widget(8, 10))
    qtbot.keyClick(eigenvalue_plot, Qt.Key_Right)
    qtbot.keyClick(eigenvalue_plot, Qt.Key_Space)
    assert toggles == [7, 8] and not moves


def test_eigenvalue_tooltip(eigenvalue_plot):
    assert "Axis 2: eigenvalue 0.5" in eigenvalue_plot.get_tooltip_at(eigenvalue_plot.map_data_to_widget(2, 10))


@pytest.mark.parametrize("count", [2, 120])
def test_confusion_cell_is_true_then_predicted(show_widget, qtbot, drag_mouse, record_signal, count):
    matrix = show_widget(ConfusionMatrixPlot())
    matrix.set_matrix(np.arange(count**2).reshape(count, count), [f"class {i}" for i in range(count)])
    cells = record_signal(matrix.cell_clicked)
    drag_mouse(matrix, matrix.get_cell_rect(1, 0).center())
    qtbot.keyClick(matrix, Qt.Key_Right)
    matrix.grab()
    assert cells == [(1, 0), (1, 1)]
    tooltip = matrix.get_tooltip_at(matrix.get_cell_rect(1, 0).center())
    assert f"True: class 1\nPredicted: class 0\n{count} of" in tooltip


def test_bar_selection_by_mouse_and_keys(show_widget, qtbot, drag_mouse, record_signal):
    chart = show_widget(BarChart())
    chart.set_bars(["a", "b", "c"], np.array([1, np.nan, -2]))
    rows = record_signal(chart.bar_clicked)
    drag_mouse(chart, QPointF(50, 12))
    for _ in range(3):
        qtbot.keyClick(chart, Qt.Key_Down)
    chart.grab()
    assert rows == [0, 1, 2] and chart.get_tooltip_at(QPointF(50, 12)) == "a: 1"


def test_long_curve_keeps_single_spike(show_widget, grab_pixels):
    plot, y = show_widget(LinePlot()), np.zeros(2_000_000)
    y[500_001] = 1
    plot.set_curves([PlotCurve(np.arange(len(y))[::-1], y)])
    image, point = grab_pixels(plot), plot.map_data_to_widget(1_500_000, 0.7).toPoint()
    assert image[point.y(), point.x() - 3 : point.x() + 4, 0].min() < 200


def test_log_axis_tooltip_shows_data_values(show_widget):
    plot = show_widget(LinePlot())
    plot.set_curves([PlotCurve(np.array([1, 10, 100]), np.array([0.2, 0.5, 0.9]), has_markers=True)], log_x=True)
    plot.grab()
    assert plot.get_tooltip_at(plot.map_data_to_widget(1.1, 0.5)) == "0.5 at 10"


IMAGE_PAIR = [ImageGridItem("dim", np.full((4, 4), 10)), ImageGridItem("bright", np.full((4, 4), 90))]


def test_image_grid_shared_scale(show_widget, grab_pixels):
    grid = show_widget(ImageGrid(), 200, 120)
    grid.set_items(IMAGE_PAIR, shared_scale=True)
    assert grab_pixels(grid)[50, [50, 150], 0].tolist() == [0, 255]


def test_image_grid_wraps_into_rows(show_widget):
    grid = show_widget(ImageGrid(), 200, 120)
    grid.set_items([*IMAGE_PAIR * 10, ImageGridItem("curve", np.arange(5.0), 1)])
    grid.grab()
    assert grid.minimumHeight() > 700 and grid.get_tooltip_at(QPointF(20, 20)) == "dim"
