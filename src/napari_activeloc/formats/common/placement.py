"""Marks turned into boxes on their frames: converted to pixels, joined, clipped, and given their planes."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from napari_activeloc.boxes import Box, Edges
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.masks import Mask
from napari_activeloc.formats.common.marks import PIXEL_EDGES, Mark, from_centre, part_inside, shifted
from napari_activeloc.formats.common.matching import FrameRef
from napari_activeloc.formats.common.records import Imported
from napari_activeloc.formats.common.stacks import Located, Stacks
from napari_activeloc.images import FrameInfo, Frames

ZExtent = tuple[float, float]


@dataclass(slots=True)
class FrameMarks:
    """What a file says of one frame."""

    marks: list[Mark] = field(default_factory=list)
    unfinished: bool = False
    size: tuple[float, float] | None = None
    """Of the image that the boxes were drawn on."""
    regions: list[Edges] | None = None
    """Set if only a part of the frame was looked at: those pieces of it that are upright rectangles."""
    optional: bool = False
    """Whether the frame was only inferred, so that it is no loss if it matches none."""


class Placement:
    """Fills an `Imported` with boxes, frame by frame."""

    def __init__(self, frames: Frames, stacks: Stacks, point_size: float | None, result: Imported) -> None:
        self._frames = frames
        self._stacks = stacks
        self._point_size = point_size or 0
        self._result = result
        self._groups: dict[tuple[int, str, Hashable], int] = {}
        """Where each object in pieces stands in its frame's list."""
        self._tracks_seen: set[tuple[int, int]] = set()
        self._repeated_tracks = 0

    def place(self, ref: FrameRef, listed: FrameMarks, located: Located) -> str | None:
        """Returns why the marks cannot go on this frame, if they cannot."""
        try:
            info = self._frames.info(located.frame)
        except UnreadableImageError:
            return "the image cannot be read"
        x_min, y_min, x_max, y_max = ref.region or (0, 0, info.width, info.height)
        size = x_max - x_min, y_max - y_min
        if listed.size and listed.size != size:
            return "marked at {:g}×{:g} pixels, but the image is {:g}×{:g}".format(*listed.size, *size)
        planes = self._frames.planes(located.frame)
        spans_planes = len(planes) > 1 and located.plane is None
        if spans_planes and not (listed.marks and all(mark.z_extent for mark in listed.marks)):
            return "the image has several planes, and the file does not say which"

        frames = planes if spans_planes else [located.frame]
        for frame in frames:
            self._result.boxes.setdefault(frame, [])
        placed = 0
        for mark in listed.marks:
            edges = self._pixel_edges(mark, info, size)
            if ref.region:
                edges = shifted(edges, x_min, y_min)
            inside = part_inside(edges, info.width, info.height)
            targets = self._frames_and_depths(mark, located, info)
            if inside is None or not targets:
                self._result.skipped.append(f"{ref}: the box {edges} is outside the image")
                continue
            placed += 1
            outline = _outline(mark, size)
            outline = outline and outline.shifted(round(x_min), round(y_min))
            for frame, z_extent in targets:
                self._add(frame, mark, inside, z_extent, outline)

        # Boxes that all miss the image are in other units, and do not show that the frame is empty.
        unfinished = listed.unfinished or (bool(listed.marks) and not placed)
        regions = [ref.region] if ref.region else listed.regions
        is_partial = regions is not None and not any(_covers(region, info) for region in regions)
        if unfinished or is_partial:
            self._result.drafts.update(frames)
        if regions and is_partial and not unfinished:
            self._result.regions.setdefault(located.frame, []).extend(regions)
        listed.marks = []  # A large import should not hold both marks and boxes.
        return None

    def finish(self) -> None:
        self._result.boxes = dict(sorted(self._result.boxes.items()))
        if self._repeated_tracks:
            self._result.notes.append(
                f"{self._repeated_tracks} box(es) had the track number of another box in the same frame. "
                "They were imported without it."
            )

    def _pixel_edges(self, mark: Mark, info: FrameInfo, size: tuple[float, float]) -> Edges:
        edges = mark.edges
        if mark.coordinates != PIXEL_EDGES:
            unit_um, origin, fractions = mark.coordinates
            x_scale, y_scale = size if fractions else _pixels_per_unit(unit_um, info)
            x_min, y_min, x_max, y_max = edges
            scaled = x_min * x_scale, y_min * y_scale, x_max * x_scale, y_max * y_scale
            # Fractions and micrometres are written with too few digits for more than this.
            digits = 3 if fractions or unit_um else 6
            x_min, y_min, x_max, y_max = (round(edge + origin, digits) for edge in scaled)
            edges = x_min, y_min, x_max, y_max
        return from_centre(edges[0], edges[1], self._point_size, self._point_size) if mark.is_point else edges

    def _frames_and_depths(
        self, mark: Mark, located: Located, info: FrameInfo
    ) -> list[tuple[int, ZExtent | None]]:
        """The frames that get a box for this mark, and its z extent in each. None, if it is beyond them."""
        frame, plane = located
        is_volume = self._frames.layout.z == "volume"
        if mark.z_extent is None and (plane is None or not is_volume):
            return [(frame, None)]
        planes = self._frames.planes(frame)
        depth = self._stacks.of(frame).planes
        if not is_volume and (len(planes) == 1 or plane is not None):
            return [(frame, None)]  # A flat image, a projection, or the one plane that the file names.

        if mark.z_extent is not None and depth > 1:
            z_min, z_max = _plane_edges(mark, mark.z_extent, info)
            if mark.z_follows_plane and plane is not None:
                shift = plane - int((z_min + z_max) / 2)
                z_min += shift
                z_max += shift
        else:
            z_min, z_max = (0, depth) if plane is None else (plane, plane + 1)
        z_min = max(z_min, 0)
        z_max = min(z_max, depth)
        if z_max <= z_min:
            return []
        if is_volume:
            return [(frame, (z_min, z_max))]
        return [(planes[z], None) for z in range(math.floor(z_min), math.ceil(z_max))]

    def _add(
        self, frame: int, mark: Mark, edges: Edges, z_extent: ZExtent | None, outline: Mask | None
    ) -> None:
        if outline and z_extent and mark.z_extent is None and z_extent[1] - z_extent[0] == 1:
            outline = Mask((int(z_extent[0]), *outline.start), outline.pixels[None])
        boxes = self._result.boxes[frame]
        z_min, z_max = z_extent or (None, None)
        box = Box(
            *edges,
            mark.label,
            mark.score,
            mark.unsure,
            track=self._claim_track(frame, mark),
            z_min=z_min,
            z_max=z_max,
            origin="predicted" if mark.predicted else "accepted" if mark.accepted else "imported",
            outline=outline,
            occluded=mark.occluded,
        )
        index = len(boxes)
        if mark.group is not None:
            index = self._groups.setdefault((frame, mark.label, mark.group), index)
        if index < len(boxes):
            boxes[index] = _joined(boxes[index], box)
        else:
            boxes.append(box)

    def _claim_track(self, frame: int, mark: Mark) -> int | None:
        """An object is in one place at a time, so only the first box in a frame gets its number."""
        if mark.track is None:
            return None
        if (frame, mark.label, mark.group) in self._groups:  # a further piece of the same object
            return None
        if (frame, mark.track) in self._tracks_seen:
            self._repeated_tracks += 1
            return None
        self._tracks_seen.add((frame, mark.track))
        if mark.mother is not None:
            self._result.mothers[self._frames.sequence(frame).start, mark.track] = mark.mother
        return mark.track


