"""Reads and writes the files that a caller names."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MIB
from onrecord.readers.yaml_values import Document, read_yaml

PathLike = str | os.PathLike[str]
PathOrBytes = PathLike | bytes  # a file's path, or what it holds


def opened(path: PathLike) -> IO[bytes]:
    try:
        return Path(path).open("rb")
    except OSError as error:
        raise BadInput(f"{os.fspath(path)[:200]} cannot be read: {error.strerror}.") from None


def is_pem(given: PathLike) -> bool:
    return isinstance(given, str) and given.lstrip().startswith("-----BEGIN")


def bytes_of(given: PathOrBytes) -> bytes:
    """Returns a key or a checkpoint, which is given as bytes, as PEM text or as a file's path."""
    if isinstance(given, bytes):
        return given
    if is_pem(given):
        return os.fspath(given).encode(errors="replace")
    with opened(given) as file:
        return file.read(MIB)


def read_definition(path: Path) -> tuple[Document, Path]:
    """Reads an experiment file, or a folder's experiment.yaml. Also returns the folder that its paths start from."""
    file = path / "experiment.yaml" if os.path.isdir(path) else path  # noqa: PTH112 - it takes any name without raising
    return read_yaml(file), file.parent


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[IO[bytes]]:
    """Gives a file that replaces `path` once it is whole. After an error, `path` stays as it was."""
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path} cannot be written: it is not a file. Give a file's name with -o.")
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".onrecord-") as folder:
            (draft := Path(folder, "draft")).touch(mode)
            with draft.open("w+b") as file:
                yield file
            draft.replace(path)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}. Check the path.") from None
