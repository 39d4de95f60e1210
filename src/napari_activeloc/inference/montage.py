"""The seams of a montage: unrelated fields of view, laid side by side in one picture.

An object at such a seam is cut off, as at an image's border, so each field is searched by itself. A seam is
a line across the whole picture at which neighbouring pixels differ as much as distant ones do. Where stitched
fields continue each other, they differ far less, even with a step in brightness, and there is no seam.
"""

from __future__ import annotations

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

# These are guesses. Each errs toward finding no seam, since a false one would cut objects in two.
_SAMPLED_ROWS = 600
_DISTANT = 64
_BRIGHTNESS_SPAN = 256
"""In pixels. Differences that hold over so long a stretch of a line are taken for uneven lighting."""
_SHARE_OF_DISTANT = 0.7
_TIMES_THE_USUAL = 3


def find_seams(image: np.ndarray) -> tuple[list[int], list[int]]:
    """The x of each upright seam and the y of each level one, in a (y, x, channel) picture."""
    return _upright_seams(image), _upright_seams(image.swapaxes(0, 1))


def _upright_seams(image: np.ndarray) -> list[int]:
    stride = len(image) // _SAMPLED_ROWS + 1
    rows = np.nan_to_num(image[::stride].mean(2, dtype=np.float32))
    if rows.shape[1] <= 2 * _DISTANT:
        return []
    rows -= uniform_filter1d(rows, max(_BRIGHTNESS_SPAN // stride, 3), axis=0)
    steps = np.abs(np.diff(rows, axis=1)).mean(0)
    distant = np.abs(rows[:, _DISTANT:] - rows[:, :-_DISTANT]).mean()
    is_seam = (steps > _SHARE_OF_DISTANT * distant) & (steps > _TIMES_THE_USUAL * median_filter(steps, 15))
    seams = [0]
    for x in (np.flatnonzero(is_seam) + 1).tolist():
        if seams[-1] + _DISTANT <= x <= rows.shape[1] - _DISTANT:
            seams.append(x)
    return seams[1:]
