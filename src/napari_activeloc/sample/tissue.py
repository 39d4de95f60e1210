"""Generated H&E tissue with rare mitotic figures among look-alikes: as fields, or as a slide of any size.

A slide is cut into square blocks. The nuclei of a block follow from the seed and the block's place alone, so
any region can be rendered without the rest, and regions that overlap agree exactly. A region is rendered as
the densities of two stains, which the Beer-Lambert law turns into colour. The numbers were chosen by eye.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent
from napari_activeloc.sample.nuclei import SPRITE_SIDE, look_alike, mitotic_figure, resting_nucleus
from napari_activeloc.sample.pyramid import PixelRegion, write_pyramid
from napari_activeloc.sample.timelapse import MITOTIC

if TYPE_CHECKING:
    import dask.array

PIXEL_UM = 0.5
MITOTIC_SHARE = 0.008
"""Of all nuclei, unless another share is asked for. It gives one or two in a field of 512 × 512 pixels."""
_LOOK_ALIKE_SHARE = 0.1
_LOOK_ALIKE = "look-alike"
_RESTING = "resting"
_SPACING = 32
_JITTER = 10
"""Nuclei sit on a grid of `_SPACING` pixels, each moved by up to this many, so that some touch."""
_BLOCK = 512
"""The side of a block, in pixels."""
_SPRITES = 256
"""How many different resting nuclei there are, and look-alikes. Reusing them makes rendering quick."""
_BOX_MARGIN = 3
"""Between a figure's chromosomes and its box, as people draw it."""
_HAEMATOXYLIN = np.array([0.65, 0.70, 0.29], np.float32)
_EOSIN = np.array([0.07, 0.99, 0.11], np.float32)
"""Optical densities in red, green and blue (Ruifrok and Johnston 2001)."""


class _Nucleus(NamedTuple):
    """One nucleus on a slide: the top left corner of its sprite, and the sprite."""

    x: int
    y: int
    density: np.ndarray


class Tissue(NamedTuple):
    """Generated fields of view, and their true boxes."""

    images: np.ndarray
    """uint8 (field, y, x, RGB)."""
    boxes: list[list[Box]]
    """For each field, its mitotic figures."""
    pixel_um: float = PIXEL_UM


def synthetic_tissue(
    fields: int = 24, shape: tuple[int, int] = (512, 512), seed: int = 0, mitotic_share: float = MITOTIC_SHARE
) -> Tissue:
    """Fields that are each stained a little differently. Fewer fields are the first of more."""
    if fields < 1:
        raise ActiveLocError("The sample needs at least one field.")
    images = []
    boxes = []
    for field_seed in np.random.SeedSequence(seed).generate_state(fields).tolist():
        slide = SyntheticSlide(shape, field_seed, mitotic_share)
        images.append(slide.read())
        boxes.append(slide.boxes())
    return Tissue(np.stack(images), boxes)


