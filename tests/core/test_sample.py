import hashlib

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import serving

from napari_activeloc import ActiveLocError, Cancelled
from napari_activeloc.sample import (
    INTERPHASE,
    MITOTIC,
    SyntheticSlide,
    download_cetres,
    synthetic_stacks,
    synthetic_timelapse,
    synthetic_tissue,
)


def test_the_synthetic_movie_repeats_and_has_truth_for_both_kinds():
    movie = synthetic_timelapse(12, (200, 300))
    assert np.array_equal(synthetic_timelapse(3, (200, 300)).images, movie.images[:3])
    assert {box.label for boxes in movie.boxes for box in boxes} == {MITOTIC, INTERPHASE}
    division = next(division for division in movie.divisions if division.daughters)
    assert set(division.daughters) <= set(movie.cell_ids[division.last_frame + 1])


def test_the_real_sample_is_fetched_once_checked_and_credited(tmp_path):
    asked, hashes = [], {"a.png": hashlib.sha256(b"/a.png").hexdigest()}
    with serving(lambda path, *_: asked.append(path) or (200, {}, path.encode())) as address:
        for _ in range(2):
            assert download_cetres(tmp_path, url=f"{address}/", sha256=hashes) == [tmp_path / "a.png"]
        assert asked == ["/a.png"]
        with pytest.raises(ActiveLocError, match="Cannot download"):
            download_cetres(tmp_path, url=f"{address}/", sha256={"b.png": hashes["a.png"]})
    assert "Becker" in (tmp_path / "CREDIT.txt").read_text()
    assert not (tmp_path / "b.png").exists()


def pixels_in(image, box):
    return image[int(box.y_min) : int(box.y_max), int(box.x_min) : int(box.x_max)]


@pytest.fixture(scope="module")
def slide():
    """Its sides are multiples of nothing, and it spans several blocks and chunks."""
    slide = SyntheticSlide((601, 1103), seed=1, mitotic_share=0.05)
    return slide, slide.read()


def test_tissue_repeats_and_its_boxes_hold_dark_figures_that_are_not_the_only_dark_things():
    tissue = synthetic_tissue(4)
    assert (tissue.images.shape, tissue.images.dtype) == ((4, 512, 512, 3), np.uint8)
    assert np.array_equal(synthetic_tissue(1).images[0], tissue.images[0])
    assert not np.array_equal(synthetic_tissue(1, seed=1).images[0], tissue.images[0])
    assert 2 <= sum(map(len, tissue.boxes)) <= 16
    for image, boxes in zip(tissue.images, tissue.boxes, strict=True):
        dark = image[..., 0] < 90
        inside = [pixels_in(dark, box).sum() for box in boxes]
        assert all(count > 40 for count in inside)
        assert dark.sum() > 3 * sum(inside)


@settings(max_examples=15)
@given(x=st.integers(0, 1102), y=st.integers(0, 600), width=st.integers(1, 600), height=st.integers(1, 200))
def test_a_region_of_a_slide_is_that_part_of_the_whole(slide, x, y, width, height):
    slide, whole = slide
    x_max, y_max = min(x + width, 1103), min(y + height, 601)
    assert np.array_equal(slide.read((x, y, x_max, y_max)), whole[y:y_max, x:x_max])
    centred = [box for box in slide.boxes() if x <= box.centre[0] < x_max and y <= box.centre[1] < y_max]
    assert slide.boxes((x, y, x_max, y_max)) == centred


def test_a_slide_of_any_size_is_lazy(slide):
    slide, whole = slide
    assert np.array_equal(slide.to_dask().compute(), whole)
    huge = SyntheticSlide((80_000, 100_000))
    corner = huge.to_dask()[-50:, -70:].compute()
    assert np.array_equal(corner, huge.read((99_930, 79_950, 100_000, 80_000)))
    with pytest.raises(ActiveLocError, match="not within the slide"):
        huge.read((99_990, 0, 100_010, 10))


def test_a_slide_is_saved_as_a_pyramid_with_its_pixel_size(slide, tmp_path):
    slide, whole = slide
    slide.save(tmp_path / "slide.ome.tif")
    with tifffile.TiffFile(tmp_path / "slide.ome.tif") as tiff:
        (series,) = tiff.series
        full, reduced = (level.asarray() for level in series.levels)
        assert tiff.pages.first.is_tiled
        assert tiff.pages.first.get_resolution() == (20_000, 20_000)
        assert 'PhysicalSizeX="0.5"' in tiff.ome_metadata
    assert np.array_equal(full, whole)
    assert reduced.shape == (151, 276, 3)
    means = whole[:600, :1100].reshape(150, 4, 275, 4, 3).mean((1, 3))
    assert np.abs(reduced[:150, :275] - means).max() <= 1


def test_a_cancelled_save_leaves_no_file(slide, tmp_path):
    def cancel(fraction):
        if fraction > 0:
            raise Cancelled

    folder = tmp_path / "out"
    folder.mkdir()
    with pytest.raises(Cancelled):
        slide[0].save(folder / "slide.ome.tif", cancel)
    assert not list(folder.iterdir())


def test_stacks_repeat_and_their_boxes_hold_bright_nuclei_some_above_one_another():
    sample = synthetic_stacks(3, (24, 96, 96))
    assert (sample.images.shape, sample.images.dtype) == ((3, 24, 96, 96), np.uint16)
    assert np.array_equal(synthetic_stacks(1, (24, 96, 96)).images[0], sample.images[0])
    assert len({len(boxes) for boxes in sample.boxes}) > 1
    stacked = 0
    for stack, boxes in zip(sample.images, sample.boxes, strict=True):
        background = np.ones(stack.shape, bool)
        for box in boxes:
            planes = slice(int(box.z_min), int(box.z_max))
            pixels_in(background[planes].transpose(1, 2, 0), box)[:] = False
            assert pixels_in(stack[planes].transpose(1, 2, 0), box).mean() > 1.5 * np.median(stack)
            stacked += any(other.z_min >= box.z_max and other.contains(*box.centre) for other in boxes)
        assert np.percentile(stack[background], 99) < 2 * np.median(stack)
    assert stacked >= 3
