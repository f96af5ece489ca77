"""The workspace whose store this process opens itself."""

import builtins
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

from onrecord.access import tokens
from onrecord.access.views import NewTokenView, TokenView, token_view
from onrecord.analysis.wording import counted
from onrecord.assets import going_live, uploads
from onrecord.assets.connections import add_connection
from onrecord.assets.design import Part
from onrecord.assets.parts import Parts, register
from onrecord.assets.references import one_version
from onrecord.assets.views import AssetView, RegistrationView, asset_view, registration_view
from onrecord.channels.defining import add_channel, remove_channel, send_test
from onrecord.channels.notifying import deliver_due, deliveries_of
from onrecord.channels.views import ChannelView, NewChannelView, channel_view
from onrecord.domain.access import Role, Token
from onrecord.domain.assets import Asset
from onrecord.domain.calibrations import Calibration
from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput
from onrecord.domain.evidence import Hold, Retention
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.experiments import Experiment, ExperimentState, RunOptions
from onrecord.domain.filters import Filters
from onrecord.domain.intake import ModelConnection
from onrecord.domain.jobs import Job, JobKind
from onrecord.domain.labels import GivenLabel, Sample
from onrecord.domain.record import Record, required_reason
from onrecord.domain.replays import DriftStudy, Replay
from onrecord.domain.values import decode
from onrecord.domain.views import View, plain
from onrecord.domain.ways_out import WayOut
from onrecord.evidence import holds, retention
from onrecord.evidence.audit import AuditPage, Question, audit_page
from onrecord.evidence.erasing import Erasing
from onrecord.evidence.listing import list_records, page_of
from onrecord.evidence.planning import Request
from onrecord.evidence.reach import Reach
from onrecord.evidence.registry import view_of
from onrecord.evidence.views import HoldView, PublicKey, RetiredKey, VerifiedWorkspace, hold_view
from onrecord.experiments import actions, cancelling, lifecycle, mending
from onrecord.experiments.backtests import begin_backtest
from onrecord.experiments.binding import bind
from onrecord.experiments.case_views import CasePage, case_page
from onrecord.experiments.comparing import compare
from onrecord.experiments.comparison_views import ComparisonView, comparison_view
from onrecord.experiments.design import Design
from onrecord.experiments.evaluating import check_evaluation
from onrecord.experiments.incumbents import pin_incumbents
from onrecord.experiments.leaderboard_views import LeaderboardView, ReviewView, leaderboard_view, review_view
from onrecord.experiments.planning import check_evaluators
from onrecord.experiments.views import ExperimentView, experiment_view
from onrecord.labels.collecting import collect, labelled_answers
from onrecord.labels.labelling import label_many, label_one
from onrecord.labels.samples import draw
from onrecord.monitors.defining import define_monitor, start_monitor
from onrecord.monitors.monitor_views import Monitoring, monitoring
from onrecord.providers.routing import connections_of
from onrecord.readers.experiment_file import DatasetEntry, parse
from onrecord.readers.yaml_values import Document, read_yaml
from onrecord.replays.cancelling import cancel_study
from onrecord.replays.replaying import mode_of, new_replay
from onrecord.replays.reviews import review
from onrecord.replays.studies import cohort_of, count_matching, request_study, studied
from onrecord.replays.views import job_view
from onrecord.scoring.calibrating import begin_calibration
from onrecord.scoring.labelled import Labelled
from onrecord.scoring.preflight import metrics_of
from onrecord.store.erasure import unwiped, wipe
from onrecord.store.ledger_order import latest
from onrecord.store.store import Store
from onrecord.work.options import with_options
from onrecord.work.records import end, reserved
from onrecord.work.threads import run_here
from onrecord.workflows.declared import Names, listed
from onrecord.workspace.files import PathLike, read_definition
from onrecord.workspace.interface import (
    Definition,
    Evaluators,
    Workspace,
    each_evaluator,
    labelled_dataset,
    names_a_draft,
    names_a_sample,
)
from onrecord.workspace.opening import IfMissing, local_actor, local_tenant, open_database
from onrecord.workspace.performing import carry_out, check_retry

