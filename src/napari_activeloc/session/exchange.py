"""Imports and exports as the window runs them: in the background, with a report afterwards."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from napari_activeloc import formats
from napari_activeloc.boxes import DEFAULT_LABEL
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.project.importing import Treatment
from napari_activeloc.session.controller import ProjectController
from napari_activeloc.session.wording import counted

LayerReader = Callable[[float | None, Progress], formats.Imported]
"""Gives a layer's marks, with boxes of that size around its points."""


class ExchangeReport(NamedTuple):
    """What an import or an export did."""

    summary: str
    notes: list[str]
    left_out: list[str]


class BoxImport:
    """One import. If the file does not say something, the user is asked, and `run` is called again."""

    def __init__(
        self,
        controller: ProjectController,
        source: Path | LayerReader,
        treat_as: Treatment,
        ask: Callable[[BoxImport, formats.OptionNeededError], object],
        show: Callable[[ExchangeReport], object],
    ) -> None:
        self._controller = controller
        self._source = source
        self._treat_as = treat_as
        self._ask = ask
        self._show = show
        label = controller.state.label
        self._options: dict[str, Any] = {"label": None if label == DEFAULT_LABEL else label}

    def run(self, **answers: Any) -> None:
        """Earlier answers still hold: a table may need both its encoding and its unit."""
        self._options |= answers
        self._controller.commands.start("Importing", self._work, self._done, writes=True)

    def _work(self, progress: Progress) -> formats.Imported | formats.OptionNeededError:
        project = self._controller.project
        try:
            if isinstance(self._source, Path):
                return project.import_boxes(self._source, self._treat_as, progress=progress, **self._options)
            found = self._source(self._options.get("point_size"), portion(progress, 0, 0.5))
            return project.import_boxes(found, self._treat_as, progress=progress)
        except formats.OptionNeededError as question:
            return question

    def _done(self, found: formats.Imported | formats.OptionNeededError) -> None:
        if isinstance(found, formats.OptionNeededError):
            self._ask(self, found)
            return
        if found.boxes:
            summary = f"Imported {_boxes_in(sum(map(len, found.boxes.values())), len(found.boxes))}."
            are_labels = self._treat_as != "predictions"
            advice = " The page Crops can list the likeliest mistakes in them." if are_labels else ""
            self._controller.messages.info(summary + advice)
        else:
            summary = "Nothing was imported, because there is no mark on any of this project's images."
            self._controller.messages.problem(summary)
        left_out = [f"No image matches {name}" for name in found.unmatched] + found.skipped
        self._show(ExchangeReport(summary, found.notes, left_out))


def export_boxes(
    controller: ProjectController,
    path: Path,
    format: str,
    with_predictions: bool,
    show: Callable[[ExchangeReport], object],
    **options: Any,
) -> None:
    """`options` are those of a training set."""

    def work(progress: Progress) -> formats.Exported:
        if with_predictions:
            controller.project.counts.predict_rest(portion(progress, 0, 0.8))
            progress = portion(progress, 0.8, 1)
        return controller.project.export(path, format, with_predictions, progress, **options)

    def done(result: formats.Exported) -> None:
        summary = f"Exported {_boxes_in(result.boxes, result.frames)} to {result.path}."
        controller.messages.info(summary)
        left_out = [f"{frame}: {cause}" for frame, cause in result.left_out.items()]
        show(ExchangeReport(summary, result.notes, left_out))

    controller.commands.start("Exporting", work, done)


def _boxes_in(boxes: int, frames: int) -> str:
    return f"{counted(boxes, 'box', 'boxes')} in {counted(frames, 'frame')}"
