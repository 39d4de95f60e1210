"""Numbers that could go wrong or stale where areas, files, classes, imports and other experiments meet."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import saved, scene, scenes

from napari_activeloc import ActiveLocError, Box, Layout, Project
from napari_activeloc.core.regions import boxes_centred_in
from napari_activeloc.formats import Imported
from napari_activeloc.report import open_experiment
from napari_activeloc.sample import synthetic_stacks

LEFT = (0, 0, 64, 96)
LEFT_OUTLINE = [(0, 0), (64, 0), (64, 96), (0, 96)]


def on_the_left(boxes):
    return boxes_centred_in(boxes, LEFT, (160, 96))


def test_a_frame_that_was_checked_within_an_area_stays_open_however_the_area_goes(project, truth):
    first = project.areas.add(0, LEFT)
    project.commit(0, on_the_left(truth[0]))
    second = project.areas.add(0, (0, 0, 32, 96))
    project.areas.remove(first)
    project.areas.remove(second)
    assert (project.state(0), project.checked_regions(0)) == ("draft", [LEFT])


def test_the_area_of_a_sequence_outlives_the_file_that_it_was_drawn_in(tmp_path, folder, truth):
    with Project.create(tmp_path / "p", folder, ordered=True) as project:
        project.areas.add(0, LEFT, scope="sequence")
        project.commit(2, on_the_left(truth[2]))
    (folder / "000.png").unlink()
    with pytest.warns(UserWarning, match="set aside"), Project.open(tmp_path / "p") as project:
        assert [len(project.areas.of(frame)) for frame in range(5)] == [1] * 5


def test_counting_regions_are_areas_and_hold_for_the_hotspot_and_events(tmp_path):
    layout = Layout(axes="TYX", pixel_um=20)
    with Project.create(tmp_path / "p", scenes(3)[0], layout=layout) as project:
        for frame in range(3):
            project.commit(frame, [Box(x, 9, x + 9, 18, track=x) for x in (9, 100, 120, 140)])
        project.counts.set_regions([LEFT_OUTLINE])
        assert [area.scope for area in project.areas.of(1)] == ["all"]
        assert (project.counts.total().value, project.hotspot(0).count, len(project.tracks.events())) == (
            3,
            1,
            1,
        )
        project.counts.set_regions([])
        assert (project.counts.regions, project.counts.total().value) == ([], 12)


def test_an_audit_lapses_when_an_unchecked_image_is_replaced(trained, folder):
    trained.audit.start(0)
    trained.close()
    Image.fromarray(scene(50, count=12)[0]).save(folder / "005.png")
    with Project.open(trained.path) as project:
        assert project.audit.result() is None
        assert project.counts.total().value == 5 * 4 + 12


def test_replacing_the_file_of_a_second_channel_is_noticed(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("B02_s1_w1", "B02_s1_w2", "B02_s2_w1", "B02_s2_w2"):
        tifffile.imwrite(tmp_path / "images" / f"{name}.tif", scene(int(name[5]))[0])
    with Project.create(tmp_path / "p", tmp_path / "images") as project:
        project.commit(0, scene(1)[1])
    tifffile.imwrite(tmp_path / "images" / "B02_s1_w2.tif", scene(9)[0])
    with pytest.warns(UserWarning, match="changed"), Project.open(tmp_path / "p") as project:
        assert project.checked_frames() == []


def test_typed_conditions_follow_their_pictures_when_files_are_renumbered(project, folder):
    project.counts.wells.set_conditions({"000.png": "control", "001.png": "drug"})
    project.close()
    for number in reversed(range(6)):
        (folder / f"{number:03}.png").rename(folder / f"{number + 1:03}.png")
    with Project.open(project.path) as renamed:
        assert renamed.counts.wells.listed()[:3] == [
            ("001.png", "control"),
            ("002.png", "drug"),
            ("003.png", "all"),
        ]


def test_an_object_boxed_in_two_classes_counts_once_after_their_merge(project, truth):
    project.commit(0, [*truth[0], replace(truth[0][0], label="mitotic")])
    project.classes.merge("mitotic", "object")
    assert project.boxes(0) == truth[0]


def test_classes_of_a_borrowed_model_are_not_merged_before_it_can_learn_them_as_one(tmp_path):
    images, truth = scenes(2, rings=3)
    with Project.create(tmp_path / "p", images, ordered=False, detector="hough") as project:
        project.commit(0, truth[0])
        project.export_model(model := tmp_path / "model.safetensors")
    with Project.create(tmp_path / "q", images, ordered=False, start_from=model) as other:
        with pytest.raises(ActiveLocError, match="Check a frame"):
            other.classes.merge("ring", "object")
        other.commit(0, truth[0])
        other.classes.merge("ring", "object")
        assert other.counts.total().value == 14


def test_one_stray_box_does_not_make_classes_nest_but_the_user_can(project, truth):
    mitotic = replace(truth[0][0], label="mitotic")
    project.commit(0, [*truth[0], mitotic])
    assert (project.classes.nest("mitotic", "object"), project.counts.results().index.value) == (False, 1 / 5)
    project.classes.set_nesting("mitotic", "object", True)
    assert project.counts.results().index.value == 1 / 4


def test_there_is_an_index_only_where_one_is_meant(project, truth):
    project.commit(0, [*truth[0][:3], replace(truth[0][3], label="car")])
    project.commit(1, [truth[1][0], replace(truth[1][1], label="car")])
    assert project.counts.index is None
    project.counts.set_index("car", ["car", "object"])
    results = project.counts.results()
    assert results.conditions[0].index.value == pytest.approx(2 / 6)
    project.classes.rename("car", "mitotic")
    project.counts.set_index([], [])
    assert project.counts.index is None


def test_boxes_over_a_regions_edge_survive_a_round_trip(project, tmp_path):
    boxes = [Box(50, 10, 70, 30), Box(10, 10, 30, 30)]
    project.commit(0, boxes, region=LEFT)
    project.export(tmp_path / "set", "yolo")
    project.import_boxes(tmp_path / "set", "complete")
    assert project.boxes(0) == boxes


def test_pictures_of_predicted_frames_leave_out_what_is_ignored(trained, tmp_path):
    trained.areas.add(0, (96, 0, 160, 96), ignore=True, scope="all")
    trained.predict()
    trained.export(tmp_path / "set", "coco", predictions=True)
    files = [json.loads(file.read_text()) for file in (tmp_path / "set").rglob("*.json")]
    assert [image["width"] for each in files for image in each.get("images", [])] == [96] * 6


def test_flat_boxes_that_are_imported_into_a_stack_get_their_depth(tmp_path):
    sample = synthetic_stacks(2, shape=(16, 96, 96))
    edges = sample.boxes[0][0].edges
    with Project.create(tmp_path / "p", sample.images, layout=Layout(axes="PZYX", z="volume")) as project:
        drawn = project.add(0, Box(*edges))
        project.undo()
        (tmp_path / "flat.csv").write_text("frame,x_min,y_min,x_max,y_max\n0,{},{},{},{}".format(*edges))
        project.import_boxes(tmp_path / "flat.csv")
        assert project.boxes(0)[0].z_extent == drawn.z_extent != (0, 16)


def test_another_tools_predictions_are_counted(project, truth):
    project.import_boxes(Imported(dict(enumerate(truth))), "predictions")
    assert [(row.objects, row.status) for row in project.counts.table()] == [(4, "predicted")] * 6
    assert project.counts.total() == (24, 0, np.inf)


def test_another_experiment_keeps_the_areas_of_all_frames_and_a_threshold_set_by_hand(trained, tmp_path):
    trained.counts.set_regions([LEFT_OUTLINE])
    trained.set_threshold(0.123)
    images = saved(tmp_path / "next week", scenes(2)[0])
    with open_experiment(trained, images, tmp_path / "results") as other:
        assert np.array_equal(other.counts.regions, [LEFT_OUTLINE])
        assert other.judge().threshold == 0.123
