"""Trained models: of one detector, of one class, and of a whole project."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial

from napari_activeloc.core.costs import Costs
from napari_activeloc.crops.figure_scorer import FigureScorer
from napari_activeloc.crops.scorer import Scorer
from napari_activeloc.detectors import Detector
from napari_activeloc.detectors.base import ManyClassDetector
from napari_activeloc.images import Layout
from napari_activeloc.inference.calibration import HeldOutScores
from napari_activeloc.inference.preparation import Preparation
from napari_activeloc.inference.proposals import ClassPairs
from napari_activeloc.inference.threshold import ScoreCalibration
from napari_activeloc.inference.tiling import Tiling
from napari_activeloc.settings import Settings, ThresholdModel


@dataclass(frozen=True, eq=False)
class Model:
    """One detector trained on one class, with what it takes to feed it and to calibrate its scores."""

    tag: str
    """Equal tags mean equal detections."""
    detector_name: str
    detector: Detector
    preparation: Preparation
    tiling: Tiling
    held_out: tuple[HeldOutScores, ...]

    def for_kind(self, kind: int) -> Model | None:
        """Of a model that may serve several classes: as it detects one. None if it does not know that one."""
        if not isinstance(self.detector, ManyClassDetector):
            return None if kind else self
        detector = self.detector.for_kind(kind)
        if detector is None:
            return None
        return replace(self, tag=f"{self.tag}/{kind}" if kind else self.tag, detector=detector)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """What proposes for one class: one model, or two whose candidates are fused."""

    members: tuple[Model, ...]
    weights: tuple[float, ...]
    held_out: tuple[HeldOutScores, ...]
    """Of the members together, after the scorer."""
    scorer: Scorer | None = None
    reserve: Model | None = None
    """The forest, where the network proposes alone. It takes over wherever the network cannot run."""
    figure_scorer: FigureScorer | None = None
    """In the place of `scorer`, for the starter for mitoses on slides."""

    @classmethod
    def of(cls, model: Model) -> Ensemble:
        return cls((model,), (1.0,), model.held_out)

    @property
    def leader(self) -> Model:
        """The member with the most weight. It alone answers clicks and draws the confidence map."""
        return self.members[self.weights.index(max(self.weights))]

    @property
    def detectors(self) -> tuple[str, ...]:
        return tuple(model.detector_name for model in self.members)

    def model_of(self, detector_name: str) -> Model | None:
        models = (*self.members, self.reserve)
        return next((each for each in models if each and each.detector_name == detector_name), None)

    def calibration(self, model: ThresholdModel, costs: Costs, fixed: float) -> ScoreCalibration:
        return self._fit(model, costs, fixed)

    @cached_property
    def _fit(self) -> Callable[[ThresholdModel, Costs, float], ScoreCalibration]:
        return lru_cache(2)(partial(ScoreCalibration.fit, self.held_out))


@dataclass(frozen=True)
class ModelSet:
    """The models of a project's classes, and the settings under which they propose."""

    settings: Settings
    costs: Costs
    models: Mapping[str, Ensemble]
    """By class. Only classes that have one appear."""
    own_thresholds: Mapping[str, float] = field(default_factory=dict)
    layout: Layout = field(default_factory=Layout)
    """How new images are cut into frames."""
    overlapping_classes: ClassPairs = frozenset()

    @cached_property
    def calibrations(self) -> dict[str, ScoreCalibration]:
        calibrations = {}
        for label, ensemble in self.models.items():
            own = self.own_thresholds.get(label)
            if own is None:
                threshold_model = self.settings.threshold
                fixed = self.settings.fixed_threshold
            else:
                threshold_model = "fixed"
                fixed = own
            calibrations[label] = ensemble.calibration(threshold_model, self.costs, fixed)
        return calibrations
