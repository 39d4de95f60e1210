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
from napari_activeloc.inference.model_file import decode_models
from napari_activeloc.inference.predictor import Predictor


class Outcome(NamedTuple):
    """What was found in one frame, in plain values."""

    frame: int
    boxes: list[list[Any]]
    """Rows of four edges, label and score."""
    problem: str | None = None


class Job:
    """A model file and a source of images. Both are opened on first use, in the process that runs it."""

    def __init__(self, model: bytes, source_spec: dict[str, Any]) -> None:
        self._model = model
        self._source_spec = source_spec

    @property
    def digest(self) -> str:
        """Equal for jobs that do the same to a frame."""
        return hashlib.sha256(self._model + json.dumps(self._source_spec["layout"]).encode()).hexdigest()

    def run(self, frames: list[tuple[int, FrameKey]]) -> list[Outcome]:
        """Frames go by their keys too, since a worker may see files that came or went meanwhile."""
        outcomes = []
        for number, key in frames:
            try:
                frame = self._predictor.frames.find(key)
                if frame is None:
                    raise UnreadableImageError(f"Cannot read {key.file}. A worker cannot find it.")
                boxes = self._predictor.propose(self._models, frame)
                outcomes.append(Outcome(number, [[*box.edges, box.label, box.score] for box in boxes]))
            except UnreadableImageError as error:
                outcomes.append(Outcome(number, [], str(error)))
        return outcomes

    def close(self) -> None:
        if "_predictor" in vars(self):
            self._predictor.frames.close()

    @cached_property
    def _models(self) -> ModelSet:
        return decode_models(self._model)

    @cached_property
    def _predictor(self) -> Predictor:
        frames = reopen_frames(self._source_spec | {"relative": None}, Path())
        return Predictor(frames, self._models.settings.channels)
