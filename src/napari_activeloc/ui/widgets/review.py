"""The page that shows crops from the whole stack, least certain first."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from napari_activeloc.measure.tracks import FrameBox
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.gallery import Gallery
from napari_activeloc.ui.widgets.outdated import OutdatedNotice
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import Choice, button, form, paragraph, row


class ReviewPage(ProjectPage):
    """The user's boxes and the stored predictions, a page of crops at a time."""

    title = "Review"
    hint = "Right-click the boxes that are wrong. The least certain come first."

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        self._runner = view.controller.tasks.runner()
        self._all: list[FrameBox] = []
        self._listed: list[FrameBox] = []
        """Those of the chosen class."""
        self._first = 0
        """The place in that list of the page's first crop."""
        self._rejected: set[int] = set()
        self._is_editing = False
        self.shown_class = Choice({}, lambda _: self._filter(0))
        self.click_class = Choice(
            {}, lambda _: None, "A right click always rejects a box. Ctrl+Z takes either back."
        )
        self.outdated = OutdatedNotice(view.controller)
        self.gallery = Gallery(view.controller, rows=4)
        self.gallery.left_clicked.connect(self._on_left_click)
        self.gallery.right_clicked.connect(partial(self._edit, None))
        self._position = paragraph()
        self.lay_out(
            form({"Show": self.shown_class, "A click": self.click_class}),
            self.outdated,
            self.gallery,
            row(
                button("Previous", partial(self._turn_pages, -1)),
                button("Next", partial(self._turn_pages, 1)),
            ),
            self._position,
        )
        view.controller.results_changed.connect(self._on_results_changed)

    def refresh(self) -> None:
        names = self._project.classes.names
        self.shown_class.offer({None: "all classes", **{name: name for name in names}})
        outcomes = {name: f"makes it {name}" if len(names) > 1 else "keeps the box" for name in names}
        self.click_class.offer({None: "goes to the box", **outcomes})
        self._runner.run(partial(self._project.review, wait=False), self._on_listed)
        self.outdated.refresh()

    def _on_results_changed(self) -> None:
        """After an edit here the crops stay in their places, so the next click falls where it is aimed."""
        if not self._is_editing:
            self.refresh_soon()

    def _on_listed(self, entries: list[FrameBox]) -> None:
        self._all = entries
        self._filter(self._first)

    def _filter(self, first: int) -> None:
        label = self.shown_class.value
        self._listed = self._all if label is None else [each for each in self._all if each.box.label == label]
        self._first = first
        self._rejected = set()
        self._turn_pages(0)

    def _turn_pages(self, pages: int) -> None:
        size = self.gallery.page_size
        last_page = (len(self._listed) - 1) // size * size
        self._first = max(min(self._first + pages * size, last_page), 0)
        page = self._listed[self._first : self._first + size]
        self.gallery.show_boxes(page, [self._caption(self._first + n) for n in range(len(page))])
        position = f"{self._first + 1} to {self._first + len(page)} of {len(self._listed)}."
        self._position.setText(position if page else "No boxes yet.")

    def _caption(self, index: int) -> str:
        box = self._listed[index].box
        if index in self._rejected:
            return "rejected"
        if box.unsure:
            return "maybe"
        if len(self._project.classes) > 1:
            return box.label
        return f"{box.score or 0:.2f}" if box.origin == "predicted" else "yours"

    def _on_left_click(self, place: int) -> None:
        if self.click_class.value is None:
            self._state.go_to(*self._listed[self._first + place])
        else:
            self._edit(self.click_class.value, place)

    def _edit(self, label: str | None, place: int) -> None:
        """Give the box this class or, with None, reject it."""
        index = self._first + place
        if index in self._rejected:
            return
        frame, box = self._listed[index]

        def change() -> None:
            if label is None:
                self._project.reject(frame, box)
                self._rejected.add(index)
            else:
                stored = self._project.replace(frame, box, replace(box, label=label, unsure=False))
                self._listed[index] = FrameBox(frame, stored)

        self._is_editing = True
        self._controller.commands.edit(change)
        self._is_editing = False
        self.outdated.refresh()
        self._turn_pages(0)
