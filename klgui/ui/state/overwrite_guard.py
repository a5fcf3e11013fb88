"""Detection of saves that would destroy content that exists only in the file."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from klgui.export.routine.model_id import format_model_id, get_file_model_id
from klgui.runtime.messages import tr


def compute_file_digest(path: Path) -> bytes | None:
    """Return the SHA-256 digest of the file, or None if it is missing or unreadable."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return None


def find_lock_conflict(path: Path, locked_model_ids: Iterable[str]) -> str:
    """Return why `path` must not be replaced if it holds one of `locked_model_ids`, or else an empty string."""
    file_ids = set(map(get_file_model_id, locked_model_ids))
    if (digest := compute_file_digest(path)) is None or format_model_id(digest) not in file_ids:
        return ""
    return tr(
        "{name} is a locked model, to which a log of new data refers. Save the analysis under a new name.",
        code="file_is_locked_model",
        name=path.name,
    )


@dataclass
class OverwriteGuard:
    """The files that one analysis was opened from or saved to, by resolved path."""

    digests: dict[Path, bytes | None] = field(default_factory=dict)
    refitted_path: Path | None = None
    """The file whose model was fitted on the data before it changed."""

    def find_conflict(self, path: Path) -> str:
        """Return the warning to confirm before overwriting `path`, or an empty string. Reads the whole file."""
        key = path.resolve()
        if key not in self.digests or (digest := compute_file_digest(path)) is None:
            return ""
        if digest != self.digests[key]:
            return tr(
                "{name} has changed on disk since this window opened or saved it, perhaps in another "
                "window. Replacing it erases those changes.",
                code="file_changed_on_disk",
                name=path.name,
            )
        if key == self.refitted_path:
            return tr(
                "{name} holds the model from before the data changed. Replacing it erases that model.",
                code="file_holds_earlier_model",
                name=path.name,
            )
        return ""

    def record_save(self, path: Path) -> None:
        """Record that `path` now holds this analysis."""
        self.digests[path.resolve()] = compute_file_digest(path)
        if path.resolve() == self.refitted_path:
            self.refitted_path = None
