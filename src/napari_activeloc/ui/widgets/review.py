"""The page that shows crops from the whole stack, least certain first."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from napari_activeloc.measure.tracks import FrameBox
from napari_activeloc.ui.session import Session
from napari_activeloc.ui.widgets.gallery import Gallery
from napari_activeloc.ui.widgets.parts import Choice, Page, button, form, row, text

_GO = ("go",)


class ReviewPage(Page):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._project, self._lane = session, session.project, session.lane()
        self._all: list[FrameBox] = []
        self._listed: list[FrameBox] = []
        self._rejected: set[int] = set()
        self._start, self._editing = 0, False
        self.shown_class = Choice({}, lambda _: self._filter(0))
        self.click_action = Choice(
            {}, lambda _: None, "A right click always rejects a box. Ctrl+Z takes either back."
        )
        self.gallery, self._place = Gallery(session, rows=4), text()
        self.gallery.left_clicked.connect(self._on_left)
        self.gallery.right_clicked.connect(self._on_right)
        pages = [button(title, partial(self._turn, step)) for title, step in (("Previous", -1), ("Next", 1))]
        self.lay_out(
            form({"Show": self.shown_class, "A click": self.click_action}),
            self.gallery,
            row(*pages),
            self._place,
        )
        session.changed.connect(lambda: None if self._editing else self.refresh_soon())

    def refresh(self) -> None:
        names = self._project.classes.names
        self.shown_class.offer({None: "all classes"} | {name: name for name in names})
        verb = "makes it {}" if len(names) > 1 else "keeps the box"
        self.click_action.offer({_GO: "goes to the box"} | {name: verb.format(name) for name in names})
        self._lane.run(self._project.review, self._on_listed)

    def _on_listed(self, sightings: list[FrameBox]) -> None:
        self._all = sightings
        self._filter(self._start)

    def _filter(self, start: int) -> None:
        label = self.shown_class.value
        self._listed = self._all if label is None else [s for s in self._all if s.box.label == label]
        self._start, self._rejected = start, set()
        self._turn(0)

    def _turn(self, pages: int) -> None:
        size = self.gallery.size_of_page
        self._start = max(min(self._start + pages * size, (len(self._listed) - 1) // size * size), 0)
        page = self._listed[self._start : self._start + size]
        self.gallery.show_boxes(page, [self._caption(self._start + n) for n in range(len(page))])
        which = f"{self._start + 1} to {self._start + len(page)} of {len(self._listed)}"
        self._place.setText(
            f"{which}, least certain first. Right-click to reject." if page else "No boxes yet."
        )

    def _caption(self, place: int) -> str:
        box = self._listed[place].box
        if place in self._rejected or box.unsure:
            return "rejected" if place in self._rejected else "maybe"
        if len(self._project.classes) > 1:
            return box.label
        return f"{box.score or 0:.2f}" if box.origin == "predicted" else "yours"

    def _on_left(self, place: int) -> None:
        frame, box = self._listed[self._start + place]
        if self.click_action.value == _GO:
            self._session.go_to(frame, box)
        elif self._start + place not in self._rejected:
            self._edit(self._start + place, self.click_action.value)

    def _on_right(self, place: int) -> None:
        if self._start + place not in self._rejected:
            self._edit(self._start + place, None)

    def _edit(self, place: int, label: str | None) -> None:
        """The crop stays in its place, so that the next click falls where it is aimed."""
        frame, box = self._listed[place]
        with self._session.attempt():
            if label is None:
                self._project.reject(frame, box)
                self._rejected.add(place)
            else:
                self._listed[place] = FrameBox(
                    frame, self._project.replace(frame, box, replace(box, label=label, unsure=False))
                )
            self._editing = True
            self._session.reload()
            self._session.changed.emit()
            self._editing = False
            self._turn(0)
