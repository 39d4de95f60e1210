"""Gathering what the report says."""

from __future__ import annotations

import base64
import io
import os
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from napari_activeloc.boxes import Box, as_edges
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.core.regions import clipped_region, padded, whole_pixels
from napari_activeloc.images.crops import as_picture, crop
from napari_activeloc.learning.query import evenly
from napari_activeloc.measure import wording
from napari_activeloc.measure.results import Results
from napari_activeloc.measure.validation import Validation
from napari_activeloc.project import Project
from napari_activeloc.project.places import results_place
from napari_activeloc.report.cases import case_map, cases_of
from napari_activeloc.report.figures import figures_of
from napari_activeloc.report.methods import methods_paragraph
from napari_activeloc.report.rendering import render, save_figures

_EXAMPLES = 8
_MOST_FIGURES = 120
_CROP_SIDE = 96
_CROP_SURROUNDINGS = 400
"""In pixels. This much around a box is read, so that its contrast is about that of the frame."""
_PACKAGES = ("napari-activeloc", "napari", "numpy", "scipy", "numba", "statsmodels")


class Example(NamedTuple):
    """A small picture of one box."""

    png: str
    """In base 64."""
    caption: str


def write_report(project: Project, path: str | os.PathLike[str], progress: Progress = silent) -> None:
    """From the user's work and the stored predictions. The page loads nothing and runs no script."""
    results = project.counts.results(portion(progress, 0, 0.7))
    _write_page(project, results, figures_of(project, results), path, portion(progress, 0.7, 1))


def save_results(project: Project, folder: str | os.PathLike[str], progress: Progress = silent) -> Results:
    """The report, all tables, and each figure as SVG and PDF. They replace those of an earlier run."""
    folder = Path(folder).expanduser()
    results = project.counts.results(portion(progress, 0, 0.7))
    results.save_tables(folder)
    project.objects.export(
        folder / "objects.csv", portion(progress, 0.7, 0.7), bool(project.counts.measurements)
    )
    if results.events:
        project.tracks.export_events(folder / "events.csv", None, portion(progress, 0.7, 0.7))
    figures = figures_of(project, results)
    save_figures(figures, folder)
    _write_page(project, results, figures, folder / "report.html", portion(progress, 0.7, 1))
    return results


def _write_page(
    project: Project,
    results: Results,
    figures: Mapping[str, Figure],
    path: str | os.PathLike[str],
    progress: Progress,
) -> None:
    has_predictions = any(row.status == "predicted" for row in results.table)
    validations = project.counts.validate(progress) if has_predictions else {}
    validations = {label: each for label, each in validations.items() if each.frames}
    settings = project.settings
    cases = cases_of(project, results)
    figures = {**figures, **{f"case {n}": case_map(project, each) for n, each in enumerate(cases)}}
    about: dict[str, Any] = {
        "title": "Counts" if settings.hide_names else results_place(project.path, project.frames.root).stem,
        "cases": [
            (each, _pictures(project, [(each.frame, box) for box in each.boxes], _MOST_FIGURES))
            for each in cases
        ],
        "answer": wording.answer(results),
        "basis": wording.basis(results),
        "unfamiliar": [project.name(frame) for frame in results.unfamiliar_frames],
        "validations": validations,
        "examples": _examples(project, validations),
        "methods": methods_paragraph(project, results, validations),
        "settings": settings,
        "parameters": settings.detector_settings().model_dump(),
        "versions": {"Python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "left_out": len(project.images.lost()) + len(project.images.unreadable()),
    }
    render("page.html", path, results, figures, **about)


def _examples(project: Project, validations: Mapping[str, Validation]) -> dict[str, list[Example]]:
    """By heading. They are evenly spread, not picked for looks."""
    examples = {}
    for label in project.classes.names:
        frames = evenly(project.checked_frames(label), _EXAMPLES)
        boxes = [(frame, box) for frame in frames for box in project.boxes(frame) if box.label == label]
        examples[f"{label}, as checked"] = _pictures(project, [each for each in boxes if not each[1].unsure])
        mistakes = validations[label].examples if label in validations else []
        for kind, heading in (("missed", "missed by the detector"), ("wrong", "wrongly proposed")):
            boxes = [(each.frame, each.box) for each in mistakes if each.kind == kind]
            examples[f"{label}, {heading}"] = _pictures(project, boxes)
    return {heading: pictures for heading, pictures in examples.items() if pictures}


def _pictures(project: Project, boxes: Sequence[tuple[int, Box]], most: int = _EXAMPLES) -> list[Example]:
    examples = []
    for frame, box in evenly(boxes, most):
        with suppress(UnreadableImageError):
            info = project.frames.info(frame)
            reach = padded(box.edges, max(_CROP_SURROUNDINGS, box.width, box.height))
            window = whole_pixels(clipped_region(reach, info.width, info.height))
            image = project.image(frame, window)
            picture = as_picture(image.max(0) if project.frames.layout.z == "volume" else image)
            shifted = Box(*(as_edges(box.edges)[0] - window[:2] * 2).tolist())
            data = io.BytesIO()
            crop(picture, shifted, _CROP_SIDE).outlined(project.classes[box.label].colour).save(data, "png")
            examples.append(Example(base64.b64encode(data.getvalue()).decode(), f"frame {frame}"))
    return examples
