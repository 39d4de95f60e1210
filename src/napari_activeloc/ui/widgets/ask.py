"""The page for Yes/No/Maybe questions, with the most and least uncertain windows (Okuma, Fig. 3 and 4)."""

from __future__ import annotations

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

from napari_activeloc.project.questions import Answer, Question
from napari_activeloc.ui.box_layers import ASKED
from napari_activeloc.ui.desk import Desk
from napari_activeloc.ui.question_loop import ENLARGED
from napari_activeloc.ui.widgets.gallery import Gallery
from napari_activeloc.ui.widgets.parts import Choice, Page, button, made, pixmap, row, text


class AskPage(Page):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._session, self._loop, self._questions = desk.session, desk.questions, desk.project.questions
        self._ranking = desk.session.lane()
        self._listed: list[Question] = []
        self.window_view = made(QLabel, alignment=Qt.AlignmentFlag.AlignCenter)
        self.window_view.setFixedHeight(ENLARGED)
        answer = desk.questions.answer
        self._answers = [
            button("Yes (Y)", partial(answer, "yes")),
            button("No (N)", partial(answer, "no")),
            button("Maybe (M)", partial(answer, "maybe"), "It teaches nothing, and is not asked again."),
            button("Nothing in this image (0)", partial(answer, "nothing"), "All its detections are wrong."),
        ]
        self.end = Choice({True: "Most uncertain", False: "Least uncertain"}, lambda _: self.refresh())
        self.gallery = Gallery(desk.session, rows=2)
        self.gallery.left_clicked.connect(partial(self._answer, "yes"))
        self.gallery.right_clicked.connect(partial(self._answer, "no"))
        scan = button(
            "Scan all", self._scan, "Put every image in the pool now. Otherwise it grows as you answer."
        )
        self.lay_out(
            self.window_view,
            row(*self._answers[:3]),
            self._answers[3],
            row(self.end, scan),
            self.gallery,
            text("In the gallery, click for Yes and right-click for No."),
        )
        desk.questions.updated.connect(self._show_question)
        desk.session.changed.connect(self.refresh_soon)

    def refresh(self) -> None:
        if self._loop.asked:
            count, end = self.gallery.size_of_page, self.end.value
            self._ranking.run(
                lambda progress: self._questions.ranked(count, end, False, progress), self._list
            )

    def _show_question(self) -> None:
        if asked := self._loop.asked:
            self.window_view.setPixmap(pixmap(asked.crop.outlined(ASKED)))
            self.refresh_soon()
        else:
            self.window_view.clear()

    def _list(self, questions: list[Question]) -> None:
        self._listed = questions
        self.gallery.show_boxes([q[:2] for q in questions], [f"{q.box.score:.2f}" for q in questions])

    def _answer(self, answer: Answer, place: int) -> None:
        question = self._listed[place]
        self._list([other for other in self._listed if other is not question])
        self._loop.answer(answer, question)

    def _scan(self) -> None:
        self._session.task("Scanning", self._questions.scan, lambda _: self._session.refresh())