def _outline(mark: Mark, size: tuple[float, float]) -> Mask | None:
    if isinstance(mark.outline, Mask):
        return mark.outline
    scale = size if mark.coordinates.fractions else 1
    return Mask.of_rings([ring * np.array(scale) for ring in mark.outline], size) if mark.outline else None


def _covers(region: Edges, info: FrameInfo) -> bool:
    x_min, y_min, x_max, y_max = region
    return x_min <= 0 and y_min <= 0 and x_max >= info.width and y_max >= info.height


def _pixels_per_unit(unit_um: float | None, info: FrameInfo) -> tuple[float, float]:
    if unit_um is None:
        return 1, 1
    if info.pixel_um is None:
        raise ActiveLocError(
            "The file gives positions in a unit of length, and the images have no pixel size to convert "
            "them by. Give the images' pixel size, and import again."
        )
    x_um, y_um = info.pixel_um
    return unit_um / x_um, unit_um / y_um


def _plane_edges(mark: Mark, z_extent: ZExtent, info: FrameInfo) -> ZExtent:
    """A mark's z extent in planes. A point fills the plane that it lies in."""
    scale = 1.0
    if mark.coordinates.unit_um is not None:
        if info.z_step_um is None:
            raise ActiveLocError(
                "The file gives depths in a unit of length, and the images have no distance between planes "
                "to convert them by. Give that distance, and import again."
            )
        scale = mark.coordinates.unit_um / info.z_step_um
    z_min, z_max = (round(edge * scale + mark.coordinates.origin, 6) for edge in z_extent)
    return (z_min, z_max) if z_min < z_max else (math.floor(z_min), math.floor(z_min) + 1)


def _joined(box: Box, piece: Box) -> Box:
    lows = {name: min(getattr(box, name), getattr(piece, name)) for name in _sides(box, "min")}
    highs = {name: max(getattr(box, name), getattr(piece, name)) for name in _sides(box, "max")}
    outline = box.outline.joined(piece.outline) if box.outline and piece.outline else None
    return replace(box, outline=outline, **lows, **highs)


def _sides(box: Box, end: str) -> list[str]:
    return [f"{axis}_{end}" for axis in ("xy" if box.z_min is None else "xyz")]
