"""A table's unit is read, converted or asked for."""

import pytest

from napari_activeloc import ActiveLocError, Box
from napari_activeloc.formats import OptionNeededError

CELL = Box(20, 10, 100, 40)


@pytest.mark.parametrize(
    "text",
    [
        "x_min,y_min,x_max,y_max\n20,10,100,40",
        "x_min (px),y_min (px),x_max (px),y_max (px)\n20,10,100,40",
        "X min [µm];Y min [µm];X max [µm];Y max [µm]\n10;5;50;20",
        "x_centre_nm,y_centre_nm,width_nm,height_nm\n30000,12500,40000,15000",
        "left,top,width,height\nmicron,micron,micron,micron\n10,5,40,15",
        "x1,y1,x2,y2,unit\n0.01,0.005,0.05,0.02,mm",
        "label,area,bbox-0,bbox-1,bbox-2,bbox-3\n1,2400,10,20,40,100",
    ],
)
def test_a_stated_unit_is_converted(stack, read, text):
    assert read(stack(""), "table.csv", text).boxes == {0: [CELL]}


@pytest.mark.parametrize(
    "text",
    [
        " ,Area,BX,BY,Width,Height\n1,600,20,10,40,20",
        " ,Area,Mean,X,Y\n1,600,90,40,20",
        "XM\tYM\n40\t20",
        "X,Y\n40,20",
        "area,x,y\n600,40,20",
    ],
)
def test_a_measuring_programs_unit_is_asked_for(stack, read, text):
    frames = stack("")
    with pytest.raises(OptionNeededError, match="unit") as refusal:
        read(frames, "Results.csv", text, point_size=8)
    assert refusal.value.option == "unit"
    for unit, centre in [("pixels", (40, 20)), ("µm", (80, 40))]:
        assert read(frames, "Results.csv", text, point_size=8, unit=unit).boxes[0][0].centre == centre


def test_lengths_need_a_pixel_size_and_one_unit(stills, stack, read):
    with pytest.raises(ActiveLocError, match="pixel size"):
        read(stills("a.png"), "a.csv", "x (um),y (um)\n5,5", point_size=4)
    with pytest.raises(ActiveLocError, match="same unit"):
        read(stack(""), "a.csv", "x_min_um,y_min_um,width,height\n5,5,9,9")


def test_results_place_rows_by_slice_and_frame(stack, read):
    text = " ,Label,BX,BY,Width,Height,Ch,Slice,Frame\n1,stack.tif:0001-0002:c:2/2,20,10,80,30,2,2,3"
    text += "\n2,Mean,20,10,80,30,2,2,3\nTotal,,20,10,80,30,2,2,3"
    assert read(stack("TZC", 4, 3, 2), "Results.csv", text, unit="px").boxes == {7: [CELL]}


def test_a_depth_in_micrometres_picks_the_plane(stack, read):
    found = read(stack("Z", 5), "spots.csv", "x_um,y_um,z_um\n20,10,7", point_size=4)
    assert {frame: boxes for frame, boxes in found.boxes.items() if boxes} == {3: [Box(38, 18, 42, 22)]}


SPOTS = """LABEL,ID,TRACK_ID,QUALITY,POSITION_X,POSITION_Y,POSITION_Z,FRAME,RADIUS
Label,Spot ID,Track ID,Quality,X,Y,Z,Frame,Radius
Label,Spot ID,Track ID,Quality,X,Y,Z,Frame,R
,,,(quality),(micron),(micron),(micron),,(micron)
ID1,1,4,5.5,49.75,29.75,0.0,0,5.0
ID2,2,4,5.5,40,30,0.0,1,5.0
ID3,3,4,5.5,60,30,0.0,1,5.0
ID4,4,4,5.5,62,30,0.0,2,5.0
ID5,5,4,5.5,38,30,0.0,2,5.0
ID6,6,,5.5,10,10,0.0,2,5.0
"""


@pytest.mark.usefixtures("tracks_compared")
def test_trackmate_spots_become_boxes_with_a_track_for_each_cell(stack, read):
    found = read(stack("T", 3), "spots.csv", SPOTS)
    assert found.boxes[0] == [Box(90, 50, 110, 70, track=4)]
    assert [[box.track for box in found.boxes[frame]] for frame in (1, 2)] == [[5, 6], [6, 5, None]]
    assert found.mothers == {(0, 5): 4, (0, 6): 4}
    assert "nearest" in found.notes[0]


def test_an_older_trackmate_table_has_its_unit_asked_for(stack, read):
    header, _, _, _, *rows = SPOTS.splitlines()
    with pytest.raises(OptionNeededError, match="TrackMate"):
        read(stack("T", 3), "spots.csv", "\n".join([header, *rows]))


@pytest.mark.usefixtures("tracks_compared")
def test_trackmates_own_file_gives_links_and_depths_and_keeps_its_filters(stack, read):
    place = 'POSITION_X="9.75" POSITION_Y="9.75" POSITION_Z="5" RADIUS="2"'
    spot = '<Spot ID="{}" FRAME="{}" VISIBILITY="{}" ' + place + "/>"
    text = (
        '<TrackMate><Model spatialunits="micron"><AllSpots><SpotsInFrame>'
        + "".join(spot.format(*values) for values in [(1, 0, 1), (2, 2, 1), (3, 1, 0)])
        + '</SpotsInFrame></AllSpots><AllTracks><Track TRACK_ID="0"><Edge SPOT_SOURCE_ID="2" '
        'SPOT_TARGET_ID="1"/></Track></AllTracks><FilteredTracks><TrackID TRACK_ID="0"/></FilteredTracks>'
        '</Model><Settings><ImageData filename="stack.tif"/></Settings></TrackMate>'
    )
    box = Box(16, 16, 24, 24, track=0, z_min=2, z_max=4)
    assert read(stack("TZ", 3, 6, z="volume"), "tracks.xml", text).boxes == {0: [box], 2: [box]}
