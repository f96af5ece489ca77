"""The server's end of an experiment that runs on the sender's machine.

The design is rebuilt here without loading anything that it names, so its versions, hashes and matching of cases are
the server's, and so is the leaderboard. The answers and the scores are the sender's word.
"""

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import Field
from typing_extensions import TypedDict

from onrecord.analysis.measures import RESERVED_NAMES
from onrecord.analysis.ranking import check_ranking
from onrecord.assets.design import CandidateDesign, Part, StoredParts
from onrecord.domain.assets import Asset, AssetKind, check_asset_name
from onrecord.domain.calls import Model
from onrecord.domain.cases import only_these
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.executions import ELSEWHERE
from onrecord.domain.experiments import Experiment
from onrecord.domain.field_paths import leads_into
from onrecord.domain.frozen import Frozen
from onrecord.domain.ids import short_id
from onrecord.domain.packages import INVENTORY
from onrecord.domain.record import check_name
from onrecord.domain.sent_experiments import (
    SentAsset,
    SentCandidate,
    SentEnding,
    SentExperiment,
    SentRows,
)
from onrecord.domain.values import as_text, encode
from onrecord.experiments import lifecycle
from onrecord.experiments.design import Design
from onrecord.experiments.early_stop_checks import check_early_stop
from onrecord.experiments.incumbents import pin_incumbents
from onrecord.experiments.packing import datasets_of
from onrecord.experiments.planning import Matching, Plan, PlannedCriterion, basis_size, match_cases, note_classes
from onrecord.experiments.running import conclude
from onrecord.intake.received_content import checked
from onrecord.intake.receiving import check_evaluator
from onrecord.readers.datasets import dataset_from_rows
from onrecord.readers.experiment_file import MessageEntry
from onrecord.store.assets import put_asset
from onrecord.store.erasure import erased_positions, tombstones_of
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.work.listener import Listener

T = TypeVar("T")


class _Message(MessageEntry):
    content: str | list[dict[Any, Any]] | None = None


class _Prompt(Frozen):
    messages: list[_Message]


class _Policy(Frozen):
    text: str


class _Model(Model):
    params: dict[Any, Any]


_SHAPES: dict[AssetKind, type[Frozen]] = {"prompt": _Prompt, "model": _Model, "policy": _Policy}


class _ReceivedPart(Part):
    """An asset that no later definition can name, unless the operator has one with the same content."""

    def save(self, store: Store) -> Asset:
        self.stored = self.stored or put_asset(store, self.kind, self.name, self.spec, received=True)
        return self.stored


def receive_design(store: Store, sent: SentExperiment, listener: Listener, *, preview: bool) -> Experiment | None:
    """Stores the experiment as RUNNING, once all of it has been checked. A preview only checks."""
    design, evaluators = _design_from(store, sent)
    matchings = {one.name: match_cases(store, design, one.dataset) for one in design.candidates}
    _check_criteria(sent, design, matchings)
    check_early_stop(design, {name: matching.on_basis for name, matching in matchings.items()})
    pin_incumbents(store, design, listener)
    if preview:
        return None
    experiment = lifecycle.draft(store, design)
    criteria = [
        PlannedCriterion(evaluators[one.evaluator], one.basis, one.left_out, one.candidates, one.metrics)
        for one in sent.criteria
    ]
    for criterion in criteria:
        note_classes(store, design, criterion, matchings)
    lifecycle.start(store, lifecycle.state_of(store, experiment.id), design.options, Plan(matchings, criteria))
    return experiment


def require_open(store: Store, experiment: Experiment) -> None:
    if not experiment.received:
        raise Forbidden(f"{short_id(experiment.id)} is run by the server, so it takes no results from elsewhere.")
    lifecycle.state_of(store, experiment.id).require("RUNNING", "given results")


class DeliveryView(TypedDict):
    status: str
    erased_rows: Annotated[
        list[list[int]], Field(description="Their positions in the experiment's dataset, and then in each candidate's.")
    ]


def delivery_view(store: Store, experiment: Experiment) -> DeliveryView:
    """Tells the sender whether to go on, and which cases to erase from its own copy."""
    return {
        "status": lifecycle.state_of(store, experiment.id).status,
        "erased_rows": [erased_positions(store, key, "row") for key in datasets_of(store, experiment)],
    }


def receive_ending(store: Store, experiment: Experiment, sent: SentEnding) -> None:
    """Closes the runs that have ended, and then pauses the experiment or publishes its leaderboard."""
    state = lifecycle.state_of(store, experiment.id)
    if experiment.received and state.status not in ("DRAFT", "RUNNING"):
        return  # the answer to the first try was lost
    require_open(store, experiment)
    closing: list[Write] = []
    has_erasures = bool(tombstones_of(store, datasets_of(store, experiment))) or lifecycle.lost_a_case(
        store, experiment
    )

    def told(reason: Any) -> str:
        return lifecycle.WITHHELD if reason and has_erasures else as_text(reason)

    for candidate, run in lifecycle.runs_of(store, experiment.id):
        if candidate.name in sent.ended and not run.sealed:
            so_far, failure = lifecycle.tally(store, run), told(sent.ended[candidate.name])
            cases = min(sent.stopped.get(candidate.name, run.cases), run.cases) if experiment.stop_early else run.cases
            if not failure and so_far.succeeded + so_far.failed < cases * experiment.repeats:
                raise BadInput(f"The run of {candidate.name} cannot be complete: some of its executions are missing.")
            closing.append(
                lifecycle.stop_run(store, run, cases)
                if cases < run.cases and not failure
                else lifecycle.close_run(store, run, failure or (None if so_far.succeeded else "No case succeeded."))
            )
    store.commit(closing)
    conclude(store, experiment, state, [told(sent.reason)], [])


