"""Does what is due for a tenant's monitors."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from onrecord.channels.notifying import deliver_due, failing_channels
from onrecord.domain.assets import Asset, Registration
from onrecord.domain.errors import Conflict, Forbidden, OnrecordError, StoreUnavailable
from onrecord.domain.ids import timestamp
from onrecord.domain.monitors import Alert, MonitorSettings, Work
from onrecord.domain.replays import DriftStudy, Review
from onrecord.domain.values import digest, encode
from onrecord.monitors import reviewing
from onrecord.monitors.alerting import Check
from onrecord.monitors.alerts import WholeAlert
from onrecord.monitors.defining import live_monitors
from onrecord.monitors.readings import position_of, start_of_reference
from onrecord.monitors.sampling import score_sample
from onrecord.monitors.studying import study_if_due
from onrecord.monitors.watch import Watch, forget_watch, watch_of
from onrecord.monitors.watching import watch_silence, watch_until
from onrecord.store.ledger_order import latest
from onrecord.store.store import Store
from onrecord.work.listener import Listener

log = logging.getLogger("onrecord.monitors")


def check_monitors(store: Store, listener: Listener, now: datetime | None = None) -> None:
    """Checks each live monitor, and passes over one that another process is checking.

    All of them read their new executions before any calls a model, so that a slow judge delays no other alert.
    """
    monitors = list(live_monitors(store))
    stages: dict[Work, Callable[[Check], None]] = {"checking": _watch, "scoring": score_sample, "studying": _study}
    for work, stage in stages.items():
        for monitor, settings in monitors:
            lock = f"monitor_{digest(encode([store.tenant, monitor.name]))[-32:]}"
            with suppress(Forbidden, Conflict), store.database.exclusive(lock):
                if check := _begin(store, monitor, settings, listener, now or datetime.now(UTC)):
                    _do(check, work, stage)
        if monitors or work == "checking":
            deliver_due(store)


def _begin(store: Store, monitor: Asset, settings: MonitorSettings, listener: Listener, now: datetime) -> Check | None:
    """Reads a monitor's watch. A new version keeps it, unless it is switched off or is of another workflow."""
    watch = watch_of(store, monitor.name)
    if watch and (not settings.enabled or watch.workflow != settings.workflow):
        forget_watch(store, monitor.name)
        watch = None
    registration = latest(store, Registration, kind="monitor", name=monitor.name)
    if not settings.enabled or registration is None or registration.asset_id != monitor.id:
        return None
    registered = position_of(store, registration.id)
    if watch is None:
        started = datetime.fromisoformat(registration.created_at)
        floor = start_of_reference(store, settings.workflow, registered, started - timedelta(weeks=1))
        watch = Watch(
            workflow=settings.workflow,
            floor=floor,
            position=floor,
            started=registered,
            study_before=registered,
            started_at=started.timestamp(),
        )
    own = Store(store.database, store.tenant, f"monitor:{monitor.name}")
    own.allow_code = store.allow_code
    return Check(own, monitor, settings, registered, watch, listener, now)


def _do(check: Check, work: Work, stage: Callable[[Check], None]) -> None:
    """Does one stage of a check. If it fails, what it had not committed is dropped, and the failure is an alert."""
    before = check.watch.model_copy(deep=True)
    try:
        stage(check)
        if check.noticed or check.watch != before:
            check.commit()
    except (Conflict, StoreUnavailable):
        raise
    except Exception as error:
        if isinstance(error, OnrecordError):
            problem = error.for_the_record()
        else:
            log.error("monitor met an unexpected error", exc_info=error, extra={"monitor": check.monitor.name})
            problem = f"An unexpected {type(error).__name__} stopped it; the log says where."
        check.watch, check.noticed = watch_of(check.store, check.monitor.name) or before, []
        check.report(work, problem)
        check.commit()


def _watch(check: Check) -> None:
    """Reads what is new, and acts on each review at its place in the ledger."""
    store, watch = check.store, check.watch
    end = store.ledger_size()
    reviews = filter(None, (latest(store, Review, target_id=alert_id) for alert_id in watch.open))
    for position, review in sorted((position_of(store, review.id), review) for review in reviews):
        watch_until(check, position)
        whole = WholeAlert.of(store, store.get(Alert, review.target_id))
        (reviewing.accept if review.decision == "accept" else reviewing.reject)(watch, whole)
    watch_until(check, end)
    watch_silence(check)
    failing = failing_channels(store, check.settings.notify)
    check.report("notifying", "\n".join(f"{name}: {error}" for name, error in failing.items()) or None)
    check.report("checking", None)
    watch.checked_at = timestamp(check.now)


def _study(check: Check) -> None:
    """Runs a study that is due, and lets any study since, a person's too, explain an alert that has no cause."""
    study_if_due(check)
    if check.noticed:
        check.commit()
    if unexplained := [one for one in check.open_alerts() if one.lacks_a_cause]:
        completed = len(list(check.store.ids_where(DriftStudy, "status", ["COMPLETED"])))
        if completed != check.watch.studies_weighed:
            check.watch.studies_weighed = completed
            check.save([write for whole in unexplained for write in check.update(whole)])
