"""ImageJ ROIs, alone or in a RoiSet.zip: pixel edges from 0, and positions from 1."""

from __future__ import annotations

import math
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.imagej_positions import ImagejPosition, WrittenPosition
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import (
    PIXEL_CENTRES,
    Mark,
    box_attributes,
    enclosing,
    flagged_name,
    is_predicted,
    outer_rings,
    outline_rings,
    split_flags,
)
from napari_activeloc.formats.common.matching import FrameRef, named_after
from napari_activeloc.formats.common.names import safe_name

MAX_ROI_BYTES = 2**25
MAX_COORDINATE = 32_767
"""The format holds 16-bit numbers."""

_LINES = (ROI_TYPE.LINE, ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE, ROI_TYPE.ANGLE)
_SLICE_IN_NAME = re.compile(r"(\d{4,6})-\d{4,6}-\d{4,6}")
_NUMBERS_IN_NAME = re.compile(r"\d{4,}-\d{4,}(?:-\d+)*\s*")
_ROI_ENTRY = re.compile(r"(^|/)(?!\._)[^/]*\.roi$", re.IGNORECASE)

_Properties = dict[str, str]


def write(path: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    with atomic_file(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for item in items:
            if any(max(box.edges) > MAX_COORDINATE for box in item.boxes):
                exporter.leave_out(item, f"ImageJ ROIs end at {MAX_COORDINATE:,} pixels")
                continue
            for number, box in enumerate(item.boxes, 1):
                written = WrittenPosition(
                    ImagejPosition.of(exporter, item, box), exporter.counts_within_stack
                )
                roi = _roi(item, box, written, number)
                archive.writestr(zipfile.ZipInfo(f"{roi.name}.roi"), roi.tobytes())


def _roi(item: ExportFrame, box: Box, written: WrittenPosition, number: int) -> ImagejRoi:
    position = written.position
    # ImageJ's own pattern of slice, y and x, from which it can also tell the slice.
    digits = max(4, len(str(max(position.slice, item.info.width, item.info.height))))
    x, y = box.centre
    numbers = "-".join(f"{int(value):0{digits}}" for value in (position.slice, y, x))
    properties = {"label": box.label, "image": item.name, "frame_status": item.status, "written_at": written}
    properties |= box_attributes(box) | ({"unsure": "true"} if box.unsure else {})
    roi = ImagejRoi(
        roitype=ROI_TYPE.RECT,
        name=f"{numbers}-{number} {flagged_name(safe_name(box.label), box.unsure, is_predicted(box))}",
        props="".join(f"{key}: {_escape(value)}\n" for key, value in properties.items()),
        position=position.slice,
        c_position=position.c,
        z_position=position.z,
        t_position=position.t,
        left=math.floor(box.x_min),
        top=math.floor(box.y_min),
        right=math.ceil(box.x_max),
        bottom=math.ceil(box.y_max),
    )
    if box.outline:
        corners = outer_rings(box.outline)[0]
        roi.roitype = ROI_TYPE.TRACED
        (roi.left, roi.top), (roi.right, roi.bottom) = corners.min(0).tolist(), corners.max(0).tolist()
        roi.n_coordinates = len(corners)
        roi.integer_coordinates = corners - corners.min(0)
    elif any(edge % 1 for edge in box.edges):
        roi.options = ROI_OPTIONS.SUB_PIXEL_RESOLUTION
        roi.xd = box.x_min
        roi.yd = box.y_min
        roi.widthd = box.width
        roi.heightd = box.height
    return roi


def _escape(value: object) -> str:
    return quote(str(value), safe=" /=[]()", errors="replace")


def read(path: Path, importer: Importer) -> None:
    files.check_size(path)
    try:
        rois = [(roi, name, _properties(roi)) for roi, name in _read_rois(path, importer)]
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError) as error:
        raise ValueError(f"it is cut short or damaged ({error})") from error
    exported = [properties for _, _, properties in rois if _is_exported(properties)]
    classes = [*importer.known_classes, *(properties.get("label", "") for properties in exported)]
    by_roi_name = {safe_name(name).casefold(): name for name in classes if name}
    for roi, name, properties in rois:
        position = _position(roi, name)
        # An ROI that the user added to a set of ours is on the same images as the others.
        origin = properties if _is_exported(properties) else next(iter(exported), {})
        if "written_at" in origin:
            ref = WrittenPosition.parse(origin["written_at"]).frame_ref(origin["image"], position)
        elif origin is properties:
            ref = FrameRef(origin["image"])
        else:
            ref = position.frame_ref(named_after(path))
        if origin is properties:
            importer.add_frame(FrameRef(origin["image"]), origin["frame_status"])
        _add_roi(importer, ref, roi, name, _with_name(properties, name, by_roi_name))


def _read_rois(path: Path, importer: Importer) -> Iterator[tuple[ImagejRoi, str]]:
    """Each with its name in the ROI Manager."""
    with path.open("rb") as file:
        is_archive = file.read(2) == b"PK"
    if not is_archive:
        roi = _parse_roi(path.read_bytes())
        yield roi, roi.name or path.stem
        return
    with zipfile.ZipFile(path) as archive:
        entries = _roi_entries(archive)
        for done, entry in enumerate(entries):
            importer.progress(done / len(entries))
            roi = _parse_roi(archive.read(entry))
            yield roi, roi.name or PurePosixPath(entry.filename).stem


def _roi_entries(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    listed = archive.infolist()
    entries = [entry for entry in listed if _ROI_ENTRY.search(entry.filename)]
    if any(entry.filename == "xl/workbook.xml" for entry in listed):
        raise ValueError("it is an Excel workbook. In Excel, save it as CSV")
    if listed and not entries:
        raise ValueError("it holds no .roi files. If it is a data set, unpack it and import the folder")
    if any(entry.flag_bits & 1 for entry in entries):
        raise ValueError("it is locked with a password")
    sizes = [entry.file_size for entry in entries]
    if sum(sizes) > files.MAX_BYTES or max(sizes, default=0) > MAX_ROI_BYTES:
        raise ValueError(
            f"it unpacks past the limit of {files.MAX_BYTES >> 20} MB, or {MAX_ROI_BYTES >> 20} MB an ROI"
        )
    return entries


def _parse_roi(data: bytes) -> ImagejRoi:
    if len(data) < 64 or not data.startswith(b"Iout"):
        raise ValueError("an ROI is cut short, or is not an ROI")
    return ImagejRoi.frombytes(data)


def _properties(roi: ImagejRoi) -> _Properties:
    lines = (line.partition(":") for line in roi.props.splitlines())
    properties = {key.strip(): unquote(value.strip()) for key, _, value in lines}
    if not _is_exported(properties):
        return {"label": properties["label"]} if "label" in properties else {}
    return properties


def _is_exported(properties: _Properties) -> bool:
    return "frame_status" in properties and "image" in properties


def _position(roi: ImagejRoi, name: str) -> ImagejPosition:
    position = ImagejPosition(max(roi.position, 0), roi.c_position, roi.z_position, roi.t_position)
    in_name = _SLICE_IN_NAME.match(name)
    return ImagejPosition(int(in_name[1])) if in_name and not any(position) else position


def _with_name(properties: _Properties, name: str, classes: dict[str, str]) -> _Properties:
    """The name is what the user sees and edits in ImageJ, so it outranks the class and flags we stored.

    Any other ROI's name counts only if it is that of a class. `classes` are by their name in an ROI's.
    """
    numbers = _NUMBERS_IN_NAME.match(name)
    words, unsure, predicted = split_flags(name[numbers.end() :] if numbers else name)
    # ImageJ ends a name with -1, -2 and so on where it has that name already.
    label = classes.get(words.casefold()) or classes.get(re.sub(r"(-\d+)+$", "", words).casefold())
    if "label" in properties and safe_name(properties["label"]) == words:
        label = properties["label"]
    if label is None and not (words and _is_exported(properties)):
        was_predicted = files.is_yes(properties.get("predicted"))  # As release 0.1.0 wrote it.
        return properties | {"origin": "predicted"} if was_predicted else properties
    flags = {"unsure": str(unsure), "origin": "predicted" if predicted else ""}
    return properties | flags | {"label": label or words}


def _add_roi(importer: Importer, ref: FrameRef, roi: ImagejRoi, name: str, properties: _Properties) -> None:
    label = properties.get("label")
    if not label and roi.group:
        label = importer.numbered_class(f"group {roi.group}")
    if roi.roitype == ROI_TYPE.POINT:
        _add_points(importer, ref, roi, label)
    elif roi.roitype in _LINES or roi.text:
        importer.skip(ref, f"the ROI {name} encloses nothing")
    else:
        importer.add_frame(ref, properties.get("frame_status"))
        mark = Mark.with_attributes(_edges(roi), label, properties)
        if roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED):
            mark.outline = outline_rings(roi.coordinates(multi=True))
        importer.add(ref, mark)


def _add_points(importer: Importer, ref: FrameRef, roi: ImagejRoi, label: str | None) -> None:
    """A multi-point ROI gives each point a slice and a counter of its own."""
    points = roi.coordinates().tolist()  # type: ignore[union-attr]
    slices = [0] * len(points) if roi.counter_positions is None else roi.counter_positions.tolist()
    counters = [0] * len(points) if roi.counters is None else roi.counters.tolist()
    for (x, y), slice, counter in zip(points, slices, counters, strict=True):
        its_ref = ImagejPosition(slice).frame_ref(ref) if slice else ref
        its_label = importer.numbered_class(f"counter {counter}") if counter and not label else label
        importer.add(its_ref, Mark.point(x, y, its_label, coordinates=PIXEL_CENTRES))


def _edges(roi: ImagejRoi) -> Edges:
    if roi.subpixelrect:
        corners = [(roi.xd, roi.yd), (roi.xd + roi.widthd, roi.yd + roi.heightd)]
    elif roi.subpixel_coordinates is not None:
        corners = roi.subpixel_coordinates.tolist()
    else:
        corners = [(roi.left, roi.top), (roi.right, roi.bottom)]
    return enclosing((round(x, 3), round(y, 3)) for x, y in corners)  # They are 32-bit floats.
