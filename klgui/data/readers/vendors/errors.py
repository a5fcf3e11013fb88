"""The errors that all instrument formats share."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from klgui.runtime.errors import InputError, JobCancelledError
from klgui.runtime.memory import require_memory
from klgui.runtime.messages import tr

# The readers raise InputError for the defects that matter. Filters are global, since files are read in threads.
warnings.filterwarnings("ignore", category=UserWarning, module=r"(edfio|nd2|pydicom)\b")
for _library in ("czifile", "liffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class TruncatedFileError(Exception):
    """The file is shorter than its headers declare."""


@contextmanager
def wrap_format_errors(path: Path, format_name: str) -> Iterator[None]:
    """Convert TruncatedFileError, and any exception of a library, to an InputError that names the format."""
    try:
        yield
    except InputError, JobCancelledError, MemoryError, PermissionError, FileNotFoundError:
        raise
    except TruncatedFileError:
        raise InputError(
            "this {format} file is truncated: it ends at byte {size:,}, before its data do. Copy or export it again.",
            code="file_truncated",
            format=format_name,
            size=path.stat().st_size,
        ) from None
    except Exception as error:
        raise InputError(
            "it cannot be read as {format} ({error}). It is damaged, truncated or in another format; export it again.",
            code="file_damaged",
            format=format_name,
            error=" ".join(str(error).split()) or type(error).__name__,
        ) from error


def require_file_size(path: Path, min_size: int) -> None:
    """Raise TruncatedFileError if the file has fewer than `min_size` bytes."""
    if path.stat().st_size < min_size:
        raise TruncatedFileError


def require_read_memory(byte_count: int) -> None:
    """Raise InputError unless `byte_count` bytes are available."""
    require_memory(byte_count, tr("Reading the file"), tr("Split it into smaller files."))
