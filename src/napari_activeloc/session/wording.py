"""Sentences about the detector and the work that is left."""

from __future__ import annotations

from napari_activeloc.detectors import STARTERS
from napari_activeloc.learning.model_manager import DetectorStatus
from napari_activeloc.project.frame_selector import EffortEstimate
from napari_activeloc.project.search import SearchProgress


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def duration(seconds: float) -> str:
    """Rounded as one would say it."""
    if seconds < 90:
        return f"{5 * round(seconds / 5) or 5} seconds"
    if seconds < 5400:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.1f} hours"


def describe_detector(status: DetectorStatus, label: str) -> str:
    """What the detector of this class is doing, and what would help."""
    sentences = []
    if set(status.proposing.get(label, ())) & set(STARTERS):
        sentences.append("A ready-made model helps to propose.")
    if status.training:
        sentences.append("It goes on learning from your frames while you work.")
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
