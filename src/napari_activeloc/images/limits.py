"""The largest input that is accepted. Each is checked from headers, before pixels are read."""

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.base import PixelFormat

MAX_FRAMES = 2_000_000
MAX_PIXELS = 400_000_000
MAX_CHANNELS = 256
MAX_FRAME_BYTES = 4 * 2**30


def check_frame_count(count: int) -> None:
    if count > MAX_FRAMES:
        raise ActiveLocError(f"There are more than {MAX_FRAMES:,} frames, the limit. Open them in parts.")


def check_frame_size(frame: PixelFormat) -> None:
    pixels = frame.width * frame.height
    if pixels > MAX_PIXELS:
        raise ActiveLocError(
            f"A frame of {frame.width:,} × {frame.height:,} pixels is over the limit of "
            f"{MAX_PIXELS // 10**6} megapixels. Crop or split it."
        )
    if frame.channels > MAX_CHANNELS:
        raise ActiveLocError(
            f"{frame.channels:,} channels are over the limit of {MAX_CHANNELS}. Check which axis is which."
        )
    if pixels * frame.channels * frame.dtype.itemsize > MAX_FRAME_BYTES:
        raise ActiveLocError(f"A frame is over the limit of {MAX_FRAME_BYTES >> 30} GiB. Crop or split it.")
