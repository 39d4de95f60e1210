"""Searching Wikimedia Commons, through the MediaWiki API and its CirrusSearch syntax."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from datetime import date
from typing import Any

from napari_activeloc.collect.client import PoliteClient, ServiceError
from napari_activeloc.collect.service import Photo

COMMONS_ADDRESS = "https://commons.wikimedia.org/w/api.php"
_FILE_NAMESPACE = 6
_THUMBNAIL_WIDTH = 960
"""One of the widths that Wikimedia keeps ready."""
_SEARCH_FIELDS = {
    "action": "query",
    "format": "json",
    "formatversion": 2,
    "maxlag": 5,  # seconds: the value that Wikimedia asks unattended programs to give way at
    "generator": "search",
    "gsrnamespace": _FILE_NAMESPACE,
    "gsrlimit": 50,
    "prop": "imageinfo",
    "iiprop": "url|timestamp|extmetadata",
    "iiurlwidth": _THUMBNAIL_WIDTH,
    "iiextmetadatafilter": "Artist|LicenseShortName|LicenseUrl",
}


class Commons:
    """Wikimedia Commons, where every file may be reused. `contact` is an email address or a web page."""

    def __init__(
        self, address: str = COMMONS_ADDRESS, pause_s: float = 1.0, *, contact: str | None = None
    ) -> None:
        self.client = PoliteClient(address, "wikimedia.org", pause_s, contact)

    def search(self, keyword: str, since: date | None, until: date | None) -> Iterator[Photo]:
        """The most relevant first or, with a date, in the order of upload."""
        terms = ["filetype:bitmap", *_literal_words(keyword)]
        fields = dict(_SEARCH_FIELDS)
        # A search gives at most 10,000 results, so the server has to apply the dates.
        if until:
            terms.append(f"creationdate:<={until.isoformat()}")
            fields["gsrsort"] = "create_timestamp_asc"
        if since:
            terms.append(f"creationdate:>={since.isoformat()}")
            fields["gsrsort"] = "create_timestamp_desc"
        fields["gsrsearch"] = " ".join(terms)
        for file in self._files(fields):
            # The server goes by a file's first version, and this is the date of its latest.
            uploaded = date.fromisoformat(file["timestamp"][:10])
            if (since or date.min) <= uploaded <= (until or date.max):
                yield Photo(
                    source=file["descriptionurl"],
                    author=_metadata_text(file, "Artist"),
                    licence=_metadata_text(file, "LicenseShortName"),
                    licence_url=_metadata_text(file, "LicenseUrl"),
                    url=file.get("thumburl") or file["url"],
                )

    def _files(self, fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """The `imageinfo` of each result, page after page."""
        continuation: dict[str, Any] = {}
        while True:
            answer = self.client.query(fields | continuation, _is_busy)
            if error := answer.get("error"):
                raise ServiceError(f"Wikimedia Commons says: {error.get('info', error)}")
            pages = answer.get("query", {}).get("pages", [])
            for page in sorted(pages, key=lambda page: page.get("index", 0)):
                yield from page.get("imageinfo", [])[:1]
            following = answer.get("continue")
            if not following or following == continuation:
                return
            continuation = following


def _is_busy(answer: Any) -> bool:
    return answer.get("error", {}).get("code") in ("maxlag", "ratelimited")


def _literal_words(keyword: str) -> list[str]:
    """Quote the words that could be read as search syntax. The rest stay bare, and so match their plurals."""
    words = re.findall(r'[^\s"\\]+', keyword)
    return [word if word.isalnum() and word not in ("AND", "OR", "NOT") else f'"{word}"' for word in words]


def _metadata_text(file: dict[str, Any], name: str) -> str:
    """Commons gives these fields as HTML."""
    metadata = file.get("extmetadata") or {}
    markup = str(metadata.get(name, {}).get("value", ""))
    text = html.unescape(re.sub("<[^<>]*>", "", markup))
    return " ".join(text.split())
