"""A mark, which is a box or a point as a file has it, and the attributes that travel with a box."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.core.masks import Mask
from napari_activeloc.formats.common.files import finite, is_yes, optional_number, whole

STRAY_CLICK = 2
"""A shape smaller than this many pixels both ways was not meant."""


class Coordinates(NamedTuple):
    """What a file's numbers mean. The default is pixel edges from 0."""

    unit_um: float | None = None
    """The length of one unit, where that is not a pixel."""
    origin: float = 0.0
    """Where 0 lies, in pixels: 0.5 if it is the centre of the first pixel."""
    fractions: bool = False
    """Whether they are fractions of the image's width and height."""


PIXEL_EDGES = Coordinates()
PIXEL_CENTRES = Coordinates(origin=0.5)
FRACTIONS = Coordinates(fractions=True)


@dataclass(slots=True)
class Mark:
    """A box or a point in the file's own coordinates. It becomes a `Box` once its frame is known."""

    edges: Edges
    label: Any = None
    score: float | None = None
    unsure: bool = False
    predicted: bool = False
    accepted: bool = False
    """Whether it was filled in or proposed, and nobody placed it by hand."""
    occluded: bool = False
    track: int | None = None
    mother: int | None = None
    """The track that this one came from, by division."""
    z_extent: tuple[float, float] | None = None
    """Its two ends are equal for a point."""
    z_follows_plane: bool = False
    """Whether the extent is a note of ours, which goes along if the mark is moved to another plane."""
    group: Hashable = None
    """Marks of one group and class on one frame are pieces of one object."""
    is_point: bool = False
    coordinates: Coordinates = PIXEL_EDGES
    outline: Mask | Sequence[np.ndarray] = ()
    """Its pixels, or the (x, y) rings of its polygons and their holes."""

    @classmethod
    def point(cls, x: float, y: float, label: Any = None, **fields: Any) -> Mark:
        return cls((x, y, x, y), label, is_point=True, **fields)

    @classmethod
    def with_attributes(cls, edges: Edges, label: Any, attributes: Mapping[str, Any]) -> Mark:
        """The inverse of `box_attributes`, whose values may have been turned into text."""
        z_min = optional_number(attributes.get("z_min"), "z_min")
        z_max = optional_number(attributes.get("z_max"), "z_max")
        track = attributes.get("track_id")
        return cls(
            edges,
            label,
            score=optional_number(attributes.get("score"), "a score"),
            unsure=is_yes(attributes.get("unsure")),
            predicted=attributes.get("origin") == "predicted",
            track=None if track is None or track == "" else whole(track, "a track_id"),
            z_extent=None if z_min is None or z_max is None else (z_min, z_max),
            z_follows_plane=True,
        )

    def as_class(self, label: str) -> Mark:
        return replace(self, label=label)


def box_attributes(box: Box) -> dict[str, Any]:
    """What a box has beyond its edges, class and sureness, for formats that take named values."""
    attributes = {
        "score": box.score,
        "origin": "predicted" if is_predicted(box) else None,
        "track_id": box.track,
        "z_min": None if box.z_min is None else rounded(box.z_min),
        "z_max": None if box.z_max is None else rounded(box.z_max),
    }
    return {name: value for name, value in attributes.items() if value is not None}


def is_predicted(box: Box) -> bool:
    return box.origin == "predicted"


def flagged_name(label: str, unsure: bool, predicted: bool) -> str:
    """For programs that show nothing of a mark but a name, such as `cell (unsure)`."""
    return label + " (unsure)" * unsure + " (predicted)" * predicted


def split_flags(name: str) -> tuple[str, bool, bool]:
    """The inverse of `flagged_name`."""
    unpredicted = name.strip().removesuffix("(predicted)").rstrip()
    label = unpredicted.removesuffix("(unsure)").rstrip()
    return label, label != unpredicted, unpredicted != name.strip()


def middle_plane(box: Box) -> int | None:
    """Where a box with a z extent is shown by a program that puts each mark in one plane."""
    return None if box.z_min is None or box.z_max is None else int((box.z_min + box.z_max) / 2)


def rounded(value: float) -> float:
    """To a millionth, and as an int where that saves writing `.0`."""
    value = round(float(value), 6)
    return int(value) if value.is_integer() else value


def enclosing(points: Iterable[Sequence[Any]]) -> Edges:
    """The upright box around (x, y) points."""
    pairs = [(finite(point[0], "a vertex's x"), finite(point[1], "a vertex's y")) for point in points]
    if not pairs:
        raise ValueError("a shape has no vertices")
    xs, ys = zip(*pairs, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def outline_rings(rings: Iterable[Any]) -> list[np.ndarray]:
    """Each is x, y, x, y and so on, or pairs of them. An upright rectangle is only a box, and gives none."""
    arrays = [np.array(ring, float) for ring in rings if len(ring)]
    corners = [ring.reshape(-1, 2) if ring.ndim == 1 else ring[:, :2] for ring in arrays]
    if not all(np.isfinite(ring).all() for ring in corners):
        raise ValueError("a polygon has a vertex that is not a number")
    is_rectangle = len(corners) == 1 and all(len(set(axis)) <= 2 for axis in corners[0].T.tolist())
    return [] if is_rectangle else corners


def outer_rings(outline: Mask) -> list[np.ndarray]:
    """The (x, y) corners of each piece, largest first, for formats that know no holes."""
    return [np.array(piece.exterior.coords[:-1], int) for piece in outline.polygons()]


def from_centre(x: float, y: float, width: float, height: float) -> Edges:
    return from_corner(x - width / 2, y - height / 2, width, height)


def from_corner(left: float, top: float, width: float, height: float) -> Edges:
    """Rounded, so that 0.1 + 0.2 ends at 0.3."""
    return round(left, 6), round(top, 6), round(left + width, 6), round(top + height, 6)


def with_edges(box: Box, edges: Edges) -> Box:
    x_min, y_min, x_max, y_max = edges
    return box if edges == box.edges else replace(box, x_min=x_min, y_min=y_min, x_max=x_max, y_max=y_max)


def shifted(edges: Edges, x: float, y: float) -> Edges:
    x_min, y_min, x_max, y_max = edges
    return round(x_min + x, 6), round(y_min + y, 6), round(x_max + x, 6), round(y_max + y, 6)


def part_inside(edges: Edges, width: float, height: float) -> Edges | None:
    """The part that is inside an image of this size, if any."""
    x_min, y_min, x_max, y_max = edges
    if x_min >= 0 and y_min >= 0 and x_min < x_max <= width and y_min < y_max <= height:
        return edges
    inside = max(x_min, 0), max(y_min, 0), min(x_max, width), min(y_max, height)
    return inside if inside[0] < inside[2] and inside[1] < inside[3] else None
