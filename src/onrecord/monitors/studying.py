"""Runs a monitor's drift studies: one on its schedule, and one to find the cause of a change."""

from itertools import islice

from onrecord.domain.errors import OnrecordError
from onrecord.domain.executions import Setup
from onrecord.domain.experiments import RunOptions
from onrecord.domain.filters import Filters
from onrecord.domain.ids import short_id
from onrecord.domain.monitors import DriftSchedule
from onrecord.domain.replays import DriftStudy
from onrecord.monitors.alerting import Check, Noticed, finding_at
from onrecord.monitors.readings import Ended, ended_before, position_of
from onrecord.monitors.study_evidence import to_study
from onrecord.monitors.watch import Studying
from onrecord.replays.studies import continue_study, request_study, spent_on
from onrecord.work.records import reserved
from onrecord.work.threads import run_here

_REPEATS = 2
_FEWEST = 20  # executions that a scheduled study waits for
_P_VALUE = 0.001  # a study is repeated for ever, so 5% would raise a false alert every few months
_TRY_AGAIN_S = 3600


def study_if_due(check: Check) -> None:
    """Starts a study if one is due, and works on the one that is under way."""
    watch, schedule = check.watch, check.settings.drift
    if schedule is None:
        check.report("studying", None)
        return
    for begin in (_begin_for_a_cause, _begin_on_schedule):
        if watch.studying is None:
            begin(check, schedule)
    studying, now = watch.studying, check.now.timestamp()
    if studying and (now >= studying.tried_at + _TRY_AGAIN_S or studying.tried_by != check.monitor.id):
        studying.tried_at, studying.tried_by = now, check.monitor.id
        try:
            check.report("studying", _work(check, studying))
        except OnrecordError as error:
            check.report("studying", error.for_the_record())


def _begin_for_a_cause(check: Check, schedule: DriftSchedule) -> None:
    for whole in check.open_alerts():
        raised = check.watch.open[whole.alert.id]
        if whole.lacks_a_cause and not raised.studied and (finding := to_study(whole.findings)):
            raised.studied = True
            if cohort := _cohort(check, schedule, finding.earliest, finding.unchanged_since or ""):
                _begin(check, cohort, f"To find the cause of the alert {short_id(whole.alert.id)}.")
                return


def _begin_on_schedule(check: Check, schedule: DriftSchedule) -> None:
    """Replays executions from before the last study, since later ones may come from the changed model already."""
    watch = check.watch
    if watch.studied_at is not None and check.now.timestamp() < watch.studied_at + 3600 * schedule.every_hours:
        return
    for before in (watch.study_before, watch.position):
        if len(cohort := _cohort(check, schedule, before)) >= min(_FEWEST, schedule.executions):
            _begin(check, cohort, f"Scheduled by the monitor {check.monitor.pin}.")
            return


def _cohort(check: Check, schedule: DriftSchedule, before: int, since: str = "") -> list[Ended]:
    watch = check.watch
    earlier = ended_before(check.store, watch.workflow, before, max(watch.floor, watch.study_floor))
    return [one for one in islice(earlier, schedule.executions) if one[1].started_at >= since][::-1]


def _begin(check: Check, cohort: list[Ended], reason: str) -> None:
    store, watch = check.store, check.watch
    has_code = all(store.get(Setup, one.setup_id).configuration.code for _, one in cohort)
    may_run_code = store.allow_code or not any(one.received for _, one in cohort)
    study = request_study(
        store,
        [execution.id for _, execution in cohort],
        False,
        Filters(workflow=watch.workflow, origin="production", until=max(one.started_at for _, one in cohort)),
        {"reason": reason, "allow": [], "rebuild": False},
        _REPEATS,
        check.budget_left(),
        steps=not (has_code and may_run_code),
    )
    watch.studying, watch.studied_at = Studying(study_id=study.id, first=cohort[0][0]), check.now.timestamp()
    check.commit()


def _work(check: Check, studying: Studying) -> str | None:
    """Carries a study on, and acts on its verdict. Returns what stands in its way."""
    store, study_id = check.store, studying.study_id
    with reserved(store, study_id, take_over=False):
        study, left = store.get(DriftStudy, study_id), check.budget_left()
        if not study.sealed:
            budget = None if left is None else left + studying.spent_usd
            if budget != study.budget_usd:
                store.save("study.retried", study.model_copy(update={"budget_usd": budget}))
            run_here(continue_study(store, study_id, RunOptions().concurrency, check.listener))
    study = store.get(DriftStudy, study_id)
    spent = spent_on(store, study)
    check.spend(spent - studying.spent_usd)
    studying.spent_usd = spent
    if not study.sealed:
        return f"{short_id(study_id)}: {store.value(study_id, 'interruption')}"
    check.watch.studying, check.watch.last_study_id = None, study_id
    return _conclude(check, study, studying)


def _conclude(check: Check, study: DriftStudy, studying: Studying) -> str | None:
    if (findings := study.findings) is None:  # someone cancelled it
        return None
    position = position_of(check.store, study.id)
    is_certain = findings.verdict == "drifted" and min(test.p_value for test in findings.tests) <= _P_VALUE
    if is_certain and not check.has_open("drift"):
        finding = finding_at("drift", position, study.created_at, earliest=studying.first, study_id=study.id)
        check.noticed.append(Noticed(finding))
    if findings.verdict != "drifted":  # otherwise the next study tests the same executions
        check.watch.study_before = position
    is_blind = 2 * findings.counts["compared"] < study.size or findings.model_calls == 0
    return f"{short_id(study.id)}: {findings.explanation}" if is_blind and not is_certain else None
