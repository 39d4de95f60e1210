"""Everything that works on one open project, put together."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from psygnal import Signal, SignalInstance

from napari_activeloc.core.events import ProjectEvents
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.project import Project
from napari_activeloc.session.clicks import ClickRules
from napari_activeloc.session.commands import Commands
from napari_activeloc.session.crop_lists import ListName
from napari_activeloc.session.crop_review import CropReview
from napari_activeloc.session.editing import BoxEditor
from napari_activeloc.session.event_review import EventReview
from napari_activeloc.session.frame_review import FrameReview
from napari_activeloc.session.guide import Guide
from napari_activeloc.session.hotspot_check import HotspotCheck
from napari_activeloc.session.messages import Messages
from napari_activeloc.session.next_step import NextStep
from napari_activeloc.session.object_map import ObjectMap
from napari_activeloc.session.outline_view import OutlineView
from napari_activeloc.session.review import Review
from napari_activeloc.session.scheduler import Scheduler, TaskGroup
from napari_activeloc.session.side_views import SideViews
from napari_activeloc.session.state import AnnotationState
from napari_activeloc.session.track_colours import TrackColours
from napari_activeloc.session.track_review import TrackReview
from napari_activeloc.session.wording import counted
from napari_activeloc.settings import QueryMode


class ProjectController:
    """One open project, its state and its reviews. Views listen to it, and call it for the user."""

    results_changed = Signal()
    """Anything that counts, lists and tables are made from: work, settings or stored predictions."""
    review_changed = Signal()
    page_requested = Signal(str)
    """The dock is to show the page of this `PageName`."""
    next_experiment_requested = Signal(Path)
    """The dock is to offer a new project for this folder of images, which starts from this one."""

    def __init__(self, project: Project, scheduler: Scheduler, messages: Messages) -> None:
        self.project = project
        self.messages = messages
        self.tasks = TaskGroup(scheduler)
        self.tasks.failed.connect(messages.problem)
        self.events = ProjectEvents()
        """The project's events, always in the main thread."""
        self._relays = {name: partial(self._relay, self.events[name]) for name in self.events}
        for name, relay in self._relays.items():
            project.events[name].connect(relay)
        self.commands = Commands(self.tasks, messages)
        self.state = AnnotationState(project, self.events, scheduler.clock)
        self.editor = BoxEditor(project, self.state, self.commands, messages)
        self.clicks = ClickRules(project, self.events, self.state, self.editor, self.tasks)
        self.track_colours = TrackColours()
        self.object_map = ObjectMap(self)
        self.side_views = SideViews(self)
        self.outline_view = OutlineView(self)
        self.hotspot_check = HotspotCheck(self)
        self.frame_review = FrameReview(self)
        self.crop_review = CropReview(self)
        self.track_review = TrackReview(self)
        self.event_review = EventReview(self)
        self.reviews: list[Review] = [self.frame_review, self.crop_review]
        self.reviews += [self.track_review, self.event_review]
        self.guide = Guide(self)
        self._query = project.settings.query
        self._frame_query: QueryMode = "costliest"
        """The query mode to return to after single questions."""
        self.review = self._review_of_query()
        """The active one."""
        self._is_review_in_view = True
        self.events.settings.connect(self._follow_query)
        self.clicks.added.connect(self._tell_of_added_box)
        for signal in (self.events.work, self.events.settings, self.events.predictions):
            signal.connect(lambda: self.results_changed.emit())

    @property
    def takes_answers(self) -> bool:
        """Whether the review's keys work. On another page, a key was not meant as an answer."""
        return self._is_review_in_view or not self.review.needs_its_page

    @property
    def hint(self) -> str:
        """What to do next. Empty while the page in view has nothing to do with the review."""
        if self.state.pause_reason or not self.takes_answers:
            return self.state.pause_reason or ""
        advice = self.guide.advice(self.review)
        return advice.hint if advice else self.review.hint

    @property
    def next_step(self) -> NextStep | None:
        """The button that goes with `hint`."""
        if self.state.pause_reason or not self.takes_answers:
            return None
        advice = self.guide.advice(self.review)
        return advice.step if advice else self.review.next_step

    def begin(self) -> None:
        """Where the user left off."""
        self.project.learn_in_background()
        last = self.project.last_change()
        self.state.go_to(last.frames[0] if last and len(last.frames) == 1 else self.state.frame or 0)
        self.review.start()
        if self.review is self.frame_review and self.state.frame in self.frame_review.checked:
            self.frame_review.advance()
        elif self.review is self.frame_review and last is None and self.state.frame == 0:
            self.frame_review.begin_easily()

    def close(self) -> None:
        """Stop all work. The project stays open."""
        for name, relay in self._relays.items():
            self.project.events[name].disconnect(relay)
        self.review.stop()
        self.tasks.close()

    def show_review(self, review: Review | None) -> None:
        """A page has come into view, with this review or with none."""
        self._is_review_in_view = review is not None
        if review is not None:
            self.activate(review)

    def _tell_of_added_box(self) -> None:
        """Among the results, a click may have been a slip, and it changes them."""
        if self.review is self.event_review or not (self._is_review_in_view or self.frame_review.is_auditing):
            self.messages.info("Your click added a box. Ctrl+Z undoes it.")

    def show_counted_boxes(self) -> None:
        """For a page of results. Crops would leave only their own candidates on the canvas."""
        if self.review is self.crop_review and self._query != "uncertain":
            self.activate(self.frame_review)

    def activate(self, review: Review) -> None:
        if review is self.review:
            return
        self.review.stop()
        self.review = review
        if review is self.frame_review and self._query == "uncertain":
            self.configure(query=self._frame_query)
        review.start()
        self.review_changed.emit()

    def show_crops(self, name: ListName) -> None:
        self.crop_review.choose_list(name)
        self.page_requested.emit("crops")  # first, so that the review knows how many crops it has room for
        self.activate(self.crop_review)

    def split_class(self, names: list[str]) -> None:
        """The class in hand. Pages of crops then ask for its objects' new classes."""
        label = self.state.label
        self.commands.start(
            "Splitting the class",
            lambda _: self.project.classes.split(label, names),
            lambda _: self.show_crops("unsorted"),
            writes=True,
        )

    def press(self, key: str) -> bool:
        """Pass a key to the active review. False if it is none of its keys."""
        action = self.review.keys.get(key)
        if action is None:
            return False
        if self.takes_answers:
            action()
        else:
            self.messages.info("That key answers nothing on this page.")
        return True

    def configure(self, **settings: Any) -> bool:
        return self.commands.edit(lambda: self.project.configure(**settings))

    def predict(self) -> None:
        """Detect in the remaining frames, and renew predictions that are out of date."""
        frame = self.state.frame
        visible = self.state.visible
        predict = partial(
            self.project.predict, first=None if frame is None or visible is None else (frame, visible)
        )
        self.commands.start("Detecting", predict, lambda _: self._report_predictions())

    def detecting_first(self, write: Callable[[Path, Progress], object]) -> Callable[[Path, Progress], None]:
        """The same writer, after detecting in the frames that are not counted yet."""

        def predict_and_write(path: Path, progress: Progress) -> None:
            if self.project.audit.result() is None:
                self.project.counts.predict_rest(portion(progress, 0, 0.8))
            write(path, portion(progress, 0.8, 1))

        return predict_and_write

    def replace_models(self, title: str, work: Callable[[Progress], object]) -> None:
        """Run a task after which the user expects other proposals, also in the frame in view."""
        self.commands.start(title, work, lambda _: self.review.renew())

    def cancel(self) -> None:
        """The task that the user started or, if there is none, learning."""
        if self.commands.runner.busy:
            self.commands.runner.cancel()
        else:
            self.review.cancel_learning()

    def _report_predictions(self) -> None:
        if unreadable := self.project.images.unreadable():
            self.messages.problem(f"Left out {counted(len(unreadable), 'image')}. {unreadable[0].cause}")
        else:
            self.messages.info("The detector has looked at every frame.")

    def _relay(self, signal: SignalInstance, *values: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.emit(*values)
        else:
            self.tasks.post(lambda: signal.emit(*values))

    def _review_of_query(self) -> Review:
        if self._query != "uncertain":
            self._frame_query = self._query
            return self.frame_review
        self.crop_review.one_at_a_time = True
        self.crop_review.choose_list("uncertain")
        return self.crop_review

    def _follow_query(self) -> None:
        if self.project.settings.query != self._query:
            self._query = self.project.settings.query
            self.activate(self._review_of_query())
