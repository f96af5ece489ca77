"""Makes a dataset from recorded executions, with what people have said of them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onrecord.assets.design import Part, StoredParts
from onrecord.domain.assets import SOURCE_COLUMN, Asset, check_asset_name
from onrecord.domain.cases import Role, Roles, Row
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.labels import Sample
from onrecord.domain.values import as_text, is_blank
from onrecord.executions.labels import corrections_of, labels_of
from onrecord.labels.samples import asked_in
from onrecord.labels.unerased import WhileUnerased
from onrecord.readers.datasets import dataset_with_roles
from onrecord.scoring.answers import answers_of
from onrecord.scoring.labelled import Labelled
from onrecord.store.store import Store, batches
from onrecord.work.listener import Listener
from onrecord.workflows.journal import Summary

_ROLES: tuple[Role, ...] = ("question", "context", "expected", "subject")
ANSWER_COLUMN, VERDICT_COLUMN = "recorded_answer", "good"


def collect(store: Store, name: str, executions: Sequence[str], listener: Listener) -> Asset:
    """Stores a row for each case of these executions. The same rows again give the same version."""
    check_asset_name(name, "dataset")
    rows = _Rows(store, executions, for_experiments=True)
    dataset = rows.save(name, {})
    if rows.erased:
        listener.warning(f"{rows.erased:,} of the executions are erased, and are left out.")
    if rows.repeated:
        listener.notice(f"{rows.repeated:,} of the executions answer a case that another does, and share its row.")
    if blank := dataset.spec["count"] - rows.with_expected:
        listener.notice(
            f"{blank:,} of {dataset.spec['count']:,} rows have no expected answer, so evaluators that need one will "
            "leave them out."
        )
    return dataset


def labelled_answers(store: Store, sample: Sample) -> Labelled:
    """Stores a sample's labelled answers as a dataset to calibrate on. The better half of the scale is good."""
    labels = {one.execution_id: one.label.value for one in asked_in(store, sample) if one.label}
    if not labels:
        raise BadInput("Nobody has labelled this sample yet.")
    metric = sample.metric
    good = {
        key: {VERDICT_COLUMN: abs(value - metric.best) < abs(value - metric.worst)}
        for key, value in labels.items()
        if value is not None
    }
    name = f"{metric.name[:150].strip()}-labels-{sample.experiment_id[-8:]}"
    dataset = _Rows(store, list(labels), for_experiments=False).save(name, good)
    return Labelled.of(store, Part.of(dataset), ANSWER_COLUMN, VERDICT_COLUMN, None)


class _Rows:
    """Each execution's input as columns, so that a workflow can take them as its arguments again."""

    def __init__(self, store: Store, executions: Sequence[str], *, for_experiments: bool) -> None:
        """An experiment takes each case once, with its labels. A calibration takes each answer, and sees none."""
        self._for_experiments = for_experiments
        self.store, self._parts = store, StoredParts(store)
        self.repeated = self.with_expected = 0
        self._corrections = corrections_of(store, executions)
        self._filled: set[Role] = set()  # the roles that some row has a value for
        self._differing: set[Role] = set()  # the roles that an input's column of that name does not hold
        by_case: dict[object, str] = {}
        for execution, given, own in self._read(executions):
            self._filled |= {role for role in _ROLES if not is_blank(own[role])}
            self._differing |= {role for role in _ROLES if role in given and as_text(given[role]) != as_text(own[role])}
            ref = execution.judged_by or execution.saw[0]
            case = (ref.owner, ref.position) if for_experiments else execution.id
            self.repeated += case in by_case
            if case not in by_case or execution.id in self._corrections:
                by_case[case] = execution.id
        self.executions = list(by_case.values())
        self.erased = len(executions) - self.repeated - len(by_case)

    def _read(self, ids: Sequence[str]) -> Iterator[tuple[WorkflowExecution, Mapping[str, Any], dict[str, Any]]]:
        """Gives each execution that is not erased, with its input and the columns that are added to that."""
        for page in batches(ids, 128):
            found = {one.id: one for one in self.store.find(WorkflowExecution, id=page)}
            answers, summaries = answers_of(self._parts, list(found.values())), self.store.contents(page, ["summary"])
            values: dict[str, dict[str, Any]] = defaultdict(dict)
            for label in labels_of(self.store, page) if self._for_experiments else ():
                values[label.execution_id] |= {f"label_{label.metric}": label.value} if label.metric else {}
            for key in (key for key in page if key in answers):
                case, subjects = answers[key].case, Summary.read(summaries[key][-1].value).subjects
                own = {
                    "question": case.question,
                    "context": case.context,
                    "expected": case.expected,
                    "subject": subjects if subjects[1:] else next(iter(subjects), None),
                    ANSWER_COLUMN: case.output,
                }
                yield found[key], case.input, own | values[key]

    def _column(self, name: str) -> str:
        """Returns the column for something that is added. An input's column keeps its name and value."""
        return f"recorded_{name}" if name in self._differing else name

    def save(self, name: str, more: Mapping[str, Row]) -> Asset:
        if not self.executions:
            raise Forbidden("Every execution that matches is erased.")
        filled = self._filled | ({"expected"} if self._corrections else set())
        roles: Roles = {role: self._column(role) for role in _ROLES if role in filled}

        def rows() -> Iterator[Row]:
            for execution, given, own in self._read(self.executions):
                own["expected"] = self._corrections.get(execution.id, own["expected"])
                self.with_expected += not is_blank(own["expected"])
                added = {self._column(key): value for key, value in own.items() if key in roles or key not in _ROLES}
                yield {**given, **added, **more.get(execution.id, {}), SOURCE_COLUMN: execution.id}

        dataset = dataset_with_roles(rows(), {"id": SOURCE_COLUMN, **roles})
        spec = {"columns": dataset.columns, "roles": dataset.roles, "count": dataset.count}
        return Part("dataset", name, spec, file=dataset).save(WhileUnerased(self.store, self.executions))
