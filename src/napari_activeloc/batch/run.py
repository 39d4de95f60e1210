"""One batch run, from a model and images to a file of boxes."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from napari_activeloc import formats
from napari_activeloc.batch.job import Job, Outcome
from napari_activeloc.batch.journal import Journal, open_journal
from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.images import FrameKey, Frames, Layout, open_frames
from napari_activeloc.inference.model_file import encode_models
from napari_activeloc.project import Project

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
        problems = _fill_journal(journal, frames, job, options, portion(progress, 0, _DETECTING_SHARE))
        predictions = _predictions(journal, len(frames), frozenset(labels))
        formats.write(
            out, format, frames, labels, predictions, progress=portion(progress, _DETECTING_SHARE, 1)
        )
    if not problems:
        journal_path.unlink()
    return problems


def _fill_journal(
    journal: Journal, frames: Frames, job: Job, options: _ClusterOptions, progress: Progress
) -> list[str]:
    """Detect in the frames that the journal lacks. Returns why any could not be read, in their order."""
    waiting = [frame for frame in range(len(frames)) if journal.boxes(frame) is None]
    done = len(frames) - len(waiting)
    logger.info("Detecting in %d frames; %d are done from an earlier run.", len(waiting), done)
    if not waiting:
        return []

    def report_progress() -> None:
        progress(done / len(frames))

    problems: dict[int, str] = {}
    with closing(_detect(job, _chunks(frames, waiting), options, report_progress)) as results:
        for outcomes in results:
            journal.add(outcomes)
            problems |= {outcome.frame: outcome.problem for outcome in outcomes if outcome.problem}
            done += len(outcomes)
            logger.debug("%d of %d frames are done.", done, len(frames))
            report_progress()
    return [problems[frame] for frame in sorted(problems)]


def _detect(
    job: Job,
    chunks: Iterator[list[tuple[int, FrameKey]]],
    options: _ClusterOptions,
    while_waiting: Callable[[], None],
) -> Generator[list[Outcome]]:
    if not options.uses_dask:
        for chunk in chunks:
            for frame in chunk:  # one at a time, so that a stopped run loses at most one
                yield job.run([frame])
        return

    from napari_activeloc.batch import cluster  # Dask's scheduler is an optional dependency

    if options.scheduler:
        connection = cluster.remote_client(options.scheduler, options.tls_files)
    else:
        connection = cluster.local_client(options.workers)
    with connection as client:
        yield from cluster.detect_chunks(client, job, chunks, while_waiting)


def _chunks(frames: Frames, waiting: list[int]) -> Iterator[list[tuple[int, FrameKey]]]:
    remaining = iter(waiting)
    for first in remaining:
        in_long_sequence = len(frames.sequence(first)) > _CHUNK_FRAMES_IN_SEQUENCE
        length = _CHUNK_FRAMES_IN_SEQUENCE if in_long_sequence else _CHUNK_FRAMES
        members = [first, *islice(remaining, length - 1)]
        yield [(frame, frames.key(frame)) for frame in members]


def _predictions(journal: Journal, frame_count: int, labels: frozenset[str]) -> Iterator[formats.FrameBoxes]:
    for frame in range(frame_count):
        rows = journal.boxes(frame)
        if rows is not None:
            boxes = [Box(*row, origin="predicted") for row in rows]
            yield formats.FrameBoxes(frame, boxes, frozenset(), labels)
