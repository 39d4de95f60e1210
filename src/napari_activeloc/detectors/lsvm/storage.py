"""A model as named arrays, and back."""

from __future__ import annotations

import numpy as np

from napari_activeloc.detectors.common.stored import State, read_array, require
from napari_activeloc.detectors.lsvm import box_prediction, hog
from napari_activeloc.detectors.lsvm.geometry import MIN_DEFORMATION, PART_SIDE, ComponentGeometry
from napari_activeloc.detectors.lsvm.initialisation import (
    COARSEST_SCALE,
    FEW_SHOT_SCALE_STRIDE,
    FINEST_SCALE,
    MAX_BOX_SIDE,
)
from napari_activeloc.detectors.lsvm.mixture import MixtureComponent, PartMixture
from napari_activeloc.detectors.lsvm.settings import MAX_COMPONENTS, MAX_PARTS
from napari_activeloc.detectors.lsvm.svm import ExampleCache, LinearSvm

_MAX_CHANNELS = 1000
_EXAMPLE_ARRAYS = ("rows", "labels", "shares", "margins", "alphas", "lessons", "tags")
"""The stored names of `ExampleCache`'s columns, in its order."""


def to_arrays(model: PartMixture) -> dict[str, np.ndarray]:
    state = {
        "steps": np.array([model.scales.start, model.scales.stop], np.int64),
        "scale_stride": np.array([model.scales.step], np.int64),
        "vote_temperature": np.array([model.vote_temperature], np.float64),
        "objects": np.array([model.initial_objects, model.inherited_objects, model.objects], np.int64),
        "boxes": np.array([geometry.box for geometry in model.geometries], np.int64),
        "channels": np.array([model.channels], np.int64),
        "usual_step": np.array([model.usual_scale], np.int64),
    }
    for number, component in enumerate(model.components):
        state[f"{number}.anchors"] = component.geometry.anchors
        state[f"{number}.box"] = component.box_weights
        for stage, svm in enumerate(component.stages):
            state[f"{number}.{stage}.weights"] = svm.weights
            state[f"{number}.{stage}.prior"] = svm.prior
            for name, column in zip(_EXAMPLE_ARRAYS, svm.examples, strict=True):
                state[f"{number}.{stage}.{name}"] = column
    return state


def upgrade_from_version_1(state: State) -> State:
    """Those models searched every scale, and did not vote."""
    return {**state, "scale_stride": np.ones(1, np.int64), "vote_temperature": np.zeros(1)}


def from_arrays(state: State) -> PartMixture:
    """Raises ValueError or KeyError if the state is damaged."""
    start, stop = read_array(state, "steps", np.int64, (2,), FINEST_SCALE, COARSEST_SCALE + 1).tolist()
    stride = read_array(state, "scale_stride", np.int64, (1,), 1, FEW_SHOT_SCALE_STRIDE).item()
    scales = range(start, stop, stride)
    require(len(scales) > 1, "steps")
    vote_temperature = read_array(state, "vote_temperature", np.float64, (1,), 0).item()
    boxes = read_array(state, "boxes", np.int64, (None, 2), 1, MAX_BOX_SIDE).tolist()
    require(0 < len(boxes) <= MAX_COMPONENTS, "boxes")
    channels = read_array(state, "channels", np.int64, (1,), 1, _MAX_CHANNELS).item()
    usual_scale = read_array(state, "usual_step", np.int64, (1,), FINEST_SCALE, COARSEST_SCALE).item()
    components = []
    for number, (rows, columns) in enumerate(boxes):
        anchors = read_array(state, f"{number}.anchors", np.int64, (None, 2), 0, 2 * MAX_BOX_SIDE + PART_SIDE)
        require(len(anchors) <= MAX_PARTS, "anchors")
        geometry = ComponentGeometry((rows, columns), hog.BRIGHTNESS + channels, usual_scale, anchors)
        components.append(_read_component(state, number, geometry))
    require(len({len(component.stages) for component in components}) == 1, "stages")
    initial, inherited, objects = read_array(state, "objects", np.int64, (3,), 0).tolist()
    return PartMixture(tuple(components), scales, initial, inherited, objects, vote_temperature)


def _read_component(state: State, number: int, geometry: ComponentGeometry) -> MixtureComponent:
    stages = [_read_svm(state, f"{number}.0", geometry.root_size)]
    if len(geometry.anchors):
        stages.append(_read_svm(state, f"{number}.1", geometry.size))
        quadratic_costs = geometry.filters(stages[1].weights).deformation[:, :2]
        require((quadratic_costs > MIN_DEFORMATION / 2).all(), "deformation costs")
    regressors = box_prediction.regressor_count(geometry)
    box_weights = read_array(state, f"{number}.box", np.float32, (regressors, 4))
    return MixtureComponent(geometry, tuple(stages), box_weights)


def _read_svm(state: State, prefix: str, size: int) -> LinearSvm:
    count = len(read_array(state, f"{prefix}.labels", np.float64, (None,), -1, 1))
    columns = [
        read_array(state, f"{prefix}.{name}", empty.dtype, (count, *empty.shape[1:]), high=2**62)
        for name, empty in zip(_EXAMPLE_ARRAYS, ExampleCache.empty(size), strict=True)
    ]
    weights = read_array(state, f"{prefix}.weights", np.float32, (size,))
    prior = read_array(state, f"{prefix}.prior", np.float32, (size,))
    return LinearSvm(weights, prior, ExampleCache(*columns))
