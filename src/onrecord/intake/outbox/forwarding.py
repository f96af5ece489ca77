"""Sends the executions that have ended, and removes each from the outbox once the server has committed it."""

import base64
import itertools
import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import select

from onrecord.domain.assets import Asset
from onrecord.domain.content import Content
from onrecord.domain.deliveries import MOST_AT_ONCE
from onrecord.domain.executions import EvaluationResult, Setup, WorkflowExecution
from onrecord.domain.ids import short_id, timestamp
from onrecord.domain.limits import MAX_DELIVERY_BYTES, MIB
from onrecord.domain.values import encode
from onrecord.domain.ways_out import FOR_THE_OPERATOR, WayOut
from onrecord.intake.outbox.link import Link, Rejected, Undelivered
from onrecord.intake.outbox.mirror import OWN, refresh
from onrecord.store.artifacts import artifact_chunk
from onrecord.store.outbox import Outbox
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES

_log = logging.getLogger("onrecord")
_executions = TABLES[WorkflowExecution]
_BATCH_BYTES = 4 * MIB
_TOLD = "interrupted-"  # begins the name of the note that the server knows of an unfinished execution
_TIMEOUT_S = 60.0
Json = dict[str, Any]


class Forwarding:
    """One pass. The server knows an execution by its id, so sending it again after a crash does no harm."""

    def __init__(
        self,
        outbox: Outbox,
        link: Link,
        *,
        rejected_too: bool = False,
        deadline: float | None = None,
        writing: bool = True,
    ) -> None:
        """Unless it is `writing`, it changes nothing in the outbox's database until `remove_delivered`."""
        self.outbox, self.link, self.rejected_too, self.deadline = outbox, link, rejected_too, deadline
        self.delivered, self._packer, self._writing = 0, Packer(outbox), writing
        self._to_remove: list[str] = []
        self._to_wipe: set[str] = set()  # of those, the ones that the server has erased

    def run(self) -> None:
        """Sends what has ended, and what a dead process left unfinished. Raises Undelivered, with the rest waiting."""
        columns = _executions.c["id", "setup_id", "workflow", "sealed"]
        by_setup: dict[tuple[str, str], list[str]] = {}
        for key, setup_id, workflow, sealed in self.outbox.rows(select(*columns).order_by(_executions.c.id)):
            is_due = (self.rejected_too or not self.outbox.note(key)) and (sealed or self._is_news(key))
            if is_due and not self.outbox.is_held(key):
                by_setup.setdefault((setup_id, workflow), []).append(key)
        if by_setup and self._writing:
            refresh(self.outbox, self.link, self._timeout())  # which also checks whose token this is
        for (setup_id, workflow), keys in by_setup.items():
            setup = self.outbox.get(Setup, setup_id)
            for batch in in_batches(self._packed(keys, setup_id)):
                self._deliver(self._pack_setup(setup, workflow), batch)

    def _packed(self, keys: list[str], setup_id: str) -> Iterator[Json]:
        """Yields those that are still as they were listed, since another sender or a retry may have come between."""
        for page in batches(keys, 32):
            for execution in self.outbox.find(WorkflowExecution, id=page, setup_id=setup_id):
                with suppress(IndexError):
                    yield self._packer.pack(execution)

    def _is_news(self, execution_id: str) -> bool:
        """Whether an unfinished execution's process is dead, and the server is to be told.

        With `rejected_too` it is told again, and so can answer that it has erased the execution since.
        """
        execution = self.outbox.last(WorkflowExecution, id=execution_id)
        if execution is None or (self.outbox.note(_TOLD + execution_id) and not self.rejected_too):
            return False
        if not (lock := self.outbox.folder / "locks" / (execution.process or "none")).exists():
            return True
        with self.outbox.lock(lock.name, shared=True, wait=False) as is_dead:
            return is_dead

    def remove_delivered(self) -> None:
        for key in self._to_wipe:
            self.outbox.note_erased(key)
        self.outbox.remove(self._to_remove)
        for key in self._to_remove:
            self.outbox.set_note(_TOLD + key, None)
        self._to_remove, self._to_wipe = [], set()

    def _timeout(self) -> float:
        left = _TIMEOUT_S if self.deadline is None else self.deadline - time.monotonic()
        if left <= 0:
            raise Undelivered("There was no time left to send it all.")
        return left

    def _deliver(self, setup: Json, batch: list[Json], *, may_upload: bool = True) -> None:
        body = encode({"setup": setup, "executions": batch})
        try:
            if len(body) > MAX_DELIVERY_BYTES:
                raise Rejected(f"It is over the server's limit of {MAX_DELIVERY_BYTES // MIB} MiB.")
            said = self.link.call(f"?sent_at={timestamp()}", self._timeout(), body)
            receipts = {one["id"]: one for one in said["receipts"]}
            results = {one["id"]: receipts[one["id"]]["result"] for one in batch}
        except Rejected as error:
            for one in batch:  # singly, so that one's fault does not hold the others back
                if batch[1:]:
                    self._deliver(setup, [one], may_upload=may_upload)
                else:
                    self._keep(one["id"], str(error))
            return
        except (LookupError, TypeError):
            raise Undelivered(f"{self.link.url} did not answer as an onrecord server does.") from None
        stored = [key for key, result in results.items() if result == "stored"]
        erased = {key for key in stored if receipts[key].get("erased")}
        self._to_wipe |= erased
        unfinished = {one["id"] for one in batch if one["finished_at"] is None} - erased
        for key in unfinished.intersection(stored):  # it stays, for `retry`
            self.outbox.set_note(_TOLD + key, True)
        self._to_remove += (ended := [key for key in stored if key not in unfinished])
        self.delivered += len(ended)
        if self._writing:
            self.remove_delivered()
        again = [one for one in batch if may_upload and results[one["id"]] == "needs_artifacts"]
        for key in results.keys() - {*stored, *(one["id"] for one in again)}:
            self._keep(key, receipts[key].get("detail") or "The server lacks one of its artifacts.")
        if again:
            for data in self._packer.artifacts(
                {digest for one in again for digest in receipts[one["id"]]["artifacts"]}
            ):
                self._upload(data)
            self._deliver(setup, again, may_upload=False)

    def _upload(self, data: bytes) -> None:
        try:
            self.link.call("/artifacts", self._timeout(), data, "application/octet-stream")
        except Rejected as error:  # its executions are then kept, as lacking it
            _log.warning("The server did not take an artifact. %s", error)

    def _keep(self, execution_id: str, reason: str) -> None:
        self.outbox.set_note(execution_id, reason)
        problem = f"{short_id(execution_id)} was rejected, and stays in the outbox. {reason}"
        _log.warning(WayOut("see_outbox").after(problem, FOR_THE_OPERATOR))

    def _pack_setup(self, setup: Setup, workflow: str) -> Json:
        frozen, evaluators = setup.configuration, [self.outbox.get(Asset, pin.id) for pin in setup.evaluators]
        return frozen.model_dump(include={"packages", "prompts", "models", "policies"}) | {
            "workflow": workflow,
            "code": frozen.code and self.outbox.get(Asset, frozen.code.id).spec,
            "installed": frozen.installed and self.outbox.get(Asset, frozen.installed.id).spec,
            "evaluators": [{"name": one.name.removeprefix(OWN), "spec": one.spec} for one in evaluators],
        }


