"""Z stacks as volumes: one object has one box, with a z extent."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import tifffile

from napari_activeloc import ActiveLocError, Box, Layout, Project
from napari_activeloc.batch import detect_all
from napari_activeloc.boxes import bounds_of, iou, match
from napari_activeloc.detectors import Lesson
from napari_activeloc.inference.depth_model import DepthModel
from napari_activeloc.learning.stack_lessons import stack_lessons
from napari_activeloc.sample import synthetic_stacks

VOLUME = Layout(z="volume")
FOOTPRINT = Box(20, 20, 36, 36, "nucleus")


def flat(box):
    return replace(box, z_min=None, z_max=None)


def middle_plane(box):
    return int((box.z_min + box.z_max) / 2)


def two_above_one_another(contrasts=(900, 600)):
    """Discs under `FOOTPRINT`, in the planes 3 to 8 and 11 to 16."""
    stack = np.random.default_rng(0).normal(1000, 20, (20, 64, 64))
    disc = np.hypot(*(np.mgrid[:64, :64] - 27.5)) < 8
    stack[3:9, disc] += contrasts[0]
    stack[11:17, disc] += contrasts[1]
    return stack.astype(np.uint16)


def project_of(stack, folder):
    layout = Layout(axes="ZYX", z="volume")
    return Project.create(folder / "p.activeloc", stack, layout=layout, detector="hough")


@pytest.fixture(scope="module")
def sample():
    return synthetic_stacks(4, (20, 112, 112))


@pytest.fixture(scope="module")
def stack_folder(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")
    for number, stack in enumerate(sample.images):
        metadata = {"axes": "ZYX", "spacing": sample.z_step_um, "unit": "um"}
        resolution = (1 / sample.pixel_um,) * 2
        path = folder / f"embryo {'abcd'[number]}.tif"
        tifffile.imwrite(path, stack, imagej=True, resolution=resolution, metadata=metadata)
    return folder


@pytest.fixture(scope="module")
def taught(sample, stack_folder, tmp_path_factory):
    """Two stacks are checked, each object marked once in a plane near its middle."""
    path = tmp_path_factory.mktemp("project") / "p.activeloc"
    with Project.create(path, stack_folder, layout=VOLUME, detector="hough") as project:
        for frame in (0, 1):
            for box in sample.boxes[frame]:
                project.add(frame, flat(box), z=middle_plane(box))
            project.commit(frame, project.boxes(frame))
        yield project


@pytest.mark.parametrize("contrasts", [(900, 600), (-900, -600)], ids=["bright", "dark"])
@pytest.mark.parametrize(("plane", "extent"), [(3, (3, 9)), (6, (3, 9)), (11, (11, 17)), (16, (11, 17))])
def test_a_box_in_any_plane_gets_its_objects_extent(tmp_path, contrasts, plane, extent):
    with project_of(two_above_one_another(contrasts), tmp_path) as project:
        assert project.add(0, FOOTPRINT, z=plane).z_extent == extent


def test_marks_on_the_projection_go_to_the_clearest_object_that_is_left(tmp_path):
    with project_of(two_above_one_another(), tmp_path) as project:
        for _ in range(3):
            project.add(0, FOOTPRINT)
        assert [box.z_extent for box in project.boxes(0)] == [(3, 9), (11, 17)]
        project.commit(0, [FOOTPRINT, FOOTPRINT])
        assert [box.z_extent for box in project.boxes(0)] == [(3, 9), (11, 17)]


def test_the_very_first_click_marks_the_object_in_its_plane(tmp_path):
    with project_of(two_above_one_another(), tmp_path) as project:
        best = project.boxes_at(0, 28, 28, z=13)[0]
        assert iou(bounds_of([best]), bounds_of([replace(FOOTPRINT, z_min=11, z_max=17)])) > 0.7


def test_ends_can_be_corrected_and_survive_a_move(tmp_path):
    with project_of(two_above_one_another(), tmp_path) as project:
        box = project.add(0, FOOTPRINT, z=5)
        box = project.replace(0, box, replace(box, z_max=10))
        assert project.replace(0, box, Box(21, 20, 37, 36, "nucleus")).z_extent == (3, 10)


def test_places_outside_the_stack_are_refused(tmp_path):
    with project_of(two_above_one_another(), tmp_path) as project:
        with pytest.raises(ActiveLocError, match="planes 0 to 19"):
            project.add(0, FOOTPRINT, z=20)
        with pytest.raises(ActiveLocError, match="has 20 planes"):
            project.add(0, replace(FOOTPRINT, z_min=20, z_max=25))
        assert project.boxes(0) == []


def test_an_answer_leaves_the_object_above_it_open(tmp_path):
    lower = replace(FOOTPRINT, z_min=3, z_max=9, score=0.9)
    upper = replace(FOOTPRINT, z_min=11, z_max=17, score=0.9)
    with project_of(two_above_one_another(), tmp_path) as project:
        project.reject(0, lower)
        assert project.unanswered(0, [lower, upper]) == [upper]
        project.add(0, replace(lower, label="other"))
        assert project.unanswered(0, [lower, upper]) == [upper]


def test_imported_boxes_get_extents_and_two_above_one_another_stay_two(stack_folder, sample, tmp_path):
    truth = sample.boxes[0][0]
    table = tmp_path / "boxes.csv"
    header = "image,label,x_min,y_min,x_max,y_max,z_min,z_max\n"
    with Project.create(tmp_path / "p.activeloc", stack_folder, layout=VOLUME) as project:
        for z_extent in ("0,4", "6,9"):
            table.write_text(f"{header}embryo b.tif,nucleus,5,5,20,20,{z_extent}\n")
            project.import_boxes(table)
        assert [box.z_extent for box in project.boxes(1)] == [(0, 4), (6, 9)]
        table.write_text(
            f"image,label,x_min,y_min,x_max,y_max\nembryo a.tif,nucleus,{str(truth.edges)[1:-1]}\n"
        )
        project.import_boxes(table)
        assert match(bounds_of(project.boxes(0)), bounds_of(sample.boxes[0]), 0.4) >= 0
        assert project.boxes(0)[0].z_extent is not None


@pytest.mark.parametrize("side", [100, 1500])
def test_no_plane_of_a_marked_object_is_taught_as_background(side):
    """The stack's value is 200 inside the boxes. Whatever its size, it gives a few small lessons."""
    rng = np.random.default_rng(side)
    corners = rng.integers(0, [side - 20, side - 20, 28], (12, 3))
    objects = np.column_stack([corners[:, :2], corners[:, :2] + 20, corners[:, 2], corners[:, 2] + 12])
    stack = np.zeros((40, side, side, 1), np.uint8)
    for x_min, y_min, x_max, y_max, z_min, z_max in objects:
        stack[z_min:z_max, y_min:y_max, x_min:x_max] = 200

    def read(window, slab):
        return stack[slab.start : slab.stop, window[1] : window[3], window[0] : window[2]].max(0)

    none = np.empty((0, 6))
    marked = Lesson("stack", None, objects.astype(float), none, none, complete=True)
    lessons = stack_lessons(marked, read, (side, side), DepthModel(3).slabs(40), largest=20)
    assert len(lessons) <= 3
    assert sum(len(lesson.objects) for lesson in lessons) >= len(objects)
    for lesson in lessons:
        image = lesson.image()
        assert max(image.shape) <= 800
        assert all((image[y0:y1, x0:x1] == 200).all() for x0, y0, x1, y1 in lesson.objects.astype(int))
        for x_min, y_min, x_max, y_max in np.vstack([lesson.objects, lesson.unsure]).astype(int):
            image[y_min:y_max, x_min:x_max] = 0
        assert not image.any()


