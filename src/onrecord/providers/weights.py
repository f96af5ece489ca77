"""Exact weights by name and revision: a commit on the model hub, or the digest of a folder."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType

from onrecord.domain.errors import BadInput
from onrecord.domain.values import digest, encode
from onrecord.domain.ways_out import WayOut
from onrecord.extras import missing_extra

_SETTINGS = ["*.json", "*.txt", "*.model", "*.spm", "*.jinja"]
_WEIGHT_FORMATS = (["model.safetensors", "model-*.safetensors"], ["pytorch_model*.bin"])  # best first
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*", "original/*"]


def is_folder(name: str) -> bool:
    return name.startswith((".", "~")) or Path(name).is_absolute() or os.path.isdir(name)  # noqa: PTH112


def resolve_revision(name: str, revision: str | None = None) -> str:
    """What pins these weights for good. `revision` may be a branch or a tag; a pin stays as it is."""
    if is_folder(name):
        return _folder_digest(name, expected=revision)
    with _hub(name) as hub:
        return str(hub.resolve_revision(name, revision=revision).resolved)


def fetch(name: str, revision: str) -> Path:
    """The folder that holds exactly these weights. Once they are cached, no request is made."""
    if revision.startswith("sha256:"):
        _folder_digest(name, expected=revision)
        return Path(name).expanduser().resolve()
    with _hub(name) as hub:
        for patterns in _WEIGHT_FORMATS:
            folder = _snapshot(hub, name, revision, _SETTINGS + patterns)
            if any(any(folder.glob(pattern)) for pattern in patterns):
                return folder
    raise BadInput(f"The model {name!r} has no weights that PyTorch can load. Choose another model.")


def _snapshot(hub: ModuleType, name: str, revision: str, patterns: list[str]) -> Path:
    files = {"revision": revision, "allow_patterns": patterns, "ignore_patterns": _OTHER_RUNTIMES}
    with suppress(hub.errors.CachedRepoTreeNotFoundError, hub.errors.LocalEntryNotFoundError):
        hub.get_cached_repo_tree(name, revision=revision)  # without it, half a download passes for a whole
        return Path(hub.snapshot_download(name, local_files_only=True, **files))
    return Path(hub.snapshot_download(name, **files))


@contextmanager
def _hub(name: str) -> Iterator[ModuleType]:
    try:
        import huggingface_hub.constants
        import huggingface_hub.errors
    except ImportError:
        raise missing_extra("local", "A local model") from None
    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # its variable is read only on import
    try:
        yield huggingface_hub
    except Exception as error:  # the client lets through its own errors, its transport's and the disk's
        reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise BadInput(
            f"The model {name!r} cannot be fetched: {reason}. Check its name and your connection.",
            WayOut("use_an_endpoint"),
        ) from error


def _folder_digest(name: str, expected: str | None) -> str:
    folder = Path(os.path.expanduser(name))  # noqa: PTH111 (Path raises on an unknown user)
    try:
        if not (folder / "config.json").is_file():
            raise BadInput(f"There is no config.json in {name}. Name a folder made by `save_pretrained`.")
        files = sorted((path.relative_to(folder).as_posix(), path) for path in folder.rglob("*"))
        listing = {
            relative: _file_digest(path.resolve(), path.stat().st_size, path.stat().st_ctime_ns)
            for relative, path in files
            if path.is_file() and "/." not in f"/{relative}"
        }
    except OSError as error:
        raise BadInput(f"The model in {name} cannot be read: {error}.") from error
    found = digest(encode(listing))
    if expected not in (None, found):
        raise BadInput(
            f"The files in {name} are not those of revision {expected}. "
            "Put the original files back, or declare the model again without `revision`."
        )
    return found


@cache
def _file_digest(path: Path, size: int, changed_at: int) -> str:
    """Weights run to gigabytes, so a file is read again only when its size or time differs."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
