"""Fingerprints of the files that a workflow reads outside the record, by which a replay tells which have changed."""

import hashlib
import stat
from functools import lru_cache
from pathlib import Path

from onrecord.domain.limits import MIB

_HASHED_UP_TO = 16 * MIB

databases: set[str] = set()  # the paths that were seen to be opened as databases


def fingerprint(path: str) -> str | None:
    """Gives a file's digest, or None if there is no such file. A large one or a database gets its size and time."""
    try:
        status = Path(path).stat()
        if not stat.S_ISREG(status.st_mode):
            return None
        # Closing a database's file would release the locks that SQLite holds on it for this process.
        if status.st_size > _HASHED_UP_TO or path in databases:
            return f"{status.st_size} bytes at {status.st_mtime_ns}"
        return _digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return None


@lru_cache(maxsize=4096)
def _digest(path: str, *_: int) -> str:
    with Path(path).open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
