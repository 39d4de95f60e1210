"""`activeloc detect`."""

from __future__ import annotations

from pathlib import Path

import click

from napari_activeloc.batch import detect_all
from napari_activeloc.cli.exchange import WRITABLE
from napari_activeloc.cli.terminal import EXISTING, NEW, exit_if_unreadable, progress_bar
from napari_activeloc.images import Layout


@click.command()
@click.argument("project", type=EXISTING)
@click.argument("images", type=EXISTING)
@click.option("--out", type=NEW, required=True, help="The file of boxes to write.")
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
    out: Path,
    format: str | None,
    workers: int,
    scheduler: str | None,
    tls_ca_file: Path | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    axes: str | None,
) -> None:
    """Apply a project's model, or a model file, to new images. A stopped run resumes."""
    if workers and scheduler:
        raise click.UsageError("Give --workers or --scheduler, not both.")
    layout = Layout(axes=axes) if axes else None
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
