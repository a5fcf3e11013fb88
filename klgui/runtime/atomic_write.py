"""Atomic file output: the target is replaced completely or not at all."""

import os
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.overwrite_policy import is_protected


def check_output_path(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Raise InputError if `path` is not writable or holds input data. `inputs` may include directories."""
    try:
        error_message = _find_output_error(path, inputs)
    except (OSError, RuntimeError, ValueError) as error:  # such as too long a name, or a symlink loop
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            "{path} cannot be written: {reason}. Choose another name.",
            code="output_path_invalid",
            path=path,
            reason=reason,
        ) from error
    if error_message:
        raise InputError(error_message)


def _find_output_error(path: Path, inputs: Iterable[Path]) -> str | None:
    directory = path.resolve().parent
    if path.is_dir():
        return tr("{path} is a folder. Give the name of a file to write.", code="output_is_directory", path=path)
    if not directory.is_dir():
        return tr(
            "{path} cannot be written: the folder {directory} does not exist.",
            code="output_directory_missing",
            path=path,
            directory=directory,
        )
    if path.exists():
        if not path.is_file():
            return tr("{path} is not a regular file. Choose another name.", code="output_not_regular_file", path=path)
        if is_protected(path, inputs):
            return tr(
                "{path} is an input of this analysis and will not be replaced. Choose another name.",
                code="output_is_input",
                path=path,
            )
        if not os.access(path, os.W_OK):  # a rename would replace it regardless
            return tr("{path} is write-protected. Choose another name.", code="output_read_only", path=path)
    if os.access(directory, os.W_OK):
        return None
    return tr("{path} is in a write-protected folder. Choose another one.", code="directory_read_only", path=path)


@contextmanager
def open_atomic_writer(path: Path, inputs: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """Yield a hidden temporary file beside `path`, which replaces `path` if the block ends without an error."""
    check_output_path(path, inputs)
    target = path.resolve()
    temporary_path = target.with_name(f".klgui-{secrets.token_hex(6)}.part")
    try:
        with temporary_path.open("x+b") as file:
            if target.exists():  # before any content, which the default mode might expose
                _copy_permissions(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        try:
            temporary_path.replace(target)
        except PermissionError as error:
            raise InputError(
                "{path} could not be replaced: it is open in another program, such as Excel, or belongs to "
                "another user. Close it, or choose another name. Nothing was changed.",
                code="output_locked",
                path=path,
            ) from error
    except OSError as error:
        raise InputError(
            "{path} could not be written: {reason}. Nothing was changed.",
            code="output_write_failed",
            path=path,
            reason=error.strerror or error,
        ) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy group, owner and mode, each as far as the user and the file system permit."""
    status = source.stat()
    if sys.platform != "win32":
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(destination, owner, group)
    with suppress(OSError):
        destination.chmod(stat.S_IMODE(status.st_mode))
