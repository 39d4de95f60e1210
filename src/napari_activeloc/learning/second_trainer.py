"""The slower detector beside each class's first: under `auto`, one network for all classes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Protocol

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.detectors import detector_class
from napari_activeloc.detectors.base import ManyClassDetector
from napari_activeloc.inference.model import Model
from napari_activeloc.inference.model_file import say_forest_goes_on
from napari_activeloc.inference.predictor import Predictor
from napari_activeloc.learning.checkpoint import Checkpoint
from napari_activeloc.learning.held_out import held_out_candidates, held_out_scores
from napari_activeloc.learning.marks import Marks, MarksByPart, Part
from napari_activeloc.learning.plan import marks_of_steps, steps_of_kind
from napari_activeloc.learning.trainer import Trained, Trainer
from napari_activeloc.store.project_store import ProjectStore


class Member(Protocol):
    """What a `SecondTrainer` asks of each of its classes."""

    def first_marks(self) -> MarksByPart | None:
        """What its first detector has learned. None until that has caught up once."""

    def wants_second(self) -> bool: ...

    def serve(self, second: Trained, progress: Progress) -> None: ...


class SecondTrainer:
    """It follows the first detectors of its classes, for as long as it may help any of them."""

    def __init__(
        self,
        store: ProjectStore,
        predictor: Predictor,
        detector_name: str,
        home: int,
        starts: Mapping[int, Model],
    ) -> None:
        """Its steps are kept under the class `home`.

        `starts` are one borrowed model, as each class has it.
        """
        self._store = store
        self._home = home
        self._starts = starts
        self.members: dict[int, Member] = {}
        self.trainer = Trainer(store, predictor, home, detector_name, self._joint_start(), is_second=True)
        self.has_served = False
        self.restarts = False
        self.is_training = False
        self.problem: str | None = None
        """Why it could not learn, such as a failed download. It is not tried again."""

    def train(self, progress: Progress, rests: bool = False, serves_each_step: bool = False) -> None:
        """One that `rests` is only loaded."""
        classes = self._store.class_names()
        members = {id: each for id, each in list(self.members.items()) if id in classes}
        taught = {id: each.first_marks() for id, each in members.items()}
        if None in taught.values() or not any(each.wants_second() for each in members.values()):
            return

        def announcing(fraction: float) -> None:
            progress(fraction)
            self._set_training(True)

        serve = partial(self._serve, members, progress=portion(progress, 1, 1))
        try:
            if not self.has_served and (rests or serves_each_step):
                serve(self.trainer.stay(portion(progress, 0, 0)))
            if not rests:
                by_part: dict[Part, dict[int, Marks]] = defaultdict(dict)
                for id, marks in taught.items():
                    for part, each in (marks or {}).items():
                        by_part[part][self._kind(id)] = each
                joint = {part: Marks.of_kinds(each) for part, each in by_part.items()}
                serve(
                    self.trainer.catch_up(
                        lambda _: joint, announcing, self.restarts, serve if serves_each_step else None
                    )
                )
                self.restarts = False
        except ActiveLocError as error:
            say_forest_goes_on(str(error))
            self.problem = str(error)
        finally:
            self._set_training(False)

    def _kind(self, class_id: int) -> int:
        return 0 if class_id == self._home else class_id

    def _joint_start(self) -> Model | None:
        start = self._starts.get(self._home)
        if start is None or not isinstance(start.detector, ManyClassDetector):
            return start
        kinds = {getattr(each.detector, "kind", 0): self._kind(id) for id, each in self._starts.items()}
        return replace(start, detector=start.detector.with_kinds(kinds))

    def _serve(self, members: Mapping[int, Member], trained: Trained, progress: Progress) -> None:
        for id, member in members.items():
            steps = steps_of_kind(trained.steps, self._kind(id))
            model = trained.model and trained.model.for_kind(self._kind(id))
            if model is not None:
                marks = marks_of_steps(steps)
                inherited = self._starts[id].held_out if id in self._starts else ()
                model = replace(
                    model, held_out=held_out_scores(held_out_candidates(steps, marks), marks, inherited)
                )
            member.serve(Trained(model, steps, trained.tag), progress)
        self.has_served = True

    def _set_training(self, is_training: bool) -> None:
        if is_training != self.is_training:
            self.is_training = is_training
            self._store.events.models.emit()


class SecondTrainers:
    """Finds each class its `SecondTrainer`."""

    def __init__(
        self, store: ProjectStore, predictor: Predictor, detector_name: str, starts: Mapping[int, Model]
    ) -> None:
        """A class keeps a model that it has borrowed or was given earlier. The others join the first such."""
        self._new = partial(SecondTrainer, store, predictor, detector_name)
        self._are_shared = issubclass(detector_class(detector_name), ManyClassDetector)
        self._by_class: dict[int, SecondTrainer] = {}
        for id in store.class_names():
            start = starts.get(id)
            if id not in self._by_class and (start or Checkpoint(store, id, detector_name, None).has_steps()):
                sharing = {
                    other: each for other, each in starts.items() if other == id or _share(start, each)
                }
                self._by_class |= dict.fromkeys([id, *sharing], self._new(id, sharing))

    def of(self, class_id: int) -> SecondTrainer:
        if class_id not in self._by_class:
            self._by_class[class_id] = (
                self.all[0] if self.all and self._are_shared else self._new(class_id, {})
            )
        return self._by_class[class_id]

    @property
    def all(self) -> list[SecondTrainer]:
        return list(dict.fromkeys(list(self._by_class.values())))


def _share(model: Model | None, other: Model) -> bool:
    detector = model and model.detector
    return isinstance(detector, ManyClassDetector) and detector.shares_model_with(other.detector)
