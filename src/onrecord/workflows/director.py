"""Answers a workflow's questions. All that differs between production, retry, replay and experiment is here."""

import base64
import os
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NoReturn, cast

from onrecord.domain.assets import Asset, AssetKind, Pin
from onrecord.domain.calls import Message, Model
from onrecord.domain.executions import Mode, Step
from onrecord.domain.ids import timestamp
from onrecord.domain.secrets import is_distinctive
from onrecord.domain.values import decode, encode, printable
from onrecord.providers import Relayed, as_received, build_request
from onrecord.providers.calling import Blocked, target_of
from onrecord.providers.routing import NoConnection, route
from onrecord.providers.wire import MALFORMED, api_of, model_call, responses, work_in
from onrecord.store.artifacts import artifact_chunk, keeping_artifacts, put_artifact, read_artifact
from onrecord.store.assets import current_asset, registered_asset
from onrecord.store.store import Store
from onrecord.workflows.credential_code import STAND_IN
from onrecord.workflows.credential_relay import fetch_credential
from onrecord.workflows.earlier_attempts import is_outage, usable_results
from onrecord.workflows.journal import Journal, Result
from onrecord.workflows.obstacles import UNFROZEN_FILE
from onrecord.workflows.places import inside
from onrecord.workflows.reenactment import Ask, NoVerdict, Reenactment, check_harmless
from onrecord.workflows.replacing import Replacements
from onrecord.workflows.saving import Saver
from onrecord.workflows.scope import Stop
from onrecord.workflows.snapshots import Snapshot
from onrecord.workflows.source import Source
from onrecord.workflows.tape import key_of
from onrecord.workflows.unsettled import Assumption, InDoubt, Unsettled, brief

CUT_SHORT = "A model's answer was cut short."
_FOR_THE_CLIENT = ("name", "status", "cause", "error", "latency_ms", "wait_s")
FIELDS: dict[AssetKind, str] = {"prompt": "prompts", "model": "models", "policy": "policies"}


