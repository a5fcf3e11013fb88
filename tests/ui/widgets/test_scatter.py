import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from klgui.ui import theme
from klgui.ui.widgets import scatter_plot
from klgui.ui.widgets.class_overlays import ClassEllipses
from klgui.ui.widgets.color_mapping import CategoricalColors, ContinuousColors
from klgui.ui.widgets.plot import PlotTransform
from klgui.ui.widgets.point_cloud import PointCloud, create_transparent_image
from klgui.ui.widgets.scatter_plot import THUMBNAIL_SIZE, ScatterPlot
from klgui.ui.widgets.scatter_scene import NewDataPoints

X, Y = np.arange(25.0) % 5, np.arange(25.0) // 5
CLASSES = CategoricalColors(np.arange(25) % 2, ["even", "odd"])
NEW_POINT = NewDataPoints(np.array([9.0]), np.array([9.0]), np.array([1]), np.array([True]))


@pytest.fixture
def plot(show_widget):
    plot = show_widget(ScatterPlot())
    plot.set_points(X, Y, CLASSES)
    plot.grab()
    return plot


def compute_class_mask(image, code):
    return (image == theme.get_class_color(code).getRgb()[:3]).all(2)


def has_class_color_at(plot, image, x, y, code):
    point = plot.map_data_to_widget(x, y).toPoint()
    return compute_class_mask(image, code)[point.y() - 2 : point.y() + 3, point.x() - 2 : point.x() + 3].any()


def test_clicks_select_extend_toggle_and_clear(plot, drag_mouse, record_signal):
    selections, clicked_indices = record_signal(plot.selection_changed), record_signal(plot.point_clicked)
    drag_mouse(plot, plot.map_data_to_widget(2, 1))
    for _ in range(2):
        drag_mouse(plot, plot.map_data_to_widget(3, 3), keys=Qt.ControlModifier)
    drag_mouse(plot, plot.map_data_to_widget(0.5, 0.5))
    assert [list(indices) for indices in selections] == [[7], [7, 18], [7], []]
    assert clicked_indices == [7, 18]


def test_lasso_then_rectangle_with_shift(plot, drag_mouse, record_signal):
    selections = record_signal(plot.selection_changed)
    drag_mouse(plot, *(plot.map_data_to_widget(*point) for point in [(-0.15, -0.2), (1.7, -0.2), (-0.15, 1.7)]))
    plot.set_tool("rectangle")
    drag_mouse(plot, plot.map_data_to_widget(2.5, 3.5), plot.map_data_to_widget(4.1, 4.1), keys=Qt.ShiftModifier)
    assert [list(indices) for indices in selections] == [[0, 1, 5], [0, 1, 5, 23, 24]]


def test_arrow_keys_request_steps(plot, qtbot, record_signal):
    steps = record_signal(plot.step_requested)
    qtbot.keyClick(plot, Qt.Key_Right)
    qtbot.keyClick(plot, Qt.Key_Up)
    assert steps == [1, -1]


def test_keys_zoom_and_reset_view(plot, qtbot):
    initial = plot.get_plot_transform()
    qtbot.keyClick(plot, Qt.Key_Plus)
    assert plot.get_plot_transform().scale[0] > initial.scale[0]
    qtbot.keyClick(plot, Qt.Key_Home)
    assert plot.get_plot_transform().x_range == initial.x_range


def test_keys_select_all_and_clear(plot, qtbot, record_signal):
    selections = record_signal(plot.selection_changed)
    qtbot.keyClick(plot, Qt.Key_A, Qt.ControlModifier)
    qtbot.keyClick(plot, Qt.Key_Escape)
    assert list(map(len, selections)) == [25, 0]


@pytest.mark.parametrize(("point", "expected"), [((1, 2), {"cell 11"}), ((9, 9), {"new 0"}), ((7, 7), set())])
def test_hover_draws_point_name(plot, qtbot, monkeypatch, point, expected):
    names = set()
    monkeypatch.setattr(scatter_plot, "draw_annotation", lambda painter, x, y, text, *_: names.add(text))
    plot.set_name_provider("cell {}".format)
    plot.set_new_points(NEW_POINT, "new {}".format)
    plot.grab()
    for position in ((0, 0), point):
        qtbot.mouseMove(plot.viewport(), plot.map_data_to_widget(*position).toPoint())
    names.clear()
    plot.grab()
    assert names == expected


def test_click_on_new_point(plot, drag_mouse, record_signal):
    plot.set_new_points(NEW_POINT)
    plot.grab()
    clicked_indices = record_signal(plot.new_point_clicked)
    drag_mouse(plot, plot.map_data_to_widget(9, 9))
    assert clicked_indices == [0]


@pytest.mark.parametrize("distance", [30, 200])
def test_points_follow_pan(plot, drag_mouse, grab_pixels, distance):
    plot.set_tool("pan")
    start = plot.map_data_to_widget(0, 2)
    drag_mouse(plot, start, start + QPointF(distance, 0))
    image = grab_pixels(plot)
    assert plot.map_data_to_widget(0, 2).x() == pytest.approx(start.x() + distance, abs=2)
    assert has_class_color_at(plot, image, 0, 2, 0) and has_class_color_at(plot, image, 1, 2, 1)


