"""`activeloc collect`."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

import click

from napari_activeloc.cli.terminal import NEW, progress_bar
from napari_activeloc.collect import (
    COMMONS_ADDRESS,
    CREDITS,
    FLICKR_ADDRESS,
    KEY_VARIABLE,
    Commons,
    Flickr,
    collect,
)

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
@click.option(
    "--contact",
    envvar="ACTIVELOC_CONTACT",
    show_envvar=True,
    help="Your email address or web page. It goes with each request, as Wikimedia asks.",
)
@click.option("--any-licence", is_flag=True, help="From Flickr, also take images that may not be reused.")
def command(
    keyword: str,
    folder: Path,
    service: str,
    count: int,
    since: datetime | None,
    until: datetime | None,
    address: str | None,
    contact: str | None,
    any_licence: bool,
) -> None:
    """Build a pool of images from a keyword search. A stopped run resumes."""
    source: Commons | Flickr
    if service == "flickr":
        source = Flickr(address or FLICKR_ADDRESS, contact=contact, any_licence=any_licence)
    else:
        source = Commons(address or COMMONS_ADDRESS, contact=contact)
    first_day = since.date() if since else None
    last_day = until.date() if until else None
    with progress_bar("Collecting") as progress:
        result = collect(source, keyword, folder, count, first_day, last_day, progress)
    if not result.total:
        raise click.ClickException(f"The search for {keyword!r} found no new image.")
    click.echo(
        f"{result.total} images in {folder}: {result.added} new. Skipped {result.duplicates} duplicates and "
        f"{result.broken} broken files. Authors and licences are in {CREDITS}."
    )
    if result.unavailable:
        click.echo(f"The service did not give {result.unavailable} image(s) this time.")
