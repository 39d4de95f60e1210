"""What every writer draws on: the frames or tiles that the format may hold, with their boxes clipped."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, Edges, centres, edges_of
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.masks import Mask
from napari_activeloc.core.progress import Progress
from napari_activeloc.formats.common.marks import part_inside, shifted, with_edges
from napari_activeloc.formats.common.names import safe_name
from napari_activeloc.formats.common.records import (
    Exported,
    Format,
    FrameBoxes,
    FrameStatus,
    Mothers,
    NamedShape,
    TrainingOptions,
)
from napari_activeloc.formats.common.stacks import Stacks
from napari_activeloc.images import FrameInfo, Frames

GENERATOR = "napari-activeloc"
"""How a file says that we wrote it."""

MAX_PICTURE_PIXELS = 8192**2
"""A larger frame or region is cut into tiles, and so is never read whole. A guess at what trainers load."""
TILE_SIDE = 2048
"""The most pixels along such a tile. Smaller tiles cut more objects; trainers shrink larger ones. A guess."""

Region = tuple[int, int, int, int]


class ExportFrame(NamedTuple):
    """One frame of an export, or one tile of a frame."""

    frame: int
    name: str
    info: FrameInfo
    """Of the tile, if it is one. 0×0 for an unreadable image, which training formats never get."""
    status: FrameStatus
    boxes: list[Box]
    """In the tile's own coordinates, if it is one."""
    sequence: range
    field: int
    """Shared by all the time points, planes and tiles of one field of view."""
    region: Region | None = None

    @property
    def time(self) -> int:
        """Its place in its sequence."""
        return self.sequence.index(self.frame)

    @property
    def extent(self) -> Edges:
        return self.region or (0, 0, self.info.width, self.info.height)

    @property
    def title(self) -> str:
        return self.name if self.region is None else "{} (tile at x={}, y={})".format(self.name, *self.region)


