"""What all reviews have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from psygnal import Signal

from napari_activeloc.session.next_step import NextStep

if TYPE_CHECKING:
    from napari_activeloc.session.controller import ProjectController


class Review:
    """One way of asking the user: it finds what is doubtful, shows it, and stores the answer as an edit.

    One review at a time is active. It alone offers proposals, gives the hint and takes its keys.
    """

    changed = Signal()
    """Its hint, or anything else that its page shows."""

    def __init__(self, controller: ProjectController) -> None:
        self._controller = controller
        self._project = controller.project
        self._state = controller.state
        self._learning = controller.tasks.runner()
        self.is_active = False

    @property
    def hint(self) -> str:
        """What to do next."""
        raise NotImplementedError

    @property
    def next_step(self) -> NextStep | None:
        """The button that does it. None while the user must wait."""
        raise NotImplementedError

    @property
    def keys(self) -> Mapping[str, Callable[[], object]]:
        """By napari's names for them. They come before the keys that edit boxes."""
        return {}

    @property
    def needs_its_page(self) -> bool:
        """Whether its keys answer only while its page is in view."""
        return True

    def start(self) -> None:
        self.is_active = True

    def stop(self) -> None:
        self.is_active = False
        self.cancel_learning()

    def renew(self) -> None:
        """What it shows and has prepared no longer holds."""

    def cancel_learning(self) -> None:
        self._learning.cancel()
