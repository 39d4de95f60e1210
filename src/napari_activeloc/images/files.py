"""Image files as sources: choosing a reader, remembering headers, and keeping a few files open."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from napari_activeloc.core.errors import ActiveLocError, Cancelled, UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.images import tiff
from napari_activeloc.images.scan import TIFF_SUFFIXES, VIDEO_SUFFIXES
from napari_activeloc.images.source import Header, Source, Sources
from napari_activeloc.images.source_spec import Kind, Known, Stack, Stamp, relative
from napari_activeloc.images.still import Still
from napari_activeloc.images.video import Video
from napari_activeloc.images.video_index import VideoIndex, index_video

_OPEN_FILES = 4


@dataclass
class _Slot:
    """Room for one open file."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    holds: tuple[int, Stamp] | None = None
    source: Source | None = None

    def empty(self) -> None:
        if self.source is not None:
            self.source.close()
        self.holds = self.source = None


class Files(Sources):
    root: Path

    def __init__(self, kind: Kind, root: Path, names: list[str], earlier: Known, progress: Progress) -> None:
        """Looks only into TIFF and video files, which may hold many frames, and only if they changed."""
        self.kind, self.root, self.listed = kind, root, names
        self.known = Known({}, {})
        self.names, self.headers = [], []
        self._slots = [_Slot() for _ in range(_OPEN_FILES)]
        self._prefix = str(root) + ("" if kind == "file" else os.sep)
        companions: set[str] = set()
        for done, name in enumerate(names):
            if name in companions:
                continue
            stack = None
            if kind == "file" or name.lower().endswith(TIFF_SUFFIXES + VIDEO_SUFFIXES):
                stack = self._survey(
                    name, earlier, portion(progress, done / len(names), (done + 1) / len(names))
                )
            if stack is not None:
                self.known.stacks[name] = stack
                companions.update(stack.companions)
            self.names.append(name)
            self.headers.append(Header(stack.axes, stack.shape) if stack else None)

    def title(self, number: int) -> str:
        return printable(self.names[number] or self.root.name)

    def version(self, number: int) -> Stamp:
        with _reading(self._prefix + self.names[number]):
            return self._stamp(self.names[number])

    @contextmanager
    def open(self, number: int) -> Iterator[Source]:
        name, slot = self.names[number], self._slots[number % _OPEN_FILES]
        with slot.lock, _reading(self._prefix + name):
            stamp = self._stamp(name)
            if slot.source is None or slot.holds != (number, stamp):
                slot.empty()
                stack = self.known.stacks.get(name) if self.known.stamps.get(name) == stamp else None
                slot.source, _ = _open_file(self.root / name, stack.video if stack else None, silent)
                slot.holds = number, stamp
            try:
                yield slot.source
            except BaseException:
                slot.empty()  # a reader that failed midway may have lost its place
                raise

    def close(self) -> None:
        for slot in self._slots:
            with slot.lock:
                slot.empty()

    def _stamp(self, name: str) -> Stamp:
        status = os.stat(self._prefix + name)  # noqa: PTH116  # making a Path takes longer than the call
        return status.st_size, status.st_mtime_ns

    def _survey(self, name: str, earlier: Known, progress: Progress) -> Stack | None:
        """A file that cannot be read now keeps the frames it had, each of which reports the cause."""
        stack = earlier.stacks.get(name)
        with suppress(OSError):
            if (stamp := self._stamp(name)) == earlier.stamps.get(name):
                self.known.stamps[name] = stamp
                return stack
        progress(0)
        try:
            with _reading(self._prefix + name):
                stamp = self._stamp(name)
                stack = self._read_header(name, progress)
            self.known.stamps[name] = stamp
        except UnreadableImageError:
            if self.kind == "file":
                raise
        return stack

    def _read_header(self, name: str, progress: Progress) -> Stack | None:
        source, index = _open_file(self.root / name, None, progress)
        with closing(source):
            axes, shape = source.header
            paths = source.companions() if isinstance(source, tiff.Tiff) else set()
        if axes in ("YX", "YXC") and self.kind != "file":
            return None
        folder = name[: name.rfind("/") + 1]
        beside = (relative(path, (self.root / name).resolve().parent) for path in paths)
        companions = sorted(folder + other for other in beside if other)
        return Stack(axes=axes, shape=shape, video=index, companions=companions)


def printable(name: str) -> str:
    """Bytes of a file name that are not text are spelled out, so that it can be stored and shown."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def _open_file(path: Path, index: VideoIndex | None, progress: Progress) -> tuple[Source, VideoIndex | None]:
    if not path.is_file():
        raise ActiveLocError("It is not a file.")
    with path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise ActiveLocError("The file is empty.")
    if start in tiff.SIGNATURES:
        return tiff.Tiff(path), None
    if path.suffix.lower() in VIDEO_SUFFIXES:
        index = index or index_video(path, progress)
        return Video(path, index), index
    return Still(path), None


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except Cancelled:
        raise
    except Exception as error:  # decoders raise nearly anything on a damaged file
        if isinstance(error, FileNotFoundError):
            cause = "The file is missing."
        elif isinstance(error, ActiveLocError):
            cause = str(error)
        elif isinstance(error, MemoryError):
            cause = "There is not enough memory."
        elif isinstance(error, OSError) and error.strerror:
            cause = f"{error.strerror}."
        else:
            cause = f"It is damaged or cut short ({error})."
        raise UnreadableImageError(f"Cannot read {printable(path)}. {cause}") from error