def _design_from(store: Store, sent: SentExperiment) -> tuple[Design, list[Part]]:
    if sent.options.reuse:
        raise BadInput("An experiment that runs elsewhere cannot reuse this server's answers.")
    for evaluator in sent.evaluators:
        check_evaluator(evaluator)
    evaluators: list[Part] = [
        _ReceivedPart("evaluator", check_asset_name(one.name, "evaluator"), one.spec) for one in sent.evaluators
    ]
    if len({encode(one.spec) for one in evaluators}) < len(evaluators):
        raise BadInput("An evaluator is listed twice.")
    stored = StoredParts(store)
    datasets = [_dataset(stored, one) for one in sent.datasets]
    design = Design(
        name=check_name(sent.name, "an experiment"),
        problem=sent.problem,
        dataset=datasets[0],
        evaluators=[_at(evaluators, one.evaluator) for one in sent.criteria if one.basis],
        candidates=[_candidate(one, datasets, evaluators) for one in sent.candidates],
        repeats=sent.repeats,
        ranking=sent.ranking,
        gate=sent.gate,
        stop_early=sent.stop_early,
        options=sent.options,
        received=True,
    )
    names = [candidate.name for candidate in design.candidates]
    if "recommended" in names or len(set(names)) < len(names):
        raise BadInput("Each candidate needs a name of its own, other than 'recommended'.")
    return design, evaluators


def _at(items: Sequence[T], position: int) -> T:
    if position >= len(items):
        raise BadInput("A candidate or criterion names a dataset or evaluator that was not sent.")
    return items[position]


def _dataset(stored: StoredParts, sent: str | SentRows) -> Part:
    if isinstance(sent, str):
        if (part := stored[sent]).kind != "dataset":
            raise BadInput(f"{sent} is no dataset.")
        return part
    rows = dataset_from_rows(sent.rows, columns=only_these(sent.columns))
    spec = {"columns": rows.columns, "roles": rows.roles, "count": rows.count}
    return Part("dataset", check_asset_name(sent.name, "dataset"), spec, file=rows)


def _candidate(sent: SentCandidate, datasets: list[Part], evaluators: list[Part]) -> CandidateDesign:
    def parts(kind: AssetKind, assets: dict[str, SentAsset]) -> dict[str, Part]:
        for one in assets.values():
            checked(encode(one.spec).decode(), _SHAPES[kind], f"A {kind} of {sent.name}")
        return {key: _ReceivedPart(kind, check_asset_name(one.name, kind), one.spec) for key, one in assets.items()}

    check_name(sent.name, "a candidate")
    dataset = _at(datasets, sent.dataset)
    whole = sent.adapter != "prompt" or sent.prompts.keys() == sent.models.keys() == {""}
    columns = dataset.spec["columns"]
    has_column = (
        (sent.column in columns or leads_into(sent.column or "", columns))
        if sent.adapter == "column"
        else sent.column is None
    )
    if not (whole and has_column) or (sent.code is not None) != (sent.adapter == "workflow"):
        raise BadInput(f"{sent.name} needs one of these: a prompt and a model, a workflow's code, or a column.")
    if not set(sent.replaces or ()) <= sent.models.keys():
        raise BadInput(f"{sent.name} replaces a model with one that it does not have.")
    code = None
    if sent.code:
        code = _ReceivedPart("code", check_asset_name(sent.code.function, "code"), sent.code.spec())
    return CandidateDesign(
        name=sent.name,
        adapter=sent.adapter,
        dataset=dataset,
        evaluators=[_at(evaluators, position) for position in sent.evaluators],
        column=sent.column,
        code=code,
        packages=sent.packages,
        installed=_ReceivedPart("packages", INVENTORY, sent.installed.spec()) if sent.installed else None,
        params=sent.params,
        prompts=parts("prompt", sent.prompts),
        models=parts("model", sent.models),
        policies=parts("policy", sent.policies),
        replaces=sent.replaces,
        metadata=sent.metadata,
        site=ELSEWHERE if sent.code else None,
    )


def _check_criteria(sent: SentExperiment, design: Design, matchings: dict[str, Matching]) -> None:
    """Checks that each candidate is scored once by each of its evaluators, and that the ranking can be computed."""
    basis = [metric for one in sent.criteria if one.basis for metric in one.metrics]
    groups = [basis]
    for candidate in sent.candidates:
        own = [one for one in sent.criteria if candidate.name in one.candidates]
        if sorted(one.evaluator for one in own) != sorted({*candidate.evaluators}) or len(own) < len(
            candidate.evaluators
        ):
            raise BadInput(f"The criteria of {candidate.name} are not those of its evaluators.")
        groups.append([metric for one in own for metric in one.metrics])
    for metrics in groups:
        names = {check_name(metric.name, "a metric") for metric in metrics} - RESERVED_NAMES
        if not 0 < len(names) == len(metrics) or any(metric.low >= metric.high for metric in metrics):
            raise BadInput("Each metric needs a name of its own and a range.")
    for one in sent.criteria:
        if not (one.basis or one.candidates) or not {*one.candidates} <= matchings.keys():
            raise BadInput("A criterion is of no candidate, or of one that was not sent.")
        sizes = [len(matchings[name].rows) for name in one.candidates] + [basis_size(design)] * one.basis
        if max(one.left_out, default=0) >= min(sizes):
            raise BadInput("A criterion leaves out a case that there is not.")
    check_ranking(basis, [*matchings], design.ranking, design.gate)
