"""Calibrations as JSON: by themselves, and beside the scores that they vouch for."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated, Any, Literal, NamedTuple, cast

from typing_extensions import TypedDict

from onrecord.analysis.calibration import FEWEST_OF_A_KIND
from onrecord.analysis.wording import counted, listed
from onrecord.domain.assets import Asset
from onrecord.domain.calibrations import Agreement, Calibration, Confusion, Estimate, LabelCounts
from onrecord.domain.experiments import Criterion
from onrecord.domain.leaderboards import Leaderboard
from onrecord.domain.views import PinView, RecordView, View, copied, dump_of
from onrecord.evaluators import evaluator_version
from onrecord.executions.views import StepView, step_view
from onrecord.store.assets import roles_of
from onrecord.store.ledger_order import in_ledger_order
from onrecord.store.store import Store, batches

# These estimate what a person would say. A match, a pattern or a schema is its own definition.
_ESTIMATES = ("judge", "groundedness", "answer_relevance", "correctness")
_MOST_LISTED = 200


_Estimate = Annotated[View, dump_of(Estimate)]


class _CalibrationFields(RecordView):
    evaluator: PinView
    evaluator_type: str
    evaluator_version: str
    dataset: PinView
    output_column: str
    label_column: str
    label_meanings: dict[str, bool]
    cost_usd: float | None
    known_spend_usd: float
    status: Literal["RUNNING", "COMPLETED", "FAILED"]
    finished_at: str | None
    analysis_revision: int | None
    counts: Annotated[View, dump_of(LabelCounts)] | None


class _AgreementFields(TypedDict):
    auroc: _Estimate | None
    balanced_accuracy: _Estimate | None
    kappa: _Estimate | None
    confusion: Annotated[View, dump_of(Confusion)] | None
    folds: int | None
    threshold: float | None
    fitted_balanced_accuracy: float | None


class CalibrationRow(_CalibrationFields, _AgreementFields):
    metric: str
    direction: Literal["higher", "lower"]


class LabelledVerdict(TypedDict):
    row: int
    subjects: list[str]
    good: bool
    score: float | None
    reason: str | None
    details: dict[str, Any]
    steps: list[StepView]
    case_id: Any
    question: Any
    output: Any
    label: Any


class Disagreements(TypedDict):
    count: int
    shown: list[LabelledVerdict]


class CalibrationView(CalibrationRow):
    summary: str
    notes: list[str]
    disagreements: Disagreements
    sample_unscored: LabelledVerdict | None


class RankedCalibration(CalibrationRow):
    summary: str
    retrospective: bool


class Calibrations(TypedDict):
    calibrations: list[RankedCalibration]
    uncalibrated: list[str]
    calibration_notes: list[str]


class Judged(NamedTuple):
    row: int
    position: int  # of its verdict
    good: bool
    score: float | None


def verdicts_of(store: Store, calibration: Calibration) -> list[Judged]:
    """Reads a calibration's verdicts in the file's order, less those that were erased."""
    found = []
    for page in batches(range(calibration.content_count), 128):
        for (_, position), piece in store.at((calibration.id, position) for position in page).items():
            if verdict := piece.value:
                found.append(Judged(verdict["row"], position, verdict["good"], verdict["score"]))
    return sorted(found)


def completed_calibrations(
    store: Store, evaluator_version: str, *, newest_first: bool = False
) -> Iterator[Calibration]:
    found = in_ledger_order(store, Calibration, newest_first=newest_first, evaluator_version=evaluator_version)
    return (one for one in found if one.status == "COMPLETED")


def _row(calibration: Calibration) -> CalibrationRow:
    no_figures = cast(_AgreementFields, dict.fromkeys(Agreement.model_fields))
    return {
        **copied(calibration, _CalibrationFields),
        "metric": calibration.metric.name,
        "direction": calibration.metric.direction,
        **(copied(calibration.agreement, _AgreementFields) if calibration.agreement else no_figures),
    }


def calibration_rows(_: Store, calibrations: list[Calibration]) -> list[CalibrationRow]:
    return [_row(one) for one in calibrations]


def calibration_view(store: Store, calibration: Calibration) -> CalibrationView:
    unscored = [] if calibration.first_unscored is None else [calibration.first_unscored]
    return {
        **_row(calibration),
        "summary": calibration_summary(calibration, calibration.metric.name),
        "notes": _notes(calibration),
        "disagreements": {
            "count": calibration.disagreements,
            "shown": list(labelled_rows(store, calibration, calibration.worst)),
        },
        "sample_unscored": next(labelled_rows(store, calibration, unscored), None),
    }


def labelled_rows(store: Store, calibration: Calibration, positions: Iterable[int]) -> Iterator[LabelledVerdict]:
    """Gives these verdicts with their rows, and leaves out whatever was erased."""
    dataset = calibration.dataset.id
    roles = roles_of(store.get(Asset, dataset))
    for page in batches(positions, 128):
        pieces = store.at((calibration.id, position) for position in page)
        verdicts = list(filter(None, (pieces[calibration.id, position].value for position in page)))
        rows = store.at((dataset, verdict["row"]) for verdict in verdicts)
        for verdict in verdicts:
            if (row := rows[dataset, verdict["row"]].value) is not None:
                yield {
                    **cast(LabelledVerdict, verdict),
                    "row": verdict["row"] + 1,
                    "case_id": row.get(roles.get("id")),
                    "question": row.get(roles.get("question")),
                    "output": row.get(calibration.output_column),
                    "label": row[calibration.label_column],
                    "steps": [step_view(step) for step in verdict["steps"]],
                }


def calibrations_of(store: Store, asset_id: str) -> list[CalibrationRow]:
    asset = store.get(Asset, asset_id)
    if asset.kind != "evaluator" or asset.received:
        return []
    found = completed_calibrations(store, evaluator_version(asset.spec), newest_first=True)
    return [_row(one) for one in islice(found, _MOST_LISTED)]


def calibrations_for(store: Store, leaderboard: Leaderboard, criteria: list[Criterion]) -> Calibrations:
    """Finds each ranked evaluator's newest calibration on each set of labels. They are no part of the snapshot."""
    found: list[RankedCalibration] = []
    uncalibrated = []
    for criterion in criteria:
        newest = {
            (one.metric_number, one.dataset.name, one.label_column): one
            for one in completed_calibrations(store, criterion.evaluator_version)
            if one.metric_number < len(criterion.metrics)  # a received criterion's metrics are its sender's word
        }
        if not newest and criterion.evaluator_type in _ESTIMATES:
            uncalibrated.append(criterion.metrics[0].name)
        for one in newest.values():
            metric, later = criterion.metrics[one.metric_number].name, (one.finished_at or "") > leaderboard.created_at
            summary = calibration_summary(one, metric)
            found.append({**_row(one), "metric": metric, "summary": summary, "retrospective": later})
    notes = [one["summary"] + (" Measured after this ranking." if one["retrospective"] else "") for one in found]
    if uncalibrated:
        notes.append(f"Not calibrated against your labels: {listed(uncalibrated)}.")
    return {"calibrations": found, "uncalibrated": uncalibrated, "calibration_notes": notes}


