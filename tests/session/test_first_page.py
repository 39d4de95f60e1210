"""What the first page shows of the chosen images, and what it starts."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import saved, scene, scenes

from napari_activeloc import Project
from napari_activeloc.core.costs import STUDY
from napari_activeloc.core.progress import silent
from napari_activeloc.images import Layout, format_interval, open_frames, parse_interval
from napari_activeloc.images.crowding import easy_frame
from napari_activeloc.images.look import looks_like_a_movie
from napari_activeloc.learning.effort import looking_time
from napari_activeloc.session.recent import RecentProjects


def write_files(folder, names):
    folder.mkdir()
    for name in names:
        Image.fromarray(scenes(1)[0][0]).save(folder / name)
    return folder


def choose(host, path):
    host.dock.opener.open(path)
    host.settle()
    return host.dock.opener


def start(host):
    host.dock.opener.start()
    host.settle()
    return host.dock.project


def test_a_plate_is_described_with_what_is_missing_and_passed_over(host, tmp_path, caplog):
    names = [f"p_{well}_s{site}_w{n}.tif" for well in ("B02", "B03") for site in (1, 2) for n in (1, 2)]
    opener = choose(host, write_files(tmp_path / "plate", [*names[:-1], "p_B02_s1_w1_masks.png"]))
    picture, understood, remarks, *_ = opener.preview
    assert (picture.size, understood) == ((160, 96), "2 wells × 2 sites, 2 channels")
    missing, passed_over = remarks.splitlines()
    assert missing.startswith("1 channel file is missing: w2 beside p_B03_s2_w1.tif. The detector leaves")
    assert "p_B02_s1_w1_masks.png" in passed_over
    path = start(host).path
    assert host.said[-1] == missing
    caplog.clear()
    Project.open(path, read_only=True).close()
    assert missing in caplog.text


def test_names_are_corrected_one_part_at_a_time(host, tmp_path):
    names = [f"run-{row}-7-{time}.png" for row in (2, 3) for time in (1, 2, 3)]
    opener = choose(host, write_files(tmp_path / "run", names))
    roles = [part.role for part in opener.chosen.frames.name_parts]
    for part, role in enumerate(["name", "row", "column", "time"]):
        roles[part] = role
        opener.change_layout(names=tuple(roles))
        host.settle()
        assert [part.role for part in opener.chosen.frames.name_parts] == roles
    assert opener.preview.understood == "2 wells × 3 time points"
    assert start(host).frames.place(3).well == "C07"


def test_start_waits_for_corrections_and_keeps_them_all(host, folder):
    opener = choose(host, folder)
    opener.change_layout(ordered=True)
    opener.change_layout(interval_s=parse_interval("45 min"))
    assert start(host).frames.info(1).time_s == 2700


def test_a_correction_that_is_refused_is_dropped_and_starts_nothing(host, tmp_path):
    tifffile.imwrite(tmp_path / "s.tif", scenes(5)[0])
    opener = choose(host, tmp_path / "s.tif")
    opener.change_layout(axes="TZCYX")
    assert start(host) is None
    opener.change_layout(pixel_um=2)
    assert start(host).frames.info(0).pixel_um == (2, 2)


@pytest.mark.parametrize(("correction", "count"), [({}, 1), ({"z": "planes"}, 5), ({"axes": "TYX"}, 5)])
def test_a_z_stack_is_one_frame_unless_the_user_says_otherwise(host, tmp_path, correction, count):
    stack = np.zeros((5, 96, 160), np.uint8)
    stack[2] = scenes(1)[0][0]
    tifffile.imwrite(tmp_path / "s.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    opener = choose(host, tmp_path / "s.tif")
    assert np.ptp(opener.preview.picture) > 100
    opener.change_layout(**correction)
    host.settle()
    assert len(opener.chosen.frames) == count
    assert (opener.chosen.layout.z == "volume") == (count == 1)


def test_a_video_is_asked_for_its_real_interval(host, tmp_path):
    first, *rest = map(Image.fromarray, scenes(3)[0])
    first.save(tmp_path / "movie.gif", save_all=True, append_images=rest, duration=140)
    opener = choose(host, tmp_path / "movie.gif")
    assert "time-lapse" in opener.hint
    opener.change_layout(interval_s=600)
    host.settle()
    assert "time-lapse" not in opener.hint


@pytest.mark.parametrize(
    ("seconds", "text"), [(2700, "45 min"), (7200, "2 h"), (90, "90 s"), (0.04, "0.04 s")]
)
def test_an_interval_is_shown_as_one_would_type_it(seconds, text):
    assert (format_interval(seconds), parse_interval(text)) == (text, seconds)


def test_last_weeks_project_is_offered_and_lends_its_model(host, trained, tmp_path):
    host.open(trained)
    host.dock.close_project()
    next_week = RecentProjects(host.dock.tasks)
    opener = choose(host, saved(tmp_path / "new", scenes(6)[0][4:]))
    assert next_week.paths == [trained.path]
    opener.model = next_week.paths[0]
    project = start(host)
    assert (project.checked_frames(), len(project.propose(1))) == ([], 4)
    assert host.dock.recent.paths == [project.path, trained.path]


def test_recent_projects_survive_a_damaged_list_and_hide_what_is_gone(host, tmp_path):
    (tmp_path / "user data" / "recent-projects.json").write_text("[1, {")
    (tmp_path / "here.activeloc").touch()
    host.dock.recent.add(tmp_path / "here.activeloc")
    host.dock.recent.add(tmp_path / "gone.activeloc")
    host.settle()
    assert host.dock.recent.paths == [tmp_path / "here.activeloc"]


def test_a_model_whose_images_are_gone_does_not_ask_for_them(host, folder, tmp_path):
    Project.create(tmp_path / "array.activeloc", scenes(1)[0]).close()
    opener = choose(host, folder)
    opener.model = tmp_path / "array.activeloc"
    assert start(host) is None
    assert "whose model you chose" in host.said[-1]
    assert not opener.path.exists()


def test_a_crowded_first_image_gives_way_to_an_easier_one(tmp_path):
    images = [scene(seed, count=12 if seed == 0 else 3)[0] for seed in range(12)]
    with open_frames(saved(tmp_path / "a", images), Layout(ordered=False)) as frames:
        assert easy_frame(frames, silent) != 0
    with open_frames(saved(tmp_path / "b", images[::-1]), Layout(ordered=False)) as frames:
        assert easy_frame(frames, silent) == 0


def test_looking_takes_as_long_as_it_has_taken_the_user():
    assert looking_time([], STUDY) == STUDY.look_s
    assert looking_time([(20 + STUDY.draw_s, 0, 1)] * 2 + [(300, 0, 0)], STUDY) == pytest.approx(20)


def test_frames_of_one_scene_are_told_from_unrelated_images(tmp_path):
    unrelated = scenes(6)[0]
    noise = np.random.default_rng(0).integers(0, 3, (6, *unrelated[0].shape), np.uint8)
    for name, images in {"stills": unrelated, "movie": unrelated[0] // 2 + noise}.items():
        with open_frames(saved(tmp_path / name, images)) as frames:
            assert looks_like_a_movie(frames) == (name == "movie")
