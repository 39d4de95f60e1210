"""`activeloc count`, `report` and `join`, and the options that `detect` shares with them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from napari_activeloc.cli.terminal import EXISTING, NEW, echo_list, exit_if_unreadable, progress_bar
from napari_activeloc.measure import wording
from napari_activeloc.measure.comparisons import Comparisons
from napari_activeloc.measure.results import Results, write_counts
from napari_activeloc.project import Project
from napari_activeloc.project.places import unused_path
from napari_activeloc.report import join_experiments, save_overlay, save_results, write_report

results_option = click.option(
    "--results",
    type=NEW,
    help="A folder for the report, the tables of wells and conditions, and the figures.",
)
_predict_option = click.option(
    "--predict/--no-predict",
    default=True,
    help="Whether to detect in the unchecked frames first. Default: yes.",
)
_DESIGN_OPTIONS = [
    click.option(
        "--conditions",
        type=EXISTING,
        help="A table of wells and their factors, as CSV or .xlsx. It is kept in the project.",
    ),
    click.option("--encoding", help="Of that table, if it is not UTF-8: such as windows-1252."),
    click.option("--control", help="The condition to compare the others with. It is kept in the project."),
    click.option(
        "--repeats", help="What the tests take as repeats: wells, plates, or a column such as experiment."
    ),
]


def design_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that `set_design` takes."""
    for option in reversed(_DESIGN_OPTIONS):
        command = option(command)
    return command


def set_design(
    project: Project,
    conditions: Path | None,
    encoding: str | None,
    control: str | None,
    repeats: str | None,
) -> None:
    if conditions:
        echo_list("well(s) have no image", project.counts.wells.read_conditions(conditions, encoding))
    if control or repeats:
        project.counts.set_control(control or project.counts.control, repeats)


def _echo_conditions(results: Comparisons) -> None:
    if len(results.conditions) > 1:
        click.echo(results.design.sentence)
    for summary in results.conditions:
        values = ", ".join(f"{title} {wording.shown(value)}" for title, value in summary.values.items())
        click.echo(f"{summary.condition}: {values}")
    if cut_off := wording.cut_off(results):
        click.echo(cut_off)


def echo_results(results: Results) -> None:
    _echo_conditions(results)
    click.echo("\n".join([*wording.answer(results), wording.basis(results)]))
    unfamiliar = dict.fromkeys(row.image for row in results.table if row.unfamiliar)
    echo_list("frame(s) look unlike the rest, and should be checked", list(unfamiliar))


@contextmanager
def _opened_for_counting(path: Path, predict: bool, design: dict[str, Any]) -> Iterator[Project]:
    with Project.open(path, read_only=not any(design.values())) as project:
        set_design(project, **design)
        if predict:
            with progress_bar("Detecting") as progress:
                project.counts.predict_rest(progress)
        yield project
        exit_if_unreadable(cause for _, cause in project.images.unreadable())


@click.command()
@click.argument("project", type=EXISTING)
@click.option("--out", type=NEW, help="The table to write, with a row for each frame and class.")
@results_option
@click.option("--events", type=NEW, help="Also write a table with a row for each event, such as a division.")
@design_options
@_predict_option
def count_command(
    project: Path, out: Path | None, results: Path | None, events: Path | None, predict: bool, **design: Any
) -> None:
    """Count the objects in each frame, well and condition."""
    with _opened_for_counting(project, predict, design) as opened:
        counted = save_results(opened, results) if results else opened.counts.results()
        if out:
            write_counts(out, counted.table)
        if events:
            opened.tracks.export_events(events)
        echo_results(counted)


@click.command()
@click.argument("project", type=EXISTING)
@click.option("--out", type=NEW, help="Default: beside the project, under a name that is free.")
@click.option(
    "--overlay", type=NEW, help="Also write a .png of one frame, or an .mp4, with the boxes drawn on."
)
@click.option("--frame", type=click.IntRange(0), default=0, help="The frame of the overlay, from 0.")
@design_options
@_predict_option
def report_command(
    project: Path, out: Path | None, overlay: Path | None, frame: int, predict: bool, **design: Any
) -> None:
    """Write one HTML page with the answer, figures, examples and methods."""
    out = out or unused_path(project.with_suffix(".html"))
    with _opened_for_counting(project, predict, design) as opened:
        write_report(opened, out)
        click.echo(f"Wrote {out}.")
        if overlay:
            save_overlay(opened, overlay, frame)
            click.echo(f"Wrote {overlay}.")


@click.command()
@click.argument("projects", type=EXISTING, nargs=-1, required=True)
@results_option
@click.option("--control", help="The condition to compare the others with. Default: the first project's.")
def join_command(projects: tuple[Path, ...], results: Path | None, control: str | None) -> None:
    """Compare the conditions over several projects, with each experiment as a batch."""
    with progress_bar("Counting") as progress:
        joined = join_experiments(projects, results, control, progress)
    _echo_conditions(joined)
    click.echo("\n".join(wording.compared(joined)))
