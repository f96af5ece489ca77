"""The models that an operator lets a tenant's remote work call."""

from onrecord.assets.design import Part
from onrecord.domain.assets import Asset
from onrecord.domain.intake import ModelConnection
from onrecord.providers.routing import connections_of
from onrecord.store.assets import make_current
from onrecord.store.store import Store


def add_connection(store: Store, model: Part) -> ModelConnection:
    """Adds a connection, and registers it as a model so that experiments and applications can name it."""
    asset: Asset = model.save(store)
    make_current(store, asset)
    for standing in connections_of(store):
        if standing.asset_id == asset.id:
            return standing
    return store.save(
        "connection.added", store.new(ModelConnection, name=asset.name, asset_id=asset.id, model=asset.spec)
    )
