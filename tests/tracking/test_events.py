"""Events, divisions and lineages."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from napari_activeloc import ActiveLocError, Box, Layout, Project
from napari_activeloc.formats import Imported
from napari_activeloc.sample import MITOTIC, synthetic_timelapse

CELL = Box(20, 20, 34, 34, MITOTIC)


def spans(project):
    return [event[1:3] for event in project.tracks.events()]


def divide(project, label):
    """One object in frames 1 and 2, and two in frames 3 and 4."""
    for frame, xs in enumerate([[], [50], [50], [41, 59], [38, 62], []]):
        project.commit(frame, [Box(x, 50, x + 20, 70, label) for x in xs])


def test_the_samples_divisions_count_once_each(tmp_path):
    movie = synthetic_timelapse(20, (240, 320))
    with Project.create(tmp_path / "p", movie.images, layout=Layout(interval_s=60)) as project:
        for frame, boxes in enumerate(movie.boxes):
            project.commit(frame, boxes)
        events = project.tracks.events(MITOTIC)
        assert sorted(event[1:3] for event in events) == sorted(division[:2] for division in movie.divisions)
        assert all(event.duration_s == 60 * (event.frames - 1) for event in events)


def test_objects_divide_only_where_the_name_or_the_user_says_so(blank):
    divide(blank, "person")
    assert spans(blank) == [(1, 4), (3, 4)]
    assert not blank.tracks.lineage().mothers
    for change in (
        lambda: blank.tracks.set_divides("person", True),
        lambda: blank.classes.rename("person", "Cells"),
    ):
        change()
        lineage = blank.tracks.lineage()
        assert list(lineage.mothers.values()) == [lineage.tracks[0]] * 2
        assert [(event[1:3], event.daughters_seen) for event in lineage.events] == [((1, 4), True)]
        blank.undo()


@pytest.mark.parametrize("name", ["lineage.geff", "boxes.csv"])
def test_a_lineage_survives_a_round_trip_into_a_class_that_does_not_divide_by_itself(blank, tmp_path, name):
    divide(blank, "blob")
    blank.tracks.set_divides("blob", True)
    blank.export(tmp_path / name)
    while blank.undo():
        pass
    blank.import_boxes(tmp_path / name, "complete")
    assert len(blank.tracks.lineage().mothers) == 2
    assert spans(blank) == [(1, 4)]


@pytest.mark.parametrize("numbered", [False, True])
def test_links_can_be_split_joined_and_deleted_and_reach_mot_files(blank, tmp_path, numbered):
    for frame in range(12):
        track = 1 + (frame > 9) if numbered else None
        blank.commit(frame, [Box(frame - 2, 5, frame + 20, 25, track=track)] * (frame < 4 or frame > 9))
    assert spans(blank) == [(0, 3), (10, 11)]
    blank.tracks.join(*blank.tracks.events())
    assert spans(blank) == [(0, 11)]
    blank.tracks.split(blank.tracks.events()[0], 2)
    box = blank.boxes(2)[0]
    blank.replace(2, box, replace(box, y_max=27))
    assert spans(blank) == [(0, 1), (2, 11)]
    blank.export(tmp_path / "gt.txt", "mot")
    assert np.loadtxt(tmp_path / "gt.txt", delimiter=",")[:, 1].tolist() == [1, 1, 2, 2, 2, 2]
    blank.tracks.unlink(blank.tracks.events()[0])
    assert spans(blank) == [(0, 0), (1, 1), (2, 11)]
    blank.undo()
    assert spans(blank) == [(0, 1), (2, 11)]


def test_durations_have_bounds_and_a_status_claims_no_more_than_was_checked(blank, tmp_path):
    for frame in (0, 1, 2, 9, 10, 11, 19, 20, 21, 22):
        blank.commit(frame, [CELL] * (frame in (0, 1, 10, 20, 21, 22)))
    blank.tracks.export_events(tmp_path / "events.csv")
    with (tmp_path / "events.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["id"], row["duration"], row["status"]) for row in csv.DictReader(file)]
    assert rows == [
        ("E0-1", "at least 60 s", "checked"),
        ("E10-3", "under 2 min", "checked"),
        ("E20-4", "2 to 4 min", "incomplete"),
    ]
    assert [(event.start_s, event.cut_off) for event in blank.tracks.events()][:2] == [
        (0, True),
        (600, False),
    ]


def test_an_event_is_accepted_moved_and_rejected(blank):
    blank.import_boxes(Imported({t: [replace(CELL, score=0.9)] for t in (5, 6, 7)}, [MITOTIC]), "predictions")
    blank.tracks.accept_event(blank.tracks.events()[0])
    assert [len(blank.boxes(frame)) for frame in range(4, 9)] == [0, 1, 1, 1, 0]
    blank.tracks.move_event(blank.tracks.events()[0], 6, 9)
    assert spans(blank) == [(6, 9)]
    with pytest.raises(ActiveLocError, match="at least one"):
        blank.tracks.move_event(blank.tracks.events()[0], 20, 30)
    blank.tracks.reject_event(blank.tracks.events()[0])
    assert spans(blank) == []
    assert [len(blank.rejected(frame)) for frame in range(4, 11)] == [0, 1, 1, 1, 1, 1, 0]


def test_a_cell_that_leaves_an_event_goes_back_to_its_other_class(blank):
    for frame in range(6):
        blank.commit(frame, [replace(CELL, label=MITOTIC if frame in (2, 3) else "interphase")])
    blank.tracks.move_event(blank.tracks.events(MITOTIC)[0], 3, 4)
    assert [[box.label[0] for box in blank.boxes(frame)] for frame in range(6)] == [*map(list, "iiimmi")]


def test_one_mitosis_in_several_planes_is_one_event(tmp_path):
    with Project.create(
        tmp_path / "p", np.zeros((5, 4, 64, 64), np.uint8), layout=Layout(axes="TZYX")
    ) as project:
        for frame in range(len(project)):
            project.commit(frame, [CELL] * (1 <= project.frames.position(frame)["T"] <= 3))
        assert [event.frames for event in project.tracks.events()] == [3]


def test_times_come_from_file_names(tmp_path):
    times = [0, 1, 2, 3, 7, 8, 9]
    (tmp_path / "images").mkdir()
    for time in times:
        Image.new("L", (64, 64), time).save(tmp_path / "images" / f"t{time:03}.png")
    with Project.create(
        tmp_path / "p", tmp_path / "images", ordered=True, layout=Layout(interval_s=60)
    ) as project:
        for frame, time in enumerate(times):
            project.commit(frame, [CELL] * (2 <= time <= 8))
        assert [(event.duration_s, event.longest_s) for event in project.tracks.events()] == [(360, 480)]
