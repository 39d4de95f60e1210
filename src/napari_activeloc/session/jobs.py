"""What the user has come to do. It decides the pages that they see, and where the work ends."""

from __future__ import annotations

from collections.abc import Sequence

from napari_activeloc.images.look import Look
from napari_activeloc.measure.event_rates import is_division
from napari_activeloc.session.next_step import PageName
from napari_activeloc.settings import Job

TITLES: dict[Job, str] = {
    "counting": "count and measure cells",
    "slides": "count mitoses on slides",
    "divisions": "follow divisions",
    "training": "label for training",
}
EXAMPLE_CLASSES: dict[Job, str] = {
    "counting": "mitotic, interphase",
    "slides": "mitotic",
    "divisions": "mitotic",
    "training": "person, car",
}
_LEFT_OUT: dict[Job | None, tuple[PageName, ...]] = {
    "slides": ("measure",),
    "training": ("counts", "measure", "events"),
}


def guess_job(look: Look, is_slide: bool, is_movie: bool, class_names: Sequence[str]) -> Job:
    if look == "photograph":
        return "training"
    if look == "stained" and (is_slide or any(map(is_division, class_names))):
        return "slides"
    return "divisions" if is_movie and all(map(is_division, class_names)) else "counting"


def has_page(job: Job | None, name: PageName) -> bool:
    return name not in _LEFT_OUT.get(job, ())


def leads_results(job: Job | None, name: PageName) -> bool:
    """Whether this page comes first in its step, ahead of the usual order."""
    return (job, name) == ("divisions", "events")
