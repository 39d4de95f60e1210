"""The model: a mixture of deformable components (section 3.3)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from napari_activeloc.detectors.lsvm import hog
from napari_activeloc.detectors.lsvm.geometry import ComponentGeometry
from napari_activeloc.detectors.lsvm.pyramid import cell_size
from napari_activeloc.detectors.lsvm.svm import LinearSvm

LOG_ODDS_PER_MARGIN = 3.0
"""Scores are margins. This puts an SVM's -1 and +1 at probabilities of 5% and 95%. A guess."""


@dataclass(frozen=True)
class MixtureComponent:
    """One view of the object, such as a horse from the side. It also stands for its mirror image."""

    geometry: ComponentGeometry
    stages: tuple[LinearSvm, ...]
    """A root that scans every window, then (if there are parts) a root with parts for the best of them."""
    box_weights: np.ndarray
    """(features, 4): see `box_prediction`."""


@dataclass(frozen=True)
class PartMixture:
    """A trained model. Either all its components have parts, or none has."""

    components: tuple[MixtureComponent, ...]
    scales: range
    """Those at which objects are sought."""
    initial_objects: int
    """How many objects there were when the components were chosen."""
    inherited_objects: int = 0
    """Objects learned by the project that shared this model."""
    objects: int = 0
    """All that it has learned, the inherited ones included."""
    vote_temperature: float = 0.0
    """Overlapping hypotheses vote on a box with a weight of exp(score / this). At 0 the best one stands."""

    @property
    def geometries(self) -> list[ComponentGeometry]:
        return [component.geometry for component in self.components]

    @property
    def channels(self) -> int:
        return self.geometries[0].depth - hog.BRIGHTNESS

    @property
    def usual_scale(self) -> int:
        return self.geometries[0].usual_scale

    @property
    def usual_size(self) -> np.ndarray:
        """A typical object's width and height, in pixels."""
        return cell_size(self.usual_scale) * np.flip(self.geometries[0].box)

    @property
    def has_parts(self) -> bool:
        return len(self.components[0].stages) > 1

    @property
    def has_examples(self) -> bool:
        return any(len(component.stages[0].examples.labels) for component in self.components)

    def rescale(self, slope: float, offset: float) -> PartMixture:
        """A model that scores `slope` × this one's score + `offset`. It keeps no examples."""

        def rescale_stage(_: ComponentGeometry, svm: LinearSvm) -> LinearSvm:
            weights = np.float32(slope) * svm.weights
            weights[0] += offset
            return LinearSvm.without_examples(weights)

        return replace(self.map_stages(rescale_stage), vote_temperature=slope * self.vote_temperature)

    def map_stages(self, change: Callable[[ComponentGeometry, LinearSvm], LinearSvm]) -> PartMixture:
        components = []
        for component in self.components:
            stages = tuple(change(component.geometry, svm) for svm in component.stages)
            components.append(replace(component, stages=stages))
        return replace(self, components=tuple(components))

    def shrink_caches(self, max_bytes: int) -> PartMixture:
        """The same model, with examples of at most about `max_bytes` in all."""
        total_size = sum(len(svm.weights) for component in self.components for svm in component.stages)
        examples_each = max_bytes // total_size

        def shrink(geometry: ComponentGeometry, svm: LinearSvm) -> LinearSvm:
            size = len(svm.weights)
            return svm.shrink_cache(examples_each * size, geometry.regulariser(size))

        return self.map_stages(shrink)
