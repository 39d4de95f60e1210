"""`activeloc annotate`."""

from __future__ import annotations

from pathlib import Path

import click

from napari_activeloc.cli.terminal import EXISTING


@click.command()
@click.argument("path", type=EXISTING, required=False)
@click.option(
    "--sample", is_flag=True, help="Open a synthetic time-lapse of dividing cells, ready to annotate."
)
def command(path: Path | None, sample: bool) -> None:
    """Open napari with the plugin, on a folder, stack, video or project."""
    if path and sample:
        raise click.UsageError("Give PATH or --sample, not both.")
    from napari_activeloc.ui.launch import launch

    launch(path, sample)
