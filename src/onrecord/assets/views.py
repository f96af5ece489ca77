"""What all views are made of, and the records that need no more."""

from onrecord.domain.assets import Asset, Registration
from onrecord.domain.intake import ModelConnection
from onrecord.domain.views import View, plain
from onrecord.store.assets import current_asset
from onrecord.store.store import Store


def asset_view(store: Store, asset: Asset) -> View:
    current = current_asset(store, asset.kind, asset.name)
    view = plain(asset) | {"registered": current is not None and current.id == asset.id}
    if asset.digest is None:
        place = asset.id, asset.content_count - 1
        view |= {
            "digest": (store.at([place])[place].value or {}).get("digest"),
            "commitment": asset.pin.digest,
        }
    return view


def registration_view(_: Store, registration: Registration) -> View:
    return plain(registration)


def connection_view(_: Store, connection: ModelConnection) -> View:
    return plain(connection)
