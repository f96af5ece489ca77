"""A person's decisions about an asset: writing a new version, and choosing the one that applications get."""

from typing import Any

from onrecord.assets.uploads import part_from
from onrecord.domain.assets import Asset, Registration
from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput, Forbidden
from onrecord.domain.record import required_reason
from onrecord.store.assets import current_asset, make_current, put_asset
from onrecord.store.store import Store

WRITABLE = ("prompt", "policy")


def revise(store: Store, asset: Asset, value: Any, reason: str) -> Asset:
    """Stores the next version of a prompt or policy. Applications keep the version that is live."""
    if asset.kind not in WRITABLE:
        raise BadInput(f"Only a prompt or a policy is written this way, and {asset.pin} is neither.")
    reason, spec = required_reason(reason, "A new version"), part_from(store, asset.kind, asset.name, value).spec
    if asset.kind == "policy" and not spec["text"].strip():
        raise BadInput("The policy is empty. Write its text.")
    for same in store.find(Asset, kind=asset.kind, name=asset.name):
        if same.spec == spec and not same.received:
            raise BadInput(f"That is {same.pin} word for word. Change something, or make that version live.")
    return put_asset(store, asset.kind, asset.name, spec, pieces=[Content.of("reason", reason)])


def why_not_live(store: Store, asset: Asset) -> str | None:
    """Says what keeps a version from being made live, if anything does."""
    if asset.kind in ("code", "packages", "artifact"):
        return f"{asset.pin} records what an application used. No application is given it."
    if asset.received:
        return f"{asset.pin} came with a recording or a delivered experiment, and serves only replays of those."
    if (live := current_asset(store, asset.kind, asset.name)) and live.id == asset.id:
        return f"{asset.pin} is live already."
    # A model names a host and a key, and an evaluator may be code. Registering one is how the operator vouches for it.
    if asset.kind in ("model", "evaluator") and not registrations_of(store, asset):
        return f"{asset.pin} was never registered. A {asset.kind} can only go back to a version that was."
    return None


def registrations_of(store: Store, asset: Asset) -> list[Registration]:
    return [one for one in store.find(Registration, kind=asset.kind, name=asset.name) if one.asset_id == asset.id]


def make_live(store: Store, asset: Asset, reason: str) -> Registration:
    """Makes a version the one that applications get, whether it is a new one or an earlier one."""
    reason = required_reason(reason, "Making a version live")
    if obstacle := why_not_live(store, asset):
        raise Forbidden(obstacle)
    if registration := make_current(store, asset, reason):
        return registration
    raise Forbidden(f"Someone else has just made {asset.pin} live.")
