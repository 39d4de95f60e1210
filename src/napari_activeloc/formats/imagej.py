"""ImageJ ROIs, alone or in a RoiSet.zip: pixel edges from 0, and positions from 1."""

from __future__ import annotations

import math
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, unquote

from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from napari_activeloc.boxes import Box
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.atomic import atomic_file
from napari_activeloc.formats.common.exporting import MAKER, Export, Page, is_predicted, safe_name
from napari_activeloc.formats.common.importing import Edges, Import, enclosing, own_name
from napari_activeloc.formats.common.matching import Place

MAX_ROI_BYTES = 2**25
MAX_COORDINATE = 32_767
"""The format holds 16-bit numbers."""

_LINES = (ROI_TYPE.LINE, ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE, ROI_TYPE.ANGLE)
_SLICE_IN_NAME = re.compile(r"(\d{4,6})-\d{4,6}-\d{4,6}")


def write(path: Path, export: Export, pages: Iterable[Page]) -> None:
    with atomic_file(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.comment = f'"{MAKER}"'.encode()
        for page in pages:
            if any(max(box.edges) > MAX_COORDINATE for box in page.boxes):
                export.leave_out(page, f"ImageJ ROIs end at {MAX_COORDINATE:,} pixels")
                continue
            position = (export.number_in_file(page) if export.per_image else page.frame) + 1
            # The positions of a hyperstack would put the ROIs of several stacks on top of each other.
            is_hyperstack = export.per_image or export.is_one_file
            t = page.key.t + 1 if is_hyperstack and export.has_times(page.key.file) else 0
            z = page.key.z + 1 if is_hyperstack and export.has_planes(page.key.file) else 0
            for number, box in enumerate(page.boxes, 1):
                roi = _roi(page, box, position, number)
                roi.t_position, roi.z_position = t, z
                archive.writestr(zipfile.ZipInfo(f"{roi.name}.roi"), roi.tobytes())


def _roi(page: Page, box: Box, position: int, number: int) -> ImagejRoi:
    marks = {"unsure": box.unsure, "predicted": is_predicted(box)}
    said = {"label": box.label, "image": page.name, "frame_status": page.status, "score": box.score}
    properties = said | {mark: "true" for mark, is_set in marks.items() if is_set}
    # ImageJ's own pattern of slice, y and x, from which it can also tell the slice.
    digits = max(4, len(str(position)), len(str(max(page.info[:2]))))
    x, y = box.centre
    name = f"{position:0{digits}}-{int(y):0{digits}}-{int(x):0{digits}}-{number} {safe_name(box.label)}"
    roi = ImagejRoi(
        roitype=ROI_TYPE.RECT,
        name=name + "".join(f" ({mark})" for mark, is_set in marks.items() if is_set),
        props="".join(
            f"{key}: {_escaped(value)}\n" for key, value in properties.items() if value is not None
        ),
        position=position,
        left=math.floor(box.x_min),
        top=math.floor(box.y_min),
        right=math.ceil(box.x_max),
        bottom=math.ceil(box.y_max),
    )
    if any(edge % 1 for edge in box.edges):
        roi.options = ROI_OPTIONS.SUB_PIXEL_RESOLUTION
        roi.xd, roi.yd, roi.widthd, roi.heightd = box.x_min, box.y_min, box.width, box.height
    return roi


def _escaped(value: object) -> str:
    return quote(str(value), safe=" /=[]()", errors="replace")


def read(path: Path, found: Import) -> None:
    files.check_size(path)
    image = own_name(path)
    with path.open("rb") as file:
        is_single = file.read(2) != b"PK"
    try:
        if is_single:
            _add(found, image, _parsed(path.read_bytes()), path.stem)
            return
        with zipfile.ZipFile(path) as archive:
            entries = _entries(archive)
            for done, entry in enumerate(entries):
                found.progress(done / len(entries))
                _add(found, image, _parsed(archive.read(entry)), entry.filename)
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, NotImplementedError) as error:
        raise ValueError(f"it is cut short or damaged ({error})") from error


def _entries(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    listed = archive.infolist()
    entries = [
        entry for entry in listed if re.search(r"(^|/)(?!\._)[^/]*\.roi$", entry.filename, re.IGNORECASE)
    ]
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


def _parsed(data: bytes) -> ImagejRoi:
    if len(data) < 64 or not data.startswith(b"Iout"):
        raise ValueError("an ROI is cut short, or is not an ROI")
    return ImagejRoi.frombytes(data)


def _add(found: Import, image: Place, roi: ImagejRoi, file_name: str) -> None:
    lines = (line.partition(":") for line in roi.props.splitlines())
    said = {key.strip(): unquote(value.strip()) for key, _, value in lines}
    is_ours = "frame_status" in said and "image" in said
    place = Place(said["image"]) if is_ours else _position(image, roi, file_name)
    label = said.get("label") or (found.numbered_class(f"group {roi.group}") if roi.group else None)
    if roi.roitype == ROI_TYPE.POINT:
        _add_points(found, place, roi, label)
    elif roi.roitype in _LINES or roi.text:
        found.skip(place, f"the ROI {roi.name or file_name} encloses nothing")
    else:
        found.add_frame(place, said.get("frame_status"))
        score = files.finite(said["score"], "a score") if is_ours and "score" in said else None
        found.add_box(
            place,
            _edges(roi),
            label,
            score,
            *(files.is_yes(said.get(mark)) for mark in ("unsure", "predicted")),
        )


def _position(image: Place, roi: ImagejRoi, file_name: str) -> Place:
    t, z = (position - 1 if position > 0 else None for position in (roi.t_position, roi.z_position))
    image = image._replace(t=t, z=z)
    in_name = _SLICE_IN_NAME.match(roi.name or file_name)
    position = roi.position if roi.position > 0 else int(in_name[1]) if in_name else 0
    return image._replace(slice=position - 1) if position else image


def _add_points(found: Import, place: Place, roi: ImagejRoi, label: str | None) -> None:
    """A multi-point ROI gives each point a slice and a counter of its own."""
    points = roi.coordinates().tolist()  # type: ignore[union-attr]
    positions = [0] * len(points) if roi.counter_positions is None else roi.counter_positions.tolist()
    counters = [0] * len(points) if roi.counters is None else roi.counters.tolist()
    for (x, y), position, counter in zip(points, positions, counters, strict=True):
        at = place._replace(t=None, z=None, slice=position - 1) if position else place
        found.add_point(
            at, x + 0.5, y + 0.5, label or (found.numbered_class(f"counter {counter}") if counter else None)
        )


def _edges(roi: ImagejRoi) -> Edges:
    if roi.subpixelrect:
        corners = [(roi.xd, roi.yd), (roi.xd + roi.widthd, roi.yd + roi.heightd)]
    elif roi.subpixel_coordinates is not None:
        corners = roi.subpixel_coordinates.tolist()
    else:
        corners = [(roi.left, roi.top), (roi.right, roi.bottom)]
    return enclosing((round(x, 3), round(y, 3)) for x, y in corners)  # They are 32-bit floats.
