"""Coordinates, colours and the marks by which the plugin knows its own layers.

napari puts whole numbers at the centres of pixels and orders axes as (y, x). Boxes count pixel edges.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

# Keys in a layer's metadata
ROLE = "activeloc role"
"""Of a layer that the plugin draws over the image: what it shows."""
IMAGES = "activeloc images"
"""Of an image layer that the plugin made: the files that it shows."""
ORDERED = "activeloc ordered"
"""Of such a layer, if its files are known to be a time series."""
FOR_PROJECT = "activeloc for project"
"""Of an image layer that was made only to show a project, and goes when another is shown."""

# From Okabe and Ito's palette, like the classes' colours
RIGHT = "#56b4e9"
CHECKED = "#009e73"
WRONG = "#d55e00"
CLEAR = "#00000000"


def to_napari(points: ArrayLike) -> np.ndarray:
    """From (x, y) pixel edges."""
    return np.asarray(points, float)[..., ::-1] - 0.5


def from_napari(points: ArrayLike) -> np.ndarray:
    """To (x, y) pixel edges. Axes before y are dropped."""
    return np.asarray(points, float)[..., :-3:-1] + 0.5
