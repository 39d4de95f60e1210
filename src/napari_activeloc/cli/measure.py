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
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images import Frames, open_frames
from napari_activeloc.project import Project
from napari_activeloc.project.places import unused_path
from napari_activeloc.report import plots
from napari_activeloc.settings import QueryMode, ThresholdModel
from napari_activeloc.simulate import Stage, evaluate, scratch_project, simulate

_plot = click.option("--plot", type=NEW, help="The .png, .svg or .pdf to write. Default: a free name here.")
_label = click.option("--label", help="Use only this class of TRUTH.")
_unlisted = click.option(
    "--unlisted-empty",
    is_flag=True,
    help="Take frames that TRUTH does not name as empty. Default: leave them out.",
)


def _truth(
    path: Path, frames: Frames, label: str | None, unlisted_empty: bool
) -> tuple[dict[int, list[Box]], list[str]]:
    """Boxes by frame, and their classes."""
    found = formats.read(path, frames, label=label)
    echo_list("name(s) match no image", found.unmatched)
    if label is not None and label not in found.classes:
        raise ActiveLocError(f"{path} has no class {label!r}. It has: {', '.join(found.classes)}.")
    listed = range(len(frames)) if unlisted_empty else found.boxes
    truth = {
        f: [b for b in found.boxes.get(f, []) if label in (None, b.label)]
        for f in listed
        if f not in found.drafts
    }
    if not any(truth.values()):
        raise ActiveLocError(f"{path} has no box in a complete frame of these images.")
    return truth, found.classes if label is None else [label]


def _echo_table(titles: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    cells = [
        titles,
        *([f"{value:.3f}" if isinstance(value, float) else str(value) for value in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))


@click.command()
@click.argument("project", type=EXISTING)
@click.argument("truth", type=EXISTING)
@click.option(
    "--images", type=EXISTING, help="The images of TRUTH. Default: the project's, less those it has learned."
)
@_label
@_unlisted
@_plot
def evaluate_command(
    project: Path,
    truth: Path,
    images: Path | None,
    label: str | None,
    unlisted_empty: bool,
    plot: Path | None,
) -> None:
    """Measure a project's model, or a model file, against true boxes."""
    plots.check_name(plot := plot or unused_path(Path("precision-recall.png")))
    with ExitStack() as resources, progress_bar("Detecting") as progress:
        if images:
            models, learned = Project.read_models(project), set()
            frames = resources.enter_context(open_frames(images, models.layout))
        else:
            opened = resources.enter_context(Project.open(project, read_only=True))
            models, frames = opened.models(), opened.frames
            learned = {frame for frame in range(len(opened)) if opened.state(frame) != "unseen"}
        boxes, labels = _truth(truth, frames, label, unlisted_empty)
        if len(labels) == len(models.models) == 1:  # one class, whatever each side calls it
            boxes = {
                f: [replace(b, label=next(iter(models.models))) for b in some] for f, some in boxes.items()
            }
        elif models.models.keys().isdisjoint(labels):
            raise ActiveLocError(
                f"The model knows {', '.join(models.models)}. Choose a class of TRUTH with --label."
            )
        if not (boxes := {frame: some for frame, some in boxes.items() if frame not in learned}):
            raise ActiveLocError("The model has learned from every frame in the truth. Give other --images.")
        scores, unreadable = evaluate(models, frames, boxes, progress)
    scores = {name: score for name, score in scores.items() if score.curve.objects}
    costs = models.costs[:2]
    _echo_table(
        ("class", "ap", "to_delete", "to_draw", "objects", "correction_s", "work_left", "threshold"),
        [
            (
                name,
                curve.average_precision,
                *needed,
                needed.seconds(*costs),
                needed.work_left(*costs),
                threshold,
            )
            for name, (curve, needed, threshold) in scores.items()
        ],
    )
    plots.save(plots.precision_recall({name: score.curve for name, score in scores.items()}), plot)
    click.echo(f"Measured on {len(boxes) - len(unreadable)} frames. Wrote {plot}.")
    exit_if_unreadable(unreadable)


@click.command()
@click.argument("images", type=EXISTING)
@click.argument("truth", type=EXISTING)
@click.option(
    "--frames", type=click.IntRange(1), default=16, show_default=True, help="How many to learn from."
)
@click.option("--detector", help="hough, lsvm, pretrained, or another that is installed.")
@click.option("--threshold", type=click.Choice(get_args(ThresholdModel)))
@click.option("--query", type=click.Choice(get_args(QueryMode)))
@click.option("--cost", type=click.Choice(["study", "equal"]))
@click.option("--seed", type=int)
@click.option(
    "--ordered/--unordered", default=None, help="Whether a folder's images follow each other in time."
)
@_label
@_unlisted
@_plot
def simulate_command(
    images: Path,
    truth: Path,
    frames: int,
    label: str | None,
    unlisted_empty: bool,
    plot: Path | None,
    **settings: Any,
) -> None:
    """See how much work would be left on your labelled images, with a simulated user."""
    plots.check_name(plot := plot or unused_path(Path("simulation.png")))
    chosen = {name: value for name, value in settings.items() if value is not None}
    with scratch_project(images, **chosen) as project, progress_bar("Simulating") as progress:
        boxes, labels = _truth(truth, project.frames, label, unlisted_empty)
        with project.grouped("name the classes"):
            project.classes.ensure(labels)
        stages = simulate(
            project, boxes, [2**n for n in range(frames.bit_length())] + [frames], progress=progress
        )
    if not stages:
        raise ActiveLocError("No object was met in the frames learned from. Give more frames.")
    _echo_table(Stage._fields, stages)
    learned, whole, rest, best, _, _ = zip(*stages, strict=True)
    lines = {"all frames": whole, "the other frames": rest, "the same, with the best threshold": best}
    plots.save(plots.learning_curves(learned, lines), plot)
    click.echo(f"Wrote {plot}.")
