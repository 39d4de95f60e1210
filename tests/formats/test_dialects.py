"""Files as other tools really write them."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from napari_activeloc import ActiveLocError, Box, Layout, formats
from napari_activeloc.cli import main
from napari_activeloc.formats.common import files
from napari_activeloc.images import open_frames


def edges(found):
    return {frame: [box.edges for box in boxes] for frame, boxes in found.boxes.items()}


def coco(file_name, categories):
    annotation = {"id": 0, "image_id": 0, "category_id": len(categories) - 1, "bbox": [1, 2, 20, 20]}
    listed = [{"id": id, "name": name, "supercategory": above} for id, (name, above) in enumerate(categories)]
    images = [{"id": 0, "file_name": file_name}]
    return json.dumps({"images": images, "categories": listed, "annotations": [annotation]})


@pytest.mark.parametrize(
    "name",
    [
        "images\\0a1b2c3d-field 2.png",
        "/data/upload/3/0a1b2c3d__field%202.png",
        "/data/local-files/?d=set/field%202.png",
        f"field 2_png.rf.{'0a' * 16}.jpg",
    ],
)
def test_names_that_an_upload_changed_still_match(stills, read, name):
    assert list(read(stills("field 1.png", "field 2.png"), "r.json", coco(name, [("cell", "")])).boxes) == [1]


def test_a_category_that_only_heads_others_is_no_class(stills, read):
    text = coco("a.png", [("cells", "none"), ("rare", "cells"), ("dividing", "cells")])
    assert read(stills("a.png"), "r.json", text).classes == ["rare", "dividing"]


def test_classes_that_look_alike_are_one(stills, read):
    rows = "".join(f"{name},1,1,9,9\n" for name in ("round cell", "round\u00a0cell", "round  cell\u200b"))
    assert read(stills("a.png"), "a.csv", f"label,x1,y1,x2,y2\n{rows}").classes == ["round cell"]


@pytest.mark.parametrize(
    ("header", "numbers", "classes"),
    [
        ("label,area", range(3), ["object"]),
        ("label,note", range(30), ["object"]),
        ("label,note", range(2), ["0", "1"]),
        ("label,area", [0, 1] * 15, ["0", "1"]),
        ("label,class", range(30), ["50"]),
    ],
)
def test_numbers_of_objects_are_told_from_numbers_of_classes(stills, read, header, numbers, classes):
    text = f"{header},x,y\n" + "".join(f"{number},50,{5 + row},30\n" for row, number in enumerate(numbers))
    assert read(stills("a.png"), "a.csv", text, point_size=8).classes == classes


@pytest.mark.parametrize(("folder", "lefts"), [("images", [[50], [5]]), ("images/Train", [[5]])])
def test_cvat_subsets_keep_their_own_images(stills, read, tmp_path, folder, lefts):
    stills("Test/0.png", "Train/0.png", folder="images")
    image = '<image name="0.png" subset="{}"><box label="a" xtl="{}" ytl="2" xbr="70" ybr="22"/></image>'
    text = f"<annotations>{image.format('Test', 50)}{image.format('Train', 5)}</annotations>"
    found = read(open_frames(tmp_path / folder), "annotations.xml", text)
    assert [[box.x_min for box in boxes] for boxes in found.boxes.values()] == lefts


@pytest.mark.usefixtures("tracks_compared")
def test_cvats_mot_counts_pixels_from_zero_and_names_its_classes(stills, read, tmp_path):
    frames = stills("dawn.png", "dusk.png", folder="set/img1")
    (tmp_path / "set" / "gt").mkdir()
    (tmp_path / "set" / "gt" / "labels.txt").write_text("cat\ndog\n")
    found = read(frames, "set/gt/gt.txt", "2,7,20,10,80,30,1,2,1.0")
    assert found.boxes == {1: [Box(20, 10, 100, 40, "dog", track=7)]}


def test_cvats_voc_counts_pixels_from_zero(stills, read, tmp_path):
    corners = "<xmin>20</xmin><ymin>10</ymin><xmax>100</xmax><ymax>40</ymax>"
    text = f"<annotation><object><name>cat</name><bndbox>{corners}</bndbox></object></annotation>"
    (tmp_path / "labelmap.txt").write_text("cat:128,0,0::\n")
    assert edges(read(stills("a.png"), "Annotations/a.xml", text)) == {0: [(20, 10, 100, 40)]}


def test_labelme_groups_masks_and_areas_to_ignore(stills, read):
    shapes = [
        {"label": "cat", "group_id": 1, "shape_type": "rectangle", "points": [[10, 10], [20, 20]]},
        {"label": "cat", "group_id": 1, "shape_type": "rectangle", "points": [[30, 15], [40, 25]]},
        {"label": "nose", "group_id": 1, "shape_type": "point", "points": [[12, 12]]},
        {"label": "dog", "shape_type": "mask", "points": [[50, 50], [59, 54]], "mask": ""},
        {"label": "__ignore__", "shape_type": "rectangle", "points": [[80, 80], [90, 90]]},
    ]
    found = read(stills("a.png"), "a.json", json.dumps({"shapes": shapes}))
    ignored = [Box(80, 80, 90, 90, name, unsure=True) for name in ("cat", "dog")]
    assert found.boxes == {0: [Box(10, 10, 40, 25, "cat"), Box(50, 50, 60, 55, "dog"), *ignored]}
    assert (found.classes, found.drafts) == (["cat", "dog"], set())


@pytest.mark.parametrize(
    ("settings", "key_points"),
    [("", ""), ("kpt_shape: [2, 2]", "0.1 0.1 0.9 0.9"), ("kpt_shape: [2, 3]", "0.1 0.1 2 0.9 0.9 0")],
)
@pytest.mark.parametrize("source", ["set", "set/data.yaml"])
def test_yolo_with_no_names_key_points_and_unlabelled_images(stills, tmp_path, settings, key_points, source):
    frames = stills("train/a.png", "train/b.png", "test/c.png", folder="set/images")
    (tmp_path / "set/labels/train").mkdir(parents=True)
    (tmp_path / "set/labels/train/a.txt").write_text(f"1 0.5 0.5 0.2 0.2 {key_points}\n")
    (tmp_path / "set/data.yaml").write_text(f"train: images/train\nnc: 2\n{settings}\n")
    found = formats.read(tmp_path / source, frames)
    by_name = {frames.name(frame): boxes for frame, boxes in found.boxes.items()}
    assert by_name == {"train/a.png": [Box(80, 40, 120, 60, "class 1")], "train/b.png": []}


def feature(kind, left, top, right, bottom, **properties):
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "geometry": geometry, "properties": {"objectType": kind, **properties}}


@pytest.mark.parametrize("label", [None, "Tumor"])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("width", "regions"), [(200, {}), (120, {0: [(0, 0, 120, 100)]})])
def test_a_qupath_region_says_where_its_cells_were_looked_for(stills, read, label, nested, width, regions):
    cells = [feature("cell", 10, 10, 30, 30), feature("cell", 90, 50, 110, 70)]
    parent = feature("annotation", 0, 0, width, 100, classification=label, childObjects=cells * nested)
    found = read(stills("a.png"), "a.geojson", json.dumps([parent, *cells * (not nested)]))
    assert edges(found) == {0: [(10, 10, 30, 30), (90, 50, 110, 70)]}
    if label:  # a named region is where the objects count, and a plain one only how far they were marked
        assert [(frame, outline[2], ignored) for frame, outline, ignored in found.areas] == [
            (0, (width, 100), False)
        ]
        regions = {}
    assert (found.regions, found.drafts) == (regions, set(regions))


def test_an_annotated_cell_around_its_detected_nucleus_is_an_object(stills, read):
    marks = [feature("annotation", 0, 0, 40, 40, classification="cell"), feature("detection", 10, 10, 20, 20)]
    assert len(read(stills("a.png"), "a.geojson", json.dumps(marks)).boxes[0]) == 2


@pytest.mark.parametrize(
    ("axes", "sizes", "leading", "frame"),
    [
        ("TC", (3, 2), [0, 1], 0),
        ("TC", (3, 2), [2], 2),
        ("CT", (2, 3), [1, 2], 2),
        ("ZT", (2, 3), [1, 2], 5),
        ("TZC", (3, 2, 2), [2, 1, 0], 5),
        ("TZC", (3, 2, 2), [2, 1], 5),
    ],
)
def test_napari_marks_follow_the_images_own_axes(read, axes, sizes, leading, frame):
    frames = open_frames(np.zeros((*sizes, 50, 90), np.uint8), Layout(axes=f"{axes}YX"))
    point = [*leading, 20, 30]
    text = ",".join(f"axis-{axis}" for axis in range(len(point))) + "\n" + ",".join(map(str, point))
    assert edges(formats.from_points([point], frames, 9)) == {frame: [(26, 16, 35, 25)]}
    assert edges(read(frames, "Points.csv", text, point_size=9)) == {frame: [(26, 16, 35, 25)]}


def test_flat_shapes_over_a_stack_are_refused(stack):
    with pytest.raises(ActiveLocError, match="stack's axes"):
        formats.from_shapes([[[1, 1], [1, 9], [9, 9]]], stack("T", 3))


def test_marks_on_any_file_of_a_field_are_on_that_field(stills, read):
    frames = stills(*(f"p_B02_s1_z0{z}_w{channel}.png" for z in (1, 2) for channel in (1, 2)))
    assert list(read(frames, "a.csv", "image,x1,y1,x2,y2\np_B02_s1_z02_w2.png,1,1,9,9").boxes) == [1]


@pytest.mark.parametrize(
    ("name", "start", "box"),
    [
        ("a.csv", "x1,y1,x2,y2\n", "1,1,9,9\n"),
        ("gt.txt", "", "1,1,1,1,9,9\n"),
        ("a.txt", "", "0 0.5 0.5 0.1 0.1\n"),
        ("a.json", '{"annotations": [', '{"bbox": [1, 1, 9, 9]},'),
        ("a.geojson", "[", '{"geometry": null},'),
        ("a.xml", "<annotations>", "<box label='a'/>"),
    ],
)
def test_too_many_boxes_are_refused_before_any_is_parsed(stills, read, monkeypatch, name, start, box):
    monkeypatch.setattr(files, "MAX_BOXES", 10)
    with pytest.raises(ActiveLocError, match=rf"{name} has more boxes than the limit"):
        read(stills("a.png"), name, start + box * 11 + "0 and damaged, if it were ever reached")


def test_the_command_fails_when_nothing_matches_and_names_the_option_it_needs(project, tmp_path):
    def run(content, *options):
        (tmp_path / "b.csv").write_bytes(content)
        return CliRunner().invoke(main, ["import", str(project.path), str(tmp_path / "b.csv"), *options])

    table = f"image,label,x1,y1,x2,y2\n{project.name(0)},Zellkörper,1,1,9,9".encode("cp1252")
    project.close()
    unmatched = run(b"image,x1,y1,x2,y2\nother.png,1,1,9,9")
    assert (unmatched.exit_code, "other.png" in unmatched.output) == (1, True)
    assert "--encoding" in run(table).output
    assert run(table, "--encoding", "windows-1252").exit_code == 0
