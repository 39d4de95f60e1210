"""napari's own Shapes and Points, from layers or from the CSV files that it saves and opens.

napari puts whole numbers at the centres of pixels, and gives a mark the axes of the image under it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.files import reading
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import (
    PIXEL_CENTRES,
    STRAY_CLICK,
    Mark,
    box_attributes,
    enclosing,
    from_centre,
    middle_plane,
    rounded,
)
from napari_activeloc.formats.common.matching import FrameRef, named_after
from napari_activeloc.formats.common.records import Imported
from napari_activeloc.formats.common.tables import Row, Table, read_table, write_table
from napari_activeloc.images import Frames

_AXES = [f"axis-{axis}" for axis in range(6)]
_NUMERIC_FEATURES = ("score", "track_id", "z_min", "z_max")
_FEATURES = (
    "label",
    "width",
    "height",
    "unsure",
    "origin",
    *_NUMERIC_FEATURES,
    "image",
    "frame",
    "frame_status",
)
_ALIASES = {
    **dict.fromkeys(("index", "shape-type", "vertex-index", *_AXES, *_FEATURES), ()),
    "label": ("class", "class_name"),
}

Vertex = Sequence[float]


def from_shapes(
    vertices: Sequence[ArrayLike],
    frames: Frames,
    shape_types: Sequence[str] | None = None,
    labels: Sequence[object] | None = None,
    label: str | None = None,
) -> Imported:
    """From a Shapes layer's `data` and `shape_type`, in the image layer's data coordinates."""
    importer = Importer(frames, label=label)
    with reading("The layer", "shapes"):
        for index, shape in enumerate(vertices):
            kind = "polygon" if shape_types is None else str(shape_types[index])
            _add_shape(importer, FrameRef(), np.asarray(shape, float).tolist(), kind, _label(labels, index))
    return _finish_layer(importer)


def from_points(
    points: ArrayLike,
    frames: Frames,
    point_size: float | None,
    labels: Sequence[object] | None = None,
    label: str | None = None,
) -> Imported:
    """From a Points layer's `data`, as `from_shapes`. Each gets a square box of `point_size` pixels."""
    importer = Importer(frames, point_size, label)
    with reading("The layer", "points"):
        for index, (*leading, y, x) in enumerate(np.asarray(points, float).tolist()):
            mark = Mark.point(x, y, _label(labels, index), coordinates=PIXEL_CENTRES)
            importer.add(frame_ref_at(frames, FrameRef(), leading), mark)
    return _finish_layer(importer)


def _finish_layer(importer: Importer) -> Imported:
    result = importer.finish("The layer")
    if result.unmatched and not result.boxes:
        raise ActiveLocError(
            "The layer's marks lie on none of the frames. Over a stack, a layer needs the stack's axes."
        )
    return result


def _label(labels: Sequence[object] | None, index: int) -> object:
    label = None if labels is None else labels[index]
    is_nan = label != label
    return None if is_nan else label


def _leading_axes(frames: Frames) -> str:
    """Those of the image layer before y and x, as File > Open gives them. A collection has the one, T."""
    if frames.shape is None:
        return "T" * (len(frames) > 1) + "Z" * (frames.layout.z == "volume")
    return (frames.layout.axes or "").partition("Y")[0]


def frame_ref_at(frames: Frames, image: FrameRef, leading: Vertex, has_channels: bool = True) -> FrameRef:
    """The frame at these coordinates before y and x. The image's own axes say what they are."""
    indices = [round(value) for value in leading]
    if not indices:
        return image
    with_channels = (frames.layout.axes or "").partition("Y")[0]
    # A layer has no channel axis where the channels are shown as layers of their own.
    without_channels = with_channels.replace("C", "")
    choices = [with_channels] * has_channels + [without_channels, with_channels, "T", "TZ"]
    if frames.layout.z == "max":
        choices.insert(-2, without_channels.replace("Z", ""))
    axes = next((axes for axes in choices if len(axes) == len(indices)), None)
    if axes is None:
        raise ValueError(f"it has {len(indices) + 2} axes, unlike the images")
    position = dict(zip(axes, indices, strict=True))
    if frames.shape is not None and set(axes) <= set(with_channels):
        frame = frames.frame_at(position)
        if frame is not None:
            key = frames.key(frame)
            return image._replace(t=key.t, z=position.get("Z"), project_axes=True)
        return image._replace(number=-1)
    if len(indices) == 1 and not image.image:
        # The plugin shows a collection as one run of frames.
        is_frame = 0 <= indices[0] < len(frames)
        return FrameRef(frames.name(indices[0])) if is_frame else FrameRef(number=-1)
    if axes == "T":
        return image._replace(number=indices[0])
    return image._replace(t=position.get("T"), z=position.get("Z"), project_axes=True)


