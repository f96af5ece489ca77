"""Answers a workflow's questions. All that differs between production, retry, replay and experiment is here."""

import base64
import re
import threading
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NoReturn, cast

from onrecord.domain.assets import Asset, AssetKind, Pin
from onrecord.domain.calls import Message, Model
from onrecord.domain.content import Content
from onrecord.domain.executions import Setup, Step, WorkflowExecution
from onrecord.domain.ids import timestamp
from onrecord.domain.values import decode, encode, printable
from onrecord.providers import Relayed, build_request
from onrecord.providers.routing import NoConnection, route
from onrecord.store.artifacts import artifact_chunk, keeping_artifacts, put_artifact, read_artifact
from onrecord.store.assets import current_asset, put_setup, registered_asset
from onrecord.store.store import Store
from onrecord.workflows.journal import Journal, Result
from onrecord.workflows.scope import Stop
from onrecord.workflows.snapshots import Snapshot
from onrecord.workflows.tape import Tape, key_of
from onrecord.workflows.unsettled import Assumption, InDoubt, Unsettled, brief

Ask = Callable[[Model, bytes], Awaitable[Step]]
Mode = Literal["production", "retry", "replay", "experiment", "backtest"]
CUT_SHORT = "A model's answer was cut short."
FIELDS: dict[AssetKind, str] = {"prompt": "prompts", "model": "models", "policy": "policies"}


def tape_of(pieces: Iterable[Content]) -> Tape:
    kept = [piece for piece in pieces if not piece.erased]
    steps = [Step(**piece.value) for piece in kept if piece.slot == "step"]
    return Tape(steps, [(piece.slot, piece.value) for piece in kept if piece.slot in ("state", "artifact")])


@lru_cache(maxsize=1024)  # each execution of an application comes by the same few
def _extended(store: Store, setup_id: str, field: str, name: str, asset_id: str) -> Setup:
    setup = store.get(Setup, setup_id)
    pins = getattr(setup.configuration, field) | {name: store.get(Asset, asset_id).pin}
    used = setup.configuration.model_copy(update={field: dict(sorted(pins.items()))})
    return put_setup(store, used, setup.evaluators, setup.site)


def _not_held(deed: str, request: Any) -> str:
    timed = re.search(r"\d\d:\d\d:\d\d", encode(request).decode())
    hint = ' If it holds the time of day, read that with onrecord.state("now", datetime.now).' if timed else ""
    return f"The workflow {deed}, to which the record holds no answer.{hint}"


