"""Small pictures whose objects are known."""

import numpy as np
from PIL import Image

from napari_activeloc import Box
from napari_activeloc.boxes import edges_of, match

HEIGHT, WIDTH = 96, 160


def scene(seed, count=4, rings=0, shape=(HEIGHT, WIDTH), label="object"):
    """Bright discs, and rings labelled "ring", on a noisy ground. Returns the image and its boxes."""
    rng = np.random.default_rng(seed)
    image, boxes = rng.normal(60, 6, shape), []
    cells = [(x, y) for y in range(16, shape[0] - 15, 32) for x in range(16, shape[1] - 15, 32)]
    ys, xs = np.ogrid[: shape[0], : shape[1]]
    for n, cell in enumerate(rng.permutation(cells)[: count + rings]):
        (x, y), radius = cell + rng.integers(-4, 5, 2), int(rng.integers(8, 11))
        distance = np.hypot(xs + 0.5 - x, ys + 0.5 - y)
        image[(distance < radius) & (distance > (radius - 3 if n >= count else -1))] += 120
        boxes.append(Box(x - radius, y - radius, x + radius, y + radius, label if n < count else "ring"))
    return image.clip(0, 255).astype(np.uint8), boxes


def scenes(frames, **options):
    images, boxes = zip(*(scene(seed, **options) for seed in range(frames)), strict=True)
    return np.stack(images), list(boxes)


def saved(folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    for n, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{n:03}.png")
    return folder


def mistakes(proposed, truth):
    """Wrong boxes plus missed objects."""
    return len(proposed) + len(truth) - 2 * int((match(edges_of(proposed), edges_of(truth)) >= 0).sum())


def walking_discs(frames=20):
    """Three discs with the tracks 11, 12 and 13 move right. The first is hidden in frames 13 to 15."""
    rng = np.random.default_rng(0)
    images = rng.normal(60, 6, (frames, HEIGHT, WIDTH))
    ys, xs = np.ogrid[:HEIGHT, :WIDTH]
    truth = [[] for _ in images]
    for frame, lane in np.ndindex(frames, 3):
        x = 30 + 20 * lane + 3 * frame
        y = 18 + 30 * lane
        if lane or not 13 <= frame <= 15:
            images[frame][np.hypot(xs + 0.5 - x, ys + 0.5 - y) < 9] += 120
        truth[frame].append(Box(x - 9, y - 9, x + 9, y + 9, track=11 + lane))
    return images.clip(0, 255).astype(np.uint8), truth
