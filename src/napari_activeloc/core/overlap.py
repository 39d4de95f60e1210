"""The overlap of two boxes, for use inside kernels. `boxes.iou` does the same for arrays of boxes."""

from __future__ import annotations

import numpy as np

from napari_activeloc.core.compute import kernel


@kernel
def box_iou(a: np.ndarray, b: np.ndarray) -> float:
    width = max(min(a[2], b[2]) - max(a[0], b[0]), 0.0)
    height = max(min(a[3], b[3]) - max(a[1], b[1]), 0.0)
    both_areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return float(width * height / (both_areas - width * height))
