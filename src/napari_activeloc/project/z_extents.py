"""The z extents of boxes that the user marks in one plane of a stack, or on its projection."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from napari_activeloc.boxes import Box, bounds_of, edges_of
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.inference.extents import find_extents
from napari_activeloc.learning.model_manager import ModelManager
from napari_activeloc.store.project_store import ProjectStore


class ExtentFinder:
    """Measures extents in the image, as the last finished model would mark them. It never waits to learn."""

    def __init__(self, store: ProjectStore, model_manager: ModelManager) -> None:
        self._store = store
        self._model_manager = model_manager

    def planes(self, frame: int) -> int | None:
        """How many the frame has, or None unless it is a z stack."""
        frames = self._store.frames
        return frames.info(self._store.frame(frame)).depth if frames.layout.z == "volume" else None

    def plane(self, frame: int, z: float | None) -> int | None:
        """The plane that a user gave, once it is known to be in the stack."""
        planes = self.planes(frame)
        if z is None or planes is None:
            return None
        if not hasattr(z, "__float__") or not 0 <= z < planes:
            raise ActiveLocError(f"There is no plane {z!r}: frame {frame} has the planes 0 to {planes - 1}.")
        return int(z)

    def with_extents(
        self, frame: int, boxes: Sequence[Box], z: float | None = None, others: Sequence[Box] = ()
    ) -> list[Box]:
        """In a stack, each box that has no extent gets one. Without `z`, none that one of `others` has."""
        boxes = list(boxes)
        plane = self.plane(frame, z)
        if self.planes(frame) is None:
            return boxes
        for label in {box.label for box in boxes if box.z_extent is None}:
            rows = [n for n, box in enumerate(boxes) if box.label == label and box.z_extent is None]
            taken = bounds_of(box for box in [*boxes, *others] if box.label == label)
            predictor, preparation = self._model_manager.latest_preparation(label)
            pixels = predictor.pixels(self._store.frame(frame))
            extents = find_extents(pixels, edges_of(boxes[n] for n in rows), plane, preparation, taken)
            for n, (z_min, z_max) in zip(rows, extents.tolist(), strict=True):
                boxes[n] = replace(boxes[n], z_min=z_min, z_max=z_max)
        return boxes
