"""How much of a frame its objects fill, with no model to go by."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images.base import Frames
from napari_activeloc.images.sampling import thumbnail

_FEWEST_FRAMES = 10
_SAMPLE = 12
_SIDE = 256
_CLEARLY_MORE = 1.5


def easy_frame(frames: Frames, progress: Progress) -> int:
    """To begin with: the first, unless that is far more crowded than most. Movies begin at their start."""
    if len(frames) < _FEWEST_FRAMES or len(frames.sequence(0)) > 1 or len(frames.planes(0)) > 1:
        return 0
    crowding = {}
    for done, frame in enumerate(np.unique(np.linspace(0, len(frames) - 1, _SAMPLE).astype(int)).tolist()):
        progress(done / _SAMPLE)
        with suppress(UnreadableImageError):
            crowding[frame] = _crowding(np.asarray(thumbnail(frames, frame, _SIDE).convert("F")))
    if 0 not in crowding:
        return 0
    easy = sorted(crowding, key=crowding.__getitem__)[len(crowding) // 3]  # the emptiest would teach nothing
    return easy if crowding[0] > _CLEARLY_MORE * crowding[easy] else 0


def _crowding(grey: np.ndarray) -> float:
    """The length of the border between bright and dark, for each pixel. Noise alone has a long one."""
    smooth = ndimage.gaussian_filter(grey, 1)
    is_bright = smooth > threshold_otsu(smooth)
    return float((np.diff(is_bright, axis=0).sum() + np.diff(is_bright, axis=1).sum()) / is_bright.size)
