"""The pretrained detector as the loop sees it. torch is imported only once it is used."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Self

import numpy as np

from napari_activeloc.boxes import Detections
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.detectors.base import Detector, DetectorSettings, Lesson
from napari_activeloc.detectors.pretrained import download
from napari_activeloc.detectors.pretrained.settings import PretrainedSettings

if TYPE_CHECKING:
    from napari_activeloc.detectors.pretrained.model import Model


class Pretrained(Detector):
    title = "Pretrained network"
    suits = "The most accurate on crowded cells and on photographs, but takes a few seconds for each frame."
    Settings = PretrainedSettings

    def __init__(self, settings: DetectorSettings, seed: int) -> None:
        self._settings = PretrainedSettings.model_validate(settings.model_dump())
        self._seed = seed
        self._model: Model | None = None

    @classmethod
    def unavailable(cls) -> str | None:
        if find_spec("torch") and find_spec("huggingface_hub"):
            return None
        return (
            "The pretrained detector needs two more packages. In napari's Python environment, run "
            "`pip install torch huggingface-hub`, then restart napari."
        )

    @classmethod
    def download_notice(cls, settings: DetectorSettings) -> str | None:
        return download.notice(PretrainedSettings.model_validate(settings.model_dump()).backbone)

    def learn(self, lessons: Sequence[Lesson], earlier: Sequence[Lesson], progress: Progress) -> Self:
        from napari_activeloc.detectors.pretrained.training import taught

        start = 0.5 if self.download_notice(self._settings) else 0
        backbone = download.weights_file(self._settings.backbone, portion(progress, 0, start))
        learned, effort = type(self)(self._settings, self._seed), self._settings.effort
        learned._model = taught(
            self._model, backbone, lessons, earlier, effort, self._seed, portion(progress, start, 1)
        )
        return learned

    def detect(self, image: np.ndarray) -> Detections:
        return self._model.detect(image) if self._model else Detections.none()

    def boxes_at(self, image: np.ndarray, x: float, y: float) -> Detections:
        return self._model.around(image, np.array([x, y], float)) if self._model else Detections.none()

    def confidence(self, image: np.ndarray) -> np.ndarray:
        return (self._model.look(image)[0] if self._model else np.zeros((1, 1))).astype(np.float32)

    def state(self, shareable: bool = False) -> dict[str, np.ndarray]:
        return self._model.to_arrays() if self._model else {"blank": np.ones(1, bool)}

    @classmethod
    def restore(cls, settings: DetectorSettings, seed: int, state: Mapping[str, np.ndarray]) -> Self:
        from napari_activeloc.detectors.pretrained.model import Model

        restored = cls(settings, seed)
        if "blank" not in state:
            restored._model = Model.from_arrays(
                state, download.weights_file(restored._settings.backbone, silent)
            )
        return restored
