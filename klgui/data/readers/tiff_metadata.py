"""The pixel size, channel names, date and other properties in the vendor metadata of a TIFF file."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from html import unescape
from pathlib import Path
from typing import Any

import tifffile

from klgui.data.labels import make_unique_names
from klgui.data.streaming import FileStamp, get_file_stamp
from klgui.data.units import convert_to_microns

_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}
# Coarser than this, a plain resolution tag is a setting for print and not a calibration.
_MAX_PIXEL_MICRONS = 20.0
_ISO_DATE_PATTERN = re.compile(r"(\d{4})[:-](\d\d)[:-](\d\d)")

# OME-XML is searched with regular expressions. An XML parser would reject a readable image for malformed metadata,
# such as an unescaped "&".
_OME_CHANNEL_NAME = re.compile(r'<(?:\w+:)?Channel\b[^>]*?\sName="([^"]+)"')
_OME_PIXEL_SIZE = re.compile(r'\s(PhysicalSizeX(?:Unit)?)="([^"]+)"')
_OME_IMAGE_START = re.compile(r"<(?:\w+:)?Image\s")
_OME_FILE_NAME = re.compile(r'<(?:\w+:)?UUID\s[^>]*?FileName="([^"]+)"')
_OME_FILE_UUID = re.compile(r"<(?:\w+:)?UUID\b[^>]*>\s*([^<\s]+)")
_OME_ROOT_UUID = re.compile(r'<(?:\w+:)?OME\s[^>]*?\bUUID="([^"]+)"')
_OME_METADATA_FILE = re.compile(r'<(?:\w+:)?BinaryOnly\s[^>]*?MetadataFile="([^"/\\]+)"')


def read_ome_channel_names(ome_xml: str, channel_count: int) -> tuple[str, ...]:
    """Return the names of the first image's channels, or none unless all `channel_count` are named."""
    names = _OME_CHANNEL_NAME.findall(ome_xml)[:channel_count]
    return tuple(make_unique_names(map(unescape, names))) if len(names) == channel_count > 1 else ()


def read_ome_stack_id(ome_xml: str, path: Path) -> str:
    """Return an identifier that is equal for the files of one OME image, or "" if the file stands alone."""
    if not ome_xml:
        return ""
    if reference := _OME_METADATA_FILE.search(ome_xml):
        metadata_path = path.with_name(unescape(reference[1]))
        if not metadata_path.is_file():
            return str(metadata_path)
        stack_ids = _read_companion_stack_ids(metadata_path, get_file_stamp(metadata_path))
    else:
        stack_ids = _index_ome_stacks(ome_xml)
    uuid = match[1] if (match := _OME_ROOT_UUID.search(ome_xml)) else ""
    stack_id = stack_ids.get(uuid) or stack_ids.get(path.name)
    return str(path.parent / stack_id) if stack_id else ""


@lru_cache(4)
def _read_companion_stack_ids(path: Path, _: FileStamp) -> dict[str, str]:
    is_tiff = path.suffix.lower() not in (".ome", ".xml")
    return _index_ome_stacks(str(tifffile.tiffcomment(path)) if is_tiff else path.read_text("utf-8", "replace"))


def _index_ome_stacks(ome_xml: str) -> dict[str, str]:
    """Map the name and the UUID of each file to the first file of its image. A plate has an image for each field."""
    stack_ids: dict[str, str] = {}
    for image_xml in _OME_IMAGE_START.split(ome_xml)[1:]:
        names, uuids = [*map(unescape, _OME_FILE_NAME.findall(image_xml))], _OME_FILE_UUID.findall(image_xml)
        if len(set(files := names or uuids)) > 1:
            stack_ids |= dict.fromkeys([*names, *uuids], files[0])
    return stack_ids


