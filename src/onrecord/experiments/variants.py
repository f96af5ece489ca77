"""A candidate never changes. Editing one makes another: in its draft, or beside it in a new experiment."""

from typing import Any

from onrecord.assets.parts import Parts
from onrecord.domain.assets import Asset
from onrecord.domain.errors import Forbidden
from onrecord.domain.executions import Setup
from onrecord.domain.experiments import Experiment, ExperimentCandidate
from onrecord.domain.ways_out import WayOut
from onrecord.readers.yaml_values import Document
from onrecord.store.store import Store
from onrecord.work.listener import Listener


def entry_of(store: Store, candidate_id: str) -> dict[str, Any]:
    """Returns the entry of `candidates` that would make this one again."""
    candidate = store.get(ExperimentCandidate, candidate_id)
    experiment, setup = store.get(Experiment, candidate.experiment_id), store.get(Setup, candidate.setup_id)
    frozen = setup.configuration
    entry: dict[str, Any] = {"name": candidate.name, "metadata": candidate.metadata}
    if frozen.adapter == "column":
        entry["output"] = frozen.column
    elif frozen.adapter == "prompt":
        entry |= {"prompt": str(frozen.prompts[""]), "model": str(frozen.models[""]), "params": frozen.params}
    else:
        raise Forbidden(f"{candidate.name} runs an application's code.", WayOut("vary_in_file"))
    if frozen.dataset and frozen.dataset != experiment.dataset:
        entry["dataset"] = str(frozen.dataset)
    if setup.evaluators != experiment.evaluators:
        entry["evaluators"] = [str(pin) for pin in setup.evaluators]
    return entry


def reworded(store: Store, name: str, messages: list[dict[str, str]]) -> Asset:
    """Makes another version of a prompt. It is not registered, so applications go on getting the one that is."""
    parts = Parts(store, Document("The prompt", messages, {}), None, Listener())
    return parts.prompt(name, messages, ()).save(store)
