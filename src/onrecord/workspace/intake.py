"""The Python API for traces, model connections, and the outbox of an application that records to a server."""

import os
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, cast

from onrecord.assets.connections import add_connection
from onrecord.domain.errors import BadInput, NotFound
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.intake import ModelConnection
from onrecord.domain.views import View, plain
from onrecord.evidence.registry import view_of
from onrecord.intake.outbox.forwarding import Forwarding, outbox_view
from onrecord.intake.outbox.link import Link, Undelivered
from onrecord.providers.routing import connections_of
from onrecord.replays.retrying import retry_execution
from onrecord.store.home import find_home
from onrecord.store.outbox import Outbox
from onrecord.work.embedded import run_here
from onrecord.workflows.unsettled import Assumption
from onrecord.workspace.base import PathLike
from onrecord.workspace.opening import local_actor
from onrecord.workspace.replays import Replays


def open_outbox(link: Link, home: Path | None = None, tenant: str | None = None) -> Outbox:
    return Outbox(
        home or find_home(), link.url, tenant or os.environ.get("ONRECORD_TENANT") or "default", local_actor()
    )


class Intake(Replays):
    def import_traces(self, file: PathLike) -> View:
        """Makes an execution of each trace in a file of OTLP JSON. What is here already changes nothing."""
        from onrecord.intake.sealing_traces import import_parcels
        from onrecord.readers.traces import read_trace_file
        from onrecord.readers.traces.parcels import by_trace

        self._only_here("A file cannot be named here. Send its spans to /v1/traces.")
        spans, logs = read_trace_file(Path(file))
        outcomes = import_parcels(self.store, by_trace(spans, logs))
        counts = Counter(outcome for outcome, _ in outcomes.values())
        return {
            "spans": len(spans),
            "log_events": len(logs),
            **{name: counts[name] for name in ("created", "amended", "unchanged", "erased", "waiting")},
            "traces": [
                {"trace_id": trace_id, "outcome": outcome, "execution_id": execution_id}
                for trace_id, (outcome, execution_id) in outcomes.items()
            ],
        }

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
    ) -> View:
        """Lets this tenant's remote work call a model, and registers it under that name. It replaces one so named."""
        self._only_here("Only the operator adds a connection, with `onrecord connection add` on the server's machine.")
        settings = {"provider": provider, "model": model, "base_url": base_url, "api_key_env": api_key_env}
        given = settings | {"price": price and dict(price), "params": dict(params or {})}
        return self._connection_view(add_connection(self.store, self._parts({}).new_model(name, given, ())))

    def connections(self) -> list[View]:
        return [self._connection_view(one) for one in connections_of(self.store)]

    def _connection_view(self, connection: ModelConnection) -> View:
        return plain(connection, "model") | connection.model.model_dump()

    def outbox(self, *, send: bool = False) -> View:
        """What waits for the server at ONRECORD_URL. With `send`, it is sent first, also what was rejected before."""
        self._only_here("An outbox belongs to an application's own machine.")
        if (link := Link.from_environment()) is None:
            raise BadInput("Only an application that records to a server has an outbox. Set ONRECORD_URL as it does.")
        with closing((outbox := open_outbox(link, self.home, self.store.tenant)).database):
            sent = _send(outbox, link, rejected_too=True) if send else {"delivered": 0, "problem": None}
            return outbox_view(outbox, link) | sent

    def retry(self, record: str, **options: Any) -> View:
        """An execution in the outbox is retried there, and then delivered."""
        if not self.remote and record.startswith("exe_") and (link := Link.from_environment()):
            with closing((outbox := open_outbox(link, self.home, self.store.tenant)).database):
                found = None
                with suppress(NotFound):
                    found = outbox.get(WorkflowExecution, record)
                if found:
                    return self._retry_in(outbox, link, found.id, options.get("assume"), options.get("reason"))
        return super().retry(record, **options)

    def _retry_in(self, outbox: Outbox, link: Link, execution_id: str, assume: str | None, reason: str | None) -> View:
        with outbox.database.exclusive(execution_id):
            run_here(retry_execution(outbox, execution_id, cast(Assumption | None, assume), reason))
            view = view_of(outbox, outbox.resolve(execution_id))
        if problem := _send(outbox, link, rejected_too=False)["problem"]:
            self.listener.warning(f"{problem} `onrecord outbox --send` sends it later.")
        # The server seals it anew, and its hash is the one that counts.
        return view | {"config_hash": None}

    def _only_here(self, refusal: str) -> None:
        if self.remote:
            raise BadInput(refusal)


def _send(outbox: Outbox, link: Link, *, rejected_too: bool) -> View:
    forwarding, problem = Forwarding(outbox, link, rejected_too=rejected_too), None
    with outbox.lock("sending"):
        try:
            forwarding.run()
        except Undelivered as error:
            problem = str(error)
        outbox.tidy()
    return {"delivered": forwarding.delivered, "problem": problem}
