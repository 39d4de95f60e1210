"""Searching Flickr."""

from __future__ import annotations

import os
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from typing import Any

from napari_activeloc.collect.client import PoliteClient, ServiceError
from napari_activeloc.collect.service import Photo
from napari_activeloc.core.errors import ActiveLocError

FLICKR_ADDRESS = "https://api.flickr.com/services/rest/"
KEY_VARIABLE = "FLICKR_API_KEY"
_PER_PAGE = 250
_MOST_RESULTS = 4000
"""Flickr's limit for one search. Later pages repeat earlier ones."""
_SIZE_FIELDS = ("url_c", "url_z", "url_m")
"""800, 640 and 500 pixels on the longer side."""
_BUSY_CODES = (10, 105)
_REUSABLE_LICENCES = {
    "4": "CC BY 2.0",
    "5": "CC BY-SA 2.0",
    "7": "No known copyright restrictions",
    "8": "United States Government Work",
    "9": "CC0",
    "10": "Public Domain Mark",
    "11": "CC BY 4.0",
    "12": "CC BY-SA 4.0",
}
"""By Flickr's ids: those that let anyone crop, annotate and share an image, for any purpose."""


class Flickr:
    """Flickr, searched for images that may be reused, or with `any_licence` for all.

    The default pause between requests keeps within Flickr's 3,600 an hour.
    """

    def __init__(
        self,
        address: str = FLICKR_ADDRESS,
        pause_s: float = 1.0,
        *,
        contact: str | None = None,
        any_licence: bool = False,
    ) -> None:
        self.client = PoliteClient(address, "staticflickr.com", pause_s, contact)
        self._any_licence = any_licence
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not self._key:
            raise ActiveLocError(f"Flickr needs your own API key in the environment variable {KEY_VARIABLE}.")

    def search(self, keyword: str, since: date | None, until: date | None) -> Iterator[Photo]:
        """The most relevant first."""
        listed = self._call("flickr.photos.licenses.getInfo", {})["licenses"]["license"]
        licences = {str(licence["id"]): licence for licence in listed}
        for photo in self._photos(self._search_fields(keyword, since, until)):
            licence_id = str(photo.get("license"))
            urls = [photo[size] for size in _SIZE_FIELDS if photo.get(size)]
            if urls and (self._any_licence or licence_id in _REUSABLE_LICENCES):
                licence = licences.get(licence_id, {})
                yield Photo(
                    source=f"https://www.flickr.com/photos/{photo['owner']}/{photo['id']}",
                    author=photo.get("ownername", photo["owner"]),
                    licence=licence.get("name", "unknown"),
                    licence_url=licence.get("url", ""),
                    url=urls[0],
                )

    def _search_fields(self, keyword: str, since: date | None, until: date | None) -> dict[str, Any]:
        fields = {
            "text": keyword,
            "sort": "relevance",
            "media": "photos",
            "per_page": _PER_PAGE,
            "extras": ",".join(["license", "owner_name", *_SIZE_FIELDS]),
        }
        if not self._any_licence:
            fields["license"] = ",".join(_REUSABLE_LICENCES)
        if since:
            fields["min_upload_date"] = int(datetime.combine(since, time.min, UTC).timestamp())
        if until:
            fields["max_upload_date"] = int(datetime.combine(until, time.max, UTC).timestamp())
        return fields

    def _photos(self, fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for page in range(1, _MOST_RESULTS // _PER_PAGE + 1):
            results = self._call("flickr.photos.search", fields | {"page": page})["photos"]
            yield from results["photo"]
            if page >= int(results["pages"]):
                return

    def _call(self, method: str, fields: dict[str, Any]) -> Any:
        fields = fields | {"method": method, "api_key": self._key, "format": "json", "nojsoncallback": 1}
        answer = self.client.query(fields, lambda answer: answer.get("code") in _BUSY_CODES)
        if answer.get("stat") != "ok":
            message = str(answer.get("message")).replace(self._key, "…")
            raise ServiceError(f"Flickr says: {message}")
        return answer
