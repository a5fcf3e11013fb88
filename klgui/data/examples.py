"""The small data sets that come with klgui. resources/examples/README.md holds their credits."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from klgui.runtime.messages import tr
from klgui.runtime.paths import get_resource_path


@dataclass(frozen=True)
class ExampleDataset:
    """A bundled data set, as the window lists it."""

    title: str
    """The job that the example leads to, in about 30 characters."""
    description: str
    """The data and its credit, in about 90 characters."""
    path: Path
    _: KW_ONLY
    icon_name: str = "flask-outline"
    options: Mapping[str, Any] = field(default_factory=dict)
    """The keywords of `load`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The keywords of the initial `Recipe`."""
    page: str = ""
    """The key of the page to open: "analyse", "sort" or "inspect". Empty for the data's default page."""
    mode: str = ""
    """The key of the mode of the Sort or the Inspect page."""
    tab: str = ""
    """The key of the tab of the Analyse page, as in the saved view state."""


EXAMPLE_DATASETS = (
    ExampleDataset(
        tr("See how classes separate"),
        tr("1,797 handwritten digits of 8 × 8 pixels (Alpaydin and Kaynak, UCI repository)"),
        get_resource_path("examples/digits.npz"),
        icon_name="chart-scatter-plot",
    ),
    ExampleDataset(
        tr("Classify textures"),
        tr("192 tiles of brick, grass and gravel (CC0Textures and linolafett, from scikit-image)"),
        get_resource_path("examples/textures.npz"),
        icon_name="texture-box",
    ),
    ExampleDataset(
        tr("Rank the columns of a table"),
        tr("Cell nuclei of 569 breast biopsies (Wolberg, Mangasarian and Street, UCI repository)"),
        get_resource_path("examples/cell nuclei.csv"),
        icon_name="table",
        tab="features",
    ),
    ExampleDataset(
        tr("Diagnose faults from vibration"),
        tr("160 generated signals: healthy, unbalanced, and with two kinds of bearing fault"),
        get_resource_path("examples/vibration.npz"),
        icon_name="waveform",
    ),
    ExampleDataset(
        tr("Predict a concentration"),
        tr("80 generated near-infrared spectra of juice, with their sugar content"),
        get_resource_path("examples/juice spectra.csv"),
        icon_name="chart-bell-curve",
        tab="evaluation",
    ),
    ExampleDataset(
        tr("Measure the area of each phase"),
        tr("6 generated micrographs of a matrix, lamellae and particles, to paint a few strokes on"),
        get_resource_path("examples/phases.npz"),
        icon_name="brush",
        options={"pixel_size": 0.25},
        page="inspect",
        mode="regions",
    ),
    ExampleDataset(
        tr("Find defects on a surface"),
        tr("32 generated images of woven fabric, some with a cut, a stain or a worn patch"),
        get_resource_path("examples/fabric.npz"),
        icon_name="magnify-scan",
        options={"pixel_size": 50},
        page="inspect",
        mode="defects",
    ),
    ExampleDataset(
        tr("Segment and measure cells"),
        tr("6 generated fields of nuclei in two classes, with a few unusual ones"),
        get_resource_path("examples/nuclei"),
        icon_name="scatter-plot-outline",
        options={"pixel_size": 0.65},
        page="inspect",
        mode="objects",
    ),
    ExampleDataset(
        tr("Sort unlabelled images"),
        tr("120 generated cells with four staining patterns, to label a few and predict the rest"),
        get_resource_path("examples/cells"),
        icon_name="view-grid-outline",
    ),
    ExampleDataset(
        tr("Compare treatments with a control"),
        tr("24 generated wells of spheroids: a control and two drugs, in random positions"),
        get_resource_path("examples/plate"),
        icon_name="compare-horizontal",
        options={"pixel_size": 5},
        tab="compare",
    ),
    ExampleDataset(
        tr("Follow the K-L transform by hand"),
        tr("Ten points in two classes, with each formula beside its values"),
        get_resource_path("examples/ten points.csv"),
        icon_name="school-outline",
        settings={
            "features": "raw", "selection": "none", "transform": "class-means", "standardize": False,
            "shrinkage": 0, "classifier": "nearest-mean", "propagate": False,
        },
        tab="steps",
    ),
)  # fmt: skip
