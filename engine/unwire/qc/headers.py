"""Checks on a result's file: format, windows, channels, compression and metadata."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from unwire.imaging.window import Window
from unwire.plates import dpx, png
from unwire.plates.formats import list_result_formats
from unwire.plates.image import Header, Part, open_image_input, translate_read_errors
from unwire.plates.plate import PlateImage
from unwire.plates.write import ACES_CONTAINER_FLAG, ATTRIBUTE_PREFIX, COMPRESSIONS
from unwire.qc.findings import Finding, Severity

type _Defect = tuple[str, Severity, str]  # A Finding's check, severity and reason

_LOSSY_TIFF_COMPRESSIONS = ("jpeg", "ojpeg", "webp")
_PNG_COLOUR_CHUNKS = (b"cHRM", b"gAMA", b"sRGB", b"cICP")
# OpenImageIO reports these even where a DPX has no industry header, in which case their bytes are pixels.
_DPX_INDUSTRY_ATTRIBUTES = re.compile(
    r"smpte:.*|dpx:(Frame(Position|Rate|Id)|SequenceLength|HeldCount|ShutterAngle|Format|SlateInfo|FilmEdgeCode|Signal"
    r"|Interlace|FieldNumber|\w+SampleRate|TemporalFrameRate|Time(Offset|Code)|UserBits|Black(Level|Gain)|BreakPoint"
    r"|WhiteLevel|IntegrationTimes)"
)
# Storage options, software names and timestamps may change on every save.
_IGNORED = {"compression", "datetime", "capdate", "software", "hostcomputer", "planarconfig", "name", "version", "type"}
_IGNORED_PREFIXES = (ATTRIBUTE_PREFIX, "oiio:", "openexr:", "tiff:", "png:", "nuke/")
_IGNORED |= {"dpx:imagefilename", "dpx:packing", "dpx:version", "dpx:endofimagepadding", "dpx:endoflinepadding"}
_IGNORED |= {"exif:ycbcrsubsampling", "exif:ycbcrpositioning", "exif:ycbcrcoefficients", "exif:referenceblackwhite"}


def are_comparable(plate: PlateImage, result: PlateImage) -> bool:
    """Return whether the two images have compatible formats and equal display windows."""
    return result.geometry.display == plate.geometry.display and _has_comparable_format(plate.header, result.header)


def _has_comparable_format(plate: Header, result: Header) -> bool:
    return result.format in list_result_formats(plate.format)


def check_headers(plate: Header, result: Header, box: Window) -> list[Finding]:
    return [Finding(check, severity, reason, box) for check, severity, reason in _compare_headers(plate, result)]


def match_parts(plate: Header, result: Header) -> list[tuple[int, int]]:
    """Return (plate index, result index) for each part of the plate that the result has."""
    if len(plate.parts) == 1:
        return [(0, 0)]
    names = [part.name for part in result.parts]
    if names == [part.name for part in plate.parts]:
        return [(index, index) for index in range(len(names))]
    return [(index, names.index(part.name)) for index, part in enumerate(plate.parts) if part.name in names]


def _compare_headers(plate: Header, result: Header) -> Iterator[_Defect]:
    if not _has_comparable_format(plate, result):
        cause = f"The result is {result.format.upper()}, but the plate is {plate.format.upper()}"
        yield "format", "block", f"{cause}, so its picture was not checked."
        return
    if plate.format == "movie":  # A movie has no attributes that its result could keep.
        yield from _compare_layout(plate.parts[0], result.parts[0])
        return
    if len(plate.parts) != len(pairs := match_parts(plate, result)) or len(plate.parts) != len(result.parts):
        actual, expected = (format_names(part.name or "unnamed" for part in header.parts) for header in (result, plate))
        yield "channels", "block", f"The result has the parts {actual}, but the plate has {expected}."
    expected_attributes, actual_attributes = _read_attributes(plate), _read_attributes(result)
    if plate.format != result.format:
        # The formats name most attributes differently. Only the ICC profile affects the displayed colour.
        profile = expected_attributes[0].get("ICCProfile")
        is_kept = profile is not None and expected_attributes[0].get("jpeg:ColorSpace") not in ("CMYK", "YCbCrK")
        expected_attributes[0] = {"ICCProfile": profile} if is_kept else {}
    for index, result_index in pairs:
        prefix = f"Part {plate.parts[index].name or index}: " if len(plate.parts) > 1 else ""
        defects = list(_compare_layout(plate.parts[index], result.parts[result_index]))
        plate_attributes, result_attributes = expected_attributes[index], actual_attributes[result_index]
        compression = "jpeg" if result.format == "jpeg" else str(result_attributes.get("compression", ""))
        if result.format == "openexr" and compression not in ("none", plate_attributes.get("compression")):
            plate_attributes.pop(ACES_CONTAINER_FLAG, None)
            if result_attributes.get(ACES_CONTAINER_FLAG):
                reason = f"The result is marked as an ACES container, which does not allow {compression} compression."
                defects.append(("metadata", "warn", reason))
        defects += _compare_metadata(plate_attributes, result_attributes)
        if _is_lossy(result.format, compression, result.parts[result_index]):
            defects.append(("format", "block", f"The compression, {compression}, is lossy."))
        yield from ((check, severity, prefix + reason) for check, severity, reason in defects)


def _is_lossy(file_format: str, compression: str, part: Part) -> bool:
    if file_format != "openexr":
        return compression.startswith(_LOSSY_TIFF_COMPRESSIONS)
    # A compression that a later OpenEXR adds counts as lossy until it is listed.
    return "float" in part.types if compression == "pxr24" else compression not in COMPRESSIONS


def _compare_layout(plate: Part, result: Part) -> Iterator[_Defect]:
    actual, expected = result.geometry, plate.geometry
    if actual.display != expected.display:
        cause = f"The format is {actual.display}, but the plate's is {expected.display}"
        yield "windows", "block", f"{cause}, so the picture was not checked."
    elif actual.data != expected.data:
        yield "windows", "block", f"The data window is {actual.data}, but the plate's is {expected.data}."
    if missing := [name for name in plate.channels if name not in result.channels]:
        yield "channels", "block", f"Channels of the plate are missing: {format_names(missing)}."
    if extra := [name for name in result.channels if name not in plate.channels]:
        yield "channels", "warn", f"There are channels that the plate lacks: {format_names(extra)}."
    types = dict(zip(result.channels, result.types, strict=True))
    for name, pixel_type in zip(plate.channels, plate.types, strict=True):
        if types.get(name, pixel_type) != pixel_type:
            yield "format", "block", f"Channel {name} is of type {types[name]}, but the plate's is {pixel_type}."
            return
    if not missing and not extra and result.bits != plate.bits:
        yield "format", "block", f"The result has {result.bits} bits a sample, but the plate has {plate.bits}."


def _compare_metadata(plate: dict[str, Any], result: dict[str, Any]) -> Iterator[_Defect]:
    """Report missing or changed attributes of the plate. Added attributes are allowed."""
    required = [name for name in plate if name.lower() not in _IGNORED and not name.startswith(_IGNORED_PREFIXES)]
    if missing := [name for name in required if name not in result]:
        yield "metadata", "block", f"Metadata of the plate is missing: {format_names(missing)}."
    # Compare as text, so that NaN equals NaN.
    if changed := [x for x in required if x in result and _format_value(result[x]) != _format_value(plate[x])]:
        actual, expected = (_format_value(values[changed[0]])[:80] for values in (result, plate))
        others = f" So have {format_names(changed[1:])}." if changed[1:] else ""
        reason = f"Metadata has changed: {changed[0]} is {actual}, but the plate's is {expected}.{others}"
        yield "metadata", "block", reason


def _read_attributes(header: Header) -> list[dict[str, Any]]:
    with open_image_input(header.path, header.frame) as file:
        specs = [file.spec(index, 0) for index in range(len(header.parts))]
        attributes = [dict(map(_decode_attribute, spec.extra_attribs)) for spec in specs]
    with translate_read_errors(header.path, header.frame), header.path.open("rb") as stream:
        if header.format == "png":
            chunks, _ = png.split_chunks(stream.read())
            attributes[0] |= {name.decode(): payload.hex() for name, payload in chunks if name in _PNG_COLOUR_CHUNKS}
        elif header.format == "dpx" and not dpx.has_industry_header(stream):
            return [
                {name: value for name, value in part.items() if not _DPX_INDUSTRY_ATTRIBUTES.fullmatch(name)}
                for part in attributes
            ]
    return attributes


def _decode_attribute(attribute: Any) -> tuple[str, Any]:
    try:
        return attribute.name, attribute.value
    except UnicodeDecodeError as error:
        # Cameras write text in any encoding.
        return attribute.name, error.object


def _format_value(value: Any) -> str:
    return repr(value.tolist() if hasattr(value, "tolist") else value)


def format_names(names: Iterable[str], max_count: int = 6) -> str:
    """Join up to `max_count` of `names` for a finding's reason."""
    truncated = [name[:60] for name in names]
    omitted_count = len(truncated[max_count:])
    return ", ".join(truncated[:max_count]) + (f" and {omitted_count} more" if omitted_count else "")
