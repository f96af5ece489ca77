"""Which cases each candidate runs, and which each evaluator leaves out."""

from dataclasses import dataclass, field
from itertools import islice

from onrecord.analysis.confusion import NO_CLASS
from onrecord.analysis.wording import counted
from onrecord.assets.design import CandidateDesign, Part
from onrecord.domain.cases import Role
from onrecord.domain.classes import class_of
from onrecord.domain.errors import BadInput
from onrecord.domain.identity import case_ids
from onrecord.domain.metrics import Metric
from onrecord.domain.values import as_text, encode
from onrecord.domain.ways_out import WayOut
from onrecord.evaluators import Evaluator, load_evaluator
from onrecord.experiments.design import Design
from onrecord.experiments.early_stop_checks import check_early_stop
from onrecord.experiments.preflight import check_criteria
from onrecord.scoring.label_checks import check_labels
from onrecord.store.store import Store
from onrecord.work.listener import Listener


@dataclass(frozen=True)
class Matching:
    """The row of each of a run's cases, in the candidate's dataset and in the experiment's if it has one."""

    rows: list[int] | range
    basis_rows: list[int | None] | range
    on_basis: bool = True


def basis_size(design: Design) -> int:
    count: int = design.dataset.spec["count"]
    return min(count, design.options.limit or count)


def match_cases(store: Store, design: Design, own: Part | None) -> Matching:
    size = basis_size(design)
    if own is None or own is design.dataset:
        return Matching(range(size), range(size))
    basis = {case: row for row, case in enumerate(case_ids(design.dataset.rows(store), design.dataset.roles))}
    mine = {case: row for row, case in enumerate(case_ids(own.rows(store), own.roles))}
    wanted = list(islice(basis, size))
    if all(case in mine for case in wanted):
        return Matching([mine[case] for case in wanted], range(size))
    cases = list(islice(mine, design.options.limit))
    return Matching([mine[case] for case in cases], [basis.get(case) for case in cases], on_basis=False)


def left_out(store: Store, design: Design, evaluator: Part, own: Part, matching: Matching) -> list[int]:
    """Returns the cases that an evaluator cannot apply to, because they lack a label, question or context."""
    loaded = load_evaluator(evaluator.spec)
    needs = set(loaded.needs)
    if any(_brings_context(design, candidate) for candidate in design.candidates):
        needs.discard("context")  # an empty retrieval is then the candidate's own doing
    if not needs:
        return []
    blank = {part: _blank_rows(store, part, needs, loaded) for part in {design.dataset, own}}
    pairs = enumerate(zip(matching.rows, matching.basis_rows, strict=True))
    cases = [
        case for case, (row, basis) in pairs if (row in blank[own] if basis is None else basis in blank[design.dataset])
    ]
    if len(cases) == len(matching.rows) and matching.on_basis:
        role = next((role for role in sorted(needs) if role not in design.dataset.roles), min(needs))
        raise BadInput(
            f"The evaluator {evaluator.name} needs `{role}`, and no case has it. Fill that column in, unless it "
            f"is one of these: {', '.join(design.dataset.spec['columns'][:20])}.",
            WayOut("give_column", role=role, column="NAME"),
        )
    return cases


def _brings_context(design: Design, candidate: CandidateDesign) -> bool:
    own = candidate.dataset
    if candidate.adapter == "workflow":
        return True
    return own is not None and own is not design.dataset and "context" in own.roles


def _blank_rows(store: Store, dataset: Part, needs: set[Role], evaluator: Evaluator) -> set[int]:
    columns = [dataset.roles.get(role) for role in needs]
    rows = enumerate(dataset.rows(store))
    return {
        number for number, row in rows if any(name is None or evaluator.finds_blank(row.get(name)) for name in columns)
    }


@dataclass
class PlannedCriterion:
    evaluator: Part
    basis: bool
    left_out: list[int]
    candidates: list[str] = field(default_factory=list)
    metrics: list[Metric] | None = None  # given for an evaluator that must not be loaded
    expected_classes: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    matchings: dict[str, Matching]  # by candidate
    criteria: list[PlannedCriterion]


