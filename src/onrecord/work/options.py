"""Applies the options of one command to those that a piece of work was stored with."""

from typing import Any

from onrecord.domain.experiments import Experiment, RunOptions
from onrecord.readers.experiment_file import parse
from onrecord.store.store import Store


def with_options(store: Store, options: RunOptions, changes: dict[str, Any]) -> RunOptions:
    changes = {name: value for name, value in changes.items() if value is not None}
    if "reuse" in changes:
        changes["reuse"] = store.get(Experiment, changes["reuse"]).id
    return parse(RunOptions, options.model_dump() | changes)
