"""Searching Wikimedia Commons and Flickr."""

from __future__ import annotations

import html
import os
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from itertools import count
from typing import Any, NamedTuple

from napari_activeloc.collect.web import Web
from napari_activeloc.core.errors import ActiveLocError

KEY_VARIABLE = "FLICKR_API_KEY"


class Photo(NamedTuple):
    source: str
    """Its page."""
    author: str
    licence: str
    licence_url: str
    url: str


class Commons:
    _WIDTH = 960
    """One of the thumbnail widths that Wikimedia keeps ready."""

    def __init__(
        self, address: str = "https://commons.wikimedia.org/w/api.php", pause_s: float = 1.0
    ) -> None:
        self.web = Web(address, "wikimedia.org", pause_s)

    def search(self, keyword: str, since: date | None, until: date | None) -> Iterator[Photo]:
        fields = {"action": "query", "format": "json", "formatversion": 2, "maxlag": 5}
        fields |= {"generator": "search", "gsrsearch": f"filetype:bitmap {keyword}", "gsrnamespace": 6}
        fields |= {"gsrlimit": 50, "prop": "imageinfo", "iiprop": "url|timestamp|extmetadata"}
        fields |= {"iiurlwidth": self._WIDTH, "iiextmetadatafilter": "Artist|LicenseShortName|LicenseUrl"}
        going_on: dict[str, Any] | None = {}
        while going_on is not None:
            answer = self.web.ask(fields | going_on, self._is_busy)
            if error := answer.get("error"):
                raise ActiveLocError(f"Wikimedia Commons says: {error.get('info', error)}")
            for page in sorted(
                answer.get("query", {}).get("pages", []), key=lambda page: page.get("index", 0)
            ):
                for file in page.get("imageinfo", [])[:1]:
                    if (
                        (since or date.min)
                        <= date.fromisoformat(file["timestamp"][:10])
                        <= (until or date.max)
                    ):
                        yield self._photo(file)
            going_on = None if answer.get("continue") == going_on else answer.get("continue")

    @staticmethod
    def _is_busy(answer: Any) -> bool:
        return answer.get("error", {}).get("code") in ("maxlag", "ratelimited")

    @staticmethod
    def _photo(file: dict[str, Any]) -> Photo:
        def text(name: str) -> str:
            markup = str((file.get("extmetadata") or {}).get(name, {}).get("value", ""))
            return " ".join(html.unescape(re.sub("<[^<>]*>", "", markup)).split())

        credit = text("Artist"), text("LicenseShortName"), text("LicenseUrl")
        return Photo(file["descriptionurl"], *credit, file.get("thumburl") or file["url"])


class Flickr:
    _PER_PAGE, _MOST_RESULTS = 250, 4000
    _SIZES = ("url_c", "url_z", "url_m")
    _UNAVAILABLE = (10, 105)

    def __init__(self, address: str = "https://api.flickr.com/services/rest/", pause_s: float = 1.0) -> None:
        """A second between requests keeps within Flickr's 3,600 an hour."""
        self.web = Web(address, "staticflickr.com", pause_s)
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not self._key:
            raise ActiveLocError(f"Flickr needs your own API key in the environment variable {KEY_VARIABLE}.")

    def search(self, keyword: str, since: date | None, until: date | None) -> Iterator[Photo]:
        listed = self._call("flickr.photos.licenses.getInfo", {})["licenses"]["license"]
        licences = {str(entry["id"]): (entry["name"], entry.get("url", "")) for entry in listed}
        fields = {"text": keyword, "sort": "relevance", "media": "photos", "per_page": self._PER_PAGE}
        fields["extras"] = ",".join(["license", "owner_name", *self._SIZES])
        for name, day, moment in (("min_upload_date", since, time.min), ("max_upload_date", until, time.max)):
            if day:
                fields[name] = int(datetime.combine(day, moment, UTC).timestamp())
        for page in count(1):
            found = self._call("flickr.photos.search", fields | {"page": page})["photos"]
            for photo in found["photo"]:
                if url := next(filter(None, map(photo.get, self._SIZES)), None):
                    source = f"https://www.flickr.com/photos/{photo['owner']}/{photo['id']}"
                    licence, licence_url = licences.get(str(photo.get("license")), ("unknown", ""))
                    yield Photo(source, photo.get("ownername", photo["owner"]), licence, licence_url, url)
            if page >= min(int(found["pages"]), self._MOST_RESULTS // self._PER_PAGE):
                return

    def _call(self, method: str, fields: dict[str, Any]) -> Any:
        fields = fields | {"method": method, "api_key": self._key, "format": "json", "nojsoncallback": 1}
        answer = self.web.ask(fields, lambda answer: answer.get("code") in self._UNAVAILABLE)
        if answer.get("stat") != "ok":
            raise ActiveLocError(f"Flickr says: {str(answer.get('message')).replace(self._key, '…')}")
        return answer
