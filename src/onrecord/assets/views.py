"""Asset versions, registrations and connections as JSON."""

from typing import Annotated, Any, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from onrecord.domain.assets import Asset, AssetKind, Registration
from onrecord.domain.calls import Model
from onrecord.domain.intake import ModelConnection
from onrecord.domain.views import RecordView, View, copied, dump_of
from onrecord.store.assets import current_asset
from onrecord.store.store import Store


class AssetFields(RecordView):
    kind: AssetKind
    name: str
    version: int
    digest: str | None
    spec: dict[str, Any]
    received: bool


class _Committed(TypedDict, total=False):
    commitment: Annotated[str, Field(description="What records refer to a dataset or a file by.")]


class AssetView(AssetFields, _Committed):
    registered: Annotated[bool, Field(description="Whether applications get this version.")]


class AddedAsset(AssetView):
    notes: NotRequired[Annotated[list[str], Field(description="A repeat under an idempotency key lacks them.")]]


class AssetPreview(TypedDict):
    id: None
    kind: AssetKind
    name: str
    spec: dict[str, Any]
    notes: list[str]
    variables: NotRequired[list[str]]
    rows: NotRequired[list[dict[str, Any]]]
    paths: NotRequired[list[str]]  # of a dataset's nested fields


class _RegistrationFields(RecordView):
    kind: AssetKind
    name: str
    asset_id: str


class RegistrationView(_RegistrationFields):
    version: int
    reason: str | None


class ConnectionView(RecordView):
    name: str
    asset_id: str
    model: Annotated[View, dump_of(Model)]


def asset_view(store: Store, asset: Asset) -> AssetView:
    current = current_asset(store, asset.kind, asset.name)
    fields, committed = copied(asset, AssetFields), _Committed()
    if asset.digest is None:
        place = asset.id, asset.content_count - 1
        fields["digest"] = (store.at([place])[place].value or {}).get("digest")
        committed["commitment"] = asset.pin.digest
    return {**fields, "registered": current is not None and current.id == asset.id, **committed}


def registration_view(store: Store, registration: Registration) -> RegistrationView:
    return {
        **copied(registration, _RegistrationFields),
        "version": store.get(Asset, registration.asset_id).version,
        "reason": store.value(registration.id, "reason") if registration.content_count else None,
    }


def connection_view(_: Store, connection: ModelConnection) -> ConnectionView:
    return copied(connection, ConnectionView)
