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

from napari_activeloc.boxes import Box, Detections, box_of_bounds
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.scan import ScanUnit
from napari_activeloc.core.work import NO_WORK
from napari_activeloc.images import FrameKey, reopen_frames
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.model_file import decode_models
from napari_activeloc.inference.neighbours import nothing_checked
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.inference.proposals import filter_proposals
from napari_activeloc.scan.units import scan_unit, scan_units, units_of

_CHUNK_TILES = 2
"""Guessed. A tile takes about a second, so few are needed to outweigh the cost of scheduling."""


class Outcome(NamedTuple):
    """What was found in one frame, or in one tile of a slide, in plain values."""

    frame: int
    boxes: list[list[Any]]
    """Rows of four edges, label and score, and in a z stack z_min and z_max."""
    problem: str | None = None
    tile: ScanUnit | None = None
    """If there is one, the rows are its candidates: four edges, the score and the finder's score."""


class TileChunk(NamedTuple):
    """Tiles of one slide."""

    frame: int
    key: FrameKey
    tasks: Sequence[ScanUnit]


Chunk = list[tuple[int, FrameKey]] | TileChunk
"""One task of a worker: frames, each as its number and its key, or else tiles."""


def tile_chunks(frame: int, key: FrameKey, tasks: Sequence[ScanUnit]) -> Iterator[TileChunk]:
    for start in range(0, len(tasks), _CHUNK_TILES):
        yield TileChunk(frame, key, tasks[start : start + _CHUNK_TILES])


def predicted_box(row: Sequence[Any]) -> Box:
    """From a row of an outcome."""
    return replace(box_of_bounds([*row[:4], *row[6:]], row[4], row[5]), origin="predicted")


def candidates_of(rows: Sequence[Sequence[Any]]) -> Detections:
    """From the boxes of a tile's outcome."""
    table = np.reshape(rows, (-1, 6))
    return Detections(table[:, :4], table[:, 4], finder_scores=table[:, 5])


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

    def _outcome(self, number: int, key: FrameKey, tile: ScanUnit | None) -> Outcome:
        try:
            frame = self._predictor.frames.find(key)
            if frame is None:
                raise UnreadableImageError(f"Cannot read {key.file}. A worker cannot find it.")
            rows = self._proposals(frame) if tile is None else self._candidates(tile._replace(frame=frame))
        except UnreadableImageError as error:
            return Outcome(number, [], str(error), tile)
        return Outcome(number, rows, None, tile)

    def _proposals(self, frame: int) -> list[list[Any]]:
        models = self._models
        units = units_of(self._predictor, models, frame)
        scans = scan_units(self._predictor, models, units, dict.fromkeys(models.models, nothing_checked))
        boxes = filter_proposals(scans, NO_WORK, models.overlapping_classes)
        return [[*box.edges, box.label, box.score, *(box.z_extent or ())] for box in boxes]

    def _candidates(self, tile: ScanUnit) -> list[list[Any]]:
        found = scan_unit(self._predictor, self._models, tile, None)
        finder_scores = found.scores if found.finder_scores is None else found.finder_scores
        return np.column_stack([found.edges, found.scores, finder_scores]).tolist()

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
