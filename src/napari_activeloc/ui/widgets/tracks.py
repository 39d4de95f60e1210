"""The page of a time series' tracks."""

from __future__ import annotations

from qtpy.QtWidgets import QSpinBox

from napari_activeloc.session.wording import counted
from napari_activeloc.ui.project_view import ProjectView
from napari_activeloc.ui.widgets.filmstrip import Filmstrip
from napari_activeloc.ui.widgets.outdated import OutdatedNotice
from napari_activeloc.ui.widgets.page import ProjectPage
from napari_activeloc.ui.widgets.parts import (
    Lines,
    button,
    folded,
    form,
    row,
    with_properties,
)
from napari_activeloc.ui.widgets.timeline import TimelineView


class TracksPage(ProjectPage):
    """The timeline, and the edits to the selected track."""

    step = "Finish"
    name = "tracks"
    title = "Tracks"

    def __init__(self, view: ProjectView) -> None:
        super().__init__(view)
        review = self._review = view.controller.track_review
        self.review = review
        self.outdated = OutdatedNotice(view.controller)
        self.timeline = TimelineView(review, view.controller.state)
        self.selection = Lines(1)
        self.filmstrip = Filmstrip(review, view.controller.state)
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
        self.range = [
            with_properties(QSpinBox, minimum=least, maximum=len(self._project) - 1) for least in (0, 0, 1)
        ]
        for field in self.range:
            field.editingFinished.connect(self._store_range)
        titles = ("First frame", "Last frame", "Step")
        self.lay_out(
            self.timeline,
            self.selection,
            self.filmstrip,
            row(*self.edits[:4]),
            row(*self.edits[4:]),
            folded("Frames to ask for", form(dict(zip(titles, self.range, strict=True)))),
            self.outdated,
            growing=self.timeline,
        )
        review.changed.connect(self._show_selection)
        view.controller.results_changed.connect(self.refresh_soon)
        self._show_selection()

    def refresh(self) -> None:
        self.outdated.refresh()
        for field, value in zip(self.range, self._project.tracks.frame_range, strict=True):
            if not field.hasFocus():
                field.setValue(value)

    def _store_range(self) -> None:
        tracks = self._project.tracks
        first, last, step = (field.value() for field in self.range)
        chosen = first, last, step
        if chosen != tracks.frame_range and self._controller.commands.edit(lambda: tracks.work_on(*chosen)):
            self._controller.frame_review.renew()

    def _show_selection(self) -> None:
        review = self._review
        words = counted(len(review.view.tracks), "track") + "." if review.view else ""
        if review.selected is not None:
            words += f" Selected: {review.selected}"
            words += "." if review.partner is None else f", and before it {review.partner}."
        self.selection.setText(words)
        for index, edit in enumerate(self.edits):
            edit.setEnabled(review.selected is not None and (index < 6 or review.partner is not None))
