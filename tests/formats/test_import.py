import json
import random
from dataclasses import replace

import numpy as np
import pytest
import roifile
import tifffile
from PIL import Image

from napari_activeloc import ActiveLocError, Box, Project
from napari_activeloc.formats import from_shapes

CELL = Box(20, 10, 100, 40, "cell")
SAMPLES = {
    "boxes.csv": "image,label,x_min,y_min,x_max,y_max\nb.png,cell,20,10,100,40\n",
    "coco.json": json.dumps(
        {
            "images": [{"id": 7, "file_name": "train/b.png", "width": 200, "height": 100}],
            "categories": [{"id": 3, "name": "cell"}],
            "annotations": [{"id": 1, "image_id": 7, "category_id": 3, "bbox": [20, 10, 80, 30]}],
        }
    ),
    "b.xml": "<annotation><filename>b.png</filename><object><name>cell</name>"
    "<part><name>eye</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></part>"
    "<bndbox><xmin>21</xmin><ymin>11</ymin><xmax>100</xmax><ymax>40</ymax></bndbox></object></annotation>",
    "b.txt": "0 0.3 0.25 0.4 0.3\n",
    "gt.txt": "2,5,21,11,80,30,1,-1,-1,-1\n",
    "cvat.xml": '<annotations><image id="0" name="b.png" width="200" height="100">'
    '<box label="cell" xtl="20" ytl="10" xbr="100" ybr="40"/></image></annotations>',
    "b.json": json.dumps(
        {
            "imagePath": "..\\b.png",
            "shapes": [{"label": "cell", "shape_type": "rectangle", "points": [[100, 40], [20, 10]]}],
        }
    ),
    "b.geojson": json.dumps(
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[20, 25], [60, 10], [100, 25], [60, 40], [20, 25]]],
            },
            "properties": {"classification": {"name": "cell"}},
        }
    ),
    "shapes.csv": "index,shape-type,vertex-index,axis-0,axis-1,axis-2\n"
    "0,rectangle,0,1,9.5,19.5\n0,rectangle,1,1,9.5,99.5\n0,rectangle,2,1,39.5,99.5\n0,rectangle,3,1,39.5,19.5\n",
}
COUNTER = (
    "<CellCounter_Marker_File><Image_Properties><Image_Filename>b.png</Image_Filename></Image_Properties>"
    "<Marker_Data><Marker_Type><Type>1</Type><Name>cell</Name><Marker><MarkerX>30</MarkerX><MarkerY>20</MarkerY>"
    "<MarkerZ>1</MarkerZ></Marker></Marker_Type></Marker_Data></CellCounter_Marker_File>"
)


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "pictures").mkdir()
    for n, name in enumerate(["a.png", "b.png", "Größe.png"]):
        Image.new("L", (200, 100), n).save(folder / name)
    with Project.create(tmp_path / "p", folder) as project:
        yield project


def take(project, name, content, *args, **options):
    (path := project.path.with_name(name)).write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return project.import_boxes(path, *args, **options)


def untracked(project):
    return [[replace(box, track=None) for box in project.boxes(frame)] for frame in range(3)]


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_gives_the_same_box(project, name):
    take(project, name, SAMPLES[name], label="cell")
    assert untracked(project) == [[], [CELL], []]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "Image;Label;X Min;Y Min;X Max;Y Max\r\nGröße.png;Zelle ä;20,5;10;100;40\r\n;;;;;\r\n",
        'sep=,\nMy boxes\n\nFILENAME,CLASS,XMIN,YMIN,XMAX,YMAX\n\n größe.PNG ,Zelle ä,"20,5",1E1,100.0,40\n',
        "file\tlabel\tleft\ttop\twidth\theight\nC:\\data\\Größe.png\tZelle ä\t20.5\t10\t79.5\t30",
    ],
)
def test_tables_as_excel_saves_them(project, text, encoding):
    take(project, "table.csv", text.encode(encoding))
    assert project.boxes(2) == [Box(20.5, 10, 100, 40, "Zelle ä")]


def test_typed_classes_match_in_any_case_and_a_title_hides_no_row(project):
    project.classes.add("cell")
    take(project, "table.csv", "image,label,x1,y1,x2,y2\na.png,CELL,20,10,100,40")
    take(project, "gt.txt", "My tracks\n\n\uff12,5,21,11,80,30,1,-1,-1,-1\n3,5,21,11,80,30,1,-1,-1,-1")
    assert untracked(project) == [[CELL]] * 3


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.png;1;1;1,234;9", "decimals or thousands"),
        ("a.png;1;1;9;9\nb.png;1;1;nine;9", "line 3"),
        ("a.png;9;1;1;9", "x_min < x_max"),
        ("a.png;0.1;0.1;0.5;0.5", "fractions"),
    ],
)
def test_an_unclear_table_imports_nothing(project, rows, cause):
    with pytest.raises(ActiveLocError, match=cause):
        take(project, "table.csv", f"image;x_min;y_min;x_max;y_max\n{rows}")
    assert project.last_change() is None


