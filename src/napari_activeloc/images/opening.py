"""From whatever the user gives as images to `Frames`, and back from a stored source spec."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.images.arrays import ArraySource, Channels, LoneArray, is_array
from napari_activeloc.images.base import Frames
from napari_activeloc.images.files import Files
from napari_activeloc.images.layout import Layout, describe_shape
from napari_activeloc.images.limits import check_frame_count
from napari_activeloc.images.scan import scan_folder
from napari_activeloc.images.source import Sources
from napari_activeloc.images.source_frames import SourceFrames
from napari_activeloc.images.source_spec import Kind, Known, SourceSpec, absolute


def open_frames(images: Any, layout: Layout | None = None, progress: Progress = silent) -> Frames:
    """Frames of a folder, a list of files, one image, stack or video, an array, arrays or `Channels`.

    No pixels are read. `progress` follows the indexing of TIFF and video files.
    """
    layout = layout or Layout()
    return SourceFrames(_sources(images, layout, None, progress), layout)


def reopen_frames(source_spec: Any, base: Path, images: Any = None, progress: Progress = silent) -> Frames:
    """The frames that gave `Frames.source_spec`. `images` is their array, or their new place."""
    spec = SourceSpec.parse(source_spec)
    if images is None:
        if spec.kind == "array":
            raise ActiveLocError(
                f"This project was made from an array of {describe_shape(spec.shape)}, not from files. "
                "Open that image again and give it to the project (in a script, pass images=)."
            )
        images = spec.locate(Path(base))
    return SourceFrames(_sources(images, spec.layout, spec, progress), spec.layout)


def _sources(images: Any, layout: Layout, spec: SourceSpec | None, progress: Progress) -> Sources:
    known = Known(spec.stamps, spec.stacks) if spec else Known({}, {})
    if isinstance(images, str | os.PathLike):
        return Files(*_files_at(absolute(images), spec), known, progress)
    if isinstance(images, Channels) or is_array(images):
        return LoneArray(ArraySource(images, layout.axes))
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
            return Files("list", *_listed(items, spec), known, progress)
        if all(map(is_array, items)):
            return LoneArray(ArraySource(items, layout.axes))
    raise ActiveLocError(
        "Images must be a folder, a file, a list of files, an array or a list of arrays, "
        f"not this {type(images).__name__}."
    )


def _files_at(place: Path, spec: SourceSpec | None) -> tuple[Kind, Path, list[str]]:
    if not os.path.isdir(place):  # noqa: PTH112  # Path.is_dir raises where access is denied
        return "file", place, [""]
    if spec and spec.kind == "list":
        return "list", place, spec.names
    if spec and spec.kind == "file" and (file := place / Path(spec.absolute).name).is_file():
        return "file", file, [""]
    names = scan_folder(place, spec.names if spec else ())
    if not names and spec and place == Path(spec.absolute):
        raise spec.moved()
    if not names:
        raise ActiveLocError(
            f"There are no images or videos in {place}. For another format, such as Zarr, ND2 or CZI, "
            "open it with a napari reader plugin and use that layer."
        )
    return "folder", place, names


def _listed(items: list[Any], spec: SourceSpec | None) -> tuple[Path, list[str]]:
    paths = [str(absolute(item)) for item in items]
    path, count = Counter(paths).most_common(1)[0]
    if count > 1:
        raise ActiveLocError(f"{path} is in the list of images {count} times.")
    if not any(map(os.path.isfile, paths)):
        raise ActiveLocError(f"None of the listed images is a file. The first is {paths[0]}.")
    try:
        root = Path(os.path.commonpath(list({path.rpartition(os.sep)[0] + os.sep for path in paths})))
    except ValueError as error:
        raise ActiveLocError("The listed images must all be on one drive.") from error
    if spec and spec.kind in ("list", "folder") and root.is_relative_to(spec.absolute):
        root = Path(spec.absolute)  # fewer files must not change the names of the rest
    start = len(str(root).rstrip(os.sep)) + 1
    return root, [path[start:].replace(os.sep, "/") for path in paths]
