"""Train the network of the starter `mitoses`. Its model card, docs/models.md, names the data.

    python tools/train_mitoses.py FIGURES OUT.safetensors SLIDE_CLONE...

FIGURES has a folder for each origin, with crops of 128 pixels at 0.25 µm that each have a figure at their
middle. Each SLIDE_CLONE is a git repository with the Deep Zoom tiles of a slide in HE_files.
"""

import argparse
import io
import subprocess
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from scipy import stats
from torch.nn import functional

from napari_activeloc.core.progress import silent
from napari_activeloc.detectors.pretrained import download
from napari_activeloc.detectors.pretrained.figures import SIDE, ZOOM, figure_log_odds
from napari_activeloc.detectors.pretrained.pixels import IMAGENET_MEAN, IMAGENET_STD
from napari_activeloc.detectors.starters.dark_spots import dark_spots

TRAINING = ("MIDOG21", "AtNorM-MD")
VALIDATION = ("TUPAC16", "AtNorM-Br")
PATCH = 96
FIGURE_RADIUS = 22
CLEAR_OF_FIGURE = 42
"""In pixels from a crop's middle. A spot within the first is the figure, and one beyond the second is not."""
TILES = 2500
SPOTS_PER_TILE = 3
BATCH = (20, 12, 16)
"""Figures, other spots of their crops, and spots of the slides."""
FALSE_SHARE = 0.01
"""The log odds are shifted so that this share of the slides' spots, never trained on, lies above 0."""
STAINS = torch.tensor([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
"""Haematoxylin, eosin and a third direction, in optical density (Ruifrok and Johnston 2001)."""


def patches(image, spots):
    padded = np.pad(image, ((PATCH // 2,) * 2,) * 2 + ((0, 0),), "reflect")
    return [padded[y : y + PATCH, x : x + PATCH] for x, y in spots.astype(int)]


def figures_and_neighbours(folder, origins):
    figures, others = [], []
    for path in sorted(path for origin in origins for path in (folder / origin).rglob("*.png")):
        image = np.asarray(Image.open(path).convert("RGB"))
        spots = dark_spots(image)
        distances = np.linalg.norm(spots - 64, axis=1)
        figures += patches(image, np.vstack([spots[distances < FIGURE_RADIUS], [64, 64]])[:1])
        others += patches(image, spots[(distances > CLEAR_OF_FIGURE) & (np.abs(spots - 64).max(1) < 56)][:2])
    return np.array(figures), np.array(others)


def slide_spots(clone, rng):
    """From the finest level's tiles that take the most bytes, which are those with tissue."""
    listing = subprocess.check_output(["git", "-C", clone, "ls-tree", "-rl", "HEAD", "HE_files"], text=True)
    rows = [line.split() for line in listing.splitlines() if line.endswith(".jpeg")]
    finest = max(int(row[4].split("/")[1]) for row in rows)
    rows = sorted((row for row in rows if f"/{finest}/" in row[4]), key=lambda row: -int(row[3]))
    chosen = [rows[place][2] for place in rng.choice(3 * TILES, TILES, replace=False)]
    command = ["git", "-C", clone, "cat-file", "--batch"]
    stream = io.BytesIO(subprocess.check_output(command, input="\n".join(chosen).encode()))
    found = []
    for _ in chosen:
        image = np.asarray(
            Image.open(io.BytesIO(stream.read(int(stream.readline().split()[2]) + 1))).convert("RGB")
        )
        spots = dark_spots(image)
        found += patches(image, spots[np.abs(spots - 128).max(1) < 110][:SPOTS_PER_TILE])
    return np.array(found)


def uniform(count, low, high, channels=1):
    return torch.empty(count, channels, 1, 1).uniform_(low, high)


def standardised(pixels):
    mean, deviation = (torch.tensor(each)[:, None, None] for each in (IMAGENET_MEAN, IMAGENET_STD))
    return ((pixels - mean) / deviation).contiguous(memory_format=torch.channels_last)


def cut(some, is_random):
    """Optical densities. Mirroring at a random line hides which patches reached beyond their image."""
    count = len(some)
    angles = torch.rand(count) * 2 * np.pi * is_random
    zooms = ZOOM * SIDE / PATCH * (torch.randn(count) * 0.12 * is_random).exp()
    rotations = torch.stack([angles.cos(), -angles.sin(), angles.sin(), angles.cos()], 1).view(-1, 2, 2)
    matrices = torch.cat([rotations * zooms[:, None, None], 0.05 * is_random * torch.randn(count, 2, 1)], 2)
    grid = functional.affine_grid(matrices, [count, 3, SIDE, SIDE], align_corners=False)
    if is_random:
        lines = torch.empty(count, 1, 1, 2).uniform_(0.18, 1.1)
        grid = (lines - (grid - lines).abs()) * (torch.randint(2, (count, 1, 1, 2)) * 2 - 1)
    pixels = torch.tensor(some).permute(0, 3, 1, 2).float()
    pixels = functional.grid_sample(pixels, grid, padding_mode="reflection", align_corners=False)
    return -((pixels + 8) / 263).log()


def as_pixels(density):
    return (263 * (-density).exp() - 8).clamp(0, 255)


def augmented(some, backgrounds):
    """Figures and background come from different scanners, so all that could tell those apart is varied."""
    count = len(some)
    density = cut(some, True)
    other = cut(backgrounds, True)
    radii = (torch.cartesian_prod(*[torch.arange(SIDE) - 31.5] * 2).norm(dim=1)).view(SIDE, SIDE)
    ring = (radii > 24).float() / (radii > 24).sum()
    other = other * ((density * ring).sum((2, 3), True) / (other * ring).sum((2, 3), True).clamp(0.02)).clamp(
        0.4, 2.5
    )
    outside = ((radii - uniform(count, 20, 28)) / 2).sigmoid() * (uniform(count, 0, 1) < 0.4)
    density = density.lerp(other, outside)

    amounts = torch.einsum("ncyx,cs->nsyx", density, STAINS.inverse())
    amounts = amounts * uniform(count, -0.4, 0.4, 3).exp() + uniform(count, -0.04, 0.04, 3)
    density = torch.einsum("nsyx,nsc->ncyx", amounts, STAINS + 0.07 * torch.randn(count, 3, 3)).clamp(1e-3)
    density = density ** uniform(count, 0.8, 1.25) * uniform(count, -0.35, 0.25).exp()
    pixels = as_pixels(density.lerp(density.mean(1, True), uniform(count, -0.3, 0.6)))
    blurred = functional.avg_pool2d(pixels, 3, 1, 1, count_include_pad=False)
    pixels = pixels.lerp(blurred, uniform(count, -0.6, 1.3))
    return standardised(pixels + uniform(count, 0, 4) * torch.randn(count, 1, SIDE, SIDE))


@torch.no_grad()
def log_odds(weights, some):
    parts = np.array_split(some, len(some) // 64)
    return torch.cat(
        [figure_log_odds(weights, standardised(as_pixels(cut(part, False)))) for part in parts]
    ).numpy()


def train(pools, steps, rng):
    """Spots that are no figures are drawn more often the more they were last taken for one."""
    pretrained = load_file(download.weights_file(download.CONVNEXT_ATTO, silent))
    weights = {
        name: each.float()
        for name, each in pretrained.items()
        if name.startswith(("stem", "stages.0", "stages.1", "stages.2"))
    }
    weights |= {"out.weight": torch.zeros(1, 320), "out.bias": torch.zeros(1)}
    learning = [each.requires_grad_() for name, each in weights.items() if "conv_dw" not in name]
    optimiser = torch.optim.AdamW(learning, 1e-3, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, steps, pct_start=0.1)
    hardness = [np.ones(len(pools[0])), *(np.full(len(pool), 0.2) for pool in pools[1:])]
    truth = (torch.arange(sum(BATCH)) < BATCH[0]).float()
    for _ in range(steps):
        rows = [
            rng.choice(len(each), size, p=each / each.sum())
            for each, size in zip(hardness, BATCH, strict=True)
        ]
        some = np.concatenate([pool[each] for pool, each in zip(pools, rows, strict=True)])
        outputs = figure_log_odds(weights, augmented(some, some[rng.permutation(len(some))]))
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(outputs, 0.01 + 0.98 * truth).backward()
        torch.nn.utils.clip_grad_norm_(learning, 1)
        optimiser.step()
        schedule.step()
        scores = np.split(outputs.detach().sigmoid().numpy(), np.cumsum(BATCH)[:-1])
        for kind in (1, 2):
            hardness[kind][rows[kind]] = 0.05 + scores[kind].clip(max=0.6)
    return {name: each.detach() for name, each in weights.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figures", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("slides", nargs="+")
    parser.add_argument("--steps", type=int, default=2400)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    spots = rng.permutation(np.concatenate([slide_spots(clone, rng) for clone in args.slides]))
    held_out, spots = np.split(spots, [2000])
    pools = [*figures_and_neighbours(args.figures, TRAINING), spots]
    print("Figures, their neighbours and spots of slides:", *map(len, pools), flush=True)
    weights = train(pools, args.steps, rng)
    weights["out.bias"] -= float(np.quantile(log_odds(weights, held_out), 1 - FALSE_SHARE))
    save_file({name: each.half().contiguous() for name, each in weights.items()}, args.out)
    for origin in VALIDATION:
        figures, others = (log_odds(weights, each) for each in figures_and_neighbours(args.figures, [origin]))
        area = stats.mannwhitneyu(figures, others).statistic / len(figures) / len(others)
        print(f"{origin}: area under the ROC curve {area:.3f}, figures above 0 {np.mean(figures > 0):.0%}")


if __name__ == "__main__":
    main()
