"""Finds the files of a directory tree that are new or changed, and completely written."""

import os
import re
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from klgui.data.directories.listing import is_system_file
from klgui.export.routine.records import FileVersion, read_file_version
from klgui.runtime.errors import InputError
from klgui.runtime.progress import Progress

RECHECK_COUNT = 2000
"""The number of finished files that one scan checks for a change in place."""
_MAX_LISTING_AGE_S = 30.0  # a network share may not update a directory's modification time
_TIMESTAMP_RESOLUTION_S = 2.0  # FAT's
_IGNORED_NAME_PATTERN = re.compile(
    r"~.*|.*~|.*\.(tmp|temp|part|partial|filepart|crdownload|download|swp|lock|klgui|html|corrections\.csv)",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class _Listing:
    modified_ns: int
    first_listed_s: float
    """When this modification time was first seen."""
    expiry_s: float
    file_names: set[str]
    directory_names: list[str]


class DirectoryScanner:
    """Tracks the files below `directory`. A scan of an unchanged tree costs one call of stat for each directory.

    Parameters
    ----------
    directory : Path
    ignored_paths : iterable of Path
        Files that are no data, in addition to temporary and system files.
    is_done : callable
        Tells whether a version was processed earlier, so that it need not be waited for.
    """

    def __init__(self, directory: Path, ignored_paths: Iterable[Path], is_done: Callable[[FileVersion], bool]) -> None:
        self.directory, self._is_done = directory, is_done
        self._ignored_paths = {path.resolve() for path in ignored_paths}
        self._ignored_names = {path.name for path in self._ignored_paths}
        self._listings: dict[str, _Listing] = {}
        self._pending: dict[str, tuple[FileVersion | None, float]] = {}
        self._finished: OrderedDict[str, FileVersion] = OrderedDict()

    @property
    def pending_count(self) -> int:
        return len(self._pending)

    def scan_files(self, now_s: float, progress: Progress) -> list[tuple[FileVersion, float]]:
        """Return each unfinished file, oldest first, with the seconds for which it has been seen unchanged."""
        self._update_listings(now_s, progress)
        for _ in range(min(RECHECK_COUNT, len(self._finished))):
            name, finished = self._finished.popitem(last=False)
            if finished.is_current():
                self._finished[name] = finished
            else:
                self._pending[name] = None, now_s
        files = []
        for name, (previous, since_s) in list(self._pending.items()):
            progress.check_cancelled()
            if (version := read_file_version(self.directory, name)) != previous:
                self._pending[name] = version, (since_s := now_s)
                if version and self._is_done(version):
                    self.mark_finished(version)
                    continue
            if version:
                files.append((version, now_s - since_s))
        return sorted(files, key=lambda item: (item[0].modified_ns, item[0].name))

    def mark_finished(self, version: FileVersion) -> None:
        """Stop returning this file, until it changes."""
        self._pending.pop(version.name, None)
        self._finished[version.name] = version

    def _update_listings(self, now_s: float, progress: Progress) -> None:
        """Walk the tree. Links are followed, but no directory is visited twice."""
        prefixes, visited_ids, visited_prefixes = [""], set(), set()
        while prefixes:
            progress.check_cancelled()
            prefix = prefixes.pop()
            try:
                status = (self.directory / prefix).stat()
                if (directory_id := (status.st_dev, status.st_ino or prefix)) in visited_ids:
                    continue
                visited_ids.add(directory_id)
                listing = self._listings.get(prefix)
                if not listing or listing.modified_ns != status.st_mtime_ns or now_s >= listing.expiry_s:
                    listing = self._list_directory(prefix, status.st_mtime_ns, now_s)
            except OSError as error:
                if prefix:
                    continue
                raise InputError(
                    "{path} cannot be opened ({error}).",
                    code="directory_unreadable",
                    path=self.directory,
                    error=error.strerror,
                ) from None
            visited_prefixes.add(prefix)
            prefixes += listing.directory_names
        for prefix in self._listings.keys() - visited_prefixes:
            self._forget_files(prefix, self._listings.pop(prefix).file_names)

    def _list_directory(self, prefix: str, modified_ns: int, now_s: float) -> _Listing:
        previous = self._listings.get(prefix)
        known_names = previous.file_names if previous else set()
        file_names, directories = set(), []
        with os.scandir(self.directory / prefix) as entries:
            for entry in entries:
                if entry.name in known_names and entry.is_file(follow_symlinks=False):
                    file_names.add(entry.name)
                elif self._is_ignored(entry):
                    continue
                elif os.path.isfile(entry) if entry.is_symlink() else entry.is_file():  # noqa: PTH113
                    file_names.add(entry.name)
                elif os.path.isdir(entry):  # noqa: PTH112  (never raises)
                    directories.append((not entry.is_symlink(), f"{prefix}{entry.name}/"))
        self._forget_files(prefix, known_names - file_names)
        self._pending.update((prefix + name, (None, now_s)) for name in file_names - known_names)
        first_listed_s = previous.first_listed_s if previous and previous.modified_ns == modified_ns else now_s
        # A later change could still get the same modification time, until the timestamp's resolution has passed.
        expiry_s = now_s + _MAX_LISTING_AGE_S * (now_s - first_listed_s > _TIMESTAMP_RESOLUTION_S)
        directory_names = [name for _, name in sorted(directories)]
        self._listings[prefix] = _Listing(modified_ns, first_listed_s, expiry_s, file_names, directory_names)
        return self._listings[prefix]

    def _is_ignored(self, entry: os.DirEntry[str]) -> bool:
        if is_system_file(entry.name) or _IGNORED_NAME_PATTERN.fullmatch(entry.name):
            return True
        return entry.name in self._ignored_names and Path(entry).resolve() in self._ignored_paths

    def _forget_files(self, prefix: str, names: set[str]) -> None:
        for name in names:
            self._pending.pop(prefix + name, None)
            self._finished.pop(prefix + name, None)
