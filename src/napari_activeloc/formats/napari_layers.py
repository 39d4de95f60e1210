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
from napari_activeloc.formats.common.tables import Row, TextTable, read_table, write_table
from napari_activeloc.images import Frames
from napari_activeloc.images.sliders import FrameSlider, GridSliders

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
            shape_type = "polygon" if shape_types is None else str(shape_types[index])
            _add_shape(
                importer, FrameRef(), np.asarray(shape, float).tolist(), shape_type, _label(labels, index)
            )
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


def image_or_layer(importer: Importer, image: FrameRef) -> FrameRef:
    """Whether a saved layer is about one image of several, as its name says, or else about them all."""
    is_named = importer.matcher.names_an_image(image.image)
    if is_named and importer.frames.shape is not None:
        return FrameRef()
    return image if is_named or importer.is_folder else FrameRef()


def frame_ref_at(frames: Frames, image: FrameRef, leading: Vertex) -> FrameRef:
    """The frame at these coordinates before y and x: within `image` if that is named, or among all."""
    indices = [round(value) for value in leading]
    if not indices:
        return image
    if image.number is not None:  # the file is of one time point
        if len(indices) > 1:
            raise ValueError(f"it has {len(indices) + 2} axes, and one time point has at most three")
        return image._replace(t=image.number, z=indices[0], number=None, project_axes=True)
    if image.image:
        position = _by_axis(frames, indices)
        if position.keys() == {"T"}:
            return image._replace(number=position["T"])
        return image._replace(t=position.get("T"), z=position.get("Z"), project_axes=True)
    frame, plane = _locate(frames, indices)
    return FrameRef(f"the layer at {indices}") if frame is None else FrameRef(frames.name(frame), z=plane)


def _stack_axes(frames: Frames) -> str:
    """Those before y and x, as File > Open gives them to the layer of one file."""
    return (frames.layout.axes or "").partition("Y")[0]


def _by_axis(frames: Frames, indices: list[int]) -> dict[str, int]:
    """Names the coordinates by the image's own axes. A layer lacks those that are not shown as sliders."""
    own = _stack_axes(frames)
    without_channels = own.replace("C", "")
    for axes in (own, without_channels, without_channels.replace("Z", ""), "T", "TZ"):
        if len(axes) == len(indices):
            return dict(zip(axes, indices, strict=True))
    raise ValueError(f"it has {len(indices) + 2} axes, unlike the images")


def _locate(frames: Frames, indices: list[int]) -> tuple[int | None, int | None]:
    """The frame, and the plane of a volume, that a layer over all the images shows at these coordinates."""
    if frames.shape is not None and len(indices) == len(_stack_axes(frames)):
        position = _by_axis(frames, indices)
        return frames.frame_at(position), position.get("Z")
    # The plugin shows a slider each for position, time and z. A folder opened by napari has just one.
    for sliders in (GridSliders(frames, projected=False), FrameSlider(frames)):
        if len(sliders.shape) == len(indices):
            return sliders.frame_at(indices), sliders.plane_at(indices)
    position = _by_axis(frames, indices)
    if frames.shape is None or not position.keys() <= set(_stack_axes(frames)):
        raise ValueError(f"it has {len(indices) + 2} axes, unlike the images")
    return frames.frame_at(position), position.get("Z")


def _coordinates_of(frames: Frames, frame: int, plane: int) -> Sequence[int]:
    """The inverse of `_locate`."""
    if frames.shape is None:
        return GridSliders(frames, projected=False).index_of(frame, plane)
    position = {"Z": plane, **frames.position(frame)}
    return [position.get(axis, 0) for axis in _stack_axes(frames)]


def enclosing_shape(corners: Sequence[Vertex], shape_type: str) -> Edges:
    """The upright box around a napari shape with these (x, y) vertices."""
    if shape_type in ("rectangle", "ellipse") and len(corners) != 4:
        raise ValueError(f"a {shape_type} has {len(corners)} corners")
    if shape_type == "ellipse":  # Its vertices are the corners of its own, perhaps tilted, frame.
        (x0, y0), (x1, y1), (x2, y2), _ = corners
        width = math.hypot(x1 - x0, x2 - x1)
        height = math.hypot(y1 - y0, y2 - y1)
        return from_centre((x0 + x2) / 2, (y0 + y2) / 2, width, height)
    return enclosing(corners)


def _add_shape(
    importer: Importer, image: FrameRef, vertices: list[Vertex], shape_type: str, label: object
) -> None:
    ref = frame_ref_at(importer.frames, image, vertices[0][:-2])
    edges = enclosing_shape([(x, y) for *_, y, x in vertices], shape_type)
    x_min, y_min, x_max, y_max = edges
    if len({tuple(map(round, vertex[:-2])) for vertex in vertices}) > 1:
        importer.skip(ref, f"a {shape_type} runs through several frames")
    elif shape_type in ("line", "path"):
        importer.skip(ref, f"a {shape_type} encloses nothing")
    elif max(x_max - x_min, y_max - y_min) < STRAY_CLICK:
        importer.skip(ref, f"a {shape_type} is no larger than a stray click")
    else:
        importer.add(ref, Mark(edges, label, coordinates=PIXEL_CENTRES))


def read(path: Path, importer: Importer) -> None:
    table = read_table(path, _AXES[:2], _ALIASES, encoding=importer.encoding)
    axes = [axis for axis in _AXES if axis in table.columns]
    image = image_or_layer(importer, named_after(path))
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
    importer: Importer, table: TextTable, row: Row, leading: Vertex, x: float, y: float
) -> None:
    """Its features give back the box. Where the point now lies counts, if it has been moved."""
    frame, plane = _locate(importer.frames, [round(value) for value in leading])
    offset = (-1 if frame is None else frame) - table.whole_number(row, "frame")
    ref = FrameRef(row["image"], z=plane, is_anchor=True, offset=offset)
    edges = from_centre(x + 0.5, y + 0.5, table.number(row, "width"), table.number(row, "height"))
    numbers = {name: table.optional_number(row, name) for name in _NUMERIC_FEATURES}
    mark = Mark.with_attributes(edges, row.get("label"), row | numbers)
    importer.add_frame(FrameRef(row["image"]), row["frame_status"])
    importer.add(ref, mark)


def write(path: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    """A point at the centre of each box, with the rest of the box as its features."""
    axes = _AXES[: len(_coordinates_of(exporter.frames, 0, 0)) + 2]
    points = (row for item in items for row in _point_rows(exporter.frames, item))
    rows = ([index, *point] for index, point in enumerate(points))
    write_table(path, ["index", *axes, *_FEATURES], rows, for_excel=False)


def _point_rows(frames: Frames, item: ExportFrame) -> Iterator[list[object]]:
    for box in item.boxes:
        leading = _coordinates_of(frames, item.frame, middle_plane(box) or 0)
        x, y = box.centre
        features = _features(box) | {"image": item.name, "frame": item.frame, "frame_status": item.status}
        coordinates = [*leading, rounded(y - 0.5), rounded(x - 0.5)]
        yield [*coordinates, *map(features.get, _FEATURES)]


def _features(box: Box) -> dict[str, object]:
    sizes = {"width": rounded(box.width), "height": rounded(box.height)}
    return {"label": box.label, "unsure": int(box.unsure), **sizes, **box_attributes(box)}
