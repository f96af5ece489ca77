"""Computes an alert's findings again from the counts and executions in a bundle."""

from onrecord.analysis.changes import Detection, Shift, detect
from onrecord.analysis.limits import Breaches
from onrecord.analysis.returns import Excursion, return_in
from onrecord.domain.evidence import VerificationFailed
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.monitors import Alert, Finding
from onrecord.domain.replays import DriftStudy
from onrecord.monitors.affected import showing
from onrecord.monitors.alerts import WholeAlert
from onrecord.monitors.naming import name_of
from onrecord.monitors.readings import readings_of
from onrecord.monitors.signals import move_of, on_scale, rises_first
from onrecord.monitors.wording import UNNAMED, finding_in_words
from onrecord.store.store import Store, batches

_TAKEN_AS_RECORDED = {
    "counts": "The counts are the monitor's own. The bundle holds the first executions that show the change, not all.",
    "cause": "The cause is the monitor's reading of the record, and was not derived again.",
    "study": "The drift study's verdict is taken from its record. Its own bundle has the replays.",
    "word": "That nothing arrived, or that work failed, is the monitor's word.",
    "model": "That the model had not been seen before is the monitor's word.",
}


def recheck(store: Store, alert: Alert, gaps: list[str]) -> str:
    """Gives the findings in words. Adds to `gaps` what had to be taken as recorded."""
    whole, taken = WholeAlert.of(store, alert), []
    for part in whole.parts:
        pieces = store.pieces(part.id, "counts")
        if len(pieces) != len(part.findings):
            raise VerificationFailed("It lacks the counts behind a finding.", part.id)
        for finding, piece in zip(part.findings, pieces, strict=True):
            if not (_follows(store, finding, piece.value) and _is_shown(store, alert, finding)):
                raise VerificationFailed("A finding does not follow from its counts and executions.", part.id)
            by_signal = {"drift": "study", "served_model": "model", "silence": "word", "stuck": "word"}
            taken.append(by_signal.get(finding.signal, "counts"))
    gaps += [_TAKEN_AS_RECORDED[key] for key in dict.fromkeys(taken + ["cause"] * bool(whole.cause))]
    return " ".join(map(finding_in_words, whole.findings))


def _follows(store: Store, finding: Finding, counts: object) -> bool:
    if finding.signal == "drift":
        findings = store.get(DriftStudy, finding.study_id or "").findings
        return findings is not None and findings.verdict == "drifted"
    if finding.signal == "limit":
        breaches = Breaches.model_validate(counts)
        return breaches.are_too_many and (finding.is_return, finding.moves) == (
            breaches.have_ended,
            [move_of(breaches)],
        )
    if finding.signal in ("served_model", "silence", "stuck"):
        return not finding.moves
    began, shifts = _returned(counts) if finding.is_return else _changed(counts)
    moves = [one.model_copy(update={"examples": []}) for one in finding.moves]
    return (began, [on_scale(one, finding.scale) for one in shifts]) == (finding.began, moves)


def _changed(counts: object) -> tuple[int | None, list[Shift]]:
    recorded = Detection.model_validate(counts)
    ours = detect(recorded.history, recorded.families)
    return (ours.since, rises_first(ours)) if ours else (None, [])


def _returned(counts: object) -> tuple[int | None, list[Shift]]:
    back = return_in(excursion := Excursion.model_validate(counts))
    return (back.since, [Shift(key=excursion.key, before=back.before, after=back.after)]) if back else (None, [])


def _is_shown(store: Store, alert: Alert, finding: Finding) -> bool:
    """Tells whether each execution that a finding lists is the workflow's and shows it, unless it is erased."""
    for ids in batches(finding.execution_ids):
        executions = list(store.find(WorkflowExecution, id=ids, workflow=alert.workflow, origin="production"))
        if len(executions) != len(ids):
            return False
        family = finding.named
        named = [one for one in finding.moves if one.key not in UNNAMED]
        if finding.signal == "drift" or (family and any(name_of(store, family, one) is None for one in named)):
            continue
        readable = readings_of(store, ids).keys() if family else set(ids)
        if not readable <= set(showing(store, finding, executions)):
            return False
    return True
