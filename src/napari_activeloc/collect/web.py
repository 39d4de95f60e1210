"""Polite requests: one at a time, spaced out, and repeated later when the service is busy."""

from __future__ import annotations

import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from napari_activeloc.core.errors import ActiveLocError

MAX_IMAGE_BYTES = 30 * 2**20
_ATTEMPTS = 5
_LONGEST_WAIT_S = 300
_TIMEOUT_S = 30
_BUSY = (429, 500, 502, 503, 504)


class Web:
    def __init__(self, address: str, image_domain: str, pause_s: float) -> None:
        self._address, self._image_domain, self._pause_s = address, image_domain, pause_s
        self._host = urlsplit(address).netloc
        self._session = requests.Session()
        self._session.headers["User-Agent"] = (
            f"napari-activeloc/{version('napari-activeloc')} (napari plugin)"
        )

    def ask(self, fields: dict[str, Any], is_busy: Callable[[Any], bool]) -> Any:
        """By POST, so that a key is in no address, and thus in no log or error."""
        response = self._patiently("POST", self._address, lambda answer: is_busy(answer.json()), data=fields)
        if response.status_code != 200:
            raise ActiveLocError(f"{self._host} refused the search (HTTP {response.status_code}).")
        return response.json()

    def download(self, address: str) -> bytes | None:
        """None for a file that is gone, too large, or not on the service's own servers."""
        parts = urlsplit(address)
        own = parts.scheme == "https" and f".{parts.hostname}".endswith(f".{self._image_domain}")
        if "\\" in address or not (own or parts[:2] == urlsplit(self._address)[:2]):
            return None
        data = bytearray()
        with self._patiently("GET", address, lambda _: False, stream=True) as response:
            try:
                for piece in response.iter_content(2**16) if response.status_code == 200 else ():
                    if len(data := data + piece) > MAX_IMAGE_BYTES:
                        return None
            except requests.RequestException:
                return None
        return bytes(data) or None

    def _patiently(
        self, method: str, address: str, is_busy: Callable[[requests.Response], bool], **options: Any
    ) -> requests.Response:
        wait = self._pause_s
        for attempt in range(_ATTEMPTS):
            time.sleep(wait)
            wait, cause = self._pause_s * 2 ** (attempt + 1), "it is busy, or limits how often it is asked"
            try:
                response = self._session.request(
                    method, address, timeout=_TIMEOUT_S, allow_redirects=False, **options
                )
                if response.status_code not in _BUSY and not (
                    response.status_code == 200 and is_busy(response)
                ):
                    return response
                wait = max(wait, Retry().parse_retry_after(response.headers.get("Retry-After", "0")))
            except (requests.JSONDecodeError, InvalidHeader):
                cause = "its answer makes no sense"
            except requests.RequestException:
                cause = "it cannot be reached"
            if wait > _LONGEST_WAIT_S:
                break
        raise ActiveLocError(f"Stopped asking {self._host}: {cause}. Run the same command later to go on.")