def test_dense_plot_keeps_classes_and_outliers(plot, grab_pixels):
    x, y = np.random.default_rng(0).random((2, 300_000))
    x[0], y[0], x[1] = 1.5, 1.5, np.nan
    plot.set_points(x, y, CategoricalColors(np.repeat([0, 1], 150_000), ["first", "last"]))
    image = grab_pixels(plot)
    assert compute_class_mask(image, 0).sum() / compute_class_mask(image, 1).sum() == pytest.approx(1, abs=0.1)
    assert has_class_color_at(plot, image, 1.5, 1.5, 0)


def test_one_axis_selection_by_class_row(plot, drag_mouse, record_signal):
    plot.set_points(np.arange(25.0), None, CLASSES)
    plot.set_tool("rectangle")
    selections = record_signal(plot.selection_changed)
    drag_mouse(plot, plot.map_data_to_widget(-0.5, 1.9), plot.map_data_to_widget(5.5, 1))
    assert list(selections[0]) == [0, 2, 4]


@pytest.mark.parametrize(("class_count", "has_curve"), [(3, True), (200, False)])
def test_density_curve_needs_minimum_row_height(plot, grab_pixels, class_count, has_curve):
    codes = np.arange(2 * class_count) // 2
    plot.set_points(
        np.arange(2.0 * class_count) % 2, None, CategoricalColors(codes, list(map(str, range(class_count))))
    )
    image, top, bottom = grab_pixels(plot), plot.map_data_to_widget(0.5, class_count), plot.map_data_to_widget(0.5, 0)
    center_column = image[round(top.y()) : round(bottom.y()), round(top.x())]
    assert (center_column != center_column[0]).any() == has_curve


@pytest.mark.parametrize("ratio", [1, 1.5, 2])
def test_marker_is_centered_at_any_pixel_ratio(qapp, ratio):
    image, coordinates = create_transparent_image(100, 80, ratio), np.array([30.0])
    with QPainter(image) as painter:
        PointCloud(coordinates, coordinates, np.array([0]), [(QColor("red"), theme.MARKER_SHAPES[0])]).draw_points(
            painter, PlotTransform((0, 100), (0, 80), 100, 80), 10
        )
    rows, columns = np.nonzero(np.frombuffer(image.constBits(), np.uint32).reshape(image.height(), -1))
    assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx((30 * ratio, 50 * ratio), abs=0.51)
    assert np.ptp(rows) + 1 == pytest.approx(10 * ratio, abs=2)


def test_thumbnails_do_not_overlap(plot):
    x, y = np.random.default_rng(0).random((2, 2000))
    plot.set_points(x, y)
    requested_indices = set()
    plot.set_thumbnail_provider(lambda index: requested_indices.add(index) or QImage(8, 8, QImage.Format_RGB32))
    plot.grab()
    positions = np.array([plot.map_data_to_widget(x[i], y[i]).toTuple() for i in requested_indices])
    gaps = abs(positions[:, None] - positions).max(2)[np.triu_indices(len(positions), 1)]
    assert len(requested_indices) > 20 and gaps.min() >= THUMBNAIL_SIZE - 2


def test_selection_dims_other_points(plot, grab_pixels):
    plot.set_selection(np.array([0, 2]))
    assert has_class_color_at(plot, grab_pixels(plot), 2, 0, 0) and not has_class_color_at(
        plot, grab_pixels(plot), 4, 0, 0
    )


def test_marked_points_have_red_rings(plot, grab_pixels):
    unmarked = grab_pixels(plot)
    plot.set_marked_points(X > 3)
    red_counts = [((image[..., 0] > 180) & (image[..., 1] < 90)).sum() for image in (unmarked, grab_pixels(plot))]
    assert red_counts[0] == 0 < red_counts[1]


def test_ellipse_covers_95_percent():
    points = np.random.default_rng(0).multivariate_normal([5, -2], [[4, 1.5], [1.5, 1]], 5000)
    outline = ClassEllipses(*points.T, CategoricalColors(np.zeros(5000, int), ["a"])).outlines[0].T
    precision = np.linalg.inv(np.cov(points.T))
    inner, edge = (
        np.einsum("ij,jk,ik->i", p, precision, p) for p in (points - points.mean(0), outline - points.mean(0))
    )
    assert np.ptp(edge) < 1e-9 and (inner < edge[0]).mean() == pytest.approx(0.95, abs=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "values", [[], [3], [0, 0, 0], [np.nan] * 3, [1, np.inf, 2, 4], [1e9, 1e9 + 1, 1e9 + 2], [1e-30, 2e-30]]
)
@pytest.mark.parametrize("is_one_axis", [False, True])
def test_degenerate_points_are_in_view(plot, values, is_one_axis):
    x = np.array(values, float)
    plot.set_ellipses_visible(True)
    for color_mapping in (None, ContinuousColors(x, "dose"), CategoricalColors(np.zeros(len(x), int), ["a", "unused"])):
        plot.set_points(x, None if is_one_axis else x, color_mapping)
        plot.grab()
        low, high = plot.get_plot_transform().x_range
        assert all(low < value < high for value in x[np.isfinite(x)])
