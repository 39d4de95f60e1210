"""A model as named arrays, and back. Kernels trust indices, so reading checks them all."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_activeloc.detectors.common.cell_hog import block_length
from napari_activeloc.detectors.common.stored import State, read_array, require
from napari_activeloc.detectors.hough.crops import descriptor_length
from napari_activeloc.detectors.hough.examples import Examples
from napari_activeloc.detectors.hough.forest import Forest
from napari_activeloc.detectors.hough.model import Model
from napari_activeloc.detectors.hough.network import weight_count
from napari_activeloc.detectors.hough.scales import Scales
from napari_activeloc.detectors.hough.scoring import CLUES, Scorer
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.tree import CHILD, SECOND, STEPS_PER_CELL, Tree
from napari_activeloc.detectors.hough.verifier import NETWORKS, Verifier
from napari_activeloc.detectors.hough.voting import LONGEST_VOTE

_MOST_CHANNELS = 4096


def to_arrays(model: Model, shareable: bool) -> dict[str, np.ndarray]:
    if shareable:
        blank = Model.blank(model.settings, model.channels)
        model = replace(
            model, forest=replace(blank.forest, trees=model.forest.trees), examples=blank.examples
        )
    forest = model.forest
    state = {
        "counters": np.array([model.channels, model.updates, model.checked], np.int64),
        "sizes": model.scales.sizes,
        "turns": model.turns.astype(np.int64),
        "grain": np.array([model.grain], float),
        "records": model.scorer.records,
        "pool.patches": forest.patches,
        "pool.votes": forest.votes,
        "pool.leaves": forest.leaves,
    }
    state |= {f"examples.{name}": part for name, part in model.examples._asdict().items()}
    for number, tree in enumerate(forest.trees):
        state |= {f"tree{number}.{name}": part for name, part in tree._asdict().items()}
    if model.verifier:
        state |= {
            "verifier.weights": model.verifier.weights,
            "verifier.unit": np.array([model.verifier.unit]),
        }
    return state


def from_arrays(state: State, settings: HoughSettings) -> Model:
    channels, updates, checked = read_array(state, "counters", np.int64, (3,), 0).tolist()
    sizes = read_array(state, "sizes", np.float64, (None, 2), 0.5)
    turns = read_array(state, "turns", np.int64, (None,), 0, 7)
    require(0 < channels <= _MOST_CHANNELS and len(sizes) > 0 and len(turns) > 0, "counters")
    grain = float(read_array(state, "grain", np.float64, (1,), 0)[0])
    records = read_array(state, "records", np.float64, (None, CLUES + 2))
    require((records[:, CLUES:] >= 0).all(), "records")
    verifier = None
    if settings.second_stage:
        shape = NETWORKS, weight_count(descriptor_length(channels))
        unit = read_array(state, "verifier.unit", np.float64, (1,), 0.5)
        verifier = Verifier(
            read_array(state, "verifier.weights", np.float32, shape, -1e3, 1e3), float(unit[0])
        )
    forest, examples = _forest(state, settings, channels), _examples(state, channels)
    scorer = Scorer(settings.second_stage, records)
    return Model(settings, Scales(sizes), turns, grain, forest, examples, verifier, scorer, updates, checked)


def _votes(state: State, name: str, shape: tuple[int, ...]) -> np.ndarray:
    votes = read_array(state, name, np.int8, (*shape, 4))
    require((np.abs(votes[..., :2].astype(int)) <= LONGEST_VOTE * STEPS_PER_CELL).all(), name)
    return votes


def _tree(state: State, name: str, settings: HoughSettings, channels: int) -> Tree:
    tests = read_array(state, f"{name}.tests", np.int32, (None, 4))
    nodes, features = len(tests), tests[:, : SECOND + 1]
    require(nodes > 0 and ((features >= 0) & (features < block_length(channels))).all(), name)
    children = tests[:, CHILD]
    require(((children == 0) | ((children > np.arange(nodes)) & (children < nodes - 1))).all(), name)
    return Tree(
        tests,
        read_array(state, f"{name}.depths", np.int32, (nodes,), 0, settings.max_depth),
        read_array(state, f"{name}.counts", np.float32, (nodes, 2), 0),
        _votes(state, f"{name}.votes", (nodes, settings.votes_per_leaf)),
    )


def _forest(state: State, settings: HoughSettings, channels: int) -> Forest:
    trees = tuple(_tree(state, f"tree{number}", settings, channels) for number in range(settings.trees))
    patches = read_array(state, "pool.patches", np.uint8, (None, block_length(channels)))
    leaves = read_array(state, "pool.leaves", np.int32, (settings.trees, len(patches)), -1)
    require(
        all((row < len(tree.tests)).all() for row, tree in zip(leaves, trees, strict=True)), "pool.leaves"
    )
    return Forest(trees, patches, _votes(state, "pool.votes", (len(patches),)), leaves)


def _examples(state: State, channels: int) -> Examples:
    count = len(read_array(state, "examples.sizes", np.float64, (None, 2), 0.5))
    parts = Examples.none(channels)._asdict().items()
    return Examples(
        *(read_array(state, f"examples.{name}", like.dtype, (count, *like.shape[1:])) for name, like in parts)
    )
