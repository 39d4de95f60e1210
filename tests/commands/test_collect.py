"""Against stand-ins that page, limit and fail as the MediaWiki and Flickr APIs document."""

import csv
import io
import json
import logging
from datetime import date

import pytest
from click.testing import CliRunner
from loopback import serving
from PIL import Image

from napari_activeloc import ActiveLocError
from napari_activeloc.cli import main
from napari_activeloc.collect import KEY_VARIABLE, Commons, Flickr, collect

KEY = "0123secret"
DUPLICATE, BROKEN, GONE = 1, 2, 3


class Service:
    """Eight photos, three to a page."""

    def __init__(self):
        self.address, self.asked, self.troubles = "", [], []

    def __call__(self, path, fields, headers):
        assert headers["User-Agent"].startswith("napari-activeloc/")
        self.asked.append((path, fields))
        if path.startswith("/photo/"):
            number = int(path[7:])
            Image.new("L", (30, 20), 0 if number == DUPLICATE else 9 * number).save(
                data := io.BytesIO(), "png"
            )
            return 404 if number == GONE else 200, {}, data.getvalue()[: 50 if number == BROKEN else None]
        status, extra, answer = (
            self.troubles.pop(0) if self.troubles else (200, {}, getattr(self, path[1:])(fields))
        )
        return status, extra, json.dumps(answer).encode()

    def commons(self, fields):
        start = int(fields.get("gsroffset", 0))
        about = {
            "Artist": {"value": '<a href="x">=A &amp; B</a>'},
            "LicenseShortName": {"value": "CC BY 4.0"},
        }
        files = [
            {
                "timestamp": f"202{n}-06-01T10:00:00Z",
                "thumburl": f"{self.address}/photo/{n}",
                "descriptionurl": f"page {n}",
                "extmetadata": about,
            }
            for n in range(8)[start : start + 3]
        ]
        more = {"continue": {"gsroffset": start + 3, "continue": "gsroffset||"}} if start < 6 else {}
        return {
            "query": {"pages": [{"index": n, "imageinfo": [file]} for n, file in enumerate(files)]},
            **more,
        }

    def flickr(self, fields):
        if fields["api_key"] != KEY:
            return {"stat": "fail", "code": 100, "message": f"Invalid API Key ({fields['api_key']})"}
        if fields["method"] == "flickr.photos.licenses.getInfo":
            return {"stat": "ok", "licenses": {"license": [{"id": 4, "name": "CC BY 4.0", "url": "by"}]}}
        start = 3 * (int(fields["page"]) - 1)
        photos = [
            {
                "id": str(n),
                "owner": "1@N0",
                "ownername": "=A & B",
                "license": "4",
                "url_z": f"{self.address}/photo/{n}",
            }
            for n in range(8)[start : start + 3]
        ]
        return {"stat": "ok", "photos": {"pages": 3, "photo": photos}}


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    service = Service()
    with serving(service) as service.address:
        yield service


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr("napari_activeloc.collect.web.time.sleep", (waits := []).append)
    return waits


@pytest.mark.parametrize("name", ["commons", "flickr"])
def test_a_pool_is_paged_credited_cleaned_and_resumed(service, waits, tmp_path, name, caplog):
    caplog.set_level(logging.DEBUG)
    command = [
        "collect",
        "horse",
        str(tmp_path / "pool"),
        "--service",
        name,
        "--address",
        f"{service.address}/{name}",
    ]
    assert "2 images" in CliRunner().invoke(main, [*command, "--count", "2"]).output
    service.asked.clear()
    output = CliRunner().invoke(main, command).output
    assert "3 new. Skipped 1 duplicates and 2 broken" in output
    assert not {"/photo/0", "/photo/4"} & {path for path, _ in service.asked}
    assert min(waits) >= 1
    text = (tmp_path / "pool" / "credits.csv").read_text(encoding="utf-8-sig")
    credits = list(csv.DictReader(text.splitlines()))
    assert sorted(row["file"] for row in credits) == sorted(
        file.name for file in (tmp_path / "pool").glob("*.png")
    )
    assert {(row["author"], row["licence"]) for row in credits} == {("'=A & B", "CC BY 4.0")}
    assert len({row["source"] for row in credits}) == 5
    assert KEY not in text + output + caplog.text


def test_upload_dates_filter(service, waits, tmp_path):
    days = date(2025, 6, 1), date(2026, 6, 1)
    assert collect(Commons(f"{service.address}/commons"), "horse", tmp_path, 9, *days).total == 2
    collect(Flickr(f"{service.address}/flickr"), "horse", tmp_path, 3, *days)
    fields = next(fields for _, fields in service.asked if "text" in fields)
    assert (fields["min_upload_date"], fields["max_upload_date"]) == ("1748736000", "1780358399")


def test_a_busy_service_is_given_the_time_it_asks_for(service, waits, tmp_path):
    service.troubles = [
        (429, {"Retry-After": "40"}, {}),
        (200, {"Retry-After": "7"}, {"error": {"code": "maxlag"}}),
    ]
    assert collect(Commons(f"{service.address}/commons"), "horse", tmp_path, 1).total == 1
    assert waits[:3] == [1, 40, 7]
    service.troubles = [(200, {}, {"stat": "fail", "code": 105})] * 9
    with pytest.raises(ActiveLocError, match="later"):
        collect(Flickr(f"{service.address}/flickr"), "horse", tmp_path)


def test_a_bad_or_missing_key_is_explained_and_not_shown(service, waits, tmp_path, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "mistyped")
    with pytest.raises(ActiveLocError, match=r"Invalid API Key \(…\)"):
        collect(Flickr(f"{service.address}/flickr"), "horse", tmp_path)
    monkeypatch.delenv(KEY_VARIABLE)
    with pytest.raises(ActiveLocError, match=KEY_VARIABLE):
        Flickr(f"{service.address}/flickr")


def test_images_come_only_from_the_services_own_servers(service, waits):
    other = Service()
    with serving(other) as address:
        assert Commons(f"{service.address}/commons").web.download(f"{address}/photo/0") is None
    assert not other.asked
