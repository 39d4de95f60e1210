"""Reading and writing in any format: picks the format's module, and guards the destination."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from napari_activeloc.boxes import DEFAULT_LABEL
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.formats.common.atomic import atomic_folder
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.files import reading
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.overwriting import has_image_name
from napari_activeloc.formats.common.records import (
    FORMATS,
    Exported,
    Format,
    FrameBoxes,
    Imported,
    Mothers,
    NamedShape,
    PictureFormat,
    TrainingOptions,
)
from napari_activeloc.formats.common.stacks import Stacks, source_file
from napari_activeloc.formats.detection import detect_file, detect_folder
from napari_activeloc.images import Frames

logger = logging.getLogger(__name__)

_READING_SHARE = 0.8
"""Of an import's progress bar. Matching the marks to frames takes the rest."""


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
    unit: str | None = None,
) -> Imported:
    """The boxes in a file or folder, clipped to their frames.

    Points get square boxes of `point_size` pixels. `label` is the user's name for marks that have no
    class, and for a file's only class if that has just a number. Without it, the former get the first
    of `known_classes`. `encoding` is for text that is not UTF-8, and `unit` for a table that names none.
    Raises `OptionNeededError` if one of these is needed and missing.
    """
    path = Path(path).expanduser().absolute()
    name = None if format is None else _named(format, FORMATS.values()).name
    importer = Importer(frames, point_size, label, known_classes, encoding, unit)
    importer.is_folder = path.is_dir()
    with reading(path, "annotations"):
        if importer.is_folder:
            name, paths = detect_folder(path, name, importer)
        else:
            name = name or detect_file(path, encoding)
            paths = [path]
    entry = FORMATS[name]
    reading_progress = portion(progress, 0, _READING_SHARE)
    for done, file in enumerate(paths):
        importer.progress = portion(reading_progress, done / len(paths), (done + 1) / len(paths))
        importer.progress(0)
        with reading(file, entry.title):
            _module(entry).read(file, importer)
    with reading(path, entry.title):
        result = importer.finish(path, portion(progress, _READING_SHARE, 1))
    result.format = name
    progress(1)
    counts = len(result.boxes), len(result.unmatched), len(result.skipped)
    logger.info("Read %s as %s: %d frames, %d names unmatched, %d marks skipped", path, name, *counts)
    return result


def write(
    path: str | os.PathLike[str],
    format: str | None,
    frames: Frames,
    classes: Sequence[str],
    annotated: Iterable[FrameBoxes],
    progress: Progress = silent,
    *,
    mothers: Mothers | None = None,
    hotspots: Sequence[NamedShape] = (),
    colours: Mapping[str, str] | None = None,
    validation: float = TrainingOptions.validation,
    step: int = TrainingOptions.step,
    pictures: PictureFormat = TrainingOptions.pictures,
) -> Exported:
    """Writes the frames, given in order, whole or not at all.

    `colours` are the classes', like `#56b4e9`. The last three are `TrainingOptions`.
    """
    path = Path(path).expanduser()
    entry = format_for(path, format)
    options = TrainingOptions(validation, step, pictures)
    if not entry.pictures and options != TrainingOptions(pictures=pictures):
        raise ActiveLocError(f"A {entry.title} export has no validation share or frame step.")
    may_be_folder = entry.pictures or entry.file_for_each is not None
    as_folder = entry.folder or (may_be_folder and (path.is_dir() or not path.suffix))
    _protect_images(path, frames, as_folder)
    exporter = Exporter(
        frames=frames,
        classes=list(classes),
        format=entry,
        result=Exported(path),
        progress=progress,
        options=options,
        mothers=mothers or {},
        hotspots=hotspots,
        colours=colours or {},
    )
    items = exporter.items(annotated)
    module = _module(entry)
    if not as_folder:
        module.write(path, exporter, items)
    else:
        with atomic_folder(path) as folder:
            if entry.file_for_each is None:
                module.write_folder(folder, exporter, items)
            else:
                exporter.is_split = True
                for its_items in _split_into_files(exporter, items):
                    module.write(
                        folder / (exporter.file_stem(its_items[0]) + entry.suffix), exporter, its_items
                    )
    result = exporter.result
    counts = result.boxes, result.frames, len(result.left_out)
    logger.info("Wrote %s as %s: %d boxes in %d frames, %d frames left out", path, entry.name, *counts)
    return result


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
    """Whether the tool that reads this format needs a plain folder to make sense of these frames."""
    entry = _named(format, FORMATS.values())
    if entry.file_for_each is None:
        return not entry.suffix
    if entry.file_for_each == "sequence":
        sequences = {frames.sequence(frame) for frame in range(len(frames))}
        return 1 < len(sequences) < len(frames)
    stacks = Stacks(frames)
    # The ROI Manager takes a run of stills as one stack. QuPath and the Cell Counter go image by image.
    return stacks.count > 1 and not (
        entry.name == "imagej" and stacks.are_stills and len(stacks.by_file) == stacks.count
    )


def _named(name: str, choices: Iterable[Format]) -> Format:
    by_name = {entry.name: entry for entry in choices}
    key = str(name).strip().lower()
    if key not in by_name:
        raise ActiveLocError(f"The format must be one of {', '.join(by_name)}, not {name!r}.")
    return by_name[key]


def _module(entry: Format) -> ModuleType:
    return import_module(f"{__package__}.{entry.module}")


def _split_into_files(exporter: Exporter, items: Iterable[ExportFrame]) -> list[list[ExportFrame]]:
    by_sequence = exporter.format.file_for_each == "sequence"
    groups = defaultdict(list)
    for item in items:
        groups[item.sequence.start if by_sequence else exporter.stacks.of(item.frame).members[0]].append(item)
    return list(groups.values())


def _protect_images(path: Path, frames: Frames, as_folder: bool) -> None:
    """Says at once what `atomic_file` would say after the work, and keeps folders away from the images."""
    if not as_folder:
        if has_image_name(path):
            raise ActiveLocError(f"{path} is the name of an image or a video. Choose another name.")
        return
    if frames.root is None or not path.exists():
        return
    sources = filter(None, (source_file(frames, frame) for frame in range(len(frames))))
    folders = {source if source.is_dir() else source.parent for source in set(sources)}
    holders = {holder for folder in folders for holder in (folder, *folder.parents)}
    if any(holder.exists() and holder.samefile(path) for holder in holders):
        raise ActiveLocError(f"{path} holds the project's images. Export to a new folder.")
