"""Any order of edits, undo, imports, class changes and reopening, against a plain model and against each
other.
"""

import copy
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from scenes import scenes

from napari_activeloc import Box, Project
from napari_activeloc.boxes import edges_of

IMAGES = np.random.default_rng(0).integers(256, size=(3, 20, 100), dtype=np.uint8)
frames, places, picks = st.integers(0, 2), st.integers(0, 8), st.integers(0, 99)


@dataclass
class Work:
    classes: list = field(default_factory=lambda: ["a"])
    boxes: list = field(default_factory=lambda: [[], [], []])
    checked: list = field(default_factory=lambda: [set(), set(), set()])

    def box(self, place, pick):
        return Box(10 * place, 2, 10 * place + 8, 12, self.classes[pick % len(self.classes)])

    def rename(self, old, new):
        self.boxes = [[replace(b, label=new) if b.label == old else b for b in some] for some in self.boxes]


class Edits(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        self.project = Project.create(self.folder / "p", IMAGES, classes=["a"])
        self.past, self.undone, self.names = [Work()], [], 0

    def teardown(self):
        self.project.close()
        self.scratch.cleanup()

    def edit(self):
        self.past.append(copy.deepcopy(self.past[-1]))
        self.undone = []
        return self.past[-1]

    def new_name(self):
        self.names += 1
        return f"class {self.names}"

    @rule(frame=frames, place=places, pick=picks)
    def add(self, frame, place, pick):
        work = self.edit()
        self.project.add(frame, box := work.box(place, pick))
        work.boxes[frame] += [box] * (box not in work.boxes[frame])

    @rule(frame=frames, pick=picks, how=st.sampled_from(["remove", "reject", "replace"]))
    def change(self, frame, pick, how):
        if self.past[-1].boxes[frame]:
            boxes = self.edit().boxes[frame]
            old = boxes.pop(pick % len(boxes))
            new = [replace(old, unsure=not old.unsure)] if how == "replace" else []
            getattr(self.project, how)(frame, old, *new)
            boxes += new

    @rule(frame=frames, chosen=st.lists(st.tuples(places, picks), max_size=3))
    def commit(self, frame, chosen):
        work = self.edit()
        work.boxes[frame], work.checked[frame] = [work.box(*pair) for pair in chosen], set(work.classes)
        self.project.commit(frame, work.boxes[frame])

    @rule(frame=frames, place=places, pick=picks, complete=st.booleans())
    def import_a_box(self, frame, place, pick, complete):
        work = self.edit()
        box = work.box(place, pick)
        table = self.folder / "boxes.csv"
        table.write_text(
            "frame,label,x_min,y_min,x_max,y_max\n{},{},{},{},{},{}".format(frame, box.label, *box.edges)
        )
        self.project.import_boxes(table, "complete" if complete else "partial")
        if complete:  # the file's boxes take the place of the class's, but for unsure ones elsewhere
            others = [
                b for b in work.boxes[frame] if b.label != box.label or (b.unsure and b.edges != box.edges)
            ]
            work.boxes[frame] = [*others, box]
        elif all(replace(other, unsure=False) != box for other in work.boxes[frame]):
            work.boxes[frame].append(box)
        work.checked[frame] |= {box.label} if complete else set()

    @rule()
    def add_class(self):
        self.edit().classes.append(name := self.new_name())
        self.project.classes.add(name)

    @rule(pick=picks)
    def rename_class(self, pick):
        work, new = self.edit(), self.new_name()
        old, work.classes[pick % len(work.classes)] = work.classes[pick % len(work.classes)], new
        work.rename(old, new)
        work.checked = [{new if name == old else name for name in names} for names in work.checked]
        self.project.classes.rename(old, new)

    @precondition(lambda self: len(self.past[-1].classes) > 1)
    @rule(pick=picks)
    def merge_classes(self, pick):
        work = self.edit()
        old, into = work.classes.pop(pick % len(work.classes)), work.classes[0]
        for boxes in work.boxes:  # an object that is boxed in both classes is kept once
            moving = [box for box in boxes if box.label == old]
            staying = [box for box in boxes if box.label == into]
            doubles = {}
            for row, box in enumerate(moving):
                if twins := [column for column, other in enumerate(staying) if other.edges == box.edges]:
                    is_unsure = staying[twins[-1]].unsure
                    doubles[(into, twins[-1]) if is_unsure else (old, row)] = (
                        staying[twins[-1]] if is_unsure else box
                    )
            for box in doubles.values():
                boxes.remove(box)
        work.rename(old, into)
        work.checked = [names - {old if old in names else into} for names in work.checked]
        self.project.classes.merge(old, into)

    @rule()
    def undo(self):
        assert (self.project.undo() is None) == (len(self.past) == 1)
        self.undone += [self.past.pop()] if len(self.past) > 1 else []

    @rule()
    def redo(self):
        assert (self.project.redo() is None) == (not self.undone)
        self.past += [self.undone.pop()] if self.undone else []

    @rule()
    def reopen(self):
        self.project.close()
        self.project = Project.open(self.folder / "p", IMAGES)

    @invariant()
    def agrees(self):
        work = self.past[-1]
        assert self.project.classes.names == work.classes
        for frame in range(3):
            assert Counter(self.project.boxes(frame)) == Counter(work.boxes[frame])
            assert {
                name for name in work.classes if self.project.state(frame, name) == "checked"
            } == work.checked[frame]


TestEdits = Edits.TestCase
TestEdits.settings = settings(max_examples=30, stateful_step_count=40)


SCENES, TRUTH = scenes(4, count=2, rings=2, shape=(64, 96))
scene_frames = st.integers(0, 3)


def places_of(rows):
    return Counter((int(frame), label, *np.round(np.array(edges, float), 2)) for frame, label, *edges in rows)


class OneAnswer(RuleBasedStateMachine):
    """After any edits, the canvas, the table of objects, the counts and an export agree."""

    @initialize(ordered=st.booleans())
    def start(self, ordered):
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        quick = {"detector": "hough", "parameters": {"trees": 2, "second_stage": False}}
        self.project = Project.create(self.folder / "p", SCENES, ordered=ordered, **quick)
        self.project.commit(0, TRUTH[0])
        self.frame = 1

    def teardown(self):
        self.project.close()
        self.scratch.cleanup()

    @rule(frame=scene_frames)
    def go_to(self, frame):
        self.frame = frame

    @rule(pick=picks, how=st.sampled_from(["add", "reject", "move"]))
    def answer_a_proposal(self, pick, how):
        if before := self.project.propose(self.frame):
            box = before.pop(pick % len(before))
            if how == "move":
                self.project.replace(self.frame, box, replace(box, x_max=box.x_max + 1))
            else:
                getattr(self.project, how)(self.frame, box)
            if self.project.checked_frames() and how == "reject":
                assert self.project.propose(self.frame) == self.project.unanswered(self.frame, before)

    @rule(pick=picks)
    def draw(self, pick):
        self.project.add(self.frame, TRUTH[self.frame][pick % 4])

    @rule()
    def confirm(self):
        project = self.project
        project.commit(self.frame, project.boxes(self.frame) + project.propose(self.frame))

    @rule(how=st.sampled_from(["undo", "redo", "predict", "predict"]))
    def call(self, how):
        if how != "predict" or self.project.has_examples():
            getattr(self.project, how)()

    @rule(score=st.sampled_from([None, 0.2, 0.9]))
    def set_threshold(self, score):
        self.project.set_threshold(score)

    @rule(scope=st.sampled_from(["frame", "all"]))
    def ignore_an_area(self, scope):
        self.project.areas.add(self.frame, (64, 0, 96, 32), ignore=True, scope=scope)

    @rule()
    def reopen(self):
        self.project.close()
        self.project = Project.open(self.folder / "p", SCENES)

    @invariant()
    def agree(self):
        project = self.project
        project.counts.table()  # it renews the predictions, and the window then asks again
        proposals = project.propose(self.frame)
        own = project.boxes(self.frame)
        assert project.predicted(self.frame) == proposals
        assert project.tracks.boxes(self.frame) == own + proposals
        is_inside = project.areas.working(self.frame).holds(edges_of(own + proposals))
        canvas = list(compress(own + proposals, is_inside))

        columns = ["frame", "label", "x_min", "y_min", "x_max", "y_max"]
        table = project.objects.table()
        here = table[table.frame == self.frame]
        assert places_of(here[columns].values) == places_of((self.frame, b.label, *b.edges) for b in canvas)
        assert sorted(here.id) == sorted(box.id for box in canvas)
        assert table.id.is_unique
        counts = Counter({(row.frame, row.label): row.objects for row in project.counts.table()})
        assert counts == Counter(zip(table.frame, table.label, strict=True))
        project.export(self.folder / "boxes.csv", predictions=True)
        exported = pd.read_csv(self.folder / "boxes.csv").dropna(subset="x_min")
        assert counts == Counter(zip(exported.frame, exported.label, strict=True))


TestOneAnswer = OneAnswer.TestCase
TestOneAnswer.settings = settings(max_examples=20, stateful_step_count=20)
