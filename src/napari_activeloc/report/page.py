"""Gathering what the report says."""

from __future__ import annotations

import base64
import io
import os
import platform
from collections import Counter
from contextlib import suppress
from datetime import date
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2
from matplotlib.figure import Figure

from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.formats import atomic_file
from napari_activeloc.images.crops import as_picture, crop
from napari_activeloc.learning.query import evenly
from napari_activeloc.measure.tracks import FrameBox
from napari_activeloc.project import Project
from napari_activeloc.report import plots

_EXAMPLES = 8
_CROP = 96
_PACKAGES = ("napari-activeloc", "napari", "numpy", "scipy", "numba")


def write_report(project: Project, path: str | os.PathLike[str], progress: Progress = silent) -> None:
    """From the user's work and the stored predictions. The page loads nothing and runs no script."""
    rows = project.counts.table(portion(progress, 0, 0.3))
    summaries, lineage = (
        project.counts.summary(rows),
        project.tracks.lineage(True, portion(progress, 0.3, 0.7)),
    )
    colours = {kind.name: "#555555" if kind.colour == "#ffffff" else kind.colour for kind in project.classes}
    frames, totals = Counter((row.label, row.status) for row in rows), Counter[tuple[str, str]]()
    for row in rows:
        totals[row.label, row.status] += row.count or 0  # type: ignore[assignment]
    has_time = any(len(project.frames.sequence(event.first_frame)) > 1 for event in lineage.events)
    settings = project.settings
    about: dict[str, Any] = {
        "title": "Counts" if settings.hide_names else project.path.stem,
        "today": date.today().isoformat(),
        "labels": list(colours),
        "frames": frames,
        "totals": totals,
        "index": project.counts.index,
        "audit": project.audit.result(table=rows),
        "summaries": summaries,
        "events": Counter(event.label for event in lineage.events) if has_time else None,
        "counts_plot": _embedded(plots.counts_over_frames(rows, colours)),
        "index_plot": _embedded(plots.index_by_condition(summaries)) if len(summaries) > 1 else None,
        "examples": {label: _examples(project, lineage.sightings, label) for label in colours},
        "regions": len(project.counts.regions),
        "layout": project.frames.layout,
        "settings": settings,
        "parameters": settings.detector_settings().model_dump(),
        "versions": {"Python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "left_out": len(project.images.lost()) + len(project.images.unreadable()),
    }
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["as"] = format
    with atomic_file(path) as temporary:
        temporary.write_text(
            environment.from_string(template).render(about), encoding="utf-8", errors="replace"
        )


def _embedded(figure: Figure) -> str:
    figure.savefig(picture := io.BytesIO(), format="png")
    return base64.b64encode(picture.getvalue()).decode()


def _examples(project: Project, sightings: list[FrameBox], label: str) -> list[tuple[str, str]]:
    """Evenly spread over the frames, not picked for looks."""
    own, examples = [sighting for sighting in sightings if sighting.box.label == label], []
    for frame, box in (own[n] for n in evenly(range(len(own)), _EXAMPLES)):
        with suppress(UnreadableImageError):
            picture = crop(as_picture(project.image(frame)), box, _CROP).outlined(
                project.classes[label].colour
            )
            picture.save(data := io.BytesIO(), "png")
            caption = f"frame {frame}" + ", predicted" * (box.origin == "predicted")
            examples.append((base64.b64encode(data.getvalue()).decode(), caption))
    return examples
