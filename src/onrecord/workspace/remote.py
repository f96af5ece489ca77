"""The workspace that a server keeps."""

import builtins
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn, cast

from onrecord.access.tokens import DEFAULT_EXPIRY
from onrecord.access.views import NewTokenView, TokenView
from onrecord.assets.parts import check_registrable
from onrecord.assets.views import AssetView, RegistrationView
from onrecord.domain.errors import BadInput, NotFound, OnrecordError
from onrecord.domain.filters import Filters
from onrecord.domain.ids import short_id
from onrecord.domain.labels import GivenLabel
from onrecord.domain.values import decode, encode
from onrecord.domain.views import View
from onrecord.domain.ways_out import WayOut
from onrecord.evidence.audit import AuditPage
from onrecord.evidence.listing import kind_named
from onrecord.evidence.registry import KINDS
from onrecord.evidence.views import HoldView, PublicKey, VerifiedWorkspace
from onrecord.experiments.case_views import CasePage
from onrecord.experiments.comparison_views import ComparisonView
from onrecord.experiments.leaderboard_views import LeaderboardView, ReviewView
from onrecord.experiments.views import ExperimentView
from onrecord.intake.outbox.link import Link
from onrecord.monitors.monitor_views import Monitoring
from onrecord.present.reports import check_suffix
from onrecord.readers.experiment_file import DatasetEntry, parse
from onrecord.readers.yaml_values import Document, read_yaml
from onrecord.store.outbox import MAX_SENT_BYTES
from onrecord.work.listener import Progress
from onrecord.workflows.declared import Names, listed
from onrecord.workspace import inlining, outbox
from onrecord.workspace.client import Client, given, verification_failure
from onrecord.workspace.delivering import Deliveries
from onrecord.workspace.files import PathLike, opened, read_definition
from onrecord.workspace.interface import (
    Definition,
    Evaluators,
    Workspace,
    each_evaluator,
    labelled_dataset,
    names_a_draft,
    names_a_sample,
)
from onrecord.workspace.opening import local_tenant
from onrecord.workspace.performing import CAN_CONTINUE
from onrecord.workspace.served import refuse_allowing, refuse_code, refuse_connection

_FIRST_POLL_S, _LONGEST_POLL_S = 0.02, 1.0
_LISTED_AT_ONCE = 200
_ENDED = ("COMPLETED", "FAILED")
_CONTINUED = ("experiments", "executions", "replays", "studies", "calibrations")


