"""`activeloc detect`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from napari_activeloc.batch import detect_all, predict_with_workers
from napari_activeloc.cli.exchange import WRITABLE
from napari_activeloc.cli.results import design_options, echo_results, results_option, set_design
from napari_activeloc.cli.terminal import EXISTING, NEW, exit_if_unreadable, progress_bar
from napari_activeloc.images import Layout
from napari_activeloc.project import Project
from napari_activeloc.report import open_experiment, save_results


@click.command()
@click.argument("project", type=EXISTING)
@click.argument("images", type=EXISTING)
@click.option("--out", type=NEW, help="The file of boxes to write.")
@results_option
@design_options
@click.option("--format", type=WRITABLE, help="Default: from the ending of --out.")
@click.option("--workers", type=click.IntRange(0, 512), default=0, help="Processes in a local Dask cluster.")
@click.option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster. Its workers must see IMAGES.")
@click.option("--tls-ca-file", type=EXISTING, help="For a tls:// scheduler: its authority's certificate.")
@click.option("--tls-cert", type=EXISTING, help="For a tls:// scheduler: your certificate.")
@click.option("--tls-key", type=EXISTING, help="Your private key, if it is not in the --tls-cert file.")
@click.option("--axes", help="The axes of the stacks, such as TZCYX. Default: as in the project.")
def command(
    project: Path,
    images: Path,
    out: Path | None,
    results: Path | None,
    format: str | None,
    workers: int,
    scheduler: str | None,
    tls_ca_file: Path | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    axes: str | None,
    **design: Any,
) -> None:
    """Apply a project's model, or a model file, to new images. A stopped run resumes."""
    if workers and scheduler:
        raise click.UsageError("Give --workers or --scheduler, not both.")
    layout = Layout(axes=axes) if axes else None
    if results:
        if scheduler:
            raise click.UsageError("--results works on this computer. Leave out --scheduler.")
        with open_experiment(project, images, results, layout) as experiment:
            set_design(experiment, **design)
            _write_results(experiment, results, out, format, workers)
        return
    if out is None or any(design.values()):
        raise click.UsageError("Give --out for the boxes alone, or --results for counts and conditions.")
    with progress_bar("Detecting") as progress:
        problems = detect_all(
            project,
            images,
            out,
            format,
            layout=layout,
            workers=workers,
            scheduler=scheduler,
            tls_ca_file=tls_ca_file,
            tls_cert=tls_cert,
            tls_key=tls_key,
            progress=progress,
        )
    click.echo(f"Wrote {out}.")
    exit_if_unreadable(problems)


def _write_results(
    experiment: Project, folder: Path, out: Path | None, format: str | None, workers: int
) -> None:
    with progress_bar("Detecting") as progress:
        if workers:
            predict_with_workers(experiment, workers, progress)
        else:
            experiment.predict(progress)
    echo_results(save_results(experiment, folder))
    click.echo(f"Wrote the results into {folder}. To audit them, open {experiment.path.name} there.")
    if out:
        experiment.export(out, format, predictions=True)
        click.echo(f"Wrote {out}.")
    exit_if_unreadable(cause for _, cause in experiment.images.unreadable())
