"""What `collect` needs from a service that finds images."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple, Protocol

from napari_activeloc.collect.client import PoliteClient


class Photo(NamedTuple):
    """One search result. The fields are also the columns of the table of credits."""

    source: str
    """Its page."""
    author: str
    licence: str
    licence_url: str
    url: str


class ImageService(Protocol):
    """A keyword search, and the client that downloads its results."""

    client: PoliteClient

    def search(self, keyword: str, since: date | None, until: date | None) -> Iterator[Photo]:
        """The images uploaded from `since` to `until`, both included. Pages are fetched as needed."""
        ...
