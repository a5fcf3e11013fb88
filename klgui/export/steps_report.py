"""The steps of the method as a section of the HTML report."""

from base64 import b64encode
from io import BytesIO

import numpy as np
from PIL import Image

from klgui.export.html import Html, make_tag, render_note, render_table
from klgui.model.model import Model
from klgui.model.steps.basis_search import BasisSearch
from klgui.model.steps.blocks import StepBlock, StepMatrix, StepPlot, StepText, format_step_value
from klgui.model.steps.catalog import compute_steps, describe_singularity, list_step_titles
from klgui.runtime.arrays import FloatArray
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress

_MAX_PICK_COUNT = 20
_MAX_LEGEND_CLASS_COUNT = 8
_PLOT_SIZE, _PLOT_MARGIN = 280, 28
_POSITIVE_COLOR, _NEGATIVE_COLOR = (178, 24, 43), (33, 102, 172)
_LINE_COLOR = "#1c2430"


def render_steps(model: Model, sample_index: int | None, progress: Progress) -> list[Html]:
    """Render every step of `model`, with the memberships of the sample `sample_index`."""
    titles, warning = list_step_titles(model), describe_singularity(model, progress)
    elements = [make_tag("p", warning)] if warning else []
    for key, blocks in compute_steps(model, list(titles), sample_index, progress).items():
        elements += [make_tag("h3", titles[key]), make_tag("div", *map(_render_block, blocks), class_="beside")]
    return elements


def _render_block(block: StepBlock) -> Html:
    if isinstance(block, StepText):
        return make_tag("p", block.text, style="width: 100%; white-space: pre-line")
    if isinstance(block, BasisSearch):
        picks = map(block.describe_pick, range(min(len(block.pick_indices), _MAX_PICK_COUNT)))
        return make_tag("ul", *(make_tag("li", pick) for pick in picks), style="width: 100%")
    caption = make_tag("figcaption", make_tag("b", block.title), make_tag("div", block.formula))
    content = _render_matrix(block) if isinstance(block, StepMatrix) else _render_plot(block)
    return make_tag("figure", caption, *content, style="max-width: 100%")


def _render_matrix(matrix: StepMatrix) -> list[Html]:
    if matrix.is_small:
        return [render_table(("", *matrix.column_names), matrix.format_rows(), "matrix")]
    (values, limit), buffer = matrix.compute_heat_map(), BytesIO()
    colors = np.where(values[..., None] > 0, _POSITIVE_COLOR, _NEGATIVE_COLOR)
    Image.fromarray(np.rint(255 + np.abs(values)[..., None] * (colors - 255)).astype(np.uint8)).save(buffer, "PNG")
    source, (height, width) = b64encode(buffer.getvalue()).decode(), np.minimum(30 * np.array(values.shape), 256)
    style = f"width: {width}px; height: {height}px; image-rendering: pixelated"
    image = make_tag("img", src=f"data:image/png;base64,{source}", alt=matrix.title, style=style)
    return [image, render_note(matrix.describe_heat_map(limit))]


def _get_class_color(code: int) -> str:
    return f"hsl({(205 + 137.5 * code) % 360:.0f} 70% 42%)" if code >= 0 else "#8f949c"


def _render_plot(plot: StepPlot) -> list[Html]:
    """Draw inline SVG with equal scales. A single coordinate gets one row for each class."""
    origin, tips = plot.compute_arrows()
    extent = np.vstack([plot.points, *tips.values()])
    center, length = (extent.min(axis=0) + extent.max(axis=0)) / 2, np.ptp(extent, axis=0).max() or 1

    def map_to_pixels(points: FloatArray) -> FloatArray:
        offsets = (points - center) / length * (_PLOT_SIZE - 2 * _PLOT_MARGIN) * [1, -1][: len(center)]
        return np.asarray(np.round(_PLOT_SIZE / 2 + offsets, 1))

    def render_line(start: FloatArray, end: FloatArray, label: str) -> list[Html]:
        line = make_tag("path", d=f"M{start[0]} {start[1]}L{end[0]} {end[1]}", stroke=_LINE_COLOR)
        anchor = "end" if end[0] > _PLOT_SIZE / 2 and plot.thresholds else "start"
        return [line, make_tag("text", label, x=str(end[0]), y=str(end[1]), style=f"text-anchor: {anchor}")]

    pixels = map_to_pixels(plot.points)
    if len(center) == 1:
        pixels = np.c_[pixels, np.round(_PLOT_SIZE * (plot.class_codes + 1.5) / (len(plot.class_names) + 2))]
    shapes = [
        make_tag("circle", cx=str(x), cy=str(y), r="3", fill=_get_class_color(code))
        for (x, y), code in zip(pixels.tolist(), plot.class_codes.tolist(), strict=True)
    ]
    for label, tip in tips.items():
        shapes += render_line(map_to_pixels(origin), map_to_pixels(tip), label)
    for index, (label, value) in enumerate(plot.thresholds.items()):
        x = map_to_pixels(np.array([value]))[0]
        shapes += render_line(np.array([x, _PLOT_SIZE]), np.array([x, 16 * (index + 1)]), label)
    size, style = str(_PLOT_SIZE), "border: 1px solid #d9dee6; font-size: 12px"
    ranges = [
        tr(
            "{name} from {low} to {high}",
            name=name,
            low=format_step_value(axis.min()),
            high=format_step_value(axis.max()),
        )
        for name, axis in zip(plot.axis_names, plot.points.T, strict=True)
    ]
    legend = [
        make_tag("span", f"● {name} ", style=f"color: {_get_class_color(code)}")
        for code, name in enumerate(plot.class_names if len(plot.class_names) <= _MAX_LEGEND_CLASS_COUNT else ())
    ]
    notes = (make_tag("div", f"{arrow} {text}") for arrow, text in zip("→↑", ranges, strict=False))
    caption = make_tag("div", *notes, *legend, class_="quiet", style=f"max-width: {size}px")
    return [make_tag("svg", *shapes, width=size, height=size, style=style), caption]
