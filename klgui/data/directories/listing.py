"""Lists the files of a directory, and separates the data files from the others."""

import os
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from klgui.data.kinds import DataKind
from klgui.data.labels import make_natural_sort_key, make_unique_names
from klgui.data.options import LoadOptions
from klgui.data.readers.formats import FileFamily, FileFormat, detect_file_format
from klgui.data.readers.unsupported import reject_binary_file
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.overwrite_policy import is_klgui_output, is_label_export
from klgui.runtime.progress import Progress

MAX_FILE_COUNT = 2_000_000
_PROBE_FILE_COUNT = 25
_PAGE_SUFFIX_PATTERN = re.compile(r" #\d+$")
_SYSTEM_FILE_PATTERN = re.compile(
    r"\..*|~\$.*|(eh)?thumbs\.db|desktop\.ini|icon\r|__macosx|__pycache__|@eadir|\$recycle\.bin"
    r"|system volume information|.*:zone\.identifier",
    re.IGNORECASE | re.DOTALL,
)
_OTHER_FAMILY_REASONS = {
    FileFamily.IMAGES: tr("the folder's data are images", code="other_file_family"),
    FileFamily.RECORDINGS: tr(
        "the folder's data are recordings or spectra in a format of their own", code="other_file_family"
    ),
    FileFamily.ARRAYS: tr("the folder's data are arrays", code="other_file_family"),
    FileFamily.TABLES: tr("the folder's data are tables or text", code="other_file_family"),
}
_NOTES_FILE_PATTERN = re.compile(r"(read_?me|licen[cs]e|notes?|changelog|description|info)\b.*", re.IGNORECASE)
_LABEL_FILE_PATTERN = re.compile(r"(.*[\W_])?(labels?|classes|meta_?data|annotations?)\.\w+", re.IGNORECASE)
_MASK_FILE_PATTERN = re.compile(r"(.+?)[_. -](?:cp_masks|masks?|seg|segmentation|gt)(?:_\d+)?")
_MASK_DIRECTORY_PATTERN = re.compile(r"(.*/|)(?:masks?|labels|annotations|segmentations?|gt|ground[_ ]?truth)/")
_IMAGE_DIRECTORY_PATTERN = re.compile(r"(.*/|)(?:images?|imgs?|test)/")


@dataclass(frozen=True, slots=True)
class FileEntry:
    """A file in a known format."""

    name: str
    """The path relative to the root directory, with "/" as the separator."""
    path: Path
    format: FileFormat
    channel_files: tuple[tuple[str, FileEntry], ...] = ()
    """The name and the file of each channel, if the entry is a field whose first channel is at `path`."""

    @property
    def paths(self) -> list[Path]:
        """Every file that the entry reads."""
        return [file.path for _, file in self.channel_files] or [self.path]


@dataclass(frozen=True)
class DirectoryListing:
    """The data files of a directory, and (name, reason) for each file that was skipped."""

    entries: list[FileEntry]
    skipped: list[tuple[str, str]]
    label_file_candidates: list[FileEntry]
    """Tables that are not data, and so may hold labels."""
    notes: tuple[str, ...] = ()
    ambiguities: tuple[str, ...] = ()


def format_page_name(file_name: str, page_index: int) -> str:
    """Return the name of one sample of a file that holds several."""
    return f"{file_name} #{page_index + 1}"


def strip_page_suffix(sample_name: str) -> str:
    """Invert `format_page_name`. Any other name is returned unchanged."""
    return _PAGE_SUFFIX_PATTERN.sub("", sample_name)


def is_system_file(name: str) -> bool:
    """Return whether `name` is that of a hidden, lock or operating-system file or directory."""
    return _SYSTEM_FILE_PATTERN.fullmatch(name) is not None


