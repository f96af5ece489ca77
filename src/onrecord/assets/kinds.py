"""Declares asset versions, their registrations, and the models that an operator connects."""

from onrecord.assets.views import asset_view, connection_view, registration_view
from onrecord.domain.assets import Asset, Registration
from onrecord.domain.content import Content
from onrecord.domain.intake import ModelConnection
from onrecord.store.assets import row_lookups
from onrecord.store.kinds import Kind, Link


def _lookups(asset: Asset, piece: Content) -> list[tuple[str, str]]:
    if piece.slot == "digest":
        return [("dataset" if asset.kind == "dataset" else "file", piece.value["digest"])]
    return row_lookups(asset.spec, piece.data) if piece.slot == "row" and piece.data else []


ASSET = Kind(
    Asset,
    "asset",
    "assets",
    asset_view,
    readers=["viewer", "recorder", "editor", "admin"],
    content={"row": "personal", "bytes": "personal", "digest": "personal", "reason": "personal"},
    lookups=_lookups,
    itemised=True,
)
REGISTRATION = Kind(
    Registration,
    "registration",
    "registrations",
    registration_view,
    links=[Link("asset_id", "rests_on", Asset)],
    content={"reason": "personal"},
    ages_from="created_at",
    exported=False,
)
CONNECTION = Kind(
    ModelConnection,
    "connection",
    "connections",
    connection_view,
    links=[Link("asset_id", "rests_on", Asset)],
    exported=False,
)
