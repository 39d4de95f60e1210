"""Where ImageJ shows a box of an export, and which frame is meant once the user has moved it."""

from __future__ import annotations

from typing import NamedTuple

from napari_activeloc.boxes import Box
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.files import whole
from napari_activeloc.formats.common.marks import middle_plane
from napari_activeloc.formats.common.matching import FrameRef


class ImagejPosition(NamedTuple):
    """Everything counts from 1, and 0 stands for none."""

    slice: int = 0
    c: int = 0
    z: int = 0
    t: int = 0

    @classmethod
    def of(cls, exporter: Exporter, item: ExportFrame, box: Box) -> ImagejPosition:
        if not exporter.counts_within_stack:
            return cls(item.frame + 1)
        stack = exporter.stacks.of(item.frame)
        position = stack.position(item.frame, middle_plane(box))
        if stack.is_plain:
            return cls(stack.slice_number(position) + 1)
        # With no channel, or no plane of a projection, ImageJ shows an ROI in all of them.
        is_projected = exporter.frames.layout.z == "max"
        shown = {stack.time_axis: stack.times > 1, stack.plane_axis: stack.planes > 1 and not is_projected}
        indices = {axis: index + 1 for axis, index in position._asdict().items() if shown.get(axis)}
        return cls(stack.slice_number(position) + 1, **indices)

    def frame_ref(self, image: FrameRef) -> FrameRef:
        slice, c, z, t = (index - 1 if index > 0 else None for index in self)
        return image._replace(slice=slice, c=c, z=z, t=t)


class WrittenPosition(NamedTuple):
    """What an export keeps with each mark, to tell later whether it has been moved."""

    position: ImagejPosition
    within_stack: bool
    """If not, slices count the project's frames, as for a folder that ImageJ opens as one stack."""

    def __str__(self) -> str:
        return " ".join(map(str, (*self.position, int(self.within_stack))))

    @classmethod
    def parse(cls, text: str) -> WrittenPosition:
        *indices, within_stack = (whole(word, "a position") for word in text.split())
        return cls(ImagejPosition(*indices), bool(within_stack))

    def frame_ref(self, name: str, now: ImagejPosition) -> FrameRef:
        """The frame of a mark that was written on the frame `name`, and that ImageJ now has at `now`."""
        written = self.position
        anchor = FrameRef(name, is_anchor=True)
        if not self.within_stack:
            index = now.slice or max(now.z, now.t)
            return anchor._replace(offset=index - written.slice) if index else anchor
        # ImageJ keeps either a slice or the other three, whichever suits the image.
        is_moved_on_axes = now.z not in (0, written.z) or now.t not in (0, written.t)
        if not is_moved_on_axes and now.slice:
            return ImagejPosition(now.slice).frame_ref(anchor)
        return now._replace(slice=0).frame_ref(anchor)
