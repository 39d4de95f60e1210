"""One batch run, from a model and images to a file of boxes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from napari_activeloc import formats
from napari_activeloc.batch.job import Job
from napari_activeloc.batch.journal import Journal, open_journal
from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.images import FrameKey, Frames, Layout, open_frames
from napari_activeloc.project import Project

_RUN = 8
_RUN_IN_SEQUENCE = 64
"""Frames in one piece of work. In a sequence, the neighbours at its ends are looked at twice."""


def detect_all(
    model: str | os.PathLike[str],
    images: Any,
    out: str | os.PathLike[str],
    format: str | None = None,
    *,
    layout: Layout | None = None,
    workers: int = 0,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> list[str]:
    """Write the boxes that a project or model file finds in image files. Returns why any could not be read.

    The same call resumes a run that was stopped. Images are cut into frames as the project's were.
    """
    out = Path(out).expanduser().absolute()
    format = formats.format_for(out, format).name
    if (workers or scheduler) and not find_spec("distributed"):
        raise ActiveLocError("Workers need Dask. Run: pip install 'dask[distributed]' cryptography")
    models = Project.read_models(model, portion(progress, 0, 0))
    notes, problems = out.with_name(f"{out.name}.progress"), dict[int, str]()
    layout = models.layout.model_copy(update=(layout or Layout()).model_dump(exclude_unset=True))
    with ExitStack() as resources:
        frames = resources.enter_context(open_frames(images, layout, portion(progress, 0, 0)))
        if frames.root is None:
            raise ActiveLocError("A batch run reads files. For an array, use Project.detect.")
        job = resources.enter_context(closing(Job(models.to_bytes(), frames.source_spec(out.parent))))
        journal = resources.enter_context(open_journal(notes, frames, job.digest))
        waiting = [frame for frame in range(len(frames)) if journal.boxes(frame) is None]
        done, runs = len(frames) - len(waiting), _runs(frames, waiting)
        if (workers or scheduler) and waiting:
            from napari_activeloc.batch import cluster

            client = resources.enter_context(cluster.connected(workers, scheduler))
            results = resources.enter_context(closing(cluster.outcomes_from(client, job, runs)))
        else:
            results = (job.run([frame]) for run in runs for frame in run)
        for outcomes in results:
            journal.add(outcomes)
            problems |= {frame: problem for frame, _, problem in outcomes if problem}
            progress(0.98 * (done := done + len(outcomes)) / len(frames))
        found = _found(journal, len(frames), frozenset(models.models))
        formats.write(out, format, frames, list(models.models), found, progress=portion(progress, 0.98, 1))
    if not problems:
        notes.unlink()
    return [problems[frame] for frame in sorted(problems)]


def _runs(frames: Frames, waiting: list[int]) -> Iterator[list[tuple[int, FrameKey]]]:
    left = iter(waiting)
    for first in left:
        length = _RUN_IN_SEQUENCE if len(frames.sequence(first)) > _RUN_IN_SEQUENCE else _RUN
        yield [(frame, frames.key(frame)) for frame in (first, *islice(left, length - 1))]


def _found(journal: Journal, count: int, labels: frozenset[str]) -> Iterator[formats.FrameBoxes]:
    for frame in range(count):
        if (rows := journal.boxes(frame)) is not None:
            yield formats.FrameBoxes(
                frame, [Box(*row, origin="predicted") for row in rows], frozenset(), labels
            )
