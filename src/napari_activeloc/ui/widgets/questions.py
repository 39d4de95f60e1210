"""The page for Yes/No/Maybe questions, with the most and least uncertain boxes (Okuma, Fig. 3 and 4)."""

from __future__ import annotations

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

from napari_activeloc.measure.tracks import FrameBox
from napari_activeloc.project.questions import Answer, Question
from napari_activeloc.session.question_review import CROP_SIDE
from napari_activeloc.ui.conventions import ASKED
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.gallery import Gallery
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import Choice, button, paragraph, pixmap, row, with_properties


class QuestionsPage(ProjectPage):
    """The page of the question review."""

    title = "Yes/No"

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        self._questions = view.controller.question_review
        self.review = self._questions
        self._runner = view.controller.tasks.runner()
        self.listed: list[Question] = []
        self.crop = with_properties(QLabel, alignment=Qt.AlignmentFlag.AlignCenter)
        self.crop.setFixedHeight(CROP_SIDE)
        self.most_uncertain = Choice(
            {True: "Most uncertain", False: "Least uncertain"}, lambda _: self.refresh()
        )
        self.gallery = Gallery(view.controller, rows=2)
        self.gallery.left_clicked.connect(partial(self._answer_listed, "yes"))
        self.gallery.right_clicked.connect(partial(self._answer_listed, "no"))
        scan = button(
            "Scan all",
            self._questions.scan_all,
            "Put every image in the pool now. Otherwise it grows as you answer.",
        )
        answer = self._questions.answer
        self.lay_out(
            self.crop,
            row(
                button("Yes (Y)", partial(answer, "yes")),
                button("No (N)", partial(answer, "no")),
                button("Maybe (M)", partial(answer, "maybe"), "It teaches nothing, and is not asked again."),
            ),
            button("Nothing in this image (0)", partial(answer, "nothing"), "All its detections are wrong."),
            row(self.most_uncertain, scan),
            self.gallery,
            paragraph("In the gallery, click for Yes and right-click for No."),
        )
        self._questions.changed.connect(self._show_question)
        view.controller.results_changed.connect(self.refresh_soon)

    def refresh(self) -> None:
        if self._questions.shown is not None:
            ranked = self._project.questions.ranked
            self._runner.run(
                partial(ranked, self.gallery.page_size, self.most_uncertain.value, False), self._list
            )

    def _show_question(self) -> None:
        shown = self._questions.shown
        if shown is None:
            self.crop.clear()
        else:
            self.crop.setPixmap(pixmap(shown.crop.outlined(ASKED)))
            self.refresh_soon()

    def _list(self, questions: list[Question]) -> None:
        self.listed = questions
        entries = [FrameBox(each.frame, each.box) for each in questions]
        self.gallery.show_boxes(entries, [f"{each.box.score:.2f}" for each in questions])

    def _answer_listed(self, answer: Answer, place: int) -> None:
        question = self.listed[place]
        self._list([other for other in self.listed if other is not question])
        self._questions.answer(answer, question)
