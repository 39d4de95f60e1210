"""What the detector is shown: brightness, pixel size and channels."""

import numpy as np
import pytest
import tifffile
from scenes import mistakes
from scipy.ndimage import gaussian_filter

from napari_activeloc import ActiveLocError, Box, Layout, Project
from napari_activeloc.detectors import detector_class

SIDE = 144


def cells(seed, levels, radius=7, pitch=24):
    """Discs of these brightnesses with no noise, and their boxes."""
    rng = np.random.default_rng(seed)
    places = rng.permutation(
        [(x, y) for x in range(pitch // 2, SIDE, pitch) for y in range(pitch // 2, SIDE, pitch)]
    )
    ys, xs = np.indices((SIDE, SIDE)) + 0.5
    image, boxes = np.zeros((SIDE, SIDE)), []
    for (x, y), level in zip(places + rng.uniform(-2, 2, places.shape), levels, strict=False):
        image[np.hypot(xs - x, ys - y) < radius] = level * rng.uniform(0.9, 1.1)
        boxes.append(Box(x - radius, y - radius, x + radius, y + radius))
    return gaussian_filter(image, 0.8), boxes


def camera(signal, seed=0):
    return (np.asarray(signal) + np.random.default_rng(seed).normal(300, 10, np.shape(signal))).astype(
        np.uint16
    )


def trained_on(tmp_path, images, truth, axes="TYX"):
    project = Project.create(
        tmp_path / "p", images, ordered=False, layout=Layout(axes=axes), detector="hough"
    )
    for frame, boxes in enumerate(truth):
        project.commit(frame, boxes)
    return project


def test_a_blank_is_empty_and_a_fibre_hides_nothing_but_exposure_and_stain_may_change(tmp_path):
    signal, boxes = cells(0, [1000] * 10)
    other, truth = cells(1, [1000] * 10)
    fibre = other.copy()
    fibre[-3:, :90] = 20_000
    images = camera([signal, 0 * other, fibre, 6 * other, 0.3 * other, other])
    images[5] = images[5] // 8
    with trained_on(tmp_path, images, [boxes]) as project:
        assert project.propose(1) == []
        assert [mistakes(project.propose(frame), truth) for frame in range(2, 6)] == [0] * 4


@pytest.mark.parametrize("negative_level", [100, 600])
def test_a_negative_control_has_no_positive_cell(tmp_path, negative_level):
    images, truth = [], []
    for seed, positives in enumerate([4, 6, 3, 5, 0, 5]):
        marker, boxes = cells(seed, [2000] * positives + [negative_level] * (14 - positives))
        images.append([cells(seed, [1000] * 14)[0], marker])
        truth.append(boxes[:positives])
    with trained_on(tmp_path, camera(images), truth[:4], "TCYX") as project:
        assert project.propose(4) == []
        assert mistakes(project.propose(5), truth[5]) == 0


def test_files_of_another_pixel_size_are_seen_at_the_learned_one(tmp_path):
    (folder := tmp_path / "images").mkdir()
    fields = [cells(seed, [1000] * 10) for seed in range(3)]
    for n, (signal, _) in enumerate(fields):
        binning = 2 if n == 2 else 1
        image = camera(signal).reshape(SIDE // binning, binning, -1, binning).mean((1, 3)).astype(np.uint16)
        tifffile.imwrite(
            folder / f"{n}.tif", image, imagej=True, resolution=[2 / binning] * 2, metadata={"unit": "um"}
        )
    with trained_on(tmp_path, folder, [boxes for _, boxes in fields[:2]], None) as project:
        assert mistakes(project.propose(2), [Box(*np.divide(box.edges, 2)) for box in fields[2][1]]) == 0


def test_classes_that_the_user_nests_are_both_found(tmp_path):
    images, truth = [], []
    for seed in range(3):
        cytoplasm, outer = cells(seed, [400] * 6, radius=14, pitch=36)
        nuclei, inner = cells(seed, [900] * 6, radius=10, pitch=36)
        images.append(cytoplasm + nuclei)
        truth.append([Box(*b.edges, "cell") for b in outer] + [Box(*b.edges, "nucleus") for b in inner])
    with trained_on(tmp_path, camera(images), truth[:2]) as project:
        project.add(2, truth[2][0])
        assert sorted(box.label for box in project.propose(2)) == ["cell"] * 5 + ["nucleus"] * 6


def test_a_model_refuses_other_channels(tmp_path):
    signal, boxes = cells(0, [1000] * 10)
    with trained_on(tmp_path, camera([[signal, signal]]), [boxes], "TCYX") as project:
        with pytest.raises(ActiveLocError, match=r"2 channel.*has 3"):
            project.detect(camera(np.dstack([signal] * 3)))
        project.export_model(tmp_path / "model.safetensors")
    with pytest.raises(ActiveLocError, match=r"2 channel.*has 3"):
        Project.create(
            tmp_path / "other", camera(np.dstack([signal] * 3)), start_from=tmp_path / "model.safetensors"
        )


def test_a_start_model_that_cannot_run_here_blocks_no_other_detector(
    trained, tmp_path, folder, truth, monkeypatch
):
    trained.configure(detector="lsvm")
    with Project.create(tmp_path / "started", folder, start_from=trained.path) as project:
        monkeypatch.setattr(detector_class("lsvm"), "unavailable", lambda: "Install it.")
        project.configure(detector="hough")
        project.commit(0, truth[0])
        assert mistakes(project.propose(2), truth[2]) == 0


def test_a_frame_that_lacks_a_teaching_channel_is_not_counted_as_empty(tmp_path):
    (folder := tmp_path / "plate").mkdir()
    truth = []
    for site in (1, 2, 3):
        image, boxes = cells(site, [2000] * 10)
        truth.append(boxes)
        for channel in (1, 2) if site < 3 else (1,):
            tifffile.imwrite(folder / f"p_B03_s{site}_w{channel}.tif", camera(image, channel))
    with Project.create(tmp_path / "p", folder, detector="hough") as project:
        project.commit(0, truth[0])
        project.predict()
        assert project.predicted_frames() == [1]
        assert "has no file for its channel w2" in project.images.unreadable()[0].cause
        assert project.image(2).shape == (SIDE, SIDE, 2)
        project.configure(channels=[0])
        project.predict()
        assert mistakes(project.predicted(2), truth[2]) == 0
