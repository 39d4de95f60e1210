"""One batch run, from a model and images to a file of boxes."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_activeloc import formats
from napari_activeloc.batch.job import (
    Chunk,
    Job,
    Outcome,
    TileChunk,
    candidates_of,
    predicted_box,
    tile_chunks,
)
from napari_activeloc.batch.journal import Journal, open_journal
from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError, UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.core.scan import ScanUnit
from napari_activeloc.core.work import NO_WORK
from napari_activeloc.images import Frames, Layout, open_frames
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.model_file import encode_models
from napari_activeloc.inference.predictor import Predictor, is_slide
from napari_activeloc.inference.proposals import filter_proposals
from napari_activeloc.project import Project
from napari_activeloc.scan.frame_scan import UnitResults
from napari_activeloc.scan.units import join_units, units_of

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]

_CHUNK_FRAMES = 8
"""Frames in one worker's task. Guessed: more cost less to schedule, and fewer share out more evenly."""
_CHUNK_FRAMES_IN_SEQUENCE = 64
"""Guessed. Larger, because the neighbouring frames at each end of a chunk are detected in twice."""
_DETECTING_SHARE = 0.98
"""Of the progress bar. The rest is for writing the file."""


@dataclass(frozen=True)
class _ClusterOptions:
    """Where a run's work is done: in this process, by new local workers, or on a running cluster."""

    workers: int
    scheduler: str | None
    tls_files: dict[str, Path]

    def __post_init__(self) -> None:
        if self.tls_files and not self.scheduler:
            raise ActiveLocError("TLS keys are for a cluster that is already running. Give --scheduler too.")
        if self.uses_dask and not find_spec("distributed"):
            raise ActiveLocError("Workers need Dask. Run: pip install 'dask[distributed]' cryptography")

    @property
    def uses_dask(self) -> bool:
        return bool(self.workers or self.scheduler)

    def connection(self) -> AbstractContextManager[Client]:
        from napari_activeloc.batch import cluster  # Dask's scheduler is an optional dependency

        if self.scheduler:
            return cluster.remote_client(self.scheduler, self.tls_files)
        return cluster.local_client(self.workers)


def detect_all(
    model: PathLike,
    images: Any,
    out: PathLike,
    format: str | None = None,
    *,
    layout: Layout | None = None,
    workers: int = 0,
    scheduler: str | None = None,
    tls_ca_file: PathLike | None = None,
    tls_cert: PathLike | None = None,
    tls_key: PathLike | None = None,
    progress: Progress = silent,
) -> list[str]:
    """Write the boxes that a project or model file finds in image files. Returns why any could not be read.

    The same call resumes a run that was stopped. Images are cut into frames as the project's were, except
    for the fields that `layout` sets. The `tls_` arguments are PEM files, for a `tls://` scheduler.
    """
    out = Path(out).expanduser().absolute()
    format = formats.format_for(out, format).name
    tls_arguments = {"tls_ca_file": tls_ca_file, "tls_client_cert": tls_cert, "tls_client_key": tls_key}
    tls_files = {name: Path(path).expanduser() for name, path in tls_arguments.items() if path}
    options = _ClusterOptions(workers, scheduler, tls_files)

    preparing = portion(progress, 0, 0)
    models = Project.read_models(model, preparing)
    labels = list(models.models)
    overrides = layout.model_dump(exclude_unset=True) if layout else {}
    layout = models.layout.model_copy(update=overrides)
    journal_path = out.with_name(f"{out.name}.progress")
    with ExitStack() as resources:
        frames = resources.enter_context(open_frames(images, layout, preparing))
        if frames.root is None:
            raise ActiveLocError("A batch run reads files. For an array, use Project.detect.")
        job = resources.enter_context(closing(Job(encode_models(models), frames.source_spec(out.parent))))
        journal = resources.enter_context(open_journal(journal_path, frames, job.digest))
        run = _Run(frames, models, journal)
        problems = run.fill_journal(job, options, portion(progress, 0, _DETECTING_SHARE))
        writing = portion(progress, _DETECTING_SHARE, 1)
        formats.write(out, format, frames, labels, run.predictions(), progress=writing, pictures="none")
    if not problems:
        journal_path.unlink()
    return problems


