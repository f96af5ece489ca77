"""What a piece of content must be findable by. Searches, holds and erasure all rely on these rows."""

from contextlib import suppress
from typing import Any

from onrecord.domain.assets import Asset
from onrecord.domain.calibrations import Calibration
from onrecord.domain.content import Content
from onrecord.domain.evidence import Erasure, Export, Hold
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.intake import Amendment
from onrecord.domain.record import Record
from onrecord.domain.replays import DriftStudy
from onrecord.domain.values import as_text, decode, subjects_in
from onrecord.store.erasure import ERASED
from onrecord.store.writing import lookup_key

_DERIVED = {"subject", "decision", "artifact", "dataset", "file", ERASED}
_KNOWN_KINDS = (Asset, WorkflowExecution, DriftStudy, Calibration, Amendment, Hold, Export, Erasure)


def _pairs(record: Record, piece: Content) -> list[tuple[str, Any]]:
    match record, piece.slot:
        case WorkflowExecution(), "summary":
            summary = piece.value
            decided = [] if summary["decision"] is None else [("decision", as_text(summary["decision"]).casefold())]
            return [*(("subject", one) for one in summary["subjects"]), *decided]
        case WorkflowExecution(), "artifact" if "asset" in piece.value:
            return [("artifact", piece.value["asset"])]
        case Asset(kind="dataset", spec=spec), "row" if column := spec["roles"].get("subject"):
            return [("subject", one) for one in subjects_in(piece.value.get(column))]
        case Asset(kind=kind), "digest":
            return [("dataset" if kind == "dataset" else "file", piece.value["digest"])]
        case DriftStudy(), "request" if subject := piece.value["filters"].get("subject"):
            return [("subject", subject.strip())]
        case (Calibration(), "verdict") | (Amendment(), "summary"):
            return [("subject", one) for one in piece.value["subjects"]]
        case Hold() | Export(), "subject":
            return [("subject", piece.value)]
        case Erasure(), "places":
            return [(ERASED, owner) for owner in piece.value]
    return []


def expected_keys(record: Record, piece: Content) -> set[bytes]:
    return {lookup_key(name, value) for name, value in _pairs(record, piece)}


def pair_in(key: bytes) -> tuple[str, str] | None:
    """None for a key so long that only its digest is stored."""
    with suppress(ValueError, TypeError, AttributeError):
        name, value = decode(key)
        return str(name), str(value)
    return None


def is_derived(record: Record, key: bytes) -> bool:
    """Whether `expected_keys` would give this key if it belonged."""
    pair = pair_in(key)
    return isinstance(record, _KNOWN_KINDS) and (pair is None or pair[0] in _DERIVED)
