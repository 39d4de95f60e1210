"""Any order of edits, undo, imports, class changes and reopening, against a plain model."""

import copy
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from napari_activeloc import Box, Project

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
