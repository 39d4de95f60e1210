"""How nuclei and mitotic figures take up haematoxylin, each drawn on a small square of its own.

Every function gives a float32 (SPRITE_SIDE, SPRITE_SIDE) density, 0 outside the object and about 1 in
condensed chromatin. Lengths are in pixels of half a micrometre. The numbers were chosen by eye.
"""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter

SPRITE_SIDE = 48
_OFFSETS = np.arange(SPRITE_SIDE, dtype=np.float32) + 0.5 - SPRITE_SIDE / 2
_POSITIONS = _OFFSETS + 1j * _OFFSETS[:, None]
"""Each pixel's centre as x + iy, from the middle of the square."""


def resting_nucleus(rng: np.random.Generator) -> np.ndarray:
    """Pale and oval, with a darker rim and a nucleolus."""
    radius = rng.uniform(6.5, 10.5)
    distance = _ellipse_distance(rng, radius, elongation=rng.uniform(1, 1.3))
    rim = np.exp(-np.square(distance + 1))
    nucleolus = _dots(rng.normal(0, radius / 4, (1, 2)) @ [1, 1j], rng.uniform(1, 1.8))
    density = rng.uniform(0.25, 0.5) + 0.07 * _speckle(rng) + 0.18 * rim + 0.35 * nucleolus
    return _within(distance, density)


def look_alike(rng: np.random.Generator) -> np.ndarray:
    """As dark as a mitotic figure, but with a smooth outline."""
    kind = rng.choice(["lymphocyte", "spindle cell", "hyperchromatic", "apoptotic"])
    if kind == "apoptotic":
        fragments = rng.normal(0, 3.5, (rng.integers(2, 5), 2)) @ [1, 1j]
        distance = np.abs(_POSITIONS[..., None] - fragments) - rng.uniform(2, 4, len(fragments))
        return _within(distance.min(-1), rng.uniform(0.85, 1.1))
    if kind == "lymphocyte":
        distance = _ellipse_distance(rng, rng.uniform(4.5, 6.5), elongation=1.05)
    elif kind == "spindle cell":
        distance = _ellipse_distance(rng, rng.uniform(5, 6.5), elongation=rng.uniform(1.4, 1.8))
    else:
        distance = _ellipse_distance(rng, rng.uniform(7, 9), elongation=rng.uniform(1, 1.25))
    return _within(distance, rng.uniform(0.7, 1.0) + 0.12 * _speckle(rng))


def mitotic_figure(rng: np.random.Generator) -> np.ndarray:
    """Chromosomes with no envelope around them: short rods whose ends stick out of a dark clump."""
    count = 22
    stage = rng.choice(["prometaphase", "metaphase", "anaphase"], p=[0.35, 0.45, 0.2])
    if stage == "prometaphase":  # a rosette
        directions = np.exp(1j * rng.uniform(0, 2 * np.pi, count))
        centres = directions * rng.uniform(1.5, 7, count)
    else:  # one plate across the spindle, or two that are moving apart
        directions = np.exp(1j * rng.normal(0, 0.6, count))
        half_width = rng.uniform(7.5, 10) if stage == "metaphase" else rng.uniform(5, 7)
        centres = rng.normal(0, 1.1, count) + 1j * rng.uniform(-half_width, half_width, count)
        if stage == "anaphase":
            centres += rng.uniform(5, 7.5) * (-1) ** np.arange(count)
    along_rods = rng.uniform(1.5, 3.5, (count, 1)) * np.linspace(-1, 1, 5)
    points = (centres[:, None] + directions[:, None] * along_rods).ravel()
    points *= rng.uniform(0.85, 1.1) * np.exp(1j * rng.uniform(0, np.pi))
    chromatin = np.tanh(0.9 * _dots(points, 1.1))
    return (rng.uniform(0.8, 1.1) * chromatin).astype(np.float32)


def _ellipse_distance(rng: np.random.Generator, radius: float, elongation: float) -> np.ndarray:
    """Roughly the signed distance from the edge of a slightly dented ellipse at a random angle."""
    position = _POSITIONS * np.exp(1j * rng.uniform(0, np.pi))
    dents = 1 + 0.05 * np.cos(3 * np.angle(position) + rng.uniform(0, 2 * np.pi))
    return np.hypot(position.real / elongation, position.imag * elongation) * dents - radius


def _within(distance: np.ndarray, density: np.ndarray | float) -> np.ndarray:
    coverage = np.clip(0.5 - distance / 1.5, 0, 1)
    return (coverage * density).astype(np.float32)


def _dots(centres: np.ndarray, radius: float) -> np.ndarray:
    """The sum of a Gaussian spot at each of the complex `centres`."""
    along_x = np.exp(-np.square((_OFFSETS - centres.real[:, None]) / radius))
    along_y = np.exp(-np.square((_OFFSETS - centres.imag[:, None]) / radius))
    return np.einsum("ny,nx->yx", along_y, along_x)


def _speckle(rng: np.random.Generator) -> np.ndarray:
    noise = gaussian_filter(rng.standard_normal(_POSITIONS.shape, np.float32), 0.9)
    return noise / noise.std()