@dataclass(eq=False)
class Director:
    store: Store
    journal: Journal
    mode: Mode
    ask: Ask
    source: Tape = field(default_factory=Tape)  # of the execution that is replayed or backtested
    playback: bool = False
    assume: Assumption | None = None

    def __post_init__(self) -> None:
        self.stopped: Result | None = None
        self.files_read: list[str] = []
        self._real = self.mode in ("production", "retry")  # side effects happen, so each step is stored at once
        self._lock = threading.RLock()
        self._own = tape_of(self.journal.stored)
        self._answered_any: dict[str, str] = {}
        self._empty_handed: str | None = None
        self._recalled: set[str] = set()
        self._broken: Exception | None = None
        self._unsettled = Unsettled(self.journal, self._own, self.assume)
        self._running: dict[str, Step] = {}

    def stop(self, cause: str, text: str) -> NoReturn:
        self.stopped = self.stopped or Result(cause=cause, error=text)
        raise Stop(self.stopped.error)

    def check(self) -> None:
        """Once evidence has been lost, nothing more is allowed to happen."""
        if self._broken:
            raise self._broken

    def save(self, event: str = "execution.stepped") -> None:
        self.check()
        if self._real:
            with self._lock:
                # A power cut may lose what can be done again, but never the intent that precedes a side effect.
                repeatable = self.mode == "production" and event != "execution.acting"
                commit = self.store.commit_unflushed if repeatable else self.store.commit
                try:
                    self.journal.execution = cast(WorkflowExecution, commit([self.journal.write(event)])[0])
                except Exception as error:
                    self._broken = error
                    raise

    def stray(self, text: str) -> None:
        with self._lock:
            self.journal.note("strays", text)

    def read_outside(self, text: str) -> None:
        self.files_read.append(text)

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
            asset = registered_asset(self.store, kind, name, self.journal.execution.started_at)
            self.journal.setup = _extended(self.store, self.journal.setup.id, FIELDS[kind], name, asset.id)
            return asset.spec

    def recall(self, kind: str, name: str) -> dict[str, Any] | None:
        """State or an artifact as it was; None if it is to be read now."""
        with self._lock:
            own = self._own.take((kind, name))
            found: dict[str, Any] | None = own or self.source.take((kind, name), again=True)
            if found and kind == "artifact" and "asset" in found:
                self._recalled.add(found["asset"])
            if found and not own and self.mode != "replay":
                self.journal.see(kind, found, [("artifact", found["asset"])] if "asset" in found else [])
        if found is None and self.mode == "replay":
            self.stop("incomplete", f"The workflow asked for the {kind} {name!r}, which the record does not hold.")
        return found

    def saw_state(self, name: str, outcome: dict[str, Any]) -> None:
        with self._lock:
            if outcome.get("lost"):
                self.lost(outcome["lost"], "A state")
            self.journal.see("state", {"name": name, **outcome, "live": self.mode == "backtest"})
            self.save()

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
        """For code that may not name a path: part of an artifact that it has recalled, in base64. Empty at the end."""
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
    ) -> dict[str, Any]:
        """A step to take the result from, or else a ticket to run the tool with."""
        with self._lock:
            self._add_subjects(subjects)
            request = decode(self.journal.cleaned(request))  # as it was recorded, or it would match nothing
            call = Step("tool", name, self._unique_time(), request, read_only=read_only, within=within)
            if step := self._own.take(key_of(call)):
                return {"step": step.stored()}
            if step := self.source.take(key_of(call), again=read_only):
                taken = replace(step, started_at=call.started_at, request=request)
                taken = taken if step.source == "suppressed" else replace(taken, source="recorded")
                return {"step": self.journal.step(taken).stored()}
            if read_only and self.mode == "replay":
                self.stop("incomplete", _not_held(f"asked {name} for {brief(request)}", request))
            if not read_only:
                without = replace(call, response=stand_in and stand_in["value"], types=stand_in and stand_in["types"])
                if not self._real:
                    return {"step": self._suppress(without, returns and stand_in is None).stored()}
                try:
                    step = self._unsettled.settle(call, without)
                except InDoubt as doubt:
                    self.stop("unknown_outcome", str(doubt))
                if step:
                    self.save()
                    return {"step": step.stored()}
                self.journal.add("intent", call.stored())
                self.save("execution.acting")
            self._running[call.started_at] = call
            return {"ticket": call.started_at}

    def _unique_time(self) -> str:
        """It also serves to tie a tool's result to its intent."""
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
            fields: dict[str, Any] = {key: outcome.get(key) for key in ("types", "raised", "error", "lost")}
            cause = "exception" if outcome.get("raised") else None
            self.journal.step(
                replace(call, response=outcome.get("value"), cause=cause, latency_ms=latency_ms, **fields)
            )
            self.save()

    def _add_subjects(self, subjects: list[str]) -> None:
        self.journal.summary.subjects = list(dict.fromkeys([*self.journal.summary.subjects, *subjects]))

    async def complete(
        self, name: str, messages: list[Message], params: dict[str, Any], within: str | None
    ) -> dict[str, Any]:
        spec = self.asset("model", name)
        model = Model(**spec | {"params": spec["params"] | params | self.journal.setup.configuration.params})
        return await self._call(model, encode(build_request(model, messages, model.params)), within)

    async def relay(
        self, address: str, headers: dict[str, str], name: str, body: str, within: str | None
    ) -> dict[str, Any]:
        return await self._call(self.priced(Relayed.of(address, headers, name)), base64.b64decode(body), within)

    def priced(self, model: Relayed) -> Relayed:
        """A model that is registered under the same name at the same address lends its declared price."""
        pins = self.journal.setup.configuration.models.values()
        specs = [self.store.get(Asset, pin.id).spec for pin in pins]
        if registered := current_asset(self.store, "model", printable(model.model), self.journal.execution.started_at):
            specs.append(registered.spec)
        for declared in (Model(**spec) for spec in specs):
            if declared.model == model.model and (model.base_url or "").startswith(declared.base_url or "https://api."):
                return model.model_copy(update={"price": declared.price})
        return model

    async def _call(self, model: Model, body: bytes, within: str | None) -> dict[str, Any]:
        self.check()
        call = Step(
            "model", model.model, timestamp(), decode(self.journal.cleaned(body.decode(errors="surrogateescape")))
        )
        step: Step | None = self._own.take(key_of(call))
        if step:
            return step.stored()
        if not self.playback:
            step = await self.ask(self._permitted(model, body), body)
        elif step := self.source.take(key_of(call)):
            step = replace(step, source="recorded", started_at=call.started_at)
        else:
            self.stop("incomplete", _not_held(f"sent {model.model} a request", call.request))
        return self.answered(replace(step, within=within)).stored()

    def _permitted(self, model: Model, body: bytes) -> Model:
        try:
            return route(self.store, model, body) if self.journal.execution.received else model
        except NoConnection as error:
            self.stop("not_replayable", str(error))

    def answered(self, step: Step) -> Step:
        with self._lock:
            if step.cause == "cut_stream" and not step.within:
                self.journal.note("lacking", CUT_SHORT)
            self.journal.step(step)
            self.save()
        return step

    def conclude(self, outcome: dict[str, Any], latency_ms: float | None) -> Result:
        """How it ended, given what the workflow returned or raised."""
        self.check()
        if self.stopped:
            return self.stopped
        with self._lock:
            for step in [*self._unsettled.unknown, *self._running.values()]:
                self.journal.step(replace(step, cause="interrupted", error="Its outcome is unknown."))
            if outcome.get("lost"):
                self.lost(outcome["lost"], "The output")
        if "error" not in outcome:
            return Result(outcome["output"], latency_ms=latency_ms, decision=outcome["decision"])
        if self._empty_handed:
            return Result(cause="incomplete", error=f"{self._empty_handed} Then came {outcome['error']}")
        return Result(cause="exception", error=outcome["error"])
