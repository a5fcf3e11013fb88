"""The window: launch, a million points, the cut, pauses of the event loop, and Cancel.

Each runs in a new process. Without a display, set QT_QPA_PLATFORM=offscreen or use xvfb-run.
"""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.benchmarks.utilities import run_in_subprocess


def measure_startup():
    def time_startup(function):
        start = time.time()
        return float(run_in_subprocess(function)) - start

    from tests.benchmarks import startup

    pairs = [(time_startup(startup.show_klgui_window), time_startup(startup.show_empty_plot)) for _ in range(6)]
    klgui_s, baseline_s = (statistics.median(times) for times in zip(*pairs[1:], strict=True))
    ratio = klgui_s / baseline_s
    return f"{ratio:.1f}x the time of an empty pyqtgraph window ({klgui_s:.2f} s against {baseline_s:.2f} s)"


def run_scenario(name, *arguments, **environment):
    from tests.benchmarks import window_scenarios

    return run_in_subprocess(getattr(window_scenarios, name), *arguments, **environment)


run_tour = partial(run_scenario, "tour_generated_data")


def measure_first_start():
    from tests.benchmarks.utilities import write_image_directory

    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = write_image_directory(Path(temporary_directory, "data"), 1500, 200)
        return run_scenario("tour_directory", str(directory), NUMBA_CACHE_DIR=str(Path(temporary_directory, "kernels")))


BENCHMARKS = {
    "launch": measure_startup,
    "a million points": partial(run_scenario, "measure_million_points"),
    "moving the cut and changing axes": partial(run_scenario, "measure_cutoff_and_axes"),
    "every tab and export on a first start, 1,500 images": measure_first_start,
    "every tab and export, table of 1,000,000 × 12": partial(run_scenario, "tour_tall_table"),
    "every tab and export, 100,000 images of 24 × 24": partial(run_scenario, "tour_many_images"),
    "every tab and export, table of 200 × 50,000": partial(run_tour, (200, 50_000), 4, "table"),
    "every tab and export, 1,000 images in 200 classes": partial(run_tour, (1000, 32, 32), 200, "images"),
    "every tab and export, 8 images of 4,000 × 3,000": partial(run_tour, (8, 4000, 3000), 2, "images"),
    "every tab and export, 20 signals of 1,000,000": partial(run_tour, (20, 10**6), 2, "signals"),
    "cancel": partial(run_scenario, "measure_cancellation"),
}
