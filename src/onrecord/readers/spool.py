"""Lines kept on disk, in a file that has no name and goes when its owner does."""

import tempfile
import threading
import weakref
from collections.abc import Iterator

_BATCH_BYTES = 1 << 16


class Spool:
    """Lines that are all appended first, and then read any number of times, from any thread."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as this object
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, line: bytes) -> None:
        self._file.write(line + b"\n")

    def __iter__(self) -> Iterator[bytes]:
        offset = 0
        while True:
            with self._lock:
                self._file.seek(offset)
                batch = self._file.readlines(_BATCH_BYTES)
                offset = self._file.tell()
            if not batch:
                return
            yield from (line[:-1] for line in batch)