class SyntheticSlide:
    """A slide of `shape` (height, width) that holds no pixels, and renders those that are asked for.

    A region is (x_min, y_min, x_max, y_max) in whole pixels. None is the whole slide.
    """

    pixel_um = PIXEL_UM

    def __init__(self, shape: tuple[int, int], seed: int = 0, mitotic_share: float = MITOTIC_SHARE) -> None:
        if min(shape) < 1 or not 0 <= mitotic_share <= 1:
            raise ActiveLocError("A slide needs sides of at least a pixel, and a mitotic share from 0 to 1.")
        self.shape = shape
        self._seed = seed
        self._mitotic_share = mitotic_share
        rng = np.random.default_rng(seed)
        self._haematoxylin = _HAEMATOXYLIN * rng.uniform(1.9, 2.5) * rng.normal(1, 0.04, 3).astype(np.float32)
        self._eosin = _EOSIN * rng.uniform(0.8, 1.2)
        # The textures repeat, but their sides share no factor, so their sum does not.
        self._fine_texture = _periodic_noise(rng, 251, sigma=0.8)
        self._fibres = _periodic_noise(rng, 359, sigma=(1.5, 6))
        self._coarse_texture = _periodic_noise(rng, 499, sigma=9)
        self._wave_numbers = rng.normal(0, 1 / 130, (6, 2))
        self._wave_phases = rng.uniform(0, 2 * np.pi, 6)

    def read(self, region: PixelRegion | None = None) -> np.ndarray:
        """uint8 (y, x, RGB)."""
        region = self._checked(region)
        x_min, y_min, x_max, y_max = region
        x = np.arange(x_min, x_max)
        y = np.arange(y_min, y_max)
        haematoxylin, eosin = self._background(x, y)
        for nucleus in self._nuclei_near(region):
            rows, sprite_rows = _overlap(nucleus.y, y_min, y_max)
            columns, sprite_columns = _overlap(nucleus.x, x_min, x_max)
            density = nucleus.density[sprite_rows, sprite_columns]
            haematoxylin[rows, columns] += density
            eosin[rows, columns] *= 1 - np.minimum(1.5 * density, 0.7)
        optical_density = haematoxylin[..., None] * self._haematoxylin + eosin[..., None] * self._eosin
        return (245 * np.exp(-optical_density)).astype(np.uint8)

    def boxes(self, region: PixelRegion | None = None) -> list[Box]:
        """The mitotic figures that are centred in the region, in the slide's coordinates."""
        region = self._checked(region)
        x_min, y_min, x_max, y_max = region
        boxes = []
        for nucleus in self._nuclei_near(region, mitotic_only=True):
            box = _box_around(nucleus)
            x, y = box.centre
            if x_min <= x < x_max and y_min <= y < y_max:
                boxes.append(box)
        return boxes

    def to_dask(self) -> dask.array.Array:
        """A lazy uint8 (y, x, RGB) array, whose chunks are rendered when they are read."""
        import dask.array  # slow to import, and only needed here

        def render_chunk(block_info: dict) -> np.ndarray:
            (y_min, y_max), (x_min, x_max), _ = block_info[None]["array-location"]
            return self.read((x_min, y_min, x_max, y_max))

        chunks = dask.array.core.normalize_chunks((2 * _BLOCK, 2 * _BLOCK, 3), (*self.shape, 3))
        return dask.array.map_blocks(render_chunk, chunks=chunks, meta=np.empty((0, 0, 0), np.uint8))

    def save(self, path: str | os.PathLike[str], progress: Progress = silent) -> None:
        """Write a tiled, pyramidal OME-TIFF with its pixel size, without loss and a tile at a time."""
        write_pyramid(path, self.read, self.shape, PIXEL_UM, progress)

    def _checked(self, region: PixelRegion | None) -> PixelRegion:
        height, width = self.shape
        if region is None:
            return 0, 0, width, height
        x_min, y_min, x_max, y_max = map(int, region)
        if not (0 <= x_min < x_max <= width and 0 <= y_min < y_max <= height):
            raise ActiveLocError(f"The region {region} is not within the slide, which is {width}×{height}.")
        return x_min, y_min, x_max, y_max

    def _background(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (y, x) densities of haematoxylin and eosin in cytoplasm, stroma and the clefts between."""
        fine = _repeated(self._fine_texture, x, y)
        coarse = _repeated(self._coarse_texture, x, y)
        tumour = self._tumour_share(x, y[:, None])
        stroma = (1 - tumour) * (0.08 + 0.13 * _repeated(self._fibres, x, y))
        outside_clefts = np.clip(1.5 * (coarse + 0.2 * fine + 2.1), 0.1, 1)
        eosin = outside_clefts * (0.42 + 0.05 * fine + 0.04 * coarse + stroma)
        haematoxylin = outside_clefts * (0.03 + 0.07 * tumour + 0.012 * fine)
        return haematoxylin.clip(0), eosin.clip(0)

    def _tumour_share(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """1 in islands of crowded cells and 0 in the stroma between them: a sum of long waves, clipped."""
        total = np.zeros(np.broadcast_shapes(x.shape, y.shape), np.float32)
        for (x_number, y_number), phase in zip(self._wave_numbers, self._wave_phases, strict=True):
            # sin(a + b), expanded so that a grid needs sines only along its sides.
            x_angle = x_number * x + phase
            y_angle = y_number * y
            total += np.sin(x_angle).astype(np.float32) * np.cos(y_angle).astype(np.float32)
            total += np.cos(x_angle).astype(np.float32) * np.sin(y_angle).astype(np.float32)
        return np.clip(total + 1.8, 0, 1)

    def _nuclei_near(self, region: PixelRegion, mitotic_only: bool = False) -> Iterator[_Nucleus]:
        """Those whose sprites reach into the region, always in the same order."""
        x_min, y_min, x_max, y_max = region
        rows = range(max(y_min - SPRITE_SIDE, 0) // _BLOCK, (y_max + SPRITE_SIDE) // _BLOCK + 1)
        columns = range(max(x_min - SPRITE_SIDE, 0) // _BLOCK, (x_max + SPRITE_SIDE) // _BLOCK + 1)
        for row, column in product(rows, columns):
            corners, kinds, variants = self._block_layout(row, column)
            wanted = ((corners + SPRITE_SIDE > (x_min, y_min)) & (corners < (x_max, y_max))).all(1)
            if mitotic_only:
                wanted &= kinds == MITOTIC
            for index in np.flatnonzero(wanted):
                x, y = corners[index].tolist()
                yield _Nucleus(x, y, _sprite(kinds[index], variants[index]))

    def _block_layout(self, row: int, column: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For a block's n nuclei: their sprites' (n, 2) corners as (x, y), kinds, and random variants."""
        rng = np.random.default_rng([self._seed, row + 1, column + 1])
        grid_rows, grid_columns = np.indices((_BLOCK // _SPACING,) * 2).reshape(2, -1)
        staggered = grid_columns + grid_rows % 2 / 2
        centres = _SPACING * np.column_stack([staggered + 0.25, grid_rows + 0.5]) + (
            column * _BLOCK,
            row * _BLOCK,
        )
        centres += rng.uniform(-_JITTER, _JITTER, centres.shape)
        occupancy = 0.25 + 0.7 * self._tumour_share(*centres.T)
        centres = centres[rng.random(len(centres)) < occupancy]
        corners = centres.astype(int) - SPRITE_SIDE // 2

        height, width = self.shape
        # A figure that the slide's edge cut through would have no right answer.
        whole = ((corners >= 0) & (corners + SPRITE_SIDE <= (width, height))).all(1)
        is_mitotic = whole & (rng.random(len(corners)) < self._mitotic_share)
        is_look_alike = rng.random(len(corners)) < _LOOK_ALIKE_SHARE
        kinds = np.select([is_mitotic, is_look_alike], [MITOTIC, _LOOK_ALIKE], _RESTING)
        return corners, kinds, rng.integers(2**32, size=len(corners))


def _sprite(kind: str, variant: int) -> np.ndarray:
    """Every mitotic figure is drawn anew, so that a detector cannot learn them by heart."""
    if kind == MITOTIC:
        return mitotic_figure(np.random.default_rng(variant))
    rotation, number = divmod(int(variant), _SPRITES)
    return _reused_sprite(str(kind), number, rotation % 4)


@cache
def _reused_sprite(kind: str, number: int, rotation: int) -> np.ndarray:
    if rotation:
        return np.rot90(_reused_sprite(kind, number, 0), rotation)
    draw = resting_nucleus if kind == _RESTING else look_alike
    return draw(np.random.default_rng(number))


def _periodic_noise(rng: np.random.Generator, side: int, sigma: float | tuple[float, float]) -> np.ndarray:
    noise = gaussian_filter(rng.standard_normal((side, side), np.float32), sigma, mode="wrap")
    return noise / noise.std()


def _repeated(texture: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return texture.take(y % len(texture), axis=0).take(x % len(texture), axis=1)


def _overlap(sprite_start: int, low: int, high: int) -> tuple[slice, slice]:
    """Along one axis, where a sprite meets the span from `low` to `high`: in the span, and in the sprite."""
    start = max(sprite_start, low)
    stop = min(sprite_start + SPRITE_SIDE, high)
    return slice(start - low, stop - low), slice(start - sprite_start, stop - sprite_start)


def _box_around(figure: _Nucleus) -> Box:
    rows, columns = np.nonzero(figure.density > 0.3)
    return Box(
        figure.x + max(columns.min() - _BOX_MARGIN, 0),
        figure.y + max(rows.min() - _BOX_MARGIN, 0),
        figure.x + min(columns.max() + 1 + _BOX_MARGIN, SPRITE_SIDE),
        figure.y + min(rows.max() + 1 + _BOX_MARGIN, SPRITE_SIDE),
        MITOTIC,
    )
