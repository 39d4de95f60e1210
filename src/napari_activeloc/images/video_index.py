"""Which packet of a video holds which frame, and where decoding can start.

Frame n is the nth picture that decoding from the start would give. Timestamps cannot be trusted to
find it, so each packet is stamped with its own number before decoding, and its picture carries that.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import av
from av.container import InputContainer
from pydantic import BaseModel, Field, NonNegativeInt, model_validator

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.core.progress import Progress, portion
from napari_activeloc.images.limits import check_frame_count

# FFmpeg goes by content, and would follow a playlist named like a video to other files and hosts.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv,gif"
_ANY_TITLE: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
"""PyAV 18, the last for Python 3.11, otherwise refuses a title that is not UTF-8. Later ones never do."""
_MAX_REORDERING = 32
"""No codec shows a picture further than this from where it stores it."""
_CHECKED_FRAMES = 24
"""How many pictures are decoded to confirm the timestamps' order. More is surer and slower. A guess."""
_EMPTY_MPEG4_BYTES = 8
"""An MPEG-4 packet this small only says that the last picture stays."""

Int64 = Annotated[int, Field(gt=-(2**63), lt=2**63)]


class SeekPoint(NamedTuple):
    """A frame at which decoding can start."""

    frame: NonNegativeInt
    packet: NonNegativeInt
    timestamp: Int64
    """What to seek to."""
    byte: int
    size: int
    """`byte` and `size` tell the packet from others after a seek."""


class VideoIndex(BaseModel):
    """The frames of a video in the order shown, and the ways into it."""

    packets: list[NonNegativeInt] = Field(min_length=1)
    """For each frame, the number of its packet."""
    times_s: list[float]
    keyframes: list[SeekPoint]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.times_s) != len(self.packets):
            raise ValueError("a video needs one time for each frame")
        return self


class _Packet(NamedTuple):
    """What the container says of one packet, without its data."""

    pts: int | None
    dts: int | None
    byte: int | None
    size: int
    key: bool
    hidden: bool


def open_video(path: Path) -> tuple[InputContainer, av.VideoStream]:
    try:
        container = av.open(str(path), options={"format_whitelist": _CONTAINERS}, **_ANY_TITLE)
    except (ValueError, EOFError) as error:
        raise ActiveLocError("It is cut short, or is not a video.") from error
    for stream in container.streams.video:
        if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic:
            return container, stream
    container.close()
    raise ActiveLocError("It holds no video that can be decoded.")


def packets_of(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    return (packet for packet in container.demux(stream) if packet.size)


def decode_pictures(
    stream: av.VideoStream, packets: Iterable[av.Packet], first: int = 0
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Decoded pictures in the order shown, each with its packet's number. Damaged packets give none."""
    for number, packet in enumerate(packets, first):
        packet.pts = packet.dts = number
        yield from _decode(stream, packet)
    yield from _decode(stream, None)


def _decode(stream: av.VideoStream, packet: av.Packet | None) -> list[tuple[int, av.VideoFrame]]:
    try:
        return [(frame.pts, frame) for frame in stream.codec_context.decode(packet) if frame.pts is not None]
    except av.FFmpegError:
        return []


def index_video(path: Path, progress: Progress) -> VideoIndex:
    """Reads through the file once. It is decoded only if its timestamps do not give the order of frames."""
    container, stream = open_video(path)
    with container:
        packets = []
        for packet in _packets_with_progress(container, stream, portion(progress, 0, 0.2)):
            packets.append(
                _Packet(
                    packet.pts, packet.dts, packet.pos, packet.size, packet.is_keyframe, packet.is_discard
                )
            )
            check_frame_count(len(packets))
        order = _order_by_timestamps(packets, stream)
        tick_s = float(stream.time_base or 1)
        rate = float(stream.guessed_rate or 25)
    order = _confirm_order(path, order) or _order_by_decoding(path, portion(progress, 0.2, 1))
    if not order:
        raise ActiveLocError("None of its frames can be decoded.")
    keyframes = []
    for frame, number in enumerate(order):
        pts, dts, byte, size, key, _ = packets[number]
        timestamp = pts if dts is None else dts
        if key and byte is not None and timestamp is not None:
            keyframes.append(SeekPoint(frame, number, timestamp, byte, size))
    return VideoIndex(packets=order, times_s=_times(packets, order, tick_s, rate), keyframes=keyframes)


def _packets_with_progress(
    container: InputContainer, stream: av.VideoStream, progress: Progress
) -> Iterator[av.Packet]:
    for number, packet in enumerate(packets_of(container, stream)):
        if number % 50 == 0 and packet.pos is not None:
            progress(min(1, packet.pos / (container.size or 1)))
        yield packet


def _order_by_timestamps(packets: list[_Packet], stream: av.VideoStream) -> list[int]:
    """Empty where timestamps cannot tell, or where some packets may hold no picture."""
    codec = stream.codec_context
    if codec.name == "vp8" or (codec.name == "mpeg4" and any(p.size <= _EMPTY_MPEG4_BYTES for p in packets)):
        return []
    if not codec.has_b_frames and stream.container.format.name == "avi":
        return list(range(len(packets)))
    stamps = [packet.pts for packet in packets if packet.pts is not None]
    if stream.container.format.name in ("avi", "asf") or len(set(stamps)) < len(packets):
        return []
    order = sorted(range(len(stamps)), key=stamps.__getitem__)
    if any(abs(frame - number) > _MAX_REORDERING for frame, number in enumerate(order)):
        return []
    return [number for number in order if not packets[number].hidden]


def _confirm_order(path: Path, order: list[int]) -> list[int]:
    """`order` from the first picture that decodes, if the first pictures agree with it. Otherwise empty."""
    container, stream = open_video(path)
    with container:
        decoded = islice(
            decode_pictures(stream, packets_of(container, stream)), _CHECKED_FRAMES if order else 0
        )
        first = [number for number, _ in decoded]
    if not first or first[0] not in order:
        return []
    order = order[order.index(first[0]) :]
    return order if order[:_CHECKED_FRAMES] == first else []


def _order_by_decoding(path: Path, progress: Progress) -> list[int]:
    container, stream = open_video(path)
    with container:
        stream.codec_context.thread_type = "AUTO"
        # Only the order is needed, not the pixels.
        stream.codec_context.options = {"skip_loop_filter": "all", "skip_idct": "all"}
        decoded = decode_pictures(stream, _packets_with_progress(container, stream, progress))
        return list(dict.fromkeys(number for number, _ in decoded))


def _times(packets: list[_Packet], order: list[int], tick_s: float, rate: float) -> list[float]:
    """From the first kind of timestamp that rises throughout, or else from the frame rate."""
    for found in ([packets[n].pts for n in order], [packets[n].dts for n in sorted(order)]):
        stamps = [stamp for stamp in found if stamp is not None]
        if len(stamps) == len(order) and all(a < b for a, b in pairwise(stamps)):
            return [round((stamp - stamps[0]) * tick_s, 6) for stamp in stamps]
    return [round(frame / rate, 6) for frame in range(len(order))]
