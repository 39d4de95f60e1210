"""The trained heads, and how they find objects."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from napari_activeloc.boxes import (
    Detections,
    boxes_around,
    centres,
    holding,
    inside,
    overlapping_pairs,
    sizes_of,
)
from napari_activeloc.detectors.common.stored import State, read_array, require
from napari_activeloc.detectors.pretrained import head
from napari_activeloc.detectors.pretrained.features import Features, Grid, device, features_of, side_by_side
from napari_activeloc.detectors.pretrained.flips import FLIPS, Flip

HEADS = 2
_WEAKEST, _VOTING = 0.005, 0.02
_DUPLICATE = 0.5


@dataclass(frozen=True)
class Model:
    backbone: Path
    grid: Grid
    unit: float
    """A typical object's side, in cells."""
    means: list[torch.Tensor]
    gains: list[torch.Tensor]
    """With `means`, they bring each level's channels to a common range."""
    heads: list[head.Weights]
    updates: int = 0
    upright: bool = True

    @property
    def flips(self) -> tuple[Flip, ...]:
        return FLIPS[:2] if self.upright else FLIPS

    @property
    def photographic(self) -> bool:
        """Whether the objects are upright and large, or of very different sizes."""
        return self.upright and self.grid.deep

    @property
    def cell(self) -> float:
        """In the image's own pixels."""
        return self.grid.cell

    def features(self, image: np.ndarray) -> Features:
        return features_of(self.backbone, image, self.grid)

    @torch.no_grad()
    def maps(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's score, and the edges of its box in cells."""
        parts = zip(features.whole(), self.means, self.gains, strict=True)
        levels = [level.sub_(mean).mul_(gain)[None].to(device()) for level, mean, gain in parts]
        heads = [{name: tensor.to(device()) for name, tensor in weights.items()} for weights in self.heads]
        outputs = torch.cat([head.forward(weights, levels) for weights in heads]).mean(0).cpu()
        places = np.indices(features.shape)[::-1].transpose(1, 2, 0) + 0.5
        return outputs[..., 0].sigmoid().numpy(), head.boxes_of(outputs, self.unit).numpy() + np.tile(
            places, 2
        )

    def look(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scores and edges in pixels, for the cells on the image. Each flip gives an opinion."""
        size = np.divide(image.shape[1::-1], self.cell).tolist()

        def opinion(flip: Flip) -> np.ndarray:
            scores, edges = self.maps(self.features(flip.image(image)))
            return flip.cells(_weighted(scores, flip.edges(edges, size)), size)

        sums = np.mean(side_by_side(opinion, self.flips), 0)
        pooled = ndimage.uniform_filter(sums[..., 1:], (3, 3, 1), mode="constant") + sums[..., 1:]
        return sums[..., 0], self.cell * pooled[..., 1:] / pooled[..., :1]

    def detect(self, image: np.ndarray) -> Detections:
        scores, edges = self.look(image)
        # Not only peaks are candidates: objects that overlap may share one.
        asked = (scores > _VOTING) | ((scores == ndimage.maximum_filter(scores, 3)) & (scores > _WEAKEST))
        voters = Detections(inside(edges[asked], image), scores[asked])
        leaders = voters.suppressed(_DUPLICATE)
        agreed, agreement = _voted(leaders.edges, voters)
        found = Detections(inside(agreed, image), _chances(leaders.scores * np.sqrt(agreement)))
        return found.suppressed(_DUPLICATE)

    def around(self, image: np.ndarray, point: np.ndarray) -> Detections:
        scores, edges = self.look(image)
        usual = boxes_around(point[None], np.full((1, 2), self.unit * self.cell))
        edges, scores = inside(np.vstack([edges.reshape(-1, 4), usual]), image), np.r_[scores.ravel(), 1e-4]
        off_centre = np.square((centres(edges) - point) / sizes_of(edges) / 0.2).sum(1)
        found = Detections(edges, _chances(scores * np.exp(-off_centre / 2))).take(holding(edges, point))
        found = found.best_first().take(slice(200))
        return found.suppressed(0.6).take(slice(6))

    def to_arrays(self) -> dict[str, np.ndarray]:
        state = {"geometry": np.array([*self.grid, self.unit]), "updates": np.array([self.updates], np.int64)}
        state["upright"] = np.array([self.upright])
        for level, (mean, gain) in enumerate(zip(self.means, self.gains, strict=True)):
            state |= {f"mean{level}": mean.numpy(), f"gain{level}": gain.numpy()}
        for number, weights in enumerate(self.heads):
            state |= {f"{number}.{name}": tensor.numpy() for name, tensor in weights.items()}
        return state

    @classmethod
    def from_arrays(cls, state: State, backbone: Path) -> Model:
        def tensor(name: str, shape: tuple[int, ...]) -> torch.Tensor:
            return torch.from_numpy(read_array(state, name, np.float32, shape))

        scale, stride, deep, unit = read_array(state, "geometry", np.float64, (4,), 0, 1e4).tolist()
        require(1e-4 < scale <= 4 and (stride, deep) in ((8, 0), (8, 1), (16, 1)) and unit > 0, "geometry")
        grid = Grid(scale, int(stride), bool(deep))
        probe = features_of(backbone, np.zeros((1, 1, 1), np.uint8), grid)
        depths = [len(step) for step in probe.steps]
        means, gains = (
            [tensor(f"{part}{n}", (d,)) for n, d in enumerate(depths)] for part in ("mean", "gain")
        )
        shapes = head.weight_shapes(depths, grid.stride).items()
        heads = [
            {name: tensor(f"{number}.{name}", shape) for name, shape in shapes} for number in range(HEADS)
        ]
        return cls(
            backbone,
            grid,
            unit,
            means,
            gains,
            heads,
            int(read_array(state, "updates", np.int64, (1,), 0)[0]),
            bool(read_array(state, "upright", bool, (1,))[0]),
        )


def _weighted(scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(y, x, 6): the score, a weight, and the edges times that weight."""
    weight = np.square(scores[..., None].astype(float)) + 1e-8
    return np.concatenate([scores[..., None], weight, weight * edges], 2)


def _voted(edges: np.ndarray, voters: Detections) -> tuple[np.ndarray, np.ndarray]:
    """Each box averaged with the like ones of nearby cells, and how well those cells agree, from 0.3 to 1."""
    rows, others, overlaps = overlapping_pairs(edges, voters.edges, 0.3)
    weights = np.square(voters.scores[others])
    alike, sums, totals = weights * (overlaps > 0.6), 1e-6 * edges, np.full((len(edges), 1), 1e-6)
    np.add.at(sums, rows, alike[:, None] * voters.edges[others])
    np.add.at(totals, rows, alike[:, None])
    agreeing, asked = (np.bincount(rows, part, len(edges)) for part in (weights * overlaps, weights))
    return sums / totals, (agreeing + 0.5e-6) / (asked + 1e-6)


def _chances(scores: np.ndarray) -> np.ndarray:
    """The focal loss pulls scores toward the middle. This spreads them out again."""
    odds = (scores / (1 - scores).clip(1e-6)) ** 2.0 * 3
    return (odds / (1 + odds)).clip(1e-30, 1 - 1e-9)
