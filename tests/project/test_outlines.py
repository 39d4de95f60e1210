"""Outlines from boxes, the user's own, what is measured within them, and their way to other tools."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from scenes import saved, scene, scenes
from skimage.measure import regionprops

from napari_activeloc import ActiveLocError, Box, Layout, Project
from napari_activeloc.core.masks import Mask
from napari_activeloc.report import save_results

IMAGES, TRUTH = scenes(3)
YS, XS = np.ogrid[: IMAGES.shape[1], : IMAGES.shape[2]]


def disc(box, share=1):
    return np.hypot(XS + 0.5 - box.centre[0], YS + 0.5 - box.centre[1]) < share * box.width / 2


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


@pytest.fixture
def boxed(tmp_path):
    folder = saved(tmp_path / "images", IMAGES)
    with Project.create(tmp_path / "p", folder, detector="hough", layout=Layout(pixel_um=0.5)) as project:
        for frame, boxes in enumerate(TRUTH):
            project.commit(frame, boxes)
        yield project


@settings(max_examples=40, derandomize=True, deadline=None)
@given(arrays(bool, (7, 9)).filter(np.any))
def test_any_mask_comes_back_from_its_polygons(pixels):
    pieces = Mask.of(pixels).polygons()
    rings = [np.array(ring.coords) for piece in pieces for ring in (piece.exterior, *piece.interiors)]
    again = np.zeros_like(pixels)
    Mask.of_rings(rings, (9, 7)).paint(again, True)
    assert (again == pixels).all()


def test_each_box_gets_the_outline_of_its_object(boxed):
    labels = boxed.objects.labels(0)
    assert min(overlap(labels == box.id, disc(box)) for box in boxed.boxes(0)) > 0.88


def test_neighbours_share_no_pixel_unless_their_classes_nest(boxed):
    first = boxed.boxes(0)[0]
    second = boxed.add(0, Box(first.x_min + 3, first.y_min, first.x_max + 3, first.y_max, "other"))

    def shared():
        image = np.zeros((2, *IMAGES.shape[1:]), bool)
        for plane, box in zip(image, (first, second), strict=True):
            if mask := boxed.objects.outlines(0).get(box.id):
                mask.paint(plane, True)
        return image.all(0).sum()

    assert shared() == 0
    boxed.classes.set_nesting("object", "other", True)
    assert shared() > 100


def test_an_own_outline_is_kept_undone_and_measured_as_scikit_image_does(boxed):
    box = boxed.boxes(0)[0]
    mask = disc(box, 0.7) & ((XS + YS) % 5 > 0)
    boxed.objects.set_outline(0, box, mask)
    boxed.close()
    with Project.open(boxed.path) as project:
        assert ((project.objects.labels(0, wait=False) == box.id) == mask).all()
        row = project.objects.table([0], measure=True, wait=False).set_index("id").loc[box.id]
        (region,) = regionprops(mask.astype(int), IMAGES[0])
        assert (row.area_px, row.area_um2, row.perimeter_px) == (
            region.area,
            region.area / 4,
            region.perimeter,
        )
        assert row.mean_intensity == pytest.approx(region.intensity_mean, rel=1e-12)
        project.undo()
        assert overlap(project.objects.labels(0) == box.id, disc(box)) > 0.88


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (np.ones((3, 3)), "shape"),
        (np.zeros(IMAGES.shape[1:]), "empty"),
        (disc(TRUTH[0][1]), "not lie on the box"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(boxed, mask, cause):
    with pytest.raises(ActiveLocError, match=cause):
        boxed.objects.set_outline(0, TRUTH[0][0], mask)


def test_own_outlines_teach_what_is_meant_by_the_object(boxed):
    pytest.importorskip("torch")
    for frame in (0, 1):
        for box in boxed.boxes(frame):
            boxed.objects.set_outline(frame, box, disc(box, 0.6))
    labels = boxed.objects.labels(2)
    assert min(overlap(labels == box.id, disc(box, 0.6)) for box in boxed.boxes(2)) > 0.7


def test_every_channel_is_measured_above_its_background_and_cut_objects_are_marked(tmp_path):
    box = TRUTH[0][0]
    image = np.stack([IMAGES[0], 1000 + 500 * disc(box)]).astype(np.uint16)
    tifffile.imwrite(
        tmp_path / "a.ome.tif", image, metadata={"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    )
    with Project.create(tmp_path / "p", tmp_path / "a.ome.tif", detector="hough", channels=[0]) as project:
        project.objects.set_outline(0, box, disc(box))
        project.objects.set_outline(0, Box(0, 0, 4, 4), (XS < 4) & (YS < 4))
        table = project.objects.table(measure=True, wait=False)
    assert table.loc[0, ["mean_GFP", "background_GFP", "net_total_GFP"]].tolist() == [
        1500,
        1000,
        500 * disc(box).sum(),
    ]
    assert table.on_border.tolist() == [False, True]


def test_in_a_stack_the_outline_reaches_through_the_planes(tmp_path):
    z, y, x = np.ogrid[:24, :48, :48]
    ball = (z - 11.5) ** 2 + (y - 23.5) ** 2 + (x - 23.5) ** 2 < 81
    stack = (np.random.default_rng(0).normal(40, 4, ball.shape) + 120 * ball).astype(np.uint8)
    layout = Layout(axes="ZYX", z="volume", pixel_um=1, z_step_um=2)
    with Project.create(tmp_path / "p", stack, detector="hough", layout=layout) as project:
        box = project.add(0, Box(15, 15, 33, 33, z_min=3, z_max=21))
        assert overlap(project.objects.labels(0) == box.id, ball) > 0.85
        project.objects.set_outline(0, box, ball)
        assert project.objects.table(measure=True, wait=False).volume_um3[0] == 2 * ball.sum()


@pytest.mark.parametrize("name", ["out.json", "out.geojson", "out.zip", "yolo", "labels"])
def test_outlines_go_out_and_come_back(boxed, tmp_path, name):
    format = None if "." in name else name
    options = {"validation": 0} if format else {}
    path = boxed.export(tmp_path / name, format, outlines=True, **options).path
    with Project.create(tmp_path / "q", tmp_path / "images", detector="hough") as other:
        other.import_boxes(path, "complete")
        for frame in range(3):
            assert ((other.objects.labels(frame, wait=False) > 0) == (boxed.objects.labels(frame) > 0)).all()
            assert len(other.boxes(frame)) == len(TRUTH[frame])


def test_a_measurement_is_compared_with_the_well_as_the_unit(tmp_path):
    (tmp_path / "plate").mkdir()
    wells = {f"{row}0{column}": scene(column)[1] for row in "BC" for column in (2, 3, 4)}
    shares = {well: 1 if well[0] == "B" else 0.7 for well in wells}
    for well, boxes in wells.items():
        image = 60 + 120 * np.any([disc(box, shares[well]) for box in boxes], 0)
        tifffile.imwrite(tmp_path / "plate" / f"{well}.tif", image.astype(np.uint8))
    (tmp_path / "map.csv").write_text(
        "well,condition\n" + "\n".join(f"{w},{'DMSO' if w[0] == 'B' else 'drug'}" for w in wells)
    )
    with Project.create(tmp_path / "p", tmp_path / "plate", detector="hough") as project:
        for frame, (well, boxes) in enumerate(wells.items()):
            project.commit(frame, [Box(*Mask.of(disc(box, shares[well])).edges) for box in boxes])
        project.counts.wells.read_conditions(tmp_path / "map.csv")
        with pytest.raises(ActiveLocError, match="These are: area_px"):
            project.counts.set_measurements([("object", "area")])
        project.counts.set_measurements([("object", "area_px")])
        (area,) = (each for each in save_results(project, tmp_path / "out").contrasts if "area" in each.title)
    assert (area.repeats, area.ratio.value) == (3, pytest.approx(0.49, abs=0.06))
    assert area.p_value < 0.01
    assert "single objects" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "area_px" in (tmp_path / "out" / "objects.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(("format", "planes"), [("labels", 1), ("ctc", 1), ("ctc", 8)])
def test_the_masks_of_a_movie_in_one_file_come_back_to_their_frames(tmp_path, format, planes):
    movie = np.zeros((3, planes, 64, 64), np.uint8)
    boxes = [
        Box(10 + 8 * t, 10, 24 + 8 * t, 24, **{"z_min": 2, "z_max": 6} if planes > 1 else {})
        for t in range(3)
    ]
    for t in range(3):
        movie[t, 2 * (planes > 1) : 6, 10:24, 10 + 8 * t : 24 + 8 * t] = 200
    tifffile.imwrite(tmp_path / "movie.tif", movie, imagej=True, metadata={"axes": "TZYX"})
    options = {"layout": Layout(z="volume") if planes > 1 else None, "detector": "hough"}
    with Project.create(tmp_path / "p", tmp_path / "movie.tif", **options) as project:
        for t, box in enumerate(boxes):
            project.commit(t, [box])
        project.export(tmp_path / "out", format)
    with Project.create(tmp_path / "q", tmp_path / "movie.tif", **options) as other:
        assert not other.import_boxes(tmp_path / "out", "complete").unmatched
        for t, box in enumerate(boxes):
            (found,) = other.boxes(t)
            assert found.bounds == pytest.approx(box.bounds, abs=2)


def test_a_predicted_mask_does_not_check_its_frame(trained, tmp_path):
    trained.predict()
    checked = trained.checked_frames()
    trained.export(tmp_path / "out", "labels", predictions=True, validation=0)
    trained.import_boxes(tmp_path / "out", "complete")
    assert trained.checked_frames() == checked
