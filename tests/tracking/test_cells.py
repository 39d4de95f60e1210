"""Cells on a stage: jumps, depths, pages of events, and the numbers and files that leave the project."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile

from napari_activeloc import Box, Layout, Project
from napari_activeloc.core.scan import Outcome
from napari_activeloc.measure.event_pages import missed_share
from napari_activeloc.measure.intervals import poisson
from napari_activeloc.report import save_results
from napari_activeloc.report.event_plot import lineage_plot
from napari_activeloc.sample import synthetic_timelapse
from napari_activeloc.session.track_colours import TrackColours

HOMES = np.array([(40 + 45 * i, 40 + 45 * j) for i in range(5) for j in range(4)])
HOMES += np.random.default_rng(0).integers(-9, 10, HOMES.shape)


def cell(x, y, label="nucleus", **fields):
    return Box(x - 8, y - 8, x + 8, y + 8, label, **fields)


@pytest.fixture
def movie(tmp_path):
    """Makes projects of twelve frames, five minutes apart."""
    pixels = np.random.default_rng(0).integers(0, 99, (12, 230, 320), np.uint8)
    tifffile.imwrite(tmp_path / "movie.tif", pixels, imagej=True, metadata={"axes": "TYX", "finterval": 300})
    projects = []

    def make():
        projects.append(
            Project.create(tmp_path / f"p{len(projects)}", tmp_path / "movie.tif", detector="hough")
        )
        return projects[-1]

    yield make
    for project in projects:
        project.close()


@pytest.fixture
def family(movie):
    """A cell divides in frame 3, and one daughter again in frame 8."""
    project = movie()
    for t in range(12):
        places = (
            [(100, 100)]
            if t < 3
            else [(91, 100), (109, 100)]
            if t < 8
            else [(91, 100), (109, 91), (109, 109)]
        )
        project.commit(t, [cell(*place) for place in places])
    return project


def test_cells_keep_their_numbers_when_the_stage_jumps(movie):
    project = movie()
    for t in range(12):
        project.commit(t, [cell(x + 30 * (t >= 4) + t, y) for x, y in HOMES.tolist()])
    assert len({tuple(box.track for box in project.boxes(t)) for t in range(12)}) == 1


def test_mitoses_at_one_place_are_two_events_across_a_lapse_or_at_two_depths(movie, tmp_path):
    project = movie()
    for t in range(12):
        project.commit(t, [cell(50, 50, "mitotic")] * (t in (1, 2, 5, 6)))
    assert [event[1:3] for event in project.tracks.events()] == [(1, 2), (5, 6)]
    stacks = np.zeros((6, 30, 64, 64), np.uint8)
    with Project.create(
        tmp_path / "z", stacks, layout=Layout(axes="TZYX", z="volume"), detector="hough"
    ) as deep:
        for t, z in enumerate([None, 1, 1, 24, 24, None]):
            deep.commit(t, [cell(30, 30, "mitotic", z_min=z, z_max=z + 4)] if z else [])
        assert [event[1:3] for event in deep.tracks.events()] == [(1, 2), (3, 4)]


def test_a_lineage_gives_the_time_between_divisions(family):
    (cycle,) = family.tracks.cell_cycles()
    assert (cycle.first_frame, cycle.frames, cycle.duration_s) == (3, 5, 1500)
    figure = lineage_plot(family.tracks.lineage().branches(), [cycle])
    assert "25 min" in figure.axes[0].get_title()


def test_an_export_numbers_tracks_from_one_but_keeps_the_users(family, tmp_path):
    for t in (0, 11):
        family.add(t, cell(250, 200, track=2))
    family.export(tmp_path / "tracks.txt", "mot")
    assert sorted({int(line.split(",")[1]) for line in (tmp_path / "tracks.txt").read_text().split()}) == [
        1,
        2,
        3,
        4,
    ]


def test_the_tracking_challenges_folder_holds_the_lineage(family, movie, tmp_path):
    family.export(tmp_path / "01_RES", "ctc")
    listed = (tmp_path / "01_RES" / "res_track.txt").read_text().splitlines()
    assert sorted(line.split()[1:3] for line in listed) == sorted(
        [["0", "2"], ["3", "7"], ["3", "11"], ["8", "11"], ["8", "11"]]
    )
    other = movie()
    other.import_boxes(tmp_path / "01_RES", "complete")
    assert [each.frames for each in other.tracks.cell_cycles()] == [5]


@pytest.mark.parametrize(("name", "format"), [("a.xml", "cvat"), ("a.txt", "mot")])
def test_occlusion_survives_a_round_trip(movie, tmp_path, name, format):
    project, other = movie(), movie()
    for t in range(3):
        project.commit(t, [cell(50, 50, track=7, occluded=t == 1)])
    other.import_boxes(project.export(tmp_path / name, format).path)
    assert [(box.track, box.occluded) for t in range(3) for box in other.boxes(t)] == [
        (7, False),
        (7, True),
        (7, False),
    ]


def test_cvats_keyframes_are_joined_by_straight_lines(movie, tmp_path):
    boxes = "".join(
        f'<box frame="{t}" outside="{int(t == 5)}" xtl="{x}" ytl="0" xbr="{x + 20}" ybr="20"/>'
        for t, x in ((0, 10), (4, 50), (5, 50))
    )
    (tmp_path / "movie.xml").write_text(
        f'<annotations><track id="0" label="car">{boxes}</track></annotations>'
    )
    found = movie().import_boxes(tmp_path / "movie.xml")
    assert [box.x_min for boxes in found.boxes.values() for box in boxes] == [10, 20, 30, 40, 50]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("movie.csv", "y,x,frame,particle\n20,30,0,7\n20,90,1,7\n", {0: 7, 1: 7}),
        ("movie.csv", "time,x,y,track_id\n0,30,20,1\n1,32,20,1\n", {0: 1, 1: 1}),
        ("movie.csv", "Track n°,Slice n°,X,Y\n4,1,30,20\n4,2,32,20\n", {0: 4, 1: 4}),
        ("movie_3.txt", "0 0.5 0.5 0.2 0.2 0.9 7\n", {2: 7}),
    ],
)
def test_other_trackers_files_give_their_frames_and_numbers(movie, tmp_path, name, text, expected):
    (tmp_path / name).write_text(text, encoding="utf-8")
    found = movie().import_boxes(tmp_path / name, point_size=10)
    assert {frame: box.track for frame, (box,) in found.boxes.items()} == expected


def test_pages_ask_the_doubtful_first_and_a_sample_gives_the_rest(movie, tmp_path):
    project = movie()
    rows = [
        f"{t},{x - 8},{y - 8},{x + 8},{y + 8},mitotic,{0.3 if n < 2 else 0.9}"
        for t in range(0, 12, 3)
        for n, (x, y) in enumerate(np.vstack([HOMES, HOMES[:10] + 22]).tolist())
    ]
    (tmp_path / "movie.csv").write_text("\n".join(["frame,x_min,y_min,x_max,y_max,label,score", *rows]))
    project.import_boxes(tmp_path / "movie.csv", "predictions")
    events = project.tracks.events(wait=False)
    ids = {event.id for event in events}
    kinds = []
    while (page := project.event_pages.next(events, 6)).events:
        wrong = {event.id for event in page.events if event.sightings[0].box.score < 0.5}
        kinds.append((page.is_random, len(wrong)))
        project.event_pages.answer(page, wrong, [[event.first_frame] for event in page.events])
        events = project.tracks.events(wait=False)
    assert kinds == [(False, 6), (False, 2), (False, 0)] + [(True, 0)] * 8
    assert {event.id for event in events} < ids
    assert sum(len(project.boxes(t)) for t in range(12)) == 10 + 48
    total = project.event_pages.total(events)
    assert 105 < total.low < total.value == 112


def test_signing_off_knows_the_gaps_that_the_user_did_not_make(movie):
    project = movie()
    for t in (0, 1, 2):
        project.commit(t, [cell(50, 50, track=7)])
    project.add(11, cell(50, 50, track=7))
    assert [len(project.tracks.boxes(t, wait=False)) for t in range(12)] == [1] * 12
    project.tracks.hide(5, 6, 7)
    assert (project.tracks.view(0, wait=False).gaps(0, 11), project.tracks.gaps(0, 11)) == ([(7, 5)], [])


@pytest.mark.parametrize("seed", [0, 1])
def test_mothers_and_daughters_are_linked_through_drift_and_a_jump(tmp_path, seed):
    culture = synthetic_timelapse(seed=seed)
    blank = np.zeros((len(culture.boxes), 600, 800), np.uint8)
    cells = {}
    with Project.create(tmp_path / "p", blank, layout=Layout(axes="TYX"), detector="hough") as project:
        for t, (boxes, ids) in enumerate(zip(culture.boxes, culture.cell_ids, strict=True)):
            shift = np.tile([2 * t + 45 * (t >= 20), t + 25 * (t >= 20)], 2)
            moved = [Box(*(box.edges + shift), box.label) for box in boxes]
            cells |= {(t, box.edges): id for box, id in zip(moved, ids, strict=True)}
            project.commit(t, moved)
        lineage = project.tracks.lineage()
    first, last = {}, {}
    for track, (t, box) in zip(lineage.tracks, lineage.sightings, strict=True):
        last[track] = cells[t, box.edges]
        first.setdefault(track, last[track])
    found = {(last[mother], first[daughter]) for daughter, mother in lineage.mothers.items()}
    true = {(each.mother, daughter) for each in culture.divisions for daughter in each.daughters}
    assert len(found & true) >= 0.95 * max(len(found), len(true))


def test_a_jump_that_only_the_images_show_is_taken_out(tmp_path):
    culture = synthetic_timelapse(frames=1).images[0]
    lefts = [0, 0, 0, 70, 70, 70]
    images = np.array([culture[:300, left : left + 400] for left in lefts])
    with Project.create(tmp_path / "p", images, layout=Layout(axes="TYX"), detector="hough") as project:
        for t, left in enumerate(lefts):
            project.commit(t, [cell(x - left, 100) for x in (130, 200)])
        assert project.boxes(2)[0].track == project.boxes(3)[1].track
        project.predict()
        assert len({tuple(box.track for box in project.boxes(t)) for t in range(6)}) == 1


def test_daughters_are_seen_though_only_mitotic_cells_are_boxed(tmp_path):
    culture = synthetic_timelapse(seed=2)
    with Project.create(
        tmp_path / "p", culture.images, layout=Layout(axes="TYX"), detector="hough"
    ) as project:
        for t, boxes in enumerate(culture.boxes_of("mitotic")):
            project.commit(t, boxes)
        seen = [event.daughters_seen for event in project.tracks.events() if not event.cut_off]
    assert np.mean(seen) > 0.8


def test_a_round_cell_that_does_not_divide_has_no_daughters(tmp_path):
    culture = synthetic_timelapse(frames=1)
    still = culture.images.repeat(5, 0)
    with Project.create(tmp_path / "p", still, layout=Layout(axes="TYX"), detector="hough") as project:
        for t in (1, 2):
            project.commit(t, culture.boxes_of("mitotic")[0])
        assert {event.daughters_seen for event in project.tracks.events()} == {False}


def test_objects_of_unrelated_frames_are_not_linked(movie):
    project = movie()
    rng = np.random.default_rng(0)
    for t in range(4):
        project.commit(t, [cell(*place) for place in rng.uniform(10, (310, 220), (30, 2)).tolist()])
    assert len(project.tracks.view(0, wait=False).tracks) == 4 * 30


def test_a_confirmed_number_stays_when_the_object_is_found_earlier(movie):
    project = movie()
    project.commit(6, [cell(50, 50)])
    (shown,) = project.boxes(6)
    with project.grouped("confirm"):
        project.tracks.keep_numbers(6, [shown])
    project.commit(5, [cell(51, 50), cell(200, 200)])
    assert [box.track for box in project.boxes(5) + project.boxes(6)] == [shown.track, 5001, shown.track]


@pytest.mark.parametrize(("name", "format"), [("a.xml", "cvat"), ("a.txt", "mot")])
def test_keyframes_survive_a_round_trip(movie, tmp_path, name, format):
    project, other = movie(), movie()
    for t, x in ((0, 50), (11, 72)):
        project.add(t, cell(x, 50, track=7))
    project.tracks.accept_frames(0, 11)
    other.import_boxes(project.export(tmp_path / name, format).path)
    assert [other.boxes(t)[0].origin for t in range(12)] == ["imported", *["accepted"] * 10, "imported"]
    if format == "cvat":
        assert (tmp_path / name).read_text().count('keyframe="0"') >= 7


def test_neighbouring_tracks_differ_in_colour_and_keep_it():
    colours = TrackColours()
    boxes = []
    for t in range(9):  # each starts a frame later than the last
        boxes.append(cell(30 * t, 50, track=1000 * t + 1))
        before = [colours.of(range(12), box.track) for box in boxes[:-1]]
        colours.note(range(12), boxes)
        assert [colours.of(range(12), box.track) for box in boxes[:-1]] == before
    assert len({colours.of(range(12), box.track) for box in boxes}) == 9
    colours.note(range(12), [cell(500, 50, track=7)])
    meeting = [boxes[0], cell(10, 50, track=7)]
    colours.note(range(12), meeting)
    assert len({colours.of(range(12), box.track) for box in meeting}) == 2


def test_a_frame_is_still_stored_after_a_failed_part_of_a_group(movie):
    project = movie()
    with project.grouped("outer"):
        with pytest.raises(ZeroDivisionError), project.grouped("inner"):
            project.add(3, cell(50, 50)).width / 0
        project.add(0, cell(50, 50))
    project.add(3, cell(90, 90))
    project.close()
    with Project.open(project.path) as again:
        assert again.boxes(3) == [cell(90, 90)]


def test_signing_off_keeps_the_numbers_of_frames_that_were_checked_before(movie):
    project = movie()
    for t in (0, 1, 2, 4):
        project.commit(t, [cell(50, 50)])
    project.commit(3, [])
    project.tracks.accept_frames(0, 4)
    assert {box.track for t in range(5) for box in project._store.work(t).boxes} == {1}


def test_a_box_drawn_in_a_gap_joins_its_track_and_leaves_the_one_in_front(movie):
    project = movie()
    for t in (0, 4):
        project.commit(t, [cell(50, 50, track=1), cell(53, 50, track=2)])
    project.tracks.hide(2, 2, 2)
    project.tracks.fill_gap(2, 2, cell(51, 50))
    boxes = project.tracks.boxes(2, wait=False)
    assert sorted((box.track, round(box.centre[0])) for box in boxes) == [(1, 50), (2, 51)]


@pytest.fixture
def sampled(tmp_path):
    """Two checked frames, predictions in the rest, and a random page with one wrong event among four."""
    culture = synthetic_timelapse(frames=14, shape=(240, 320))
    layout = Layout(axes="TYX", interval_s=600)
    with Project.create(
        tmp_path / "p", culture.images, classes=["dividing"], layout=layout, detector="hough"
    ) as project:
        truth = [
            [replace(box, label="dividing") for box in boxes] for boxes in culture.boxes_of("interphase")
        ]
        for t in (0, 7):
            project.commit(t, truth[t])
        project.predict()
        page = project.event_pages.next(project.tracks.events(), 4)._replace(is_random=True)
        project.event_pages.answer(page, [page.events[0].id], [[event.last_frame] for event in page.events])
        yield project, truth


def test_saving_the_results_keeps_the_reviewed_events(sampled, tmp_path):
    project, _ = sampled
    events = project.tracks.events(wait=False)
    total = project.event_pages.total(events)
    project.counts.predict_rest()
    save_results(project, tmp_path / "results")
    project.export(tmp_path / "boxes.csv", predictions=True)
    assert project.tracks.events() == events
    assert total.low is not None
    assert project.event_pages.total(events) == total
    assert not project.outdated_frames()


def test_reviewed_events_stay_through_reopening_looking_and_detecting(sampled, tmp_path):
    project, _ = sampled
    images = project.images.source
    while (page := project.event_pages.next(project.tracks.events(), 6)).events:
        project.event_pages.answer(page, [], [range(14)] * len(page.events))
    before = project.counts.results()
    project.close()
    with Project.open(tmp_path / "p", images) as reopened:
        for frame in (0, 3):
            reopened.propose(frame)
        reopened.next_frame()
        reopened.predict()
        after = reopened.counts.results()
    assert before.events
    assert (after.events, after.totals) == (before.events, before.totals)


def test_the_results_give_the_number_of_divisions(sampled, tmp_path):
    project, _ = sampled
    total = project.event_pages.total(project.tracks.events())
    assert save_results(project, tmp_path / "out").events == {"dividing": total}
    assert f"there are {total:.0f} divisions" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert (
        len((tmp_path / "out/events.csv").read_text("utf-8").splitlines()) == len(project.tracks.events()) + 1
    )


def test_the_rate_is_corrected_by_the_reviewed_events(sampled):
    project, _ = sampled
    events = project.tracks.events()
    total = project.event_pages.total(events)
    ended = sum(event.last_frame < 13 for event in events)
    rate = project.counts.results().wells[0].values["divisions per hour"].scaled(13 / 6)
    assert total.value < len(events)
    assert rate.value == pytest.approx(ended * total.value / len(events))
    assert rate.below > poisson(ended).below * total.value / len(events)


def test_a_sample_does_not_stand_for_renewed_predictions(sampled):
    project, truth = sampled
    project.commit(13, truth[13])
    assert project.outdated_frames()
    project.predict()
    assert not project.event_pages.is_begun()


def test_a_young_models_few_misses_widen_the_number_but_do_not_multiply_it():
    middle, high = missed_share([Outcome(2, 0, 3)])
    assert 0.05 < middle < 0.2 < 0.8 < high
    assert missed_share([Outcome(50, 5, 50)] * 6)[0] == pytest.approx(0.5, abs=0.02)


def test_after_one_checked_frame_more_are_asked_for_before_a_review(tmp_path):
    culture = synthetic_timelapse(frames=14, shape=(240, 320))
    with Project.create(
        tmp_path / "p", culture.images, layout=Layout(axes="TYX"), detector="hough"
    ) as project:
        for frames, is_too_few in (([0], True), ([3, 6, 9, 13], False)):
            for t in frames:
                project.commit(t, culture.boxes_of("interphase")[t])
            project.predict()
            assert project.event_pages.may_miss_many(project.tracks.events()) == is_too_few