def enclosing_shape(corners: Sequence[Vertex], kind: str) -> Edges:
    """The upright box around a napari shape with these (x, y) vertices."""
    if kind in ("rectangle", "ellipse") and len(corners) != 4:
        raise ValueError(f"a {kind} has {len(corners)} corners")
    if kind == "ellipse":  # Its vertices are the corners of its own, perhaps tilted, frame.
        (x0, y0), (x1, y1), (x2, y2), _ = corners
        width = math.hypot(x1 - x0, x2 - x1)
        height = math.hypot(y1 - y0, y2 - y1)
        return from_centre((x0 + x2) / 2, (y0 + y2) / 2, width, height)
    return enclosing(corners)


def _add_shape(importer: Importer, image: FrameRef, vertices: list[Vertex], kind: str, label: object) -> None:
    ref = frame_ref_at(importer.frames, image, vertices[0][:-2])
    edges = enclosing_shape([(x, y) for *_, y, x in vertices], kind)
    x_min, y_min, x_max, y_max = edges
    if len({tuple(map(round, vertex[:-2])) for vertex in vertices}) > 1:
        importer.skip(ref, f"a {kind} runs through several frames")
    elif kind in ("line", "path"):
        importer.skip(ref, f"a {kind} encloses nothing")
    elif max(x_max - x_min, y_max - y_min) < STRAY_CLICK:
        importer.skip(ref, f"a {kind} is no larger than a stray click")
    else:
        importer.add(ref, Mark(edges, label, coordinates=PIXEL_CENTRES))


def read(path: Path, importer: Importer) -> None:
    table = read_table(path, _AXES[:2], _ALIASES, encoding=importer.encoding)
    axes = [axis for axis in _AXES if axis in table.columns]
    image = named_after(path)
    if "shape-type" not in table.columns:
        for row in table.box_rows(importer.progress):
            *leading, y, x = (table.number(row, axis) for axis in axes)
            if row.get("frame_status") and "image" in row:
                _add_exported_point(importer, table, row, leading, x, y)
            else:
                mark = Mark.point(x, y, row.get("label"), coordinates=PIXEL_CENTRES)
                importer.add(frame_ref_at(importer.frames, image, leading), mark)
        return
    if "index" not in table.columns:
        raise table.lacks("index")
    first_rows: dict[float, Row] = {}
    vertices: dict[float, list[Vertex]] = {}
    for row in table.box_rows(importer.progress):
        index = table.number(row, "index")
        first_rows.setdefault(index, row)
        vertices.setdefault(index, []).append([table.number(row, axis) for axis in axes])
    for index, row in first_rows.items():
        _add_shape(importer, image, vertices[index], row["shape-type"].lower(), row.get("label"))


def _add_exported_point(
    importer: Importer, table: Table, row: Row, leading: Vertex, x: float, y: float
) -> None:
    """Its features give back the box. Where the point now lies counts, if it has been moved."""
    frames = importer.frames
    position = dict(zip(_leading_axes(frames), map(round, leading), strict=False))
    written_on = table.whole_number(row, "frame")
    frame = position.get("T", 0) if frames.shape is None else frames.frame_at(position)
    offset = -1 - written_on if frame is None else frame - written_on
    ref = FrameRef(row["image"], z=position.get("Z"), is_anchor=True, offset=offset)
    edges = from_centre(x + 0.5, y + 0.5, table.number(row, "width"), table.number(row, "height"))
    numbers = {name: table.optional_number(row, name) for name in _NUMERIC_FEATURES}
    mark = Mark.with_attributes(edges, row.get("label"), row | numbers)
    importer.add_frame(FrameRef(row["image"]), row["frame_status"])
    importer.add(ref, mark)


def write(path: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    """A point at the centre of each box, with the rest of the box as its features."""
    axes = _leading_axes(exporter.frames)
    points = (row for item in items for row in _point_rows(exporter.frames, item, axes))
    rows = ([index, *point] for index, point in enumerate(points))
    write_table(path, ["index", *_AXES[: len(axes) + 2], *_FEATURES], rows, for_excel=False)


def _point_rows(frames: Frames, item: ExportFrame, axes: str) -> Iterator[list[object]]:
    for box in item.boxes:
        position = {"Z": middle_plane(box) or 0, **frames.position(item.frame)}
        x, y = box.centre
        features = _features(box) | {"image": item.name, "frame": item.frame, "frame_status": item.status}
        coordinates = [*(position.get(axis, 0) for axis in axes), rounded(y - 0.5), rounded(x - 0.5)]
        yield [*coordinates, *map(features.get, _FEATURES)]


def _features(box: Box) -> dict[str, object]:
    sizes = {"width": rounded(box.width), "height": rounded(box.height)}
    return {"label": box.label, "unsure": int(box.unsure), **sizes, **box_attributes(box)}
