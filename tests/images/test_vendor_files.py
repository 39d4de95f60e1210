"""ND2, CZI and LIF files. Nikon and Leica publish no writer, so the smallest valid files are made here."""

import importlib.util
import itertools
import struct

import numpy as np
import pytest
from PIL import Image

from napari_activeloc import ActiveLocError, Layout
from napari_activeloc.images import describe, open_frames, reopen_frames


def noise(*shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


def test_a_czi_file(tmp_path):
    pytest.importorskip("bioio_czi")
    from pylibCZIrw import czi

    stack = noise(2, 3, 2, 20, 30)
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for t, z, c in np.ndindex(stack.shape[:3]):
            file.write(stack[t, z, c], plane={"T": t, "Z": z, "C": c})
        file.write_metadata(channel_names={0: "DAPI", 1: "GFP"}, scale_x=5e-7, scale_y=5e-7, scale_z=2e-6)
    with open_frames(tmp_path, Layout(z="volume")) as frames:
        assert describe(frames) == "2 time points × 3 planes, 2 channels, 0.5 µm"
        assert (frames.channel_names, frames.info(1).z_step_um) == (("DAPI", "GFP"), pytest.approx(2))
        assert np.array_equal(frames.read(1, (4, 2, 25, 12)), np.moveaxis(stack[1], 1, -1)[:, 2:12, 4:25])
    colour = noise(20, 30, 3, dtype=np.uint8)
    with czi.create_czi(str(tmp_path / "colour.czi")) as file:
        file.write(colour[..., ::-1].copy())  # the format stores blue first
    with open_frames(tmp_path / "colour.czi") as frames:
        assert np.array_equal(frames.read(0), colour)


@pytest.mark.parametrize("version", [2, 3])
def test_a_tile_scan_is_stitched_unless_the_project_began_on_its_tiles(tmp_path, version):
    pytest.importorskip("bioio_czi")
    from pylibCZIrw import czi

    scene = noise(2, 2, 70, 100)
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for t, c, y, x in itertools.product((0, 1), (0, 1), (0, 30), (0, 40)):
            tile = scene[t, c, y : y + 40, x : x + 60].copy()
            file.write(tile, location=(x - 500, y + 9), plane={"T": t, "C": c}, scene=0)
    with open_frames(tmp_path / "a.czi") as frames:
        spec = frames.source_spec(tmp_path) | {"version": version, "stamps": {}, "stacks": {}, "layout": {}}
    with reopen_frames(spec, tmp_path) as frames:
        assert frames.source_spec(tmp_path)["version"] == version
        if version == 2:
            assert (len(frames), frames.read(0).shape) == (8, (40, 60, 2))
        else:
            assert len(frames) == 2
            assert np.array_equal(frames.read(1), np.moveaxis(scene[1], 0, -1))
            assert np.array_equal(frames.read(0, (35, 20, 90, 50))[..., 1], scene[0, 1, 20:50, 35:90])


def write_lif(path, images):
    """`images` gives each name its axes and pixels. A step is 0.5 µm, or a minute."""
    elements = ""
    blocks = b""
    for number, (name, (axes, pixels)) in enumerate(images.items()):
        dimensions = "".join(
            f'<DimensionDescription DimID="{"XYZT".index(axis) + 1}" NumberOfElements="{size}" Origin="0" '
            f'Length="{(size - 1) * (60 if axis == "T" else 5e-7)}" Unit="{"s" if axis == "T" else "m"}" '
            f'BytesInc="{stride}" BitInc="0"/>'
            for axis, size, stride in reversed(list(zip(axes, pixels.shape, pixels.strides, strict=True)))
        )
        channel = (
            '<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" Min="0" Max="65535" '
            'Unit="" NameOfMeasuredQuantity="" LUTName="Gray" IsLUTInverted="0" BytesInc="0" BitInc="0"/>'
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channel}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{pixels.nbytes}" MemoryBlockID="MemBlock_{number}"/><Children/></Element>'
        )
        block = f"MemBlock_{number}".encode("utf-16-le")
        blocks += struct.pack("<IIBQBI", 0x70, 14 + len(block), 0x2A, pixels.nbytes, 0x2A, len(block) // 2)
        blocks += block + pixels.tobytes()
    xml = (
        f'<LMSDataContainerHeader Version="2"><Element Name="run"><Data/><Children>{elements}</Children>'
        "</Element></LMSDataContainerHeader>"
    ).encode("utf-16-le")
    path.write_bytes(struct.pack("<IIBI", 0x70, 5 + len(xml), 0x2A, len(xml) // 2) + xml + blocks)


def test_a_lif_file_of_unlike_series(tmp_path):
    pytest.importorskip("bioio_lif")
    movie = noise(3, 20, 30)
    stack = noise(4, 10, 16)
    write_lif(tmp_path / "a.lif", {"movie": ("TYX", movie), "stack": ("ZYX", stack)})
    with open_frames(tmp_path / "a.lif") as frames:
        assert (len(frames), frames.sequence(1), frames.planes(4)) == (7, range(3), range(3, 7))
        assert np.array_equal(frames.read(2), movie[2])
        assert np.array_equal(frames.read(5), stack[2])
        assert frames.info(2).pixel_um == pytest.approx((0.5, 0.5))
        assert (frames.info(2).time_s, frames.info(5).z_step_um) == pytest.approx((120, 0.5))


def nd2_values(values):
    """Nikon's encoding of nested names and values."""
    data = b""
    for name, value in values.items():
        label = bytes([len(name) + 1]) + (name + "\0").encode("utf-16-le")
        if isinstance(value, dict):
            inner = nd2_values(value)
            data += b"\x0b" + label + struct.pack("<IQ", len(value), 13 + len(label) + len(inner))
            data += inner + bytes(8 * len(value))
        elif isinstance(value, str):
            data += b"\x08" + label + (value + "\0").encode("utf-16-le")
        elif isinstance(value, float):
            data += b"\x06" + label + struct.pack("<d", value)
        else:
            data += b"\x03" + label + struct.pack("<I", value)
    return data


def write_nd2(path, movie):
    """`movie` is (t, y, x, channel), of two channels, with 0.5 µm pixels a minute apart."""
    times, height, width, channels = movie.shape
    attributes = {"uiWidth": width, "uiWidthBytes": movie.strides[1], "uiHeight": height, "uiComp": channels}
    attributes |= {"uiBpcInMemory": 16, "uiBpcSignificant": 16, "uiSequenceCount": times, "ePixelType": 1}
    attributes |= {"eCompression": 2, "dCompressionParam": 0.0, "uiVirtualComponents": channels}
    attributes |= {"uiTileWidth": width, "uiTileHeight": height}
    loop = {"uiCount": times, "dStart": 0.0, "dPeriod": 60_000.0, "dDuration": 0.0}
    spectrum = {"pPoint": {"p": {"dTValue": 1.0, "dWavelength": 488.0}}}
    probe = {"m_ExcitationSpectrum": spectrum, "m_EmissionSpectrum": spectrum}
    planes = {
        f"a{c}": {"sDescription": name, "uiCompCount": 1, "uiModalityMask": 1, "pFluorescentProbe": probe}
        for c, name in enumerate(("DAPI", "GFP"))
    }
    picture = {"dCalibration": 0.5, "bCalibrated": 1, "dAspect": 1.0, "dTimeMSec": 0.0, "dTimeAbsolute": 0.0}
    picture |= {"dXPos": 0.0, "dYPos": 0.0, "dZPos": 0.0}
    picture["sPicturePlanes"] = {"uiCount": channels, "uiCompCount": channels, "sPlaneNew": planes}
    chunks = {
        "ImageAttributesLV!": nd2_values({"SLxImageAttributes": attributes}),
        "ImageMetadataLV!": nd2_values({"SLxExperiment": {"eType": 1, "uLoopPars": loop}}),
        "ImageMetadataSeqLV|0!": nd2_values({"SLxPictureMetadata": picture}),
        "CustomData|AcqTimesCache!": (60_000.0 * np.arange(times)).tobytes(),
    }
    chunks |= {f"ImageDataSeq|{t}!": bytes(8) + movie[t].tobytes() for t in range(times)}

    def chunk(name, data):
        return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(data)) + name + data

    content = chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"))
    listing = b""
    for name, data in chunks.items():
        listing += name.encode() + struct.pack("<QQ", len(content), len(data))
        content += chunk(name.encode().ljust(4072, b"\0"), data)
    listing += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    path.write_bytes(content + chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", listing))


def test_an_nd2_file(tmp_path):
    pytest.importorskip("bioio_nd2")
    write_nd2(tmp_path / "B03.nd2", movie := noise(3, 20, 30, 2))
    with open_frames(tmp_path) as frames:
        assert describe(frames) == "3 time points, 2 channels, 0.5 µm"
        assert (frames.channel_names, frames.info(2).time_s) == (("DAPI", "GFP"), 120)
        assert np.array_equal(frames.read(2), movie[2])


def test_a_missing_reader_is_named(tmp_path, monkeypatch):
    real = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if "bioio" in name else real(name))
    (tmp_path / "well.nd2").write_bytes(b"\xda\xce\xbe\x0a")
    for images in (tmp_path, tmp_path / "well.nd2"):
        with pytest.raises(ActiveLocError, match="pip install bioio-nd2"):
            open_frames(images)
    Image.fromarray(noise(20, 30)).save(tmp_path / "a.png")
    assert "pip install bioio-nd2" in open_frames(tmp_path).passed_over[0].reason
