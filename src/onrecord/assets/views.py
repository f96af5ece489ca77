"""What all views are made of, and the records that need no more."""

from typing import Any

from onrecord.domain.assets import Asset
from onrecord.domain.executions import Setup
from onrecord.domain.record import Record
from onrecord.domain.replays import Review
from onrecord.store.assets import current_asset
from onrecord.store.store import Store

View = dict[str, Any]


def plain(record: Record, *without: str) -> View:
    view = record.model_dump(exclude={"revision", "content_count", "content_digest", *without})
    return dict(_listed(view))


def _listed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _listed(item) for key, item in value.items()}
    return [_listed(item) for item in value] if isinstance(value, list | tuple) else value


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


def setup_view(setup: Setup) -> View:
    return setup.configuration.model_dump() | {"evaluators": [pin.model_dump() for pin in setup.evaluators]}


def with_content(store: Store, record: Record) -> View:
    return plain(record) | {piece.slot: piece.value for piece in store.pieces(record.id)}


def reviews_of(store: Store, target_id: str) -> list[View]:
    """Oldest first. The last one stands."""
    return [with_content(store, review) for review in store.find(Review, target_id=target_id)]
