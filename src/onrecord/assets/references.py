"""Finds asset versions by what a person typed. Assets of different kinds may share a name."""

from collections.abc import Sequence
from typing import get_args

from onrecord.analysis.wording import listed
from onrecord.domain.assets import Asset, AssetKind, split_reference
from onrecord.domain.errors import BadInput, NotFound
from onrecord.domain.values import printable
from onrecord.domain.ways_out import WayOut
from onrecord.store.store import Store, type_of


def versions_named(store: Store, reference: str) -> list[Asset]:
    """Finds the versions meant by an id, `name` or `name@3`. A kind may come first, as in `prompt:name@3`."""
    name, version = split_reference(printable(reference))
    kind, _, rest = name.partition(":")
    found = list(store.find(Asset, kind=kind, name=rest)) if kind in get_args(AssetKind) else []
    found = found or list(store.find(Asset, name=name))
    if not found and type_of(reference) is Asset:
        return [store.get(Asset, reference)]
    if found := [one for one in found if version in (None, one.version)]:
        return found
    raise NotFound(f"There is no asset {reference!r}.", WayOut("list", plural="assets"))


def check_one_kind(versions: Sequence[Asset], reference: str) -> None:
    """Refuses a name that assets of several kinds share, so that their uses are never mixed."""
    if len(kinds := sorted({str(one.kind) for one in versions})) > 1:
        choices = " or ".join(f"{kind}:{reference}" for kind in kinds)
        raise BadInput(f"Assets of the kinds {listed(kinds)} are named {reference!r}. Write {choices}.")


def one_version(store: Store, reference: str) -> Asset:
    versions = versions_named(store, reference)
    check_one_kind(versions, reference)
    if versions[1:]:
        newest = max(one.version for one in versions)
        raise BadInput(f"{reference!r} has {len(versions):,} versions. Name one, such as {reference}@{newest}.")
    return versions[0]
