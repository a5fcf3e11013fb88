"""DICOM images, in the units of their modality."""

from pathlib import Path
from typing import Any

import numpy as np

from klgui.data.file_samples import FileSamples
from klgui.data.kinds import DataKind
from klgui.data.options import LoadOptions
from klgui.data.readers.pixels import check_image_size, collapse_grey_channels
from klgui.data.readers.stacks import split_hyperstack
from klgui.data.readers.vendors.errors import TruncatedFileError, require_read_memory
from klgui.data.sample_operations import get_float_dtype
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr

_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_UNDEFINED_LENGTH = 0xFFFFFFFF


def read_dicom(path: Path, options: LoadOptions) -> FileSamples:
    """Read each frame as a sample, with the rescale or palette applied and MONOCHROME1 inverted."""
    import klgui.data.readers.vendors.dicom_codecs  # noqa: F401  (registers the decoder plugin)

    dataset = _open_dicom(path)
    frame_count, sample_count = int(dataset.get("NumberOfFrames") or 1), dataset.get("SamplesPerPixel", 1)
    height, width = dataset.Rows, dataset.Columns
    check_image_size(height, width, 8 * frame_count * height * width * sample_count)
    stored = dataset.pixel_array.reshape(-1, height, width, sample_count)
    frames = np.stack([_convert_frame(frame, dataset, index) for index, frame in enumerate(stored)])
    images = split_hyperstack(frames, "ZYXS", options.stack)
    samples = [collapse_grey_channels(image) for image in images]
    spacing = _get_frame_attributes(dataset, "PixelMeasuresSequence", 0).get("PixelSpacing")
    millimetres = np.ravel(spacing or dataset.get("ImagerPixelSpacing") or 0)[-1]  # between columns
    pixel_size = 1000 * float(millimetres) or None
    note = tr("The DICOM rescale slope and intercept were applied to the stored values.", code="dicom_rescaled")
    is_rescaled = frames.dtype.kind == "f" and stored.dtype.kind != "f"
    has_stored_range = dataset.PhotometricInterpretation != "PALETTE COLOR" and "ModalityLUTSequence" not in dataset
    return FileSamples(
        DataKind.IMAGES,
        samples,
        spacing=pixel_size,
        unit="µm" if pixel_size else "",
        notes=(note,) if is_rescaled else (),
        significant_bits=dataset.get("BitsStored") if has_stored_range else None,
        stack_id=str(dataset.get("SeriesInstanceUID") or ""),
    )


def _open_dicom(path: Path) -> Any:
    """Parse a file, with or without the preamble, and check that its pixel data are complete."""
    from pydicom import dcmread, uid

    require_read_memory(2 * path.stat().st_size)
    dataset: Any = dcmread(path, force=True)
    if dataset.preamble is None and "SOPClassUID" not in dataset and "Rows" not in dataset:
        raise ValueError("no DICM signature at byte 128")
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, is_little_endian = dataset.original_encoding
        explicit_syntax = uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if is_implicit else explicit_syntax
    for tag in dataset.keys():  # noqa: SIM118  (iterating the data set would convert every element)
        element = dataset.get_item(tag, keep_deferred=True)
        if element.is_raw and element.length != _UNDEFINED_LENGTH and len(element.value or b"") < element.length:
            raise TruncatedFileError
    if not any(keyword in dataset for keyword in _PIXEL_KEYWORDS):
        if "Rows" in dataset or not len(dataset):
            raise TruncatedFileError
        raise InputError("this DICOM file holds no image: it is an index, a report or a waveform.", code="no_image")
    return dataset


def _get_frame_attributes(dataset: Any, keyword: str, frame_index: int) -> Any:
    """Return the functional group `keyword` of a frame in an enhanced file, and otherwise `dataset` itself."""
    per_frame_groups = dataset.get("PerFrameFunctionalGroupsSequence", [])[frame_index : frame_index + 1]
    for groups in (*per_frame_groups, *dataset.get("SharedFunctionalGroupsSequence", [])):
        if items := groups.get(keyword):
            return items[0]
    return dataset


def _convert_frame(frame: Array, dataset: Any, frame_index: int) -> Array:
    """Convert stored values of the shape (height, width, samples) to modality values or colors."""
    from pydicom.pixels import apply_color_lut, apply_modality_lut

    frame = frame.astype(frame.dtype.newbyteorder("="), copy=False)
    interpretation = dataset.PhotometricInterpretation
    if interpretation == "PALETTE COLOR":
        return np.asarray(apply_color_lut(frame[..., 0], dataset))[..., :3]
    if dataset.get("ModalityLUTSequence"):
        frame = apply_modality_lut(frame, dataset)
        bit_depth = dataset.ModalityLUTSequence[0].LUTDescriptor[2]
    else:
        bit_depth = dataset.get("BitsStored")
    if interpretation == "MONOCHROME1":  # mirrors the range of the stored type
        frame = 2**bit_depth - 1 - frame if frame.dtype.kind == "u" else -1 - frame
    attributes = _get_frame_attributes(dataset, "PixelValueTransformationSequence", frame_index)
    slope, intercept = float(attributes.get("RescaleSlope") or 1), float(attributes.get("RescaleIntercept") or 0)
    if (slope, intercept) == (1, 0) or dataset.get("ModalityLUTSequence"):
        return frame
    return (frame * slope + intercept).astype(get_float_dtype(frame.dtype))
