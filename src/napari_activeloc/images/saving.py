"""Pixels that exist only in memory, written to a file."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import numpy as np
import tifffile

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.images.base import Frames
from napari_activeloc.images.limits import check_read_size
from napari_activeloc.images.source import ALL
from napari_activeloc.images.source_frames import SourceFrames


def save_stack(frames: Frames, path: str | os.PathLike[str], progress: Progress = silent) -> None:
    """Write an array's frames as a TIFF, whole or not at all. It never overwrites.

    Opened with the same layout, the file has the same keys, axes and fingerprints. Every z plane is kept.
    """
    path = Path(path)
    axes = frames.layout.axes
    shape = frames.shape
    if not isinstance(frames, SourceFrames) or frames.root is not None or axes is None or shape is None:
        raise ActiveLocError("These images are in files already.")
    if path.exists():
        raise ActiveLocError(f"{path} exists already. Choose another name.")
    # A page is the last two axes, or three with channels last, as other programs expect colour.
    has_samples = axes.endswith("YXC") and shape[-1] > 1
    page_axes = 3 if has_samples else 2
    outer = shape[:-page_axes]
    check_read_size(frames.pixel_format(0))
    dtype = frames.pixel_format(0).dtype

    def pages() -> Iterator[np.ndarray]:
        for done, at in enumerate(np.ndindex(outer)):
            progress(done / math.prod(outer))
            with frames.sources.open(0) as source:
                page = source.read((*at, *[ALL] * page_axes))
            yield page.astype(dtype, copy=False)

    partial = path.with_name(f".{uuid4().hex}.partial")
    try:
        tifffile.imwrite(
            partial,
            pages(),
            shape=shape,
            dtype=dtype,
            bigtiff=math.prod(shape) * dtype.itemsize > 2**31,
            photometric="rgb" if has_samples and shape[-1] == 3 else "minisblack",
            planarconfig="contig" if has_samples else None,
            metadata={"axes": axes, "channel_names": frames.channel_names},
        )
        partial.replace(path)
    except OSError as error:
        raise ActiveLocError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if os.path.exists(partial):  # noqa: PTH110
            partial.unlink()
