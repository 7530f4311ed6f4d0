"""Puts weights on huge pages, where Linux offers them.

Decoding streams every weight through the processor for every token. On small pages up to a tenth
of that time goes to translating addresses. Caches are left alone: huge pages slow attention.
"""

import ctypes
from pathlib import Path

import psutil

_SWITCH = Path("/sys/kernel/mm/transparent_hugepage/enabled")
_MADV_HUGEPAGE = 14
_SMALLEST_REGION = 8 << 20


def worth_copying(size_bytes: int) -> bool:
    """Whether to read a file into memory: a mapped one stays on small pages, but can be evicted."""
    return _offered() and _SMALLEST_REGION < size_bytes < _spare_memory() / 3


class NewMemory:
    """The large anonymous regions that appear after this is made."""

    def __init__(self) -> None:
        self._before = _regions()

    def advise(self) -> None:
        """For memory that is yet to be touched."""
        for start, end in _regions() - self._before:
            size = ctypes.c_size_t(end - start)
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), size, _MADV_HUGEPAGE)


def _offered() -> bool:
    try:
        return "[never]" not in _SWITCH.read_text()
    except OSError:
        return False


def _spare_memory() -> int:
    spare = psutil.virtual_memory().available
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            spare = min(spare, int(Path(limit).read_text()))
        except (OSError, ValueError):
            continue
    return spare


def _regions() -> set[tuple[int, int]]:
    if not _offered():
        return set()
    rows = (line.split() for line in Path("/proc/self/maps").read_bytes().splitlines())
    anonymous = (row[0].split(b"-") for row in rows if len(row) == 5 and row[1] == b"rw-p")
    spans = ((int(start, 16), int(end, 16)) for start, end in anonymous)
    return {(start, end) for start, end in spans if end - start > _SMALLEST_REGION}
