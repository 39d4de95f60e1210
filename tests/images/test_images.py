import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image, ImageOps

from napari_activeloc import ActiveLocError, Channels, Layout
from napari_activeloc.images import display_stack, open_frames
from napari_activeloc.images.intensity import normalised


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


def names(frames):
    return [frames.name(frame) for frame in range(len(frames))]


def test_a_folder_as_people_keep_it(tmp_path):
    (tmp_path / "b").mkdir()
    for name in ["img10.PNG", "img2.png", "Img1.JpG", "细胞.bmp", "b/img2.png", ".hidden.png", "._img2.png"]:
        Image.fromarray(noise(20, 30)).save(tmp_path / name)
    for name in ["notes.txt", "Thumbs.db"]:
        (tmp_path / name).write_text("x")
    with open_frames(tmp_path) as frames:
        assert names(frames) == ["Img1.JpG", "img2.png", "img10.PNG", "细胞.bmp", "b/img2.png"]
        assert frames.sequence(1) == range(1, 2)
    with open_frames(tmp_path, Layout(ordered=True)) as frames:
        assert frames.sequence(1) == range(4)
    with open_frames([tmp_path / "img10.PNG", tmp_path / "img2.png"]) as frames:
        assert names(frames) == ["img10.PNG", "img2.png"]


def test_alpha_palette_depth_and_mixed_sizes(tmp_path):
    colour, deep = noise(20, 30, 3) // 128 * 255, noise(40, 10, dtype=np.uint16)
    Image.fromarray(colour).convert("RGBA").save(tmp_path / "1.png")
    Image.fromarray(colour).quantize(8).save(tmp_path / "2.png")
    Image.fromarray(deep).save(tmp_path / "3.png")
    with open_frames(tmp_path) as frames:
        for frame, wanted in enumerate([colour, colour, deep]):
            assert np.array_equal(frames.read(frame), wanted)
        assert np.array_equal(display_stack(frames)[2][:, :10, 1], deep)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_as_pillow_does(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(noise(20, 30, 3)).save(path := tmp_path / "photo.jpg", exif=exif)
    with open_frames(tmp_path) as frames, Image.open(path) as picture:
        upright = ImageOps.exif_transpose(picture)
        assert np.array_equal(frames.read(0), upright)
        assert frames.info(0)[:2] == upright.size


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (2, 4), "metadata": {"axes": "TZCYX", "unit": "um", "finterval": 90}},
        {
            "ome": True,
            "metadata": {"axes": "TZCYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "TimeIncrement": 90},
        },
    ],
)
def test_hyperstacks_keep_their_axes_and_calibration(tmp_path, options):
    tifffile.imwrite(
        path := tmp_path / "stack.tif", stack := noise(4, 3, 2, 20, 30, dtype=np.uint16), **options
    )
    with open_frames(path) as frames:
        assert (len(frames), frames.name(7), frames.info(7)) == (
            12,
            "stack.tif [t=2 z=1]",
            (30, 20, (0.5, 0.25), 180, 1, 1 if "imagej" in options else None, ()),  # ImageJ omits a step of 1
        )
        assert np.array_equal(frames.read(7), stack[2, 1].transpose(1, 2, 0))
        assert (frames.sequence(7), frames.planes(7)) == (range(1, 11, 3), range(6, 9))
    with open_frames(path, Layout(z="max")) as frames:
        assert np.array_equal(frames.read(2), stack[2].max(0).transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("shape", "asked", "axes", "count"),
    [
        ((20, 64, 96), None, "TYX", 20),
        ((3, 64, 96), None, "TYX", 3),
        ((3, 64, 96), "CYX", "CYX", 1),
        ((64, 96, 3), None, "YXC", 1),
        ((64, 96, 3), "YXT", "YXT", 3),
    ],
)
def test_axes_are_guessed_and_can_be_changed(shape, asked, axes, count):
    frames = open_frames(noise(*shape), Layout(axes=asked))
    assert (frames.layout.axes, len(frames), frames.read(0).shape[:2]) == (axes, count, (64, 96))


def test_lazy_arrays_are_read_a_frame_at_a_time():
    stack, touched = noise(6, 20, 30), []
    lazy = da.from_array(stack, (1, 20, 30)).map_blocks(
        lambda block: touched.append(1) or block, meta=stack[:0]
    )
    for images in (lazy, zarr.array(stack), list(stack)):
        assert np.array_equal(open_frames(images).read(4), stack[4])
    assert len(touched) == 1
    assert np.array_equal(
        open_frames(Channels([stack, stack[::-1]])).read(0), np.dstack([stack[0], stack[5]])
    )


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.mp4"])
@pytest.mark.parametrize("damage", ["empty", "text", "cut"])
def test_a_broken_file_is_named(tmp_path, name, damage):
    Image.fromarray(noise(200, 300)).save(path := tmp_path / name, "png" if name == "a.mp4" else None)
    path.write_bytes({"empty": b"", "text": b"hello there", "cut": path.read_bytes()[:9000]}[damage])
    with pytest.raises(ActiveLocError, match=name), open_frames(path) as frames:
        frames.read(0)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((30_000, 30_000), "megapixels"),
        ((3_000_000, 8, 8), "frames"),
        ((0, 8, 8), "no image"),
        ((8,), "no image"),
    ],
)
def test_input_past_the_limits_is_refused(shape, cause):
    with pytest.raises(ActiveLocError, match=cause):
        open_frames(np.broadcast_to(np.uint8(0), shape)).read(0)


def test_an_empty_field_is_not_stretched_into_objects():
    field = np.random.default_rng(0).normal(1000, 5, (100, 150))
    assert normalised(field).max() < 200
    assert not normalised(np.full((9, 9), np.nan)).any()
