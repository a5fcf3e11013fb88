"""The result and the errors of reading one file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from klgui.data.kinds import DataKind
from klgui.data.options import ParseInfo
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.errors import InputError, JobCancelledError
from klgui.runtime.messages import Message, tr


@dataclass(frozen=True, slots=True)
class FileSamples:
    """The samples in one file."""

    kind: DataKind
    samples: list[Array]
    channels: tuple[str, ...] = ()
    axis: FloatArray | None = None
    spacing: float | None = None
    unit: str = ""
    parse_info: ParseInfo | None = None
    ambiguities: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    value_units: tuple[str, ...] = ()
    """The unit of each channel's values, such as "mV"."""
    significant_bits: int | None = None
    """The bit depth that the file declares, which may be less than that of the dtype."""
    stack_id: str = ""
    """Equal for the files that hold the planes of one image."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    """The "format", stored "dtype" and ISO "date", where the reader knows them. See `Dataset.file_attributes`."""


class AmbiguousInputError(InputError):
    """An inference could misread values. This aborts loading a directory, where other errors only skip the file."""


def make_truncation_error() -> InputError:
    """Return the error for a file that ends before the data that its header declares."""
    return InputError("it is damaged: it ends before its data does. Copy or save it again.", code="file_truncated")


@contextmanager
def wrap_read_errors(path: Path | str) -> Iterator[None]:
    """Convert any exception to an InputError with the parameters `path` and `reason`.

    Decoders raise exceptions of every type for damaged files.
    """
    try:
        yield
    except JobCancelledError:
        raise
    except Exception as error:
        error_type = AmbiguousInputError if isinstance(error, AmbiguousInputError) else InputError
        reason = _describe_read_error(error)
        raise error_type("{path}: {reason}", code=reason.code, path=path, reason=reason) from error


def _describe_read_error(error: Exception) -> Message:
    if isinstance(error, InputError):
        return error.message
    if isinstance(error, MemoryError):
        return tr("it does not fit in memory. Split it into smaller files.", code="file_too_large")
    if isinstance(error, UnicodeDecodeError):
        return tr(
            "not all of it is {encoding} text. Save it as UTF-8, or set {option}.",
            code="wrong_encoding",
            encoding=error.encoding,
            option="encoding",
        )
    if isinstance(error, OSError) and error.strerror:
        return tr("it cannot be opened ({error}).", code="file_unreadable", error=error.strerror)
    return tr(
        "it is damaged, or not in the format that its name suggests ({error}). Save it again.",
        code="file_damaged",
        error=str(error),
    )