@dataclass
class Exporter:
    """One export in progress."""

    frames: Frames
    classes: list[str]
    format: Format
    result: Exported
    progress: Progress
    options: TrainingOptions
    hotspots: Sequence[NamedShape]
    mothers: Mothers
    colours: Mapping[str, str]
    is_split: bool = False
    """Whether each stack or sequence gets a file of its own."""
    _stems: set[str] = field(default_factory=set)

    @cached_property
    def stacks(self) -> Stacks:
        return Stacks(self.frames)

    @property
    def counts_within_stack(self) -> bool:
        """Whether each file is about one stack. If not, its positions count the project's frames."""
        return self.is_split or self.stacks.count == 1

    def items(self, annotated: Iterable[FrameBoxes]) -> Iterator[ExportFrame]:
        """What the format can hold. It counts as written, unless the writer calls `leave_out`."""
        last_times: dict[int, int] = {}
        for work in annotated:
            self.progress(work.frame / len(self.frames))
            item = self._frame(work)
            if item is None:
                continue
            if item.time - last_times.get(item.sequence.start, -math.inf) < self.options.step:
                continue
            last_times[item.sequence.start] = item.time
            for part in self._tiles(item, work) if self.format.pictures else [item]:
                self.result.frames += 1
                self.result.boxes += len(part.boxes)
                yield part

    def leave_out(self, item: ExportFrame, reason: str) -> None:
        self.result.frames -= 1
        self.result.boxes -= len(item.boxes)
        self.result.left_out[item.title] = reason

    def mother_of(self, item: ExportFrame, box: Box) -> int | None:
        return self.mothers.get((item.sequence.start, box.track), self.mothers.get(box.track))

    def picture_stem(self, item: ExportFrame) -> str:
        """A name for the files about this frame or tile, like the image's, and unlike any given before."""
        key = self.frames.key(item.frame)
        stacks = self.stacks.by_file[key.file]
        ending = f"_t{key.t:06}" if len(stacks) > 1 or stacks[0].times > 1 else ""
        if len(self.frames.planes(item.frame)) > 1 and key.file not in self.stacks.plane_of_file:
            ending += f"_z{key.z:03}"
        if item.region:
            ending += "_x{}_y{}".format(*item.region)
        return self._unique_stem(key.file, ending)

    def file_stem(self, first: ExportFrame) -> str:
        """As `picture_stem`, for the file about the stack or sequence that starts with this frame."""
        stack = self.stacks.of(first.frame)
        ending = f"_p{stack.number}" if len(self.stacks.by_file[stack.file]) > 1 else ""
        planes = self.frames.planes(first.frame)
        if self.format.file_for_each == "sequence" and len(planes) > 1:
            ending += f"_z{planes.index(first.frame):03}"
        return self._unique_stem(stack.file, ending)

    def _unique_stem(self, file: str, ending: str) -> str:
        root = self.frames.root
        path = PurePosixPath(file or (root.name if root else "frame"))
        stem = safe_name("_".join([*path.parent.parts, path.stem])) + ending
        unique = stem
        if unique.casefold() in self._stems:
            unique = f"{stem}_{safe_name(path.suffix[1:])}"
        number = len(self._stems)  # Almost always new at once, however many images share the name.
        while unique.casefold() in self._stems:
            number += 1
            unique = f"{stem}_{number}"
        self._stems.add(unique.casefold())
        return unique

    def _frame(self, work: FrameBoxes) -> ExportFrame | None:
        name = self.frames.name(work.frame)
        unknown = {box.label for box in work.boxes}.difference(self.classes)
        if unknown:
            raise ActiveLocError(f"{name} has a box of the unknown class {min(unknown)!r}.")
        unchecked = set(self.classes) - work.checked
        unfinished = unchecked - work.predicted
        if unfinished and self.format.training and not (work.regions and self.format.pictures):
            self.result.left_out[name] = "not checked for " + ", ".join(sorted(unfinished))
            return None
        try:
            info = self.frames.info(work.frame)
        except UnreadableImageError as error:
            if self.format.training:
                self.result.left_out[name] = str(error)
                return None
            info = FrameInfo(0, 0)

        boxes = []
        for box in work.boxes:
            inside = part_inside(box.edges, info.width or math.inf, info.height or math.inf)
            if inside:
                boxes.append(with_edges(box, inside))
        status: FrameStatus = "draft" if unfinished else "predicted" if unchecked else "checked"
        field = self.frames.grid_index(work.frame).field
        return ExportFrame(work.frame, name, info, status, boxes, self.frames.sequence(work.frame), field)

    def _tiles(self, item: ExportFrame, work: FrameBoxes) -> Iterator[ExportFrame]:
        """The checked regions of a draft, the working area, or the parts of a huge frame.

        A box goes where its centre is.
        """
        width, height = item.info.width, item.info.height
        regions = work.regions
        if item.status == "draft":
            # A model's boxes in a checked region would be ones that the user has passed over.
            own_boxes = [box for box in item.boxes if box.origin != "predicted"]
            item = item._replace(status="checked", boxes=own_boxes)
        elif work.crop is not None:
            regions = work.crop
        elif width * height > MAX_PICTURE_PIXELS:
            regions = [item.extent]
        else:
            yield item
            return
        xs, ys = centres(edges_of(item.boxes)).T
        inside = filter(None, (part_inside(region, width, height) for region in regions))
        for tile in dict.fromkeys(tile for region in inside for tile in _cut_region(region)):
            x_min, y_min, x_max, y_max = tile
            info = item.info._replace(width=x_max - x_min, height=y_max - y_min)
            boxes = []
            for index in np.flatnonzero((xs >= x_min) & (xs < x_max) & (ys >= y_min) & (ys < y_max)):
                box = item.boxes[index]
                edges = part_inside(shifted(box.edges, -x_min, -y_min), info.width, info.height)
                if edges and box.outline:
                    box = replace(box, outline=_part_of(box.outline, tile))
                boxes += [with_edges(box, edges)] if edges else []
            yield item._replace(info=info, boxes=boxes, region=tile)


def _part_of(outline: Mask, tile: Region) -> Mask | None:
    """In the tile's own coordinates."""
    part, pixels = outline.flat.within(tile[1::-1], (tile[3] - tile[1], tile[2] - tile[0]))
    return Mask.of(pixels, [each.start for each in part])


def _cut_region(region: Edges) -> list[Region]:
    """Tiles of equal size, on whole pixels."""
    x_min, y_min, x_max, y_max = map(round, region)
    if x_max == x_min or y_max == y_min:
        return []
    if (x_max - x_min) * (y_max - y_min) <= MAX_PICTURE_PIXELS:
        return [(x_min, y_min, x_max, y_max)]
    columns = _cuts(x_min, x_max)
    return [(left, top, right, bottom) for top, bottom in _cuts(y_min, y_max) for left, right in columns]


def _cuts(start: int, end: int) -> list[tuple[int, int]]:
    count = math.ceil((end - start) / TILE_SIDE)
    return list(pairwise(start + (end - start) * step // count for step in range(count + 1)))
