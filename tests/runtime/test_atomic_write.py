import os
import stat
import sys
from pathlib import Path

import pytest

from klgui.runtime.atomic_write import open_atomic_writer
from klgui.runtime.errors import InputError

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links and permissions")


def write_file(path, inputs=()):
    with open_atomic_writer(path, inputs) as file:
        file.write(b"new")
    return path.read_text()


def deny_permission(*_):
    raise PermissionError(13, "Access is denied")


@pytest.fixture
def data_directory(tmp_path):
    for name in ("data/a/inner.csv", "data/a/old.klgui", "other/outer.csv", "single.csv", "unrelated.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("old")
    return tmp_path / "data"


@posix_only
@pytest.mark.parametrize("name", ["data/a/inner.csv", "alias.html", "other/outer.csv", "single.csv"])
def test_input_directory_data_is_protected(data_directory, tmp_path, name):
    (tmp_path / "alias.html").symlink_to(data_directory / "a/inner.csv")
    (data_directory / "a/linked").symlink_to(tmp_path / "other")
    (data_directory / "linked.csv").symlink_to(tmp_path / "single.csv")
    with pytest.raises(InputError, match="is an input"):
        write_file(tmp_path / name, [data_directory])
    assert (tmp_path / name).read_text() == "old"


@posix_only
@pytest.mark.parametrize("name", ["data/new.csv", "data/a/old.klgui", "unrelated.csv"])
def test_other_files_are_written(data_directory, tmp_path, name):
    (data_directory / "a/cycle").symlink_to(data_directory)
    (data_directory / "broken").symlink_to(tmp_path / "missing")
    assert write_file(tmp_path / name, [data_directory]) == "new"


@posix_only
def test_overwriting_keeps_owner_group_and_mode(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    expected = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), max([os.getegid(), *os.getgroups()]))
    os.chown(path, *expected)
    path.chmod(0o640)
    assert write_file(path) == "new"
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (*expected, 0o640)


@pytest.mark.parametrize(
    ("name", "code"), [("data", "output_is_directory"), ("none/a.csv", "output_directory_missing")]
)
def test_invalid_path_error_code(data_directory, tmp_path, name, code):
    with pytest.raises(InputError) as error:
        write_file(tmp_path / name)
    assert error.value.code == code


def test_refused_chmod_and_chown_do_not_fail(tmp_path, monkeypatch):
    (path := tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(Path, "chmod", deny_permission)
    monkeypatch.setattr(os, "chown", deny_permission, raising=False)
    assert write_file(path) == "new"


def test_locked_target_gives_a_remedy(tmp_path, monkeypatch):
    (path := tmp_path / "out.xlsx").write_text("old")
    monkeypatch.setattr(Path, "replace", deny_permission)
    with pytest.raises(InputError, match=r"open in another program.*Close it"):
        write_file(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
