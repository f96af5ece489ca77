"""Asset versions: the same content under the same name is the same version."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import select

from onrecord.domain.assets import SOURCE_COLUMN, Asset, AssetKind, Pin, Registration, check_asset_name, split_reference
from onrecord.domain.cases import Roles, Row
from onrecord.domain.content import Content
from onrecord.domain.errors import Conflict, Forbidden, NotFound, suggestion
from onrecord.domain.executions import Configuration, Setup, Site
from onrecord.domain.ids import is_whole
from onrecord.domain.values import decode, digest, encode, subjects_in
from onrecord.domain.ways_out import WayOut
from onrecord.store.store import Store, batches
from onrecord.store.tables import TABLES

_assets = TABLES[Asset]
# The last registration in the ledger before a record's first event, or the last of all if there is no such record.
_CURRENT = """
    SELECT body FROM (
        SELECT body, (SELECT min(sequence) FROM events WHERE record_id = own.id AND tenant = own.tenant) AS place
        FROM registrations AS own WHERE tenant = ? AND kind = ? AND name = ?
    ) AS placed
    WHERE place <= coalesce((SELECT min(sequence) FROM events WHERE record_id = ? AND tenant = ?), place)
    ORDER BY place DESC LIMIT 1
"""


@dataclass(frozen=True)
class _Afresh:
    """Makes the pieces anew on each pass, so that a commit can be tried again without holding a whole file."""

    pieces: Callable[[], Iterable[Content]]

    def __iter__(self) -> Iterator[Content]:
        return iter(self.pieces())


def put_asset(
    store: Store,
    kind: AssetKind,
    name: str,
    spec: dict[str, Any],
    *,
    received: bool = False,
    pieces: Sequence[Content] = (),
) -> Asset:
    """Stores a version. What is `received` takes the operator's version with this content, never the reverse."""
    content_digest = digest(encode(spec))
    same = _assets.c.digest == content_digest
    return put_version(store, kind, name, spec, content_digest, same, lambda: pieces, received=received)


def put_dataset(
    store: Store, name: str, spec: dict[str, Any], plain_digest: str, rows: Callable[[], Iterable[bytes]]
) -> Asset:
    """Rows take positions from 0. After them comes the plain digest, which is erased with any of them."""
    if SOURCE_COLUMN in spec["columns"]:  # so also a collected dataset that was edited and read from a file again
        spec = spec | {"collected": True}

    def pieces() -> Iterator[Content]:
        for row in rows():
            yield Content.of_bytes("row", row, row_lookups(spec, row))
        yield Content.of("digest", {"digest": plain_digest, "spec": spec}, [("dataset", plain_digest)])

    same = _assets.c.id.in_(store.owners_by("dataset", plain_digest))
    return put_version(store, "dataset", name, spec, None, same, pieces)


def row_lookups(spec: dict[str, Any], row: bytes) -> list[tuple[str, str]]:
    """Lists what an erasure finds a row by: its subjects, and the execution that it was collected from."""
    subject, is_collected = spec["roles"].get("subject"), spec.get("collected")
    cells = decode(row) if subject or is_collected else {}
    sources = subjects_in(cells.get(SOURCE_COLUMN)) if is_collected else []
    subjects = subjects_in(cells.get(subject))
    return [("subject", one) for one in subjects] + [("execution", one) for one in sources if is_whole(one)]


def put_version(
    store: Store,
    kind: AssetKind,
    name: str,
    spec: dict[str, Any],
    content_digest: str | None,
    same: Any,
    pieces: Callable[[], Iterable[Content]],
    *,
    received: bool = False,
) -> Asset:
    check_asset_name(name, kind)
    while True:
        newest = store.last(Asset, by="version", kind=kind, name=name)
        alike = _highest_first(store.find(Asset, same, kind=kind, name=name))
        if found := next((one for one in alike if received or not one.received), None):
            return found
        version = newest.version + 1 if newest else 1
        asset = store.new(
            Asset, kind=kind, name=name, version=version, digest=content_digest, spec=spec, received=received
        )
        try:
            return store.save("asset.created", asset, _Afresh(pieces))
        except Conflict:
            continue  # another process took that number


