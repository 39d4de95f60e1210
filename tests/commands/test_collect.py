"""Against stand-ins that page, limit and fail as the MediaWiki and Flickr APIs document."""

import csv
import io
import json
import logging
from datetime import date
from types import SimpleNamespace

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
        self.address = ""
        self.asked = []
        self.user_agents = set()
        self.troubles = []
        """Answers, as (status, headers, JSON), that the API gives before it works again."""
        self.photo_statuses = {GONE: 404}
        self.photo_count = 8
        self.flickr_licences = {}

    def __call__(self, path, fields, headers):
        self.user_agents.add(headers["User-Agent"])
        self.asked.append((path, fields))
        if path.startswith("/photo/"):
            return self.photo(int(path.removeprefix("/photo/")))
        if self.troubles:
            status, extra, answer = self.troubles.pop(0)
            return status, extra, json.dumps(answer).encode()
        api = getattr(self, path.removeprefix("/"))
        return 200, {}, json.dumps(api(fields)).encode()

    def photo(self, number):
        data = io.BytesIO()
        Image.new("L", (30, 20), 0 if number == DUPLICATE else 9 * number).save(data, "png")
        length = 50 if number == BROKEN else None
        return self.photo_statuses.get(number, 200), {}, data.getvalue()[:length]

    def searches(self):
        return [fields for _, fields in self.asked if "text" in fields or "gsrsearch" in fields]

    def commons(self, fields):
        start = int(fields.get("gsroffset", 0))
        about = {
            "Artist": {"value": '<a href="x">=A &amp; B</a>'},
            "LicenseShortName": {"value": "CC BY 4.0"},
        }
        files = [
            {
                "timestamp": f"{2020 + n}-06-01T10:00:00Z",
                "thumburl": f"{self.address}/photo/{n}",
                "descriptionurl": f"page {n}",
                "extmetadata": about,
            }
            for n in range(self.photo_count)[start : start + 3]
        ]
        answer = {"query": {"pages": [{"index": n, "imageinfo": [file]} for n, file in enumerate(files)]}}
        if start + 3 < self.photo_count:
            answer["continue"] = {"gsroffset": start + 3, "continue": "gsroffset||"}
        return answer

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
                "license": self.flickr_licences.get(n, "4"),
                "url_z": f"{self.address}/photo/{n}",
            }
            for n in range(self.photo_count)[start : start + 3]
        ]
        return {"stat": "ok", "photos": {"pages": 3, "photo": photos}}


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    monkeypatch.delenv("ACTIVELOC_CONTACT", raising=False)
    service = Service()
    with serving(service) as service.address:
        yield service


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr("napari_activeloc.collect.client.time", SimpleNamespace(sleep=waits.append))
    return waits


def run(service, folder, *options, name="commons", keyword="horse"):
    address = f"{service.address}/{name}"
    return CliRunner().invoke(
        main, ["collect", keyword, str(folder), "--service", name, "--address", address, *options]
    )


@pytest.mark.parametrize("name", ["commons", "flickr"])
def test_a_pool_is_paged_credited_cleaned_and_resumed(service, waits, tmp_path, name, caplog):
    caplog.set_level(logging.DEBUG)
    assert "2 images" in run(service, tmp_path / "pool", "--count", "2", name=name).output
    service.asked.clear()
    output = run(service, tmp_path / "pool", "--verbose", name=name).output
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
    fields = service.searches()[-1]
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
        assert Commons(f"{service.address}/commons").client.download(f"{address}/photo/0") is None
    assert not other.asked


@pytest.mark.parametrize(
    ("options", "terms", "order"),
    [
        ([], [], None),
        (["--since", "2024-01-31"], ["creationdate:>=2024-01-31"], "create_timestamp_desc"),
        (["--until", "2024-01-31"], ["creationdate:<=2024-01-31"], "create_timestamp_asc"),
    ],
)
def test_commons_applies_the_dates_itself_as_it_gives_only_so_many_results(
    service, waits, tmp_path, options, terms, order
):
    assert run(service, tmp_path, *options).exit_code == 0
    for fields in service.searches():
        assert fields["gsrsearch"].split() == ["filetype:bitmap", "horse", *terms]
        assert fields.get("gsrsort") == order


def test_dates_in_the_wrong_order_are_refused(service, waits, tmp_path):
    assert (
        "is after the last" in run(service, tmp_path, "--since", "2024-01-02", "--until", "2024-01-01").stderr
    )


def test_a_keyword_is_never_search_syntax(service, waits, tmp_path):
    run(service, tmp_path, keyword='T-cell NOT "blood insource:/a/')
    assert service.searches()[0]["gsrsearch"] == 'filetype:bitmap "T-cell" "NOT" blood "insource:/a/"'


@pytest.mark.parametrize("status", [403, 429, 500])
def test_one_image_that_is_never_given_is_skipped_and_asked_for_next_time(service, waits, tmp_path, status):
    service.photo_statuses[4] = status
    result = run(service, tmp_path)
    assert result.exit_code == 0
    assert "4 images" in result.stdout
    assert "did not give 1 image" in result.stdout
    del service.photo_statuses[4]
    assert "5 images" in run(service, tmp_path).stdout


def test_many_bad_images_among_good_ones_never_stop_a_later_run(service, waits, tmp_path):
    service.photo_count = 28
    service.photo_statuses = dict.fromkeys(range(1, 28, 2), 429)
    assert run(service, tmp_path, "--count", "12").exit_code == 0
    assert "13 images" in run(service, tmp_path).stdout


@pytest.mark.parametrize(("status", "cause"), [(403, "HTTP 403"), (429, "busy"), (404, "gone or broken")])
def test_a_run_that_gets_no_image_fails(service, waits, tmp_path, status, cause):
    service.photo_statuses = dict.fromkeys(range(8), status)
    result = run(service, tmp_path)
    assert result.exit_code == 1
    assert cause in result.stderr


def test_a_refusal_fails_a_later_run_too_and_the_service_is_soon_left_alone(service, waits, tmp_path):
    run(service, tmp_path, "--count", "1")
    service.photo_statuses = dict.fromkeys(range(28), 403)
    assert "--contact" in run(service, tmp_path).stderr
    service.photo_count = 28
    service.asked.clear()
    assert run(service, tmp_path).exit_code == 1
    assert sum(path.startswith("/photo/") for path, _ in service.asked) == 10


def test_a_search_with_no_results_says_so(service, waits, tmp_path):
    service.photo_count = 0
    assert "found no new image" in run(service, tmp_path).stderr


@pytest.mark.parametrize(
    ("contact", "sent"),
    [("lab@example.org", "(lab@example.org)"), ("Łab (1)\r\nB: c", "(%C5%81ab %281%29 B: c)")],
)
def test_a_contact_goes_with_every_request_as_text(service, waits, tmp_path, contact, sent):
    assert run(service, tmp_path, "--contact", contact).exit_code == 0
    (user_agent,) = service.user_agents
    assert user_agent.startswith("napari-activeloc/")
    assert sent in user_agent


def test_flickr_gives_reusable_images_unless_asked_for_all(service, waits, tmp_path):
    reserved, non_commercial, no_derivatives = "0", "2", "6"
    service.flickr_licences = {4: reserved, 5: non_commercial, 6: no_derivatives}
    assert "2 images" in run(service, tmp_path, name="flickr").stdout
    asked_for = set(service.searches()[0]["license"].split(","))
    assert "4" in asked_for
    assert asked_for.isdisjoint(service.flickr_licences.values())
    assert "5 images" in run(service, tmp_path, "--any-licence", name="flickr").stdout
    assert "license" not in service.searches()[-1]
