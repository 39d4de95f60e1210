"""Small sets of images with their boxes, hard enough that a weak detector does badly on them.

Each function gives (images, the boxes of each image). They are generated with the images, model-labelled
by a threshold, or those of a public set.
"""

from importlib.metadata import PackageNotFoundError, distribution

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage import data

from napari_activeloc import Box
from napari_activeloc.sample import synthetic_timelapse


def timelapse(seed):
    """Round mitotic cells and flat ragged ones, as two classes, in every fifth frame of the sample."""
    movie = synthetic_timelapse(frames=36, shape=(176, 240), seed=seed)
    return movie.images[::5], movie.boxes[::5]


def crowd(seed, frames=8, side=176):
    """Speckled ovals of mixed size and direction that touch, among smooth ones that are otherwise alike."""
    rng = np.random.default_rng(seed)
    images, boxes = zip(*(_crowded_frame(rng, side) for _ in range(frames)), strict=True)
    return np.stack(images), list(boxes)


def _crowded_frame(rng, side):
    positions = np.arange(side) + 0.5 + 1j * (np.arange(side)[:, None] + 0.5)
    speckle = ndimage.gaussian_filter(rng.normal(size=(side, side)), 1)
    speckle /= speckle.std()
    image = np.full((side, side), 40.0)
    taken = np.zeros((side, side), bool)
    boxes = []
    for _ in range(150):
        radius = rng.uniform(6, 12)
        elongation = rng.uniform(1, 1.35)
        centre = rng.uniform(radius * elongation, side - radius * elongation, 2) @ [1, 1j]
        own = (positions - centre) * np.exp(1j * rng.uniform(0, np.pi))
        distance = np.hypot(own.real / elongation, own.imag * elongation) / radius
        oval = distance < 1
        if taken[oval].mean() > 0.03:
            continue
        taken |= oval
        is_object = rng.random() < 0.65
        brightness = rng.uniform(70, 140) * (1 - 0.4 * distance**2) * (1 + 0.2 * is_object * speckle)
        image[oval] = 40 + brightness[oval]
        if is_object:
            boxes.append(_box_of(*ndimage.find_objects(oval.astype(int))[0]))
    image = ndimage.gaussian_filter(image, 0.7) + rng.normal(0, 4, image.shape)
    return image.clip(0, 255).astype(np.uint8), boxes


def nuclei(seed):
    """Real: nine tiles of a fluorescence image from the 2018 Data Science Bowl (Caicedo et al. 2019, CC0).

    Its annotators drew the outlines. The file comes with the package stardist. The seed orders the tiles.
    """
    try:
        folder = distribution("stardist").locate_file("stardist/data/images")
    except PackageNotFoundError:
        pytest.skip("needs stardist's sample image")
    image, labels = (tifffile.imread(folder / name) for name in ("img2d.tif", "mask2d.tif"))
    corners = np.random.default_rng(seed).permutation([(y, x) for y in (0, 170, 340) for x in (0, 170, 340)])
    tiles = [np.s_[y : y + 170, x : x + 170] for y, x in corners]
    return np.stack([image[tile] for tile in tiles]), [_labelled_objects(labels[tile]) for tile in tiles]


def _labelled_objects(labels):
    """A sliver that the tile's edge has cut off is unsure."""
    slices = filter(None, ndimage.find_objects(labels))
    return [_box_of(rows, columns, unsure=min(labels[rows, columns].shape) < 8) for rows, columns in slices]


def galaxies(seed):
    """Real: tiles of the Hubble eXtreme Deep Field, which scikit-image ships (NASA, public domain).

    The boxes are model-labelled: each is a connected patch of light. Faint ones, and those that the edge of
    a tile cuts, are unsure. The seed chooses the tiles.
    """
    picture = data.hubble_deep_field()
    height, width = 218, 250
    corners = [(y, x) for y in range(0, 4 * height, height) for x in range(0, 4 * width, width)]
    chosen = np.random.default_rng(seed).permutation(corners)[:8]
    tiles = np.stack([picture[y : y + height, x : x + width] for y, x in chosen])
    return tiles, [_patches_of_light(tile) for tile in tiles]


def _patches_of_light(tile):
    patches, _ = ndimage.label(ndimage.gaussian_filter(tile.mean(2), 1.2) > 40)
    boxes = []
    for rows, columns in ndimage.find_objects(patches):
        sides = rows.stop - rows.start, columns.stop - columns.start
        is_cut = (
            0 in (rows.start, columns.start) or rows.stop == tile.shape[0] or columns.stop == tile.shape[1]
        )
        if min(sides) >= 6:
            boxes.append(_box_of(rows, columns, unsure=is_cut or min(sides) < 9))
    return boxes


def _box_of(rows, columns, unsure=False):
    return Box(columns.start, rows.start, columns.stop, rows.stop, unsure=unsure)