def read_pixel_size(file: Any, page: Any, ome_xml: str) -> float | None:
    """Return the pixel size of `page` in µm, or None if the file is not calibrated."""
    with suppress(KeyError, TypeError, ValueError):  # malformed metadata does not invalidate the pixels
        if calibration := _read_calibration(file, page, ome_xml):
            return convert_to_microns(float(calibration[0]), str(calibration[1]))
    pixel_count, length = page.tags.valueof("XResolution", (0, 1))
    unit = _RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit"), "")
    size = convert_to_microns(length / pixel_count, unit) if pixel_count else None
    return size if size and size < _MAX_PIXEL_MICRONS else None


def _read_calibration(file: Any, page: Any, ome_xml: str) -> tuple[Any, Any] | None:
    """Return the pixel size and its unit from the metadata of the software that wrote the file."""
    if "PhysicalSizeX" in (ome := dict(_OME_PIXEL_SIZE.findall(ome_xml)[::-1])):
        return ome["PhysicalSizeX"], unescape(ome.get("PhysicalSizeXUnit", "µm"))
    if unit := (file.imagej_metadata or {}).get("unit"):
        pixel_count, length = page.tags.valueof("XResolution", (0, 1))
        unit = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), unit)
        return (length / pixel_count if pixel_count else 0), unit
    if fei := file.fei_metadata:
        return (fei.get("Scan") or fei["EScan"])["PixelWidth"], "m"
    if zeiss := file.sem_metadata:
        if "ap_image_pixel_size" not in zeiss and "ap_width" in zeiss:  # ap_pixel_size is that of 1024 columns
            _, width, unit = zeiss["ap_width"]
            return width / page.imagewidth, unit
        _, size, unit = zeiss.get("ap_image_pixel_size") or zeiss["ap_pixel_size"]
        return size, unit
    if olympus := page.tags.valueof("OlympusSIS"):
        return olympus["pixelsizex"], "m"
    if page.is_svs:
        return tifffile.tifffile.svs_description_metadata(page.description)["MPP"], "µm"
    return None


def read_fei_scan_height(file: Any, page: Any) -> int:
    """Return the number of rows above the information bar that FEI microscopes append, or all rows without one."""
    fei, height = file.fei_metadata or {}, int(page.imagelength)
    scan = fei.get("Image", {})
    if scan.get("ResolutionX", page.imagewidth) != page.imagewidth:  # resized since the acquisition
        return height
    scan_height = scan.get("ResolutionY") or height - (fei.get("PrivateFei", {}).get("DatabarHeight") or 0)
    return scan_height if isinstance(scan_height, int) and 0 < scan_height < height else height


def read_significant_bits(page: Any, ome_xml: str) -> int:
    """Return the bit depth that the file declares for its values."""
    if match := re.search(r'\sSignificantBits="(\d+)"', ome_xml):
        return int(match[1])
    max_value = page.tags.valueof("MaxSampleValue", 0)
    max_value = max(max_value) if isinstance(max_value, tuple) else max_value
    # Some writers store the maximum of the data, and not of the detector.
    is_full_scale = isinstance(max_value, int) and max_value >= 255 and (max_value + 1).bit_count() == 1
    bits = max_value.bit_length() if is_full_scale else page.bitspersample
    return int(max(bits) if isinstance(bits, tuple) else bits)


def read_acquisition_date(file: Any, page: Any, ome_xml: str) -> str:
    """Return the date in ISO format, or "" if the file has none."""
    with suppress(KeyError, TypeError, ValueError):
        if fei := file.fei_metadata:
            return date.strptime(fei["User"]["Date"], "%m/%d/%Y").isoformat()
        if zeiss := file.sem_metadata:
            day, month, year = zeiss["ap_date"][1].split()  # strptime would expect the locale's month names
            return date(int(year), "JanFebMarAprMayJunJulAugSepOctNovDec".index(month) // 3 + 1, int(day)).isoformat()
    text = ome_xml.partition("AcquisitionDate>")[2] or str(page.tags.valueof("DateTime", ""))
    return "-".join(match.groups()) if (match := _ISO_DATE_PATTERN.match(text)) else ""
