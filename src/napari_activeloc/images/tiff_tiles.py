"""A TIFF page as a Zarr array, which decodes only the tiles or strips that are asked for."""

from __future__ import annotations

from typing import Any

import zarr
from zarr.abc.store import ByteRequest, RangeByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import WrapperStore


class _SlicingStore(WrapperStore):
    """Zarr 3.5 asks for parts of a tile, and tifffile's store gives only whole ones."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if not isinstance(byte_range, RangeByteRequest):
            return await super().get(key, prototype, byte_range)
        tile = await super().get(key, prototype)
        return None if tile is None else tile[byte_range.start : byte_range.end]


def tiles_of(page: Any) -> Any:
    return zarr.open_array(_SlicingStore(page.aszarr()), mode="r")
