import csv
import json
import tempfile
from dataclasses import replace
from math import ceil, floor
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import roifile
import tifffile
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

from napari_activeloc import ActiveLocError, Box, Cancelled, Layout, Project
from napari_activeloc.formats import FORMATS

WRITABLE = [
    name for name, entry in FORMATS.items() if entry.writable and name not in ("labels", "ctc")
]  # masks only
NAMES = ["a/001.png", "b/001.png", "a/001.jpg"]


def pictures(folder):
    for n, name in enumerate(NAMES):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (200, 100), 50 * n).save(folder / name)
    return [folder / name for name in NAMES]


@pytest.fixture
def project(tmp_path):
    with Project.create(tmp_path / "p", pictures(tmp_path / "pictures")) as project:
        yield project


def export(project, name, **options):
    path = project.path.with_name(f"out-{name}{FORMATS[name].suffix}")
    project.export(path, name, **options)
    return path


def label_files(folder):
    return sorted(file.read_text().split() for file in (folder / "labels").rglob("*.txt"))


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@st.composite
def boxes(draw):
    x_min, x_max = sorted(draw(st.sets(st.integers(0, 200), min_size=2, max_size=2)))
    y_min, y_max = sorted(draw(st.sets(st.integers(0, 400), min_size=2, max_size=2)))
    return Box(
        x_min,
        y_min / 4,
        x_max,
        y_max / 4,
        draw(st.sampled_from(["cell", "=1+1", "../细 胞", 'a,"b": <c>', "007"])),
    )


@pytest.mark.parametrize("name", WRITABLE)
@settings(max_examples=5)
@given(st.lists(st.lists(boxes(), max_size=3, unique=True), min_size=3, max_size=3).filter(any))
def test_boxes_survive_two_round_trips(name, truth):
    if name == "voc":  # it holds whole pixels
        truth = [[replace(b, y_min=floor(b.y_min), y_max=ceil(b.y_max)) for b in some] for some in truth]
    with tempfile.TemporaryDirectory() as scratch:
        images, path = pictures(Path(scratch) / "pictures"), None
        for trip in range(3):
            (folder := Path(scratch) / str(trip)).mkdir()
            with Project.create(folder / "p", images) as project:
                if path:
                    assert not project.import_boxes(path, "complete").unmatched
                else:
                    for frame, some in enumerate(truth):
                        project.commit(frame, some)
                assert [set(project.boxes(frame)) for frame in range(3)] == [set(some) for some in truth]
                for frame in range(3):
                    project.commit(frame, project.boxes(frame))
                path = export(project, name)


def test_each_format_has_its_own_coordinates(project):
    project.commit(0, [Box(20, 10, 100, 40)])
    coco = COCO(export(project, "coco"))
    assert [entry["bbox"] for entry in coco.anns.values()] == [[20, 10, 80, 30]]
    assert [(entry["width"], entry["height"]) for entry in coco.imgs.values()] == [(200, 100)]
    assert list(map(float, *label_files(export(project, "yolo")))) == [0, 0.3, 0.25, 0.4, 0.3]
    voc = ElementTree.parse(next(export(project, "voc").rglob("*.xml")))
    assert [voc.findtext(f".//{tag}") for tag in ("width", "xmin", "ymin", "xmax", "ymax")] == [
        "200",
        "21",
        "11",
        "100",
        "40",
    ]
    assert export(project, "mot").read_text().startswith("1,1,21,11,80,30,")
    (roi,) = roifile.roiread(export(project, "imagej"))
    assert (roi.left, roi.top, roi.right, roi.bottom, roi.position) == (20, 10, 100, 40, 1)
    (feature,) = json.loads(export(project, "geojson").read_text())["features"]
    assert {*map(tuple, feature["geometry"]["coordinates"][0])} == {(20, 10), (100, 10), (100, 40), (20, 40)}


def test_exports_stay_inside_the_image(project):
    project.commit(0, [Box(-3, -3, 20, 20), Box(133.3333333, 99, 203, 100.4)])
    assert [entry["bbox"][:2] for entry in COCO(export(project, "coco")).anns.values()] == [
        [0, 0],
        [133.333333, 99],
    ]
    _, x, y, width, height = np.array(label_files(export(project, "yolo")), float).reshape(2, 5).T
    assert min(*(x - width / 2), *(y - height / 2)) >= 0
    assert max(*(x + width / 2), *(y + height / 2)) <= 1


