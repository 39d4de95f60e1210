"""`activeloc scan`."""

from __future__ import annotations

from pathlib import Path

import click

from napari_activeloc.cli.terminal import EXISTING, NEW, exit_if_unreadable, progress_bar
from napari_activeloc.project import Project


@click.command()
@click.argument("project", type=NEW)
@click.option("--images", type=EXISTING, help="Start PROJECT from these images, if it does not exist.")
@click.option(
    "--start-from", type=EXISTING, help="For a new PROJECT: the project or model file to begin from."
)
def command(project: Path, images: Path | None, start_from: Path | None) -> None:
    """Scan a pool ahead of the Yes/No questions. A stopped scan resumes."""
    if images and not project.exists():
        if start_from is None:
            raise click.UsageError("A new project has no model to scan with. Give --start-from.")
        Project.create(project, images, start_from=start_from, query="uncertain").close()
    with Project.open(project, images) as opened, progress_bar("Scanning") as progress:
        opened.questions.scan(progress)
        click.echo(f"The pool of {len(opened)} frames is ready.")
        exit_if_unreadable(cause for _, cause in opened.images.unreadable())
