"""A model as named arrays, and back. Kernels trust indices, so reading checks them all."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from napari_activeloc.detectors.common.cell_hog import block_length
from napari_activeloc.detectors.common.dihedral import TRANSFORM_COUNT
from napari_activeloc.detectors.common.sources import unknown_sources
from napari_activeloc.detectors.common.stored import State, read_array, require
from napari_activeloc.detectors.hough.descriptors import descriptor_length
from napari_activeloc.detectors.hough.examples import CropExamples
from napari_activeloc.detectors.hough.forest import Forest
from napari_activeloc.detectors.hough.mlp import weight_count
from napari_activeloc.detectors.hough.model import HoughModel
from napari_activeloc.detectors.hough.patches import Patches
from napari_activeloc.detectors.hough.scoring import FEATURE_COUNT
from napari_activeloc.detectors.hough.settings import HoughSettings
from napari_activeloc.detectors.hough.sizes import ObjectSizes
from napari_activeloc.detectors.hough.tree import (
    CHILD,
    DX,
    DY,
    FIRST,
    LONGEST_VOTE,
    SECOND,
    STEPS_PER_CELL,
    Tree,
)
from napari_activeloc.detectors.hough.verifier import NETWORKS, Verifier

_MOST_CHANNELS = 4096
_SMALLEST_SIDE = 0.5
_LARGEST_WEIGHT = 1e3


def to_arrays(model: HoughModel, shareable: bool) -> dict[str, np.ndarray]:
    if shareable:
        model = _without_training_data(model)
    state = {
        "counters": np.array([model.channels, model.updates, model.complete_lessons], np.int64),
        "sizes": model.sizes.sample,
        "sizes.sources": model.sizes.sources,
        "transforms": model.transforms.astype(np.int64),
        "anisotropy": np.array([model.anisotropy], float),
        "object_cover": np.array([model.object_cover], float),
        "coefficients": model.coefficients,
        "object_votes": model.object_votes,
        "pool.leaves": model.forest.leaves,
    }
    state |= {f"pool.{name}": column for name, column in model.forest.pool._asdict().items()}
    state |= {f"examples.{name}": column for name, column in model.examples._asdict().items()}
    for number, tree in enumerate(model.forest.trees):
        state |= {f"tree{number}.{name}": column for name, column in tree._asdict().items()}
    if model.verifier:
        state["verifier.weights"] = model.verifier.weights
        state["verifier.unit"] = np.array([model.verifier.size_unit])
    return state


def from_arrays(state: State, settings: HoughSettings) -> HoughModel:
    channels, updates, complete_lessons = _read_counters(state)
    sizes = read_array(state, "sizes", np.float64, (None, 2), _SMALLEST_SIDE)
    require(len(sizes) > 0, "sizes")
    transforms = read_array(state, "transforms", np.int64, (None,), 0, TRANSFORM_COUNT - 1)
    require(len(transforms) > 0, "transforms")
    return HoughModel(
        settings=settings,
        sizes=ObjectSizes(sizes, _read_sources(state, "sizes", len(sizes))),
        transforms=transforms,
        anisotropy=float(read_array(state, "anisotropy", np.float64, (1,), 0)[0]),
        forest=_read_forest(state, settings, channels),
        examples=_read_examples(state, channels),
        verifier=_read_verifier(state, channels) if settings.second_stage else None,
        coefficients=read_array(state, "coefficients", np.float64, (FEATURE_COUNT,)),
        object_votes=read_array(state, "object_votes", np.float64, (None,), 0),
        updates=updates,
        complete_lessons=complete_lessons,
        object_cover=float(read_array(state, "object_cover", np.float64, (1,), 0)[0]),
    )


def _without_training_data(model: HoughModel) -> HoughModel:
    """Examples could give away pixels, and the sources would name other images in another project."""
    blank = HoughModel.blank(model.settings, model.channels)
    return replace(
        model,
        sizes=replace(model.sizes, sources=unknown_sources(len(model.sizes.sample))),
        forest=replace(blank.forest, trees=model.forest.trees),
        examples=blank.examples,
    )


def _read_counters(state: State) -> list[int]:
    """The numbers of channels, updates and complete lessons."""
    counters = read_array(state, "counters", np.int64, (3,), 0).tolist()
    require(0 < counters[0] <= _MOST_CHANNELS, "counters")
    return counters


def _read_sources(state: State, table: str, count: int) -> np.ndarray:
    return read_array(state, f"{table}.sources", np.int64, (count,), 0, np.inf)


def _read_votes(state: State, name: str, shape: tuple[int, ...]) -> np.ndarray:
    votes = read_array(state, name, np.int8, (*shape, 4))
    require((np.abs(votes[..., [DX, DY]].astype(int)) <= LONGEST_VOTE * STEPS_PER_CELL).all(), name)
    return votes


def _read_tree(state: State, name: str, settings: HoughSettings, channels: int) -> Tree:
    tests = read_array(state, f"{name}.tests", np.int32, (None, 4))
    nodes = len(tests)
    features = tests[:, [FIRST, SECOND]]
    require(nodes > 0 and ((features >= 0) & (features < block_length(channels))).all(), name)
    children = tests[:, CHILD]
    leads_down = (children > np.arange(nodes)) & (children < nodes - 1)
    require(((children == 0) | leads_down).all(), name)
    return Tree(
        tests,
        read_array(state, f"{name}.depths", np.int32, (nodes,), 0, settings.max_depth),
        read_array(state, f"{name}.counts", np.float32, (nodes, 2), 0),
        _read_votes(state, f"{name}.votes", (nodes, settings.votes_per_leaf)),
    )


def _read_forest(state: State, settings: HoughSettings, channels: int) -> Forest:
    trees = tuple(_read_tree(state, f"tree{number}", settings, channels) for number in range(settings.trees))
    blocks = read_array(state, "pool.blocks", np.uint8, (None, block_length(channels)))
    count = len(blocks)
    pool = Patches(blocks, _read_votes(state, "pool.votes", (count,)), _read_sources(state, "pool", count))
    leaves = read_array(state, "pool.leaves", np.int32, (settings.trees, count), -1)
    for tree, tree_leaves in zip(trees, leaves, strict=True):
        require((tree_leaves < len(tree.tests)).all(), "pool.leaves")
    return Forest(trees, pool, leaves)


def _read_examples(state: State, channels: int) -> CropExamples:
    count = len(read_array(state, "examples.sizes", np.float64, (None, 2), _SMALLEST_SIDE))
    columns = {"sources": _read_sources(state, "examples", count)}
    for name, empty in CropExamples.none(channels)._asdict().items():
        if name not in columns:
            columns[name] = read_array(state, f"examples.{name}", empty.dtype, (count, *empty.shape[1:]))
    return CropExamples(**columns)


def _read_verifier(state: State, channels: int) -> Verifier:
    shape = NETWORKS, weight_count(descriptor_length(channels))
    weights = read_array(state, "verifier.weights", np.float32, shape, -_LARGEST_WEIGHT, _LARGEST_WEIGHT)
    size_unit = read_array(state, "verifier.unit", np.float64, (1,), _SMALLEST_SIDE)
    return Verifier(weights, float(size_unit[0]))
