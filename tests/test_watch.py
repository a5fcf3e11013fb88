import signal
import subprocess
import sys
from pathlib import Path
from time import monotonic, sleep

import pytest

from klgui.cli import main
from klgui.export.routine.log import PredictionLog, read_log
from tests.export.test_routine import train_image_model, write_image

TIMEOUT_S = 300


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train_image_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def arguments(model, tmp_path):
    return ["apply", str(model.path), str(tmp_path), "--watch", "--out", str(tmp_path / "log.csv")]


@pytest.fixture
def start_watcher(arguments):
    processes = []

    def start_watcher():
        processes.append(subprocess.Popen([sys.executable, "-m", "klgui", *arguments], stdout=subprocess.DEVNULL))
        return processes[-1]

    yield start_watcher
    for process in processes:
        process.kill()
        process.wait()


def wait_for_rows(process, path, count):
    deadline = monotonic() + TIMEOUT_S
    while not path.exists() or len(read_log(path)) < count:
        assert process.poll() is None and monotonic() < deadline
        sleep(0.05)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM handlers")
def test_kill_loses_and_repeats_no_row(start_watcher, tmp_path):
    names, log_path = [f"{index % 3}/{index}.png" for index in range(600)], tmp_path / "log.csv"
    for name in names[:400]:
        write_image(tmp_path / name, 60)
    wait_for_rows(process := start_watcher(), log_path, 1)
    process.kill()
    process.wait()
    for name in names[400:]:
        write_image(tmp_path / name, 180)
    wait_for_rows(process := start_watcher(), log_path, len(names))
    process.send_signal(signal.SIGTERM)
    assert process.wait(TIMEOUT_S) == 0
    assert sorted(record.file for record in read_log(log_path)) == sorted(names)


def test_second_process_is_refused(model, start_watcher, tmp_path):
    with PredictionLog(tmp_path / "log.csv", model.model_id):
        assert start_watcher().wait(TIMEOUT_S) == 2


@pytest.mark.parametrize(("index", "name", "message"), [(2, "missing", "not a folder"), (5, "log.xlsx", ".csv")])
def test_bad_path_creates_nothing(arguments, tmp_path, capsys, index, name, message):
    arguments[index] = str(Path(tmp_path, name))
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
