import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from klgui.runtime.errors import JobCancelledError
from klgui.runtime.parallel import CPU_COUNT, make_balanced_slices, make_slices, map_parallel, workers_enabled
from klgui.runtime.progress import Progress


def test_nested_calls_keep_their_order():
    results = map_parallel(lambda i: map_parallel(lambda j: 10 * i + j, range(10)), range(20))
    assert [value for row in results for value in row] == list(range(200))


def test_exception_reaches_caller():
    with pytest.raises(ZeroDivisionError):
        map_parallel(lambda item: 1 / (item - 7), range(20))


def test_no_item_starts_after_cancellation():
    progress, started = Progress(), []
    with pytest.raises(JobCancelledError):
        map_parallel(lambda item: (started.append(item), progress.request_cancellation()), range(1000), progress)
    assert len(started) <= CPU_COUNT


def test_subrange_rescales_fraction():
    reports = []
    progress = Progress(lambda *report: reports.append(report))
    progress.make_subrange(0.5, 1).report_progress("step", 0.5)
    assert reports == [("step", 0.75)]


def test_silent_child_reports_nothing():
    reports = []
    Progress(lambda *report: reports.append(report)).make_silent_child().report_progress("step")
    assert not reports


def test_slices_partition_range():
    assert make_slices(5, 2) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert make_slices(0, 0) == []


def test_paused_workers_resume_after_timeout():
    workers_enabled.clear()
    try:
        assert ThreadPoolExecutor(1).submit(map_parallel, abs, [-1, -2]).result() == [1, 2]
    finally:
        workers_enabled.set()


@pytest.mark.parametrize(("total", "size"), [(0, 4), (1, 4), (3, 1), (400, 68), (401, 1000)])
def test_balanced_slices_partition_evenly(total, size):
    chunks = [range(total)[chunk] for chunk in make_balanced_slices(total, size)]
    assert [index for chunk in chunks for index in chunk] == list(range(total))
    assert all(0 < len(chunk) <= size and len(chunk) - min(map(len, chunks)) <= 1 for chunk in chunks)


def run_python(code, **environment):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


def test_python_cpu_count_is_respected():
    assert run_python("from klgui.runtime.parallel import CPU_COUNT; print(CPU_COUNT)", PYTHON_CPU_COUNT="37") == "37"


FORKED_MAP = """
import os, threading
from klgui.runtime.parallel import map_parallel
def run_two_threads():
    barrier = threading.Barrier(2, timeout=30)
    return sorted(map_parallel(lambda _: barrier.wait(), range(2)))
run_two_threads()
if os.fork():
    os.wait()
else:
    print(run_two_threads())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_child_has_worker_threads():
    assert run_python(FORKED_MAP, PYTHON_CPU_COUNT="2") == "[0, 1]"
