"""Freezes the data files that a workflow names with `files=`, such as its prompts."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB
from onrecord.domain.secrets import redact, secret_in, secret_spans, secret_values
from onrecord.readers.code import Source
from onrecord.workflows.places import is_key_file

_OF_SETTINGS = (".cfg", ".conf", ".ini", ".json", ".properties", ".toml", ".yaml", ".yml")
_SETTING = re.compile(r"""([\w.-]{3,60})["']?[ \t]*[:=][ \t]*["']?([^\s"',]+)""")


def data_files(patterns: Iterable[str], *folders: Path) -> list[str]:
    """Gives the paths of each pattern's files in the first folder that has any. A file of keys is never among them."""
    found: set[str] = set()
    for pattern in patterns:
        for folder in dict.fromkeys(folders):
            matches = [folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True)]  # noqa: PTH207
            paths = [path for match in matches for path in (match.rglob("*") if match.is_dir() else [match])]
            if files := [os.path.normpath(path) for path in paths if path.is_file()]:
                found |= {file for file in files if not file.endswith(".pyc") and not is_key_file(file)}
                break
    return sorted(found)


def with_data(source: Source, paths: Sequence[str]) -> dict[str, Any]:
    """Gives the code as it is stored, with these files less their secrets. Bytes that are no text become surrogates."""
    try:
        if sum(Path(path).stat().st_size for path in paths) > MAX_VALUE_BYTES:
            raise BadInput(
                f"The files named by `files=` are over {MAX_VALUE_BYTES // MIB} MiB together, which is the limit. "
                "Read the large ones with onrecord.artifact."
            )
        texts = {path: Path(path).read_bytes().decode(errors="surrogateescape") for path in sorted(paths)}
    except OSError as error:
        raise BadInput(f"{error.filename} cannot be read: {error.strerror}.") from None
    known = secret_values(os.environ)
    data = {os.path.relpath(path, source.root): _without_secrets(path, text, known) for path, text in texts.items()}
    return source.code.model_dump() | ({"data": data} if data else {})


def _without_secrets(path: str, text: str, known: list[str]) -> str:
    named = (secret_in(name, value) for name, value in _SETTING.findall(text) if path.endswith(_OF_SETTINGS))
    return redact(text, [*filter(None, named), *(text[start:end] for start, end in secret_spans(text, known))])
