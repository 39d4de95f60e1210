"""The public face of a project. Whatever the window can do, a script can do here."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from napari_activeloc import formats
from napari_activeloc.boxes import DEFAULT_LABEL, Box, Edges, centres, edges_of
from napari_activeloc.core.errors import ActiveLocError, DetectorUnavailableError
from napari_activeloc.core.events import ProjectEvents
from napari_activeloc.core.progress import Progress, portion, silent
from napari_activeloc.core.regions import NOWHERE, clipped_region, surroundings, whole_pixels
from napari_activeloc.images import Frames, Layout, open_frames, reopen_frames
from napari_activeloc.inference.model import ModelSet
from napari_activeloc.inference.model_file import encode_models, read_models
from napari_activeloc.inference.neighbours import CheckedFrames
from napari_activeloc.inference.preparation import FramePixels
from napari_activeloc.inference.proposals import unanswered_boxes
from napari_activeloc.inference.threshold import ScoreCalibration
from napari_activeloc.learning.effort import Effort
from napari_activeloc.learning.model_manager import DetectorStatus, ModelManager
from napari_activeloc.measure.audit import Audit
from napari_activeloc.measure.counts import Counts
from napari_activeloc.measure.event_pages import EventPages
from napari_activeloc.measure.hotspots import Hotspot
from napari_activeloc.measure.tracks import FrameBox, Tracks
from napari_activeloc.objects.appearance import Appearance
from napari_activeloc.objects.measurer import Measurer
from napari_activeloc.objects.outliner import Outliner
from napari_activeloc.objects.proposer import Proposer
from napari_activeloc.objects.view import ObjectView
from napari_activeloc.project import importing, starters
from napari_activeloc.project.areas import Areas
from napari_activeloc.project.classes import Classes
from napari_activeloc.project.clicks import Clicks
from napari_activeloc.project.editor import Editor
from napari_activeloc.project.exporting import ProjectExporter
from napari_activeloc.project.frame_selector import EffortEstimate, FrameRegion, FrameSelector
from napari_activeloc.project.hotspots import Hotspots
from napari_activeloc.project.images import Images
from napari_activeloc.project.objects import Objects
from napari_activeloc.project.open_regions import object_side
from napari_activeloc.project.questions import Questions
from napari_activeloc.project.review import least_certain_first
from napari_activeloc.project.search import Search
from napari_activeloc.project.sorting import Sorting
from napari_activeloc.project.z_extents import ExtentFinder
from napari_activeloc.scan.frame_scan import ScanTiles
from napari_activeloc.scan.scanner import Scanner
from napari_activeloc.settings import AUTO, FOREST, NETWORK, QueryMode, Settings
from napari_activeloc.store.database import Database, is_database
from napari_activeloc.store.history import Change
from napari_activeloc.store.project_store import ProjectStore
from napari_activeloc.tracking.tracker import Tracker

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
        self._foreground = self._model_manager.background.foreground
        self._scanner = Scanner(store, self._model_manager)
        self._tracker = Tracker(store, self._scanner.stored)
        self._proposer = Proposer(store, self._model_manager, self._scanner, self._objects)
        self.events: ProjectEvents = store.events
        self._sorting = Sorting(store, self._objects, Appearance(store))
        self._scanner.before_renewing = self._sorting.renew
        self.classes = Classes(store, self._model_manager, self._sorting)
        self.areas = Areas(store)
        self._extents = ExtentFinder(store, self._model_manager)
        self._clicks = Clicks(store, self._model_manager, self._extents)
        self._editor = Editor(store, self.classes, self._extents)
        self.tracks = Tracks(store, self._scanner, self._objects, self._tracker)
        self.event_pages = EventPages(store, self.tracks, self._scanner.stored)
        self._measurer = Measurer(store, Outliner(store, self._clicks.segmenter))
        self.counts = Counts(
            store,
            self._model_manager,
            self._scanner,
            self._objects,
            self.areas,
            self.object_side,
            self.tracks,
            self.event_pages,
            self._measurer,
        )
        self.audit = Audit(store, self.counts)
        self.objects = Objects(
            store, self._scanner, self._objects, self.counts.wells, self._measurer, self._editor
        )
        search = Search(store, self._model_manager, self._scanner, self.audit)
        self.questions = Questions(
            store, self._model_manager, self._editor, self._scanner, search, self._sorting
        )
        self._frame_selector = FrameSelector(store, self._model_manager, self.questions, self._tracker)
        self.hotspots = Hotspots(store, self._scanner, self._objects)
        self._exporter = ProjectExporter(
            store,
            self._scanner,
            self._objects,
            self._measurer.outliner,
            self._tracker,
            self.tracks,
            self.hotspots,
        )
        self.images = Images(store, array if store.frames.root is None else None)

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
        """A new project. It never overwrites. `settings` are the fields of `Settings`.

        `start_from` is a model file, another project, or one of the starters "everyday" and "mitoses".
        """
        path = Path(path).expanduser().absolute()
        chosen = Settings().changed(**settings)
        layout = layout or Layout()
        if ordered is not None:
            layout = Layout.model_validate({**dict(layout), "ordered": ordered})
        classes = [classes] if isinstance(classes, str) else classes
        start = (
            None
            if start_from is None or starters.is_starter(start_from)
            else cls.read_models(start_from, progress)
        )
        with ExitStack() as on_failure:
            frames = on_failure.enter_context(open_frames(images, layout, progress))
            database = Database.create(path, {"settings": chosen.model_dump(mode="json")})
            on_failure.callback(path.unlink)
            on_failure.callback(database.close)
            project = cls(ProjectStore(database, frames), images)
            if starters.is_starter(start_from):
                start = project._starter_models(str(start_from), classes, progress)
            with project._store.history.amending():
                project.classes.ensure(classes)
                project.classes.ensure(start.models if start else [])
            if start is not None:
                project._start_from(start)
            on_failure.pop_all()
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
        path = Path(path).expanduser()
        if not is_database(path):
            return read_models(path)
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
        """The project file."""
        return self._store.database.path

    @property
    def frames(self) -> Frames:
        """Names, sizes, axes and calibration."""
        return self._store.frames

    def __len__(self) -> int:
        return len(self.frames)

    def image(self, frame: int, region: Edges | None = None) -> np.ndarray:
        """(y, x) or (y, x, channel), values as stored. A z stack has an axis z before them.

        A region is (x_min, y_min, x_max, y_max).
        """
        region = self._region(frame, region)
        return self.frames.read(self._store.frame(frame), region and whole_pixels(region))

    def name(self, frame: int) -> str:
        """For people. With the setting `hide_names`, only its number."""
        return self._store.shown_name(self._store.frame(frame))

    @property
    def settings(self) -> Settings:
        """`configure` changes them."""
        return self._store.settings

    def configure(self, **settings: Any) -> None:
        """Change any of `Settings`. No work is lost, and a detector that was used before resumes."""
        self._store.configure(**settings)

    def set_threshold(self, score: float | None, label: str | None = None) -> None:
        """Set one class's threshold by hand, or with None leave it to the threshold model again."""
        own = self.settings.own_thresholds | {self._store.object_class(label).id: score}
        self.configure(own_thresholds={id: value for id, value in own.items() if value is not None})

    # The user's work

    def boxes(self, frame: int, *, region: Edges | None = None) -> list[Box]:
        """The user's, in the frame or centred in the region."""
        work = self._store.work(frame, self._region(frame, region), imported=False)
        return self._tracker.numbered(int(frame), work.boxes)

    def rejected(self, frame: int) -> list[Box]:
        """The boxes that the user has said are no objects."""
        return list(self._store.work(frame, imported=False).rejected)

    def state(self, frame: int, label: str | None = None) -> Literal["unseen", "draft", "checked"]:
        """For one class or, with no label, for all together."""
        classes = list(self.classes) if label is None else [self.classes[label]]
        if self._store.work(frame, NOWHERE).checked.issuperset(each.name for each in classes):
            return "checked"
        id = self._store.frame_index.id(frame)
        has_marks = id is not None and any(self._store.annotations.has_marks(id, each) for each in classes)
        return "draft" if has_marks else "unseen"

    def checked_regions(self, frame: int) -> list[Edges]:
        """The regions of a frame that are checked for every class, unless the whole frame is."""
        return self._store.work(frame, NOWHERE).regions_checked_for(self.classes.names)

    def checked_frames(self, label: str | None = None) -> list[int]:
        """Those checked for one class or, with no label, for all."""
        return self._store.checked_frames(label)

    def add(self, frame: int, box: Box, *, z: float | None = None) -> Box:
        """Returns the box as stored. Like the other edits, it leaves a checked frame checked.

        In a z stack, a box with no extent gets that of the object in the plane `z`, or else of the clearest.
        """
        return self._editor.add(frame, box, z)

    def remove(self, frame: int, box: Box) -> None:
        """Take away one of the user's boxes, and say nothing about that place."""
        self._editor.remove(frame, box)

    def reject(self, frame: int, box: Box, *more: Box) -> None:
        """These proposals, or boxes of the user's, are not objects. They are not proposed again."""
        self._editor.reject(frame, [box, *more])

    def replace(self, frame: int, old: Box, new: Box) -> Box:
        """Move, resize or reclassify one of the user's boxes, or a proposal, which becomes theirs."""
        return self._editor.replace(frame, old, new)

    def commit(
        self, frame: int, boxes: Iterable[Box], effort: Effort | None = None, *, region: Edges | None = None
    ) -> None:
        """These are all the boxes of the frame, or all centred in the region. Only that much is checked.

        `effort` feeds the `measured` cost model.
        """
        self._editor.commit(frame, boxes, effort, region)

    def grouped(self, description: str) -> AbstractContextManager[None]:
        """The edits made inside are one step of undo, and are stored together or not at all."""
        return self._store.history.edit(description, is_correction=True)

    def undo(self) -> Change | None:
        """Returns what was undone, with the frames it touched, or None if there was nothing."""
        return self._numbered(self._store.history.undo())

    def redo(self) -> Change | None:
        """Returns what was done again, or None if there was nothing."""
        return self._numbered(self._store.history.redo())

    def last_change(self) -> Change | None:
        """What `undo` would take back: where the user was working."""
        return self._numbered(self._store.history.last())

    # The models

    def next_frame(
        self,
        skip: Collection[int] = (),
        wait: bool = True,
        progress: Progress = silent,
        *,
        after: int | None = None,
    ) -> int | None:
        """The unchecked frame that the query mode asks for, or None when all are done.

        The mode "in-order" goes on from the frame `after`, by default from where the last edit was.
        """
        with self._foreground():
            return self._frame_selector.next_frame(skip, after, wait, progress)

    def next_region(
        self,
        skip: Collection[FrameRegion] = (),
        wait: bool = True,
        progress: Progress = silent,
        *,
        after: FrameRegion | None = None,
        query: QueryMode | None = None,
    ) -> FrameRegion | None:
        """The (frame, region) that the query mode asks for, or None when all is checked.

        A region is about a screenful at a size that suits the objects. Of a small frame it is the whole.
        `query` stands in for the setting of that name. The fields of a hotspot that is kept come first.
        """
        skip = [(self._store.frame(frame), self._clipped(frame, region)) for frame, region in skip]
        if fields := self.hotspots.open_fields(skip):
            return fields[0]
        with self._foreground():
            return self._frame_selector.next_region(query or self.settings.query, skip, after, wait, progress)

    def object_side(self) -> float:
        """About how many pixels wide the objects are, going by the latest boxes. Without any, a guess."""
        return object_side(self._store)

    def propose(
        self,
        frame: int,
        wait: bool = True,
        progress: Progress = silent,
        *,
        region: Edges | None = None,
        ahead: bool = False,
    ) -> list[Box]:
        """Boxes worth showing that the user has not dealt with, in the frame or centred in the region.

        There are none before the first box. While the user corrects this frame, the others stay as they are.
        They count as shown, unless they are only prepared `ahead` of time.
        """
        region = self._region(frame, region)
        if self.state(frame) == "checked":
            return []
        with self._foreground():
            return self._proposer.propose(
                int(frame), region, partial(self._model_manager.to_use, wait), progress, ahead
            )

    def unanswered(self, frame: int, proposals: Iterable[Box]) -> list[Box]:
        """Those of earlier proposals that the user has still not dealt with. It needs no model."""
        labels = self.classes.names
        known = [box for box in proposals if box.label in labels]
        work = self._store.work(frame, surroundings(edges_of(known)), imported=False)
        return unanswered_boxes(known, work, self._model_manager.overlapping_classes())

    def boxes_at(
        self,
        frame: int,
        x: float,
        y: float,
        label: str | None = None,
        wait: bool = True,
        progress: Progress = silent,
        *,
        z: float | None = None,
    ) -> list[Box]:
        """Boxes that contain the point, best first, of one class or, with no label, of any.

        Before the first box, they are drawn around what stands out there. In a z stack, `z` is the plane that
        was clicked. Without it, the click is on the projection.
        """
        with self._foreground():
            return self._clicks.boxes_at(self._store.frame(frame), x, y, label, z, wait, progress)

    def prepare_clicks(self, frame: int, label: str | None = None, progress: Progress = silent) -> None:
        """In a photograph, do now the few seconds of work that the first click there would wait for."""
        self._clicks.prepare(self._store.frame(frame), label, progress)

    def detect(self, image: Any, progress: Progress = silent) -> list[Box]:
        """Every scored candidate in an array like `image()`'s, best first, with no threshold."""
        with self._foreground():
            snapshot = self._model_manager.update(portion(progress, 0, 0.5)).require_model()
            return snapshot.predictor.detect_image(
                snapshot.models, np.asarray(image), portion(progress, 0.5, 1)
            )

    def confidence(
        self,
        frame: int,
        label: str | None = None,
        wait: bool = True,
        progress: Progress = silent,
        *,
        region: Edges | None = None,
    ) -> np.ndarray:
        """Where object centres are likely, from 0 to 1. It spans the frame or region, at any resolution."""
        region = self._region(frame, region)
        label = self._store.object_class(label).name
        with self._foreground():
            snapshot = self._model_manager.to_use(wait, progress).require_model(label)
            return snapshot.predictor.confidence(
                snapshot.models.models[label].leader, self._store.frame(frame), region
            )

    def learn(self, progress: Progress = silent) -> None:
        """Catch up with the user's work now, not when a result is next needed."""
        with self._foreground():
            self._model_manager.update(progress)

    def learn_in_background(self) -> None:
        """From now on the network of `auto` trains in a thread of its own, and nothing waits for it.

        It pauses while any call needs the processor. Results come from the best model so far, and
        `has_better_model` tells when `predict` would improve them.
        """
        self._model_manager.background.start()

    def rest_network(self, progress: Progress = silent) -> None:
        """The network of `auto` stays as it is until the next edit, so that nothing waits for it."""
        self._model_manager.rest_networks()
        progress(1)

    def detector_status(self) -> DetectorStatus:
        """Which detectors propose, whether the network is training, and what would help. It never waits."""
        status = self._model_manager.status()
        return status._replace(notice=status.notice or self._clicks.notice)

    def retrain(self, progress: Progress = silent) -> None:
        """Fit afresh on everything so far."""
        self._model_manager.update(progress, "afresh").require_model()

    def has_model(self, progress: Progress = silent) -> bool:
        """Whether there is an object, or another project's model, to detect with."""
        return bool(self._model_manager.update(progress).classes)

    def has_examples(self) -> bool:
        """The same as `has_model`, without learning."""
        return bool(self._model_manager.taught_classes())

    def judge(
        self, label: str | None = None, wait: bool = True, progress: Progress = silent
    ) -> ScoreCalibration | None:
        """A class's threshold and the scores behind it. None while it has no model."""
        label = self._store.object_class(label).name
        with self._foreground():
            return self._model_manager.to_use(wait, progress).models.calibrations.get(label)

    def outlook(self, sample: int = 30, wait: bool = True, progress: Progress = silent) -> EffortEstimate:
        """The predicted work left, from `sample` evenly spread unchecked frames."""
        return self._frame_selector.estimate_effort(sample, wait, progress)

    def models(self, wait: bool = True, progress: Progress = silent) -> ModelSet:
        """The trained models of all classes, as `evaluate` and batch runs take them."""
        return self._model_manager.to_use(wait, progress).require_model().models

    def checked_work(self) -> Mapping[str, CheckedFrames]:
        """By class: what proposals in a sequence draw on, besides the models."""
        return self._model_manager.update(silent).checked

    def export_model(self, path: PathLike, progress: Progress = silent) -> None:
        """The models alone, for sharing: no pixels, file names or boxes."""
        snapshot = self._model_manager.update(portion(progress, 0, 0.7)).require_model()
        models = self._model_manager.with_reserves(snapshot, portion(progress, 0.7, 1))
        data = encode_models(models, keep_paths=False)
        with formats.atomic_file(path) as temporary:
            temporary.write_bytes(data)

    def start_from(self, path: PathLike, progress: Progress = silent) -> None:
        """Begin from a starter, another project or a model file, taking its detector and classes."""
        if starters.is_starter(path):
            named = [name for name in self.classes.names if name != DEFAULT_LABEL or self.has_examples()]
            models = self._starter_models(str(path), named, progress)
        else:
            models = self.read_models(path, progress)
        if models is None:
            return
        with self.grouped("take a model's classes"):
            self.classes.ensure(models.models)
            self._start_from(models)

    # Stored predictions. Those that an edit or a setting has outdated are renewed when they are next needed.
    # With `wait=False` they are served as they are, and `outdated_frames` tells which.

    def predict(
        self,
        progress: Progress = silent,
        *,
        first: FrameRegion | None = None,
        scan_tiles: ScanTiles | None = None,
    ) -> None:
        """Detect in all unchecked frames and store the boxes as predicted. If stopped, it resumes.

        It starts with the (frame, region) `first`. `scan_tiles` is for `batch.predict_with_workers`.
        """
        if first is not None:
            first = self._store.frame(first[0]), self._clipped(*first)
        self._scanner.predict(portion(progress, 0, 0.95), first, scan_tiles)
        self.counts.describe_frames(portion(progress, 0.95, 0.98))
        known = [*self.predicted_frames(), *self._store.worked_frames()]
        self._tracker.shifts.measure_new(known, portion(progress, 0.98, 1))

    def predicted(
        self, frame: int, wait: bool = True, progress: Progress = silent, *, region: Edges | None = None
    ) -> list[Box]:
        """The proposals that the frame or region has already: stored, imported or filled in.

        They are counted.
        """
        frame = self._store.frame(frame)
        region = self._region(frame, region)
        if wait:
            self._scanner.renew(progress, [frame], region)
        return self._objects().proposals(frame, region)

    def centres(self, frame: int, progress: Progress = silent) -> np.ndarray:
        """The (n, 2) x and y of the frame's objects, as they are counted."""
        frame = self._store.frame(frame)
        objects = self._objects()
        bands = objects.bands(frame)
        parts = []
        for done, band in enumerate(bands):
            progress(done / len(bands))
            parts.append(centres(objects.counted(frame, band)["edges"]))
        return np.vstack(parts)

    def hotspot(
        self,
        frame: int,
        label: str | None = None,
        area_mm2: float | None = None,
        wait: bool = True,
        progress: Progress = silent,
    ) -> Hotspot:
        """The part of the tissue of this area, by default 2 mm², that holds the most objects.

        One that `hotspots.keep` has saved stays until it is checked, and then until another looks denser.
        """
        return self.hotspots.find(frame, label, area_mm2, wait, progress)

    def predicted_frames(self) -> list[int]:
        """Those that have stored predictions, be they current or not."""
        return self._scanner.stored().predicted_frames()

    def outdated_frames(self) -> list[int]:
        """Those whose stored predictions are from before the latest work or settings."""
        return self._scanner.stored().outdated_frames()

    def has_better_model(self) -> bool:
        """Whether the network has learned more since the predictions were made, so that `predict` would renew
        them.
        """
        return self._scanner.has_better_model()

    def review(self, progress: Progress = silent, wait: bool = True) -> list[FrameBox]:
        """The user's boxes and the stored predictions of all frames, least certain first."""
        if wait:
            self._scanner.renew(portion(progress, 0, 0.5))
        return least_certain_first(self._store, self._objects(), portion(progress, 0.5, 1))

    # Other tools' files

    def export(
        self,
        path: PathLike,
        format: str | None = None,
        predictions: bool = False,
        progress: Progress = silent,
        outlines: bool = False,
        **options: Any,
    ) -> formats.Exported:
        """The user's work and, on request, the stored predictions, marked as such.

        With `outlines`, a format that holds polygons gets those in place of rectangles.
        """
        result = self._exporter.write(path, format, predictions, outlines, progress, options)
        result.left_out |= {name: f"the image is {cause}" for name, cause in self.images.lost()}
        if predictions:
            result.left_out |= dict(self.images.unreadable())
        return result

    def import_boxes(
        self,
        source: PathLike | formats.Imported,
        treat_as: importing.Treatment = "partial",
        *,
        format: str | None = None,
        point_size: float | None = None,
        label: str | None = None,
        progress: Progress = silent,
        **options: Any,
    ) -> formats.Imported:
        """All or nothing, and one step of undo. The result names the rows that match no image.

        "complete" replaces the frames' boxes of the file's classes and checks them, "partial" adds the boxes
        and leaves the frames as drafts, and "predictions" offers the boxes for review. `label` is the class
        of marks that name none.
        """
        if not isinstance(source, formats.Imported):
            reading = portion(progress, 0, 0.5)
            names = self.classes.names
            source = formats.read(source, self.frames, format, point_size, label, reading, names, **options)
        with self._store.history.edit("import boxes"):
            for frame, outline, is_ignored in source.areas:
                if (outline, is_ignored) not in [area[:2] for area in self.areas.of(frame)]:
                    self.areas.add(frame, outline, ignore=is_ignored)
            importing.import_boxes(
                self._store, self.classes, self._extents, source, treat_as, portion(progress, 0.5, 1)
            )
        return source

    def _objects(self) -> ObjectView:
        return ObjectView(self._store, self._scanner.stored(), self._tracker)

    def _starter_models(self, name: str, classes: Sequence[str], progress: Progress) -> ModelSet | None:
        """None if it cannot run here. `detector_status` then says why."""
        try:
            models = starters.starter_models(
                name, classes, self.frames, self.settings, portion(progress, 0, 0.4)
            )
        except DetectorUnavailableError as error:
            self._model_manager.note_start_problem(str(error))
            return None
        if name == "everyday" and len(self.frames.sequence(0)) > 1 and FOREST in self.settings.detectors:
            return starters.taught_forests(Project, models, self.frames, portion(progress, 0.4, 1))
        return models

    def _start_from(self, models: ModelSet) -> None:
        theirs = models.settings
        with self._store.skipping_unreadable(0):
            pixels = FramePixels.of_frame(self.frames, 0, theirs.channels)
            mismatch = pixels.channel_mismatch(next(iter(models.models.values())).leader.preparation)
            if mismatch is not None:
                raise ActiveLocError(mismatch)
        if any(each.detectors == (FOREST,) for each in models.models.values()) and theirs.detector == NETWORK:
            theirs = theirs.model_copy(update={"detector": AUTO})  # only its forest can run here
        thresholds = {self.classes[label].id: score for label, score in models.own_thresholds.items()}
        self._store.take_model_settings(theirs, thresholds)
        self._model_manager.start_from(models)

    def _region(self, frame: int, region: Edges | None) -> Edges | None:
        return None if region is None else self._clipped(frame, region)

    def _clipped(self, frame: int, region: Edges) -> Edges:
        return clipped_region(region, *self._store.frame_size(frame))

    def _numbered(self, change: Change | None) -> Change | None:
        return change and change._replace(frames=self._store.frame_index.numbers(change.frames))
