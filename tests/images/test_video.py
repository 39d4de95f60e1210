from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from napari_activeloc import Box, Project
from napari_activeloc.images import open_frames


def picture(number):
    """Its number in binary, as eight stripes over the top half."""
    pixels = np.full((48, 64, 3), 128, np.uint8)
    pixels[:24] = 255 * np.unpackbits(np.uint8([number])).repeat(8)[:, None]
    return pixels


def number_in(pixels):
    return int(np.packbits(pixels[12, 4::8, 0] > 128)[0])


def write(path, times, codec="libx264", rotation=0):
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "Zellen"
        stream = container.add_stream(
            codec, 25, {"g": "12", "bf": "2", "sc_threshold": "1000000000" if codec != "libx264" else "0"}
        )
        stream.codec_context.width, stream.codec_context.height = 64, 48
        if rotation:
            stream.set_display_rotation(rotation)
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(picture(number))
            frame.pts, frame.time_base = time, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "avi", "ts"])
def test_a_frame_is_the_same_picture_however_it_is_reached(tmp_path, suffix, codec):
    with open_frames(write(tmp_path / f"movie.{suffix}", range(150), codec)) as frames:
        order = np.random.default_rng(0).permutation(150).tolist()
        assert len(frames) == 150
        assert [number_in(frames.read(frame)) for frame in order] == order


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_uneven_timestamps_keep_the_last_box_with_the_last_picture(tmp_path, suffix):
    path = write(tmp_path / f"movie.{suffix}", [0, 1, 2, 10, 11, 30, 31, 32, 70, 75])
    with Project.create(tmp_path / "p", path) as project:
        assert (len(project), project.frames.info(9).time_s) == (10, pytest.approx(3))
        project.commit(9, [Box(1, 2, 30, 20)])
        project.export(tmp_path / "yolo", "yolo")
    (image,) = (file for file in (tmp_path / "yolo" / "images").rglob("*") if file.is_file())
    assert number_in(np.asarray(Image.open(image))) == 9


def test_a_phones_rotation_is_applied(tmp_path):
    with open_frames(write(tmp_path / "phone.mp4", range(9), rotation=90)) as frames:
        assert frames.info(5)[:2] == (48, 64)
        assert number_in(np.rot90(frames.read(5), -1)) == 5


def test_a_title_in_a_windows_code_page_does_not_keep_a_video_from_opening(tmp_path):
    path = write(tmp_path / "camera.avi", range(9), "mpeg4")
    assert b"Zellen" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Zellen", "Größen".encode("cp1252")))
    with open_frames(path) as frames:
        assert number_in(frames.read(5)) == 5
