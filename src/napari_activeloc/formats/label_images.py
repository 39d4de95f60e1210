"""Label images, as Cellpose, StarDist and napari's Labels make them: each object's pixels hold its number."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_activeloc.core.masks import Mask, label_image
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.formats.common import files
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.marks import STRAY_CLICK, Mark
from napari_activeloc.formats.common.matching import FrameRef
from napari_activeloc.formats.common.names import safe_name
from napari_activeloc.formats.common.pictures import collect_items, save_pictures
from napari_activeloc.formats.common.records import Imported
from napari_activeloc.formats.common.sidecar import SIDECAR_SUFFIX, Sidecar, SidecarFrame
from napari_activeloc.formats.common.validation import Subset
from napari_activeloc.formats.napari_layers import frame_ref_at, image_or_layer
from napari_activeloc.images import Frames

MAX_VOXELS = 2**29

_SIDECAR = f"masks{SIDECAR_SUFFIX}"
_DEEPEST_MASK = 3
"""In folders below an export's own."""
_MASK_WORDS = r"(?:cp[-_])?masks?|labell?ed|labels?|lbl|seg(?:mentation|mented)?|stardist|instances?"
_MASK_IN_NAME = re.compile(rf"(?:[-_. ](?:{_MASK_WORDS}))+$|^(?:{_MASK_WORDS})[-_ ]", re.IGNORECASE)
_SCATTERED = 4
"""The pieces of one number are several objects if the box around them all is this many times the sum of
their own boxes. Less would split a cell that another lies across; more would join neighbours. A guess."""
_LEAST_PIXELS_A_PIECE = 20
"""A plane with more pieces than its size allows at this rate is a photograph. A guess."""

_Slices = tuple[slice, ...]


def from_labels(
    labels: Any, frames: Frames, label: str | None = None, progress: Progress = silent
) -> Imported:
    """From a Labels layer's `data`, which has the image's axes."""
    importer = Importer(frames, label=label)
    importer.progress = portion(progress, 0, 0.9)
    with files.reading("The layer", "labels"):
        _check_size(np.shape(labels))
        add_objects(importer, FrameRef(), np.asarray(labels))
    return importer.finish("The layer", portion(progress, 0.9, 1))


