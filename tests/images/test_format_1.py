"""Images that release 0.1.0 opened keep the frames that it gave them.

`format_1.json` holds `record(folder)` as that release computed it. To write it again, run this file
with that release, in which the package `images` was called `frames`.
"""

import hashlib
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_activeloc import Layout
from napari_activeloc.images import open_frames, reopen_frames

RECORD = Path(__file__).with_name("format_1.json")
LAYOUTS = {"stills": {}, "series": {"ordered": True}, "projected": {"z": "max"}}


def ramp(*shape):
    return (np.arange(np.prod(shape)) % 251).astype(np.uint8).reshape(shape)


def write_images(folder):
    """One of each kind that is now read in another way."""
    for t, well, w in np.ndindex(2, 2, 2):
        (folder / f"TimePoint_{t}").mkdir(exist_ok=True)
        tifffile.imwrite(folder / f"TimePoint_{t}/p_B0{well + 2}_w{w}.tif", ramp(6, 9) + t + 2 * well + 4 * w)
    tifffile.imwrite(folder / "a.tif", ramp(6, 9), photometric="miniswhite")
    tifffile.imwrite(folder / "a_masks.tif", ramp(6, 9))
    tifffile.imwrite(folder / "a.svs", ramp(6, 9))
    tifffile.imwrite(folder / "four.tif", ramp(6, 9, 4), photometric="rgb")
    note = "ImageJ=1.54f\nimages=5\nslices=5\nfinterval=300\nspacing=0.65\n"
    tifffile.imwrite(folder / "movie.tif", ramp(5, 6, 9), description=note, metadata=None)
    with tifffile.TiffWriter(folder / "slide.ome.tif") as file:
        file.write(ramp(16, 24, 3))
        file.write(ramp(6, 9, 3), metadata={"Name": "label"})
    with tifffile.TiffWriter(folder / "uneven.ome.tif") as file:
        for length in (5, 6):
            file.write(ramp(length, 6, 9), metadata={"axes": "TYX"})
    first, *rest = map(Image.fromarray, ramp(3, 6, 9))
    first.save(folder / "animated.png", save_all=True, append_images=rest)
    (folder / "deep.ppm").write_bytes(
        b"P6 9 6 65535\n" + (ramp(6, 9, 3) * np.uint16(257)).astype(">u2").tobytes()
    )
    with av.open(str(folder / "mirrored.mp4"), "w") as container:
        stream = container.add_stream("libx264", 7)
        stream.codec_context.width, stream.codec_context.height = 64, 48
        stream.codec_context.sample_aspect_ratio = 2
        stream.set_display_rotation(0, hflip=True)
        picture = np.zeros((48, 64, 3), np.uint8)
        picture[:16, :32] = 255
        container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())


def frames_as_text(frames):
    lines = []
    for frame in range(len(frames)):
        name = frames.name(frame)
        line = (
            f"{name} {tuple(frames.key(frame))} {list(frames.sequence(frame))} {list(frames.planes(frame))}"
        )
        if not name.startswith("uneven"):  # which could not be read
            pixels = frames.read(frame)
            pixels = pixels > 128 if ".mp4" in name else pixels
            line += f" {pixels.shape} {hashlib.sha256(pixels.tobytes()).hexdigest()[:8]}"
            # The fingerprints of the others hash the file, whose bytes depend on the encoder's version.
            line += f" {frames.fingerprint(frame)}" if ".tif" in name else ""
        lines.append(line)
    return lines


def record(folder):
    recorded = {}
    for name, layout in LAYOUTS.items():
        with open_frames(folder, Layout(**layout)) as frames:
            spec = frames.recipe(folder) | {"absolute": "/images"}
            recorded[name] = {"spec": spec, "frames": frames_as_text(frames)}
    return recorded


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("files_are_unchanged", [False, True])
def test_a_source_spec_of_format_1_gives_the_same_frames(tmp_path, layout, files_are_unchanged):
    write_images(tmp_path)
    recorded = json.loads(RECORD.read_text(encoding="utf-8"))[layout]
    spec = recorded["spec"]
    for name in spec["stamps"] if files_are_unchanged else ():
        if name.endswith(".tif"):
            status = (tmp_path / name).stat()
            spec["stamps"][name] = [status.st_size, status.st_mtime_ns]
    for _ in range(2):  # the second time from the spec that is stored again
        with reopen_frames(spec, tmp_path) as frames:
            assert frames_as_text(frames) == recorded["frames"]
            spec = json.loads(json.dumps(frames.source_spec(tmp_path)))
    assert Layout.model_validate(recorded["spec"]["layout"]) == Layout(**LAYOUTS[layout])


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        write_images(Path(scratch))
        json.dump(record(Path(scratch)), sys.stdout, indent=1)
