"""One trainer's steps and its latest model, in the project file."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from napari_activeloc.core.costs import STUDY
from napari_activeloc.core.errors import ActiveLocError, DetectorUnavailableError
from napari_activeloc.inference.model import Ensemble, Model, ModelSet
from napari_activeloc.inference.model_file import decode_models, encode_models
from napari_activeloc.learning.marks import Marks
from napari_activeloc.learning.model_cache import cache_model, cached_model
from napari_activeloc.learning.plan import Step, Trial
from napari_activeloc.store.project_store import ProjectStore

logger = logging.getLogger(__name__)


class _StepRecord(NamedTuple):
    """A step as it is stored, in JSON."""

    marks: list[Marks]
    trials: list[Trial]


_RECORD = TypeAdapter(_StepRecord)
_MOST_EXAMPLE_BYTES = 2**20


class SavedModel(NamedTuple):
    """A model as it was found on opening."""

    model: Model
    can_learn: bool
    """False without its examples. It still detects, and its steps are repeated before it learns more."""


class Checkpoint:
    """What lets learning resume. If any of it is damaged, the model is made again from the user's work."""

    def __init__(self, store: ProjectStore, class_id: int, detector_name: str, start: Model | None) -> None:
        self._store = store
        self._settings = store.settings
        self.name = f"{class_id} {store.settings.model_key(detector_name)} {start.tag if start else ''}"
        """Names all that the models depend on besides their steps."""
        self._blob_name = f"model {class_id} {detector_name}"
        self._summary_name = f"{self._blob_name} without examples"
        self._saved_tag = ""

    def next_tag(self, steps: Sequence[Step], marks: Sequence[Marks]) -> str:
        """The same steps always get the same tag, so what was predicted before an undo holds after a redo."""
        about = f"{steps[-1].tag if steps else self.name} {marks}"
        return hashlib.sha256(about.encode()).hexdigest()[:20]

    def has_steps(self) -> bool:
        return bool(self._store.model_store.step_tags(self.name))

    def load_steps(self) -> list[Step]:
        try:
            stored = self._store.model_store.steps(self.name)
            return [Step(str(tag), *_RECORD.validate_json(record)) for tag, record in stored]
        except ValidationError:
            logger.warning("The steps of %s are damaged. It will learn afresh from the boxes.", self.name)
            return []

    def save_steps(self, steps: Sequence[Step]) -> None:
        stored = self._store.model_store.step_tags(self.name)
        tags = [step.tag for step in steps]
        if stored != tags:
            same = sum(
                old == new for old, new in zip(stored, tags, strict=False)
            )  # a tag names all before it
            new = [(s.tag, _RECORD.dump_json(_StepRecord(s.marks, s.trials)).decode()) for s in steps[same:]]
            self._store.model_store.replace_steps(self.name, same, new)

    def load_model(self) -> SavedModel | None:
        summary = self._store.model_store.blob(self._summary_name)
        whole = self._store.model_store.blob(self._blob_name) if summary is None else cached_model(summary)
        for data in filter(None, (whole, summary)):
            try:
                (ensemble,) = decode_models(data).models.values()
            except DetectorUnavailableError:
                raise
            except ActiveLocError as error:
                logger.warning("The saved %s will be made again: %s", self._blob_name, error)
            else:
                self._saved_tag = ensemble.leader.tag if data is whole else ""
                return SavedModel(ensemble.leader, can_learn=data is whole)
        return None

    def save_model(self, model: Model) -> None:
        """Examples that would make the project many times larger go to the cache folder."""
        if model.tag == self._saved_tag or self._store.database.read_only:
            return
        model_store = self._store.model_store
        models = ModelSet(self._settings, STUDY, {"": Ensemble.of(model)})
        whole = encode_models(models, shareable=False)
        summary = encode_models(models, keep_tags=True)
        if len(whole) - len(summary) > _MOST_EXAMPLE_BYTES:
            cache_model(summary, whole, model_store.blob(self._summary_name))
            model_store.set_blob(self._summary_name, summary)
            model_store.delete_blob(self._blob_name)
        else:
            model_store.set_blob(self._blob_name, whole)
            model_store.delete_blob(self._summary_name)
        self._saved_tag = model.tag
