"""The largest input that is accepted. Each is checked from headers, before pixels are read."""

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.base import PixelFormat

MAX_FRAMES = 2_000_000
MAX_PIXELS = 400_000_000
MAX_CHANNELS = 256
MAX_READ_BYTES = 4 * 2**30


def check_frame_count(count: int) -> None:
    if count > MAX_FRAMES:
        raise ActiveLocError(f"There are more than {MAX_FRAMES:,} frames, the limit. Open them in parts.")


def check_channel_count(count: int) -> None:
    if count > MAX_CHANNELS:
        raise ActiveLocError(
            f"{count:,} channels are over the limit of {MAX_CHANNELS}. Check which axis is which."
        )


def check_read_size(plane: PixelFormat, depth: int = 1) -> None:
    """Refuse to bring more than this into memory at once."""
    pixels = plane.width * plane.height
    advice = "A larger image is read a region at a time, from a tiled TIFF, an OME-Zarr or an array."
    if pixels > MAX_PIXELS:
        raise ActiveLocError(
            f"{plane.width:,} × {plane.height:,} pixels are over the limit of {MAX_PIXELS // 10**6} "
            f"megapixels that are read at once. {advice}"
        )
    if depth * pixels * plane.channels * plane.dtype.itemsize > MAX_READ_BYTES:
        raise ActiveLocError(f"It is over the limit of {MAX_READ_BYTES >> 30} GiB read at once. {advice}")