def calibration_summary(calibration: Calibration, metric: str) -> str:
    if (counts := calibration.counts) is None:
        return f"It has not ended. What was scored is saved: {counted(calibration.content_count, 'row')}."
    if calibration.agreement is None:
        return (
            f"{calibration.evaluator.name} could score only {counts.good:,} good and {counts.bad:,} bad answers, "
            f"and a calibration takes at least {FEWEST_OF_A_KIND} of each."
        )
    auroc = calibration.agreement.auroc
    low, high = auroc.interval
    unscored = f", with {counts.unscored:,} more unscored" if counts.unscored else ""
    doubt = " It runs against them." if high < 0.5 else " That may be chance." if low <= 0.5 else ""
    return (
        f"{metric} has AUROC {auroc.value:.3f} ({low:.3f} to {high:.3f}) against "
        f"{counted(counts.scored, 'label')} in {calibration.dataset}{unscored}.{doubt}"
    )


def _notes(calibration: Calibration) -> list[str]:
    found, name = calibration.agreement, calibration.metric.name
    if found is None:
        return []
    if found.threshold is None:
        return ["Every row got the same score, so no threshold tells good from bad."]
    side = "more" if calibration.metric.direction == "higher" else "less"
    notes = [
        f"The best threshold takes {name} of {found.threshold:.6g} or {side} for a good answer. It was chosen on "
        f"these labels, which flatters its balanced accuracy of {found.fitted_balanced_accuracy:.3f}. The figures "
        f"above are cross-validated in {found.folds} folds: no row helped choose its own threshold."
    ]
    if found.auroc.value < 0.5:
        notes.append("The scores run against the labels. If the labels mark faults, name the good one as `positive`.")
    return notes
