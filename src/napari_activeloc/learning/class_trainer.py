"""The training of one class: one detector, or under `auto` the forest and the network."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.inference.model import Ensemble, Model
from napari_activeloc.learning.detector_choice import choose_ensemble, network_may_help, work_left_by
from napari_activeloc.learning.marks import WorkSummary
from napari_activeloc.learning.trainer import Trained, Trainer
from napari_activeloc.store.project_store import ProjectStore

logger = logging.getLogger(__name__)

Wait = Literal["none", "first", "needed", "all"]
"""Which detectors must catch up with the work. The others answer from their last finished model. With
"needed", the network catches up only if the proposals are poor without that."""

_GOOD_WITHOUT_WAITING = 0.2
"""With less of the work left than this, the network gains a few hundredths at most: not worth minutes."""


class _Resting(Exception):
    """Stops the network's training."""


class ClassTrainer:
    """One class's trainers, and the choice between their models."""

    def __init__(
        self,
        trainers: Sequence[Trainer],
        start: Ensemble | None,
        store: ProjectStore,
        class_id: int,
        has_room: Callable[[], bool],
    ) -> None:
        """The first trainer always learns. A second one, the network, learns while it may help.

        It begins only if `has_room` says that not too many other classes have one.
        """
        self._has_room = has_room
        self.trainers = trainers
        self.first = trainers[0]
        self._network = trainers[1] if len(trainers) > 1 else None
        self._start = start
        self._store = store
        self._rest_blob = f"network of {class_id} rests at"
        self._rests_at = (store.model_store.blob(self._rest_blob) or b"").decode(errors="replace")
        """The forest's tag while the network stays as it is. It is stored, so that scripts count alike."""
        self._may_help = lru_cache(1)(network_may_help)
        self._chosen: tuple[list[str], Ensemble | None] = [], None
        """The tags of the models that were last compared, and the result."""
        self.is_training_network = False
        self.network_problem: str | None = None
        """Why the network could not learn, such as a failed download. It is not tried again."""

    @property
    def proposing(self) -> tuple[str, ...]:
        """The detectors in the last ensemble."""
        _, ensemble = self._chosen
        return tuple(model.detector_name for model in ensemble.members) if ensemble else ()

    def ensemble(
        self, summary: WorkSummary, wait: Wait, afresh: bool, progress: Progress
    ) -> tuple[Ensemble, str] | None:
        """What proposes, and the tag of the training behind it. None before the first object."""
        if wait == "needed":
            self._rest_if_good(summary, portion(progress, 0, 0))
            wait = "all"
        share = 0.5 if wait == "all" and self._network is not None else 1
        first = self.first.latest if wait == "none" else None
        if first is None or (first.model is None and self._start is None):
            first = self.first.catch_up(portion(progress, 0, share), afresh)
        if wait == "all":
            self.train_network(first, portion(progress, share, 1), afresh)
        tags = [first.tag]
        network = None
        if self._network is not None:
            is_wanted = self._wants_network(first)
            network = self._network.usable(summary) if is_wanted else None
            tags.append((network.tag if network else "pending") if is_wanted else self._network.tag)

        models = [each.model for each in (first, network) if each is not None and each.model is not None]
        compared, ensemble = self._chosen
        if compared != [model.tag for model in models]:
            ensemble = self._choose(first, network, models)
            self._chosen = [model.tag for model in models], ensemble
        return None if ensemble is None else (ensemble, " ".join(tags))

    def train_network(self, forest: Trained, progress: Progress, afresh: bool = False) -> None:
        """Let the network catch up, if there is one and it may help."""
        if self._network is None or not self._wants_network(forest):
            return

        def announcing(fraction: float) -> None:
            progress(fraction)
            if self._is_resting and not afresh:
                raise _Resting
            self._set_training(True)

        try:
            with suppress(_Resting):
                if afresh or not self._is_resting:
                    self._network.catch_up(announcing, afresh)
                    return
            self._network.stay(progress)
        except ActiveLocError as error:
            logger.warning("The forest goes on alone. %s", error)
            self.network_problem = str(error)
        finally:
            self._set_training(False)

    def rest_network(self, summary: WorkSummary) -> None:
        """It stays as far as it has got, until the forest next learns."""
        network = self._network
        if (
            network is None
            or self._is_resting
            or network.is_current(summary)
            or network.is_overturned(summary)
        ):
            return
        self._rests_at = self.first.tag
        self._store.model_store.set_blob(self._rest_blob, self._rests_at.encode())

    @property
    def has_network(self) -> bool:
        return self._network is not None and (self._network.has_learned or self.is_training_network)

    def has_examples(self, summary: WorkSummary) -> bool:
        return any(trainer.has_examples(summary) for trainer in self.trainers)

    def tag(self) -> str:
        """Of the steps so far."""
        return " ".join(trainer.tag for trainer in self.trainers)

    @property
    def _is_resting(self) -> bool:
        return self._rests_at == self.first.tag

    def _rest_if_good(self, summary: WorkSummary, progress: Progress) -> None:
        """So that a user who asks for results does not wait for training that they can do without."""
        result = self.ensemble(summary, "first", False, progress)
        work_left = None if result is None else work_left_by(result[0].held_out)
        if work_left is not None and work_left < _GOOD_WITHOUT_WAITING:
            self.rest_network(summary)

    def _set_training(self, is_training: bool) -> None:
        if is_training != self.is_training_network:
            self.is_training_network = is_training
            self._store.events.models.emit()

    def _wants_network(self, forest: Trained) -> bool:
        if self.network_problem is not None:
            return False
        inherited = self._start.members if self._start else ()
        if any(model.detector_name != self.first.detector_name for model in inherited):
            return True
        if not (self.has_network or self._has_room()):
            return False
        return forest.model is not None and self._may_help(forest.model)

    def _choose(self, first: Trained, network: Trained | None, models: list[Model]) -> Ensemble | None:
        if len(models) < 2:
            return Ensemble.of(models[0]) if models else None
        assert network is not None
        ensemble = choose_ensemble(models[0], first.steps, models[1], network.steps)
        if ensemble is None and self._start is not None:  # the other project's choice holds until then
            by_name = {model.detector_name: model for model in models}
            members = tuple(by_name[model.detector_name] for model in self._start.members)
            return replace(self._start, members=members)
        return ensemble or Ensemble.of(models[0])
