"""Watching a sequence, and editing its tracks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_activeloc.boxes import Box
from napari_activeloc.session.filmstrip import shots_of_track
from napari_activeloc.session.next_step import NextStep
from napari_activeloc.session.sequence_review import SequenceReview
from napari_activeloc.session.wording import counted
from napari_activeloc.tracking.edits import UnlikelyJoinError
from napari_activeloc.tracking.view import Track, TrackView

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

_MOST_LISTED = 5
_WATCHED_STEP = 3
"""Playback on a slow machine skips frames. After a longer jump, those between were not watched. A guess."""


class TrackReview(SequenceReview):
    """Edits apply to the selected track, at the frame in view. Two tracks are the last two selected."""

    def __init__(self, controller: ProjectController) -> None:
        super().__init__(controller)
        self.selected: int | None = None
        self.partner: int | None = None
        """The track that was selected before."""
        self.watched: tuple[int, int] | None = None
        """The first and last of the frames that have been shown one after another."""
        self._pointed_at: tuple[int, int] | None = None
        self._hidden_from: int | None = None
        self._listed_gaps: list[tuple[int, int]] = []
        self._doubted_join: tuple[int, int] | None = None
        controller.events.predictions.connect(self._restart_watching, max_args=0)
        self._state.frame_requested.connect(self._on_jump)
        self._state.seen.drawn.connect(self._note_watched)

    @property
    def keys(self) -> Mapping[str, Callable[[], object]]:
        return {
            "Enter": self.accept_watched,
            "G": self.go_to_doubt,
            "Y": self.accept,
            "N": self.delete,
            "C": self.relabel,
            "K": self.split,
            "J": self.join,
            "W": self.swap,
            "Q": self.end,
            "H": self.hide,
        }

    def colour_of(self, track: Track) -> str:
        assert self.view is not None
        colours = self._controller.track_colours
        sequence = self.view.sequence
        if colours.of(sequence, track.number) is None:
            rows = self.view.filled.at(sequence.index(track.frames[0]))
            colours.note(sequence, self.view.boxes_of(rows))
        return colours.of(sequence, track.number) or ""

    def is_marked(self, box: Box) -> bool:
        return self.selected is not None and box.track == self.selected

    @property
    def caption(self) -> str:
        return str(self.selected)

    def start(self) -> None:
        self.watched = None
        super().start()
        self._controller.clicks.intercept = self._select_at
        self._controller.editor.intercept = self._fill_gap

    def stop(self) -> None:
        self._controller.clicks.intercept = None
        self._controller.editor.intercept = None
        self._hidden_from = None
        super().stop()

    def select(self, track: int | None) -> None:
        if track != self.selected:
            self.partner = self.selected
            self.selected = track
            self._hidden_from = None
            self._doubted_join = None
        self._show_selection()
        self._state.boxes_changed.emit()

    def select_in(self, frame: int, track: int) -> None:
        """By its row of the timeline. A box that is then drawn in this frame is taken to be its own."""
        self._pointed_at = frame, track
        self.select(track)

    def go_to_doubt(self) -> None:
        """The start of the next doubtful stretch of any track, and then round from the beginning."""
        view = self.view
        now = (self._state.frame or 0, self.selected or 0)
        first, last, _ = self._tracks.frame_range
        places = [
            (frame, each.number)
            for each in (view.tracks if view else [])
            for frame in each.doubt_starts
            if first <= frame <= last
        ]
        if not places:
            self._controller.messages.info("No track is in doubt.")
            return
        frame, track = min(places, key=lambda place: (place <= now, place))
        self._state.go_to(frame)
        self.select(track)

    def accept_watched(self) -> None:
        if self.watched is None or self.watched[0] == self.watched[1] or self._loading.busy:
            self._controller.messages.info(
                "Not accepted. Play the frames first, with the whole image in view."
            )
            return
        first, last = self.watched
        if (gaps := self._tracks.gaps(first, last)) and gaps != self._listed_gaps:
            self._listed_gaps = gaps
            listed = ", ".join(f"track {track} in frame {frame}" for track, frame in gaps[:_MOST_LISTED])
            self._controller.messages.problem(
                f"Not accepted yet, for {counted(len(gaps), 'gap')}: {listed}. "
                "Click such a track and draw its box, or press Enter again if it cannot be seen there."
            )
            return
        self._restart_watching()
        self._controller.commands.start(
            "Accepting",
            partial(self._tracks.accept_frames, first, last),
            lambda _: self._controller.messages.info(f"Accepted frames {first} to {last}."),
            writes=True,
        )

    def accept(self) -> None:
        self._edit("Accepted", self._tracks.accept)

    def delete(self) -> None:
        self._edit("Deleted", self._tracks.delete)

    def relabel(self) -> None:
        """To the class of new boxes."""
        self._edit("Changed the class of", partial(self._tracks.set_class, label=self._state.label))

    def end(self) -> None:
        self._edit("Ended", self._tracks.end)

    def split(self) -> None:
        self._edit("Split", self._tracks.cut)

    def swap(self) -> None:
        partner = self._second_track()
        if partner is not None:
            self._edit(f"Swapped track {partner} and", partial(self._tracks.swap, other=partner))

    def join(self) -> None:
        """An unlikely join is made only when it is asked for again."""

        def merge(partner: int, frame: int, track: int) -> None:
            pair = (track, partner)
            try:
                self.selected = self._tracks.merge(frame, *pair, force=pair == self._doubted_join)
            except UnlikelyJoinError as error:
                self._doubted_join = pair
                raise UnlikelyJoinError(f"{error} To join them anyway, press J again.") from error
            self.partner = None

        partner = self._second_track()
        if partner is not None:
            self._edit(f"Joined track {partner} and", partial(merge, partner))

    def hide(self) -> None:
        """The first press marks one end of the stretch, and the second the other."""
        start = self._hidden_from
        if start is None and self.selected is not None:
            self._hidden_from = self._state.frame
        else:
            self._hidden_from = None
            self._edit(
                "Hid",
                lambda frame, track: self._tracks.hide(min(start or 0, frame), max(start or 0, frame), track),
            )
        self.changed.emit()

    def _own_guidance(self) -> tuple[str, NextStep]:
        if self._hidden_from is not None:
            hint = f"Go to the last frame in which track {self.selected} is hidden, and press H again."
            return hint, NextStep("It is hidden until here (H)", self.hide)
        if self.watched is not None and self.watched[0] < self.watched[1]:
            frames = f"frames {self.watched[0]} to {self.watched[1]}"
            hint = f"If every box in {frames} was right, press Enter to accept them."
            return hint, NextStep(f"Accept {frames} (Enter)", self.accept_watched)
        checked = self._controller.frame_review.checked
        if self.view is not None and checked.issuperset(self.view.sequence):
            export = partial(self._controller.page_requested.emit, "export")
            return "Every frame of this video is signed off.", NextStep("Go to the export", export)
        hint = "Mend the doubtful places: click a track to edit it. Then play the video to accept it."
        return hint, NextStep("Next doubtful place (G)", self.go_to_doubt)

    def _edit(self, done: str, change: Callable[[int, int], object]) -> None:
        frame = self._state.frame
        track = self.selected
        if frame is None or track is None:
            self._controller.messages.problem("Click a track first, in the image or in the timeline.")
        elif self._controller.commands.edit(lambda: change(frame, track)):
            self._doubted_join = None
            self._controller.messages.info(f"{done} track {track}. Ctrl+Z takes that back.")

    def _second_track(self) -> int | None:
        if self.partner is None:
            self._controller.messages.problem("Click one track and then the other first.")
        return self.partner

    def _select_at(self, x: float, y: float) -> bool:
        """A click on a box of another track selects that. Any other click does what it always does."""
        box = self._state.box_at(x, y)
        if box is None or box.track == self.selected:
            return False
        self.select(box.track)
        return True

    def _fill_gap(self, box: Box) -> bool:
        """A box that is drawn where the selected track breaks off belongs to it."""
        rows = self.view.rows_of(self.selected) if self.view else ()
        if self.view is None or not len(rows) or self._state.stack.planes is not None:
            return False
        frames = self.view.frames_of(np.asarray(rows))
        frame = self._state.frame or 0
        is_meant = frames[0] < frame < frames[-1] or self._pointed_at == (frame, self.selected)
        if frame in frames or not is_meant:
            return False
        self._edit("Added the box to", partial(self._tracks.fill_gap, box=box))
        return True

    def _show_selection(self) -> None:
        view = self.view
        self._show_stills(
            [] if view is None or self.selected is None else shots_of_track(view, self.selected)
        )
        self.changed.emit()

    def _take_view(self, view: TrackView) -> None:
        if self.view is None or self.view.sequence != view.sequence:
            self.selected = None
            self.partner = None
            self.watched = None
        super()._take_view(view)
        self._show_selection()

    def _restart_watching(self) -> None:
        self.watched = None
        self.changed.emit()

    def _on_jump(self, frame: int) -> None:
        """Only playback may skip frames. Those passed over by a key or a click were not watched."""
        if self.view is not None and abs(frame - (self._state.frame or 0)) > self.view.sequence.step:
            self._restart_watching()

    def _note_watched(self) -> None:
        """A frame counts only if it has been on screen whole, with all its boxes."""
        frame = self._state.frame
        if not self.is_active or self.view is None or frame is None or not self._is_shown(frame):
            return
        if not self._state.seen.has_shown((0, 0, *self._state.frame_size)):
            return
        reach = _WATCHED_STEP * self.view.sequence.step
        if self.watched is None or not self.watched[0] - reach <= frame <= self.watched[1] + reach:
            self.watched = (frame, frame)
            self.changed.emit()
        elif not self.watched[0] <= frame <= self.watched[1]:
            self.watched = (min(self.watched[0], frame), max(self.watched[1], frame))
            self.changed.emit()
