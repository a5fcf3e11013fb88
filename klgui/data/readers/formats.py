"""The supported file formats, and the dispatch to their readers."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from klgui.data.dataset import Dataset
from klgui.data.file_samples import FileSamples
from klgui.data.hints import ReadHints
from klgui.data.kinds import DataKind
from klgui.data.options import LoadOptions
from klgui.data.readers.arff import read_arff
from klgui.data.readers.array_datasets import ArrayContainer, build_array_dataset, extract_array_samples
from klgui.data.readers.array_files import NamedArrays, read_hdf5, read_numpy
from klgui.data.readers.delimited_text import read_delimited_text
from klgui.data.readers.images import is_image, read_image
from klgui.data.readers.matlab import read_matlab
from klgui.data.readers.sktime import read_sktime
from klgui.data.readers.spreadsheet import read_spreadsheet
from klgui.data.readers.unsupported import reject_binary_file
from klgui.data.readers.vendors.dicom import read_dicom
from klgui.data.readers.vendors.errors import wrap_format_errors
from klgui.data.readers.vendors.jcamp import read_jcamp
from klgui.data.readers.vendors.microscopy import read_czi, read_lif, read_nd2
from klgui.data.readers.vendors.recordings import read_edf, read_tdms
from klgui.data.readers.vendors.spectra import read_opus, read_spc, read_wdf
from klgui.data.readers.wav import read_wav
from klgui.data.tables.parsing import ParsedTable, RawTable, parse_table
from klgui.data.tables.table_datasets import extract_table_samples, has_multiple_samples, read_table_dataset
from klgui.runtime.errors import InputError
from klgui.runtime.progress import Progress

_SIGNATURE_BYTES = 512


class FileFamily(Enum):
    """Formats that one directory may mix. Between equally frequent families, the earlier one is read."""

    IMAGES = auto()
    RECORDINGS = auto()
    ARRAYS = auto()
    TABLES = auto()


@dataclass(frozen=True)
class FileFormat:
    """A file format, with exactly one of the four readers."""

    family: FileFamily
    suffixes: str
    sample_reader: Callable[[Path, LoadOptions], FileSamples] | None = None
    table_reader: Callable[[Path, LoadOptions, Progress], RawTable] | None = None
    variable_reader: Callable[[Path], NamedArrays] | None = None
    dataset_reader: Callable[[Path, LoadOptions], Dataset] | None = None
    container: ArrayContainer = ArrayContainer.NUMPY
    """For `variable_reader`."""
    name: str = ""
    """If set, the error for a damaged file names the format."""
    signature: bytes = b""
    """A regular expression for the start of a file, which identifies one with an unknown or a text suffix."""

    def _wrap_errors(self, path: Path) -> AbstractContextManager[None]:
        return wrap_format_errors(path, self.name) if self.name else nullcontext()

    def _read_variables(self, path: Path, options: LoadOptions) -> NamedArrays:
        assert self.variable_reader
        if self.container is ArrayContainer.MATLAB:
            return read_matlab(path, options.use_metadata is not False)
        return self.variable_reader(path)

    def read_samples(self, path: Path, options: LoadOptions, progress: Progress) -> FileSamples:
        """Read the file as one image or recording, or as one sample for each page."""
        with self._wrap_errors(path):
            if self.sample_reader:
                contents = self.sample_reader(path, options)
                # The default is the suffix, which in OPUS and DICOM may be a serial number.
                attributes = {"format": self.name, **contents.attributes}
                return replace(contents, attributes=attributes) if self.name else contents
            if self.variable_reader:
                return extract_array_samples(self._read_variables(path, options), options, self.container)
            if self.dataset_reader:
                data = self.dataset_reader(path, options)
                return FileSamples(data.kind, list(map(data.sample, range(len(data)))), data.channels)
        return extract_table_samples(self.read_table(path, options, progress), options)

    def read_dataset(self, path: Path, options: LoadOptions, progress: Progress, hints: ReadHints | None) -> Dataset:
        """Read the file as a whole data set."""
        with self._wrap_errors(path):
            if self.variable_reader:
                data = build_array_dataset(self._read_variables(path, options), options, hints, self.container)
            elif self.dataset_reader:
                data = self.dataset_reader(path, options)
            else:
                assert self.table_reader
                data = read_table_dataset(self.table_reader(path, options, progress), options, progress, hints)
        return replace(data, path=path)

    def read_table(self, path: Path, options: LoadOptions, progress: Progress) -> ParsedTable:
        """Parse the file as a table, without assigning column roles."""
        if not self.table_reader:
            raise InputError("it is not a table. Use CSV, text, XLSX or ARFF.", code="not_a_table")
        return parse_table(self.table_reader(path, options, progress), options, progress)

    def contains_dataset(self, path: Path, options: LoadOptions, progress: Progress) -> bool:
        """Return whether a file in a directory holds many samples."""
        if self.dataset_reader:
            return True
        if self.variable_reader:
            if options.kind is DataKind.TABLE or options.samples_in or options.image_shape:
                return True
            return self.read_dataset(path, LoadOptions(), progress, None).parse_info.label_variable is not None
        return bool(self.table_reader) and has_multiple_samples(self.read_table(path, options, progress), options)


def _read_text(path: Path, options: LoadOptions, progress: Progress) -> RawTable:
    reject_binary_file(path, bool(options.encoding))
    return read_delimited_text(path, options, progress)


IMAGE_FORMAT = FileFormat(
    FileFamily.IMAGES, "tif tiff btf png jpg jpeg jpe jfif bmp gif webp pgm ppm pbm pnm", read_image
)
TEXT_FORMAT = FileFormat(FileFamily.TABLES, "csv tsv txt tab dat data asc dpt prn xy", table_reader=_read_text)
FILE_FORMATS = (
    IMAGE_FORMAT,
    FileFormat(FileFamily.RECORDINGS, "wav wave", read_wav),
    FileFormat(FileFamily.IMAGES, "dcm dicom", read_dicom, name="DICOM", signature=rb".{128}DICM\x02\0"),
    FileFormat(FileFamily.IMAGES, "nd2", read_nd2, name="Nikon ND2", signature=rb"\xda\xce\xbe\x0a"),
    FileFormat(FileFamily.IMAGES, "czi", read_czi, name="Zeiss CZI", signature=rb"ZISRAWFILE\0"),
    FileFormat(FileFamily.IMAGES, "lif", read_lif, name="Leica LIF"),
    FileFormat(
        FileFamily.RECORDINGS,
        "jdx dx jcamp jcm",
        read_jcamp,
        name="JCAMP-DX",
        signature=rb"(\xef\xbb\xbf)?\s*##TITLE ?=.*##JCAMP",
    ),
    FileFormat(FileFamily.RECORDINGS, "spc", read_spc, name="Galactic SPC"),
    FileFormat(FileFamily.RECORDINGS, "opus", read_opus, name="Bruker OPUS", signature=rb"\n\n\xfe\xfe"),
    FileFormat(FileFamily.RECORDINGS, "wdf", read_wdf, name="Renishaw WDF", signature=rb"WDF1.\0"),
    FileFormat(FileFamily.RECORDINGS, "edf", read_edf, name="EDF", signature=rb"0 {7}[^\n]{160}(\d\d\.\d\d\.\d\d){2}"),
    FileFormat(FileFamily.RECORDINGS, "bdf", read_edf, name="BDF", signature=rb"\xffBIOSEMI"),
    FileFormat(FileFamily.RECORDINGS, "tdms", read_tdms, name="TDMS", signature=rb"TDSm.\0"),
    FileFormat(FileFamily.ARRAYS, "mat", variable_reader=read_matlab, container=ArrayContainer.MATLAB, name="MAT"),
    FileFormat(
        FileFamily.ARRAYS,
        "h5 hdf5 hdf he5",
        variable_reader=read_hdf5,
        container=ArrayContainer.HDF5,
        name="HDF5",
        signature=rb"\x89HDF\r\n",
    ),
    FileFormat(FileFamily.ARRAYS, "ts", dataset_reader=read_sktime, name="sktime .ts"),
    FileFormat(FileFamily.ARRAYS, "npy npz", variable_reader=read_numpy),
    TEXT_FORMAT,
    FileFormat(FileFamily.TABLES, "xlsx xlsm xlsb xls ods", table_reader=read_spreadsheet),
    FileFormat(FileFamily.TABLES, "arff", table_reader=read_arff),
)
FORMAT_BY_SUFFIX = {f".{suffix}": entry for entry in FILE_FORMATS for suffix in entry.suffixes.split()}
_SIGNATURES = [(re.compile(entry.signature, re.DOTALL), entry) for entry in FILE_FORMATS if entry.signature]


def detect_file_format(path: Path) -> FileFormat | None:
    """Detect the format by the suffix or, if that is unknown or a text suffix such as ".dat", by the signature."""
    suffix_format = FORMAT_BY_SUFFIX.get(path.suffix.lower())
    if suffix_format and suffix_format is not TEXT_FORMAT:
        return suffix_format
    try:
        with path.open("rb", buffering=0) as file:
            head = file.read(_SIGNATURE_BYTES)
    except OSError:
        return suffix_format
    # Before is_image, since a DICOM preamble may start with the TIFF signature.
    signature_format = next((entry for signature, entry in _SIGNATURES if signature.match(head)), None)
    return signature_format or suffix_format or (IMAGE_FORMAT if is_image(path) else None)