# Signing, reports and traces are imported where they are used, since recording an application needs none of them.


class LocalWorkspace(Workspace):
    _folder: Path | None = Path()  # where the paths in a mapping start from
    _role: Role = "admin"  # whoever can open the store may read all of it

    def __init__(
        self,
        home: PathLike | None = None,
        *,
        tenant: str | None = None,
        database_url: str | None = None,
        allow_code: bool = False,
        if_missing: IfMissing = "create",
        **shared: Any,
    ) -> None:
        super().__init__(home, **shared)
        tenant, database_url = local_tenant(tenant), database_url or os.environ.get("ONRECORD_DATABASE_URL")
        self.store = Store(open_database(self.home, database_url, if_missing, self.listener), tenant, local_actor())
        self.store.allow_code = allow_code

    @property
    def tenant(self) -> str:
        return self.store.tenant

    def close(self) -> None:
        self.store.database.close()

    # Reading

    def show(self, record: str) -> View:
        if re.fullmatch("job_[0-9a-f]{8,}", record) and (job := job_view(self.store, record)):
            return dict(job)
        return view_of(self.store, self.store.resolve(record))

    def _stream(self, kind: str, filters: Mapping[str, str | None], limit: int | None) -> Iterator[View]:
        return list_records(self.store, kind, Filters(**filters))

    def page(
        self,
        kind: str,
        *,
        cursor: str | None = None,
        limit: int = 50,
        having: Mapping[str, str | None] | None = None,
        **filters: str | None,
    ) -> View:
        """Returns a page of `list` as {"items", "next"}. `having` is an asset's `kind` and `name`, or a `record_id`."""
        columns = {name: value for name, value in (having or {}).items() if value is not None}
        return page_of(self.store, kind, Filters(**filters), cursor, limit, columns)

    def active_job(self, record: str) -> View | None:
        job = self.store.last(Job, active_for=self.store.resolve(record).id)
        return view_of(self.store, job) if job else None

    def report_chunks(self, record: str, suffix: str) -> tuple[str, Iterator[bytes]]:
        from onrecord.present.reports import report_chunks

        found = self.store.resolve(record)
        return found.id, report_chunks(self.store, found, suffix)

    # Assets, traces and connections

    def register(self, kind: str, name: str, file: PathLike, **dataset_options: Any) -> AssetView:
        if kind == "monitor":
            return asset_view(self.store, start_monitor(self._parts(file), name))
        return asset_view(
            self.store, register(self.store, kind, name, self._file(file), self.listener, **dataset_options)
        )

    def define(self, kind: str, name: str, value: Any, *, preview: bool = False, columns: Any = None) -> View:
        """Registers a value: a prompt's text or messages, a policy's text, rows, or an evaluator's settings."""
        if kind == "monitor":
            return define_monitor(self.store, name, value, preview)
        return uploads.define(self.store, kind, name, value, preview, columns)

    def upload(
        self,
        kind: str,
        name: str,
        filename: str,
        data: bytes,
        *,
        preview: bool = False,
        live: bool = True,
        **dataset_options: Any,
    ) -> View:
        """Stores a file's bytes as a version, and makes it live if asked or if it is a monitor.

        A preview stores nothing, and has a null id and the first `rows`.
        """
        if kind == "monitor":
            with uploads.as_file(filename, data) as path:
                return define_monitor(self.store, name, read_yaml(path).value, preview)
        return uploads.upload(self.store, kind, name, filename, data, preview, dataset_options, live)

    def revise(self, asset: str, value: str | Sequence[Mapping[str, Any]], *, reason: str) -> AssetView:
        return asset_view(self.store, going_live.revise(self.store, one_version(self.store, asset), value, reason))

    def make_live(self, asset: str, *, reason: str) -> RegistrationView:
        return registration_view(self.store, going_live.make_live(self.store, one_version(self.store, asset), reason))

    def rows(self, dataset: str, *, cursor: str | None = None, limit: int = 50) -> View:
        """Returns a page of the dataset with this id. An erased row is None."""
        return uploads.rows_page(self.store, self.store.get(Asset, dataset), cursor, limit)

    def import_traces(self, file: PathLike) -> View:
        from onrecord.intake.importing import import_file

        return import_file(self.store, self._file(file))

    def add_connection(
        self,
        name: str,
        *,
        provider: str,
        model: str,
        base_url: str | None = None,
        api_key_env: str | None = None,
        price: Mapping[str, float] | None = None,
        params: Mapping[str, Any] | None = None,
        api: str | None = None,
        headers: Mapping[str, str | Mapping[str, str]] | None = None,
    ) -> View:
        settings = {"provider": provider, "model": model, "base_url": base_url, "api_key_env": api_key_env, "api": api}
        given = settings | {
            "headers": dict(headers or {}),
            "price": price and dict(price),
            "params": dict(params or {}),
        }
        return _connection_view(add_connection(self.store, self._parts({}).new_model(name, given, ())))

    def connections(self) -> builtins.list[View]:
        return [_connection_view(one) for one in connections_of(self.store)]

    def outbox(self, *, send: bool = False) -> View:
        raise BadInput("Only an application that records to a server has an outbox. Set ONRECORD_URL as it does.")

    # Channels, which only the operator defines, so that no route and no remote workspace has these

    def add_channel(
        self,
        name: str,
        *,
        url: str | None = None,
        url_env: str | None = None,
        secret_env: str | None = None,
        on: Sequence[str] = (),
    ) -> NewChannelView:
        """Adds a channel in place of any of that name. A signing `secret` that it made is returned only now."""
        channel, secret = add_channel(self.store, name, url, url_env, secret_env, on)
        view = channel_view(self.store, channel)
        return {**view, "secret": secret}

    def remove_channel(self, name: str) -> ChannelView:
        """Removes a channel with its secrets, and drops what waits for it."""
        return channel_view(self.store, remove_channel(self.store, name))

    def test_channel(self, name: str) -> View:
        """Sends a test message, and returns whether it was `delivered`, or else the `error`."""
        failure = send_test(self.store, name)
        return {"channel": name, "delivered": failure is None, "error": failure and failure.error}

    def deliver_notifications(self) -> None:
        """Sends the notifications that are due."""
        deliver_due(self.store)

    # Experiments

    def run(
        self,
        experiment: Definition,
        *,
        dry_run: bool = False,
        limit: int | None = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        reuse: str | None = None,
    ) -> View:
        design, draft = self._design(experiment)
        changes = {"limit": limit, "concurrency": concurrency, "budget_usd": budget_usd, "reuse": reuse}
        design.options = with_options(self.store, design.options, changes)
        pin_incumbents(self.store, design, self.listener)
        if dry_run:
            return actions.dry_run(self.store, design, self.listener)
        return self._work("experiment", actions.begin(self.store, design, draft, self.listener))

    def draft(self, experiment: Definition) -> ExperimentView:
        design = bind(self._parts(experiment))
        pin_incumbents(self.store, design, self.listener)
        check_evaluators(self.store, design)
        return experiment_view(self.store, lifecycle.draft(self.store, design))

    def add_candidate(self, draft: str, candidate: Mapping[str, Any]) -> ExperimentView:
        experiment = self.store.get(Experiment, draft)
        actions.add_candidate(self._parts(candidate), experiment)
        return experiment_view(self.store, experiment)

    def amend(self, draft: str, **changes: Any) -> ExperimentView:
        return experiment_view(self.store, mending.amend(self._parts(changes), self.store.get(Experiment, draft)))

    def discard(self, draft: str) -> ExperimentView:
        found = self.store.get(Experiment, draft)
        lifecycle.advance(self.store, lifecycle.state_of(self.store, found.id), "discard")
        return experiment_view(self.store, found)

    def follow_up(self, experiment: str, **changes: Any) -> ExperimentView:
        found = self.store.get(Experiment, experiment)
        return experiment_view(self.store, mending.follow_up(self._parts(changes), found))

    def cases(
        self,
        record: str,
        *,
        only: str | None = None,
        metric: str | None = None,
        search: str | None = None,
        cursor: str | None = None,
        limit: int = 20,
    ) -> CasePage:
        return case_page(self.store, self.store.resolve(record), only, metric, search, cursor, limit)

    def cancel(self, experiment: str, *, reason: str | None = None) -> View:
        if experiment.startswith(f"{DriftStudy.prefix}_"):
            return view_of(self.store, cancel_study(self.store, experiment, reason))
        found = self.store.get(Experiment, experiment)
        cancelling.cancel(self.store, found, reason)
        return view_of(self.store, found)

    def archive(self, experiment: str) -> ExperimentView:
        found = self.store.get(Experiment, experiment)
        cancelling.archive(self.store, found)
        return experiment_view(self.store, found)

    def compare(self, a: str, b: str, *, experiment: str | None = None, by: str | None = None) -> ComparisonView:
        return comparison_view(self.store, compare(self.store, a, b, experiment, by))

    def leaderboard(self, experiment: str, *, publish: bool = False, **ranking: Any) -> LeaderboardView:
        changes = {name: value for name, value in ranking.items() if value is not None}
        found = self.store.get(Experiment, experiment)
        return leaderboard_view(self.store, actions.leaderboard(self.store, found, changes, publish))

    def accepted_leaderboard(self, experiment: str) -> LeaderboardView:
        """Returns the experiment's latest snapshot whose last review accepts it."""
        return leaderboard_view(
            self.store, actions.accepted_leaderboard(self.store, self.store.get(Experiment, experiment))
        )

    def calibrate(
        self,
        file: PathLike | Sequence[Mapping[str, Any]],
        *,
        evaluator: str | Mapping[str, Any],
        output: str | None = None,
        label: str | None = None,
        positive: str | None = None,
        metric: str | None = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        **dataset_options: Any,
    ) -> View:
        options, [part] = self._options(concurrency=concurrency, budget_usd=budget_usd), self._evaluators(evaluator)
        if names_a_sample(file):
            if output or label or positive or any(dataset_options.values()):
                raise BadInput("A sample's answers and labels are on record, so it takes no columns or file options.")
            sample = self.store.get(Sample, str(file))
            is_own = any(one.name == sample.metric.name for one in metrics_of([part]))
            labelled, metric = labelled_answers(self.store, sample), metric or (sample.metric.name if is_own else None)
        elif output is None or label is None:
            raise BadInput("The answers and the labels are two columns of the file.", WayOut("give_two_columns"))
        else:
            entry = parse(DatasetEntry, labelled_dataset(file, dataset_options))
            dataset = self._parts({}).dataset(entry, None, entry.name or "")
            labelled = Labelled.of(self.store, dataset, output, label, positive)
        return self._work("calibration", begin_calibration(self.store, labelled, part, metric, options))

    # Labels

    def _sample(self, experiment: str, metric: str, cases: int) -> View:
        found = self.store.get(Experiment, experiment)
        return view_of(self.store, draw(self.store, found, metric, cases, self.listener))

    def _label_one(self, given: GivenLabel) -> View:
        return view_of(self.store, label_one(self.store, given))

    def _label_many(self, given: Sequence[GivenLabel], preview: bool) -> View:
        return dict(label_many(self.store, given, preview=preview))

    def collect(self, name: str, *executions: str, limit: int | None = None, **filters: str | None) -> AssetView:
        cohort = cohort_of(self.store, executions, Filters(**filters), limit, self.listener)
        return asset_view(self.store, collect(self.store, name, cohort, self.listener))

    # Past executions

    def retry(
        self,
        record: str,
        *,
        budget_usd: float | None = None,
        concurrency: int | None = None,
        assume: str | None = None,
        reason: str | None = None,
    ) -> View:
        return self._retry(record, budget_usd, concurrency, assume, reason)

    def _retry(
        self,
        record: str,
        budget_usd: float | Literal[""] | None,
        concurrency: int | None = None,
        assume: str | None = None,
        reason: str | None = None,
    ) -> View:
        """Continues a record. A budget of None keeps the one that it has, and an empty one removes that."""
        found, changes = self.store.resolve(record), {"budget_usd": budget_usd, "concurrency": concurrency}
        check_retry(self.store, found, assume, reason)
        options = self._options(**changes)
        match found:
            case Experiment():
                return self._work("experiment", found, partial(actions.resume, self.store, found, changes))
            case DriftStudy():
                raised = found.model_copy(update={} if budget_usd is None else {"budget_usd": options.budget_usd})
                mark = partial(self.store.save, "study.retried", raised)
                return self._work("study", found, mark, concurrency=options.concurrency)
            case Calibration():
                return self._work("calibration", found, budget_usd=options.budget_usd, concurrency=concurrency)
            case Replay():
                return self._work("replay", found)
        return self._work("retry", found, assume=assume, reason=reason, revision=found.revision)

    def replay(
        self,
        execution: str,
        *,
        reason: str,
        playback: bool = False,
        steps: bool = False,
        rebuild: bool = False,
        evaluator: Evaluators = (),
        allow: Names = None,
    ) -> View:
        source, reason = self.store.get(WorkflowExecution, execution), required_reason(reason, "A replay")
        allowed = self._allowed(allow, rebuild)
        mode = mode_of(playback=playback, steps=steps, allow=allowed, rebuild=rebuild)
        pins = [part.save(self.store).pin for part in self._evaluators(evaluator)]
        write = new_replay(self.store, source, reason, mode=mode, evaluators=pins, allow=allowed, rebuild=rebuild)
        [replay] = self.store.commit([write])
        return self._work("replay", replay)

    def drift(
        self,
        *executions: str,
        reason: str,
        repeats: int = 2,
        steps: bool = False,
        rebuild: bool = False,
        limit: int | None = None,
        allow: Names = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        **filters: str | None,
    ) -> View:
        request = {
            "reason": required_reason(reason, "A drift study"),
            "allow": self._allowed(allow, rebuild),
            "rebuild": rebuild,
        }
        options, asked = self._options(concurrency=concurrency, budget_usd=budget_usd), Filters(**filters)
        chosen, matched = studied(self.store, asked, executions)
        if chosen != asked and (others := count_matching(self.store, asked) - matched) > 0:
            self.listener.notice(
                f"The study takes real decisions, and leaves out {counted(others, 'execution')} of experiments. "
                "To study those, give the origin `experiment`."
            )
        cohort, matched = cohort_of(self.store, executions, chosen, limit, self.listener), matched if limit else 0
        study = request_study(
            self.store, cohort, bool(executions), chosen, request, repeats, budget_usd, steps=steps, matched=matched
        )
        return self._work("study", study, concurrency=options.concurrency)

    def backtest(
        self,
        *executions: str,
        code: str | None = None,
        live: Names = None,
        model: Names = None,
        limit: int | None = None,
        concurrency: int | None = None,
        budget_usd: float | None = None,
        **filters: str | None,
    ) -> View:
        code, options = self._code(code), self._options(concurrency=concurrency, budget_usd=budget_usd)
        cohort = cohort_of(self.store, executions, Filters(**filters), limit, self.listener)
        parts = self._parts({})
        parts.folder = Path()  # without `code` it reads only where this machine's own applications were recorded
        return self._work("experiment", begin_backtest(parts, cohort, code, listed(live), listed(model), options))

    def evaluate(self, record: str, *, evaluator: Evaluators, budget_usd: float | None = None) -> View:
        found, evaluators = self.store.resolve(record), self._evaluators(evaluator)
        if not evaluators:
            raise BadInput("No evaluator is given.", WayOut("give_evaluator"))
        own = lifecycle.state_of(self.store, found.id).options if isinstance(found, Experiment) else RunOptions()
        options = with_options(self.store, own, {"budget_usd": budget_usd})
        check_evaluation(self.store, found, evaluators, options)
        stored = [part.save(self.store).id for part in evaluators]
        return self._work("evaluate", found, evaluators=stored, options=options.model_dump())

    def review(self, record: str, *, accept: bool, reason: str) -> ReviewView:
        signed = review(self.store, self.store.resolve(record), accept, reason)
        self._announce(signed.target_id)
        return review_view(self.store, signed)

    def _announce(self, record_id: str) -> None:
        """Tries at once to send what waits about a record, since there may be no server to do it."""
        if any(one["status"] == "waiting" for one in deliveries_of(self.store, record_id)):
            deliver_due(self.store)
        left = {one["channel"]: one["error"] for one in deliveries_of(self.store, record_id) if one["error"]}
        for channel, error in left.items():
            self.listener.advise("warning", f"The channel {channel} has not been told yet. {error}", WayOut("deliver"))

    def monitor(self) -> Monitoring:
        from onrecord.monitors.checking import check_monitors

        check_monitors(self.store, self.listener)
        return self.monitoring()

    def monitoring(self) -> Monitoring:
        """Returns each monitor as of its last check, and the alerts that are open."""
        return monitoring(self.store)

    # Evidence

    def audit(
        self, *, cursor: str | None = None, limit: int = 50, routine: bool = False, **filters: str | None
    ) -> AuditPage:
        return audit_page(self.store, Question(routine=routine, **filters), self._role, cursor, limit)

    def _verify(self, checkpoint: bytes | None, key: bytes | None) -> VerifiedWorkspace:
        from onrecord.evidence.verifying import verify_workspace
        from onrecord.store.keys import Keys, public_keys_in

        keys = [] if checkpoint is None else Keys(self.home).public() if key is None else public_keys_in(key)
        return verify_workspace(self.store, checkpoint, keys, self.listener, own_keys=key is None)

    def _export(self, record: str | None, subject: str | None, file: IO[bytes]) -> View:
        from onrecord.evidence.exporting import export
        from onrecord.evidence.signing import signing_key
        from onrecord.present.bundles import bundle_page

        subject = None if subject is None else holds.subject_named(subject)
        return plain(export(self.store, signing_key(self.store), file, record, subject, bundle_page, self.listener))

    def public_key(self, *, rotate: bool = False) -> PublicKey:
        from onrecord.evidence.signing import signing_key
        from onrecord.store.keys import Keys, key_id, public_pem

        keys = Keys(self.home)
        if rotate:
            keys.rotate()
        current, *retired = (
            RetiredKey(key_id=key_id(key), pem=public_pem(key))
            for key in (signing_key(self.store).public_key(), *keys.retired())
        )
        return {**current, "retired": retired}

    def _checkpoint(self) -> View:
        from onrecord.evidence.ledger import make_checkpoint
        from onrecord.evidence.signing import signing_key

        made, signed = make_checkpoint(self.store, signing_key(self.store))
        return plain(made) | {"signed": decode(signed)}

    def erase(
        self,
        *,
        subject: str | None = None,
        execution: str | None = None,
        reason: str,
        mentions: bool = False,
        confirm: bool = False,
    ) -> View:
        reason = required_reason(reason, "An erasure")
        if (subject is None) == (execution is None):
            raise BadInput("An erasure is of one subject or one execution.", WayOut("give_what_to_erase"))
        if execution is None:
            subject = holds.subject_named(subject)
            request = Request("subject", reason, partial(Reach.add_subject, subject=subject), subject, mentions)
        elif mentions:
            raise BadInput("Mentions are erased with a subject, and not with one execution.")
        else:
            found = self.store.get(WorkflowExecution, execution)
            request = Request("execution", reason, partial(Reach.add_execution, execution=found))
        erasing = Erasing(self.store, request)
        return dict(erasing.carry_out() if confirm else erasing.preview())

    def _hold(self, subject: str, reason: str) -> View:
        subject = holds.subject_named(subject)
        placed = holds.place_hold(self.store, subject, reason)
        return view_of(self.store, placed) | {"known": holds.is_known(self.store, subject)}

    def _release_subject(self, subject: str, hold_id: str | None, reason: str) -> View:
        hold = holds.hold_on(self.store, holds.subject_named(subject), hold_id)
        return dict(self.release_hold(hold.id, reason=reason))

    def release_hold(self, hold: str, *, reason: str) -> HoldView:
        return hold_view(self.store, holds.release_hold(self.store, self.store.get(Hold, hold), reason))

    def holds(self) -> builtins.list[HoldView]:
        return [hold_view(self.store, one) for one in holds.holds_in_force(self.store)]

    def retention(self) -> View:
        policy = latest(self.store, Retention)
        return view_of(self.store, policy) if policy else {"id": None, "days": None}

    def set_retention(self, days: int | None, *, reason: str, confirm: bool = False) -> View:
        reason = required_reason(reason, "A retention period")
        due = None if days is None else retention.expire(self.store, retention.check_days(days), confirm=False)
        if not confirm:
            return {"id": None, "days": days, "reason": reason, "due": due}
        self.store.save("retention.set", self.store.new(Retention, days=days), [Content.of("reason", reason)])
        return self.retention() | {"due": due}

    def apply_retention(self) -> View:
        policy = self.retention()
        if policy["days"] is None:
            return policy | {"erased": None, "wiped": True}
        counts = retention.expire(self.store, policy["days"], confirm=True)
        due = counts["pieces"] or unwiped(self.store.database)
        return policy | {"erased": counts, "wiped": wipe(self.store.database) if due else True}

    # Tokens

    def create_token(self, role: str, *, name: str | None = None, expires: str = tokens.DEFAULT_EXPIRY) -> NewTokenView:
        token, secret = tokens.create_token(self.store, role, name, expires)
        return {**token_view(self.store, token), "token": secret}

    def tokens(self) -> builtins.list[TokenView]:
        return [token_view(self.store, token) for token in self.store.find(Token, newest_first=True)]

    def revoke_token(self, token: str) -> TokenView:
        return token_view(self.store, tokens.revoke_token(self.store, token))

    def sign_in_code(self) -> str:
        """Returns the one-time code in `/sign-in?code=…`, which signs a browser in as an admin of this tenant."""
        return tokens.create_sign_in_code(self.store)

    # What the methods share

    def _code(self, reference: str | None) -> str | None:
        """Returns the code that the caller named. Every such name outside a definition passes through here."""
        return reference

    def _allowed(self, allow: Names, rebuild: bool) -> builtins.list[str]:
        """Returns the hosts and paths that the caller lets replayed code touch, if the caller may ask for all this."""
        return listed(allow)

    def _parts(self, definition: Definition) -> Parts:
        if isinstance(definition, Mapping):
            return Parts(self.store, Document("The definition", dict(definition), {}), self._folder, self.listener)
        return Parts(self.store, *read_definition(self._file(definition)), self.listener)

    def _design(self, experiment: Definition) -> tuple[Design, ExperimentState | None]:
        if names_a_draft(experiment):
            return actions.stored_draft(self.store, self.store.get(Experiment, str(experiment)))
        return bind(self._parts(experiment)), None

    def _options(self, **changes: Any) -> RunOptions:
        return with_options(self.store, RunOptions(), changes)

    def _evaluators(self, given: Evaluators) -> builtins.list[Part]:
        evaluators = [self._parts({}).evaluator(one) for one in each_evaluator(given)]
        metrics_of(evaluators)
        return evaluators

    def _work(self, kind: JobKind, record: Record, prepare: Callable[[], object] = lambda: None, **given: Any) -> View:
        """Does the long work in this process. `prepare` runs once no other process can work on the record."""
        with reserved(self.store, record.id, take_over=self.store.database.is_sqlite) as left_job:
            prepare()
            if left_job:
                end(self.store, left_job, f"{self.store.actor} took the work over, outside the server.")
            if kind != "evaluate":
                self.listener.started(record.id)
            left = run_here(carry_out(self.store, kind, record.id, given, self.listener))
            return self.show(record.id) | ({"unfinished": left} if left or kind == "evaluate" else {})


def _connection_view(connection: ModelConnection) -> View:
    return plain(connection, "model") | connection.model.model_dump()
