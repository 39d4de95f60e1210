"""Trained models, and the file in which they travel: safetensors, which holds numbers and no code."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field
from safetensors import SafetensorError

from napari_activeloc.core.costs import Costs
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.detectors import Detector, detector_class
from napari_activeloc.images import Layout
from napari_activeloc.inference.calibration import HeldOutScores
from napari_activeloc.inference.tiling import Tiling
from napari_activeloc.settings import Score, Settings

MAX_FILE_BYTES = 2**31
_ABOUT = "about"


@dataclass(frozen=True, eq=False)
class Model:
    """One class's detector, with what it takes to feed it and to judge its scores."""

    tag: str
    """Equal tags mean equal detections."""
    detector: Detector
    channels: int
    tiling: Tiling
    trials: tuple[HeldOutScores, ...]


class _ClassEntry(BaseModel):
    label: str
    tag: str
    channels: int = Field(ge=1, le=1000)
    largest: float = Field(ge=0, le=1e7)
    trials: list[HeldOutScores]
    own_threshold: Score | None


class _About(BaseModel):
    format: Literal[1]
    settings: Settings
    costs: Costs
    layout: Layout
    classes: list[_ClassEntry] = Field(min_length=1)


@dataclass(frozen=True)
class ModelSet:
    """The models of a project's classes, and the settings under which they propose."""

    settings: Settings
    costs: Costs
    models: Mapping[str, Model]
    own_thresholds: Mapping[str, float]
    layout: Layout = field(default_factory=Layout)
    """How new images are cut into frames."""

    def without_paths(self) -> ModelSet:
        parameters = {self.settings.detector: self.settings.detector_settings().without_paths().model_dump()}
        return replace(self, settings=self.settings.model_copy(update={"parameters": parameters}))

    def to_bytes(self, shareable: bool = True) -> bytes:
        entries = []
        arrays: dict[str, np.ndarray] = {}
        for number, (label, model) in enumerate(self.models.items()):
            entries.append(
                _ClassEntry(
                    label=label,
                    tag="" if shareable else model.tag,
                    channels=model.channels,
                    largest=model.tiling.largest,
                    trials=list(model.trials),
                    own_threshold=self.own_thresholds.get(label),
                )
            )
            state = model.detector.state(shareable)
            arrays |= {f"{number}/{name}": np.asarray(array, order="C") for name, array in state.items()}
        # Every parameter is written out, so that a later release's defaults cannot change the model.
        parameters = {self.settings.detector: self.settings.detector_settings().model_dump(mode="json")}
        settings = self.settings.model_copy(update={"parameters": parameters, "own_thresholds": {}})
        about = _About(format=1, settings=settings, costs=self.costs, layout=self.layout, classes=entries)
        return safetensors.numpy.save(
            arrays | {_ABOUT: np.frombuffer(about.model_dump_json().encode(), np.uint8)}
        )

    @classmethod
    def from_bytes(cls, data: bytes, source: str = "The model") -> ModelSet:
        try:
            arrays = safetensors.numpy.load(data)
            about = _About.model_validate_json(arrays[_ABOUT].tobytes())
            settings, models = about.settings, {}
            kind = detector_class(settings.detector)
            if reason := kind.unavailable():
                raise ActiveLocError(reason)
            digest = hashlib.sha256(data).hexdigest()[:16]
            for number, entry in enumerate(about.classes):
                prefix = f"{number}/"
                state = {
                    name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)
                }
                detector = kind.restore(settings.detector_settings(), settings.seed, state)
                tag = entry.tag or f"{digest}/{number}"
                models[entry.label] = Model(
                    tag, detector, entry.channels, Tiling(entry.largest), tuple(entry.trials)
                )
        except (SafetensorError, ValueError, LookupError, TypeError) as error:
            raise ActiveLocError(
                f"{source} is not an ActiveLoc model, or is damaged or too new ({error!s:.200})."
            ) from error
        own = {entry.label: entry.own_threshold for entry in about.classes if entry.own_threshold is not None}
        return cls(settings, about.costs, models, own, about.layout)

    @classmethod
    def read(cls, path: Path) -> ModelSet:
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise ActiveLocError(f"{path} is too large to be an ActiveLoc model.")
            return cls.from_bytes(path.read_bytes(), str(path))
        except OSError as error:
            raise ActiveLocError(f"Cannot read {path}: {error.strerror}.") from error