def normalize_file_name(name: str) -> str:
    """Return valid NFC text. macOS decomposes accents, and names from old archives may hold undecodable bytes."""
    return name if name.isascii() else unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def list_directory(root: Path, options: LoadOptions, progress: Progress) -> DirectoryListing:
    """List the data files below `root` in natural order. All are of one FileFamily."""
    skipped: list[tuple[str, str]] = []
    make_key = cache(make_natural_sort_key)  # directory names repeat
    files = sorted(_walk_directory(root, skipped, progress), key=lambda item: [*map(make_key, item[0].split("/"))])
    data_files: list[FileEntry] = []
    label_files: list[FileEntry] = []
    exports: list[FileEntry] = []
    label_path = Path(options.labels) if options.labels else None
    for name, (_, path) in zip(make_unique_names(name for name, _ in files), files, strict=True):
        if label_path and path == label_path:
            continue
        if (file_format := detect_file_format(path)) is None:
            skipped.append((name, tr("not in a format that klgui reads", code="unknown_format")))
        elif file_format.table_reader and _NOTES_FILE_PATTERN.fullmatch(path.name):
            skipped.append((name, tr("notes, by its name", code="notes_file")))
        elif file_format.table_reader and _LABEL_FILE_PATTERN.fullmatch(path.name) and len(files) > 1:
            label_files.append(FileEntry(name, path, file_format))
        elif not file_format.sample_reader and is_klgui_output(path):
            (label_files if is_label_export(path) else exports).append(FileEntry(name, path, file_format))
        else:
            data_files.append(FileEntry(name, path, file_format))
    data_files, exports = (data_files, exports) if data_files else (exports, [])
    skipped += [(entry.name, tr("an export of klgui", code="own_export")) for entry in exports]
    data_files, label_files = (data_files, label_files) if data_files else (label_files, [])
    if not data_files and (format_counts := _count_unsupported_formats([path for _, path in files])):
        raise InputError(
            "{path} holds files in the {format} format, which klgui does not read. Unpack them, or export them as "
            "CSV, TIFF or WAV.",
            code="unsupported_format",
            path=root,
            format=format_counts.most_common(1)[0][0],
        )
    if not data_files and skipped:
        raise InputError(
            "{path} holds no images, recordings or tables. "
            "Its {count:,} files are in other formats; choose another folder.",
            code="no_data_files",
            path=root,
            count=len(skipped),
        )
    if not data_files:
        raise InputError(
            "{path} holds no images, recordings or tables. It is empty; choose another folder.",
            code="empty_directory",
            path=root,
        )
    family = _select_family(data_files, options)
    other_files = [entry for entry in data_files if entry.format.family != family]
    skipped += [(entry.name, _OTHER_FAMILY_REASONS[family]) for entry in other_files]
    skipped += [(entry.name, tr("labels or metadata, by its name", code="label_file")) for entry in label_files]
    tables = [entry for entry in (*label_files, *other_files) if entry.format.table_reader]
    entries = [entry for entry in data_files if entry.format.family == family]
    masks = _find_masks([entry.name for entry in entries]) if family is FileFamily.IMAGES else set()
    mask_reason = tr("the mask of another image, by its name", code="mask_file")
    skipped += [(entry.name, mask_reason) for entry in entries if entry.name in masks]
    return DirectoryListing([entry for entry in entries if entry.name not in masks], skipped, tables)


def _count_unsupported_formats(paths: list[Path]) -> Counter[str]:
    """Count the names of the binary formats in an evenly spaced sample of `paths`."""
    counts: Counter[str] = Counter()
    for path in paths[:: len(paths) // _PROBE_FILE_COUNT + 1]:
        try:
            reject_binary_file(path, is_encoding_given=False)
        except InputError as error:
            if format_name := error.message.parameters.get("format"):
                counts[str(format_name)] += 1
        except OSError:
            continue
    return counts


def _find_masks(names: list[str]) -> set[str]:
    """Return names such as "a_mask.png" beside "a.png", and the files of "masks/" beside "images/"."""
    stems = [name.rpartition(".")[0].casefold() for name in names]
    directories = {stem[: stem.rfind("/") + 1] for stem in stems}
    image_parents = {match[1] for match in map(_IMAGE_DIRECTORY_PATTERN.match, directories) if match}
    mask_directories = {
        name for name in directories if (match := _MASK_DIRECTORY_PATTERN.match(name)) and match[1] in image_parents
    }
    stem_set = set(stems)
    return {
        name
        for name, stem in zip(names, stems, strict=True)
        if stem[: stem.rfind("/") + 1] in mask_directories
        or ((match := _MASK_FILE_PATTERN.fullmatch(stem)) and match[1] in stem_set)
    }


def _select_family(entries: list[FileEntry], options: LoadOptions) -> FileFamily:
    counts = Counter(entry.format.family for entry in entries)
    # Instruments write a text file or two beside each image or recording.
    weights = {family: count / (3 if family is FileFamily.TABLES else 1) for family, count in counts.items()}
    if options.kind and len(weights) > 1 and FileFamily.IMAGES in weights:
        weights[FileFamily.IMAGES] = len(entries) if options.kind is DataKind.IMAGES else 0
    return max(FileFamily, key=lambda family: weights.get(family, -1))


def _walk_directory(root: Path, skipped: list[tuple[str, str]], progress: Progress) -> list[tuple[str, Path]]:
    """Return (name, path) of each file. Links are followed, but no directory is visited twice."""
    files: list[tuple[str, Path]] = []
    pending, visited = [("", root)], set()
    while pending:
        prefix, directory = pending.pop()
        progress.report_progress(tr("Listing the files"))
        if (real_path := os.path.realpath(directory)) in visited:
            skipped.append((prefix, tr("a link to a folder that is read already", code="directory_visited")))
            continue
        visited.add(real_path)
        try:
            with os.scandir(directory) as scan:
                items = [item for item in scan if not is_system_file(item.name)]
        except OSError as error:
            if not prefix:
                raise InputError(
                    "{path} cannot be opened ({error}).", code="directory_unreadable", path=root, error=error.strerror
                ) from None
            skipped.append(
                (prefix, tr("cannot be opened ({error})", code="directory_unreadable", error=error.strerror))
            )
            continue
        for item in items:
            name = prefix + normalize_file_name(item.name)
            if os.path.isfile(item) if item.is_symlink() else item.is_file():  # noqa: PTH113
                files.append((name, directory / item.name))
            elif os.path.isdir(item):  # noqa: PTH112
                pending.insert(0 if item.is_symlink() else len(pending), (name + "/", directory / item.name))
            else:
                skipped.append((name, tr("a broken link, or not a regular file", code="not_regular_file")))
        if len(files) > MAX_FILE_COUNT:
            raise InputError(
                "{path} holds over {limit:,} files, which is the limit. Choose a sub-folder.",
                code="too_many_files",
                path=root,
                limit=MAX_FILE_COUNT,
            )
    return files