def make_plan(store: Store, design: Design, listener: Listener) -> Plan:
    if not design.candidates:
        raise BadInput("The experiment has no candidates. Give it `prompts` and `models`, or `candidates`.")
    check_criteria(design)
    roles = ", ".join(f"{role} = {column!r}" for role, column in design.dataset.roles.items())
    listener.notice(f"{design.dataset.name}: {counted(basis_size(design), 'case')}. Roles: {roles or 'none found'}.")
    matchings = {one.name: match_cases(store, design, one.dataset) for one in design.candidates}
    check_early_stop(design, {name: matching.on_basis for name, matching in matchings.items()})
    for name, matching in matchings.items():
        if not matching.on_basis:
            listener.warning(
                f"The dataset of {name} lacks some of the experiment's cases, so it will not be comparable."
            )
    _warn_of_repeated_rows(store, design, listener)
    for candidate in design.candidates:
        if count := _other_questions(store, design, candidate.dataset, matchings[candidate.name]):
            listener.warning(
                f"The dataset of {candidate.name} asks another question under the same id in {counted(count, 'case')}. "
                "Those are still judged by the experiment's labels, so check that the ids line up."
            )
    wanted = {candidate.name: candidate.evaluators for candidate in design.candidates}
    return Plan(matchings, plan_criteria(store, design, design.evaluators, wanted, matchings, listener))


def check_evaluators(store: Store, design: Design) -> None:
    """Refuses an evaluator that the cases cannot support, so that no draft is made that could never start."""
    if design.candidates:  # one that comes later may bring the context
        check_labels(store, design.dataset, basis_size(design), design.evaluators)
        for part in design.evaluators:
            left_out(store, design, part, design.dataset, match_cases(store, design, None))


def _warn_of_repeated_rows(store: Store, design: Design, listener: Listener) -> None:
    if "id" not in design.dataset.roles and "question" in design.dataset.roles:
        rows = islice(design.dataset.rows(store), size := basis_size(design))
        if copies := size - len({hash(encode(row)) for row in rows}):
            listener.warning(
                f"{counted(copies, 'row')} of {design.dataset.name} repeat an earlier one exactly. Each counts as a "
                "case, which makes a lead look surer than it is. Remove them, and use `repeats` instead."
            )


def _other_questions(store: Store, design: Design, own: Part | None, matching: Matching) -> int:
    if own is None or own is design.dataset or not all("question" in part.roles for part in (own, design.dataset)):
        return 0
    mine, basis = (
        [hash(as_text(row.get(part.roles["question"]))) for row in part.rows(store)] for part in (own, design.dataset)
    )
    pairs = zip(matching.rows, matching.basis_rows, strict=True)
    return sum(other is not None and mine[row] != basis[other] for row, other in pairs)


def plan_criteria(
    store: Store,
    design: Design,
    basis: list[Part],
    wanted: dict[str, list[Part]],
    matchings: dict[str, Matching],
    listener: Listener,
) -> list[PlannedCriterion]:
    """Runs on the experiment's cases share each criterion; a run on other cases has its own."""
    everyone = match_cases(store, design, None)
    every = {encode(part.spec): part for parts in (basis, *wanted.values()) for part in parts}
    check_labels(store, design.dataset, basis_size(design), every.values())
    criteria: dict[tuple[bytes, str], PlannedCriterion] = {}
    for part in basis:
        cases = left_out(store, design, part, design.dataset, everyone)
        criteria[encode(part.spec), ""] = PlannedCriterion(part, True, cases)
        if cases:
            listener.warning(
                f"{part.name} cannot apply to {counted(len(cases), 'case')} with a blank "
                f"{' or '.join(sorted(load_evaluator(part.spec).needs))}, left out of it for everyone: "
                f"case {', '.join(str(case + 1) for case in cases[:5])}{', …' if len(cases) > 5 else ''}."
            )
    for candidate in design.candidates:
        matching = matchings[candidate.name]
        for part in wanted[candidate.name]:
            key = encode(part.spec), "" if matching.on_basis else candidate.name
            if key not in criteria:
                cases = left_out(store, design, part, candidate.dataset or design.dataset, matching)
                criteria[key] = PlannedCriterion(part, False, cases)
            criteria[key].candidates.append(candidate.name)
    for criterion in criteria.values():
        note_classes(store, design, criterion, matchings)
    return list(criteria.values())


def note_classes(store: Store, design: Design, criterion: PlannedCriterion, matchings: dict[str, Matching]) -> None:
    """Notes each case's class, which a failed execution could not tell, if the criterion's metric has classes."""
    metrics = criterion.metrics or load_evaluator(criterion.evaluator.spec).metrics
    if not (classes := next((metric.classes for metric in metrics if metric.classes), None)):
        return
    first = next((one for one in design.candidates if one.name in criterion.candidates), None)
    own, matching = first and first.dataset, matchings[first.name] if first else match_cases(store, design, None)
    labels = {
        part: [class_of(row.get(part.roles.get("expected", "")), classes) for row in part.rows(store)]
        for part in {design.dataset, own or design.dataset}
    }
    pairs = zip(matching.rows, matching.basis_rows, strict=True)
    found = (
        labels[own or design.dataset][row] if basis is None else labels[design.dataset][basis] for row, basis in pairs
    )
    criterion.expected_classes = [NO_CLASS if position is None else position for position in found]
