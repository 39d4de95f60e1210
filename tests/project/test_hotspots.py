"""Tissue among glass, and a hotspot that is kept and checked."""

import json

import numpy as np
import pytest
import shapely
import tifffile

from napari_activeloc import Box, Layout, Project
from napari_activeloc.core.regions import boxes_centred_in

PIXEL_UM = 5
CORE = (60, 100, 1660, 200)
"""8 × 0.5 mm."""
SPARSE = [Box(x, 140, x + 4, 144) for x in range(80, 1650, 40)]
DENSE = [Box(x, 170, x + 4, 174) for x in range(900, 1600, 20)]


def core_on_glass(tmp_path, height):
    image = np.full((height, 1720, 3), 243, np.uint8)
    image[CORE[1] : CORE[3], CORE[0] : CORE[2]] = (215, 140, 200)
    tifffile.imwrite(tmp_path / f"{height}.tif", image)
    layout = Layout(pixel_um=PIXEL_UM)
    return Project.create(tmp_path / f"{height}", tmp_path / f"{height}.tif", detector="hough", layout=layout)


@pytest.fixture
def core(tmp_path):
    """With another tool's detections, which nobody has checked."""
    rows = [f"300.tif,{box.x_min},{box.y_min},{box.x_max},{box.y_max},0.9" for box in SPARSE + DENSE]
    (tmp_path / "found.csv").write_text("\n".join(["image,x_min,y_min,x_max,y_max,score", *rows]))
    with core_on_glass(tmp_path, 300) as project:
        project.import_boxes(tmp_path / "found.csv", treat_as="predictions")
        yield project


@pytest.mark.parametrize("height", [300, 1500])
def test_density_is_of_the_tissue_whatever_the_margin_of_glass(tmp_path, height):
    with core_on_glass(tmp_path, height) as project:
        project.commit(0, SPARSE)
        assert project.counts.table()[0].per_mm2 == pytest.approx(len(SPARSE) / 4, rel=0.05)


def test_on_a_narrow_core_the_hotspot_still_holds_its_area_of_tissue(core):
    hotspot = core.hotspot(0)
    assert hotspot.area_mm2 == pytest.approx(2, rel=0.03)
    assert hotspot.count == pytest.approx(len(DENSE) + len(SPARSE) / 2, abs=2)
    assert hotspot.interval.low < hotspot.count < hotspot.interval.high


def test_a_kept_hotspot_is_swept_saved_and_exported(core, tmp_path):
    kept = core.hotspots.keep(0)
    while core.hotspots.open_fields():
        frame, region = core.next_region()
        assert core.hotspot(0).region == kept.region
        core.commit(frame, boxes_centred_in(SPARSE + DENSE, region, (1720, 300)), region=region)
    core.export(tmp_path / "out.geojson")
    core.close()
    with Project.open(core.path) as again:
        checked = again.hotspot(0)
    assert (checked.checked, checked.region, *checked.interval) == (True, kept.region, *[kept.count] * 3)
    features = json.loads((tmp_path / "out.geojson").read_text())["features"]
    (outline,) = (each for each in features if "Hotspot" in each["properties"].get("name", ""))
    assert shapely.geometry.shape(outline["geometry"]).area == pytest.approx(kept.outline.area)


def test_a_pathologists_region_and_its_hole_become_areas_and_marks_objects(tmp_path):
    def region(corners, extra=""):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in corners)
        return f"<Region {extra}><Vertices>{vertices}</Vertices></Region>"

    def rectangle(*edges):
        return shapely.box(*edges).exterior.coords[:4]

    regions = [
        region(rectangle(60, 90, 860, 210)),
        region(rectangle(460, 90, 660, 210), 'NegativeROA="1"'),
        region(rectangle(100, 120, 104, 124)),
    ]
    marks = f'<Annotations><Annotation Name="mitotic"><Regions>{"".join(regions)}</Regions></Annotation>'
    (tmp_path / "300.xml").write_text(f"{marks}</Annotations>")
    with core_on_glass(tmp_path, 300) as project:
        project.import_boxes(tmp_path / "300.xml")
        assert project.boxes(0) == [Box(100, 120, 104, 124, "mitotic")]
        assert [area.ignored for area in project.areas.of(0)] == [False, True]
        project.commit(0, project.boxes(0))
        assert project.hotspot(0).area_mm2 == pytest.approx(1.5, rel=0.05)
