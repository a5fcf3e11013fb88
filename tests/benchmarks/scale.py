"""Growth of time and memory with the number of samples, and a data set larger than the memory limit."""

import resource
import shutil
import tempfile
from functools import partial
from pathlib import Path

import klgui
from tests.benchmarks.comparisons import FISHER_RECIPE, make_dataset, make_packet_recipe
from tests.benchmarks.utilities import generate_samples, measure_seconds, run_in_subprocess, write_image_directory

RECIPES = {"coefficients": make_packet_recipe(4), "statistics": FISHER_RECIPE.replace_settings(features="statistics")}
IMAGE_COUNT, IMAGE_SIZE, MEMORY_LIMIT_BYTES = 100_000, 192, 3 * 2**30


def get_peak_mib():
    """Return the peak resident memory, on Linux. getrusage would give the parent process's peak, if that is higher."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def fit_growing_subsets(features):
    x, y = generate_samples((50_000, 128, 128), 8)
    times = [measure_seconds(klgui.fit, make_dataset(x[:n], y[:n]), RECIPES[features]) for n in (100, 5000, 50_000)]
    print(f"{times[1]:.1f} s and {times[2]:.1f} s, {get_peak_mib() - x.nbytes / 2**20:.0f} MiB beyond the images")


def fit_with_memory_limit(directory):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    elapsed = measure_seconds(lambda: klgui.fit(klgui.load(directory), RECIPES["coefficients"]))
    print(
        f"{elapsed:.0f} s, peak {get_peak_mib():.0f} MiB, for {IMAGE_COUNT * IMAGE_SIZE**2 / 2**20:.0f} MiB of pixels"
    )


def measure_streaming():
    with tempfile.TemporaryDirectory() as temporary_directory:
        originals = list(write_image_directory(Path(temporary_directory), 1000, IMAGE_SIZE, ".jpg").glob("*/*"))
        for copy in range(1, IMAGE_COUNT // len(originals)):
            for path in originals:
                shutil.copyfile(path, path.with_stem(f"{path.stem}-{copy}"))
        return run_in_subprocess(fit_with_memory_limit, temporary_directory)


BENCHMARKS = {
    **{
        f"{name}, 5,000 and 50,000 images of 128 × 128": partial(run_in_subprocess, fit_growing_subsets, name)
        for name in RECIPES
    },
    "streaming 100,000 images under a cap of 3 GiB": measure_streaming,
}
