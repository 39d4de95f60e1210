"""Several experiments in one comparison, as repeats of one another."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, silent, step_of
from napari_activeloc.measure import wording
from napari_activeloc.measure.comparisons import Comparisons
from napari_activeloc.measure.results import Results
from napari_activeloc.project import Project
from napari_activeloc.report.figures import comparison_figures
from napari_activeloc.report.methods import statistics
from napari_activeloc.report.rendering import render, save_figures

PathLike = str | os.PathLike[str]


def join_experiments(
    projects: Sequence[PathLike | Project],
    folder: PathLike | None = None,
    control: str | None = None,
    progress: Progress = silent,
) -> Comparisons:
    """Compare the conditions over several projects, each of which is one experiment and is left unchanged.

    Conditions of one name are the same. The report, tables and figures go into `folder`, if there is one.
    """
    paths = [
        each.path if isinstance(each, Project) else Path(each).expanduser().absolute() for each in projects
    ]
    if len({path.resolve() for path in paths}) < max(len(paths), 2):
        raise ActiveLocError("Choose two or more different projects to join.")
    experiments: dict[str, Results] = {}
    for done, (name, source) in enumerate(zip(_names(paths), projects, strict=True)):
        with ExitStack() as opened:
            project = (
                source
                if isinstance(source, Project)
                else opened.enter_context(Project.open(source, read_only=True))
            )
            experiments[name] = _counted(project, step_of(progress, done, len(paths)))
    _require_alike(experiments)
    joined = Comparisons.joined(experiments, control)
    if joined.design.chosen_control not in {*joined.design.treatments, *joined.design.conditions}:
        raise ActiveLocError(
            f"Name the control. The conditions are: {', '.join(joined.design.treatments):.300}."
        )
    if folder is not None:
        folder = Path(folder).expanduser()
        joined.save_tables(folder)
        figures = comparison_figures(joined)
        save_figures(figures, folder)
        methods = " ".join(
            [f"The experiments {', '.join(experiments)} were each counted on their own.", *statistics(joined)]
        )
        answer = wording.compared(joined)
        title = f"{len(experiments)} experiments"
        render(
            "comparisons.html",
            folder / "report.html",
            joined,
            figures,
            title=title,
            answer=answer,
            methods=methods,
        )
    return joined


def _names(paths: Sequence[Path]) -> list[str]:
    """Their files' names, with as many folders as it takes to tell them apart."""
    if len({path.stem for path in paths}) == len(paths):
        return [path.stem for path in paths]
    if len({path.parent.name for path in paths}) == len(paths):
        return [path.parent.name for path in paths]
    return [f"{path.stem} {number}" for number, path in enumerate(paths, 1)]


def _counted(project: Project, progress: Progress) -> Results:
    if project.settings.hide_names:
        raise ActiveLocError(f"{project.path.name} hides the names of its conditions. Show them first.")
    results = project.counts.results(progress)
    if results.uncounted_frames:
        raise ActiveLocError(
            f"{project.path.name} has frames that are not counted yet. Open it, and count them."
        )
    return results


def _require_alike(experiments: dict[str, Results]) -> None:
    (first_name, first), *others = experiments.items()
    for name, other in others:
        if other.totals.keys() != first.totals.keys() or other.index_classes != first.index_classes:
            raise ActiveLocError(f"{name} and {first_name} differ in their classes or their index.")