@dataclass(eq=False)
class Director:
    store: Store
    journal: Journal
    mode: Mode
    ask: Ask
    source: Source = field(default_factory=Source)
    playback: bool = False
    assume: Assumption | None = None

    def __post_init__(self) -> None:
        self.stopped: Result | None = None
        self.files_read: dict[str, str | None] = {}  # in a replay: each path, and its fingerprint today
        self.variables_read: list[str] = []  # in a replay: those that the record does not hold
        self._real = self.mode in ("production", "retry")  # side effects happen, so each step is stored at once
        self._saver = Saver(self.store, self.journal)
        self._lock = self._saver.lock
        is_keeping = self.mode != "retry" or self.assume == "failed"
        self._own, raised, self._failed_before = usable_results(self.journal, keep_failures=is_keeping)
        self._reenactment = Reenactment(self.source, self.playback, self.journal.execution.received)
        self._replacements = Replacements(
            self.journal.setup.configuration, lambda pin: Model(**self.store.get(Asset, pin.id).spec)
        )
        self._answered_any: dict[str, str] = {}
        self._empty_handed: str | None = None
        self._recalled: set[str] = set()
        self._unsettled = Unsettled(self.journal, self._own, raised, self.assume)
        self._running: dict[str, Step] = {}
        self._made_in_background: dict[str, dict[str, Any]] = {}  # by the id of the response
        self.last_failed = False  # whether the last state, tool or model that it called failed

    @property
    def is_acting(self) -> bool:
        """Whether a tool has begun and not ended."""
        return bool(self._running)

    def stop(self, cause: str, text: str) -> NoReturn:
        self.stopped = self.stopped or Result(cause=cause, error=text)
        raise Stop(self.stopped.error)

    def save(self, event: str = "execution.stepped") -> None:
        """Stores what is new, where side effects happen. It must not be called with the lock held."""
        if self._real:
            # A power cut may lose what can be done again, but never the intent that precedes a side effect.
            self._saver.save(event, flushed=self.mode == "retry" or event == "execution.acting")

    def stray(self, text: str) -> None:
        with self._lock:
            self.journal.note("strays", text)

    def obstacle(self, text: str) -> None:
        if self.mode != "replay":
            with self._lock:
                self.journal.note("obstacles", text)

    def made_ids(self, ids: list[str]) -> None:
        self.source.ids += ids

    def saw_environment(self, **parts: dict[str, str | None]) -> None:
        if self.mode == "replay":
            self.variables_read += (name for values in parts.values() for name in values)
        else:
            with self._lock:
                self.journal.see("environment", parts)

    def read_file(self, path: str, fingerprint: str, place: str) -> None:
        if self.mode == "replay":
            self.files_read[path] = fingerprint
            return
        self.saw_environment(files={path: fingerprint})
        if (site := self.journal.setup.site) and inside(path, [os.path.realpath(site.root)]):
            self.obstacle(UNFROZEN_FILE.format(place))

    def lost(self, what: str, where: str) -> None:
        self.journal.note("lacking", f"{where} is {what}, which cannot be recorded.")

    def asset(self, kind: AssetKind, name: str) -> dict[str, Any]:
        with self._lock:
            configuration = self.journal.setup.configuration
            pins: dict[str, Pin] = getattr(configuration, FIELDS[kind])
            if name not in pins and "" in pins and self._answered_any.setdefault(kind, name) != name:
                self.stop(
                    "not_allowed",
                    f"The workflow uses several of its {FIELDS[kind]}. Name each under `{FIELDS[kind]}:`.",
                )
            if pin := pins.get(name) or pins.get(""):
                return self.store.get(Asset, pin.id).spec
            if self.mode == "replay":
                self.stop("incomplete", f"The workflow asked for the {kind} {name!r}, which the source never used.")
            if not self._real:
                self.stop(
                    "not_allowed",
                    f"The {kind} {name!r} is not pinned. Name it under the candidate's `{FIELDS[kind]}:`.",
                )
            if (FIELDS[kind], name) not in self._saver.used:
                self._saver.used[FIELDS[kind], name] = registered_asset(
                    self.store, kind, name, before=self.journal.execution.id
                )
            return self._saver.used[FIELDS[kind], name].spec

    def recall(self, kind: str, name: str) -> dict[str, Any] | None:
        """Gives state or an artifact as it was, or None if it is to be read now."""
        with self._lock:
            own = self._own.take((kind, name))
            found: dict[str, Any] | None = own
            if not own and name not in self.source.live:
                found = self.source.tape.take((kind, name), again=True)
            if found and kind == "artifact" and "asset" in found:
                self._recalled.add(found["asset"])
            if found and not own and self.mode != "replay":
                lookups = [("artifact", found["asset"])] if "asset" in found else []
                self.journal.see(kind, found | {"live": False}, lookups)
        if found is None and self.mode == "replay":
            self.stop("incomplete", f"The workflow asked for the {kind} {name!r}, which the record does not hold.")
        return found

    def saw_state(self, name: str, outcome: dict[str, Any]) -> None:
        with self._lock:
            if outcome.get("lost"):
                self.lost(outcome["lost"], "A state")
            again = {"supersedes": True} if ("state", name) in self._failed_before else {}
            self.journal.see("state", {"name": name, **outcome, "live": self.mode == "backtest", **again})
            self.last_failed = "raised" in outcome
        self.save()
        self._stop_at_outage(name, outcome)

    def _stop_at_outage(self, name: str, outcome: dict[str, Any]) -> None:
        """Ends a retry whose read could not get through, since code that catches that would decide without it."""
        if self.mode == "retry" and self.assume != "failed" and is_outage(outcome):
            self.stop("no_answer", f"{name} raised {outcome['error']}")

    def artifact(self, name: str, path: str, copy: str) -> bool:
        """Puts the file's bytes, as they are or were, at `copy`. False if there is no such file."""
        if found := self.recall("artifact", name):
            if "asset" not in found:
                return False
            if not read_artifact(self.store, found["asset"], Path(copy)):
                self.stop("erased", f"The artifact {name!r} was erased.")
            return True
        seen: dict[str, Any] = {"name": name, "live": self.mode == "backtest"}
        with keeping_artifacts(self.store):
            if Path(path).exists():
                pin = put_artifact(self.store, Path(path), Path(copy)).pin
                seen |= {"asset": pin.id, "commitment": pin.digest}
            with self._lock:
                self.journal.see("artifact", seen, [("artifact", seen["asset"])] if "asset" in seen else [])
            self.save()
        return "asset" in seen

    def artifact_chunk(self, asset: str, position: int) -> str:
        """Gives code that may not name a path part of an artifact that it recalled, in base64. Empty at the end."""
        if asset not in self._recalled:
            self.stop("not_allowed", "The workflow asked for an artifact that is not in its record.")
        if (chunk := artifact_chunk(self.store, asset, position)) is None:
            self.stop("erased", "An artifact was erased.")
        return chunk

    def before_tool(
        self,
        name: str,
        request: Any,
        read_only: bool,
        subjects: list[str],
        stand_in: Snapshot | None,
        returns: bool,
        within: str | None,
    ) -> dict[str, Any] | Awaitable[dict[str, Any]]:
        """Gives a step to take the result from, or else a ticket to run the tool with."""
        with self._lock:
            self._add_subjects(subjects)
            request = decode(self.journal.cleaned(request))  # as it was recorded, or it would match nothing
            if self.mode == "replay" and isinstance(request, dict):
                request = self.source.with_connections(name, request)
            call = Step("tool", name, self._unique_time(), request, read_only=read_only, within=within)
            call.supersedes = key_of(call) in self._failed_before or None
            then = None if name in self.source.live else self.source.take(call)[0]
            if then and then.transient and self.mode != "replay":
                then = None
            if step := self._own.take(key_of(call)):
                return self._in_turn(then, step) if then else {"step": step.stored()}
            if then:
                source = "suppressed" if then.source == "suppressed" else "recorded"
                taken = replace(then, started_at=call.started_at, request=request, source=source, within=within)  # type: ignore[arg-type]
                return self._in_turn(then, self.journal.step(taken))
            if read_only and self.mode == "replay":
                difference = self.source.difference(call)
                self.stop(
                    "incomplete",
                    f"The workflow asked {name} for {brief(request)}, to which the record holds no answer."
                    + (f" {difference}." if difference else ""),
                )
            if not read_only:
                without = replace(call, response=stand_in and stand_in["value"], types=stand_in and stand_in["types"])
                if not self._real:
                    return {"step": self._suppress(without, returns and stand_in is None).stored()}
                try:
                    step = self._unsettled.settle(call, without)
                except InDoubt as doubt:
                    self.stop("unknown_outcome", str(doubt))
                if step:  # it is stored with whatever comes next
                    return {"step": step.stored()}
                self.journal.add("intent", call.stored())
            self._running[call.started_at] = call
        if read_only:
            self._saver.check()
        else:
            self.save("execution.acting")
        return {"ticket": call.started_at}

    async def _in_turn(self, then: Step, step: Step) -> dict[str, Any]:
        if self._reenactment.on_course:
            await self.source.turns.wait_for_turn(then)
        return {"step": step.stored(), **self._wait_for(step)}

    def _wait_for(self, step: Step) -> dict[str, float]:
        """Has a call that the source gave up on hang for longer than the source ran."""
        return {"wait_s": min(self.source.seconds + 5, 600)} if step.cause == "interrupted" else {}

    def _unique_time(self) -> str:
        """Gives a start time that no running tool has, since it also ties a tool's result to its intent."""
        while (now := timestamp()) in self._running:
            continue
        return now

    def _suppress(self, step: Step, empty_handed: bool) -> Step:
        if empty_handed:
            self._empty_handed = (
                f"{step.name} has a side effect, so it was not run, and it has no `dry_run=` value to return."
            )
            if self.mode != "replay":
                self.stop("not_allowed", f"{self._empty_handed} Give it one, or mark it `read_only=True`.")
        return self.journal.step(replace(step, source="suppressed"))

    def after_tool(self, ticket: str, outcome: dict[str, Any], latency_ms: float, subjects: list[str]) -> None:
        with self._lock:
            call = self._running.pop(ticket)
            self._add_subjects(subjects)
            if outcome.get("lost") and not call.within:
                self.lost(outcome["lost"], f"The result of {call.name}")
            fields: dict[str, Any] = {key: outcome.get(key) for key in ("types", "raised", "error", "lost", "filled")}
            self.last_failed = bool(outcome.get("raised"))
            cause = "exception" if outcome.get("raised") else None
            self.journal.step(
                replace(call, response=outcome.get("value"), cause=cause, latency_ms=latency_ms, **fields)
            )
        self.save()
        if call.read_only and not call.within:
            self._stop_at_outage(call.name, outcome)

    def about(self, subjects: list[str]) -> None:
        """Adds the subjects of a workflow that is called inside this one."""
        if not {*subjects} <= {*self.journal.summary.subjects}:
            with self._lock:
                self._add_subjects(subjects)
            self.save()

    def _add_subjects(self, subjects: list[str]) -> None:
        self.journal.summary.subjects = list(dict.fromkeys([*self.journal.summary.subjects, *subjects]))

    async def complete(
        self, name: str, messages: list[Message], params: dict[str, Any], within: str | None
    ) -> dict[str, Any]:
        spec = self.asset("model", name)
        model = Model(**spec | {"params": spec["params"] | params | self.journal.setup.configuration.params})
        return await self._call(model, encode(build_request(model, messages, model.params)), within, name)

    def knows_api(self, method: str, address: str) -> bool:
        """Says whether a request of the application's own client may call a model, or poll for its response."""
        return api_of(address) is not None if method == "POST" else responses.job_polled(method, address) is not None

    def unrecorded(self, address: str, body: str | None, text: str) -> None:
        """Takes note of a request that no hook could record, if it called a model."""
        if body is not None and model_call("POST", address, base64.b64decode(body)) is None:
            return
        if self.mode != "production":
            self.stop("not_allowed", text)
        with self._lock:
            self.journal.note("lacking", text)

    async def fetch_credential(self, method: str, address: str, headers: dict[str, str], body: str) -> dict[str, Any]:
        """Gives a token service's response. It is empty where no request is sent with the code's own credentials."""
        if self.playback or self.journal.execution.received:
            return {}
        return await fetch_credential(method, address, headers, body)

    async def relay(
        self, method: str, address: str, headers: dict[str, str], body: str, within: str | None, aws_keys: Any
    ) -> dict[str, Any]:
        """Makes a call for the application's own client. The answer is empty if the request is no model's."""
        if job := responses.job_polled(method, address):
            return self._made_in_background.get(job, {})
        if (call := model_call(method, address, request := base64.b64decode(body))) is None:
            return {}
        self.hide(own := Relayed.of(address, headers, call.model, aws_keys))
        try:
            model, replaced = self._replacements.apply(self.priced(own), request)
        except NoVerdict as stop:
            self.stop(*stop.args)
        step = await self._call(model, replaced, within, call.model)
        answer = {key: step[key] for key in _FOR_THE_CLIENT if key in step}
        if "response" in step and "status" in step:
            received_headers, content = as_received(step)
            answer |= {"headers": received_headers, "body": base64.b64encode(content).decode()}
        if call.api == "responses" and b'"background"' in request:
            with suppress(*MALFORMED):  # it was waited for here, so the code's own poll finds it finished
                self._made_in_background[decode(step["response"])["id"]] = answer | {"latency_ms": 0}
        return answer

    def hide(self, model: Relayed) -> None:
        """Keeps a request's credentials out of the record, as when a client's error quotes the address."""
        with self._lock:
            if new := [one for one in model.secrets if is_distinctive(one) and one not in self.journal.secrets]:
                self.journal.secrets = [*self.journal.secrets, *new]

    def priced(self, model: Relayed) -> Relayed:
        """Gives the model with the declared price of one that is registered under its name and address."""
        pins = self.journal.setup.configuration.models.values()
        specs = [self.store.get(Asset, pin.id).spec for pin in pins]
        specs += (asset.spec for asset in self._saver.used.copy().values() if asset.kind == "model")
        if registered := current_asset(self.store, "model", printable(model.model), before=self.journal.execution.id):
            specs.append(registered.spec)
        for declared in (Model(**spec) for spec in specs):
            if declared.model == model.model and (model.base_url or "").startswith(declared.base_url or "https://api."):
                return model.model_copy(update={"price": declared.price})
        return model

    def before_model(self, address: str, body: bytes) -> None:
        """Notes a request that makes the vendor act before it is sent, since a retry would send it again."""
        self._saver.check()
        if acts := work_in(address, body).acts:
            self.stray(f"A request {acts[0]}, so it is never sent again. A playback still works.")
            self.save("execution.acting")

    async def _call(self, model: Model, body: bytes, within: str | None, asked_for: str) -> dict[str, Any]:
        async def send(request: bytes) -> Step:
            if step := self._own.take(key_of(self._model_call(model, request))):
                return cast(Step, step)
            if self._real:
                self.before_model(target_of(model), request)
            elif self.mode != "replay":
                check_harmless(target_of(model), request, "not_allowed")
            step = await self.ask(self._permitted(model, request), request)
            supersedes = key_of(self._model_call(model, request)) in self._failed_before
            named = None if self.journal.setup.configuration.replaces is None else asked_for
            return self.answered(replace(step, within=within, asked_for=named, supersedes=supersedes or None))

        self._saver.check()
        try:
            if self.mode == "replay":
                step, recorded = await self._reenactment.answer(self._model_call(model, body), body, send)
                if recorded:
                    self.journal.step(recorded)
                return step.stored() | self._wait_for(step)
            step = await send(body)
        except NoVerdict as stop:
            self.stop(*stop.args)
        if self.mode == "retry" and step.cause and step.cause != "refused" and self.assume != "failed":
            self.stop("no_answer", f"{step.name} gave no answer ({step.cause.replace('_', ' ')}): {step.error}")
        return step.stored()

    def _model_call(self, model: Model, body: bytes) -> Step:
        request = decode(self.journal.cleaned(body.decode(errors="surrogateescape")))
        return Step("model", model.model, timestamp(), request, target=target_of(model))

    def _permitted(self, model: Model, body: bytes) -> Model:
        is_received = self.journal.execution.received
        if not is_received and isinstance(model, Relayed) and STAND_IN in str([model.address, model.sent_headers]):
            raise Blocked(
                f"The workflow could not get a credential for {model.base_url}. Give this shell the credentials "
                "that the application has. A playback needs none."
            )
        try:
            return route(self.store, model, body) if is_received else model
        except NoConnection as error:
            self.stop("not_replayable", error.for_the_record())

    def answered(self, step: Step) -> Step:
        with self._lock:
            if step.cause == "cut_stream" and not step.within:
                self.journal.note("lacking", CUT_SHORT)
            self.journal.step(step)
            self.last_failed = False
        self.save()
        return step

    def conclude(self, outcome: dict[str, Any], latency_ms: float | None) -> Result:
        """Says how it ended, given what the workflow returned or raised."""
        self._saver.check()
        if self.mode == "production":
            self._saver.close()
        if self.stopped:
            return self.stopped
        with self._lock:
            for step in [*self._unsettled.unknown, *self._running.values()]:
                self.journal.step(replace(step, cause="interrupted", error="Its outcome is unknown."))
            if outcome.get("lost"):
                self.lost(outcome["lost"], "The output")
        if "cancelled" in outcome:
            self.journal.note("lacking", "It was cancelled before it ended.")
            return Result(outcome.get("output"), "cancelled", outcome["cancelled"])
        if "error" not in outcome:
            return Result(outcome["output"], latency_ms=latency_ms, decision=outcome["decision"])
        if self._empty_handed:
            return Result(cause="incomplete", error=f"{self._empty_handed} Then came {outcome['error']}")
        return Result(cause="exception", error=outcome["error"])