class RemoteWorkspace(Workspace):
    """Calls the REST API for each method, and waits for the job where the server queues one."""

    def __init__(
        self,
        home: PathLike | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        tenant: str | None = None,
        database_url: str | None = None,
        allow_code: bool = False,
        **shared: Any,
    ) -> None:
        if database_url or allow_code:
            raise BadInput("`database_url` and `allow_code` apply to a local workspace, and this one is a server's.")
        super().__init__(home, **shared)
        self._link, self._outbox_tenant = Link.to(url, token), local_tenant(tenant)
        self._client = Client(self._link, tenant or os.environ.get("ONRECORD_TENANT"), self.listener)
        self._deliveries = Deliveries(self._client, self.home, self.listener)

    # Reading

    def show(self, record: str) -> View:
        return self._client.get(_address(record))

    def _stream(self, kind: str, filters: Mapping[str, str | None], limit: int | None) -> Iterator[View]:
        found, chosen = kind_named(kind), Filters(**filters)
        plural = found.plural if found else "events"
        chosen.check(found.filters if found else (), plural)
        size = min(limit or _LISTED_AT_ONCE, _LISTED_AT_ONCE)
        return self._client.items(plural, size, released=plural == "holds" or None, **chosen.given)

    def active_job(self, record: str) -> View | None:
        last = self._client.get("jobs", record_id=self.show(record)["id"], limit=1)["items"]
        return next((job for job in last if _is_active(job)), None)

    def report_chunks(self, record: str, suffix: str) -> tuple[str, Iterator[bytes]]:
        def chunks() -> Iterator[bytes]:
            with self._client.open(f"reports/{record_id}", {"format": ending[1:]}) as response:
                yield b""
                yield from self._client.chunks(response)

        record_id, ending = self.show(record)["id"], check_suffix(suffix)
        next(body := chunks())  # so that a refusal comes now
        return record_id, body

    # Assets, traces and connections

    def register(self, kind: str, name: str, file: PathLike, **dataset_options: Any) -> AssetView:
        path, named = Path(file), {"kind": check_registrable(kind), "name": name}
        if kind == "model":
            raise BadInput("A model cannot be defined here.", WayOut("add_connection"))
        if kind == "prompt":
            made = self._client.post("assets", named | {"value": inlining.inlined_prompt(name, path, self.listener)})
        elif kind == "evaluator":
            settings = inlining.inlined_evaluator(read_yaml(path).value, path.parent)
            made = self._client.post("assets", named | {"value": settings})
        elif kind == "monitor":
            made = self._client.post("assets", named | {"value": inlining.inlined_monitor(path)})
        else:
            made = self._client.upload("uploads", named | dataset_options, path.name, _whole(path))
        for note in made.pop("notes"):
            self.listener.warning(note)
        return cast(AssetView, made)

    def revise(self, asset: str, value: str | Sequence[Mapping[str, Any]], *, reason: str) -> AssetView:
        return cast(AssetView, self._client.post("revisions", {"asset": asset, "value": value, "reason": reason}))

    def make_live(self, asset: str, *, reason: str) -> RegistrationView:
        return cast(RegistrationView, self._client.post("registrations", {"asset": asset, "reason": reason}))

    def import_traces(self, file: PathLike) -> View:
        return self._client.upload("imports", {}, Path(file).name, _whole(file))

    def add_connection(self, name: str, **_: Any) -> NoReturn:
        refuse_connection()

    def connections(self) -> builtins.list[View]:
        standing: dict[str, View] = {}
        for connection in self._client.items("connections"):
            model = connection.pop("model")
            standing.setdefault(connection["name"], connection | model)
        return [*standing.values()]

    def outbox(self, *, send: bool = False) -> View:
        return outbox.waiting(self._link, self.home, self._outbox_tenant, self._deliveries, send=send)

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
        options: dict[str, Any] = {"limit": limit, "concurrency": concurrency, "budget_usd": budget_usd, "reuse": reuse}
        if names_a_draft(experiment):
            answer = self._client.post(_experiment(str(experiment), "dry-run" if dry_run else "run"), options)
        elif inlining.needs_this_machine(*(source := _read(experiment))):
            return self._deliveries.run(*source, options, dry_run=dry_run)
        else:
            definition = inlining.inlined_definition(*source, self.listener)
            path, start = ("dry-runs", None) if dry_run else ("experiments", True)
            answer = self._client.post(path, definition, run=start, **options)
        return answer if dry_run else self._finished(answer)

    def draft(self, experiment: Definition) -> ExperimentView:
        if inlining.needs_this_machine(*(source := _read(experiment))):
            raise BadInput(
                "A server's draft is run by the server, and this experiment has code or models of its own.",
                WayOut("run_here"),
            )
        return cast(
            ExperimentView, self._client.post("experiments", inlining.inlined_definition(*source, self.listener))
        )

    def add_candidate(self, draft: str, candidate: Mapping[str, Any]) -> ExperimentView:
        return cast(ExperimentView, self._client.post(_experiment(draft, "candidates"), candidate))

    def amend(self, draft: str, **changes: Any) -> ExperimentView:
        return cast(ExperimentView, self._client.post(_experiment(draft, "amend"), changes))

    def discard(self, draft: str) -> ExperimentView:
        return cast(ExperimentView, self._client.post(_experiment(draft, "discard")))

    def follow_up(self, experiment: str, **changes: Any) -> ExperimentView:
        return cast(ExperimentView, self._client.post(_experiment(experiment, "follow-up"), changes))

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
        query = {"only": only, "metric": metric, "search": search, "cursor": cursor, "limit": limit}
        return cast(CasePage, self._client.get(f"cases/{_checked(record)}", **query))

    def cancel(self, experiment: str, *, reason: str | None = None) -> View:
        address = f"{_address(experiment)}/cancel" if experiment.startswith("study_") else None
        cancelled: View = self._client.post(address or _experiment(experiment, "cancel"), {"reason": reason})
        self._deliveries.discard(cancelled["id"])
        return cancelled

    def archive(self, experiment: str) -> ExperimentView:
        return cast(ExperimentView, self._client.post(_experiment(experiment, "archive")))

    def compare(self, a: str, b: str, *, experiment: str | None = None, by: str | None = None) -> ComparisonView:
        return cast(
            ComparisonView, self._client.post("comparisons", {"a": a, "b": b, "experiment": experiment, "by": by})
        )

    def leaderboard(self, experiment: str, *, publish: bool = False, **ranking: Any) -> LeaderboardView:
        if not publish and not given(ranking):
            return cast(LeaderboardView, self._client.get(_experiment(experiment, "leaderboard")))
        return cast(
            LeaderboardView,
            self._client.post(_experiment(experiment, "leaderboard" if publish else "leaderboard/preview"), ranking),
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
        if names_a_sample(file):
            dataset = {"file": file, "columns": dataset_options.get("columns") or None}
        else:
            entry = parse(DatasetEntry, labelled_dataset(file, dataset_options))
            dataset = inlining.inlined_dataset(entry, self.listener)
        request = {
            "columns": dataset.pop("columns", None),
            "dataset": dataset.get("file") or dataset,
            "evaluator": _inlined(evaluator)[0],
            "output": output,
            "label": label,
            "positive": positive,
            "metric": metric,
            "concurrency": concurrency,
            "budget_usd": budget_usd,
        }
        return self._finished(self._client.post("calibrations", request))

    # Labels

    def _sample(self, experiment: str, metric: str, cases: int) -> View:
        return self._client.post("samples", {"experiment_id": experiment, "metric": metric, "cases": cases})

    def _label_one(self, given: GivenLabel) -> View:
        return self._client.post("labels", _sent_label(given))

    def _label_many(self, given: Sequence[GivenLabel], preview: bool) -> View:
        return self._client.post("labels/batch", {"labels": [*map(_sent_label, given)]}, preview=preview or None)

    def collect(self, name: str, *executions: str, limit: int | None = None, **filters: str | None) -> AssetView:
        return cast(AssetView, self._client.post("collections", _cohort(executions, filters, limit) | {"name": name}))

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
        limits = {"budget_usd": budget_usd, "concurrency": concurrency}
        waiting = self._link, self.home, self._outbox_tenant
        if done := outbox.retry_execution(*waiting, record, assume, reason, self.listener):
            return done
        if not assume and (done := self._deliveries.retry(record, limits)):
            return done
        if (address := _address(record)).partition("/")[0] not in _CONTINUED:
            raise BadInput(f"{record} cannot be retried.")
        if not (assume or given(limits)) and (job := self.active_job(record)) and job["kind"] != "evaluate":
            return self._finished({"id": job["record_id"], "job_id": job["id"]})  # only the waiting was interrupted
        if not (assume or given(limits)) and (ended := self._ended_by_the_server(address)):
            self.listener.notice(f"{short_id(ended['id'])} has ended meanwhile.")
            return ended
        return self._finished(self._client.post(f"{address}/retry", limits | {"assume": assume, "reason": reason}))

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
        refuse_allowing(allow)
        request = {"source_execution_id": execution, "reason": reason, "playback": playback, "steps": steps}
        return self._finished(
            self._client.post("replays", request | {"rebuild": rebuild, "evaluators": _inlined(evaluator)})
        )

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
        refuse_allowing(allow)
        request = {
            "reason": reason,
            "repeats": repeats,
            "steps": steps,
            "rebuild": rebuild,
            "concurrency": concurrency,
            "budget_usd": budget_usd,
        }
        return self._finished(self._client.post("studies", _cohort(executions, filters, limit) | request))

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
        refuse_code(code)
        request = {"live": listed(live), "model": listed(model), "concurrency": concurrency, "budget_usd": budget_usd}
        return self._finished(self._client.post("backtests", _cohort(executions, filters, limit) | request))

    def evaluate(self, record: str, *, evaluator: Evaluators, budget_usd: float | None = None) -> View:
        request = {"target_id": record, "evaluators": _inlined(evaluator), "budget_usd": budget_usd}
        scored = self._finished(self._client.post("evaluations", request), retried=False)
        return scored | {"unfinished": scored.get("unfinished", [])}

    def review(self, record: str, *, accept: bool, reason: str) -> ReviewView:
        decision = "accept" if accept else "reject"
        return cast(
            ReviewView, self._client.post("reviews", {"target_id": record, "decision": decision, "reason": reason})
        )

    def monitor(self) -> Monitoring:
        return cast(Monitoring, self._client.get("monitors"))

    # Evidence

    def audit(
        self, *, cursor: str | None = None, limit: int = 50, routine: bool = False, **filters: str | None
    ) -> AuditPage:
        return cast(
            AuditPage, self._client.get("audit", cursor=cursor, limit=limit, routine=routine or None, **filters)
        )

    def _verify(self, checkpoint: bytes | None, key: bytes | None) -> VerifiedWorkspace:
        from onrecord.evidence.signing import check_is_checkpoint

        if checkpoint is not None:
            check_is_checkpoint(checkpoint)
        kept = None if checkpoint is None else json.loads(checkpoint)
        pem = None if key is None else key.decode(errors="replace")
        found = self._client.post("verifications", {"checkpoint": kept, "key": pem})
        if not found["verified"]:
            raise verification_failure(found)
        return cast(VerifiedWorkspace, found)

    def _export(self, record: str | None, subject: str | None, file: IO[bytes]) -> View:
        with self._client.open("exports", body=encode({"target_id": record, "subject": subject})) as response:
            file.writelines(self._client.chunks(response))
            made: View = decode(response.headers["Onrecord-Record"])
        return made

    def public_key(self, *, rotate: bool = False) -> PublicKey:
        return cast(PublicKey, self._client.post("key/rotate") if rotate else self._client.get("key"))

    def _checkpoint(self) -> View:
        return self._client.post("checkpoints")

    def erase(
        self,
        *,
        subject: str | None = None,
        execution: str | None = None,
        reason: str,
        mentions: bool = False,
        confirm: bool = False,
    ) -> View:
        request = {"subject": subject, "execution_id": execution, "reason": reason, "confirm": confirm}
        return self._client.post("erasures", request | ({"mentions": True} if mentions else {}))

    def _hold(self, subject: str, reason: str) -> View:
        return self._client.post("holds", {"subject": subject, "reason": reason})

    def _release_subject(self, subject: str, hold_id: str | None, reason: str) -> View:
        return self._client.post("holds/release", {"subject": subject, "hold_id": hold_id, "reason": reason})

    def release_hold(self, hold: str, *, reason: str) -> HoldView:
        return cast(HoldView, self._client.post(f"holds/{_checked(hold)}/release", {"reason": reason}))

    def holds(self) -> builtins.list[HoldView]:
        return cast(builtins.list[HoldView], [*self._client.items("holds")])

    def retention(self) -> View:
        return self._client.get("retention")

    def set_retention(self, days: int | None, *, reason: str, confirm: bool = False) -> View:
        return self._client.send("retention", encode({"days": days, "reason": reason, "confirm": confirm}))

    def apply_retention(self) -> View:
        return self._client.post("retention/apply")

    # Tokens

    def create_token(self, role: str, *, name: str | None = None, expires: str = DEFAULT_EXPIRY) -> NewTokenView:
        return cast(NewTokenView, self._client.post("tokens", {"role": role.lower(), "name": name, "expires": expires}))

    def tokens(self) -> builtins.list[TokenView]:
        return cast(builtins.list[TokenView], [*self._client.items("tokens")])

    def revoke_token(self, token: str) -> TokenView:
        return cast(TokenView, self._client.post(f"tokens/{_checked(token)}/revoke"))

    # What the methods share

    def _ended_by_the_server(self, address: str) -> View | None:
        """Returns an experiment that the server went on with to its end, since the caller may not have seen that."""
        if address.startswith("experiments/") and (view := self._client.get(address))["status"] in _ENDED:
            return None if view["received"] else view
        return None

    def _finished(self, accepted: View, *, retried: bool = True) -> View:
        """Waits for the job of a 202, and returns its record. `retried` says whether `retry` continues such work."""
        record_id, pause_s = accepted["id"], _FIRST_POLL_S
        if retried:
            self.listener.started(record_id)
        while _is_active(job := self.show(accepted["job_id"])):
            if job["kind"] == "experiment" and pause_s == _LONGEST_POLL_S:
                self.listener.progress(_progress_of(self.show(record_id), job))
            time.sleep(pause_s)
            pause_s = min(1.5 * pause_s, _LONGEST_POLL_S)
        if not job["error"]:
            return self.show(record_id)
        *unfinished, last = job["error"].split("\n")
        if last != CAN_CONTINUE:
            raise OnrecordError(job["error"])
        return self.show(record_id) | {"unfinished": unfinished}


def _is_active(job: View) -> bool:
    return job["status"] in ("QUEUED", "RUNNING")


def _progress_of(experiment: View, job: View) -> Progress:
    runs, stage = experiment["runs"], "Waiting for a worker" if job["status"] == "QUEUED" else "Running"
    succeeded, failed = (sum(run[name] for run in runs) for name in ("succeeded", "failed"))
    cases = sum(run["stopped_after"] or run["cases"] for run in runs)
    spent = sum(experiment["known_spend_usd"].values())
    return Progress(stage, succeeded + failed, cases * experiment["repeats"], failed, spent or None)


def _checked(record: str) -> str:
    """Returns a reference that is safe to put in an address."""
    if not (record.isascii() and record.isidentifier()):
        raise _not_an_id(record)
    return record


def _address(record: str) -> str:
    for kind in KINDS:
        if record.startswith(f"{kind.prefix}_"):
            return f"{kind.plural}/{_checked(record)}"
    raise _not_an_id(record)


def _not_an_id(record: str) -> NotFound:
    return NotFound(f"{record[:80]!r} is not an id. Ids look like exp_1a2b3c4d.", WayOut("list_any"))


def _experiment(experiment: str, action: str) -> str:
    return f"experiments/{_checked(experiment)}/{action}"


def _read(definition: Definition) -> tuple[Document, Path]:
    if isinstance(definition, Mapping):
        return Document("The definition", dict(definition), {}), Path()
    return read_definition(Path(definition))


def _inlined(evaluators: Evaluators) -> list[Any]:
    return [inlining.inlined_evaluator(one, Path()) for one in each_evaluator(evaluators)]


def _cohort(executions: Sequence[str], filters: Mapping[str, str | None], limit: int | None) -> dict[str, Any]:
    return {"execution_ids": [*executions], "filters": Filters(**filters).given, "limit": limit}


def _sent_label(given: GivenLabel) -> dict[str, Any]:
    return {"execution_id": given.execution, "metric": given.metric, "value": given.value, "expected": given.expected}


def _whole(path: PathLike) -> bytes:
    """Returns a file's bytes, or enough of them for the client to see that they are too many."""
    with opened(path) as file:
        return file.read(MAX_SENT_BYTES + 1)
