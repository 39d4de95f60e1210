"""Plates, wells, sites, times, planes and channels, from metadata and from names."""

import json
import struct
from itertools import product
from uuid import UUID

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from napari_activeloc import ActiveLocError, Layout, Project
from napari_activeloc.images import describe, describe_passed_over, open_frames, reopen_frames
from napari_activeloc.images.names import read_names

DYES = ("DAPI", "GFP")


def save(folder, names, shape=(6, 9), **options):
    """Each file is filled with its number in the list."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.full(shape, number % 256, np.uint8)
        if name.lower().endswith((".tif", ".tiff")):
            tifffile.imwrite(folder / name, pixels, **options)
        else:
            Image.fromarray(pixels).save(folder / name)
    return folder


def names_of(frames):
    return [frames.name(frame) for frame in range(len(frames))]


def guid(*numbers):
    return str(UUID(int=hash(numbers) % 2**64 * (2**64 - 59))).upper()


# Each takes a column of row B (3 or 4), and a site, time, plane and channel (1 or 2).
INSTRUMENTS = {
    "ImageXpress": lambda w, s, t, z, c: (
        f"TimePoint_{t}/ZStep_{z}/p_B0{w}_s{s}_w{c}{guid(w, s, t, z, c)}.tif"
    ),
    "Opera": lambda w, s, t, z, c: f"Images/r02c0{w}f0{s}p0{z}-ch{c}sk{t}fk1fl1.tiff",
    "Yokogawa": lambda w, s, t, z, c: f"Assay_B0{w}_T000{t}F00{s}L01A0{c}Z0{z}C0{c}.tif",
    "MetaMorph": lambda w, s, t, z, c: f"run_B0{w}_w{c}{DYES[c - 1]}_s{s}_t{t}_z{z}.TIF",
    "Micro-Manager 1": lambda w, s, t, z, c: f"B{w}-Site_{s}/img_00000000{t}_Dye {'ab'[c - 1]}_00{z}.tif",
    "Micro-Manager 2": lambda w, s, t, z, c: (
        f"B{w}-Site_{s}/img_channel00{c}_position00{2 * w + s}_time00000000{t}_z00{z}.tif"
    ),
    "IN Cell": lambda w, s, t, z, c: f"B - {w}(fld {s} wv {DYES[c - 1]} - {DYES[c - 1]} z {z} time {t}).tif",
    "ScanR": lambda w, s, t, z, c: f"B{w}--W0001{w}--P0000{s}--Z0000{z}--T0000{t}--{DYES[c - 1]}.tif",
    "Nikon": lambda w, s, t, z, c: (
        f"WellB0{w}_Point000{s}_t{t}_z{z}_Channel{DYES[c - 1]}_Seq{w}{s}{t}{z}.tif"
    ),
    "folders": lambda w, s, t, z, c: f"B0{w}/{DYES[c - 1]}/B0{w}_site{s}_t00{t}_z0{z}.png",
    "plain": lambda w, s, t, z, c: f"t00{t}_c{c}_z0{z}_B0{w}_f{s}.png",
}


@pytest.mark.parametrize("instrument", INSTRUMENTS)
def test_the_files_of_a_field_are_its_channels_planes_and_times(tmp_path, instrument):
    save(tmp_path, [INSTRUMENTS[instrument](*at) for at in product((3, 4), *[(1, 2)] * 4)])
    with open_frames(tmp_path) as frames:
        assert describe(frames) == "2 wells × 2 sites × 2 time points × 2 planes, 2 channels"
        assert [frames.read(frame)[0, 0].tolist() for frame in range(16)] == np.arange(32).reshape(
            16, 2
        ).tolist()
        place = frames.place(11)
        assert (place.well, place.time, place.z, len(frames.files(11))) == ("B04", 1, 1, 2)
        assert (frames.sequence(11), frames.planes(11)) == (range(9, 12, 2), range(10, 12))
        assert all(frames.find(frames.key(frame)) == frame for frame in range(16))
        assert names_of(reopen_frames(frames.source_spec(tmp_path), tmp_path)) == names_of(frames)
    with open_frames(sorted(tmp_path.rglob("*.*")), Layout(z="volume")) as frames:
        assert (len(frames), frames.read(1)[:, 0, 0].tolist()) == (8, [[4, 5], [6, 7]])
        assert all(frames.find(frames.key(frame)) == frame for frame in range(8))


@pytest.mark.parametrize("clock", ["00d{:02}h30m", "2024y01m31d_{:02}h30m"])
def test_incucyte_times_are_in_the_names(tmp_path, clock):
    save(
        tmp_path,
        [f"VID7_{w}_{s}_{clock.format(h)}.tif" for w in ("B2", "C2") for s in (1, 2) for h in (0, 2, 6)],
    )
    with open_frames(tmp_path) as frames:
        assert describe(frames) == "2 wells × 2 sites × 3 time points"
        assert [frames.info(frame).time_s for frame in frames.sequence(4)] == [0, 7200, 21600]


@pytest.mark.parametrize(
    ("names", "ordered", "intervals"),
    [
        (["t008.png", "t009.png", "t012.png"], None, [0, 1, 4]),
        (["img_3.png", "img_6.png", "img_9.png", "img_15.png"], True, [0, 1, 2, 4]),
        (["A01.png", "A02.png", "A04.png"], True, [0, 1, 3]),
        (["1258.png", "1259.png", "1300.png", "1301.png"], True, [0, 1, 2, 3]),
        (["a.png", "b.png", "d.png"], True, [0, 1, 2]),
        (["1/a.png", "2/a.png", "4/a.png"], True, [0, 1, 3]),
    ],
)
def test_a_missing_file_leaves_a_gap_in_time(tmp_path, names, ordered, intervals):
    with open_frames(save(tmp_path, names), Layout(ordered=ordered, interval_s=60)) as frames:
        assert [frames.info(frame).time_s / 60 for frame in frames.sequence(0)] == intervals


@pytest.mark.parametrize(
    "names",
    [
        ["cell_c1.png", "cell_c2.png", "cell_c30.png"],
        ["GFP_1.png", "RFP_1.png"],
        ["exp_C1.png", "exp_C2.png"],
        ["a_w1.png", "b_w2.png"],
        ["run_W01.png", "run_W02.png"],
        ["T1/a.png", "T2/a.png"],
        ["e_t251.png", "e_t351.png", "e_t401.png"],
        ["face.jpg", "face_mask.jpg", "thumb_1.png", "no_mask.png", "nose.png"],
        ["IMG_20240131_120000.jpg", "IMG_20240131_120500.jpg"],
    ],
)
def test_unrelated_pictures_stay_apart(tmp_path, names):
    with open_frames(save(tmp_path, names)) as frames:
        assert describe(frames).split()[0] == str(len(names))
        assert [len(frames.sequence(frame)) for frame in range(len(frames))] == [1] * len(names)


def test_files_that_do_not_fit_together_are_not_channels(tmp_path):
    save(tmp_path / "photos", ["door_c1.jpg", "door_c2.jpg"], (6, 9, 3))
    save(save(tmp_path / "sizes", ["a_ch1.png"]), ["a_ch2.png"], (7, 9))
    assert [len(open_frames(tmp_path / name)) for name in ("photos", "sizes")] == [2, 2]


def test_a_channel_that_was_not_taken_is_black(tmp_path):
    with open_frames(save(tmp_path, ["a_t1_w1.png", "a_t1_w2.png", "a_t2_w2.png"])) as frames:
        assert (frames.read(1)[0, 0].tolist(), frames.channel_names) == ([0, 2], ("w1", "w2"))


def test_a_sequence_never_crosses_wells_or_sites(tmp_path):
    save(tmp_path, [f"{n}_{well}_s{site}.png" for n in (1, 2, 3) for well in ("A1", "B1") for site in (1, 2)])
    with open_frames(tmp_path, Layout(ordered=True)) as frames:
        assert [frames.name(frame) for frame in frames.sequence(3)] == [f"{n}_A1_s2.png" for n in (1, 2, 3)]


def test_stacks_that_are_named_by_time_hold_planes(tmp_path):
    with open_frames(save(tmp_path, ["a_t1.tif", "a_t2.tif"], (5, 6, 9), metadata=None)) as frames:
        assert describe(frames) == "2 time points × 5 planes"


def test_a_list_of_files_keeps_its_order(tmp_path):
    names = ["b_t2.png", "a_t1.png", "b_t1.png", "a_t2.png"]
    assert names_of(open_frames([save(tmp_path, names) / name for name in names])) == names


def test_the_user_says_what_each_part_means(tmp_path):
    save(tmp_path, [f"x-{row}-7-{t}-{dye}.png" for row in (2, 3) for t in (9, 10) for dye in ("nuc", "mem")])
    with open_frames(tmp_path) as frames:
        assert [part.examples for part in frames.name_parts][3:] == [("9", "10"), ("mem", "nuc")]
    with open_frames(tmp_path, Layout(names=("name", "row", "column", "time", "channel"))) as frames:
        assert describe(frames) == "2 wells × 2 time points, 2 channels"
        assert (frames.place(2).well, frames.channel_names) == ("C07", ("mem", "nuc"))
    with pytest.raises(ActiveLocError, match="has 5: x, 2, 7"):
        open_frames(tmp_path, Layout(names=("well", "time")))


PARTS = [
    "A1",
    "C01",
    "F02",
    "t1",
    "t2",
    "z1",
    "c1",
    "c2",
    "w1DAPI",
    "GFP",
    "DAPI",
    "s1",
    "p1",
    "7",
    "a",
    "24h",
    "",
]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.lists(st.sampled_from(PARTS), min_size=1, max_size=3).map("_".join), min_size=1, max_size=8),
    st.sampled_from([None, True]),
)
def test_every_file_is_in_exactly_one_frame(tmp_path_factory, stems, ordered):
    names = sorted({f"{stem or 'b'}.png" for stem in stems})
    with open_frames(save(tmp_path_factory.mktemp("names"), names), Layout(ordered=ordered)) as frames:
        assert sorted(name for frame in range(len(frames)) for name in frames.files(frame)) == names
        assert all(frames.find(frames.key(frame)) == frame for frame in range(len(frames)))
        assert all(frames.read(frame).shape[:2] == (6, 9) for frame in range(len(frames)))


def test_rows_of_a_large_plate_are_not_times_or_sites():
    files = read_names([f"p_{row}01.tif" for row in ("A", "S", "T", "W", "Z", "AF")]).files
    assert [file.well for file in files] == ["A01", "S01", "T01", "W01", "Z01", "AF01"]


def test_masks_thumbnails_and_other_formats_are_passed_over_and_named(tmp_path):
    images = ["a.tif", f"p_E07_s1{guid(1)}.tif"]
    extras = [
        "a_cp_masks.png",
        "a_labels.tif",
        "a_Overlay.tif",
        "masks/a.png",
        f"p_E07_s1_thumb{guid(2)}.tif",
    ]
    save(tmp_path, images + extras)
    for name in ("IMG_2.HEIC", "boxes.csv"):
        (tmp_path / name).write_text("x")
    with open_frames(tmp_path) as frames:
        assert names_of(frames) == images
        assert {file.name for file in frames.passed_over} == {*extras, "IMG_2.HEIC"}
        assert describe_passed_over(frames.passed_over).startswith("Passed over 6 files: a_cp_masks.png")
    assert len(open_frames(tmp_path / "masks")) == 1


def test_a_large_plate_is_not_opened_file_by_file(tmp_path, monkeypatch):
    single = (save(tmp_path, ["B02_s0.tif"], (40, 60)) / "B02_s0.tif").read_bytes()
    for site in range(1, 800):
        (tmp_path / f"B02_s{site}.tif").write_bytes(single)
    save(tmp_path, ["B02_s401.tif"], (2, 40, 60))
    opened = []
    real = tifffile.TiffFile
    monkeypatch.setattr(tifffile, "TiffFile", lambda path: opened.append(path) or real(path))
    assert len(open_frames(tmp_path)) == 801
    assert len(opened) < 40


def test_imagexpress_notes_give_pixel_size_channels_and_times(tmp_path):
    def note(second, dye):
        props = [
            ("spatial-calibration-state", "bool", "on"),
            ("spatial-calibration-x", "float", 0.5),
            ("spatial-calibration-y", "float", 0.5),
            ("spatial-calibration-units", "string", "um"),
            ("acquisition-time-local", "time", f"20240131 12:00:{second}.000"),
            ("_IllumSetting_", "string", dye),
        ]
        listed = "".join('<prop id="{}" type="{}" value="{}"/>'.format(*prop) for prop in props)
        return f"<MetaData><PlaneInfo>{listed}</PlaneInfo></MetaData>"

    for (t, second), (w, dye) in product(enumerate((10, 45), 1), enumerate(DYES, 1)):
        options = {"description": note(second, dye), "software": "MetaSeries", "metadata": None}
        save(tmp_path, [f"TimePoint_{t}/p_B02_w{w}.TIF"], **options)
    with open_frames(tmp_path) as frames:
        assert (frames.channel_names, frames.info(1).pixel_um, frames.info(1).time_s) == (
            DYES,
            (0.5, 0.5),
            35,
        )


def write_positions(path, lengths, names=None):
    with tifffile.TiffWriter(path, ome=True) as file:
        for position, length in enumerate(lengths):
            pixels = (
                10 * position + np.arange(length, dtype=np.uint8)[:, None, None] + np.zeros((6, 9), np.uint8)
            )
            file.write(pixels, metadata={"axes": "TYX"} | ({"Name": names[position]} if names else {}))
    return path


@pytest.mark.parametrize(
    ("lengths", "line"), [((5, 6), "5 to 6 time points"), ((1, 6), "1 to 6 time points")]
)
def test_positions_of_unlike_length(tmp_path, lengths, line):
    with open_frames(write_positions(tmp_path / "run.ome.tif", lengths)) as frames:
        assert describe(frames) == f"2 positions × {line}"
        values = [frames.read(frame)[0, 0] for frame in range(len(frames))]
        assert values == [*range(lengths[0]), *range(10, 16)]
        assert frames.sequence(lengths[0]) == range(lengths[0], len(frames))


def test_an_ome_companion_joins_its_files(tmp_path):
    head = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">'
    data = ""
    for c, name in enumerate(("one.ome.tif", "two.ome.tif")):
        pointer = f'{head.format(c)}<BinaryOnly MetadataFile="run.companion.ome" UUID="urn:uuid:9"/></OME>'
        tifffile.imwrite(tmp_path / name, np.full((5, 6, 9), c, np.uint8), description=pointer, metadata=None)
        data += (
            f'<TiffData FirstC="{c}" PlaneCount="5"><UUID FileName="{name}">urn:uuid:{c}</UUID></TiffData>'
        )
    xml = (
        f'{head.format(9)}<Plate Name="µ"><Well Row="1" Column="2"><WellSample><ImageRef ID="Image:0"/>'
        '</WellSample></Well></Plate><Image ID="Image:0"><Pixels DimensionOrder="XYZTC" Type="uint8" '
        'SizeX="9" SizeY="6" SizeC="2" SizeZ="1" SizeT="5" PhysicalSizeX="2" PhysicalSizeY="2">'
        f"{data}</Pixels></Image></OME>"
    )
    (tmp_path / "run.companion.ome").write_text(xml, encoding="utf-8-sig")
    with open_frames(tmp_path) as frames:
        assert describe(frames) == "5 time points, 2 channels, 2 µm"
        assert (frames.place(0)[:2], frames.read(4)[0, 0].tolist()) == (("µ", "B03"), [0, 1])
    (tmp_path / "run.companion.ome").write_text(xml, encoding="latin-1")
    with pytest.raises(ActiveLocError, match="UTF-8"):
        open_frames(tmp_path / "one.ome.tif")


def wells_of(tmp_path, table=None, **options):
    with Project.create(tmp_path / "p.activeloc", tmp_path / "images", **options) as project:
        if table:
            (tmp_path / "wells.csv").write_text(table)
            project.counts.wells.read_conditions(tmp_path / "wells.csv")
        return project.counts.wells.of_frames(), project.counts.wells.locations()


@pytest.mark.parametrize(
    ("names", "table", "wells"),
    [
        (["A1_site1.png", "A1_site2.png"], None, [("A01", "all")] * 2),
        (["cells_s1.png", "cells_s2.png"], None, [("cells", "all")] * 2),
        (["ctrl/A1_1.png", "drug/A2_1.png"], None, [("A01", "ctrl"), ("A02", "drug")]),
        (["drug/B03/1.png", "drug/m1/1.png"], None, [("drug/B03", "drug"), ("drug/m1", "drug")]),
        (["p1/B03/1.png", "p2/B03/1.png"], "well,condition\nB3,x", [("p1/B3", "x"), ("p2/B3", "x")]),
        (
            ["plate1_B03.png", "plate2_B03.png"],
            "Plate,well,condition\n2,B3,y\nPlate 1,B3,x",
            [("plate1/B3", "x"), ("plate2/B3", "y")],
        ),
        (
            ["r02c03f01.png", "r02c04f01.png"],
            "well,condition\nB3,x\nr02c04,y",
            [("B3", "x"), ("r02c04", "y")],
        ),
        (
            ["B02_T1_C01.png", "C01_T1_C01.png"],
            "well,condition\nC1,x",
            [("B02", "(no condition)"), ("C1", "x")],
        ),
    ],
)
def test_the_well_of_each_frame(tmp_path, names, table, wells):
    save(tmp_path / "images", names)
    assert wells_of(tmp_path, table)[0] == wells


def test_a_movie_in_a_folder_is_one_well(tmp_path):
    save(tmp_path / "images", [f"movie{n}.png" for n in range(4)])
    assert len(set(wells_of(tmp_path, ordered=True)[0])) == 1


def test_positions_are_in_the_wells_that_they_are_named_after(tmp_path):
    (tmp_path / "images").mkdir()
    write_positions(
        tmp_path / "images/run_B2-Site_0.ome.tif", (2, 2, 2), ("B2-Site_0", "B2-Site_1", "C3-Site_0")
    )
    wells, locations = wells_of(tmp_path, "well,condition\nB2,control\nC3,drug")
    assert wells == [("B2", "control")] * 4 + [("C3", "drug")] * 2
    assert locations == {"B2": ("", 1, 1), "C3": ("", 2, 2)}


def write_micro_manager_file(path, summary, position):
    """One position of a run: tags, then pixels, then a note for each plane, and an index at the end."""
    text = json.dumps(summary).encode()
    data = bytearray(
        b"II*\0" + bytes(28) + struct.pack("<II", 2355492, len(text)) + text + bytes(len(text) % 2)
    )
    link_at = 4
    index = []
    for t in range(summary["Frames"]):
        pixels = np.full((6, 10), 10 * position + t, "<u2").tobytes()
        note = b'{"PixelSizeUm": 0.5} \0'
        start = len(data)
        note_at = start + 162 + len(pixels)
        per_cm_at = note_at + len(note)
        numbers = {
            256: 10,
            257: 6,
            258: 16,
            259: 1,
            262: 1,
            273: start + 162,
            277: 1,
            278: 6,
            279: len(pixels),
        }
        tags = [(code, 4, 1, value) for code, value in numbers.items()]
        tags += [
            (282, 5, 1, per_cm_at),
            (283, 5, 1, per_cm_at),
            (296, 3, 1, 3),
            (51123, 2, len(note), note_at),
        ]
        struct.pack_into("<I", data, link_at, start)
        data += struct.pack("<H", len(tags)) + np.array(tags, "<u2,<u2,<u4,<u4").tobytes() + bytes(4)
        data += pixels + note + struct.pack("<II", 20000, 1)
        link_at = start + 158
        index.append((0, 0, t, position, start))
    struct.pack_into("<II", data, 8, 54773648, len(data))
    path.write_bytes(data + struct.pack("<II", 3453623, len(index)) + np.array(index, "<u4").tobytes())


def test_a_micro_manager_run_with_a_file_for_each_position(tmp_path):
    labels = ["B2-Site_0", "C3-Site_0"]
    summary = {"MicroManagerVersion": "2", "Prefix": "run", "Frames": 3, "Positions": 2, "Interval_ms": 5000}
    summary["StagePositions"] = [{"Label": label} for label in labels]
    (tmp_path / "images").mkdir()
    files = [tmp_path / f"images/run_MMStack_{label}.ome.tif" for label in labels]
    for position, file in enumerate(files):
        write_micro_manager_file(file, summary, position)
    with open_frames(tmp_path / "images") as frames:
        assert describe(frames) == "2 wells × 3 time points, 0.5 µm"
        assert (frames.read(5)[0, 0], frames.info(5).time_s) == (12, 10)
    wells, _ = wells_of(tmp_path, "well,condition\nB2,control\nC3,drug")
    assert [well.condition for well in wells] == ["control"] * 3 + ["drug"] * 3
    files[0].unlink()
    with open_frames(files[1]) as frames:
        assert (frames.place(0).well, frames.read(0)[0, 0]) == ("C03", 10)
