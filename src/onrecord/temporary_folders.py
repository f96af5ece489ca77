"""Temporary folders for copies of content. One that a killed process left behind is found and removed later."""

import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_PREFIX = "onrecord-copy-"


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Gives a folder that is locked while it is in use. The lock dies with its holder, which marks it as abandoned."""
    _sweep_once(tempfile.gettempdir())
    while True:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        with _locked(folder, wait=True) as held:
            if not held:
                continue  # a sweep took it before it was locked
            process = os.getpid()
            try:
                yield folder
            finally:
                if os.getpid() == process:
                    _remove(folder)
            return


def note_temporary_folder(home: Path) -> None:
    """Tells a workspace where this process makes its copies, since whoever erases may have another TMPDIR."""
    root = tempfile.gettempdir()
    note = home / "temporary" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]
    with suppress(OSError):  # an application that records to PostgreSQL may have no folder to write in
        if not note.exists():
            note.parent.mkdir(mode=0o700, exist_ok=True)
            note.write_bytes(os.fsencode(root))


def remove_abandoned(home: Path) -> None:
    """Removes the copies whose process is dead, here and wherever this workspace's processes made theirs."""
    _sweep(Path(tempfile.gettempdir()))
    for note in (home / "temporary").glob("*"):
        with suppress(OSError):
            _sweep(Path(os.fsdecode(note.read_bytes())))


@cache
def _sweep_once(root: str) -> None:
    _sweep(Path(root))


def _sweep(root: Path) -> None:
    for folder in root.glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(folder, wait=False) as held:  # it may be another user's
            if held:
                _remove(folder)


@contextmanager
def _locked(folder: Path, *, wait: bool) -> Iterator[bool]:
    """Gives False if the folder is gone, or is in use and `wait` is off."""
    descriptor, held = None, False
    try:
        with suppress(FileNotFoundError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                held = folder.exists()
            except OSError:  # where the file system has no such locks, a folder is used and never swept
                held = wait
        yield held
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _remove(folder: Path) -> None:
    """Removes a folder, also if the user's code took away the right to write in a part of it."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, inner, _ in os.walk(folder):
        for path in (Path(parent), *(Path(parent, name) for name in inner)):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
