"""`activeloc import`, `export` and `export-model`."""

from __future__ import annotations

from pathlib import Path
from typing import get_args

import click

from napari_activeloc.cli.terminal import EXISTING, NEW, echo_list, progress_bar
from napari_activeloc.formats import FORMATS
from napari_activeloc.project import Project
from napari_activeloc.project.exchange import Treatment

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
@click.option(
    "--format", type=click.Choice(list(FORMATS), case_sensitive=False), help="Default: from the content."
)
@click.option("--point-size", type=float, help="The side, in pixels, of the boxes that points get.")
@click.option("--label", help="The class of marks that name none.")
def import_command(
    project: Path,
    annotations: Path,
    images: Path | None,
    treat_as: Treatment,
    format: str | None,
    point_size: float | None,
    label: str | None,
) -> None:
    """Add another tool's boxes to a project."""
    opened = (
        Project.create(project, images) if images and not project.exists() else Project.open(project, images)
    )
    with opened, progress_bar("Importing") as progress:
        found = opened.import_boxes(
            annotations, treat_as, format=format, point_size=point_size, label=label, progress=progress
        )
    click.echo(f"Imported {sum(map(len, found.boxes.values()))} boxes in {len(found.boxes)} frames.")
    echo_list("name(s) match no image", found.unmatched)
    echo_list("mark(s) make no box", found.skipped)


@click.command()
@click.argument("project", type=EXISTING)
@click.argument("out", type=NEW)
@click.option("--format", type=WRITABLE, help="Default: from the ending of OUT.")
@click.option(
    "--predictions", is_flag=True, help="Add the model's boxes for unchecked frames, marked as such."
)
def export_command(project: Path, out: Path, format: str | None, predictions: bool) -> None:
    """Write a project's boxes for another tool."""
    with Project.open(project, read_only=True) as opened, progress_bar("Exporting") as progress:
        if predictions and opened.has_model():
            opened.predict(progress)
        result = opened.export(out, format, predictions, progress)
    click.echo(f"Wrote {result.boxes} boxes in {result.frames} frames to {result.path}.")
    echo_list("frame(s) were left out", [f"{name}: {cause}" for name, cause in result.left_out.items()])


@click.command()
@click.argument("project", type=EXISTING)
@click.argument("out", type=NEW)
def export_model_command(project: Path, out: Path) -> None:
    """Write the model alone, for sharing. It holds no pixels or file names."""
    with Project.open(project, read_only=True) as opened, progress_bar("Learning") as progress:
        opened.export_model(out, progress)
    click.echo(f"Wrote {out}.")
