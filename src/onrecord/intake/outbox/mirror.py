"""Keeps a copy of the server's registered assets in the outbox, under the server's ids and numbers."""

from typing import Any
from urllib.parse import urlencode

from sqlalchemy import select

from onrecord.domain.assets import Asset
from onrecord.domain.errors import BadInput
from onrecord.intake.outbox.link import Link, Undelivered
from onrecord.store.assets import make_current
from onrecord.store.outbox import Outbox
from onrecord.store.tables import TABLES
from onrecord.store.writing import Write

OWN = "own: "  # before the name of an application's own evaluator, whose numbers would clash with the server's
_assets = TABLES[Asset]


def refresh(outbox: Outbox, link: Link, timeout_s: float) -> None:
    """Raises Undelivered if the server gives no answer, and BadInput if the token is another tenant's."""
    known = outbox.note("server") or {}
    said = link.call(f"/assets?{urlencode({'unless': known.get('tag', '')})}", timeout_s)
    if not isinstance(said, dict) or not {"tenant", "tag"} <= said.keys():
        raise Undelivered(f"{link.url} did not answer as an onrecord server does.")
    if said["tag"] == known.get("tag"):
        return
    with outbox.lock("mirror"):
        now_known = outbox.note("server") or {}
        if (tenant := now_known.get("tenant", said["tenant"])) != said["tenant"]:
            raise BadInput(
                f"ONRECORD_TOKEN is of the tenant {said['tenant']!r}, and this outbox holds the records of {tenant!r}. "
                "Give each tenant its own, by setting ONRECORD_TENANT or ONRECORD_HOME."
            )
        if now_known == known:  # else another process was first, perhaps with a later answer
            _copy(outbox, said)
            outbox.set_note("server", {"tenant": tenant, "tag": said["tag"]})


def _copy(outbox: Outbox, said: dict[str, Any]) -> None:
    have = {row.id for row in outbox.rows(select(_assets.c.id))}
    versions = {one["id"]: outbox.new(Asset, **one) for one in said["versions"]}
    new = [asset for key, asset in versions.items() if key not in have]
    outbox.free_numbers(new)
    outbox.commit([Write("asset.created", asset) for asset in new])
    for key in said["current"]:
        make_current(outbox, versions[key])
