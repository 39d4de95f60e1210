"""What a worker is given once, and what it does with each run of frames."""

from __future__ import annotations

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.images import FrameKey, reopen_frames
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.predictor import Predictor, judges_of
from napari_activeloc.inference.threshold import ScoreCalibration


class Outcome(NamedTuple):
    """Of one frame, in plain values."""

    frame: int
    boxes: list[list[Any]]
    """Rows of four edges, label and score."""
    problem: str | None = None


class Job:
    def __init__(self, model: bytes, recipe: dict[str, Any]) -> None:
        self._model, self._recipe = model, recipe

    @property
    def digest(self) -> str:
        """Equal for jobs that do the same to a frame."""
        return hashlib.sha256(self._model + json.dumps(self._recipe["layout"]).encode()).hexdigest()

    @cached_property
    def _tools(self) -> tuple[Predictor, ModelSet, dict[str, ScoreCalibration]]:
        models = ModelSet.from_bytes(self._model)
        frames = reopen_frames(self._recipe | {"relative": None}, Path())
        return Predictor(frames, models.settings.channels), models, judges_of(models)

    def run(self, frames: list[tuple[int, FrameKey]]) -> list[Outcome]:
        """Frames go by their keys too, since a worker may see files that came or went meanwhile."""
        scanner, models, judges = self._tools
        outcomes = []
        for number, key in frames:
            try:
                if (frame := scanner.frames.find(key)) is None:
                    raise UnreadableImageError(f"Cannot read {key.file}. A worker cannot find it.")
                boxes = scanner.predict(models, judges, frame)
                outcomes.append(Outcome(number, [[*box.edges, box.label, box.score] for box in boxes]))
            except UnreadableImageError as error:
                outcomes.append(Outcome(number, [], str(error)))
        return outcomes

    def close(self) -> None:
        if "_tools" in vars(self):
            self._tools[0].frames.close()