def test_a_finer_step_gives_thicker_slabs():
    assert DepthModel(3, z_step_um=1.5).at_step(0.5).slab == 9


def test_each_object_is_proposed_once(taught, sample):
    for frame in (2, 3):
        proposed = bounds_of(taught.propose(frame))
        truth = bounds_of(sample.boxes[frame])
        assert (match(truth, proposed) >= 0).mean() >= 0.85
        assert abs(len(proposed) - len(truth)) <= 1


def test_a_click_gives_the_object_in_the_clicked_plane(taught, sample):
    truth = sample.boxes[2]
    clicked = [taught.boxes_at(2, *box.centre, z=middle_plane(box))[0] for box in truth]
    assert (np.diag(iou(bounds_of(clicked), bounds_of(truth))) > 0.5).mean() >= 0.85


def test_scans_arrays_model_files_and_batch_runs_give_the_same_boxes(taught, stack_folder, tmp_path):
    proposed = taught.propose(3)
    taught.predict()
    assert taught.predicted(3) == proposed
    assert taught.detect(taught.image(3))[: len(proposed)] == proposed
    assert taught.confidence(3).ndim == 2

    taught.export_model(tmp_path / "model.safetensors")
    detect_all(tmp_path / "model.safetensors", stack_folder, tmp_path / "boxes.csv")
    with (tmp_path / "boxes.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["image"] == "embryo d.tif"]
    assert [(float(row["z_min"]), float(row["z_max"])) for row in rows] == [box.z_extent for box in proposed]


def test_an_empty_stack_has_no_objects(taught):
    noise = np.random.default_rng(0).normal(660, 80, (20, 112, 112)).astype(np.uint16)
    assert [box for box in taught.detect(noise) if box.score >= taught.judge().threshold] == []


def test_a_series_of_colour_stacks_is_learned_from_a_draft(sample, tmp_path):
    series = np.stack([sample.images[0]] * 5)[..., None] * np.array([1, 0.5])
    layout = Layout(axes="TZYXC", z="volume")
    with Project.create(tmp_path / "p.activeloc", series, layout=layout, detector="hough") as project:
        for box in sample.boxes[0][:3]:
            project.add(0, box)
        assert (match(bounds_of(sample.boxes[0]), bounds_of(project.propose(2))) >= 0).mean() >= 0.6


def test_the_likeliest_questions_have_extents(taught):
    questions = taught.questions.likeliest(4)
    assert len(questions) == 4
    assert all(question.box.z_extent and question.box.score > 0.5 for question in questions)
    assert not taught.questions.search.objects_are_rare()


def test_objects_above_one_another_are_counted_and_tracked_apart(tmp_path):
    series = np.stack([two_above_one_another()] * 3)
    layout = Layout(axes="TZYX", z="volume", pixel_um=1, z_step_um=2)
    with Project.create(tmp_path / "p.activeloc", series, layout=layout, detector="hough") as project:
        for frame in range(3):
            both = [replace(FOOTPRINT, z_min=3, z_max=9), replace(FOOTPRINT, z_min=11, z_max=17)]
            project.commit(frame, both[:: (-1) ** frame])
        assert project.counts.total().value == 6
        assert project.counts.table()[0].per_mm3 == pytest.approx(2 / (0.064 * 0.064 * 0.04))
        assert len({(box.track, box.z_extent) for frame in range(3) for box in project.boxes(frame)}) == 2
        assert len({box.track for box in project.boxes(0)}) == 2
