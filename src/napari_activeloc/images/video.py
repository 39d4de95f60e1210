"""Exact frames from a video, upright, in any order."""

from __future__ import annotations

import hashlib
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from napari_activeloc.core.errors import ActiveLocError
from napari_activeloc.images.source import RGB, Header, Index, PixelSource, SourceMetadata
from napari_activeloc.images.video_index import SeekPoint, VideoIndex, decode_pictures, open_video, packets_of

_KEPT_PICTURES = 16
"""Enough for a frame's neighbours on both sides."""
_FURTHEST_RETRY = 600
"""How many frames back to look for a true keyframe, before a frame counts as damaged."""
_DIGEST_SAMPLES = 64
_SAMPLE_BYTES = 16384
"""A video's fingerprint is made of that many samples of this size. Stored fingerprints depend on both."""


class Video(PixelSource):
    """A video as a player shows it."""

    def __init__(self, path: Path, index: VideoIndex) -> None:
        self._path = path
        self._index = index
        self._frame_of_packet = {packet: frame for frame, packet in enumerate(index.packets)}
        self._recent: dict[int, av.VideoFrame] = {}
        self._container, self._stream = open_video(path)
        self._decoding = decode_pictures(self._stream, packets_of(self._container, self._stream))
        self._last = -1
        self._converter = VideoReformatter()  # setting one up takes far longer than converting a picture
        self._metadata = SourceMetadata(times_s=index.times_s, channel_names=RGB)
        try:
            first = self._picture(0)
        except BaseException:
            self.close()
            raise
        self._size = self._shown_width(first), first.height
        self._quarter_turns = round(first.rotation / 90) % 4
        self._is_mirrored = self._mirrors(first)
        height, width = self._size if self._quarter_turns % 2 else self._size[::-1]
        is_grey = first.format.name.startswith("gray")
        is_deep = self._is_deep(first)
        self.dtype = np.dtype(np.uint16 if is_deep else np.uint8)
        if is_grey:
            self._format = "gray16le" if is_deep else "gray"
            self.header = Header("TYX", (len(index.packets), height, width))
        else:
            self._format = "rgb48le" if is_deep else "rgb24"
            self.header = Header("TYXC", (len(index.packets), height, width, 3))

    def read(self, index: Index, level: int = 0) -> np.ndarray:
        if isinstance(index[0], slice):
            frames = range(self.header.shape[0])[index[0]]
            return np.stack([self.read((frame, *index[1:])) for frame in frames])
        pixels = self._converter.reformat(self._picture(index[0]), *self._size, self._format).to_ndarray()
        # FFmpeg's angle is that of the x axis, so what a mirror leaves to flip is y.
        upright = np.rot90(pixels[::-1] if self._is_mirrored else pixels, self._quarter_turns)
        return upright[index[1:]]

    def metadata(self, index: Index) -> SourceMetadata:
        return self._metadata

    def digest(self, index: Index) -> str:
        """Not of the pixels, whose last bit depends on the FFmpeg build."""
        return hashlib.sha256(self._file_digest + repr(index).encode()).hexdigest()

    def close(self) -> None:
        self._decoding = iter(())
        self._container.close()

    def _shown_width(self, picture: av.VideoFrame) -> int:
        return max(1, round(picture.width * (self._stream.sample_aspect_ratio or 1)))

    def _mirrors(self, picture: av.VideoFrame) -> bool:
        """A display matrix that mirrors has a negative determinant."""
        stored = picture.side_data.get("DISPLAYMATRIX")
        if stored is None:
            return False
        matrix = np.frombuffer(bytes(stored), np.int32).reshape(3, 3)
        return bool(np.linalg.det(matrix[:2, :2]) < 0)

    def _is_deep(self, picture: av.VideoFrame) -> bool:
        return picture.format.components[0].bits > 8

    @cached_property
    def _file_digest(self) -> bytes:
        size = self._path.stat().st_size
        digest = hashlib.sha256(str(size).encode())
        with self._path.open("rb") as file:
            for start in range(0, size, max(_SAMPLE_BYTES, size // _DIGEST_SAMPLES)):
                file.seek(start)
                digest.update(file.read(_SAMPLE_BYTES))
        return digest.digest()

    def _picture(self, frame: int) -> av.VideoFrame:
        if frame in self._recent:
            return self._recent[frame]
        keyframes = self._index.keyframes
        nearest = bisect_right(keyframes, frame, key=lambda keyframe: keyframe.frame) - 1
        near_enough = min(frame - _KEPT_PICTURES, keyframes[nearest].frame - 1 if nearest >= 0 else -1)
        if near_enough <= self._last < frame and self._decode_until(frame):
            return self._recent[frame]
        # Some files mark keyframes that still depend on earlier ones.
        for back in (0, 1, 4, 16, 64, 256, _FURTHEST_RETRY):
            self._decoding = self._start_at(nearest - back)
            self._last = -1
            if self._decode_until(frame):
                return self._recent[frame]
            if back >= nearest or (back and frame - keyframes[nearest - back].frame > _FURTHEST_RETRY):
                break
        raise ActiveLocError(f"Frame {frame} is damaged.")

    def _decode_until(self, wanted: int) -> bool:
        for packet, picture in self._decoding:
            if packet in self._frame_of_packet:
                self._last = self._frame_of_packet[packet]
                self._recent.pop(self._last, None)
                self._recent[self._last] = picture
                if len(self._recent) > _KEPT_PICTURES:
                    del self._recent[next(iter(self._recent))]
                if self._last >= wanted:
                    break
        return wanted in self._recent

    def _start_at(self, number: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """Pictures from the keyframe of this number on."""
        if number <= 0:
            return decode_pictures(self._stream_from_start(), packets_of(self._container, self._stream))
        keyframe = self._index.keyframes[number]
        # A seek may land late, above all in MPEG-TS.
        earlier = (self._index.keyframes[max(0, number - back)] for back in (0, 1, 8))
        packets = next(filter(None, (self._seek(at.timestamp, keyframe) for at in earlier)), None)
        if packets is None:
            self._stream_from_start()
            packets = islice(packets_of(self._container, self._stream), keyframe.packet, None)
        return self._from_true_keyframe(decode_pictures(self._stream, packets, keyframe.packet), keyframe)

    def _from_true_keyframe(
        self, decoded: Iterator[tuple[int, av.VideoFrame]], keyframe: SeekPoint
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """Skips pictures shown before the keyframe, which lean on earlier ones. Nothing if it is false."""
        for packet, picture in decoded:
            if self._frame_of_packet.get(packet, -1) >= keyframe.frame:
                if picture.key_frame:
                    yield packet, picture
                    yield from decoded
                return

    def _seek(self, timestamp: int, keyframe: SeekPoint) -> Iterator[av.Packet] | None:
        try:
            self._container.seek(timestamp, stream=self._stream)
        except av.FFmpegError:
            return None
        packets = packets_of(self._container, self._stream)
        for packet in packets:
            if (packet.pos, packet.size) == (keyframe.byte, keyframe.size):
                return chain([packet], packets)
            if packet.pos is not None and packet.pos > keyframe.byte:
                break
        return None

    def _stream_from_start(self) -> av.VideoStream:
        self.close()
        self._container, self._stream = open_video(self._path)
        return self._stream
