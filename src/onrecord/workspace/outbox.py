"""What the commands do with the outbox of an application that records to a server."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, cast

from onrecord.domain.errors import NotFound
from onrecord.domain.executions import WorkflowExecution
from onrecord.domain.views import View
from onrecord.domain.ways_out import WayOut
from onrecord.evidence.registry import view_of
from onrecord.intake.outbox.forwarding import Forwarding, outbox_view
from onrecord.intake.outbox.link import Link, Undelivered
from onrecord.replays import retrying
from onrecord.store.outbox import Outbox, outbox_folder
from onrecord.work.listener import Listener
from onrecord.work.threads import run_here
from onrecord.workflows.unsettled import Assumption
from onrecord.workspace.opening import local_actor

if TYPE_CHECKING:  # an application imports this module, and runs no experiment
    from onrecord.workspace.delivering import Deliveries


def open_outbox(link: Link, home: Path, tenant: str) -> Outbox:
    return Outbox(home, link.url, tenant, local_actor())


def waiting(link: Link, home: Path, tenant: str, deliveries: "Deliveries", *, send: bool) -> View:
    """Lists what waits. It makes no outbox, since an empty one in the wrong folder would say that all is sent."""
    view: View = {"url": link.url, "folder": str(deliveries.folder), "executions": [], "delivered": 0, "problem": None}
    if outbox_folder(home, link.url, tenant).is_dir():
        with closing((outbox := open_outbox(link, home, tenant)).database):
            view |= _send(outbox, link, rejected_too=True) if send else {}
            view |= outbox_view(outbox, link)
    elif not deliveries.folder.is_dir():
        raise NotFound(
            f"There is no outbox for {link.url} in {home}. Go to the application's folder or set ONRECORD_HOME, "
            "and set ONRECORD_URL and ONRECORD_TENANT as it does."
        )
    if send:
        deliveries.send()
    return view | {"experiments": deliveries.undelivered()}


def retry_execution(
    link: Link, home: Path, tenant: str, record: str, assume: str | None, reason: str | None, listener: Listener
) -> View | None:
    """Finishes an execution that is in the outbox, and delivers it. Returns None if it is not there."""
    if not record.startswith(f"{WorkflowExecution.prefix}_") or not outbox_folder(home, link.url, tenant).is_dir():
        return None
    with closing((outbox := open_outbox(link, home, tenant)).database):
        try:
            execution_id = outbox.get(WorkflowExecution, record).id
        except NotFound:
            return None
        with outbox.database.exclusive(execution_id):
            run_here(retrying.retry_execution(outbox, execution_id, cast(Assumption | None, assume), reason))
            view = view_of(outbox, outbox.resolve(execution_id))
        if problem := _send(outbox, link, rejected_too=False)["problem"]:
            listener.advise("warning", problem, WayOut("send_outbox"))
    return view | {"config_hash": None}  # the server seals it anew, and its hash is the one that counts


def _send(outbox: Outbox, link: Link, *, rejected_too: bool) -> View:
    forwarding, problem = Forwarding(outbox, link, rejected_too=rejected_too), None
    with outbox.lock("sending"):
        try:
            forwarding.run()
        except Undelivered as error:
            problem = str(error)
        outbox.tidy()
    return {"delivered": forwarding.delivered, "problem": problem}