def _highest_first(versions: Iterable[Asset]) -> list[Asset]:
    return sorted(versions, key=lambda asset: asset.version, reverse=True)


def make_current(store: Store, asset: Asset, reason: str | None = None) -> Registration | None:
    """Makes a version the one that applications get. Gives None if it is that already."""
    current = current_asset(store, asset.kind, asset.name)
    if current and current.id == asset.id:
        return None
    registration = store.new(Registration, kind=asset.kind, name=asset.name, asset_id=asset.id)
    return store.save("asset.registered", registration, [Content.of("reason", reason)] if reason else [])


def current_asset(store: Store, kind: AssetKind, name: str, *, before: str | None = None) -> Asset | None:
    """Finds the version that was registered last, or last before the record with the id `before` was stored."""
    found = store.glance(_CURRENT, (store.tenant, kind, name, before, store.tenant))
    return store.get(Asset, json.loads(found[0][0])["asset_id"]) if found else None


def registered_asset(store: Store, kind: AssetKind, reference: str, *, before: str | None = None) -> Asset:
    """Finds what an application gets: `name@3`, or the registered version, and never an experiment's draft."""
    if split_reference(reference)[1] is not None:
        return find_asset(store, kind, reference)
    if found := reference.isprintable() and current_asset(store, kind, reference, before=before):
        return found
    names = sorted({one.name for one in store.find(Registration, kind=kind)})
    raise NotFound(
        f"No {kind} is registered as {reference!r}. {suggestion(reference, names)}", WayOut("register", kind=kind)
    )


def find_asset(store: Store, kind: AssetKind, reference: str) -> Asset:
    """Finds `name@3`, or for a name alone its registered version, or else its newest."""
    name, version = split_reference(reference)
    newest = store.last(Asset, by="version", kind=kind, name=name) if name.isprintable() else None
    if newest is None:
        raise NotFound(
            f"No {kind} is named {name!r}. {suggestion(name, asset_names(store, kind))}", WayOut("register", kind=kind)
        )
    found: Asset | None
    if version is None:
        found = current_asset(store, kind, name) or (_newest_own(store, newest) if newest.received else newest)
    elif not (found := store.last(Asset, kind=kind, name=name, version=version)):
        raise NotFound(f"The {kind} {name!r} has no version {version}. Its newest is {newest.pin}.")
    if found.received:
        raise Forbidden(
            f"The {kind} {found.pin} came with an application's recording or a delivered experiment, and serves "
            f"only replays of those. Elsewhere it takes a registered version.",
            WayOut("register", kind=kind),
        )
    return found


def _newest_own(store: Store, received: Asset) -> Asset:
    """Finds the highest version of this name that was not received, or else gives the one that was."""
    versions = _highest_first(store.find(Asset, kind=received.kind, name=received.name))
    return next((one for one in versions if not one.received), received)


def asset_names(store: Store, kind: AssetKind) -> list[str]:
    query = select(_assets.c.name).where(*store.where(_assets, kind=kind)).distinct()
    return sorted(row.name for row in store.rows(query))


def roles_of(dataset: Asset) -> Roles:
    roles: Roles = dataset.spec["roles"]
    return roles


def dataset_pieces(store: Store, dataset: Asset, positions: Iterable[int] | None = None) -> Iterator[Content]:
    """Reads the rows at these positions, or all of them, a few at a time."""
    for batch in batches(range(dataset.spec["count"]) if positions is None else positions, 128):
        found = store.at((dataset.id, position) for position in batch)
        yield from (found[dataset.id, position] for position in batch)


def dataset_rows(store: Store, dataset: Asset, positions: Iterable[int] | None = None) -> Iterator[Row]:
    """Reads a dataset's rows. An erased row comes as an empty one."""
    return (piece.value or {} for piece in dataset_pieces(store, dataset, positions))


def put_setup(store: Store, configuration: Configuration, evaluators: list[Pin], site: Site | None = None) -> Setup:
    hashed = configuration.hash()
    for setup in store.find(Setup, configuration_hash=hashed):
        if (setup.configuration, setup.evaluators, setup.site) == (configuration, evaluators, site):
            return setup
    setup = store.new(Setup, configuration=configuration, evaluators=evaluators, site=site, configuration_hash=hashed)
    return store.save("setup.created", setup)
