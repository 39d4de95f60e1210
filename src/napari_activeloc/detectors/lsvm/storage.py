"""A model as named arrays, and back."""

from __future__ import annotations

import numpy as np

from napari_activeloc.detectors.common.stored import State, read_array, require
from napari_activeloc.detectors.lsvm import box_prediction, hog
from napari_activeloc.detectors.lsvm.layout import LEAST_STIFFNESS, PART, Layout
from napari_activeloc.detectors.lsvm.model import Component, Model
from napari_activeloc.detectors.lsvm.structure import COARSEST_STEP, FINEST_STEP, MOST_CELLS
from napari_activeloc.detectors.lsvm.svm import Examples, Svm

_MOST_COMPONENTS, _MOST_PARTS, _MOST_CHANNELS = 6, 12, 1000


def to_arrays(model: Model) -> dict[str, np.ndarray]:
    state = {
        "steps": np.array([model.steps.start, model.steps.stop], np.int64),
        "objects": np.array([model.built_from, model.inherited, model.objects], np.int64),
        "boxes": np.array([component.layout.box for component in model.components], np.int64),
        "channels": np.array([model.channels], np.int64),
        "usual_step": np.array([model.components[0].layout.usual_step], np.int64),
    }
    for number, component in enumerate(model.components):
        state |= {f"{number}.anchors": component.layout.anchors, f"{number}.box": component.box_weights}
        for stage, svm in enumerate(component.stages):
            parts = {"weights": svm.weights, "prior": svm.prior, **svm.examples._asdict()}
            state |= {f"{number}.{stage}.{name}": part for name, part in parts.items()}
    return state


def from_arrays(state: State) -> Model:
    first, end = read_array(state, "steps", np.int64, (2,), FINEST_STEP, COARSEST_STEP + 1).tolist()
    boxes = read_array(state, "boxes", np.int64, (None, 2), 1, MOST_CELLS).tolist()
    (channels,) = read_array(state, "channels", np.int64, (1,), 1, _MOST_CHANNELS).tolist()
    (usual_step,) = read_array(state, "usual_step", np.int64, (1,), FINEST_STEP, COARSEST_STEP).tolist()
    require(first + 1 < end and 0 < len(boxes) <= _MOST_COMPONENTS, "steps")
    components = []
    for number, (rows, columns) in enumerate(boxes):
        anchors = read_array(state, f"{number}.anchors", np.int64, (None, 2), 0, 2 * MOST_CELLS + PART)
        require(len(anchors) <= _MOST_PARTS, "anchors")
        layout = Layout((rows, columns), hog.BRIGHTNESS + channels, usual_step, anchors)
        sizes = dict.fromkeys([layout.root_size, layout.size])
        stages = tuple(_svm(state, f"{number}.{stage}", size) for stage, size in enumerate(sizes))
        require((layout.filters(stages[-1].weights).costs[:, :2] > LEAST_STIFFNESS / 2).all(), "springs")
        shape = box_prediction.feature_count(layout), 4
        components.append(Component(layout, stages, read_array(state, f"{number}.box", np.float32, shape)))
    require(len({len(component.stages) for component in components}) == 1, "stages")
    return Model(
        tuple(components), range(first, end), *read_array(state, "objects", np.int64, (3,), 0).tolist()
    )


def _svm(state: State, name: str, size: int) -> Svm:
    count = len(read_array(state, f"{name}.labels", np.float64, (None,), -1, 1))
    examples = (
        read_array(state, f"{name}.{part}", like.dtype, (count, *like.shape[1:]), high=2**62)
        for part, like in Examples.none(size)._asdict().items()
    )
    weights, prior = (
        read_array(state, f"{name}.{part}", np.float32, (size,)) for part in ("weights", "prior")
    )
    return Svm(weights, prior, Examples(*examples))
