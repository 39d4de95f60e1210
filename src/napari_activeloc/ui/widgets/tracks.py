"""The page of a time series: its tracks on a timeline, or its events in a list."""

from __future__ import annotations

from qtpy.QtWidgets import QSpinBox, QTabBar, QWidget

from napari_activeloc.session.wording import counted
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.events import EventList
from napari_activeloc.ui.widgets.filmstrip import Filmstrip
from napari_activeloc.ui.widgets.outdated import OutdatedNotice
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import (
    NO_FOCUS,
    button,
    column,
    folded,
    form,
    main_button,
    paragraph,
    row,
    with_properties,
)
from napari_activeloc.ui.widgets.timeline import TimelineView


class TracksPage(ProjectPage):
    """Shows one of two reviews. It opens with events where objects can divide."""

    title = "Tracks"

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        self._has_opened = False
        self.switch = with_properties(QTabBar, focusPolicy=NO_FOCUS)
        self.switch.addTab("Whole tracks")
        self.switch.addTab("Events, such as divisions")
        self.detect = button(
            "", self._controller.predict, "Tracks and events follow the detector's boxes too."
        )
        self.outdated = OutdatedNotice(view.controller)
        self.tracks = TrackList(view)
        self.events = EventList(view, self.save_file)
        self.lay_out(self.switch, self.detect, self.outdated, self.tracks, self.events)
        self._follow_switch()
        self.switch.currentChanged.connect(self._on_switch)
        view.controller.results_changed.connect(self.refresh_soon)

    def refresh(self) -> None:
        project = self._project
        if not self._has_opened:
            self._has_opened = True
            self.switch.setCurrentIndex(any(map(project.tracks.divides, project.classes.names)))
        unseen = len(project) - len({*project.checked_frames(), *project.predicted_frames()})
        self.detect.setText(f"Detect in the remaining {counted(unseen, 'frame')}")
        self.detect.setVisible(bool(unseen))
        self.outdated.refresh()
        self.tracks.show_range()

    def _follow_switch(self) -> None:
        shows_events = bool(self.switch.currentIndex())
        self.review = self._controller.event_review if shows_events else self._controller.track_review
        self.tracks.setVisible(not shows_events)
        self.events.setVisible(shows_events)

    def _on_switch(self) -> None:
        self._follow_switch()
        self._controller.show_review(self.review)


class TrackList(QWidget):
    """The timeline, and the edits to the selected track."""

    def __init__(self, view: ProjectView) -> None:
        super().__init__()
        self._controller = view.controller
        review = self._review = view.controller.track_review
        self.timeline = TimelineView(review, view.controller.state)
        self.selection = paragraph()
        self.filmstrip = Filmstrip(review, view.controller.state)
        self.accept_watched = main_button("", review.accept_watched, "They become checked frames. Key: Enter")
        self.edits = [
            button("Accept", review.accept, "All its boxes become yours. Key: Y"),
            button("Delete", review.delete, "It is no object, and the detector learns that. Key: N"),
            button("Class", review.relabel, "Give it the class that new boxes get. Key: C"),
            button("Hide", review.hide, "Press at each end of a stretch in which it cannot be seen. Key: H"),
            button("End here", review.end, "Delete what follows this frame. Key: Q"),
            button("Split here", review.split, "From this frame on it is another object. Key: K"),
            button("Join", review.join, "The last two tracks that you clicked are one object. Key: J"),
            button("Swap", review.swap, "From this frame on, the last two change numbers. Key: W"),
        ]
        last = len(view.controller.project) - 1
        self.range = [with_properties(QSpinBox, minimum=least, maximum=max(last, 1)) for least in (0, 0, 1)]
        for field in self.range:
            field.editingFinished.connect(self._store_range)
        titles = ("First frame", "Last frame", "Step")
        self.setLayout(
            column(
                self.timeline,
                self.selection,
                self.filmstrip,
                row(*self.edits[:4]),
                row(*self.edits[4:]),
                self.accept_watched,
                folded("Frames to ask for", form(dict(zip(titles, self.range, strict=True)))),
            )
        )
        review.changed.connect(self._refresh)
        self._refresh()

    def show_range(self) -> None:
        for field, value in zip(self.range, self._controller.project.tracks.frame_range, strict=True):
            if not field.hasFocus():
                field.setValue(value)

    def _store_range(self) -> None:
        tracks = self._controller.project.tracks
        chosen = tuple(field.value() for field in self.range)
        if chosen != tracks.frame_range and self._controller.commands.edit(lambda: tracks.work_on(*chosen)):
            self._controller.frame_review.renew()

    def _refresh(self) -> None:
        review = self._review
        words = counted(len(review.view.tracks), "track") + "." if review.view else ""
        if review.selected is not None:
            words += f" Selected: {review.selected}"
            words += "." if review.partner is None else f", and before it {review.partner}."
        self.selection.setText(words)
        for index, edit in enumerate(self.edits):
            edit.setEnabled(review.selected is not None and (index < 6 or review.partner is not None))
        first, last = review.watched or (0, 0)
        self.accept_watched.setEnabled(first < last)
        self.accept_watched.setText(
            f"Accept frames {first} to {last}" if first < last else "Accept watched frames"
        )