def test_the_user_says_what_the_boxes_are_and_can_undo(project):
    text = SAMPLES["boxes.csv"] + "gone.png,cell,1,1,5,5\n"
    for treat_as, state, proposed in [
        ("partial", "draft", []),
        ("complete", "checked", []),
        ("predictions", "unseen", [CELL]),
    ]:
        assert take(project, "boxes.csv", text, treat_as).unmatched == ["gone.png"]
        assert (project.state(1), project.predicted(1), project.state(0)) == (state, proposed, "unseen")
        project.undo()
        assert (project.boxes(1), project.classes.names) == ([], ["object"])


def test_points_get_boxes_of_the_size_given(project):
    with pytest.raises(ActiveLocError, match="point size"):
        take(project, "counter.xml", COUNTER)
    take(project, "counter.xml", COUNTER, point_size=9)
    take(project, "points.csv", "index,axis-0,axis-1,axis-2\n0,0,20,30\n", point_size=9)
    assert project.boxes(0) == project.boxes(1) == [Box(26, 16, 35, 25, "cell")]


def test_imagej_positions_count_through_channels_and_planes(tmp_path):
    tifffile.imwrite(
        stack := tmp_path / "s.tif",
        np.zeros((4, 3, 2, 50, 120), np.uint8),
        imagej=True,
        metadata={"axes": "TZCYX"},
    )
    shape = {"roitype": roifile.ROI_TYPE.OVAL, "left": 20, "top": 10, "right": 100, "bottom": 40}
    rois = [
        roifile.ImagejRoi(name="a", t_position=3, z_position=2, c_position=1, **shape),
        roifile.ImagejRoi(name="b", position=4, **shape),
    ]
    roifile.roiwrite(tmp_path / "RoiSet.zip", rois)
    with Project.create(tmp_path / "p", stack) as project:
        assert project.import_boxes(tmp_path / "RoiSet.zip", label="cell").boxes == {1: [CELL], 7: [CELL]}


def test_other_shapes_give_their_enclosing_box_and_stray_clicks_none(project):
    diamond = [[0, 20, 10], [0, 10, 20], [0, 20, 30], [0, 30, 20]]
    speck = [[0, 5, 5], [0, 5, 5.2], [0, 5.2, 5.2], [0, 5.2, 5]]
    found = from_shapes([diamond, diamond, speck], project.frames, ["rectangle", "ellipse", "rectangle"])
    assert [box.width for box in found.boxes[0]] == pytest.approx([20, 200**0.5])
    assert len(found.skipped) == 1


BOMB = '<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><annotation>&b;</annotation>'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(
            (name, text[: len(text) * 9 // 10])
            for name, text in SAMPLES.items()
            if not name.endswith((".txt", "shapes.csv"))
        ),
        ("empty.csv", ""),
        ("picture.json", b"\x89PNG\r\n\x1a\n\0\0"),
        ("other.json", '{"a": 1}'),
        ("deep.json", '{"annotations":' + "[" * 100_000),
        ("deep.xml", "<annotation>" + "<a>" * 1000),
        ("bomb.xml", BOMB),
        ("cut.zip", b"PK\3\4\0\0"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_named(project, name, content):
    with pytest.raises(ActiveLocError, match=name):
        take(project, name, content)


def test_a_file_past_the_limit_is_refused_unread(project):
    with (path := project.path.with_name("huge.csv")).open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(ActiveLocError, match="limit"):
        project.import_boxes(path)
    path.unlink()


@pytest.mark.parametrize("name", [*SAMPLES, "counter.xml", "RoiSet.zip"])
def test_mutated_files_import_or_are_refused_cleanly(project, name):
    project.commit(1, [CELL])
    project.export(rois := project.path.with_name("ours.zip"))
    data = rois.read_bytes() if name == "RoiSet.zip" else SAMPLES.get(name, COUNTER).encode()
    rng, refused = random.Random(0), 0
    for _ in range(120):
        mutant, at = bytearray(data), rng.randrange(len(data))
        mutant[at : at + rng.choice([0, 1, 1, 6])] = rng.choice(
            [b"", b"9e99", b"-", b"[]", b"null", b'"', rng.randbytes(1)]
        )
        try:
            take(project, name, bytes(mutant), point_size=5)
        except ActiveLocError:
            refused += 1
    assert 5 < refused < 120
