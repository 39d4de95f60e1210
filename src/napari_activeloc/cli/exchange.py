"""`activeloc import`, `export` and `export-model`."""

from __future__ import annotations

from pathlib import Path
from typing import Any, get_args

import click

from napari_activeloc.cli.terminal import EXISTING, NEW, SOME_IMAGES_FAILED, echo_list, progress_bar
from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.formats import FORMATS, OptionNeededError, PictureFormat, TrainingOptions
from napari_activeloc.project import Project
from napari_activeloc.project.importing import Treatment

READABLE = click.Choice(list(FORMATS), case_sensitive=False)
WRITABLE = click.Choice([name for name, entry in FORMATS.items() if entry.writable], case_sensitive=False)


@click.command()
@click.argument("project", type=NEW)
@click.argument("annotations", type=EXISTING)
@click.option("--images", type=EXISTING, help="Start PROJECT from these images, if it does not exist.")
@click.option(
    "--as",
    "treat_as",
    type=click.Choice(get_args(Treatment)),
    default="partial",
    show_default=True,
    help="Whether the frames may lack objects, are fully boxed, or hold a model's boxes to review.",
)
@click.option("--format", type=READABLE, help="Default: from the content.")
@click.option("--point-size", type=float, help="The side, in pixels, of the boxes that points get.")
@click.option("--label", help="The class of marks that name none.")
@click.option("--unit", help="Of a table that does not give its own: pixels, um, nm or mm.")
@click.option("--encoding", help="Of text that is not UTF-8, such as windows-1252.")
def import_command(
    project: Path, annotations: Path, images: Path | None, treat_as: Treatment, **options: Any
) -> None:
    """Add another tool's boxes to a project."""
    if images and not project.exists():
        opened = Project.create(project, images)
    else:
        opened = Project.open(project, images)
    with opened, progress_bar("Importing") as progress:
        try:
            found = opened.import_boxes(annotations, treat_as, progress=progress, **_given(options))
        except OptionNeededError as error:
            raise ActiveLocError(f"{error} The option is --{error.option.replace('_', '-')}.") from error
        example = opened.name(0)
    echo_list("name(s) match no image", found.unmatched)
    echo_list("mark(s) make no box", found.skipped)
    if not found.boxes:
        raise ActiveLocError(f"Nothing in {annotations} is on the project's images, such as {example}.")
    box_count = sum(map(len, found.boxes.values()))
    click.echo("\n".join([f"Imported {box_count} boxes in {len(found.boxes)} frames.", *found.notes]))


@click.command()
@click.argument("project", type=EXISTING)
@click.argument("out", type=NEW)
@click.option("--format", type=WRITABLE, help="Default: from the ending of OUT.")
@click.option(
    "--predictions", is_flag=True, help="Add the model's boxes for unchecked frames, marked as such."
)
@click.option("--outlines", is_flag=True, help="Write each object's outline in place of its box.")
@click.option(
    "--validation",
    type=float,
    help=f"The share of a training set to validate on. Default: {TrainingOptions.validation}.",
)
@click.option("--step", type=int, help="Put only every so many frames of a sequence in a training set.")
@click.option(
    "--pictures",
    type=click.Choice(get_args(PictureFormat), case_sensitive=False),
    help="How a training set's pictures are saved. Default: auto.",
)
def export_command(project: Path, out: Path, format: str | None, predictions: bool, **options: Any) -> None:
    """Write a project's boxes for another tool."""
    with Project.open(project, read_only=True) as opened, progress_bar("Exporting") as progress:
        if predictions and opened.has_model():
            opened.predict(progress)
        result = opened.export(out, format, predictions, progress, **_given(options))
        has_unreadable = bool(opened.images.unreadable())
    summary = f"Wrote {result.boxes} boxes in {result.frames} frames to {result.path}."
    click.echo("\n".join([summary, *result.notes]))
    echo_list("frame(s) were left out", [f"{name}: {cause}" for name, cause in result.left_out.items()])
    if has_unreadable:
        raise SystemExit(SOME_IMAGES_FAILED)


@click.command()
@click.argument("project", type=EXISTING)
@click.argument("out", type=NEW)
def export_model_command(project: Path, out: Path) -> None:
    """Write the model alone, for sharing. It holds no pixels or file names."""
    with Project.open(project, read_only=True) as opened, progress_bar("Learning") as progress:
        opened.export_model(out, progress)
    click.echo(f"Wrote {out}.")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
