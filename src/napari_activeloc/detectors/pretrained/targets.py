"""What the head should say in each cell of a crop, and the loss that measures how far off it is.

Scores learn a Gaussian heat map around each centre, as in CenterNet, lowered where the cell's box is poor:
a quality focal loss (Li et al., NeurIPS 2020). The cells near a centre learn its box by an IoU loss.
"""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_activeloc.core.compute import kernel
from napari_activeloc.detectors.pretrained.head import predicted_edges

# The channels of a (y, x, TARGET_CHANNELS) array of targets.
HEAT = 0
"""1 at an object's centre."""
SCORE_WEIGHT = 1
"""0 where nothing is known."""
BOX_WEIGHT = 2
EDGES = 3
"""The first of four: the box of the cell's object, in cells, counted from the cell's centre."""
TARGET_CHANNELS = 7

_HEAT_WIDTH = 0.14
"""The heat's standard deviation, in the box's sides. Narrow heat parts objects that overlap, and wide heat
forgives boxes that are off centre. Set by hand, like the rest."""
_NARROWEST_HEAT = 0.55
"""In cells."""
_WARM = 0.1
"""The heat from which a cell belongs to its object."""
_OBJECT_MASS = 4.0
"""An object counts for so many cells at most, so that a large one does not outweigh a small one."""
_VISIBLE = 0.65
_WHOLE = 0.9
"""With less than the first share of it in the crop an object is ignored. With less than the second its box
is only an estimate."""
ESTIMATED_BOX_WEIGHT = 0.3


@kernel
def set_score_weight(boxes: np.ndarray, share: float, weight: float, targets: np.ndarray) -> None:
    """In the middle `share` of each box's sides. `boxes` are rows (x, y, width, height) in cells."""
    for box in boxes:
        left, right = _cell_span(box[0], share * box[2], targets.shape[1])
        top, bottom = _cell_span(box[1], share * box[3], targets.shape[0])
        targets[top:bottom, left:right, SCORE_WEIGHT] = weight


@kernel
def paint_objects(boxes: np.ndarray, box_weight: float, targets: np.ndarray) -> None:
    """Give each cell to the object whose heat is highest there. `boxes` are as for `set_score_weight`."""
    rows, columns = targets.shape[:2]
    for box in boxes:
        x, y, width, height = box
        visible = _visible_share(x, width, columns) * _visible_share(y, height, rows)
        share = 1.0 if visible >= _VISIBLE else 0.8
        left, right = _cell_span(x, share * width, columns)
        top, bottom = _cell_span(y, share * height, rows)
        std_x = max(_HEAT_WIDTH * width, _NARROWEST_HEAT)
        std_y = max(_HEAT_WIDTH * height, _NARROWEST_HEAT)
        peak = _gaussian((x % 1 - 0.5) / std_x, (y % 1 - 0.5) / std_y)
        weight = min(1.0, _OBJECT_MASS / (2 * math.pi * std_x * std_y))
        certainty = box_weight if visible > _WHOLE else box_weight * ESTIMATED_BOX_WEIGHT
        for row in range(top, bottom):
            for column in range(left, right):
                cell = targets[row, column]
                if visible < _VISIBLE:
                    if cell[HEAT] <= _WARM:
                        cell[SCORE_WEIGHT] = 0
                    continue
                across = x - column - 0.5
                down = y - row - 0.5
                heat = _gaussian(across / std_x, down / std_y) / peak
                if heat <= cell[HEAT]:
                    continue
                cell[HEAT] = heat
                if heat <= _WARM:
                    cell[SCORE_WEIGHT] = min(cell[SCORE_WEIGHT], math.sqrt(weight))
                    continue
                cell[SCORE_WEIGHT] = weight
                cell[BOX_WEIGHT] = heat * weight * certainty
                cell[EDGES] = across - width / 2
                cell[EDGES + 1] = down - height / 2
                cell[EDGES + 2] = across + width / 2
                cell[EDGES + 3] = down + height / 2


@kernel
def _cell_span(centre: float, length: float, cells: int) -> tuple[int, int]:
    start = min(max(math.floor(centre - length / 2), 0), cells)
    return start, min(max(math.ceil(centre + length / 2), start), cells)


@kernel
def _visible_share(centre: float, length: float, cells: int) -> float:
    return max(min(centre + length / 2, cells) - max(centre - length / 2, 0.0), 0.0) / min(length, cells)


@kernel
def _gaussian(x: float, y: float) -> float:
    return math.exp(-(x * x + y * y) / 2)


def object_mass(targets: np.ndarray) -> float:
    """How much of objects the targets hold. The loss is divided by it, as CenterNet's is by their number."""
    return float((targets[..., HEAT] * targets[..., SCORE_WEIGHT]).sum()) + _OBJECT_MASS


def summed_loss(outputs: Tensor, targets: Tensor, typical_side: float) -> Tensor:
    """Over all cells of the head's `outputs`."""
    found = predicted_edges(outputs, typical_side)
    wanted = targets[..., EDGES:]
    wanted_sides = (wanted[..., 2:] - wanted[..., :2]).clamp(min=0.25)
    common_sides = found[..., 2:].minimum(wanted[..., 2:]) - found[..., :2].maximum(wanted[..., :2])
    common = _area(common_sides.clamp(min=0))
    overlap = common / (_area(found[..., 2:] - found[..., :2]) + _area(wanted_sides) - common)
    # The distance still pulls a box that does not overlap its object at all.
    distance = ((found - wanted).abs() / torch.cat([wanted_sides, wanted_sides], -1)).mean(-1).log1p()
    box_loss = targets[..., BOX_WEIGHT] * (1 - overlap + distance)

    quality = ((overlap.detach() - 0.2) / 0.4).clamp(0.3, 1)
    wanted_scores = targets[..., HEAT] * quality
    log_odds = outputs[..., 0]
    focus = (log_odds.sigmoid() - wanted_scores).square()
    cross_entropy = functional.binary_cross_entropy_with_logits(log_odds, wanted_scores, reduction="none")
    score_loss = targets[..., SCORE_WEIGHT] * focus * cross_entropy
    return (2 * score_loss + box_loss).sum()


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]
