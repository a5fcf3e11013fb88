"""Names the binary formats that have no reader, so that they are not mistaken for text."""

import re
from pathlib import Path

from klgui.runtime.errors import InputError

_PROBE_BYTES = 4096
_MAX_CONTROL_FRACTION = 0.02
# Text may contain NUL (padding, UTF-16), white space, the DOS end-of-file mark, escapes and ASCII separators.
_CONTROL_BYTE_PATTERN = re.compile(rb"[\x01-\x08\x0e-\x19]")
_NAME_BY_SIGNATURE = {
    rb"%PDF-\d": "PDF",
    rb"\x1f\x8b\x08": "gzip",
    rb"BZh\d1AY&SY": "bzip2",
    rb"\xfd7zXZ\0": "XZ",
    rb"\x28\xb5\x2f\xfd": "Zstandard",
    rb"7z\xbc\xaf": "7-Zip",
    rb"Rar!\x1a": "RAR",
    rb".{257}ustar[\0 ]": "TAR",
    rb"PAR1\x15": "Parquet",
    rb"ARROW1\0": "Arrow (Feather)",
    rb"SQLite format 3\0": "SQLite",
    rb"\x80[\x04\x05]\x95": "Python pickle",
    rb"\$FL[23]@": "SPSS",
    rb"CDF[\x01\x02\x05]": "NetCDF 3",
    rb"\x0e\x03\x13\x01": "HDF4",
    rb"SIMPLE  = {20}T": "FITS",
    rb".{344}n[+i]1\0": "NIfTI",
    rb"NRRD000\d": "NRRD",
    rb"FCS[23]\.\d {4}": "FCS",
    rb"ABF[ 2].{0,8}\0": "Axon ABF",
    rb"Spectral Data File\0": "Thermo OMNIC",
    rb"PEPE2D": "PerkinElmer SP",
    rb"WIT_PR": "WITec Project",
    rb"fLaC[\0\x80]": "FLAC",
    rb"OggS\0": "Ogg",
    rb"ID3[\x02-\x04]\0": "MP3",
    rb"RIFF.{4}AVI ": "AVI",
    rb"\0.{3}ftyp(hei[cx]|mif1|avif)": "HEIF",
    rb"\0.{3}ftyp": "MP4",
    rb"\0\0\0\x0cjP  ": "JPEG 2000",
}
_SIGNATURES = [(re.compile(signature, re.DOTALL), name) for signature, name in _NAME_BY_SIGNATURE.items()]
_NAME_BY_SUFFIX = {
    ".asd": "ASD FieldSpec",
    ".dm3": "Gatan DigitalMicrograph",
    ".dm4": "Gatan DigitalMicrograph",
    ".doc": "Word",
    ".docx": "Word",
    ".dta": "Stata",
    ".fif": "Neuromag FIF",
    ".gdf": "GDF",
    ".ibw": "Igor binary wave",
    ".jws": "JASCO JWS",
    ".l6s": "Horiba LabSpec",
    ".mp3": "MP3",
    ".mrc": "MRC",
    ".oib": "Olympus OIB",
    ".oir": "Olympus OIR",
    ".opj": "Origin",
    ".opju": "Origin",
    ".pkl": "Python pickle",
    ".rdata": "R data",
    ".rds": "R data",
    ".sas7bdat": "SAS",
    ".sif": "Andor SIF",
    ".spa": "Thermo OMNIC",
    ".spe": "Princeton Instruments SPE",
    ".trc": "LeCroy TRC",
    ".wfm": "oscilloscope WFM",
    ".zvi": "Zeiss ZVI",
}


def reject_binary_file(path: Path, is_encoding_given: bool) -> None:
    """Raise InputError, with the format's name where it is known, if the file is not text."""
    with path.open("rb") as file:
        head = file.read(_PROBE_BYTES)
    is_wide_text = is_encoding_given or head.startswith((b"\xff\xfe", b"\xfe\xff"))
    control_count = len(_CONTROL_BYTE_PATTERN.findall(head))
    is_binary = not is_wide_text and control_count > max(2, _MAX_CONTROL_FRACTION * (len(head) - head.count(0)))
    name = _NAME_BY_SUFFIX.get(path.suffix.lower()) if is_binary or (b"\0\0\0" in head and not is_wide_text) else None
    if name := name or next((name for signature, name in _SIGNATURES if signature.match(head)), None):
        raise InputError(
            "it is in the {format} format, which klgui does not read. Unpack it, or export it as CSV, TIFF or WAV.",
            code="unsupported_format",
            format=name,
        )
    if is_binary:
        raise InputError(
            "it is a binary file in a format that klgui does not read. Export it as CSV, TIFF or WAV.",
            code="unknown_binary_format",
        )
