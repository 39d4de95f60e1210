"""Colour spaces, bit depths, layers and typed units."""

import av
import imagecodecs
import numpy as np
import pytest
import tifffile
from napari.layers import Image as ImageLayer
from PIL import Image

from napari_activeloc import ActiveLocError, Layout
from napari_activeloc.images import layout_of_layer, open_frames, parse_interval, parse_length


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


def first_frame(path):
    with open_frames(path) as frames:
        return frames.read(0)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_min_is_white_is_inverted(tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", stored := noise(20, 30, dtype=dtype), photometric="miniswhite")
    assert np.array_equal(first_frame(tmp_path), np.iinfo(dtype).max - stored)


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr", "RGBA"])
def test_other_colour_spaces_become_rgb(tmp_path, mode):
    Image.fromarray(colour := noise(20, 30, 3)).convert(mode).save(tmp_path / "a.tif")
    assert np.allclose(first_frame(tmp_path), colour, rtol=0, atol=3)


def test_a_fourth_channel_is_kept_and_alpha_is_not(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", four := noise(20, 30, 4), photometric="rgb")
    assert np.array_equal(first_frame(tmp_path), four)
    four[..., 3] = 255
    tifffile.imwrite(tmp_path / "a.tif", four, photometric="rgb")
    assert np.array_equal(first_frame(tmp_path), four[..., :3])


def test_deep_colour_keeps_its_bits(tmp_path):
    deep = noise(20, 30, 3, dtype=np.uint16)
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(deep, level=0))
    (tmp_path / "a.ppm").write_bytes(b"P6\n# a note\n30 20\n65535\n" + deep.astype(">u2").tobytes())
    for name in ("a.jp2", "a.ppm"):
        assert np.array_equal(first_frame(tmp_path / name), deep)


def test_an_animated_png_is_a_sequence(tmp_path):
    first, *rest = map(Image.fromarray, movie := noise(4, 20, 30, 3))
    first.save(tmp_path / "a.png", save_all=True, append_images=rest)
    with open_frames(tmp_path) as frames:
        assert frames.sequence(0) == range(4)
        assert all(np.array_equal(frames.read(frame), movie[frame]) for frame in (2, 0, 3, 1))
        assert len({frames.fingerprint(frame) for frame in range(4)}) == 4


def test_an_imagej_stack_with_an_interval_is_a_movie(tmp_path):
    note = "ImageJ=1.54f\nimages=5\nslices=5\nunit=micron\nfinterval=300\nspacing=0.65\n"
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 20, 30), description=note, metadata=None)
    with open_frames(tmp_path) as frames:
        assert (frames.layout.axes, frames.info(4).time_s) == ("TYX", 1200)


def write_video(path, picture, pixel_format="yuv444p", aspect=None, **display):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 7, {"qp": "0"})
        stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
        stream.codec_context.pix_fmt = pixel_format
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        if display:
            stream.set_display_rotation(**display)
        stored = "rgb24" if picture.dtype == np.uint8 else "rgb48le"
        container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, stored)))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_a_mirrored_video_is_shown_as_a_player_does(tmp_path, degrees):
    picture = np.zeros((48, 64, 3), np.uint8)
    picture[:16, :32] = 255
    shown = first_frame(write_video(tmp_path / "a.mp4", picture, degrees=degrees, hflip=True))
    assert np.array_equal(shown > 128, np.rot90(picture, degrees // 90)[:, ::-1] > 128)


def test_a_video_keeps_its_bits_and_its_shape(tmp_path):
    ramp = np.linspace(0, 4000, 64).astype(np.uint16)[:, None] + np.zeros((48, 64, 3), np.uint16)
    assert len(np.unique(first_frame(write_video(tmp_path / "deep.mp4", ramp, "yuv444p10le"))[..., 1])) > 40
    with open_frames(write_video(tmp_path / "wide.mp4", noise(48, 64, 3), aspect=2)) as frames:
        assert (frames.read(0).shape, frames.uses_playback_time) == ((48, 128, 3), True)
    assert not open_frames(tmp_path / "wide.mp4", Layout(interval_s=60)).uses_playback_time


@pytest.mark.parametrize(
    ("options", "layout"),
    [
        ({"scale": (1, 1, 2, 2)}, Layout()),
        ({"axis_labels": ("z", "Time", "y", "x")}, Layout(axes="ZTYX")),
        (
            {"scale": (2, 5, 250, 500), "units": ("um", "min", "nm", "nm")},
            Layout(axes="ZTYX", pixel_um=(0.5, 0.25), interval_s=300, z_step_um=2),
        ),
    ],
)
def test_a_layer_states_its_axes_and_calibration(options, layout):
    layer = ImageLayer(noise(5, 6, 20, 30), **options)
    stated = open_frames(layer).layout
    assert stated.axes == (layout.axes or "TZYX")
    for name in ("pixel_um", "interval_s", "z_step_um"):
        assert getattr(stated, name) == pytest.approx(getattr(layout, name))
    assert layout_of_layer(layer, Layout(pixel_um=7)).pixel_um == 7


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("45 min", 2700),
        ("1,5 h", 5400),
        ("1 h 30 Min", 5400),
        (" 30 s ", 30),
        ("250ms", 0.25),
        ("2 days", 172800),
        ("", None),
    ],
)
def test_a_typed_interval(text, seconds):
    assert parse_interval(text) == pytest.approx(seconds)


@pytest.mark.parametrize(
    "text", ["45 m", "30", "soon", "0", "-5 s", "1:30", "1 30", "1,500 s", "9**9**9", "1e999 s"]
)
def test_a_typed_interval_that_is_unclear_is_refused(text):
    with pytest.raises(ActiveLocError):
        parse_interval(text)


def test_a_typed_length():
    assert [parse_length(text) for text in ("650 nm", "0,65 µm", ".65")] == pytest.approx([0.65] * 3)
