"""The detector `auto`: when the network is worth training, and who proposes.

Each model is tried on a frame just before it learns from it. The forest, the network and their fusion are
compared on those frames, by the correction work that each would have left.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import itemgetter

from napari_activeloc.boxes import Detections
from napari_activeloc.core.costs import STUDY
from napari_activeloc.detectors.common.fusion import fuse
from napari_activeloc.inference.calibration import HeldOutScores, recency
from napari_activeloc.inference.model import Ensemble, Model
from napari_activeloc.inference.threshold import ScoreCalibration
from napari_activeloc.learning.held_out import held_out_scores
from napari_activeloc.learning.marks import MarksByPart, Part

_GOOD_ENOUGH = 0.04
"""With less of the work left than this, the network could not save what it costs in heat and battery."""
_POOR_STARTER = 0.35
_OBJECTS_TO_DOUBT = 30
"""A strong starter gets a network beside it once it has left that much work on so many objects. Guesses."""
_FEWEST_HELD_OUT = 2
_FEWEST_MISTAKES = 3
_FAULTLESS_RUN = 40
"""After this many objects in a row without a mistake, earlier mistakes are taken to be outgrown."""
_MARGIN = 0.3
"""Over the root of the number of held-out objects, this is how much less work one detector must leave than
the fusion. With few objects chance would decide, and the fusion is seldom much worse than the better one."""
_CLEARLY_BETTER = 0.75
"""A detector that leaves less than this share of the other's work proposes alone, whatever the fusion
scores. The user keeps the fusion's own boxes, which flatters it: by 0.03 on crowded cells."""
_MOST_FRAMES_BEHIND = 2
_MANY_OBJECTS = 100
_WEIGHTS_WITH_FEW = (0.5, 0.5)
_WEIGHTS_WITH_MANY = (0.75, 0.25)
"""Of the network and the forest in a fusion. The network gains more from many recent objects."""


def network_may_help(forest: Model, is_strong: bool = False) -> bool:
    """Whether the first detector has been seen to leave enough work. A strong starter must leave much."""
    calibration = _calibrate(forest.held_out)
    if is_strong:
        objects = sum(len(each.objects) + each.missed for each in forest.held_out)
        return objects >= _OBJECTS_TO_DOUBT and (calibration.work_left or 0) > _POOR_STARTER
    mistakes = sum(calibration.mistakes(each) for each in forest.held_out)
    if len(forest.held_out) < _FEWEST_HELD_OUT or mistakes < _FEWEST_MISTAKES:
        return False
    latest_faultless = takewhile(lambda each: not calibration.mistakes(each), reversed(forest.held_out))
    if sum(len(each.objects) for each in latest_faultless) >= _FAULTLESS_RUN:
        return False
    return (calibration.work_left or 0) > _GOOD_ENOUGH


def choose_members(
    forest: Model,
    forest_tried: Mapping[Part, Detections],
    network: Model,
    network_tried: Mapping[Part, Detections],
    marks: MarksByPart,
    is_strong: bool = False,
) -> Ensemble | None:
    """None until both have been tried on enough of the same frames. A strong first one stays until beaten."""
    shared = [part for part in network_tried if part in forest_tried]
    # Answers to crops say nothing of the wrong boxes that the network alone would add.
    checked = sum(marks[part].complete for part in forest_tried)
    shared_checked = sum(marks[part].complete for part in shared)
    if len(shared) < _FEWEST_HELD_OUT or shared_checked < min(checked, _FEWEST_HELD_OUT):
        return None
    forest_alone = held_out_scores({part: forest_tried[part] for part in shared}, marks)
    network_alone = held_out_scores({part: network_tried[part] for part in shared}, marks)
    objects = recency(network_alone) @ [len(each.objects) + each.missed for each in network_alone]
    weights = _WEIGHTS_WITH_MANY if objects >= _MANY_OBJECTS else _WEIGHTS_WITH_FEW
    fused = held_out_scores(
        {part: fuse([network_tried[part], forest_tried[part]], weights) for part in shared}, marks
    )
    margin = _MARGIN / math.sqrt(max(objects, 1))
    alone = [(_work_left(forest_alone), forest), (_work_left(network_alone), network)]
    (least_work, better), (most_work, _) = sorted(alone, key=itemgetter(0))
    if least_work + margin < max(_work_left(fused), _CLEARLY_BETTER * most_work):
        chosen = replace(Ensemble.of(better), reserve=None if better is forest else forest)
    else:
        chosen = Ensemble((network, forest), weights, fused)
    if is_strong and _work_left(chosen.held_out) + margin > _work_left(forest_alone):
        return Ensemble.of(forest)
    # The comparison is as old as the network's last step, and the forest may have outgrown both since.
    is_behind = len(forest_tried) - len(shared) > _MOST_FRAMES_BEHIND
    if is_behind and _work_left(forest.held_out) <= _work_left(chosen.held_out):
        return Ensemble.of(forest)
    return chosen


def work_left_by(held_out: Sequence[HeldOutScores]) -> float | None:
    """None while the frames hold no object."""
    return _calibrate(held_out).work_left


def _work_left(held_out: Sequence[HeldOutScores]) -> float:
    return work_left_by(held_out) or 0


def _calibrate(held_out: Sequence[HeldOutScores]) -> ScoreCalibration:
    """Under fixed costs, so that the user's choice of threshold does not change who proposes."""
    return ScoreCalibration.fit(held_out, "logistic", STUDY, 0.5)
