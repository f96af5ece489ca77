"""Imports a file of traces."""

from collections import Counter
from pathlib import Path
from typing import Any, get_args

from onrecord.intake.sealing_traces import Outcome, import_parcels
from onrecord.readers.traces import read_trace_file
from onrecord.readers.traces.parcels import by_trace
from onrecord.store.store import Store


def import_file(store: Store, path: Path) -> dict[str, Any]:
    spans, logs = read_trace_file(path)
    outcomes = import_parcels(store, by_trace(spans, logs))
    counts = Counter(outcome for outcome, _ in outcomes.values())
    return {
        "spans": len(spans),
        "log_events": len(logs),
        **{name: counts[name] for name in get_args(Outcome)},
        "traces": [
            {"trace_id": trace_id, "outcome": outcome, "execution_id": execution_id}
            for trace_id, (outcome, execution_id) in outcomes.items()
        ],
    }
