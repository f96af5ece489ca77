"""Reads a tenant's ledger into its tree, and signs the tree's head."""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import LargeBinary, Row, cast, select

from onrecord.domain.evidence import Checkpoint, TreeHead, VerificationFailed
from onrecord.domain.ids import timestamp
from onrecord.domain.merkle import Tree, leaf_hash
from onrecord.evidence.signing import CHECKPOINT, sign
from onrecord.store.keys import key_id
from onrecord.store.pinned import Pinned, snapshot
from onrecord.store.store import Store
from onrecord.store.tables import TABLES, events, ledger_heads


def has_other_tenants(store: Store) -> bool:
    return bool(store.rows(select(ledger_heads.c.size).where(ledger_heads.c.tenant != store.tenant).limit(1)))


def recorded_roots(store: Pinned) -> dict[int, str]:
    """Gives the root at each size for which a checkpoint was made."""
    table, roots = TABLES[Checkpoint], {}
    for row in store.stream(select(cast(table.c.body, LargeBinary)).where(*store.where(table))):
        with suppress(ValueError, KeyError, TypeError):  # a damaged one is named when its own turn comes
            fields = json.loads(row[0])
            roots[int(fields["size"])] = fields["root"]
    return roots


def read_ledger(store: Pinned, tree: Tree, kept: TreeHead | None = None) -> Iterator[Row[*tuple[Any, ...]]]:
    """Adds each event to the tree and yields it. Raises at a gap, or where a checkpoint had another root."""
    roots = recorded_roots(store) | ({kept.size: kept.root} if kept else {})
    query = select(events.c.sequence, events.c.record_id, cast(events.c.body, LargeBinary).label("body"))
    for row in store.stream(query.where(*store.where(events)).order_by(events.c.sequence)):
        if row.sequence != tree.size:
            raise VerificationFailed(f"The ledger lacks event {tree.size}: event {row.sequence} stands in its place.")
        tree.add(leaf_hash(row.body))
        yield row
        if tree.size in roots and roots[tree.size] != tree.root.hex():
            raise VerificationFailed(
                f"The ledger's first {tree.size:,} events are not those that a checkpoint signed. "
                "The history was rewritten, or the checkpoint is of another workspace."
            )
    if (signed := max(roots, default=0)) > tree.size:
        raise VerificationFailed(
            f"The ledger has {tree.size:,} events, and a checkpoint signed {signed:,}. "
            "The history was cut short, or the checkpoint is of another workspace."
        )
    if (size := store.ledger_size()) != tree.size:
        raise VerificationFailed(f"The ledger has {tree.size:,} events, and its head counts {size}.")


def head_of(store: Pinned, tree: Tree) -> TreeHead:
    """Fills an empty tree. No head is given for a ledger that contradicts an earlier checkpoint."""
    deque(read_ledger(store, tree), 0)
    return TreeHead(tenant=store.tenant, size=tree.size, root=tree.root.hex(), at=timestamp())


def make_checkpoint(store: Store, key: Ed25519PrivateKey) -> tuple[Checkpoint, bytes]:
    with snapshot(store) as now:
        head = head_of(now, Tree())
    checkpoint = store.new(Checkpoint, size=head.size, root=head.root, key_id=key_id(key.public_key()))
    return store.save("checkpoint.signed", checkpoint), sign(head, CHECKPOINT, key)
