"""The pretrained detector as the loop sees it. torch is imported only once it is used."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from napari_activeloc.boxes import Detections
from napari_activeloc.core.errors import DetectorUnavailableError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.detectors.base import Detector, DetectorSettings, Lesson, ManyClassDetector
from napari_activeloc.detectors.common.shell import DetectorShell
from napari_activeloc.detectors.common.stored import State
from napari_activeloc.detectors.pretrained import download
from napari_activeloc.detectors.pretrained.settings import PretrainedSettings

if TYPE_CHECKING:
    from napari_activeloc.detectors.pretrained.format_1 import Format1Network
    from napari_activeloc.detectors.pretrained.model import CenterNet
    from napari_activeloc.detectors.pretrained.scanning import CellMaps

AnyNetwork: TypeAlias = "CenterNet | Format1Network"

_CPU_BUILDS = "https://download.pytorch.org/whl/cpu"
_load_failures: list[str] = []
"""An import that has failed is not tried again: it may have left torch half loaded."""


class Pretrained(DetectorShell[PretrainedSettings, AnyNetwork], ManyClassDetector):
    """CenterNet on a pretrained backbone. The package's docstring gives the method."""

    title = "Pretrained network"
    suits = "Suits crowded or irregular cells, and photographs, but takes about ten seconds for each frame."
    Settings = PretrainedSettings
    state_version = 3

    @classmethod
    def unavailable(cls) -> str | None:
        if find_spec("torch") and find_spec("huggingface_hub"):
            return _load_failures[0] if _load_failures else None
        # On Linux, PyPI's torch would bring gigabytes of CUDA.
        source = f" --extra-index-url {_CPU_BUILDS}" if sys.platform == "linux" else ""
        return (
            "The network, which finds hard objects better, needs more packages. In napari's Python "
            f"environment, run `pip install torch transformers{source}`, then restart napari."
        )

    @classmethod
    def load_torch(cls) -> None:
        """Raises `DetectorUnavailableError` if it is missing, or is installed and will not load."""
        if cls.unavailable() is None:
            try:
                import_module("torch")
            except Exception as error:  # a broken install raises nearly anything, on Windows an OSError
                _load_failures.append(
                    f"The network cannot run, because torch does not load ({error!s:.200})."
                )
        if reason := cls.unavailable():
            raise DetectorUnavailableError(reason)

    @classmethod
    def download_notice(cls, settings: DetectorSettings) -> str | None:
        return download.notice(PretrainedSettings.model_validate(settings.model_dump()).backbone)

    @classmethod
    def upgrade_state(cls, state: Mapping[str, np.ndarray], version: int) -> Mapping[str, np.ndarray]:
        """Version 1 stays as it is until it learns again: see `format_1`. Version 2 had one class."""
        if version not in (1, 2):
            return super().upgrade_state(state, version)
        return {**state, "kinds": np.zeros(1, np.int64)}

    def for_kind(self, kind: int) -> Self | None:
        if kind not in self._kinds:
            return None
        view = copy(self)
        view.kind = kind
        return view

    def with_kinds(self, new_by_old: Mapping[int, int]) -> Self:
        from napari_activeloc.detectors.pretrained import format_1, head

        if self._kinds == (0,) and new_by_old == {0: 0}:
            return self
        network = self._model.first if isinstance(self._model, format_1.Format1Network) else self._model
        assert network is not None
        weights = head.with_classes(network.weights, [self._kinds.index(kind) for kind in new_by_old])
        renumbered = type(self)(self._settings, self._seed)
        renumbered._model = replace(network, weights=weights, kinds=tuple(new_by_old.values()))
        return renumbered

    def shares_model_with(self, other: Detector) -> bool:
        return isinstance(other, Pretrained) and other._model is self._model

    @property
    def _kinds(self) -> tuple[int, ...]:
        return () if self._model is None else getattr(self._model, "kinds", (0,))

    def _scan(self, model: AnyNetwork, image: np.ndarray) -> CellMaps:
        from napari_activeloc.detectors.pretrained import format_1, scanning

        if isinstance(model, format_1.Format1Network):
            return model.scan(image)
        return scanning.scan_image(model, image).of_class(model.kinds.index(self.kind))

    def _train(
        self,
        model: AnyNetwork | None,
        lessons: Sequence[Lesson],
        earlier: Sequence[Lesson],
        progress: Progress,
    ) -> AnyNetwork | None:
        self.load_torch()
        from napari_activeloc.detectors.pretrained import format_1, training

        if isinstance(model, format_1.Format1Network):
            model = model.first
        if model is None:
            downloading = 0.3 if self.download_notice(self._settings) else 0
            backbone = download.weights_file(self._settings.backbone, portion(progress, 0, downloading))
            progress = portion(progress, downloading, 1)
            lessons = [*lessons, *earlier]
            earlier = []
            model = training.untrained_network(backbone, lessons, self._seed)
            if model is None:
                return None
        effort = self._settings.effort
        return training.train(model, lessons, earlier, effort, self._seed, progress)

    def _detect(self, model: AnyNetwork, image: np.ndarray) -> Detections:
        from napari_activeloc.detectors.pretrained import decoding, format_1

        if isinstance(model, format_1.Format1Network):
            return model.detect(image)
        return decoding.decode(self._scan(model, image), model.cell, image)

    def _boxes_at(self, model: AnyNetwork, image: np.ndarray, point: np.ndarray) -> Detections:
        from napari_activeloc.detectors.pretrained import decoding, format_1

        network = model.first if isinstance(model, format_1.Format1Network) else model
        return decoding.boxes_at(self._scan(model, image), image, point, network.typical_side * network.cell)

    def _confidence(self, model: AnyNetwork, image: np.ndarray) -> np.ndarray:
        return self._scan(model, image).scores.copy()

    def _to_arrays(self, model: AnyNetwork, shareable: bool) -> dict[str, np.ndarray]:
        from napari_activeloc.detectors.pretrained import format_1

        return dict(model.state) if isinstance(model, format_1.Format1Network) else model.to_arrays(shareable)

    def _from_arrays(self, state: State) -> AnyNetwork:
        self.load_torch()
        from napari_activeloc.detectors.pretrained import format_1, model

        backbone = self._settings.backbone
        is_format_1 = format_1.is_format_1(state)
        if backbone == download.CONVNEXT_ATTO and (is_format_1 or model.has_frozen_backbone(state)):
            # Settings that name no backbone meant ResNet-18 in release 0.1, and its networks go on with that.
            backbone = download.RESNET_18
        network_class = format_1.Format1Network if is_format_1 else model.CenterNet
        return network_class.from_arrays(state, download.weights_file(backbone, silent))
