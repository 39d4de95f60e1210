"""The public face of a project. Whatever the window can do, a script can do here."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from napari_activeloc import formats
from napari_activeloc.boxes import Box
from napari_activeloc.core.costs import Effort
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.images import Frames, Layout, open_frames, reopen_frames
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.neighbours import Checked
from napari_activeloc.inference.predictor import shown
from napari_activeloc.inference.threshold import ScoreCalibration
from napari_activeloc.learning.model_manager import ModelManager
from napari_activeloc.learning.predictions import Predictions
from napari_activeloc.measure.audit import Audit
from napari_activeloc.measure.counts import Counts
from napari_activeloc.measure.tracks import FrameBox, Tracks
from napari_activeloc.project import exchange
from napari_activeloc.project.classes import Classes
from napari_activeloc.project.editor import Editor
from napari_activeloc.project.frame_selector import EffortEstimate, FrameSelector
from napari_activeloc.project.images import Images
from napari_activeloc.project.questions import Questions
from napari_activeloc.project.review import least_certain_first
from napari_activeloc.settings import MODEL_SETTINGS, Settings
from napari_activeloc.store.database import Database, is_database
from napari_activeloc.store.history import Change
from napari_activeloc.store.project_store import ProjectStore

PathLike = str | os.PathLike[str]


class Project:
    """Images, the user's work on them, and the models that follow from it. Any thread may call any method.

    Edits only store, and are quick. A method that takes `progress` may have learning to do first: the
    callback gets the fraction done, and may raise `Cancelled`. With `wait=False` it answers from the last
    finished model, if there is one. `label=None` means the first class, unless a method says otherwise.
    """

    def __init__(self, store: ProjectStore, array: Any) -> None:
        """Use `create` or `open`."""
        self._store = store
        self._model_manager = ModelManager(store)
        self._predictions = Predictions(store)
        self.classes = Classes(store)
        self._editor = Editor(store, self.classes)
        self.questions = Questions(store, self._model_manager, self._editor, self._predictions)
        self._frame_selector = FrameSelector(store, self._model_manager, self.questions)
        self.counts = Counts(store, self._predictions)
        self.audit = Audit(store, self.counts)
        self.tracks = Tracks(store, self._predictions)
        self.images = Images(store, array if store.frames.root is None else None, self._forget_models)

    @classmethod
    def create(
        cls,
        path: PathLike,
        images: Any,
        *,
        ordered: bool | None = None,
        layout: Layout | None = None,
        classes: Sequence[str] = (),
        start_from: PathLike | None = None,
        progress: Progress = silent,
        **settings: Any,
    ) -> Self:
        """A new project. It never overwrites. `settings` are the fields of `Settings`."""
        path, chosen = Path(path).expanduser().absolute(), Settings().changed(**settings)
        layout = layout or Layout()
        start = None if start_from is None else cls.read_models(start_from, progress)
        with ExitStack() as unless_made:
            layout = (
                layout if ordered is None else Layout.model_validate({**dict(layout), "ordered": ordered})
            )
            frames = unless_made.enter_context(open_frames(images, layout, progress))
            database = Database.create(path, {"settings": chosen.model_dump(mode="json")})
            unless_made.callback(path.unlink)
            unless_made.callback(database.close)
            project = cls(ProjectStore(database, frames), images)
            with project._store.history.amending():
                project.classes.ensure([*([classes] if isinstance(classes, str) else classes)])
                project.classes.ensure(start.models if start else [])
            if start is not None:
                project._start_from(start)
            unless_made.pop_all()
        return project

    @classmethod
    def open(
        cls,
        path: PathLike,
        images: Any = None,
        *,
        read_only: bool = False,
        accept_changed: bool = False,
        progress: Progress = silent,
    ) -> Self:
        """`images` is for an array, or data that has moved. Read-only, it may be open elsewhere too."""
        path = Path(path).expanduser().absolute()
        with ExitStack() as unless_opened:
            database = unless_opened.enter_context(closing(Database(path, read_only)))
            frames = reopen_frames(database.setting("images"), path.parent, images, progress)
            project = cls(ProjectStore(database, unless_opened.enter_context(frames), accept_changed), images)
            if lost := project.images.lost():
                names = ", ".join(f"{name} ({cause})" for name, cause in lost[:5])
                warnings.warn(
                    f"Work on {len(lost)} image(s) is set aside until relinked: {names}.", stacklevel=2
                )
            unless_opened.pop_all()
        return project

    @classmethod
    def read_models(cls, path: PathLike, progress: Progress = silent) -> ModelSet:
        """The models in an exported model file, or those of a project."""
        if not is_database(path := Path(path).expanduser()):
            return ModelSet.read(path)
        with cls.open(path, read_only=True) as project:
            return project.models(progress=progress)

    def close(self) -> None:
        """Save the models, so that reopening is quick. Learning in other threads is cancelled."""
        with closing(self._store.database), self.frames:
            self._model_manager.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    # Images and settings

    @property
    def path(self) -> Path:
        return self._store.database.path

    @property
    def frames(self) -> Frames:
        """Names, sizes, axes and calibration."""
        return self._store.frames

    def __len__(self) -> int:
        return len(self.frames)

    def image(self, frame: int) -> np.ndarray:
        """(y, x) or (y, x, channel), values as stored."""
        return self.frames.read(self._store.frame(frame))

    def name(self, frame: int) -> str:
        """For people. With the setting `hide_names`, only its number."""
        return self._store.shown_name(self._store.frame(frame))

    @property
    def settings(self) -> Settings:
        return self._store.settings

    def configure(self, **settings: Any) -> None:
        """Change any of `Settings`. No work is lost, and a detector that was used before resumes."""
        before = self.settings
        self._store.configure(**settings)
        if any(getattr(before, name) != getattr(self.settings, name) for name in MODEL_SETTINGS):
            self._forget_models()

    def set_threshold(self, score: float | None, label: str | None = None) -> None:
        """Set one class's threshold by hand, or with None leave it to the threshold model again."""
        own = self.settings.own_thresholds | {self._store.kind(label).id: score}
        self.configure(own_thresholds={id: value for id, value in own.items() if value is not None})

    # The user's work

    def boxes(self, frame: int) -> list[Box]:
        return list(self._store.work(frame).boxes)

    def rejected(self, frame: int) -> list[Box]:
        return list(self._store.work(frame).rejected)

    def state(self, frame: int, label: str | None = None) -> Literal["unseen", "draft", "checked"]:
        """For one class or, with no label, for all together."""
        work = self._store.work(frame)
        labels = {*self.classes.names} if label is None else {self.classes[label].name}
        if labels <= work.checked:
            return "checked"
        return (
            "draft"
            if labels & {*work.checked, *(box.label for box in work.boxes + work.rejected)}
            else "unseen"
        )

    def checked_frames(self, label: str | None = None) -> list[int]:
        """Those checked for one class or, with no label, for all."""
        return self._store.checked_frames(label)

    def add(self, frame: int, box: Box) -> Box:
        """Returns the box as stored. Like the other edits, it leaves a checked frame checked."""
        return self._editor.add(frame, box)

    def remove(self, frame: int, box: Box) -> None:
        """Take away one of the user's boxes, and say nothing about that place."""
        self._editor.remove(frame, box)

    def reject(self, frame: int, box: Box) -> None:
        """This proposal, or box of the user's, is not an object. It is not proposed again."""
        self._editor.reject(frame, box)

    def replace(self, frame: int, old: Box, new: Box) -> Box:
        """Move, resize or reclassify one of the user's boxes, or a proposal, which becomes theirs."""
        return self._editor.replace(frame, old, new)

    def commit(self, frame: int, boxes: Iterable[Box], effort: Effort | None = None) -> None:
        """These are all the frame's boxes, of every class. `effort` feeds the `measured` cost model."""
        self._editor.commit(frame, boxes, effort)

    def grouped(self, description: str) -> AbstractContextManager[None]:
        """The edits made inside are one step of undo, and are stored together or not at all."""
        return self._store.history.edit(description)

    def undo(self) -> Change | None:
        """Returns what was undone, with the frames it touched, or None if there was nothing."""
        return self._numbered(self._store.history.undo())

    def redo(self) -> Change | None:
        return self._numbered(self._store.history.redo())

    def last_change(self) -> Change | None:
        """What `undo` would take back: where the user was working."""
        return self._numbered(self._store.history.last())

    # The models

    def next_frame(
        self, skip: Collection[int] = (), wait: bool = True, progress: Progress = silent
    ) -> int | None:
        """The unchecked frame that the query mode asks for, or None when all are done."""
        return self._frame_selector.next_frame(skip, wait, progress)

    def propose(self, frame: int, wait: bool = True, progress: Progress = silent) -> list[Box]:
        """Boxes worth showing that the user has not dealt with. There are none before the first box."""
        if self.state(frame) == "checked":
            return []
        view = self._model_manager.view(portion(progress, 0, 0.7), wait)
        return shown(view.scan(int(frame), portion(progress, 0.7, 1)), self._store.work(frame))

    def boxes_at(
        self,
        frame: int,
        x: float,
        y: float,
        label: str | None = None,
        wait: bool = True,
        progress: Progress = silent,
    ) -> list[Box]:
        """Boxes that contain the point, best first, of one class or, with no label, of any."""
        view = self._model_manager.view(progress, wait).trained(label)
        return view.boxes_at(self._store.frame(frame), self._store.work(frame), x, y, label)

    def detect(self, image: Any, progress: Progress = silent) -> list[Box]:
        """Every scored candidate in an array like `image()`'s, best first, with no threshold."""
        view = self._model_manager.view(portion(progress, 0, 0.5)).trained()
        return view.detect(np.asarray(image), portion(progress, 0.5, 1))

    def confidence(
        self, frame: int, label: str | None = None, wait: bool = True, progress: Progress = silent
    ) -> np.ndarray:
        """Where object centres are likely, from 0 to 1. It spans the frame, at a resolution of its own."""
        view = self._model_manager.view(progress, wait)
        return view.confidence(self._store.frame(frame), self._store.kind(label).name)

    def learn(self, progress: Progress = silent) -> None:
        """Catch up with the user's work now, not when a result is next needed."""
        self._model_manager.view(progress)

    def retrain(self, progress: Progress = silent) -> None:
        """Fit afresh on everything so far."""
        self._model_manager.view(progress, afresh=True).trained()

    def has_model(self, progress: Progress = silent) -> bool:
        """Whether there is an object, or another project's model, to detect with."""
        return bool(self._model_manager.view(progress).judges)

    def judge(
        self, label: str | None = None, wait: bool = True, progress: Progress = silent
    ) -> ScoreCalibration | None:
        """A class's threshold and the scores behind it. None while it has no model."""
        return self._model_manager.view(progress, wait).judges.get(self._store.kind(label).name)

    def outlook(self, sample: int = 30, wait: bool = True, progress: Progress = silent) -> EffortEstimate:
        """The predicted work left, from `sample` evenly spread unchecked frames."""
        return self._frame_selector.outlook(sample, wait, progress)

    def predict(self, progress: Progress = silent) -> None:
        """Detect in all unchecked frames and store the boxes as predicted. If stopped, it resumes."""
        view = self._model_manager.view(portion(progress, 0, 0.1)).trained()
        self._predictions.scan(view, self._store.open_frames().tolist(), True, portion(progress, 0.1, 1))

    def predicted(self, frame: int) -> list[Box]:
        """The stored or imported predictions that the user has not dealt with."""
        return self._predictions.boxes(self._store.frame(frame))

    def predicted_frames(self) -> list[int]:
        return self._predictions.frames()

    def review(self, progress: Progress = silent) -> list[FrameBox]:
        """The user's boxes and the stored predictions of all frames, least certain first."""
        return least_certain_first(self._store, self._predictions, progress)

    def models(self, wait: bool = True, progress: Progress = silent) -> ModelSet:
        return self._model_manager.view(progress, wait).trained().models

    def checked_work(self) -> dict[str, Checked]:
        """By class: what proposals in a sequence draw on, besides the models."""
        return {
            label: learner.checked() for label, learner in self._model_manager.view(silent).learners.items()
        }

    def export_model(self, path: PathLike, progress: Progress = silent) -> None:
        """The models alone, for sharing: no pixels, file names or boxes."""
        data = self.models(progress=progress).without_paths().to_bytes()
        with formats.atomic_file(path) as temporary:
            temporary.write_bytes(data)

    def start_from(self, path: PathLike, progress: Progress = silent) -> None:
        """Begin from the models of another project or a model file, taking its detector and classes."""
        models = self.read_models(path, progress)
        with self.grouped("take a model's classes"):
            self.classes.ensure(models.models)
        self._start_from(models)

    # Other tools' files

    def export(
        self,
        path: PathLike,
        format: str | None = None,
        predictions: bool = False,
        progress: Progress = silent,
    ) -> formats.Exported:
        """The user's work and, on request, the stored predictions, marked as such."""
        annotated = exchange.exported(self._store, self._predictions, predictions)
        tracks = {}
        if formats.format_for(path, format).name == "mot":
            lineage = self.tracks.lineage(predictions, portion(progress, 0, 0))
            tracks = dict(zip(lineage.sightings, lineage.objects, strict=True))
        result = formats.write(path, format, self.frames, self.classes.names, annotated, tracks, progress)
        result.left_out |= {name: f"the image is {cause}" for name, cause in self.images.lost()}
        return result

    def import_boxes(
        self,
        source: PathLike | formats.Imported,
        treat_as: exchange.Treatment = "partial",
        *,
        format: str | None = None,
        point_size: float | None = None,
        label: str | None = None,
        progress: Progress = silent,
    ) -> formats.Imported:
        """All or nothing, and one step of undo. The result names the rows that match no image.

        "complete" checks the frames for the file's classes, "partial" leaves them as drafts, and
        "predictions" offers the boxes for review. `label` is the class of marks that name none.
        """
        if not isinstance(source, formats.Imported):
            reading, known = portion(progress, 0, 0.5), self.classes.names
            source = formats.read(source, self.frames, format, point_size, label, reading, known)
        exchange.take_in(self._store, self.classes, source, treat_as, portion(progress, 0.5, 1))
        return source

    def _start_from(self, models: ModelSet) -> None:
        self.configure(**models.settings.model_dump(include=set(MODEL_SETTINGS) - {"parameters"}))
        self.configure(parameters=models.settings.detector_settings().model_dump(mode="json"))
        self._model_manager.start_from(models)
        self._forget_models()

    def _forget_models(self) -> None:
        self._model_manager.reset()
        self.questions.forget()
        self._frame_selector.forget()

    def _numbered(self, change: Change | None) -> Change | None:
        return change and change._replace(frames=self._store.frame_index.numbers(change.frames))