def write_folder(folder: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    """Each picture beside its `_masks.tif`, as Cellpose trains on.

    With several classes, each has one more.
    """
    import tifffile

    usable = []
    for item in collect_items(exporter, items):
        if any(box.unsure for box in item.boxes):
            exporter.leave_out(item, "has an unsure box, which a label image cannot mark")
        else:
            usable.append(item)

    def folder_of(item: ExportFrame, subset: Subset) -> Path:
        return folder / (subset if item.status == "checked" else "predicted")

    sidecar = Sidecar()
    for item, subset, stem, _ in save_pictures(exporter, usable, folder_of, exporter.options.validation):
        region = list(map(float, item.region)) if item.region else None
        sidecar.frames[stem] = SidecarFrame(item.name, item.status, region=region)
        masks = {number: box.outline.flat for number, box in enumerate(item.boxes, 1) if box.outline}
        files_of_masks = {folder_of(item, subset) / f"{stem}_masks.tif": masks}
        for place, label in enumerate(exporter.classes if len(exporter.classes) > 1 else [], 1):
            own = {number: mask for number, mask in masks.items() if item.boxes[number - 1].label == label}
            files_of_masks[folder / "classes" / f"{place} {safe_name(label)}" / f"{stem}.tif"] = own
        for path, own in files_of_masks.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            labels = label_image(own, (item.info.height, item.info.width))
            labels = labels.astype(np.uint16) if len(item.boxes) < 2**16 else labels
            tifffile.imwrite(path, labels, compression="zlib")
    sidecar.write(folder / _SIDECAR)


def choose_masks(pictures: list[Path], frames: Frames) -> list[Path]:
    """Of a folder's pictures other than the project's own: those that are named as masks, or else all."""
    if frames.root is not None:
        own = {(frames.root / file).resolve() for frame in range(len(frames)) for file in frames.files(frame)}
        pictures = [path for path in pictures if path.resolve() not in own]
    return [path for path in pictures if _MASK_IN_NAME.search(path.stem)] or pictures


def read(path: Path, importer: Importer) -> None:
    image = path.with_name(_MASK_IN_NAME.sub("", path.stem) or path.stem)
    ref = FrameRef(image.as_posix(), is_hint=True, fallback=path.name)
    ref = image_or_layer(importer, ref)
    folder, sidecar = _export_around(path.parent, importer)
    if exported := sidecar.frames.get(path.stem.removesuffix("_masks")):
        ref = importer.exported_frame(exported.image, exported.region, ref, folder)
        importer.add_frame(ref, exported.status)
    add_objects(importer, ref, read_array(path))


def _export_around(folder: Path, importer: Importer) -> tuple[Path, Sidecar]:
    """The export of ours that this folder is part of. Its sidecar is empty if there is none."""
    if ("export", folder) not in importer.cache:
        around = [folder, *folder.parents][:_DEEPEST_MASK]
        top = next((each for each in around if (each / _SIDECAR).exists()), folder)
        importer.cache["export", folder] = top, Sidecar.read(top / _SIDECAR)
    return importer.cache["export", folder]


def _check_size(shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or math.prod(shape) > MAX_VOXELS:
        raise ValueError(f"its shape is {shape}, and labels need two axes and at most {MAX_VOXELS:,} pixels")


def read_array(path: Path) -> np.ndarray:
    """The numbers as stored, and not a palette's colours. In a colour picture, each colour is a number."""
    import tifffile

    try:
        with path.open("rb") as file:
            is_png = file.read(4) == b"\x89PNG"
        if is_png:
            with Image.open(path, formats=["PNG"]) as picture:
                _check_size(picture.size)
                array = np.asarray(picture)
            has_colour = array.ndim == 3
        else:
            with tifffile.TiffFile(path) as tiff:
                series = tiff.series[0]
                _check_size(series.shape)
                array = series.asarray()
                has_colour = series.axes.endswith("S")
    except (Image.DecompressionBombError, SyntaxError, RuntimeError) as error:
        raise ValueError(f"it is damaged or too large ({error})") from error
    if not has_colour:
        return array
    colours = array[..., :3] if array.shape[-1] >= 3 else array[..., :1]  # without alpha
    return colours.astype(np.int64) @ (2**16) ** np.arange(colours.shape[-1])


def add_objects(
    importer: Importer, image: FrameRef, array: np.ndarray, mothers: Mapping[int, int | None] | None = None
) -> None:
    """Plane by plane. The pieces of one number are joined again wherever they land on one frame.

    With `mothers`, the numbers are tracks.
    """
    from scipy import ndimage

    if array.dtype.kind == "f" and not np.array_equal(array, np.floor(array)):
        raise ValueError("its pixels are not whole numbers")
    is_binary = mothers is None and not np.any((array != 0) & (array != array.max()))
    if is_binary:
        # Touching pixels are one object: within a plane, and through z where frames join the planes.
        joins_planes = array.ndim > 2 and importer.frames.key(0).z < 0
        touching = np.zeros((3,) * array.ndim, bool)
        touching[(1,) * (array.ndim - 2 - joins_planes)] = True
        array, _ = ndimage.label(array, touching)
    height, width = array.shape[-2:]
    leading = array.shape[:-2]
    for done, index in enumerate(np.ndindex(leading)):
        importer.progress(done / math.prod(leading))
        ref = frame_ref_at(importer.frames, image, index)
        importer.add_frame(ref, size=(width, height))
        for number, is_whole, (rows, columns) in _objects(importer, array[index]):
            outline = Mask((rows.start, columns.start), array[index][rows, columns] == number)
            mark = Mark(outline.edges, group=(image, number) if is_whole else None, outline=outline)
            if mothers is not None:
                mark.track, mark.mother = number, mothers.get(number)
            importer.add(ref, mark)


def _objects(importer: Importer, plane: np.ndarray) -> Iterator[tuple[int, bool, _Slices]]:
    """Each object's number, whether it has that to itself, and its rows and columns."""
    from scipy.ndimage import find_objects
    from skimage.measure import label as connected_components

    pieces, count = connected_components(plane.astype(np.int64), return_num=True)
    if count > max(plane.size / _LEAST_PIXELS_A_PIECE, 100):
        raise ValueError("it looks like a picture, in which few neighbours share a number")
    numbers = np.zeros(count + 1, np.int64)
    numbers[pieces] = plane
    by_number = defaultdict(list)
    for number, piece in zip(numbers[1:].tolist(), find_objects(pieces), strict=True):
        if number > 0:
            by_number[number].append(piece)
    for number, its_pieces in by_number.items():
        whole = _around(its_pieces)
        if _area(whole) <= _SCATTERED * sum(map(_area, its_pieces)):
            yield number, True, whole
            continue
        large = [piece for piece in its_pieces if max(_sides(piece)) >= STRAY_CLICK]
        if len(large) > 1:
            importer.note("Some numbers are painted in several places far apart. Each place got its own box.")
        yield from ((number, len(large) == 1, piece) for piece in large)


def _around(pieces: list[_Slices]) -> _Slices:
    return tuple(
        slice(min(each.start for each in axis), max(each.stop for each in axis))
        for axis in zip(*pieces, strict=True)
    )


def _sides(piece: _Slices) -> list[int]:
    return [axis.stop - axis.start for axis in piece]


def _area(piece: _Slices) -> int:
    return math.prod(_sides(piece))
