"""Polite requests: one at a time, spaced out, and repeated later when the service is busy."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from http import HTTPStatus
from importlib.metadata import version
from typing import Any
from urllib.parse import quote, urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from napari_activeloc.core.errors import ActiveLocError

logger = logging.getLogger(__name__)

MAX_IMAGE_BYTES = 30 * 2**20
"""Far above any preview that the services make, and small enough to hold in memory."""
_SEARCH_ATTEMPTS = 5
_DOWNLOAD_ATTEMPTS = 3
"""Guessed. More attempts outlast a longer outage. An image can be skipped, so it gets fewer than a search."""
_LONGEST_WAIT_S = 300
"""Guessed. When a service asks for a longer wait, the user is better off running the command again later."""
_TIMEOUT_S = 30
_BUSY_STATUSES = (429, 500, 502, 503, 504)
_REFUSING_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class ServiceError(ActiveLocError):
    """A service did not give what it was asked for. It might at another time."""


class RefusedError(ServiceError):
    """A service does not allow this program, or this user, to make the request."""


class PoliteClient:
    """An HTTP client for one service's API, and for the images on that service's own servers."""

    def __init__(self, address: str, image_domain: str, pause_s: float, contact: str | None) -> None:
        self._address = address
        self._image_domain = image_domain
        self._pause_s = pause_s
        self._contact = " ".join((contact or "").split())
        self._session = requests.Session()
        self._session.headers["User-Agent"] = _user_agent(self._contact)

    def query(self, fields: dict[str, Any], is_busy: Callable[[Any], bool]) -> Any:
        """The API's answer, parsed. `is_busy` tells whether an answer says to ask again later."""
        # By POST, so that a key is in no address, and thus in no log or error.
        response = self._request(
            "POST", self._address, _SEARCH_ATTEMPTS, lambda answer: is_busy(answer.json()), data=fields
        )
        if response.status_code != HTTPStatus.OK:
            host = urlsplit(self._address).netloc
            raise ServiceError(f"{host} did not accept the search (HTTP {response.status_code}).")
        return response.json()

    def download(self, address: str) -> bytes | None:
        """None for a file that is gone, cut short, too large, or not on the service's own servers."""
        if not self._is_own_server(address):
            return None
        data = bytearray()
        with self._request("GET", address, _DOWNLOAD_ATTEMPTS, lambda _: False, stream=True) as response:
            if response.status_code != HTTPStatus.OK:
                return None
            try:
                for chunk in response.iter_content(2**16):
                    data += chunk
                    if len(data) > MAX_IMAGE_BYTES:
                        return None
            except requests.RequestException:
                return None
        return bytes(data)

    def _is_own_server(self, address: str) -> bool:
        if "\\" in address:  # parsers disagree on which host such an address names
            return False
        try:
            image = urlsplit(address)
        except ValueError:
            return False
        api = urlsplit(self._address)
        if (image.scheme, image.netloc) == (api.scheme, api.netloc):
            return True
        return image.scheme == "https" and f".{image.hostname}".endswith(f".{self._image_domain}")

    def _request(
        self,
        method: str,
        address: str,
        attempts: int,
        is_busy: Callable[[requests.Response], bool],
        **options: Any,
    ) -> requests.Response:
        """Pause, ask, and retry with exponential backoff, or after the time that `Retry-After` gives."""
        host = urlsplit(address).netloc
        wait_s = self._pause_s
        for attempt in range(1, attempts + 1):
            time.sleep(wait_s)
            wait_s = self._pause_s * 2**attempt
            try:
                response = self._session.request(
                    method, address, timeout=_TIMEOUT_S, allow_redirects=False, **options
                )
                status = response.status_code
                if status in _REFUSING_STATUSES:
                    response.close()
                    raise self._refusal(host, status)
                busy = is_busy(response) if status == HTTPStatus.OK else status in _BUSY_STATUSES
                if not busy:
                    return response
                response.close()
                cause = "is busy, or limits how often it is asked"
                wait_s = max(wait_s, Retry().parse_retry_after(response.headers.get("Retry-After", "0")))
            except (requests.JSONDecodeError, InvalidHeader):
                cause = "gives an answer that makes no sense"
            except requests.RequestException:
                cause = "cannot be reached"
            logger.info("%s %s (attempt %d of %d).", host, cause, attempt, attempts)
            if wait_s > _LONGEST_WAIT_S:
                break
        raise ServiceError(f"{host} {cause}. Run the same command later to go on.")

    def _refusal(self, host: str, status: int) -> RefusedError:
        advice = (
            "" if self._contact else " It may want to know who is asking: give your email with --contact."
        )
        return RefusedError(f"{host} refuses the request (HTTP {status}).{advice}")


def _user_agent(contact: str) -> str:
    """In the form of Wikimedia's User-Agent policy: program/version (contact) library/version."""
    comment = quote(contact, safe=" @:/+=?&#,;") or "napari plugin"
    return f"napari-activeloc/{version('napari-activeloc')} ({comment}) {requests.utils.default_user_agent()}"
