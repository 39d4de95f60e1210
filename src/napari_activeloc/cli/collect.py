"""`activeloc collect`."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

import click

from napari_activeloc.cli.terminal import NEW, progress_bar
from napari_activeloc.collect import CREDITS, KEY_VARIABLE, Commons, Flickr, collect

_DAY = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.argument("keyword")
@click.argument("folder", type=NEW)
@click.option(
    "--service",
    type=click.Choice(["commons", "flickr"], case_sensitive=False),
    default="commons",
    show_default=True,
    help=f"Flickr needs your key in {KEY_VARIABLE}.",
)
@click.option(
    "--count", type=click.IntRange(1, 10_000), default=200, show_default=True, help="Images to end up with."
)
@click.option("--since", type=_DAY, help="Only images uploaded on this day or later.")
@click.option("--until", type=_DAY, help="Only images uploaded on this day or earlier.")
@click.option("--address", help="Of the service's API, for a mirror or another MediaWiki.")
def command(
    keyword: str,
    folder: Path,
    service: str,
    count: int,
    since: datetime | None,
    until: datetime | None,
    address: str | None,
) -> None:
    """Build a pool of images from a keyword search. A stopped run resumes."""
    kind = Flickr if service == "flickr" else Commons
    with progress_bar("Collecting") as progress:
        days = since and since.date(), until and until.date()
        result = collect(kind(address) if address else kind(), keyword, folder, count, *days, progress)
    click.echo(
        f"{result.total} images in {folder}: {result.added} new. Skipped {result.duplicates} duplicates and "
        f"{result.broken} broken files. Authors and licences are in {CREDITS}."
    )
