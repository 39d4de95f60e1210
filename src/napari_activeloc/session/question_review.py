"""One box at a time: showing each question, and learning after each batch of answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from napari_activeloc.boxes import Box
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress
from napari_activeloc.images.crops import Crop, as_picture, crop
from napari_activeloc.project.questions import Answer, Question
from napari_activeloc.session.review import FIRST_BOXES, Review
from napari_activeloc.session.seen import GLANCE_S

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

CROP_SIDE = 210
_READ_AHEAD = 3
"""Questions whose images are read before they are asked."""
_GLANCE_AT_CROP_S = GLANCE_S / 2
"""One box is taken in sooner than a frame."""


class ShownQuestion(NamedTuple):
    """A question, with all that is shown beside it."""

    question: Question
    others: list[Box]
    """The other detections in its image."""
    crop: Crop


class QuestionReview(Review):
    """The user answers Yes, No or Maybe about the box that the detector is least sure of."""

    def __init__(self, controller: ProjectController) -> None:
        super().__init__(controller)
        self.shown: ShownQuestion | None = None
        self._shown_at = 0.0
        self._clock = controller.tasks.scheduler.clock
        self._fetching = controller.tasks.runner()
        self._reading = controller.tasks.runner()
        self._fetching.failed.connect(lambda: self.changed.emit())
        self._state.frame_changed.connect(self._offer)
        controller.events.work.connect(self._on_work)
        for signal in (
            controller.events.settings,
            controller.events.classes,
            controller.editor.history_moved,
        ):
            signal.connect(self.ask)

    @property
    def hint(self) -> str:
        if self.shown is None:
            if self._fetching.busy:
                return "Looking for the most uncertain box…"
            return (
                "There is nothing to ask. Drag boxes around a few objects, or start from a model in Settings."
            )
        if self._in_view() is None:
            return "You have left the question's image. Press Enter to go back to it."
        label = self.shown.question.box.label
        return f"Is the yellow box right for “{label}”? Press Y (yes), N (no), M (maybe) or 0 (none here)."

    @property
    def keys(self) -> Mapping[str, Callable[[], object]]:
        return {
            "Enter": self.come_back,
            "Y": partial(self.answer, "yes"),
            "N": partial(self.answer, "no"),
            "M": partial(self.answer, "maybe"),
            "0": partial(self.answer, "nothing"),
        }

    def start(self) -> None:
        super().start()
        self._state.offer([])
        self.ask()

    def stop(self) -> None:
        super().stop()
        self.shown = None
        self._fetching.cancel()

    def renew(self) -> None:
        self.ask()

    def ask(self) -> None:
        """Find the next question, and show it."""
        if self.is_active:
            self.shown = None
            self._fetching.run(self._fetch, self._show, "Finding questions")
            self.changed.emit()

    def come_back(self) -> None:
        if self.shown is not None:
            self._state.go_to(self.shown.question.frame)

    def answer(self, answer: Answer | Literal["nothing"], question: Question | None = None) -> None:
        """The question on show, once it can have been seen, or one from the gallery."""
        shown = self._in_view()
        if question is None and shown is not None and self._clock() - self._shown_at >= _GLANCE_AT_CROP_S:
            question = shown.question
        if question is None or not self.is_active:
            return
        questions = self._project.questions
        if answer == "nothing":
            store = partial(questions.nothing_here, question)
        else:
            store = partial(questions.answer, question, answer)
        if self._controller.commands.edit(store) and self.shown is not None:
            self.ask()

    def scan_all(self) -> None:
        """Put every image in the pool of questions."""
        self._controller.commands.start("Scanning", self._project.questions.scan, lambda _: self.ask())

    def _in_view(self) -> ShownQuestion | None:
        return self.shown if self.shown and self.shown.question.frame == self._state.frame else None

    def _fetch(self, progress: Progress) -> ShownQuestion | None:
        question = self._project.questions.next(wait=False, progress=progress)
        if question is None:
            return None
        picture = as_picture(self._project.image(question.frame))
        others = self._project.questions.others(question)
        return ShownQuestion(question, others, crop(picture, question.box, CROP_SIDE))

    def _show(self, shown: ShownQuestion | None) -> None:
        self.shown = shown
        if shown is not None:
            self._state.go_to(shown.question.frame)
            self._reading.run(self._read_ahead)
            self._learn_if_due()
        self._offer()
        self._shown_at = self._clock()

    def _read_ahead(self, progress: Progress) -> None:
        for question in self._project.questions.ranked(_READ_AHEAD, wait=False, progress=progress):
            with suppress(UnreadableImageError):
                self._project.image(question.frame)

    def _learn_if_due(self) -> None:
        if self._project.questions.update_due and not self._learning.busy:
            self._learning.run(self._project.questions.update, title="Learning")

    def _offer(self) -> None:
        if not self.is_active:
            return
        if shown := self._in_view():
            self._state.offer([shown.question.box, *shown.others], highlight=shown.question.box)
        else:
            self._state.offer([])
        self.changed.emit()

    def _on_work(self, frames: list[int]) -> None:
        """An edit may have answered the question, or given the first boxes to learn from."""
        if not self.is_active:
            return
        if self.shown is None:
            can_learn = frames != [self._state.frame] or len(self._state.boxes) >= FIRST_BOXES
            if can_learn and not self._fetching.busy:
                self.ask()
        elif not self._project.unanswered(self.shown.question.frame, [self.shown.question.box]):
            self.ask()
        else:
            self._learn_if_due()
