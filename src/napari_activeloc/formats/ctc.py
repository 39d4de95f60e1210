"""The Cell Tracking Challenge's folders: a label image for each time, and a list of tracks and mothers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.masks import Mask, label_image
from napari_activeloc.core.progress import portion
from napari_activeloc.formats import label_images
from napari_activeloc.formats.common.exporter import Exporter, ExportFrame
from napari_activeloc.formats.common.files import read_lines, whole
from napari_activeloc.formats.common.importer import Importer
from napari_activeloc.formats.common.matching import FrameRef

TRACK_LISTS = ("man_track.txt", "res_track.txt")
_MASK = re.compile(r"(?:man_track|mask)(\d+)\.tiff?", re.IGNORECASE)


def read(path: Path, importer: Importer) -> None:
    """`path` is the list. The folder `01_GT/TRA` or `01_RES` is about the images in `01`."""
    mothers = {}
    for line in filter(None, read_lines(path, importer.encoding)):
        track, _, _, mother = (whole(cell, "a number in its list") for cell in line.split())
        mothers[track] = mother or None
    above = path.parent.parent if path.parent.name.upper() == "TRA" else path.parent
    images = above.with_name(above.name.rpartition("_")[0] or above.name)
    masks = {
        file: found[1] for file in sorted(path.parent.iterdir()) if (found := _MASK.fullmatch(file.name))
    }
    progress = importer.progress
    for done, (file, number) in enumerate(masks.items()):
        importer.progress = portion(progress, done / len(masks), (done + 1) / len(masks))
        ref = FrameRef(f"{images.as_posix()}/t{number}")
        if not importer.matcher.names_an_image(ref.image):
            ref = FrameRef(number=int(number))
        label_images.add_objects(importer, ref, label_images.read_array(file), mothers)


def write_folder(folder: Path, exporter: Exporter, items: Iterable[ExportFrame]) -> None:
    """A track may have no gap here, so after one it goes on as its own daughter."""
    import tifffile

    sequence = None
    spans: dict[int, list[int]] = {}  # by label: its first time, its last, and its mother's label
    labels: dict[int | None, int] = {}
    written = set()
    for item in items:
        if sequence not in (None, item.sequence) or len(item.sequence) == 1:
            raise ActiveLocError("The Cell Tracking Challenge's format holds one movie, and nothing else.")
        sequence = item.sequence
        masks: dict[int, Mask] = {}
        for box in (box for box in item.boxes if box.outline and not box.unsure):
            label = labels.get(box.track)
            if label is None or spans[label][1] != item.time - 1:
                mother = label or labels.get(exporter.mother_of(item, box), 0)
                label = labels[box.track] = len(spans) + 1
                spans[label] = [item.time, item.time, mother]
            spans[label][1] = item.time
            assert box.outline is not None
            masks[label] = box.outline
        shape = (*[item.info.depth] * (item.info.depth > 1), item.info.height, item.info.width)
        masks = masks if len(shape) == 3 else {label: mask.flat for label, mask in masks.items()}
        image = label_image(masks, shape).astype(np.min_scalar_type(max(len(spans), 2**8)))
        tifffile.imwrite(
            folder / _mask_name(item.time, sequence), image, compression="zlib", photometric="minisblack"
        )
        written.add(item.time)
    if sequence is None or len(written) < len(sequence):
        raise ActiveLocError(
            "This format needs every frame of the movie. Check them all, or add the predictions."
        )
    lines = (f"{label} {first} {last} {mother}\n" for label, (first, last, mother) in spans.items())
    (folder / TRACK_LISTS[1]).write_text("".join(lines), encoding="ascii")


def _mask_name(time: int, sequence: range) -> str:
    return f"mask{time:0{max(len(str(len(sequence) - 1)), 3)}}.tif"
