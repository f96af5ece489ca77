"""What to know about a draft before it is started."""

from contextlib import suppress

from onrecord.assets.parts import Parts
from onrecord.domain.assets import Asset
from onrecord.domain.cases import Role
from onrecord.domain.errors import OnrecordError
from onrecord.domain.experiments import Experiment
from onrecord.domain.views import View
from onrecord.domain.ways_out import Wording
from onrecord.evaluators import load_evaluator
from onrecord.experiments.actions import dry_run, sampled_dry_run, stored_draft
from onrecord.experiments.preflight import check_prompt
from onrecord.readers.yaml_values import Document
from onrecord.store.store import Store
from onrecord.work.listener import Listener
from onrecord.workflows.adapters import PromptAdapter

SAMPLE = 200


class _Warnings(Listener):
    def __init__(self, wording: Wording) -> None:
        self.wording = wording
        self.all: list[str] = []

    def warning(self, text: str) -> None:
        self.all.append(text)


def review_of(store: Store, draft_id: str, wording: Wording, *, every_case: bool, reusing: bool = True) -> View:
    """Returns the dry run with its warnings. `sample` is how many cases it read, if that was not all of them."""
    design, _ = stored_draft(store, store.get(Experiment, draft_id))
    if not reusing:
        design.options = design.options.model_copy(update={"reuse": None})
    warnings = _Warnings(wording)
    for candidate in design.candidates:
        if isinstance(adapter := candidate.build(), PromptAdapter) and candidate.dataset:
            check_prompt(adapter.prompt, candidate.dataset, candidate.name, warnings)
    whole = every_case or design.dataset.spec["count"] <= SAMPLE or not design.candidates
    plan = dry_run(store, design, warnings) if whole else sampled_dry_run(store, design, SAMPLE)
    return plan | {"sample": None if whole else SAMPLE, "warnings": warnings.all}


def roles_lacking(store: Store, dataset_id: str, evaluators: list[str]) -> dict[str, list[Role]]:
    """Gives, for each of the named evaluators that a dataset cannot support, the roles that no column has."""
    parts = Parts(store, Document("The evaluator", None, {}), None, _Warnings({}))
    roles, lacking = store.get(Asset, dataset_id).spec["roles"], {}
    for name in evaluators:
        with suppress(OnrecordError):  # whoever picks it is told what is wrong with it
            lacking[name] = sorted(load_evaluator(parts.evaluator(name).spec).needs - roles.keys())
    return {name: some for name, some in lacking.items() if some}
