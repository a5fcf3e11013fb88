import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core.registry import cpu_target

import klgui
from klgui.runtime import kernel_cache
from klgui.runtime.jit import kernel

PROBE_MODULES = {
    "probe_constant": "FACTOR = 2\n",
    "probe_helper": (
        "from klgui.core import (\n    probe_constant,\n)\nfrom klgui.runtime.jit import inlined\n"
        "@inlined\ndef scale_value(value): return value * probe_constant.FACTOR\n"
    ),
    "probe": (
        "from klgui.runtime.jit import kernel\nfrom klgui.core.probe_helper import scale_value\n"
        "@kernel\ndef compute_value(value): return scale_value(value)\n"
    ),
}


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def install_probe(directory, **overrides):
    for name in ("runtime", "core"):
        source_directory = Path(klgui.__file__).parent / name
        shutil.copytree(source_directory, directory / "klgui" / name, ignore=shutil.ignore_patterns("__pycache__"))
    (directory / "klgui/__init__.py").touch()
    for name, source in (PROBE_MODULES | overrides).items():
        (directory / f"klgui/core/{name}.py").write_text(source)
    return directory


def run_probe(directory, setup="", **environment):
    """Return the kernel's result and its cache hit count, in a new process."""
    code = f"{setup}\nfrom klgui.core.probe import compute_value as f\nprint(f(1), len(f.stats.cache_hits))"
    command = [sys.executable, "-B", "-c", code]
    output = subprocess.check_output(command, cwd=directory, env=os.environ | environment)
    return tuple(map(int, output.split()))


def increment_value(value):
    return value + 1


increment_value.__module__ = "klgui.runtime.errors"  # only klgui's own modules are cached


def run_kernel(value=1):
    compiled = kernel(increment_value)
    return compiled(value), len(compiled.stats.cache_hits)


def test_key_depends_on_imported_source_only(tmp_path):
    assert run_probe(install_probe(tmp_path / "first")) == (2, 0)
    assert run_probe(install_probe(tmp_path / "upgraded", probe_constant="FACTOR = 3\n")) == (3, 0)
    assert run_probe(install_probe(tmp_path / "copy", unrelated="FACTOR = 4\n")) == (2, 1)


CALLER_MODULES = {"probe_helper": PROBE_MODULES["probe_helper"].replace("inlined", "kernel")}


def test_cached_caller_loads_its_callee(tmp_path):
    directory = install_probe(tmp_path / "install", **CALLER_MODULES)
    assert [run_probe(directory), run_probe(directory)] == [(2, 0), (2, 1)]


def test_caller_is_recompiled_after_its_callee(tmp_path, cache_directory):
    directory = install_probe(tmp_path / "install", **CALLER_MODULES)
    run_probe(directory)
    (path,) = cache_directory.rglob("klgui.core.probe_helper/*.nbc")
    path.unlink()
    assert [run_probe(directory), run_probe(directory)] == [(2, 0), (2, 1)]


def test_upgrade_during_a_run_stores_no_stale_kernel(tmp_path):
    directory = install_probe(tmp_path / "install")
    upgrade = "import klgui.core.probe_constant as m, pathlib, time\ntime.sleep(0.05)\n"
    upgrade += "pathlib.Path(m.__file__).write_text('FACTOR = 3')"
    assert run_probe(directory, upgrade) == (2, 0)
    assert run_probe(directory) == (3, 0)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (numba, "__version__", "0"),
        (kernel_cache.llvmlite, "__version__", "0"),
        (kernel_cache.np, "__version__", "0"),
        (sys, "version", "0"),
        (numba.config, "CPU_NAME", "generic"),
        (numba.config, "CPU_FEATURES", "+other"),
        (numba.config, "BOUNDSCHECK", 1),
        (numba.config, "LOOP_VECTORIZE", 0),
    ],
)
def test_key_depends_on_toolchain(monkeypatch, owner, name, value):
    before = kernel_cache._describe_toolchain()
    monkeypatch.setattr(owner, name, value)
    assert kernel_cache._describe_toolchain.__wrapped__() != before


def test_signatures_have_separate_entries():
    assert [run_kernel(value) for value in (1, 1.5, 1, 1.5)] == [(2, 0), (2.5, 0), (2, 1), (2.5, 1)]


@pytest.mark.parametrize(
    "corrupt", [lambda data: b"", lambda data: data[:-9], lambda data: data[:999] + bytes(99) + data[1098:]]
)
def test_corrupt_entry_is_replaced(cache_directory, corrupt):
    run_kernel()
    (path,) = cache_directory.rglob("*.nbc")
    path.write_bytes(corrupt(path.read_bytes()))
    assert [run_kernel(), run_kernel()] == [(2, 0), (2, 1)]


def test_unwritable_directory_recompiles(cache_directory):
    cache_directory.write_text("not a directory")
    assert [run_kernel(), run_kernel()] == [(2, 0), (2, 0)]


def test_full_disk_leaves_no_file(cache_directory, monkeypatch):
    def fail_write(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail_write)
    assert run_kernel() == (2, 0)
    assert not list(cache_directory.rglob("*.nbc"))


def test_least_recently_used_entry_is_evicted(cache_directory, monkeypatch):
    run_kernel(1), run_kernel(1.5)
    paths = list(cache_directory.rglob("*.nbc"))
    for path in paths:
        os.utime(path, (0, 0))
    run_kernel(1)
    monkeypatch.setattr(kernel_cache, "MAX_CACHE_BYTES", 1.3 * sum(path.stat().st_size for path in paths))
    run_kernel(True)
    assert [run_kernel(1), run_kernel(1.5)] == [(2, 1), (2.5, 0)]


def test_numba_cache_directory_is_unchanged():
    assert "klgui" not in Path(numba.config.CACHE_DIR).parts


def test_cpu_features_match_numba():
    assert kernel_cache.get_cpu_features() == cpu_target.target_context.codegen().magic_tuple()[2]


def test_cpu_features_respect_disabled_avx(monkeypatch):
    monkeypatch.setattr(numba.config, "ENABLE_AVX", 0)
    assert "+avx" not in kernel_cache.get_cpu_features()
