"""Applies the options of one command to those that a piece of work was stored with."""

from typing import Any

from onrecord.domain.errors import Forbidden
from onrecord.domain.experiments import Experiment, RunOptions
from onrecord.readers.experiment_file import parse
from onrecord.store.store import Store


def with_options(store: Store, options: RunOptions, changes: dict[str, Any]) -> RunOptions:
    changes = {name: value for name, value in changes.items() if value is not None}
    if changes.get("budget_usd") == "":  # it is to go on without one
        changes["budget_usd"] = None
    if changes.get("reuse") == "":  # a follow-up is to ask everything anew
        changes["reuse"] = None
    elif "reuse" in changes:
        if (earlier := store.get(Experiment, changes["reuse"])).received:
            raise Forbidden(f"The answers of {changes['reuse']} are its sender's word, so they are not reused here.")
        changes["reuse"] = earlier.id
    return parse(RunOptions, options.model_dump() | changes)
