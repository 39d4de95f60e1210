"""Train the outliner. Its model card, docs/models.md, names the data.

    python tools/train_outlines.py OUT.safetensors SET...

Each SET has a folder `images`, and a folder `outlines` with a label image for each. Only the even-numbered
images are learned from, so that the others can measure the result.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file
from scipy import ndimage
from tqdm import tqdm

from napari_activeloc.detectors.outliner.crops import Example
from napari_activeloc.detectors.outliner.network import LAYERS
from napari_activeloc.detectors.pretrained.outline_training import train_outliner

ANGLES = (22, 45, 67)
EXAMPLES_OF_A_SET = 20_000
INVERTED = 0.2


def examples_in(image_file, label_file):
    grey = np.asarray(Image.open(image_file), np.float32)
    grey = grey[..., :3].mean(2) if grey.ndim == 3 else grey
    labels = np.asarray(Image.open(label_file)).astype(int)
    for number, extent in enumerate(ndimage.find_objects(labels), 1):
        if extent is None or min(each.stop - each.start for each in extent) < 4:
            continue
        margin = int(0.6 * max(each.stop - each.start for each in extent)) + 2
        window = tuple(slice(max(each.start - margin, 0), each.stop + margin) for each in extent)
        example = Example(grey[window], *[labels[window] == number] * 2)
        yield example
        is_cut = example.mask[[0, -1]].any() or example.mask[:, [0, -1]].any()
        for angle in () if is_cut else ANGLES:
            mask = ndimage.rotate(example.mask.astype(np.float32), angle, reshape=False, order=1) > 0.5
            if mask.sum() > 8:
                yield Example(
                    ndimage.rotate(example.grey, angle, reshape=False, order=1, mode="nearest"), mask, mask
                )


def random_weights(rng):
    weights = {}
    for name, (inputs, outputs) in LAYERS.items():
        is_residual = inputs == 9 * outputs
        spread = (0.4 if is_residual else 1) / np.sqrt(inputs)
        weights[name] = rng.normal(0, spread, (inputs, outputs)).astype(np.float32)
        weights[f"{name}.bias"] = np.zeros(outputs, np.float32)
    return weights


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--steps", type=int, default=14_000)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    examples = []
    for folder in args.sets:
        images = sorted((folder / "images").iterdir())[::2]
        own = [
            each for path in images for each in examples_in(path, folder / "outlines" / f"{path.stem}.png")
        ]
        examples += [own[each % len(own)] for each in rng.permutation(max(len(own), EXAMPLES_OF_A_SET))]
    with tqdm(total=args.steps, mininterval=20) as bar:
        weights = train_outliner(
            random_weights(rng), examples, lambda _: bar.update(), args.steps, 24, 2.5e-3, INVERTED
        )
    save_file({name: each.astype(np.float16) for name, each in weights.items()}, args.out)


if __name__ == "__main__":
    main()