def test_a_yolo_export_is_ready_to_train_on_and_holds_only_finished_frames(project):
    project.commit(0, [Box(1, 1, 9, 9)])
    project.commit(1, [])
    project.add(2, Box(1, 1, 9, 9))
    result = project.export(folder := project.path.with_name("yolo"), "yolo")
    assert list(result.left_out) == ["a/001.jpg"]
    assert list(map(len, label_files(folder))) == [0, 5]
    about = yaml.safe_load((folder / "data.yaml").read_text())
    assert (folder / about["train"]).exists()
    assert about["val"] != about["train"]
    assert {file.stem for file in (folder / "images").rglob("*.*")} == {
        file.stem for file in (folder / "labels").rglob("*.txt")
    }


def test_exporting_again_leaves_nothing_stale_and_deletes_nothing_else(project):
    for frame in range(3):
        project.commit(frame, [Box(1, 1, 9, 9)])
    folder = export(project, "yolo")
    assert len(label_files(folder)) == 3
    (folder / "notes.md").write_text("mine")
    project.undo()
    assert len(label_files(export(project, "yolo"))) == 2
    assert (folder / "notes.md").read_text() == "mine"


@pytest.mark.parametrize("name", WRITABLE)
def test_a_failed_export_leaves_the_last_one_whole(project, name):
    def content():
        return {
            file: file.read_bytes()
            for file in project.path.parent.rglob("*")
            if file.is_file() and file != project.path
        }

    def cancel(fraction):
        if fraction > 0.5:
            raise Cancelled

    project.commit(0, [Box(1, 1, 9, 9)])
    export(project, name)
    before = content()
    project.commit(2, [])
    with pytest.raises(Cancelled):
        export(project, name, progress=cancel)
    assert content() == before


def test_an_export_never_replaces_the_project_or_its_images(project):
    project.commit(0, [])
    for path, name in [
        (project.path, "csv"),
        (project.frames.root / NAMES[0], "csv"),
        (project.frames.root, "yolo"),
    ]:
        with pytest.raises(ActiveLocError):
            project.export(path, name)


def test_classes_keep_their_numbers(project):
    project.classes.add("zebra")
    project.classes.add("ant")
    project.commit(0, [Box(1, 1, 9, 9, "zebra")])
    project.commit(1, [Box(1, 1, 9, 9, "ant")])
    project.close()
    with Project.open(project.path) as reopened:
        reopened.commit(0, [])
        folder = export(reopened, "yolo")
    assert yaml.safe_load((folder / "data.yaml").read_text())["names"] == {0: "zebra", 1: "ant"}
    assert label_files(folder)[1][0] == "1"


def test_tables_give_units_and_keep_formulas_as_text(tmp_path):
    tifffile.imwrite(path := tmp_path / "=cmd.tif", np.zeros((5, 40, 60), np.uint8), photometric="minisblack")
    with Project.create(tmp_path / "p", path, layout=Layout(pixel_um=0.5, interval_s=30)) as project:
        project.commit(2, [Box(10, 10, 30, 20, "@SUM(A1)")])
        (row,) = rows(export(project, "csv"))
    assert (row["image"], row["label"]) == ("'=cmd.tif [t=2]", "'@SUM(A1)")
    assert [row[name] for name in ("time_s", "x_centre_um", "width_um", "height_um")] == [
        "60",
        "10",
        "10",
        "5",
    ]


@pytest.mark.parametrize("name", WRITABLE)
def test_predictions_leave_only_on_request_and_come_back_as_predictions(project, name):
    project.commit(0, [Box(1, 1, 9, 9)])
    (table := project.path.with_name("model.csv")).write_text(
        "image,x_min,y_min,x_max,y_max,score\nb/001.png,5,5,50,50,0.75"
    )
    project.import_boxes(table, "predictions")
    for predictions in (False, True):
        with Project.create(project.path.with_name(f"{predictions}"), project.images.source) as other:
            other.import_boxes(export(project, name, predictions=predictions), "complete")
            assert (other.boxes(1), other.state(1)) == ([], "unseen")
            assert other.predicted(1) == [Box(5, 5, 50, 50, score=0.75)] * predictions
