"""Small pictures of boxes with their surroundings, and the normalised HOG blocks of windows in them.

Within a crop, coordinates are counted in widths and heights of its box, from the box's centre.
"""

from __future__ import annotations

import numpy as np

from napari_activeloc.boxes import boxes_around, centres, sizes_of
from napari_activeloc.core.compute import kernel
from napari_activeloc.detectors.common.cell_hog import (
    BLOCK,
    DIRECTIONS,
    block_length,
    block_orders,
    fill_cells,
    resample,
)
from napari_activeloc.detectors.common.dihedral import IDENTITY

BOX_PIXELS = 24
"""The side of a box within its crop: one pixel for each sample of a block."""
CROP_SIDE = 60
"""In pixels. It leaves room to shift, stretch and rotate the box."""
OWN_BOX = np.array([-0.5, -0.5, 0.5, 0.5])
CONTEXT_SPAN = 1.45
"""The side, in box sides, of a block that shows a box with its surroundings."""


def cut_crops(image: np.ndarray, edges: np.ndarray, side: int = CROP_SIDE) -> np.ndarray:
    """uint8 (n, side, side, channel): each box scaled to BOX_PIXELS square, in the middle of its crop."""
    crops = np.empty((len(edges), side, side, image.shape[2]), np.uint8)
    regions = boxes_around(centres(edges), side / BOX_PIXELS * sizes_of(edges))
    _fill_crops(image, regions, crops)
    return crops


def window_blocks(
    crops: np.ndarray, rows: np.ndarray, windows: np.ndarray, transforms: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """The block of each of the (n, 4) `windows` in `crops[rows]`, transformed, and brightened by `gains`.

    The result is float32 (n, block length + 1 + channel): the block with its contrast and mean colour taken
    out, then the log of that contrast, then that colour.
    """
    side, channels = crops.shape[2:]
    blocks = np.empty((len(rows), block_length(channels) + 1 + channels), np.float32)
    regions = windows * BOX_PIXELS + side / 2
    _fill_blocks(crops, rows, regions, block_orders(channels), transforms, gains, blocks)
    return blocks


def crop_blocks(crops: np.ndarray, transform: int = IDENTITY) -> np.ndarray:
    """(n, block length): each crop's box with its surroundings, whatever its contrast and mean colour."""
    count = len(crops)
    windows = np.tile(CONTEXT_SPAN * OWN_BOX, (count, 1))
    blocks = window_blocks(crops, np.arange(count), windows, np.full(count, transform), np.ones(count))
    return blocks[:, : block_length(crops.shape[3])]


def box_blocks(image: np.ndarray, edges: np.ndarray, transform: int = IDENTITY) -> np.ndarray:
    """`crop_blocks` of boxes in an image."""
    return crop_blocks(cut_crops(image, edges), transform)


@kernel
def _fill_crops(image: np.ndarray, regions: np.ndarray, crops: np.ndarray) -> None:
    side = crops.shape[1]
    samples = np.empty((image.shape[2], side, side), np.float32)
    for crop in range(len(regions)):
        resample(image, regions[crop], samples)
        for channel in range(len(samples)):
            for y in range(side):
                for x in range(side):
                    crops[crop, y, x, channel] = np.uint8(samples[channel, y, x] + np.float32(0.5))


@kernel
def _normalise(block: np.ndarray, gain: float, summary: np.ndarray) -> None:
    """Take contrast and mean colour out of a flat block, and put them in `summary`.

    The factors and offsets only bring each value near 0, with a spread near 1.
    """
    area = BLOCK * BLOCK
    gradients = block[: DIRECTIONS * area]
    colours = block[DIRECTIONS * area :]
    contrast = np.float32(0)
    for i in range(len(gradients)):
        contrast += gradients[i]
    contrast = np.float32(contrast / area + 1 / gain)
    for i in range(len(gradients)):
        gradients[i] = np.float32(1.5) * np.sqrt(gradients[i] / contrast) - np.float32(0.4)
    summary[0] = np.log(contrast * gain) - 2.5
    for channel in range(len(summary) - 1):
        plane = colours[channel * area : (channel + 1) * area]
        mean = np.float32(0)
        for i in range(area):
            mean += plane[i] / np.float32(area)
        for i in range(area):
            plane[i] = (plane[i] - mean) / (np.float32(3) * contrast)
        summary[1 + channel] = mean * gain / 64 - 1.5


@kernel
def _fill_blocks(
    crops: np.ndarray,
    rows: np.ndarray,
    regions: np.ndarray,
    orders: np.ndarray,
    transforms: np.ndarray,
    gains: np.ndarray,
    blocks: np.ndarray,
) -> None:
    length = orders.shape[1]
    cells = np.empty((DIRECTIONS + crops.shape[3], BLOCK, BLOCK), np.float32)
    flat = cells.reshape(length)
    for window in range(len(rows)):
        fill_cells(crops[rows[window]], regions[window], cells)
        block = blocks[window]
        _normalise(flat, gains[window], block[length:])
        order = orders[transforms[window]]
        for i in range(length):
            block[i] = flat[order[i]]
