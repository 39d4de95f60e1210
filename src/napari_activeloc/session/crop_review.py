"""Pages of crops from the whole collection: ticking the right ones, and finishing an image from there."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_activeloc.boxes import Bounds
from napari_activeloc.core.errors import UnreadableImageError
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.images.crops import Crop, read_crops
from napari_activeloc.inference.predictor import is_slide
from napari_activeloc.project.questions import Answer
from napari_activeloc.project.search import SearchProgress
from napari_activeloc.session.crop_lists import (
    EMPTY_HINTS,
    HINTS,
    Card,
    ListName,
    boxes_as_cards,
    mistake_as_card,
    questions_as_cards,
)
from napari_activeloc.session.next_step import NextStep
from napari_activeloc.session.review import Review
from napari_activeloc.session.seen import GLANCE_S

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController

CROP_SIDE = 256
"""In pixels. The page shrinks them to fit."""
_FRAMES_AROUND = 2
_MOST_BEFORE_AUDIT = 500


class CropReview(Review):
    """The user ticks the right crops of a page, and Enter stores the page as one step of undo.

    With one crop to a page, a key answers at once: the view of Okuma et al. 2011, Fig. 3. The canvas shows
    the image of the current crop.
    """

    search_changed = Signal()

    def __init__(self, controller: ProjectController) -> None:
        super().__init__(controller)
        self.list_name: ListName = "boxes" if self._project.frames.layout.z == "volume" else "likeliest"
        self.grid_size = 9
        """How many crops the page has room for."""
        self.one_at_a_time = False
        self.cards: list[Card] = []
        self.crops: list[Crop] = []
        self.current = 0
        """The place of the crop that keys answer."""
        self.before_and_after: list[tuple[int, Crop]] = []
        """In a sequence, the current crop's place at each offset in frames."""
        self.search_progress: SearchProgress | None = None
        self.pages_left: int | None = None
        """With this one, of a list that ends before an audit."""
        self._last_page: tuple[list[Card], list[Crop]] | None = None
        self._listed: dict[ListName, list[Card]] = {}
        self._passed: list[set[tuple[int, Bounds]]] = []
        """For each page that was turned, the crops that are not to come again."""
        self._shown_at: float | None = None
        self._label = self._state.label
        self._is_storing = False
        self._clock = controller.tasks.scheduler.clock
        self._fetching = controller.tasks.runner()
        self._reading = controller.tasks.runner()
        self._estimating = controller.tasks.runner()
        self._fetching.failed.connect(lambda: self.changed.emit())
        self._state.frame_changed.connect(self._offer)
        self._state.boxes_changed.connect(self._follow_class)
        controller.events.work.connect(self._on_work, max_args=0)
        controller.events.settings.connect(self.renew)
        controller.events.classes.connect(self.renew)
        controller.events.predictions.connect(self._on_predictions)
        controller.editor.history_moved.connect(self._on_history_moved)

    @property
    def hint(self) -> str:
        if self._fetching.busy and not self.cards:
            return "Looking through the images…"
        if not self.cards:
            if self.list_name == "likeliest" and self.search_progress and self.search_progress.scanned:
                return "No candidate is left. Box an object that the search has missed, or go to Frames."
            return EMPTY_HINTS[self.list_name]
        if self.one_at_a_time:
            return f"Is the box right for “{self.cards[0].box.label}”? Press Y (yes), N (no) or M (maybe)."
        return HINTS[self.list_name].format(self._label)

    @property
    def next_step(self) -> NextStep:
        if not self.cards and not self._fetching.busy:
            if self.list_name == "audit":
                return NextStep(
                    "Go on with the counts", partial(self._controller.page_requested.emit, "counts")
                )
            return NextStep("Go back to the frames", partial(self._controller.page_requested.emit, "frames"))
        if self.one_at_a_time:
            return NextStep("Yes (Y)", partial(self.answer, "yes"))
        return NextStep("Confirm this page (Enter)", self.confirm)

    @property
    def keys(self) -> Mapping[str, Callable[[], object]]:
        return {
            "Enter": self.confirm,
            "Y": partial(self.answer, "yes"),
            "N": partial(self.answer, "no"),
            "M": partial(self.answer, "maybe"),
            "B": lambda: self.look_at(max(self.current - 1, 0)),
            "C": self.reclassify,
            "F": self.finish_image,
            "0": self.nothing_in_image,
        }

    @property
    def finishing_takes_current(self) -> bool:
        """Whether `finish_image` counts the current crop as right, since the image has no other object."""
        here = self._cards_in_view()
        is_empty = not self._state.boxes and all(card.answer == "no" for card in here)
        return is_empty and bool(here) and self.cards[self.current] in here

    def start(self) -> None:
        super().start()
        self._state.offer([])
        self.renew()

    def stop(self) -> None:
        super().stop()
        self._fetching.cancel()
        self._set_page([], [])

    def renew(self) -> None:
        self._listed.pop("boxes", None)
        self._turn_page()

    def choose_list(self, name: ListName) -> None:
        """From its beginning."""
        self.list_name = name
        self._passed = []
        self._last_page = None
        self._listed = {}
        self._learning.cancel()
        self._turn_page()

    def set_one_at_a_time(self, one_at_a_time: bool) -> None:
        self.one_at_a_time = one_at_a_time
        self._turn_page()

    def note_shown(self) -> None:
        """The view calls this whenever it has drawn the whole page."""
        if self._shown_at is None and self.cards:
            self._shown_at = self._clock()

    def look_at(self, place: int) -> None:
        """Make a crop the current one, and show it in its image."""
        if place >= len(self.cards):
            return
        self.current = place
        card = self.cards[place]
        if self._is_slide(card.frame):
            self._state.go_to(card.frame, card.box)
        elif card.frame != self._state.frame:
            self._state.go_to(card.frame)
        self._read_around()
        self._offer()

    def toggle(self, place: int) -> None:
        if place < len(self.cards) and self._has_been_seen(GLANCE_S / 2):
            if self.cards[place].awaits_class:
                self._give_class(place, self._state.label)
            else:
                self._mark(place, "no" if self.cards[place].answer == "yes" else "yes")
            self.look_at(place)

    def answer(self, answer: Answer) -> None:
        """Mark the current crop, and go on to the next. One that is alone on its page is stored at once."""
        if not self._has_been_seen(GLANCE_S / 2):
            return
        self._mark(self.current, answer)
        if self.one_at_a_time:
            self._store_page()
        else:
            self.look_at(min(self.current + 1, len(self.cards) - 1))

    def reclassify(self) -> None:
        """The current crop is right, but of the next class."""
        names = self._project.classes.names
        if len(names) > 1 and self._has_been_seen(GLANCE_S / 2):
            label = self.cards[self.current].box.label
            self._give_class(self.current, names[(names.index(label) + 1) % len(names)])

    def confirm(self) -> None:
        """Store the page. Where there is none, go on to the next image."""
        if not self.cards:
            if not self._fetching.busy:
                self._go_to_next_image()
        elif self.one_at_a_time and self.cards[0].answer == "no":
            self._controller.messages.info("Press Y, N or M for this box, or F to finish its image.")
        elif self._has_been_seen(GLANCE_S):
            self._store_page()
        else:
            self._controller.messages.info("Not confirmed. Look at the whole page, then press Enter.")

    def skip(self) -> None:
        """Turn the page, and store nothing."""
        if self.cards:
            self._passed.append({card.place for card in self.cards})
            self._turn_page()

    def finish_image(self) -> None:
        """The user's boxes and the ticked crops are all the objects of the image in view."""
        if self._can_finish():
            if self.finishing_takes_current:
                self._mark(self.current, "yes")
            self._finish(self._cards_in_view())

    def nothing_in_image(self) -> None:
        if self._state.boxes:
            self._controller.messages.problem("This image has boxes of yours. Remove them first, or press F.")
        elif self._can_finish():
            self._finish([card._replace(answer="no") for card in self._cards_in_view()])

    def _can_finish(self) -> bool:
        """If not, the user is told why."""
        state = self._state
        if state.frame is None:
            return False
        if self._is_slide(state.frame):
            reason = "A slide is too large to take in at once. Check it part by part in Frames."
        elif state.is_drawing:
            reason = "Finish the shape first, or press Escape."
        elif state.is_hidden or not (state.seen.has_shown((0, 0, *state.frame_size)) and state.seen.is_seen):
            state.hide_classes(())
            state.view_requested.emit(None)
            reason = "Look at the whole image, then press the key again."
        else:
            return True
        self._controller.messages.info(f"Not finished. {reason}")
        return False

    def _finish(self, cards: list[Card]) -> None:
        frame = self._state.frame
        assert frame is not None
        if not self._store(cards, finished=frame):
            return
        self._controller.messages.info(f"{self._project.name(frame)} is checked. Ctrl+Z undoes it.")
        if not self.cards:
            self._go_to_next_image()
            return
        self._drop([place for place, card in enumerate(self.cards) if card.frame == frame])
        self.look_at(self.current)

    def _store_page(self) -> None:
        page = self.cards, self.crops  # storing may turn it already
        if self._store(self.cards):
            self._last_page = page
            self._controller.messages.clear()
            self._turn_page()

    def _store(self, cards: list[Card], finished: int | None = None) -> bool:
        """As one step of undo, which also checks the frame that is `finished`."""
        changing = [card for card in cards if card.changes_work]

        def change() -> None:
            with self._project.grouped("answer a page of crops" if finished is None else "finish an image"):
                for card in changing:
                    card.store(self._project)
                if finished is not None:
                    self._project.commit(finished, self._project.boxes(finished))

        self._is_storing = True
        try:
            is_idle = not changing and finished is None
            is_stored = is_idle or self._controller.commands.edit(change)
        finally:
            self._is_storing = False
        if is_stored and self.list_name in ("boxes", "mistakes"):
            self._passed.append({card.place for card in cards})
        return is_stored

    def _go_to_next_image(self) -> None:
        frame = self._state.frame or 0
        checked = set(self._project.checked_frames())
        following = ((frame + step) % len(self._project) for step in range(1, len(self._project)))
        following_open = next((each for each in following if each not in checked), None)
        if following_open is not None:
            self._state.go_to(following_open)

    def _has_been_seen(self, seconds: float) -> bool:
        return self._shown_at is not None and self._clock() - self._shown_at >= seconds

    def _is_slide(self, frame: int) -> bool:
        with suppress(UnreadableImageError):
            return is_slide(self._project.frames, frame)
        return False

    def _cards_in_view(self) -> list[Card]:
        return [card for card in self.cards if card.frame == self._state.frame]

    def _give_class(self, place: int, label: str) -> None:
        card = self.cards[place]
        self.cards[place] = card._replace(box=replace(card.box, label=label), caption=label)
        self._mark(place, "yes")

    def _mark(self, place: int, answer: Answer) -> None:
        self.cards[place] = self.cards[place]._replace(answer=answer)
        self._offer()

    def _drop(self, places: Collection[int]) -> None:
        """Take crops off the page. The others keep their marks."""
        kept = [place for place in range(len(self.cards)) if place not in places]
        self.current = max(min(sum(place < self.current for place in kept), len(kept) - 1), 0)
        self.cards = [self.cards[place] for place in kept]
        self.crops = [self.crops[place] for place in kept]
        self._shown_at = None
        if not kept:
            self._turn_page()
        self._offer()

    def _set_page(self, cards: list[Card], crops: list[Crop]) -> None:
        self.cards = cards
        self.crops = crops
        self.current = 0
        self.before_and_after = []
        self._shown_at = None
        self._reading.cancel()

    def _turn_page(self, moves_view: bool = True) -> None:
        if not self.is_active:
            return
        self._label = self._state.label
        self._set_page([], [])
        count = 1 if self.one_at_a_time else self.grid_size
        fetch = partial(self._fetch, self.list_name, self._label, count, set().union(*self._passed))
        self._fetching.run(fetch, partial(self._show, moves_view), "Looking through the images")
        self._offer()

    def _fetch(
        self, name: ListName, label: str, count: int, passed: set[tuple[int, Bounds]], progress: Progress
    ) -> tuple[list[Card], list[Crop]]:
        project = self._project
        listed = self._listed
        stage = portion(progress, 0, 0.9)
        if name == "boxes" and name not in listed:
            listed[name] = list(boxes_as_cards(project, stage))
        elif name == "mistakes" and name not in listed:
            listed[name] = [
                mistake_as_card(each) for each in project.questions.mistakes(stage) if each.doubt > 0
            ]
        if name == "audit":
            source = questions_as_cards(project, name, label, _MOST_BEFORE_AUDIT + len(passed), stage)
            self.pages_left = math.ceil((len(source) - len(passed)) / count)
        elif name in listed:
            source = [card for card in listed[name] if name == "mistakes" or card.box.label == label]
        else:
            source = questions_as_cards(project, name, label, count + len(passed), stage)
        known = (card for card in source if card.box.label in project.classes.names)
        waiting = (card for card in known if card.place not in passed and card.is_open(project))
        cards, crops = [], []
        for card in waiting:
            progress(0.9)
            with suppress(UnreadableImageError):
                crops += read_crops(project.frames, [card.frame], card.box, CROP_SIDE)
                cards.append(card)
            if len(cards) == count:
                break
        return cards, crops

    def _show(self, moves_view: bool, page: tuple[list[Card], list[Crop]]) -> None:
        self._set_page(*page)
        if moves_view:
            self.look_at(0)
        self._offer()
        self._estimate()
        if not self._learning.busy:
            learn = partial(self._learn, self.list_name, self._label)
            self._learning.run(learn, lambda _: self._estimate(), "Scanning more images")

    def _learn(self, name: ListName, label: str, progress: Progress) -> None:
        """While the user looks."""
        questions = self._project.questions
        while name == "likeliest" and questions.search.can_grow(label):
            questions.search.grow(label, progress)
        if name == "uncertain" and (questions.update_due or not self.one_at_a_time):
            questions.update(progress)

    def _estimate(self) -> None:
        def show(result: SearchProgress) -> None:
            self.search_progress = result
            self.search_changed.emit()

        if self.list_name == "likeliest":
            label = self._label
            self._estimating.run(lambda _: self._project.questions.search.progress(label), show)

    def _read_around(self) -> None:
        card = self.cards[self.current]
        sequence = self._project.frames.sequence(card.frame)
        place = sequence.index(card.frame)
        nearest_first = sorted(range(-_FRAMES_AROUND, _FRAMES_AROUND + 1), key=abs)
        offsets = [offset for offset in nearest_first if 0 <= place + offset < len(sequence)]

        def read(progress: Progress) -> list[Crop]:
            with suppress(UnreadableImageError):
                return read_crops(
                    self._project.frames, [sequence[place + n] for n in offsets], card.box, CROP_SIDE
                )
            return []

        def show(crops: list[Crop]) -> None:
            self.before_and_after = sorted(zip(offsets, crops, strict=False), key=lambda each: each[0])
            self.changed.emit()

        self.before_and_after = []
        if len(offsets) > 1:
            self._reading.run(read, show)

    def _offer(self) -> None:
        """The canvas shows the current crop's box, and the ticked ones of its image."""
        if not self.is_active:
            return
        current = self.cards[self.current] if self.cards else None
        shown = [card for card in self._cards_in_view() if card is current or card.answer != "no"]
        highlight = current.box if current in shown else None
        self._state.offer(
            [card.box for card in shown if card.stored is None and not card.awaits_class], highlight
        )
        self.changed.emit()

    def _follow_class(self) -> None:
        if self._state.label != self._label and self.list_name in ("likeliest", "boxes"):
            self._turn_page()

    def _on_work(self) -> None:
        """An edit in the canvas may have answered a crop, or given the first box. The view stays put."""
        if not self.is_active or self._is_storing:
            return
        if not self.cards:
            self._listed.pop("boxes", None)
            if self.list_name != "mistakes":
                self._turn_page(moves_view=False)
            return
        answered = [place for place, card in enumerate(self.cards) if not card.is_open(self._project)]
        if len(answered) == len(self.cards):
            self._turn_page(moves_view=False)
        elif answered:
            self._drop(answered)

    def _on_predictions(self) -> None:
        if self.list_name == "boxes":
            self.renew()

    def _on_history_moved(self) -> None:
        """A page that is undone comes back with its ticks."""
        self._passed = self._passed[:-1]
        page, self._last_page = self._last_page, None
        if self.is_active and page and all(card.is_open(self._project) for card in page[0]):
            self._fetching.cancel()
            self._listed.pop("boxes", None)
            self._show(True, page)
        else:
            self.renew()
