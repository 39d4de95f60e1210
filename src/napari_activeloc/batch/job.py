"""What a worker is given once, and what it does with each run of frames or tiles."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_activeloc.boxes import Box, Detections, as_edges, box_of_bounds
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.images import FrameKey, reopen_frames
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.model_file import decode_models
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.inference.slides import TileTask, scan_tile

_CHUNK_TILES = 2
"""Guessed. A tile takes about a second, so few are needed to outweigh the cost of scheduling."""


class Outcome(NamedTuple):
    """What was found in one frame, or in one tile of a slide, in plain values."""

    frame: int
    boxes: list[list[Any]]
    """Rows of four edges, label and score, and in a z stack z_min and z_max."""
    problem: str | None = None
    tile: TileTask | None = None
    """If there is one, the boxes are its candidates, with no threshold."""


class TileChunk(NamedTuple):
    """Tiles of one slide."""

    frame: int
    key: FrameKey
    tasks: Sequence[TileTask]


Chunk = list[tuple[int, FrameKey]] | TileChunk
"""One task of a worker: frames, each as its number and its key, or else tiles."""


def tile_chunks(frame: int, key: FrameKey, tasks: Sequence[TileTask]) -> Iterator[TileChunk]:
    for start in range(0, len(tasks), _CHUNK_TILES):
        yield TileChunk(frame, key, tasks[start : start + _CHUNK_TILES])


def predicted_box(row: Sequence[Any]) -> Box:
    """From a row of an outcome."""
    return replace(box_of_bounds([*row[:4], *row[6:]], row[4], row[5]), origin="predicted")


def candidates_of(rows: Sequence[Sequence[Any]]) -> Detections:
    """From the boxes of a tile's outcome."""
    return Detections(as_edges([row[:4] for row in rows]), np.array([row[5] for row in rows], float))


class Job:
    """A model file and a source of images. Both are opened on first use, in the process that runs it."""

    def __init__(self, model: bytes, source_spec: dict[str, Any], array: Any = None) -> None:
        """`array` holds the images, where they are no files."""
        self._model = model
        self._array = array
        self._source_spec = source_spec

    @property
    def digest(self) -> str:
        """Equal for jobs that do the same to a frame."""
        return hashlib.sha256(self._model + json.dumps(self._source_spec["layout"]).encode()).hexdigest()

    @property
    def reads_array(self) -> bool:
        return self._array is not None

    def run(self, chunk: Chunk) -> list[Outcome]:
        """Frames go by their keys too, since a worker may see files that came or went meanwhile."""
        if isinstance(chunk, TileChunk):
            return [self._outcome(chunk.frame, chunk.key, task) for task in chunk.tasks]
        return [self._outcome(number, key, None) for number, key in chunk]

    def _outcome(self, number: int, key: FrameKey, tile: TileTask | None) -> Outcome:
        try:
            frame = self._predictor.frames.find(key)
            if frame is None:
                raise UnreadableImageError(f"Cannot read {key.file}. A worker cannot find it.")
            if tile is None:
                boxes = self._predictor.propose(self._models, frame)
            else:
                found = scan_tile(self._predictor, self._models.models[tile.label], frame, tile.core)
                boxes = self._models.calibrations[tile.label].calibrate(found).found.boxes(tile.label)
        except UnreadableImageError as error:
            return Outcome(number, [], str(error), tile)
        return Outcome(
            number, [[*box.edges, box.label, box.score, *(box.z_extent or ())] for box in boxes], None, tile
        )

    def close(self) -> None:
        if "_predictor" in vars(self):
            self._predictor.frames.close()

    @cached_property
    def _models(self) -> ModelSet:
        return decode_models(self._model)

    @cached_property
    def _predictor(self) -> Predictor:
        frames = reopen_frames(self._source_spec | {"relative": None}, Path(), self._array)
        return Predictor(frames, self._models.settings.channels)
