"""Generated data and timing."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]


def generate_samples(shape, class_count, dtype="uint8", seed=0):
    """Generate noise, plus a faint pattern for each class."""
    rng, y = np.random.default_rng(seed), np.arange(shape[0]) % class_count
    x = rng.integers(0, 200, shape, dtype="uint8")
    for code, pattern in enumerate(rng.integers(0, 40, (class_count, *shape[1:]), dtype="uint8")):
        x[code::class_count] += pattern
    return x.astype(dtype, copy=False), y


def write_image_directory(directory, count, size, suffix=".png", class_count=4):
    """Write smooth images, which compress as photographs do."""
    rng = np.random.default_rng(0)
    for code in range(class_count):
        (directory / f"class {code}").mkdir(parents=True)
    for index in range(count):
        coarse = rng.integers(0, 255, (size // (3 + index % class_count),) * 2, dtype="uint8")
        image = Image.fromarray(coarse).resize((size, size), Image.Resampling.BILINEAR)
        image.save(directory / f"class {index % class_count}" / f"{index}{suffix}")
    return directory


def measure_seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure_speedup(run_klgui, run_baseline, make_data=lambda seed: (), rounds=3):
    """Time both functions alternately, on new data in each round. The first round is a warm-up."""
    pairs = []
    for seed in range(rounds + 1):
        data = make_data(seed)
        pairs.append((measure_seconds(run_klgui, *data), measure_seconds(run_baseline, *data)))
    klgui_s, baseline_s = (statistics.median(times) for times in zip(*pairs[1:], strict=True))
    return f"{baseline_s / klgui_s:.1f}x ({klgui_s:.3f} s against {baseline_s:.3f} s)"


def run_in_subprocess(function, *arguments, **environment):
    """Return what a benchmark function prints in a new interpreter, with separate preferences."""
    call = f"from {function.__module__} import {function.__name__} as run; run(*{arguments!r})"
    with tempfile.TemporaryDirectory() as directory:
        environment_variables = os.environ | {"XDG_CONFIG_HOME": directory} | environment
        return subprocess.check_output(
            [sys.executable, "-c", call], cwd=ROOT, env=environment_variables, text=True
        ).strip()
