"""Regions, pyramids, slides and volumes."""

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from napari_activeloc import ActiveLocError, Channels, Layout
from napari_activeloc.images import describe, display_stack, open_frames, reopen_frames


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)


def write_slide(path, image, ome=False, extras=()):
    with tifffile.TiffWriter(path, ome=ome) as file:
        options = {"tile": (64, 64), "compression": "zlib", "photometric": "rgb"}
        metadata = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25} if ome else None
        file.write(image, subifds=2, metadata=metadata, **options)
        for factor in (2, 4):
            file.write(image[::factor, ::factor], subfiletype=1, metadata=None, **options)
        for name in extras:
            file.write(noise(40, 50, 3), photometric="rgb", metadata={"Name": name})
    return path


def write_ome_zarr(group, image, axes="cyx"):
    units = {"t": "minute", "z": "micrometer", "y": "nanometer", "x": "nanometer"}
    datasets = []
    for level in range(2):
        group.create_array(str(level), data=image[..., :: 2**level, :: 2**level].copy())
        scale = [{"t": 5, "z": 2, "c": 1}.get(axis, 650 * 2**level) for axis in axes]
        datasets.append(
            {"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        )
    listed = [{"name": axis, "unit": units.get(axis)} for axis in axes]
    group.attrs["ome"] = {
        "multiscales": [{"axes": listed, "datasets": datasets}],
        "omero": {"channels": [{"label": "DAPI"}, {"label": "GFP"}]},
    }


def counting_slide(side, touched):
    def tile(block_id):
        touched.append(block_id)
        return np.full((2000, 2000), sum(block_id) % 256, np.uint8)

    chunks = ((2000,) * (side // 2000),) * 2
    return da.map_blocks(lambda block_id: tile(block_id), chunks=chunks, meta=np.empty((0, 0), np.uint8))


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    image = noise(201, 303, 3)
    Image.fromarray(image).save(folder / "a.png")
    tifffile.imwrite(folder / "plain.tif", image)
    write_slide(folder / "slide.tif", image)
    sources = [folder / "a.png", folder / "plain.tif", folder / "slide.tif", image, da.from_array(image, 50)]
    opened = [open_frames(source) for source in sources]
    yield image, opened
    for frames in opened:
        frames.close()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(-20, 300), st.floats(-20, 200), st.floats(21, 200), st.floats(21, 200))
def test_a_region_is_that_part_of_the_frame(every_kind, x, y, width, height):
    image, opened = every_kind
    wanted = image[max(0, int(y)) : int(np.ceil(y + height)), max(0, int(x)) : int(np.ceil(x + width))]
    for frames in opened:
        assert np.array_equal(frames.read(0, (x, y, x + width, y + height)), wanted)


@pytest.mark.parametrize("region", [(400, 0, 500, 10), (10, 10, 10, 20), (0, 0, np.nan, 5), (1, 2, 3), "all"])
def test_a_region_without_pixels_is_refused(every_kind, region):
    with pytest.raises(ActiveLocError, match="region"):
        every_kind[1][0].read(0, region)


def test_changing_what_was_read_changes_nothing_else(every_kind):
    image, opened = every_kind
    for frames in opened:
        frames.read(0)[:] = 0
        assert np.array_equal(frames.read(0), noise(*image.shape))


@pytest.mark.parametrize("options", [{}, {"rowsperstrip": 50, "compression": "zlib"}, {"tile": (256, 256)}])
def test_a_large_tiff_is_read_in_part(tmp_path, options, monkeypatch):
    image = np.add.outer(np.arange(2000), 3 * np.arange(2100)).astype(">u2")
    tifffile.imwrite(path := tmp_path / "large.tif", image, **options)
    monkeypatch.delattr(tifffile.TiffPage, "asarray")
    monkeypatch.delattr(tifffile.FileHandle, "read_array")
    with open_frames(path) as frames:
        assert np.array_equal(frames.read(0, (1000, 500, 1300, 600)), image[500:600, 1000:1300])


@pytest.mark.parametrize("extras", [("label", "macro"), ("", "")])
def test_a_slide_is_one_frame_with_levels(tmp_path, extras):
    path = write_slide(tmp_path / "slide.ome.tif", image := noise(201, 303, 3), ome=True, extras=extras)
    with open_frames(path) as frames:
        assert (len(frames), frames.downsamples(0), frames.info(0).pixel_um) == (1, (1, 2, 4), (0.25, 0.25))
        assert np.array_equal(frames.read(0, (40, 20, 101, 60), 2), image[20:60:4, 40:104:4])
        levels = display_stack(frames).levels
        assert [level.shape for level in levels] == [(201, 303, 3), (100, 151, 3), (50, 75, 3)]
        assert np.array_equal(levels[1][10:30, 5:], image[20:60:2, 10:302:2])
        with pytest.raises(ActiveLocError, match="no level 3"):
            frames.read(0, level=3)


def test_an_aperio_slide(tmp_path):
    image = noise(512, 768, 3)
    note = "Aperio Image Library v12\r\n768x512 (64x64) RAW|AppMag = 20|MPP = 0.4990"
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        file.write(image, tile=(64, 64), description=note, metadata=None)
        file.write(image[::8, ::8], description=note, metadata=None)
        file.write(image[::4, ::4], tile=(64, 64), description=note, metadata=None)
        file.write(image[:30, :30], description="Aperio\r\nlabel 30x30", subfiletype=1, metadata=None)
    with open_frames(tmp_path) as frames:
        assert (describe(frames), frames.downsamples(0)) == ("1 image, in colour, 0.499 µm", (1, 4))
        assert np.array_equal(frames.read(0, level=1), image[::4, ::4])


def test_an_ome_zarr_image(tmp_path):
    image = noise(3, 2, 4, 20, 30)
    write_ome_zarr(zarr.open_group(path := tmp_path / "cells.zarr", mode="w"), image, "tczyx")
    for images in (path, tmp_path):
        with open_frames(images, Layout(z="volume")) as frames:
            assert frames.info(2) == (30, 20, (0.65, 0.65), 600, 4, 2, ())
            assert frames.channel_names == ("DAPI", "GFP")
            assert np.array_equal(frames.read(2, level=1), np.moveaxis(image[2], 0, -1)[:, ::2, ::2])
            assert len(reopen_frames(frames.source_spec(tmp_path), tmp_path)) == 3


def test_an_ome_zarr_plate(tmp_path):
    plate = zarr.open_group(tmp_path / "plate.zarr", mode="w")
    plate.attrs["ome"] = {"plate": {"name": "run", "wells": [{"path": "B/3"}, {"path": "C/10"}]}}
    for number, well in enumerate(("B/3", "C/10")):
        plate.create_group(well).attrs["ome"] = {"well": {"images": [{"path": "0"}, {"path": "1"}]}}
        for site in range(2):
            write_ome_zarr(plate.create_group(f"{well}/{site}"), np.full((2, 20, 30), 2 * number + site))
    with open_frames(tmp_path / "plate.zarr") as frames:
        assert describe(frames) == "2 wells × 2 sites, 2 channels, 0.65 µm"
        assert (frames.place(2)[:3], frames.read(2)[0, 0, 0]) == (("run", "C10", "1"), 2)


def test_a_huge_lazy_image_is_never_read_whole():
    touched = []
    frames = open_frames(counting_slide(100_000, touched))
    assert frames.read(0, (50_100, 70_100, 50_600, 70_400)).shape == (300, 500)
    assert touched == [(35, 25)]
    for whole in (lambda: frames.read(0), lambda: np.asarray(display_stack(frames))):
        with pytest.raises(ActiveLocError, match="megapixels"):
            whole()
    assert len(touched) == 1
    frames.fingerprint(0)
    overview = np.asarray(display_stack(frames).levels[-1])
    assert max(overview.shape) <= 2048
    assert overview[0, 0] < overview[-1, -1]
    assert len(touched) < 150


def test_the_levels_of_lazy_arrays_and_of_their_channels():
    class Multiscale(list):
        """As napari's."""

        shape = property(lambda self: self[0].shape)
        dtype = property(lambda self: self[0].dtype)
        shapes = property(lambda self: [level.shape for level in self])

    image = noise(64, 96)
    levels = [da.from_array(image[::factor, ::factor]) for factor in (1, 4)]
    assert open_frames(levels).downsamples(0) == (1, 4)
    frames = open_frames(Channels([Multiscale(levels), Multiscale(levels)]))
    assert np.array_equal(frames.read(0, level=1)[..., 1], image[::4, ::4])
    assert open_frames(image).downsamples(0) == (1,)


def test_a_volume_is_one_frame():
    stack = noise(3, 5, 2, 20, 30)
    frames = open_frames(stack, Layout(axes="TZCYX", z="volume", z_step_um=2))
    volume = np.moveaxis(stack[1], 1, -1)
    assert (len(frames), frames.info(1).depth, frames.info(1).z_step_um) == (3, 5, 2)
    assert (frames.sequence(1), frames.planes(1), frames.find(frames.key(1))) == (range(3), range(1, 2), 1)
    assert np.array_equal(frames.read(1), volume)
    assert np.array_equal(frames.read(1, (2, 3, 12, 9)), volume[:, 3:9, 2:12])
    assert np.array_equal(frames.read_plane(1, 4), volume[4])
    assert open_frames(stack, Layout(axes="TZCYX", z="max")).find(frames.key(1)) is None
    with pytest.raises(ActiveLocError, match="no plane 5"):
        frames.read_plane(1, 5)


def test_the_pages_of_a_plain_stack_are_planes_when_volumes_are_asked_for(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", stack := noise(6, 20, 30), metadata=None)
    for images in (stack, tmp_path):
        with open_frames(images, Layout(z="volume")) as frames:
            assert np.array_equal(frames.read(0), stack)


def test_a_folder_of_stacks_has_a_slider_for_each_axis(tmp_path):
    stacks = [noise(3, 5, 20, 30), noise(2, 4, 10, 40)]
    for name, stack in zip("ab", stacks, strict=True):
        tifffile.imwrite(tmp_path / f"{name}.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    for z in ("planes", "volume"):
        with open_frames(tmp_path, Layout(z=z)) as frames:
            shown = display_stack(frames)
            assert (shown.axis_labels, shown.shape) == (
                ("position", "time", "z", "y", "x"),
                (2, 3, 5, 20, 40),
            )
            assert np.array_equal(shown[1, 1, :4, :10], stacks[1][1])
            assert not shown[1, 2].any()
            assert shown.sliders.frame_at((1, 2, 0)) is None
            assert all(shown.sliders.frame_at(shown.sliders.index_of(f)) == f for f in range(len(frames)))
    for z in ("max", "volume"):
        with open_frames(tmp_path, Layout(z=z)) as frames:
            assert np.array_equal(display_stack(frames, projected=True)[0, 2, :, :30], stacks[0][2].max(0))
