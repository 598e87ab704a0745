"""Which libraries a 64-bit little-endian ELF file links, without binutils."""

import struct
from typing import IO, List, Optional, Tuple

_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NEEDED, _DT_STRTAB = 1, 5


def needed(file: IO[bytes]) -> Optional[List[str]]:
    """Return the SONAMEs that the file links, or None if it is not such an ELF file."""
    try:
        return _needed(file) if file.read(6) == b"\x7fELF\x02\x01" else None
    except (struct.error, StopIteration, OverflowError, ValueError):
        return None


def _needed(file: IO[bytes]) -> List[str]:
    def read(offset: int, size: int) -> bytes:
        file.seek(offset)
        return file.read(min(size, 1 << 20))

    table, entry_size, count = struct.unpack("<Q14xHH", read(32, 26))
    segments: List[Tuple[int, ...]] = [
        struct.unpack("<I4xQQ8xQ", read(table + index * entry_size, 40)) for index in range(count)
    ]
    offset, size = next((at, size) for kind, at, _, size in segments if kind == _PT_DYNAMIC)
    entries = list(struct.iter_unpack("<qQ", read(offset, size)))
    address = next(value for tag, value in entries if tag == _DT_STRTAB)
    strings = next(
        at + address - start
        for kind, at, start, length in segments
        if kind == _PT_LOAD and start <= address < start + length
    )
    # In order, because going back in a compressed file starts it over.
    places = sorted(strings + value for tag, value in entries if tag == _DT_NEEDED)
    return [read(place, 256).partition(b"\0")[0].decode() for place in places]
