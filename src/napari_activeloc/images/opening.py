"""From whatever the user gives as images to `Frames`, and back from a stored source spec."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from napari_activeloc.core.errors import ActiveLocError, MissingImagesError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.images.arrays import ArraySource, Channels, LoneArray, is_array
from napari_activeloc.images.base import Frames, PassedOver
from napari_activeloc.images.description import describe_missing_channels, describe_passed_over
from napari_activeloc.images.files import FileSelection, FileSet
from napari_activeloc.images.folder_listing import holds_image, is_zarr, scan_folder
from napari_activeloc.images.format_1 import Format1Rules
from napari_activeloc.images.format_2 import Format2Rules
from napari_activeloc.images.layers import is_layer, layout_of_layer
from napari_activeloc.images.layout import Layout, describe_shape
from napari_activeloc.images.limits import check_frame_count
from napari_activeloc.images.readers import printable
from napari_activeloc.images.reading_rules import ReadingRules
from napari_activeloc.images.source import SourceSet
from napari_activeloc.images.source_spec import SourceKind, SourceSpec, Survey, absolute

logger = logging.getLogger(__name__)


def open_frames(images: Any, layout: Layout | None = None, progress: Progress = silent) -> Frames:
    """Frames of a folder, a list of files, one file, an array, arrays, `Channels` or a napari layer.

    No pixels are read. `progress` follows the indexing of stacks and videos.
    """
    layout = layout_of_layer(images, layout) if is_layer(images) else layout or Layout()
    frames = _rules(None).frames(_open_sources(images, layout, None, progress), layout)
    logger.info("Opened %d frames from %s.", len(frames), frames.root or "an array")
    if frames.passed_over:
        logger.warning("%s", describe_passed_over(frames.passed_over))
    _report_missing_channels(frames)
    return frames


def reopen_frames(source_spec: Any, base: Path, images: Any = None, progress: Progress = silent) -> Frames:
    """The frames that gave `Frames.source_spec`. `images` is their array, or their new place."""
    spec = SourceSpec.parse(source_spec)
    if images is None:
        if spec.kind == "array":
            raise MissingImagesError(
                f"This project was made from an array of {describe_shape(spec.shape)}, not from files."
            )
        images = spec.locate(Path(base))
    frames = _rules(spec).frames(_open_sources(images, spec.layout, spec, progress), spec.layout)
    _report_missing_channels(frames)
    return frames


def _report_missing_channels(frames: Frames) -> None:
    if frames.missing_channels:
        logger.warning("%s", describe_missing_channels(frames.missing_channels))


def _rules(spec: SourceSpec | None) -> ReadingRules:
    earlier = {1: Format1Rules, 2: Format2Rules}
    return earlier.get(spec.version if spec else 0, ReadingRules)()


def _open_files(selection: FileSelection, spec: SourceSpec | None, progress: Progress) -> FileSet:
    earlier = Survey(spec.stamps, spec.stacks) if spec else Survey({}, {})
    surveyor = _rules(spec).surveyor(selection.root, selection.kind == "file", earlier)
    return FileSet(selection, surveyor, progress)


def _open_sources(images: Any, layout: Layout, spec: SourceSpec | None, progress: Progress) -> SourceSet:
    if is_layer(images):
        images = images.data
    if isinstance(images, str | os.PathLike):
        return _open_files(_files_at(absolute(images), spec), spec, progress)
    if isinstance(images, Channels) or is_array(images):
        return LoneArray(ArraySource.of(images, layout.axes))
    if (
        isinstance(images, Iterable)
        and not isinstance(images, Mapping | bytes)
        and not hasattr(images, "keys")
    ):
        items = list(images)
        check_frame_count(len(items))
        if not items:
            raise ActiveLocError("The list of images is empty.")
        if all(isinstance(item, str | os.PathLike) for item in items):
            root, names = _common_root(items, spec)
            return _open_files(_select("list", root, names, [], spec), spec, progress)
        if all(map(is_array, items)):
            return LoneArray(ArraySource.of(items, layout.axes))
    raise ActiveLocError(
        "Images must be a folder, a file, a list of files, an array or a list of arrays, "
        f"not this {type(images).__name__}."
    )


def _files_at(place: Path, spec: SourceSpec | None) -> FileSelection:
    if not os.path.isdir(place) or is_zarr(place):  # noqa: PTH112  # Path.is_dir raises where access is denied
        return FileSelection("file", place, [""], [""], [])
    if spec is None:
        return _select("folder", place, *scan_folder(place), spec)
    if spec.kind == "list":
        return _select("list", place, spec.names, [], spec)
    file = place / PureWindowsPath(spec.absolute).name  # it splits at either slash
    if spec.kind == "file" and holds_image(file):
        return FileSelection("file", file, [""], [""], [])
    listing = scan_folder(place, spec.names, _rules(spec).suffixes)
    if not listing.images and place == Path(spec.absolute):
        raise spec.moved_error()
    return _select("folder", place, *listing, spec)


def _select(
    kind: SourceKind, root: Path, listed: list[str], others: Sequence[str], spec: SourceSpec | None
) -> FileSelection:
    """Set aside the files that give no frames."""
    names, passed_over = _rules(spec).split(listed, others, spec.stamps if spec else ())
    passed_over = [PassedOver(printable(name), printable(reason)) for name, reason in passed_over]
    if not names:
        advice = "For another format, open it with a napari reader plugin and use that layer."
        causes = f"{describe_passed_over(passed_over)} {advice}".strip()
        raise ActiveLocError(f"There are no images or videos in {root} that can be opened. {causes}")
    return FileSelection(kind, root, listed, names, passed_over)


def _common_root(items: list[Any], spec: SourceSpec | None) -> tuple[Path, list[str]]:
    """The folder that holds all the listed files, and their paths below it."""
    paths = [str(absolute(item)) for item in items]
    path, count = Counter(paths).most_common(1)[0]
    if count > 1:
        raise ActiveLocError(f"{path} is in the list of images {count} times.")
    if not any(map(holds_image, paths)):
        raise ActiveLocError(f"None of the listed images is a file. The first is {paths[0]}.")
    try:
        root = Path(os.path.commonpath(list({path.rpartition(os.sep)[0] + os.sep for path in paths})))
    except ValueError as error:
        raise ActiveLocError("The listed images must all be on one drive.") from error
    if spec and spec.kind in ("list", "folder") and root.is_relative_to(spec.absolute):
        root = Path(spec.absolute)  # fewer files must not change the names of the rest
    start = len(str(root).rstrip(os.sep)) + 1
    return root, [path[start:].replace(os.sep, "/") for path in paths]