def predict_with_workers(project: Project, workers: int, progress: Progress = silent) -> None:
    """`project.predict`, with the tiles of slides shared among new processes. The result is the same."""
    if not isinstance(workers, int) or workers < 1:
        raise ActiveLocError(f"The number of workers must be a whole number from 1, not {workers!r}.")
    options = _ClusterOptions(workers, None, {})
    frames = project.frames
    array = project.images.source if frames.root is None else None
    with ExitStack() as resources:
        connect = cache(lambda: resources.enter_context(options.connection()))  # not before the first slide

        def scan_tiles(
            models: ModelSet, tasks: Sequence[ScanUnit], while_waiting: Callable[[], None]
        ) -> UnitResults:
            from napari_activeloc.batch import cluster

            job = Job(encode_models(models), frames.source_spec(project.path.parent), array)
            frame = tasks[0].frame
            chunks = tile_chunks(frame, frames.key(frame), tasks)
            with closing(cluster.detect_chunks(connect(), job, chunks, while_waiting)) as results:
                for outcome in chain.from_iterable(results):
                    if outcome.problem:
                        raise UnreadableImageError(outcome.problem)
                    assert outcome.tile is not None
                    yield outcome.tile, candidates_of(outcome.boxes)

        project.predict(progress, scan_tiles=scan_tiles)


class _Run:
    """The frames of one batch run, and what its journal holds of them."""

    def __init__(self, frames: Frames, models: ModelSet, journal: Journal) -> None:
        self._frames = frames
        self._models = models
        self._journal = journal
        self._predictor = Predictor(frames, models.settings.channels)
        self._tile_counts: dict[int, int] = {}
        self._done = 0.0
        """In frames. A slide's tiles are shares of one."""

    def fill_journal(self, job: Job, options: _ClusterOptions, progress: Progress) -> list[str]:
        """Detect in all that the journal lacks. Returns why any frames could not be read, in their order."""
        waiting = [frame for frame in range(len(self._frames)) if self._journal.boxes(frame) is None]
        self._done = len(self._frames) - len(waiting)
        logger.info("Detecting in %d frames; %d are done from an earlier run.", len(waiting), self._done)
        if not waiting:
            return []

        def report_progress() -> None:
            progress(min(self._done / len(self._frames), 1))

        problems: dict[int, str] = {}
        with closing(_detect(job, self._chunks(waiting), options, report_progress)) as results:
            for outcomes in results:
                self._journal.add(outcomes)
                problems |= {outcome.frame: outcome.problem for outcome in outcomes if outcome.problem}
                self._done += sum(1 / self._tile_counts.get(outcome.frame, 1) for outcome in outcomes)
                logger.debug("%d of %d frames are done.", self._done, len(self._frames))
                report_progress()
        return [problems[frame] for frame in sorted(problems)]

    def predictions(self) -> Iterator[formats.FrameBoxes]:
        labels = frozenset(self._models.models)
        for frame in range(len(self._frames)):
            boxes = self._slide_boxes(frame) if frame in self._tile_counts else self._frame_boxes(frame)
            if boxes is not None:
                yield formats.FrameBoxes(frame, boxes, frozenset(), labels)

    def _chunks(self, waiting: list[int]) -> Iterator[Chunk]:
        for are_slides, run in groupby(waiting, self._is_slide):
            for first in run:
                if are_slides:
                    yield from self._tile_chunks(first)
                    continue
                in_long_sequence = len(self._frames.sequence(first)) > _CHUNK_FRAMES_IN_SEQUENCE
                length = _CHUNK_FRAMES_IN_SEQUENCE if in_long_sequence else _CHUNK_FRAMES
                yield [(frame, self._frames.key(frame)) for frame in [first, *islice(run, length - 1)]]

    def _is_slide(self, frame: int) -> bool:
        try:
            return is_slide(self._frames, frame)
        except UnreadableImageError:  # its worker reports that
            return False

    def _tile_chunks(self, frame: int) -> Iterator[TileChunk]:
        tasks = units_of(self._predictor, self._models, frame)
        waiting = [task for task in tasks if self._journal.boxes(frame, task) is None]
        self._tile_counts[frame] = len(tasks)
        self._done += 1 - len(waiting) / len(tasks)
        return tile_chunks(frame, self._frames.key(frame), waiting)

    def _frame_boxes(self, frame: int) -> list[Box] | None:
        rows = self._journal.boxes(frame)
        return None if rows is None else [predicted_box(row) for row in rows]

    def _slide_boxes(self, frame: int) -> list[Box] | None:
        """None unless every tile is done."""
        tasks = units_of(self._predictor, self._models, frame)
        found = []
        for task in tasks:
            rows = self._journal.boxes(frame, task)
            if rows is None:
                return None
            found.append((task, candidates_of(rows)))
        return filter_proposals(join_units(self._models, found), NO_WORK, self._models.overlapping_classes)


def _detect(
    job: Job, chunks: Iterator[Chunk], options: _ClusterOptions, while_waiting: Callable[[], None]
) -> Generator[list[Outcome]]:
    if not options.uses_dask:
        for chunk in chunks:
            # Frames go one at a time, so that a stopped run loses at most one.
            yield from map(job.run, [chunk] if isinstance(chunk, TileChunk) else [[frame] for frame in chunk])
        return

    from napari_activeloc.batch import cluster

    with options.connection() as client:
        yield from cluster.detect_chunks(client, job, chunks, while_waiting)
