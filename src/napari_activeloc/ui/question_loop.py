"""One window at a time: showing each question, and learning after each batch of answers."""

from __future__ import annotations

from contextlib import suppress
from typing import Literal, NamedTuple

from qtpy.QtCore import QObject, Signal

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images.crops import Crop, as_picture, crop
from napari_activeloc.project.questions import Answer, Question
from napari_activeloc.ui.frame_loop import FIRST_BOXES
from napari_activeloc.ui.session import Session

ENLARGED = 210


class Asked(NamedTuple):
    question: Question
    others: list[Box]
    crop: Crop


class QuestionLoop(QObject):
    updated = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._project = session, session.project
        self.active = False
        self.asked: Asked | None = None
        self._fetching, self.learning, self._reading = session.lane(), session.lane(), session.lane()
        self._fetching.failed.connect(self.updated)
        session.moved.connect(self._show)
        session.edited.connect(self._on_edited)
        session.outdated.connect(self.ask)

    @property
    def hint(self) -> str:
        if pause := self._session.stage.pause():
            return pause
        if self.asked is None:
            if self._fetching.busy:
                return "Looking for the most uncertain window…"
            return (
                "There is nothing to ask. Drag boxes around a few objects, or start from a model in Settings."
            )
        if self.asked.question.frame != self._session.frame:
            return "You have left the question's image. Press Enter to go back to it."
        label = self.asked.question.box.label
        return f"Is the yellow box right for “{label}”? Press Y (yes), N (no), M (maybe) or 0 (none here)."

    def activate(self, active: bool) -> None:
        self.active, self.asked = active, None
        self._fetching.cancel()
        self.learning.cancel()
        if active:
            self._session.offer([])
            self.ask()

    def ask(self) -> None:
        if self.active:
            self.asked = None
            self._fetching.run(self._fetch, self._fetched, "Finding questions")
            self.updated.emit()

    def come_back(self) -> None:
        if self.asked:
            self._session.go_to(self.asked.question.frame)

    def answer(self, answer: Answer | Literal["nothing"], question: Question | None = None) -> None:
        """The question on show, or one from the gallery."""
        if question is None and self.asked and self.asked.question.frame == self._session.frame:
            question = self.asked.question
        if question is None or not self.active:
            return
        with self._session.attempt():
            if answer == "nothing":
                self._project.questions.nothing_here(question)
            else:
                self._project.questions.answer(question, answer)
            self.ask()
            self._session.reload()
            self._session.changed.emit()

    def _fetch(self, progress: Progress) -> Asked | None:
        if (question := self._project.questions.next(False, progress)) is None:
            return None
        enlarged = crop(as_picture(self._project.image(question.frame)), question.box, ENLARGED)
        return Asked(question, self._project.questions.others(question), enlarged)

    def _fetched(self, asked: Asked | None) -> None:
        self.asked = asked
        if asked is not None:
            self._session.go_to(asked.question.frame)
            self._session.stage.fit(asked.question.frame)
            self._reading.run(self._read_ahead)
            self._learn_if_due()
        self._show()

    def _read_ahead(self, progress: Progress) -> None:
        for question in self._project.questions.ranked(3, wait=False, progress=progress):
            with suppress(UnreadableImageError):
                self._project.image(question.frame)

    def _learn_if_due(self) -> None:
        if self._project.questions.update_due and not self.learning.busy:
            self.learning.run(
                self._project.questions.update, lambda _: self._session.changed.emit(), "Learning"
            )

    def _show(self) -> None:
        if self.active:
            if self.asked and self.asked.question.frame == self._session.frame:
                self._session.offer([self.asked.question.box, *self.asked.others], self.asked.question.box)
            else:
                self._session.offer([])
            self.updated.emit()

    def _on_edited(self) -> None:
        """A click may have answered the question, or given the first boxes to learn from."""
        if not self.active:
            return
        if self.asked is None:
            if len(self._session.boxes) >= FIRST_BOXES and not self._fetching.busy:
                self.ask()
        elif self.asked.question.frame == self._session.frame and self.asked.question.box not in (
            self._session.proposals or []
        ):
            self.ask()
        else:
            self._learn_if_due()
