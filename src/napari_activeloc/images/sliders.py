"""The axes of a display stack before y and x, and which frame each of their settings shows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from napari_activeloc.images.base import Frames, GridIndex


class Sliders(ABC):
    """An index has one number for each slider."""

    shape: tuple[int, ...]
    labels: tuple[str, ...]

    @abstractmethod
    def frame_at(self, index: Sequence[int]) -> int | None:
        """None where a field has fewer time points or planes than others."""

    @abstractmethod
    def plane_at(self, index: Sequence[int]) -> int | None:
        """Which plane of a volume is shown. None if the whole frame is: a picture, or a volume's maximum."""

    @abstractmethod
    def index_of(self, frame: int, plane: int = 0) -> tuple[int, ...]:
        """Where a frame is shown or, of a volume, that plane."""


class FrameSlider(Sliders):
    """One slider through all frames."""

    def __init__(self, frames: Frames) -> None:
        self.shape = (len(frames),)
        self.labels = ("frame",)

    def frame_at(self, index: Sequence[int]) -> int | None:
        return int(index[0]) if 0 <= index[0] < self.shape[0] else None

    def plane_at(self, index: Sequence[int]) -> int | None:
        return None

    def index_of(self, frame: int, plane: int = 0) -> tuple[int, ...]:
        return (frame,)


class GridSliders(Sliders):
    """A slider each for the field of view, time and z, where there is more than one."""

    def __init__(self, frames: Frames, projected: bool) -> None:
        self._frames = frames
        self._shows_volumes = frames.layout.z == "volume" and not projected
        size = frames.grid_shape
        if frames.layout.z != "planes" and not self._shows_volumes:
            size = size._replace(z=1)
        are_stills = size.time == frames.grid_shape.z == 1
        labels = ("image" if are_stills else "position", "time", "z")
        self._axes = [axis for axis, length in enumerate(size) if length > 1]
        self.shape = tuple(size[axis] for axis in self._axes)
        self.labels = tuple(labels[axis] for axis in self._axes)

    def frame_at(self, index: Sequence[int]) -> int | None:
        at = self._grid_index(index)
        return self._frames.frame_in_grid(at._replace(z=0) if self._shows_volumes else at)

    def plane_at(self, index: Sequence[int]) -> int | None:
        return self._grid_index(index).z if self._shows_volumes else None

    def index_of(self, frame: int, plane: int = 0) -> tuple[int, ...]:
        at = self._frames.grid_index(frame)
        if self._shows_volumes:
            at = at._replace(z=plane)
        return tuple(at[axis] for axis in self._axes)

    def _grid_index(self, index: Sequence[int]) -> GridIndex:
        given = dict(zip(self._axes, map(int, index), strict=False))
        return GridIndex(*(given.get(axis, 0) for axis in range(3)))
