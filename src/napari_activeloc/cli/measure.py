"""`activeloc evaluate` and `simulate`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import click

from napari_activeloc import formats
from napari_activeloc.boxes import Box
from napari_activeloc.cli.terminal import EXISTING, NEW, echo_list, exit_if_unreadable, progress_bar
from napari_activeloc.core.costs import Costs
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images import Frames, open_frames
from napari_activeloc.project import Project
from napari_activeloc.project.places import unused_path
from napari_activeloc.report import plots
from napari_activeloc.settings import QueryMode, ThresholdModel
from napari_activeloc.simulate import Evaluation, LearningPoint, evaluate, scratch_project, simulate

_plot_option = click.option(
    "--plot", type=NEW, help="The .png, .svg or .pdf to write. Default: a free name here."
)
_label_option = click.option("--label", help="Use only this class of TRUTH.")
_encoding_option = click.option("--encoding", help="Of TRUTH, if it is not UTF-8: such as windows-1252.")
_unlisted_option = click.option(
    "--unlisted-empty",
    is_flag=True,
    help="Take frames that TRUTH does not name as empty. Default: leave them out.",
)


BoxesByFrame = dict[int, list[Box]]


def _read_truth(
    path: Path, frames: Frames, label: str | None, unlisted_empty: bool, encoding: str | None
) -> tuple[BoxesByFrame, list[str]]:
    """The boxes of the complete frames, and their classes."""
    found = formats.read(path, frames, label=label, encoding=encoding)
    echo_list("name(s) match no image", found.unmatched)
    if label is not None and label not in found.classes:
        raise ActiveLocError(f"{path} has no class {label!r}. It has: {', '.join(found.classes)}.")
    listed = range(len(frames)) if unlisted_empty else found.boxes
    truth = {
        frame: [box for box in found.boxes.get(frame, []) if label in (None, box.label)]
        for frame in listed
        if frame not in found.drafts
    }
    if not any(truth.values()):
        raise ActiveLocError(f"{path} has no box in a complete frame of these images.")
    return truth, found.classes if label is None else [label]


def _in_model_classes(truth: BoxesByFrame, labels: Sequence[str], known: Sequence[str]) -> BoxesByFrame:
    """One class on each side is the same class, whatever each calls it."""
    if len(labels) == len(known) == 1:
        return {frame: [replace(box, label=known[0]) for box in boxes] for frame, boxes in truth.items()}
    if set(known).isdisjoint(labels):
        raise ActiveLocError(f"The model knows {', '.join(known)}. Choose a class of TRUTH with --label.")
    return truth


def _plot_path(chosen: Path | None, usual_name: str) -> Path:
    """Checked before the long work, not after it."""
    path = chosen or unused_path(Path(usual_name))
    plots.check_name(path)
    return path


def _echo_table(titles: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    lines = [list(titles)]
    for row in rows:
        lines.append([f"{value:.3f}" if isinstance(value, float) else str(value) for value in row])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)))


def _echo_evaluations(evaluations: dict[str, Evaluation], costs: Costs) -> None:
    titles = ("class", "ap", "to_delete", "to_draw", "objects", "correction_s", "work_left", "threshold")
    rows = []
    for name, (curve, corrections, threshold) in evaluations.items():
        seconds = corrections.seconds(costs.delete_s, costs.draw_s)
        work_left = corrections.work_left(costs.delete_s, costs.draw_s)
        rows.append((name, curve.average_precision, *corrections, seconds, work_left, threshold))
    _echo_table(titles, rows)


@click.command()
@click.argument("project", type=EXISTING)
@click.argument("truth", type=EXISTING)
@click.option(
    "--images", type=EXISTING, help="The images of TRUTH. Default: the project's, less those it has learned."
)
@_label_option
@_unlisted_option
@_encoding_option
@_plot_option
def evaluate_command(
    project: Path,
    truth: Path,
    images: Path | None,
    label: str | None,
    unlisted_empty: bool,
    encoding: str | None,
    plot: Path | None,
) -> None:
    """Measure a project's model, or a model file, against true boxes."""
    plot = _plot_path(plot, "precision-recall.png")
    with ExitStack() as resources, progress_bar("Detecting") as progress:
        if images:
            models = Project.read_models(project)
            frames = resources.enter_context(open_frames(images, models.layout))
            learned = set()
        else:
            opened = resources.enter_context(Project.open(project, read_only=True))
            models = opened.models()
            frames = opened.frames
            learned = {frame for frame in range(len(opened)) if opened.state(frame) != "unseen"}
        boxes, labels = _read_truth(truth, frames, label, unlisted_empty, encoding)
        boxes = _in_model_classes(boxes, labels, list(models.models))
        held_out = {frame: boxes[frame] for frame in boxes if frame not in learned}
        if not held_out:
            raise ActiveLocError("The model has learned from every frame in the truth. Give other --images.")
        evaluations, unreadable = evaluate(models, frames, held_out, progress)
    evaluations = {name: each for name, each in evaluations.items() if each.curve.objects}
    _echo_evaluations(evaluations, models.costs)
    plots.save(plots.precision_recall({name: each.curve for name, each in evaluations.items()}), plot)
    click.echo(f"Measured on {len(held_out) - len(unreadable)} frames. Wrote {plot}.")
    exit_if_unreadable(unreadable)


@click.command()
@click.argument("images", type=EXISTING)
@click.argument("truth", type=EXISTING)
@click.option(
    "--frames", type=click.IntRange(1), default=16, show_default=True, help="How many to learn from."
)
@click.option("--detector", help="auto, hough, lsvm, pretrained, or another that is installed.")
@click.option("--threshold", type=click.Choice(get_args(ThresholdModel)))
@click.option("--query", type=click.Choice(get_args(QueryMode)))
@click.option("--cost", type=click.Choice(["study", "equal"]))
@click.option("--seed", type=int)
@click.option(
    "--ordered/--unordered", default=None, help="Whether a folder's images follow each other in time."
)
@_label_option
@_unlisted_option
@_encoding_option
@_plot_option
def simulate_command(
    images: Path,
    truth: Path,
    frames: int,
    label: str | None,
    unlisted_empty: bool,
    encoding: str | None,
    plot: Path | None,
    **settings: Any,
) -> None:
    """See how much work would be left on your labelled images, with a simulated user."""
    plot = _plot_path(plot, "simulation.png")
    chosen = {name: value for name, value in settings.items() if value is not None}
    with scratch_project(images, **chosen) as project, progress_bar("Simulating") as progress:
        boxes, labels = _read_truth(truth, project.frames, label, unlisted_empty, encoding)
        with project.grouped("name the classes"):
            project.classes.ensure(labels)
        doublings = [2**power for power in range(frames.bit_length())]
        points = simulate(project, boxes, [*doublings, frames], progress=progress)
    if not points:
        raise ActiveLocError("No object was met in the frames learned from. Give more frames.")
    _echo_table(LearningPoint._fields, points)
    lines = {
        "all frames": [point.work_left for point in points],
        "the other frames": [point.rest_work_left for point in points],
        "the same, with the best threshold": [point.best_rest_work_left for point in points],
    }
    plots.save(plots.learning_curves([point.frames for point in points], lines), plot)
    click.echo(f"Wrote {plot}.")
