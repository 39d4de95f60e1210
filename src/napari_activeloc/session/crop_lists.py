"""The lists that pages of crops are taken from, and what an answer to a crop changes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from napari_activeloc.boxes import Bounds, Box
from napari_activeloc.core.progress import Progress
from napari_activeloc.learning.search.mistakes import Mistake
from napari_activeloc.project import Project
from napari_activeloc.project.questions import Answer, Question

ListName = Literal["likeliest", "uncertain", "boxes", "mistakes", "hotspot", "audit", "unsorted"]

TITLES: dict[ListName, str] = {
    "likeliest": "Likeliest objects",
    "uncertain": "Most uncertain boxes",
    "boxes": "Your boxes and predictions",
    "mistakes": "Likely mistakes in labels",
    "hotspot": "Candidates in the hotspot",
    "audit": "Candidates to check before an audit",
    "unsorted": "Objects to sort into classes",
}
_FIND = "Click each crop that shows “{}”. Then press Enter: the others count as No."
HINTS: dict[ListName, str] = {
    "likeliest": _FIND,
    "uncertain": "Click each crop whose box is right. Then press Enter: the others count as No.",
    "boxes": "Click the wrong boxes to take their tick away. Enter keeps the ticked ones.",
    "mistakes": "Leave a tick on the crops whose box and class are right. Then press Enter.",
    "hotspot": _FIND,
    "audit": _FIND,
    "unsorted": "Choose a class, and click the crops that belong to it but show another. Then press Enter.",
}
EMPTY_HINTS: dict[ListName, str] = {
    "likeliest": "Drag a box around one object first. Enter gives the next image, 0 if it has none.",
    "uncertain": "Drag boxes around a few objects first. Enter gives the next image, 0 if it has none.",
    "boxes": "There are no more boxes to review.",
    "mistakes": "There are no more likely mistakes.",
    "hotspot": "No candidate is left in a hotspot. Find the densest area on Frames.",
    "audit": "No candidate is left. Now check some whole fields for what the detector has missed.",
    "unsorted": "Nothing awaits a class. On Frames, choose Classes > Split this class.",
}


class Card(NamedTuple):
    """One crop of a page. It asks whether its box is right, in place and in class."""

    frame: int
    box: Box
    answer: Answer
    """At first, how things stand."""
    caption: str = ""
    stored: Box | None = None
    """The user's box that it is about, if there is one."""
    doubts_check: bool = False
    """Whether it shows an object that a checked frame seems to lack."""
    awaits_class: bool = False
    """Whether it asks only for the class, of which its box's label is the answer so far."""

    @property
    def place(self) -> tuple[int, Bounds]:
        return self.frame, self.box.bounds

    @property
    def changes_work(self) -> bool:
        if self.stored is None:
            return True
        if self.box.label != self.stored.label:  # No declines the other class
            return self.answer != "no"
        return self.answer != ("maybe" if self.stored.unsure else "yes")

    def store(self, project: Project) -> None:
        if self.awaits_class and self.answer == "yes":
            project.questions.sort(Question(self.frame, self.box, 0), self.box.label)
        elif self.awaits_class:
            if self.answer == "no":
                project.questions.reject_unsorted(Question(self.frame, self.box, 0))
        elif self.stored is None:
            project.questions.answer(Question(self.frame, self.box, 0), self.answer)
        elif self.answer == "no":
            project.reject(self.frame, self.stored)
        else:
            changed = replace(self.stored, label=self.box.label, unsure=self.answer == "maybe")
            project.replace(self.frame, self.stored, changed)

    def is_open(self, project: Project) -> bool:
        """Whether no other edit has dealt with it."""
        if self.awaits_class:
            return project.questions.is_unsorted(self.frame, self.box)
        if self.stored is not None:
            return self.stored in project.boxes(self.frame)
        return project.questions.is_unanswered(self.frame, self.box, despite_checks=self.doubts_check)


def questions_as_cards(
    project: Project, name: ListName, label: str, count: int, progress: Progress
) -> list[Card]:
    if name == "unsorted":
        questions = project.questions.unsorted(count, progress)
        return [Card(each.frame, each.box, "yes", each.box.label, awaits_class=True) for each in questions]
    if name == "likeliest":
        questions = project.questions.likeliest(count, label, wait=False, progress=progress)
    elif name == "hotspot":
        questions = project.hotspots.questions(count, progress)
    elif name == "audit":
        questions = project.questions.before_audit(count, progress)
    else:
        questions = project.questions.ranked(count, wait=False, progress=progress)
    has_classes = len(project.classes) > 1
    return [Card(each.frame, each.box, "no", each.box.label if has_classes else "") for each in questions]


def boxes_as_cards(project: Project, progress: Progress) -> Iterator[Card]:
    has_classes = len(project.classes) > 1
    for frame, box in project.review(progress, wait=False):
        is_predicted = box.origin == "predicted"
        whose = f"predicted {box.score or 0:.2f}" if is_predicted else "yours"
        caption = f"{box.label}, {whose}" if has_classes else whose
        yield Card(frame, box, "maybe" if box.unsure else "yes", caption, None if is_predicted else box)


def mistake_as_card(mistake: Mistake) -> Card:
    frame, box, suggested, _ = mistake
    if suggested is None:
        assert box is not None
        return Card(frame, box, "yes", f"really {box.label}?", box)
    if box is None:
        return Card(frame, suggested, "no", f"missed {suggested.label}?", doubts_check=True)
    return Card(frame, suggested, "no", f"{suggested.label}, not {box.label}?", box)
