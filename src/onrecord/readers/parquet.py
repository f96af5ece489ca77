"""Parquet files, with the images and class names that Hugging Face stores in them."""

import base64
import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np

from onrecord.domain.cases import Roles, Row
from onrecord.domain.errors import BadInput
from onrecord.domain.limits import MAX_CASES, MAX_DATASET_BYTES
from onrecord.domain.values import decode
from onrecord.extras import missing_extra
from onrecord.readers.notes import Notes
from onrecord.readers.text import TOO_LARGE, TOO_MANY

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise missing_extra("parquet", "Reading Parquet") from None

MAX_VALUES = 100_000_000  # a run of equal values takes no room in the file
_BATCH_ROWS = 64
_IMAGE = re.compile(
    rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.DOTALL
)


def parquet_rows(path: Path, notes: Notes, hints: Roles) -> Iterator[tuple[int, Row]]:
    """Yields the rows as JSON values. If one column holds classes, `hints` gets it as the label."""
    try:
        with pq.ParquetFile(path) as file:
            schema, metadata = file.schema_arrow, file.metadata
            if metadata.num_rows > MAX_CASES:
                raise BadInput(TOO_MANY)
            if sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups)) > MAX_DATASET_BYTES:
                raise BadInput(TOO_LARGE)
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            if sum(group.column(n).num_values for group in groups for n in range(group.num_columns)) > MAX_VALUES:
                raise BadInput(f"there are more than {MAX_VALUES:,} values, which is the limit. Remove some columns.")
            if twice := [name for name in schema.names if len(schema.get_all_field_indices(name)) > 1]:
                raise BadInput(f"there are two columns named {twice[0]!r}. Rename one.")
            types = {one.name: one.type for one in schema if not one.name.startswith("__index_level_")}
            classes = _class_names(schema.metadata or {})
            if len(classes) == 1:
                hints["expected"] = next(iter(classes))
            rows = (row for batch in file.iter_batches(_BATCH_ROWS, use_threads=False) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                cells = {name: _Cell(name, number).read(row[name], kind) for name, kind in types.items()}
                for name in classes.keys() & cells.keys():
                    notes.add(f"`{name}` holds the numbers of classes, which are read as their names")
                    cells[name] = _named(cells[name], classes[name])
                yield number, cells
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise BadInput(f"this cannot be read as Parquet ({str(error)[:200].rstrip('.')}). Export it again.") from None


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Returns the names of each column's classes, from a `ClassLabel` feature or a list of them."""
    found = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for column, feature in json.loads(metadata[b"huggingface"])["info"]["features"].items():
            inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
                found[column] = list(map(str, inner["names"]))
    return found


def _named(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_named(item, names) for item in value]
    if value == -1:  # a test split's labels are withheld
        return None
    return names[value] if isinstance(value, int) and 0 <= value < len(names) else value


class _Cell:
    """Turns one cell into a JSON value."""

    def __init__(self, column: str, number: int) -> None:
        self.column, self.place = column, f"row {number}"

    def read(self, value: Any, kind: Any) -> Any:
        if value is None or isinstance(value, str | int):
            return value
        kind = getattr(kind, "storage_type", kind)
        if isinstance(value, dict):
            if value.keys() == {"bytes", "path"}:  # an image or a sound, or only where it was
                return self._bytes(value["bytes"]) if value["bytes"] else value["path"]
            return {key: self.read(item, kind.field(key).type) for key, item in value.items()}
        if isinstance(value, list) and pa.types.is_map(kind):
            return {str(key): self.read(item, kind.item_type) for key, item in value}
        if isinstance(value, list):
            return [self.read(item, kind.value_type) for item in value]
        if isinstance(value, float):
            return self._number(value, kind)
        if isinstance(value, Decimal):
            return decode(f"{value:f}")
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, timedelta | UUID):
            return str(value)
        return self._bytes(value) if isinstance(value, bytes) else value

    def _number(self, value: float, kind: Any) -> float | None:
        if math.isnan(value):
            return None  # as pandas writes a blank
        narrow = np.float32 if pa.types.is_float32(kind) else np.float16 if pa.types.is_float16(kind) else float
        return float(str(narrow(value)))  # 0.1, and not 0.10000000149

    def _bytes(self, data: bytes) -> str:
        if image := _IMAGE.match(data):
            return f"data:image/{image.lastgroup};base64,{base64.b64encode(data).decode()}"
        with suppress(UnicodeDecodeError):
            return data.decode()
        raise BadInput(
            f"{self.place}, column {self.column!r} holds bytes that are neither text nor a PNG, JPEG, GIF or WebP "
            "image. Convert them, or remove the column."
        )
