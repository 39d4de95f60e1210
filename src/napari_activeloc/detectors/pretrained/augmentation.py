"""Random changes of pose and colour, which keep the network from learning a few examples by heart."""

from __future__ import annotations

import numpy as np

from napari_activeloc.boxes import sizes_of
from napari_activeloc.detectors.pretrained.pixels import Colouring, CropSource, colouring

# Each is the most by which a crop changes, either way. Wider ranges carry over to less similar images,
# and take longer to learn. They were set by hand.
_ZOOM_OCTAVES = 0.35
_STRETCH_OCTAVES = 0.15
_UPRIGHT_TILT = 0.05
"""In radians."""
_GAMMA_OCTAVES = 0.4
_CONTRAST_OCTAVES = 0.35
_BRIGHTNESS = 20
_SATURATION_OCTAVES = 0.5
_HUE_MIXING = 0.2
_CHANNEL_GAIN = 0.08
_CHANNEL_OFFSET = 8

_ASPECT_SPREADS = (0.1, 0.3)
_OBLIQUE_SHARES = (0.5, 0.15)
"""Of the crops, those that are turned by other than right angles. Their boxes are only estimates, and poor
ones for elongated objects. So the share falls as the spread of the boxes' log aspect ratios rises."""


def oblique_share_for(objects: np.ndarray) -> float:
    sizes = sizes_of(objects)
    spread = np.log(sizes[:, 0] / sizes[:, 1]).std() if len(objects) else 0
    return float(np.interp(spread, _ASPECT_SPREADS, _OBLIQUE_SHARES))


def random_axes(
    scale: float, upright: bool, oblique_share: float, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """The `axes` for `cut_crop`, and whether they are so oblique that boxes are only estimates."""
    turned = rng.random() < oblique_share
    angle = turned * rng.uniform(-1, 1) * (_UPRIGHT_TILT if upright else np.pi / 4)
    if not upright:
        angle += rng.integers(4) * np.pi / 2
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = _random_factor(_STRETCH_OCTAVES, rng)
    mirror = 1 if rng.random() < 0.5 else -1
    zoom = scale * _random_factor(_ZOOM_OCTAVES, rng)
    return rotation * [mirror * stretch, 1 / stretch] / zoom, turned and not upright


def random_colouring(source: CropSource, mean_level: float, rng: np.random.Generator) -> Colouring:
    """Gamma, contrast about `mean_level` and brightness. Colour images also change in hue and saturation."""
    curve = 255 * np.linspace(0, 1, 256) ** _random_factor(_GAMMA_OCTAVES, rng)
    contrast = _random_factor(_CONTRAST_OCTAVES, rng)
    mixing = contrast * np.eye(3)
    offset = np.full(3, mean_level * (1 - contrast) + _BRIGHTNESS * rng.uniform(-1, 1))
    if source.pixels.shape[2] == 3:
        grey = np.full((3, 3), 1 / 3)
        chroma = _random_factor(_SATURATION_OCTAVES, rng) * np.eye(3) + _HUE_MIXING * rng.uniform(
            -1, 1, (3, 3)
        )
        gains = 1 + _CHANNEL_GAIN * rng.uniform(-1, 1, (3, 1))
        mixing = contrast * gains * (grey + chroma @ (np.eye(3) - grey))
        offset += _CHANNEL_OFFSET * rng.uniform(-1, 1, 3)
    return colouring(curve, mixing, offset)


def _random_factor(octaves: float, rng: np.random.Generator) -> float:
    return 2 ** rng.uniform(-octaves, octaves)
