"""Assets that arrive as a value or as a file's bytes, from a sender who may name nothing on this machine."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

from onrecord.assets.design import Part
from onrecord.assets.parts import Parts
from onrecord.assets.views import AddedAsset, AssetPreview, asset_view
from onrecord.domain.assets import Asset, check_asset_name
from onrecord.domain.errors import BadInput
from onrecord.domain.filters import one_of
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB
from onrecord.domain.prompts import Prompt
from onrecord.domain.values import encode
from onrecord.domain.views import View
from onrecord.domain.ways_out import WayOut
from onrecord.readers.experiment_file import DatasetEntry, parse
from onrecord.readers.plain_text import read_text
from onrecord.readers.yaml_values import Document, read_yaml
from onrecord.store.assets import dataset_pieces, make_current
from onrecord.store.store import Store
from onrecord.temporary_folders import temporary_folder
from onrecord.work.listener import Listener

PREVIEW_ROWS = 20
_STRUCTURED = (".yaml", ".yml", ".json")


class _Quiet(Listener):
    def warning(self, text: str) -> None:
        """Logs nothing. A dataset's notes may quote its content, so they go only to the sender."""


def define(store: Store, kind: str, name: str, value: Any, preview: bool, columns: Any = None) -> View:
    return _conclude(store, part_from(store, kind, name, value, columns), name, preview, live=True)


def part_from(store: Store, kind: str, name: str, value: Any, columns: Any = None) -> Part:
    """Checks a value as an asset of this kind, and stores nothing."""
    kind = _uploadable(kind, {"columns": columns})
    parts = Parts(store, Document(f"The {kind}", value, {}), None, _Quiet())
    if kind == "dataset":
        part = parts.dataset(parse(DatasetEntry, {"rows": value, "columns": columns}, parts.document), None, name)
    elif len(encode(value)) > MAX_VALUE_BYTES:
        raise BadInput(f"The {kind} is over {MAX_VALUE_BYTES // MIB} MiB, which is the limit.")
    elif kind == "prompt":
        part = parts.prompt(name, [{"role": "user", "content": value}] if isinstance(value, str) else value, ())
    elif kind == "evaluator":
        part = parts.evaluator({"name": name} | (value if isinstance(value, dict) else {"type": value}))
    elif isinstance(value, str):
        part = Part("policy", name, {"text": value})
    else:
        raise BadInput("A policy is text.")
    return part


def upload(
    store: Store, kind: str, name: str, filename: str, data: bytes, preview: bool, options: dict[str, Any], live: bool
) -> View:
    """Stores a file's bytes as a version. Of the file's name only the ending counts, for the format."""
    kind = _uploadable(kind, options)
    with as_file(filename, data) as path:
        if kind == "dataset":
            entry = parse(DatasetEntry, {**options, "file": path.name})
            _check_encoding(entry.encoding)
            parts = Parts(store, Document(filename, None, {}), path.parent, _Quiet())
            return _conclude(store, parts.dataset(entry, None, name), name, preview, live)
        structured = kind == "evaluator" or (kind == "prompt" and path.suffix in _STRUCTURED)
        value = read_yaml(path).value if structured else read_text(path)
    return _conclude(store, part_from(store, kind, name, value), name, preview, live)


def rows_page(store: Store, dataset: Asset, cursor: str | None, limit: int) -> View:
    if dataset.kind != "dataset":
        raise BadInput(f"{dataset.pin} is a {dataset.kind}, and only a dataset has rows.")
    if not re.fullmatch("[0-9]{1,9}", cursor or "0") or limit < 1:
        raise BadInput("Pass the `next` of the page before as the cursor, and a limit of at least 1.")
    start, count = int(cursor or 0), dataset.spec["count"]
    end = min(start + limit, count)
    rows = [piece.value for piece in dataset_pieces(store, dataset, range(start, end))]
    return {"items": rows, "next": str(end) if end < count else None}


def _uploadable(kind: str, options: dict[str, Any]) -> str:
    if kind == "model":
        raise BadInput("A model cannot be defined here.", WayOut("add_connection"))
    kind = one_of(kind, ("prompt", "dataset", "policy", "evaluator"), "a kind of asset that can be uploaded")
    for option, value in options.items():
        if value is not None and kind != "dataset":
            raise BadInput(f"`{option}` applies only to a dataset. Leave it out.")
    return kind


def _check_encoding(name: str | None) -> None:
    """Refuses Python's codecs that are no character set, since some of those take quadratic time."""
    with suppress(LookupError, ValueError):
        if not name or not re.match("punycode|idna|.*escape|undefined", codecs.lookup(name).name):
            return
    raise BadInput(f"The encoding {name!r} is not known. Use a name such as cp1252 or utf-16.")


@contextmanager
def as_file(filename: str, data: bytes) -> Iterator[Path]:
    suffix = PurePath(filename).suffix.lower()
    with temporary_folder() as folder:
        path = Path(folder, "upload" + (suffix if re.fullmatch(r"\.[a-z]{1,8}", suffix) else ""))
        path.write_bytes(data)
        try:
            yield path
        except BadInput as error:
            raise BadInput(error.problem.replace(str(path), filename[:200] or "The file"), error.way_out) from None


def _conclude(store: Store, part: Part, name: str, preview: bool, live: bool) -> View:
    part.name = check_asset_name(name, part.kind)
    notes = part.file.notes if part.file else []
    if not preview:
        asset = part.save(store)
        if live:
            make_current(store, asset)
        added: AddedAsset = {**asset_view(store, asset), "notes": notes}
        return dict(added)
    view: AssetPreview = {"id": None, "kind": part.kind, "name": name, "spec": part.spec, "notes": notes}
    if part.kind == "prompt":
        view["variables"] = sorted(Prompt(part.spec["messages"]).variables)
    if part.file:
        view["rows"] = list(islice(part.rows(store), PREVIEW_ROWS))
        view["paths"] = part.file.paths
    return dict(view)