class Packer:
    """Writes executions in the form that a server takes, and gives the files that they read on request."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._files: dict[str, str] = {}  # each artifact's id, by its digest

    def artifacts(self, digests: set[str]) -> Iterator[bytes]:
        for asset_id in (self._files[digest] for digest in digests & self._files.keys()):
            chunks = itertools.takewhile(bool, (artifact_chunk(self.store, asset_id, at) for at in itertools.count()))
            yield b"".join(base64.b64decode(chunk or "") for chunk in chunks)

    def pack(self, execution: WorkflowExecution) -> Json:
        setup = self.store.get(Setup, execution.setup_id)
        pieces, positions = self.store.pieces(execution.id), [pin.id for pin in setup.evaluators]
        return execution.model_dump(
            include={"id", "started_at", "finished_at", "cause", "latency_ms", "lacking", "strays", "obstacles"}
        ) | {
            "saw": [self._pack_seen(pieces[seen.position]) for seen in execution.saw if seen.owner == execution.id],
            "steps": _texts(pieces, "step"),
            **({} if execution.sealed else {"intents": _texts(pieces, "intent")}),
            "assumptions": _texts(pieces, "assumption"),
            "summary": _texts(pieces, "summary")[-1],
            "scores": [
                result.model_dump(include={"metrics", "scores", "given_class"})
                | {
                    "evaluator": positions.index(result.evaluator_id),
                    "verdict": next(iter(_texts(said := self.store.pieces(result.id), "verdict")), None),
                    "steps": _texts(said, "step"),
                }
                for result in self.store.find(EvaluationResult, execution_id=execution.id)
            ],
        }

    def _pack_seen(self, piece: Content) -> tuple[str, str]:
        if piece.slot != "artifact" or "asset" not in (seen := piece.value):
            return piece.slot, (piece.data or b"").decode()
        digest = self.store.value(seen["asset"], "digest")["digest"]
        self._files[digest] = seen["asset"]
        return piece.slot, encode({"name": seen["name"], "live": seen["live"], "digest": digest}).decode()


def in_batches(executions: Iterable[Json]) -> Iterator[list[Json]]:
    batch: list[Json] = []
    size = 0
    for packed in executions:
        own = len(encode(packed))
        if batch and (size + own > _BATCH_BYTES or len(batch) == MOST_AT_ONCE):
            yield batch
            batch, size = [], 0
        batch, size = [*batch, packed], size + own
    if batch:
        yield batch


def _texts(pieces: list[Content], slot: str) -> list[str]:
    return [piece.data.decode() for piece in pieces if piece.slot == slot and piece.data]


def outbox_view(outbox: Outbox, link: Link) -> Json:
    def state_of(execution: WorkflowExecution) -> Json:
        rejection = outbox.note(execution.id)
        state = "rejected" if rejection else "waiting" if execution.sealed else "running"
        return execution.model_dump(include={"id", "workflow", "started_at"}) | {"state": state, "detail": rejection}

    executions = [state_of(execution) for execution in outbox.find(WorkflowExecution)]
    return {"url": link.url, "folder": str(outbox.folder), "executions": executions}
