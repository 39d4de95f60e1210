"""Sentences about the detector and the work that is left."""

from __future__ import annotations

from collections.abc import Iterable

from napari_activeloc.detectors import detector_class
from napari_activeloc.learning.model_manager import DetectorStatus
from napari_activeloc.project.frame_selector import EffortEstimate
from napari_activeloc.project.search import SearchProgress

_SHORT_NAMES = {
    "hough": "the forest",
    "pretrained": "the network",
    "lsvm": "the part model",
    "everyday": "the starter for everyday objects",
    "mitoses": "the starter for mitoses",
}


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def frame_number(frame: int) -> int:
    """The window counts frames from 1, as Fiji does. Python and napari's slider count from 0."""
    return frame + 1


def frame_numbers(first: int, last: int) -> str:
    return f"frames {frame_number(first)} to {frame_number(last)}"


def duration(seconds: float) -> str:
    """Rounded as one would say it."""
    if seconds < 90:
        return f"{5 * round(seconds / 5) or 5} seconds"
    if seconds < 5400:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.1f} hours"


def detector_names(names: Iterable[str]) -> str:
    return " and ".join(_SHORT_NAMES.get(name) or detector_class(name).title for name in names)


def describe_detector(status: DetectorStatus, label: str) -> str:
    """Which detector proposes this class, what the network is doing, and what would help."""
    sentences = []
    if names := status.proposing.get(label):
        sentences.append(f"Proposals come from {detector_names(names)}.")
    if status.training:
        sentences.append("The network is training.")
    if status.notice:
        sentences.append(status.notice)
    return " ".join(sentences)


def describe_search(progress: SearchProgress | None) -> str:
    if progress is None or not progress.scanned:
        return ""
    sentences = []
    if (hidden := progress.hidden) is not None:
        sentences.append(f"Roughly {hidden.value:.0f} still hidden ({hidden.low:.0f} to {hidden.high:.0f}).")
    if progress.scanned < 1:
        sentences.append(f"{max(int(100 * progress.scanned), 1)}% of the collection is scanned so far.")
    return " ".join(sentences)


def describe_outlook(outlook: EffortEstimate | None) -> str:
    if outlook is None or not outlook.seconds_left:
        return ""
    words = f"About {duration(outlook.seconds_left)} to check the rest."
    if outlook.trend == "stuck":
        return (
            f"{words} The detector still makes many mistakes, and is not improving. "
            "A search gives it more examples sooner, or another detector may suit your data better."
        )
    return words
