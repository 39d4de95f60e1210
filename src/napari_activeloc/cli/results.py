"""`activeloc count` and `report`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from napari_activeloc.cli.terminal import EXISTING, NEW, echo_list, exit_if_unreadable, progress_bar
from napari_activeloc.project import Project
from napari_activeloc.project.places import unused_path
from napari_activeloc.report import write_report

_conditions = click.option(
    "--conditions", type=EXISTING, help="A table of `well` and `condition`. It is kept in the project."
)
_predict = click.option(
    "--predict/--no-predict",
    default=True,
    help="Whether to detect in the unchecked frames first. Default: yes.",
)


@contextmanager
def _counted(path: Path, conditions: Path | None, predict: bool) -> Iterator[Project]:
    with Project.open(path, read_only=conditions is None) as project:
        if conditions:
            echo_list("well(s) have no image", project.counts.wells.read_conditions(conditions))
        if predict and len(project.checked_frames()) < len(project):
            with progress_bar("Detecting") as progress:
                if project.has_model(progress):
                    project.predict(progress)
        yield project
        exit_if_unreadable(cause for _, cause in project.images.unreadable())


@click.command()
@click.argument("project", type=EXISTING)
@click.option(
    "--out", type=NEW, required=True, help="The table to write, with a row for each frame and class."
)
@click.option("--events", type=NEW, help="Also write a table with a row for each event, such as a division.")
@_conditions
@_predict
def count_command(
    project: Path, out: Path, events: Path | None, conditions: Path | None, predict: bool
) -> None:
    """Count the objects in each frame."""
    with _counted(project, conditions, predict) as opened:
        opened.counts.export(out)
        if events:
            opened.tracks.export_events(events)
        for row in opened.counts.summary():
            parts = [f"{mean:.1f} {label} per frame" for label, mean in row.per_frame.items()]
            click.echo(
                f"{row.condition}: " + ", ".join(parts + ([f"index {row.index:.3f}"] if row.index else []))
            )


@click.command()
@click.argument("project", type=EXISTING)
@click.option("--out", type=NEW, help="Default: beside the project, under a name that is free.")
@_conditions
@_predict
def report_command(project: Path, out: Path | None, conditions: Path | None, predict: bool) -> None:
    """Write one HTML page with counts, intervals, plots, examples and methods."""
    out = out or unused_path(project.with_suffix(".html"))
    with _counted(project, conditions, predict) as opened:
        write_report(opened, out)
        click.echo(f"Wrote {out}.")
