"""Reading and writing in any format: picks the format's module, and guards the destination."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from napari_activeloc.boxes import DEFAULT_LABEL
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.formats.common.atomic import MANIFEST, atomic_folder
from napari_activeloc.formats.common.exporting import MAKER, Export, Page, Tracks
from napari_activeloc.formats.common.files import reading
from napari_activeloc.formats.common.importing import Import
from napari_activeloc.formats.common.records import FORMATS, Exported, Format, FrameBoxes, Imported
from napari_activeloc.formats.common.sidecar import notes_beside
from napari_activeloc.formats.detection import detect, detect_folder
from napari_activeloc.images import IMAGE_SUFFIXES, VIDEO_SUFFIXES, FrameKey, Frames


def read(
    path: str | os.PathLike[str],
    frames: Frames,
    format: str | None = None,
    point_size: float | None = None,
    label: str | None = None,
    progress: Progress = silent,
    known_classes: Sequence[str] = (DEFAULT_LABEL,),
    *,
    encoding: str | None = None,
) -> Imported:
    """The boxes in a file or folder, clipped to their frames.

    Points get square boxes of `point_size` pixels. `label` is the user's name for marks that have no
    class, and for a file's only class if that has just a number. Without it, the former get the first
    of `known_classes`.
    """
    path = Path(path).expanduser().absolute()
    name = None if format is None else _named(format, FORMATS.values()).name
    found = Import(frames, point_size, label, known_classes, encoding)
    with reading(path, "annotations"):
        if path.is_dir():
            name, paths = detect_folder(path, name, encoding)
        else:
            name, paths = name or detect(path, encoding), [path]
    entry = FORMATS[name]
    for done, file in enumerate(paths):
        found.progress = portion(progress, 0.8 * done / len(paths), 0.8 * (done + 1) / len(paths))
        found.progress(0)
        with reading(file, entry.title):
            _module(entry).read(file, found)
    result = found.finish(path, portion(progress, 0.8, 1))
    result.format = name
    progress(1)
    return result


def write(
    path: str | os.PathLike[str],
    format: str | None,
    frames: Frames,
    classes: Sequence[str],
    annotated: Iterable[FrameBoxes],
    tracks: Tracks | None = None,
    progress: Progress = silent,
) -> Exported:
    """Writes the frames, given in order, whole or not at all. `tracks` are for MOT files."""
    path = Path(path).expanduser()
    entry = format_for(path, format)
    as_folder = entry.folder or (entry.per_image and (path.is_dir() or not path.suffix))
    _protect_images(path, frames, as_folder)
    export = Export(frames, list(classes), tracks or {}, Exported(path), progress)
    pages = export.pages(annotated, complete_only=entry.training)
    module = _module(entry)
    if not as_folder:
        module.write(path, export, pages)
    else:
        with atomic_folder(path) as folder:
            if entry.folder:
                module.write(folder, export, pages)
            else:
                export.per_image = True
                for file, its_pages in _by_file(pages).items():
                    name = export.stem(FrameKey(file), with_plane=False) + entry.suffix
                    module.write(folder / name, export, its_pages)
    return export.result


def format_for(path: str | os.PathLike[str], format: str | None = None) -> Format:
    """The format to write: the one named, or else the one that the path's suffix stands for."""
    writable = [entry for entry in FORMATS.values() if entry.writable]
    if format is not None:
        return _named(format, writable)
    for entry in writable:
        if entry.suffix and entry.suffix == Path(path).suffix.lower():
            return entry
    names = ", ".join(entry.name for entry in writable)
    raise ActiveLocError(f"The name {Path(path).name!r} does not tell the format. Give one of: {names}.")


def wants_folder(format: str, frames: Frames) -> bool:
    """Whether the tool that reads this format needs a folder to make sense of these frames."""
    entry = _named(format, FORMATS.values())
    if not entry.per_image:
        return entry.folder
    files = len({frames.key(frame).file for frame in range(len(frames))})
    # ImageJ and trackers take a run of stills as one sequence. QuPath opens one image at a time.
    return files > 1 and (files < len(frames) or entry.name == "geojson")


def is_export(path: str | os.PathLike[str]) -> bool:
    """Whether `write` made this file or folder."""
    path = Path(path)
    if not path.is_file():
        return (path / MANIFEST).exists()
    with reading(path, "annotations"), path.open("rb") as file:
        head = file.read(200)
        file.seek(max(path.stat().st_size - 20, 0))
        ends = head + file.read()
    signs = (b",origin,frame_status,", f'"{MAKER}"'.encode())
    return any(sign in ends for sign in signs) or notes_beside(path).exists()


def _named(name: str, choices: Iterable[Format]) -> Format:
    by_name = {entry.name: entry for entry in choices}
    if (key := str(name).strip().lower()) not in by_name:
        raise ActiveLocError(f"The format must be one of {', '.join(by_name)}, not {name!r}.")
    return by_name[key]


def _module(entry: Format) -> ModuleType:
    return import_module(f"{__package__}.{entry.module}")


def _by_file(pages: Iterable[Page]) -> dict[str, list[Page]]:
    groups = defaultdict(list)
    for page in pages:
        groups[page.key.file].append(page)
    return groups


def _protect_images(path: Path, frames: Frames, as_folder: bool) -> None:
    if not as_folder and path.suffix.lower() in IMAGE_SUFFIXES + VIDEO_SUFFIXES:
        raise ActiveLocError(f"{path} is the name of an image or a video. Choose another name.")
    if frames.root is None or not path.exists():
        return
    sources = {frames.root / frames.key(frame).file for frame in range(len(frames))}
    if as_folder:
        sources = {
            parent for folder in {source.parent for source in sources} for parent in (folder, *folder.parents)
        }
    if any(source.exists() and source.samefile(path) for source in sources):
        what = "holds the project's images" if as_folder else "is one of the project's images"
        raise ActiveLocError(f"{path} {what}. Export to a new {'folder' if as_folder else 'file'}.")
