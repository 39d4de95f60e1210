"""Starting from a ready-made model or from another tool's boxes, and one network for all classes."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scenes import mistakes, saved, scenes
from skimage import data

from napari_activeloc import ActiveLocError, Box, Layout, Project
from napari_activeloc.boxes import edges_of, iou
from napari_activeloc.detectors.pretrained import Pretrained
from napari_activeloc.detectors.starters.dark_spots import dark_spots
from napari_activeloc.detectors.starters.vocabulary import matching_classes
from napari_activeloc.formats import write_table
from napari_activeloc.images import open_frames
from napari_activeloc.images.look import look_of
from napari_activeloc.inference.model import Ensemble
from napari_activeloc.project.starters import suggested_starter

needs_torch = pytest.mark.skipif(Pretrained.unavailable() is not None, reason="It needs torch.")
CUP = Box(170, 18, 412, 310)


@pytest.fixture
def photographs(tmp_path):
    return saved(tmp_path / "photographs", [data.coffee(), data.astronaut()])


def stained_field():
    """Pale nuclei on pink, and one dark, ragged clump at (200, 140)."""
    rng = np.random.default_rng(0)
    image = rng.normal((225, 160, 200), 6, (400, 400, 3))
    ys, xs = np.mgrid[:400, :400]
    for x, y in rng.uniform(20, 380, (25, 2)):
        image[np.hypot(xs - x, ys - y) < 15] = (160, 110, 180)
    for x, y in rng.normal((200, 140), (4, 9), (25, 2)):
        image[np.hypot(xs - x, ys - y) < 4] = (70, 30, 100)
    return image.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("People", ["person"]),
        ("tvmonitor", ["tv"]),
        ("potted_plants", ["potted plant"]),
        ("vehicle", ["car", "motorcycle", "bus", "truck"]),
        ("mouse", []),
        ("nucleus", []),
    ],
)
def test_the_users_names_are_matched_with_the_starters(name, classes):
    assert matching_classes(name) == classes


def test_the_images_and_the_names_suggest_a_starter(tmp_path, photographs, folder):
    stained = saved(tmp_path / "stained", [stained_field()])
    with open_frames(photographs) as first, open_frames(stained) as second, open_frames(folder) as third:
        looks = list(map(look_of, (first, second, third)))
    assert [suggested_starter(look, []) for look in looks] == ["everyday", "mitoses", None]
    assert suggested_starter("stained", ["nucleus"]) is None


def test_the_darkest_spot_comes_first():
    assert dark_spots(stained_field())[0] == pytest.approx((200, 140), abs=10)


@needs_torch
def test_everyday_proposes_at_once_and_travels_in_a_model_file(tmp_path, photographs):
    classes = ["cups", "Person", "saucer rim"]
    with Project.create(tmp_path / "p", photographs, classes=classes, start_from="everyday") as project:
        (cup,) = project.propose(0)
        assert (cup.label, mistakes([cup], [CUP])) == ("cups", 0)
        project.commit(0, [cup, Box(80, 90, 480, 390, "saucer rim")])
        assert "Person" in {box.label for box in project.propose(1)}
        assert project.detector_status().proposing == {
            "cups": ("everyday",),
            "Person": ("everyday",),
            "saucer rim": ("hough",),
        }
        project.export_model(tmp_path / "model.safetensors")
    with Project.create(tmp_path / "next", photographs, start_from=tmp_path / "model.safetensors") as project:
        assert cup.edges in [box.edges for box in project.propose(0)]
    with pytest.raises(ActiveLocError, match="knows none of these"):
        Project.create(tmp_path / "other", photographs, classes=["nucleus"], start_from="everyday")
    assert not (tmp_path / "other").exists()


@needs_torch
def test_in_a_video_everyday_teaches_the_forest(tmp_path):
    frames = np.stack([data.coffee()[::2, ::2][:, shift : shift + 280] for shift in (0, 5, 10)])
    with Project.create(
        tmp_path / "p", frames, ordered=True, classes=["cup"], start_from="everyday"
    ) as project:
        assert mistakes(project.propose(0), [Box(*np.divide(CUP.edges, 2))]) == 0
        assert project.detector_status().proposing == {"cup": ("hough",)}


@needs_torch
def test_mitoses_needs_the_pixel_size_and_puts_a_figure_first(tmp_path):
    coarse = np.asarray(Image.fromarray(stained_field()).reduce(2))
    images = saved(tmp_path / "fields", [coarse])
    with pytest.raises(ActiveLocError, match="needs the pixel size"):
        Project.create(tmp_path / "p", images, start_from="mitoses")
    with Project.create(tmp_path / "p", images, layout=Layout(pixel_um=0.5), start_from="mitoses") as project:
        first = project.questions.likeliest(4)[0].box
        assert (first.label, first.width) == ("mitotic", pytest.approx(26))
        assert first.centre == pytest.approx((100, 70), abs=6)
        assert project.questions.search.objects_are_rare()


def test_without_its_download_a_project_goes_on_and_says_so(tmp_path, photographs, offline):
    with Project.create(tmp_path / "p", photographs, classes=["cup"], start_from="everyday") as project:
        assert project.propose(0) == []
        assert any(words in project.detector_status().notice for words in ("Cannot download", "pip install"))
        assert project.boxes_at(0, 290, 150)
        project.commit(0, [replace(CUP, label="cup")])
        assert project.has_model()


@needs_torch
def test_one_click_boxes_a_thing_in_a_photograph(tmp_path, photographs):
    with Project.create(tmp_path / "p", photographs) as project:
        assert (
            iou(
                edges_of(project.boxes_at(0, 345, 250)[:1] + project.boxes_at(0, 290, 70)), edges_of([CUP])
            ).max()
            > 0.6
        )


def test_checked_frames_teach_which_imported_boxes_to_keep_and_what_they_are(tmp_path):
    images, truth = scenes(5, rings=3)
    rows = [
        [f"{frame:03}.png", "object", *box.edges]
        for frame, boxes in enumerate(truth)
        for box in [*boxes, *(Box(x, 86, x + 9, 95) for x in (27, 59, 91))]
    ]
    write_table(tmp_path / "found.csv", ["image", "label", "x_min", "y_min", "x_max", "y_max"], rows)
    with Project.create(
        tmp_path / "p", saved(tmp_path / "images", images), detector="hough", classes=["object", "ring"]
    ) as project:
        project.import_boxes(tmp_path / "found.csv", "predictions")
        assert len(project.propose(4)) == 10
        for frame in range(3):
            project.commit(frame, truth[frame])
        table = project.objects.table(4)
        assert sorted(zip(table.label, table.x_min, strict=True)) == sorted(
            (box.label, box.x_min) for box in truth[4]
        )
        for _ in range(3):
            project.undo()
        assert len(project.objects.table(4)) == 10


@needs_torch
def test_one_network_serves_all_classes_and_keeps_them_when_one_is_added(tmp_path, monkeypatch):
    monkeypatch.setattr("napari_activeloc.learning.class_trainer.network_may_help", lambda *_: True)
    monkeypatch.setattr(
        "napari_activeloc.learning.class_trainer.choose_members",
        lambda _, __, network, *___: Ensemble.of(network),
    )
    images, truth = scenes(5, rings=3)
    with Project.create(tmp_path / "p", images, ordered=False) as project:
        project.commit(0, [box for box in truth[0] if box.label == "object"])
        project.learn()
        for frame in (1, 2):
            project.commit(frame, truth[frame])
        discs, rings = (each.leader.detector for each in project.models().models.values())
        assert discs.shares_model_with(rings)
        proposed = project.propose(4)
        for label in ("object", "ring"):
            assert (
                mistakes(*([box for box in each if box.label == label] for each in (proposed, truth[4]))) <= 1
            )
        project.export_model(tmp_path / "model.safetensors")
    with Project.open(tmp_path / "p", images) as project:
        assert project.propose(4) == proposed
    with Project.create(
        tmp_path / "next", images, ordered=False, classes=["ring"], start_from=tmp_path / "model.safetensors"
    ) as project:
        rings, discs = (each.leader.detector for each in project.models().models.values())
        assert discs.shares_model_with(rings)
        scores = [
            sorted((box.label, round(box.score, 3)) for box in each)
            for each in (project.propose(4), proposed)
        ]
        assert scores[0] == scores[1]


def test_a_project_without_its_cached_examples_proposes_and_learns_alike(tmp_path, folder, truth):
    results = []
    for name in ("here", "elsewhere"):
        with Project.create(tmp_path / name, folder, detector="hough") as project:
            for frame in (0, 1):
                project.commit(frame, truth[frame])
            project.learn()
        (cached,) = (tmp_path / "user cache" / "models").iterdir()
        assert (tmp_path / name).stat().st_size < cached.stat().st_size
        if name == "elsewhere":
            cached.unlink()
        with Project.open(tmp_path / name) as project:
            before = project.detect(project.image(5))
            project.commit(2, truth[2])
            results.append((before, project.detect(project.image(5))))
        shutil.rmtree(tmp_path / "user cache")
    assert results[0] == results[1]
