"""What a project remembers about its images. It comes from a file, so it is validated."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, PositiveInt, ValidationError, model_validator

from napari_activeloc.core.errors import ActiveLocError, MissingImagesError
from napari_activeloc.images.folder_listing import holds_image
from napari_activeloc.images.layout import Layout, first_problem, valid_axes
from napari_activeloc.images.source import Header, StagePosition
from napari_activeloc.images.video_index import VideoIndex

SourceKind = Literal["array", "file", "folder", "list"]
Stamp = tuple[int, int]
"""A file's size, and its time of change in nanoseconds."""
_PROBES = 32
"""How many files are looked for, to tell which of two folders holds the images."""


class StackHeader(BaseModel):
    """The header of a file that holds more than one picture."""

    axes: str
    shape: tuple[PositiveInt, ...]
    video: VideoIndex | None = None
    companions: list[str] = []
    """Other files whose pictures are read through this one."""
    time_is_guessed: bool = False
    positions: list[StagePosition] | None = None
    """None in format 1, which did not record them."""

    @property
    def header(self) -> Header:
        return Header(self.axes, self.shape, self.time_is_guessed)

    @model_validator(mode="after")
    def _check_axes(self) -> Self:
        if not valid_axes(self.axes) or len(self.axes) != len(self.shape):
            raise ValueError("the axes do not fit the shape")
        for position in self.positions or ():
            if position.shape and (len(position.shape) != len(self.shape) or min(position.shape) < 1):
                raise ValueError("a position does not fit the shape")
        if self.video and len(self.video.packets) != self.shape[0]:
            raise ValueError("a video's index does not fit its shape")
        return self


class Survey(NamedTuple):
    """What was learned by looking into files, which holds while their stamps do."""

    stamps: dict[str, Stamp]
    stacks: dict[str, StackHeader]


class SourceSpec(BaseModel):
    """Where the images are, how they are cut into frames, and what is known of their files."""

    version: Literal[1, 2, 3] = 1
    """Format 1 stored none. Images go on being read as they were then: see `format_1` and `format_2`."""
    kind: SourceKind
    layout: Layout
    absolute: str = ""
    relative: str | None = None
    shape: tuple[PositiveInt, ...] = ()
    """Of an array."""
    names: list[str] = []
    stamps: dict[str, Stamp] = {}
    stacks: dict[str, StackHeader] = {}

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        if self.kind == "array":
            return self
        if not self.absolute or not self.names or len(set(self.names)) < len(self.names):
            raise ValueError("its files are missing or repeated")
        joined = "/" + "/".join(self.names) + "/"
        if os.name == "nt":
            # A drive's letter leaves the folder. Any other colon only names a file that cannot be there.
            joined = re.sub("/.:", "//", joined.replace("\\", "/"))
        leaves_root = self.names != [""] if self.kind == "file" else "//" in joined or "/../" in joined
        if leaves_root or "\0" in joined + self.absolute + (self.relative or ""):
            raise ValueError("a file lies outside the image folder")
        return self

    @classmethod
    def parse(cls, data: Any) -> SourceSpec:
        try:
            return cls.model_validate(data)
        except (ValidationError, ActiveLocError) as error:
            problem = first_problem(error) if isinstance(error, ValidationError) else error
            raise ActiveLocError(f"The project's record of its images is damaged ({problem}).") from error

    def locate(self, base: Path) -> Path:
        """The place that has more of the files. In a tie, the one that moved with the project."""
        places = [Path(self.absolute)]
        if self.relative is not None:
            places.insert(0, absolute(base / self.relative))
        probes = self.names[:: len(self.names) // _PROBES + 1]
        found = {
            place: sum(holds_image(place / name) for name in probes)
            for place in places
            if (holds_image(place) if self.kind == "file" else os.path.isdir(place))  # noqa: PTH112
        }
        best = max(found, key=found.__getitem__, default=None)
        if best is None or not (found[best] or best == Path(self.absolute)):
            raise self.moved_error()
        return best

    def moved_error(self) -> MissingImagesError:
        return MissingImagesError(f"The images are no longer at {self.absolute}.")


def absolute(path: str | os.PathLike[str]) -> Path:
    """Without following links, so that files keep the names that the user knows."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def relative(path: Path, base: Path) -> str | None:
    """None if they are on different Windows drives."""
    with suppress(ValueError):
        return Path(os.path.relpath(path, base)).as_posix()
    with suppress(ValueError, OSError):  # a mapped drive and its share are one place
        return Path(os.path.relpath(os.path.realpath(path), os.path.realpath(base))).as_posix()
    return None
