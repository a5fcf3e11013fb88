"""Run times of whole jobs through the library and the command line, for which there is no baseline script."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import klgui
from tests.benchmarks.comparisons import FISHER_RECIPE, make_dataset
from tests.benchmarks.utilities import generate_samples, measure_seconds, write_image_directory


def measure_automatic_recipe(shape, class_count, kind):
    klgui.evaluate(make_dataset(*generate_samples((20, *(min(side, 32) for side in shape[1:])), 2), kind))
    data = make_dataset(*generate_samples(shape, class_count), kind)
    return f"fit {measure_seconds(klgui.fit, data):.1f} s, evaluate {measure_seconds(klgui.evaluate, data):.1f} s"


def measure_exports():
    data = make_dataset(*generate_samples((100_000, 40), 8, "float64"), "table")
    model, evaluation = klgui.fit(data, FISHER_RECIPE), klgui.evaluate(data, FISHER_RECIPE)
    with tempfile.TemporaryDirectory() as temporary_directory:
        times = {
            suffix: measure_seconds(klgui.export_table, Path(temporary_directory, "out" + suffix), model, evaluation)
            for suffix in (".csv", ".xlsx", ".npz", ".mat")
        }
        times[".klgui"] = measure_seconds(klgui.save_model, model, Path(temporary_directory, "out.klgui"))
    return ", ".join(f"{suffix} {elapsed:.1f} s" for suffix, elapsed in times.items())


def measure_command_line():
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_image_directory(Path(temporary_directory, "data"), 1000, 200)
        environment_variables = os.environ | {"NUMBA_CACHE_DIR": str(Path(temporary_directory, "kernels"))}

        def run_command(*arguments):
            command = [sys.executable, "-m", "klgui", *arguments]
            return measure_seconds(
                partial(
                    subprocess.run,
                    command,
                    cwd=temporary_directory,
                    env=environment_variables,
                    check=True,
                    capture_output=True,
                )
            )

        fit_arguments = ("fit", "data", "--out", "out.csv", "--save", "a.klgui")
        cold, warm, applied = (
            run_command(*fit_arguments),
            run_command(*fit_arguments),
            run_command("apply", "a.klgui", "data", "--out", "new.csv"),
        )
        return f"fit {warm:.1f} s ({cold:.1f} s on a first start), apply {applied:.1f} s"


BENCHMARKS = {
    "Automatic, 60 images of 75 × 49": partial(measure_automatic_recipe, (60, 75, 49), 3, "images"),
    "Automatic, 2,000 images of 64 × 64, 200 classes": partial(measure_automatic_recipe, (2000, 64, 64), 200, "images"),
    "Automatic, 20,000 colour images of 32 × 32": partial(measure_automatic_recipe, (20_000, 32, 32, 3), 10, "images"),
    "Automatic, 12 images of 4,000 × 3,000": partial(measure_automatic_recipe, (12, 4000, 3000), 2, "images"),
    "Automatic, 30 signals of 1,000,000": partial(measure_automatic_recipe, (30, 1_000_000), 3, "signals"),
    "Automatic, table of 200 × 50,000": partial(measure_automatic_recipe, (200, 50_000), 4, "table"),
    "Automatic, table of 1,000,000 × 20": partial(measure_automatic_recipe, (1_000_000, 20), 5, "table"),
    "exports of 100,000 samples": measure_exports,
    "command, 1,000 PNG of 200 × 200": measure_command_line,
}
